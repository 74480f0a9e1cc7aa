// A chart's figures: the large one, and the table under the plot.
/** @import { Child, DrawnChart, DrawnLine, Step } from "../app.js" */
import { h } from "../dom.js";
import { age, clock, doubt, number, place, symbol } from "../format.js";
import { drawnPoints } from "./plot.js";
import { highest, lowest, pointAt } from "./steps.js";
import { isoText, spanText } from "./times.js";

/** Three figures of more characters leave no room for a name on a phone. */
const LONGEST_FIGURE = 9;

/** @typedef {{ line: DrawnLine, name: string, colour: string, isSpread?: boolean }} Row */

/** The lines, and before them the spread of all keys. @type {(chart: DrawnChart) => Row[]} */
export function rowsOf({ series, spread, total }) {
  const lines = series.map((line, nth) => ({ line, name: place(line) || "all", colour: `line-${nth}` }));
  if (!spread) return lines;
  return [
    { line: { points: spread, gaps: [] }, name: `all ${number(total)}`, colour: "all", isSpread: true },
    ...lines,
  ];
}

/** When a value with this timestamp was, or what it is for. @type {(chart: DrawnChart, timestamp: number, now: number) => string} */
export function timeOfValue(chart, timestamp, now) {
  const time = chart.position(timestamp);
  if (chart.isDaily) return spanText(chart, time, time, "long");
  return chart.ahead ? `for ${clock(time, now)}` : clock(time, now);
}

/** A lone line's latest value, which no range changes, with its own time. @type {(chart: DrawnChart, now: number) => Element | undefined} */
export function headline(chart, now) {
  const [line, other] = chart.series;
  if (other || !line?.latest) return;
  const { latest } = line;
  const trouble = doubt(latest, now);
  const figure = latest.state ?? `${number(latest.value, chart.decimals)} ${symbol(latest.unit)}`.trim();
  const time = timeOfValue(chart, latest.timestamp, now);
  return h(
    "p",
    { class: "headline" },
    h("b", { class: trouble ? "figure doubtful" : "figure" }, figure),
    h("small", { class: trouble && "warn" }, trouble && chart.isDaily ? `${time}, ${trouble}` : (trouble ?? time)),
  );
}

/** @type {(time: string, unit: string, columns: string[], rows: Element[]) => Element} */
function table(time, unit, columns, rows) {
  const headings = columns.map((name) => h("th", { scope: "col" }, name));
  const figures = rows.flatMap((row) =>
    [...row.querySelectorAll("td")].map((cell) => cell.firstChild?.textContent ?? ""),
  );
  return h(
    "table",
    { class: figures.some((text) => text.length > LONGEST_FIGURE) ? "readout long" : "readout" },
    h("caption", {}, time),
    h("thead", {}, h("tr", {}, h("td", {}, unit), headings)),
    h("tbody", {}, rows),
  );
}

/** The span of the `points` that are being read, or in a gap the cursor's time. @type {(chart: DrawnChart, points: Step[], cursor: number) => string} */
function timeRead(chart, points, cursor) {
  if (points.length === 0) return spanText(chart, cursor, cursor, "long");
  const first = Math.min(...points.map((point) => point.first));
  return spanText(chart, first, Math.max(...points.map((point) => point.time)), "long");
}

/** Each line's value, set point and output, at the cursor or else at its end. @type {typeof readout} */
export function controllerReadout(chart, cursor, now) {
  const read = (/** @type {Step[] | undefined} */ all) => (cursor === undefined ? all?.at(-1) : pointAt(all, cursor));
  const row = (/** @type {Row} */ { line, name, colour }) => {
    const trouble = line.latest && doubt(line.latest, now);
    return h(
      "tr",
      { class: colour },
      h("th", { scope: "row" }, h("bdi", {}, name), trouble && h("small", { class: "warn" }, ` ${trouble}`)),
      [line.measured, line.setPoint, line.points].map(read).map((at) => h("td", {}, at ? number(at.value) : "—")),
    );
  };
  const unit = symbol(chart.series[0].unit);
  const outputs = chart.series.flatMap((line) => read(line.points) ?? []);
  const time = cursor === undefined ? "Last in this range" : timeRead(chart, outputs, cursor);
  return table(time, "", ["Value", "Set point", unit ? `Output, ${unit}` : "Output"], rowsOf(chart).map(row));
}

