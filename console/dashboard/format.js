// Numbers, times and names as people read them.
/** @import { Keyed } from "./types.js" */

export const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];

/** @type {Map<string | undefined, string>} */
const SYMBOLS = new Map([
  ["celsius", "°C"],
  ["fahrenheit", "°F"],
  ["percent", "%"],
]);

/** @type {(value: number) => string} */
export function number(value) {
  const size = Math.abs(value);
  if (size >= 1e9 || (size > 0 && size < 1e-4)) return value.toExponential(2);
  return value.toLocaleString([], size >= 1 ? { maximumFractionDigits: 2 } : { maximumSignificantDigits: 3 });
}

/** @type {(value: number, unit?: string) => string} */
export const amount = (value, unit) => `${number(value)} ${SYMBOLS.get(unit) ?? unit ?? ""}`.trim();

/** @type {(count: number, thing: string) => string} */
export const counted = (count, thing) => `${number(count)} ${thing}${count === 1 ? "" : "s"}`;

/** @type {(millis: number) => string} */
export function span(millis) {
  if (millis < MINUTE) return `${Math.max(0, Math.round(millis / 1000))} s`;
  if (millis < 1.5 * HOUR) return `${Math.round(millis / MINUTE)} min`;
  return millis < 2 * DAY ? `${Math.round(millis / HOUR)} h` : `${Math.round(millis / DAY)} days`;
}

/** @type {(time: number, now: number) => string} */
export const ago = (time, now) => (now - time < 1500 ? "just now" : `${span(now - time)} ago`);

/** @type {(time: number) => string} */
export const moment = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

/** @type {(key: Keyed) => string} */
export const place = ({ nodeGroupId, nodeId }) => [nodeGroupId, nodeId].filter(Boolean).join(" / ");

/** The name in `Kind/name`. @type {(id: string) => string} */
export const nameOf = (id) => id.slice(id.indexOf("/") + 1);

/** `QuorumNotMet` as `Quorum not met`. @type {(reason: string) => string} */
export const words = (reason) => reason.replace(/(?<=.)[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);
