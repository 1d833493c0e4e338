"use strict";

const STORAGE_KEY = "tubetalk-session";
const RELOADED_ERROR = "The page was reloaded before it was analyzed.";

/** One attempt. Its samples stay on the page, so that it can be saved or sent again whatever happens to the server. */
class Take {
  number;
  lessonName; // null without a lesson
  text = ""; // the typed words with which it was last analyzed
  feedback = null;
  error = "";
  isSeen = false; // whether its feedback has been displayed
  isSaved = false;
  // A take that was restored after a reload has none of these.
  samples = null; // a Blob of float32, which the browser can move out of memory
  sampleRate;
  fileStem;
  clip = null;
  imitation = null;
  table = null;
  alignedTimes = null; // the take's time at each frame of the lesson
  #requestCount = 0;
  #isPending = false;
  #serverId;

  constructor(fields) {
    Object.assign(this, fields);
  }

  get isPending() {
    return this.#isPending;
  }

  /** Whether the analysis or the lesson failed, so that sending the take again can give it feedback. */
  get needsRetry() {
    return Boolean(this.samples && !this.#isPending && this.error);
  }

  /** The phones that were judged. Guessed phones are not. */
  get judgedPhones() {
    return this.feedback?.status === "ok" ? this.feedback.phones : [];
  }

  get flaggedPhones() {
    return this.feedback?.flagged.map(index => this.feedback.phones[index]) ?? [];
  }

  /** Return the recording as a WAV file: the server's, or else the samples as they were captured. */
  async getAudio() {
    return this.clip?.recording ?? encodeWav(new Float32Array(await this.samples.arrayBuffer()), this.sampleRate);
  }

  /** Send the take with the `lesson` and `text` parameters, if any. A failure sets `error`. */
  async analyze(lessonParameters, frameRate) {
    const requestNumber = ++this.#requestCount;
    Object.assign(this, { error: "", feedback: null, text: lessonParameters.text ?? "" });
    this.#isPending = true;
    const content = await this.#postSamples(lessonParameters).catch(error => ({ error: error.message }));
    if (requestNumber !== this.#requestCount) return;
    this.#isPending = false;
    Object.assign(this, { isSeen: false, error: content.error ?? "", feedback: content.feedback ?? null, alignedTimes: content.aligned_times ?? null });
    if (!content.poses) return;
    const phones = (this.feedback?.phones ?? []).map(phone => ({
      ...phone,
      start: phone.learner_start,
      end: phone.learner_end,
      ipa: this.feedback.status === "ok" ? phone.ipa : "",
    }));
    const clip = new Clip(content, frameRate, this.fileStem, phones, body => this.#postEdits(body));
    if (this.clip) clip.copyEdits(this.clip);
    this.clip = clip;
    this.imitation = decodeWav(content.imitation);
    this.table = createCsv(content.table);
  }

  toJSON() {
    const { number, lessonName, feedback } = this;
    return { number, lessonName, feedback, isSeen: this.isSeen, error: this.#isPending ? RELOADED_ERROR : this.error };
  }

  async #postSamples(parameters) {
    const content = await fetchJson("/take", { sample_rate: this.sampleRate, ...parameters }, this.samples);
    this.#serverId = content.take_id;
    return content;
  }

  /** The server keeps only the latest takes, so an older one is sent again. */
  async #postEdits(body) {
    try {
      return await fetchJson("/edit", { take: this.#serverId }, body);
    } catch (error) {
      if (error.status !== GONE_STATUS) throw error;
      await this.#postSamples({});
      return fetchJson("/edit", { take: this.#serverId }, body);
    }
  }
}

/** The current lesson, the typed words and the takes. All but the audio is kept in the tab's sessionStorage. */
class Session {
  constructor(lessonNames) {
    const stored = JSON.parse(sessionStorage.getItem(STORAGE_KEY)) ?? { texts: [], takes: [] };
    this.lessonName = lessonNames.includes(stored.lessonName) ? stored.lessonName : (lessonNames[0] ?? null);
    this.texts = new Map(stored.texts);
    this.takes = stored.takes.filter(take => lessonNames.includes(take.lessonName)).map(fields => new Take(fields));
  }

  addTake(samples, sampleRate, lessonName) {
    const number = (this.takes.at(-1)?.number ?? 0) + 1;
    const localTime = new Date().toLocaleString("sv").replace(/\D/g, "-"); // Swedish dates are ISO 8601
    this.takes.push(new Take({ number, lessonName, samples: new Blob([samples]), sampleRate, fileStem: `take-${localTime}` }));
    return this.takes.at(-1);
  }

  /** Return the takes of the current lesson, and those of others that the user has yet to look at or retry. */
  listVisibleTakes() {
    return this.takes.filter(take => take.lessonName === this.lessonName || take.isPending || take.needsRetry || !take.isSeen);
  }

  /** Throw a QuotaExceededError if the storage is full. */
  store() {
    const { lessonName, texts, takes } = this;
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify({ lessonName, texts: [...texts], takes }));
  }
}
