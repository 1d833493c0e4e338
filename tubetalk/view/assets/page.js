"use strict";

const MAX_INITIAL_VIEW_SECONDS = 6;
const MIN_INITIAL_PX_PER_SECOND = 130;
const MIN_VIEW_FRAMES = 8;
const ZOOM_FACTOR = 2;
const WHEEL_PIXELS_PER_ZOOM = 200;
const DRAG_THRESHOLD_PX = 6;
const TOOLTIP_OFFSET_PX = 16;
const FRAGMENT_INTERVAL_MS = 350; // browsers limit the rate of history.replaceState

const getElement = id => document.getElementById(id);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** Replace the encoded arrays and images in `scene` with decoded ones. */
async function decodeScene(scene) {
  scene.envelope = await decodeColumns(scene.envelope);
  for (const speaker of scene.speakers) {
    for (const key of ["poses", "areas", "tract_lengths", "tracks"]) speaker[key] = await decodeColumns(speaker[key]);
    speaker.times ??= Float64Array.from({ length: scene.frame_count }, (_, frame) => frame / scene.frame_rate);
  }
  for (const spectrogram of scene.spectrograms) spectrogram.tiles = await Promise.all(spectrogram.tiles.map(decodeImage));
  return scene;
}

function getRelativePoint(element, event) {
  const { left, top } = element.getBoundingClientRect();
  return { x: event.clientX - left, y: event.clientY - top };
}

/** Show `text` above the pointer of `event`, or hide the tooltip if `text` is empty. */
function setTooltip(text, event) {
  const tooltip = Object.assign(getElement("tooltip"), { hidden: !text, textContent: text });
  if (!text) return;
  const { offsetWidth: width, offsetHeight: height } = tooltip, { clientWidth } = document.documentElement;
  const top = event.clientY - TOOLTIP_OFFSET_PX - height;
  tooltip.style.left = `${clamp(event.clientX - width / 2, 0, clientWidth - width)}px`;
  tooltip.style.top = `${top >= 0 ? top : event.clientY + TOOLTIP_OFFSET_PX}px`;
}

/**
 * Call `onTap(point)` or `onDrag(origin, point)`, with points relative to `element`. Nothing is
 * called on pointerdown, so a touch that turns into scrolling has no effect.
 */
function bindPointer(element, onTap, onDrag) {
  let origin = null, isDragging = false;
  const getPoint = event => getRelativePoint(element, event);
  element.addEventListener("pointerdown", event => {
    origin = event.isPrimary && event.button === 0 ? getPoint(event) : null;
    isDragging = false;
    if (origin) element.setPointerCapture(event.pointerId);
  });
  element.addEventListener("pointermove", event => {
    if (!origin) return;
    const point = getPoint(event);
    isDragging ||= Math.abs(point.x - origin.x) > Math.max(DRAG_THRESHOLD_PX, Math.abs(point.y - origin.y));
    if (isDragging) onDrag(origin, point);
  });
  element.addEventListener("pointerup", event => {
    if (origin && !isDragging && Math.abs(getPoint(event).y - origin.y) <= DRAG_THRESHOLD_PX) onTap(origin);
    origin = null;
  });
  element.addEventListener("pointercancel", () => { origin = null; });
}

/** The page's state: the cursor, the selected span and the visible range, all in frames. */
class Viewer {
  frame = 0;
  span = null; // [start, end], not necessarily integers
  #movableEdgeIndex = 1; // the end of the span that Shift and a key move
  #isViewInFragment = false; // otherwise a link opens with the default zoom of its own screen
  #playsFromStart = true;
  #fragmentTimer = null;
  #scheduledHash = "";
  #animationRequest = null;

