"use strict";

// The canvases beside the mouth. Positions on the time axis are frames of the first recording.

const AXIS_WIDTH_PX = 36; // equals the left offset of .plot-area in page.css
const LABEL_ROW_HEIGHT_PX = 19;
const MIN_TICK_SPACING_PX = 64;
const TICK_STEPS_SECONDS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300];
const TEXT_COLOR = "#2b2422";
const AXIS_COLOR = "#b9b2ae";

/** Clear `canvas`, and return its context in CSS pixels with its width and height. */
function resetCanvas(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "12px system-ui, sans-serif";
  context.textBaseline = "middle";
  context.lineJoin = "round";
  return { context, width, height };
}

/** Stroke a polyline of [x, y] points. A y of NaN leaves a gap. */
function strokePoints(context, points, color, lineWidth = 1) {
  context.beginPath();
  let isGap = true;
  for (const [x, y] of points) {
    if (isGap) context.moveTo(x, y);
    else context.lineTo(x, y);
    isGap = Number.isNaN(y);
  }
  context.strokeStyle = color;
  context.lineWidth = lineWidth;
  context.stroke();
}

function drawText(context, text, x, y, align = "left", color = TEXT_COLOR) {
  context.textAlign = align;
  context.strokeStyle = "#fff";
  context.lineWidth = 4;
  context.strokeText(text, x, y);
  context.fillStyle = color;
  context.fillText(text, x, y);
}

/** Return `text` with as much of its middle replaced by an ellipsis as it takes to fit in `width`. */
function elideText(context, text, width) {
  const characters = [...text];
  for (let count = characters.length - 1; count > 1 && context.measureText(text).width > width; count--) {
    text = `${characters.slice(0, count - 1).join("")}…${characters.at(-1)}`;
  }
  return text;
}

/** Return the index of the first element of sorted `values` that is at least `target`, or the last index. */
function searchSorted(values, target) {
  let low = 0, high = values.length - 1;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] < target) low = middle + 1;
    else high = middle;
  }
  return low;
}

function drawAreaFunction(canvas, scene, frame) {
  const { context, width, height } = resetCanvas(canvas);
  const { length_limit: lengthLimit, area_limit: areaLimit } = scene;
  const toPixels = (distance, area) => [
    AXIS_WIDTH_PX + distance / lengthLimit * (width - AXIS_WIDTH_PX - 10),
    18 + (height - 36) * (1 - area / areaLimit),
  ];
  strokePoints(context, [toPixels(0, areaLimit), toPixels(0, 0), toPixels(lengthLimit, 0)], AXIS_COLOR);
  for (let distance = 0; distance <= lengthLimit; distance += 5) drawText(context, distance, toPixels(distance, 0)[0], height - 8, "center");
  for (const area of [0, areaLimit / 2, areaLimit]) drawText(context, area, AXIS_WIDTH_PX - 5, toPixels(0, area)[1], "right");
  for (const speaker of scene.speakers) {
    const sectionLength = speaker.tract_lengths[0][frame] / speaker.areas.length;
    const points = speaker.areas.flatMap((areas, index) => [index, index + 1].map(edge => toPixels(edge * sectionLength, areas[frame])));
    strokePoints(context, points, speaker.color, 2);
  }
  drawText(context, "area (cm²) by cm from the lips", AXIS_WIDTH_PX + 6, 7);
}

/** Draw the amplitude envelope of the whole recording. */
function drawOverview(canvas, scene) {
  const { context, width, height } = resetCanvas(canvas);
  const [envelope] = scene.envelope;
  context.fillStyle = "#8d837d";
  for (let x = 0; x < width; x++) {
    const start = Math.floor(x / width * envelope.length), end = Math.ceil((x + 1) / width * envelope.length);
    const barHeight = Math.max(1, height * Math.max(...envelope.subarray(start, end)));
    context.fillRect(x, (height - barHeight) / 2, 1, barHeight);
  }
}

/** Tiers, spectrograms, tracks and one time axis per speaker, over the frames `start` to `end`. */
class Timeline {
  start = 0;
  end = 1;
  #canvas;
  #scene;
  #context;
  #width;

  constructor(canvas, scene) {
    this.#canvas = canvas;
    this.#scene = scene;
  }

