// An update flashes whatever has a new value, and leaves the reader where they were.

import { $, $$, isPoll, on, onSwap } from "./dom.js";

const AIM_MS = 2000;

let before;
let aimedAt = 0;

on("pointermove", (event) => (aimedAt = event.target.closest?.("[data-steady]") ? Date.now() : 0));

onSwap("before", (request, event) => {
  // Rows with buttons must not move while the pointer is on its way to one. The next poll retries.
  if (isPoll(request) && Date.now() - aimedAt < AIM_MS) return event.preventDefault();
  before = {
    values: new Map($$("[data-value]").map((element) => [element.id, element.dataset.value])),
    focused: document.activeElement,
    scrolled: scrollY,
    navigating: !isPoll(request) && request.request.method === "GET",
  };
});

onSwap("after", (request) => {
  for (const element of $$("[data-value]")) {
    const old = before.values.get(element.id);
    if (old === element.dataset.value || (old === undefined && before.navigating)) continue;
    element.animate([{ backgroundColor: "var(--flash)", offset: 0 }], 1200);
  }
  // Rows leave the page for a moment while they are reordered, and a shorter page scrolls up.
  if (isPoll(request)) scrollTo(scrollX, before.scrolled);
  const { anchor } = request.request;
  if (anchor) return $(`#${anchor}`).focus({ preventScroll: true });
  if (document.activeElement === document.body) before.focused.focus({ preventScroll: true });
});

// A click that leads to other dates, or keeps the old ones, also discards those that were typed.

onSwap("after", (request) => {
  if (!isPoll(request) && request.sourceElement.id !== "search") $("#range")?.reset();
});

// The search box can come to hold text that the list was not filtered by: its request may fail or
// be overtaken by a click, and a browser restores it on Back. So every other answer checks.

function applySearch() {
  const box = $("#search");
  const applied = box?.defaultValue.replace(/[\r\n]/g, ""); // A box cannot hold a line break.
  if (box && box.value !== applied) box.dispatchEvent(new Event("input"));
}

on("htmx:finally:request", ({ detail: { ctx } }) => {
  if (ctx.sourceElement.id !== "search" && ctx.status === "swapped") applySearch();
});
addEventListener("pageshow", () => setTimeout(applySearch));

// htmx answers Back by reloading the page. A second Back can come before the new page's scripts
// have run, and then only the address changes.

for (const { name } of performance.getEntriesByType("navigation")) {
  const served = new URL(name);
  if (served.pathname + served.search !== location.pathname + location.search) location.reload();
}
