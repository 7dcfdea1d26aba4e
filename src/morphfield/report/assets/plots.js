// Plotly figures with one look, and shapes as traces.
"use strict";

const PALETTE = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999"];
const DIVERGING = INWARD_OUTWARD.map((colour, k) => [k / 2, css(colour)]);
const HEADLIGHT = { lighting: { ambient: 0.45, diffuse: 0.55, specular: 0.05 }, lightposition: { x: 0, y: 0, z: 1e5 } };
// Plotly reads tags in its labels, and ids and column names are only text.
const asText = (value) => String(value).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const titled = (text, more) => ({ title: { text }, ...more });

const colourBar = (text) => ({ title: { text, side: "right" }, thickness: 12, len: 0.8 });

function fill(id, names, chosen, onChange) {
  names.forEach((name, k) => element(id).add(new Option(name, k, false, k === chosen)));
  element(id).addEventListener("change", onChange);
}

function plot(id, traces, layout, format = "svg") {
  const base = { margin: { l: 60, r: 10, t: 30, b: 50 }, font: { family: "system-ui, sans-serif" }, colorway: PALETTE, showlegend: false };
  const saving = { format, filename: id, scale: format === "png" ? 4 : 1 };
  const config = { responsive: true, displaylogo: false, showSendToCloud: false, toImageButtonOptions: saving };
  return Plotly.react(id, traces, { ...base, ...layout }, config);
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

function dots(points, marker) {
  const text = points.map((_, k) => `point ${k}`);
  return { type: SOLID ? "scatter3d" : "scatter", ...coordinates(points), mode: "markers", marker: { size: 7, ...marker }, text, hoverinfo: "text" };
}

// The model's shape, coloured by one number at each point.
function valuedShape(points, values, colorscale, cmin, cmax, title, cells = CELLS) {
  const scale = { colorscale, cmin, cmax, showscale: true, colorbar: colourBar(title) };
  if (!cells.length) return [dots(points, { color: values, line: { color: "#44505c", width: 0.5 }, ...scale })];
  if (SOLID) return [{ ...surface(points, cells), intensity: values, ...scale }];
  return [line(points, "#44505c", cells), dots(points, { color: values, line: { color: "#44505c", width: 0.5 }, ...scale })];
}

// The axes are fixed to hold all of `flats`, so that a shape does not jump as it changes.
function plotShape(id, traces, flats, layout = {}) {
  const all = flats.flatMap((flat) => inRows(flat, data.dim));
  const reach = MEAN[0].map((_, axis) => 1.06 * largest(all.map((point) => Math.abs(point[axis]))));
  if (!SOLID) {
    const axis = (k, name, sign) => titled(`${name} (${data.unit})`, { range: [-sign * reach[k], sign * reach[k]], zeroline: false });
    return plot(id, traces, { xaxis: axis(0, "x", 1), yaxis: { ...axis(1, "y", camera.yDown ? -1 : 1), scaleanchor: "x" }, ...layout });
  }
  const radius = largest(all.map((point) => Math.hypot(...point)));
  const hidden = { range: [-radius, radius], visible: false };
  const vector = ([x, y, z], length) => ({ x: x * length, y: y * length, z: z * length });
  const view = { eye: vector(data.view[2], 1.4), up: vector(data.view[1], 1) };
  const scene = { xaxis: hidden, yaxis: hidden, zaxis: hidden, aspectmode: "cube", dragmode: "orbit", camera: view };
  return plot(id, traces, { scene, uirevision: id, margin: { l: 0, r: 0, t: 0, b: 0 }, ...layout }, "png");
}

// Ties each subject's card to a small picture, and to the large plot. Returns a function that draws one large.
function pickingSubjects(picture, traces) {
  const cards = [...document.querySelectorAll("figure[data-subject]")];
  let chosen = 0;
  function draw(number = chosen) {
    const subject = data.drawn[(chosen = number)];
    cards.forEach((card, k) => card.classList.toggle("chosen", k === number));
    element("subject-name").textContent = subject.id;
    plotShape("subject-plot", traces(subject), [subject.input, subject.points]);
    return cards[number];
  }
  cards.forEach((card, k) => {
    addPicture(card.querySelector("canvas"), () => picture(data.drawn[k]));
    card.addEventListener("click", () => draw(k));
    card.addEventListener("keydown", (event) => event.key === "Enter" && draw(k));
  });
  draw();
  return draw;
}
