// The page's microphone is the scripted caller. The gate sends every line ahead, and then says when.

const lines = [];
let mouth = null;

function keepLine(data) {
  lines.push(Float32Array.from(new Int16Array(data), (sample) => sample / 32768));
}

function play(samples, loop) {
  const { context } = mouth;
  const buffer = new AudioBuffer({ length: samples.length, sampleRate: context.sampleRate });
  buffer.copyToChannel(samples, 0);
  const node = new AudioBufferSourceNode(context, { buffer, loop });
  connect.call(node, mouth);
  node.start();
}

// The order is a line's number, or "background" to loop the sound that was sent last.
function speak(order) {
  if (!mouth) return;
  if (order === "background") return play(lines.pop(), true);
  const line = Number(order);
  play(lines[line - 1], false);
  report("spoken", { line, at_ms: now() });
}

async function microphoneTrack() {
  if (!mouth) {
    const context = probeContext();
    mouth = createMediaStreamDestination.call(context);
    mouth.channelCount = 1;
    // With nothing playing into it, the stream would stop instead of carrying silence.
    const silence = new ConstantSourceNode(context, { offset: 0 });
    connect.call(silence, mouth);
    silence.start();
  }
  await loadRecorder(mouth.context).catch(() => {}); // `record` reports a failure
  const track = mouth.stream.getAudioTracks()[0].clone();
  track.applyConstraints = async () => {};
  report("microphone");
  return track;
}

if (navigator.mediaDevices) {
  wrap(MediaDevices.prototype, "getUserMedia", async (_, original, constraints) => {
    if (!constraints?.audio) return original(constraints);
    const stream = constraints.video ? await original({ video: constraints.video }) : new MediaStream();
    stream.addTrack(await microphoneTrack());
    return stream;
  });
  navigator.getUserMedia = navigator.webkitGetUserMedia = (constraints, succeed, fail) => {
    navigator.mediaDevices.getUserMedia(constraints).then(succeed, fail);
  };
}
