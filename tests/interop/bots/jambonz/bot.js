// An agent on the AudioStream of jambonz's SDK. It prints its port, and then each event that the SDK gave it.
// The metadata's `mode` is `stream`, `clips` or `starved`. long.raw and short.raw hold its speech, at 8 kHz.
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { createEndpoint } from "@jambonz/sdk/websocket";

const [LONG, SHORT] = ["long", "short"].map((name) => readFileSync(`${name}.raw`));
const CHUNK_BYTES = 3200; // 200 ms
const server = createServer();

createEndpoint({ server }).audio({ path: "/audio" }).on("connection", (stream) => {
  const { mode } = stream.metadata;
  const log = (event, detail) => console.log(JSON.stringify([mode, event, detail]));
  let loudFrames = 0;
  let quietFrames = 0;

  async function say(speech, name) {
    if (mode === "clips") return stream.playAudio(speech.toString("base64"), { id: name });
    for (let at = 0; at < speech.length; at += CHUNK_BYTES) {
      stream.sendAudio(speech.subarray(at, at + CHUNK_BYTES));
      if (mode === "starved") await sleep(600);
    }
    stream.sendMark(name);
  }

  stream.on("audio", (frame) => {
    const loud = new Int16Array(Uint8Array.from(frame).buffer).some((sample) => sample > 1000);
    quietFrames = loud ? 0 : quietFrames + 1;
    if (loud && ++loudFrames === 5) stream.killAudio();
    if (quietFrames === 30 && loudFrames >= 5) say(SHORT, "answer");
    if (quietFrames === 30) loudFrames = 0;
  });
  stream.on("dtmf", ({ digit }) => {
    log("dtmf", digit);
    if (digit === "#") sleep(400).then(() => say(SHORT, "keys"));
  });
  stream.on("mark", ({ name, event }) => log(event, name));
  stream.on("playDone", ({ id }) => log("playDone", id));
  say(mode === "starved" ? SHORT : LONG, "greeting");
});

server.listen(0, "127.0.0.1", () => console.log(server.address().port));
