// The probe runs in every frame, ahead of the page's own scripts. Its files are joined inside one function,
// so they share their names with each other and none with the page.
//
// This file is its line to the gate. It opens on first use, so a frame with no sound costs nothing.

const now = Date.now;
const GateSocket = WebSocket;
const every = setInterval.bind(globalThis);
const POLL_MS = 25;

let link = null;
const unsent = [];
let sourceCount = 0;

function send(data) {
  if (!link) {
    link = new GateSocket(PROBE_URL);
    link.binaryType = "arraybuffer";
    link.onopen = () => unsent.splice(0).forEach((item) => link.send(item));
    link.onmessage = ({ data }) => (typeof data === "string" ? speak(data) : keepLine(data));
  }
  if (link.readyState === GateSocket.OPEN) link.send(data);
  else if (link.readyState === GateSocket.CONNECTING) unsent.push(data);
}

function report(type, fields = {}) {
  send(JSON.stringify({ type, ...fields }));
}

/**
 * Four doubles (the source, its rate, when the last sample was made, and how many there are), then 16-bit
 * samples, unless all are 0. Blocks are long and silence is left out because Playwright copies every message.
 */
function sendBlock(source, rate, madeMs, wave) {
  const block = new ArrayBuffer(32 + (wave.some(Boolean) ? 2 * wave.length : 0));
  new Float64Array(block, 0, 4).set([source, rate, madeMs, wave.length]);
  const samples = new Int16Array(block, 32);
  for (let i = 0; i < samples.length; i++) {
    samples[i] = Math.max(-32768, Math.min(32767, Math.round(wave[i] * 32768)));
  }
  send(block);
}

/** Replace a method. `wrapper` is called with the page's `this`, the original bound to it, and the arguments. */
function wrap(prototype, name, wrapper) {
  const original = prototype[name];
  prototype[name] = function (...args) {
    return wrapper(this, original.bind(this), ...args);
  };
}

/** Have `made` see every new instance of a global class, under its prefixed name too. */
function watchClass(name, made) {
  const watched = new Proxy(globalThis[name], {
    construct(target, args, newTarget) {
      const instance = Reflect.construct(target, args, newTarget);
      made(instance);
      return instance;
    },
  });
  globalThis[name] = watched;
  if (`webkit${name}` in globalThis) globalThis[`webkit${name}`] = watched;
}
