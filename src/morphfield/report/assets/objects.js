// The section about a complex's objects: their neighbour graph, and the modes of each. Also the boxes that hide them.
"use strict";

(() => {
  const { each, ends, edges } = data.objects;
  const placed = ends.map((end, k) => MEAN.slice(ends[k - 1] ?? 0, end));
  const centres = placed.map((points) => points[0].map((_, axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length));
  // Beyond the palette, steps of the golden angle keep the hues apart.
  const colour = (k) => (k < 6 ? PALETTE[k] : `hsl(${(137.5 * k) % 360}, 60%, ${k % 2 ? 65 : 35}%)`);

  // The names stand in a key beside the shapes, since on them they would cover each other from some side.
  function drawComplex() {
    const shapes = each.flatMap((object, k) => {
      const cells = inRows(object.cells, data.dim);
      const shape = SOLID ? { ...surface(placed[k], cells), color: colour(k), opacity: 0.55 } : line(placed[k], colour(k), cells);
      const [name, isHidden] = [asText(object.name), hiddenObjects.has(k)];
      const centre = { ...dots([centres[k]], { color: colour(k), size: SOLID ? 6 : 9 }), name, text: [name], meta: k, visible: isHidden ? "legendonly" : true };
      return [{ ...shape, name, hoverinfo: "text", text: name, showlegend: false, visible: !isHidden }, centre];
    });
    const links = edges.filter((edge) => !edge.some((k) => hiddenObjects.has(k))).map((edge) => edge.map((k) => centres[k]));
    const legend = { y: 0.5, itemsizing: "constant", itemdoubleclick: false };
    plotShape("complex-plot", [{ ...segments(links, "#1d2733", SOLID ? 4 : 1.5), showlegend: false }, ...shapes], [data.mean], { showlegend: true, legend });
  }

  // One object always stays.
  function toggle(number) {
    if (!hiddenObjects.delete(number) && hiddenObjects.size < each.length - 1) hiddenObjects.add(number);
    for (const box of boxes) box.checked = !hiddenObjects.has(+box.value);
    [drawComplex, drawMean, drawMode, drawSubject, repaint].forEach((draw) => draw());
  }

  const boxes = [...document.querySelectorAll(".shown-objects input")];
  for (const box of boxes) box.addEventListener("change", () => toggle(+box.value));
  listen("complex-plot", "plotly_legendclick", ({ data: traces, curveNumber }) => {
    setTimeout(() => toggle(traces[curveNumber].meta));
    return false;
  });
  drawComplex();

  function drawOwnModes() {
    const object = each[+element("own-object").value];
    nameFigure("own-modes", `modes of ${object.name}`);
    fillGallery("own-modes", object.modes.flatMap((mode, number) => [-3, 0, 3].map((score) => ({
      points: object.mean.map((x, k) => x + score * mode[k]),
      cells: object.cells,
      caption: `Mode ${number + 1} (${(100 * object.shares[number]).toFixed(0)}%), ${brief(score)} SD`,
    }))));
  }
  fill("own-object", each.map((object) => object.name), 0, drawOwnModes);
  drawOwnModes();
})();
