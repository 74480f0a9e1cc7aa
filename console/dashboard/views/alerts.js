/** @import { Alerts, Context } from "../types.js" */
import { get } from "../api.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { alertList, empty } from "./parts.js";

/** @param {Context} context */
export async function alerts({ pipeline }) {
  /** @type {Alerts} */
  const { firingCount, firing, past } = await get("alerts");
  const hasRules = pipeline.resources.some(({ gives }) => gives === "alerts");
  return () => [
    h("h1", {}, "Firing", firingCount > firing.length && ` (the latest ${firing.length} of ${number(firingCount)})`),
    firing.length
      ? alertList(firing, pipeline)
      : empty(hasRules ? "Nothing is firing." : "There is no rule, so nothing can fire."),
    h("h2", {}, "History"),
    past.length ? alertList(past, pipeline) : empty("There have been no alerts."),
  ];
}
