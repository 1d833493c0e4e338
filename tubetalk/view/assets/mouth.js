"use strict";

/** Draws midsagittal sections on a canvas. All geometry comes from `serialize_anatomy`. */
class MouthView {
  constructor(canvas, anatomy) {
    this.canvas = canvas;
    this.anatomy = anatomy;
  }

  /** Fill the section of `poses[0]`, and outline the articulators of `poses[1]`, if it is given. */
  draw(poses) {
    const { anatomy } = this;
    const context = this.#resetContext();
    for (const layer of anatomy.layers) {
      const path = MouthView.#buildPath(layer, poses[0]);
      context.globalAlpha = layer.opacity_index === null ? 1 : poses[0][layer.opacity_index];
      if (layer.fill_color) {
        context.fillStyle = layer.fill_color;
        context.fill(path);
      }
      if (layer.line_color) {
        context.strokeStyle = layer.line_color;
        context.stroke(path);
      }
    }
    context.globalAlpha = 1;
    if (poses.length > 1) {
      context.strokeStyle = anatomy.comparison_color;
      context.lineWidth = anatomy.comparison_line_width_mm;
      for (const layer of anatomy.comparison_layers) context.stroke(MouthView.#buildPath(layer, poses[1]));
    }
    context.restore();
  }

  /** CSS pixels per mm. */
  get scale() {
    const [left, right, bottom, top] = this.anatomy.bounds_mm;
    return Math.min(this.canvas.clientWidth / (right - left), this.canvas.clientHeight / (top - bottom));
  }

  /** Convert a point in mm to CSS pixels from the canvas's top left corner. */
  convertToPixels([x, y]) {
    const { canvas, scale } = this, [left, right, bottom, top] = this.anatomy.bounds_mm;
    return [canvas.clientWidth / 2 + scale * (x - (left + right) / 2), canvas.clientHeight / 2 - scale * (y - (bottom + top) / 2)];
  }

  /** Clear the canvas, and return its context in mm with y upward, clipped to the bounds. */
  #resetContext() {
    const { canvas, anatomy } = this;
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    const [left, right, bottom, top] = anatomy.bounds_mm;
    const scale = this.scale * devicePixelRatio;
    const context = canvas.getContext("2d");
    context.save();
    context.translate(canvas.width / 2, canvas.height / 2);
    context.scale(scale, -scale);
    context.translate(-(left + right) / 2, -(bottom + top) / 2);
    context.beginPath();
    context.rect(left, bottom, right - left, top - bottom);
    context.clip();
    context.lineWidth = anatomy.line_width_mm;
    context.lineJoin = context.lineCap = "round";
    return context;
  }

  /** A curve is x, y of its start and then of 3 Bézier points per segment, as sparse pose weights. */
  static #buildPath(layer, pose) {
    const path = new Path2D();
    for (const curve of layer.curves) {
      const values = curve.map(terms => terms.reduce((sum, [index, weight]) => sum + weight * pose[index], 0));
      path.moveTo(values[0], values[1]);
      for (let index = 2; index < values.length; index += 6) path.bezierCurveTo(...values.slice(index, index + 6));
    }
    return path;
  }
}
