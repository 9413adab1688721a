// Keeps the page fresh by fetching it again and changing only what differs, so that focus,
// selection and scrolling stay. The server makes all of the HTML, and the page works without this.

const PERIOD_MS = 2000;
const PATIENCE_MS = 20000;
const TYPING_MS = 150;

/** Rises with each refresh, so that a slow answer cannot replace a newer one. */
let latest = 0;
let timer = 0;
let freshAt = new Date();

/**
 * Makes `old` look like `next`.
 * @param {Node} old
 * @param {Node} next
 * @returns {void}
 */
function patch(old, next) {
  if (old.isEqualNode(next)) return;
  if (!(old instanceof Element && next instanceof Element) || old.nodeName !== next.nodeName) {
    old.parentNode?.replaceChild(next, old);
    return;
  }
  if (old.id !== next.id && /^(gap|task)-/.test(old.id)) {
    // A button must not come to stand for another gap or task under the pointer, or with the focus on it.
    if (!old.querySelector("form:hover")) old.replaceWith(next);
    return;
  }
  // What the user types, picks or unfolds is theirs.
  if (old.matches("#q, select") && old.id === next.id) return;
  const names = new Set([...old.getAttributeNames(), ...next.getAttributeNames()]);
  names.delete("open");
  for (const name of names) {
    const value = next.getAttribute(name);
    if (value === null) old.removeAttribute(name);
    else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
  const [olds, nexts] = [[...old.childNodes], [...next.childNodes]];
  nexts.forEach((child, index) => {
    const own = olds[index];
    if (own) patch(own, child);
    else old.append(child);
  });
  olds.slice(nexts.length).forEach((child) => child.remove());
}

/**
 * @param {boolean} isLive
 * @returns {void}
 */
function showState(isLive) {
  const state = document.querySelector("#live");
  const text = isLive ? "Live" : `No answer since ${freshAt.toLocaleTimeString()}`;
  if (state && state.textContent !== text) state.textContent = text;
  document.body.classList.toggle("stale", !isLive);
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
    const [old, next] = [document.querySelector("main"), page.querySelector("main")];
    if (response.ok && old && next) {
      // A <noscript> that a parser without scripting has read holds elements, and ours holds text.
      next.querySelectorAll("noscript").forEach((element) => element.replaceChildren());
      patch(old, next);
      freshAt = new Date();
    }
    showState(response.ok);
  } catch {
    if (own === latest) showState(false);
  }
  if (own === latest) refreshIn(PERIOD_MS);
}

/**
 * @param {Event} event
 * @returns {void}
 */
function applyFilter(event) {
  const form = event.target instanceof Element ? event.target.closest("form#filter") : null;
  if (!(form instanceof HTMLFormElement)) return;
  event.preventDefault();
  const query = new URLSearchParams();
  for (const [name, value] of new FormData(form)) {
    if (typeof value === "string" && value.trim() !== "") query.append(name, value);
  }
  history.replaceState(null, "", query.size > 0 ? `/?${query}` : "/");
  refreshIn(TYPING_MS);
}

document.addEventListener("input", applyFilter);
document.addEventListener("submit", applyFilter);
document.addEventListener("submit", (event) => {
  const question = event.target instanceof HTMLFormElement ? event.target.dataset["confirm"] : undefined;
  if (question && !confirm(question)) event.preventDefault();
});
document.addEventListener("keydown", (event) => {
  const search = document.querySelector("#q");
  if (event.key === "/" && search instanceof HTMLInputElement && event.target !== search) {
    event.preventDefault();
    search.select();
  }
});
document.addEventListener("visibilitychange", () => refreshIn(0));
showState(true);
refreshIn(PERIOD_MS);
