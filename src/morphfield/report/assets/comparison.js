// The maps and the overlaid means of a comparison.
"use strict";

function drawMaps() {
  const map = data.maps[+element("map-choice").value];
  const canvas = data.canvases[map.level];
  const [points, cells] = [canvas.points, canvas.cells].map((flat) => inRows(flat, data.dim));
  const limit = largest(map.effect.map(Math.abs)) || 1;
  const effect = map.effect.map((x, k) => (map.found[k] || !element("only-found").checked ? x : 0));
  plotShape("effect-plot", valuedShape(points, effect, DIVERGING, -limit, limit, `effect (${data.unit})`, cells), [canvas.points]);
  const top = Math.max(largest(map.evidence), 2);
  const edge = -Math.log10(0.05) / top;
  const scale = [[0, "#d0d5da"], [edge, "#d0d5da"], [edge, "#f0d732"], [1, "#b2182b"]];
  plotShape("evidence-plot", valuedShape(points, map.evidence, scale, 0, top, "−log₁₀ corrected p", cells), [canvas.points]);
}

function drawMeans() {
  const factor = +element("exaggeration").value;
  element("exaggeration-text").textContent = `× ${factor}`;
  const map = data.maps[+element("map-choice").value];
  const level = ["displacement", "thickness"].includes(map.level) && data.means.displacement ? "displacement" : "point";
  const [, means] = data.means[level].find(([test]) => test === map.test);
  element("means-kind").textContent = level === "point" && data.relative ? "relative to size" : "at their own sizes";
  const middle = data.mean.map((_, k) => means.reduce((sum, [, flat]) => sum + flat[k], 0) / means.length);
  const flats = means.map(([, flat]) => flat.map((x, k) => middle[k] + factor * (x - middle[k])));
  const traces = flats.map((flat, k) => {
    const [points, colour] = [inRows(flat, data.dim), PALETTE[k % PALETTE.length]];
    const shape = SOLID ? { ...surface(points, CELLS), color: colour } : line(points, colour);
    return { ...shape, name: asText(means[k][0]), showlegend: true };
  });
  plotShape("means-plot", traces, flats, { showlegend: true });
}

function drawChange() {
  const { means, people, measures, time } = data.change;
  const chosen = +element("change-choice").value;
  const colour = ({ name }) => PALETTE[means.findIndex((mean) => mean.name === name) % PALETTE.length] ?? "#8794a1";
  const trace = (each, width) => ({
    x: each.x.map((x) => (typeof x === "string" ? asText(x) : x)), y: each.y[chosen], mode: "lines", name: asText(each.name), line: { color: colour(each), width },
  });
  const faint = people.map((each) => ({ ...trace(each, 1), opacity: 0.25, showlegend: false, hoverinfo: "skip" }));
  plot("change-plot", [...faint, ...means.map((each) => trace(each, 4))],
    { xaxis: titled(asText(time)), yaxis: titled(measures[chosen].replace("_", " ")), showlegend: true });
}

// The first view is of the side that has the most evidence.
if (SOLID) {
  const [first] = data.maps;
  const depths = inRows(data.canvases[first.level].points, 3).map((point) => point.reduce((sum, x, k) => sum + x * data.view[2][k], 0));
  if (depths.reduce((sum, depth, k) => sum + depth * first.evidence[k], 0) < 0) data.view[2] = data.view[2].map((x) => -x);
}
fill("map-choice", data.maps.map((map) => map.title), 0, () => [drawMaps(), drawMeans()]);
element("only-found").addEventListener("change", drawMaps);
element("exaggeration").addEventListener("input", drawMeans);
drawMaps();
drawMeans();
if (data.change) {
  fill("change-choice", data.change.measures, 0, drawChange);
  drawChange();
}
