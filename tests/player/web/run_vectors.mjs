// Runs the JavaScript player on the cases of a vector file, and prints them again with its own results.

import { readFileSync } from "node:fs";

// As a data: address, since Node takes a .js file outside a package for CommonJS.
const source = readFileSync(new URL("../../../player/web/player.js", import.meta.url));
const { Playback } = await import(`data:text/javascript;base64,${source.toString("base64")}`);

for (const line of readFileSync(process.argv[2], "utf8").trim().split("\n")) {
  const { options, calls } = JSON.parse(line);
  const starts = [];
  const moments = [];
  const playback = new Playback((_, startMs) => starts.push(startMs), options);
  for (const [now, name, ...args] of calls) {
    while (playback.wakeMs <= now) playback.advance(playback.wakeMs);
    if (name === "audio") {
      playback.audio(now, args[0], { durationMs: args[1], speechEndMs: args[2] });
      continue;
    }
    if (name === "callerSpoke") playback.callerSpoke(...args);
    else playback[name](now, ...args);
    moments.push(Object.values(playback.moments()).map((at) => Math.max(at, 0)));
  }
  console.log(JSON.stringify({ options, calls, starts, moments, prebufferMs: playback.prebufferMs }));
}
