// The resources as a graph, which the console lays out; on a narrow screen, as a list.
/** @import { Child, Context } from "../app.js" */
/** @import { Layout, Resource } from "../types.js" */
import { get } from "../api.js";
import { h, svg } from "../dom.js";
import { counted, nameOf, span, words } from "../format.js";
import { problemsInFull } from "../site_problems.js";
import { caveats, health } from "./health.js";
import { empty, here, list } from "./parts.js";

/** The inputs that no one resource writes, by how their topics' names end. A topic goes by the first that fits. */
const SHARED = [
  ["swale_health_alert_event", "health alerts"],
  ["alert_event", "alerts"],
  ["dead_letter_event", "dead letters"],
];
/** It has room for the graph and the details side by side. */
const WIDE = matchMedia("(min-width: 861px)");

/** The layout, and the links that it is for. @type {{ links: string, layout: Layout } | undefined} */
let known;
/** The resource that was last brought into view. @type {string | undefined} */
let revealed;

addEventListener("keydown", ({ key }) => {
  const close = document.querySelector(".sheet a.button");
  if (key !== "Escape" || !(close instanceof HTMLElement)) return;
  const chosen = document.querySelector(".stage[aria-current]");
  if (chosen instanceof HTMLElement) chosen.focus({ preventScroll: true });
  close.click();
});

/** The details take room from the graph, which may push the chosen box out of sight. @param {string | undefined} id */
function reveal(id) {
  if (id === revealed) return;
  revealed = id;
  // The page is brought up to date only after the view has returned.
  queueMicrotask(() => {
    for (const part of [".stages .sheet", ".stage[aria-current]"])
      document.querySelector(part)?.scrollIntoView({ block: "nearest", inline: "nearest" });
  });
}

/** @param {Layout["lines"][0]} line @param {string | undefined} chosen */
function connector({ from, to, points }, chosen) {
  const curves = points.slice(1).map(([x, y], nth) => {
    const middle = (points[nth][0] + x) / 2;
    return `C${middle},${points[nth][1]} ${middle},${y} ${x},${y}`;
  });
  const isChosen = from === chosen || to === chosen;
  return svg("path", { class: isChosen ? "edge chosen" : "edge", d: `M${points[0]}${curves.join("")}` });
}

/** @type {(layout: Layout, chosen: string | undefined, stage: (id: string) => Child) => Element} */
function graph({ boxes, lines }, chosen, stage) {
  const width = boxes.reduce((most, box) => Math.max(most, box.x + box.width), 0) + 8;
  const lowestBox = boxes.reduce((most, box) => Math.max(most, box.y + box.height), 0);
  const height = lines.flatMap(({ points }) => points).reduce((most, [, y]) => Math.max(most, y), lowestBox) + 8;
  const edges = lines.map((line) => connector(line, chosen));
  const stages = boxes.map(({ id, ...place }) => svg("foreignObject", { ...place, "data-key": id }, stage(id)));
  return svg(
    "svg",
    { class: "graph", width, height, viewBox: `-4 -4 ${width} ${height}` },
    svg("g", {}, edges),
    svg("g", {}, stages),
  );
}

/** A resource that only waits for another is counted under that one. @type {(context: Context, resources: Resource[]) => Element} */
function troubles(context, resources) {
  const ids = new Set(resources.map(({ id }) => id));
  const own = resources.filter(({ waitsFor }) => !waitsFor || !ids.has(waitsFor));
  /** @type {Map<string | null, number>} */
  const waiters = new Map();
  for (const { waitsFor } of resources) waiters.set(waitsFor, (waiters.get(waitsFor) ?? 0) + 1);
  const row = (/** @type {Resource} */ resource) => {
    const [tone, state] = health(resource, context.pipeline);
    const waiting = waiters.get(resource.id);
    if (tone === "good" && !resource.settling && !waiting) return [];
    return h(
      "li",
      { "data-key": resource.id },
      h("span", { class: `pill ${tone}` }, state),
      h(
        "div",
        { class: "grow" },
        h("a", { href: here(context, { resource: resource.id }) }, resource.id),
        h("p", {}, [resource.message, ...caveats(resource)].join(" ")),
        waiting && h("p", { class: "quiet" }, `${counted(waiting, "other resource")} can't run until this one does.`),
      ),
    );
  };
  return list(own.flatMap(row));
}

