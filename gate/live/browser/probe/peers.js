// WebRTC: the browser's own count of the audio that it had to make up.

const STATS_MS = 100;
const TOTALS = [
  "totalSamplesReceived", "concealedSamples", "silentConcealedSamples", "concealmentEvents",
  "insertedSamplesForDeceleration", "removedSamplesForAcceleration", "jitterBufferEmittedCount",
  "jitterBufferDelay", "jitterBufferTargetDelay", "packetsReceived", "packetsLost", "packetsDiscarded",
];

watchClass("RTCPeerConnection", (peer) => {
  const streams = new Map(); // the browser's id for an inbound stream: ours
  peer.addEventListener("connectionstatechange", () => peer.connectionState === "connected" && report("peer"));
  const timer = every(() => {
    if (peer.connectionState === "closed") clearInterval(timer);
    if (peer.connectionState === "new" || peer.connectionState === "closed") return;
    for (const receiver of peer.getReceivers().filter(({ track }) => track.kind === "audio")) {
      receiver.getStats().then((all) => all.forEach(reportInbound), () => {});
    }
  }, STATS_MS);

  function reportInbound(stats) {
    if (stats.type !== "inbound-rtp" || !stats.packetsReceived) return;
    if (!streams.has(stats.id)) streams.set(stats.id, ++sourceCount);
    const totals = Object.fromEntries(TOTALS.map((name) => [name, stats[name] ?? 0]));
    report("stats", { stream: streams.get(stats.id), at_ms: now(), totals });
  }
});
