// Subjects on two axes of one scale, with hulls, a tree, shapes along the axes, and the shape under the pointer.
"use strict";

const GROUP_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999"];
const SHAPES_ON_AN_AXIS = 5;
const MOST_NAMED = 150;
const planeCanvas = element("plane");
const sketch = document.createElement("canvas");
let plane, pointed = [0, 0];

const offer = (id, names, chosen = 0) => element(id).replaceChildren(...names.map((name, k) => new Option(name, k, false, k === chosen)));
const chosenSpace = () => Object.values(data.spaces)[element("space").value];

// The corners of the convex hull, by Andrew's monotone chain.
function hullOf(points) {
  const sorted = points.toSorted((a, b) => a[0] - b[0] || a[1] - b[1]);
  const half = (list) => list.reduce((chain, c) => {
    for (let a, b; chain.length > 1 && ([a, b] = chain.slice(-2)) && (b[0] - a[0]) * (c[1] - a[1]) <= (b[1] - a[1]) * (c[0] - a[0]); ) chain.pop();
    chain.push(c);
    return chain;
  }, []).slice(0, -1);
  return [...half(sorted), ...half(sorted.reverse())];
}

const stepsTo = (axes, [x, y]) => data.origin.map((_, k) => x * axes[0].direction[k] + y * axes[1].direction[k]);
const pointsAt = (axes, at) => stepsTo(axes, at).map((step, k) => data.origin[k] + step);

function pictureAt(at) {
  const { axes, extent, limit } = plane;
  const points = inRows(pointsAt(axes, at), data.dim);
  if (CELLS.length) return { points, cells: CELLS, extent, colours: outward(stepsTo(axes, at)).map((x) => outwardColour(x, limit)) };
  if (data.links.length) return { points, cells: [], extent, colours: points.map(() => [0, 90, 160]) };
  const colours = [[195, 204, 213], [0, 90, 160]].flatMap((colour) => points.map(() => colour));
  return { points: [...inRows(data.origin, data.dim), ...points], cells: [], extent, colours };
}

// Chooses one scale for both axes, and the places of the shapes along them.
function layOut() {
  const axes = ["across", "up"].map((id) => chosenSpace()[element(id).value]);
  const paired = (key) => axes[0][key]?.map((x, k) => [x, axes[1][key][k]]) ?? [];
  const [subjects, nodes] = [paired("scores"), paired("nodes")];
  const { clientWidth: width, clientHeight: height } = planeCanvas;
  const tile = width / 8;
  const box = { left: tile + 66, right: width - 12, top: 12, bottom: height - 0.75 * tile - 46 };
  const { centre, halves } = boundsOf(subjects);
  const scale = 0.43 * Math.min((box.right - box.left) / halves[0], (box.bottom - box.top) / halves[1]);
  const middle = [(box.left + box.right) / 2, (box.top + box.bottom) / 2];
  const place = ([x, y]) => [middle[0] + scale * (x - centre[0]), middle[1] - scale * (y - centre[1])];
  const scoresAt = ([x, y]) => [centre[0] + (x - middle[0]) / scale, centre[1] - (y - middle[1]) / scale];
  // Shapes are drawn only as far out as subjects lie, and as many as have room.
  const stops = halves.map((half, axis) => {
    const count = Math.max(1, Math.min(SHAPES_ON_AN_AXIS, 1 + Math.floor((2 * half * scale) / (axis ? 0.75 * tile : tile))));
    return Array.from({ length: count }, (_, k) => [0, 0].with(axis, centre[axis] + (count > 1 ? half * ((2 * k) / (count - 1) - 1) : 0)));
  });
  const corners = [-1, 1].flatMap((x) => [-1, 1].map((y) => [centre[0] + x * halves[0], centre[1] + y * halves[1]]));
  const extent = extentOf(corners.map((at) => pointsAt(axes, at)));
  const limit = CELLS.length && largest(stops.flat().flatMap((at) => outward(stepsTo(axes, at)).map(Math.abs)));
  plane = { axes, subjects, nodes, width, height, tile, box, scale, place, scoresAt, stops, extent, limit: limit || 1 };
}

