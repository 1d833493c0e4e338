"use strict";

const CHUNK_SECONDS = 0.005; // rounded up to whole render quanta

/**
 * An AudioWorklet that posts mono chunks, each with the clock time of its last sample. It waits for
 * the page to acknowledge each one, so a busy page gets longer chunks instead of a growing queue.
 */
class CaptureProcessor extends AudioWorkletProcessor {
  #samples = [];
  #isAcknowledged = true;

  constructor() {
    super();
    this.port.onmessage = () => (this.#isAcknowledged = true);
  }

  process([channels]) {
    if (channels.length > 0) this.#samples.push(...channels[0]);
    if (this.#isAcknowledged && this.#samples.length >= CHUNK_SECONDS * sampleRate) {
      const samples = Float32Array.from(this.#samples);
      this.#samples.length = 0;
      this.#isAcknowledged = false;
      this.port.postMessage({ samples, endTimeMs: Date.now() }, [samples.buffer]);
    }
    return true;
  }
}

registerProcessor("capture", CaptureProcessor);
