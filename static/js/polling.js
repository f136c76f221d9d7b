// The next poll is timed from the end of the last, and slows while nothing changes.

import { $, isPoll, on, onSwap } from "./dom.js";

const ROWS_A_SECOND = 500; // A search reads all that it scanned again, so it waits longer.

const live = $("#live");
let paused = false;
let connection = "Live"; // Or "Offline", which keeps polling, or "Stopped", which does not.
let activity = $("#status")?.dataset.activity;
let lastChange = Date.now();
let timer;

function schedule() {
  const quiet = Date.now() - lastChange;
  const seconds = quiet < 60_000 ? 1 : quiet < 300_000 ? 3 : 8;
  const scanned = $("[data-scanned]").dataset.scanned;
  clearTimeout(timer);
  timer = setTimeout(poll, 1000 * Math.max(seconds, scanned / ROWS_A_SECOND));
}

async function poll() {
  if (paused || connection === "Stopped" || document.hidden) return;
  await htmx.ajax("GET", $("#status").dataset.poll, { source: live });
  schedule();
}

// The server allows a long scan more time than a poll usually waits for.
on("htmx:config:request", ({ detail: { ctx } }) => {
  if (isPoll(ctx) && $("[data-scanned]").dataset.scanned > 10 * ROWS_A_SECOND) ctx.request.timeout = "60s";
});

export function wake() {
  lastChange = Date.now();
  clearTimeout(timer);
  poll();
}

export function setConnection(value) {
  connection = value;
  const state = paused ? "Paused" : connection;
  live.textContent = state;
  live.dataset.state = state.toLowerCase();
  live.title = paused || connection === "Stopped" ? "Resume updates" : "Pause updates";
}

if (live) {
  live.addEventListener("click", () => {
    const isStopped = connection === "Stopped";
    paused = !paused && !isStopped;
    setConnection(isStopped ? "Live" : connection);
    wake();
  });
  on("visibilitychange", wake);
  onSwap("after", (request) => {
    // A chart that has only moved on with the clock is no reason to poll faster.
    if (!isPoll(request) || activity !== $("#status").dataset.activity) lastChange = Date.now();
    activity = $("#status").dataset.activity;
    if (!isPoll(request)) schedule();
  });
  schedule();
}

// The oldest shard ages between polls.

let agedAt = Date.now();
onSwap("after", () => (agedAt = Date.now()));

setInterval(() => {
  const age = $("[data-age]");
  if (!age || paused) return;
  const seconds = Number(age.dataset.age) + Math.floor((Date.now() - agedAt) / 1000);
  age.textContent = `${seconds.toLocaleString("en")} s`;
}, 1000);
