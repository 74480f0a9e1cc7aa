// One large chart, and the choice of its sensors.
/** @import { Context } from "../app.js" */
import { chartCard, load } from "../chart/card.js";
import { rangePicker } from "../chart/range.js";
import { h } from "../dom.js";
import { nameOf, number, place } from "../format.js";
import { here, searchField } from "./parts.js";
import { trials } from "./trial.js";

const MOST_CHOSEN = 8;

/** @param {Context} context */
export async function chart(context) {
  const [source, quantity, group, node, search, keys] = ["source", "quantity", "group", "node", "search", "keys"].map(
    (name) => context.query.get(name) || undefined,
  );
  const subject = { source, quantity, group, node };
  const { above, below, decorate } = await trials(context, subject);
  const card = chartCard(context, { ...subject, ...(keys ? { keys } : { search }) }, { isLarge: true, decorate });
  const all = load(context, { ...subject, search });
  /** Each as JSON. @type {string[]} */
  const chosen = parseKeys(keys);
  const choice = (/** @type {string} */ key) => {
    const [[nodeGroupId, nodeId], isChosen] = [JSON.parse(key), chosen.includes(key)];
    const next = isChosen ? chosen.filter((one) => one !== key) : [...chosen, key];
    const onclick = () => location.replace(here(context, { keys: next.length ? `[${next}]` : null }));
    const attributes = {
      "data-key": key,
      "aria-pressed": String(isChosen),
      disabled: next.length > MOST_CHOSEN,
      onclick,
    };
    return h("button", attributes, h("bdi", {}, place({ nodeGroupId, nodeId })));
  };
  return () => {
    const [listed, total] = [(all.chart?.keys ?? []).map((key) => JSON.stringify(key)), all.chart?.total ?? 0];
    const title = [nameOf(source ?? quantity ?? ""), place({ nodeGroupId: group, nodeId: node })]
      .filter(Boolean)
      .join(", ");
    // The choices stand above the chart, whose height changes with them.
    const chooser = h(
      "details",
      { class: "card chooser" },
      h("summary", {}, chosen.length ? `Sensors: ${chosen.length} chosen` : `Sensors: all ${number(total)}`),
      h(
        "div",
        { class: "controls" },
        searchField(context, "Find a sensor or group"),
        keys && h("a", { class: "button", href: here(context, { keys: null }) }, "Show all"),
      ),
      h("div", { class: "controls" }, [...new Set([...listed, ...chosen])].map(choice)),
      total > listed.length &&
        h("p", { class: "quiet small" }, `These are the first ${listed.length}. Search for others.`),
    );
    return [
      h("div", { class: "heading" }, h("h1", {}, title), rangePicker(context)),
      (total > 1 || search || keys) && chooser,
      above(),
      card(),
      below(),
      (group || node) &&
        h(
          "p",
          {},
          h("a", { class: "button", href: here(context, { group: null, node: null }) }, "Compare with the others"),
        ),
    ];
  };
}

/** The console says what is wrong with keys that aren't JSON. @param {string} [text] */
function parseKeys(text) {
  try {
    return JSON.parse(text ?? "[]").map((/** @type {unknown[]} */ [group, node]) => JSON.stringify([group, node]));
  } catch {
    return [];
  }
}
