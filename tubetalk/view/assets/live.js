"use strict";

const SILENT_PEAK = 1e-4; // -80 dB: below the noise of any open microphone
const SILENCE_TIMEOUT_MS = 3000;
const MIN_TAKE_SECONDS = 0.25;
const STATUS_INTERVAL_MS = 150;
const LATENCY_SAMPLE_COUNT = 120; // drawn frames in the median that the page shows
const FILE_SAMPLE_RATE = 48000; // to which an opened file is decoded
const MAX_FILE_BYTES = 50e6;

const MICROPHONE_PROBLEMS = {
  NotAllowedError: "The microphone was refused. Allow it for this page, with the icon in the address bar, and in your system's privacy settings.",
  NotFoundError: "No microphone was found. Connect one.",
  NotReadableError: "The microphone cannot be opened. Another program may be using it.",
};
const SILENT_PROBLEM = "The microphone is silent. Check that it is not muted, and that the browser uses the right one.";
const SUSPENDED_PROBLEM = "The browser has suspended this page's audio. Press Try again, after any call or other program has released the sound device.";
const ENDED_PROBLEM = "The microphone was disconnected.";

const getMidpoint = (start, end) => (start + end) / 2;

class LivePage {
  #settings;
  #session;
  #audio = new Audio();
  #microphone = null;
  #poseStream = null;
  #streamProblem = ""; // why the microphone was closed
  #lastSoundTimeMs = Infinity; // Infinity while the microphone is closed
  #recentPeak = 0; // since the level meter was last updated
  #livePose = null;
  #liveCaptureTimeMs = null; // of a pose that has not been drawn yet
  #recording = null; // {chunks, sampleCount, lessonName}
  #lesson = null; // {clip, text, phones}, where `phones` is empty if the words are unknown
  #lessonError = "";
  #editedLessonClips = new Map(); // by lesson name, so that changing the lesson keeps its edits
  #take = null;
  #isLive = true; // otherwise the user's mouth shows the take
  #playingClip = null; // whose time the mouths follow
  #requestCounts = { lesson: 0, summary: 0 }; // only the response to the newest request is shown
  #promptPhones = null;
  /** For the last drawn frames, the milliseconds from the sample's capture to the drawing. */
  latenciesMs = [];

