// The section about a complex's objects: their neighbour graph, and the modes of each.
"use strict";

(() => {
  const { each, edges } = data.objects;
  let start = 0;
  const placed = each.map((object) => MEAN.slice(start, (start += object.mean.length / data.dim)));
  const centres = placed.map((points) => points[0].map((_, axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length));
  const colour = (k) => PALETTE[k % PALETTE.length];
  const shapes = each.map((object, k) => {
    const cells = inRows(object.cells, data.dim);
    return SOLID ? { ...surface(placed[k], cells), color: colour(k), opacity: 0.45 } : line(placed[k], colour(k), cells);
  });
  const names = { ...dots(centres, { color: "#1d2733", size: 5 }), mode: "markers+text", textposition: "top center", text: each.map((object) => asText(object.name)) };
  plotShape("complex-plot", [...shapes, segments(edges.map((edge) => edge.map((k) => centres[k])), "#1d2733", 4), names], [data.mean]);

  function drawOwnModes() {
    const object = each[+element("own-object").value];
    nameFigure("own-modes", `modes of ${object.name}`);
    fillGallery("own-modes", object.modes.flatMap((mode, number) => [-3, 0, 3].map((score) => ({
      points: object.mean.map((x, k) => x + score * mode[k]),
      cells: object.cells,
      caption: `Mode ${number + 1} (${(100 * object.shares[number]).toFixed(0)}%), ${score} SD`,
    }))));
  }
  fill("own-object", each.map((object) => object.name), 0, drawOwnModes);
  drawOwnModes();
})();
