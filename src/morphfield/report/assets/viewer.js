// A large picture of one shape, on which places can be pointed at and clicked with the mouse or the keyboard.
// A surface is drawn pixel by pixel with a depth buffer, which also tells what lies under the pointer.
"use strict";

const SNAP = 30; // how far from an outline the pointer may be, in pixels
const DRAG = 4; // and how far it may move within a click
const RIM = 4; // or beside a surface
const KEY_STEP = 6;
const blend = (points, weights) => points[0].map((_, axis) => points.reduce((sum, point, k) => sum + weights[k] * point[axis], 0));
const distance = (a, b) => Math.hypot(...minus(a, b));

// An open surface, such as a tooth's crown, is first seen from outside.
const FIRST_VIEW = SOLID && NORMALS.reduce((sum, normal) => sum + dot(normal, data.view[2]), 0) < -0.15 * NORMALS.length
  ? data.view.map((axis, k) => axis.map((x) => (k === 1 ? x : -x)))
  : data.view;

// The light at each vertex, from points as the camera sees them.
function lighting(points, cells) {
  const normals = points.map(() => [0, 0, 0]);
  for (const cell of cells) {
    const normal = cross(minus(points[cell[1]], points[cell[0]]), minus(points[cell[2]], points[cell[0]]));
    for (const k of cell) for (let axis = 0; axis < 3; axis++) normals[k][axis] += normal[axis];
  }
  return normals.map((normal) => 0.3 + 0.72 * Math.abs(dot(unit(normal), [-0.35, 0.45, 0.82])));
}

// Twice the signed area of a triangle on the screen.
const spanned = (a, b, x, y) => (b[0] - a[0]) * (y - a[1]) - (b[1] - a[1]) * (x - a[0]);

// Returns the picture, and the depth and the number of the cell at each pixel. The inside of a surface is darker.
function rasterised(placed, cells, colours, hand, width, height) {
  const image = new ImageData(width, height);
  const [pixels, depths, owners] = [image.data, new Float32Array(width * height).fill(-Infinity), new Int32Array(width * height).fill(-1)];
  cells.forEach(([i, j, k], number) => {
    const [a, b, c, first, second, third] = [placed[i], placed[j], placed[k], colours[i], colours[j], colours[k]];
    const area = spanned(a, b, c[0], c[1]);
    if (!area) return;
    const shade = area * hand < 0 ? 1 : 0.6;
    const [left, right] = [Math.max(0, Math.ceil(Math.min(a[0], b[0], c[0]))), Math.min(width - 1, Math.max(a[0], b[0], c[0]))];
    const [top, bottom] = [Math.max(0, Math.ceil(Math.min(a[1], b[1], c[1]))), Math.min(height - 1, Math.max(a[1], b[1], c[1]))];
    for (let y = top; y <= bottom; y++) {
      for (let x = left; x <= right; x++) {
        const u = spanned(b, c, x, y) / area, v = spanned(c, a, x, y) / area, w = 1 - u - v;
        const depth = u * a[2] + v * b[2] + w * c[2], pixel = y * width + x;
        if (u < -1e-9 || v < -1e-9 || w < -1e-9 || depth <= depths[pixel]) continue;
        depths[pixel] = depth;
        owners[pixel] = number;
        for (let channel = 0; channel < 3; channel++) pixels[4 * pixel + channel] = shade * (u * first[channel] + v * second[channel] + w * third[channel]);
        pixels[4 * pixel + 3] = 255;
      }
    }
  });
  return { image, depths, owners };
}

class Viewer {
  // `onPoint` and `onPick` are given { vertex, weights, cell }, or null beside the shape. `onMove` follows the camera.
  constructor(canvas, { onPoint, onPick, onMove }) {
    Object.assign(this, { canvas, onPoint, onPick, onMove, shape: null, marks: [], cursor: null, picture: null });
    this.reset();
    this.followMouse();
    this.followKeys();
    new ResizeObserver(() => this.redraw()).observe(canvas);
  }

  reset() { this.look({ view: FIRST_VIEW, zoom: 1, shift: [0, 0] }); }

  look(pose) {
    this.pose = pose;
    this.redraw();
  }

  // A shape is { points, cells, colours, shown (vertices), centre, reach, hand }, and its cells are empty for landmarks.
  show(shape) {
    this.shape = shape;
    this.redraw();
  }

  // A mark is { at, colour } and perhaps a `label`, or `ring` for one that only points.
  mark(marks) {
    this.marks = marks;
    this.drawSoon();
  }

