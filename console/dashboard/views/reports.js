// The reports that each Report has made, and that of any other date.
/** @import { Child, Context } from "../app.js" */
/** @import { PastReport, ReportHistory, Reports } from "../types.js" */
import { encode, get, token } from "../api.js";
import { h } from "../dom.js";
import { counted, moment } from "../format.js";
import { empty } from "./parts.js";

/** What to say of the file that was last asked for, by Report. @type {Map<string, { tone: string, text: string }>} */
const told = new Map();

/** @param {Context} context */
export async function reports(context) {
  /** @type {Reports} */
  const { reports: all } = await get("reports");
  const none = context.pipeline.replay
    ? "A replay keeps no reports. The command swale report makes one from the same files."
    : "This site has no Report.";
  return () => [h("h1", {}, "Reports"), all.length ? all.map((one) => history(one, context)) : empty(none)];
}

/** @type {(report: ReportHistory, context: Context) => Element} */
function history({ name, total, periods }, context) {
  const resource = context.pipeline.resources.find(({ id }) => id === `Report/${name}`);
  const note = told.get(name);
  /** @type {(format: string) => (event: { target: { form: HTMLFormElement } }) => void} */
  const askFor =
    (format) =>
    ({ target: { form } }) => {
      if (form.reportValidity()) obtain(name, String(new FormData(form).get("date")), format, context);
    };
  return h(
    "section",
    { class: "card report", "data-key": name },
    h("h2", {}, name),
    h("p", { class: "quiet" }, resource?.description),
    resource && !resource.ready && h("p", { class: "bad" }, `It makes no reports now. ${resource.message}`),
    h(
      "form",
      { class: "controls", onsubmit: (/** @type {Event} */ event) => event.preventDefault() },
      h("label", {}, "Any date ", h("input", { type: "date", name: "date", required: true })),
      buttons("of that date", askFor),
    ),
    h("p", { class: note?.tone, role: "status" }, note?.text),
    periods.length
      ? h(
          "ul",
          {},
          periods.map((period) => row(name, period, context)),
        )
      : empty("The first report comes when the present period has ended."),
    total > periods.length &&
      h("p", { class: "quiet" }, `Choose a date for one of the ${counted(total - periods.length, "older report")}.`),
  );
}

/** @type {(subject: string, handler: (format: string) => (event: any) => void) => Child} */
const buttons = (subject, handler) =>
  h(
    "span",
    { class: "controls" },
    h("button", { type: "button", "aria-label": `Open the report ${subject}`, onclick: handler("html") }, "Open"),
    h("button", { type: "button", "aria-label": `Workbook ${subject}`, onclick: handler("xlsx") }, "Workbook"),
  );

/** @type {(name: string, report: PastReport, context: Context) => Element} */
function row(
  name,
  { firstDay, lastDay, period, summary, revision, keptFrom, lacksLateReadings, mail, missed },
  context,
) {
  /** @type {(tone: string, text: string) => Element} */
  const pill = (tone, text) => h("span", { class: `pill ${tone}` }, text);
  return h(
    "li",
    { "data-key": `${firstDay}/${lastDay}` },
    h(
      "div",
      {},
      h(
        "div",
        { class: "controls" },
        h("b", {}, period),
        revision > 0 && pill("info", `Revision ${revision}`),
        (keptFrom || lacksLateReadings) && pill("warn", "Incomplete"),
        mail === "Waiting" && pill("warn", "Not mailed yet"),
        mail === "Sent" && (missed.length ? pill("warn", "Mailed to some") : pill("good", "Mailed")),
      ),
      h("p", {}, summary),
      keptFrom && h("p", { class: "warn" }, `The records from before ${moment(keptFrom)} had been deleted.`),
      lacksLateReadings && h("p", { class: "warn" }, "Late readings came when it could no longer be revised."),
      missed.length > 0 && h("p", { class: "warn" }, `The mail server has refused ${missed.join(", ")}.`),
    ),
    buttons(`of ${period}`, (format) => () => obtain(name, firstDay, format, context)),
  );
}

/**
 * A link would carry no token, so the file is fetched, and then shown or saved.
 * @type {(name: string, date: string, format: string, context: Context) => Promise<void>}
 */
async function obtain(name, date, format, { redraw }) {
  // A browser opens a tab only straight after a click.
  const tab = format === "html" ? window.open() : null;
  tab?.document.body.append("Getting the report…");
  told.set(name, { tone: "quiet", text: "Getting the report…" });
  redraw();
  try {
    const answer = await fetch(`api/v1/reports/${encodeURIComponent(name)}${encode({ date, format })}`, {
      headers: { Authorization: `Bearer ${token.get()}` },
    });
    if (!answer.ok) throw new Error((await answer.json()).message);
    if (tab) show(await answer.text(), tab);
    else save(await answer.blob(), answer.headers.get("Content-Disposition")?.split('"')[1] ?? `${name}.${format}`);
    told.delete(name);
  } catch (error) {
    tab?.close();
    told.set(name, { tone: "bad", text: `No report: ${error instanceof Error ? error.message : error}.` });
  }
  redraw();
}

/**
 * The tab has the dashboard's policy, which allows no style element, and does allow a sheet that a script has made.
 * @type {(html: string, tab: Window) => void}
 */
function show(html, tab) {
  const [style = "", rules = ""] = html.match(/<style>(.*?)<\/style>/s) ?? [];
  tab.document.open();
  tab.document.write(html.replace(style, ""));
  tab.document.close();
  const sheet = new /** @type {Window & typeof globalThis} */ (tab).CSSStyleSheet();
  sheet.replaceSync(rules);
  tab.document.adoptedStyleSheets = [sheet];
}

/** @type {(file: Blob, name: string) => void} */
function save(file, name) {
  const href = URL.createObjectURL(file);
  /** @type {HTMLElement} */ (h("a", { href, download: name })).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