  constructor(scene) {
    this.scene = scene;
    this.lastFrame = scene.frame_count - 1;
    this.player = new Player(scene.sample_rate);
    this.mouth = new MouthView(getElement("mouth"), scene.anatomy);
    this.timeline = new Timeline(document.querySelector("#timeline canvas"), scene);
    this.values = new ValueTable(getElement("values"), scene);
    this.#fillText();
    this.#bindControls();
    this.#bindKeyboard();
    this.#bindPointers();
    this.#bindTooltip();

    this.frame = scene.initial_frame;
    this.#playsFromStart = !scene.has_initial_time;
    const viewSeconds = clamp(getElement("timeline").clientWidth / MIN_INITIAL_PX_PER_SECOND, 1, MAX_INITIAL_VIEW_SECONDS);
    const viewFrames = viewSeconds * scene.frame_rate;
    this.setView(this.frame - viewFrames / 2, viewFrames);
    this.#showFrame(this.frame);
    this.#readFragment();
    this.player.loadSamples(this.#audioTrack).catch(error => this.#showAudioError(error));
    addEventListener("hashchange", () => this.#readFragment());
    addEventListener("pagehide", () => this.player.pause());
    new ResizeObserver(() => this.#redraw()).observe(getElement("timeline"));
    new ResizeObserver(() => this.#drawCursor()).observe(getElement("mouth"));
  }

  seek(frame) {
    this.#playsFromStart = false;
    this.#showFrame(frame);
    if (this.frame !== clamp(this.frame, ...this.#frameRange)) this.span = null;
    this.#drawOverlays();
    this.#showSpanStatus();
    this.#scheduleFragment();
    if (this.player.isPlaying) this.#play();
  }

  /** Select the frames between `anchor` and `focus`, and move the cursor to the one nearest to `cursor`. */
  selectSpan(anchor, focus, cursor = focus) {
    // Tiers have 2 decimals, so a span from the address equals the interval that it was made from.
    const [start, end] = [anchor, focus].map(frame => Math.round(100 * clamp(frame, 0, this.lastFrame)) / 100).sort((a, b) => a - b);
    this.span = start < end ? [start, end] : null;
    this.#movableEdgeIndex = cursor - start < end - cursor ? 0 : 1;
    this.seek(clamp(cursor, ...this.#frameRange));
    this.#playsFromStart = this.span !== null;
  }

  setView(start, frameCount) {
    const width = Math.min(Math.max(frameCount, MIN_VIEW_FRAMES), this.scene.frame_count);
    this.timeline.start = clamp(start, -0.5, this.lastFrame + 0.5 - width);
    this.timeline.end = this.timeline.start + width;
    this.timeline.draw();
    this.#drawOverlays();
  }

  /** Magnify by `factor`, keeping the frame `center` at its position. */
  zoom(factor, center = this.frame) {
    const { start, end } = this.timeline;
    const width = Math.max((end - start) / factor, MIN_VIEW_FRAMES);
    this.#setLinkedView(center - (center - start) * width / (end - start), width);
  }

  togglePlayback() {
    if (this.player.isPlaying) return this.player.pause();
    const [first, last] = this.#frameRange;
    if (this.#playsFromStart || this.frame >= Math.min(last, this.lastFrame - 1)) this.#showFrame(first);
    this.#playsFromStart = false;
    this.#play();
  }

  get #audioTrack() {
    return this.scene.audio_tracks[getElement("sound").selectedIndex];
  }

  /** The first and last frame that the cursor can be at. The frame at a span's end belongs to the next interval. */
  get #frameRange() {
    if (!this.span) return [0, this.lastFrame];
    const [start, end] = this.span, first = Math.ceil(start), last = Math.ceil(end) - 1;
    return first <= last ? [first, last] : Array(2).fill(Math.round((start + end) / 2));
  }

  /** Set a view that the user chose, which the address then keeps. */
  #setLinkedView(start, frameCount) {
    this.setView(start, frameCount);
    this.#isViewInFragment = true;
    this.#scheduleFragment();
  }

  #play() {
    const track = this.#audioTrack, { times } = this.scene.speakers[track.speaker_index];
    const [start, end] = this.span ? getSpanSeconds(this.scene, track.speaker_index, this.span) : [0, Infinity];
    const position = this.span && this.frame === this.#frameRange[0] ? start : clamp(times[this.frame], start, end);
    // The alignment can map a whole span to one instant of the second recording.
    const minEnd = start + 1 / this.scene.frame_rate;
    this.player.play(track, start, Math.max(end, minEnd), position)
      .catch(error => this.#showAudioError(error));
    this.#followPlayback();
  }

  #followPlayback() {
    cancelAnimationFrame(this.#animationRequest);
    const { player, scene } = this;
    getElement("play").textContent = player.isPlaying ? "Pause" : "Play";
    if (!player.isPlaying) return;
    if (player.positionSeconds !== null) {
      const { times } = scene.speakers[player.track.speaker_index];
      const frame = searchSorted(times, player.positionSeconds - 0.5 / scene.frame_rate);
      this.#showFrame(clamp(frame, ...this.#frameRange));
      this.#scheduleFragment();
    }
    this.#animationRequest = requestAnimationFrame(() => this.#followPlayback());
  }

  #showFrame(frame) {
    this.frame = clamp(Math.round(frame), 0, this.lastFrame);
    const { start, end } = this.timeline;
    if (this.frame < start - 1 || this.frame > end + 1) this.setView(this.frame - (end - start) / 8, end - start);
    this.#drawCursor();
  }

  #redraw() {
    drawOverview(document.querySelector("#overview canvas"), this.scene);
    this.timeline.draw();
    this.#drawCursor();
  }

  #drawCursor() {
    const { scene, frame } = this;
    this.mouth.draw(scene.speakers.map(speaker => speaker.poses.map(column => column[frame])));
    drawAreaFunction(getElement("areas"), scene, frame);
    this.values.update(frame);
    getElement("overview").setAttribute("aria-valuenow", frame / scene.frame_rate);
    this.#drawOverlays();
  }

  #drawOverlays() {
    const view = [this.timeline.start, this.timeline.end];
    for (const [id, [start, end]] of [["timeline", view], ["overview", [-0.5, this.lastFrame + 0.5]]]) {
      const toPercent = frames => `${100 * frames / (end - start)}%`;
      getElement(id).querySelector(".cursor").style.left = toPercent(this.frame - start);
      for (const [selector, range] of [[".span", this.span ?? [0, 0]], [".viewport", view]]) {
        const style = getElement(id).querySelector(selector)?.style ?? {};
        Object.assign(style, { left: toPercent(range[0] - start), width: toPercent(range[1] - range[0]) });
      }
    }
    getElement("zoom-span").disabled = getElement("clear-span").disabled = !this.span;
  }

  #showSpanStatus() {
    const { scene, span } = this;
    const entries = (span ? scene.speakers : []).map(({ color }, index) => {
      const entry = document.createElement("span"), isComparison = scene.speakers.length > 1;
      if (isComparison) entry.style.color = color;
      entry.append(isComparison ? createNameElement(scene, index) : "Span", `: ${formatSpan(getSpanSeconds(scene, index, span))}`);
      return entry;
    });
    getElement("status").replaceChildren(...entries);
  }

  #showAudioError(error) {
    getElement("status").value = `This browser cannot play the audio: ${error.message}`;
  }

