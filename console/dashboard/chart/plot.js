// Values over time, in SVG. Positions are percentages, so a plot fits any width without being measured.
/** @import { DrawnChart, DrawnLine } from "../app.js" */
/** @import { Line, Summary } from "../types.js" */
/** @import { Gesture } from "./gestures.js" */
import { h, svg } from "../dom.js";
import { levels, ticks } from "./axes.js";

/** What stays the same while a pointer moves. @type {WeakMap<DrawnChart, ReturnType<typeof measure>>} */
const measured = new WeakMap();

/** Its extremes, widened to its error bounds. @type {(point: Summary) => number[]} */
const band = ({ lower, upper, min, max }) => [Math.min(lower ?? min, min), Math.max(upper ?? max, max)];

/** With its results from before an edit. @type {(line: Line) => Summary[]} */
export const drawnPoints = ({ points, former }) =>
  former ? [...former, ...points].sort((a, b) => a.time - b.time) : points;

/** @param {DrawnChart} chart */
function measure({ from, to, step, series, spread = [], limits, anomalies, ahead, inputs }) {
  // A Controller's inputs have a plot of their own, since their unit is not the output's.
  const beside = (/** @type {DrawnLine} */ line) => (inputs ? [] : ((ahead ? line.measured : line.setPoint) ?? []));
  const values = [...series.flatMap(drawnPoints), ...series.flatMap(beside), ...spread].flatMap(band);
  const scale = levels([...values, ...[...limits, ...anomalies].map(({ value }) => value)]);
  const [low, high] = [scale[0][0], scale[scale.length - 1][0]];
  const x = (/** @type {number} */ time) => +(Math.min(1, Math.max(0, (time - from) / (to - from))) * 100).toFixed(2);
  const y = (/** @type {number} */ value) => +(((high - value) / (high - low)) * 100).toFixed(2);
  const paths = (/** @type {DrawnLine} */ line) => {
    const runs = stretches(line, step);
    const edge = (/** @type {Summary[]} */ run, /** @type {number} */ side) =>
      run.map((one) => `${x(one.time)},${y(band(one)[side])}`);
    const middle = (/** @type {Summary[]} */ run) =>
      `M${run.map((one) => `${x(one.time)},${y(one.value)}`).join("L")}h0`;
    return {
      band: runs.map((run) => `M${[...edge(run, 0), ...edge(run, 1).reverse()].join("L")}Z`).join(""),
      line: runs
        .filter((run) => run.length > 1)
        .map(middle)
        .join(""),
      dot: runs
        .filter((run) => run.length === 1)
        .map(middle)
        .join(""),
      former: stretches({ points: line.former ?? [], gaps: [] }, step)
        .map(middle)
        .join(""),
      [ahead ? "measured" : "set-point"]: stretches({ points: beside(line), gaps: [] }, step)
        .map(middle)
        .join(""),
    };
  };
  const gaps = series.flatMap((line) => {
    const width = usualSpacing(line, step);
    return line.gaps.map((end) => `M${x(end)},0V100H${x(end - width)}V0Z`);
  });
  const all = paths({ points: spread, gaps: [] }).band;
  return { scale, x, y, lines: series.map(paths), all, gaps: gaps.join("") };
}

/** @type {(chart: DrawnChart, gesture: Gesture, attributes: import("../dom.js").Attributes, isWide: boolean) => Element} */
export function plot(chart, { cursor, choice }, attributes, isWide) {
  const shape = measured.get(chart) ?? measure(chart);
  measured.set(chart, shape);
  const { scale, x, y, lines, all, gaps } = shape;
  const times = ticks(chart.from, chart.to, isWide ? 9 : 4.1);
  const across = (/** @type {number} */ value) => ({ x1: 0, x2: "100%", y1: `${y(value)}%`, y2: `${y(value)}%` });
  const drawing = svg(
    "svg",
    { class: chart.ahead ? "plot forecast" : "plot", tabindex: 0, role: "img", ...attributes },
    scale.map(([level, label]) => [
      svg("line", { class: "grid", ...across(level) }),
      svg("text", { class: "level", x: -8, y: `${y(level)}%` }, label),
    ]),
    times.map(([time, label]) => svg("text", { class: "tick", x: `${x(time)}%`, y: "100%", dy: 18 }, label)),
    svg(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
      svg("path", { class: "gap", d: gaps }),
      svg("path", { class: "spread", d: all }),
      lines.map((paths, nth) =>
        svg(
          "g",
          { class: `line-${nth}` },
          Object.entries(paths).map(([name, d]) => svg("path", { class: name, d })),
        ),
      ),
      choice && svg("path", { class: "choice", d: `M${x(choice[0])},0V100H${x(choice[1])}V0Z` }),
    ),
    chart.limits.map(({ value, label }) => [
      svg("line", { class: "limit", ...across(value) }),
      svg("text", { class: "limit", x: "50%", y: `${y(value)}%`, dy: -5 }, label),
    ]),
    chart.anomalies.map(({ timestamp, value, message }) =>
      svg(
        "circle",
        { class: "anomaly", cx: `${x(timestamp)}%`, cy: `${y(value)}%`, r: 4.5 },
        svg("title", {}, message),
      ),
    ),
    chart.present !== undefined && [
      svg("line", { class: "present", x1: `${x(chart.present)}%`, x2: `${x(chart.present)}%`, y1: 0, y2: "100%" }),
      svg("text", { class: "present", x: `${x(chart.present)}%`, y: 0, dy: -3 }, "now"),
    ],
    cursor !== undefined &&
      svg("line", { class: "cursor", x1: `${x(cursor)}%`, x2: `${x(cursor)}%`, y1: 0, y2: "100%" }),
  );
  // The longest label, unseen, keeps room for them all.
  const longest = scale.map(([, label]) => label).sort((a, b) => b.length - a.length)[0];
  return h("div", { class: "frame" }, h("span", { "aria-hidden": "true" }, longest), drawing);
}

/** @type {(line: Line, step: number) => number} */
export function usualSpacing({ points, gaps }, step) {
  const times = [...points.map(({ time }) => time), ...gaps].sort((a, b) => a - b);
  const spacings = times.slice(1).map((time, nth) => time - times[nth]);
  return Math.max(step, spacings.sort((a, b) => a - b)[spacings.length >> 1] ?? 0);
}

/** A line is not drawn across a missed quorum or a silence. @type {(line: Line, step: number) => Summary[][]} */
function stretches(line, step) {
  const longest = 4 * usualSpacing(line, step);
  /** @type {Summary[][]} */
  const runs = [];
  line.points.forEach((point, nth) => {
    const before = line.points[nth - 1]?.time ?? -Infinity;
    if (point.time - before > longest || line.gaps.some((gap) => gap > before && gap < point.time)) runs.push([]);
    runs[runs.length - 1].push(point);
  });
  return runs;
}
