// Why readings went no further, and why windows and rules gave no result: each problem once, with its cure.
/** @import { Context } from "../app.js" */
/** @import { Problem, ProblemPage } from "../types.js" */
import { get } from "../api.js";
import { h } from "../dom.js";
import { clock, counted, identity, number, place, span, words } from "../format.js";
import { list, offsetOf, pages, searchField, when } from "./parts.js";

const PAGE = 50;
/** A tone, and a few words. @type {Record<Problem["state"], [string, string]>} */
const STATES = {
  Ongoing: ["warn", "Ongoing"],
  Quiet: ["quiet", "Not seen lately"],
  Cured: ["good", "Cured"],
};

/** @param {Context} context */
export async function rejected(context) {
  const [{ pipeline }, search] = [context, context.query.get("search")];
  /** @type {ProblemPage} */
  const { total, ongoing, problems } = await get("problems", { search, offset: offsetOf(context), limit: PAGE });
  const row = (/** @type {Problem} */ problem) => {
    const { reason, gist, state, sender, sources, count, first, last, names, cure, yaml, message, original } = problem;
    const [tone, stateInWords] = STATES[state];
    const title = problem.clockLag ? `Its clock is ${span(problem.clockLag)} behind` : words(reason);
    const device = [place(problem), sender].filter(Boolean).join(", from ");
    const key = [reason, identity(problem), sender].filter(Boolean).join(" ");
    return h(
      "li",
      { class: `problem ${state.toLowerCase()}-problem`, "data-key": `${key}:${gist}` },
      h(
        "div",
        { class: "grow" },
        h(
          "div",
          { class: "heading" },
          h("b", {}, title, " ", h("bdi", { class: "quiet" }, device)),
          h("span", { class: `pill ${tone}` }, stateInWords),
        ),
        h("p", {}, message ?? names.join(", ")),
        cure && h("p", { class: "cure" }, cure),
        yaml.length > 0 && h("pre", {}, yaml.join("\n")),
        h(
          "p",
          { class: "facts" },
          h("span", {}, `${counted(count, "time")} since ${clock(first, pipeline.now)}`),
          h("span", {}, "last ", when(last, pipeline)),
          h("span", {}, sources.join(", ")),
        ),
        original && h("details", {}, h("summary", {}, "What was sent"), h("pre", {}, original)),
      ),
    );
  };
  return () => [
    h(
      "div",
      { class: "heading" },
      h("h1", {}, counted(ongoing, "problem"), total > ongoing && `, and ${number(total - ongoing)} in the past`),
      searchField(context, "Find a device or cause"),
    ),
    list(problems.map(row), search ? "Nothing matches." : "Nothing has been rejected, and no result is missing."),
    pages(context, PAGE, total),
  ];
}
