// The trial that is open: what the person has changed, and the console's answer to it.
/** @import { Context } from "../app.js" */
/** @import { Resource, Threshold, ThresholdSettings, TrialOutcome } from "../types.js" */
import { get, Refusal, token } from "../api.js";
import { range } from "../chart/range.js";
import { nameOf } from "../format.js";

/** A trial starts once nothing has changed for so many milliseconds. */
const SETTLE_FOR = 350;
const UNANSWERED = "The console doesn't answer.";

/**
 * @typedef {object} Trial
 * @property {Resource} rule
 * @property {Threshold} [present] The Threshold as it runs.
 * @property {Map<string, string>} typed The fields that were changed, each by its path as JSON.
 * @property {string} [asked] The range and the settings that were last asked for.
 * @property {AbortController} [request] While an answer is awaited.
 * @property {TrialOutcome} [outcome]
 * @property {string} [failure]
 * @property {[number, number]} [extremes] Of the values in the chart.
 * @property {string} [copied] The YAML that was last copied.
 */

/** @type {Trial | undefined} */
let open;

// Closing the connection is what stops the console's work.
addEventListener("hashchange", () => {
  const [view, query] = location.hash.split("?");
  if (view !== "#chart" || new URLSearchParams(query).get("try") !== open?.rule.id) close();
});

function close() {
  open?.request?.abort();
  open = undefined;
}

/** The rule's trial. An edit of the rule starts it afresh. @type {(context: Context, rule: Resource) => Promise<Trial>} */
export async function trialOf(context, rule) {
  if (open?.rule.id !== rule.id || open.rule.microserviceId !== rule.microserviceId) {
    close();
    open = { rule, typed: new Map() };
  }
  const trial = open;
  try {
    trial.present ??= await get(pathOf(trial));
    runIfChanged(context, trial);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    trial.failure = error.message;
  }
  return trial;
}

/** @type {(trial: Trial) => string} */
const pathOf = ({ rule }) => `thresholds/${encodeURIComponent(nameOf(rule.id))}`;

/** The fields that were changed. A number that is yet to be typed is NaN. @type {(trial: Trial) => ThresholdSettings} */
export function changes({ typed }) {
  /** @type {Record<string, any>} */
  const settings = {};
  for (const [path, text] of typed) {
    const [field, constant, place] = JSON.parse(path);
    const number = text.trim() ? Number(text) : Number.NaN;
    if (field === "constants")
      settings.constants = {
        ...settings.constants,
        [constant]: { ...settings.constants?.[constant], [place]: number },
      };
    else settings[field] = ["above", "below", "hysteresis"].includes(field) ? number : text.trim();
  }
  return settings;
}

/** A range that follows the present is not tried again as time passes. @type {(context: Context, trial: Trial) => void} */
export function runIfChanged(context, trial) {
  const asked = JSON.stringify([["range", "from", "to"].map((name) => context.query.get(name)), [...trial.typed]]);
  if (asked === trial.asked || trial !== open) return;
  trial.asked = asked;
  run(context, trial);
}

/** @type {(context: Context, trial: Trial) => Promise<void>} */
export async function run(context, trial) {
  trial.request?.abort();
  const request = new AbortController();
  Object.assign(trial, { request, failure: undefined });
  context.redraw();
  await new Promise((resolve) => setTimeout(resolve, SETTLE_FOR));
  const answer = await ask(context, trial, request.signal).catch(() => ({ failure: UNANSWERED }));
  if (request.signal.aborted) return;
  Object.assign(trial, { request: undefined, outcome: undefined }, answer);
  context.redraw();
}

/** Unlike other requests, this may take a minute, and may be given up. @type {(context: Context, trial: Trial, signal: AbortSignal) => Promise<Partial<Trial>>} */
async function ask(context, trial, signal) {
  const [{ from, to }, settings] = [range(context), changes(trial)];
  const values = [...Object.values(settings), ...Object.values(settings.constants ?? {}).flatMap(Object.values)];
  if (values.some(Number.isNaN)) return { failure: "Give each limit a number." };
  const answer = await fetch(`api/v1/${pathOf(trial)}/trial`, {
    method: "POST",
    headers: { Authorization: `Bearer ${token.get()}`, "Content-Type": "application/json" },
    body: JSON.stringify({ from: Math.round(from), to: Math.round(to), settings }),
    signal: AbortSignal.any([signal, AbortSignal.timeout(90_000)]),
  });
  const json = await answer.json();
  return answer.ok ? { outcome: json } : { failure: `It can't be tried: ${json.message}.` };
}
