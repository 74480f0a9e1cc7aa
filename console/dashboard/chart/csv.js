// What a chart draws, as a file.
/** @import { DrawnChart } from "../app.js" */
import { h } from "../dom.js";
import { localIso, withoutNoise } from "../format.js";
import { rowsOf } from "./readout.js";
import { pointAt } from "./steps.js";
import { isoText } from "./times.js";

/** A spreadsheet takes no name for a formula. @type {(text?: string | null) => string} */
const quoted = (text) => `"${(text ?? "").replace(/^(?=\s*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"`;

/** A row for each point that is drawn, but for those from before an edit. @type {(chart: DrawnChart, name: string) => void} */
export function download(chart, name) {
  const when = (/** @type {number | undefined} */ time) => (time === undefined ? "" : isoText(chart, time));
  const cell = (/** @type {number | undefined} */ value) => (value === undefined ? "" : withoutNoise(value));
  const lines = rowsOf(chart).flatMap(({ line, name: label, isSpread }) =>
    line.points.map(({ first, time, value, min, max, minAt, maxAt, lower, upper, count }) => {
      const names = [line.nodeGroupId, isSpread ? `(${label})` : line.nodeId, line.unit].map(quoted);
      const inputs = chart.inputs ? [line.measured, line.setPoint].map((all) => pointAt(all, time)?.value) : [];
      const figures = [value, min, max, count, lower, upper, ...inputs].map(cell);
      const period = chart.periods?.get(time);
      const times = period
        ? [when(first), when(minAt), when(maxAt), localIso(period.lastDate).slice(0, 10)]
        : [time, minAt, maxAt, first].map(when);
      return [times[0], ...names, ...figures, ...times.slice(1)].join(",");
    }),
  );
  const header = [
    chart.ahead ? "forecastFor" : chart.isDaily ? "date" : "time",
    "group,node,unit,mean,min,max,count,lower,upper",
    ...(chart.inputs ? ["measured,setPoint"] : []),
    chart.isDaily ? "minAt,maxAt,lastDate" : "minAt,maxAt,first",
  ].join(",");
  // The byte order mark tells Excel that it is UTF-8.
  const href = URL.createObjectURL(new Blob([`\ufeff${[header, ...lines].join("\r\n")}\r\n`], { type: "text/csv" }));
  /** @type {HTMLElement} */ (h("a", { href, download: `${name}.csv` })).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
