// What is firing, the most severe first and grouped by rule; what is silenced; and the history.
/** @import { Context } from "../app.js" */
/** @import { Alerts, RuleCount, Silence, Silences } from "../types.js" */
import { act, isSending, progress } from "../actions.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { number, sourceName } from "../format.js";
import { alertRow, severityPill } from "./alert_row.js";
import { filterBy, here, list, offsetOf, pages, searchField } from "./parts.js";
import { beginSilence, covered, endSilence, isShown, lengthField, nextSilence, silenceRow } from "./silences.js";

const PAGE = 25;

/** @param {Context} context */
export async function alerts(context) {
  const { pipeline, health, query } = context;
  const [group, source, severity, search] = ["group", "source", "severity", "search"].map((name) => query.get(name));
  const [isHistory, isFiltered, offset] = [query.has("history"), source || severity || search, offsetOf(context)];
  /** @type {[Alerts, Silences]} */
  const [{ firingCount, firing, occurred, occurredCount, rules, past }, { silences, planned }] = await Promise.all([
    get("alerts", {
      group,
      source,
      severity,
      search,
      offset,
      limit: PAGE + 1,
      order: "severity",
      peaks: String(!isHistory),
    }),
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
        (ours.length > 0 || !offset) && ruleRow(rule, silences, context),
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
    silences.length + planned.length > 0 && [
      h("h2", {}, "Silenced"),
      list([...silences, ...planned].slice(0, 200).map((one) => silenceRow(one, context))),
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
      h("h1", {}, `${number(firingCount)} firing`, source && ` of ${sourceName(source)}`, group && ` in ${group}`),
      h("nav", { class: "segments", "aria-label": "Which alerts" }, tab("Now", null), tab("History", "1")),
    ),
    filters(context),
    isHistory ? history() : present(),
    hasRules &&
      !pipeline.replay &&
      !health.tellsSomebody &&
      health.brokenSinks.length === 0 &&
      h("p", { class: "quiet" }, "No Sink sends these alerts to a person, so they show only here."),
  ];
}

/** @param {Context} context */
function filters(context) {
  /** @type {(names: string[], chosen: string | null) => Element[]} */
  const options = (names, chosen) => names.map((name) => h("option", { selected: name === chosen }, name));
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
    context.pipeline.mayCommand && lengthField(context, "Silence for"),
    context.query.has("group") &&
      h("a", { class: "button", href: here(context, { group: null, offset: null }) }, "All groups"),
    context.query.has("source") &&
      h("a", { class: "button", href: here(context, { source: null, offset: null }) }, "All rules"),
  );
}

/** @type {(rule: RuleCount, silences: Silence[], context: Context) => Element} */
function ruleRow({ source, severity, count, unacknowledged }, silences, context) {
  const nodeGroupId = context.query.get("group") ?? undefined;
  const scope = { source, nodeGroupId };
  const silence = silences.find((one) => covered(one) === covered(scope) && one.source === source);
  const silenceKey = `${source} silence`;
  const acknowledge = () => act(context, source, "the acknowledgements", "POST", "acknowledgements", scope);
  const toggle = () => (silence ? endSilence(context, silenceKey, silence) : beginSilence(context, silenceKey, scope));
  const sending = progress(source, () => !unacknowledged) ?? progress(silenceKey, (answer) => isShown(answer, silence));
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
      h("p", { class: "small" }, `${number(count)} firing, ${number(unacknowledged)} not acknowledged `, sending),
    ),
    mayAct &&
      h(
        "div",
        { class: "controls" },
        h("button", { name: "acknowledge-all", disabled: !unacknowledged, onclick: acknowledge }, "Acknowledge all"),
        h(
          "button",
          { name: "silence-all", disabled: isSending(silenceKey), onclick: toggle },
          silence ? "End silence" : `Silence ${nextSilence.length} in ${nodeGroupId ?? "all groups"}`,
        ),
      ),
  );
}
