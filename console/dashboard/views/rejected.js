// Why readings went no further, and why windows and rules gave no result.
/** @import { Context, Rejection, Rejections } from "../types.js" */
import { get } from "../api.js";
import { h } from "../dom.js";
import { number, place, words } from "../format.js";
import { empty, when } from "./parts.js";

/** @param {Context} context */
export async function rejected({ pipeline }) {
  /** @type {Rejections[]} */
  const [letters, notices] = await Promise.all([get("dead-letters", { limit: 50 }), get("notices", { limit: 20 })]);
  const row = (/** @type {Rejection} */ event) =>
    h(
      "li",
      { "data-key": JSON.stringify(event) },
      h(
        "div",
        { class: "grow" },
        h("b", {}, words(event.reason)),
        h("small", {}, ` ${event.source} ${place(event)}`),
        h(
          "p",
          {},
          event.message ?? `${event.contributingNodes} of the ${event.minimumNodes} sensors needed had reported.`,
        ),
        event.original && h("details", {}, h("summary", {}, "What was sent"), h("pre", {}, event.original)),
      ),
      when(event.receivedAt, pipeline),
    );
  const list = (/** @type {Rejections} */ { counts, events }) => [
    h(
      "p",
      { class: "counts" },
      counts.map(({ source, reason, count }) =>
        h("span", { class: "pill info" }, `${number(count)} × ${words(reason)}, ${source}`),
      ),
    ),
    h("ul", { class: "card rows" }, events.map(row)),
  ];
  return () => [
    h("h1", {}, "Rejected readings"),
    letters.events.length ? list(letters) : empty("Nothing has been rejected."),
    h(
      "p",
      { class: "quiet small" },
      "Readings of a quantity that no Ingestion has are listed only with unknownQuantities: Keep.",
    ),
    h("h2", {}, "Results not given"),
    notices.events.length ? list(notices) : empty("No window has missed its quorum or coverage, and no rule an input."),
  ];
}
