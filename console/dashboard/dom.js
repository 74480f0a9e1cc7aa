// Building elements, and bringing the page up to date with them. Text only ever becomes text nodes.
/** @import { Child } from "./app.js" */

/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => void)>} Attributes */

const HANDLERS = [
  ...["click", "input", "change", "submit", "keydown", "blur"],
  ...["down", "move", "up", "cancel", "leave"].map((name) => `pointer${name}`),
].map((name) => `on${name}`);
/** How long rows stay where they are after a mouse has moved over a control, and after a finger has touched the page. */
const [MOUSE_HOLD, TOUCH_HOLD] = [10_000, 3000];

let heldUntil = 0;
/** What the pointer was last on. @type {Element | undefined} */
let pointed;
for (const type of /** @type {const} */ (["pointermove", "pointerdown"])) {
  addEventListener(type, ({ target, pointerType }) => {
    pointed = target instanceof Element ? target : undefined;
    // Only what is in a row or a card can be taken for its neighbour, so a tab or a search field holds nothing.
    const isOnControl = pointed?.closest(
      "main :is(li, section, details)[data-key] :is(a, button, input, select, summary, .plot)",
    );
    heldUntil = pointerType === "touch" ? Date.now() + TOUCH_HOLD : isOnControl ? Date.now() + MOUSE_HOLD : 0;
  });
}

addEventListener("input", () => {
  heldUntil = 0;
});
/** Since when a change of rows has been put off. */
let overdueSince = Infinity;

/** However long a pointer moves, a new alert waits no longer than after one move. */
export function shouldHoldRows() {
  const holds = Date.now() < Math.min(heldUntil, overdueSince + MOUSE_HOLD);
  if (!holds) overdueSince = Infinity;
  return holds;
}

/** @type {(element: Element, attributes: Attributes, children: Child[]) => Element} */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const child of children) {
    if (Array.isArray(child)) fill(element, {}, child);
    else if (child || child === 0) element.append(child instanceof Node ? child : String(child));
  }
  return element;
}

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => Element} */
export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @type {typeof h} */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * Makes `old` like `fresh` in place, so that the focus, a selection and what was typed all stay. With `holdsRows`, elements
 * with keys are brought up to date where they are: none comes, goes or moves, and one that should go is greyed out.
 * Only an urgent one comes all the same.
 * @type {(old: Element, fresh: Element, holdsRows: boolean) => void}
 */
export function patch(old, fresh, holdsRows) {
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of HANDLERS) Reflect.set(old, name, Reflect.get(fresh, name));
  // A field that mirrors the address follows it, as on Back, unless somebody is typing there.
  if (old.hasAttribute("data-bound") && old !== document.activeElement)
    Reflect.set(old, "value", Reflect.get(fresh, "value"));

  const wanted = [...fresh.childNodes];
  if (holdsRows && mustHold(old, fresh)) return patchInPlace(old, fresh);
  wanted.forEach((child, nth) => {
    // One with a key is found wherever it is, so that a click can't land on its neighbour's button.
    const key = keyOf(child);
    const rest = [...old.childNodes].slice(nth);
    const match = rest.find((one) => one.nodeName === child.nodeName && keyOf(one) === key);
    if (match !== rest[0] || !match) old.insertBefore(match ?? child, rest[0] ?? null);
    if (match instanceof Element && child instanceof Element) patch(match, child, holdsRows);
    else if (match && match.nodeValue !== child.nodeValue) match.nodeValue = child.nodeValue;
  });
  while (old.childNodes.length > wanted.length) old.lastChild?.remove();
}

/** The rows that may not wait, which are those of Critical alerts. @type {(old: Element, fresh: Element) => Element[]} */
function urgentNews(old, fresh) {
  const known = new Set([...old.children].map(keyOf));
  return [...fresh.children].filter((row) => row.hasAttribute("data-urgent") && !known.has(keyOf(row)));
}

/** Whether these are rows whose coming and going could move what the pointer is on. @type {(old: Element, fresh: Element) => boolean} */
function mustHold(old, fresh) {
  if (!pointed || ![...old.childNodes, ...fresh.childNodes].every(keyOf)) return false;
  if (old.contains(pointed)) return !old.querySelector(":scope > .none");
  const isAbove = old.compareDocumentPosition(pointed) === Node.DOCUMENT_POSITION_FOLLOWING;
  return isAbove && !old.querySelector(":scope > .none") && urgentNews(old, fresh).length === 0;
}

/** @type {(old: Element, fresh: Element) => void} */
function patchInPlace(old, fresh) {
  const [had, has] = [old, fresh].map((parent) => [...parent.children].map(keyOf).join("\n"));
  if (had !== has) overdueSince = Math.min(overdueSince, Date.now());
  for (const row of old.children) {
    const match = [...fresh.children].find((one) => keyOf(one) === keyOf(row));
    if (match) patch(row, match, true);
    else row.setAttribute("inert", "");
  }
  old.append(...urgentNews(old, fresh));
}

/** @type {(node: Node) => string | null} */
const keyOf = (node) => (node instanceof Element ? node.getAttribute("data-key") : null);
