// The keyboard shortcut, double clicks, slow forms and copying.

import { $, $$, on } from "./dom.js";

on("keydown", (event) => {
  const shortcut = event.key === "/" && !event.ctrlKey && !event.metaKey;
  if (!shortcut || event.target.matches("input") || !$("#search")) return;
  event.preventDefault();
  $("#search").focus();
  $("#search").select();
});

// By the second half of a double click, the first may have brought another row under the pointer.
function ignoreRepeat(event) {
  if (event.detail < 2 || !event.target.closest("main :is(a, form button)")) return;
  event.preventDefault();
  event.stopPropagation();
}

on("mousedown", ignoreRepeat, { capture: true }); // Or it would take the focus.
on("click", ignoreRepeat, { capture: true });

// The form of dates would put its empty fields in the address.
on("htmx:config:request", ({ detail: { ctx } }) => {
  if (ctx.sourceElement.id !== "range") return;
  for (const name of ["first", "last", "step"]) if (!ctx.request.body.get(name)) ctx.request.body.delete(name);
});

// A slow form that loads a whole page names the element that is shown in the meantime.
const noticeOf = (form) => document.getElementById(form.dataset.shows);
on("submit", ({ target }) => noticeOf(target)?.removeAttribute("hidden"));
addEventListener("pageshow", () => $$("[data-shows]").forEach((form) => (noticeOf(form).hidden = true)));

on("click", async (event) => {
  const button = event.target.closest("button[data-copy]");
  if (!button) return;
  await navigator.clipboard.writeText(JSON.parse(button.dataset.copy));
  button.classList.add("copied");
  setTimeout(() => button.classList.remove("copied"), 1500);
});
