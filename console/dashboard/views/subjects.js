// What there is to chart, in the order in which a grower wants it.
/** @import { Subject } from "../app.js" */
/** @import { Pipeline } from "../types.js" */
import { nameOf, words } from "../format.js";

/** @typedef {{ subject: Subject, title: string }} Titled */

/**
 * What rules watch comes first, and then readings before results. No two have the same title.
 * @type {(pipeline: Pipeline) => Titled[]}
 */
export function subjects({ resources }) {
  const giving = (/** @type {string} */ sort) => resources.filter(({ gives }) => gives === sort);
  const quantities = [...new Set(giving("measurements").flatMap((ingestion) => ingestion.quantities))];
  const ids = [...quantities, ...giving("results").map(({ id }) => id)];
  const watched = new Set(resources.flatMap((rule) => rule.watches));
  /** @type {(id: string) => Titled} */
  const titled = (id) => {
    if (quantities.includes(id)) return { subject: { quantity: id }, title: id };
    const [kind, name] = id.split("/");
    const isShared = ids.some((other) => other !== id && nameOf(other) === name);
    return { subject: { source: id }, title: isShared ? `${name}, ${words(kind).toLowerCase()}` : name };
  };
  return ids.toSorted((one, other) => +watched.has(other) - +watched.has(one)).map(titled);
}
