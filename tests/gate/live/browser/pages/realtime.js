/** Open the agent's socket, and hand on each chunk of audio as 16-bit samples. */
export function listen(url, { audio, done = () => {}, clear = () => {} }) {
  const socket = new WebSocket(url, ["realtime", "key.sk-subprotocol-0123456789"]);
  socket.onmessage = ({ data }) => {
    const { type, delta, response_id: id } = JSON.parse(data);
    if (type === "response.output_audio.done") done(id);
    if (type === "input_audio_buffer.speech_started") clear();
    if (type !== "response.output_audio.delta") return;
    audio(new Int16Array(Uint8Array.from(atob(delta), (c) => c.charCodeAt(0)).buffer), id);
  };
  return socket;
}
