// What the API gives; ../openapi.json describes each field.

export interface Keyed {
  nodeGroupId?: string | null;
  nodeId?: string | null;
}

export interface Resource {
  id: string;
  microserviceId: string;
  description: string;
  ready: boolean;
  reason: string;
  message: string;
  reads: string[];
  gives: string | null;
  quantities: string[];
  limits: number[];
  watches: string[];
  lastResult: number | null;
  longHop: number | null;
  warnings: string[];
  inputTopics: string[];
  topics: string[];
  lag: number | null;
  completeThrough: number | null;
}

export interface Pipeline {
  now: number;
  earliest: number | null;
  replay: boolean;
  catchingUp: boolean;
  trouble: string | null;
  problems: string[];
  archive: boolean;
  mayCommand: boolean;
  resources: Resource[];
}

export interface Layout {
  boxes: { id: string; x: number; y: number; width: number; height: number }[];
  lines: { from: string; to: string; points: number[][] }[];
}

export interface Latest {
  name: string;
  value: number;
  unit?: string;
  state?: string;
  quality: string;
  timestamp: number;
  silent: boolean;
  missing: boolean;
  distrusted?: { source: string; check: string; message: string; since: number };
}

export interface Point {
  time: number;
  value: number;
  min: number;
  max: number;
  lower?: number;
  upper?: number;
  count: number;
}

export interface Line extends Keyed {
  unit?: string;
  points: Point[];
  gaps: number[];
  latest?: Latest;
  rules?: string[];
}

export interface Series {
  from: number;
  to: number;
  step: number;
  total: number;
  series: Line[];
  spread?: Point[];
  keys?: (string | null)[][];
  warning?: string;
}

/** What to chart. */
export type Subject = Partial<Record<"source" | "quantity" | "group" | "node" | "search" | "keys", string>>;

/** Series, with what the dashboard adds to them. */
export interface Chart extends Series {
  isLive: boolean;
  isDaily: boolean;
  limits: { value: number; label: string }[];
  anomalies: Alert[];
}

export interface Alert extends Keyed {
  id: string;
  source: string;
  state: string;
  severity: string;
  message: string;
  value: number;
  unit?: string;
  latest?: Latest;
  peak?: number;
  peakSince?: number;
  affects?: string[];
  acknowledgedBy?: string;
  acknowledgedAt?: number;
  silencedUntil?: number;
  since: number;
  timestamp: number;
}

export interface RuleCount {
  source: string;
  severity: string;
  count: number;
  unacknowledged: number;
}

export interface Silence extends Keyed {
  source?: string;
  until: number;
  by: string;
}

export interface Alerts {
  rules: RuleCount[];
  occurred: Alert[];
  occurredCount: number;
  firingCount: number;
  firing: Alert[];
  past: Alert[];
}

export interface Sensor extends Keyed {
  lastHeard: number;
  silent: boolean;
  readings: Latest[];
}

export interface Sensors {
  total: number;
  silent: number;
  faulty: number;
  nodes: Sensor[];
}

export interface Command {
  id: string;
  by?: string;
  source: string;
  command: string;
  timestamp: number;
  expiresAt: number;
}

export interface Device {
  nodeGroupId: string;
  device: string;
  commands: string[];
  present: Command | null;
  automatic: Command | null;
  actuator: string | null;
  report: { id?: string; state: string; receivedAt: number } | null;
  contradicted: boolean;
  confirmed: boolean | null;
}

export interface Problem extends Keyed {
  sender: string | null;
  reason: string;
  sources: string[];
  count: number;
  first: number;
  last: number;
  names: string[];
  yaml: string[];
  message: string | null;
  original: string | null;
}

/** What a view is given. `query` is what follows the `?` in the address. */
export interface Context {
  pipeline: Pipeline;
  query: URLSearchParams;
  refresh: () => void;
  redraw: () => void;
}

/** It fetches what it needs, and gives a way to draw that. */
export type View = (context: Context) => Promise<() => Child>;

export type Child = Node | string | number | false | null | undefined | Child[];
