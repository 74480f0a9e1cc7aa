// What every page says while Swale can't do its job: that alarms don't get out, and the health alerts.
/** @import { Child } from "./app.js" */
/** @import { Health, Pipeline } from "./types.js" */
import { encode } from "./api.js";
import { h } from "./dom.js";
import { clock, nameOf, number, place, withoutPlace } from "./format.js";

/** More rules than this are only counted. */
const NAMED_RULES = 3;

/** @type {(tone: string, text: Child, address: string, link: string) => Element} */
const line = (tone, text, address, link) =>
  h("div", { class: `banner health ${tone}` }, h("p", { role: "status" }, text), h("a", { href: address }, link));

/** @type {(health: Health, pipeline: Pipeline) => Child} */
function undelivered({ brokenSinks, untold, tellsSomebody }, { now }) {
  const [first, last] = [brokenSinks[0], brokenSinks.at(-1)];
  if (!last) return;
  // Somebody was being told until the last of the Sinks broke.
  const sink = tellsSomebody && untold.length === 0 ? first : last;
  const since = `since ${clock(sink.since, now)}${sink.orEarlier ? " or earlier" : ""}`;
  const rules = untold.length > NAMED_RULES ? `${untold.length} rules` : untold.map(nameOf).join(", ");
  let news = `Some alarms are not arriving, ${since}.`;
  if (!tellsSomebody) news = `Nobody is being told of alarms, ${since}.`;
  else if (untold.length > 0) news = `Nobody is being told of ${rules}, ${since}.`;
  return line("bad", [h("b", {}, news), ` ${sink.id}: ${sink.cause}`], "#pipeline", "See why");
}

/** @type {(health: Health, pipeline: Pipeline) => Child} */
function worstAlert({ alerts, alertCount }, { problems }) {
  // The banner of the site's problems says these already.
  const alert = alerts.find(({ source, name }) => source !== "Health/site" || name.includes("/") || !problems.length);
  if (!alert) return;
  const text = [place(alert) && [h("b", {}, h("bdi", {}, place(alert))), ": "], withoutPlace(alert)];
  const address = `#alerts${encode({ source: alertCount === 1 ? alert.source : null })}`;
  const link = alertCount === 1 ? "See" : `See all ${number(alertCount)}`;
  return line(alert.severity === "Critical" ? "bad" : "warn", text, address, link);
}

/** @type {(health: Health, pipeline: Pipeline) => Child} */
export const healthStrip = (health, pipeline) => [undelivered(health, pipeline), worstAlert(health, pipeline)];
