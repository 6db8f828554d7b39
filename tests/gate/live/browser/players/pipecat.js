import { PipecatClient } from "@pipecat-ai/client-js";
import { WavMediaManager, WebSocketTransport } from "@pipecat-ai/websocket-transport";

export default async function start(address) {
  // The default media manager loads Daily's code from its CDN.
  const transport = new WebSocketTransport({ mediaManager: new WavMediaManager(512, 16000) });
  await new PipecatClient({ transport, enableMic: true }).connect({ wsUrl: address("pipecat") });
}
