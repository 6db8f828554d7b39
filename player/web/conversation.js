// Reads the agent's messages (OpenAI's Realtime protocol), feeds the player, and knows whose turn it is.

/** @typedef {import("./player.js").Player} Player */
/** @typedef {[side: "caller" | "agent" | "trouble" | "idle", title: string, detail: string]} State */

export class Conversation {
  callerTurns = 0;
  badMessages = 0;
  #hearsCaller = false;
  #replyOwed = false;
  /** @type {Map<string, string>} The names of the open tools. */
  #tools = new Map();
  /** @type {Map<string, HTMLElement>} */
  #lines = new Map();
  /** @type {Map<string, string>} A chunk may end in mid-sample. */
  #spare = new Map();
  #player;
  #transcript;

  /** @param {Player} player @param {HTMLElement} transcript */
  constructor(player, transcript) {
    this.#player = player;
    this.#transcript = transcript;
  }

  /** A message that cannot be read is counted, and the call goes on. @param {string} message */
  receive(message) {
    try {
      this.#handle(JSON.parse(message));
    } catch {
      this.badMessages++;
    }
  }

  /** @returns {State} */
  get state() {
    const { unmet, counters } = this.#player;
    const [tool] = this.#tools.values();
    if (this.#hearsCaller) return ["caller", "Hearing you", "The agent answers once you pause."];
    if (unmet.includes("heard") && counters.scheduledMs) return ["agent", "The agent is speaking", "Speak to interrupt it."];
    if (tool) return ["agent", "The agent is working", `It is running ${tool}.`];
    if (this.#replyOwed && unmet.length) return ["agent", "The agent's turn", `Waiting for: ${unmet.join(", ")}.`];
    return ["caller", "Your turn", "Say something."];
  }

  /** @param {any} event */
  #handle(event) {
    const player = this.#player;
    const id = event.response_id ?? event.response?.id;
    switch (event.type.replace("response.output_audio", "response.audio")) {
      case "response.created":
        this.#replyOwed = true;
        return;
      case "response.audio.delta": {
        const data = (this.#spare.get(id) ?? "") + atob(text(event.delta));
        this.#spare.set(id, data.slice(data.length & ~1));
        const bytes = Uint8Array.from(data, (character) => character.charCodeAt(0));
        return player.audio(id, new Int16Array(bytes.buffer, 0, bytes.length >> 1));
      }
      case "response.audio_transcript.delta":
        player.text(id, text(event.delta));
        return this.#write("agent", (this.#lines.get(id)?.textContent ?? "") + event.delta, id);
      case "response.audio.done":
      case "response.done":
        return player.done(id);
      case "input_audio_buffer.speech_started":
        [this.#hearsCaller, this.#replyOwed] = [true, false];
        return player.clear();
      case "input_audio_buffer.speech_stopped":
        this.#hearsCaller = false;
        return;
      case "input_audio_buffer.committed":
        [this.#hearsCaller, this.#replyOwed] = [false, true];
        this.#write("caller", `You spoke (turn ${++this.callerTurns})`, event.item_id);
        return player.callerSpoke();
      case "conversation.item.input_audio_transcription.completed":
        return this.#write("caller", text(event.transcript), event.item_id);
      case "error":
        return this.#write("trouble", `The agent reports an error: ${text(event.error.message)}`);
    }
    const { type, call_id: call, name } = event.item ?? {};
    if (type === "function_call_output") {
      this.#tools.delete(call);
      player.toolEnded(call);
    } else if (type === "function_call" && event.type === "response.output_item.added") {
      this.#tools.set(call, text(name));
      this.#write("tool", `Tool: ${name}`);
      player.toolStarted(call);
    }
  }

  /** @param {string} className @param {string} words @param {string} [id] Of a line that may be written again. */
  #write(className, words, id = "") {
    const line = this.#lines.get(id) ?? this.#transcript.appendChild(document.createElement("li"));
    if (id) this.#lines.set(id, line);
    Object.assign(line, { className, textContent: words });
    this.#transcript.scrollTop = this.#transcript.scrollHeight;
  }
}

/** @param {unknown} value */
function text(value) {
  if (typeof value !== "string") throw new TypeError("text was expected");
  return value;
}
