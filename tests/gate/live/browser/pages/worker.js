import { listen } from "./realtime.js";

onmessage = ({ data: url }) => listen(url, { audio: (samples) => postMessage(samples) });
