// The corrections made in a review: what they are, how they are undone and kept, and the file that they become.
"use strict";

const MOST_UNDONE = 100;

// A subject's correction is { use, mirrored, pose, pins }, as in corrections.json. Only changes to the study are held.
class Corrections {
  constructor(review, onChange) {
    Object.assign(this, { review, onChange, key: `morphfield review ${review.study} ${review.updates}`, isKept: true });
    this.stored = new Map(review.subjects.map(({ id, stored }) => [id, stored]));
    this.load();
    // The same report may be open twice.
    window.addEventListener("storage", ({ key }) => key === this.key && [this.load(), onChange()]);
  }

  // Each state is { subjects: [[id, correction]], landmarks: [[name, point]] }, with the `id` whose change led to it.
  load() {
    this.states = [{ subjects: [], landmarks: [] }];
    try {
      const states = JSON.parse(localStorage.getItem(this.key));
      const fits = ({ subjects, landmarks }) => subjects.every(([id]) => this.stored.has(id)) && landmarks.every(([, point]) => MEAN[point]);
      if (states?.length && states.every(fits)) this.states = states;
    } catch (error) {
      this.isKept = error instanceof SyntaxError || error instanceof TypeError;
    }
  }

  keep() {
    try {
      localStorage.setItem(this.key, JSON.stringify(this.states));
      this.isKept = true;
    } catch {
      this.isKept = false;
    }
    this.onChange();
  }

  get state() { return this.states.at(-1); }
  get count() { return this.state.subjects.length + this.state.landmarks.length; }
  get landmarks() { return new Map([...this.review.landmarks, ...this.state.landmarks]); }
  of(id) { return new Map(this.state.subjects).get(id) ?? this.stored.get(id); }

  push(change) {
    this.states = [...this.states.slice(-MOST_UNDONE), { ...this.state, id: undefined, ...change }];
    this.keep();
  }

  undo() {
    if (this.states.length > 1) this.states.pop();
    this.keep();
  }

  discard() { this.push({ subjects: [], landmarks: [] }); }

  correct(id, change) {
    const correction = { ...this.of(id), ...change };
    const others = this.state.subjects.filter(([other]) => other !== id);
    this.push({ id, subjects: Object.keys(this.entry(id, correction)).length ? [...others, [id, correction]] : others });
  }

  // With no point, the name is taken back.
  name(name, point) {
    const others = this.state.landmarks.filter(([other]) => other !== name);
    this.push({ landmarks: point === undefined ? others : [...others, [name, point]] });
  }

  // Hand, pose and pins replace the study's together, and an empty list of pins alone takes them back.
  entry(id, correction) {
    const stored = this.stored.get(id);
    const match = ({ mirrored, pose, pins = [] }) => ({ mirrored, pose, pins });
    const isMatchedAnew = JSON.stringify(match(correction)) !== JSON.stringify(match(stored));
    return { ...(correction.use !== stored.use && { use: correction.use }), ...(isMatchedAnew && match(correction)) };
  }

  get file() {
    const subjects = Object.fromEntries(this.state.subjects.map(([id, correction]) => [id, this.entry(id, correction)]));
    return JSON.stringify({ study: this.review.study, subjects, landmarks: Object.fromEntries(this.state.landmarks) }, null, 2) + "\n";
  }
}
