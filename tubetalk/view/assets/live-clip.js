"use strict";

const UNLABELED_EDIT_SECONDS = 0.24; // the span that a drag changes where no phone is known
const UNLABELED_PREVIEW_SECONDS = 0.9;
const PREVIEW_MARGIN_SECONDS = 0.08; // played before and after the word

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const decodeWav = base64 => new Blob([decodeBase64(base64)], { type: "audio/wav" });
const createCsv = text => new Blob([text], { type: "text/csv" });

function saveBlob(blob, fileName) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: fileName });
  link.click();
  URL.revokeObjectURL(link.href);
}

/** An inverted recording, which is a lesson's or a take's, with its cursor and the user's edits. Times are in seconds. */
class Clip {
  /** `{handle, start, end, x_mm, y_mm}`: how far a handle was moved in the drawing, over a span. */
  edits = [];
  #poses;
  #editedPoses;
  #frameRate;
  #phones;
  #postEdits;
  #lastPreview = null; // {body, content}: releasing a handle repeats the request of its last move

  /** `phones` have `start` and `end` in this recording. `postEdits(body)` returns the response of /edit. */
  constructor(content, frameRate, fileStem, phones, postEdits) {
    this.#poses = content.poses;
    this.#editedPoses = [...content.poses];
    this.#frameRate = frameRate;
    this.#phones = phones;
    this.#postEdits = postEdits;
    this.fileStem = fileStem;
    this.recording = decodeWav(content.recording);
    this.cursorSeconds = content.cursor_seconds;
  }

  get durationSeconds() {
    return (this.#poses.length - 1) / this.#frameRate;
  }

  get cursorPose() {
    return this.#editedPoses[this.getFrameIndex(this.cursorSeconds)];
  }

  get cursorPhone() {
    return this.#phones.find(({ start, end }) => start <= this.cursorSeconds && this.cursorSeconds < end);
  }

  getFrameIndex(seconds) {
    return clamp(Math.round(seconds * this.#frameRate), 0, this.#poses.length - 1);
  }

  getPose(seconds) {
    return this.#poses[this.getFrameIndex(seconds)];
  }

  /** Return the edit of `handle` over the phone at the cursor, which is added if there is none. */
  ensureEdit(handle) {
    const phone = this.cursorPhone;
    const [start, end] = phone ? [phone.start, phone.end] : this.#getSpanAtCursor(UNLABELED_EDIT_SECONDS);
    let edit = this.edits.find(each => each.handle === handle && each.start === start && each.end === end);
    if (!edit) this.edits.push((edit = { handle, start, end, x_mm: 0, y_mm: 0 }));
    return edit;
  }

  /** Take over the edits of `source`, an earlier clip of the same recording. */
  copyEdits(source) {
    [this.edits, this.#editedPoses] = [source.edits, source.#editedPoses];
  }

  resetEdits() {
    this.edits = [];
    this.#editedPoses = [...this.#poses];
  }

  /** Update the edited poses, and return the edited audio of the word at the cursor, or null if the edits were reset meanwhile. */
  async renderPreview() {
    const { edits } = this;
    const body = JSON.stringify({ edits, preview: this.#getPreviewSpan() });
    if (body !== this.#lastPreview?.body) this.#lastPreview = { body, content: await this.#postEdits(body) };
    if (edits !== this.edits) return null;
    const { content } = this.#lastPreview;
    this.#editedPoses.splice(content.first_frame, content.poses.length, ...content.poses);
    return decodeWav(content.recording);
  }

  /** Return the whole edited recording and its table, by file suffix. */
  async renderFiles() {
    const content = await this.#postEdits(JSON.stringify({ edits: this.edits }));
    return { wav: decodeWav(content.recording), csv: createCsv(content.table) };
  }

  #getPreviewSpan() {
    const phone = this.cursorPhone;
    const word = phone?.word ? this.#phones.filter(each => each.word_index === phone.word_index) : [];
    const [start, end] = word.length > 0 ? [word[0].start, word.at(-1).end] : this.#getSpanAtCursor(UNLABELED_PREVIEW_SECONDS);
    return [Math.min(start, phone?.start ?? start) - PREVIEW_MARGIN_SECONDS, Math.max(end, phone?.end ?? end) + PREVIEW_MARGIN_SECONDS];
  }

  #getSpanAtCursor(seconds) {
    return [-0.5, 0.5].map(side => clamp(this.cursorSeconds + side * seconds, 0, this.durationSeconds));
  }
}
