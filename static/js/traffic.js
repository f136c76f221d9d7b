// Simulated traffic: a burst a second, for a minute, from whichever page this tab is on.

import { $ } from "./dom.js";
import { wake } from "./polling.js";

const traffic = $("#traffic");
let timer;

async function burst() {
  const running = Date.now() < Number(sessionStorage.gcounterTrafficUntil);
  traffic.firstElementChild.ariaPressed = running;
  if (!running) return;
  await htmx.ajax("POST", traffic.action, { source: traffic });
  clearTimeout(timer);
  timer = setTimeout(burst, 1000);
}

export function stopTraffic() {
  sessionStorage.gcounterTrafficUntil = 0;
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
