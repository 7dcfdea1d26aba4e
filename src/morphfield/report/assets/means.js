// Mean shapes: overlaid, or for surfaces side by side and in section.
"use strict";

// Where a surface meets the plane through `origin` that holds these two directions, in their coordinates.
function sectionOf(points, origin, across, up) {
  const heights = points.map((point) => dot(minus(point, origin), cross(across, up)));
  const cuts = CELLS.map((cell) => cell.flatMap((a, corner) => {
    const b = cell[(corner + 1) % 3];
    const share = heights[a] / (heights[a] - heights[b]);
    return heights[a] < 0 === heights[b] < 0 ? [] : [points[a].map((x, k) => x + share * (points[b][k] - x))];
  })).filter((cut) => cut.length);
  const along = (direction) => cuts.flatMap((cut) => [...cut.map((point) => dot(point, direction)), null]);
  return { x: along(across), y: along(up), mode: "lines", hoverinfo: "name" };
}

// `means` are pairs of a name and points, and `title` says what they are.
function drawMeans({ means, title }) {
  const factor = +element("exaggeration").value;
  element("exaggeration-text").textContent = `× ${factor}`;
  nameFigure("means-plot", `mean shapes, differences × ${factor}`);
  element("means-title").textContent = factor === 1 ? title : `${title}, with their differences exaggerated ${factor} times`;
  const layout = { showlegend: true, legend: { orientation: "h", y: 1, yanchor: "bottom" } };
  const middle = data.mean.map((_, k) => means.reduce((sum, [, flat]) => sum + flat[k], 0) / means.length);
  const flats = means.map(([, flat]) => flat.map((x, k) => middle[k] + factor * (x - middle[k])));
  const named = (trace, k) => ({ ...trace, name: asText(means[k][0]), showlegend: true });
  if (!element("means")) {
    const [shapes, centre, colour] = [flats.map((flat) => inRows(flat, data.dim)), inRows(middle, data.dim), (k) => PALETTE[k % PALETTE.length]];
    const moves = shapes.length === 2 ? arrows(...shapes) : shapes.flatMap((points, k) => arrows(centre, points, colour(k)));
    if (moves.length) element("means-title").textContent += `. Arrows lead from ${shapes.length === 2 ? `${means[0][0]} to ${means[1][0]}` : "their average"}`;
    const links = shapes.flatMap((points, k) => wireframe(points, colour(k)));
    return plotShape("means-plot", [...shapes.map((points, k) => named(line(points, colour(k)), k)), ...links, ...moves, ...landmarkNames(centre)], flats, layout);
  }
  const heights = means.map(([, flat]) => outward(minus(flat, middle)));
  const sizes = MEAN.map((_, k) => largest(heights.map((own) => Math.abs(own[k]))));
  const limit = largest(sizes) || 1;
  fillGallery("means", flats.map((points, k) => ({ points, cells: data.cells, caption: means[k][0], colours: heights[k].map((x) => outwardColour(x, limit)) })));
  fillKey("means-key", limit);
  const peak = Math.max(sizes.indexOf(limit), 0);
  const up = NORMALS[peak];
  const along = data.view.find((row) => Math.abs(dot(row, up)) < 0.7);
  const across = unit(minus(along, up.map((x) => x * dot(along, up))));
  const sections = flats.map((flat, k) => named(sectionOf(inRows(flat, 3), inRows(middle, 3)[peak], across, up), k));
  plot("means-plot", sections, { xaxis: titled(data.unit, { zeroline: false }), yaxis: titled(data.unit, { zeroline: false, scaleanchor: "x" }), ...layout });
}

// Draws what `choose` gives, now and whenever the exaggeration or one of these controls changes.
function followMeans(choose, ...controls) {
  for (const id of ["exaggeration", ...controls]) element(id).addEventListener("input", () => drawMeans(choose()));
  drawMeans(choose());
}
