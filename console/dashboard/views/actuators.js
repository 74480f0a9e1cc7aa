// What each device has been told, what it reports, and overriding it.
/** @import { Context, Device } from "../types.js" */
import { get, Refusal, send } from "../api.js";
import { h } from "../dom.js";
import { span } from "../format.js";
import { empty, when } from "./parts.js";

/** Why each device's last override failed. @type {Map<string, string>} */
const failures = new Map();

/** @param {Context} context */
export async function actuators(context) {
  /** @type {{ devices: Device[] }} */
  const { devices } = await get("actuators");
  const { mayCommand, replay } = context.pipeline;
  return () => [
    h("h1", {}, "Actuators"),
    !mayCommand && !replay && h("p", { class: "quiet" }, "To override a device, sign in with a command token."),
    devices.length
      ? h(
          "div",
          { class: "cards" },
          devices.map((device) => card(device, context)),
        )
      : empty("No device has had a command yet."),
  ];
}

/** @type {(device: Device, context: Context) => Element} */
function card({ nodeGroupId, device, commands, present, automatic, report }, { pipeline, refresh }) {
  const path = `actuators/${encodeURIComponent(nodeGroupId)}/${encodeURIComponent(device)}/override`;
  const order = async (/** @type {string} */ method, /** @type {object | undefined} */ body) => {
    try {
      await send(method, path, body);
      failures.delete(path);
    } catch (error) {
      failures.set(
        path,
        error instanceof Refusal ? error.message : "The console didn't answer, so this may not have been done.",
      );
    }
    refresh();
  };
  const onsubmit = (/** @type {SubmitEvent & { target: HTMLFormElement }} */ event) => {
    event.preventDefault();
    order("PUT", Object.fromEntries(new FormData(event.target, event.submitter)));
  };
  const isOverridden = present?.source === "override";
  const lengths = ["15m", "1h", "4h", "24h"].map((length) => h("option", { selected: length === "1h" }, length));
  return h(
    "section",
    { class: "card device", "data-key": path },
    h(
      "div",
      { class: "heading" },
      h("h2", {}, device, " ", h("small", {}, nodeGroupId)),
      h(
        "span",
        { class: `pill ${present ? (isOverridden ? "warn" : "good") : "info"}` },
        present ? (isOverridden ? "Overridden" : "Automatic") : "No command",
      ),
    ),
    h("p", { class: "figure" }, present?.command ?? "—"),
    h(
      "p",
      { class: "quiet" },
      !present && "Its last command has run out.",
      present && !isOverridden && `Told by ${present.source}.`,
      isOverridden && [
        `Automation resumes in ${span(present.expiresAt - pipeline.now)}`,
        automatic && `, and says ${automatic.command}`,
        ".",
      ],
    ),
    h(
      "p",
      { class: "quiet" },
      report ? [`It reported ${report.state} `, when(report.receivedAt, pipeline), "."] : "It has not reported.",
    ),
    pipeline.mayCommand &&
      h(
        "form",
        { onsubmit },
        commands.map((command) => h("button", { name: "command", value: command, class: "primary" }, command)),
        commands.length > 0 && h("label", {}, "for ", h("select", { name: "for" }, lengths)),
        isOverridden &&
          h(
            "button",
            { type: "button", name: "resume", onclick: () => order("DELETE", undefined) },
            "Resume automation",
          ),
      ),
    failures.has(path) && h("p", { class: "bad", role: "alert" }, failures.get(path)),
  );
}
