"use strict";

const WAV_HEADER_BYTES = 44;
const FADE_SECONDS = 0.003; // removes the click at each end of a span

/** Return a 16-bit mono WAV file of `samples`, faded in and out. */
function encodeWav(samples, sampleRate) {
  const buffer = new ArrayBuffer(WAV_HEADER_BYTES + 2 * samples.length);
  const header = new DataView(buffer);
  new TextEncoder().encodeInto("RIFF....WAVEfmt ....................data", new Uint8Array(buffer));
  header.setUint32(4, buffer.byteLength - 8, true);
  header.setUint32(16, 16, true); // the size of the format chunk
  header.setUint16(20, 1, true); // PCM
  header.setUint16(22, 1, true); // channels
  header.setUint32(24, sampleRate, true);
  header.setUint32(28, 2 * sampleRate, true); // bytes per second
  header.setUint16(32, 2, true); // bytes per sample
  header.setUint16(34, 16, true); // bits per sample
  header.setUint32(40, 2 * samples.length, true);
  const pcm = new Int16Array(buffer, WAV_HEADER_BYTES);
  const fadeLength = FADE_SECONDS * sampleRate;
  for (let index = 0; index < pcm.length; index++) {
    const gain = Math.min(1, index / fadeLength, (pcm.length - index) / fadeLength);
    pcm[index] = 32767 * gain * Math.max(-1, Math.min(1, samples[index]));
  }
  return new Blob([buffer], { type: "audio/wav" });
}

/**
 * Plays a span of one audio track. The span becomes a WAV file of its own, so that it ends and
 * loops on the exact sample, and the audio element keeps its pitch at every speed.
 */
class Player {
  audio = new Audio();
  track = null;
  #sampleRate;
  #samplesByTrack = new Map();
  #startSeconds = 0;
  #endSeconds = 0;
  #requestCount = 0;
  #isLoading = false;

  constructor(sampleRate) {
    this.#sampleRate = sampleRate;
  }

  get isPlaying() {
    return this.#isLoading || !this.audio.paused;
  }

  /** The position in the track in seconds, or null while the track is being decoded. */
  get positionSeconds() {
    return this.#isLoading ? null : this.#startSeconds + this.audio.currentTime;
  }

  setSpeed(speed) {
    // Loading a source resets playbackRate to defaultPlaybackRate.
    this.audio.defaultPlaybackRate = this.audio.playbackRate = speed;
  }

  loadSamples(track) {
    if (!this.#samplesByTrack.has(track)) this.#samplesByTrack.set(track, decodeAudio(track, this.#sampleRate));
    return this.#samplesByTrack.get(track);
  }

  /** Play `track` from `positionSeconds`, within `startSeconds` to `endSeconds`. */
  async play(track, startSeconds, endSeconds, positionSeconds) {
    this.pause();
    const requestNumber = this.#requestCount;
    this.#isLoading = true;
    let samples;
    try {
      samples = await this.loadSamples(track);
    } finally {
      if (requestNumber === this.#requestCount) this.#isLoading = false;
    }
    if (requestNumber !== this.#requestCount) return;

    if (track !== this.track || startSeconds !== this.#startSeconds || endSeconds !== this.#endSeconds) {
      const span = samples.subarray(Math.round(startSeconds * this.#sampleRate), Math.round(endSeconds * this.#sampleRate));
      URL.revokeObjectURL(this.audio.src);
      this.audio.src = URL.createObjectURL(encodeWav(span, this.#sampleRate));
      [this.track, this.#startSeconds, this.#endSeconds] = [track, startSeconds, endSeconds];
    }
    this.audio.currentTime = positionSeconds - startSeconds;
    try {
      await this.audio.play();
    } catch (error) {
      if (error.name !== "AbortError") throw error; // AbortError: paused before playback began
    }
  }

  pause() {
    this.#requestCount++;
    this.#isLoading = false;
    this.audio.pause();
  }
}
