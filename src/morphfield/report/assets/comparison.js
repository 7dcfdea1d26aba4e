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
  const middle = data.mean.map((_, k) => data.means.reduce((sum, [, flat]) => sum + flat[k], 0) / data.means.length);
  const flats = data.means.map(([, flat]) => flat.map((x, k) => middle[k] + factor * (x - middle[k])));
  const traces = flats.map((flat, k) => {
    const [points, colour] = [inRows(flat, data.dim), PALETTE[k % PALETTE.length]];
    const shape = SOLID ? { ...surface(points, CELLS), color: colour } : line(points, colour);
    return { ...shape, name: asText(data.means[k][0]), showlegend: true };
  });
  plotShape("means-plot", traces, flats, { showlegend: true });
}

// The first view is of the side that has the most evidence.
if (SOLID) {
  const [first] = data.maps;
  const depths = inRows(data.canvases[first.level].points, 3).map((point) => point.reduce((sum, x, k) => sum + x * data.view[2][k], 0));
  if (depths.reduce((sum, depth, k) => sum + depth * first.evidence[k], 0) < 0) data.view[2] = data.view[2].map((x) => -x);
}
fill("map-choice", data.maps.map((map) => `${map.level}: ${map.title}`), 0, drawMaps);
element("only-found").addEventListener("change", drawMaps);
element("exaggeration").addEventListener("input", drawMeans);
drawMaps();
drawMeans();
