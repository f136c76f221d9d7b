// No answer from the server may take away what was typed.
// An answer replaces only the forms that it speaks for, so this is about those.

import { $, $$, on, onSwap } from "../js/dom.js";

const typedAt = new Map(); // By the id of the input.
const valueOf = (input) => (input.type === "checkbox" ? "checked" : "value");

on("input", ({ target }) => typedAt.set(target.id, Date.now()));

on("htmx:config:request", (event) => {
  const { request, sourceElement } = event.detail.ctx;
  request.headers["X-Today"] = today();
  const opensEditor = "opensEditor" in sourceElement.dataset;
  if (opensEditor && isUnsaved("#edit") && !confirm("Discard the changes that you have typed?")) {
    event.preventDefault();
  }
});

addEventListener("beforeunload", (event) => {
  if (isUnsaved("#edit") || isUnsaved("#create")) event.preventDefault();
});

// The visitor's own date, as YYYY-MM-DD.
function today() {
  const now = new Date();
  return new Date(now - now.getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
}

function isUnsaved(form) {
  const isChanged = (input) =>
    input.type === "checkbox"
      ? input.checked !== input.defaultChecked
      : input.value !== input.defaultValue;
  return Boolean($(`${form}[data-unsaved]`)) || $$(`${form} input`).some(isChanged);
}

onSwap("before", (request, { detail: { tasks } }) => {
  const isTypedSince = (id) => typedAt.get(id) > request.askedAt;
  const stillTyping = [...typedAt.keys()].some(isTypedSince);

  for (const { target, fragment, swapSpec } of tasks) {
    if (stillTyping) fragment.querySelector("[autofocus]")?.removeAttribute("autofocus");
    if (!target.matches("#create, #editor")) continue;

    const inputs = [...target.querySelectorAll(".field input")];
    const typedSince = inputs.filter((input) => isTypedSince(input.id));
    if (request.response.status < 400) {
      if (!typedSince.length) continue;
      swapSpec.style = "none"; // Rather than clear or close the form.
      typedSince[0].form.dataset.unsaved = "";
      target.querySelector(".typed-since").hidden = false;
      continue;
    }
    // The refused form comes back with its errors, as it was sent, and without its password.
    for (const input of [...typedSince, ...inputs.filter(({ type }) => type === "password")]) {
      fragment.getElementById(input.id)[valueOf(input)] = input[valueOf(input)];
    }
  }
});

on("click", (event) => {
  if (event.target.id !== "cancel") return;
  event.preventDefault();
  $("#editor").hidden = true;
  $("#editor").replaceChildren();
  (document.getElementById(event.target.dataset.opener) ?? $("#stored")).focus();
});
