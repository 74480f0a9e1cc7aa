// The range of time that charts show. It is kept in the address: a length in `range`, or milliseconds in `from` and `to`.
/** @import { Context } from "../app.js" */
import { h } from "../dom.js";
import { DAY, HOUR, localIso, MINUTE, SECOND } from "../format.js";
import { here } from "../views/parts.js";

const LENGTHS = new Map([
  ["15m", 15 * MINUTE],
  ["1h", HOUR],
  ["6h", 6 * HOUR],
  ["1d", DAY],
  ["7d", 7 * DAY],
  ["30d", 30 * DAY],
  ["1y", 365 * DAY],
]);
const SHORTEST = 10 * SECOND;

/** `isLive` if it ends at the present, or at the end of a replay. @param {Context} context */
export function range({ pipeline: { now: end, earliest, replay }, query }) {
  const known = Math.max(end - (earliest ?? end), MINUTE);
  const enough = [...LENGTHS].find(([, length]) => length >= known * 0.9)?.[0] ?? "all";
  const [from, to] = ["from", "to"].map((name) => Number.parseInt(query.get(name) ?? "", 10));
  if (from >= 0 && from < to && from < end) return { from, to: Math.min(to, end + DAY), isLive: false };
  const asked = [...LENGTHS.keys(), "all"].find((name) => name === query.get("range"));
  const name = from >= 0 && from < end ? undefined : (asked ?? (replay ? "all" : known < 6 * HOUR ? enough : "6h"));
  const length = name ? (LENGTHS.get(name) ?? known) : end - from;
  // It reaches a little past the end, so that it still does when the console gets the request.
  return { name, from: end - length, to: end + Math.max(5 * SECOND, Math.ceil(length / 100)), isLive: true };
}

/** The address of a range. One that reaches the present follows it. @type {(context: Context, from: number, to: number) => string} */
export function addressOf(context, from, to) {
  const [{ now: end }, length] = [context.pipeline, Math.max(to - from, SHORTEST)];
  const start = Math.round(Math.max(0, Math.min(from, end - length)));
  return here(context, { range: null, from: start, to: start + length < end ? Math.round(start + length) : null });
}

/** @param {Context} context */
export function rangePicker(context) {
  const { name: chosen, from, to, isLive } = range(context);
  const length = to - from;
  const link = (/** @type {string} */ name) =>
    h(
      "a",
      { href: here(context, { range: name, from: null, to: null }), "aria-current": name === chosen && "true" },
      name,
    );
  /** @type {(label: string, sign: string, start: number, end: number) => Element} */
  const step = (label, sign, start, end) =>
    h("a", { href: addressOf(context, start, end), "aria-label": label, title: label }, sign);
  const onsubmit = (/** @type {SubmitEvent & { target: HTMLFormElement }} */ event) => {
    event.preventDefault();
    const times = [...new FormData(event.target).values()].map((text) => new Date(String(text)).getTime());
    const [start, end] = [Math.min(...times), Math.max(...times)];
    // `addressOf` keeps a range's length, and so would move the start of one that ends after the present.
    const { now } = context.pipeline;
    location.hash = addressOf(context, start, start < now ? Math.min(end, now) : end);
  };
  /** @type {(name: string, time: number) => Element} */
  const field = (name, time) =>
    h(
      "label",
      {},
      name,
      h("input", { type: "datetime-local", name, required: true, value: localIso(time).slice(0, 16) }),
    );
  // A field that followed the clock would change while it is being filled in.
  const round = (/** @type {number} */ time) => (isLive ? Math.floor(time / HOUR) * HOUR : time);
  return h(
    "div",
    { class: "ranges" },
    h("nav", { class: "segments", "aria-label": "Length of time" }, [...LENGTHS.keys()].map(link)),
    h(
      "nav",
      { class: "segments", "aria-label": "Move in time" },
      link("all"),
      step("Earlier", "‹", from - length / 2, to - length / 2),
      step("Zoom out", "−", from - length / 2, to + length / 2),
      step("Later", "›", from + length / 2, to + length / 2),
    ),
    h(
      "details",
      {},
      h("summary", {}, "Dates"),
      h(
        "form",
        { class: "controls", onsubmit },
        field("From", round(from)),
        field("To", round(isLive ? to + HOUR : to)),
        h("button", {}, "Show"),
      ),
    ),
  );
}
