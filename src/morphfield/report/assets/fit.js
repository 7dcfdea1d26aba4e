// Fitted subjects, coloured by how they depart from the model; or completed ones, by what was given and what is predicted.
"use strict";

const turned = ({ turn }, flat) => inRows(flat, data.dim).map((point) => apply(turn, point));
const card = (subject, colours) => ({
  ...modelShape(subject.points, colours),
  turn: subject.turn,
  extent: extentOf([turned(subject, subject.points).flat()]),
  under: { points: inRows(subject.input, data.dim), cells: inRows(subject.cells, data.dim) },
});

function showFitted() {
  const limit = data.limit ?? 8;
  // A colour is pale up to the test's limit, and strong beyond it.
  const strength = (z) => (data.limit && Math.abs(z) > limit ? Math.sign(z) : 0.25 * Math.max(-1, Math.min(1, z / limit)));
  const colourOf = (z) => ramp(INWARD_OUTWARD, (1 + strength(z)) / 2);
  const scale = [-1.5, -1.0001, -1, 0, 1, 1.0001, 1.5].map((share) => [(share + 1.5) / 3, css(colourOf(share * limit))]);
  pickingSubjects((subject) => card(subject, subject.values.map(colourOf)), (subject) => {
    const points = turned(subject, subject.points);
    const input = SOLID ? [] : [line(turned(subject, subject.input), "#8794a1", inRows(subject.cells, data.dim))];
    const fitted = valuedShape(points, subject.values, scale, -1.5 * limit, 1.5 * limit, "outward (SD)");
    return [...input, ...fitted, ...(subject.ringed ? [ring(points[subject.peak])] : [])];
  });
}

function showCompleted() {
  const [given, unsure] = [[60, 140, 200], [[255, 237, 160], [254, 178, 76], [178, 24, 43]]];
  const high = largest(data.drawn.map(({ values, peak }) => values[peak])) || 1;
  const scale = unsure.map((colour, k) => [k / 2, css(colour)]);
  const title = `uncertainty, 95% (${data.unit})`;

  // A small picture has no dots, so the vertex nearest to each given point stands for it.
  function colours({ values, predicted, nearest }) {
    const marked = new Set(nearest);
    return values.map((x, k) => (predicted[k] && !marked.has(k) ? ramp(unsure, x / high) : given));
  }

  function givenPoints(input, { names, nearest, turn }) {
    const text = input.map((_, k) => (names.length ? `${asText(names[k])}, given` : "given"));
    const marks = { ...dots(input, { color: css(given), size: names.length ? 8 : 5 }), text, name: "given" };
    if (!names.length || names.length > MOST_NAMES) return [marks];
    // Each name stands off the boundary, which would hide it.
    const length = 0.15 * largest(input.map((point) => Math.hypot(...point)));
    const ends = input.map((point, k) => apply(turn, NORMALS[nearest[k]]).map((x, axis) => point[axis] + length * x));
    const lettering = { mode: "text", text: names.map(asText), textposition: "middle center", textfont: { size: 14, color: "#000" }, hoverinfo: "skip" };
    return [segments(input.map((point, k) => [point, ends[k]]), css(given), 2), marks, { ...dots(ends), ...lettering }];
  }

  pickingSubjects((subject) => card(subject, colours(subject)), (subject) => {
    const [input, cells, points] = [turned(subject, subject.input), inRows(subject.cells, data.dim), turned(subject, subject.points)];
    const isPredicted = (cell) => cell.some((k) => subject.predicted[k]);
    const predicted = valuedShape(points, subject.values, scale, 0, high, title, SOLID ? CELLS.filter(isPredicted) : CELLS);
    const peak = ring(points[subject.peak]);
    if (!cells.length) return [...predicted, ...givenPoints(input, subject), peak];
    if (!SOLID) {
      predicted.at(-1).marker.size = subject.predicted.map((flag) => 7 * flag);
      return [{ ...line(input, "", cells), line: { color: css(given), width: 5 }, name: "given" }, ...predicted, peak];
    }
    // The fit is drawn under the input too, so that no gap opens between the input and the prediction.
    const blue = [[input, cells], [points, CELLS.filter((cell) => !isPredicted(cell))]].filter(([, faces]) => faces.length);
    const covered = blue.map((shape) => ({ ...surface(...shape), color: css(given), name: "given", hoverinfo: "name" }));
    return [...covered, ...(CELLS.some(isPredicted) ? predicted : []), peak];
  });
}

if (data.partial) showCompleted(); else showFitted();
