// Windows of whole days. Their dates are those of their own time zone, and a chart draws each result at those same dates in
// the browser's zone. So the axis, the readout and the choice of dates agree in every browser.
// A `day` here is a date, as the number of days since 1970-01-01.
/** @import { Period } from "../app.js" */
/** @import { Calendar } from "../types.js" */
import { DAY, HOUR, localIso } from "../format.js";

/** When the date begins in the browser's zone. @type {(day: number) => number} */
const localMidnight = (day) => new Date(1970, 0, 1 + day).getTime();

/** @type {(time: number) => number} */
const localDay = (time) => Date.parse(localIso(time).slice(0, 10)) / DAY;

/** @param {Calendar} calendar @param {number} hop */
export function datesOf({ timeZone, startsAt, days, months }, hop) {
  const numeric = Object.fromEntries(["year", "month", "day", "hour", "minute"].map((part) => [part, "numeric"]));
  const zoned = new Intl.DateTimeFormat("en", { ...numeric, timeZone, hourCycle: "h23" });
  /** What the zone's clocks show, as if that were UTC. @type {(time: number) => number} */
  const wallClock = (time) => {
    const parts = Object.fromEntries(zoned.formatToParts(time).map(({ type, value }) => [type, Number(value)]));
    return Date.UTC(parts.year, parts.month - 1, parts.day, parts.hour, parts.minute);
  };
  /** No window ends near the middle of a day, so a change of summer time can't matter. @type {(day: number) => number} */
  const middleOf = (day) => {
    const wall = day * DAY + startsAt + 12 * HOUR;
    return wall - (wallClock(wall) - wall);
  };
  /** How many days of the axis a result takes up at most. Windows that overlap take only their last hop. */
  const width = months ? 31 * months : Math.round(hop / DAY);

  /** By their places on the axis. @type {Map<number, Period>} */
  const periods = new Map();
  /** By the ends of their windows. @type {Map<number, number>} */
  const positions = new Map();

  /** @type {(end: number) => number} */
  function place(end) {
    const nextDay = Math.round((wallClock(end) - startsAt) / DAY);
    const next = new Date(nextDay * DAY);
    const firstDay = Date.UTC(next.getUTCFullYear(), next.getUTCMonth() - months, next.getUTCDate() - days) / DAY;
    // One day from 09:00 to 09:00 has the date of its start. Several such days end on the morning of their last date.
    const lastDay = startsAt > 0 && nextDay - firstDay > 1 ? nextDay : nextDay - 1;
    const [from, to] = [Math.max(firstDay, nextDay - width), nextDay].map(localMidnight);
    const position = (from + to) / 2;
    periods.set(position, { from, to, firstDate: localMidnight(firstDay), lastDate: localMidnight(lastDay) });
    positions.set(end, position);
    return position;
  }

  return {
    periods,
    /** Where a result with this timestamp is drawn. @type {(end: number) => number} */
    position: (end) => positions.get(end) ?? place(end),
    /** The earliest timestamp of a result that is drawn after this time of the axis. @type {(from: number) => number} */
    earliestFor: (from) => middleOf(localDay(from)),
    /** No result that is drawn before this time of the axis has a later timestamp. @type {(to: number) => number} */
    latestFor: (to) => middleOf(localDay(to - 1) + width),
  };
}
