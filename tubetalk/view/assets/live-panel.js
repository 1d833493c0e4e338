"use strict";

const KEY_STEP_MM = 2;
// In the drawing's coordinates, with x backward and y upward.
const KEY_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

/** One mouth, with the cursor's slider and the handles that edit the clip at the cursor. */
class MouthPanel {
  /** For each finished drag or key press, the milliseconds until its audio started. */
  editLatenciesMs = [];
  #element;
  #settings;
  #mouth;
  #slider;
  #handleButtons;
  #page;
  #clip = null;
  #drawnState = [];
  #isRendering = false;
  #isStale = false; // whether the edits have changed since the last request
  #commitTimeMs = null; // of the newest finished gesture that has not been heard

  /** `page` has `onSeek(clip)`, `playPreview(blob)`, which resolves when the audio starts, and `isPlaying()`. */
  constructor(element, settings, page) {
    [this.#element, this.#settings, this.#page] = [element, settings, page];
    element.append(getElement("panel-template").content.cloneNode(true));
    this.#mouth = new MouthView(element.querySelector("canvas"), settings.anatomy);
    this.#slider = element.querySelector("input");
    this.#slider.oninput = () => {
      this.#clip.cursorSeconds = this.#slider.valueAsNumber / settings.frame_rate;
      page.onSeek(this.#clip);
    };
    this.#handleButtons = settings.handles.map(handle => this.#createHandleButton(handle));
    element.querySelector(".drawing").append(...this.#handleButtons);
    element.querySelector(".play-change").onclick = () => this.#requestPreview(true);
    element.querySelector(".reset-change").onclick = () => this.#resetEdits();
    element.querySelector(".save-change-audio").onclick = () => this.#saveEdited("wav");
    element.querySelector(".save-change-table").onclick = () => this.#saveEdited("csv");
    new ResizeObserver(() => (this.#drawnState = [])).observe(this.#mouth.canvas);
  }

  get isRendering() {
    return this.#isRendering;
  }

  setClip(clip) {
    this.#clip = clip;
    this.#slider.disabled = !clip;
    this.#slider.max = clip?.getFrameIndex(clip.durationSeconds) ?? 0;
    this.#updateButtons();
  }

  /** Draw `pose`, or nothing if it is null, under the `outline` of another. `seconds` is the slider's position, if it has one. */
  draw({ title, pose, outline, seconds, isEditable = false }) {
    setText(this.#element.querySelector("figcaption"), title);
    if (seconds !== undefined) this.#slider.value = this.#clip.getFrameIndex(seconds);
    const state = [pose, outline, isEditable];
    if (state.every((value, index) => value === this.#drawnState[index])) return;
    this.#drawnState = state;
    this.#mouth.canvas.style.visibility = pose ? "" : "hidden";
    if (pose) this.#mouth.draw(outline ? [pose, outline] : [pose]);
    this.#settings.handles.forEach(({ weights }, index) => {
      const button = this.#handleButtons[index];
      button.hidden = !isEditable;
      if (!isEditable) return;
      const [x, y] = this.#mouth.convertToPixels(weights.map(row => row.reduce((sum, weight, column) => sum + weight * pose[column], 0)));
      Object.assign(button.style, { left: `${x}px`, top: `${y}px` });
    });
  }

  #createHandleButton({ name, title }) {
    const button = createElement("button", { className: "handle", hidden: true, title, ariaLabel: `${title}: drag it, or press the arrow keys` });
    let drag = null; // {edit, origin, offsetMm}
    button.onpointerdown = event => {
      if (event.button !== 0) return;
      button.setPointerCapture(event.pointerId);
      drag = { origin: event };
    };
    button.onpointermove = event => {
      if (!drag || !this.#clip) return;
      drag.edit ??= this.#clip.ensureEdit(name);
      drag.offsetMm ??= [drag.edit.x_mm, drag.edit.y_mm];
      const { edit, origin, offsetMm } = drag, { scale } = this.#mouth;
      this.#moveHandle(edit, offsetMm[0] + (event.clientX - origin.clientX) / scale, offsetMm[1] - (event.clientY - origin.clientY) / scale, false);
    };
    button.onlostpointercapture = () => {
      if (drag?.edit) this.#requestPreview(true);
      drag = null;
    };
    button.onkeydown = event => {
      const direction = KEY_DIRECTIONS[event.key];
      if (!direction || event.altKey || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      const edit = this.#clip.ensureEdit(name);
      this.#moveHandle(edit, edit.x_mm + KEY_STEP_MM * direction[0], edit.y_mm + KEY_STEP_MM * direction[1], !event.repeat);
    };
    button.onkeyup = event => KEY_DIRECTIONS[event.key] && this.#isStale && this.#requestPreview(true);
    return button;
  }

  #moveHandle(edit, xMm, yMm, isCommit) {
    const { title, max_x_mm: maxX, max_y_mm: maxY } = this.#settings.handles.find(handle => handle.name === edit.handle);
    Object.assign(edit, { x_mm: clamp(xMm, -maxX, maxX), y_mm: clamp(yMm, -maxY, maxY) });
    const formatOffset = (mm, positive, negative) => Math.round(mm) !== 0 && `${Math.abs(mm).toFixed(0)} mm ${mm > 0 ? positive : negative}`;
    const offsets = [formatOffset(edit.y_mm, "up", "down"), formatOffset(edit.x_mm, "back", "forward")].filter(Boolean);
    showStatus(`${title}: ${offsets.join(" and ") || "unchanged"}, from ${edit.start.toFixed(2)} to ${edit.end.toFixed(2)} s.`);
    this.#updateButtons();
    this.#requestPreview(isCommit);
  }

  /**
   * Render the edits, with one request in flight. A commit, which ends a gesture, restarts the word.
   * During a gesture the word is left to finish, since each restart would play only its onset.
   */
  async #requestPreview(isCommit) {
    if (isCommit) this.#commitTimeMs = performance.now();
    this.#isStale = true;
    if (this.#isRendering) return;
    this.#isRendering = true;
    try {
      while (this.#isStale && this.#clip) {
        this.#isStale = false;
        const clip = this.#clip, audio = await clip.renderPreview(), commitTimeMs = this.#commitTimeMs;
        if (!audio || clip !== this.#clip) continue;
        if (commitTimeMs === null) {
          if (!this.#page.isPlaying()) this.#page.playPreview(audio);
        } else if (!this.#isStale) {
          this.#commitTimeMs = null;
          this.#page.playPreview(audio).then(() => this.editLatenciesMs.push(performance.now() - commitTimeMs));
        }
      }
    } catch (error) {
      showStatus(`The change cannot be played. ${error.message}`);
    } finally {
      this.#isRendering = false;
    }
  }

  #resetEdits() {
    this.#clip.resetEdits();
    this.#updateButtons();
    showStatus("The changes were removed.");
  }

  async #saveEdited(suffix) {
    const clip = this.#clip;
    try {
      saveBlob((await clip.renderFiles())[suffix], `${clip.fileStem}-changed.${suffix}`);
    } catch (error) {
      showStatus(`The change was not saved. ${error.message}`);
    }
  }

  #updateButtons() {
    for (const button of this.#element.querySelectorAll(".changes button")) button.disabled = !this.#clip?.edits.length;
  }
}