function drawAxes(pen) {
  const { axes, box, tile, height, scale, place, scoresAt, stops } = plane;
  const decade = 10 ** Math.floor(Math.log10(70 / scale));
  const step = [1, 2, 5, 10].map((x) => x * decade).find((x) => x * scale >= 70);
  const [low, high] = [scoresAt([box.left, box.bottom]), scoresAt([box.right, box.top])];
  Object.assign(pen, { font: "12px system-ui", textBaseline: "middle", fillStyle: "#5d6b7a" });
  for (const axis of [0, 1]) {
    pen.textAlign = axis ? "right" : "center";
    for (let k = Math.ceil(low[axis] / step); k * step <= high[axis]; k++) {
      const [x, y] = place([k * step, k * step]);
      pen.strokeStyle = k ? "#eef1f4" : "#c3ccd5";
      pen.strokeRect(...(axis ? [box.left, y, box.right - box.left, 0] : [x, box.top, 0, box.bottom - box.top]));
      pen.fillText(String(+(k * step).toPrecision(6)).replace("-", "−"), ...(axis ? [box.left - 4, y] : [x, box.bottom + 11]));
    }
    for (const at of stops[axis]) {
      pictures.set(sketch, () => pictureAt(at));
      paint(sketch);
      const [x, y] = place(at);
      const [left, top] = axis ? [24, y - 0.375 * tile] : [Math.min(x - tile / 2, plane.width - tile), box.bottom + 20];
      // Landmarks would be too fine at this size, so they are drawn several times, a little apart.
      const shifts = CELLS.length ? [[0, 0]] : [[-0.7, 0], [0.7, 0], [0, -0.7], [0, 0.7]];
      for (const [across, down] of shifts) pen.drawImage(sketch, left + across, top + down, tile, 0.75 * tile);
    }
  }
  pictures.delete(sketch);
  Object.assign(pen, { font: "14px system-ui", textAlign: "center", fillStyle: "#1d2733", strokeStyle: "#8794a1" });
  pen.strokeRect(box.left, box.top, box.right - box.left, box.bottom - box.top);
  pen.fillText(axes[0].title, (box.left + box.right) / 2, height - 13);
  pen.save();
  pen.rotate(-Math.PI / 2);
  pen.fillText(axes[1].title, -(box.top + box.bottom) / 2, 13);
  pen.restore();
}

function drawPlane() {
  if (!planeCanvas.clientWidth) return;
  layOut();
  const { subjects, nodes, width, height, box, place } = plane;
  const zoom = Math.max(2, devicePixelRatio);
  [planeCanvas.width, planeCanvas.height] = [zoom * width, zoom * height];
  const pen = planeCanvas.getContext("2d");
  pen.scale(zoom, zoom);
  pen.imageSmoothingQuality = "high";
  drawAxes(pen);
  const trace = (points) => { pen.beginPath(); points.forEach((at) => pen.lineTo(...place(at))); };
  const circle = (at, radius) => { pen.beginPath(); pen.arc(...place(at), radius, 0, 2 * Math.PI); };
  const division = Object.values(data.divisions)[element("division").value];
  const colourOf = (code) => (code ? GROUP_COLOURS[(code - 1) % GROUP_COLOURS.length] : "#c3ccd5");
  const marks = (division?.names ?? []).map((label, k) => {
    const [members, colour] = [subjects.filter((_, row) => division.codes[row] === k + 1), colourOf(k + 1)];
    trace(hullOf(members));
    pen.closePath();
    Object.assign(pen, { fillStyle: colour + "1f", strokeStyle: colour });
    pen.fill();
    pen.stroke();
    return { at: [0, 1].map((axis) => members.reduce((sum, at) => sum + at[axis], 0) / members.length), label, colour, strong: true };
  });
  pen.fillStyle = pen.strokeStyle = "#5d6b7a";
  nodes.forEach((at, node) => {
    const parent = nodes[data.parents[node]];
    if (!parent) return pen.fillRect(...place(at).map((x) => x - 4), 8, 8);
    trace([at, parent]);
    pen.stroke();
    circle(at, 2);
    pen.fill();
  });
  const radius = Math.min(4.5, Math.max(1.2, 60 / Math.sqrt(subjects.length)));
  subjects.forEach((at, row) => {
    circle(at, radius);
    pen.fillStyle = colourOf(division?.codes[row] ?? 1) + (subjects.length > 1000 ? "80" : "");
    pen.fill();
  });
  Object.assign(pen, { strokeStyle: "#1d2733", lineWidth: 1.5 });
  for (const row of data.representatives) {
    circle(subjects[row], radius + 3.5);
    pen.stroke();
  }
  const isNamed = element("named").checked;
  const rows = new Set([...data.representatives, ...(isNamed ? subjects.keys() : [])]);
  const names = new Map([...rows].slice(0, MOST_NAMED).map((row) => [data.ids[row], subjects[row]]));
  if (nodes.length && data.tips.length <= MOST_NAMED) data.tips.forEach((name, node) => names.set(name, nodes[node]));
  for (const [label, at] of names) marks.push({ at, label, colour: "#44505c" });
  Object.assign(pen, { font: "600 12px system-ui", textAlign: "center" });
  const margins = [{ left: 0, right: box.left, top: 0, bottom: height }, { left: 0, right: width, top: box.bottom, bottom: height }];
  const dots = subjects.length > MOST_NAMED ? [] : subjects.map((at) => boxAbout(...place(at), 9, 9));
  plane.labels = placeLabels(pen, marks, place, [...margins, ...dots], box.right, box.bottom);
  drawLabels(pen, plane.labels);
  paint(element("pointed"));
}

