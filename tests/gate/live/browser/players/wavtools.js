import { WavStreamPlayer } from "wavtools";
import { listen } from "../pages/realtime.js";

export default async function start(address) {
  const player = new WavStreamPlayer({ sampleRate: 24000 });
  await player.connect();
  listen(address("realtime"), { audio: (samples, id) => player.add16BitPCM(samples, id) });
}
