// One alert: how long it has lasted, how bad it is, its chart, and what a person can do about it.
/** @import { Child, Context } from "../app.js" */
/** @import { AnnotatedAlert } from "../types.js" */
import { act, isSending, progress } from "../actions.js";
import { encode } from "../api.js";
import { h } from "../dom.js";
import { age, amount, clock, doubt, MINUTE, nameOf, place, sourceName, span, withoutPlace } from "../format.js";
import { beginSilence, covered, endSilence, isShown, nextSilence, times } from "./silences.js";

/** A health alert that affects more rules gives only their number. */
const NAMED_RULES = 5;

/** @type {(severity: string) => Element} */
export const severityPill = (severity) =>
  h("span", { class: `pill ${{ Critical: "bad", Warning: "warn" }[severity] ?? "info"}` }, severity);

/** It starts a while before the alert, to show how that came about. @type {(alert: AnnotatedAlert, context: Context, isOver: boolean) => string | undefined} */
function chartAddress({ source, nodeGroupId, nodeId, since, timestamp }, { pipeline }, isOver) {
  const find = (/** @type {string | undefined} */ id) => pipeline.resources.find((resource) => resource.id === id);
  // An Actuator's alert is about what its rule watches.
  const [subject] = [source, ...(find(source)?.reads ?? [])].flatMap((id) => find(id)?.watches ?? []);
  if (!subject) return;
  const margin = Math.max(30 * MINUTE, Math.round(((isOver ? timestamp : pipeline.now) - since) / 2));
  const to = isOver && timestamp + margin < pipeline.now ? timestamp + margin : null;
  const chart = { [subject.includes("/") ? "source" : "quantity"]: subject, group: nodeGroupId, node: nodeId };
  return `#chart${encode({ ...chart, from: since - margin, to })}`;
}

/** @type {(alert: AnnotatedAlert, context: Context, isFiring: boolean) => Child[]} */
function facts({ state, since, timestamp, latest, peak, peakSince, unit, affects }, { pipeline: { now } }, isFiring) {
  const trouble = latest && doubt(latest, now);
  return [
    isFiring && `Since ${clock(since, now)}, ${span(now - since)}`,
    state === "Resolved" && `${clock(since, now)} to ${clock(timestamp, now)}, ${span(timestamp - since)}`,
    !isFiring && state !== "Resolved" && `${state === "Firing" ? "Fired" : "Occurred"} ${clock(timestamp, now)}`,
    latest && [
      trouble || age(latest, now) ? "last " : "now ",
      h("b", {}, latest.state ?? amount(latest.value, latest.unit)),
      trouble ? h("span", { class: "warn" }, `, ${trouble}`) : age(latest, now),
    ],
    peak !== undefined && [
      "peak ",
      h("b", {}, amount(peak, unit)),
      peakSince !== undefined && peakSince > since && ` since ${clock(peakSince, now)}`,
    ],
    affects && `affects ${affects.length > NAMED_RULES ? `${affects.length} rules` : affects.map(nameOf).join(", ")}`,
  ];
}

/** @type {(alert: AnnotatedAlert, context: Context, section: "firing" | "occurred" | "past") => Element} */
export function alertRow(alert, context, section) {
  const isFiring = section === "firing";
  const { id, source, state, nodeGroupId, nodeId, acknowledgedBy, acknowledgedAt, silence } = alert;
  const [{ now, mayCommand }, chart] = [context.pipeline, chartAddress(alert, context, !isFiring)];
  const acknowledge = () => act(context, id, "the acknowledgement", "POST", "acknowledgements", { id });
  const isOwnSilence = silence && covered(silence) === covered(alert);
  const responses = [
    acknowledgedAt && `Acknowledged by ${acknowledgedBy}, ${clock(acknowledgedAt, now)}. `,
    silence && `Silenced by ${silence.by} ${times(silence, now)}${isOwnSilence ? "" : `, with ${covered(silence)}`}. `,
    progress(id, (answer) => (answer.until ? isShown(answer, silence) : Boolean(acknowledgedAt))),
  ];
  // A silenced row offers no second silence, which would replace a longer one.
  const silencing = () => {
    const onclick = () =>
      silence ? endSilence(context, id, silence) : beginSilence(context, id, { source, nodeGroupId, nodeId });
    const attributes = { name: silence ? "end-silence" : "silence", disabled: isSending(id), onclick };
    return h("button", attributes, silence ? "End silence" : `Silence ${nextSilence.length}`);
  };
  const isOpen = section !== "past";
  return h(
    "li",
    { class: "alert", "data-key": `${id} ${state}`, "data-urgent": isOpen && alert.severity === "Critical" },
    state === "Resolved" ? h("span", { class: "pill good" }, state) : severityPill(alert.severity),
    h(
      "div",
      { class: "grow" },
      h("b", {}, sourceName(source), " ", h("bdi", { class: "quiet" }, place(alert))),
      alert.past && h("p", { class: "past quiet small" }, "Past: it was over before late readings showed it."),
      h("p", {}, withoutPlace(alert)),
      h(
        "p",
        { class: "facts" },
        facts(alert, context, isFiring).map((fact) => fact && h("span", {}, fact)),
      ),
      (isOpen || acknowledgedAt || silence) && h("p", { class: "response small" }, responses),
    ),
    h(
      "div",
      { class: "controls" },
      chart && h("a", { class: "button", href: chart }, "Chart"),
      isFiring &&
        mayCommand &&
        h(
          "button",
          { name: "acknowledge", class: "primary", disabled: Boolean(acknowledgedAt), onclick: acknowledge },
          "Acknowledge",
        ),
      isOpen && mayCommand && silencing(),
    ),
  );
}
