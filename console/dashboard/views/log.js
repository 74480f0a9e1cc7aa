// Who acknowledged, silenced, overrode and set what.
/** @import { Context } from "../app.js" */
/** @import { Act, Acts } from "../types.js" */
import { get } from "../api.js";
import { h } from "../dom.js";
import { clock, counted, moment, nameOf, number, place, sourceName } from "../format.js";
import { here, list, offsetOf, pages, searchField } from "./parts.js";
import { covered, times } from "./silences.js";

const PAGE = 50;

/** What follows the person's name. @type {(act: Act, now: number) => string} */
function deed(act, now) {
  const { action, source = "", device, command, value = 0, count = 1, from } = act;
  const where = place(act) && ` in ${place(act)}`;
  switch (action) {
    case "Acknowledged":
      return `acknowledged ${count > 1 ? `${counted(count, "alert")} of ` : ""}${sourceName(source)}${where}`;
    case "Silenced":
      return `silenced ${covered(act)} ${times(act, now)}`;
    case "EndedSilence":
      return from !== undefined && from > act.receivedAt
        ? `cancelled the silence of ${covered(act)} that was planned for ${clock(from, now)}`
        : `ended the silence of ${covered(act)}`;
    case "Overrode":
      return `held ${device}${where} at “${command}” ${times(act, now)}`;
    case "EndedOverride":
      return `gave ${device}${where} back to automation`;
    case "Set":
      return `set ${nameOf(source)}${where} to ${number(value)} ${times(act, now)}`;
    case "EndedChange":
      return `put ${nameOf(source)}${where} back on its schedule`;
  }
}

/** @param {Context} context */
export async function log(context) {
  const { query, pipeline } = context;
  const [group, search] = [query.get("group"), query.get("search")];
  /** @type {Acts} */
  const { total, acts } = await get("activity", { group, search, offset: offsetOf(context), limit: PAGE });
  const row = (/** @type {Act} */ act) =>
    h(
      "li",
      { class: "act", "data-key": JSON.stringify(act) },
      h("time", { title: moment(act.receivedAt) }, clock(act.receivedAt, pipeline.now)),
      h("p", { class: "grow" }, h("b", {}, h("bdi", {}, act.by)), ` ${deed(act, pipeline.now)}.`),
    );
  const none = search ? "Nothing matches." : "Nobody has acknowledged, silenced, overridden or set anything yet.";
  return () => [
    h(
      "div",
      { class: "heading" },
      h("h1", {}, "Who did what", group && ` in ${group}`),
      group && h("a", { class: "button", href: here(context, { group: null, offset: null }) }, "All groups"),
      searchField(context, "Find a person, rule or group"),
    ),
    list(acts.map(row), none),
    pages(context, PAGE, total),
  ];
}
