// @ts-check
/// <reference lib="dom" />

// Keeps the live part of a page current. The pages work without it.

const shortestPauseMs = 3000;
const patienceMs = 30000;
// A slow page is asked for less often, so that watching a large fleet costs it little.
const pausePerLoadTime = 10;

let currentAt = new Date();

/** @returns {boolean} whether nobody is looking, or new content would take away a selection or the keyboard's focus */
function shouldHold() {
  return document.hidden || getSelection()?.type === "Range" || document.querySelector("#live :focus-visible") !== null;
}

/** @returns {Promise<void>} */
async function refresh() {
  const response = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(patienceMs) });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("live");
  if (!fresh) throw new Error(`the agent answered ${response.status}`);
  const scrolled = [...document.querySelectorAll("#live .scroll")].map((table) => table.scrollLeft);
  document.getElementById("live")?.replaceWith(fresh);
  fresh.querySelectorAll(".scroll").forEach((table, i) => table.scrollTo(scrolled[i] ?? 0, 0));
  currentAt = new Date();
}

/**
 * @param {HTMLElement} warning
 * @returns {Promise<void>}
 */
async function keepCurrent(warning) {
  const startedMs = performance.now();
  let pauseMs = shortestPauseMs;
  try {
    if (!shouldHold()) {
      await refresh();
      warning.hidden = true;
      pauseMs = Math.min(patienceMs, Math.max(pauseMs, pausePerLoadTime * (performance.now() - startedMs)));
    }
  } catch (error) {
    const cause = error instanceof Error ? error.message : error;
    warning.textContent = `These figures are from ${currentAt.toLocaleTimeString()} and could not be renewed (${cause}). Every agent serves this console.`;
    warning.hidden = false;
  }
  setTimeout(keepCurrent, pauseMs, warning);
}

const warning = document.getElementById("stale");
if (warning && document.getElementById("live")) setTimeout(keepCurrent, shortestPauseMs, warning);
