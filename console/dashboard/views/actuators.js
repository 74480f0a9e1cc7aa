// What each device has been told, what it reports, and overriding it.
/** @import { Child, Context } from "../app.js" */
/** @import { Device, Devices } from "../types.js" */
import { act, progress } from "../actions.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { clock, nameOf, number, span } from "../format.js";
import { cards, empty, matches, offsetOf, pages, searchField, when } from "./parts.js";

const PAGE = 24;

/** A tone and a few words for each state, the worst first. @type {Record<Device["state"], [string, string]>} */
const STATES = {
  NotAsCommanded: ["bad", "Not as commanded"],
  FailSafe: ["warn", "Fail-safe"],
  Held: ["warn", "Held by a person"],
  Waiting: ["info", "Not yet confirmed"],
  NoCommand: ["info", "No command"],
  Unreported: ["info", "Commanded"],
  AsCommanded: ["good", "As commanded"],
};
/** The states that call for a look. @type {Device["state"][]} */
const NOTABLE = ["NotAsCommanded", "FailSafe", "Held"];

/** @type {(device: Device) => Element} */
export const devicePill = ({ state }) => h("span", { class: `pill ${STATES[state][0]}` }, STATES[state][1]);

/** @param {Context} context */
export async function actuators(context) {
  /** @type {Devices} */
  const { devices } = await get("actuators");
  const { mayCommand, replay, resources } = context.pipeline;
  const [search, offset] = [context.query.get("search") ?? "", offsetOf(context)];
  const found = devices.filter(({ nodeGroupId, device }) => matches(search, nodeGroupId, device));
  const notable = NOTABLE.map((state) => found.filter((device) => device.state === state));
  const counts = notable.flatMap((some, nth) =>
    some.length > 0 ? `${number(some.length)} ${STATES[NOTABLE[nth]][1].toLowerCase()}` : [],
  );
  // Cards keep their places while one page holds them all. Beyond that, no trouble may be on a later page.
  const ordered = found.length > PAGE ? [...new Set([...notable.flat(), ...found])] : found;
  const idle = resources.filter(
    ({ id }) => id.startsWith("Actuator/") && !devices.some(({ actuator }) => actuator === id),
  );
  const waiting = (/** @type {{ id: string, ready: boolean }} */ { id, ready }) =>
    h(
      "section",
      { class: "card device", "data-key": id },
      h("h2", {}, nameOf(id)),
      h(
        "p",
        { class: "quiet" },
        ready
          ? "No group that would have this device has been heard yet."
          : "Its Actuator is not running. Pipeline says why.",
      ),
    );
  return () => [
    h(
      "div",
      { class: "heading" },
      h("h1", {}, "Actuators"),
      (devices.length > 6 || search) && searchField(context, "Find a device or group"),
    ),
    !mayCommand && !replay && h("p", { class: "quiet" }, "To override a device, sign in with a command token."),
    found.length > PAGE &&
      h(
        "p",
        { class: counts.length > 0 ? "warn" : "quiet" },
        counts.length > 0 ? `These come first: ${counts.join(", ")}.` : "No report contradicts its command.",
      ),
    devices.length + idle.length
      ? cards("devices", [
          ordered.slice(offset, offset + PAGE).map((device) => deviceCard(device, context)),
          !offset && !search && idle.map(waiting),
        ])
      : empty("There is no Actuator."),
    search && found.length === 0 && empty("No device matches."),
    pages(context, PAGE, found.length),
  ];
}

/** @type {(device: Device, now: number) => string | undefined} */
function whyFailSafe({ failSafe }, now) {
  if (!failSafe) return;
  const since = clock(failSafe.since, now);
  return {
    Silence: `In its fail-safe since ${since}, because its sensors are silent.`,
    Expiry: `Its last command ran out at ${since}, so it is left to its own fail-safe.`,
    Limit: `Stopped at ${since} by a limit such as maxOn, though its rule still fires.`,
  }[failSafe.cause];
}

