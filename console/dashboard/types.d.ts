// What the API gives; ../openapi.json describes each field.

export interface Keyed {
  nodeGroupId?: string;
  nodeId?: string;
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
}

export interface Series {
  from: number;
  to: number;
  step: number;
  total: number;
  series: Line[];
  warning?: string;
}

export interface Alert extends Keyed {
  source: string;
  state: string;
  severity: string;
  message: string;
  value: number;
  expected?: number;
  since: number;
  timestamp: number;
}

export interface Alerts {
  firingCount: number;
  firing: Alert[];
  past: Alert[];
}

export interface Sensor extends Keyed {
  lastHeard: number;
  silent: boolean;
  readings: { name: string; value: number; unit?: string; state?: string; quality: string }[];
}

export interface Sensors {
  total: number;
  silent: number;
  nodes: Sensor[];
}

export interface Command {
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
  report: { state: string; receivedAt: number } | null;
}

export interface Rejection extends Keyed {
  source: string;
  reason: string;
  receivedAt: number;
  message?: string;
  original?: string;
  contributingNodes?: number;
  minimumNodes?: number;
}

export interface Rejections {
  counts: { source: string; reason: string; count: number }[];
  events: Rejection[];
}

/** What a view is given. `query` is what follows the `?` in the address. */
export interface Context {
  pipeline: Pipeline;
  query: URLSearchParams;
  refresh: () => void;
}

export type Child = Node | string | number | false | null | undefined | Child[];
