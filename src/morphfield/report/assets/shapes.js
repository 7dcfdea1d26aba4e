// The page's data, and small pictures of shapes on plain canvases. A browser allows only a few WebGL views at once,
// and a page has hundreds of these. Points are arrays of coordinates, and colours are [red, green, blue].
"use strict";

function unpack(value) {
  // Plain loops, since `from` with a function is several times as slow on the millions of numbers here.
  const text = atob(value.base64);
  const bytes = new Uint8Array(text.length);
  for (let k = 0; k < text.length; k++) bytes[k] = text.charCodeAt(k);
  const stored = new window[value.packed + "Array"](bytes.buffer);
  const numbers = new Array(stored.length);
  for (let k = 0; k < stored.length; k++) numbers[k] = stored[k] * value.step;
  return numbers;
}

function unpackAll(value) {
  if (!value || typeof value !== "object") return value;
  if (value.packed && value.base64 !== undefined) return unpack(value);
  for (const key of Object.keys(value)) value[key] = unpackAll(value[key]);
  return value;
}

const data = unpackAll(JSON.parse(document.getElementById("data").textContent));
const SOLID = data.dim === 3;

const inRows = (flat, width) => Array.from({ length: flat.length / width }, (_, k) => flat.slice(k * width, (k + 1) * width));
const dot = (a, b) => a.reduce((sum, x, k) => sum + x * b[k], 0);
const minus = (a, b) => a.map((x, k) => x - b[k]);
const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
const unit = (a) => { const length = Math.hypot(...a) || 1; return a.map((x) => x / length); };
const apply = (matrix, point) => matrix.map((row) => dot(row, point));
const largest = (values) => values.reduce((most, x) => Math.max(most, x), 0);
const element = (id) => document.getElementById(id);
const INWARD_OUTWARD = [[33, 102, 172], [225, 225, 225], [178, 24, 43]];
const css = (colour) => `rgb(${colour.map(Math.round)})`;

const MEAN = inRows(data.mean, data.dim);
const CELLS = inRows(data.cells, data.dim);
const NORMALS = inRows(data.normals, data.dim);
const outward = (steps) => inRows(steps, data.dim).map((step, k) => dot(step, NORMALS[k]));
const brief = (x) => String(+x.toPrecision(2)).replace("-", "−");
const nameFigure = (id, name) => (element(id).closest("[data-figure]").dataset.figure = name);

// Segments as runs of points, one for each outline.
function chains(cells) {
  const runs = [];
  for (const [from, to] of cells) {
    if (runs.at(-1)?.at(-1) === from) runs.at(-1).push(to); else runs.push([from, to]);
  }
  return runs;
}

function ramp(stops, share) {
  const place = Math.min(Math.max(share, 0), 1) * (stops.length - 1);
  const k = Math.min(Math.floor(place), stops.length - 2);
  return stops[k].map((x, channel) => x + (place - k) * (stops[k + 1][channel] - x));
}

// Lightness and hue both change, so that a flip shows in any colour vision.
const PLACE_COLOURS = (() => {
  const around = [[0, 60, 140], [86, 180, 233], [0, 158, 115], [240, 215, 50], [213, 94, 0], [190, 90, 170], [0, 60, 140]];
  if (!SOLID) return MEAN.map((_, k) => ramp(around, k / MEAN.length));
  const viewed = MEAN.map((point) => apply(data.view, point));
  const reach = [0, 1, 2].map((axis) => largest(viewed.map((point) => Math.abs(point[axis]))) || 1);
  return viewed.map((point) => {
    const [along, up, depth] = point.map((x, axis) => x / reach[axis]);
    const hue = ramp(around.slice(0, 6), (along + 1) / 2);
    return hue.map((x) => x * (0.9 + 0.1 * depth) + (255 - x) * 0.55 * Math.max(up, 0));
  });
})();

const modelShape = (flat, colours) => ({ points: inRows(flat, data.dim), cells: CELLS, colours });