  redraw() {
    this.picture = null;
    this.drawSoon();
  }

  drawSoon() {
    this.frame ??= requestAnimationFrame(() => { this.frame = null; this.draw(); });
  }

  get scale() { return (0.47 * this.pose.zoom * Math.min(this.canvas.clientWidth, this.canvas.clientHeight)) / this.shape.reach; }

  // Returns the pixel of the canvas at which a point lies, and its height above the screen.
  place(point, scale = this.scale, [width, height] = [this.canvas.clientWidth, this.canvas.clientHeight]) {
    const [x, y, z = 0] = apply(this.pose.view, minus(point, this.shape.centre));
    return [width / 2 + this.pose.shift[0] + scale * x, height / 2 + this.pose.shift[1] + (camera.yDown ? scale : -scale) * y, scale * z];
  }

  get drawn() {
    if (this.picture) return this.picture;
    const { points, cells, colours, hand } = this.shape;
    const [scale, size] = [this.scale, [this.canvas.clientWidth, this.canvas.clientHeight]];
    this.picture = { placed: points.map((point) => this.place(point, scale, size)), width: size[0] };
    if (!SOLID || !cells.length) return this.picture;
    const lights = lighting(points.map((point) => apply(this.pose.view, point)), cells);
    const lit = colours.map((colour, k) => colour.map((x) => x * lights[k]));
    return Object.assign(this.picture, rasterised(this.picture.placed, cells, lit, hand, ...size));
  }

  isHidden([x, y, z]) {
    const { depths, width } = this.drawn;
    return !!depths && depths[Math.round(y) * width + Math.round(x)] > z + 0.08 * this.scale * this.shape.reach;
  }

  // A click that just misses a rim or a cusp is meant for it, and not for what lies far behind.
  pixelMeant(x, y) {
    const { depths, width } = this.drawn;
    const depthAt = (column, row) => (column >= 0 && column < width && depths[row * width + column]) || -Infinity;
    const nearer = depthAt(x, y) + 0.25 * this.scale * this.shape.reach;
    const steps = Array.from({ length: 2 * RIM + 1 }, (_, k) => k - RIM);
    const around = steps.flatMap((across) => steps.map((down) => [x + across, y + down])).filter((pixel) => depthAt(...pixel) > nearer);
    return around.sort((a, b) => distance(a, [x, y]) - distance(b, [x, y]))[0] ?? [x, y];
  }

  under([x, y], snap = SNAP) {
    if (!this.shape) return null;
    const [{ placed, owners, width }, { cells, shown }] = [this.drawn, this.shape];
    const found = (cell, weights) => ({ cell, weights, vertex: cell[weights.indexOf(Math.max(...weights))] });
    if (owners) {
      [x, y] = this.pixelMeant(Math.round(x), Math.round(y));
      const cell = cells[owners[y * width + x]];
      if (!cell) return null;
      const [a, b, c] = cell.map((k) => placed[k]);
      return found(cell, [[b, c], [c, a], [a, b]].map((edge) => spanned(...edge, x, y) / spanned(a, b, c[0], c[1])));
    }
    let best = null;
    for (const cell of cells.length ? cells : shown.map((k) => [k, k])) {
      const [a, b] = cell.map((k) => placed[k].slice(0, 2));
      const along = Math.min(1, Math.max(0, dot(minus([x, y], a), minus(b, a)) / distance(a, b) ** 2 || 0));
      const gap = distance([x, y], blend([a, b], [1 - along, along]));
      if (gap < snap) [snap, best] = [gap, found(cell, [1 - along, along])];
    }
    return best;
  }

