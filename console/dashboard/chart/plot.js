// Values over time, in SVG. Positions are percentages, so a plot fits any width without being measured.
/** @import { DrawnChart, DrawnLine, Step } from "../app.js" */
/** @import { Gesture } from "./gestures.js" */
import { h, svg } from "../dom.js";
import { levels, ticks } from "./axes.js";
import { middle, stretches, usualSpacing } from "./steps.js";

/** What stays the same while a pointer moves. @type {WeakMap<DrawnChart, ReturnType<typeof measure>>} */
const measured = new WeakMap();

/** Its extremes, widened to its error bounds. @type {(point: Step) => number[]} */
const band = ({ lower, upper, min, max }) => [Math.min(lower ?? min, min), Math.max(upper ?? max, max)];

/** With its results from before an edit. @type {(line: DrawnLine) => Step[]} */
export const drawnPoints = ({ points, former }) =>
  former ? [...former, ...points].sort((a, b) => a.time - b.time) : points;

/** @param {DrawnChart} chart */
function measure({ from, to, step, hop, periods, series, spread = [], limits, anomalies, ahead, inputs, overlay }) {
  // A Controller's inputs have a plot of their own, since their unit is not the output's.
  const beside = (/** @type {DrawnLine} */ line) => (inputs ? [] : ((ahead ? line.measured : line.setPoint) ?? []));
  const values = [...series.flatMap(drawnPoints), ...series.flatMap(beside), ...spread].flatMap(band);
  const scale = levels([...values, ...(overlay?.levels ?? []), ...[...limits, ...anomalies].map(({ value }) => value)]);
  const [low, high] = [scale[0][0], scale[scale.length - 1][0]];
  const x = (/** @type {number} */ time) => +(Math.min(1, Math.max(0, (time - from) / (to - from))) * 100).toFixed(2);
  const y = (/** @type {number} */ value) => +(((high - value) / (high - low)) * 100).toFixed(2);
  /** The line through a stretch's means reaches from its first value to its last. @type {(stretch: Step[]) => string} */
  const means = (stretch) => {
    const [start, end] = [stretch[0], stretch[stretch.length - 1]];
    const inner = stretch.map((point) => `${x(middle(point))},${y(point.value)}`);
    return `M${x(start.first)},${y(start.value)}L${inner.join("L")}H${x(end.time)}`;
  };
  /** Each extreme is drawn at its own time. @type {(stretch: Step[]) => string} */
  const outline = (stretch) => {
    const [start, end] = [stretch[0], stretch[stretch.length - 1]];
    const lows = stretch.map((point) => `${x(point.minAt ?? middle(point))},${y(band(point)[0])}`);
    const highs = stretch.map((point) => `${x(point.maxAt ?? middle(point))},${y(band(point)[1])}`).reverse();
    return `M${x(start.first)},${y(start.value)}L${lows.join("L")}L${x(end.time)},${y(end.value)}L${highs.join("L")}Z`;
  };
  const paths = (/** @type {DrawnLine} */ line) => {
    const all = stretches(line.points);
    const [long, lone] = [all.filter((one) => one.length > 1), all.filter((one) => one.length === 1)];
    return {
      band: all.map(outline).join(""),
      line: long.map(means).join(""),
      dot: lone.map(means).join(""),
      former: stretches(line.former ?? [])
        .map(means)
        .join(""),
      [ahead ? "measured" : "set-point"]: stretches(beside(line)).map(means).join(""),
    };
  };
  const gaps = series.flatMap((line) => {
    const width = Math.max(step, hop ?? usualSpacing(line.points));
    return line.gaps.map((time) => {
      const { from: start, to: end } = periods?.get(time) ?? { from: time - width, to: time };
      return `M${x(end)},0V100H${x(start)}V0Z`;
    });
  });
  const all = stretches(spread).map(outline).join("");
  return { scale, x, y, lines: series.map(paths), all, gaps: gaps.join("") };
}

/** @type {(chart: DrawnChart, gesture: Gesture, attributes: import("../dom.js").Attributes, isWide: boolean) => Element} */
export function plot(chart, { cursor, choice }, attributes, isWide) {
  const shape = measured.get(chart) ?? measure(chart);
  measured.set(chart, shape);
  const { scale, x, y, lines, all, gaps } = shape;
  const times = ticks(chart.from, chart.to, isWide ? 9 : 4.1, chart.isDaily);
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
    chart.overlay?.draw(x, y),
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
