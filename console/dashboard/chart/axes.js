// Round values and round local times, with labels that all differ.
import { DAY, date, dayAndMonth, HOUR, MINUTE, monthAndYear, SECOND, toTheMinute, toTheSecond } from "../format.js";

const CLOCK_STEPS = [
  ...[1, 5, 15, 30].flatMap((count) => [count * SECOND, count * MINUTE]),
  ...[1, 3, 6, 12].map((count) => count * HOUR),
].sort((a, b) => a - b);

/** Levels that take in all the values. @type {(values: number[]) => [number, string][]} */
export function levels(values) {
  const low = values.reduce((a, b) => Math.min(a, b), values[0] ?? 0);
  const high = values.reduce((a, b) => Math.max(a, b), low);
  const rough = Math.max(high - low, Math.abs(high) / (high > low ? 1e5 : 10)) / 4 || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const [first, last] = [Math.floor(low / step - 0.05), Math.ceil(high / step + 0.05)];
  const { format } = new Intl.NumberFormat([], {
    maximumSignificantDigits: 8,
    notation: step < 1e-6 || step > 1e7 ? "scientific" : "standard",
  });
  return Array.from({ length: last - first + 1 }, (_, nth) => (first + nth) * step).map((level) => [
    level,
    format(level),
  ]);
}

/** A daily chart has no times of day, and each date stands under the middle of its day. @type {(from: number, to: number, most: number, isDaily?: boolean) => [number, string][]} */
export function ticks(from, to, most, isDaily) {
  const [rough, start] = [(to - from) / most, new Date(from)];
  const [year, month, day] = [start.getFullYear(), start.getMonth(), start.getDate()];
  const showsYears = [start, new Date(to)].some((time) => time.getFullYear() !== new Date().getFullYear());
  const ofDay = showsYears ? date : dayAndMonth;
  /** @type {(nth: (nth: number) => Date, label: (time: number) => string) => [number, string][]} */
  const all = (nth, label) =>
    Array.from({ length: most + 2 }, (_, index) => nth(index).getTime())
      .filter((time, index, times) => time !== times[index - 1] && time >= from && time < to - (to - from) / 15)
      .map((time) => [time, label(time)]);
  // Dates are built from their local parts, so that ticks stay round across a change of summer time.
  const step = CLOCK_STEPS.find((length) => length >= rough);
  if (step && !isDaily) {
    const sinceMidnight = start.getHours() * HOUR + start.getMinutes() * MINUTE + start.getSeconds() * SECOND;
    const first = Math.floor(sinceMidnight / step) * step;
    const isMidnight = (/** @type {number} */ time) => time === new Date(time).setHours(0, 0, 0, 0);
    // Steps under an hour count real time, or an hour that comes twice would have ticks only once.
    const at = (/** @type {number} */ nth) =>
      step < HOUR
        ? new Date((Math.floor(from / step) + nth) * step)
        : new Date(year, month, day, 0, 0, 0, first + nth * step);
    const ofTime = step < MINUTE ? toTheSecond : toTheMinute;
    const label = (/** @type {number} */ time) =>
      isMidnight(time) ? ofDay(time) : to - from > 1.1 * DAY ? `${dayAndMonth(time)} ${ofTime(time)}` : ofTime(time);
    return all(at, label);
  }
  if (rough <= 20 * DAY) {
    // A date with its year needs more room.
    const apart = Math.ceil((showsYears ? 1.3 * rough : rough) / DAY);
    const [first, hour] = isDaily ? [day, 12] : [day + 1, 0];
    return all((nth) => new Date(year, month, first + nth * apart, hour), ofDay);
  }
  const months = [1, 2, 3, 6].find((count) => count * 31 * DAY >= rough) ?? 12 * Math.ceil(rough / (365 * DAY));
  return all((nth) => new Date(year, (Math.floor(month / months) + nth) * months), monthAndYear);
}