/** A point's extreme, with its own time, or with the point's span if that is not known. @type {(chart: DrawnChart, point: Step | undefined, side: "min" | "max") => Element} */
function extreme(chart, point, side) {
  if (!point) return h("td", {}, "—");
  const at = side === "min" ? point.minAt : point.maxAt;
  const time = spanText(chart, at ?? point.first, at ?? point.time, "short");
  return h(
    "td",
    {},
    h("span", {}, number(point[side], chart.decimals)),
    h("time", { datetime: at !== undefined && isoText(chart, at) }, time),
  );
}

/** @type {(points: Step[]) => number | undefined} */
function meanOf(points) {
  const count = points.reduce((sum, point) => sum + point.count, 0);
  return count ? points.reduce((mean, point) => mean + point.value * (point.count / count), 0) : undefined;
}

/** What is said beside a line's name. @type {(chart: DrawnChart, line: DrawnLine, cursor: number | undefined, now: number) => Child} */
function remarks(chart, line, cursor, now) {
  const { latest } = line;
  const [trouble, hasOthers] = [latest && doubt(latest, now), chart.series.length > 1];
  const warning = trouble && hasOthers && h("small", { class: "warn" }, ` ${trouble}`);
  if (cursor === undefined) {
    if (!latest || trouble || !hasOthers) return warning;
    const time = chart.position(latest.timestamp);
    return h("small", {}, chart.isDaily ? ` on ${spanText(chart, time, time, "short")}` : age(latest, now));
  }
  const point = pointAt(drawnPoints(line), cursor);
  const measured = pointAt(line.measured, cursor);
  return [
    warning,
    point?.lower !== undefined && h("small", {}, ` bounds ${number(point.lower)} to ${number(point.upper ?? 0)}`),
    measured && h("small", {}, ` measured ${number(measured.value)}`),
    point && line.former?.includes(point) && h("small", {}, " before an edit"),
  ];
}

/** With a cursor, each line's step there. Without, its latest value and its extremes. @type {(chart: DrawnChart, cursor: number | undefined, now: number) => Element} */
export function readout(chart, cursor, now) {
  const showsLatest = cursor === undefined && chart.isLive;
  /** @type {(line: DrawnLine) => Step[]} */
  const read = (line) => (cursor === undefined ? line.points : [pointAt(drawnPoints(line), cursor) ?? []].flat());
  const row = (/** @type {Row} */ { line, name, colour }) => {
    const points = read(line);
    const latest = showsLatest ? line.latest : undefined;
    const value = showsLatest ? latest?.value : meanOf(points);
    const none = cursor === undefined ? "—" : "no value";
    return h(
      "tr",
      { class: colour },
      h("th", { scope: "row" }, h("bdi", {}, name), remarks(chart, line, cursor, now)),
      h(
        "td",
        { class: latest && doubt(latest, now) && "doubtful" },
        latest?.state ?? (value === undefined ? none : number(value, chart.decimals)),
      ),
      extreme(chart, lowest(points), "min"),
      extreme(chart, highest(points), "max"),
    );
  };
  const rows = rowsOf(chart);
  const allRead = rows.flatMap(({ line }) => read(line));
  const hasMeans = cursor === undefined || allRead.some(({ count }) => count > 1);
  const units = new Set(chart.series.map(({ unit, latest }) => symbol(unit ?? latest?.unit)));
  return table(
    cursor === undefined ? "In this range" : timeRead(chart, allRead, cursor),
    [...units].filter(Boolean).join(", "),
    [showsLatest ? "Latest" : hasMeans ? "Mean" : "Value", "Min", "Max"],
    rows.map(row),
  );
}
