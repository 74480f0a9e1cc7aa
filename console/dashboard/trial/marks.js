// What a trial draws on its chart: the limits that are tried, and above the plot when alerts were firing.
/** @import { Child, DrawnChart } from "../app.js" */
/** @import { Episodes, TrialOutcome } from "../types.js" */
/** @import { Trial } from "./state.js" */
import { svg } from "../dom.js";
import { changes } from "./state.js";

/** The chart that was last given, since a plot is measured again for each new one. @type {{ from: DrawnChart, limits: string, trial: Trial, chart: DrawnChart } | undefined} */
let last;

/** @type {(chart: DrawnChart, trial: Trial) => DrawnChart} */
export function withMarks(chart, trial) {
  const { above, below } = changes(trial);
  const levels = [above, below].flatMap((limit) => (typeof limit === "number" && Number.isFinite(limit) ? limit : []));
  if (last?.from === chart && last.trial === trial && last.limits === levels.join()) return last.chart;
  const points = [...chart.series.flatMap((line) => line.points), ...(chart.spread ?? [])];
  if (points.length > 0)
    trial.extremes = [Math.min(...points.map(({ min }) => min)), Math.max(...points.map(({ max }) => max))];
  /** @type {(x: (time: number) => number, y: (value: number) => number) => Child} */
  const draw = (x, y) =>
    svg(
      "g",
      { class: trial.request ? "trial-marks outdated" : "trial-marks" },
      trial.outcome && strips(trial.outcome, (time) => x(chart.position(time))),
      levels.map((limit) => [
        svg("line", { x1: 0, x2: "100%", y1: `${y(limit)}%`, y2: `${y(limit)}%` }),
        svg("text", { class: "tried-limit", x: "100%", y: `${y(limit)}%`, dy: -5 }, `trying ${limit}`),
      ]),
    );
  last = { from: chart, limits: levels.join(), trial, chart: { ...chart, overlay: { levels, draw } } };
  return last.chart;
}

/** @type {(outcome: TrialOutcome, x: (time: number) => number) => Child} */
function strips({ from, to, given, tried, alertsHeldFrom, valuesHeldFrom }, x) {
  /** @type {(name: string, label: string, top: number, episodes: Episodes, heldFrom: number | null) => Element} */
  const strip = (name, label, top, { steps }, heldFrom) => {
    const timeOf = (/** @type {number} */ step) => from + ((to - from) * step) / steps.length;
    /** @type {(part: string, start: number, end: number) => Element} */
    const bar = (part, start, end) =>
      svg("rect", { class: part, x: `${x(start)}%`, width: `${x(end) - x(start)}%`, y: top, height: 8 });
    return svg(
      "g",
      { class: name },
      svg("text", { x: 0, y: top - 3 }, label),
      bar("known", Math.min(to, heldFrom ?? from), to),
      firing(steps).map(([start, end]) => bar("firing", timeOf(start), timeOf(end))),
    );
  };
  return [
    strip("given", "It gave", -48, given, alertsHeldFrom),
    strip("tried", "It would give", -22, tried, valuesHeldFrom),
  ];
}

/** Where each run of steps with an alert starts and ends. @type {(steps: number[]) => number[][]} */
function firing(steps) {
  /** @type {number[][]} */
  const runs = [];
  steps.forEach((count, step) => {
    if (count > 0 && steps[step - 1] > 0) runs[runs.length - 1][1] = step + 1;
    else if (count > 0) runs.push([step, step + 1]);
  });
  return runs;
}
