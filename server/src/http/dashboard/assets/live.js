// Keeps the page fresh by fetching it again, and sends its orders without leaving it.
// The server makes all of the HTML, and the page works without this.

import { disableOrders, patch } from "./patch.js";

const PERIOD_MS = 2000;
/** Without an answer for this long, the page says so, and gives no orders. */
const STALE_MS = 5000;
const PATIENCE_MS = 20000;
const TYPING_MS = 150;
/** A second click within this time belongs to the first. */
const DOUBLE_CLICK_MS = 1000;
const NOTICE_MS = 4000;

/** Rises with each refresh, so that a slow answer cannot replace a newer one. */
let latest = 0;
let timer = 0;
let staleTimer = 0;
let noticeTimer = 0;
let freshAt = new Date();
let isSending = false;
/** @type {{form: Element, at: number} | null} */
let answered = null;

/**
 * Puts every time into the reader's zone.
 * @param {ParentNode} root
 * @returns {void}
 */
function localise(root) {
  for (const element of root.querySelectorAll("time")) {
    const time = new Date(element.dateTime);
    const year = time.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
    element.title = time.toString();
    element.textContent = time.toLocaleString([], {
      year, month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23",
    });
  }
}

/**
 * @param {boolean} isLive
 * @returns {void}
 */
function showState(isLive) {
  const state = document.querySelector("#live");
  const text = isLive ? "Live" : `No answer since ${freshAt.toLocaleTimeString([], { hourCycle: "h23" })}`;
  if (state && state.textContent !== text) state.textContent = text;
  document.body.classList.toggle("stale", !isLive);
  clearTimeout(staleTimer);
  if (isLive) staleTimer = setTimeout(() => showState(false), STALE_MS);
  else disableOrders(document.body);
}

/**
 * A failure stays until it is clicked away, or the next order is sent.
 * @param {string} text
 * @param {boolean} isFailure
 * @returns {void}
 */
function notify(text, isFailure) {
  const notice = document.querySelector("#notice");
  if (!notice) return;
  notice.textContent = text.charAt(0).toUpperCase() + text.slice(1);
  notice.className = isFailure ? "bad" : "none";
  clearTimeout(noticeTimer);
  if (text && !isFailure) noticeTimer = setTimeout(() => notify("", false), NOTICE_MS);
}

/**
 * @param {number} delay
 * @returns {void}
 */
function refreshIn(delay) {
  clearTimeout(timer);
  timer = setTimeout(refresh, delay);
}

/** @returns {Promise<void>} */
async function refresh() {
  if (document.hidden) return;
  const own = ++latest;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (own !== latest) return;
    if (response.status === 401) return location.reload();
    // The server's own pages are the truth, also when they say that a device is gone. A proxy's are not.
    const [main, next] = [document.querySelector("main"), page.querySelector("header:has(#live) + main")];
    if (main && next) {
      // A <noscript> that a parser without scripting has read holds elements, and ours holds text.
      next.querySelectorAll("noscript").forEach((element) => element.replaceChildren());
      localise(next);
      const released = answered && Date.now() - answered.at > DOUBLE_CLICK_MS ? answered.form : null;
      patch(main, next, released);
      if (released) answered = null;
      freshAt = new Date();
    }
    showState(next !== null);
  } catch {
    if (own === latest) showState(false);
  }
  if (own === latest) refreshIn(PERIOD_MS);
}

/**
 * @param {HTMLFormElement} form
 * @returns {URLSearchParams}
 */
function fieldsOf(form) {
  const fields = new URLSearchParams();
  for (const [name, value] of new FormData(form)) {
    if (typeof value === "string") fields.append(name, value);
  }
  return fields;
}

/**
 * @param {Event} event
 * @returns {void}
 */
function applyFilter(event) {
  const form = event.target instanceof Element ? event.target.closest("form#filter") : null;
  if (!(form instanceof HTMLFormElement)) return;
  event.preventDefault();
  const query = new URLSearchParams([...fieldsOf(form)].filter(([, value]) => value.trim() !== ""));
  history.replaceState(null, "", location.pathname + (query.size > 0 ? `?${query}` : ""));
  refreshIn(TYPING_MS);
}

/**
 * @param {Event} event
 * @returns {Promise<void>}
 */
async function sendOrder(event) {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || !form.matches(".order")) return;
  event.preventDefault();
  if (isSending || (answered?.form === form && Date.now() - answered.at < DOUBLE_CLICK_MS)) return;
  // Read before the question, so that the order is the one that was asked about.
  const [body, question] = [fieldsOf(form), form.dataset["confirm"]];
  // A click must not leave the focus here, or the button would stay as it is until the next one.
  if (!form.querySelector(":focus-visible")) form.querySelector("button")?.blur();
  if (question && !confirm(question)) return;
  isSending = true;
  notify("Sending…", false);
  try {
    const options = { method: "POST", body, headers: { accept: "application/json" } };
    const response = await fetch(form.action, { ...options, signal: AbortSignal.timeout(PATIENCE_MS) });
    if (response.status === 401) {
      alert("Nothing was done, because your session has ended. Sign in, and give the order again.");
      return location.reload();
    }
    /** @type {{error?: string, repeated?: boolean}} */
    const answer = await response.json();
    if (response.ok) notify(answer.repeated ? "That order had been carried out already." : "The server has the order.", false);
    else notify(answer.error ?? response.statusText, true);
  } catch {
    notify("The server has not answered, so the order may or may not have arrived. Sending it again is harmless.", true);
  } finally {
    isSending = false;
  }
  answered = { form, at: Date.now() };
  refreshIn(0);
}

document.addEventListener("input", applyFilter);
document.addEventListener("submit", applyFilter);
document.addEventListener("submit", sendOrder);
document.querySelector("#notice")?.addEventListener("click", () => notify("", false));
document.addEventListener("keydown", (event) => {
  const search = document.querySelector("#q");
  if (event.key === "Escape") notify("", false);
  if (event.key === "/" && search instanceof HTMLInputElement && event.target !== search) {
    event.preventDefault();
    search.select();
  }
});
document.addEventListener("visibilitychange", () => refreshIn(0));
localise(document);
showState(true);
refreshIn(PERIOD_MS);
