// What several views show.
/** @import { Alert, Alerts, Child, Context, Pipeline, Resource, Series } from "../types.js" */
import { encode, get } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { ago, DAY, HOUR, MINUTE, moment, nameOf, place } from "../format.js";

const RANGES = new Map([
  ["15m", 15 * MINUTE],
  ["1h", HOUR],
  ["6h", 6 * HOUR],
  ["1d", DAY],
  ["7d", 7 * DAY],
  ["30d", 30 * DAY],
  ["1y", 365 * DAY],
]);
const TONES = new Map([
  ["Critical", "bad"],
  ["Warning", "warn"],
]);

/** @type {(text: string) => Element} */
export const empty = (text) => h("p", { class: "empty" }, text);

/** @type {(time: number, pipeline: Pipeline) => Element} */
export const when = (time, { now }) => h("time", { title: moment(time) }, ago(time, now));

/** This view's address with some of its query changed. @type {(context: Context, changes: import("../api.js").Query) => string} */
export const here = ({ query }, changes) =>
  (location.hash.split("?")[0] || "#") + encode({ ...Object.fromEntries(query), ...changes });

/** The chosen range of time, and links to the others. @param {Context} context */
export function range(context) {
  const { now, earliest, archive, replay } = context.pipeline;
  const known = now - (earliest ?? now);
  const names = [...RANGES.keys()];
  const enough = [...RANGES].find(([, length]) => length >= known * 0.9)?.[0] ?? "1y";
  const usual = replay || known < 6 * HOUR ? enough : "6h";
  const chosen = names.find((name) => name === context.query.get("range")) ?? usual;
  const offered = names.filter((name, nth) => archive || name === chosen || nth <= Math.max(names.indexOf(enough), 3));
  const links = offered.map((name) =>
    h("a", { href: here(context, { range: name }), "aria-current": name === chosen && "true" }, name),
  );
  const from = now - (replay && chosen === enough ? Math.max(known, MINUTE) : (RANGES.get(chosen) ?? DAY));
  // A replay's last windows end after its last reading.
  const to = replay ? now + Math.ceil((now - from) / 50) : now + 1;
  return { from, to, picker: h("nav", { class: "segments", "aria-label": "Range of time" }, links) };
}

/**
 * Fetches a chart of a resource's results or of a quantity, with the limits and anomalies of the rules that read it.
 * @param {Context} context
 * @param {{ source?: string, quantity?: string, group?: string, node?: string }} subject
 * @returns {Promise<{ hasValues: boolean, draw: (redraw: () => void) => Element }>}
 */
export async function chartCard(context, subject) {
  const { resources } = context.pipeline;
  const byId = (/** @type {string | undefined} */ id) => resources.find((resource) => resource.id === id);
  const watches = (/** @type {Resource} */ rule) =>
    subject.source
      ? rule.reads.includes(subject.source)
      : rule.quantities[0] === subject.quantity && rule.reads.some((id) => byId(id)?.gives === "goodMeasurements");
  const rules = resources.filter((rule) => rule.gives === "alerts" && watches(rule));
  const { from, to } = range(context);
  /** @type {Series} */
  const data = await get("series", { ...subject, from, to, points: 240 });
  /** @type {Alerts[]} */
  const alerts = await Promise.all(
    rules.filter((rule) => !rule.limits.length).map(({ id }) => get("alerts", { source: id, limit: 300 })),
  );
  const isDrawn = (/** @type {Alert} */ alert) => data.series.some((line) => place(line) === place(alert));
  const anomalies = alerts
    .flatMap(({ past }) => past)
    .filter((alert) => alert.expected !== undefined && isDrawn(alert));
  const limits = [...new Set(rules.flatMap((rule) => rule.limits))];
  const title = subject.source ? nameOf(subject.source) : (subject.quantity ?? "");
  const key = subject.source ?? title;
  const hasValues = data.series.some((line) => line.points.length + line.gaps.length > 0);
  const draw = (/** @type {() => void} */ redraw) =>
    h(
      "section",
      { class: "card chart", "data-key": key },
      h("h3", {}, title),
      h("p", { class: "quiet small" }, byId(subject.source)?.description ?? "Good readings, by sensor."),
      hasValues
        ? chart(key, data, { limits, anomalies, redraw })
        : empty(data.warning ?? `No ${subject.source ? "results" : "readings"} in this time.`),
    );
  return { hasValues, draw };
}

/** @type {(alerts: Alert[], pipeline: Pipeline) => Child} */
export const alertList = (alerts, pipeline) =>
  h(
    "ul",
    { class: "card rows alerts" },
    alerts.map((alert) => {
      const isResolved = alert.state === "Resolved";
      return h(
        "li",
        {},
        h(
          "span",
          { class: `pill ${isResolved ? "good" : (TONES.get(alert.severity) ?? "info")}` },
          isResolved ? "Resolved" : alert.severity,
        ),
        h("div", { class: "grow" }, h("b", {}, nameOf(alert.source)), h("p", {}, alert.message)),
        when(alert.state === "Firing" ? alert.since : alert.timestamp, pipeline),
      );
    }),
  );
