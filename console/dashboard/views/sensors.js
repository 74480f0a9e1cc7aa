// Every node, the unheard, the silent and the faulty first; and one node's readings.
/** @import { Child, Context } from "../app.js" */
/** @import { Latest, NodePage, NodeRow } from "../types.js" */
import { encode, get } from "../api.js";
import { chartCard } from "../chart/card.js";
import { range, rangePicker } from "../chart/range.js";
import { h } from "../dom.js";
import {
  age,
  amount,
  counted,
  DAY,
  doubt,
  HOUR,
  identity,
  nodeName,
  number,
  place,
  span,
  withoutPlace,
  words,
} from "../format.js";
import { cards, empty, here, list, offsetOf, pages, searchField, when } from "./parts.js";

const PAGE = 100;

/** @param {Context} context */
export async function sensors(context) {
  const { query, pipeline } = context;
  const [group, node, search] = ["group", "node", "search"].map((name) => query.get(name) ?? "");
  if (node) return oneSensor(context, group, node);
  const onlyUnlisted = query.has("unlisted") && pipeline.inventoryVersion !== "";
  const wanted = { group, search, unlisted: onlyUnlisted ? "true" : null, offset: offsetOf(context), limit: PAGE };
  /** @type {NodePage} */
  const { total, silent, faulty, wrongTime, unheard, unlisted, nodes } = await get("nodes", wanted);

  const troubles = Object.entries({ unheard, silent, faulty, "with wrong times": wrongTime }).map(
    ([word, count]) => count && `${number(count)} ${word}`,
  );
  const counts = [`${counted(total, "sensor")}${group && ` in ${group}`}`, ...troubles];
  /** @type {(name: string, isOfUnlisted: boolean) => Element} */
  const tab = (name, isOfUnlisted) => {
    const href = here(context, { unlisted: isOfUnlisted ? "1" : null, offset: null });
    return h("a", { href, "aria-current": isOfUnlisted === onlyUnlisted && "page" }, name);
  };
  const tabs = [tab("All", false), tab(`In no Inventory (${number(unlisted)})`, true)];
  const none = onlyUnlisted ? "Every sensor that is heard is in an Inventory." : "No sensor has been heard yet.";
  return () => [
    h(
      "div",
      { class: "heading" },
      h("h1", {}, counts.filter(Boolean).join(", ")),
      pipeline.inventoryVersion && h("nav", { class: "segments", "aria-label": "Which sensors" }, tabs),
      group && h("a", { class: "button", href: here(context, { group: null, offset: null }) }, "All groups"),
      searchField(context, "Find a sensor or group"),
    ),
    list(
      nodes.map((sensor) => row(sensor, context)),
      search ? "No sensor matches." : none,
    ),
    pages(context, PAGE, total),
  ];
}

/** What its readings don't show by themselves. @type {(sensor: NodeRow) => string | undefined} */
function remark(sensor) {
  const { behind, healthAlert, state, readings } = sensor;
  if (healthAlert && (state === "WrongTime" || readings.length === 0))
    return withoutPlace({ ...sensor, message: healthAlert });
  if (behind) return `Its clock is behind by ${span(behind)}, or its latest readings are missing.`;
}

/** @type {(sensor: NodeRow, context: Context) => Child} */
function row(sensor, { pipeline }) {
  const { nodeGroupId, nodeId, state, readings, lastHeard } = sensor;
  const value = (/** @type {Latest} */ reading, trouble = doubt(reading, pipeline.now)) =>
    h(
      "li",
      {},
      h("b", { class: trouble && "doubtful" }, reading.state ?? amount(reading.value, reading.unit)),
      h("small", {}, reading.name, trouble ? h("span", { class: "warn" }, `, ${trouble}`) : age(reading, pipeline.now)),
    );
  const details = [nodeGroupId, sensor.label && nodeId].filter(Boolean).join(" / ");
  return h(
    "li",
    { "data-key": identity(sensor) },
    h("span", { class: `pill ${state === "Heard" ? "good" : "warn"}` }, words(state)),
    h(
      "a",
      { class: "grow name", href: `#sensors${encode({ group: nodeGroupId, node: nodeId })}` },
      h("bdi", {}, nodeName(sensor)),
      h("small", {}, details, sensor.unlisted && ", in no Inventory"),
    ),
    h(
      "ul",
      { class: "values" },
      readings.map((reading) => value(reading)),
    ),
    lastHeard ? when(lastHeard, pipeline) : null,
    remark(sensor) && h("p", { class: "remark warn small" }, remark(sensor)),
  );
}

/** @param {Context} context @param {string} group @param {string} node */
async function oneSensor(context, group, node) {
  /** @type {NodePage} */
  const { nodes } = await get("nodes", { group, search: node, limit: 1000 });
  const sensor = nodes.find(({ nodeId }) => nodeId === node);
  const readings = sensor?.readings ?? [];
  const newest = Math.max(...readings.map(({ timestamp }) => timestamp));
  const lastDay = { range: null, from: newest - DAY, to: newest + HOUR };
  const charts = readings.map(({ name }) => chartCard(context, { quantity: name, group, node }));
  return () => [
    h("h1", {}, place({ nodeGroupId: group, nodeId: node })),
    sensor && list([row(sensor, context)]),
    readings.length > 0 &&
      newest < range(context).from &&
      h("p", {}, h("a", { class: "button", href: here(context, lastDay) }, "Show its last day of readings")),
    ...readings.map(
      ({ distrusted }) =>
        distrusted && h("p", { class: "warn" }, `${distrusted.source} distrusts ${distrusted.message}`),
    ),
    h("div", { class: "heading" }, h("h2", {}, "Readings"), rangePicker(context)),
    charts.length
      ? cards(
          "charts",
          charts.map((card) => card()),
        )
      : empty("This sensor has not been heard."),
  ];
}
