// What is wrong with the site as a whole, such as a bad manifest or a full disk.
/** @import { Child } from "./app.js" */
/** @import { Pipeline } from "./types.js" */
import { h } from "./dom.js";
import { counted } from "./format.js";

/**
 * For every page but Pipeline, which has the whole text. However much is wrong, it takes two lines, and it scrolls
 * away with the page.
 * @type {(pipeline: Pipeline) => Child}
 */
export function problemsBanner({ problems }) {
  if (problems.length === 0) return;
  return h(
    "aside",
    { class: "site-problems bad", "aria-label": "Problems of the site" },
    h("p", { role: "status" }, problems[0]),
    h("a", { href: "#pipeline" }, problems.length > 1 ? `See all ${problems.length}` : "See more"),
  );
}

/** @type {(pipeline: Pipeline) => Child} */
export function problemsInFull({ problems }) {
  if (problems.length === 0) return;
  return h(
    "section",
    { class: "card all-problems" },
    h("h2", { class: "bad" }, `The site has ${counted(problems.length, "problem")}`),
    problems.map((problem) => h("p", {}, problem)),
  );
}
