// Building elements, and bringing the page up to date with them. Text only ever becomes text nodes.
/** @import { Child } from "./types.js" */

/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => void)>} Attributes */

const HANDLERS = [
  "onclick",
  "oninput",
  "onchange",
  "onsubmit",
  "onkeydown",
  "onpointermove",
  "onpointerleave",
  "onblur",
];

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
 * Makes `old` like `fresh` in place, so that the focus, a selection and what was typed all stay.
 * @type {(old: Element, fresh: Element) => void}
 */
export function patch(old, fresh) {
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of HANDLERS) Reflect.set(old, name, Reflect.get(fresh, name));

  const wanted = [...fresh.childNodes];
  wanted.forEach((child, nth) => {
    // One with a key is found wherever it is, so that a click can't land on its neighbour's button.
    const key = child instanceof Element ? child.getAttribute("data-key") : null;
    const rest = [...old.childNodes].slice(nth);
    const match = rest.find((one) => one.nodeName === child.nodeName && keyOf(one) === key);
    if (match !== rest[0] || !match) old.insertBefore(match ?? child, rest[0] ?? null);
    if (match instanceof Element && child instanceof Element) patch(match, child);
    else if (match && match.nodeValue !== child.nodeValue) match.nodeValue = child.nodeValue;
  });
  while (old.childNodes.length > wanted.length) old.lastChild?.remove();
}

/** @type {(node: Node) => string | null} */
const keyOf = (node) => (node instanceof Element ? node.getAttribute("data-key") : null);
