"use strict";

// The browser's voice processing distorts the spectrum, and the server normalizes the level.
const MICROPHONE_CONSTRAINTS = { echoCancellation: false, noiseSuppression: false, autoGainControl: false, latency: 0 };
const MAX_BACKLOG_SECONDS = 0.3; // older samples are dropped, so that the mouth catches up
const TIMESTAMP_HISTORY_SECONDS = 2;

function concatenateSamples(chunks) {
  const samples = new Float32Array(chunks.reduce((count, chunk) => count + chunk.length, 0));
  let offset = 0;
  for (const chunk of chunks) {
    samples.set(chunk, offset);
    offset += chunk.length;
  }
  return samples;
}

/** Captures the microphone as mono chunks. */
class Microphone {
  #track;
  #context;

  /** Ask for the microphone. `onChunk` receives `{samples, endTimeMs}`, and `onEnded` nothing. */
  async open(onChunk, onEnded) {
    const stream = await navigator.mediaDevices.getUserMedia({ audio: MICROPHONE_CONSTRAINTS });
    [this.#track] = stream.getAudioTracks();
    this.#track.onended = onEnded;
    this.#context = new AudioContext({ latencyHint: "interactive" });
    this.#context.onstatechange = () => this.#resume();
    this.#resume();
    await this.#context.audioWorklet.addModule(buildUrl("/assets/live-capture.js"));
    const node = new AudioWorkletNode(this.#context, "capture", { channelCount: 1, channelCountMode: "explicit" });
    node.port.onmessage = event => {
      node.port.postMessage(null);
      onChunk(event.data);
    };
    this.#context.createMediaStreamSource(stream).connect(node).connect(this.#context.destination); // the node outputs silence
  }

  close() {
    this.#track?.stop();
    this.#context?.close();
  }

  /** The autoplay policy, a call or a change of device can suspend the context, which then delivers no samples. */
  #resume() {
    // If the browser refuses, `isRunning` stays false and the page reports that.
    if (["suspended", "interrupted"].includes(this.#context.state)) this.#context.resume().catch(() => {});
  }

  get isRunning() {
    return this.#context.state === "running";
  }

  get sampleRate() {
    return this.#context.sampleRate;
  }

  /** The buffering before a sample reaches the worklet, as the browser reports it. */
  get inputLatencyMs() {
    return 1000 * ((this.#track.getSettings().latency ?? 0) + this.#context.baseLatency);
  }
}

/** Sends chunks to the server, one message at a time, and receives poses. */
class PoseStream {
  #socket;
  #sampleRate;
  #maxBacklogCount;
  #backlog = [];
  #backlogCount = 0;
  #isAwaitingReply = true;
  #sentCount = 0;
  #timestamps = []; // {sampleCount, timeMs}: when the stream reached that many samples

  /** `onPose` receives a pose and the clock time of its frame's sample. `onClose` receives a reason. */
  constructor(sampleRate, maxChunkBytes, onPose, onClose) {
    this.#sampleRate = sampleRate;
    this.#maxBacklogCount = Math.min(MAX_BACKLOG_SECONDS * sampleRate, maxChunkBytes / Float32Array.BYTES_PER_ELEMENT);
    const url = buildUrl("/stream", { sample_rate: sampleRate });
    url.protocol = "ws:";
    this.#socket = new WebSocket(url);
    this.#socket.onopen = () => (this.#isAwaitingReply = false);
    this.#socket.onclose = event => onClose(event.reason);
    this.#socket.onmessage = event => {
      const { time, pose } = JSON.parse(event.data);
      if (pose) onPose(pose, this.#getCaptureTimeMs(time));
      this.#isAwaitingReply = false;
      this.#sendBacklog();
    };
  }

  pushChunk(chunk) {
    const samples = chunk.samples.subarray(-this.#maxBacklogCount);
    this.#backlog.push({ ...chunk, samples });
    this.#backlogCount += samples.length;
    while (this.#backlogCount > this.#maxBacklogCount) this.#backlogCount -= this.#backlog.shift().samples.length;
    this.#sendBacklog();
  }

  close() {
    this.#socket.onclose = null;
    this.#socket.close();
  }

  #sendBacklog() {
    if (this.#isAwaitingReply || this.#backlog.length === 0 || this.#socket.readyState !== WebSocket.OPEN) return;
    for (const { samples, endTimeMs } of this.#backlog) {
      this.#sentCount += samples.length;
      this.#timestamps.push({ sampleCount: this.#sentCount, timeMs: endTimeMs });
    }
    while (this.#timestamps[0].sampleCount < this.#sentCount - TIMESTAMP_HISTORY_SECONDS * this.#sampleRate) this.#timestamps.shift();
    this.#socket.send(concatenateSamples(this.#backlog.map(chunk => chunk.samples)));
    [this.#backlog, this.#backlogCount, this.#isAwaitingReply] = [[], 0, true];
  }

  #getCaptureTimeMs(streamSeconds) {
    const sampleIndex = streamSeconds * this.#sampleRate;
    const { sampleCount, timeMs } = this.#timestamps.find(timestamp => timestamp.sampleCount >= sampleIndex);
    return timeMs - (1000 * (sampleCount - sampleIndex)) / this.#sampleRate;
  }
}
