// How a resource is doing.
/** @import { Pipeline, Resource } from "../types.js" */
import { number, span, words } from "../format.js";

/** An idle resource reports every ten seconds, and so seems up to half this far behind. */
const LONG_DELAY = 30_000;

/** A tone, and a few words. @type {(resource: Resource, pipeline: Pipeline) => [string, string]} */
export function health({ ready, reason, lag, completeThrough }, { now }) {
  if (!ready) return [["Suspended", "RollingOut"].includes(reason) ? "warn" : "bad", words(reason)];
  const waiting = lag ? `, ${number(lag)} waiting` : "";
  if (completeThrough !== null && now - completeThrough > LONG_DELAY)
    return ["warn", `${span(now - completeThrough)} behind${waiting}`];
  return ["good", "Running"];
}
