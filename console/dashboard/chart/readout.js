// A chart's figures: the large one, the table under the plot, and the same as CSV.
/** @import { DrawnChart, DrawnLine } from "../app.js" */
/** @import { Summary } from "../types.js" */
import { h } from "../dom.js";
import { age, amount, clock, date, doubt, localIso, moment, number, place, symbol } from "../format.js";
import { nearest } from "./gestures.js";
import { drawnPoints, usualSpacing } from "./plot.js";

/** The lines, and before them the spread of all keys. @type {(chart: DrawnChart) => [DrawnLine, string, string][]} */
const rows = ({ series, spread, total }) => [
  ...(spread
    ? [/** @type {[DrawnLine, string, string]} */ ([{ points: spread, gaps: [] }, `all ${number(total)}`, "all"])]
    : []),
  ...series.map(
    (line, nth) => /** @type {[DrawnLine, string, string]} */ ([line, place(line) || "all", `line-${nth}`]),
  ),
];

/** A lone line's latest value, which no range changes, with its own time. @type {(chart: DrawnChart, now: number) => Element | undefined} */
export function headline({ series: [line, other], isDaily, ahead }, now) {
  if (other || !line?.latest) return;
  const { latest } = line;
  const about = latest.timestamp + ahead;
  const [trouble, time] = [doubt(latest, now), isDaily ? date(about) : clock(about, now)];
  return h(
    "p",
    { class: "headline" },
    h("b", { class: trouble ? "figure doubtful" : "figure" }, latest.state ?? amount(latest.value, latest.unit)),
    h("small", { class: trouble && "warn" }, trouble ?? (ahead ? `for ${time}` : time)),
  );
}

/** The one of `points` that the cursor is at, or with no cursor the last. @type {(points: Summary[] | undefined, cursor: number | undefined, step: number) => Summary | undefined} */
function pointAt(points = [], cursor, step) {
  if (cursor === undefined) return points.at(-1);
  const near = nearest(points, cursor);
  return near && Math.abs(near.time - cursor) <= usualSpacing({ points, gaps: [] }, step) ? near : undefined;
}

/** @type {(columns: string[], rows: Element[]) => Element} */
const table = (columns, rows) =>
  h(
    "table",
    { class: "readout" },
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        columns.map((name) => h("th", { scope: "col" }, name)),
      ),
    ),
    h("tbody", {}, rows),
  );

/** Each line's value, set point and output, at the cursor or else at its end. @type {typeof readout} */
export function controllerReadout(chart, cursor, now) {
  const row = (/** @type {[DrawnLine, string, string]} */ [line, name, colour]) => {
    const trouble = line.latest && doubt(line.latest, now);
    const points = [line.measured, line.setPoint, line.points].map((all) => pointAt(all, cursor, chart.step));
    return h(
      "tr",
      { class: colour },
      h("th", { scope: "row" }, h("bdi", {}, name), trouble && h("small", { class: "warn" }, ` ${trouble}`)),
      points.map((point) => h("td", {}, point ? number(point.value) : "—")),
    );
  };
  const unit = symbol(chart.series[0].unit);
  const time = cursor === undefined ? "Last in this range" : moment(cursor);
  return table([time, "Value", "Set point", unit ? `Output, ${unit}` : "Output"], rows(chart).map(row));
}

/** With a cursor, each line's step there. Without, its latest value and its extremes. @type {(chart: DrawnChart, cursor: number | undefined, now: number) => Element} */
export function readout(chart, cursor, now) {
  const { series, step, isDaily, isLive } = chart;
  const row = (/** @type {[DrawnLine, string, string]} */ [line, name, colour]) => {
    const near = cursor === undefined ? undefined : nearest(drawnPoints(line), cursor);
    const isFormer = near && line.former?.includes(near);
    const spacing = usualSpacing(isFormer ? { points: line.former ?? [], gaps: [] } : line, step);
    const at = near && Math.abs(near.time - (cursor ?? 0)) <= spacing ? [near] : [];
    const points = cursor === undefined ? line.points : at;
    const sum = (/** @type {boolean} */ isOfValues) =>
      points.reduce((total, one) => total + one.count * (isOfValues ? one.value : 1), 0);
    const mean = points.length ? sum(true) / sum(false) : undefined;
    const latest = cursor === undefined ? line.latest : undefined;
    const value = cursor === undefined && isLive ? latest?.value : mean;
    const extremes = [Math.min(...points.map(({ min }) => min)), Math.max(...points.map(({ max }) => max))];
    const trouble = line.latest && doubt(line.latest, now);
    const [point] = at;
    const measured = cursor !== undefined && pointAt(line.measured, cursor, step);
    const bounds = point?.lower !== undefined && `bounds ${number(point.lower)} to ${number(point.upper ?? 0)}`;
    return h(
      "tr",
      { class: colour },
      h(
        "th",
        { scope: "row" },
        h("bdi", {}, name),
        trouble && series.length > 1 && h("small", { class: "warn" }, ` ${trouble}`),
        latest && !trouble && !isDaily && series.length > 1 && h("small", {}, age(latest, now)),
        bounds && h("small", {}, ` ${bounds}`),
        measured && h("small", {}, ` measured ${number(measured.value)}`),
        point && isFormer && h("small", {}, " before an edit"),
      ),
      h("td", { class: latest && trouble && "doubtful" }, latest?.state ?? (value === undefined ? "—" : number(value))),
      extremes.map((extreme) => h("td", {}, points.length ? number(extreme) : "—")),
    );
  };
  const hasMeans = cursor === undefined || series.some((line) => line.points.some(({ count }) => count > 1));
  const units = [...new Set(series.map(({ unit }) => symbol(unit)))].filter(Boolean).join(", ");
  const columns = [
    cursor === undefined ? `In this range${units && `, ${units}`}` : (isDaily ? date : moment)(cursor),
    cursor === undefined && isLive ? "Latest" : hasMeans ? "Mean" : "Value",
    "Min",
    "Max",
  ];
  return table(columns, rows(chart).map(row));
}

/** A spreadsheet takes no name for a formula. @type {(text?: string | null) => string} */
const quoted = (text) => `"${(text ?? "").replace(/^(?=\s*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"`;

/** A row for each point that is drawn, but for those from before an edit. @type {(chart: DrawnChart, name: string) => void} */
export function download(chart, name) {
  const when = (/** @type {number} */ time) =>
    chart.isDaily ? localIso(time).slice(0, 10) : new Date(time).toISOString();
  const lines = rows(chart).flatMap(([{ nodeGroupId, nodeId, unit, points, measured, setPoint }, label, colour]) =>
    points.map(({ time, value, min, max, lower, upper, count }) => {
      const names = [nodeGroupId, colour === "all" ? `(${label})` : nodeId, unit].map(quoted);
      const inputs = chart.inputs ? [measured, setPoint].map((all) => pointAt(all, time, chart.step)?.value) : [];
      return [when(time), ...names, value, min, max, count, lower, upper, ...inputs].join(",");
    }),
  );
  const first = chart.ahead ? "forecastFor" : chart.isDaily ? "date" : "time";
  const header = `${first},group,node,unit,mean,min,max,count,lower,upper${chart.inputs ? ",measured,setPoint" : ""}`;
  // The byte order mark tells Excel that it is UTF-8.
  const href = URL.createObjectURL(new Blob([`\ufeff${[header, ...lines].join("\r\n")}\r\n`], { type: "text/csv" }));
  /** @type {HTMLElement} */ (h("a", { href, download: `${name}.csv` })).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
