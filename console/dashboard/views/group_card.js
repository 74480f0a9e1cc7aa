// One group at a glance: its climate, set points, devices and alerts.
/** @import { Child, Context } from "../app.js" */
/** @import { Alert, Device, Group, Spread } from "../types.js" */
import { encode } from "../api.js";
import { h } from "../dom.js";
import { amount, counted, nameOf, nodeName, number, sourceName } from "../format.js";
import { devicePill } from "./actuators.js";
import { severityPill } from "./alert_row.js";
import { health } from "./health.js";
import { schedulePill } from "./schedules.js";
import { times } from "./silences.js";

/** A card shows so many quantities, set points and devices. The group's page has all. */
const MOST = 6;

/** @type {(spread: Spread) => string | undefined} */
function reading({ min, max, unit, states }) {
  if (min === null || max === null) return;
  const counts = Object.entries(states);
  if (counts.length === 1) return counts[0][0];
  if (counts.length > 1) return counts.map(([state, count]) => `${count} ${state}`).join(", ");
  return number(min) === number(max) ? amount(max, unit) : `${number(min)} to ${amount(max, unit)}`;
}

/** From the lowest to the highest of each quantity's present readings. @type {(spreads: Spread[]) => Child} */
export function climate(spreads) {
  /** @param {Spread} spread */
  const item = (spread, text = reading(spread)) =>
    h("li", {}, h("b", { class: !text && "doubtful" }, text ?? "no reading"), h("small", {}, spread.name));
  return (
    spreads.length > 0 &&
    h(
      "ul",
      { class: "values climate" },
      spreads.map((spread) => item(spread)),
    )
  );
}

/** The worst that is true of it. It is green only if nothing is wrong. @type {(group: Group, context: Context) => Element} */
export function groupPill({ firing, firingCount, devices, sensors, schedules, silences }, { pipeline }) {
  const isStalled = pipeline.resources.some(
    (one) => schedules.some(({ schedule }) => schedule === one.id) && health(one, pipeline)[0] !== "good",
  );
  const has = (/** @type {string} */ state) => devices.some((device) => device.state === state);
  /** @type {[boolean, string, string][]} */
  const states = [
    [firing[0]?.severity === "Critical", "bad", counted(firingCount, "alert")],
    [has("NotAsCommanded"), "bad", "Not as commanded"],
    [firing[0]?.severity === "Warning", "warn", counted(firingCount, "alert")],
    [has("FailSafe"), "warn", "Fail-safe"],
    [sensors.well < sensors.total, "warn", `${counted(sensors.total - sensors.well, "sensor")} not well`],
    [isStalled, "warn", "Set point in doubt"],
    [has("Held"), "warn", "Held by a person"],
    [silences.some(({ from = 0 }) => from <= pipeline.now), "info", "Silenced"],
    [firingCount > 0, "info", counted(firingCount, "alert")],
    [sensors.total === 0, "info", "No sensor heard"],
  ];
  const [, tone, words] = states.find(([holds]) => holds) ?? [true, "good", "Well"];
  return h("span", { class: `pill ${tone}` }, words);
}

/** @type {(name: Child, value: Child, pill?: Child) => Element} */
const line = (name, value, pill) => h("li", {}, h("span", { class: "grow" }, name), h("b", {}, value), pill);

/** @type {(group: Group) => Element[]} */
export const fixedSetPoints = (group) =>
  Object.entries(group.fixedSetPoints).map(([id, value]) => line(`${nameOf(id)}, set point`, number(value)));

/** Its command, unless it is known to do something else. @type {(device: Device) => string | undefined} */
const position = ({ present, report, contradicted }) => (contradicted ? report?.state : present?.command);

/** @type {(alert: Alert) => Element} */
const alertLine = (alert) =>
  line(
    [sourceName(alert.source), " ", h("bdi", { class: "quiet" }, nodeName(alert))],
    "",
    severityPill(alert.severity),
  );

/** @type {(label: string, lines: Element[], total?: number) => Child} */
const section = (label, lines, total = lines.length) =>
  lines.length > 0 &&
  h(
    "ul",
    { class: "lines", "aria-label": label },
    lines.slice(0, MOST),
    total > Math.min(MOST, lines.length) &&
      h("li", { class: "quiet small" }, `and ${number(total - Math.min(MOST, lines.length))} more`),
  );

/** @type {(group: Group, context: Context) => Element} */
export function groupCard(group, context) {
  const { nodeGroupId, sensors, schedules, devices, firing, firingCount, silences } = group;
  const setPoints = schedules.map((one) =>
    line(nameOf(one.schedule), amount(one.value, one.unit ?? undefined), schedulePill(one, context)),
  );
  const deviceLines = devices.map((one) => line(one.device, position(one), devicePill(one)));
  return h(
    "section",
    { class: "card group", "data-key": `group ${nodeGroupId}` },
    h(
      "div",
      { class: "heading" },
      h("h3", {}, h("a", { href: `#group${encode({ group: nodeGroupId })}` }, h("bdi", {}, nodeGroupId))),
      groupPill(group, context),
    ),
    climate(group.climate.slice(0, MOST)),
    section("Alerts", firing.map(alertLine), firingCount),
    section("Set points", [...setPoints, ...fixedSetPoints(group)]),
    section("Devices", deviceLines),
    silences.map((one) =>
      h("p", { class: "info small" }, `Silenced by ${one.by} ${times(one, context.pipeline.now)}.`),
    ),
    h("p", { class: "quiet small" }, `${number(sensors.well)} of ${counted(sensors.total, "sensor")} well`),
  );
}
