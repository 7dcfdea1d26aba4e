// Plotly figures with one look, and shapes as traces.
"use strict";

const PALETTE = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999"];
const DIVERGING = INWARD_OUTWARD.map((colour, k) => [k / 2, css(colour)]);
const ONE_SIDED = [[0, "#f4f4f6"], [0.5, "#9e9ac8"], [1, "#3f007d"]];
const ON_ONE_SIDED = "#e69f00"; // a colour that shows on its dark end
const HEADLIGHT = { lighting: { ambient: 0.45, diffuse: 0.55, specular: 0.05 }, lightposition: { x: 0, y: 0, z: 1e5 } };
// Plotly reads tags in its labels, and ids and column names are only text.
const asText = (value) => String(value).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const titled = (text, more) => ({ title: { text }, ...more });

const colourBar = (text) => ({ title: { text, side: "right" }, thickness: 12, len: 0.8 });

function fill(id, names, chosen, onChange) {
  names.forEach((name, k) => element(id).add(new Option(name, k, false, k === chosen)));
  element(id).addEventListener("change", onChange);
}

// Plotly would take the wheel for itself, and the page would not scroll.
document.addEventListener("wheel", (event) => event.ctrlKey || event.stopPropagation(), { capture: true, passive: true });

// A plot is drawn when it comes into sight, so that a page opens at once and a turn redraws only what is seen.
const [figures, waiting, plotsInSight, listeners] = [new Map(), new Set(), new Set(), new Map()];
const listen = (id, event, handler) => listeners.set(id, { ...listeners.get(id), [event]: handler });
// Plotly's camera button would save a plot without its title and captions, so each figure has a button of its own.
const CONFIG = { displaylogo: false, showSendToCloud: false, modeBarButtonsToRemove: ["toImage", "select2d", "lasso2d"] };
async function drawWaiting(chart) {
  const [{ clientWidth: width, clientHeight: height }, fresh] = [chart, !chart.data];
  if (!width || !waiting.delete(chart)) return;
  const [traces, layout] = figures.get(chart);
  await Plotly.react(chart, traces, { ...layout, width, height }, CONFIG);
  if (fresh) Object.entries(listeners.get(chart.id) ?? {}).forEach((each) => chart.on(...each));
}
const plotWatcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting) { plotsInSight.add(target); drawWaiting(target); } else plotsInSight.delete(target);
  }
});

function queue(chart) {
  waiting.add(chart);
  if (plotsInSight.has(chart)) drawWaiting(chart);
}

// Queues a plot again if its place on the page has changed size.
function refit(chart) {
  if (chart.layout?.width === chart.clientWidth && chart.layout?.height === chart.clientHeight) return;
  if (shapePlots.has(chart.id)) shapePlots.get(chart.id)(); else queue(chart);
}
const sizeWatcher = new ResizeObserver((entries) => entries.forEach(({ target }) => refit(target)));

// Draws a plot at its present size, in sight or not.
async function drawNow(chart) {
  refit(chart);
  await drawWaiting(chart);
}

// A browser prints a WebGL view blank once it has been on screen, so a plain copy of each is printed in its place.
// Printing waits for no timer or frame, so nothing here may need one.
window.addEventListener("beforeprint", async () => {
  document.body.classList.add("on-paper");
  for (const chart of figures.keys()) {
    await drawNow(chart);
    const view = chart._fullLayout?.scene?._scene?.glplot;
    if (!view || !chart.clientWidth) continue;
    view.redraw();
    const { width, height, style } = view.canvas;
    const copy = Object.assign(document.createElement("canvas"), { width, height, className: "printed-view" });
    copy.style.cssText = style.cssText;
    copy.getContext("2d").drawImage(view.canvas, 0, 0);
    view.canvas.before(copy);
  }
});
window.addEventListener("afterprint", () => {
  document.body.classList.remove("on-paper");
  document.querySelectorAll(".printed-view").forEach((copy) => copy.remove());
});

function plot(id, traces, layout) {
  const base = { margin: { l: 60, r: 10, t: 30, b: 50 }, font: { family: "system-ui, sans-serif" }, colorway: PALETTE, showlegend: false };
  // Plotly keeps a mesh's colour scale when the mesh takes plain colours, and multiplies the two. A new uid is a new mesh.
  const renewed = traces.map((trace, k) => (trace.type === "mesh3d" ? { ...trace, uid: `${trace.intensity ? "valued" : "plain"}${k}` } : trace));
  const chart = element(id);
  if (!figures.has(chart)) [plotWatcher, sizeWatcher].forEach((each) => each.observe(chart));
  figures.set(chart, [renewed, { ...base, ...layout }]);
  offerKeys(chart);
  queue(chart);
}