/** @type {(context: Context, resource: Resource, inputs: string[]) => Element} */
function details(context, resource, inputs) {
  const facts = [
    ["State", [words(resource.reason), resource.message].filter(Boolean).join(": ")],
    ["Warnings", resource.warnings.join(" ")],
    ["Results", caveats(resource).join(" ")],
    ["Behind", resource.completeThrough !== null && span(context.pipeline.now - resource.completeThrough)],
    ["Waiting", resource.lag !== null && counted(resource.lag, "offset")],
    ["Reads", inputs.join(", ")],
    ["Writes", resource.topics.join(", ")],
    ["ID", resource.microserviceId],
  ];
  return h(
    "section",
    { class: "card sheet", tabindex: 0, "aria-label": resource.id },
    h(
      "div",
      { class: "heading" },
      h("h2", {}, resource.id),
      h("a", { class: "button", href: here(context, { resource: null }) }, "Close"),
    ),
    h("p", {}, resource.description),
    h(
      "dl",
      {},
      facts.map(([name, value]) => value && [h("dt", {}, name), h("dd", {}, value)]),
    ),
  );
}

/** @param {Context} context */
export async function pipeline(context) {
  const { resources } = context.pipeline;
  const links = JSON.stringify(resources.map(({ id, reads }) => [id, reads]));
  if (known?.links !== links) known = { links, layout: await get("pipeline/layout") };
  const { layout } = known;
  const byId = new Map(resources.map((resource) => [resource.id, resource]));
  const inOrder = layout.boxes.toSorted((a, b) => a.x - b.x || a.y - b.y).flatMap(({ id }) => byId.get(id) ?? []);
  const chosen = byId.get(context.query.get("resource") ?? "");
  const ownedTopics = new Set(resources.flatMap(({ topics }) => topics));
  WIDE.onchange = context.redraw;

  const sharedInputs = (/** @type {Resource} */ { id, inputTopics }) =>
    inputTopics
      .filter((topic) => id.startsWith("Sink/") && !ownedTopics.has(topic))
      .flatMap((topic) => SHARED.find(([ending]) => topic.endsWith(ending))?.[1] ?? []);
  const inputs = (/** @type {Resource} */ resource) => [...resource.reads, ...sharedInputs(resource)];

  const stage = (/** @type {string} */ id) => {
    const resource = byId.get(id);
    if (!resource) return;
    const [tone, state] = resource.waitsFor
      ? ["warn", `Waits for ${resource.waitsFor}`]
      : health(resource, context.pipeline);
    // The graph's lines show what a resource reads from others.
    const shared = WIDE.matches ? sharedInputs(resource) : [];
    const listed = WIDE.matches ? [] : inputs(resource);
    return h(
      "a",
      { class: "stage", href: here(context, { resource: id }), "aria-current": resource === chosen && "true" },
      h("small", {}, id.split("/")[0], shared.length > 0 && ` + ${shared.join(", ")}`),
      h("b", {}, nameOf(id)),
      listed.length > 0 && h("small", { class: "reads" }, `Reads ${listed.join(", ")}`),
      h("small", { class: `state ${tone}` }, state),
    );
  };
  const drawing = () => {
    if (inOrder.length === 0) return empty("There are no resources. Apply an Ingestion to begin.");
    const sheet = chosen && details(context, chosen, inputs(chosen));
    if (WIDE.matches)
      return h(
        "div",
        { class: "beside" },
        h("div", { class: "card scrolls" }, graph(layout, chosen?.id, stage)),
        sheet,
      );
    const items = inOrder.map(({ id }) => h("li", { "data-key": id }, stage(id), id === chosen?.id && sheet));
    return h("ul", { class: "stages" }, items);
  };
  return () => {
    reveal(chosen?.id);
    return [h("h1", {}, "Pipeline"), problemsInFull(context.pipeline), troubles(context, inOrder), drawing()];
  };
}
