// The medial sections: one object's figures and Markov fields, and the scale levels.
"use strict";

(() => {
  const chosen = () => data.medial[+element("medial-object").value];
  const partsOf = (medial) => [medial.boundary, medial.faces].map((flat) => inRows(flat, data.dim));
  // Menus are neither saved nor printed, so a figure's name holds what was chosen.
  const choice = (id) => element(id).selectedOptions[0].text;
  const nameOfObject = (id, words) => nameFigure(id, (data.medial.length > 1 ? `${chosen().name}: ` : "") + words);
  function mapOn(medial, values, title) {
    const [points, cells] = partsOf(medial);
    return valuedShape(points, values, "Viridis", Math.min(...values), Math.max(...values), title, cells);
  }

  function drawFigures() {
    const medial = chosen();
    const [hubs, ends] = [medial.hubs, medial.ends].map((flat) => inRows(flat, data.dim));
    const spokes = (side) => ends.map((end, k) => [hubs[medial.spokeAtoms[k]], end]).filter((_, k) => medial.spokeSides[k] === side);
    const sheet = inRows(medial.sheet, 4).flatMap(([a, b, c, d]) => [[a, b, c], [a, c, d]]);
    // Each subfigure is named beyond its last atom, where the name covers the least.
    const reach = 0.2 * largest(hubs.map((hub) => Math.hypot(...hub)));
    function beyond(k) {
      const step = minus(hubs[k], hubs[k - 1]);
      return hubs[k].map((x, axis) => x + (reach * step[axis]) / (Math.hypot(...step) || 1));
    }
    const tips = new Map(medial.atoms.flatMap((name, k) => (name[0] === "f" ? [[`figure ${parseInt(name.slice(1))}`, beyond(k)]] : [])));
    const names = { mode: "text", text: [...tips.keys()], textposition: "middle center", textfont: { size: 13, color: "#000" }, hoverinfo: "skip" };
    plotShape("figure-plot", [
      ...(SOLID ? [{ ...surface(hubs, sheet), color: "#f0d732" }] : []),
      segments(inRows(medial.links, 2).map((link) => link.map((k) => hubs[k])), "#1d2733", 3),
      ...[-1, 0, 1].map((side, k) => segments(spokes(side), PALETTE[k], 4)),
      { ...dots(hubs, { size: 3, color: "#1d2733" }), text: medial.atoms.map((name) => `atom ${name}`) },
      { ...dots(medial.hinges.map((k) => hubs[k]), { size: 5, color: PALETTE[3], symbol: "diamond" }), hoverinfo: "skip" },
      SOLID ? { ...surface(...partsOf(medial)), color: "#8794a1", opacity: 0.2 } : line(partsOf(medial)[0], "#8794a1", partsOf(medial)[1]),
      ...(tips.size ? [{ ...dots([...tips.values()]), ...names }] : []),
    ], [medial.boundary, [...tips.values()].flat()]);
    plotShape("thickness-plot", mapOn(medial, medial.thickness, `thickness (${data.unit})`), [medial.boundary]);
    fillGallery("geodesics", medial.geodesics.flatMap((shapes, mode) => shapes.map((points, k) => ({
      points, cells: medial.faces, caption: `Mode ${mode + 1} (${(100 * medial.shares[mode]).toFixed(0)}%), ${2 * k - 2} SD`,
    }))));

    nameOfObject("figure-plot", "medial model and mean thickness");
    nameOfObject("geodesics", "medial modes");
    nameOfObject("grid-plot", "medial error against grid");
    element("grids").hidden = medial.grids.length < 2;

    const tried = {
      x: medial.grids.map((grid) => grid.rows * grid.columns),
      y: medial.grids.map((grid) => grid.error),
      text: medial.grids.map((grid) => `${grid.rows}×${grid.columns}`),
      mode: "lines+markers+text",
      textposition: "top right",
    };
    const tolerance = { type: "line", xref: "paper", x0: 0, x1: 1, y0: medial.tolerance, y1: medial.tolerance, line: { dash: "dash", width: 1 } };
    plot("grid-plot", [tried], { xaxis: titled("atoms"), yaxis: titled("mean gap over thickness", { rangemode: "tozero" }), shapes: [tolerance] });
  }

  function drawWorst() {
    const subject = chosen().worst[+element("worst-subject").value];
    element("worst-parts").hidden = !subject;
    if (subject) nameOfObject("worst-input", `the input of ${subject.id} (left) and its medial model (right)`);
    for (const side of subject ? ["input", "model"] : []) {
      const { points, cells, gaps } = subject[side];
      const map = valuedShape(inRows(points, data.dim), gaps, DIVERGING, -subject.size, subject.size, "gap over thickness", inRows(cells, data.dim));
      plotShape(`worst-${side}`, map, [subject.input.points, subject.model.points]);
    }
  }

  function drawFields() {
    const [medial, place] = [chosen(), +element("field-place").value];
    medial.histograms[place].forEach((histogram, k) => {
      const along = (y) => {
        const dx = (histogram.range[1] - histogram.range[0]) / y.length;
        return { x0: histogram.range[0] + dx / 2, dx, y };
      };
      const traces = histogram ? [{ type: "bar", ...along(histogram.bars), marker: { color: "#9cc4de" } }, { mode: "lines", ...along(histogram.curve) }] : [];
      plot(`histogram-${k}`, traces, { xaxis: titled(medial.titles[k]), yaxis: titled("density"), bargap: 0.05 });
    });
    nameOfObject("histogram-0", `residues and their densities, ${choice("field-place")}`);
    nameOfObject("precision-plot", `precision of ${choice("field-map")}`);
    const picked = inRows(medial.boundary, data.dim).filter((_, k) => medial.sections[k] === place - 1);
    const map = mapOn(medial, medial.maps[+element("field-map").value][1], "log₁₀ precision");
    plotShape("precision-plot", [...map, { ...dots(picked, { size: SOLID ? 1.5 : 3, color: PALETTE[1] }), hoverinfo: "skip" }], [medial.boundary]);
  }

  function drawObject() {
    const places = ["everywhere", ...chosen().atoms.map((name) => `atom ${name}`)];
    element("field-place").replaceChildren(...places.map((name, k) => new Option(name, k)));
    element("worst-subject").replaceChildren(...chosen().worst.map(({ id }, k) => new Option(id, k)));
    drawFigures();
    drawWorst();
    drawFields();
  }

  fill("medial-object", data.medial.map((medial) => medial.name), 0, drawObject);
  fill("worst-subject", [], 0, drawWorst);
  fill("field-place", [], 0, drawFields);
  fill("field-map", chosen().maps.map(([title]) => title), 0, drawFields);
  drawObject();
  listen("precision-plot", "plotly_click", ({ points: [{ x, y, z }] }) => {
    const gaps = inRows(chosen().boundary, data.dim).map((point) => Math.hypot(...minus(point, [x, y, z])));
    const place = chosen().sections[gaps.indexOf(Math.min(...gaps))] + 1;
    // Plotly sends the click again each time that it redraws.
    if (+element("field-place").value === place) return;
    element("field-place").value = place;
    setTimeout(drawFields);
  });

  const { stages, real, sampled, shares } = data.levels;
  fillGallery("refinement", stages.map((stage) => ({ ...stage, caption: `${stage.level}: ${stage.gap.toPrecision(2)} ${data.unit}` })));
  const extent = extentOf([...real, ...sampled].map((shape) => shape.points));
  fillGallery("real", real.map((shape) => ({ ...shape, caption: "real" })), extent);
  fillGallery("sampled", sampled.map((shape) => ({ ...shape, caption: "sampled" })), extent);
  const bars = { type: "bar", x: shares.map(([level]) => level), y: shares.map(([, share]) => 100 * share) };
  plot("level-shares", [bars], { yaxis: titled("share of the variation (%)") });
})();
