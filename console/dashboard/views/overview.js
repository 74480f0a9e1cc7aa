// What a grower wants first: is anything wrong, and how is each house.
/** @import { Context } from "../app.js" */
/** @import { Alerts, Groups } from "../types.js" */
import { get } from "../api.js";
import { chartCard } from "../chart/card.js";
import { rangePicker } from "../chart/range.js";
import { h } from "../dom.js";
import { counted, number } from "../format.js";
import { alertRow } from "./alert_row.js";
import { groupCard } from "./group_card.js";
import { health } from "./health.js";
import { cards, empty, here, list, offsetOf, pages, searchField } from "./parts.js";
import { subjects } from "./subjects.js";

const GROUPS_A_PAGE = 12;
const CHARTS_A_PAGE = 12;
const ALERTS = 3;

/** @type {(view: string, figure: number, label: string, tone: string | false) => Element} */
const tile = (view, figure, label, tone) =>
  h("a", { class: "card tile", href: `#${view}` }, h("b", { class: tone }, number(figure)), label);

/** @type {(view: string, well: number, total: number, thing: string) => Element} */
const shareTile = (view, well, total, thing) =>
  tile(view, well, `of ${counted(total, thing)} well`, well < total && "warn");

/** @param {Context} context */
export async function overview(context) {
  const { pipeline, query } = context;
  const { resources } = pipeline;
  const search = query.get("search");
  /** @type {[Alerts, Groups]} */
  const [{ firingCount, firing, occurred, occurredCount }, site] = await Promise.all([
    get("alerts", { limit: ALERTS, order: "severity", peaks: "true" }),
    get("groups", { search, offset: offsetOf(context), limit: GROUPS_A_PAGE }),
  ]);
  const { total, groups, sensors, deviceCount, troubledDevices } = site;
  const [all, count] = [subjects(pipeline), Number(query.get("charts")) || CHARTS_A_PAGE];
  const charts = all.slice(0, count).map(({ subject, title }) => chartCard(context, subject, { title }));
  const wellStages = resources.filter((resource) => health(resource, pipeline)[0] === "good").length;
  const critical = occurred.filter(({ severity }) => severity === "Critical");
  const hasMoreAlerts = firingCount > ALERTS || (critical.length === ALERTS && occurredCount > ALERTS);
  const moreAlerts = () =>
    h(
      "li",
      { "data-key": "more" },
      h("a", { class: "button", href: "#alerts" }, `See all ${counted(firingCount + occurredCount, "alert")}`),
    );
  const isPaged = total > GROUPS_A_PAGE;
  return () => [
    h("h1", { class: "unseen" }, "Overview"),
    h(
      "div",
      { class: "tiles" },
      tile("alerts", firingCount, firingCount === 1 ? "alert firing" : "alerts firing", firingCount > 0 && "bad"),
      shareTile("sensors", sensors.well, sensors.total, "sensor"),
      deviceCount > 0 &&
        tile(
          "actuators",
          troubledDevices,
          `of ${counted(deviceCount, "device")} in trouble`,
          troubledDevices > 0 && "bad",
        ),
      shareTile("pipeline", wellStages, resources.length, "stage"),
    ),
    list([
      ...critical.map((alert) => alertRow(alert, context, "occurred")),
      ...firing.map((alert) => alertRow(alert, context, "firing")),
      hasMoreAlerts && moreAlerts(),
    ]),
    h(
      "div",
      { class: "heading", "data-key": "groups heading" },
      h("h2", {}, counted(total, "group"), isPaged && h("small", {}, ", those in trouble first")),
      (isPaged || search) && searchField(context, "Find a group"),
    ),
    groups.length > 0
      ? cards(
          "groups",
          groups.map((group) => groupCard(group, context)),
        )
      : empty(search ? "No group matches." : "No sensor has been heard yet."),
    pages(context, GROUPS_A_PAGE, total),
    h("div", { class: "heading", "data-key": "charts heading" }, h("h2", {}, "The whole site"), rangePicker(context)),
    charts.length > 0
      ? cards(
          "charts",
          charts.map((card) => card()),
        )
      : empty("Nothing is measured yet. Apply an Ingestion."),
    all.length > count &&
      h("p", {}, h("a", { class: "button", href: here(context, { charts: count + CHARTS_A_PAGE }) }, "More charts")),
  ];
}
