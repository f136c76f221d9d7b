export const $ = (selector) => document.querySelector(selector);
export const $$ = (selector) => [...document.querySelectorAll(selector)];
export const on = (type, listener, options) => document.addEventListener(type, listener, options);

export const isPoll = (request) => request.sourceElement.id === "live";

// Calls `listener` with the request's context and its swaps, unless its answer was empty.
export function onSwap(moment, listener) {
  on(`htmx:${moment}:swap`, (event) => {
    if (event.detail.ctx.response.status !== 204) listener(event.detail.ctx, event);
  });
}
