// The maps of an effect and of the evidence for it, with the table of regions.
"use strict";

const chosenMap = () => data.maps[+element("map-choice").value];
let marked = data.maps[data.firstMap];

// What the colours mean. A distance, or the largest of several differences, has no sign.
function mapCaption(map, signed) {
  if (map.ofSeveral) return "Darker is a larger difference, in either direction. For its direction, choose one contrast's map.";
  if (!signed) return "Darker is a longer move, in any direction.";
  return `Red is ${map.ways[1]}, and blue is ${map.ways[0]}.`;
}

// Each region's number, at the end of a line from its peak. On a surface that line runs towards where the peak can be seen from.
function regionNumbers(points, regions) {
  const length = (SOLID ? 0.16 : 0.25) * largest(points.map((point) => Math.hypot(...point)));
  const away = ({ peak, view }) => (SOLID ? unit(view[2].map((x, axis) => x + 0.5 * view[1][axis])) : NORMALS[peak] ?? view[1]);
  const ends = regions.map((region) => away(region).map((x, axis) => points[region.peak][axis] + length * x));
  const lettering = { text: regions.map(({ region }) => `<b>${region}</b>`), textfont: { size: 18, color: "#000" }, hoverinfo: "skip" };
  const numbers = SOLID
    ? { ...dots(ends, { size: 1, color: "#000" }), mode: "markers+text", textposition: "top center" }
    : { ...dots(ends, { size: 22, color: "#fff", line: { color: "#000", width: 1 } }), mode: "markers+text", cliponaxis: false };
  const leaders = segments(regions.map(({ peak }, k) => [points[peak], ends[k]]), "#000", SOLID ? 3 : 1);
  return { ends, traces: regions.length ? [leaders, { ...numbers, ...lettering, name: "regions" }] : [] };
}

// Two flat plots side by side need their whole width.
function withBarAbove(traces) {
  const bar = traces.at(-1).marker?.colorbar;
  if (!SOLID) Object.assign(bar, { orientation: "h", len: 1, title: { ...bar.title, side: "top" } });
  return traces;
}

function drawMaps() {
  const map = chosenMap();
  const shape = data.surfaces[map.level];
  const [points, cells] = [shape.points, shape.cells].map((flat) => inRows(flat, data.dim));
  const limit = largest(map.effect.map(Math.abs)) || 1;
  const effect = map.effect.map((x, k) => (map.found[k] || !element("only-found").checked ? x : 0));
  nameFigure("effect-plot", `effect on ${map.title}`);
  const signed = !map.ofSeveral && cells.length > 0;
  const peak = map.found[marked.peak] ? [raisedRing(points[marked.peak], marked.view.at(-1), signed ? undefined : ON_ONE_SIDED)] : [];
  element("map-title").textContent = `Effect on ${map.title}`;
  const isListed = ({ test, level }) => map.isWhole && test === map.test && level === map.level;
  const numbers = regionNumbers(points, cells.length ? data.regions.filter(isListed) : []);
  const extent = [shape.points, numbers.ends.flat()];
  element("map-caption").textContent = [
    mapCaption(map, signed),
    element("only-found").checked && "Only significant places are coloured.",
    numbers.ends.length && "Numbers mark the regions that differ.",
    peak.length && `A ring marks ${cells.length ? "a peak" : "a landmark that differs"}.`,
    "The second picture is grey where the corrected p is 0.05 or more.",
  ].filter(Boolean).join(" ");
  const [colours, lowest] = signed ? [DIVERGING, -limit] : [ONE_SIDED, 0];
  const effects = valuedShape(points, effect, colours, lowest, limit, asText(signed ? map.label : `size of the ${map.label}`), cells);
  plotShape("effect-plot", [...withBarAbove(effects), ...numbers.traces, ...peak], extent);
  const top = Math.max(largest(map.evidence), 2);
  const edge = -Math.log10(0.05) / top;
  const scale = [[0, "#d0d5da"], [edge, "#d0d5da"], [edge, "#f0d732"], [1, "#b2182b"]];
  const evidence = valuedShape(points, map.evidence, scale, 0, top, "−log₁₀ corrected p", cells);
  Object.assign(evidence.at(-1), showing(map.evidence.map((x) => 10 ** -x), "corrected p"));
  plotShape("evidence-plot", [...numbers.traces, ...withBarAbove(evidence)], extent);
  for (const row of regionRows) row.hidden = !isListed(data.regions[row.dataset.region]);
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
