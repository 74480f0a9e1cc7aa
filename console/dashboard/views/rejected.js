// Why readings went no further, and why windows and rules gave no result: each problem once, with its cure.
/** @import { Context } from "../app.js" */
/** @import { Problem, ProblemPage } from "../types.js" */
import { get } from "../api.js";
import { h } from "../dom.js";
import { clock, counted, identity, place, words } from "../format.js";
import { list, offsetOf, pages, searchField, when } from "./parts.js";

const PAGE = 50;
const CURES = new Map([
  ["Undecodable", "Have the device send what the message asks for, or name its format with ?format=."],
  ["UnknownQuantity", "To take these readings, add this to an Ingestion's quantities:"],
  ["UnknownUnit", "Send a unit that converts to the quantity's, or change the quantity's unit in the Ingestion."],
  ["UnknownState", "Add the word to the quantity's states in the Ingestion."],
  ["MissingValue", "The device sends one of the quantity's missingValues. Check the probe and its wiring."],
  [
    "BadQuality",
    "The reading is outside the quantity's range, or its device marks it as bad. Check the sensor, or widen the range.",
  ],
  ["Distrusted", "Look at the sensor: it may be in the sun, stuck or drifting. If it is right, raise the tolerance."],
  ["Learning", "A rule behind this Forecast can't warn for these sensors yet. Keep a Threshold on their readings too."],
  ["TooFewNeighbours", "Put at least three sensors in the group, or look for silent ones under Sensors."],
  ["Glitch", "The counter's total leaves these readings out. If there are many, check the meter and its link."],
  ["Retired", "An Inventory has retired this node, or replaced its device. Switch the device off, or list it again."],
  ["NotFinite", "Check the calibration or the expression, such as for a division by zero."],
  ["FutureTimestamp", "Set the device's clock and time zone, or raise the Ingestion's maxClockSkew."],
  ["ClockNotSet", "Set the device's clock, or have it send no timestamp."],
  [
    "Late",
    "Have the device send its readings promptly and oldest first. If a window has a lateness, raise or remove that.",
  ],
  ["TooLarge", "Send smaller messages, or use shorter windows."],
  ["QuorumNotMet", "Look for silent sensors under Sensors, or lower minimumNodes."],
  ["CoverageNotMet", "Look for silent sensors under Sensors, raise hold, or lower minimumCoverage."],
  ["InputMissing", "Look for the input under Sensors. If it comes seldom, give it a hold."],
  ["ConstantMissing", "Give the constant a value for this group or node, or a default."],
  [
    "InputLost",
    "Kafka lost records before they were read. Raise its retention, and sync its writes against power cuts.",
  ],
  ["ClockSetBack", "A server's clock was far ahead. Check how the servers keep time."],
  ["Refused", "The Sink's store won't take the event. Check its schema, and the Sink's rights."],
  ["TooOld", "The Sink's target was away for longer than its maxAge."],
]);

/** @param {Context} context */
export async function rejected(context) {
  const [{ pipeline }, search] = [context, context.query.get("search")];
  /** @type {ProblemPage} */
  const { total, problems } = await get("problems", { search, offset: offsetOf(context), limit: PAGE });
  const row = (/** @type {Problem} */ problem) => {
    const { reason, sender, sources, count, first, last, names, yaml, message, original } = problem;
    const device = [place(problem), sender].filter(Boolean).join(", from ");
    const key = [reason, identity(problem), sender].filter(Boolean).join(" ");
    return h(
      "li",
      { class: "problem", "data-key": key },
      h(
        "div",
        { class: "grow" },
        h("b", {}, words(reason), " ", h("bdi", { class: "quiet" }, device)),
        h("p", {}, message ?? names.join(", ")),
        h("p", { class: "cure" }, CURES.get(reason)),
        yaml.length > 0 && h("pre", {}, yaml.join("\n")),
        h(
          "p",
          { class: "facts" },
          h("span", {}, `${counted(count, "time")} since ${clock(first, pipeline.now)}`),
          h("span", {}, "last ", when(last, pipeline)),
          h("span", {}, sources.join(", ")),
        ),
        original && h("details", {}, h("summary", {}, "What was sent"), h("pre", {}, original)),
      ),
    );
  };
  return () => [
    h(
      "div",
      { class: "heading" },
      h("h1", {}, counted(total, "problem")),
      searchField(context, "Find a device or cause"),
    ),
    list(problems.map(row), search ? "Nothing matches." : "Nothing has been rejected, and no result is missing."),
    pages(context, PAGE, total),
  ];
}
