// Radius, curvature and torsion along one tube.
"use strict";

(() => {
  const tubes = data.medial.flatMap((medial) => medial.tubes.map((tube, k) => ({
    ...tube, name: `${data.medial.length > 1 ? `${medial.name}: ` : ""}${k ? `figure ${k}` : "the main tube"}`,
  })));
  function draw() {
    const tube = tubes[+element("tube-figure").value];
    for (const [measure, unit] of [["radius", data.unit], ["curvature", `per ${data.unit}`], ["torsion", `per ${data.unit}`]]) {
      const subjects = tube[measure].subjects.map((y, k) => ({
        x: tube.distance.subjects[k], y, mode: "lines", line: { color: "#9cc4de", width: 1 }, name: asText(tube.ids[k]),
      }));
      const median = { x: tube.distance.median, y: tube[measure].median, mode: "lines+markers", line: { color: PALETTE[0], width: 3 }, name: "median" };
      nameFigure(`tube-${measure}`, `${measure} along ${tube.name}`);
      plot(`tube-${measure}`, [...subjects, median], { xaxis: titled(`distance (${data.unit})`), yaxis: titled(`${measure} (${unit})`) });
    }
  }
  fill("tube-figure", tubes.map((tube) => tube.name), 0, draw);
  draw();
})();
