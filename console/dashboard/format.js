// Numbers, times and names as people read them. Clocks have 24 hours, in the browser's time zone.
/** @import { Keyed } from "./app.js" */
/** @import { Labels, Latest } from "./types.js" */

export const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];

/** @type {Map<string | undefined, string>} */
const SYMBOLS = new Map([
  ["celsius", "°C"],
  ["fahrenheit", "°F"],
  ["percent", "%"],
]);
/** By the most decimals that they show. */
const NUMBERS = Array.from({ length: 11 }, (_, most) => new Intl.NumberFormat([], { maximumFractionDigits: most }));
/** A value with no more decimals is taken to be as a device sent it. */
const DECIMALS_OF_A_READING = 4;

/** Without the noise of binary fractions, by the rule of `--output wide`. @type {(value: number) => number} */
export const withoutNoise = (value) => Number(Math.abs(value) < 1e9 ? value.toPrecision(12) : value.toFixed(3));

/**
 * A value that ends within four decimals has all its digits. Any other is rounded to `decimals`, or to three significant digits if that keeps more.
 * @type {(value: number, decimals?: number) => string}
 */
export function number(value, decimals = 2) {
  const size = Math.abs(value);
  if (size >= 1e16 || (size > 0 && size < 1e-4)) return Number(value.toPrecision(4)).toExponential();
  if (Number(value.toFixed(DECIMALS_OF_A_READING)) === withoutNoise(value))
    return NUMBERS[DECIMALS_OF_A_READING].format(value);
  const forThreeDigits = 2 - Math.floor(Math.log10(size || 1)) || 0;
  return NUMBERS[Math.min(NUMBERS.length - 1, Math.max(decimals, forThreeDigits))].format(value);
}

/** @type {(unit?: string) => string} */
export const symbol = (unit) => SYMBOLS.get(unit) ?? unit ?? "";

/** @type {(value: number, unit?: string) => string} */
export const amount = (value, unit) => `${number(value)} ${symbol(unit)}`.trim();

/** @type {(count: number, thing: string) => string} */
export const counted = (count, thing) => `${number(count)} ${thing}${count === 1 ? "" : "s"}`;

/** @type {(millis: number) => string} */
export function span(millis) {
  if (millis < MINUTE) return `${Math.max(0, Math.round(millis / 1000))} s`;
  const minutes = Math.round(millis / MINUTE);
  if (minutes < 60) return `${minutes} min`;
  if (minutes < 600 && minutes % 60) return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  return millis < 2 * DAY ? `${Math.round(millis / HOUR)} h` : `${Math.round(millis / DAY)} days`;
}

/** @type {(time: number, now: number) => string} */
export const ago = (time, now) => (now - time < 1500 ? "just now" : `${span(now - time)} ago`);

/** @type {(options: Intl.DateTimeFormatOptions) => (time: number) => string} */
const formatter = (options) => new Intl.DateTimeFormat([], { hourCycle: "h23", ...options }).format;
export const date = formatter({ dateStyle: "medium" });
export const moment = formatter({ dateStyle: "medium", timeStyle: "medium" });
export const toTheMinute = formatter({ timeStyle: "short" });
export const toTheSecond = formatter({ timeStyle: "medium" });
export const dayAndMonth = formatter({ month: "short", day: "numeric" });
export const monthAndYear = formatter({ month: "short", year: "numeric" });

/** With as much of the date as differs from now's. @type {(time: number, now: number) => string} */
export function clock(time, now) {
  const [then, today] = [new Date(time), new Date(now)];
  if (then.toDateString() === today.toDateString()) return toTheMinute(time);
  return `${then.getFullYear() === today.getFullYear() ? dayAndMonth(time) : date(time)} ${toTheMinute(time)}`;
}

/** `2026-06-01T10:00:00`, in local time. @type {(time: number) => string} */
export const localIso = (time) =>
  new Date(time - new Date(time).getTimezoneOffset() * MINUTE).toISOString().slice(0, 19);

/** The Inventories' labels, by `identity`. @type {Map<string, string>} */
let labels = new Map();

/** Tells keys apart, which `place` may not: two nodes can have one label. @type {(key: Keyed) => string} */
export const identity = ({ nodeGroupId, nodeId }) => [nodeGroupId, nodeId].filter(Boolean).join(" / ");

/** @param {Labels["groups"]} groups */
export function setLabels(groups) {
  labels = new Map();
  for (const [nodeGroupId, nodes] of Object.entries(groups)) {
    for (const [nodeId, label] of Object.entries(nodes)) labels.set(identity({ nodeGroupId, nodeId }), label);
  }
}

/** A node's label, or else its ID. A part has its node's label, and then its own name. @type {(key: Keyed) => string} */
export function nodeName({ nodeGroupId, nodeId }) {
  const id = nodeId ?? "";
  for (let end = id.length; end > 0; end = id.lastIndexOf("/", end - 1)) {
    const label = labels.get(identity({ nodeGroupId, nodeId: id.slice(0, end) }));
    if (label) return label + id.slice(end);
  }
  return id;
}

/** @type {(key: Keyed) => string} */
export const place = (key) => identity({ nodeGroupId: key.nodeGroupId, nodeId: nodeName(key) });

/** An alert's message, less the node with which it begins. @type {(alert: Keyed & { message: string }) => string} */
export function withoutPlace({ nodeGroupId, nodeId, message }) {
  const path = [nodeGroupId, nodeId].filter(Boolean).join("/");
  if (!path) return message;
  if (message.startsWith(`${path}: `)) return message.slice(path.length + 2);
  const afterLabel = message.indexOf(` (${path}): `);
  return afterLabel < 0 ? message : message.slice(afterLabel + path.length + 5);
}

/** The name in `Kind/name`. @type {(id: string) => string} */
export const nameOf = (id) => id.slice(id.indexOf("/") + 1);

/** The name of an alert's source. The site's own alerts are from no resource. @type {(source: string) => string} */
export const sourceName = (source) => (source === "Health/site" ? "Site health" : nameOf(source));

/** `QuorumNotMet` as `Quorum not met`. @type {(reason: string) => string} */
export const words = (reason) => reason.replace(/(?<=.)[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);

/** Why a latest value doesn't stand for the present, if it doesn't. @type {(latest: Latest, now: number) => string | undefined} */
export function doubt({ silent, missing, quality, timestamp, distrusted }, now) {
  if (missing) return `missing values since ${clock(timestamp, now)}`;
  if (silent) return `nothing since ${clock(timestamp, now)}`;
  if (distrusted) {
    const why = distrusted.check === "Stuck" ? "stuck" : "unlike its neighbours";
    return `${why} since ${clock(distrusted.since, now)}`;
  }
  return quality === "Good" ? undefined : words(quality).toLowerCase();
}

/** ` at 14:05`, for a value that is no longer new. @type {(latest: Latest, now: number) => string} */
export const age = ({ timestamp }, now) => (now - timestamp > 5 * MINUTE ? ` at ${clock(timestamp, now)}` : "");
