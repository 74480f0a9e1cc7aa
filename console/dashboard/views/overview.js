// What a grower wants first: is anything wrong, and what are the values.
/** @import { Context } from "../app.js" */
/** @import { Alerts, NodePage } from "../types.js" */
import { get } from "../api.js";
import { chartCard } from "../chart/card.js";
import { rangePicker } from "../chart/range.js";
import { h } from "../dom.js";
import { counted, number } from "../format.js";
import { alertRow } from "./alert_row.js";
import { health } from "./health.js";
import { empty, here, list } from "./parts.js";

const CHARTS_A_PAGE = 12;
const ALERTS = 3;

/** @param {Context} context */
export async function overview(context) {
  const { pipeline } = context;
  const { resources } = pipeline;
  const giving = (/** @type {string} */ sort) => resources.filter(({ gives }) => gives === sort);
  const isWatched = (/** @type {string} */ id) => resources.some((rule) => rule.watches.includes(id));
  const results = giving("results").sort((a, b) => +isWatched(b.id) - +isWatched(a.id));
  const subjects = [
    ...results.map(({ id }) => ({ source: id })),
    ...giving("measurements").flatMap(({ quantities }) => quantities.map((quantity) => ({ quantity }))),
  ];
  const count = Number(context.query.get("charts")) || CHARTS_A_PAGE;
  /** @type {[Alerts, NodePage]} */
  const [{ firingCount, firing, occurred, occurredCount }, sensors] = await Promise.all([
    get("alerts", { limit: ALERTS, order: "severity", peaks: "true" }),
    get("nodes", { limit: 1 }),
  ]);
  const charts = subjects.slice(0, count).map((subject) => chartCard(context, subject));
  const well = resources.filter((resource) => health(resource, pipeline)[0] === "good").length;
  const critical = occurred.filter(({ severity }) => severity === "Critical");

  /** @type {(view: string, figure: string, label: string, tone: string | false) => Element} */
  const tile = (view, figure, label, tone) =>
    h("a", { class: "card tile", href: `#${view}` }, h("b", { class: tone }, figure), label);
  const heard = sensors.total - sensors.silent - sensors.faulty - sensors.unheard;
  const more = h(
    "li",
    { "data-key": "more" },
    h("a", { class: "button", href: "#alerts" }, `See all ${counted(firingCount + occurredCount, "alert")}`),
  );
  return () => [
    h("h1", { class: "unseen" }, "Overview"),
    h(
      "div",
      { class: "tiles" },
      tile(
        "alerts",
        number(firingCount),
        firingCount === 1 ? "alert firing" : "alerts firing",
        firingCount > 0 && "bad",
      ),
      tile("sensors", number(heard), `of ${counted(sensors.total, "sensor")} well`, heard < sensors.total && "warn"),
      tile(
        "pipeline",
        number(well),
        `of ${counted(resources.length, "stage")} well`,
        well < resources.length && "warn",
      ),
    ),
    list([
      ...critical.map((alert) => alertRow(alert, context, "occurred")),
      ...firing.map((alert) => alertRow(alert, context, "firing")),
      (firingCount > ALERTS || (critical.length === ALERTS && occurredCount > ALERTS)) && more.cloneNode(true),
    ]),
    h("div", { class: "heading" }, h("h2", {}, "Results and readings"), rangePicker(context)),
    charts.length
      ? h(
          "div",
          { class: "cards" },
          charts.map((card) => card()),
        )
      : empty("Nothing is measured yet. Apply an Ingestion."),
    subjects.length > count &&
      h("p", {}, h("a", { class: "button", href: here(context, { charts: count + CHARTS_A_PAGE }) }, "More charts")),
  ];
}
