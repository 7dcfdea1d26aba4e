// A button on each figure, which saves its title, all its panels and their captions as one picture.
"use strict";

const TITLE_HEIGHT = 32;

// A figure with no heading of its own gets its name above it, when it is saved or printed.
const headingOf = (figure) => (figure.querySelector("h3") ? "" : figure.dataset.figure.replace(/^./, (letter) => letter.toUpperCase()));
window.addEventListener("beforeprint", () => document.querySelectorAll("[data-figure]").forEach((figure) => (figure.dataset.heading = headingOf(figure))));

// The figure is laid out no wider than a sheet of paper, so that its type can be read at that size.
async function pictureOf(figure) {
  figure.classList.add("being-saved");
  try {
    for (const chart of figure.querySelectorAll(".plot")) if (figures.has(chart)) await drawNow(chart);
    return await pictureAsLaidOut(figure);
  } finally {
    figure.classList.remove("being-saved");
  }
}

async function pictureAsLaidOut(figure) {
  const box = figure.getBoundingClientRect();
  const name = headingOf(figure);
  const band = name ? TITLE_HEIGHT : 0;
  const zoom = Math.min(3, 16000 / (box.height + band));
  const sheet = Object.assign(document.createElement("canvas"), { width: zoom * box.width, height: zoom * (box.height + band) });
  const pen = sheet.getContext("2d");
  pen.setTransform(zoom, 0, 0, zoom, -zoom * box.x, zoom * (band - box.y));
  pen.fillStyle = "white";
  pen.fillRect(box.x, box.y - band, box.width, box.height + band);
  Object.assign(pen, { font: "600 18px system-ui, sans-serif", fillStyle: "#1d2733", textBaseline: "middle" });
  if (name) pen.fillText(name, box.x, box.y - band / 2, box.width);
  const panels = [...figure.querySelectorAll(".plot, canvas, img")].filter((each) => each.clientWidth && !each.parentElement.closest(".plot"));
  const places = panels.map((panel) => panel.getBoundingClientRect());
  writeText(figure, pen);
  for (const [k, panel] of panels.entries()) {
    const { x, y, width, height } = places[k];
    let image = panel;
    if (panel.matches(".plot")) {
      image = Object.assign(new Image(), { src: await Plotly.toImage(panel, { width, height, scale: zoom }) });
      await image.decode();
    } else if (panel.matches("canvas:not(.key canvas, .marked)")) {
      paint(panel, (image = document.createElement("canvas")), (zoom * width) / WIDTH);
    }
    pen.drawImage(image, x, y, width, height);
  }
  return sheet;
}

// Word by word, where the page has laid each out.
function writeText(figure, pen) {
  const [walker, range] = [document.createTreeWalker(figure, NodeFilter.SHOW_TEXT), new Range()];
  for (let node; (node = walker.nextNode()); ) {
    if (node.parentElement.closest(".plot, .controls")) continue;
    const style = getComputedStyle(node.parentElement);
    Object.assign(pen, { font: `${style.fontWeight} ${style.fontSize} ${style.fontFamily}`, fillStyle: style.color, textBaseline: "middle" });
    for (const word of node.data.matchAll(/\S+/g)) {
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      const [place] = range.getClientRects();
      if (place) pen.fillText(word[0], place.x, place.y + place.height / 2);
    }
  }
}

for (const figure of document.querySelectorAll("[data-figure]")) {
  const button = Object.assign(document.createElement("button"), { textContent: "Save this figure", className: "save" });
  button.addEventListener("click", async () => {
    const href = (await pictureOf(figure)).toDataURL();
    Object.assign(document.createElement("a"), { href, download: `${figure.dataset.figure}.png` }).click();
  });
  figure.after(button);
}

// After Back, a browser would put old choices into the controls of a freshly drawn page.
for (const control of document.querySelectorAll("select, input")) control.autocomplete = "off";
