// The review: choosing a subject, pointing, pairing places and naming them.
"use strict";

const review = (() => {
  const control = (name) => element(`review-${name}`);
  const made = (tag, properties, ...children) => {
    const node = Object.assign(document.createElement(tag), properties);
    node.append(...children);
    return node;
  };
  const several = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
  const [PAIR, PENDING, LANDMARK] = ["#1d2733", "#b3400b", "#6a2c91"];
  const MEAN_SHAPE = { points: MEAN, cells: CELLS, ends: REVIEW.ends, colours: PLACE_COLOURS, hand: 1 };

  const corrections = new Corrections(REVIEW, () => [(control("saved").hidden = true), refresh()]);
  let subject, shape, turn; // who is chosen, its shape in the model's frame, and how that is turned for a preview
  let half = {}; // of a pair: a `point` of the mean, or the place `at` on an `object` of the subject
  let pointed = {};
  const correction = () => corrections.of(subject.id);
  const pins = () => correction().pins ?? [];
  const shownAt = (at) => (turn ? apply(turn, at) : at);
  const takesPins = () => REVIEW.takesPins && !!shape && !shape.isRough && !!subject.toFile;
  const placeOf = ({ cell, weights }) => blend(cell.map((k) => shape.points[k]), weights);
  const matched = () => (turn ? null : shape?.matched);

  const follow = (other) => (change) => SOLID && control("together").checked && other().look({ ...other().pose, ...change(other().pose) });
  const mean = new Viewer(control("mean"), {
    onPoint: (hit) => pointAt(hit && { point: hit.vertex, at: matched()?.[hit.vertex] }),
    onPick: (hit) => pick(hit && { point: hit.vertex }),
    onMove: follow(() => input),
  });
  const input = new Viewer(control("input"), {
    onPoint: (hit) => pointAt(hit && { at: placeOf(hit), point: pointUnder(hit) }),
    onPick: (hit) => takesPins() && pick(hit && { at: placeOf(hit), object: objectAt(shape.ends, hit.vertex) }),
    onMove: follow(() => mean),
  });

  function pointUnder(hit) {
    const object = objectAt(shape.ends, hit.vertex);
    return matched() ? nearestOf(matched(), placeOf(hit), (k) => objectAt(REVIEW.ends, k) === object) : undefined;
  }

  function pointAt(place) {
    pointed = place ?? {};
    drawMarks();
  }

  function pick(place) {
    if (!place) return refreshHalf(`That was beside the shape. ${nextStep()}`);
    const { point, at, object } = (half = { ...half, ...place });
    if (point === undefined || !at) return refreshHalf();
    if (objectAt(REVIEW.ends, point) !== object) {
      half = { point };
      return refreshHalf(`That point of the mean is on ${REVIEW.objects[objectAt(REVIEW.ends, point)]}, so click the same object on the subject.`);
    }
    half = {};
    const all = [...pins().filter((pin) => pin.point !== point), { point, at: toFile(subject.toFile, at) }];
    // Enough pins find the pose by themselves, and an earlier pose would hold them to its hand.
    corrections.correct(subject.id, { pins: all, ...(all.length >= data.dim && !turn && { pose: undefined }) });
  }

  function drawMarks() {
    const object = control("object").selectedIndex - 1;
    const isShown = ({ point }) => object < 0 || point === undefined || objectAt(REVIEW.ends, point) === object;
    const marks = [
      ...[...corrections.landmarks].map(([label, point]) => ({ point, label, colour: LANDMARK })),
      ...pins().map(({ point, at }, k) => ({ point, at: subject.toFile && fromFile(subject.toFile, at), label: k + 1, colour: PAIR })),
      { ...half, colour: PENDING },
      { ...pointed, colour: PAIR, ring: true },
    ].filter(isShown);
    mean.mark(marks.filter(({ point }) => MEAN[point]).map((mark) => ({ ...mark, at: MEAN[mark.point] })));
    input.mark(marks.filter(({ at }) => at).map((mark) => ({ ...mark, at: shownAt(mark.at) })));
  }

  function nextStep() {
    const count = pins().length;
    if (half.point !== undefined) return `Point ${half.point} of the mean is chosen. ${takesPins() ? "Click the same place on the subject, or name" : "Name"} it.`;
    if (half.at) return "Click the same place on the mean.";
    if (correction().use === false) return subject.leftOut ? "It stays out unless you press Keep." : "It will be left out.";
    if (!takesPins()) return "Click a point of the mean to name it.";
    const places = [pins().map(({ point }) => MEAN[point]), pins().map(({ at }) => shownAt(fromFile(subject.toFile, at)))];
    const uneven = unevenPairs(...places);
    if (uneven) return `Pairs ${uneven.join(" and ")} lie much farther apart on one shape than on the other. Check them${SOLID ? " from another side" : ""}.`;
    if (!subject.leftOut && areMirrored(...places)) {
      return `${several(count, "pair")}, and they are mirror images of each other. Press Flip the hand, or check them.`;
    }
    if (!count) return "Click a place on the mean, to pair it with the subject or to name it.";
    const hand = correction().mirrored === undefined ? "" : ", with the stated hand";
    return `${several(count, "pair")}${hand}. ${count < 3 ? "Three or four, far apart, put a wrong pose right." : "Add more, go on to another subject, or save."}`;
  }

  function refreshHalf(warning) {
    control("prompt").textContent = warning ?? nextStep();
    control("name-point").disabled = control("landmark").disabled = half.point === undefined;
    drawMarks();
  }

  function dropHalf() {
    half = {};
    refreshHalf();
  }

  function drawShapes() {
    const options = [control("object").selectedIndex - 1, control("colours").checked];
    turn = shape && previewTurn(subject, shape, correction());
    const turned = turn && { ...shape, points: shape.points.map(shownAt), colours: null, hand: shape.hand * Math.sign(determinant(turn)) };
    mean.show(forViewer(MEAN_SHAPE, ...options));
    input.show(shape && forViewer(turned || shape, ...options));
    control("caption").textContent = turn ? "Roughly as it will lie. It is matched when you run the command" : (shape?.caption ?? "This page does not hold its shape");
  }

  const chip = (words, remove) => made("li", {}, words, ...(remove ? [made("button", { onclick: remove, ariaLabel: `Remove ${words}` }, "×")] : []));
  function listCorrections() {
    const { mirrored, pose } = correction();
    const without = (change) => () => [corrections.correct(subject.id, change), control("mean").focus()];
    control("stated").replaceChildren(
      ...(mirrored === undefined ? [] : [chip(mirrored ? "hand: mirrored" : "hand: not mirrored", without({ mirrored: undefined }))]),
      ...(pose ? [chip("stated pose", without({ pose: undefined }))] : []),
      ...pins().map((pin, k) => chip(`pair ${k + 1}`, without({ pins: pins().filter((other) => other !== pin) }))),
    );
    const isNew = (name) => corrections.state.landmarks.some(([other]) => other === name);
    control("landmarks").replaceChildren(...[...corrections.landmarks].map(([name, point]) =>
      chip(`${name}: point ${point}`, isNew(name) && (() => [corrections.name(name), control("mean").focus()]))));
  }

  // Each button states something or takes it back: [whether it applies, whether it is pressed, the change when it is not, and when it is].
  function toggles() {
    const [{ use, mirrored, pose }, { stored, runnerUp, leftOut }] = [correction(), subject];
    const asStored = { mirrored: stored.mirrored, pose: stored.pose };
    return {
      "runner-up": [REVIEW.takesPins && runnerUp, !!pose && String(pose) === String(runnerUp?.pose), { pose: runnerUp?.pose, mirrored: undefined }, asStored],
      flip: [!leftOut, mirrored === !subject.mirrored, { mirrored: !subject.mirrored, pose: undefined }, asStored],
      leave: [!leftOut, use === false && !leftOut, { use: false }, { use: stored.use }],
      keep: [subject.canKeep && !stored.use, use === true, { use: true }, { use: stored.use }],
    };
  }

  function refresh() {
    const changed = new Map(corrections.state.subjects);
    for (const option of control("subject").options) {
      const { id, doubts, stored, leftOut } = REVIEW.subjects[option.value];
      const remarks = [...doubts, ...(Object.keys(stored).length && !leftOut ? ["corrected"] : [])].join(", ");
      const text = `${changed.has(id) ? "✎ " : ""}${id}${remarks && ` (${remarks})`}`;
      if (option.title !== text) option.textContent = option.title = text;
    }
    for (const [name, [applies, isPressed]] of Object.entries(toggles())) Object.assign(control(name), { disabled: !applies, ariaPressed: isPressed });
    const { subjects, landmarks } = corrections.state;
    control("count").textContent = corrections.count ? `${several(subjects.length, "subject")} and ${several(landmarks.length, "landmark")} changed` : "Nothing is changed yet";
    control("save").disabled = control("discard").disabled = !corrections.count;
    control("undo").disabled = corrections.states.length < 2;
    control("unkept").hidden = corrections.isKept;
    drawShapes();
    listCorrections();
    refreshHalf();
  }

  function choose(id) {
    const number = Math.max(0, REVIEW.subjects.findIndex((other) => other.id === id));
    [subject, half, pointed] = [REVIEW.subjects[number], {}, {}];
    shape = shapeOfSubject(subject);
    const { note, probability, runnerUp, leftOut, doubts } = subject;
    control("subject").value = number;
    control("name").replaceChildren(subject.id, " ", made("small", { className: "alert" }, leftOut ? "left out" : doubts.join(", ")));
    const chances = probability == null ? "" : `Its pose has probability ${probability.toFixed(2)}${runnerUp ? `, and the runner-up ${runnerUp.probability.toFixed(2)}` : ""}. `;
    const noRival = REVIEW.takesPins && probability != null && !runnerUp ? "No runner-up is on offer, so click pairs to change the pose. " : "";
    control("words").textContent = chances + noRival + (note && `Note: ${note}.`);
    input.look(SOLID ? mean.pose : { ...input.pose, zoom: 1, shift: [0, 0] });
    refresh();
  }

  function listSubjects() {
    const groups = { "In doubt": [], "Left out": [], "Not in doubt, worst first": [] };
    const sought = control("search").value.trim().toLowerCase();
    REVIEW.subjects.forEach(({ id, doubts, leftOut }, number) =>
      id.toLowerCase().includes(sought) && Object.values(groups)[doubts.length ? 0 : leftOut ? 1 : 2].push(new Option(id, number)));
    control("subject").replaceChildren(...Object.entries(groups).filter(([, options]) => options.length)
      .map(([label, options]) => made("optgroup", { label: `${label} (${options.length})` }, ...options)));
    const listed = [...control("subject").options].map(({ value }) => REVIEW.subjects[value]);
    choose((listed.includes(subject) ? subject : (listed[0] ?? subject)).id);
  }

  // The subject whose change is undone comes into view.
  function undo() {
    if (half.point !== undefined || half.at) return dropHalf();
    const { id } = corrections.state;
    corrections.undo();
    if (id !== undefined && id !== subject.id) choose(id);
  }

  function save() {
    const href = URL.createObjectURL(new Blob([corrections.file], { type: "application/json" }));
    made("a", { href, download: "corrections.json" }).click();
    control("saved").hidden = false;
  }

  const on = (name, event, handler) => control(name).addEventListener(event, handler);
  for (const name of ["runner-up", "flip", "leave", "keep"]) {
    on(name, "click", () => {
      const [, isPressed, change, back] = toggles()[name];
      corrections.correct(subject.id, isPressed ? back : change);
    });
  }
  on("subject", "change", ({ target }) => choose(REVIEW.subjects[target.value].id));
  on("search", "input", listSubjects);
  on("next", "click", () => {
    const { options, selectedIndex } = control("subject");
    if (options.length) choose(REVIEW.subjects[options[(selectedIndex + 1) % options.length].value].id);
  });
  on("naming", "submit", (event) => {
    event.preventDefault();
    const [name, { point }] = [control("landmark").value.trim(), half];
    if (!name) return control("landmark").focus();
    [half, control("landmark").value] = [{}, ""];
    control("mean").focus();
    corrections.name(name, point);
  });
  on("colours", "change", refresh);
  on("reset", "click", () => [mean.reset(), input.reset()]);
  on("undo", "click", undo);
  on("discard", "click", () => corrections.discard());
  on("save", "click", save);
  element("review").addEventListener("keydown", (event) => {
    if (event.key === "Escape") dropHalf();
    if (event.key !== "z" || !(event.ctrlKey || event.metaKey) || event.target.matches("input:not([type=checkbox])")) return;
    event.preventDefault();
    undo();
  });
  element("subject-review").addEventListener("click", () => {
    control("search").value = "";
    listSubjects();
    choose(element("subject-name").textContent);
    element("review").scrollIntoView();
    control("subject").focus({ preventScroll: true });
  });
  if (!SOLID) camera.followers.push(() => [mean.redraw(), input.redraw()]);
  control("runner-up").hidden = !REVIEW.takesPins;
  fill("review-object", ["all objects", ...REVIEW.objects], 0, refresh);
  listSubjects();
  return { mean, input };
})();