function coordinates(points) {
  const axes = SOLID ? ["x", "y", "z"] : ["x", "y"];
  return Object.fromEntries(axes.map((name, axis) => [name, points.map((point) => point[axis])]));
}

function surface(points, cells) {
  if (!cells.length) return dots(points, { size: 4 });
  const [i, j, k] = [0, 1, 2].map((corner) => cells.map((cell) => cell[corner]));
  return { type: "mesh3d", ...coordinates(points), i, j, k, hoverinfo: "skip", ...HEADLIGHT };
}

function segments(pairs, color, width) {
  const gap = MEAN[0].map(() => null);
  return { type: SOLID ? "scatter3d" : "scatter", ...coordinates(pairs.flatMap((pair) => [...pair, gap])), mode: "lines", line: { color, width }, hoverinfo: "skip" };
}

const line = (points, colour, cells = CELLS) =>
  cells.length ? segments(chains(cells).map((chain) => chain.map((k) => points[k])), colour, 1.5) : dots(points, { color: colour });

// A landmark goes by the user's name for it. The points of other shapes count from zero, as in the files.
function pointName(k) {
  const name = data.landmarkNames[k];
  return name === undefined ? `point ${k}` : asText(/^\d+$/.test(name) ? `landmark ${name}` : name);
}

// These three give lists of traces, which are empty where there are no landmarks.
const MOST_NAMES = 60;
const isNamed = (points) => points.length === data.landmarkNames.length;
const wireframe = (points, colour = "#8794a1") =>
  data.links.length && isNamed(points) ? [{ ...segments(data.links.map((link) => link.map((k) => points[k])), colour, 1.5), showlegend: false }] : [];

function landmarkNames(points) {
  if (!isNamed(points) || points.length > MOST_NAMES) return [];
  const lettering = { mode: "markers+text", text: data.landmarkNames.map(asText), textposition: "top center", textfont: { size: 11, color: "#44505c" } };
  return [{ ...dots(points, { opacity: 0 }), ...lettering, ...(SOLID ? {} : { cliponaxis: false }), hoverinfo: "skip", showlegend: false }];
}

function arrows(starts, ends, colour = "#1d2733") {
  if (!isNamed(starts)) return [];
  const longestHead = 0.05 * largest(MEAN.map((point) => Math.hypot(...point)));
  const strokes = starts.flatMap((start, k) => {
    const step = minus(ends[k], start);
    const [along, head] = [unit(step), Math.min(0.45 * Math.hypot(...step), longestHead)];
    const side = SOLID ? unit(cross(along, camera.view[2])) : [-along[1], along[0]];
    const barb = (sign) => ends[k].map((x, axis) => x - head * (along[axis] + 0.45 * sign * side[axis]));
    return [[start, ends[k]], [barb(-1), ends[k], barb(1)]];
  });
  return [{ ...segments(strokes, colour, SOLID ? 3 : 1.5), showlegend: false }];
}

function dots(points, marker) {
  const text = points.map((_, k) => pointName(k));
  return { type: SOLID ? "scatter3d" : "scatter", ...coordinates(points), mode: "markers", marker: { size: 7, ...marker }, text, hoverinfo: "text" };
}

const showing = (values, title) => ({ text: values.map((x, k) => `${title}: ${+x.toPrecision(3)}<br>${pointName(k)}`), hoverinfo: "text" });
const ring = (point) => ({ ...dots([point], { symbol: "circle-open", size: SOLID ? 9 : 22, color: "#000", line: { width: 3 } }), name: "peak", hoverinfo: "skip" });

// A ring that stands a little off a surface, along `direction`, so that the surface does not swallow it.
function raisedRing(point, direction, color = "#000") {
  const height = SOLID && CELLS.length ? 0.06 * largest(MEAN.map((each) => Math.hypot(...each))) : 0;
  const mark = ring(point.map((x, axis) => x + height * direction[axis]));
  return { ...mark, marker: { ...mark.marker, color } };
}

