// The frame around the views: navigation, the connection's state, the theme, and asking again every two seconds.
/** @import { Child, View } from "./app.js" */
/** @import { Labels, Pipeline } from "./types.js" */
import { forgetActions } from "./actions.js";
import { get, Refusal } from "./api.js";
import { h, patch, shouldHoldRows } from "./dom.js";
import { moment, setLabels } from "./format.js";
import { closeSignIn, signInButton, signInForm, wantsToSignIn } from "./sign_in.js";
import { problemsBanner } from "./site_problems.js";
import { actuators } from "./views/actuators.js";
import { alerts } from "./views/alerts.js";
import { chart } from "./views/chart.js";
import { overview } from "./views/overview.js";
import { pipeline as graph } from "./views/pipeline.js";
import { rejected } from "./views/rejected.js";
import { schedules } from "./views/schedules.js";
import { sensors } from "./views/sensors.js";

/** @type {[string, View][]} */
const TABS = [
  ["Overview", overview],
  ["Sensors", sensors],
  ["Alerts", alerts],
  ["Actuators", actuators],
  ["Schedules", schedules],
  ["Pipeline", graph],
  ["Rejected", rejected],
];
/** @type {[string, View][]} */
const VIEWS = [...TABS, ["Chart", chart]];
const ASK_EVERY = 2000;
/** What is older than this is not live. */
const FRESH_FOR = 6000;

/** The last that could be fetched. @type {{ title: string, address: string, pipeline: Pipeline, at: number, view: () => Child } | undefined} */
let shown;
/** @type {unknown} */
let failure;
let [round, timer, staleTimer, frame] = [0, 0, 0, 0];
let drawnAddress = "";
let labelsVersion = "";

function route() {
  const [path, query] = location.hash.slice(1).split("?");
  const [title, load] = VIEWS.find(([name]) => name.toLowerCase() === path) ?? VIEWS[0];
  return { title, load, query: new URLSearchParams(query) };
}

async function loadLabels() {
  /** @type {Labels} */
  const { version, groups } = await get("labels");
  setLabels(groups);
  labelsVersion = version;
}

async function refresh() {
  const [ours, address, { title, load, query }] = [++round, location.hash, route()];
  clearTimeout(timer);
  try {
    const pipeline = await get("pipeline");
    if (pipeline.inventoryVersion !== labelsVersion) await loadLabels();
    const view = await load({ pipeline, query, refresh, redraw });
    if (ours !== round) return;
    [shown, failure] = [{ title, address, pipeline, at: Date.now(), view }, undefined];
    clearTimeout(staleTimer);
    staleTimer = setTimeout(redraw, FRESH_FOR + 100);
  } catch (error) {
    if (ours !== round) return;
    failure = error;
    if (!(error instanceof Refusal)) reportError(error);
  }
  if (!document.hidden) timer = setTimeout(refresh, ASK_EVERY);
  redraw();
}

/** Never at once: taking a focused element away calls its handler, which may ask for a redraw in the middle of one. */
function redraw() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(draw);
}

/** A word, how bad it is, and what to say at length. @type {() => [string, string, string?]} */
function connection() {
  const since = shown ? ` What you see is from ${moment(shown.at)}.` : "";
  if (failure instanceof Refusal && failure.status === 401) return ["Locked", "warn"];
  if (failure instanceof Refusal && !failure.status)
    return ["Disconnected", "bad", `The console doesn't answer; trying again.${since}`];
  if (failure) return ["Failed", "bad", `${failure instanceof Error ? failure.message : failure}.${since}`];
  if (!shown) return ["Connecting", "warn"];
  if (Date.now() - shown.at > FRESH_FOR) return ["No answer", "bad", `The console hasn't answered yet.${since}`];
  const { trouble, problems, catchingUp, replay, now } = shown.pipeline;
  if (trouble) return ["No Kafka", "bad", `The console can't read Kafka, so nothing new appears. ${trouble}`];
  if (problems.length > 0) return ["Needs attention", "bad"];
  if (catchingUp) return ["Catching up", "warn", "The console is still reading the past, so this is incomplete."];
  return replay
    ? ["Replay", "info", `A recording that ends on ${moment(now)}. Times count back from then.`]
    : ["Live", "good"];
}

function forget() {
  shown = undefined;
}

const forSigningIn = { refresh, redraw, forget };

/** @param {boolean} isLocked */
function tools(isLocked) {
  const root = document.documentElement;
  root.dataset.theme =
    localStorage.getItem("theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  const other = root.dataset.theme === "dark" ? "light" : "dark";
  const switchTheme = () => {
    localStorage.setItem("theme", other);
    redraw();
  };
  return [
    h("button", { onclick: switchTheme, "aria-label": `Use the ${other} theme` }, other === "dark" ? "Dark" : "Light"),
    !isLocked && signInButton(shown?.pipeline, forSigningIn),
  ];
}

/** A view that throws must not leave the page as it was, and Live. */
function drawView() {
  try {
    return shown?.view();
  } catch (error) {
    reportError(error);
    return h("p", { class: "empty bad" }, `This page can't be drawn: ${error}`);
  }
}

function draw() {
  const [{ title }, [word, tone, explanation]] = [route(), connection()];
  const link = (/** @type {[string, View]} */ [name]) =>
    h("a", { href: `#${name.toLowerCase()}`, "aria-current": name === title && "page" }, name);
  const [isLocked, ours] = [word === "Locked", shown?.title === title ? shown : undefined];
  const page = () => ours && [title !== "Pipeline" && problemsBanner(ours.pipeline), drawView()];
  const content = isLocked || wantsToSignIn() ? signInForm(isLocked, forSigningIn) : page();
  document.title = `${title} · Swale`;
  const hasSchedules = shown?.pipeline.resources.some(({ id }) => id.startsWith("Schedule/"));
  const tabs = TABS.filter(([name]) => name !== "Schedules" || hasSchedules);
  const header = h(
    "header",
    {},
    h("span", { class: "brand" }, h("img", { src: "icon.svg", alt: "", width: 26, height: 26 }), h("b", {}, "Swale")),
    h("nav", { "aria-label": "Views" }, tabs.map(link)),
    h("span", { class: "tools" }, h("span", { class: `pill ${tone}`, role: "status" }, word), tools(isLocked)),
  );
  const isStale = tone === "bad" && word !== "Needs attention";
  const main = h("main", { "data-key": title, class: isStale && "stale" }, content);
  const footer = h("footer", {}, explanation && h("p", { class: `banner ${tone}`, role: "status" }, explanation));
  const holdsRows = ours?.address === drawnAddress && shouldHoldRows();
  drawnAddress = ours?.address ?? "none";
  patch(document.body, h("body", {}, header, main, footer), holdsRows);
}

let lastTitle = route().title;
addEventListener("hashchange", () => {
  if (route().title !== lastTitle) scrollTo(0, 0);
  lastTitle = route().title;
  closeSignIn();
  forgetActions();
  redraw();
  refresh();
});
document.addEventListener("visibilitychange", () => {
  redraw();
  refresh();
});
draw();
refresh();
