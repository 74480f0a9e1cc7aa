// A line's points are steps of time. This says which times each stands for, and where the line breaks between them.
/** @import { Step } from "../app.js" */
import { MINUTE } from "../format.js";

/** A line breaks at a pause of over so many times its usual spacing, so one lost reading doesn't break it. */
const PAUSE = 2.5;
/** A line with fewer spacings has shown no pace, and breaks at a pause of an hour. */
const [FEW_SPACINGS, UNKNOWN_PACE] = [3, (60 * MINUTE) / PAUSE];

/** The time between a line's values. Three quarters of its spacings are no longer. @type {(points: Step[]) => number} */
export function usualSpacing(points) {
  const within = points.filter(({ count }) => count > 1).map(({ first, time, count }) => (time - first) / (count - 1));
  const between = points.slice(1).map(({ first }, nth) => first - points[nth].time);
  const spacings = [...within, ...between].sort((a, b) => a - b);
  const usual = spacings[Math.floor(0.75 * (spacings.length - 1))] ?? UNKNOWN_PACE;
  return spacings.length < FEW_SPACINGS ? Math.min(usual, UNKNOWN_PACE) : usual;
}

/**
 * Gives each point its `reach` and `followsBreak`. With a `hop`, which is the known time between results, a single missing
 * one breaks the line. A pause that is shorter than a `step` breaks none, since it may lie unseen within one.
 * @type {(points: Step[], step: number, hop?: number, gaps?: number[]) => void}
 */
export function markBreaks(points, step, hop, gaps = []) {
  const spacing = hop ?? usualSpacing(points);
  const longestPause = Math.max(step, hop ? 1.5 * hop : PAUSE * spacing);
  points.forEach((point, nth) => {
    const before = points[nth - 1]?.time ?? -Infinity;
    // Readings don't come quite on time.
    point.reach = spacing * (hop ? 0.5 : 0.6);
    point.followsBreak = point.first - before > longestPause || gaps.some((gap) => gap > before && gap < point.first);
  });
}

/** The unbroken parts of a line. @type {(points: Step[]) => Step[][]} */
export function stretches(points) {
  /** @type {Step[][]} */
  const all = [];
  for (const point of points) {
    if (point.followsBreak || all.length === 0) all.push([]);
    all[all.length - 1].push(point);
  }
  return all;
}

/** Where its mean is drawn. @type {(point: Step) => number} */
export const middle = ({ first, time }) => (first + time) / 2;

/** 0 from its first value to its last. @type {(point: Step, time: number) => number} */
export const distance = (point, time) => Math.max(0, point.first - time, time - point.time);

/** @type {(points: Step[], time: number) => Step | undefined} */
export const nearest = (points, time) =>
  points.reduce((best, one) => (distance(one, time) < distance(best, time) ? one : best), points[0]);

/** The point that stands for a time. A time in a gap has none. @type {(points: Step[] | undefined, time: number) => Step | undefined} */
export function pointAt(points = [], time) {
  const near = nearest(points, time);
  return near && distance(near, time) <= (near.reach ?? 0) ? near : undefined;
}

/** The first of those that go highest. @type {(points: Step[]) => Step | undefined} */
export const highest = (points) => points.reduce((best, one) => (one.max > best.max ? one : best), points[0]);

/** @type {typeof highest} */
export const lowest = (points) => points.reduce((best, one) => (one.min < best.min ? one : best), points[0]);

/** Puts all its times elsewhere on the axis. @type {(point: Step, position: (time: number) => number) => void} */
export function move(point, position) {
  for (const name of /** @type {const} */ (["first", "time", "minAt", "maxAt"])) {
    const time = point[name];
    if (time !== undefined) point[name] = position(time);
  }
}
