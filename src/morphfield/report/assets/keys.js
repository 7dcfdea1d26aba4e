// The keyboard's way to what the mouse does on a page: cards and rows, the dots of a plot, and turning a shape.
"use strict";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEY_TURN = 18; // a key turns a shape as a drag of so many pixels does
const isClick = ({ key }) => key === "Enter" || key === " ";
const isPlainKey = ({ ctrlKey, metaKey, altKey }) => !(ctrlKey || metaKey || altKey);

for (const target of document.querySelectorAll("figure[data-subject], tr[data-region], tr[data-measure], tr[data-pair]")) {
  target.tabIndex = 0;
  target.addEventListener("keydown", (event) => {
    if (event.target !== target || !isClick(event)) return;
    event.preventDefault();
    target.click();
  });
}

const isScene = (chart) => "scene" in figures.get(chart)[1];

// Returns the dots that a plot names when they are pointed at, in the form of the points of Plotly's events.
function namedDots(traces) {
  return traces.flatMap(({ x, y, text, customdata, mode, hoverinfo, visible = true }, curveNumber) =>
    visible === true && mode?.includes("markers") && hoverinfo !== "skip" && Array.isArray(text) && x && y
      ? text.map((words, k) => ({ curveNumber, pointNumber: k, x: x[k], y: y[k], text: words, customdata: customdata?.[k] })).filter((dot) => dot.x !== null)
      : []);
}

// The arrows step through the dots in their order along an axis, so that every dot is reached.
function nextDot(dots, chosen, [across, down]) {
  const [axis, step] = across ? ["x", across] : ["y", -down];
  const ordered = dots.toSorted((a, b) => (a[axis] > b[axis]) - (a[axis] < b[axis]));
  const place = chosen ? ordered.indexOf(chosen) + step : step > 0 ? 0 : -1;
  return ordered.at(place % ordered.length);
}

function keysOf(chart) {
  if (isScene(chart)) return "The arrow keys turn the shape.";
  return `The arrow keys go from dot to dot${listeners.get(chart.id)?.plotly_click ? ", and Enter opens one" : ""}.`;
}

// Lets a plot take the focus if it has a shape to turn or dots to step through.
function offerKeys(chart) {
  if (chart.matches("[tabindex]") || !(isScene(chart) || namedDots(figures.get(chart)[0]).length)) return;
  const status = Object.assign(document.createElement("p"), { className: "key-status", role: "status" });
  let last;
  Object.assign(chart, { tabIndex: 0, role: "application" });
  chart.addEventListener("focus", () => {
    chart.ariaLabel = chart.closest("[data-figure]").dataset.figure;
    if (!chart.matches(":focus-visible")) return;
    document.body.append(status);
    status.textContent = keysOf(chart);
  });
  chart.addEventListener("blur", () => status.remove());
  chart.addEventListener("keydown", (event) => {
    const step = ARROWS[event.key];
    if (event.target !== chart || !chart.data || !isPlainKey(event) || !(step || isClick(event))) return;
    event.preventDefault();
    if (step) chart.scrollIntoView({ block: "nearest" });
    if (isScene(chart)) return step && moveCamera({ view: turnedView(camera.view, ...step.map((x) => KEY_TURN * x)) });
    const dots = namedDots(chart.data);
    const chosen = dots.find(({ curveNumber, pointNumber }) => curveNumber === last?.curveNumber && pointNumber === last.pointNumber);
    if (!step) return chosen && listeners.get(chart.id)?.plotly_click?.({ points: [{ ...chosen, data: chart.data[chosen.curveNumber] }] });
    if (!(last = nextDot(dots, chosen, step))) return;
    Plotly.Fx.hover(chart, [{ curveNumber: last.curveNumber, pointNumber: last.pointNumber }]);
    const words = new DOMParser().parseFromString(String(last.text).replaceAll("<br>", ", "), "text/html").body.textContent;
    document.body.append(status);
    status.textContent = `${words}. ${keysOf(chart)}`;
  });
}
