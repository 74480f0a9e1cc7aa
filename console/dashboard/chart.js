// A chart of values over time, in SVG. Positions are percentages, so it fits any width without being measured.
/** @import { Alert, Line, Point, Series } from "./types.js" */
import { h, svg } from "./dom.js";
import { amount, DAY, HOUR, MINUTE, moment, number, place } from "./format.js";

const TICKS = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720].map((minutes) => minutes * MINUTE);

/** The time under the pointer or the arrow keys, for each chart. @type {Map<string, number>} */
const cursors = new Map();

/**
 * @param {string} title
 * @param {Series} data
 * @param {{ limits: number[], anomalies: Alert[], redraw: () => void }} marks
 */
export function chart(title, data, { limits, anomalies, redraw }) {
  const { from, to, series } = data;
  const points = series.flatMap((line) => line.points);
  const shown = anomalies.filter(({ timestamp }) => timestamp >= from && timestamp <= to);
  const levels = scale([...points.flatMap(band), ...limits, ...shown.map(({ value }) => value)]);
  const [low, high] = [levels[0], levels[levels.length - 1]];
  const x = (/** @type {number} */ time) => +(((time - from) / (to - from)) * 100).toFixed(2);
  const y = (/** @type {number} */ value) => +(((high - value) / (high - low)) * 100).toFixed(2);
  const across = (/** @type {number} */ value) => ({ x1: 0, x2: "100%", y1: `${y(value)}%`, y2: `${y(value)}%` });

  const times = [...new Set(points.map(({ time }) => time))].sort((a, b) => a - b);
  const cursor = cursors.get(title);
  const point = (/** @type {number | undefined} */ time) => {
    if (time === undefined) cursors.delete(title);
    else cursors.set(title, time);
    redraw();
  };
  const handlers = {
    onpointermove: (/** @type {PointerEvent & { currentTarget: Element }} */ event) => {
      const { left, width } = event.currentTarget.getBoundingClientRect();
      point(nearest(points, from + ((event.clientX - left) / width) * (to - from))?.time);
    },
    onkeydown: (/** @type {KeyboardEvent} */ { key }) => {
      if (key === "ArrowLeft") point(times.findLast((time) => time < (cursor ?? to)) ?? cursor);
      if (key === "ArrowRight") point(times.find((time) => time > (cursor ?? from)) ?? cursor);
    },
    onpointerleave: () => point(undefined),
    onblur: () => point(undefined),
  };

  const drawn = series.map((line, nth) =>
    svg(
      "g",
      { class: `line-${nth}` },
      stretches(line, data.step).map((run) => {
        const edge = (/** @type {number} */ side) => run.map((one) => `${x(one.time)},${y(band(one)[side])}`);
        const middle = run.map((one) => `${x(one.time)},${y(one.value)}`).join("L");
        return [
          svg("path", { class: "band", d: `M${[...edge(0), ...edge(1).reverse()].join("L")}Z` }),
          svg("path", { class: run.length > 1 ? "line" : "line dot", d: `M${middle}h0` }),
        ];
      }),
    ),
  );
  const gaps = series.flatMap((line) => line.gaps.map((time) => [time, usualSpacing(line, data.step)]));
  const plot = svg(
    "svg",
    {
      class: "plot",
      tabindex: 0,
      role: "img",
      "aria-label": `${title} over time. The arrow keys step through it.`,
      ...handlers,
    },
    levels.map((level) => [
      svg("line", { class: "grid", ...across(level) }),
      svg("text", { class: "level", x: -8, y: `${y(level)}%` }, number(level)),
    ]),
    ticks(from, to).map(([time, label]) => svg("text", { class: "tick", x: `${x(time)}%`, y: "100%", dy: 18 }, label)),
    svg(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
      svg("path", {
        class: "gap",
        d: gaps.map(([end, width]) => `M${x(end)},0V100H${Math.max(0, x(end - width))}V0Z`).join(""),
      }),
      drawn,
    ),
    limits.map((limit) => [
      svg("line", { class: "limit", ...across(limit) }),
      svg("text", { class: "limit", x: "50%", y: `${y(limit)}%`, dy: -5 }, `limit ${number(limit)}`),
    ]),
    shown.map(({ timestamp, value, message }) =>
      svg(
        "circle",
        { class: "anomaly", cx: `${x(timestamp)}%`, cy: `${y(value)}%`, r: 4.5 },
        svg("title", {}, message),
      ),
    ),
    cursor !== undefined &&
      svg("line", { class: "cursor", x1: `${x(cursor)}%`, x2: `${x(cursor)}%`, y1: 0, y2: "100%" }),
  );

  const readings = series.map((line, nth) => {
    const at = nearest(line.points, cursor ?? to);
    const bounds = at?.lower !== undefined && h("small", {}, ` (${band(at).map(number).join(" to ")})`);
    return (
      at &&
      h("li", { class: `line-${nth}` }, h("b", {}, amount(at.value, line.unit)), bounds, " ", h("bdi", {}, place(line)))
    );
  });
  const notes = [
    times.length > 0 && moment(cursor ?? times[times.length - 1]),
    points.some(({ count }) => count > 1) && "each point is a mean",
    gaps.length > 0 && "shaded: too few sensors for a result",
    shown.length > 0 && "circled: anomalies",
    data.total > series.length && `${series.length} of ${number(data.total)} shown`,
    data.warning,
  ];
  return [
    h("ul", { class: series.length > 1 ? "readings" : "readings single" }, readings),
    h("div", { class: "frame" }, plot),
    h("p", { class: "quiet small" }, notes.filter(Boolean).join(" · ")),
  ];
}

