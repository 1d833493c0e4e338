"use strict";

const SILENT_PEAK = 1e-4; // -80 dB: below the noise of any open microphone
const SILENCE_TIMEOUT_MS = 3000;
const MIN_TAKE_SECONDS = 0.25;
const STATUS_INTERVAL_MS = 150;
const LATENCY_SAMPLE_COUNT = 120; // drawn frames in the median that the page shows

const MICROPHONE_PROBLEMS = {
  NotAllowedError: "The microphone was refused. Allow it for this page, with the icon in the address bar, and in your system's privacy settings.",
  NotFoundError: "No microphone was found. Connect one.",
  NotReadableError: "The microphone cannot be opened. Another program may be using it.",
};
const SILENT_PROBLEM = "The microphone is silent. Check that it is not muted, and that the browser uses the right one.";
const SUSPENDED_PROBLEM = "The browser has suspended this page's audio. Press Try again, after any call or other program has released the sound device.";
const ENDED_PROBLEM = "The microphone was disconnected.";
const CONNECTION_PROBLEM = "The connection to tubetalk was lost. If it has stopped, run tubetalk live again and open the new address.";

const getElement = id => document.getElementById(id);

/** Return the JSON response of a route. The error's message is for the user. */
async function fetchJson(path, parameters, options) {
  const response = await fetch(buildUrl(path, parameters), options).catch(() => {
    throw new Error(CONNECTION_PROBLEM);
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function createWavUrl(base64) {
  const bytes = Uint8Array.from(atob(base64), character => character.charCodeAt(0));
  return URL.createObjectURL(new Blob([bytes], { type: "audio/wav" }));
}

/** A lesson's recording or a take: its poses, and object URLs for its audio and table. */
class Clip {
  constructor(content, frameRate) {
    this.poses = content.poses;
    this.frameRate = frameRate;
    this.feedback = content.feedback;
    this.alignedTimes = content.aligned_times; // the take's time at each frame of the lesson
    this.date = new Date();
    this.recordingUrl = createWavUrl(content.recording);
    this.imitationUrl = content.imitation && createWavUrl(content.imitation);
    this.tableUrl = content.table && URL.createObjectURL(new Blob([content.table], { type: "text/csv" }));
  }

  getFrameIndex(seconds) {
    return Math.min(Math.round(seconds * this.frameRate), this.poses.length - 1);
  }

  getPose(seconds) {
    return this.poses[this.getFrameIndex(seconds)];
  }

  revokeUrls() {
    for (const url of [this.recordingUrl, this.imitationUrl, this.tableUrl]) if (url) URL.revokeObjectURL(url);
  }
}

class LivePage {
  #settings;
  #mouth;
  #lessonMouth;
  #audio = new Audio();
  #microphone = null;
  #poseStream = null;
  #lastSoundTimeMs = Infinity; // Infinity while the microphone is closed
  #recentPeak = 0; // since the level meter was last updated
  #livePose = null;
  #liveCaptureTimeMs = null; // of a pose that has not been drawn yet
  #recordedChunks = null;
  #recordedCount = 0;
  #lesson = null;
  #take = null;
  #requestCounts = { "/lesson": 0, "/take": 0 }; // only the response to each route's newest request is shown
  #getReviewPoses = null; // while reviewing, returns {lessonPose, takePose} in place of the live pose
  #drawnPoses = [];
  /** For the last drawn frames, the milliseconds from the sample's capture to the drawing. */
  latenciesMs = [];

  constructor(settings) {
    this.#settings = settings;
    this.#mouth = new MouthView(getElement("mouth"), settings.anatomy);
    this.#lessonMouth = new MouthView(getElement("lesson-mouth"), settings.anatomy);
    getElement("caption").textContent = `${settings.anatomy.caption}. ${settings.anatomy.mark_legend}`;
    this.#bindControls();
    if (settings.lesson_names.length > 0) {
      getElement("lesson").append(...settings.lesson_names.map((name, index) => new Option(name, index)));
      for (const element of document.querySelectorAll(".lesson")) element.hidden = false;
      this.#loadLesson();
    }
    this.#startMicrophone();
    setInterval(() => this.#updateIndicators(), STATUS_INTERVAL_MS);
    requestAnimationFrame(() => this.#drawFrame());
  }

  #bindControls() {
    getElement("retry").onclick = () => this.#startMicrophone();
    getElement("lesson").onchange = () => this.#loadLesson();
    getElement("play-lesson").onclick = () => this.#playLesson();
    getElement("play-take").onclick = () => this.#playTake(this.#take.recordingUrl);
    getElement("play-imitation").onclick = () => this.#playTake(this.#take.imitationUrl);
    getElement("save-audio").onclick = () => this.#saveFile(this.#take.recordingUrl, "wav");
    getElement("save-table").onclick = () => this.#saveFile(this.#take.tableUrl, "csv");
    getElement("resume").onclick = this.#audio.onended = () => this.#setReview(null);
    // Loading a source resets playbackRate to defaultPlaybackRate.
    getElement("speed").onchange = event => (this.#audio.defaultPlaybackRate = this.#audio.playbackRate = Number(event.target.value));
    addEventListener("resize", () => (this.#drawnPoses = []));

    const record = getElement("record");
    record.onpointerdown = event => {
      if (event.button !== 0) return;
      record.setPointerCapture(event.pointerId);
      this.#startRecording();
    };
    record.onpointerup = record.onpointercancel = window.onblur = () => this.#stopRecording();
    // A click focuses a control too, but Space operates only a control that the keyboard focused.
    let isFocusFromPointer = false;
    addEventListener("pointerdown", () => (isFocusFromPointer = true));
    addEventListener("keydown", event => {
      if (event.key === "Tab") isFocusFromPointer = false;
      if (event.code !== "Space" || !(isFocusFromPointer || [record, document.body].includes(event.target))) return;
      event.preventDefault();
      if (event.target !== record) event.target.blur(); // a focused button is clicked when Space is released
      if (!event.repeat) this.#startRecording();
    });
    addEventListener("keyup", event => event.code === "Space" && this.#stopRecording());
  }

  async #startMicrophone() {
    this.#stopMicrophone("");
    const microphone = (this.#microphone = new Microphone());
    getElement("status").textContent = "Allow the microphone when the browser asks.";
    try {
      await microphone.open(chunk => this.#receiveChunk(chunk), () => this.#stopMicrophone(ENDED_PROBLEM));
    } catch (error) {
      this.#stopMicrophone(MICROPHONE_PROBLEMS[error.name] ?? `The microphone cannot be used: ${error.message}`);
      return;
    } finally {
      getElement("status").textContent = "";
    }
    this.#poseStream = new PoseStream(
      microphone.sampleRate,
      this.#settings.max_chunk_bytes,
      (pose, captureTimeMs) => ([this.#livePose, this.#liveCaptureTimeMs] = [pose, captureTimeMs - microphone.inputLatencyMs]),
      reason => this.#stopMicrophone(reason ? `tubetalk closed the connection: ${reason}.` : CONNECTION_PROBLEM),
    );
    this.#lastSoundTimeMs = Date.now();
    getElement("record").disabled = false;
  }

  #stopMicrophone(problem) {
    this.#stopRecording();
    this.#poseStream?.close();
    this.#microphone?.close();
    [this.#poseStream, this.#microphone, this.#lastSoundTimeMs, this.latenciesMs] = [null, null, Infinity, []];
    getElement("record").disabled = true;
    showProblem(problem);
  }

  #receiveChunk(chunk) {
    if (!this.#poseStream) return;
    this.#poseStream.pushChunk(chunk);
    const mean = chunk.samples.reduce((sum, sample) => sum + sample) / chunk.samples.length;
    const peak = chunk.samples.reduce((maximum, sample) => Math.max(maximum, Math.abs(sample - mean)), 0);
    if (peak > SILENT_PEAK) this.#lastSoundTimeMs = Date.now();
    this.#recentPeak = Math.max(this.#recentPeak, peak);

    if (!this.#recordedChunks) return;
    this.#recordedCount += chunk.samples.length;
    if (this.#recordedCount > this.#settings.max_take_seconds * this.#microphone.sampleRate) this.#stopRecording();
    else this.#recordedChunks.push(chunk.samples);
  }

  #updateIndicators() {
    getElement("level").value = 20 * Math.log10(Math.max(this.#recentPeak, SILENT_PEAK));
    this.#recentPeak = 0;
    if (this.#poseStream) {
      const problem = this.#microphone.isRunning ? SILENT_PROBLEM : SUSPENDED_PROBLEM;
      showProblem(Date.now() - this.#lastSoundTimeMs > SILENCE_TIMEOUT_MS ? problem : "");
    }
    const sorted = this.latenciesMs.toSorted((a, b) => a - b);
    getElement("latency").textContent = sorted.length > 0 ? `Delay: ${Math.round(sorted[sorted.length >> 1])} ms` : "";
  }

  #drawFrame() {
    requestAnimationFrame(() => this.#drawFrame());
    const review = this.#getReviewPoses?.() ?? {};
    const lessonPose = review.lessonPose ?? this.#lesson?.poses[0];
    const ownPose = review.takePose ?? this.#livePose;
    const outline = review.takePose && review.lessonPose;
    const [drawnLesson, drawnOwn, drawnOutline] = this.#drawnPoses;
    if (lessonPose && lessonPose !== drawnLesson) this.#lessonMouth.draw([lessonPose]);
    if (ownPose && (ownPose !== drawnOwn || outline !== drawnOutline)) this.#mouth.draw(outline ? [ownPose, outline] : [ownPose]);
    this.#drawnPoses = [lessonPose, ownPose, outline];

    const title = !review.takePose ? "You, live" : outline ? "Your take, with the model in outline" : "Your take";
    if (getElement("mouth-title").textContent !== title) getElement("mouth-title").textContent = title;
    if (!review.takePose && this.#liveCaptureTimeMs !== null) {
      this.latenciesMs.push(Date.now() - this.#liveCaptureTimeMs);
      if (this.latenciesMs.length > LATENCY_SAMPLE_COUNT) this.latenciesMs.shift();
      this.#liveCaptureTimeMs = null;
    }
  }

  #startRecording() {
    if (getElement("record").disabled || this.#recordedChunks) return;
    this.#setReview(null);
    [this.#recordedChunks, this.#recordedCount] = [[], 0];
    getElement("record").setAttribute("aria-pressed", "true");
    getElement("status").textContent = "Recording. Release to stop.";
  }

  async #stopRecording() {
    if (!this.#recordedChunks) return;
    const samples = concatenateSamples(this.#recordedChunks);
    const { sampleRate } = this.#microphone;
    this.#recordedChunks = null;
    getElement("record").setAttribute("aria-pressed", "false");
    if (samples.length < MIN_TAKE_SECONDS * sampleRate) {
      getElement("status").textContent = "Keep the button or the space bar down while you speak.";
      return;
    }
    const parameters = { sample_rate: sampleRate, ...(this.#lesson && { lesson: getElement("lesson").value }) };
    const take = await this.#requestClip("Analyzing…", "/take", parameters, { method: "POST", body: samples });
    if (take) this.#setTake(take);
  }

  async #loadLesson() {
    this.#lesson?.revokeUrls();
    this.#lesson = null;
    this.#setTake(null);
    this.#requestCounts["/take"]++; // a pending take belongs to the previous lesson
    getElement("play-lesson").disabled = true;
    const lesson = await this.#requestClip("Loading the lesson…", "/lesson", { lesson: getElement("lesson").value });
    if (!lesson) return;
    this.#lesson = lesson;
    getElement("play-lesson").disabled = false;
    getElement("status").textContent = "Hear the model, then hold to record and repeat it.";
  }

  /** Return a Clip, or null if the request failed or a later request has replaced it. */
  async #requestClip(statusText, path, ...request) {
    const requestNumber = ++this.#requestCounts[path];
    const isNewest = () => requestNumber === this.#requestCounts[path];
    getElement("status").textContent = statusText;
    try {
      const content = await fetchJson(path, ...request);
      return isNewest() ? new Clip(content, this.#settings.frame_rate) : null;
    } catch (error) {
      if (isNewest()) getElement("status").textContent = error.message;
      return null;
    }
  }

  #setTake(take) {
    this.#setReview(null);
    this.#take?.revokeUrls();
    this.#take = take;
    for (const button of document.querySelectorAll(".take")) button.disabled = !take;
    getElement("status").textContent = take ? (take.feedback?.message ?? "The take is ready.") : "";

    const phones = take?.feedback?.phones ?? [];
    getElement("feedback").hidden = phones.length === 0;
    getElement("phones").replaceChildren(...phones.map(phone => this.#createPhoneButton(phone)));
    const flagged = phones.filter(phone => phone.is_flagged).sort((a, b) => b.score - a.score);
    getElement("advice").replaceChildren(...flagged.map(createAdviceItem));
  }

  /** A button that shows both mouths at the middle of `phone`. */
  #createPhoneButton(phone) {
    const button = document.createElement("button");
    button.textContent = phone.ipa;
    button.title = `Score ${phone.score.toFixed(1)}. ${phone.advice}`;
    button.classList.toggle("flagged", phone.is_flagged);
    button.onclick = () =>
      this.#setReview(() => ({
        lessonPose: this.#lesson.getPose((phone.start + phone.end) / 2),
        takePose: this.#take.getPose((phone.learner_start + phone.learner_end) / 2),
      }));
    return button;
  }

  #playLesson() {
    this.#playAudio(this.#lesson.recordingUrl, seconds => {
      const takeSeconds = this.#take?.alignedTimes?.[this.#lesson.getFrameIndex(seconds)];
      return { lessonPose: this.#lesson.getPose(seconds), takePose: takeSeconds === undefined ? null : this.#take.getPose(takeSeconds) };
    });
  }

  #playTake(url) {
    this.#playAudio(url, seconds => {
      const lessonIndex = this.#take.alignedTimes?.findLastIndex(takeSeconds => takeSeconds <= seconds);
      return { lessonPose: lessonIndex === undefined ? null : this.#lesson.poses[Math.max(lessonIndex, 0)], takePose: this.#take.getPose(seconds) };
    });
  }

  #playAudio(url, getPosesAt) {
    this.#setReview(() => getPosesAt(this.#audio.currentTime));
    this.#audio.src = url;
    this.#audio.play().catch(error => {
      if (error.name !== "AbortError") getElement("status").textContent = `The audio cannot be played: ${error.message}`;
    });
  }

  #setReview(getPoses) {
    this.#audio.pause();
    this.#getReviewPoses = getPoses;
    getElement("resume").hidden = !getPoses;
  }

  #saveFile(url, suffix) {
    const link = document.createElement("a");
    const localTime = this.#take.date.toLocaleString("sv").replace(/\D/g, "-"); // Swedish dates are ISO 8601
    Object.assign(link, { href: url, download: `take-${localTime}.${suffix}` }).click();
  }
}

function createAdviceItem(phone) {
  const item = document.createElement("li");
  const location = phone.word ? `in “${phone.word}”` : `at ${phone.learner_start.toFixed(2)} s`;
  item.textContent = `/${phone.ipa}/ ${location}: ${phone.advice} (score ${phone.score.toFixed(1)})`;
  return item;
}

function showProblem(text) {
  getElement("problem").hidden = !text;
  if (getElement("problem-text").textContent !== text) getElement("problem-text").textContent = text;
}

fetchJson("/settings").then(
  settings => (window.livePage = new LivePage(settings)),
  error => {
    showProblem(error.message);
    getElement("retry").onclick = () => location.reload();
  },
);
