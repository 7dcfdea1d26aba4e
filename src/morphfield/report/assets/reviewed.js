// The shapes of a review: the mean, and each subject as it would lie under its correction.
"use strict";

const REVIEW = JSON.parse(element("review-data").textContent);
const UNMATCHED = SOLID ? [205, 210, 216] : [110, 122, 135];
const IDENTITY = MEAN[0].map((_, row) => MEAN[0].map((_, column) => +(row === column)));
const transposed = (matrix) => matrix.map((_, axis) => matrix.map((row) => row[axis]));
const product = (a, b) => a.map((row) => apply(transposed(b), row));
const determinant = ([a, b, c]) => (c ? dot(a, cross(b, c)) : a[0] * b[1] - a[1] * b[0]);
const objectAt = (ends, vertex) => ends.findIndex((end) => vertex < end);
const centreOf = (points) => blend(points, points.map(() => 1 / points.length));

const toFile = ({ rotation, scale, translation }, point) => apply(rotation, point).map((x, axis) => scale * x + translation[axis]);
const fromFile = ({ rotation, scale, translation }, at) => apply(transposed(rotation), minus(at, translation)).map((x) => x / scale);

function nearestOf(points, at, allowed = () => true) {
  let [best, least] = [-1, Infinity];
  points.forEach((point, k) => {
    const gap = allowed(k) ? distance(point, at) : Infinity;
    if (gap < least) [best, least] = [k, gap];
  });
  return best;
}

// Returns { points, cells, ends, matched, colours, hand, caption } in the model's frame, or null if no shape is known.
// `matched` are the corresponding points, and `hand` is -1 if the cells wind the other way.
function shapeOfSubject(subject) {
  const [drawn, rows] = [data.drawn.find(({ id }) => id === subject.id), (flat) => inRows(flat, data.dim)];
  if (drawn) {
    const shape = { points: rows(drawn.input), cells: rows(drawn.cells), ends: drawn.ends, matched: rows(drawn.points) };
    const colours = drawn.nearest.map((point, k) => (drawn.gaps[k] > drawn.missed ? [40, 40, 40] : PLACE_COLOURS[point]));
    return { ...shape, colours, hand: subject.mirrored ? -1 : 1, caption: `Its input, aligned${subject.mirrored ? " and mirrored back" : ""}` };
  }
  if (subject.shape) {
    const { input, cells, ends } = unpackAll(subject.shape);
    return { points: rows(input), cells: rows(cells), ends, hand: 1, caption: "Its input, as it lies in its file" };
  }
  if (subject.leftOut) return null;
  const flat = subject.offsets ? unpack(subject.offsets).map((x, k) => x + data.mean[k]) : subjectOf(data.ids.indexOf(subject.id)).points;
  const caption = `${subject.offsets ? "Its corresponding points" : `Rebuilt from ${data.modes.length} modes`}, since this page does not hold its input`;
  return { points: rows(flat), cells: CELLS, ends: REVIEW.ends, matched: rows(flat), colours: PLACE_COLOURS, hand: 1, caption, isRough: !subject.offsets };
}

// `update` searches for the pose of a flipped subject. The page only takes the best of the mirrors along its axes.
function likeliestMirror(points) {
  const some = (all) => all.filter((_, k) => k % Math.ceil(all.length / 120) === 0);
  const [targets, sample] = [some(MEAN), some(points)];
  const mirrors = data.view.map((normal) => IDENTITY.map((row, i) => row.map((x, j) => x - 2 * normal[i] * normal[j])));
  const misses = mirrors.map((mirror) => sample.map((point) => apply(mirror, point)).reduce((sum, at) => sum + distance(at, targets[nearestOf(targets, at)]), 0));
  return mirrors[misses.indexOf(Math.min(...misses))];
}

// Returns the turn that shows a hand or a pose which the study does not have yet, or null.
function previewTurn(subject, shape, { mirrored, pose }) {
  if (subject.leftOut) return null;
  if (pose && String(pose) !== String(subject.stored.pose)) return product(transposed(pose), subject.toFile.rotation);
  return mirrored === !subject.mirrored ? likeliestMirror(shape.points) : null;
}

// Returns what a viewer draws of a shape: all of it, or only the object with this number.
function forViewer({ points, cells, ends, colours, hand }, object, isColoured) {
  const isShown = (vertex) => object < 0 || ends.length !== REVIEW.ends.length || objectAt(ends, vertex) === object;
  const shown = [...points.keys()].filter(isShown);
  const middle = (values) => (values.reduce((a, b) => Math.min(a, b)) + values.reduce((a, b) => Math.max(a, b))) / 2;
  const centre = points[0].map((_, axis) => middle(shown.map((k) => points[k][axis])));
  const reach = largest(shown.map((k) => distance(points[k], centre))) || 1;
  return { points, cells: cells.filter(([k]) => isShown(k)), colours: (isColoured && colours) || points.map(() => UNMATCHED), shown, centre, reach, hand };
}

// Returns the numbers of two pairs whose places lie much farther apart on one shape than on the other, if any do.
function unevenPairs(these, those) {
  const limit = 0.5 * largest(MEAN.map((point) => Math.hypot(...point)));
  const couples = these.flatMap((_, j) => these.slice(0, j).map((_, i) => [i, j]));
  return couples.find(([i, j]) => Math.abs(distance(these[i], these[j]) - distance(those[i], those[j])) > limit)?.map((k) => k + 1);
}

// Says whether pairs of places are clearly mirror images. Pairs that lie nearly flat cannot tell.
function areMirrored(these, those) {
  if (these.length <= data.dim) return false;
  const [a, b] = [these, those].map((points) => points.map((point) => minus(point, centreOf(points))));
  const moments = IDENTITY.map((row, i) => row.map((_, j) => a.reduce((sum, point, k) => sum + point[i] * b[k][j], 0)));
  return determinant(moments) < -0.03 * Math.hypot(...moments.flat()) ** data.dim;
}
