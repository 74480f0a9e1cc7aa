// A chart in a card. Each loads by itself, so a slow one holds up neither the page nor another.
/** @import { Child, Context, DrawnChart, Subject } from "../app.js" */
/** @import { Gesture } from "./gestures.js" */
import { encode, Refusal } from "../api.js";
import { h } from "../dom.js";
import { amount, clock, moment, nameOf, number } from "../format.js";
import { caveats } from "../views/health.js";
import { download } from "./csv.js";
import { fetchChart } from "./data.js";
import { gestures } from "./gestures.js";
import { drawnPoints, plot } from "./plot.js";
import { addressOf, range } from "./range.js";
import { controllerReadout, headline, readout, timeOfValue } from "./readout.js";

/** A chart is fetched again only after so many times as long as it took, up to a limit. */
const [REST, LONGEST_REST] = [4, 30_000];
/** One that is so much overdue says so. */
const PATIENCE = 6000;
const KEYS = "Left, Right, Home, End, Page Up and Page Down move; Up and Down go to the extremes; + and - zoom.";

/** @typedef {{ asked?: string, chart?: DrawnChart, shows?: string, at: number, due: number, isBusy?: boolean, failure?: string, gesture: Gesture }} Card */
/** By subject. @type {Map<string, Card>} */
const cards = new Map();

/** Starts to fetch it, if that is due, and gives the card's state. @type {(context: Context, subject: Subject) => Card} */
export function load(context, subject) {
  const key = encode(subject);
  /** @type {Card} */
  const card = cards.get(key) ?? { at: 0, due: 0, gesture: { pointers: new Map() } };
  cards.delete(key);
  cards.set(key, card);
  for (const oldest of [...cards.keys()].slice(0, -300)) cards.delete(oldest);
  const [asked, began] = [["range", "from", "to"].map((name) => context.query.get(name)).join(), Date.now()];
  if (card.asked === asked && (card.isBusy || began < card.due)) return card;
  Object.assign(card, { asked, isBusy: true, due: card.asked === asked ? began : 0 });
  const settle = (/** @type {Partial<Card>} */ outcome) => {
    if (card.asked === asked)
      Object.assign(card, outcome, {
        isBusy: false,
        due: Date.now() + Math.min(LONGEST_REST, REST * (Date.now() - began)),
      });
    context.redraw();
  };
  fetchChart(context, subject).then(
    (chart) => settle({ chart, shows: asked, at: began, failure: undefined }),
    (error) => {
      if (!(error instanceof Refusal)) reportError(error);
      settle({ failure: error.message });
    },
  );
  return card;
}

/** @type {(context: Context, subject: Subject, options?: { isLarge?: boolean, decorate?: (chart: DrawnChart) => DrawnChart, title?: string }) => () => Element} */
export function chartCard(context, subject, options = {}) {
  const [card, { resources, now }] = [load(context, subject), context.pipeline];
  const name = subject.source ? nameOf(subject.source) : (subject.quantity ?? "");
  const { isLarge = false, title = name } = options;
  const times = Object.fromEntries(["range", "from", "to"].map((name) => [name, context.query.get(name)]));
  const resource = resources.find(({ id }) => id === subject.source);
  const description = resource?.description ?? "Good readings, by sensor.";
  return () => {
    const { chart } = card;
    const showsAnotherRange = card.shows !== card.asked;
    const isLoading = !card.failure && (showsAnotherRange || (card.isBusy && Date.now() - card.at > 60_000));
    return h(
      "section",
      {
        class: isLarge ? "card chart large" : "card chart",
        "data-key": subject.source ?? name,
        "aria-busy": String(Boolean(isLoading)),
      },
      h(
        "div",
        { class: "heading" },
        isLarge
          ? h("h2", { class: "unseen" }, title)
          : h("h3", {}, h("a", { href: `#chart${encode({ ...subject, ...times })}` }, title)),
        chart && headline(chart, now),
      ),
      chart
        ? body(context, card, options.decorate?.(chart) ?? chart, { subject, title, isLarge })
        : h("p", { class: "empty" }, card.failure ?? "Loading…"),
      resource && caveats(resource).map((text) => h("p", { class: "warn small" }, text)),
      h("p", { class: "quiet small" }, description),
      isLarge &&
        chart &&
        h(
          "p",
          {},
          h(
            "button",
            { name: "csv", disabled: showsAnotherRange, onclick: () => download(chart, name) },
            "Download CSV",
          ),
        ),
    );
  };
}

