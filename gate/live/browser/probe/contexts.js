// Web Audio: whatever a page joins to a context's output is joined to a recorder as well.

const OwnContext = AudioContext;
const { connect, disconnect } = AudioNode.prototype;
const modules = new WeakMap(); // context: the promise of its recorder's module
const mirrors = new WeakMap(); // an output node: the gain that gets a copy of its input
const outlets = new WeakMap(); // the track of a MediaStream destination: that node
const edges = new WeakMap(); // node: the nodes that it feeds

function loadRecorder(context) {
  if (!modules.has(context)) {
    const url = URL.createObjectURL(new Blob([RECORDER], { type: "text/javascript" }));
    modules.set(context, context.audioWorklet.addModule(url));
  }
  return modules.get(context);
}

/** Send a node's output to the gate, as a source of its own. Resolves to a function that ends that. */
async function record(node) {
  const { context } = node;
  const source = ++sourceCount;
  try {
    await loadRecorder(context);
    const recorder = new AudioWorkletNode(context, "playgate-recorder", {
      numberOfOutputs: 0,
      channelCount: 1,
      channelCountMode: "explicit",
    });
    recorder.port.onmessage = ({ data }) => {
      sendBlock(source, context.sampleRate, data.madeMs, data.wave);
      if (data.last) disconnect.call(node, recorder);
      if (data.last || context.state !== "running") report("idle", { source });
    };
    context.addEventListener("statechange", () => context.state !== "running" && report("idle", { source }));
    connect.call(node, recorder);
    return () => recorder.port.postMessage("stop");
  } catch (error) {
    if (context.state !== "closed") report("deaf", { message: String(error) });
    return () => {};
  }
}

watchClass("AudioContext", (context) => {
  const bus = new GainNode(context);
  mirrors.set(context.destination, bus);
  probeContext();
  record(bus);
});

// A page may play its graph through a media element. That is tapped here too, where it is still exact.
function watchOutlet(node) {
  const bus = mirrors.get(node.context.destination);
  if (bus) {
    const mirror = new GainNode(node.context, { gain: 0 });
    connect.call(mirror, bus);
    mirrors.set(node, mirror);
    outlets.set(node.stream.getAudioTracks()[0], node);
  }
  return node;
}

watchClass("MediaStreamAudioDestinationNode", watchOutlet);
wrap(OwnContext.prototype, "createMediaStreamDestination", (_, original) => watchOutlet(original()));

wrap(AudioNode.prototype, "connect", (node, original, ...args) => {
  const result = original(...args);
  const [target, output] = args;
  if (mirrors.has(target)) original(mirrors.get(target), output);
  if (target instanceof AudioNode) edges.set(node, (edges.get(node) ?? new Set()).add(target));
  return result;
});

wrap(AudioNode.prototype, "disconnect", (node, original, ...args) => {
  followSounds();
  original(...args);
  const [target] = args;
  if (mirrors.has(target)) original(mirrors.get(target), ...args.slice(1, 2));
  if (typeof target === "object") edges.get(node)?.delete(target);
  else if (!target || node.numberOfOutputs === 1) edges.delete(node);
});

/** Whether a node's output can be heard just now. */
function reachesEar(node, seen = new Set()) {
  if (seen.has(node) || (node instanceof GainNode && Math.abs(node.gain.value) < 0.01)) return false;
  if (mirrors.has(node)) return mirrors.get(node).gain.value > 0;
  seen.add(node);
  return [...(edges.get(node) ?? [])].some((next) => reachesEar(next, seen));
}

let ownContext = null;

/** The probe's own context. Its silent recorder keeps the tap going while the page has nothing to play. */
function probeContext() {
  if (!ownContext) {
    ownContext = new OwnContext({ sampleRate: 48000 });
    report("hello");
    record(new GainNode(ownContext));
  }
  return ownContext;
}
