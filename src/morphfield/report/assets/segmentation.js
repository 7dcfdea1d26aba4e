// Draws the chosen slice of each stack in view, with its contours and the letters of its sides.
"use strict";

const SIDE = 720;
const sheet = Object.assign(document.createElement("canvas"), { width: SIDE, height: SIDE });
const showsContours = document.getElementById("contours");
const inView = new Set();

function drawSlice(stack) {
  const [strip, view] = stack.querySelectorAll("img");
  if (!strip.complete) return strip.addEventListener("load", () => drawSlice(stack));
  const [slider, pen, pixels] = [stack.querySelector("input"), sheet.getContext("2d"), strip.naturalHeight];
  const number = slider ? slider.valueAsNumber : 0;
  pen.imageSmoothingQuality = "high";
  pen.drawImage(strip, number * pixels, 0, pixels, pixels, 0, 0, SIDE, SIDE);
  for (const [object, ...line] of showsContours.checked ? JSON.parse(stack.dataset.contours)[number] : []) {
    Object.assign(pen, { strokeStyle: DRAWING.colours[object % DRAWING.colours.length], lineWidth: 3, lineJoin: "round" });
    pen.beginPath();
    for (let k = 0; k < line.length; k += 2) pen.lineTo((line[k] * SIDE) / DRAWING.units, (line[k + 1] * SIDE) / DRAWING.units);
    pen.closePath();
    pen.stroke();
  }
  if (slider) {
    Object.assign(pen, { font: "26px sans-serif", fillStyle: "white", strokeStyle: "black", lineWidth: 4, textBaseline: "middle" });
    const write = (text, x, y, textAlign) => {
      pen.textAlign = textAlign;
      pen.strokeText(text, x * SIDE, y * SIDE);
      pen.fillText(text, x * SIDE, y * SIDE);
    };
    const sides = [[0.035, 0.5], [0.965, 0.5], [0.5, 0.035], [0.5, 0.965]];
    stack.dataset.letters.split(" ").forEach((letter, k) => write(letter, ...sides[k], "center"));
    write(`${stack.dataset.name} = ${stack.dataset.places.split(" ")[number]}`.trim(), 0.015, 0.965, "left");
  }
  view.src = sheet.toDataURL("image/jpeg", 0.92);
}

const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      inView[isIntersecting ? "add" : "delete"](target);
      if (isIntersecting) drawSlice(target);
    }
  },
  { rootMargin: "600px" },
);
showsContours.addEventListener("change", () => inView.forEach(drawSlice));

for (const stack of document.querySelectorAll(".stack")) {
  watcher.observe(stack);
  const slider = stack.querySelector("input");
  if (!slider) continue;
  slider.addEventListener("input", () => drawSlice(stack));
  stack.addEventListener("click", () => slider.focus({ preventScroll: true }));
  // Only a view that was clicked takes the wheel, so that the page still scrolls.
  stack.addEventListener("wheel", (event) => {
    if (document.activeElement !== slider) return;
    event.preventDefault();
    slider.valueAsNumber += Math.sign(event.deltaY);
    drawSlice(stack);
  });
}
