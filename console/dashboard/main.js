// The frame around the views: navigation, the connection's state, the theme, and asking again every two seconds.
/** @import { Child, View } from "./app.js" */
/** @import { Health, Labels, Pipeline } from "./types.js" */
import { forgetActions } from "./actions.js";
import { get, Refusal } from "./api.js";
import { h, patch, shouldHoldRows } from "./dom.js";
import { moment, number, setLabels } from "./format.js";
import { healthStrip } from "./health_strip.js";
import { closeSignIn, signInButton, signInForm, wantsToSignIn } from "./sign_in.js";
import { problemsBanner } from "./site_problems.js";
import { actuators } from "./views/actuators.js";
import { alerts } from "./views/alerts.js";
import { chart } from "./views/chart.js";
import { group } from "./views/group.js";
import { setTroubled } from "./views/health.js";
import { log } from "./views/log.js";
import { overview } from "./views/overview.js";
import { empty } from "./views/parts.js";
import { pipeline as graph } from "./views/pipeline.js";
import { rejected } from "./views/rejected.js";
import { reports } from "./views/reports.js";
import { schedules } from "./views/schedules.js";
import { sensors } from "./views/sensors.js";

/** @type {[string, View][]} */
const TABS = [
  ["Overview", overview],
  ["Sensors", sensors],
  ["Alerts", alerts],
  ["Actuators", actuators],
  ["Schedules", schedules],
  ["Log", log],
  ["Reports", reports],
  ["Pipeline", graph],
  ["Rejected", rejected],
];
/** @type {[string, View][]} */
const VIEWS = [...TABS, ["Chart", chart], ["Group", group]];
const ASK_EVERY = 2000;
/** What is older than this is not live. */
const FRESH_FOR = 6000;

/** The last that could be fetched. @type {{ title: string, address: string, pipeline: Pipeline, health: Health, at: number, view: () => Child } | undefined} */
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
    /** @type {[Pipeline, Health]} */
    const [pipeline, health] = await Promise.all([get("pipeline"), get("health")]);
    setTroubled(health.troubled);
    if (pipeline.inventoryVersion !== labelsVersion) await loadLabels();
    const view = await load({ pipeline, health, query, refresh, redraw });
    if (ours !== round) return;
    [shown, failure] = [{ title, address, pipeline, health, at: Date.now(), view }, undefined];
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
  if (replay) return ["Replay", "info", `A recording that ends on ${moment(now)}. Times count back from then.`];
  const { brokenSinks, alertCount } = shown.health;
  if (brokenSinks.length > 0) return ["Needs attention", "bad"];
  return alertCount > 0 ? ["Needs attention", "warn"] : ["Live", "good"];
}

/** How many alerts are firing, for their tab. */
function firingBadge() {
  if (!shown?.health.firingCount) return;
  const { firingCount, criticalCount } = shown.health;
  const text = firingCount > 99 ? "99+" : firingCount;
  return h("span", { class: `badge ${criticalCount ? "bad" : "warn"}`, title: `${number(firingCount)} firing` }, text);
}

/** In place of a page that the console has yet to answer for. @type {(title: string, isFailing: boolean) => Child} */
const placeholder = (title, isFailing) =>
  isFailing && [
    h("h1", {}, title),
    empty("This page can't be shown until the console answers. It then appears by itself."),
  ];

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

/** A group's page has controls, which must never stand under another group's address. */
function isOfThisPage() {
  const { title, query } = route();
  const shownGroup = new URLSearchParams(shown?.address.split("?")[1]).get("group");
  return shown?.title === title && (title !== "Group" || shownGroup === query.get("group"));
}

function draw() {
  const [{ title }, [word, tone, explanation]] = [route(), connection()];
  const link = (/** @type {[string, View]} */ [name]) =>
    h(
      "a",
      { href: `#${name.toLowerCase()}`, "aria-current": name === title && "page" },
      name,
      name === "Alerts" && firingBadge(),
    );
  const [isLocked, ours] = [word === "Locked", isOfThisPage() ? shown : undefined];
  const isStale = tone === "bad" && word !== "Needs attention";
  const page = () =>
    ours ? [title !== "Pipeline" && problemsBanner(ours.pipeline), drawView()] : placeholder(title, isStale);
  const content = isLocked || wantsToSignIn() ? signInForm(isLocked, forSigningIn) : page();
  document.title = `${title} · Swale`;
  const has = (/** @type {string} */ kind) => shown?.pipeline.resources.some(({ id }) => id.startsWith(`${kind}/`));
  const tabs = TABS.filter(
    ([name]) => (name !== "Schedules" || has("Schedule")) && (name !== "Reports" || has("Report")),
  );
  const header = h(
    "header",
    {},
    h("span", { class: "brand" }, h("img", { src: "icon.svg", alt: "", width: 26, height: 26 }), h("b", {}, "Swale")),
    h("nav", { "aria-label": "Views" }, tabs.map(link)),
    h("span", { class: "tools" }, h("span", { class: `pill ${tone}`, role: "status" }, word), tools(isLocked)),
  );
  const main = h("main", { "data-key": title, class: isStale && "stale" }, content);
  const footer = h(
    "footer",
    {},
    !isLocked && shown && healthStrip(shown.health, shown.pipeline),
    explanation && h("p", { class: `banner ${tone}`, role: "status" }, explanation),
  );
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
