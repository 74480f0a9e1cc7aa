// Fetching a chart: its series, and the limits and anomalies of the rules that watch them.
/** @import { Context, DrawnChart, DrawnLine, Step, Subject } from "../app.js" */
/** @import { Alerts, Calendar, Chart, Latest, Resource, Summary } from "../types.js" */
import { get } from "../api.js";
import { HOUR, identity, MINUTE, nodeName, number } from "../format.js";
import { datesOf } from "./calendar.js";
import { range } from "./range.js";
import { markBreaks, move } from "./steps.js";

/** How many steps a chart has, and how many it may have so that each daily result is one. */
const [STEPS, MOST_STEPS] = [240, 1000];
/** A length of time, such as 6h, is widened to hold so many results of whole days. */
const FEWEST_PERIODS = 7;

/** When its results come. A Formula's come as those that it reads do, if they all agree. @type {(id: string | undefined, resources: Resource[]) => { hop?: number, calendar?: Calendar }} */
function timingOf(id, resources) {
  const resource = resources.find((one) => one.id === id);
  // A Forecast's hop is only an upper limit.
  if (!resource || resource.ahead) return {};
  if (!id?.startsWith("Formula/")) return { hop: resource.hop ?? undefined, calendar: resource.calendar ?? undefined };
  const [first = {}, ...others] = resource.reads.map((input) => timingOf(input, resources));
  return others.every((other) => JSON.stringify(other) === JSON.stringify(first)) ? first : {};
}

/** For each of `lines`, its key's points in another series. @type {(lines: DrawnLine[], query: Record<string, string | number | undefined>) => Promise<Summary[][]>} */
async function companions(lines, query) {
  if (lines.length === 0) return [];
  const keys = JSON.stringify(lines.map((line) => [line.nodeGroupId ?? null, line.nodeId ?? null]));
  /** @type {Chart} */
  const { series } = await get("series", { ...query, keys });
  return lines.map((line) => series.find((other) => identity(other) === identity(line))?.points ?? []);
}

/** What a Forecast reads. @type {(forecast: Resource, resources: Resource[]) => Subject} */
function inputOf({ reads: [id], quantities: [quantity] }, resources) {
  return resources.find((resource) => resource.id === id)?.gives === "results" ? { source: id } : { quantity };
}

/**
 * The timestamps to ask for, and how the answer is to be laid on the axis.
 * @param {Context} context @param {Resource | undefined} resource
 */
function frameOf(context, resource) {
  const { name, from, to: asked, isLive } = range(context);
  const { hop, calendar } = timingOf(resource?.id, context.pipeline.resources);
  const [lastResult, ahead] = [resource?.lastResult, resource?.ahead ?? 0];
  // A replay's last windows end after its last reading.
  const end = isLive && lastResult ? Math.max(asked, lastResult + Math.ceil((lastResult - from) / 100)) : asked;
  if (!calendar || !hop) {
    // A forecast is drawn at the time that it is for.
    const to = isLive ? end + ahead : end;
    const position = (/** @type {number} */ time) => time + ahead;
    const query = { from: from - ahead, to: to - ahead, points: STEPS };
    return { query, axis: { from, to, isLive, hop, ahead, position, periods: undefined, isWidened: false } };
  }
  const { periods, position, earliestFor, latestFor } = datesOf(calendar, hop);
  const isLength = name !== undefined && name !== "all";
  const start = isLength ? Math.min(from, context.pipeline.now - FEWEST_PERIODS * hop) : from;
  const times = { from: name ? start : earliestFor(from), to: isLive ? end : latestFor(end) };
  times.from = Math.min(times.from, times.to - 1);
  // A day has 23 hours when summer time begins.
  const points = Math.min(MOST_STEPS, Math.max(STEPS, Math.ceil((times.to - times.from) / (22 * HOUR))));
  const axis = { from: start, to: asked, isLive, hop, ahead, position, periods, isWidened: start < from };
  return { query: { ...times, points }, axis };
}

/** A line's last value, for when the console has no latest one, as after a restart. @type {(line: DrawnLine, isSilent: (time: number) => boolean) => Latest | undefined} */
function lastAsLatest({ last, unit }, isSilent) {
  if (!last || last.first !== last.time) return;
  const { value, time } = last;
  return { name: "", value, unit, timestamp: time, quality: "Good", silent: isSilent(time), missing: false };
}

