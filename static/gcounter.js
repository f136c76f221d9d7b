// What htmx's attributes cannot say under a strict Content-Security-Policy.
// Every page works without this file; it only stops being live.
"use strict";

const $ = (selector) => document.querySelector(selector);
const $$ = (selector) => [...document.querySelectorAll(selector)];
const on = (type, listener) => document.addEventListener(type, listener);

// Polling. The next poll is timed from the end of the last, and slows while nothing changes.

const live = $("#live");
let paused = false;
let unreachable = false;
let lastChange = Date.now();
let timer;

function schedule() {
  const quiet = Date.now() - lastChange;
  clearTimeout(timer);
  timer = setTimeout(poll, quiet < 60_000 ? 1000 : quiet < 300_000 ? 3000 : 8000);
}

async function poll() {
  if (paused || document.hidden) return;
  await htmx.ajax("GET", $("#status").dataset.poll, { source: live });
  schedule();
}

function wake() {
  lastChange = Date.now();
  clearTimeout(timer);
  poll();
}

function showState() {
  const state = paused ? "Paused" : unreachable ? "Offline" : "Live";
  live.textContent = state;
  live.dataset.state = state.toLowerCase();
  live.title = paused ? "Resume updates" : "Pause updates";
}

if (live) {
  live.addEventListener("click", () => {
    paused = !paused;
    showState();
    wake();
  });
  on("visibilitychange", wake);
  schedule();
}

// Failures. The page stays as it is, with whatever was typed, and a banner says what went wrong.

function report(source, problem) {
  if (source === live) {
    if (!problem && !unreachable) return;
    unreachable = Boolean(problem);
    showState();
    problem &&= `${problem} These figures may be out of date. Still trying…`;
  }
  if ($("#trouble").textContent !== problem) $("#trouble").textContent = problem;
}

on("htmx:error", (event) => report(event.target, "The server cannot be reached."));

on("htmx:after:request", (event) => {
  const { response, text } = event.detail.ctx;
  const page = new DOMParser().parseFromString(text, "text/html");
  // Whatever is fit to show, a refused form included, comes with the status line.
  if (response.status === 204 || page.querySelector("#status")) return report(event.target, "");
  event.preventDefault();
  const cause = page.querySelector("#problem")?.textContent;
  report(event.target, cause ?? `The server gave an unexpected answer (${response.status}).`);
});

// Updates. Whatever has a new value flashes, and the focus stays where it was.

let before;

on("htmx:before:swap", ({ detail: { ctx } }) => {
  if (ctx.response.status === 204) return;
  // A form that outlives the swap must not claim the focus again for an old error.
  for (const input of $$("input[autofocus]")) input.autofocus = false;
  before = {
    values: new Map($$("[data-value]").map((element) => [element.id, element.dataset.value])),
    focused: document.activeElement,
    navigating: ctx.sourceElement !== live && ctx.request.method === "GET",
  };
});

on("htmx:after:swap", ({ detail: { ctx } }) => {
  if (ctx.response.status === 204) return;
  lastChange = agedAt = Date.now();
  for (const element of $$("[data-value]")) {
    const old = before.values.get(element.id);
    if (old === element.dataset.value || (old === undefined && before.navigating)) continue;
    element.animate([{ backgroundColor: "var(--flash)", offset: 0 }], 1200);
  }
  if (document.activeElement === document.body) before.focused.focus({ preventScroll: true });
});

// The oldest shard ages between polls.

let agedAt = Date.now();

setInterval(() => {
  const age = $("[data-age]");
  if (!age || paused) return;
  const seconds = Number(age.dataset.age) + Math.floor((Date.now() - agedAt) / 1000);
  age.textContent = `${seconds.toLocaleString("en")} s`;
}, 1000);

// Simulated traffic: a burst a second, for a minute, from whichever page this tab is on.

const traffic = $("#traffic");
let burstTimer;

async function burst() {
  const running = Date.now() < Number(sessionStorage.gcounterTrafficUntil);
  traffic.firstElementChild.ariaPressed = running;
  if (!running) return;
  lastChange = Date.now();
  await htmx.ajax("POST", traffic.action, { source: traffic });
  clearTimeout(burstTimer);
  burstTimer = setTimeout(burst, 1000);
}

if (traffic) {
  traffic.addEventListener("submit", (event) => {
    event.preventDefault();
    const running = traffic.firstElementChild.ariaPressed === "true";
    sessionStorage.gcounterTrafficUntil = running ? 0 : Date.now() + 60_000;
    burst();
    wake();
  });
  burst();
}

// Keyboard and mouse.

on("keydown", (event) => {
  const shortcut = event.key === "/" && !event.ctrlKey && !event.metaKey;
  if (!shortcut || event.target.matches("input") || !$("#search")) return;
  event.preventDefault();
  $("#search").focus();
  $("#search").select();
});

on("click", async (event) => {
  const button = event.target.closest("button");
  // The second half of a double click would land on the next form, or the next row's Delete.
  if (event.detail > 1 && button?.form && button.form !== traffic) event.preventDefault();
  if (!button?.dataset.copy) return;
  await navigator.clipboard.writeText(JSON.parse(button.dataset.copy));
  button.classList.add("copied");
  setTimeout(() => button.classList.remove("copied"), 1500);
});
