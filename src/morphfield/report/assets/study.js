// The sections of a study's report.
"use strict";

const modeName = (mode) => `Mode ${mode + 1} (${(100 * data.shares[mode]).toFixed(1)}%)`;
const instance = (mode, score) => data.mean.map((x, k) => x + score * data.modes[mode][k]);

// The objects of a complex that the reader has hidden, by number. Each object ends at one of the `ends` of a shape's points.
const hiddenObjects = new Set();
const OBJECT_ENDS = data.objects?.ends ?? [MEAN.length];
const objectOf = (k, ends) => ends.findIndex((end) => k < end);
const isShown = (k, ends = OBJECT_ENDS) => !hiddenObjects.has(objectOf(k, ends));
const shownCells = (cells = CELLS, ends = OBJECT_ENDS) => cells.filter(([k]) => isShown(k, ends));
const shownShape = (flat, colours) => ({ ...modelShape(flat, colours), cells: shownCells() });

// Returns a trace with one entry for each point less its hidden dots, and with the object's name in its hover text.
function byObject(trace, ends = OBJECT_ENDS) {
  if (!data.objects || !trace.text) return trace;
  const text = trace.text.map((words, k) => `${asText(data.objects.each[objectOf(k, ends)].name)}<br>${words}`);
  return { ...trace, text, x: trace.x.map((x, k) => (trace.type === "mesh3d" || isShown(k, ends) ? x : null)) };
}
const shownMap = (points, values, ...scale) => valuedShape(points, values, ...scale, shownCells()).map((trace) => byObject(trace));

const OUTWARD = data.modes.map(outward);
const FARTHEST = 3 * largest(OUTWARD.map((mode) => largest(mode.map(Math.abs)))) || 1;

function drawMean() {
  const traces = shownMap(MEAN, data.spread, "Viridis", 0, largest(data.spread), `variation (${data.unit})`);
  const anchors = Object.entries(data.anchors);
  const marks = dots(anchors.map(([, point]) => MEAN[point]), { color: "#d55e00", symbol: "diamond", size: SOLID ? 4 : 11 });
  const text = anchors.map(([name, point]) => asText(`landmark ${name}: point ${point}`));
  plotShape("mean-plot", anchors.length ? [...traces, { ...marks, text }] : traces, [data.mean]);
  if (!data.movedByImages) return;
  const moved = shownMap(MEAN, data.movedByImages, "Viridis", 0, largest(data.movedByImages), `moved (${data.unit})`);
  plotShape("moved-plot", moved, [data.mean]);
}

function drawMode() {
  const [mode, score] = [+element("mode-choice").value, +element("mode-score").value];
  element("mode-score-text").textContent = `${score > 0 ? "+" : ""}${score.toFixed(1)} SD`;
  const heights = OUTWARD[mode].map((x) => x * score);
  nameFigure("mode-plot", `mode ${mode + 1} at ${score} SD`);
  const points = inRows(instance(mode, score), data.dim);
  const traces = shownMap(points, heights, DIVERGING, -FARTHEST, FARTHEST, `outward (${data.unit})`);
  const moves = () => [...wireframe(MEAN, "#c3ccd5"), line(MEAN, "#c3ccd5"), ...wireframe(points, PALETTE[0]), line(points, PALETTE[0]), ...arrows(MEAN, points), ...landmarkNames(MEAN)];
  plotShape("mode-plot", !CELLS.length ? moves() : SOLID ? traces : [line(MEAN, "#c3ccd5", shownCells()), ...traces], [instance(mode, -3), instance(mode, 3)]);
}

function addModePictures() {
  const canvases = [...document.querySelectorAll("canvas[data-mode]")];
  const shapes = canvases.map(({ dataset }) => instance(+dataset.mode, +dataset.score));
  const extent = extentOf(shapes);
  fillKey("mode-key", FARTHEST);
  canvases.forEach((canvas, k) => {
    const [mode, score] = [+canvas.dataset.mode, +canvas.dataset.score];
    const colours = OUTWARD[mode].map((x) => outwardColour(x * score, FARTHEST));
    addPicture(canvas, () => ({ ...shownShape(shapes[k], colours), extent, under: shownShape(data.mean) }));
  });
}

