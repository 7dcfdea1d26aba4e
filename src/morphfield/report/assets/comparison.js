// The means and the trajectories of a comparison.
"use strict";

followMeans(() => {
  const map = chosenMap();
  const level = ["displacement", "thickness"].includes(map.level) && data.means.displacement ? "displacement" : "point";
  element("means-kind").textContent = level === "point" && data.relative ? "relative to size" : "at their own sizes";
  const adjusted = data.adjusted.length ? `, adjusted for ${data.adjusted.join(", ")}` : "";
  const title = `Mean shapes by ${map.test}${adjusted}, ${element("means-kind").textContent}`;
  return { means: data.means[level].find(([test]) => test === map.test)[1], title };
}, "map-choice");

function drawChange() {
  const { means, people, measures, time } = data.change;
  const chosen = +element("change-choice").value;
  const colour = ({ name }) => PALETTE[means.findIndex((mean) => mean.name === name) % PALETTE.length] ?? "#8794a1";
  const trace = (each, width) => ({
    x: each.x.map((x) => (typeof x === "string" ? asText(x) : x)), y: each.y[chosen], mode: "lines", name: asText(each.name), line: { color: colour(each), width },
  });
  const faint = people.map((each) => ({ ...trace(each, 1), opacity: 0.25, showlegend: false, hoverinfo: "skip" }));
  const unit = measures[chosen].startsWith("mode") ? "SD" : data.unit + ({ area: "²", volume: "³" }[measures[chosen]] ?? "");
  nameFigure("change-plot", `${measures[chosen]} against ${time}`);
  plot("change-plot", [...faint, ...means.map((each) => trace(each, 4))],
    { xaxis: titled(asText(time)), yaxis: titled(asText(`${measures[chosen].replace("_", " ")} (${unit})`)), showlegend: true });
}

if (data.change) {
  fill("change-choice", data.change.measures, 0, drawChange);
  drawChange();
}