  #readFragment() {
    const fragment = parseFragment(location.hash), { frame_rate: frameRate } = this.scene;
    if (fragment === null) {
      getElement("status").value = "The address has no valid time. Write it as #t=1.25, in seconds.";
      return;
    }
    if (fragment.seconds !== null || fragment.span) {
      const frame = (fragment.seconds ?? fragment.span[0]) * frameRate;
      const [start, end] = fragment.span?.map(seconds => seconds * frameRate) ?? [frame, frame];
      this.selectSpan(start, end, frame);
      if (frame > this.lastFrame + 1) getElement("status").value = `The address is past the end, at ${this.lastFrame / frameRate} s.`;
    }
    if (fragment.view) this.#zoomToFrames(fragment.view.map(seconds => seconds * frameRate));
  }

  #scheduleFragment() {
    if (location.protocol === "about:") return; // a notebook's iframe has no address of its own
    this.#scheduledHash = location.hash;
    this.#fragmentTimer ??= setTimeout(() => {
      this.#fragmentTimer = null;
      if (location.hash !== this.#scheduledHash) return; // the user changed it, and hashchange is pending
      const toSeconds = frame => frame / this.scene.frame_rate;
      const view = this.#isViewInFragment ? [this.timeline.start + 0.5, this.timeline.end - 0.5] : null;
      history.replaceState(null, "", formatFragment(toSeconds(this.frame), this.span?.map(toSeconds), view?.map(toSeconds)));
    }, FRAGMENT_INTERVAL_MS);
  }

  #fillText() {
    const { scene } = this;
    document.title = scene.speakers.map(speaker => speaker.name).join(" and ");
    for (const { name, color, legend } of scene.speakers) {
      const entry = getElement("names").appendChild(document.createElement("span"));
      entry.style.color = color;
      entry.append(name, Object.assign(document.createElement("small"), { textContent: legend && ` (${legend})` }));
    }
    for (const track of scene.audio_tracks) getElement("sound").add(new Option(track.name));
    getElement("transcript").textContent = scene.transcript;
    getElement("warning").textContent = scene.warning;
    getElement("feedback").textContent = scene.feedback_message;
    for (const { text, span } of scene.advice) {
      const button = Object.assign(document.createElement("button"), { textContent: text, onclick: () => this.#selectInterval(span) });
      getElement("advice").appendChild(document.createElement("li")).append(button);
    }
    getElement("caption").textContent = scene.anatomy.caption;
    document.body.style.setProperty("--speaker-count", scene.speakers.length);
    document.body.style.setProperty("--tiers-height", `${scene.tiers.length * LABEL_ROW_HEIGHT_PX}px`);
    getElement("overview").setAttribute("aria-valuemax", this.lastFrame / scene.frame_rate);
  }

  /** Move the cursor by `frameCount`, or else the movable edge of the span. */
  #step(frameCount, extendsSpan = false) {
    this.player.pause();
    if (extendsSpan) {
      const edges = this.span ?? [this.frame, this.frame];
      this.selectSpan(edges[1 - this.#movableEdgeIndex], Math.round(edges[this.#movableEdgeIndex]) + frameCount);
    } else {
      this.seek(this.frame + frameCount);
    }
    getElement("announcement").textContent = this.values.describe();
  }

  /** Select the next or previous interval of the tiers named `kind`, preferably of the speaker who is heard. */
  #selectAdjacent(kind, direction) {
    const tiers = this.scene.tiers.filter(tier => tier.title.startsWith(kind));
    const ownTiers = tiers.filter(tier => tier.speaker_index === this.#audioTrack.speaker_index);
    const interval = findAdjacentInterval(ownTiers.length > 0 ? ownTiers : tiers, this.span ?? [this.frame, this.frame], direction);
    if (interval) this.#selectInterval(interval);
  }

  #selectInterval([start, end]) {
    const { timeline } = this, width = timeline.end - timeline.start;
    this.player.pause();
    if (start < timeline.start || end > timeline.end) this.setView((start + end - width) / 2, width);
    this.selectSpan(start, end, (start + end) / 2);
    getElement("announcement").textContent = this.values.describe();
  }

  #toggleLoop() {
    this.player.audio.loop = !this.player.audio.loop;
    getElement("loop").setAttribute("aria-pressed", this.player.audio.loop);
  }

  #zoomToFrames([start, end]) {
    this.#setLinkedView(start - 0.5, end - start + 1);
  }

  #zoomToSpan() {
    if (this.span) this.#zoomToFrames(this.span);
  }

  #clearSpan() {
    this.selectSpan(this.frame, this.frame);
  }

  #bindControls() {
    const actions = {
      "play": () => this.togglePlayback(),
      "back": () => this.#step(-1),
      "forward": () => this.#step(1),
      "loop": () => this.#toggleLoop(),
      "zoom-in": () => this.zoom(ZOOM_FACTOR),
      "zoom-out": () => this.zoom(1 / ZOOM_FACTOR),
      "zoom-span": () => this.#zoomToSpan(),
      "clear-span": () => this.#clearSpan(),
    };
    for (const [id, action] of Object.entries(actions)) getElement(id).addEventListener("click", action);
    const applySpeed = () => this.player.setSpeed(Number(getElement("speed").value));
    applySpeed();
    getElement("speed").addEventListener("change", applySpeed);
    getElement("sound").addEventListener("change", () => this.player.isPlaying && this.#play());
    // Media keys also start and pause the audio element.
    for (const type of ["play", "pause"]) this.player.audio.addEventListener(type, () => this.#followPlayback());
    this.player.audio.addEventListener("ended", () => {
      this.#showFrame(this.#frameRange[1]);
      this.#scheduleFragment();
    });
  }

  #bindKeyboard() {
    const actions = {
      " ": event => event.repeat || this.togglePlayback(),
      "arrowleft": event => this.#step(-1, event.shiftKey),
      "arrowright": event => this.#step(1, event.shiftKey),
      "home": event => this.#step(-this.lastFrame, event.shiftKey),
      "end": event => this.#step(this.lastFrame, event.shiftKey),
      "p": event => this.#selectAdjacent("phone", event.shiftKey ? -1 : 1),
      "w": event => this.#selectAdjacent("word", event.shiftKey ? -1 : 1),
      "f": event => this.#selectAdjacent("flag", event.shiftKey ? -1 : 1),
      "l": () => this.#toggleLoop(),
      "+": () => this.zoom(ZOOM_FACTOR),
      "=": () => this.zoom(ZOOM_FACTOR),
      "-": () => this.zoom(1 / ZOOM_FACTOR),
      "z": () => this.#zoomToSpan(),
      "escape": () => this.#clearSpan(),
    };
    addEventListener("keydown", event => {
      const action = actions[event.key.toLowerCase()];
      if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action(event);
    });
    // A focused button is clicked when Space is released.
    addEventListener("keyup", event => event.key === " " && event.preventDefault());
  }

  /** Describe the interval under the mouse, or the one that was tapped, since its label may not fit its box. */
  #bindTooltip() {
    const { timeline } = this, element = getElement("timeline");
    const describePoint = point => {
      const tier = timeline.getTierAt(point.y), { index } = timeline.findIntervalAt(point) ?? {};
      if (index !== undefined) return `${formatLabel(tier, index)}\n${formatSpan(tier.spans_seconds[index])}`;
      return tier && point.x < AXIS_WIDTH_PX ? [tier.talker, tier.title].filter(Boolean).join(": ") : "";
    };
    for (const type of ["pointermove", "pointerup"]) {
      element.addEventListener(type, event => setTooltip(event.buttons ? "" : describePoint(getRelativePoint(element, event)), event));
    }
    element.addEventListener("pointerleave", event => event.pointerType !== "touch" && setTooltip(""));
    for (const type of ["pointerdown", "keydown", "wheel", "scroll"]) addEventListener(type, () => setTooltip(""));
  }

  #bindPointers() {
    const { timeline } = this;
    const getVisibleFrame = ({ x }) => clamp(timeline.getFrameAt(x), timeline.start, timeline.end);
    const tapTimeline = point => {
      const { tier, index } = timeline.findIntervalAt(point) ?? {};
      const [start, end] = tier?.intervals[index] ?? Array(2).fill(getVisibleFrame(point));
      this.selectSpan(start, end, getVisibleFrame(point));
    };
    bindPointer(getElement("timeline"), tapTimeline, (origin, point) => this.selectSpan(getVisibleFrame(origin), getVisibleFrame(point)));

    const seekOverview = ({ x }) => {
      const frame = x / getElement("overview").clientWidth * this.scene.frame_count - 0.5;
      const width = timeline.end - timeline.start;
      this.setView(frame - width / 2, width);
      this.seek(frame);
    };
    bindPointer(getElement("overview"), seekOverview, (_, point) => seekOverview(point));

    getElement("timeline").addEventListener("wheel", event => {
      const element = event.currentTarget, width = timeline.end - timeline.start;
      if (event.ctrlKey) { // also a pinch on a trackpad
        const center = getVisibleFrame(getRelativePoint(element, event));
        this.zoom(ZOOM_FACTOR ** (-event.deltaY / WHEEL_PIXELS_PER_ZOOM), center);
      } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
        this.#setLinkedView(timeline.start + event.deltaX / element.clientWidth * width, width);
      } else {
        return;
      }
      event.preventDefault();
    }, { passive: false });
  }
}

decodeScene(JSON.parse(getElement("data").textContent)).then(scene => { window.viewer = new Viewer(scene); });
