// The maps of an effect and of the evidence for it, with the table of regions.
"use strict";

const chosenMap = () => data.maps[+element("map-choice").value];
let marked = data.maps[data.firstMap];

const ONE_SIDED = [[0, "#f4f4f6"], [0.5, "#9e9ac8"], [1, "#3f007d"]];

// What the colours mean. A distance, or the largest of several differences, has no sign.
function mapCaption(map, signed) {
  if (map.ofSeveral) return "Darker is a larger difference, in either direction. For its direction, choose one contrast's map.";
  if (!signed) return "Darker is a longer move, in any direction.";
  return `Red is ${map.ways[1]}, and blue is ${map.ways[0]}.`;
}

function drawMaps() {
  const map = chosenMap();
  const shape = data.surfaces[map.level];
  const [points, cells] = [shape.points, shape.cells].map((flat) => inRows(flat, data.dim));
  const limit = largest(map.effect.map(Math.abs)) || 1;
  const effect = map.effect.map((x, k) => (map.found[k] || !element("only-found").checked ? x : 0));
  const peak = map.found[marked.peak] ? [ring(points[marked.peak])] : [];
  nameFigure("effect-plot", `effect on ${map.title}`);
  const signed = !map.ofSeveral && cells.length > 0;
  element("map-title").textContent = `Effect on ${map.title}`;
  element("map-caption").textContent = mapCaption(map, signed) + (element("only-found").checked ? " Only significant places are coloured." : "");
  const [colours, lowest] = signed ? [DIVERGING, -limit] : [ONE_SIDED, 0];
  plotShape("effect-plot", [...valuedShape(points, effect, colours, lowest, limit, asText(signed ? map.label : `size of the ${map.label}`), cells), ...peak], [shape.points]);
  const top = Math.max(largest(map.evidence), 2);
  const edge = -Math.log10(0.05) / top;
  const scale = [[0, "#d0d5da"], [edge, "#d0d5da"], [edge, "#f0d732"], [1, "#b2182b"]];
  const evidence = valuedShape(points, map.evidence, scale, 0, top, "−log₁₀ corrected p", cells);
  Object.assign(evidence.at(-1), showing(map.evidence.map((x) => 10 ** -x), "corrected p"));
  plotShape("evidence-plot", evidence, [shape.points]);
  const whole = data.maps.find(({ test, level }) => test === map.test && level === map.level) === map;
  for (const row of regionRows) {
    const { test, level } = data.regions[row.dataset.region];
    row.hidden = !whole || test !== map.test || level !== map.level;
  }
  if (regionRows.length) element("regions").hidden = regionRows.every((row) => row.hidden);
}

function face(place) {
  marked = place;
  drawMaps();
  moveCamera({ view: place.view });
}

const regionRows = [...document.querySelectorAll("[data-region]")];
for (const row of regionRows) {
  row.addEventListener("click", () => face(data.regions[row.dataset.region]));
}
fill("map-choice", data.maps.map((map) => map.title), data.firstMap, () => face(chosenMap()));
element("only-found").addEventListener("change", drawMaps);
drawMaps();
