// The ways in which pages play an agent, good and bad.

import { listen } from "./realtime.js";
import { Player } from "./web/player.js";

const RATE = 24000;

function sourceOf(context, samples) {
  const buffer = new AudioBuffer({ length: samples.length, sampleRate: RATE });
  buffer.copyToChannel(Float32Array.from(samples, (sample) => sample / 32768), 0);
  const source = new AudioBufferSourceNode(context, { buffer });
  source.connect(context.destination);
  return source;
}

/** End to end on the audio clock, `lead` seconds after the queue was last dry. */
function queue(context, lead) {
  let end = 0;
  return (samples) => {
    if (end < context.currentTime) end = context.currentTime + lead;
    sourceOf(context, samples).start(end);
    end += samples.length / RATE;
  };
}

/** The whole of a reply, as the address of a WAV file. */
function whole(url, play) {
  const chunks = [];
  const done = () => {
    const size = chunks.reduce((sum, chunk) => sum + chunk.byteLength, 0);
    const format = new Uint32Array([16, 0x10001, RATE, 2 * RATE, 0x100002]);
    const parts = ["RIFF", new Uint32Array([size + 36]), "WAVEfmt ", format, "data", new Uint32Array([size])];
    play(URL.createObjectURL(new Blob([...parts, ...chunks], { type: "audio/wav" })));
  };
  listen(url, { audio: (samples) => chunks.push(samples), done });
}

export function ours(address) {
  const player = new Player(new AudioContext({ sampleRate: RATE }));
  listen(address("realtime"), { audio: (samples, id) => player.audio(id, samples), done: (id) => player.done(id) });
}

export function onArrival(address) {
  const context = new AudioContext();
  listen(address("realtime"), { audio: (samples) => sourceOf(context, samples).start() });
}

export function onEnded(address) {
  const context = new AudioContext();
  const waiting = [];
  let playing = false;
  const next = () => {
    playing = waiting.length > 0;
    if (playing) Object.assign(sourceOf(context, waiting.shift()), { onended: next }).start();
  };
  listen(address("realtime"), { audio: (samples) => waiting.push(samples) && !playing && next() });
}

/** Its socket is in a worker, beside a dev server's. It logs secrets as a careless page would. */
export function inWorker(address) {
  const play = queue(new AudioContext({ sampleRate: RATE }), 0.02);
  new WebSocket(`ws://${location.host}/reload`, "vite-hmr");
  new WebSocket(`ws://${location.host}/reload`);
  const worker = new Worker("./worker.js", { type: "module" });
  worker.onmessage = ({ data }) => play(data);
  worker.postMessage(`${address("realtime")}&ticket=issued-at-run-time`);
  const name = document.querySelector("#name").value;
  console.error(`${name} at ${location.href} sent Bearer abcdef.0123456 to https://x.test/?k=in-an-error`);
}

export function element(address) {
  whole(address("realtime"), (url) => new Audio(url).play());
}

export function twoElements(address) {
  whole(address("realtime"), (url) => [0, 700].map((delay) => setTimeout(() => new Audio(url).play(), delay)));
}

export function muted(address) {
  new AudioContext();
  whole(address("realtime"), (url) => Object.assign(new Audio(url), { muted: true }).play());
}

/** Its audio comes over HTTP, where no profile reaches. */
export function fetched() {
  new Audio("./speech.wav").play();
}

/** It talks to the reference agent, and plays on when it is told to stop. */
export async function neverStops(_, query) {
  const context = new AudioContext({ sampleRate: RATE });
  const microphone = await navigator.mediaDevices.getUserMedia({ audio: true });
  await context.audioWorklet.addModule("./web/capture.js");
  const capture = new AudioWorkletNode(context, "capture", { numberOfOutputs: 0 });
  context.createMediaStreamSource(microphone).connect(capture);
  const socket = listen(`${query.get("agent")}/realtime`, { audio: queue(context, 0.3) });
  capture.port.onmessage = ({ data }) => {
    const audio = btoa(String.fromCharCode(...new Uint8Array(data.buffer)));
    if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ type: "input_audio_buffer.append", audio }));
  };
}

export async function webrtc() {
  const microphone = await navigator.mediaDevices.getUserMedia({ audio: true });
  const peer = new RTCPeerConnection();
  peer.addTrack(microphone.getAudioTracks()[0]);
  peer.createDataChannel("oai-events");
  peer.ontrack = ({ track }) => Object.assign(new Audio(), { autoplay: true, srcObject: new MediaStream([track]) });
  await peer.setLocalDescription();
  const answer = await fetch(`./offer${location.search}`, { method: "POST", body: peer.localDescription.sdp });
  await peer.setRemoteDescription({ type: "answer", sdp: await answer.text() });
}
