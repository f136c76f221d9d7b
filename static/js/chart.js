// The arrow keys read a chart's points, as the pointer does.

import { $, $$, on, onSwap } from "./dom.js";

const STEPS = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };

let current = Infinity;

function showPoint(step = 0) {
  const dots = $$(".dot");
  if (document.activeElement.id !== "chart") return;
  current = Math.max(0, Math.min(Math.min(current, dots.length - 1) + step, dots.length - 1));
  dots.forEach((dot, index) => dot.classList.toggle("current", index === current));
  const [reading, text] = [$("#chart-reading"), $(".dot.current text").textContent];
  if (reading.textContent !== text) reading.textContent = text;
}

on("focusin", () => showPoint());
onSwap("after", () => showPoint());

on("keydown", (event) => {
  if (event.target.id !== "chart" || !(event.key in STEPS) || event.altKey || event.metaKey) return;
  event.preventDefault();
  showPoint(STEPS[event.key]);
});
