// A demo page's requests wait their turn, so that no click is dropped and no write is cut off.

import { $, $$, on, onSwap } from "../js/dom.js";

on("htmx:config:request", ({ detail: { ctx } }) => (ctx.outcomeSeen = $("#outcome")));

on("htmx:before:request", (event) => {
  const { request, sourceElement } = event.detail.ctx;
  request.headers["HX-Current-URL"] = location.href; // The list may have moved on meanwhile.
  const searched = new URL(request.action, location).searchParams.get("search");
  if (sourceElement.id === "search" && searched !== sourceElement.value) event.preventDefault();
});

// An outcome that came after the next click has not been read yet, so it stays above the next.
onSwap("before", (request, { detail: { tasks } }) => {
  if (request.outcomeSeen === $("#outcome")) return;
  const heading = tasks.find(({ target }) => target.id === "outcome")?.fragment.querySelector("h2");
  heading?.after(...$$("#outcome > :not(h2)"));
});

// Typing has searched already. Enter would load the page anew, and empty its forms.
on("submit", (event) => {
  if (event.target.id !== "find") return;
  event.preventDefault();
  $("#search").dispatchEvent(new Event("input"));
});