// Half the width and half the height that these shapes need in the first view.
function extentOf(flats) {
  const viewed = flats.flatMap((flat) => inRows(flat, data.dim).map((point) => apply(data.view, point)));
  return [0, 1].map((axis) => largest(viewed.map((point) => Math.abs(point[axis]))));
}

// One camera serves the whole page. Its `followers` are told when it has moved.
const camera = { view: data.view, yDown: data.yDown, followers: [repaint] };
function moveCamera(change) {
  Object.assign(camera, change);
  camera.followers.forEach((follow) => follow());
}
if (!SOLID) {
  element("y-down").checked = camera.yDown;
  element("y-down").addEventListener("change", ({ target }) => moveCamera({ yDown: target.checked }));
}

// The letter of each side of the body that lies across the picture, with its direction there.
function sidesInView(turn, view = camera.view) {
  const seen = data.sides.map(([letter, direction]) => [letter, apply(view, turn ? apply(turn, direction) : direction).slice(0, 2)]);
  return seen.filter(([, step]) => Math.hypot(...step) > 0.6).map(([letter, step]) => [letter, ...step.map((x) => x / largest(step.map(Math.abs)))]);
}

// The colours of small pictures that go from -limit to limit, and their key.
const outwardColour = (x, limit) => ramp(SOLID && CELLS.length ? INWARD_OUTWARD : INWARD_OUTWARD.with(1, [130, 130, 130]), 0.5 + (0.5 * x) / limit);
function fillKey(id, limit) {
  const bar = Object.assign(document.createElement("canvas"), { width: 101, height: 1 });
  const pen = bar.getContext("2d");
  for (let k = 0; k <= 100; k++) {
    pen.fillStyle = css(outwardColour(k - 50, 50));
    pen.fillRect(k, 0, 1, 1);
  }
  element(id).replaceChildren(`${brief(limit)} ${data.unit} inward`, bar, `${brief(limit)} ${data.unit} outward`);
  element(id).hidden = !CELLS.length;
}

const [WIDTH, HEIGHT] = [480, 360];
const pictures = new Map();
const inSight = new Set();
const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting) { inSight.add(target); paint(target); } else inSight.delete(target);
  }
}, { rootMargin: "150px" });

// The view after a drag of so many pixels.
function turnedView([right, up, out], across, down) {
  const spin = (a, b, angle) => [1, -1].map((sign, k) =>
    [a, b][k].map((x, axis) => x * Math.cos(angle) + sign * [b, a][k][axis] * Math.sin(angle)));
  [right, out] = spin(right, out, across / 70);
  [up, out] = spin(up, out, -down / 70);
  return [right, up, out];
}

// `describe` gives { points, cells, colours, extent } and perhaps a `turn`, places to mark with `spots` and, in 2D, a shape to draw `under` it.
function addPicture(canvas, describe) {
  pictures.set(canvas, describe);
  watcher.observe(canvas);
  if (!SOLID) return;
  let before;
  canvas.addEventListener("pointerdown", (event) => {
    before = camera.view;
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!canvas.hasPointerCapture(event.pointerId)) return;
    camera.view = turnedView(camera.view, event.movementX, event.movementY);
    paint(canvas);
  });
  canvas.addEventListener("pointerup", () => camera.view !== before && moveCamera({}));
}

// Replaces what a gallery shows by these { points, cells, caption } and perhaps `colours`, all to one scale.
function fillGallery(id, shapes, extent = extentOf(shapes.map((shape) => shape.points))) {
  for (const canvas of element(id).querySelectorAll("canvas")) {
    watcher.unobserve(canvas);
    inSight.delete(canvas);
    pictures.delete(canvas);
  }
  element(id).replaceChildren(...shapes.map((shape) => {
    const [card, canvas, caption] = ["figure", "canvas", "figcaption"].map((tag) => document.createElement(tag));
    const [points, cells] = [shape.points, shape.cells].map((flat) => inRows(flat, data.dim));
    addPicture(canvas, () => ({ points, cells, colours: shape.colours ?? points.map(() => [130, 185, 225]), extent }));
    caption.textContent = shape.caption;
    card.append(canvas, caption);
    return card;
  }));
}

