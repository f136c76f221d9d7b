// After a failure the page stays as it is, with whatever was typed, and a banner says why.
// Each sort of request has a problem of its own, which only the right success clears.

import { $, isPoll, on } from "./dom.js";
import { setConnection } from "./polling.js";
import { stopTraffic } from "./traffic.js";

const SIGNED_OUT = "You are signed out, or no longer have access. Reload the page to sign in.";
const GONE = "What this page shows no longer exists. It may have been purged.";
const CLICK_MS = 4000; // How long a failed click is reported, once the server answers again.

const CONSEQUENCES = {
  change: "Your last change may not have been saved.",
  poll: "These figures may be out of date. Still trying…",
  refusedPoll: "This page has stopped updating.",
  click: "Your last click did not go through.",
  traffic: "Simulated traffic did not go through.",
};

// The problems that polls have, and what the Live button says during each.
const CONNECTIONS = { poll: "Offline", refusedPoll: "Stopped" };

const problems = new Map();

function sortOf(request) {
  if (isPoll(request)) return "poll";
  if (request.sourceElement.id === "traffic") return "traffic";
  return request.request.method === "GET" ? "click" : "change";
}

function show() {
  const sorts = Object.keys(CONSEQUENCES).filter((sort) => problems.has(sort));
  const pollSort = sorts.find((sort) => sort in CONNECTIONS);
  const cause = problems.get(pollSort ?? sorts[0])?.cause;
  const text = [cause, ...sorts.map((sort) => CONSEQUENCES[sort])].join(" ").trim();
  if ($("#trouble").textContent !== text) $("#trouble").textContent = text;
  $("#dismiss").hidden = sorts.every((sort) => sort === pollSort);
  if ($("#live")) setConnection(CONNECTIONS[pollSort] ?? "Live");
}

// A refusal would only be repeated, and each one can add a message to the host's session.
const isRefusal = ({ status }) => status < 500 && ![408, 429].includes(status);

function failed(request, cause, refused = false) {
  const sort = sortOf(request);
  if (sort === "poll") for (const each in CONNECTIONS) problems.delete(each);
  if (sort === "traffic" && refused) stopTraffic();
  problems.set(sort === "poll" && refused ? "refusedPoll" : sort, { cause, time: Date.now() });
  show();
}

function succeeded(request) {
  // A request that was already waiting its turn is no second try at the one that failed.
  if (!(problems.get(sortOf(request))?.time > request.askedAt)) problems.delete(sortOf(request));
  problems.delete("refusedPoll");
  for (const sort of ["click", "traffic"]) {
    if (Date.now() - problems.get(sort)?.time > CLICK_MS) problems.delete(sort);
  }
  show();
}

function causeOf(request, page) {
  const { raw, status } = request.response;
  const explained = page.querySelector("#problem")?.textContent;
  if (explained) return isPoll(request) && status === 404 ? GONE : explained;
  const turnedAway = raw.type === "opaqueredirect" || raw.redirected || [401, 403].includes(status);
  return turnedAway ? SIGNED_OUT : `The server gave an unexpected answer (${status}).`;
}

on("htmx:config:request", ({ detail: { ctx } }) => {
  ctx.askedAt = Date.now();
  // Only a change is ever redirected by us. Following another to some sign-in page would only fail.
  if (sortOf(ctx) !== "change") ctx.request.redirect = "manual";
});

on("htmx:error", ({ detail: { ctx } }) => ctx && failed(ctx, "The server cannot be reached."));

on("htmx:after:request", (event) => {
  const { ctx } = event.detail;
  const page = new DOMParser().parseFromString(ctx.text, "text/html");
  // Whatever is fit to show, a refused form included, comes with the status line.
  if (ctx.response.status === 204 || page.querySelector("#status")) return succeeded(ctx);
  event.preventDefault();
  failed(ctx, causeOf(ctx, page), isRefusal(ctx.response));
});

$("#dismiss").addEventListener("click", () => {
  for (const sort of problems.keys()) if (!(sort in CONNECTIONS)) problems.delete(sort);
  show();
});
