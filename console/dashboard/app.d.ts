// The dashboard's own types. Those of the API are in types.d.ts, which is generated.

import type { Alert, Chart, Health, Line, Pipeline, Summary } from "./types.js";

/** Anything that is about a group or a node. */
export interface Keyed {
  nodeGroupId?: string | null;
  nodeId?: string | null;
}

/** What to chart. */
export type Subject = Partial<Record<"source" | "quantity" | "group" | "node" | "search" | "keys", string>>;

/** A point of a line. Its times are places on the axis. */
export interface Step extends Summary {
  /** It stands for so many milliseconds before its first value and after its last. */
  reach?: number;
  followsBreak?: boolean;
}

/** A window of whole days, in the browser's zone: the part of the axis that it takes up, and its own dates. */
export interface Period {
  from: number;
  to: number;
  firstDate: number;
  lastDate: number;
}

/** A line, with what a Forecast's or a Controller's results go by. */
export interface DrawnLine extends Line {
  points: Step[];
  former?: Step[];
  measured?: Step[];
  setPoint?: Step[];
}

/** A chart from the API, with what the dashboard adds to it. */
export interface DrawnChart extends Chart {
  series: DrawnLine[];
  spread?: Step[];
  /** Where on the axis a value or an alert with this timestamp is drawn. */
  position: (timestamp: number) => number;
  /** Of a daily chart: its results' windows, by their positions. */
  periods?: Map<number, Period>;
  /** The time between its results, if they come at fixed times. */
  hop?: number;
  /** How many decimals tell its values apart. */
  decimals: number;
  /** Whether it shows more than the range that was chosen, which holds too few of its results. */
  isWidened: boolean;
  /** Of a Forecast: how much later than its timestamp each result is drawn. */
  ahead: number;
  /** Of a Forecast: where the future begins. */
  present?: number;
  /** Of a Controller: its values and set points, which are drawn above its output. */
  inputs?: DrawnChart;
  isLive: boolean;
  isDaily: boolean;
  limits: { value: number; label: string }[];
  anomalies: Alert[];
  /** More to draw on it, and the levels that its scale must include for that. `x` and `y` give percentages. */
  overlay?: { levels: number[]; draw: (x: (time: number) => number, y: (value: number) => number) => Child };
}

/** What a view is given. `query` is what follows the `?` in the address. */
export interface Context {
  pipeline: Pipeline;
  health: Health;
  query: URLSearchParams;
  refresh: () => void;
  redraw: () => void;
}

/** It fetches what it needs, and gives a way to draw that. */
export type View = (context: Context) => Promise<() => Child>;

export type Child = Node | string | number | false | null | undefined | Child[];
