// Working a chart: hover or tap to read it, drag or pinch to choose a range, and the keys. Places are times.
/** @import { Step } from "../app.js" */
import { distance, highest, lowest, middle, nearest } from "./steps.js";

/** A pointer that moves further, in pixels, is dragged. */
const SLACK = 10;
const POINTS_A_PAGE = 10;
/** How many pixels to each side a mouse reaches, and a finger. */
const [MOUSE_REACH, FINGER_REACH] = [3, 22];
/** A finger can't tell more points than this apart, and so finds a spike among them. */
const POINTS_UNDER_A_FINGER = 6;
/** A spike stands out from the points around it by at least this share of the chart's height. */
const SPIKE = 0.1;

/**
 * `cursor` is the time that is being read, `isHeld` whether it stays when the pointer leaves, and `choice` the range that a
 * gesture under way would choose. `pointers` has where each one came down, and where it is.
 * @typedef {{ cursor?: number, isHeld?: boolean, choice?: number[], pointers: Map<number, number[]> }} Gesture
 * @typedef {PointerEvent & { currentTarget: Element }} Pointer
 */

/**
 * @param {Gesture} state
 * @param {{ from: number, to: number, points: Step[], lines?: Step[][], choose: (from: number, to: number) => void, redraw: () => void }} chart
 *   Its `points` are those of all its `lines`, in order of time.
 */
export function gestures(state, { from, to, points, lines = [points], choose, redraw }) {
  const { pointers, cursor } = state;
  const set = (/** @type {Partial<Gesture>} */ changes) => {
    Object.assign(state, changes);
    redraw();
  };
  /** @type {(event: Pointer, x: number) => number} */
  const timeAt = (event, x) => {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    return from + Math.min(1, Math.max(0, (x - left) / width)) * (to - from);
  };
  /** In a gap the cursor stays where it is put, so that it reads no neighbour's value. */
  const pointed = (/** @type {Pointer} */ event) => {
    const time = timeAt(event, event.clientX);
    const pixel = (to - from) / event.currentTarget.getBoundingClientRect().width;
    const spike = event.pointerType === "touch" ? spikeNear(lines, time, FINGER_REACH * pixel) : undefined;
    const near = nearest(points, time);
    const isOnPoint = near && distance(near, time) <= Math.max(near.reach ?? 0, MOUSE_REACH * pixel);
    return spike ?? (isOnPoint ? middle(near) : Math.round(time));
  };
  const cancel = () => {
    pointers.clear();
    set({ choice: undefined });
  };
  const leave = () => state.isHeld || set({ cursor: undefined });

  const onpointermove = (/** @type {Pointer} */ event) => {
    const ours = pointers.get(event.pointerId);
    if (!ours) return state.isHeld || set({ cursor: pointed(event) });
    ours[1] = event.clientX;
    const [one, other] = [...pointers.values()].map((places) => places.map((x) => timeAt(event, x)));
    if (!other) return set({ choice: Math.abs(ours[1] - ours[0]) > SLACK ? one.sort((a, b) => a - b) : undefined });
    // Each finger keeps the time that it came down on.
    const scale = Math.abs((one[0] - other[0]) / (one[1] - other[1]));
    if (scale > 0 && scale < 100) set({ choice: [from, to].map((edge) => one[0] + (edge - one[1]) * scale) });
  };
  const onpointerup = (/** @type {Pointer} */ event) => {
    if (!pointers.has(event.pointerId)) return;
    const { choice } = state;
    const releases = choice || (state.isHeld && (event.pointerType === "mouse" || state.cursor === pointed(event)));
    cancel();
    set({ cursor: releases ? undefined : pointed(event), isHeld: !releases });
    if (choice) choose(choice[0], choice[1]);
    // On a phone the figures may lie below the screen.
    if (!releases && event.pointerType === "touch")
      event.currentTarget.closest(".chart")?.querySelector(".readout")?.scrollIntoView({ block: "nearest" });
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    const times = [...new Set(points.map(middle))].sort((a, b) => a - b);
    const read = state.cursor;
    const near = read === undefined ? undefined : nearest(points, read);
    const now = near ? times.indexOf(times.find((time) => time === read) ?? middle(near)) : times.length;
    const [top, bottom] = [highest(points), lowest(points)];
    const jump = (/** @type {number} */ nth) => set({ cursor: times[Math.min(times.length - 1, Math.max(0, nth))] });
    const zoom = (/** @type {number} */ scale, centre = cursor ?? (from + to) / 2) =>
      choose(centre + (from - centre) * scale, centre + (to - centre) * scale);
    /** @type {Record<string, () => void>} */
    const keys = {
      ArrowLeft: () => jump(now - 1),
      ArrowRight: () => jump(now + 1),
      PageUp: () => jump(now - POINTS_A_PAGE),
      PageDown: () => jump(now + POINTS_A_PAGE),
      Home: () => jump(0),
      End: () => jump(times.length),
      ArrowUp: () => set({ cursor: top && (top.maxAt ?? middle(top)) }),
      ArrowDown: () => set({ cursor: bottom && (bottom.minAt ?? middle(bottom)) }),
      "+": () => zoom(0.5),
      "-": () => zoom(2),
      Escape: () => set({ cursor: undefined, isHeld: false }),
    };
    if (!Object.hasOwn(keys, event.key) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    keys[event.key]();
  };
  const onpointerdown = (/** @type {Pointer} */ event) => {
    if (event.button) return;
    event.currentTarget.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, [event.clientX, event.clientX]);
  };
  return {
    onpointerdown,
    onpointermove,
    onpointerup,
    onpointercancel: cancel,
    onpointerleave: leave,
    onblur: leave,
    onkeydown,
  };
}

/** @type {(values: number[]) => number} */
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** The time of the high or the low that stands out most within `reach` of a time, if any does. @type {(lines: Step[][], time: number, reach: number) => number | undefined} */
function spikeNear(lines, time, reach) {
  const all = lines.flat();
  let best = { height: SPIKE * ((highest(all)?.max ?? 0) - (lowest(all)?.min ?? 0)), time: NaN };
  for (const line of lines) {
    const near = line.filter((point) => distance(point, time) <= reach);
    const [top, bottom] = [highest(near), lowest(near)];
    if (!top || !bottom || near.length <= POINTS_UNDER_A_FINGER) continue;
    const high = { height: top.max - median(near.map(({ max }) => max)), time: top.maxAt ?? middle(top) };
    const low = { height: median(near.map(({ min }) => min)) - bottom.min, time: bottom.minAt ?? middle(bottom) };
    // The end of a slope is no spike.
    const isWithin = (/** @type {Step} */ point) =>
      (point !== near[0] && point !== near.at(-1)) || point === line[0] || point === line.at(-1);
    if (isWithin(top) && high.height > best.height) best = high;
    if (isWithin(bottom) && low.height > best.height) best = low;
  }
  return Number.isNaN(best.time) ? undefined : best.time;
}