/** Moves the chart's points to their places on the axis, and finds the breaks in its lines. @param {DrawnChart} chart */
function layOut(chart) {
  const { series, spread, step, hop, position, periods } = chart;
  /** Of months, the answer may have one too many. @type {(time: number) => boolean} */
  const isInRange = (time) => chart.isLive || (periods?.get(time)?.from ?? -Infinity) < chart.to;
  /** @type {(points: Step[], ownHop?: number, gaps?: number[]) => Step[]} */
  const placed = (points, ownHop, gaps) => {
    for (const point of points) move(point, position);
    markBreaks(points, step, ownHop, gaps);
    for (const point of points) {
      // Months differ in length, and so do days when summer time changes.
      const period = periods?.get(point.time);
      if (period) point.reach = (period.to - period.from) / 2;
    }
    return points.filter(({ first }) => isInRange(first));
  };
  for (const line of series) {
    // A Forecast's notices say that it is learning, and stand for no window.
    line.gaps = chart.ahead ? [] : line.gaps.map(position).filter(isInRange);
    line.points = placed(line.points, hop, line.gaps);
    // An edit may have changed the hop.
    line.former &&= placed(line.former);
    for (const beside of [line.measured, line.setPoint]) markBreaks(beside ?? [], step);
  }
  chart.spread = spread && placed(spread, hop);
  const shown = [...(periods?.keys() ?? [])].filter(isInRange).flatMap((time) => periods?.get(time) ?? []);
  chart.from = Math.min(chart.from, ...shown.map(({ from }) => from));
  chart.to = Math.max(chart.to, ...shown.map(({ to }) => to));
}

/** Enough to tell a hundred levels apart between its lowest and its highest value. @type {(lines: DrawnLine[]) => number} */
function decimalsFor(lines) {
  const points = lines.flatMap((line) => line.points);
  const height = Math.max(...points.map(({ max }) => max)) - Math.min(...points.map(({ min }) => min));
  return height > 1e-8 ? Math.max(2, 2 - Math.floor(Math.log10(height))) : 2;
}

/** @type {(rules: Resource[], lines: DrawnLine[]) => DrawnChart["limits"]} */
function limitsOf(rules, lines) {
  return [...new Set(rules.flatMap((rule) => rule.limits))].map((value) => {
    const ours = rules.filter((rule) => rule.limits.includes(value));
    const covered = lines.filter((line) => ours.some(({ id }) => line.rules?.includes(id)));
    const names = covered.map((line) => nodeName(line) || line.nodeGroupId).join(", ");
    const some = names.length > 30 ? `${covered.length} of these` : names;
    return { value, label: `limit ${number(value)}${covered.length < lines.length ? `, only for ${some}` : ""}` };
  });
}

/** @type {(rules: Resource[], chart: DrawnChart) => Promise<DrawnChart["anomalies"]>} */
async function anomaliesOf(rules, { series, from, to, isDaily, position }) {
  const detectors = rules.filter(({ id }) => id.startsWith("AnomalyDetector/"));
  /** @type {Alerts[]} */
  const alerts = await Promise.all(detectors.map(({ id }) => get("alerts", { source: id, limit: 300 })));
  return alerts
    .flatMap(({ past }) => past)
    .map((alert) => (isDaily ? { ...alert, timestamp: position(alert.timestamp) } : alert))
    .filter((alert) => alert.timestamp >= from && alert.timestamp <= to)
    .filter((alert) => series.some((line) => identity(line) === identity(alert)));
}

/** @type {(context: Context, subject: Subject) => Promise<DrawnChart>} */
export async function fetchChart(context, subject) {
  const { resources, now } = context.pipeline;
  const { source } = subject;
  const resource = resources.find(({ id }) => id === source);
  const { query, axis } = frameOf(context, resource);
  const { from, to, isLive, hop, ahead } = axis;
  /** @type {Chart & { series: DrawnLine[] }} */
  const data = await get("series", { ...subject, ...query, spread: "true" });

  /** @type {(name: "measured" | "setPoint", other: Subject & { input?: string }) => Promise<void>} */
  const add = async (name, other) => {
    const all = await companions(data.series, { ...other, from, to, points: STEPS });
    for (const [nth, points] of all.entries()) Object.assign(data.series[nth], { [name]: points });
  };
  const isController = source?.startsWith("Controller/");
  if (resource && ahead) await add("measured", inputOf(resource, resources));
  if (isController)
    await Promise.all([add("measured", { source, input: "measured" }), add("setPoint", { source, input: "setPoint" })]);

  // These are the console's limits for a key whose pace it has yet to see. A Schedule's value stands until the next.
  const silence = source?.startsWith("Schedule/") ? Infinity : hop ? Math.max(3 * hop, 5 * MINUTE) : HOUR;
  for (const line of data.series) {
    line.latest = isLive ? (line.latest ?? lastAsLatest(line, (time) => now - time > silence)) : undefined;
  }
  const rules = resources.filter(({ id }) => data.series.some((line) => line.rules?.includes(id)));
  /** @type {DrawnChart} */
  const chart = {
    ...data,
    ...axis,
    isDaily: axis.periods !== undefined,
    decimals: decimalsFor(data.series),
    limits: limitsOf(rules, data.series),
    anomalies: [],
    present: ahead && now > from && now < to ? now : undefined,
  };
  layOut(chart);
  chart.anomalies = await anomaliesOf(rules, chart);
  return isController ? { ...chart, inputs: inputsOf(chart) } : chart;
}

/** @type {(controller: DrawnChart) => DrawnChart} */
function inputsOf(controller) {
  const series = controller.series.map(({ measured = [], setPoint }) => ({ points: measured, setPoint, gaps: [] }));
  return { ...controller, series, spread: [], limits: [], anomalies: [] };
}
