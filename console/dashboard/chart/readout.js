// A chart's figures: the large one, the table under the plot, and the same as CSV.
/** @import { DrawnChart } from "../app.js" */
/** @import { Line } from "../types.js" */
import { h } from "../dom.js";
import { age, amount, clock, date, doubt, localIso, moment, number, place, symbol } from "../format.js";
import { nearest } from "./gestures.js";
import { drawnPoints, usualSpacing } from "./plot.js";

/** The lines, and before them the spread of all keys. @type {(chart: DrawnChart) => [Line, string, string][]} */
const rows = ({ series, spread, total }) => [
  ...(spread
    ? [/** @type {[Line, string, string]} */ ([{ points: spread, gaps: [] }, `all ${number(total)}`, "all"])]
    : []),
  ...series.map((line, nth) => /** @type {[Line, string, string]} */ ([line, place(line) || "all", `line-${nth}`])),
];

/** A lone line's latest value, which no range changes, with its own time. @type {(chart: DrawnChart, now: number) => Element | undefined} */
export function headline({ series: [line, other], isDaily }, now) {
  if (other || !line?.latest) return;
  const { latest } = line;
  const [trouble, time] = [doubt(latest, now), isDaily ? date(latest.timestamp) : clock(latest.timestamp, now)];
  return h(
    "p",
    { class: "headline" },
    h("b", { class: trouble ? "figure doubtful" : "figure" }, latest.state ?? amount(latest.value, latest.unit)),
    h("small", { class: trouble && "warn" }, trouble ?? time),
  );
}

/** With a cursor, each line's step there. Without, its latest value and its extremes. @type {(chart: DrawnChart, cursor: number | undefined, now: number) => Element} */
export function readout(chart, cursor, now) {
  const { series, step, isDaily, isLive } = chart;
  const row = (/** @type {[Line, string, string]} */ [line, name, colour]) => {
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
  return h(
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
    h("tbody", {}, rows(chart).map(row)),
  );
}

/** A spreadsheet takes no name for a formula. @type {(text?: string | null) => string} */
const quoted = (text) => `"${(text ?? "").replace(/^(?=\s*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"`;

/** A row for each point that is drawn, but for those from before an edit. @type {(chart: DrawnChart, name: string) => void} */
export function download(chart, name) {
  const when = (/** @type {number} */ time) =>
    chart.isDaily ? localIso(time).slice(0, 10) : new Date(time).toISOString();
  const lines = rows(chart).flatMap(([{ nodeGroupId, nodeId, unit, points }, label, colour]) =>
    points.map(({ time, value, min, max, lower, upper, count }) => {
      const names = [nodeGroupId, colour === "all" ? `(${label})` : nodeId, unit].map(quoted);
      return [when(time), ...names, value, min, max, count, lower, upper].join(",");
    }),
  );
  const header = `${chart.isDaily ? "date" : "time"},group,node,unit,mean,min,max,count,lower,upper`;
  // The byte order mark tells Excel that it is UTF-8.
  const href = URL.createObjectURL(new Blob([`\ufeff${[header, ...lines].join("\r\n")}\r\n`], { type: "text/csv" }));
  /** @type {HTMLElement} */ (h("a", { href, download: `${name}.csv` })).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
