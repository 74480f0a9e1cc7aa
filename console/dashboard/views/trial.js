// Trying other settings of a Threshold on the range that a chart shows.
/** @import { Child, Context, DrawnChart, Subject } from "../app.js" */
/** @import { Episode, Episodes, TrialOutcome } from "../types.js" */
/** @import { Trial } from "../trial/state.js" */
import { h } from "../dom.js";
import { amount, clock, counted, dayAndMonth, nameOf, number, place, span, toTheMinute } from "../format.js";
import { form } from "../trial/form.js";
import { withMarks } from "../trial/marks.js";
import { trialOf } from "../trial/state.js";
import { here } from "./parts.js";

/** So many alerts show without asking for more. */
const FIRST_ROWS = 5;

/** With its date even today, since the times around it are of other days. @type {(time: number) => string} */
const dated = (time) => `${dayAndMonth(time)} ${toTheMinute(time)}`;

/** What goes above a subject's chart and below it, and how to draw on it. @type {(context: Context, subject: Subject) => Promise<{ above: () => Child, below: () => Child, decorate: (chart: DrawnChart) => DrawnChart }>} */
export async function trials(context, { source, quantity }) {
  const rules = context.pipeline.resources.filter(
    ({ id, watches }) => id.startsWith("Threshold/") && watches.includes(source ?? quantity ?? ""),
  );
  const rule = rules.find(({ id }) => id === context.query.get("try"));
  const trial = rule && (await trialOf(context, rule));
  const link = (/** @type {{ id: string }} */ { id }) =>
    h(
      "a",
      { class: "button", "data-key": id, href: here(context, { try: id }), onclick: () => scrollTo(0, 0) },
      `Try another limit for ${nameOf(id)}`,
    );
  const others = rules.filter((one) => one !== rule);
  return {
    above: () => trial && settings(context, trial),
    below: () => [
      trial?.outcome && comparison(context, trial, trial.outcome),
      others.length > 0 && h("p", { class: "controls trials" }, others.map(link)),
    ],
    decorate: (chart) => (trial ? withMarks(chart, trial) : chart),
  };
}

/** @type {(context: Context, trial: Trial) => Element} */
function settings(context, trial) {
  const { rule, present, outcome, failure, request } = trial;
  const verdict =
    outcome &&
    `From ${dated(outcome.from)} to ${dated(outcome.to)} it gave ${counted(outcome.given.count, "alert")}, and would give ${number(outcome.tried.count)}.`;
  return h(
    "section",
    { class: "card trial", "data-key": rule.id, "aria-busy": String(Boolean(request)) },
    h(
      "div",
      { class: "heading" },
      h("h2", {}, `Trial of ${nameOf(rule.id)}`),
      h("a", { class: "button", href: here(context, { try: null }) }, "Close"),
    ),
    h("p", { class: "quiet small" }, `As it runs: ${rule.description} A trial changes nothing, and tells nobody.`),
    present && form(context, trial, present.settings),
    h("p", { class: failure && "bad", role: "status" }, failure ?? (request ? "Trying…" : verdict)),
    outcome && caveats(outcome).map((text) => text && h("p", { class: "warn" }, text)),
  );
}

/** @type {(context: Context, trial: Trial, outcome: TrialOutcome) => Element} */
function comparison(context, trial, outcome) {
  return h(
    "section",
    { class: "card trial outcome", "data-key": "outcome", "aria-busy": String(Boolean(trial.request)) },
    h("h2", {}, "The alerts, of all that it watches"),
    h(
      "div",
      { class: "sides" },
      side("given", "It gave", outcome.given, outcome.from),
      side("tried", "It would give", outcome.tried, outcome.from),
    ),
    manifest(context, trial, outcome.manifest),
  );
}