// The model's shape, coloured by one number at each point.
function valuedShape(points, values, colorscale, cmin, cmax, title, cells = CELLS) {
  const scale = { colorscale, cmin, cmax, showscale: true, colorbar: colourBar(title) };
  const hover = showing(values, title);
  if (SOLID && cells.length) return [{ ...surface(points, cells), intensity: values, ...scale, ...hover }];
  const marks = { ...dots(points, { color: values, line: { color: "#44505c", width: 0.5 }, ...scale }), ...hover };
  return cells.length ? [line(points, "#44505c", cells), marks] : [...wireframe(points), ...landmarkNames(points), marks];
}

const shapePlots = new Map();
const sceneCamera = () => {
  const vector = ([x, y, z], length) => ({ x: x * length, y: y * length, z: z * length });
  return { eye: vector(camera.view[2], camera.distance ?? 1.5), up: vector(camera.view[1], 1) };
};
const sideMarks = (turn) => sidesInView(turn).map(([text, x, y]) =>
  ({ text, xref: "paper", yref: "paper", x: 0.5 + 0.47 * x, y: 0.5 + 0.46 * y, showarrow: false, font: { size: 14, color: "#5d6b7a" } }));
camera.followers.push(() => shapePlots.forEach((follow) => follow()));

function lookLike({ "scene.camera": moved }) {
  if (!moved || JSON.stringify([moved.eye, moved.up]) === JSON.stringify(Object.values(sceneCamera()))) return;
  const [eye, up] = [moved.eye, moved.up].map(({ x, y, z }) => [x, y, z]);
  const right = unit(cross(up, eye));
  moveCamera({ view: [right, cross(unit(eye), right), unit(eye)], distance: Math.hypot(...eye) });
}

// The axes are fixed to hold all of `flats`, so that a shape does not jump as it changes. `turn` was applied to it.
function plotShape(id, traces, flats, { turn, ...layout } = {}) {
  const all = flats.flatMap((flat) => inRows(flat, data.dim));
  const redraw = () => plotShape(id, traces, flats, { turn, ...layout });
  shapePlots.set(id, redraw);
  if (!SOLID) {
    const reach = MEAN[0].map((_, axis) => 1.06 * largest(all.map((point) => Math.abs(point[axis]))));
    const axis = (k, name, sign) => titled(`${name} (${data.unit})`, { range: [-sign * reach[k], sign * reach[k]], zeroline: false });
    return plot(id, traces, { xaxis: axis(0, "x", 1), yaxis: { ...axis(1, "y", camera.yDown ? -1 : 1), scaleanchor: "x" }, ...layout });
  }
  const radius = largest(all.map((point) => Math.hypot(...point)));
  // The field of view is set by the height, so a narrow plot must hold a wider scene.
  const { clientWidth, clientHeight } = element(id);
  const room = radius * Math.max(1, clientHeight / (clientWidth - 70));
  const hidden = { range: [-room, room], visible: false, showspikes: false };
  const scene = { xaxis: hidden, yaxis: hidden, zaxis: hidden, aspectmode: "cube", dragmode: "orbit", camera: sceneCamera() };
  listen(id, "plotly_relayout", lookLike);
  plot(id, traces, { scene, annotations: sideMarks(turn), margin: { l: 0, r: 0, t: 0, b: 0 }, ...layout });
}

// Ties each subject's card to a small picture, and to the large plot. Returns a function that draws any subject large.
function pickingSubjects(picture, traces) {
  const cards = [...document.querySelectorAll("figure[data-subject]")];
  let chosen = data.drawn[0];
  function draw(subject = chosen) {
    if (!subject) return null;
    chosen = subject;
    cards.forEach((card, k) => card.classList.toggle("chosen", data.drawn[k] === subject));
    element("subject-name").textContent = subject.id;
    element("subject-words").textContent = subject.words ?? "";
    nameFigure("subject-plot", `subject ${subject.id}`);
    plotShape("subject-plot", traces(subject), [subject.input ?? [], subject.points], { turn: subject.turn });
    return cards[data.drawn.indexOf(subject)] ?? element("subject-plot");
  }
  cards.forEach((card, k) => {
    addPicture(card.querySelector("canvas"), () => picture(data.drawn[k]));
    card.addEventListener("click", () => draw(data.drawn[k]));
  });
  draw();
  return draw;
}
