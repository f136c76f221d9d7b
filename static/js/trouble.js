// After a failure the page stays as it is, with whatever was typed, and a banner says why.
// Each sort of request has a problem of its own, which only the right success clears.

import { $, isPoll, on } from "./dom.js";
import { setOffline } from "./polling.js";

const SIGNED_OUT = "You are signed out, or no longer have access. Reload the page to sign in.";
const CLICK_MS = 4000; // How long a failed click is reported, once the server answers again.

const CONSEQUENCES = {
  change: "Your last change may not have been saved.",
  poll: "These figures may be out of date. Still trying…",
  click: "Your last click did not go through.",
  traffic: "Simulated traffic did not go through.",
};

const problems = new Map();

function sortOf(request) {
  if (isPoll(request)) return "poll";
  if (request.sourceElement.id === "traffic") return "traffic";
  return request.request.method === "GET" ? "click" : "change";
}

function show() {
  const sorts = Object.keys(CONSEQUENCES).filter((sort) => problems.has(sort));
  const cause = (problems.get("poll") ?? problems.get(sorts[0]))?.cause;
  const text = [cause, ...sorts.map((sort) => CONSEQUENCES[sort])].join(" ").trim();
  if ($("#trouble").textContent !== text) $("#trouble").textContent = text;
  $("#dismiss").hidden = sorts.every((sort) => sort === "poll");
  if ($("#live")) setOffline(problems.has("poll"));
}

function failed(request, cause) {
  problems.set(sortOf(request), { cause, time: Date.now() });
  show();
}

function succeeded(request) {
  // A request that was already waiting its turn is no second try at the one that failed.
  if (!(problems.get(sortOf(request))?.time > request.askedAt)) problems.delete(sortOf(request));
  for (const sort of ["click", "traffic"]) {
    if (Date.now() - problems.get(sort)?.time > CLICK_MS) problems.delete(sort);
  }
  show();
}

function causeOf({ raw, status }, page) {
  const explained = page.querySelector("#problem")?.textContent;
  if (explained) return explained;
  const turnedAway = raw.type === "opaqueredirect" || raw.redirected || [401, 403].includes(status);
  return turnedAway ? SIGNED_OUT : `The server gave an unexpected answer (${status}).`;
}

on("htmx:config:request", ({ detail: { ctx } }) => {
  ctx.askedAt = Date.now();
  // None of our GETs redirects. One that is sent to another site's sign-in would only fail.
  if (ctx.request.method === "GET") ctx.request.redirect = "manual";
});

on("htmx:error", ({ detail: { ctx } }) => ctx && failed(ctx, "The server cannot be reached."));

on("htmx:after:request", (event) => {
  const { ctx } = event.detail;
  const page = new DOMParser().parseFromString(ctx.text, "text/html");
  // Whatever is fit to show, a refused form included, comes with the status line.
  if (ctx.response.status === 204 || page.querySelector("#status")) return succeeded(ctx);
  event.preventDefault();
  failed(ctx, causeOf(ctx.response, page));
});

$("#dismiss").addEventListener("click", () => {
  for (const sort of problems.keys()) if (sort !== "poll") problems.delete(sort);
  show();
});
