// No answer from the server may take away what was typed.

import { $, $$, on, onSwap } from "./dom.js";

let lastTyping;

on("input", (event) => {
  if (event.isTrusted) lastTyping = { form: event.target.form };
});

on("htmx:config:request", (event) => {
  const { ctx } = event.detail;
  ctx.lastTyping = lastTyping;
  const opensEditor = "opensEditor" in ctx.sourceElement.dataset;
  if (opensEditor && hasUnsavedEdit() && !confirm("Discard the changes that you have typed?")) {
    event.preventDefault();
  }
});

function hasUnsavedEdit() {
  const isChanged = (input) =>
    input.type === "checkbox"
      ? input.checked !== input.defaultChecked
      : input.value !== input.defaultValue;
  return Boolean($("#edit[data-refused]")) || $$("#edit input").some(isChanged);
}

onSwap("before", (request, { detail: { tasks } }) => {
  // A form that outlives the swap must not claim the focus again for an old error.
  for (const element of $$("[autofocus]")) element.autofocus = false;
  if (request.lastTyping === lastTyping) return;

  // Typing went on while the request was on its way. Leave that form, and the focus in it.
  for (const { fragment, swapSpec, target } of tasks) {
    for (const element of fragment.querySelectorAll("[autofocus]")) element.autofocus = false;
    const replacesForm = swapSpec.style === "outerHTML" && target.contains(lastTyping.form);
    if (replacesForm && request.response.status < 400) swapSpec.style = "none";
    else if (replacesForm) swapSpec.style = "outerMorph"; // Shows the errors, and keeps the text.
  }
});
