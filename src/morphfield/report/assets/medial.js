// The medial section: the mean figure inside its boundary, the mean thickness, and the error of each grid.
"use strict";

(() => {
  const medial = data.medial;
  const [points, faces, hubs, ends] = [medial.boundary, medial.faces, medial.hubs, medial.ends].map((flat) => inRows(flat, 3));
  const segments = (pairs, color, width) => ({
    type: "scatter3d", mode: "lines", hoverinfo: "skip", line: { color, width },
    ...coordinates(pairs.flatMap((pair) => [...pair, [null, null, null]])),
  });
  const spokes = (side) => ends.map((end, k) => [hubs[medial.spokeAtoms[k]], end]).filter((_, k) => medial.spokeSides[k] === side);
  const sheet = inRows(medial.sheet, 4).flatMap(([a, b, c, d]) => [[a, b, c], [a, c, d]]);
  plotShape("figure-plot", [
    { ...surface(hubs, sheet), color: "#f0d732" },
    segments(inRows(medial.links, 2).map((link) => link.map((k) => hubs[k])), "#1d2733", 3),
    ...[-1, 0, 1].map((side, k) => segments(spokes(side), PALETTE[k], 4)),
    { ...dots(hubs, { size: 3, color: "#1d2733" }), text: hubs.map((_, k) => `atom ${k}`) },
    { ...surface(points, faces), color: "#8794a1", opacity: 0.2 },
  ], [medial.boundary]);

  const colorbar = { title: { text: `thickness (${data.unit})`, side: "right" }, thickness: 12, len: 0.8 };
  plotShape("thickness-plot", [{ ...surface(points, faces), intensity: medial.thickness, colorscale: "Viridis", colorbar }], [medial.boundary]);

  if (!element("grid-plot")) return;
  const tried = {
    x: medial.grids.map((grid) => grid.rows * grid.columns),
    y: medial.grids.map((grid) => grid.error),
    text: medial.grids.map((grid) => `${grid.rows}×${grid.columns}`),
    mode: "lines+markers+text",
    textposition: "top right",
  };
  const tolerance = { type: "line", xref: "paper", x0: 0, x1: 1, y0: medial.tolerance, y1: medial.tolerance, line: { dash: "dash", width: 1 } };
  plot("grid-plot", [tried], { xaxis: titled("atoms"), yaxis: titled("mean gap over thickness", { rangemode: "tozero" }), shapes: [tolerance] });
})();
