// Fetching a chart: its series, and the limits and anomalies of the rules that watch them.
/** @import { Context, DrawnChart, DrawnLine, Subject } from "../app.js" */
/** @import { Alerts, Chart, Resource, Summary } from "../types.js" */
import { get } from "../api.js";
import { HOUR, identity, nodeName, number } from "../format.js";
import { range } from "./range.js";

/** A day's result is stamped with the day's end, and is drawn and named so much earlier. */
const HALF_A_DAY = 12 * HOUR;

/** Whether its results come a day or more apart. @type {(id: string | undefined, resources: Resource[]) => boolean} */
function comesDaily(id, resources) {
  const { longHop, reads = [] } = resources.find((resource) => resource.id === id) ?? {};
  const ofInputs = id?.startsWith("Formula/") && reads.length > 0 && reads.every((one) => comesDaily(one, resources));
  return Boolean(longHop || ofInputs);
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

/** @type {(context: Context, subject: Subject) => Promise<DrawnChart>} */
export async function fetchChart(context, subject) {
  const [{ resources }, { from, to: asked, isLive }] = [context.pipeline, range(context)];
  const isDaily = comesDaily(subject.source, resources);
  const shift = isDaily ? HALF_A_DAY : 0;
  // A replay's last windows end after its last reading.
  const resource = resources.find(({ id }) => id === subject.source);
  const [lastResult, ahead] = [resource?.lastResult, resource?.ahead ?? 0];
  const end = isLive && lastResult ? Math.max(asked, lastResult + Math.ceil((lastResult - from) / 100)) : asked;
  // A forecast is drawn at the time that it is for.
  const to = isLive ? end + ahead : end;
  const span = { from: isLive ? from : from + shift, to: to + shift, points: 240 };
  /** @type {Chart & { series: DrawnLine[] }} */
  const data = await get("series", {
    ...subject,
    ...span,
    from: span.from - ahead,
    to: span.to - ahead,
    spread: "true",
  });
  /** @type {(name: "measured" | "setPoint", query: Subject & { input?: string }) => Promise<void>} */
  const add = async (name, query) => {
    for (const [nth, points] of (await companions(data.series, { ...query, ...span })).entries()) {
      for (const point of points) point.time -= shift;
      Object.assign(data.series[nth], { [name]: points });
    }
  };
  const { source } = subject;
  const isController = source?.startsWith("Controller/");
  if (resource && ahead) await add("measured", inputOf(resource, resources));
  if (isController)
    await Promise.all([add("measured", { source, input: "measured" }), add("setPoint", { source, input: "setPoint" })]);
  for (const line of data.series) {
    // After a restart on a data folder, the console has no latest result until the next.
    const last = line.points.at(-1);
    if (last?.count === 1)
      line.latest ??= {
        ...last,
        name: "",
        unit: line.unit,
        timestamp: last.time,
        quality: "Good",
        silent: false,
        missing: false,
      };
    for (const point of [...line.points, ...(line.former ?? [])]) point.time += ahead - shift;
    // A Forecast's notices say that it is learning, and stand for no window.
    line.gaps = ahead ? [] : line.gaps.map((time) => time - shift);
    line.latest = line.latest && isLive ? { ...line.latest, timestamp: line.latest.timestamp - shift } : undefined;
  }
  for (const point of data.spread ?? []) point.time += ahead - shift;

  const rules = resources.filter(({ id }) => data.series.some((line) => line.rules?.includes(id)));
  const limits = [...new Set(rules.flatMap((rule) => rule.limits))].map((value) => {
    const ours = rules.filter((rule) => rule.limits.includes(value));
    const covered = data.series.filter((line) => ours.some(({ id }) => line.rules?.includes(id)));
    const names = covered.map((line) => nodeName(line) || line.nodeGroupId).join(", ");
    const some = names.length > 30 ? `${covered.length} of these` : names;
    return { value, label: `limit ${number(value)}${covered.length < data.series.length ? `, only for ${some}` : ""}` };
  });
  const detectors = rules.filter(({ id }) => id.startsWith("AnomalyDetector/"));
  /** @type {Alerts[]} */
  const alerts = await Promise.all(detectors.map(({ id }) => get("alerts", { source: id, limit: 300 })));
  const anomalies = alerts
    .flatMap(({ past }) => past)
    .map((alert) => ({ ...alert, timestamp: alert.timestamp - shift }))
    .filter((alert) => alert.timestamp >= from && alert.timestamp <= to)
    .filter((alert) => data.series.some((line) => identity(line) === identity(alert)));
  const { now } = context.pipeline;
  const present = ahead && now > from && now < to ? now : undefined;
  const chart = { ...data, from: isLive ? from - shift : from, to, isLive, isDaily, limits, anomalies, ahead, present };
  return isController ? { ...chart, inputs: inputsOf(chart) } : chart;
}

/** @type {(controller: DrawnChart) => DrawnChart} */
function inputsOf(controller) {
  const series = controller.series.map(({ measured = [], setPoint }) => ({ points: measured, setPoint, gaps: [] }));
  return { ...controller, series, spread: [], limits: [], anomalies: [] };
}
