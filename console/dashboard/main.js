// The frame around the views: navigation, the connection's state, the theme, and asking again every two seconds.
/** @import { Child, Context, Pipeline } from "./types.js" */
import { get, Refusal, token } from "./api.js";
import { h, patch } from "./dom.js";
import { moment } from "./format.js";
import { actuators } from "./views/actuators.js";
import { alerts } from "./views/alerts.js";
import { overview } from "./views/overview.js";
import { pipeline as graph } from "./views/pipeline.js";
import { rejected } from "./views/rejected.js";
import { sensors } from "./views/sensors.js";

/** Each fetches what it needs, and gives a way to draw it. @type {[string, (context: Context) => Promise<(redraw: () => void) => Child>][]} */
const VIEWS = [
  ["Overview", overview],
  ["Sensors", sensors],
  ["Alerts", alerts],
  ["Actuators", actuators],
  ["Pipeline", graph],
  ["Rejected", rejected],
];

/** The last that could be fetched. @type {{ title: string, pipeline: Pipeline, at: number, view: (redraw: () => void) => Child } | undefined} */
let shown;
/** @type {unknown} */
let failure;
let round = 0;
let timer = 0;

function route() {
  const [path, query] = location.hash.slice(1).split("?");
  const [title, load] = VIEWS.find(([name]) => name.toLowerCase() === path) ?? VIEWS[0];
  return { title, load, query: new URLSearchParams(query) };
}

async function refresh() {
  const [ours, { title, load, query }] = [++round, route()];
  clearTimeout(timer);
  try {
    const pipeline = await get("pipeline");
    const view = await load({ pipeline, query, refresh });
    if (ours === round) [shown, failure] = [{ title, pipeline, at: Date.now(), view }, undefined];
  } catch (error) {
    if (ours === round) failure = error;
  }
  if (ours !== round) return;
  draw();
  if (!document.hidden) timer = setTimeout(refresh, 2000);
}

/** A word, how bad it is, and what to say at length. @type {() => [string, string, string?]} */
function connection() {
  const since = shown ? ` What you see is from ${moment(shown.at)}.` : "";
  if (failure instanceof Refusal)
    return failure.status === 401 ? ["Locked", "warn"] : ["Refused", "bad", `${failure.message}.${since}`];
  if (failure) return ["Disconnected", "bad", `The console doesn't answer; trying again.${since}`];
  if (!shown) return ["Connecting", "warn"];
  const { trouble, problems, catchingUp, replay, now } = shown.pipeline;
  if (trouble) return ["No Kafka", "bad", `The console can't read Kafka, so nothing new appears. ${trouble}`];
  if (problems.length > 0) return ["Needs attention", "bad", problems.join(" ")];
  if (catchingUp) return ["Catching up", "warn", "The console is still reading the past, so this is incomplete."];
  return replay
    ? ["Replay", "info", `A recording that ends on ${moment(now)}. Times count back from then.`]
    : ["Live", "good"];
}

function login() {
  const onsubmit = (/** @type {SubmitEvent & { target: HTMLFormElement }} */ event) => {
    event.preventDefault();
    token.set(String(new FormData(event.target).get("token")));
    refresh();
  };
  return h(
    "form",
    { class: "card login", onsubmit },
    h("h1", {}, "This console needs a token"),
    h("label", { for: "token" }, "A read token shows everything. A command token can also override actuators."),
    h("input", { id: "token", name: "token", type: "password", required: true, autocomplete: "current-password" }),
    token.get() && h("p", { class: "bad", role: "alert" }, "That token was not accepted."),
    h("button", { class: "primary" }, "Sign in"),
  );
}

function draw() {
  const [{ title }, [word, tone, explanation]] = [route(), connection()];
  const root = document.documentElement;
  root.dataset.theme =
    localStorage.getItem("theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  const other = root.dataset.theme === "dark" ? "light" : "dark";
  const switchTheme = () => {
    localStorage.setItem("theme", other);
    draw();
  };
  const signOut = () => {
    token.set("");
    shown = undefined;
    refresh();
  };
  const link = (/** @type {string} */ name) =>
    h("a", { href: `#${name.toLowerCase()}`, "aria-current": name === title && "page" }, name);
  const content = word === "Locked" ? login() : shown?.title === title && shown.view(draw);
  document.title = `${title} · Swale`;
  patch(
    document.body,
    h(
      "body",
      {},
      h(
        "header",
        {},
        h("span", { class: "brand" }, h("img", { src: "icon.svg", alt: "", width: 26, height: 26 }), "Swale"),
        h(
          "nav",
          { "aria-label": "Views" },
          VIEWS.map(([name]) => link(name)),
        ),
        h(
          "span",
          { class: "tools" },
          h("span", { class: `pill ${tone}`, role: "status" }, word),
          h(
            "button",
            { onclick: switchTheme, "aria-label": `Use the ${other} theme` },
            other === "dark" ? "Dark" : "Light",
          ),
          token.get() && word !== "Locked" && h("button", { onclick: signOut }, "Sign out"),
        ),
      ),
      explanation && h("p", { class: `banner ${tone}`, role: "status" }, explanation),
      h("main", { "data-key": title, class: tone === "bad" && "stale" }, content),
    ),
  );
}

addEventListener("hashchange", () => {
  draw();
  refresh();
});
document.addEventListener("visibilitychange", refresh);
draw();
refresh();
