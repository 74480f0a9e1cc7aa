// Every node, the unheard, the silent and the faulty first; and one node's readings.
/** @import { Context } from "../app.js" */
/** @import { Latest, NodePage, NodeRow } from "../types.js" */
import { encode, get } from "../api.js";
import { chartCard } from "../chart/card.js";
import { rangePicker } from "../chart/range.js";
import { h } from "../dom.js";
import { age, amount, counted, doubt, identity, nodeName, number, place } from "../format.js";
import { empty, here, list, offsetOf, pages, searchField, when } from "./parts.js";

const PAGE = 100;

/** @param {Context} context */
export async function sensors(context) {
  const { query, pipeline } = context;
  const [group, node, search] = ["group", "node", "search"].map((name) => query.get(name) ?? "");
  if (node) return oneSensor(context, group, node);
  const onlyUnlisted = query.has("unlisted") && pipeline.inventoryVersion !== "";
  const wanted = { search, unlisted: onlyUnlisted ? "true" : null, offset: offsetOf(context), limit: PAGE };
  /** @type {NodePage} */
  const { total, silent, faulty, unheard, unlisted, nodes } = await get("nodes", wanted);

  const value = (/** @type {Latest} */ reading, trouble = doubt(reading, pipeline.now)) =>
    h(
      "li",
      {},
      h("b", { class: trouble && "doubtful" }, reading.state ?? amount(reading.value, reading.unit)),
      h("small", {}, reading.name, trouble ? h("span", { class: "warn" }, `, ${trouble}`) : age(reading, pipeline.now)),
    );
  const row = (/** @type {NodeRow} */ sensor) => {
    const isFaulty = sensor.readings.some((reading) => doubt(reading, pipeline.now));
    const fault = sensor.readings.some(({ distrusted }) => distrusted) ? "Distrusted" : "Faulty";
    const state = !sensor.lastHeard ? "Unheard" : sensor.silent ? "Silent" : isFaulty ? fault : "Heard";
    const details = [sensor.nodeGroupId, sensor.label && sensor.nodeId].filter(Boolean).join(" / ");
    return h(
      "li",
      { "data-key": identity(sensor) },
      h("span", { class: `pill ${state === "Heard" ? "good" : "warn"}` }, state),
      h(
        "a",
        { class: "grow name", href: `#sensors${encode({ group: sensor.nodeGroupId, node: sensor.nodeId })}` },
        h("bdi", {}, nodeName(sensor)),
        h("small", {}, details, sensor.unlisted && ", in no Inventory"),
      ),
      h(
        "ul",
        { class: "values" },
        sensor.readings.map((reading) => value(reading)),
      ),
      sensor.lastHeard ? when(sensor.lastHeard, pipeline) : null,
    );
  };
  const troubles = Object.entries({ unheard, silent, faulty }).map(
    ([word, count]) => count && `${number(count)} ${word}`,
  );
  const counts = [counted(total, "sensor"), ...troubles];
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
      searchField(context, "Find a sensor or group"),
    ),
    list(nodes.map(row), search ? "No sensor matches." : none),
    pages(context, PAGE, total),
  ];
}

/** @param {Context} context @param {string} group @param {string} node */
async function oneSensor(context, group, node) {
  /** @type {NodePage} */
  const { nodes } = await get("nodes", { group, search: node, limit: 1000 });
  const readings = nodes.find(({ nodeId }) => nodeId === node)?.readings ?? [];
  const charts = readings.map(({ name }) => chartCard(context, { quantity: name, group, node }));
  return () => [
    h("h1", {}, place({ nodeGroupId: group, nodeId: node })),
    ...readings.map(
      ({ distrusted }) =>
        distrusted && h("p", { class: "warn" }, `${distrusted.source} distrusts ${distrusted.message}`),
    ),
    h("div", { class: "heading" }, h("h2", {}, "Readings"), rangePicker(context)),
    charts.length
      ? h(
          "div",
          { class: "cards" },
          charts.map((card) => card()),
        )
      : empty("This sensor has not been heard."),
  ];
}
