// A chart's times as text. A result of whole days has its dates, and anything else the browser's time.
/** @import { DrawnChart } from "../app.js" */
import { DAY, HOUR, localIso, MINUTE } from "../format.js";

/** @type {Map<string, Intl.DateTimeFormat>} */
const formats = new Map();

/** @type {(options: Intl.DateTimeFormatOptions) => Intl.DateTimeFormat} */
function formatWith(options) {
  const key = JSON.stringify(options);
  const format = formats.get(key) ?? new Intl.DateTimeFormat([], { hourCycle: "h23", ...options });
  formats.set(key, format);
  return format;
}

/** Whether clocks show it twice, as when summer time ends. @type {(time: number) => boolean} */
const comesTwice = (time) => [time - HOUR, time + HOUR].some((other) => localIso(other) === localIso(time));

/**
 * The time from `first` to `last`, which may be the same. A short one leaves out what the chart's range makes plain.
 * @type {(chart: DrawnChart, first: number, last: number, length: "short" | "long") => string}
 */
export function spanText({ from, to, periods }, first, last, length) {
  const isLong = length === "long";
  const year = isLong || to - from > 300 * DAY ? "numeric" : undefined;
  if (periods) {
    const [start, end] = [periods.get(first)?.firstDate ?? first, periods.get(last)?.lastDate ?? last];
    return formatWith({ year, month: "short", day: "numeric" }).formatRange(start, end);
  }
  const isOneDay = localIso(from).slice(0, 10) === localIso(to).slice(0, 10);
  const hasSeconds = (isLong || to - from < 6 * HOUR) && [first, last].some((time) => time % MINUTE !== 0);
  return formatWith({
    ...(isOneDay && !isLong ? {} : { year, month: "short", day: "numeric" }),
    hour: "2-digit",
    minute: "2-digit",
    second: hasSeconds ? "2-digit" : undefined,
    timeZoneName: [first, last].some(comesTwice) ? "shortOffset" : undefined,
  }).formatRange(first, last);
}

/** `2026-06-01`, or `2026-06-01T10:00:00+02:00` in the browser's zone. @type {(chart: DrawnChart, time: number) => string} */
export function isoText({ periods }, time) {
  if (periods) return localIso(periods.get(time)?.firstDate ?? time).slice(0, 10);
  const offset = -new Date(time).getTimezoneOffset();
  const hoursAndMinutes = new Date(Math.abs(offset) * MINUTE).toISOString().slice(11, 16);
  const millis = time % 1000 ? new Date(time).toISOString().slice(19, 23) : "";
  return `${localIso(time)}${millis}${offset < 0 ? "-" : "+"}${hoursAndMinutes}`;
}
