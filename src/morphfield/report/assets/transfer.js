// The landmarks of a transfer, on the mean or on any subject.
"use strict";

const landmarkViewer = new MarkViewer(element("landmark-view"));
(() => {
  const [GIVEN, PREDICTED] = ["#0060a0", "#c44e00"];
  // A close view leaves out the landmarks that lie farther off than this, such as those behind it.
  const NEAR = 0.4 * Math.hypot(...boundsOf(MEAN).halves);
  const { rows, components } = data.subjects;
  const [subjectChoice, landmarkChoice] = [element("landmark-subject"), element("landmark-choice")];

  function pointsOf(row) {
    const offset = (k) => row?.offsets?.[k] ?? components.reduce((sum, component, n) => sum + row.scores[n] * component[k], 0);
    return row ? inRows(data.mean.map((x, k) => x + offset(k)), data.dim) : MEAN;
  }

  function wordsOf(row) {
    if (!row) return "The landmarks on the mean shape.";
    const worst = row.errors?.indexOf(largest(row.errors));
    return [
      row.errors ? `A blue dot is given, and an orange ring is predicted by the other marked subjects. Each label has the distance between them; the largest is at landmark ${data.names[row.numbers[worst]]}.`
        : data.hosts.includes(row.id) ? "Its landmarks were given." : "Its landmarks are predicted.",
      `It is aligned with the mean${row.mirrored ? ", and mirrored back" : ""}.`,
      row.scores ? "Its shape is approximate, to keep this page small; its landmarks are not." : "",
    ].join(" ");
  }

  function draw() {
    const [row, picked] = [rows[subjectChoice.value], +landmarkChoice.value];
    const [places, predicted] = [row?.landmarks ?? data.landmarks, row?.predicted ?? []].map((flat) => inRows(flat, data.dim));
    const marks = places.map((at, k) => {
      const n = row?.numbers?.indexOf(k) ?? -1;
      const [label, strong] = [data.names[k], k === picked];
      if (n < 0) return { at, label, strong, colour: row && !data.hosts.includes(row.id) ? PREDICTED : GIVEN, error: 0 };
      return { at, label: `${label}: ${brief(row.errors[n])}`, strong, colour: GIVEN, path: [at, predicted[n]], error: row.errors[n] };
    });
    const [points, focus] = [pointsOf(row), marks[picked] && (marks[picked].path ?? [marks[picked].at])];
    marks.sort((a, b) => b.strong - a.strong || b.error - a.error);
    const all = [...marks, ...predicted.map((at) => ({ at, colour: PREDICTED, ring: true }))];
    const view = focus && SOLID ? facing(focus[0], points) : FIRST_VIEW;
    landmarkViewer.present(points, null, all.filter(({ at }) => !focus || focus.some((place) => distance(at, place) < NEAR)), view, focus ?? points);
    element("landmark-words").textContent = wordsOf(row);
    nameFigure("landmark-view", `landmarks on ${row?.id ?? "the mean shape"}`);
  }

  // Returns the view along the surface's normal near a place.
  function facing(at, points) {
    const gaps = points.map((point) => distance(point, at));
    const nearest = [...points.keys()].sort((a, b) => gaps[a] - gaps[b]).slice(0, 8);
    const out = unit(blend(nearest.map((k) => NORMALS[k]), nearest.map(() => 1)));
    if (!CELLS.length || !dot(out, out)) return FIRST_VIEW;
    const right = unit(cross(FIRST_VIEW[Math.abs(dot(FIRST_VIEW[1], out)) < 0.9 ? 1 : 2], out));
    return [right, cross(out, right), out];
  }

  subjectChoice.append(new Option("the mean shape", -1), ...rows.map(({ id, errors }, k) => new Option(errors ? `${id} (marked)` : id, k)));
  landmarkChoice.append(new Option("all", -1), ...data.names.map((name, k) => new Option(name, k)));
  for (const choice of [subjectChoice, landmarkChoice]) choice.addEventListener("change", draw);
  for (const line of document.querySelectorAll("tr[data-pair]")) {
    line.addEventListener("click", () => {
      const { id, landmark } = line.dataset;
      subjectChoice.value = rows.findIndex((row) => row.id === id);
      landmarkChoice.value = data.names.indexOf(landmark);
      draw();
      element("landmark-view").scrollIntoView({ block: "nearest", behavior: "smooth" });
    });
  }
  subjectChoice.value = rows[0].errors ? 0 : -1;
  draw();
})();
