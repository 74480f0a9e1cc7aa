// One group, such as a house, with all that a person can see of it and do to it.
/** @import { Context } from "../app.js" */
/** @import { Alerts, Groups } from "../types.js" */
import { encode, get } from "../api.js";
import { chartCard, load } from "../chart/card.js";
import { rangePicker } from "../chart/range.js";
import { h } from "../dom.js";
import { counted, number } from "../format.js";
import { deviceCard } from "./actuators.js";
import { alertRow } from "./alert_row.js";
import { climate, fixedSetPoints, groupPill } from "./group_card.js";
import { cards, empty, here, list } from "./parts.js";
import { scheduleCard } from "./schedules.js";
import { silenceForm, silenceRow } from "./silences.js";
import { subjects } from "./subjects.js";

const ALERTS = 5;
const CHARTS_A_PAGE = 12;

/** @param {Context} context */
export async function group(context) {
  const { pipeline, query } = context;
  const name = query.get("group") ?? "";
  /** @type {[Groups, Alerts]} */
  const [{ groups }, { firing, firingCount }] = await Promise.all([
    get("groups", { group: name, limit: 1 }),
    get("alerts", { group: name, limit: ALERTS, order: "severity", peaks: "true" }),
  ]);
  const found = groups.find(({ nodeGroupId }) => nodeGroupId === name);
  if (!found) return () => [h("h1", {}, name || "Group"), empty("No group has this name. Overview lists them.")];
  const { sensors, schedules, devices, silences } = found;

  const measured = new Set(found.climate.map((spread) => spread.name));
  const all = subjects(pipeline).filter(({ subject }) => !subject.quantity || measured.has(subject.quantity));
  const count = Number(query.get("charts")) || CHARTS_A_PAGE;
  const charts = all.slice(0, count).map(({ subject, title }) => {
    const ours = { ...subject, group: name };
    return { subject, state: load(context, ours), draw: chartCard(context, ours, { title }) };
  });
  // A resource that sums up the whole site, or only other groups, has no results for this one.
  const drawCharts = () =>
    charts
      .filter(({ subject, state }) => subject.quantity || state.failure || state.chart?.total)
      .map(({ draw }) => draw());
  /** @type {(view: string, label: string) => Element} */
  const link = (view, label) => h("a", { class: "button", href: `#${view}${encode({ group: name })}` }, label);
  const moreAlerts = () => h("li", { "data-key": "more" }, link("alerts", `See all ${counted(firingCount, "alert")}`));
  const controls = () => [
    ...schedules.map((one) => scheduleCard(one, context)),
    ...devices.map((one) => deviceCard(one, context)),
  ];
  return () => [
    h(
      "div",
      { class: "heading" },
      h("div", { class: "controls" }, h("h1", {}, h("bdi", {}, name)), groupPill(found, context)),
      h(
        "div",
        { class: "controls" },
        link("sensors", `${number(sensors.well)} of ${counted(sensors.total, "sensor")} well`),
        link("log", "Log"),
      ),
    ),
    found.climate.length > 0 &&
      h("div", { class: "card group" }, climate(found.climate), h("ul", { class: "lines" }, fixedSetPoints(found))),
    list([...firing.map((alert) => alertRow(alert, context, "firing")), firingCount > ALERTS && moreAlerts()]),
    pipeline.mayCommand && silenceForm(name, silences, context),
    list(silences.map((one) => silenceRow(one, context))),
    schedules.length + devices.length > 0 && cards("controls", controls()),
    h("div", { class: "heading", "data-key": "charts heading" }, h("h2", {}, "Charts"), rangePicker(context)),
    cards("charts", drawCharts()),
    all.length > count &&
      h("p", {}, h("a", { class: "button", href: here(context, { charts: count + CHARTS_A_PAGE }) }, "More charts")),
  ];
}
