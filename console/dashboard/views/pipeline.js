// The resources as a graph, in columns by how far each is from the gateway.
/** @import { Context, Pipeline, Resource } from "../types.js" */
import { h, svg } from "../dom.js";
import { counted, nameOf, span, words } from "../format.js";
import { empty, here } from "./parts.js";

const [WIDTH, HEIGHT, ACROSS, DOWN] = [212, 66, 246, 76];
const LONG_DELAY = 30_000;

/** A tone, and a few words. @type {(resource: Resource, pipeline: Pipeline) => [string, string]} */
function health({ ready, reason, lag, completeThrough }, { now }) {
  if (!ready) return [["Suspended", "RollingOut"].includes(reason) ? "warn" : "bad", words(reason)];
  if (completeThrough === null) return ["good", lag === null ? "Running" : `Running, lag ${lag}`];
  return [now - completeThrough > LONG_DELAY ? "warn" : "good", `${span(now - completeThrough)} behind, lag ${lag}`];
}

/** Each resource's column and row. One sits beside the deepest that it reads. @param {Resource[]} resources */
function layOut(resources) {
  /** @type {Map<string, number>} */
  const depths = new Map(resources.map(({ id }) => [id, 0]));
  const depth = (/** @type {string} */ id) => depths.get(id) ?? -1;
  for (const _ of resources) {
    for (const { id, reads } of resources) depths.set(id, Math.max(-1, ...reads.map(depth)) + 1);
  }
  /** @type {Map<string, [number, number]>} */
  const places = new Map();
  let row = 0;
  const put = (/** @type {Resource} */ { id }) => {
    if (places.has(id)) return;
    const first = row;
    places.set(id, [depth(id) * ACROSS, row * DOWN]);
    resources.filter((next) => next.reads.includes(id) && depth(next.id) === depth(id) + 1).forEach(put);
    row = Math.max(row, first + 1);
  };
  resources.filter(({ id }) => depth(id) === 0).forEach(put);
  return places;
}

/** @param {Context} context */
export async function pipeline(context) {
  const { resources } = context.pipeline;
  const places = layOut(resources);
  const at = (/** @type {string} */ id) => places.get(id) ?? [0, 0];
  const [width, height] = [WIDTH, HEIGHT].map(
    (size, axis) => Math.max(0, ...[...places.values()].map((place) => place[axis])) + size + 4,
  );
  const chosen = resources.find(({ id }) => id === context.query.get("resource"));

  const edge = (/** @type {string} */ from, /** @type {string} */ to) => {
    const [[x1, y1], [x2, y2]] = [at(from), at(to)].map(([x, y]) => [x, y + HEIGHT / 2]);
    const [bend, isChosen] = [x2 - (ACROSS - WIDTH) / 2, from === chosen?.id || to === chosen?.id];
    return svg("path", {
      class: isChosen ? "edge chosen" : "edge",
      d: `M${x1 + WIDTH},${y1}H${x2 - ACROSS + WIDTH}C${bend},${y1} ${bend},${y2} ${x2},${y2}`,
    });
  };
  const stage = (/** @type {Resource} */ resource) => {
    const [{ id }, [tone, state]] = [resource, health(resource, context.pipeline)];
    return h(
      "a",
      {
        class: "stage",
        href: here(context, { resource: id }),
        title: resource.description,
        "aria-current": resource === chosen && "true",
      },
      h("small", {}, id.split("/")[0]),
      h("b", {}, nameOf(id)),
      h("small", { class: `state ${tone}` }, state),
    );
  };
  const box = (/** @type {Resource} */ resource) => {
    const [x, y] = at(resource.id);
    return svg("foreignObject", { x, y, width: WIDTH, height: HEIGHT, "data-key": resource.id }, stage(resource));
  };
  // A phone has no room for the graph, and gets it as an indented list.
  const rows = () =>
    resources
      .toSorted((a, b) => at(a.id)[1] - at(b.id)[1] || at(a.id)[0] - at(b.id)[0])
      .map((resource) => h("li", { "data-depth": at(resource.id)[0] / ACROSS }, stage(resource)));
  const facts = (/** @type {Resource} */ resource) => [
    ["State", [words(resource.reason), resource.message].filter(Boolean).join(": ")],
    ["Waiting", resource.lag !== null && counted(resource.lag, "offset")],
    ["ID", resource.microserviceId],
    ["Reads", resource.reads.join(", ")],
    ["Writes", resource.topics.join(", ")],
  ];
  const details = (/** @type {Resource} */ resource) =>
    h(
      "section",
      { class: "card", "data-key": resource.id },
      h("h2", {}, resource.id),
      h("p", {}, resource.description),
      h(
        "dl",
        {},
        facts(resource).map(([name, value]) => value && [h("dt", {}, name), h("dd", {}, value)]),
      ),
    );
  const graph = () =>
    svg(
      "svg",
      { class: "graph", width, height, viewBox: `-2 -2 ${width} ${height}` },
      resources.map(({ id, reads }) => reads.map((from) => edge(from, id))),
      resources.map(box),
    );
  return () => [
    h("h1", {}, "Pipeline"),
    resources
      .filter((resource) => (chosen ? resource === chosen : health(resource, context.pipeline)[0] === "bad"))
      .map(details),
    resources.length
      ? [h("div", { class: "card scrolls wide" }, graph()), h("ul", { class: "stages" }, rows())]
      : empty("There are no resources. Apply an Ingestion to begin."),
  ];
}
