// What each Schedule gives its groups, and changing that for a while.
/** @import { Child, Context } from "../app.js" */
/** @import { Scheduled, Schedules } from "../types.js" */
import { act, progress } from "../actions.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { amount, clock, HOUR, nameOf, SECOND, symbol, toTheMinute } from "../format.js";
import { health } from "./health.js";
import { cards, empty, matches, offsetOf, pages, searchField } from "./parts.js";

const PAGE = 24;
/** The hour at which a night is over, by the browser's clock. */
const MORNING = 6;

/** @param {Context} context */
export async function schedules(context) {
  /** @type {Schedules} */
  const { schedules: all } = await get("schedules");
  const { mayCommand, replay } = context.pipeline;
  const search = context.query.get("search") ?? "";
  const found = all.filter((one) => matches(search, one.nodeGroupId, nameOf(one.schedule)));
  const offset = offsetOf(context);
  return () => [
    h(
      "div",
      { class: "heading" },
      h("h1", {}, "Schedules"),
      (all.length > 6 || search) && searchField(context, "Find a Schedule or group"),
    ),
    !mayCommand && !replay && h("p", { class: "quiet" }, "To change a value, sign in with a command token."),
    all.length
      ? cards(
          "schedules",
          found.slice(offset, offset + PAGE).map((one) => scheduleCard(one, context)),
        )
      : empty("No Schedule can run. Pipeline says why."),
    pages(context, PAGE, found.length),
  ];
}

/** @type {(scheduled: Scheduled, now: number) => string} */
function whatIsNext({ next, unit }, now) {
  if (!next) return "No change is planned.";
  const value = amount(next.value, unit ?? undefined);
  const [from, until] = [clock(next.timestamp, now), clock(next.reachedAt, now)];
  if (next.timestamp <= now) return `On its way to ${value} by ${until}.`;
  return from === until ? `Next: ${value} at ${until}.` : `Next: from ${from}, gradually to ${value} by ${until}.`;
}

/** @type {(scheduled: Scheduled, context: Context) => Element} */
export function schedulePill({ schedule, change }, { pipeline }) {
  const resource = pipeline.resources.find(({ id }) => id === schedule);
  // The value is what the Schedule should give, so one that isn't running must not look well.
  const condition = resource && health(resource, pipeline);
  const [tone, state] =
    condition && condition[0] !== "good" ? condition : change ? ["warn", "Changed"] : ["good", "As planned"];
  return h("span", { class: `pill ${tone}` }, state);
}

/** @type {(scheduled: Scheduled, context: Context) => Element} */
export function scheduleCard(scheduled, context) {
  const { schedule, nodeGroupId, value, unit, change } = scheduled;
  const { pipeline } = context;
  const key = `${schedule} ${nodeGroupId}`;
  const sending = progress(key, (answer) =>
    answer.until > answer.receivedAt ? change?.receivedAt === answer.receivedAt : !change,
  );
  return h(
    "section",
    { class: "card device", "data-key": key },
    h(
      "div",
      { class: "heading" },
      h("h2", {}, h("small", {}, nodeGroupId === "*" ? "all groups" : nodeGroupId, " / "), nameOf(schedule)),
      schedulePill(scheduled, context),
    ),
    h("p", { class: "figure" }, amount(value, unit ?? undefined)),
    // The buttons come before the sentences, whose lengths change.
    pipeline.mayCommand && changing(scheduled, key, context),
    h(
      "p",
      { class: "told" },
      change && `Set by ${change.by} until ${clock(change.until, pipeline.now)}. `,
      whatIsNext(scheduled, pipeline.now),
      " ",
      sending,
    ),
  );
}

/** @type {(now: number) => number} */
function nextMorning(now) {
  const morning = new Date(now);
  morning.setHours(MORNING, 0, 0, 0);
  if (morning.getTime() <= now) morning.setDate(morning.getDate() + 1);
  return morning.getTime();
}

/** @type {(scheduled: Scheduled, key: string, context: Context) => Element} */
function changing({ schedule, nodeGroupId, unit, range, change }, key, context) {
  /** @type {(what: string, fields: object) => Promise<void>} */
  const send = (what, fields) =>
    act(context, key, what, "POST", "schedule-changes", { name: nameOf(schedule), nodeGroupId, ...fields });
  const { now } = context.pipeline;
  const morning = nextMorning(now);
  /** @type {(name: string, label: string, millis: (fields: FormData) => number) => Child} */
  const button = (name, label, millis) => {
    const onclick = (/** @type {{ target: { form: HTMLFormElement } }} */ { target: { form } }) => {
      if (!form.reportValidity()) return;
      const fields = new FormData(form);
      const value = Number(fields.get("value"));
      const length = `${Math.max(1, Math.round(millis(fields) / SECOND))}s`;
      send(amount(value, unit ?? undefined), { value, for: length });
    };
    return h("button", { type: "button", name, class: "primary", onclick }, label);
  };
  const resume = () => send("the end of the change", { for: "0s" });
  const number = { type: "number", step: "any", required: true };
  // No button submits the form, or Enter in a field would choose a length.
  return h(
    "form",
    { onsubmit: (/** @type {Event} */ event) => event.preventDefault() },
    h(
      "div",
      { class: "controls" },
      h("input", {
        ...number,
        name: "value",
        "aria-label": "New value",
        placeholder: symbol(unit ?? undefined) || "Value",
        min: range?.min,
        max: range?.max,
      }),
      button("tonight", `Set until ${toTheMinute(morning)}`, () => morning - now),
    ),
    h(
      "div",
      { class: "controls" },
      h(
        "label",
        {},
        "For",
        h("input", { ...number, name: "hours", class: "short", min: 0.01, max: 720, value: 1 }),
        "h",
      ),
      button("set", "Set", (fields) => Number(fields.get("hours")) * HOUR),
      h("button", { type: "button", name: "resume", disabled: !change, onclick: resume }, "Resume"),
    ),
  );
}