/** Its error bounds, or else the range of the values in it. @type {(point: Point) => number[]} */
const band = ({ lower, upper, min, max }) => [lower ?? min, upper ?? max];

/** @type {(points: Point[], time: number) => Point | undefined} */
const nearest = (points, time) =>
  points.reduce((best, one) => (Math.abs(one.time - time) < Math.abs(best.time - time) ? one : best), points[0]);

/** @type {(line: Line, step: number) => number} */
function usualSpacing({ points, gaps }, step) {
  const times = [...points.map(({ time }) => time), ...gaps].sort((a, b) => a - b);
  const spacings = times.slice(1).map((time, nth) => time - times[nth]);
  return Math.max(step, spacings.sort((a, b) => a - b)[spacings.length >> 1] ?? 0);
}

/** A line is not drawn across a missed quorum or a silence. @type {(line: Line, step: number) => Point[][]} */
function stretches(line, step) {
  const longest = 4 * usualSpacing(line, step);
  /** @type {Point[][]} */
  const runs = [];
  line.points.forEach((point, nth) => {
    const before = line.points[nth - 1]?.time ?? -Infinity;
    if (point.time - before > longest || line.gaps.some((gap) => gap > before && gap < point.time)) runs.push([]);
    runs[runs.length - 1].push(point);
  });
  return runs;
}

/** Round levels that take in all the values. @type {(values: number[]) => number[]} */
function scale(values) {
  const low = values.reduce((a, b) => Math.min(a, b), values[0] ?? 0);
  const high = values.reduce((a, b) => Math.max(a, b), low);
  const rough = Math.max(high - low, Math.abs(high) / 1e4) / 4 || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const [first, last] = [Math.floor(low / step - 0.05), Math.ceil(high / step + 0.05)];
  return Array.from({ length: last - first + 1 }, (_, nth) => (first + nth) * step);
}

/** Round local times, and their labels. @type {(from: number, to: number) => [number, string][]} */
function ticks(from, to) {
  const step = TICKS.find((tick) => tick * 5 >= to - from) ?? Math.ceil((to - from) / 5 / DAY) * DAY;
  const offset = new Date(to).getTimezoneOffset() * MINUTE;
  const first = Math.ceil((from - offset) / step) * step + offset;
  const times = Array.from({ length: 6 }, (_, nth) => first + nth * step).filter(
    (time) => time < to - (to - from) / 25,
  );
  return times.map((time) => [
    time,
    (time - offset) % DAY === 0
      ? new Date(time + HOUR).toLocaleDateString([], { month: "short", day: "numeric" })
      : new Date(time).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23" }),
  ]);
}
