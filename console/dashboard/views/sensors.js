// Every node, the silent and the faulty first; and one node's readings.
/** @import { Context } from "../app.js" */
/** @import { Latest, NodePage, NodeRow } from "../types.js" */
import { encode, get } from "../api.js";
import { chartCard } from "../chart/card.js";
import { rangePicker } from "../chart/range.js";
import { h } from "../dom.js";
import { age, amount, counted, doubt, number, place } from "../format.js";
import { empty, list, offsetOf, pages, searchField, when } from "./parts.js";

const PAGE = 100;

/** @param {Context} context */
export async function sensors(context) {
  const { query, pipeline } = context;
  const [group, node, search] = ["group", "node", "search"].map((name) => query.get(name) ?? "");
  if (node) return oneSensor(context, group, node);
  /** @type {NodePage} */
  const { total, silent, faulty, nodes } = await get("nodes", { search, offset: offsetOf(context), limit: PAGE });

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
    return h(
      "li",
      { "data-key": place(sensor) },
      h("span", { class: `pill ${isFaulty ? "warn" : "good"}` }, sensor.silent ? "Silent" : isFaulty ? fault : "Heard"),
      h(
        "a",
        { class: "grow name", href: `#sensors${encode({ group: sensor.nodeGroupId, node: sensor.nodeId })}` },
        h("bdi", {}, sensor.nodeId),
        h("small", {}, sensor.nodeGroupId),
      ),
      h(
        "ul",
        { class: "values" },
        sensor.readings.map((reading) => value(reading)),
      ),
      when(sensor.lastHeard, pipeline),
    );
  };
  const counts = [counted(total, "sensor"), silent && `${number(silent)} silent`, faulty && `${number(faulty)} faulty`];
  return () => [
    h(
      "div",
      { class: "heading" },
      h("h1", {}, counts.filter(Boolean).join(", ")),
      searchField(context, "Find a sensor or group"),
    ),
    list(nodes.map(row), search ? "No sensor matches." : "No sensor has been heard yet."),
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