  constructor(settings) {
    this.#settings = settings;
    this.#session = new Session(settings.lesson_names);
    const panelCallbacks = {
      onSeek: clip => this.#followCursor(clip),
      playPreview: blob => this.#playAudio(blob, null),
      isPlaying: () => !this.#audio.paused,
    };
    this.lessonPanel = new MouthPanel(getElement("lesson-panel"), settings, panelCallbacks);
    this.takePanel = new MouthPanel(getElement("take-panel"), settings, panelCallbacks);
    getElement("caption").textContent = `${settings.anatomy.caption}. ${settings.anatomy.mark_legend}`;
    this.#bindControls();
    this.#bindRecordKeys();
    if (settings.lesson_names.length > 0) {
      getElement("lesson").append(...settings.lesson_names.map((name, index) => new Option(name, index)));
      getElement("text").maxLength = settings.max_text_length;
      for (const element of document.querySelectorAll(".lesson")) element.hidden = false;
      this.#selectLesson(this.#session.lessonName);
      this.#updateSummary();
    }
    this.#startMicrophone();
    setInterval(() => this.#updateIndicators(), STATUS_INTERVAL_MS);
    requestAnimationFrame(() => this.#drawFrame());
  }

  #bindControls() {
    const names = this.#settings.lesson_names;
    const saveTakeFile = (blob, ending) => saveBlob(blob, `${this.#take.fileStem}${ending}`);
    const actions = {
      "retry": () => this.#retry(),
      "previous": () => this.#selectLesson(names[getElement("lesson").selectedIndex - 1]),
      "next": () => this.#selectLesson(names[getElement("lesson").selectedIndex + 1]),
      "play-lesson": () => this.#playAudio(this.#lesson.clip.recording, this.#lesson.clip),
      "play-take": async () => this.#playAudio(await this.#take.getAudio(), this.#take.clip),
      "play-imitation": () => this.#playAudio(this.#take.imitation, this.#take.clip),
      "resume": () => this.#setLive(true),
      "save-audio": async () => {
        saveTakeFile(await this.#take.getAudio(), ".wav");
        this.#take.isSaved = true;
      },
      "save-imitation": () => saveTakeFile(this.#take.imitation, "-imitation.wav"),
      "save-table": () => saveTakeFile(this.#take.table, ".csv"),
      "open-audio": () => getElement("audio-file").click(),
    };
    for (const [id, action] of Object.entries(actions)) getElement(id).onclick = action;
    getElement("lesson").onchange = event => this.#selectLesson(names[event.target.selectedIndex]);
    getElement("text-form").onsubmit = event => {
      event.preventDefault();
      getElement("text").blur(); // so that the space bar records
      this.#loadLesson(getElement("text").value.trim());
    };
    getElement("audio-file").onchange = ({ target }) => {
      if (target.files.length > 0) this.#openFile(target.files[0]);
      target.value = ""; // so that choosing the same file again is a change
    };
    // Loading a source resets playbackRate to defaultPlaybackRate.
    getElement("speed").onchange = event => (this.#audio.defaultPlaybackRate = this.#audio.playbackRate = Number(event.target.value));
    this.#audio.onended = () => (this.#playingClip = null);
    addEventListener("beforeunload", event => {
      if (this.#session.takes.some(take => (take.isPending || take.needsRetry) && !take.isSaved)) event.preventDefault();
    });
  }

  #bindRecordKeys() {
    const record = getElement("record");
    record.onpointerdown = event => {
      if (event.button !== 0) return;
      record.setPointerCapture(event.pointerId);
      this.#startRecording();
    };
    record.onpointerup = record.onpointercancel = window.onblur = () => this.#stopRecording();
    // Preventing the default of both events stops Space from operating the control that has the focus.
    for (const type of ["keydown", "keyup"]) {
      addEventListener(type, event => {
        if (event.code !== "Space" || (event.target === getElement("text") && !this.#recording)) return;
        event.preventDefault();
        if (type === "keyup") this.#stopRecording();
        else if (!event.repeat) this.#startRecording();
      });
    }
  }

  /** Repeat whatever has failed. The server is checked first, since the microphone's script comes from it. */
  async #retry() {
    try {
      await fetchJson("/settings");
    } catch (error) {
      this.#stopMicrophone(error.message);
      showStatus(`Tried again at ${new Date().toLocaleTimeString()}, without success.`);
      return;
    }
    if (this.#getMicrophoneProblem()) this.#startMicrophone();
    if (this.#lessonError) this.#loadLesson(this.#getTypedText(this.#session.lessonName));
    for (const take of this.#session.takes.filter(each => each.needsRetry)) this.#analyzeTake(take);
  }

  async #startMicrophone() {
    this.#stopMicrophone("");
    const microphone = (this.#microphone = new Microphone());
    showStatus("Allow the microphone when the browser asks.");
    try {
      await microphone.open(chunk => this.#receiveChunk(chunk), () => this.#stopMicrophone(ENDED_PROBLEM));
    } catch (error) {
      const serverProblem = await fetchJson("/settings").then(() => null, serverError => serverError.message);
      this.#stopMicrophone(serverProblem ?? MICROPHONE_PROBLEMS[error.name] ?? `The microphone cannot be used: ${error.message}`);
      return;
    } finally {
      showStatus("");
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
    this.#streamProblem = problem;
  }

  #receiveChunk(chunk) {
    if (!this.#poseStream) return;
    // Streaming would delay the rendering of an edit.
    if (this.#isLive && !this.lessonPanel.isRendering) this.#poseStream.pushChunk(chunk);
    const mean = chunk.samples.reduce((sum, sample) => sum + sample) / chunk.samples.length;
    const peak = chunk.samples.reduce((maximum, sample) => Math.max(maximum, Math.abs(sample - mean)), 0);
    if (peak > SILENT_PEAK) this.#lastSoundTimeMs = Date.now();
    this.#recentPeak = Math.max(this.#recentPeak, peak);

    if (!this.#recording) return;
    const { max_take_seconds: maxSeconds } = this.#settings;
    this.#recording.sampleCount += chunk.samples.length;
    if (this.#recording.sampleCount <= maxSeconds * this.#microphone.sampleRate) {
      this.#recording.chunks.push(chunk.samples);
    } else {
      this.#stopRecording();
      showStatus(`The recording was stopped at the limit of ${maxSeconds} s.`);
    }
  }

  #getMicrophoneProblem() {
    if (Date.now() - this.#lastSoundTimeMs < SILENCE_TIMEOUT_MS) return this.#streamProblem;
    return this.#microphone.isRunning ? SILENT_PROBLEM : SUSPENDED_PROBLEM;
  }

  #updateIndicators() {
    getElement("level").value = 20 * Math.log10(Math.max(this.#recentPeak, SILENT_PEAK));
    this.#recentPeak = 0;
    const sorted = this.latenciesMs.toSorted((a, b) => a - b);
    getElement("latency").textContent = sorted.length > 0 ? `Delay: ${Math.round(sorted[sorted.length >> 1])} ms` : "";

    const failedNumbers = this.#session.takes.filter(take => take.needsRetry && !take.isSaved).map(take => take.number);
    const problems = [
      this.#getMicrophoneProblem(),
      this.#lessonError && "The lesson's recording was not loaded.",
      failedNumbers.length > 0 && `No feedback on take ${failedNumbers.join(", ")}. The audio is still on this page: Save audio keeps it, and Open audio brings it into a new page.`,
    ];
    showProblem(problems.filter(Boolean).join(" "));
  }

  #drawFrame() {
    requestAnimationFrame(() => this.#drawFrame());
    const lessonClip = this.#lesson?.clip, takeClip = this.#isLive ? undefined : this.#take?.clip;
    const lessonView = this.#getView(lessonClip, "Model"), takeView = this.#getView(takeClip, `Take ${this.#take?.number}`);
    this.lessonPanel.draw(lessonView);
    if (takeClip) {
      const outline = this.#take.alignedTimes && lessonView.pose;
      this.takePanel.draw({ ...takeView, outline, title: takeView.title + (outline ? ", model in outline" : "") });
      return;
    }
    this.takePanel.draw({ title: "You, live", pose: this.#livePose });
    if (this.#liveCaptureTimeMs !== null) {
      this.latenciesMs.push(Date.now() - this.#liveCaptureTimeMs);
      if (this.latenciesMs.length > LATENCY_SAMPLE_COUNT) this.latenciesMs.shift();
      this.#liveCaptureTimeMs = null;
    }
  }

  /** Return the arguments of `MouthPanel.draw` for `clip`: at the playback's time, or else at its cursor. */
  #getView(clip, name) {
    if (!clip) return { title: name, pose: null };
    const seconds = this.#playingClip ? this.#convertTime(this.#audio.currentTime, this.#playingClip, clip) : null;
    if (seconds !== null) return { title: name, pose: clip.getPose(seconds), seconds };
    const ipa = clip.cursorPhone?.ipa, location = ipa ? `/${ipa}/` : `${clip.cursorSeconds.toFixed(2)} s`;
    const title = `${name} at ${location}${clip.edits.length > 0 ? ", changed" : ""}`;
    return { title, pose: clip.cursorPose, seconds: clip.cursorSeconds, isEditable: !this.#recording };
  }

  /** Return the time in `target` that is aligned with `seconds` in `source`, or null if there is none. */
  #convertTime(seconds, source, target) {
    if (source === target) return seconds;
    const alignedTimes = this.#take?.alignedTimes;
    if (!alignedTimes) return null;
    if (target === this.#take.clip) return alignedTimes[source.getFrameIndex(seconds)];
    return Math.max(0, alignedTimes.findLastIndex(takeSeconds => takeSeconds <= seconds)) / this.#settings.frame_rate;
  }

  /** Move the other clip's cursor to the one of `clip`, and show both. */
  #followCursor(clip) {
    const takeClip = this.#take?.clip, other = clip === takeClip ? this.#lesson?.clip : takeClip;
    if (other) other.cursorSeconds = this.#convertTime(clip.cursorSeconds, clip, other) ?? other.cursorSeconds;
    this.#setLive(!takeClip);
  }

  /** Move each cursor to the middle of `phone`, which is one of the lesson's or of the take's feedback. */
  #selectPhone(phone) {
    const lessonClip = this.#lesson?.clip, takeClip = this.#take?.clip;
    if (lessonClip) lessonClip.cursorSeconds = getMidpoint(phone.start, phone.end);
    const isJudged = takeClip && this.#take.judgedPhones.includes(phone);
    if (isJudged) takeClip.cursorSeconds = getMidpoint(phone.learner_start, phone.learner_end);
    this.#setLive(!isJudged);
  }

  #setLive(isLive) {
    this.#audio.pause();
    this.#playingClip = null;
    this.#isLive = isLive || Boolean(this.#recording);
    this.#liveCaptureTimeMs = null;
    getElement("resume").disabled = this.#isLive;
  }

  /** Play `blob`, with the mouths following it if it is the audio of `clip`. Resolve when it starts. */
  async #playAudio(blob, clip) {
    if (this.#recording) return; // it would be recorded
    const showsTake = clip && this.#take?.clip && (clip === this.#take.clip || this.#take.alignedTimes);
    this.#setLive(this.#isLive && !showsTake);
    this.#playingClip = clip;
    URL.revokeObjectURL(this.#audio.src);
    this.#audio.src = URL.createObjectURL(blob);
    await this.#audio.play().catch(error => {
      if (error.name !== "AbortError") showStatus(`The audio cannot be played: ${error.message}`);
    });
  }

  #startRecording() {
    if (getElement("record").disabled || this.#recording) return;
    this.#recording = { chunks: [], sampleCount: 0, lessonName: this.#session.lessonName };
    this.#setLive(true);
    getElement("record").ariaPressed = true;
    showStatus("Recording. Release to stop.");
  }

  #stopRecording() {
    if (!this.#recording) return;
    const { chunks, lessonName } = this.#recording, samples = concatenateSamples(chunks), { sampleRate } = this.#microphone;
    this.#recording = null;
    getElement("record").ariaPressed = false;
    if (samples.length >= MIN_TAKE_SECONDS * sampleRate) this.#addTake(samples, sampleRate, lessonName);
    else showStatus("Keep the button or the space bar down while you speak.");
  }

  async #openFile(file) {
    const { lessonName } = this.#session, { max_take_seconds: maxSeconds } = this.#settings;
    try {
      if (file.size > MAX_FILE_BYTES) throw new Error(`the limit is ${MAX_FILE_BYTES / 1e6} MB`);
      const buffer = await new OfflineAudioContext(1, 1, FILE_SAMPLE_RATE).decodeAudioData(await file.arrayBuffer());
      if (buffer.duration > maxSeconds) throw new Error(`it lasts ${buffer.duration.toFixed(1)} s, and the limit is ${maxSeconds} s`);
      // Rendering to one channel mixes the others into it.
      const context = new OfflineAudioContext(1, buffer.length, FILE_SAMPLE_RATE), source = new AudioBufferSourceNode(context, { buffer });
      source.connect(context.destination);
      source.start();
      this.#addTake((await context.startRendering()).getChannelData(0), FILE_SAMPLE_RATE, lessonName);
    } catch (error) {
      showStatus(`${file.name} cannot be opened: ${error.message}.`);
    }
  }

  #addTake(samples, sampleRate, lessonName) {
    const take = this.#session.addTake(samples, sampleRate, lessonName);
    if (lessonName === this.#session.lessonName) this.#take = take;
    this.#setLive(true);
    this.#analyzeTake(take);
    getElement("takes").scrollTop = getElement("takes").scrollHeight;
  }

  async #analyzeTake(take) {
    const { lessonName } = take;
    const parameters = lessonName === null ? {} : this.#getLessonParameters(lessonName, this.#getTypedText(lessonName));
    const analysis = take.analyze(parameters, this.#settings.frame_rate);
    showStatus(`${formatTakeName(take)}: ${formatTakeResult(take)}`);
    this.#updatePage();
    await analysis;
    if (take.isPending) return; // it has been sent again
    if (!this.#recording) showStatus(`${formatTakeName(take)}: ${formatTakeResult(take)}.${take === this.#take ? "" : " Click it under Takes."}`);
    if (take === this.#take) this.#selectTake(take);
    else this.#updatePage();
    if (lessonName !== null) this.#updateSummary();
  }

  /** Show `take` with its lesson, at the phone of its first advice. */
  #selectTake(take) {
    if (take.lessonName !== this.#session.lessonName) return this.#selectLesson(take.lessonName, take);
    this.#take = take;
    if (take.flaggedPhones.length > 0) this.#selectPhone(take.flaggedPhones[0]);
    else if (take.clip) this.#followCursor(take.clip);
    else this.#setLive(true);
    this.#updatePage();
  }

  #selectLesson(name, take = this.#session.takes.findLast(each => each.lessonName === name) ?? null) {
    const names = this.#settings.lesson_names, index = names.indexOf(name);
    if (this.#lesson?.clip.edits.length > 0) this.#editedLessonClips.set(this.#session.lessonName, this.#lesson.clip);
    [this.#session.lessonName, this.#lesson, this.#take] = [name, null, take];
    getElement("lesson").selectedIndex = index;
    getElement("position").textContent = `${index + 1} of ${names.length}`;
    getElement("previous").disabled = index === 0;
    getElement("next").disabled = index === names.length - 1;
    getElement("text").value = this.#getTypedText(name);
    if (!this.#recording) showStatus("");
    this.#setLive(true);
    this.#loadLesson(this.#getTypedText(name));
  }

  /** Load the current lesson with the typed `text`, which is kept only if the server accepts it. */
  async #loadLesson(text) {
    const requestNumber = ++this.#requestCounts.lesson, { lessonName: name, texts, takes } = this.#session;
    const parameters = this.#getLessonParameters(name, text);
    this.#lessonError = "";
    this.#updatePage();
    const content = await fetchJson("/lesson", parameters).catch(error => error);
    if (requestNumber !== this.#requestCounts.lesson) return;
    if (content instanceof Error) {
      if (this.#lesson) showStatus(`The words were not set: ${content.message}`);
      else this.#lessonError = content.message;
      return this.#updatePage();
    }
    if (text !== this.#getTypedText(name)) showStatus(`The words were set for this tab. To keep them, save them as ${name}.txt beside the recording.`);
    texts.set(name, text);
    const editedClip = this.#lesson?.clip ?? this.#editedLessonClips.get(name);
    const phones = content.phones.map(phone => ({ ...phone, ipa: content.has_text ? phone.ipa : "" }));
    const clip = new Clip(content, this.#settings.frame_rate, name.split("/").at(-1), phones, body => fetchJson("/edit", parameters, body));
    if (editedClip) clip.copyEdits(editedClip);
    this.#editedLessonClips.delete(name);
    this.#lesson = { clip, text: content.text, phones: content.has_text ? phones : [] };
    getElement("text").value = content.text;
    for (const take of takes) {
      if (take.lessonName === name && take.samples && (take.needsRetry || take.text !== text)) this.#analyzeTake(take);
    }
    if (this.#take) this.#selectTake(this.#take);
    else this.#updatePage();
  }

  #getTypedText(lessonName) {
    return this.#session.texts.get(lessonName) ?? "";
  }

  #getLessonParameters(lessonName, text) {
    return { lesson: this.#settings.lesson_names.indexOf(lessonName), text };
  }

  /** Display the lesson and the takes, and store the session. */
  #updatePage() {
    const take = this.#take;
    if (take) take.isSeen = true;
    this.lessonPanel.setClip(this.#lesson?.clip ?? null);
    this.takePanel.setClip(take?.clip ?? null);
    const requirements = {
      "play-lesson": this.#lesson,
      "play-take": take?.samples,
      "save-audio": take?.samples,
      "play-imitation": take?.imitation,
      "save-imitation": take?.imitation,
      "save-table": take?.table,
    };
    for (const [id, requirement] of Object.entries(requirements)) getElement(id).disabled = !requirement;
    this.#updatePrompt();
    showAdvice(take);
    showTakes(this.#session.listVisibleTakes(), take, each => this.#selectTake(each));
    try {
      this.#session.store();
    } catch (error) {
      showStatus(`The newest scores will not survive a reload: ${error.message}`);
    }
  }

  #updatePrompt() {
    const isScored = this.#take?.judgedPhones.length > 0;
    const phones = this.#lesson && (isScored ? this.#take.judgedPhones : this.#lesson.phones);
    if (!phones) getElement("prompt").textContent = this.#lessonError || "Loading…";
    else if (phones.length === 0) getElement("prompt").textContent = UNKNOWN_WORDS_PROMPT;
    else if (phones !== this.#promptPhones) showWords(phones, this.#lesson.text, isScored, phone => this.#selectPhone(phone));
    this.#promptPhones = phones;
  }

  async #updateSummary() {
    const requestNumber = ++this.#requestCounts.summary;
    const phones = this.#session.takes.flatMap(take => take.judgedPhones);
    const rows = await fetchJson("/summary", {}, JSON.stringify(phones)).catch(error => error);
    if (requestNumber !== this.#requestCounts.summary) return;
    if (rows instanceof Error) setText(getElement("summary-note"), `The summary was not updated. ${rows.message}`);
    else showSummary(rows);
  }
}

fetchJson("/settings").then(
  settings => (window.livePage = new LivePage(settings)),
  error => {
    showProblem(error.message);
    getElement("retry").onclick = () => location.reload();
  },
);