/** In place of a plot: that there is nothing, and the way to the last values that there are. @type {(chart: DrawnChart, subject: Subject, nothing: string, now: number) => Element} */
function emptiness(chart, subject, nothing, now) {
  const [line] = chart.series.filter(({ last }) => last).sort((a, b) => (b.last?.time ?? 0) - (a.last?.time ?? 0));
  const isFaulty = chart.series.some(({ latest }) => latest && latest.quality !== "Good");
  const sentence = isFaulty ? "No good value in this time." : nothing;
  if (!line?.last) return h("p", { class: "empty" }, sentence);
  const { first, time, value } = line.last;
  const figure = first === time && chart.series.length === 1 ? `${amount(value, line.unit)}, ` : "";
  const [end, length] = [chart.position(time), chart.to - chart.from];
  const times = { from: Math.round(end - length), to: Math.round(end + length / 20) };
  return h(
    "p",
    { class: "empty" },
    h("span", {}, `${sentence} The last: ${figure}${timeOfValue(chart, time, now)}.`),
    h("a", { class: "button", href: `#chart${encode({ ...subject, ...times })}` }, "Show the last values"),
  );
}

/** @type {(context: Context, card: Card, chart: DrawnChart, about: { subject: Subject, title: string, isLarge: boolean }) => Child} */
function body(context, { gesture, failure, isBusy, due, at }, chart, { subject, title, isLarge }) {
  const [{ from, to, series, spread, total }, { now, earliest, archive }] = [chart, context.pipeline];
  const lines = [...series.map(drawnPoints), ...series.map((line) => line.measured ?? []), spread ?? []];
  const points = lines.flat().sort((a, b) => a.time - b.time);
  const hasGaps = series.some((line) => line.gaps.length > 0);
  const choose = (/** @type {number} */ start, /** @type {number} */ end) => {
    location.hash = addressOf(context, start, end);
  };
  const handlers = gestures(gesture, { from, to, points, lines, choose, redraw: context.redraw });
  const cursor =
    gesture.cursor !== undefined && gesture.cursor >= from && gesture.cursor <= to ? gesture.cursor : undefined;
  const isOverdue = failure || (isBusy && due > 0 && Date.now() - due > PATIENCE) || Date.now() - at > 2 * LONGEST_REST;
  const warnings = [isOverdue && `Not updated since ${moment(at)}. ${failure ?? ""}`, chart.warning].filter(Boolean);
  const notes = [
    !chart.isLive && `${clock(from, Date.now())} to ${clock(to, Date.now())}`,
    chart.isWidened && "the last seven windows, since the range holds fewer",
    spread && `grey: all ${number(total)}; lines: those that go highest and lowest`,
    chart.ahead > 0 && "solid: measured; dashed: forecast, at the time that it is for, within its bounds",
    !chart.ahead && points.some(({ count }) => count > 1) && "lines are means, and their bands reach the extremes",
    hasGaps && "shaded: too few sensors for a result, or a withdrawn one",
    series.some((line) => line.former) && "dotted: results from before an edit, not computed again",
    chart.anomalies.length > 0 && "circled: anomalies",
    !archive &&
      earliest !== null &&
      earliest > range(context).from + (to - from) / 10 &&
      `the history begins ${clock(earliest, now)}`,
  ];
  /** @type {(drawn: DrawnChart, name: string) => Element} */
  const draw = (drawn, name) =>
    plot(
      drawn,
      { ...gesture, cursor },
      { "aria-label": `${name} over time. ${KEYS}`, ...handlers },
      isLarge && innerWidth > 900,
    );
  const plots = () =>
    chart.inputs
      ? h(
          "div",
          { class: "stack" },
          h("p", { class: "quiet small" }, "Value, and dashed its set point"),
          draw(chart.inputs, `The value and set point of ${title}`),
          h("p", { class: "quiet small" }, "Output"),
          draw(chart, `The output of ${title}`),
        )
      : draw(chart, title);
  const isLearning = chart.ahead > 0 && series.every((line) => line.points.length === 0);
  const nothing = isLearning
    ? "No forecast in this time. A new sensor takes some days to learn."
    : "Nothing in this time.";
  return [
    points.length > 0 || hasGaps ? plots() : emptiness(chart, subject, nothing, now),
    isLearning && points.length > 0 && h("p", { class: "warn small" }, nothing),
    series.length > 0 && (chart.inputs ? controllerReadout : readout)(chart, cursor, now),
    warnings.length > 0 && h("p", { class: "bad small" }, warnings.join(" ")),
    h("p", { class: "quiet small notes" }, notes.filter(Boolean).join(" · ")),
  ];
}
