// Scheduled buffers: when each was audible. The tap holds only their sum, which cannot show an overlap.

const AUDIBLE = 0.01;
const sounds = new Map(); // source node: its sound, until that has ended
const clocks = new WeakMap(); // context: its lane, and the time of day at which its clock read 0
let soundTimer = null;

/** The seconds from `offset` at which the first and the last audible sample lie; null if there is none. */
function audibleSpan(buffer, offset, duration) {
  const wave = buffer.getChannelData(0);
  const begin = Math.round(offset * buffer.sampleRate);
  let last = Math.min(wave.length, begin + Math.round(duration * buffer.sampleRate));
  let first = begin;
  while (first < last && Math.abs(wave[first]) < AUDIBLE) first++;
  while (last > first && Math.abs(wave[last - 1]) < AUDIBLE) last--;
  return last > first ? [(first - begin) / buffer.sampleRate, (last - begin) / buffer.sampleRate] : null;
}

function clockOf(context) {
  // It is set anew only between sounds, so that sounds which follow each other keep their exact distance.
  if (![...sounds.keys()].some((node) => node.context === context)) {
    const lane = clocks.get(context)?.lane ?? ++sourceCount;
    clocks.set(context, { lane, zeroMs: now() - context.currentTime * 1000 });
  }
  return clocks.get(context);
}

function followSounds() {
  for (const [node, sound] of sounds) {
    const time = node.context.currentTime;
    if (time < sound.from) continue;
    const until = Math.min(sound.to, sound.stop);
    if (reachesEar(node)) sound.heardTo = Math.min(time, until);
    else if (sound.heardTo <= sound.from) sound.from = time;
    if (time < until && node.context.state !== "closed") continue;
    sounds.delete(node);
    if (sound.heardTo > sound.from) {
      const { lane, zeroMs } = sound.clock;
      report("sound", { lane, from_ms: zeroMs + sound.from * 1000, to_ms: zeroMs + sound.heardTo * 1000 });
    }
  }
}

wrap(AudioBufferSourceNode.prototype, "start", (node, original, ...args) => {
  const time = node.context.currentTime;
  original(...args);
  // A loop is a background, and an offline context plays to nobody.
  if (!node.buffer || node.loop || !mirrors.has(node.context.destination)) return;
  const [when = 0, offset = 0, duration = Infinity] = args;
  const span = audibleSpan(node.buffer, offset, duration);
  const speed = node.playbackRate.value * 2 ** (node.detune.value / 1200);
  if (!span || speed <= 0) return;
  const [from, to] = span.map((seconds) => Math.max(when, time) + seconds / speed);
  sounds.set(node, { from, to, stop: Infinity, heardTo: 0, clock: clockOf(node.context) });
  soundTimer ??= every(followSounds, POLL_MS);
});

wrap(AudioScheduledSourceNode.prototype, "stop", (node, original, ...args) => {
  original(...args);
  if (sounds.has(node)) sounds.get(node).stop = Math.max(args[0] ?? 0, node.context.currentTime);
});