/** @type {(device: Device, now: number) => string} */
function told(device, now) {
  const { present, automatic, actuator } = device;
  const failSafe = whyFailSafe(device, now);
  if (present?.source === "override") {
    const held = `Held by ${present.by ?? "a person"} until ${clock(present.expiresAt, now)}, ${span(present.expiresAt - now)} more.`;
    const next = automatic && automatic.expiresAt > now ? ` Automation says ${automatic.command}` : "";
    return next ? `${held}${next}${failSafe ? ", as its fail-safe" : ""}.` : held;
  }
  if (failSafe) return failSafe;
  if (present) return `Told by ${present.source}.`;
  return actuator ? "Its rule has not fired yet." : "No Actuator drives it.";
}

/** @type {(device: Device, context: Context) => Element} */
export function deviceCard(device, context) {
  const [{ nodeGroupId, device: name, present, report, state }, { pipeline }] = [device, context];
  const key = `device ${nodeGroupId} / ${name}`;
  const isWrong = state === "NotAsCommanded";
  const sending = progress(key, (answer) =>
    answer.expiresAt > answer.timestamp ? present?.id === answer.id : present?.source !== "override",
  );
  return h(
    "section",
    { class: isWrong ? "card device wrong" : "card device", "data-key": key },
    h("div", { class: "heading" }, h("h2", {}, h("small", {}, nodeGroupId, " / "), name), devicePill(device)),
    h("p", { class: "figure" }, present?.command ?? "—"),
    // The buttons come before the sentences, whose lengths change.
    pipeline.mayCommand && overriding(device, key, context),
    h("p", { class: "told" }, told(device, pipeline.now), " ", sending),
    h(
      "p",
      { class: `report ${isWrong ? "bad" : device.confirmed === false ? "warn" : "quiet"}` },
      report ? [`It reported ${report.state} `, when(report.receivedAt, pipeline)] : "It has not reported its state",
      device.confirmed === false && !isWrong ? ", and has not confirmed this command." : ".",
    ),
  );
}

/** @type {(device: Device, key: string, context: Context) => Element} */
function overriding({ nodeGroupId, device, commands, present, maxOn }, key, context) {
  // Only a length that a person has typed may exceed `maxOn`.
  const usualSeconds = Math.min(3600, Math.ceil((maxOn ?? Infinity) / 1000));
  const usualUnit = usualSeconds % 60 === 0 ? 60 : 1;
  /** @type {(what: string, fields: object) => Promise<void>} */
  const send = (what, fields) => act(context, key, what, "POST", "overrides", { nodeGroupId, device, ...fields });
  const onclick = (/** @type {{ target: HTMLButtonElement & { form: HTMLFormElement } }} */ { target }) => {
    const fields = new FormData(target.form);
    const command = target.value || fields.get("command");
    const seconds = Number(fields.get("length")) * Number(fields.get("unit"));
    if (target.form.reportValidity() && command) send(String(command), { command, for: `${Math.round(seconds)}s` });
  };
  const resume = () => send("the end of the override", { for: "0s" });
  const unit = (/** @type {[string, number]} */ [name, value]) =>
    h("option", { value, selected: value === usualUnit }, name);
  // No button submits the form, or Enter in a field would send the first command.
  return h(
    "form",
    { onsubmit: (/** @type {Event} */ event) => event.preventDefault() },
    h(
      "div",
      { class: "controls" },
      h(
        "label",
        {},
        "Hold for",
        h("input", {
          name: "length",
          class: "short",
          type: "number",
          min: 1,
          step: "any",
          value: usualSeconds / usualUnit,
          required: true,
        }),
      ),
      h(
        "select",
        { name: "unit", "aria-label": "Unit of time" },
        Object.entries({ seconds: 1, minutes: 60, hours: 3600 }).map(unit),
      ),
    ),
    h(
      "div",
      { class: "controls" },
      commands.map((value) => h("button", { type: "button", value, class: "primary", onclick }, value)),
      commands.length < 2 && [
        h("input", { name: "command", "aria-label": "Another command", placeholder: "Command", maxlength: 128 }),
        h("button", { type: "button", name: "send", class: "primary", onclick }, "Send"),
      ],
      h(
        "button",
        { type: "button", name: "resume", disabled: present?.source !== "override", onclick: resume },
        "Resume",
      ),
    ),
  );
}
