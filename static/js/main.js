// What htmx's attributes cannot say under a strict Content-Security-Policy.
// Every page works without these modules; it only stops being live.

import "./chart.js";
import "./input.js";
import "./polling.js";
import "./traffic.js";
import "./trouble.js";
import "./updates.js";
