// Silences: what each covers, ending one, and setting one for a whole group.
/** @import { Child, Context } from "../app.js" */
/** @import { Silence } from "../types.js" */
import { act, isSending, progress, refuse } from "../actions.js";
import { h } from "../dom.js";
import { clock, HOUR, MINUTE, place, sourceName } from "../format.js";

/** @typedef {Pick<Silence, "source" | "nodeGroupId" | "nodeId">} Scope */

const LENGTHS = new Map([
  ["15m", 15 * MINUTE],
  ["1h", HOUR],
  ["4h", 4 * HOUR],
  ["8h", 8 * HOUR],
  ["24h", 24 * HOUR],
  ["168h", 168 * HOUR],
]);

/** How long the next silence lasts. */
export const nextSilence = { length: "1h" };

/** @type {(context: Context, label: string) => Element} */
export function lengthField({ redraw }, label) {
  const onchange = (/** @type {{ target: HTMLSelectElement }} */ { target }) => {
    nextSilence.length = target.value;
    redraw();
  };
  const options = [...LENGTHS.keys()].map((name) => h("option", { selected: name === nextSilence.length }, name));
  return h("label", {}, label, h("select", { name: "length", onchange }, options));
}

/** Such as `frost in all groups`. @type {(scope: Scope) => string} */
export const covered = (scope) =>
  `${scope.source ? sourceName(scope.source) : "every rule"} in ${place(scope) || "all groups"}`;

/** @type {(silence: { from?: number, until?: number }, now: number) => string} */
export const times = ({ from, until = 0 }, now) =>
  `${from === undefined ? "" : `from ${clock(from, now)} `}until ${clock(until, now)}`;

/** @type {(context: Context, key: string, scope: Scope, from?: number) => Promise<void>} */
export const beginSilence = (context, key, scope, from) =>
  act(context, key, "the silence", "POST", "silences", { ...scope, from, for: nextSilence.length });

/** @type {(context: Context, key: string, silence: Silence) => Promise<void>} */
export const endSilence = (context, key, { source, nodeGroupId, nodeId, from }) =>
  act(context, key, "the end of the silence", "POST", "silences", { source, nodeGroupId, nodeId, from, for: "0s" });

/** Whether the page shows what a silence, or the end of one, asked for. @type {(answer: Silence, shown?: Silence) => boolean} */
export const isShown = (answer, shown) =>
  answer.until > answer.receivedAt
    ? shown !== undefined && shown.until >= answer.until
    : !shown || covered(shown) !== covered(answer);

/** @type {(silence: Silence, context: Context) => Element} */
export function silenceRow(silence, context) {
  const { source, nodeGroupId, nodeId, from, by } = silence;
  const { now, mayCommand } = context.pipeline;
  const key = JSON.stringify([source, nodeGroupId, nodeId, from]);
  const isPlanned = from !== undefined && from > now;
  return h(
    "li",
    { class: "silence", "data-key": key },
    h("span", { class: "pill info" }, isPlanned ? "Planned" : "Silenced"),
    h(
      "div",
      { class: "grow" },
      h("b", {}, h("bdi", {}, covered(silence))),
      h(
        "p",
        { class: "small" },
        `By ${by}, ${times(silence, now)}. `,
        progress(key, () => false),
      ),
    ),
    mayCommand &&
      h("button", { name: "end", onclick: () => endSilence(context, key, silence) }, isPlanned ? "Cancel" : "End"),
  );
}

/** `silences` are the group's own. @type {(nodeGroupId: string, silences: Silence[], context: Context) => Child} */
export function silenceForm(nodeGroupId, silences, context) {
  const { now } = context.pipeline;
  const key = `silence ${nodeGroupId}`;
  const onsubmit = (/** @type {SubmitEvent & { target: HTMLFormElement }} */ event) => {
    event.preventDefault();
    const start = String(new FormData(event.target).get("from"));
    const from = start ? new Date(start).getTime() : undefined;
    const until = (from ?? now) + (LENGTHS.get(nextSilence.length) ?? 0);
    const longer = silences.find((silence) => silence.from === from && silence.until > until);
    if (longer) refuse(context, key, `It is silenced ${times(longer, now)} already. To shorten that, end it first.`);
    else beginSilence(context, key, { nodeGroupId }, from);
  };
  const sending = progress(key, (answer) => silences.some(({ receivedAt }) => receivedAt === answer.receivedAt));
  return h(
    "details",
    { class: "card silencing", "data-key": key },
    h("summary", {}, "Silence this group, now or ahead of work"),
    h(
      "form",
      { class: "controls", onsubmit },
      h("label", {}, "From", h("input", { type: "datetime-local", name: "from" })),
      lengthField(context, "for"),
      h("button", { name: "silence-group", class: "primary", disabled: isSending(key) }, "Silence"),
    ),
    h(
      "p",
      { class: "quiet small" },
      sending ?? "Leave From empty to begin now. A silence stops only messages: rules and devices go on.",
    ),
  );
}
