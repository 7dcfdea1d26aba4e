// The sections of a study's report.
"use strict";

const modeName = (mode) => `Mode ${mode + 1} (${(100 * data.shares[mode]).toFixed(1)}%)`;
const instance = (mode, score) => data.mean.map((x, k) => x + score * data.modes[mode][k]);

const NORMALS = inRows(data.normals, data.dim);
const OUTWARD = data.modes.map((mode) => inRows(mode, data.dim).map((step, k) => dot(step, NORMALS[k])));
const farthest = (mode) => 3 * largest(OUTWARD[mode].map(Math.abs));

function drawMean() {
  const traces = valuedShape(MEAN, data.spread, "Viridis", 0, largest(data.spread), `variation (${data.unit})`);
  const anchors = Object.entries(data.anchors);
  const marks = dots(anchors.map(([, point]) => MEAN[point]), { color: "#d55e00", symbol: "diamond", size: SOLID ? 4 : 11 });
  const text = anchors.map(([name, point]) => asText(`landmark ${name}: point ${point}`));
  plotShape("mean-plot", anchors.length ? [...traces, { ...marks, text }] : traces, [data.mean]);
  if (!data.movedByImages) return;
  const moved = valuedShape(MEAN, data.movedByImages, "Viridis", 0, largest(data.movedByImages), `moved (${data.unit})`);
  plotShape("moved-plot", moved, [data.mean]);
}

function drawMode() {
  const [mode, score] = [+element("mode-choice").value, +element("mode-score").value];
  element("mode-score-text").textContent = `${score > 0 ? "+" : ""}${score.toFixed(1)} SD`;
  const outward = OUTWARD[mode].map((x) => x * score);
  const points = inRows(instance(mode, score), data.dim);
  const traces = valuedShape(points, outward, DIVERGING, -farthest(mode), farthest(mode), `outward (${data.unit})`);
  plotShape("mode-plot", SOLID ? traces : [line(MEAN, "#c3ccd5"), ...traces], [instance(mode, -3), instance(mode, 3)]);
}

function addModePictures() {
  const canvases = [...document.querySelectorAll("canvas[data-mode]")];
  const shapes = canvases.map(({ dataset }) => instance(+dataset.mode, +dataset.score));
  const extent = extentOf(shapes);
  canvases.forEach((canvas, k) => {
    const [mode, score] = [+canvas.dataset.mode, +canvas.dataset.score];
    const limit = farthest(mode) || 1;
    const stops = SOLID ? INWARD_OUTWARD : INWARD_OUTWARD.with(1, [130, 130, 130]);
    const colours = OUTWARD[mode].map((x) => ramp(stops, 0.5 + (0.5 * x * score) / limit));
    addPicture(canvas, () => ({ ...modelShape(shapes[k], colours), extent, under: modelShape(data.mean) }));
  });
}

function drawScores() {
  const [across, up] = [+element("score-x").value, +element("score-y").value];
  const column = data.columns[+element("score-colour").value];
  const everyone = data.ids.map((_, k) => k);
  const trace = (rows, name, marker) => ({
    x: rows.map((k) => data.scores[across][k]),
    y: rows.map((k) => data.scores[up][k]),
    text: rows.map((k) => asText(`${data.ids[k]}: ${column.values[k] ?? "no value"}`)),
    customdata: rows,
    name: asText(name),
    mode: "markers",
    hoverinfo: "text",
    marker: { size: data.ids.length > 300 ? 6 : 10, opacity: 0.85, ...marker },
  });
  const known = everyone.filter((k) => column.values[k] !== null);
  let traces;
  if (column.continuous) {
    const colorbar = titled(asText(column.name), { thickness: 12, len: 0.7, y: 0.4 });
    traces = [{ ...trace(known, column.name, { color: known.map((k) => column.values[k]), colorscale: "Viridis", colorbar }), showlegend: false }];
  } else {
    const levels = [...new Set(known.map((k) => column.values[k]))].sort();
    traces = levels.map((level, n) =>
      trace(known.filter((k) => column.values[k] === level), level, { symbol: Math.floor(n / PALETTE.length) % 20 }));
  }
  const unknown = everyone.filter((k) => column.values[k] === null);
  if (unknown.length) traces.push(trace(unknown, "no value", { color: "#8794a1", symbol: "circle-open" }));
  const axes = { xaxis: titled(`${modeName(across)}, SD`), yaxis: titled(`${modeName(up)}, SD`) };
  return plot("score-plot", traces, { ...axes, showlegend: true, legend: column.continuous ? {} : titled(asText(column.name)) });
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

function subjectTraces(subject) {
  const [input, points] = [inRows(subject.input, data.dim), inRows(subject.points, data.dim)];
  return SOLID
    ? [{ ...surface(input, inRows(subject.cells, 3)), vertexcolor: subject.nearest.map((k) => css(PLACE_COLOURS[k])) },
      dots(points, { size: 1.5, color: "#1d2733" })]
    : [line(input, "#8794a1", inRows(subject.cells, 2)), dots(points, { color: PLACE_COLOURS.map(css) })];
}

function subjectPicture(subject) {
  const turn = element("frame").value === "own" ? subject.toOwn : null;
  const input = inRows(subject.input, data.dim);
  const extent = extentOf([turn ? input.flatMap((point) => apply(turn, point)) : subject.input]);
  if (!SOLID) return { ...modelShape(subject.points, PLACE_COLOURS), under: { points: input, cells: inRows(subject.cells, 2) }, extent, turn };
  return { points: input, cells: inRows(subject.cells, 3), colours: subject.nearest.map((k) => PLACE_COLOURS[k]), extent, turn };
}

function drawShapes() {
  drawMean();
  drawMode();
  drawSubject();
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
if (!SOLID) {
  element("y-down").checked = camera.yDown;
  element("y-down").addEventListener("change", (event) => {
    camera.yDown = event.target.checked;
    repaint();
    drawShapes();
  });
}

addModePictures();
drawQuality();
drawShapes();
drawScores().then((chart) => chart.on("plotly_click", ({ points }) => {
  const number = data.drawn.findIndex((subject) => subject.id === data.ids[points[0].customdata]);
  if (number < 0) return;
  drawSubject(number).scrollIntoView({ block: "center", behavior: "smooth" });
}));
