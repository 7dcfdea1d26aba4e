// A viewer of landmarks and constructs, whose labels keep clear of each other.
"use strict";

const BONE = SOLID && CELLS.length ? [226, 222, 210] : [150, 160, 170];
const LABEL_HEIGHT = 17;
const LABEL_GAPS = [9, 24, 42, 62, 86, 115, 150];
const LABEL_TURNS = [0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6, 7, -7, 8].map((k) => (k * Math.PI) / 8);
const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
const boxAbout = (x, y, width, height) => ({ x, y, left: x - width / 2, right: x + width / 2, top: y - height / 2, bottom: y + height / 2 });

// Returns the centre of these points and half their extent along each axis.
function boundsOf(points) {
  const ends = points[0].map((_, axis) => points.reduce(([low, high], point) => [Math.min(low, point[axis]), Math.max(high, point[axis])], [Infinity, -Infinity]));
  return { centre: ends.map(([low, high]) => (low + high) / 2), halves: ends.map(([low, high]) => (high - low) / 2) };
}

// A mark is { at, colour, label }, and perhaps a `path` that is `filled` or has an `arrow`, a `radius`, or `bare` for no dot.
// It may be a `ring`. Earlier marks get the better places for their labels. One that is `minor` or finds no room has its
// label only while the pointer is on it.
class MarkViewer extends Viewer {
  constructor(canvas) {
    super(canvas, { onPoint() {}, onPick() {}, onMove() {} });
    canvas.addEventListener("pointermove", ({ offsetX, offsetY }) => {
      const gaps = this.marks.map(({ at }) => distance(this.place(at).slice(0, 2), [offsetX, offsetY]));
      const nearest = Math.min(10, ...gaps);
      canvas.title = this.marks[gaps.indexOf(nearest)]?.label ?? "";
    });
    camera.followers.push(() => SOLID || this.redraw());
  }

  // Shows a shape with the model's cells, from `view`, so that the places in `focus` fill the picture.
  present(points, colours, marks, view = FIRST_VIEW, focus = points) {
    const { centre, halves } = boundsOf(focus.map((point) => apply(view, point)));
    const whole = Math.hypot(...boundsOf(points).halves);
    const reach = Math.max(0.2 * whole, 1.2 * halves[1], 0.95 * halves[0]);
    const middle = centre.map((_, axis) => dot(view.map((row) => row[axis]), centre));
    this.show({ points, cells: CELLS, colours: colours ?? points.map(() => BONE), shown: [...points.keys()], centre: middle, reach, hand: 1 });
    this.mark(marks);
    this.look({ view, zoom: 1, shift: [0, 0] });
  }

  // Constructs lie mostly inside the shape, so they are drawn over it.
  drawShape(pen) {
    super.drawShape(pen);
    for (const { at, colour, path = [], radius, filled, arrow, width = 2 } of this.marks) {
      const placed = path.map((point) => this.place(point));
      pen.beginPath();
      for (const [x, y] of placed) pen.lineTo(x, y);
      if (radius) pen.arc(...this.place(at).slice(0, 2), radius * this.scale, 0, 2 * Math.PI);
      if (arrow) {
        const [[x, y], back] = [placed[1], Math.atan2(placed[0][1] - placed[1][1], placed[0][0] - placed[1][0])];
        for (const side of [-0.4, 0.4]) {
          pen.moveTo(x, y);
          pen.lineTo(x + 13 * Math.cos(back + side), y + 13 * Math.sin(back + side));
        }
      }
      Object.assign(pen, { fillStyle: colour, strokeStyle: colour, lineWidth: width, globalAlpha: 0.14 });
      if (radius || filled) pen.fill();
      pen.globalAlpha = 1;
      pen.stroke();
    }
  }

