// The resources as a graph, which the console lays out; on a phone, as a list.
/** @import { Context } from "../app.js" */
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

/** The layout, and the links that it is for. @type {{ links: string, layout: Layout } | undefined} */
let known;

/** @type {(resource: Resource, all: Resource[]) => string[]} */
function sharedInputs({ id, inputTopics }, all) {
  const unowned = inputTopics.filter(
    (topic) => id.startsWith("Sink/") && !all.some(({ topics }) => topics.includes(topic)),
  );
  return unowned.flatMap((topic) => SHARED.find(([ending]) => topic.endsWith(ending))?.[1] ?? []);
}

/** @param {Context} context */
export async function pipeline(context) {
  const { resources, now } = context.pipeline;
  const links = JSON.stringify(resources.map(({ id, reads }) => [id, reads]));
  if (known?.links !== links) known = { links, layout: await get("pipeline/layout") };
  const { boxes, lines } = known.layout;
  const byId = new Map(resources.map((resource) => [resource.id, resource]));
  const chosen = byId.get(context.query.get("resource") ?? "");
  const inputs = (/** @type {Resource} */ resource) => [...resource.reads, ...sharedInputs(resource, resources)];

  /** @type {(resource: Resource, isListed: boolean) => Element} */
  const stage = (resource, isListed) => {
    const [{ id }, [tone, state]] = [resource, health(resource, context.pipeline)];
    const shared = isListed ? [] : sharedInputs(resource, resources);
    return h(
      "a",
      { class: "stage", href: here(context, { resource: id }), "aria-current": resource === chosen && "true" },
      h("small", {}, id.split("/")[0], shared.length > 0 && ` + ${shared.join(", ")}`),
      h("b", {}, nameOf(id)),
      isListed && inputs(resource).length > 0 && h("small", { class: "reads" }, `Reads ${inputs(resource).join(", ")}`),
      h("small", { class: `state ${tone}` }, state),
    );
  };
  const line = (/** @type {Layout["lines"][0]} */ { from, to, points }) => {
    const curves = points.slice(1).map(([x, y], nth) => {
      const middle = (points[nth][0] + x) / 2;
      return `C${middle},${points[nth][1]} ${middle},${y} ${x},${y}`;
    });
    return svg("path", {
      class: [from, to].includes(chosen?.id ?? "") ? "edge chosen" : "edge",
      d: `M${points[0]}${curves.join("")}`,
    });
  };
  const graph = () => {
    const corners = [
      ...boxes.map(({ x, y, width, height }) => [x + width, y + height]),
      ...lines.flatMap(({ points }) => points),
    ];
    const [width, height] = [0, 1].map((axis) => Math.max(...corners.map((corner) => corner[axis])) + 8);
    const box = (/** @type {Layout["boxes"][0]} */ { id, ...place }, resource = byId.get(id)) =>
      resource && svg("foreignObject", { ...place, "data-key": id }, stage(resource, false));
    return svg(
      "svg",
      { class: "graph", width, height, viewBox: `-4 -4 ${width} ${height}` },
      svg("g", {}, lines.map(line)),
      svg(
        "g",
        {},
        boxes.map((one) => box(one)),
      ),
    );
  };
  const inOrder = boxes.toSorted((a, b) => a.x - b.x || a.y - b.y).flatMap(({ id }) => byId.get(id) ?? []);
  const troubled = inOrder.filter((resource) => resource.settling || health(resource, context.pipeline)[0] !== "good");
  const trouble = (/** @type {Resource} */ resource, [tone, state] = health(resource, context.pipeline)) =>
    h(
      "li",
      { "data-key": resource.id },
      h("span", { class: `pill ${tone}` }, state),
      h(
        "div",
        { class: "grow" },
        h("a", { href: here(context, { resource: resource.id }) }, resource.id),
        h("p", {}, [resource.message, ...caveats(resource)].join(" ")),
      ),
    );
  const details = (/** @type {Resource} */ resource) => {
    const facts = [
      ["State", [words(resource.reason), resource.message].filter(Boolean).join(": ")],
      ["Warnings", resource.warnings.join(" ")],
      ["Results", caveats(resource).join(" ")],
      ["Behind", resource.completeThrough !== null && span(now - resource.completeThrough)],
      ["Waiting", resource.lag !== null && counted(resource.lag, "offset")],
      ["Reads", inputs(resource).join(", ")],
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
  };
  return () => [
    h("h1", {}, "Pipeline"),
    problemsInFull(context.pipeline),
    list(troubled.map((resource) => trouble(resource))),
    boxes.length
      ? [
          h("div", { class: "card scrolls wide" }, graph()),
          h(
            "ul",
            { class: "stages" },
            inOrder.map((resource) => h("li", { "data-key": resource.id }, stage(resource, true))),
          ),
        ]
      : empty("There are no resources. Apply an Ingestion to begin."),
    chosen && details(chosen),
  ];
}