/** Why the two sides may differ for another reason than the settings. @type {(outcome: TrialOutcome) => (string | false)[]} */
function caveats(outcome) {
  /** @type {(time: number | null, sentence: (time: string) => string) => string | false} */
  const at = (time, sentence) => time !== null && sentence(dated(time));
  return [
    at(
      outcome.valuesHeldFrom,
      (time) => `The site no longer holds the values that arrived before ${time}, so the trial has no alerts for them.`,
    ),
    outcome.firstValue === null && "This range has no values to try it on.",
    at(outcome.alertsHeldFrom, (time) => `The site no longer holds the alerts that it gave before ${time}.`),
    at(
      outcome.valuesReadUntil,
      (time) => `Too much has arrived since ${time} to read it all. The trial lacks any late values among that.`,
    ),
    at(
      outcome.alertsReadUntil,
      (time) => `It gave too many alerts to read them all. Those since ${time} are left out.`,
    ),
    at(outcome.judgedFrom, (time) => `The trial begins at ${time}, and may lack an alert that was firing by then.`),
    at(outcome.runningSince, (time) => `The Threshold has run only since ${time}, and gave no alerts before.`),
    outcome.edited && "The Threshold has been edited since it gave some of these alerts.",
  ];
}

/** @type {(name: string, verb: string, episodes: Episodes, from: number) => Element} */
function side(name, verb, { count, firingMillis, first }, from) {
  /** @type {(episode: Episode) => Element} */
  const row = (episode) => {
    const { firedAt, resolvedAt, value, unit } = episode;
    const start = firedAt < from ? `Before ${dated(from)}` : dated(firedAt);
    const end = resolvedAt === null ? ", still firing at the end" : ` to ${clock(resolvedAt, Math.max(from, firedAt))}`;
    const hasPeak = resolvedAt !== null && resolvedAt > firedAt;
    return h(
      "li",
      {},
      h("bdi", {}, place(episode)),
      h(
        "p",
        { class: "facts" },
        h("span", {}, start, resolvedAt !== firedAt && end),
        h("span", {}, hasPeak ? "peak " : "fired at ", h("b", {}, amount(value, unit ?? undefined))),
      ),
    );
  };
  const more = first.slice(FIRST_ROWS);
  return h(
    "div",
    { class: name },
    h("h3", {}, `${verb} ${counted(count, "alert")}`),
    h("p", { class: "quiet small" }, firingMillis > 0 && `Firing for ${span(firingMillis)}, added up`),
    h("ul", {}, first.slice(0, FIRST_ROWS).map(row)),
    more.length > 0 &&
      h(
        "details",
        {},
        h("summary", {}, count > first.length ? `The next ${number(more.length)}` : `${number(more.length)} more`),
        h("ul", {}, more.map(row)),
      ),
  );
}

/** @type {(context: Context, trial: Trial, yaml: string) => Element} */
function manifest({ redraw }, trial, yaml) {
  const unchanged = new Set(trial.present?.manifest.split("\n"));
  const lines = yaml.trimEnd().split("\n");
  const copy = async () => {
    // A page that came by plain HTTP has no `clipboard`, unless it came from this machine.
    const block = document.querySelector(".trial pre");
    if (block) getSelection()?.selectAllChildren(block);
    const byCommand = () => document.execCommand("copy");
    const isCopied = await (navigator.clipboard?.writeText(yaml).then(() => true, byCommand) ?? byCommand());
    trial.copied = isCopied ? yaml : undefined;
    redraw();
  };
  return h(
    "div",
    {},
    h(
      "div",
      { class: "heading" },
      h("h3", {}, "The manifest with these settings"),
      h(
        "button",
        { name: "copy", disabled: Boolean(trial.request), onclick: copy },
        trial.copied === yaml ? "Copied" : "Copy YAML",
      ),
    ),
    h(
      "pre",
      {},
      lines.map((line) => h(unchanged.has(line) ? "span" : "mark", {}, `${line}\n`)),
    ),
    h(
      "p",
      { class: "quiet small" },
      "Put it in place of this Threshold in your manifests. Keep any runtime, namespace or labels that yours has.",
    ),
  );
}
