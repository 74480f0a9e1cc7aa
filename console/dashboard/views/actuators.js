// What each device has been told, what it reports, and overriding it.
/** @import { Child, Context } from "../app.js" */
/** @import { Device, Devices } from "../types.js" */
import { act, progress } from "../actions.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { clock, nameOf, span } from "../format.js";
import { empty, offsetOf, pages, searchField, when } from "./parts.js";

const PAGE = 24;

/** @param {Context} context */
export async function actuators(context) {
  /** @type {Devices} */
  const { devices } = await get("actuators");
  const { mayCommand, replay, resources } = context.pipeline;
  const [search, offset] = [(context.query.get("search") ?? "").trim().toLowerCase(), offsetOf(context)];
  const found = devices.filter(({ nodeGroupId, device }) => `${nodeGroupId}\n${device}`.toLowerCase().includes(search));
  const contradicting = found.filter((device) => device.contradicted);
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
        { class: contradicting.length ? "bad" : "quiet" },
        contradicting.length
          ? `Not as commanded: ${contradicting
              .slice(0, 10)
              .map((one) => `${one.device} in ${one.nodeGroupId}`)
              .join(", ")}`
          : "No report contradicts its command.",
      ),
    devices.length + idle.length
      ? h(
          "div",
          { class: "cards" },
          found.slice(offset, offset + PAGE).map((device) => card(device, context)),
          !offset && !search && idle.map(waiting),
        )
      : empty("There is no Actuator."),
    pages(context, PAGE, found.length),
  ];
}

/** @type {(device: Device, context: Context) => Child} */
function told({ present, automatic }, { pipeline: { now } }) {
  if (!present) return automatic ? "Its last command has run out." : "Its rule has not fired yet.";
  if (present.source !== "override") return `Told by ${present.source}.`;
  const next = automatic && automatic.expiresAt > now ? ` Automation says ${automatic.command}.` : "";
  return `Held by ${present.by ?? "a person"} until ${clock(present.expiresAt, now)}, ${span(present.expiresAt - now)} more.${next}`;
}

/** @type {(device: Device, context: Context) => Element} */
function card(device, context) {
  const [{ nodeGroupId, device: name, present, report, confirmed }, { pipeline }] = [device, context];
  const path = `actuators/${encodeURIComponent(nodeGroupId)}/${encodeURIComponent(name)}/override`;
  const [isOverridden, isWrong] = [present?.source === "override", device.contradicted];
  const sending = progress(path, (answer) =>
    answer.expiresAt > answer.timestamp ? present?.id === answer.id : !isOverridden,
  );
  const [tone, state] = isWrong
    ? ["bad", "Not as commanded"]
    : isOverridden
      ? ["warn", "Overridden"]
      : present
        ? ["good", "Automatic"]
        : ["info", "No command"];
  return h(
    "section",
    { class: isWrong ? "card device wrong" : "card device", "data-key": path },
    h(
      "div",
      { class: "heading" },
      h("h2", {}, name, " ", h("small", {}, nodeGroupId)),
      h("span", { class: `pill ${tone}` }, state),
    ),
    h("p", { class: "figure" }, present?.command ?? "—"),
    // The buttons come before the sentences, whose lengths change.
    pipeline.mayCommand && overriding(device, path, context),
    h("p", { class: "told" }, sending ?? told(device, context)),
    h(
      "p",
      { class: `report ${isWrong ? "bad" : confirmed === false ? "warn" : "quiet"}` },
      report ? [`It reported ${report.state} `, when(report.receivedAt, pipeline)] : "It has not reported",
      confirmed === false && !isWrong ? ", and has not confirmed this command." : ".",
    ),
  );
}

/** @type {(device: Device, path: string, context: Context) => Element} */
function overriding({ commands, present }, path, context) {
  const onclick = (/** @type {{ target: HTMLButtonElement & { form: HTMLFormElement } }} */ { target }) => {
    const fields = new FormData(target.form);
    const [command, seconds] = [
      target.value || fields.get("command"),
      Number(fields.get("length")) * Number(fields.get("unit")),
    ];
    if (target.form.reportValidity() && command)
      act(context, path, String(command), "PUT", path, { command, for: `${Math.round(seconds)}s` });
  };
  const resume = () => act(context, path, "the end of the override", "DELETE", path);
  const unit = (/** @type {[string, number]} */ [name, value]) => h("option", { value, selected: value === 60 }, name);
  // No button submits the form, or Enter in a field would send the first command.
  return h(
    "form",
    { onsubmit: (/** @type {Event} */ event) => event.preventDefault() },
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
    h(
      "div",
      { class: "controls" },
      h(
        "label",
        {},
        "for",
        h("input", { name: "length", type: "number", min: 1, step: "any", value: 60, required: true }),
      ),
      h(
        "select",
        { name: "unit", "aria-label": "Unit of time" },
        Object.entries({ seconds: 1, minutes: 60, hours: 3600 }).map(unit),
      ),
    ),
  );
}
