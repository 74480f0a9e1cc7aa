// How a resource is doing.
/** @import { Pipeline, Resource } from "../types.js" */
import { moment, number, span, words } from "../format.js";

/** An idle resource reports every ten seconds, and so seems up to half this far behind. */
const LONG_DELAY = 30_000;

/** The resources of which a health alert tells. @type {Set<string>} */
let troubled = new Set();

/** @param {string[]} ids */
export function setTroubled(ids) {
  troubled = new Set(ids);
}

/** A tone, and a few words. @type {(resource: Resource, pipeline: Pipeline) => [string, string]} */
export function health({ id, ready, reason, lag, completeThrough, settling, incompleteBefore }, { now }) {
  if (!ready) return [["Suspended", "RollingOut"].includes(reason) ? "warn" : "bad", words(reason)];
  const waiting = lag ? `, ${number(lag)} waiting` : "";
  if (completeThrough !== null && now - completeThrough > LONG_DELAY)
    return ["warn", `${span(now - completeThrough)} behind${waiting}`];
  if (troubled.has(id)) return ["bad", /^(Sink|Report)\//.test(id) ? "Undelivered" : "Health alert"];
  if (settling) return ["good", `Computing again, ${percent(settling.share)}`];
  return incompleteBefore === null ? ["good", "Running"] : ["warn", "Incomplete"];
}

const percent = (/** @type {number} */ share) => `${Math.floor(share * 100)}%`;

/** Why its results can't be taken at their word just now, in sentences. @type {(resource: Resource) => string[]} */
export const caveats = ({ settling, incompleteBefore }) => [
  ...(settling ? [`Some results are being computed again: ${percent(settling.share)} done.`] : []),
  ...(incompleteBefore === null
    ? []
    : [`The running total lacks readings from before ${moment(incompleteBefore)}, which are no longer kept.`]),
];
