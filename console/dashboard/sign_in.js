// Signing in and out. A token is kept only once the console has taken it, so a slip never signs anybody out.
/** @import { Child } from "./app.js" */
/** @import { Pipeline } from "./types.js" */
import { token } from "./api.js";
import { h } from "./dom.js";

/** What the frame lets this file do. `forget` drops what is shown. @typedef {{ refresh: () => void, redraw: () => void, forget: () => void }} Frame */

const ANSWER_WITHIN = 20_000;
const NOT_ACCEPTED = "That token was not accepted.";

let isOpen = false;
/** Why the token that was last tried is of no use. */
let complaint = "";

export const wantsToSignIn = () => isOpen;

export function closeSignIn() {
  isOpen = false;
  complaint = "";
}

/** Why the token can't be used, or nothing if it can. @type {(text: string, mustCommand: boolean) => Promise<string>} */
async function faultOf(text, mustCommand) {
  if (!text) return "That is only spaces. Type or paste the token.";
  if (/[^!-~]/.test(text))
    return "A token has only Latin letters, digits and punctuation. Check the keyboard's language, or paste the token.";
  try {
    const answer = await fetch("api/v1/pipeline", {
      headers: { Authorization: `Bearer ${text}` },
      signal: AbortSignal.timeout(ANSWER_WITHIN),
    });
    if (answer.status === 401) return NOT_ACCEPTED;
    const { mayCommand, message } = await answer.json();
    if (!answer.ok) return message;
    return mustCommand && !mayCommand ? "That is no command token." : "";
  } catch {
    return "The console doesn't answer. Try again.";
  }
}

/** @param {Frame} frame */
function signOutButton({ forget, refresh }) {
  const onclick = () => {
    token.set("");
    closeSignIn();
    forget();
    refresh();
  };
  return h("button", { type: "button", name: "sign-out", onclick }, "Sign out");
}

/** @type {(isLocked: boolean, frame: Frame) => Element} */
export function signInForm(isLocked, frame) {
  const onsubmit = async (/** @type {SubmitEvent & { target: HTMLFormElement }} */ event) => {
    event.preventDefault();
    // A token copied from a mail or a terminal may bring line breaks and invisible marks.
    const text = String(new FormData(event.target).get("token")).replace(/[\s\p{Cf}]/gu, "");
    complaint = await faultOf(text, !isLocked);
    if (complaint) return frame.redraw();
    token.set(text);
    closeSignIn();
    frame.refresh();
  };
  const cancel = () => {
    closeSignIn();
    frame.redraw();
  };
  const message = complaint || (isLocked && token.get() && "The token that this browser had is no longer accepted.");
  return h(
    "form",
    { class: "card login", onsubmit },
    h("h1", {}, isLocked ? "This console needs a token" : "Sign in with a command token"),
    h("label", { for: "token" }, "A read token shows everything. A command token can also acknowledge and override."),
    h("input", { id: "token", name: "token", type: "password", required: true, autocomplete: "current-password" }),
    message && h("p", { class: "bad", role: "alert" }, message),
    h("button", { class: "primary" }, "Sign in"),
    !isLocked && h("button", { type: "button", onclick: cancel }, "Cancel"),
    !isLocked && token.get() && signOutButton(frame),
  );
}

/** For the header, which on a phone has room for one. @type {(pipeline: Pipeline | undefined, frame: Frame) => Child} */
export function signInButton(pipeline, frame) {
  const mayOnlyRead = pipeline && !pipeline.mayCommand && !pipeline.replay;
  if (!mayOnlyRead) return token.get() && signOutButton(frame);
  const onclick = () => {
    isOpen = true;
    complaint = "";
    frame.redraw();
  };
  return h("button", { name: "sign-in", onclick }, token.get() ? "Change token" : "Sign in");
}