function drawScores() {
  const [across, up] = [+element("score-x").value, +element("score-y").value];
  const column = data.columns[+element("score-colour").value];
  const everyone = data.ids.map((_, k) => k);
  const inWords = (value) => (value === null ? "not given" : column.continuous ? +value.toPrecision(4) : value);
  const trace = (rows, name, marker) => ({
    x: rows.map((k) => data.scores[across][k]),
    y: rows.map((k) => data.scores[up][k]),
    text: rows.map((k) => asText(`${data.ids[k]}: ${column.name} ${inWords(column.values[k])}`)),
    customdata: rows,
    name: asText(name),
    mode: "markers",
    hoverinfo: "text",
    marker: { size: data.ids.length > 300 ? 6 : 10, opacity: 0.85, ...marker },
  });
  const known = everyone.filter((k) => column.values[k] !== null);
  let traces;
  if (column.continuous) {
    const colorbar = titled(asText(column.unit ? `${column.name} (${column.unit})` : column.name), { thickness: 12, len: 0.7, y: 0.4 });
    traces = [{ ...trace(known, column.name, { color: known.map((k) => column.values[k]), colorscale: "Viridis", colorbar }), showlegend: false }];
  } else {
    const levels = [...new Set(known.map((k) => column.values[k]))].sort();
    traces = levels.map((level, n) =>
      trace(known.filter((k) => column.values[k] === level), level, { symbol: Math.floor(n / PALETTE.length) % 20 }));
  }
  const unknown = everyone.filter((k) => column.values[k] === null);
  if (unknown.length) traces.push(trace(unknown, "no value", { color: "#8794a1", symbol: "circle-open" }));
  const axes = { xaxis: titled(`${modeName(across)}, SD`), yaxis: titled(`${modeName(up)}, SD`) };
  nameFigure("score-plot", `scores on modes ${across + 1} and ${up + 1} by ${column.name}`);
  plot("score-plot", traces, { ...axes, showlegend: true, legend: column.continuous ? {} : titled(asText(column.name)) });
}

function drawQuality() {
  for (const [measure, power] of [["compactness", "²"], ["generalisation", ""], ["specificity", ""]]) {
    const curve = (curves, name, dash) => ({ x0: 1, dx: 1, y: curves[measure], name, mode: "lines+markers", line: { dash } });
    const traces = [curve(data.quality, data.method, "solid")];
    if (data.qualityOfEqual) traces.push(curve(data.qualityOfEqual, "equal", "dash"));
    plot(measure, traces, {
      xaxis: titled("modes", { dtick: data.quality[measure].length > 8 ? 2 : 1 }),
      yaxis: titled(`${measure} (${data.unit}${power})`, { rangemode: "tozero" }),
      showlegend: true,
      legend: { orientation: "h", y: 1.12 },
    });
  }
}

const GAP_COLOURS = [[225, 225, 225], [240, 215, 50], [178, 24, 43], [0, 0, 0]];
const byGap = () => element("subject-colour").value === "gap";
const inputColours = ({ gaps, nearest, missed }) =>
  gaps.map((gap, k) => (byGap() || gap > missed ? ramp(GAP_COLOURS, gap / missed) : PLACE_COLOURS[nearest[k]]));

const floatingPoints = ({ points, floating = [] }) => floating.filter((k) => isShown(k)).map((k) => points.slice(data.dim * k, data.dim * (k + 1)));