  draw() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const sharpness = window.devicePixelRatio || 1;
    Object.assign(this.canvas, { width: width * sharpness, height: height * sharpness });
    if (!this.shape || !width || !height) return;
    const pen = this.canvas.getContext("2d");
    pen.scale(sharpness, sharpness);
    Object.assign(pen, { lineCap: "round", lineJoin: "round", font: "600 14px system-ui" });
    this.drawShape(pen);
    for (const mark of this.marks) this.drawMark(pen, mark);
    if (!this.cursor) return;
    pen.fillStyle = "#1d2733";
    pen.fillRect(this.cursor[0] - 9, this.cursor[1] - 0.5, 18, 1);
    pen.fillRect(this.cursor[0] - 0.5, this.cursor[1] - 9, 1, 18);
  }

  drawShape(pen) {
    const [{ placed, image }, { cells, colours, shown }] = [this.drawn, this.shape];
    if (image) {
      const sheet = Object.assign(document.createElement("canvas"), { width: image.width, height: image.height });
      sheet.getContext("2d").putImageData(image, 0, 0);
      return pen.drawImage(sheet, 0, 0);
    }
    pen.lineWidth = cells.length ? 4 : 9;
    for (const [from, to] of cells.length ? cells : shown.map((k) => [k, k])) {
      pen.beginPath();
      pen.moveTo(placed[from][0], placed[from][1]);
      pen.lineTo(placed[to][0] + 0.01, placed[to][1]);
      pen.strokeStyle = css(colours[from]);
      pen.stroke();
    }
  }

  // A mark on the far side is dashed.
  drawMark(pen, { at, colour, label = "", ring }) {
    const [x, y, z] = this.place(at);
    const behind = this.isHidden([x, y, z]);
    pen.beginPath();
    pen.arc(x, y, ring ? 9 : 5, 0, 2 * Math.PI);
    for (const [strokeStyle, lineWidth] of [["#fff", 5], [colour, 2]]) {
      Object.assign(pen, { strokeStyle, lineWidth, fillStyle: colour, lineCap: "butt" });
      pen.setLineDash(behind ? [3, 3] : []);
      pen.stroke();
    }
    if (!ring && !behind) pen.fill();
    pen.setLineDash([]);
    Object.assign(pen, { strokeStyle: "#fff", lineWidth: 4, globalAlpha: behind ? 0.6 : 1 });
    const text = ring && behind ? "behind" : label;
    pen.strokeText(text, x + 10, y - 8);
    pen.fillText(text, x + 10, y - 8);
    pen.globalAlpha = 1;
  }

  // Changes this viewer's pose by a function, which `onMove` may pass on to another.
  move(change) {
    this.look({ ...this.pose, ...change(this.pose) });
    this.onMove(change);
  }

  drag(across, down) {
    this.move(({ view, shift }) => (SOLID ? { view: turnedView(view, across, down) } : { shift: [shift[0] + across, shift[1] + down] }));
  }

  // The place under the pointer stays where it is.
  zoom(factor, [x, y]) {
    const about = [x - this.canvas.clientWidth / 2, y - this.canvas.clientHeight / 2];
    this.move((pose) => {
      const zoom = Math.min(12, Math.max(1, pose.zoom * factor));
      return { zoom, shift: pose.shift.map((shift, axis) => (zoom > 1 ? about[axis] + ((shift - about[axis]) * zoom) / pose.zoom : 0)) };
    });
  }

  followMouse() {
    const on = (name, handler) => this.canvas.addEventListener(name, (event) => handler(event, [event.offsetX, event.offsetY]), { passive: false });
    let [last, dragged] = [null, false];
    on("pointerdown", (event, at) => {
      if (event.button) return;
      [last, dragged] = [at, false];
      this.canvas.setPointerCapture(event.pointerId);
    });
    on("pointermove", (_, at) => {
      this.cursor = null;
      if (!last) return this.onPoint(this.under(at));
      if (!(dragged ||= distance(at, last) > DRAG)) return;
      this.drag(...minus(at, last));
      last = at;
    });
    on("pointerup", (_, at) => {
      if (last && !dragged) this.onPick(this.under(at));
      last = null;
    });
    on("pointercancel", () => (last = null));
    on("pointerleave", () => this.onPoint(null));
    on("wheel", (event, at) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      this.zoom(Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 130), at);
    });
  }

  followKeys() {
    this.canvas.addEventListener("keydown", (event) => {
      const [step, factor] = [ARROWS[event.key], { "+": 1.25, "=": 1.25, "-": 0.8 }[event.key]];
      const picks = isClick(event);
      if (!isPlainKey(event) || !(step || factor || picks)) return;
      event.preventDefault();
      const size = [this.canvas.clientWidth, this.canvas.clientHeight];
      this.cursor ??= size.map((x) => x / 2);
      if (factor) this.zoom(factor, this.cursor);
      else if (step && event.shiftKey) this.drag(...step.map((x) => 3 * KEY_STEP * x));
      else if (step) this.cursor = this.cursor.map((x, axis) => Math.min(size[axis], Math.max(0, x + KEY_STEP * step[axis])));
      (picks ? this.onPick : this.onPoint)(this.under(this.cursor, Infinity));
    });
    this.canvas.addEventListener("blur", () => {
      this.cursor = null;
      this.drawSoon();
    });
  }
}
