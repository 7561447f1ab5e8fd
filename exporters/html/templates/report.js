"use strict";

function zoomOnClick(graph) {
  const boxes = [...graph.children].map((element) => ({
    element,
    left: parseFloat(element.style.left),
    width: parseFloat(element.style.width),
  }));
  for (const chosen of boxes) {
    chosen.element.addEventListener("click", () => {
      for (const { element, left, width } of boxes) {
        const from = Math.max(left, chosen.left);
        const overlap = Math.min(left + width, chosen.left + chosen.width) - from;
        element.hidden = overlap < 0.01;
        element.style.left = `${(100 * (from - chosen.left)) / chosen.width}%`;
        element.style.width = `${(100 * Math.max(overlap, 0)) / chosen.width}%`;
      }
    });
  }
}

function tellOnHover(plot) {
  const points = JSON.parse(plot.dataset.hover);
  const cursor = plot.appendChild(document.createElement("div"));
  const label = plot.appendChild(document.createElement("div"));
  cursor.className = "cursor";
  label.className = "told";
  plot.addEventListener("pointermove", (event) => {
    const frame = plot.getBoundingClientRect();
    const x = (event.clientX - frame.left) / frame.width;
    const [at, text] = points.reduce((a, b) => (Math.abs(b[0] - x) <= Math.abs(a[0] - x) ? b : a));
    cursor.style.left = label.style.left = `${100 * at}%`;
    label.style.transform = `translateX(${-100 * at}%)`;
    label.textContent = text;
  });
}

document.querySelectorAll(".flame").forEach(zoomOnClick);
document.querySelectorAll(".plot[data-hover]").forEach(tellOnHover);