function repaint() { inSight.forEach((canvas) => paint(canvas)); }
window.addEventListener("beforeprint", () => pictures.forEach((_, canvas) => paint(canvas)));

function paint(canvas, target = canvas, zoom = 1) {
  const { points, cells, colours, extent, turn, under, spots = [] } = pictures.get(canvas)();
  const [width, height] = [WIDTH, HEIGHT];
  [target.width, target.height] = [zoom * width, zoom * height];
  const pen = target.getContext("2d");
  pen.scale(zoom, zoom);
  const scale = (data.sides.length ? 0.43 : 0.47) * Math.min(width / extent[0], height / extent[1]);
  const viewed = (list) => list.map((point) => apply(camera.view, turn ? apply(turn, point) : point));
  const trace = (corners) => {
    pen.beginPath();
    for (const [x, y] of corners) pen.lineTo(width / 2 + scale * x, height / 2 + (camera.yDown ? scale : -scale) * y);
  };
  const placed = viewed(points);
  Object.assign(pen, { lineJoin: "round", lineCap: "round", font: "24px system-ui", textAlign: "center", textBaseline: "middle", fillStyle: "#5d6b7a" });
  for (const [letter, x, y] of sidesInView(turn)) pen.fillText(letter, width / 2 + (width / 2 - 14) * x, height / 2 - (height / 2 - 14) * y);
  if (!cells.length) {
    [pen.strokeStyle, pen.lineWidth] = ["#8794a1", 2];
    for (const link of placed.length === MEAN.length ? data.links : []) {
      trace(link.map((k) => placed[k]));
      pen.stroke();
    }
    pen.lineWidth = 12;
    placed.forEach((point, k) => {
      trace([point, point.map((x) => x + 0.01 / scale)]);
      pen.strokeStyle = css(colours[k]);
      pen.stroke();
    });
    return;
  }
  if (!SOLID) {
    for (const chain of under ? chains(under.cells) : []) {
      trace(viewed(chain.map((k) => under.points[k])));
      [pen.fillStyle, pen.strokeStyle, pen.lineWidth] = ["#eef1f4", "#8794a1", 2];
      pen.fill();
      pen.stroke();
    }
    [pen.strokeStyle, pen.lineWidth] = ["#000", 7];
    for (const cell of under?.missed ?? []) {
      trace(viewed(cell.map((k) => under.points[k])));
      pen.stroke();
    }
    for (const cell of cells) {
      trace(cell.map((k) => placed[k]));
      pen.strokeStyle = css(colours[cell[0]]);
      pen.stroke();
    }
    return;
  }
  const depths = cells.map(([a, b, c]) => placed[a][2] + placed[b][2] + placed[c][2]);
  for (const number of Uint32Array.from(depths.keys()).sort((a, b) => depths[a] - depths[b])) {
    const [i, j, k] = cells[number];
    const [a, b, c] = [placed[i], placed[j], placed[k]];
    const light = 0.5 + 0.5 * Math.abs(dot(unit(cross(minus(b, a), minus(c, a))), [-0.25, 0.35, 0.9]));
    pen.fillStyle = pen.strokeStyle = css(colours[i].map((x, channel) => (light * (x + colours[j][channel] + colours[k][channel])) / 3));
    trace([a, b, c, a]);
    pen.fill();
    pen.stroke();
  }
  [pen.strokeStyle, pen.lineWidth] = ["#000", 14];
  for (const spot of viewed(spots)) {
    trace([spot, spot.map((x) => x + 0.01 / scale)]);
    pen.stroke();
  }
}
