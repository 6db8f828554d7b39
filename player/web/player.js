// A player for a voice agent's audio that does not stutter, and the rule that says when its turn is over.
// It has no dependencies: copy this file. MIT licence, from playgate.
//
//   const player = new Player(new AudioContext({ sampleRate: 24000 }));
//   player.audio(responseId, samples);   // each chunk, as it comes
//   player.done(responseId);             // all of that response's audio is in
//   player.clear();                      // the caller interrupted
//   if (player.complete) ...             // the agent has finished its turn
//
// `Playback` holds both rules and owns no clock. `Player` runs it on a Web Audio context.

const BLOCK_MS = 20; // sound starts or resumes this long after the moment that allows it
const PATIENCE_MS = 400; // how long past the prebuffer to wait for it to fill
const GROWTH_MS = 300;
const MAX_PREBUFFER_MS = 2000;
const BREAK_MS = 500;
const MURMUR_MS = 600;
const STALLED_QUIET_MS = 5000; // audio that stops inside a word is more likely stalled than over
const SETTLE_MS = 200; // what follows an audio-done, such as a tool call, may come a moment after it
const TOOL_WAIT_MS = 250;
const SENTENCE_END_MS = 50;
const YIELD_MS = 500; // a break this long that outlasts the caller's line separates a reply from the answer
const SPEECH_LEVEL = 0.005; // -46 dBFS

/**
 * @typedef {object} Chunk
 * @property {number} durationMs
 * @property {number} speechEndMs Where its last speech ends, from its start. 0 if it holds none.
 */

/**
 * @typedef {object} Options
 * @property {number} [prebufferMs] Audio to gather before a reply starts. Default 800.
 * @property {number} [quietMs] How long no new speech must come for a turn to be over. Default 1200.
 * @property {number} [latencyMs] How far ahead of its time a chunk must be handed to the device.
 */

/** The audio of one response, or the part of it that follows a tool. */
class Reply {
  firstSpeechMs = Infinity;
  lastSpeechMs = -Infinity;
  lastChunkMs = -Infinity;
  lastHeardMs = -Infinity;
  doneMs = Infinity;
  cancelled = false;
  begun = false;
  text = "";
  /** When its speech is heard, with short pauses included. @type {{fromMs: number, toMs: number}[]} */
  stretches = [];

  /** @param {number} beganMs @param {number} toolEvents How many the call had seen by then. */
  constructor(beganMs, toolEvents) {
    this.beganMs = beganMs;
    this.toolEvents = toolEvents;
  }
}

/**
 * The `content` start rule and the completion rule. Every method takes the time, in ms on any one clock.
 * Call `advance` when `wakeMs` comes.
 * @template {Chunk} C
 */
export class Playback {
  /** When all that is scheduled will have been heard. */
  endMs = -Infinity;
  /** How often a reply has run dry. */
  underruns = 0;
  /** @type {{reply: Reply, releaseMs: number, filledMs: number, items: [C, Reply][]}[]} */
  #holds = [];
  /** @type {Reply[]} */
  #replies = [];
  /** @type {Map<string, Reply>} */
  #byId = new Map();
  /** @type {Map<string, number>} */
  #openTools = new Map();
  #toolEvents = 0;
  #lastTool = { eventMs: -Infinity, startMs: -Infinity, endMs: -Infinity };
  #line = { startMs: 0, endMs: -Infinity };
  #lastSpeechMs = -Infinity;
  #lastTextMs = -Infinity;
  #speechUntilMs = -Infinity;
  #tailQuietMs = Infinity;
  /** @type {Reply | null} A filler that was all there, in words and in sound, when the last tool started. */
  #wholeFiller = null;
  #play;
  #quietMs;
  #latencyMs;

  /** @param {(chunk: C, startMs: number) => void} play @param {Options} [options] */
  constructor(play, { prebufferMs = 800, quietMs = 1200, latencyMs = 0 } = {}) {
    /** It grows each time that a reply runs dry. */
    this.prebufferMs = prebufferMs;
    this.#play = play;
    this.#quietMs = quietMs;
    this.#latencyMs = latencyMs;
  }

  get wakeMs() {
    return this.#holds[0]?.releaseMs ?? Infinity;
  }

