// Media elements: files, MediaSource streams, WebRTC tracks, and Web Audio graphs played through an element.

const { createMediaElementSource, createMediaStreamDestination } = OwnContext.prototype;
const known = new WeakSet();
const playing = new Set();
const elementNodes = new WeakMap(); // element: our source node, or null if the page made its own
const taps = new Map(); // a track or an element that is being tapped: its tap
let elementTimer = null;

function watchElement(element) {
  if (known.has(element)) return;
  known.add(element);
  for (const event of ["play", "pause", "ended", "emptied", "volumechange"]) {
    element.addEventListener(event, () => followElement(element));
  }
}

function followElement(element) {
  playing.add(element);
  followElements();
  elementTimer ??= every(followElements, POLL_MS); // a stream gains and loses tracks without an event
}

function followElements() {
  const volumes = new Map();
  for (const element of playing) {
    if (element.paused || element.ended) playing.delete(element);
    else if (!element.muted) {
      const stream = element.srcObject instanceof MediaStream ? element.srcObject : null;
      const tracks = stream?.getAudioTracks().filter((track) => track.readyState === "live");
      for (const key of tracks ?? [element]) volumes.set(key, element.volume);
    }
  }
  for (const [key, tap] of taps) {
    if (volumes.has(key)) continue;
    tap.end();
    taps.delete(key);
  }
  for (const [key, volume] of volumes) {
    if (!taps.has(key)) {
      taps.set(key, key instanceof HTMLMediaElement ? tapFile(key) : outlets.has(key) ? tapOutlet(key) : tapTrack(key));
    }
    taps.get(key).setVolume(volume);
  }
}

function tapOutlet(track) {
  const { gain } = mirrors.get(outlets.get(track));
  const setVolume = (volume) => (gain.value = track.enabled ? volume : 0);
  return { setVolume, end: () => setVolume(0) };
}

/** Frame by frame as it is decoded. Through Web Audio it would cross to another clock, which makes gaps. */
function tapTrack(track) {
  const source = ++sourceCount;
  const reader = new MediaStreamTrackProcessor({ track, maxBufferSize: 1000 }).readable.getReader();
  let level = 1;
  let held = [];
  probeContext();
  (async () => {
    for (let frame; (frame = (await reader.read()).value); frame.close()) {
      const wave = new Float32Array(frame.numberOfFrames);
      const plane = new Float32Array(frame.numberOfFrames);
      for (let planeIndex = 0; planeIndex < frame.numberOfChannels; planeIndex++) {
        frame.copyTo(plane, { planeIndex, format: "f32-planar" });
        plane.forEach((value, i) => (wave[i] += (value * level) / frame.numberOfChannels));
      }
      held = held.concat([...wave]);
      if (held.length >= 0.05 * frame.sampleRate) sendBlock(source, frame.sampleRate, now(), held.splice(0));
    }
    report("idle", { source });
  })();
  return { setVolume: (volume) => (level = volume), end: () => reader.cancel() };
}

/** The node applies the element's volume itself. */
function tapFile(element) {
  if (!elementNodes.has(element)) {
    elementNodes.set(element, createMediaElementSource.call(probeContext(), element));
  }
  const node = elementNodes.get(element);
  const recording = node && record(node);
  return { setVolume() {}, end: () => recording?.then((stop) => stop()) };
}

/** An element can have only one source node. If ours came first, the page gets its sound through a stream. */
function sourceForPage(context, element, make) {
  const ours = elementNodes.get(element);
  taps.get(element)?.end();
  taps.delete(element);
  elementNodes.set(element, null);
  if (!ours) return make();
  const outlet = createMediaStreamDestination.call(ours.context);
  connect.call(ours, outlet);
  return context.createMediaStreamSource(outlet.stream);
}

wrap(OwnContext.prototype, "createMediaElementSource", (context, original, element) =>
  context === ownContext ? original(element) : sourceForPage(context, element, () => original(element)),
);
globalThis.MediaElementAudioSourceNode = new Proxy(MediaElementAudioSourceNode, {
  construct: (target, args, newTarget) =>
    sourceForPage(args[0], args[1]?.mediaElement, () => Reflect.construct(target, args, newTarget)),
});

// An element outside the document sends it no events, so each way of starting one is watched.
wrap(HTMLMediaElement.prototype, "play", (element, original) => {
  watchElement(element);
  return original();
});
for (const name of ["srcObject", "autoplay"]) {
  const property = Object.getOwnPropertyDescriptor(HTMLMediaElement.prototype, name);
  Object.defineProperty(HTMLMediaElement.prototype, name, {
    ...property,
    set(value) {
      watchElement(this);
      property.set.call(this, value);
    },
  });
}
addEventListener("play", ({ target }) => target instanceof HTMLMediaElement && watchElement(target), true);
