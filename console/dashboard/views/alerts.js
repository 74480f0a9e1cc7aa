// What is firing, the most severe first and grouped by rule; what is silenced; and the history.
/** @import { Context } from "../app.js" */
/** @import { Alerts, RuleCount, Silence, Silences } from "../types.js" */
import { act, progress } from "../actions.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { clock, number, place, sourceName } from "../format.js";
import { alertRow, severityPill, silence } from "./alert_row.js";
import { filterBy, here, list, offsetOf, pages, searchField } from "./parts.js";

const PAGE = 25;

/** @param {Context} context */
export async function alerts(context) {
  const { pipeline, query } = context;
  const [source, severity, search] = ["source", "severity", "search"].map((name) => query.get(name));
  const [isHistory, isFiltered, offset] = [query.has("history"), source || severity || search, offsetOf(context)];
  /** @type {[Alerts, Silences]} */
  const [{ firingCount, firing, occurred, occurredCount, rules, past }, { silences }] = await Promise.all([
    get("alerts", { source, severity, search, offset, limit: PAGE + 1, order: "severity", peaks: String(!isHistory) }),
    get("silences"),
  ]);
  const hasRules = pipeline.resources.some(({ gives }) => gives === "alerts");
  const none = isFiltered
    ? "Nothing matches."
    : hasRules
      ? "Nothing is firing."
      : "There is no rule, so nothing can fire.";
  /** @type {(name: string, history: string | null) => Element} */
  const tab = (name, history) =>
    h(
      "a",
      { href: here(context, { history, offset: null }), "aria-current": isHistory === Boolean(history) && "true" },
      name,
    );
  const grouped = () =>
    rules.flatMap((rule) => {
      const ours = firing
        .slice(0, PAGE)
        .filter((alert) => alert.source === rule.source && alert.severity === rule.severity);
      // A rule whose alerts are on later pages still has its heading, so that none is out of sight.
      return [
        (ours.length > 0 || !offset) && ruleRow(rule, context),
        ours.map((alert) => alertRow(alert, context, "firing")),
      ];
    });
  const present = () => [
    list(grouped(), none),
    pages(context, PAGE, firingCount),
    occurred.length > 0 && [
      h(
        "h2",
        {},
        "Occurred in the last day",
        occurredCount > PAGE && ` (${PAGE} of ${number(occurredCount)}; search for others)`,
      ),
      list(occurred.slice(0, PAGE).map((alert) => alertRow(alert, context, "occurred"))),
    ],
    silences.length > 0 && [
      h("h2", {}, "Silenced"),
      list(silences.slice(0, 200).map((one) => silenceRow(one, context))),
    ],
  ];
  const history = () => [
    list(
      past.slice(0, PAGE).map((alert) => alertRow(alert, context, "past")),
      isFiltered ? none : "There have been no alerts.",
    ),
    pages(context, PAGE, offset + past.length),
  ];
  return () => [
    h(
      "div",
      { class: "heading" },
      h("h1", {}, `${number(firingCount)} firing`, source && ` of ${sourceName(source)}`),
      h("nav", { class: "segments", "aria-label": "Which alerts" }, tab("Now", null), tab("History", "1")),
    ),
    filters(context),
    isHistory ? history() : present(),
  ];
}

/** @param {Context} context */
function filters(context) {
  /** @type {(names: string[], chosen: string | null) => Element[]} */
  const options = (names, chosen) => names.map((name) => h("option", { selected: name === chosen }, name));
  const onchange = (/** @type {{ target: HTMLSelectElement }} */ { target }) => {
    silence.length = target.value;
    context.redraw();
  };
  return h(
    "div",
    { class: "controls" },
    searchField(context, "Find a rule or sensor"),
    h(
      "select",
      { name: "severity", "aria-label": "Severity", "data-bound": true, onchange: filterBy(context, "severity") },
      h("option", { value: "" }, "Any severity"),
      options(["Critical", "Warning", "Info"], context.query.get("severity")),
    ),
    context.pipeline.mayCommand &&
      h(
        "label",
        {},
        "Silence for",
        h("select", { name: "length", onchange }, options(["15m", "1h", "8h", "24h", "168h"], silence.length)),
      ),
    context.query.has("source") &&
      h("a", { class: "button", href: here(context, { source: null, offset: null }) }, "All rules"),
  );
}

/** @type {(rule: RuleCount, context: Context) => Element} */
function ruleRow({ source, severity, count, unacknowledged }, context) {
  const acknowledge = () => act(context, source, "the acknowledgements", "POST", "acknowledgements", { source });
  const quiet = () =>
    act(context, `${source} silence`, "the silence", "POST", "silences", { source, for: silence.length });
  const sending = progress(source, () => !unacknowledged) ?? progress(`${source} silence`, () => true);
  // These act on all of the rule's alerts, of which a search shows only some.
  const mayAct = context.pipeline.mayCommand && count > 1 && !context.query.get("search");
  return h(
    "li",
    { class: "rule", "data-key": `${source} ${severity}` },
    severityPill(severity),
    h(
      "div",
      { class: "grow" },
      h("h2", {}, h("a", { href: here(context, { source, offset: null }) }, sourceName(source))),
      h("p", { class: "small" }, sending ?? `${number(count)} firing, ${number(unacknowledged)} not acknowledged`),
    ),
    mayAct &&
      h(
        "div",
        { class: "controls" },
        h("button", { name: "acknowledge-all", disabled: !unacknowledged, onclick: acknowledge }, "Acknowledge all"),
        h("button", { name: "silence-all", onclick: quiet }, "Silence all"),
      ),
  );
}

/** @type {(silence: Silence, context: Context) => Element} */
function silenceRow({ source, nodeGroupId, nodeId, until, by }, context) {
  const scope = { source, nodeGroupId, nodeId };
  const key = JSON.stringify(scope);
  const onclick = () => act(context, key, "its end", "POST", "silences", { ...scope, for: "0s" });
  return h(
    "li",
    { class: "silence", "data-key": key },
    h(
      "div",
      { class: "grow" },
      h("b", {}, source ? sourceName(source) : "Every rule", " ", h("bdi", { class: "quiet" }, place(scope))),
      h(
        "p",
        { class: "small" },
        progress(key, () => false) ?? `By ${by}, until ${clock(until, context.pipeline.now)}.`,
      ),
    ),
    context.pipeline.mayCommand && h("button", { name: "end", onclick }, "End"),
  );
}
