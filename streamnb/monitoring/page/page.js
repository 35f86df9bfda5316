// Asks for status.json every two seconds, and draws it.

import { drawActivity, joinFigures, workerFigures } from "./activity.js";
import { byId, show } from "./elements.js";
import { drawModel } from "./model.js";
import { drawQuality, qualityFigures } from "./quality.js";
import { drawSilence, drawState } from "./state.js";
import { drawTenants } from "./tenants.js";

const REFRESH_MS = 2000;
const TIMEOUT_MS = 4000; // a frozen process still accepts connections, so only silence gives it away

let status = null;
let silentSince = null;

function drawCards() {
  if (!status) return;
  document.querySelector("main").hidden = false;
  show("figures", status.command === "join" ? joinFigures(status) : [...qualityFigures(status), ...workerFigures(status)]);
  drawTenants(status);
  drawQuality(status);
  drawActivity(status);
  drawModel(status);
}

async function fetchStatus() {
  const reply = await fetch(`status.json${location.search}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!reply.ok) throw new Error(`The request for its status got HTTP ${reply.status}.`);
  return reply.json();
}

function causeOf(error) {
  if (error.name === "TimeoutError") return `No reply came in ${TIMEOUT_MS / 1000} s, so it may be frozen or overloaded.`;
  if (error.name === "TypeError") return "The connection failed, so it has stopped, or the way to it is closed.";
  return error.message;
}

async function refresh() {
  const asked = Date.now();
  try {
    status = await fetchStatus();
  } catch (error) {
    silentSince ??= asked;
    return drawSilence(causeOf(error), (Date.now() - silentSince) / 1000);
  }
  silentSince = null;
  drawState(status);
  drawCards();
}

async function keepRefreshing() {
  try {
    if (!document.hidden) await refresh(); // a forgotten tab should cost the worker nothing
  } finally {
    setTimeout(keepRefreshing, REFRESH_MS);
  }
}

function redrawOnRequest() {
  getSelection().removeAllRanges(); // or the card that was asked for might stay paused
  drawCards();
}

for (const button of document.querySelectorAll(".left-out button")) {
  button.ariaExpanded = "false";
  button.addEventListener("click", () => {
    button.ariaExpanded = String(button.ariaExpanded !== "true");
    redrawOnRequest();
  });
}
byId("bases").addEventListener("change", redrawOnRequest);
byId("tenant").addEventListener("change", ({ target }) => (location.search = new URLSearchParams({ tenant: target.value })));
addEventListener("resize", drawCards);
keepRefreshing();