  /** @param {number} nowMs @param {string} id @param {C} chunk */
  audio(nowMs, id, chunk) {
    this.advance(nowMs);
    let reply = this.#reply(nowMs, id);
    if (reply.cancelled) return;
    if (chunk.speechEndMs && this.#yielded(nowMs, reply)) reply = this.#begin(nowMs, id);
    else if (this.#waitedForTool(nowMs, reply, chunk)) reply = this.#resume(nowMs, id, reply);
    reply.lastChunkMs = nowMs;
    if (chunk.speechEndMs) {
      reply.firstSpeechMs = Math.min(reply.firstSpeechMs, nowMs);
      reply.lastSpeechMs = this.#lastSpeechMs = nowMs;
    }
    this.#tailQuietMs = (chunk.speechEndMs ? -chunk.speechEndMs : this.#tailQuietMs) + chunk.durationMs;

    if (reply.begun && !this.#holds.length) {
      if (nowMs + this.#latencyMs <= this.endMs) return this.#place(chunk, reply, this.endMs);
      if (reply.doneMs > nowMs) {
        this.underruns++;
        this.prebufferMs = Math.max(this.prebufferMs, Math.min(this.prebufferMs + GROWTH_MS, MAX_PREBUFFER_MS));
      }
    }
    if (!reply.begun || !this.#holds.length) {
      this.#holds.push({ reply, releaseMs: nowMs + this.prebufferMs + PATIENCE_MS, filledMs: 0, items: [] });
    }
    reply.begun = true;
    const hold = this.#holds[this.#holds.length - 1];
    hold.items.push([chunk, reply]);
    hold.filledMs += chunk.durationMs;
    if (hold.filledMs >= this.prebufferMs - 1e-6 || reply.doneMs <= nowMs) this.#release(nowMs, this.#holds.length);
  }

  /** All of a reply's audio is in. @param {number} nowMs @param {string} id */
  done(nowMs, id) {
    const reply = this.#byId.get(id);
    if (!reply || reply.doneMs < Infinity) return;
    reply.doneMs = nowMs;
    this.#release(nowMs, this.#holds.map((hold) => hold.reply).lastIndexOf(reply) + 1);
  }

  /** Words that a reply speaks. @param {number} nowMs @param {string} id @param {string} text */
  text(nowMs, id, text) {
    let reply = this.#reply(nowMs, id);
    if (reply.text && this.#yielded(nowMs, reply)) reply = this.#begin(nowMs, id);
    if (reply.text && this.#lastTextMs < this.#lastTool.eventMs) reply.text += "\n";
    reply.text += text.replaceAll("\n", " ");
    this.#lastTextMs = nowMs;
  }

  /** @param {number} nowMs @param {string} call */
  toolStarted(nowMs, call) {
    if (this.#openTools.has(call)) return;
    this.#openTools.set(call, nowMs);
    const latest = this.#replies.at(-1);
    const whole = latest && /[.?!…。]\s*$/.test(latest.text) && this.#tailQuietMs >= SENTENCE_END_MS;
    this.#wholeFiller = whole ? latest : null;
    this.#toolEvents++;
    this.#lastTool.eventMs = nowMs;
  }

  /** @param {number} nowMs @param {string} call */
  toolEnded(nowMs, call) {
    const startMs = this.#openTools.get(call);
    if (startMs === undefined) return;
    this.#openTools.delete(call);
    this.#toolEvents++;
    this.#lastTool = { eventMs: nowMs, startMs, endMs: nowMs };
  }

  /** Drop what is queued, and whatever else comes of the replies that this cuts short. @param {number} nowMs */
  clear(nowMs) {
    this.advance(nowMs);
    const held = new Set(this.#holds.flatMap(({ items }) => items.map(([chunk, reply]) => chunk.speechEndMs && reply)));
    for (const reply of this.#replies) {
      const owed = reply.begun && reply.doneMs === Infinity;
      if (reply.cancelled || !(owed || held.has(reply) || reply.lastHeardMs > nowMs)) continue;
      reply.cancelled = true;
      if (reply.lastSpeechMs >= this.#lastSpeechMs) this.#tailQuietMs = Infinity;
    }
    this.#holds = [];
    this.endMs = Math.min(this.endMs, nowMs + this.#latencyMs);
    this.#speechUntilMs = Math.min(this.#speechUntilMs, this.endMs);
  }

  /** Only speech that goes on after this line answers it. @param {number} startMs @param {number} endMs */
  callerSpoke(startMs, endMs) {
    this.#line = { startMs, endMs };
  }

  /** Schedule whatever has waited long enough. @param {number} nowMs */
  advance(nowMs) {
    while (this.wakeMs <= nowMs) {
      const allowedMs = nowMs + this.#latencyMs;
      if (allowedMs > this.endMs) this.endMs = allowedMs + BLOCK_MS;
      for (const [chunk, reply] of this.#holds.shift()?.items ?? []) this.#place(chunk, reply, this.endMs);
    }
  }

  /**
   * From when each condition for the end of the agent's turn holds, unless more arrives. Infinity: unmet.
   * @returns {{answer: number, text?: number, done?: number, heard?: number, quiet?: number}}
   */
  moments() {
    const { startMs, endMs } = this.#line;
    const answers = this.#replies.filter((reply) => {
      const heardBefore = -Infinity < reply.lastHeardMs && reply.lastHeardMs <= endMs;
      const goesOn = reply.lastSpeechMs > endMs || (reply.beganMs >= startMs && !heardBefore);
      // An "mm" that began during the line is no answer.
      const murmurs = reply.stretches.map(({ fromMs, toMs }, i) => toMs - fromMs <= MURMUR_MS && (!i || fromMs < endMs));
      const isMurmur = reply.firstSpeechMs < endMs && murmurs.length && murmurs.every(Boolean);
      return reply.firstSpeechMs < Infinity && !reply.cancelled && goesOn && !isMurmur;
    });
    if (!answers.length) return { answer: Infinity };
    const latest = answers[answers.length - 1];
    // "One moment" is a whole reply, and yet the answer is still to come.
    const afterTools = latest.toolEvents === this.#toolEvents && !this.#openTools.size;
    const worded = answers.some((reply) => reply.text && reply.toolEvents === latest.toolEvents);
    const waits = this.#holds.some(({ items }) => items.some(([chunk]) => chunk.speechEndMs));
    const windowMs = this.#tailQuietMs < 1 ? Math.max(this.#quietMs, STALLED_QUIET_MS) : this.#quietMs;
    return {
      answer: answers[0].firstSpeechMs,
      text: afterTools && (worded || this.#lastTextMs === -Infinity) ? latest.firstSpeechMs : Infinity,
      done: latest.doneMs,
      heard: waits ? Infinity : this.#speechUntilMs,
      quiet: Math.max(this.#lastSpeechMs + windowMs, latest.doneMs < Infinity ? latest.doneMs + SETTLE_MS : -Infinity),
    };
  }

  /** @param {number} nowMs @param {string} id */
  #reply(nowMs, id) {
    return this.#byId.get(id) ?? this.#begin(nowMs, id);
  }

  /** @param {number} nowMs @param {string} id */
  #begin(nowMs, id) {
    const reply = new Reply(nowMs, this.#toolEvents);
    this.#replies.push(reply);
    this.#byId.set(id, reply);
    return reply;
  }

  /**
   * Whether a reply was over before the caller's line, so that more under its id is the answer to that line.
   * Some agents give every response the same id.
   * @param {number} nowMs @param {Reply} reply
   */
  #yielded(nowMs, { beganMs, lastSpeechMs, doneMs }) {
    const { startMs, endMs } = this.#line;
    const stopped = beganMs < startMs || (-Infinity < lastSpeechMs && lastSpeechMs < endMs);
    return doneMs < Infinity && stopped && nowMs >= Math.max(endMs, lastSpeechMs + YIELD_MS);
  }

  /** @param {number} nowMs @param {Reply} reply @param {Chunk} chunk */
  #waitedForTool(nowMs, reply, chunk) {
    if (reply.toolEvents === this.#toolEvents) return false;
    const { startMs, endMs } = this.#lastTool;
    if (endMs > reply.beganMs && endMs - Math.max(startMs, reply.lastSpeechMs) >= TOOL_WAIT_MS) return true;
    if (reply.firstSpeechMs === Infinity) return false;
    if (reply === this.#wholeFiller && this.#lastTextMs >= this.#lastTool.eventMs && !this.#openTools.size) {
      return this.#tailQuietMs >= SENTENCE_END_MS;
    }
    // The tool ran beside the filler. Only a break after a sentence shows that the filler is over.
    const waitMs = this.#openTools.size ? this.#quietMs : TOOL_WAIT_MS;
    const brokeOff = nowMs - reply.lastChunkMs >= waitMs && this.#tailQuietMs >= SENTENCE_END_MS;
    return brokeOff || (chunk.speechEndMs > 0 && reply.doneMs < Infinity);
  }

  /** Audio that resumes after a tool is a new reply. @param {number} nowMs @param {string} id @param {Reply} old */
  #resume(nowMs, id, old) {
    old.doneMs = Math.min(old.doneMs, nowMs);
    const reply = this.#begin(nowMs, id);
    if (this.#lastTextMs >= this.#lastTool.eventMs) {
      const cut = old.text.lastIndexOf("\n");
      [old.text, reply.text] = [old.text.slice(0, Math.max(0, cut)), old.text.slice(cut + 1)];
    }
    return reply;
  }

  /** A reply that may start takes along all that is queued ahead of it. @param {number} nowMs @param {number} count */
  #release(nowMs, count) {
    for (const hold of this.#holds.slice(0, count)) hold.releaseMs = Math.min(hold.releaseMs, nowMs);
    this.advance(nowMs);
  }

  /** @param {C} chunk @param {Reply} reply @param {number} startMs */
  #place(chunk, reply, startMs) {
    this.endMs = startMs + chunk.durationMs;
    if (chunk.speechEndMs) {
      const fromMs = startMs - reply.lastHeardMs < BREAK_MS ? reply.stretches.pop()?.fromMs : undefined;
      reply.lastHeardMs = this.#speechUntilMs = startMs + chunk.speechEndMs;
      reply.stretches.push({ fromMs: fromMs ?? startMs, toMs: reply.lastHeardMs });
    }
    this.#play(chunk, startMs);
  }
}

/** Plays mono audio at the context's own rate, so that chunks join sample for sample. */
export class Player {
  /** @type {Set<AudioBufferSourceNode>} */
  #sounding = new Set();
  #timer = 0;
  #context;
  #output;
  /** @type {Playback<Chunk & {buffer: AudioBuffer}>} */
  #playback;

  /** @param {AudioContext} context @param {Options & {output?: AudioNode}} [options] */
  constructor(context, { output = context.destination, ...options } = {}) {
    this.#context = context;
    this.#output = output;
    // The audio thread works ahead of the clock that a script sees.
    const latencyMs = Math.max(20, 2000 * context.baseLatency);
    this.#playback = new Playback((chunk, startMs) => this.#start(chunk.buffer, startMs), { latencyMs, ...options });
  }

  /** @param {string} id Of the response. @param {Int16Array | Float32Array} samples */
  audio(id, samples) {
    if (!samples.length) return;
    const { sampleRate } = this.#context;
    const buffer = new AudioBuffer({ length: samples.length, sampleRate });
    const wave = buffer.getChannelData(0);
    const scale = samples instanceof Int16Array ? 1 / 32768 : 1;
    let last = -Infinity;
    for (let i = 0; i < wave.length; i++) {
      wave[i] = samples[i] * scale;
      if (Math.abs(wave[i]) > SPEECH_LEVEL) last = i;
    }
    const durationMs = (wave.length * 1000) / sampleRate;
    const speechEndMs = Math.max(0, Math.min(durationMs, (last * 1000) / sampleRate + 5));
    this.#playback.audio(this.#nowMs, id, { buffer, durationMs, speechEndMs });
    this.#wait();
  }

  /** All of a response's audio is in. @param {string} id */
  done(id) {
    this.#playback.done(this.#nowMs, id);
  }

  /** Words that a response speaks. @param {string} id @param {string} text */
  text(id, text) {
    this.#playback.text(this.#nowMs, id, text);
  }

  /** @param {string} call */
  toolStarted(call) {
    this.#playback.toolStarted(this.#nowMs, call);
  }

  /** @param {string} call */
  toolEnded(call) {
    this.#playback.toolEnded(this.#nowMs, call);
  }

  /** The caller has just finished a line: a new turn begins. */
  callerSpoke() {
    this.#playback.callerSpoke(this.#nowMs, this.#nowMs);
  }

  /** Stop at once. Late chunks of what was playing are dropped. */
  clear() {
    this.#playback.clear(this.#nowMs);
    for (const source of this.#sounding) source.stop();
    this.#sounding.clear();
  }

  /** The conditions for the end of the agent's turn that do not hold yet. */
  get unmet() {
    const moments = Object.entries(this.#playback.moments());
    return moments.filter(([, atMs]) => atMs > this.#nowMs).map(([name]) => name);
  }

  get complete() {
    return !this.unmet.length;
  }

  get counters() {
    const { underruns, prebufferMs, endMs } = this.#playback;
    return { underruns, prebufferMs, scheduledMs: Math.max(0, endMs - this.#nowMs) };
  }

  get #nowMs() {
    return this.#context.currentTime * 1000;
  }

  #wait() {
    clearTimeout(this.#timer);
    if (this.#playback.wakeMs === Infinity || this.#context.state === "closed") return;
    this.#timer = setTimeout(() => {
      this.#playback.advance(this.#nowMs);
      this.#wait();
    }, Math.max(5, this.#playback.wakeMs - this.#nowMs));
  }

  /** @param {AudioBuffer} buffer @param {number} startMs */
  #start(buffer, startMs) {
    const source = new AudioBufferSourceNode(this.#context, { buffer });
    source.connect(this.#output);
    source.onended = () => this.#sounding.delete(source);
    // The small offset keeps a start that falls between two samples from being rounded both ways in turn.
    source.start(Math.round((startMs * buffer.sampleRate) / 1000 + 0.01) / buffer.sampleRate);
    this.#sounding.add(source);
  }
}