function subjectTraces(subject) {
  element("subject-key").hidden = !subject.input || !CELLS.length || byGap();
  const points = inRows(subject.points, data.dim);
  const marks = byObject(dots(points, { color: PLACE_COLOURS.map(css) }));
  if (!CELLS.length) return [...wireframe(points), ...landmarkNames(points), marks];
  if (!subject.input) return SOLID ? [{ ...surface(points, shownCells()), vertexcolor: PLACE_COLOURS.map(css) }] : [marks];
  const [input, cells, title] = [inRows(subject.input, data.dim), shownCells(inRows(subject.cells, data.dim), subject.ends), `gap (${data.unit})`];
  if (!cells.length) return [marks];
  // The input's vertices are not the study's points, so they have no numbers.
  const named = (trace) => byObject({ ...trace, text: subject.gaps.map((gap) => `${title}: ${brief(gap)}`), hoverinfo: "text" }, subject.ends);
  const floating = floatingPoints(subject);
  const spots = floating.length ? [{ ...dots(floating, { color: "#000", size: 4.5 }), text: "floats off the input" }] : [];
  if (byGap()) {
    const map = valuedShape(input, subject.gaps, GAP_COLOURS.map((colour, k) => [k / 3, css(colour)]), 0, subject.missed, title, cells);
    return [...map.slice(0, -1), named(map.at(-1)), ...spots];
  }
  const missed = input.filter((_, k) => subject.gaps[k] > subject.missed && isShown(k, subject.ends));
  if (!SOLID) return [line(input, "#8794a1", cells), { ...dots(missed, { color: "#000", size: 4 }), hoverinfo: "skip" }, marks];
  const small = { ...byObject(dots(points, { size: 1.5, color: "#1d2733" })), hoverinfo: "skip" };
  return [named({ ...surface(input, cells), vertexcolor: inputColours(subject).map(css) }), small, ...spots];
}

function subjectPicture(subject) {
  const turn = element("frame").value === "own" ? subject.toOwn : null;
  const [points, cells] = [inRows(subject.input, data.dim), shownCells(inRows(subject.cells, data.dim), subject.ends)];
  const spots = floatingPoints(subject);
  const extent = extentOf([[...points, ...spots].flatMap((point) => (turn ? apply(turn, point) : point))]);
  if (SOLID || byGap()) return { points, cells, colours: inputColours(subject), extent, turn, spots };
  const missed = cells.filter(([k]) => subject.gaps[k] > subject.missed);
  return { ...shownShape(subject.points, PLACE_COLOURS), under: { points, cells, missed }, extent, turn };
}

// A page that held every input would be too large, so the rest are drawn from their scores.
function subjectOf(row) {
  const points = data.mean.map((x, k) => data.modes.reduce((sum, mode, number) => sum + data.scores[number][row] * mode[k], x));
  const words = `Rebuilt from its first ${data.modes.length} modes. In Python, morphfield.plot.subject draws it over its input.`;
  return data.drawn.find(({ id }) => id === data.ids[row]) ?? { id: data.ids[row], points, words };
}

const modeNames = data.modes.map((_, mode) => modeName(mode));
fill("mode-choice", modeNames, 0, drawMode);
fill("score-x", modeNames, 0, drawScores);
fill("score-y", modeNames, Math.min(1, modeNames.length - 1), drawScores);
fill("score-colour", data.columns.map((column) => column.name), 0, drawScores);
element("mode-score").addEventListener("input", drawMode);
element("frame").value = data.sharedPose ? "own" : "model";
element("frame").addEventListener("change", repaint);
const drawSubject = pickingSubjects(subjectPicture, subjectTraces);
if (!data.drawn.length) drawSubject(subjectOf(0));
element("subject-colour").addEventListener("change", () => [repaint(), drawSubject()]);
addModePictures();
if (element("compactness")) drawQuality();
drawMean();
drawMode();
drawScores();
listen("score-plot", "plotly_click", ({ points }) =>
  drawSubject(subjectOf(points[0].customdata)).scrollIntoView({ block: "center", behavior: "smooth" }));
