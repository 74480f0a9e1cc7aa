// What a grower wants first: is anything wrong, and what are the values.
/** @import { Alerts, Context, Sensors } from "../types.js" */
import { get } from "../api.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { alertList, chartCard, empty, here, range } from "./parts.js";

const CHARTS_A_PAGE = 12;

/** @param {Context} context */
export async function overview(context) {
  const { pipeline } = context;
  const { resources } = pipeline;
  const giving = (/** @type {string} */ sort) => resources.filter(({ gives }) => gives === sort);
  const isWatched = (/** @type {string} */ id) =>
    resources.some((rule) => rule.gives === "alerts" && rule.reads.includes(id));
  const results = giving("results").sort((a, b) => +isWatched(b.id) - +isWatched(a.id));
  const subjects = [
    ...results.map(({ id }) => ({ source: id })),
    ...giving("measurements").flatMap(({ quantities }) => quantities.map((quantity) => ({ quantity }))),
  ];
  const count = Number(context.query.get("charts")) || CHARTS_A_PAGE;
  /** @type {[Alerts, Sensors]} */
  const [alerts, sensors] = await Promise.all([get("alerts", { limit: 3 }), get("nodes", { limit: 1 })]);
  const charts = await Promise.all(subjects.slice(0, count).map((subject) => chartCard(context, subject)));
  charts.sort((a, b) => +b.hasValues - +a.hasValues);
  const ready = resources.filter((resource) => resource.ready).length;

  /** @type {(view: string, figure: string, label: string, tone: string | false) => Element} */
  const tile = (view, figure, label, tone) =>
    h("a", { class: "card tile", href: `#${view}` }, h("b", { class: tone }, figure), label);
  return (/** @type {() => void} */ redraw) => [
    h("h1", { class: "unseen" }, "Overview"),
    h(
      "div",
      { class: "tiles" },
      tile(
        "alerts",
        number(alerts.firingCount),
        alerts.firingCount === 1 ? "alert firing" : "alerts firing",
        alerts.firingCount > 0 && "bad",
      ),
      tile(
        "sensors",
        `${number(sensors.total - sensors.silent)}/${number(sensors.total)}`,
        "sensors reporting",
        sensors.silent > 0 && "warn",
      ),
      tile("pipeline", `${ready}/${resources.length}`, "stages running", ready < resources.length && "warn"),
    ),
    alerts.firing.length > 0 && alertList(alerts.firing, pipeline),
    h("div", { class: "heading" }, h("h2", {}, "Results and readings"), range(context).picker),
    charts.length
      ? h(
          "div",
          { class: "cards" },
          charts.map((card) => card.draw(redraw)),
        )
      : empty("Nothing is measured yet. Apply an Ingestion."),
    subjects.length > count &&
      h("p", {}, h("a", { href: here(context, { charts: count + CHARTS_A_PAGE }) }, "More charts")),
  ];
}
