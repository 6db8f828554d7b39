// Runs on the audio thread, so it misses no sample however busy the page is.

class Recorder extends AudioWorkletProcessor {
  constructor() {
    super();
    this.size = 128 * Math.ceil((0.05 * sampleRate) / 128);
    this.wave = new Float32Array(this.size);
    this.filled = 0;
    this.stopped = false;
    this.port.onmessage = () => (this.stopped = true);
  }

  process([input]) {
    if (!this.wave) return false;
    if (input.length) this.wave.set(input[0], this.filled);
    this.filled += 128;
    if (this.filled < this.size) return true;
    this.port.postMessage({ wave: this.wave, madeMs: Date.now(), last: this.stopped }, [this.wave.buffer]);
    this.wave = this.stopped ? null : new Float32Array(this.size);
    this.filled = 0;
    return !this.stopped;
  }
}

registerProcessor("playgate-recorder", Recorder);
