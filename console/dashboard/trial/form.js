// The settings of a Threshold that a person can move.
/** @import { Child, Context } from "../app.js" */
/** @import { ThresholdSettings } from "../types.js" */
/** @import { Trial } from "./state.js" */
import { h } from "../dom.js";
import { symbol } from "../format.js";
import { run, runIfChanged } from "./state.js";

/** @type {(context: Context, trial: Trial, present: ThresholdSettings) => Element} */
export function form(context, trial, present) {
  const unit = symbol(trial.outcome?.unit ?? undefined);
  /** What a control needs in order to show and change one setting. @type {(path: string[], own: string | number) => { value: string, oninput: (event: any) => void }} */
  const bound = (path, own) => {
    const key = JSON.stringify(path);
    const oninput = (/** @type {{ target: HTMLInputElement }} */ { target }) => {
      trial.typed.set(key, target.value);
      runIfChanged(context, trial);
    };
    return Object.assign({ "data-bound": true }, { value: trial.typed.get(key) ?? String(own), oninput });
  };
  /** @type {(label: Child, path: string[], own: number) => Element} */
  const number = (label, path, own) =>
    h("label", {}, label, h("input", { type: "number", step: "any", name: path.join("."), ...bound(path, own) }));
  /** @type {(label: string, name: string, own?: number | null) => Child} */
  const limit = (label, name, own) =>
    typeof own === "number" &&
    h(
      "div",
      { class: "limit" },
      number([label, unit && ` (${unit})`], [name], own),
      h("input", { type: "range", "aria-label": `${label}, by slider`, ...travel(trial, own), ...bound([name], own) }),
    );
  /** @type {(label: string, name: string, own?: string | null) => Child} */
  const expression = (label, name, own) => {
    if (typeof own !== "string") return;
    const { value, ...rest } = bound([name], own);
    return h("label", { class: "wide" }, label, h("textarea", { name, rows: 2, spellcheck: "false", ...rest }, value));
  };
  const constants = Object.entries(present.constants ?? {}).flatMap(([name, values]) =>
    Object.entries(values).map(([place, own]) =>
      number(h("span", {}, name, place !== "*" && [" in ", h("bdi", {}, place)]), ["constants", name, place], own),
    ),
  );
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    run(context, trial);
  };
  const reset = () => {
    trial.typed.clear();
    runIfChanged(context, trial);
  };
  return h(
    "form",
    { onsubmit, novalidate: true },
    limit("Above", "above", present.above),
    limit("Below", "below", present.below),
    expression("Condition", "condition", present.condition),
    expression("Resolve when", "resolveWhen", present.resolveWhen),
    constants,
    h(
      "label",
      {},
      "For, such as 10m",
      h("input", { name: "for", autocapitalize: "none", ...bound(["for"], present.for ?? "0s") }),
    ),
    typeof present.hysteresis === "number" && number("Hysteresis", ["hysteresis"], present.hysteresis),
    h(
      "div",
      { class: "controls" },
      h("button", { name: "again" }, "Try again"),
      h("button", { type: "button", name: "undo", disabled: trial.typed.size === 0, onclick: reset }, "Reset"),
    ),
  );
}

/** A slider covers the chart's values and the present limit, in round steps. @type {(trial: Trial, own: number) => Record<string, number>} */
function travel({ extremes = [0, 0] }, own) {
  const [low, high] = [Math.min(extremes[0], own), Math.max(extremes[1], own)];
  const width = high - low || Math.abs(own) || 1;
  const step = Number(`1e${Math.floor(Math.log10(width / 50))}`);
  const round = (/** @type {number} */ value) => Number((Math.round(value / step) * step).toPrecision(12));
  return { min: round(low - width / 10), max: round(high + width / 10), step };
}
