// What several views show.
/** @import { Child, Context } from "../app.js" */
/** @import { Pipeline } from "../types.js" */
import { encode } from "../api.js";
import { h } from "../dom.js";
import { ago, moment, number } from "../format.js";

/** @type {(text: string) => Element} */
export const empty = (text) => h("p", { class: "empty" }, text);

/** Rows with keys, or what to say in their place. @type {(rows: Child[], none?: string) => Element} */
export const list = (rows, none) =>
  h("ul", { class: "card rows" }, rows.length ? rows : none && h("li", { class: "none", "data-key": "none" }, none));

/** Cards with keys. The `name` tells them from a page's other cards. @type {(name: string, cards: Child[]) => Element} */
export const cards = (name, cards) => h("div", { class: "cards", "data-key": name }, cards);

/** Whether a search finds the names, apart or as a page joins them. @type {(search: string, ...names: string[]) => boolean} */
export function matches(search, ...names) {
  const plain = (/** @type {string} */ text) =>
    text
      .trim()
      .toLowerCase()
      .replace(/\s*\/\s*/g, "/");
  return plain(names.join("/")).includes(plain(search));
}

/** @type {(time: number, pipeline: Pipeline) => Element} */
export const when = (time, { now }) => h("time", { title: moment(time) }, ago(time, now));

/** This view's address with some of its query changed. @type {(context: Context, changes: import("../api.js").Query) => string} */
export const here = ({ query }, changes) =>
  (location.hash.split("?")[0] || "#") + encode({ ...Object.fromEntries(query), ...changes });

/** How many rows come before this page. @type {(context: Context) => number} */
export const offsetOf = ({ query }) => Math.max(0, Number.parseInt(query.get("offset") ?? "", 10) || 0);

/** A handler that keeps a field's value in the address. @type {(context: Context, name: string) => (event: { target: HTMLInputElement }) => void} */
export const filterBy =
  (context, name) =>
  ({ target }) => {
    history.replaceState(null, "", here(context, { [name]: target.value, offset: null }));
    context.refresh();
  };

/** @type {(context: Context, label: string) => Element} */
export const searchField = (context, label) =>
  h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    "data-bound": true,
    value: context.query.get("search") ?? "",
    oninput: filterBy(context, "search"),
  });

/** @type {(context: Context, size: number, total: number) => Child} */
export function pages(context, size, total) {
  const offset = offsetOf(context);
  /** @type {(name: string, start: number) => Element} */
  const link = (name, start) =>
    h(
      "a",
      {
        class: "button",
        rel: name.slice(0, 4).toLowerCase(),
        href: here(context, { offset: start || null }),
        onclick: () => scrollTo(0, 0),
      },
      name,
    );
  return (
    (offset > 0 || total > size) &&
    h(
      "nav",
      { class: "heading", "aria-label": "Pages" },
      offset > 0 && link("Previous", Math.max(0, Math.min(offset, total) - size)),
      offset < total &&
        h("span", { class: "quiet" }, `${number(offset + 1)} to ${number(Math.min(offset + size, total))}`),
      offset + size < total && link("Next", offset + size),
    )
  );
}
