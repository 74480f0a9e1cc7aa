// Working a chart: hover or tap to read it, drag or pinch to choose a range, and the keys. Places are times.
/** @import { Summary } from "../types.js" */

/** A pointer that moves further, in pixels, is dragged. */
const SLACK = 10;
const POINTS_A_PAGE = 10;

/**
 * `cursor` is the time that is being read, `isHeld` whether it stays when the pointer leaves, and `choice` the range that a
 * gesture under way would choose. `pointers` has where each one came down, and where it is.
 * @typedef {{ cursor?: number, isHeld?: boolean, choice?: number[], pointers: Map<number, number[]> }} Gesture
 * @typedef {PointerEvent & { currentTarget: Element }} Pointer
 */

/**
 * @param {Gesture} state
 * @param {{ from: number, to: number, points: Summary[], choose: (from: number, to: number) => void, redraw: () => void }} chart
 *   Its `points` are in order of time.
 */
export function gestures(state, { from, to, points, choose, redraw }) {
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
  const pointed = (/** @type {Pointer} */ event) => nearest(points, timeAt(event, event.clientX))?.time;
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
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    const times = [...new Set(points.map(({ time }) => time))];
    const now = state.cursor === undefined ? times.length : times.indexOf(nearest(points, state.cursor)?.time ?? 0);
    const jump = (/** @type {number} */ nth) => set({ cursor: times[Math.min(times.length - 1, Math.max(0, nth))] });
    const zoom = (/** @type {number} */ scale, middle = cursor ?? (from + to) / 2) =>
      choose(middle + (from - middle) * scale, middle + (to - middle) * scale);
    /** @type {Record<string, () => void>} */
    const keys = {
      ArrowLeft: () => jump(now - 1),
      ArrowRight: () => jump(now + 1),
      PageUp: () => jump(now - POINTS_A_PAGE),
      PageDown: () => jump(now + POINTS_A_PAGE),
      Home: () => jump(0),
      End: () => jump(times.length),
      ArrowUp: () => set({ cursor: points.toSorted((a, b) => b.max - a.max)[0]?.time }),
      ArrowDown: () => set({ cursor: points.toSorted((a, b) => a.min - b.min)[0]?.time }),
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

/** @type {(points: Summary[], time: number) => Summary | undefined} */
export const nearest = (points, time) =>
  points.reduce((best, one) => (Math.abs(one.time - time) < Math.abs(best.time - time) ? one : best), points[0]);
