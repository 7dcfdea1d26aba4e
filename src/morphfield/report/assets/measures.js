// The section of a study's landmarks, regions and measures.
"use strict";

const measuresViewer = new MarkViewer(element("measures-view"));
(() => {
  const { marks, geometry, offsets, measures, variations, ids, reach } = data.annotations;
  const COLOURS = { landmark: "#1d2733", point: "#0072b2", sphere: "#0072b2", line: "#0072b2", plane: "#0072b2", measure: "#c44e00" };
  const TINTS = [[0, 140, 100], [190, 90, 160], [190, 130, 0], [110, 90, 200], [60, 150, 190]];
  marks.filter(({ shares }) => shares).forEach((mark, k) => (mark.tint = TINTS[k % TINTS.length]));
  const numbersOf = (...kinds) => [...marks.keys()].filter((k) => kinds.includes(marks[k].kind));
  const constructs = numbersOf("point", "sphere", "line", "plane");
  const overviews = [{ name: "landmarks and regions", marks: numbersOf("landmark", "region") }];
  if (constructs.length) overviews.push({ name: "all constructs", marks: [...numbersOf("region"), ...constructs] });
  const choices = [...overviews, ...measures];
  const chosen = () => choices[+element("measure-choice").value];

  function drawShape() {
    const [choice, shape] = [chosen(), +element("measure-shape").value];
    const shown = choice.marks.toReversed().map((k) => {
      const [{ name, kind, tint }, [at, path, radius]] = [marks[k], geometry[shape][k]];
      const isMeasure = kind === "measure";
      const look = { arrow: kind === "line", filled: kind === "plane", bare: path.length || tint || isMeasure, strong: isMeasure, width: isMeasure ? 3.5 : 2, minor: choice.unnamed?.includes(k) };
      return { at, path, radius, colour: tint ? css(tint) : COLOURS[kind], label: isMeasure ? choice.labels[shape] : name, ...look };
    });
    const regions = choice.marks.map((k) => marks[k]).filter(({ tint }) => tint);
    const colours = MEAN.map((_, k) => regions.reduce((colour, { tint, shares }) => ramp([colour, tint], 0.7 * shares[k]), BONE));
    const points = shape ? inRows(data.mean.map((x, k) => x + offsets[shape - 1][k]), data.dim) : MEAN;
    // The frame is that of the mean, so that a change along a mode shows as one.
    const around = choice.marks.flatMap((k) => {
      const [at, path, radius] = geometry[0][k];
      return [...path, ...data.view.flatMap((axis) => [-1, 1].map((sign) => at.map((x, n) => x + sign * radius * axis[n])))];
    });
    measuresViewer.present(points, colours, shown, choice.view, choice.focus ?? [...MEAN, ...around]);
    element("measure-words").textContent = choice.recipe ? `${choice.name}: ${choice.recipe}.` : "";
    nameFigure("measures-view", `${choice.name} on ${element("measure-shape").selectedOptions[0].text}`);
  }

  function drawCharts(measure) {
    const title = asText(`${measure.name} (${measure.unit})`);
    const errors = new Map(measure.errors.map(({ id, value }) => [id, value]));
    const ranks = [...ids.keys()].sort((a, b) => measure.values[a] - measure.values[b]);
    const dotted = {
      x: ranks.map((k) => measure.values[k]),
      y: ranks.map((_, rank) => (100 * (rank + 0.5)) / ids.length),
      text: ranks.map((k) => asText(`${ids[k]}: ${measure.values[k].toFixed(measure.places)} ${measure.unit}`)
        + (errors.has(ids[k]) ? `<br>marked; leave-one-out error ${brief(errors.get(ids[k]))}` : "")),
      customdata: ranks,
      mode: "markers",
      hoverinfo: "text",
      marker: { size: ids.length > 100 ? 5 : 9, color: ranks.map((k) => PALETTE[+errors.has(ids[k])]) },
    };
    nameFigure("spread-plot", `${measure.name} in the cohort and along the modes`);
    const margin = { l: 60, r: 10, t: 36, b: 46 };
    const heading = (text) => ({ text, font: { size: 14 }, x: 0.02 });
    plot("spread-plot", [dotted], { title: heading(`In the cohort${errors.size ? " (marked subjects in orange)" : ""}`), margin, xaxis: titled(title, { zeroline: false }), yaxis: titled("percentile", { range: [-5, 105], zeroline: false }) });
    const courses = variations.map((name, k) => ({ name, x: [-reach, 0, reach], y: [2 * k + 1, 0, 2 * k + 2].map((shape) => measure.onShapes[shape]), mode: "lines+markers" }));
    const steepest = courses.toSorted((a, b) => Math.abs(b.y[2] - b.y[0]) - Math.abs(a.y[2] - a.y[0])).slice(0, 5);
    plot("course-plot", steepest, { title: heading(asText(`${measure.name}: what changes it most`)), margin, showlegend: true, xaxis: titled("SD from the mean", { dtick: 1, zeroline: false }), yaxis: titled(asText(measure.unit === "°" ? "degrees" : measure.unit), { zeroline: false }) });
  }

  function choose(number, shape = +element("measure-shape").value) {
    [element("measure-choice").value, element("measure-shape").value] = [number, shape];
    for (const row of document.querySelectorAll("tr[data-measure]")) row.classList.toggle("chosen", measures[row.dataset.measure] === chosen());
    drawShape();
    if (chosen().recipe) drawCharts(chosen());
  }

  const ends = variations.flatMap((name) => ["−", "+"].map((sign) => `${name}, ${sign}${reach} SD`));
  fill("measure-choice", choices.map(({ name }) => name), 0, ({ target }) => choose(target.value));
  fill("measure-shape", ["the mean shape", ...ends], 0, drawShape);
  for (const row of document.querySelectorAll("tr[data-measure]")) {
    row.addEventListener("click", ({ target }) => {
      choose(overviews.length + +row.dataset.measure, target.dataset.shape ?? 0);
      element("measures-view").scrollIntoView({ block: "nearest", behavior: "smooth" });
    });
  }
  choose(0);
  if (!measures.length) return;
  drawCharts(measures[0]);
  listen("spread-plot", "plotly_click", ({ points }) =>
    drawSubject(subjectOf(data.ids.indexOf(ids[points[0].customdata]))).scrollIntoView({ block: "center", behavior: "smooth" }));
})();