  drawMark(pen, { at, colour, bare, minor, ring }) {
    if (bare) return;
    if (!minor && !ring) return super.drawMark(pen, { at, colour });
    pen.beginPath();
    pen.arc(...this.place(at).slice(0, 2), ring ? 8 : 2.5, 0, 2 * Math.PI);
    Object.assign(pen, { fillStyle: colour, strokeStyle: colour, lineWidth: 2 });
    pen[ring ? "stroke" : "fill"]();
  }

  draw() {
    super.draw();
    const { clientWidth: width, clientHeight: height } = this.canvas;
    if (!this.shape || !width || !height) return;
    const pen = this.canvas.getContext("2d");
    Object.assign(pen, { font: "600 13px system-ui", textAlign: "center", textBaseline: "middle", fillStyle: "#5d6b7a" });
    const sides = sidesInView(null, this.pose.view).map(([letter, x, y]) => ({ letter, ...boxAbout(width / 2 + (width / 2 - 10) * x, height / 2 - (height / 2 - 10) * y, 14, 14) }));
    for (const { letter, x, y } of sides) pen.fillText(letter, x, y);
    this.labels = placeLabels(pen, this.marks, (at) => this.place(at), sides, width, height);
    drawLabels(pen, this.labels);
  }
}

function drawLabels(pen, labels) {
  for (const { anchor: [x, y], left, right, top, bottom, colour } of labels) {
    pen.beginPath();
    pen.moveTo(x, y);
    pen.lineTo(Math.min(right, Math.max(left, x)), Math.min(bottom, Math.max(top, y)));
    Object.assign(pen, { strokeStyle: colour, lineWidth: 1 });
    pen.stroke();
  }
  for (const { label, x, y, left, right, top, colour, strong } of labels) {
    pen.fillStyle = strong ? colour : "#ffffffe0";
    pen.fillRect(left, top + 0.5, right - left, LABEL_HEIGHT - 1);
    pen.fillStyle = strong ? "#fff" : colour;
    pen.fillText(label, x, y + 1);
  }
}

// Each label takes the nearest free place, on the side away from the marks around it if it can.
function placeLabels(pen, marks, place, taken, width, height) {
  const seen = marks.filter(({ minor }) => !minor).flatMap((mark) => {
    // A line's label points at the middle of the part that is in the picture.
    const places = mark.arrow ? Array.from({ length: 41 }, (_, k) => blend(mark.path, [k / 40, 1 - k / 40])) : [mark.at];
    const inside = places.map((at) => place(at).slice(0, 2)).filter(([x, y]) => x >= 0 && x <= width && y >= 0 && y <= height);
    return inside.length ? [{ ...mark, anchor: inside[inside.length >> 1] }] : [];
  });
  const [boxes, labels] = [[...taken, ...seen.map(({ anchor }) => boxAbout(...anchor, 12, 12))], []];
  for (const mark of seen.filter(({ label }) => label).slice(0, 150)) {
    const near = seen.map(({ anchor }) => anchor).filter((anchor) => distance(anchor, mark.anchor) < 90);
    const [across, down] = minus(mark.anchor, blend([[width / 2, height / 2], ...near], [0.02, ...near.map(() => 0.98 / near.length)]));
    const length = pen.measureText(mark.label).width + 6;
    const free = LABEL_GAPS.flatMap((gap) => LABEL_TURNS.map((turn) => {
      const step = [Math.cos, Math.sin].map((part) => part(Math.atan2(down, across) + turn));
      const out = gap + Math.min(length / 2 / Math.abs(step[0]), LABEL_HEIGHT / 2 / Math.abs(step[1]));
      return { ...boxAbout(mark.anchor[0] + out * step[0], mark.anchor[1] + out * step[1], length, LABEL_HEIGHT), cost: gap + 22 * Math.abs(turn) };
    })).sort((a, b) => a.cost - b.cost)
      .find((box) => box.left >= 0 && box.right <= width && box.top >= 0 && box.bottom <= height && !boxes.some((other) => overlap(box, other)));
    if (!free) continue;
    boxes.push(free);
    labels.push({ ...mark, ...free });
  }
  return labels;
}
