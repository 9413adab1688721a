// Makes the page look like a newer copy of itself, without disturbing the person who is using it.
//
// A node is only ever updated from the node that stands for the same thing. The control under the pointer
// or the focus keeps its meaning and its place on the screen, even if the newer page no longer has it.

const CONTROLS = "form.order, a[href], summary";

/** How far the page has been pushed down to keep a control in place, in pixels. */
let offset = 0;
/** The forms that were not updated because they are in use. One that is disabled meanwhile stays so. */
const kept = new WeakSet();

/**
 * Two nodes stand for the same thing only if this is equal.
 * @param {Node} node
 * @returns {string}
 */
function keyOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return [node.nodeName, ...["id", "href", "action", "data-key"].map((name) => node.getAttribute(name))].join(" ");
}

/**
 * The control under the pointer, and the one that the keyboard is on.
 * @param {Element} main
 * @returns {Element[]}
 */
function controlsInUse(main) {
  const hovered = [...main.querySelectorAll(":hover")].pop();
  return [hovered, main.querySelector("form.order :focus, :focus-visible")].flatMap((element) => element?.closest(CONTROLS) ?? []);
}

/**
 * @param {Element} root
 * @returns {void}
 */
export function disableOrders(root) {
  root.querySelectorAll("form.order button").forEach((button) => button.setAttribute("disabled", ""));
}

/**
 * @param {Node} old
 * @param {Node} next
 * @param {Element[]} inUse
 * @param {Element | null} released
 * @returns {void}
 */
function patchNode(old, next, inUse, released) {
  if (old.isEqualNode(next)) return;
  if (!(old instanceof Element && next instanceof Element)) {
    old.nodeValue = next.nodeValue;
    return;
  }
  // What the user types or picks is theirs.
  if (old.matches("#q, select")) return;
  // The order stays the one that was shown. If that is out of date, the server refuses it and says why.
  if (inUse.includes(old) && old !== released && (kept.has(old) || old.matches("form:has(button:enabled)"))) {
    kept.add(old);
    if (next.querySelector("button:disabled")) disableOrders(old);
    return;
  }
  kept.delete(old);
  const names = new Set([...old.getAttributeNames(), ...next.getAttributeNames()]);
  names.delete("open");
  for (const name of names) {
    const value = next.getAttribute(name);
    if (value === null) old.removeAttribute(name);
    else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
  patchChildren(old, next, inUse, released);
}

/**
 * @param {Element} old
 * @param {Element} next
 * @param {Element[]} inUse
 * @param {Element | null} released
 * @returns {void}
 */
function patchChildren(old, next, inUse, released) {
  const before = [...old.childNodes];
  /** @type {Map<string, ChildNode[]>} */
  const unmatched = new Map();
  before.forEach((child) => unmatched.set(keyOf(child), [...(unmatched.get(keyOf(child)) ?? []), child]));
  const wanted = [...next.childNodes].map((child) => {
    const own = unmatched.get(keyOf(child))?.shift();
    if (own) patchNode(own, child, inUse, released);
    return own ?? child;
  });
  for (const child of [...unmatched.values()].flat()) {
    if (child instanceof Element && inUse.some((control) => child.contains(control))) {
      child.classList.add("gone");
      disableOrders(child);
      wanted.splice(before.indexOf(child), 0, child);
    } else {
      child.remove();
    }
  }
  // A node loses the focus when it is moved, so the others are moved around it.
  const fixed = wanted.find((child) => child.contains(document.activeElement)) ?? wanted.find((child) => child.parentNode === old);
  const split = fixed ? wanted.indexOf(fixed) : -1;
  let neighbour = fixed;
  for (const child of wanted.slice(0, Math.max(split, 0)).reverse()) {
    if (neighbour?.previousSibling !== child) neighbour?.before(child);
    neighbour = child;
  }
  neighbour = fixed;
  for (const child of wanted.slice(split + 1)) {
    if (!neighbour) old.append(child);
    else if (neighbour.nextSibling !== child) neighbour.after(child);
    neighbour = child;
  }
}

/**
 * @param {HTMLElement} main
 * @param {Element} next
 * @param {Element | null} released A form whose order has been answered. It may change although it is in use.
 * @returns {void}
 */
export function patch(main, next, released) {
  const inUse = controlsInUse(main);
  const top = inUse[0]?.getBoundingClientRect().top ?? -1;
  patchChildren(main, next, inUse, released);
  const control = top >= 0 && top < innerHeight ? inUse[0] : undefined;
  // Scrolling keeps the control in place. That needs room below the page, and at its very top, room above.
  document.body.classList.toggle("anchored", control !== undefined);
  const drift = () => (control ? control.getBoundingClientRect().top - top : offset);
  const scrolled = control ? Math.max(drift() - offset, -scrollY) : 0;
  scrollBy(0, scrolled);
  offset = Math.max(offset - drift(), 0);
  main.style.marginTop = `${offset}px`;
}
