// Every node, the silent ones first; and one node's readings.
/** @import { Context, Sensor, Sensors } from "../types.js" */
import { encode, get } from "../api.js";
import { h } from "../dom.js";
import { amount, counted, number, place, words } from "../format.js";
import { chartCard, empty, here, range, when } from "./parts.js";

const PAGE = 100;

/** @param {Context} context */
export async function sensors(context) {
  const { query, pipeline, refresh } = context;
  const [group, node, search] = ["group", "node", "search"].map((name) => query.get(name) ?? "");
  if (node) return oneSensor(context, group, node);
  const offset = Number(query.get("offset")) || 0;
  /** @type {Sensors} */
  const { total, silent, nodes } = await get("nodes", { search, offset, limit: PAGE });

  const oninput = (/** @type {{ target: HTMLInputElement }} */ { target }) => {
    history.replaceState(null, "", here(context, { search: target.value, offset: null }));
    refresh();
  };
  const row = (/** @type {Sensor} */ sensor) =>
    h(
      "li",
      { "data-key": place(sensor) },
      h("span", { class: `pill ${sensor.silent ? "warn" : "good"}` }, sensor.silent ? "Silent" : "Heard"),
      h(
        "div",
        { class: "grow" },
        h(
          "a",
          { href: `#sensors${encode({ group: sensor.nodeGroupId, node: sensor.nodeId })}` },
          h("bdi", {}, sensor.nodeId),
        ),
        h("p", { class: "quiet small" }, sensor.nodeGroupId),
      ),
      h(
        "ul",
        { class: "values" },
        sensor.readings.map(({ name, value, unit, state, quality }) =>
          h(
            "li",
            {},
            h("b", { class: quality !== "Good" && "bad" }, state ?? amount(value, unit)),
            h("small", {}, name, quality !== "Good" && `, ${words(quality).toLowerCase()}`),
          ),
        ),
      ),
      when(sensor.lastHeard, pipeline),
    );
  return () => [
    h(
      "div",
      { class: "heading" },
      h("h1", {}, `${counted(total, "sensor")}${silent ? `, ${number(silent)} silent` : ""}`),
      h("input", {
        type: "search",
        placeholder: "Find a sensor or group",
        "aria-label": "Find a sensor or group",
        value: search,
        oninput,
      }),
    ),
    nodes.length
      ? h("ul", { class: "card rows" }, nodes.map(row))
      : empty(search ? "No sensor matches." : "No sensor has been heard yet."),
    h(
      "p",
      { class: "heading" },
      offset > 0 && h("a", { href: here(context, { offset: Math.max(0, offset - PAGE) }) }, "Previous"),
      offset + PAGE < total && h("a", { href: here(context, { offset: offset + PAGE }) }, "Next"),
    ),
  ];
}

/** @param {Context} context @param {string} group @param {string} node */
async function oneSensor(context, group, node) {
  /** @type {Sensors} */
  const { nodes } = await get("nodes", { group, search: node, limit: 1000 });
  const readings = nodes.find(({ nodeId }) => nodeId === node)?.readings ?? [];
  const charts = await Promise.all(readings.map(({ name }) => chartCard(context, { quantity: name, group, node })));
  return (/** @type {() => void} */ redraw) => [
    h("div", { class: "heading" }, h("h1", {}, place({ nodeGroupId: group, nodeId: node })), range(context).picker),
    charts.length
      ? h(
          "div",
          { class: "cards" },
          charts.map((card) => card.draw(redraw)),
        )
      : empty("This sensor has not been heard."),
  ];
}