function pointAt({ offsetX, offsetY }) {
  const { box, subjects, scale, scoresAt } = plane;
  pointed = scoresAt([Math.min(box.right, Math.max(box.left, offsetX)), Math.min(box.bottom, Math.max(box.top, offsetY))]);
  const gaps = subjects.map(([x, y]) => scale * Math.hypot(x - pointed[0], y - pointed[1]));
  const row = gaps.indexOf(gaps.reduce((least, gap) => Math.min(least, gap), 8));
  showPointed(row);
}

// Shows the shape at the place pointed at, which is that of the subject in this `row`, or of none if it is -1.
function showPointed(row) {
  const about = row < 0 ? [] : [data.ids[row], ...Object.values(data.divisions).map(({ names, codes }) => names[codes[row] - 1])];
  element("pointed-words").textContent = [`The shape at (${pointed.map(brief).join(", ")})`, ...about.filter(Boolean)].join(" · ");
  paint(element("pointed"));
}

let keyedRow;
function stepToSubject(event) {
  if (!ARROWS[event.key] || !isPlainKey(event)) return;
  event.preventDefault();
  const dots = plane.subjects.map(([x, y], row) => ({ x, y, row }));
  keyedRow = nextDot(dots, dots[keyedRow], ARROWS[event.key]).row;
  pointed = plane.subjects[keyedRow];
  showPointed(keyedRow);
}

function offerAxes() {
  const titles = chosenSpace().map(({ title }) => title.split(" (")[0]);
  offer("across", titles, 0);
  offer("up", titles, 1);
}

function startAgain() {
  pointed = [0, 0];
  element("pointed-words").textContent = "The mean shape";
  drawPlane();
}

offer("space", Object.keys(data.spaces).map((name) => ({ principal: "principal components", canonical: "canonical variates" })[name]));
offer("division", Object.keys(data.divisions));
offerAxes();
element("named").checked = data.ids.length <= 60 && !data.tips.length && !Object.keys(data.divisions).length;
element("space").addEventListener("change", offerAxes);
for (const id of ["space", "across", "up", "division", "named"]) element(id).addEventListener("change", startAgain);
for (const event of ["pointermove", "pointerdown"]) planeCanvas.addEventListener(event, pointAt);
planeCanvas.addEventListener("keydown", stepToSubject);
addPicture(element("pointed"), () => pictureAt(pointed));
camera.followers.push(drawPlane);
layOut();
new ResizeObserver(drawPlane).observe(planeCanvas);
