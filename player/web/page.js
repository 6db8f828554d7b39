// A call to the reference agent, played by player.js.
// The page's query string goes on to the agent, so /?fault=stall plants a fault.

import { Conversation } from "./conversation.js";
import { Player } from "./player.js";

/** @typedef {import("./conversation.js").State} State */

const RATE = 24000;
const STUCK_BYTES = 200_000; // about three seconds of the microphone, not yet sent
const ORDERLY_CLOSES = [1000, 1005];

const element = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const button = /** @type {HTMLButtonElement} */ (element("call"));
/** @type {(() => void)[]} How to let go of all that the call holds. */
const held = [];

button.onclick = async () => {
  if (button.classList.contains("live")) return end(["idle", "You hung up", ""]);
  release();
  button.disabled = true;
  try {
    await call();
  } catch (error) {
    end(["trouble", "The call could not start", error instanceof Error ? error.message : String(error)]);
  }
  button.disabled = false;
  button.focus();
};

async function call() {
  show(["idle", "Calling…", "Allow the microphone if the browser asks."]);
  if (!(await readBuild())) return lose("The agent cannot be reached");
  if (!isSecureContext) throw new Error("A browser gives the microphone only to https pages and to localhost.");
  const microphone = await navigator.mediaDevices.getUserMedia({ audio: { echoCancellation: true } });
  held.push(() => microphone.getTracks().forEach((track) => track.stop()));
  const context = new AudioContext({ sampleRate: RATE });
  held.push(() => context.close());
  await context.audioWorklet.addModule("/web/capture.js");
  const capture = new AudioWorkletNode(context, "capture", { numberOfOutputs: 0 });
  context.createMediaStreamSource(microphone).connect(capture);

  const player = new Player(context);
  const conversation = new Conversation(player, element("transcript"));
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}/realtime${location.search}`);
  let [opened, peak] = [false, 0];
  /** @type {CloseEvent | null} */
  let closed = null;
  socket.onopen = () => (opened = true);
  socket.onclose = (event) => (closed = event);
  socket.onmessage = ({ data }) => conversation.receive(data);
  capture.port.onmessage = ({ data }) => {
    if (socket.readyState !== WebSocket.OPEN) return;
    peak = Math.max(peak, ...data);
    const audio = btoa(String.fromCharCode(...new Uint8Array(data.buffer)));
    socket.send(JSON.stringify({ type: "input_audio_buffer.append", audio }));
  };

  const timer = setInterval(() => {
    showCounters(player, conversation);
    element("light").style.setProperty("--level", Math.sqrt(peak / 32768).toFixed(2));
    peak = 0;
    // After a close, what the agent sent is still played to its end.
    if (closed && !player.unmet.includes("heard")) {
      if (!opened) end(["trouble", "The agent refused the call", "Its terminal may say why."]);
      else if (ORDERLY_CLOSES.includes(closed.code)) end(["idle", "The agent hung up", ""]);
      else lose("The connection was lost", `It closed with code ${closed.code}. `);
    } else if (socket.bufferedAmount > STUCK_BYTES) {
      show(["trouble", "The connection is stalled", "Your voice is not getting through."]);
    } else if (opened) {
      show(conversation.state);
    }
  }, 100);
  held.push(() => clearInterval(timer), () => socket.close());
  button.textContent = "Hang up";
  button.classList.add("live");
  element("transcript").replaceChildren();
}

/** Shows the agent's build, which a restart may have changed. Resolves to whether the agent answered. */
async function readBuild() {
  try {
    const response = await fetch(`/build${location.search}`, { cache: "no-store", signal: AbortSignal.timeout(10_000) });
    if (response.ok) element("build").textContent = await response.text();
    return response.ok;
  } catch {
    return false;
  }
}

/** Ends the call, and watches for the agent to come back. @param {string} title */
function lose(title, cause = "") {
  end(["trouble", title, `${cause}Waiting for the agent to come back.`]);
  const timer = setInterval(async () => {
    if (!(await readBuild()) || !held.includes(stop)) return;
    end(["idle", title, `${cause}The agent is back, so you can call again.`]);
  }, 1000);
  const stop = () => clearInterval(timer);
  held.push(stop);
}

/** @param {State} state */
function end(state) {
  release();
  show(state);
  button.textContent = "Call again";
  button.classList.remove("live");
  element("light").style.removeProperty("--level");
}

function release() {
  for (const letGo of held.splice(0)) letGo();
}

/** @param {State} state */
function show([side, title, detail]) {
  element("line").dataset.side = side;
  element("detail").textContent = detail;
  if (element("state").textContent !== title) element("state").textContent = title; // a screen reader says each change
}

/** @param {Player} player @param {Conversation} conversation */
function showCounters({ counters }, { callerTurns, badMessages }) {
  element("turns").textContent = String(callerTurns);
  element("underruns").textContent = String(counters.underruns);
  element("buffer").textContent = `${(counters.scheduledMs / 1000).toFixed(1)} s`;
  element("prebuffer").textContent = `${(counters.prebufferMs / 1000).toFixed(1)} s`;
  element("bad").textContent = String(badMessages);
}
