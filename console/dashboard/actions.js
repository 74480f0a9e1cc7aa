// What a person has asked for: on its way, sent and not yet seen to hold, or failed.
/** @import { Child, Context } from "./app.js" */
import { Refusal, send } from "./api.js";
import { h } from "./dom.js";

/** How long a failure is shown, and how long the console gets to show what it has accepted. */
const KEPT_FOR = 20_000;

/** @typedef {{ what: string, ended?: number, answer?: any, failure?: string }} Action */
/** By what each is about. @type {Map<string, Action>} */
const actions = new Map();

export const forgetActions = () => actions.clear();

/**
 * @param {Context} context
 * @param {string} key What it is about.
 * @param {string} what As it reads after "Sending".
 * @param {Parameters<typeof send>} request
 */
export async function act({ redraw, refresh }, key, what, ...request) {
  /** @type {Action} */
  const action = { what };
  actions.set(key, action);
  redraw();
  try {
    action.answer = await send(...request);
  } catch (error) {
    const isRefused = error instanceof Refusal && error.status;
    action.failure = isRefused ? error.message : "The console didn't answer, so this may not have been done.";
  }
  action.ended = Date.now();
  redraw();
  // The console learns of it from the log, a moment later.
  setTimeout(refresh, 200);
}

/** Says why it wasn't sent. @type {(context: Context, key: string, failure: string) => void} */
export function refuse({ redraw }, key, failure) {
  actions.set(key, { what: "", ended: Date.now(), failure });
  redraw();
}

/** Whether a second tap would send it again. Ask after `progress`. @type {(key: string) => boolean} */
export const isSending = (key) => actions.has(key) && !actions.get(key)?.failure;

/** What to say of it, if anything. @type {(key: string, holds: (answer: any) => boolean) => Child} */
export function progress(key, holds) {
  const action = actions.get(key);
  if (!action) return;
  if ((action.answer && holds(action.answer)) || Date.now() - (action.ended ?? Infinity) > KEPT_FOR) {
    actions.delete(key);
    return;
  }
  return action.failure
    ? h("span", { class: "bad", role: "alert" }, action.failure)
    : h("span", { class: "info", role: "status" }, `Sending ${action.what}…`);
}