  getFrameAt(x) {
    return this.start + (x - AXIS_WIDTH_PX) / (this.#width - AXIS_WIDTH_PX) * (this.end - this.start);
  }

  /** Return the tier at a height of the canvas, if there is one. */
  getTierAt(y) {
    return this.#scene.tiers[Math.floor(y / LABEL_ROW_HEIGHT_PX)];
  }

  /** Return `{ tier, index }` of the word or phone at a point of the canvas, or null. */
  findIntervalAt({ x, y }) {
    const tier = this.getTierAt(y);
    const index = tier && x >= AXIS_WIDTH_PX ? findIntervalIndex(tier, this.getFrameAt(x)) : -1;
    return index < 0 ? null : { tier, index };
  }

  draw() {
    const { tiers, spectrograms, tracks, speakers } = this.#scene;
    const { context, width, height } = resetCanvas(this.#canvas);
    [this.#context, this.#width] = [context, width];
    const trackHeight = (height - LABEL_ROW_HEIGHT_PX * (tiers.length + speakers.length)) / (2 * spectrograms.length + tracks.length);
    const rows = [
      ...tiers.map(tier => [LABEL_ROW_HEIGHT_PX, () => this.#drawTier(tier)]),
      ...spectrograms.map(spectrogram => [2 * trackHeight, () => this.#drawSpectrogram(spectrogram, 2 * trackHeight - 4)]),
      ...tracks.map((track, index) => [trackHeight, () => this.#drawTrack(track, index, trackHeight - 4)]),
      ...speakers.map(speaker => [LABEL_ROW_HEIGHT_PX, () => this.#drawTimeAxis(speaker)]),
    ];
    for (const [rowHeight, drawRow] of rows) {
      drawRow();
      context.translate(0, rowHeight);
    }
  }

  #getX(frame) {
    return AXIS_WIDTH_PX + (frame - this.start) / (this.end - this.start) * (this.#width - AXIS_WIDTH_PX);
  }

  #clearAxis(height) {
    this.#context.clearRect(0, 0, AXIS_WIDTH_PX, height);
  }

  #drawTier(tier) {
    const context = this.#context, { color } = this.#scene.speakers[tier.speaker_index];
    for (const [start, end, label] of tier.intervals) {
      if (end <= this.start || start >= this.end) continue;
      const left = Math.max(this.#getX(start), AXIS_WIDTH_PX), right = Math.min(this.#getX(end), this.#width);
      context.fillStyle = tier.is_flagged ? this.#scene.flag_color : `${color}22`;
      context.fillRect(left, 0, Math.max(right - left - 1, 0.2), LABEL_ROW_HEIGHT_PX - 2);
      if (right - left < 4 || context.measureText(label).width > right - left) continue;
      context.fillStyle = tier.is_flagged ? "#fff" : TEXT_COLOR;
      context.textAlign = "center";
      context.fillText(label, (left + right) / 2, LABEL_ROW_HEIGHT_PX / 2);
    }
    context.save();
    context.font = "10px system-ui, sans-serif";
    const title = elideText(context, tier.talker || tier.title.split(" ")[0], AXIS_WIDTH_PX - 3);
    drawText(context, title, AXIS_WIDTH_PX - 3, LABEL_ROW_HEIGHT_PX / 2, "right", color);
    context.restore();
  }

  #drawSpectrogram({ title, tiles }, height) {
    const context = this.#context;
    let tileStart = -0.5; // a column is centered on its frame
    for (const tile of tiles) {
      const first = Math.max(0, Math.floor(this.start - tileStart)), last = Math.min(tile.width, Math.ceil(this.end - tileStart));
      const left = this.#getX(tileStart + first), right = this.#getX(tileStart + last);
      if (first < last) context.drawImage(tile, first, 0, last - first, tile.height, left, 0, right - left, height);
      tileStart += tile.width;
    }
    this.#clearAxis(height);
    for (const [label, fraction] of this.#scene.frequency_ticks) {
      const y = height * (1 - fraction);
      strokePoints(context, [[AXIS_WIDTH_PX - 4, y], [AXIS_WIDTH_PX, y]], TEXT_COLOR);
      drawText(context, label, AXIS_WIDTH_PX - 6, y, "right");
    }
    drawText(context, `${title} (kHz)`, AXIS_WIDTH_PX + 6, 9);
  }

  #drawTrack({ title, limit }, trackIndex, height) {
    const context = this.#context;
    const first = Math.max(0, Math.floor(this.start)), last = Math.ceil(this.end);
    for (const speaker of this.#scene.speakers) {
      const values = speaker.tracks[trackIndex].subarray(first, last + 1);
      const points = Array.from(values, (value, index) => [this.#getX(first + index), height * (1 - value / limit)]);
      // Browsers stroke a hairline much faster, which matters with more frames than pixels.
      strokePoints(context, points, speaker.color, points.length > this.#width ? 1 / devicePixelRatio : 1.5);
    }
    this.#clearAxis(height + 1);
    strokePoints(context, [[AXIS_WIDTH_PX, 0], [AXIS_WIDTH_PX, height], [this.#width, height]], AXIS_COLOR);
    drawText(context, limit, AXIS_WIDTH_PX - 5, 7, "right");
    drawText(context, 0, AXIS_WIDTH_PX - 5, height - 4, "right");
    drawText(context, title, AXIS_WIDTH_PX + 6, 7);
  }

  /** Label round times of the speaker's own recording, wherever the alignment puts them. */
  #drawTimeAxis({ times, color }) {
    const context = this.#context;
    const startSeconds = times[Math.max(0, Math.ceil(this.start))], endSeconds = times[Math.min(times.length - 1, Math.floor(this.end))];
    const minStep = (endSeconds - startSeconds) * MIN_TICK_SPACING_PX / this.#width;
    const step = TICK_STEPS_SECONDS.find(candidate => candidate >= minStep) ?? TICK_STEPS_SECONDS.at(-1);
    let previousX = -Infinity;
    for (let tick = Math.ceil(startSeconds / step); tick * step <= endSeconds; tick++) {
      const seconds = tick * step, next = searchSorted(times, seconds);
      const x = this.#getX(next && next - (times[next] - seconds) / (times[next] - times[next - 1]));
      if (x - previousX < 0.7 * MIN_TICK_SPACING_PX || x > this.#width - 16) continue;
      strokePoints(context, [[x, -3], [x, 2]], color);
      drawText(context, `${Number(seconds.toFixed(2))} s`, x, LABEL_ROW_HEIGHT_PX / 2 + 1, "center", color);
      previousX = x;
    }
  }
}
