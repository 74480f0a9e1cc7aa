// The dashboard's own types. Those of the API are in types.d.ts, which is generated.

import type { Alert, Chart, Health, Line, Pipeline, Summary } from "./types.js";

/** Anything that is about a group or a node. */
export interface Keyed {
  nodeGroupId?: string | null;
  nodeId?: string | null;
}

/** What to chart. */
export type Subject = Partial<Record<"source" | "quantity" | "group" | "node" | "search" | "keys", string>>;

/** A line, with what a Forecast's or a Controller's results go by. */
export interface DrawnLine extends Line {
  measured?: Summary[];
  setPoint?: Summary[];
}

/** A chart from the API, with what the dashboard adds to it. */
export interface DrawnChart extends Chart {
  series: DrawnLine[];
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
