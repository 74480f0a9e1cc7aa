// Generated from console/src. To renew: SWALE_UPDATE=1 cargo test -p swale-console

/** Says that somebody has taken one alert in hand, so that it needn't be repeated or escalated. */
export interface Acknowledgement {
  /** The name of the token. */
  by: string;
  /** The ID of the alert. */
  id: string;
  /** The alert's. */
  nodeGroupId?: string;
  /** The alert's. */
  nodeId?: string;
  receivedAt: Timestamp;
  source: string;
}

export interface Acknowledgements {
  acknowledgements: Response[];
}

/** One thing that a person has done. */
export interface Act {
  action: Action;
  /** The name of the token. */
  by: string;
  /** Of an override. */
  command?: string;
  /** How many alerts of one rule and group were acknowledged at once. Only a single one has a `nodeId`. */
  count?: number;
  /** Of an override. */
  device?: string;
  /** The start of a silence that was planned ahead. */
  from?: Timestamp;
  nodeGroupId?: string;
  nodeId?: string;
  receivedAt: Timestamp;
  source?: string;
  until?: Timestamp;
  /** What a Schedule was set to. */
  value?: number;
}

export type Action = "Acknowledged" | "Silenced" | "EndedSilence" | "Overrode" | "EndedOverride" | "Set" | "EndedChange";

export interface Acts {
  /** The newest first. */
  acts: Act[];
  /** How many match, of the last 2,000. */
  total: number;
}

/** What a rule has found. */
export interface Alert {
  /** Of a health alert: the rules and Actuators that can't do their job meanwhile. */
  affects?: string[];
  /** Which of its checks has failed, for a source that has several. */
  check?: string;
  /** Of an anomaly: the value that the season suggested. */
  expected?: number;
  /** The same in a Firing and its Resolved, as is `since`. */
  id: string;
  message: string;
  microserviceId: string;
  name: string;
  nodeGroupId?: string;
  nodeId?: string;
  /** Whether its episode was over before late readings brought it to light. It moves no device. */
  past?: boolean;
  /** Of a Threshold's Resolved: the value that went furthest. */
  peak?: number;
  receivedAt: Timestamp;
  /** Of an anomaly: how many robust standard deviations the value is from `expected`. */
  score?: number;
  severity: string;
  since: Timestamp;
  source: string;
  state: AlertState;
  timestamp: Timestamp;
  unit?: string;
  value: number;
}

export interface AlertSource {
  /** Whether it is a rule that an Actuator follows. */
  drivesADevice: boolean;
  /** `Kind/name`. */
  id: string;
  /** Whether it reads a quantity of which none of its nodes has a good and recent reading. */
  lacksReadings: boolean;
  /** A node of its own, as `group/node`, that the `where` of each of `sinks` leaves out. */
  missedNode: string | null;
  /** The Sinks that publish them on MQTT, where nobody may be listening. */
  mqttSinks: string[];
  severity: Severity;
  /** The Sinks that send its alerts by e-mail, to Alertmanager or to a webhook. */
  sinks: string[];
}

export type AlertState = "Firing" | "Resolved" | "Occurred";

/** The alerts that match, health alerts too. */
export interface Alerts {
  firing: AnnotatedAlert[];
  firingCount: number;
  /** Of the last day's alerts that have no end, the latest of each rule and key; by severity, then the newest first. */
  occurred: AnnotatedAlert[];
  occurredCount: number;
  /** The latest of any state, the newest first. */
  past: AnnotatedAlert[];
  /** How many are firing for each rule and severity, on this page or not. */
  rules: RuleCount[];
}

/** An alert, with what has become of it. */
export interface AnnotatedAlert {
  acknowledgedAt?: Timestamp;
  acknowledgedBy?: string;
  /** Of a health alert: the rules and Actuators that can't do their job meanwhile. */
  affects?: string[];
  /** Which of its checks has failed, for a source that has several. */
  check?: string;
  /** Of an anomaly: the value that the season suggested. */
  expected?: number;
  /** The same in a Firing and its Resolved, as is `since`. */
  id: string;
  /** The latest value of its key, if its rule watches one series. */
  latest?: Latest;
  message: string;
  microserviceId: string;
  name: string;
  nodeGroupId?: string;
  nodeId?: string;
  /** Whether its episode was over before late readings brought it to light. It moves no device. */
  past?: boolean;
  /** Of a Threshold's Resolved: the value that went furthest. */
  peak?: number;
  /** With `peaks`: `peak` is the furthest of the values from this time on. */
  peakSince?: Timestamp;
  receivedAt: Timestamp;
  /** Of an anomaly: how many robust standard deviations the value is from `expected`. */
  score?: number;
  severity: string;
  /** The silence that covers it and ends last. In `past`, one that covered it at some time. */
  silence?: Silence;
  silencedUntil?: Timestamp;
  since: Timestamp;
  source: string;
  state: AlertState;
  timestamp: Timestamp;
  unit?: string;
  value: number;
}

export interface BrokenSink {
  cause: string;
  /** `Sink/name`. */
  id: string;
  /** Whether it was already broken when the console started, and so perhaps before `since`. */
  orEarlier: boolean;
  since: Timestamp;
}

/** What gives each result its dates, where windows are whole days. A result's timestamp is its window's end. */
export interface Calendar {
  /** A window is so many days and so many months long. A running total counts as its last day. */
  days: number;
  months: number;
  /** How many milliseconds after midnight a day starts. */
  startsAt: number;
  timeZone: string;
}

export interface Chart {
  from: Timestamp;
  /** With `spread`: the group and the node of the first 48 keys that match. */
  keys?: (string | null)[][];
  /** The first eight keys, or with `spread` the eight that go highest and lowest. */
  series: Line[];
  /** With `spread` and over eight keys: all their values together. */
  spread?: Summary[];
  /** The milliseconds that one point covers. */
  step: number;
  to: Timestamp;
  /** How many keys match. */
  total: number;
  /** Why values may be missing. */
  warning?: string;
}

/** What a device should be doing until the command expires. */
export interface Command {
  /** Of an override: the name of the token. */
  by?: string;
  command: string;
  device: string;
  expiresAt: Timestamp;
  /** A renewal keeps it. */
  id: string;
  nodeGroupId: string;
  receivedAt: Timestamp;
  /** An Actuator, or `override` for a person's command. */
  source: string;
  timestamp: Timestamp;
}

/** The line from a resource to one that reads it. */
export interface Connector {
  from: string;
  /** The x and the y of each corner. */
  points: number[][];
  to: string;
}

export interface Device {
  /** The Actuator that drives it. */
  actuator: string | null;
  /** Its Actuator's last command. */
  automatic: Command | null;
  /** The commands that its Actuator gives. */
  commands: string[];
  /** Whether its last report is what the present command asks for. */
  confirmed: boolean | null;
  /** Whether it reports another state, though it has had time to follow the present command. */
  contradicted: boolean;
  device: string;
  /** Why automation keeps it in its fail-safe. A person's override comes before that. */
  failSafe: FailSafe | null;
  /** Its Actuator's `maxOn`, in milliseconds. */
  maxOn: number | null;
  nodeGroupId: string;
  /** The command that holds now. */
  present: Command | null;
  /** Its last report. */
  report: Report | null;
  state: DeviceState;
}

/** The first that applies. `Waiting` has yet to confirm a new command, and `Unreported` has never reported its state. */
export type DeviceState = "NotAsCommanded" | "Held" | "FailSafe" | "NoCommand" | "Waiting" | "Unreported" | "AsCommanded";

export interface Devices {
  /** Each that an Actuator has in a known group, that has had a command, or that has reported. */
  devices: Device[];
}

export interface Disk {
  availableBytes: number | null;
  /** Why nothing can be stored. */
  failure: string | null;
  /** With less available, the disk is nearly full. */
  reserveBytes: number | null;
}

/** Why a SensorCheck keeps a node's readings of a quantity out. */
export interface Distrust {
  check: string;
  message: string;
  since: Timestamp;
  source: string;
}

/** One alert, from its Firing to its Resolved. */
export interface Episode {
  firedAt: Timestamp;
  nodeGroupId: string | null;
  nodeId: string | null;
  /** Null if it was still firing at the end of the range. With `notify: Always` it is `firedAt`. */
  resolvedAt: Timestamp | null;
  /** When the limit was passed. */
  since: Timestamp;
  unit: string | null;
  /** The value that went furthest, or else the one at which it fired. */
  value: number;
}

/** The alerts that fired or were firing within the range. */
export interface Episodes {
  count: number;
  /** For how many milliseconds of the range they were firing, added up. */
  firingMillis: number;
  /** The first 1,000, in the order in which they fired. */
  first: Episode[];
  /** For each of 400 equal steps of the range, how many were firing at some time in it. */
  steps: number[];
}

export interface FailSafe {
  cause: FailSafeCause;
  since: Timestamp;
}

/** Its sensors are silent, its last command has expired, or a limit such as `maxOn` has stopped it while its rule fires. */
export type FailSafeCause = "Silence" | "Expiry" | "Limit";

export interface Failure {
  /** The cause, and the way out. */
  message: string;
}

export type Gives = "measurements" | "goodMeasurements" | "results" | "alerts" | "commands";

export interface Group {
  /** The quantities that rules watch come first. */
  climate: Spread[];
  devices: Device[];
  /** The three most severe. */
  firing: Alert[];
  firingCount: number;
  /** The set point of each Controller that has a fixed one, and has given a result for this group. */
  fixedSetPoints: Record<string, number>;
  nodeGroupId: string;
  /** Its own Schedules' values, and those of the Schedules that have no groups. */
  schedules: Scheduled[];
  sensors: SensorCount;
  /** The silences of the whole group, in force or planned. */
  silences: Silence[];
}

export interface Groups {
  /** Of the whole site. */
  deviceCount: number;
  /** In natural order. If there are more than `limit`, those in the worst trouble come first. */
  groups: Group[];
  /** Of the whole site. */
  sensors: SensorCount;
  /** How many match. */
  total: number;
  /** How many of those are not as commanded, or in their fail-safe. */
  troubledDevices: number;
}

export interface Health {
  /** How many such health alerts there are. */
  alertCount: number;
  /** The three most severe health alerts that are firing, but for those of `brokenSinks`. */
  alerts: Alert[];
  /** The Sinks whose alarms don't reach a person, the longest broken first. */
  brokenSinks: BrokenSink[];
  /** How many of those are Critical. */
  criticalCount: number;
  /** How many alerts of any sort are firing. */
  firingCount: number;
  /** Whether any Sink that sends alarms to a person works. */
  tellsSomebody: boolean;
  /** The resources of which a health alert tells. */
  troubled: string[];
  /** The rules and Actuators whose alarms go only to broken Sinks. */
  untold: string[];
}

export interface Labels {
  /** By nodeGroupId, and then by nodeId. Retired nodes are among them. */
  groups: Record<string, Record<string, string>>;
  /** As `inventoryVersion` of the pipeline. */
  version: string;
}

/** A value, and whether it still stands. */
export interface Latest {
  /** Among a node's readings: why a SensorCheck keeps them out. */
  distrusted?: Distrust;
  /** Whether one of the quantity's `missingValues` has come since. */
  missing: boolean;
  name: string;
  quality: Quality;
  /** Whether none has come for longer than is normal for it. */
  silent: boolean;
  state?: string;
  timestamp: Timestamp;
  unit?: string;
  value: number;
}

/** A drawing of the pipeline, in pixels. */
export interface Layout {
  boxes: ResourceBox[];
  lines: Connector[];
}

/** One key's values. */
export interface Line {
  /** The results from before an edit of the resource, where none has been computed in their place. */
  former?: Summary[];
  /** The ends of windows that missed their quorum, and the times of results that were withdrawn; at most one a step. */
  gaps: Timestamp[];
  /** Its last good value, however old. It is there if the range reaches past the present, and either `latest` is missing or the chart is empty. */
  last?: Summary;
  /** The key's latest value, if the range reaches past the present. */
  latest?: Latest;
  nodeGroupId?: string;
  nodeId?: string;
  points: Summary[];
  /** The rules that watch this key. */
  rules?: string[];
  unit?: string;
}

export type MailState = "Unwanted" | "Waiting" | "Sent";

export interface NextValue {
  /** When it is there: after `timestamp`, if a ramp leads to it. */
  reachedAt: Timestamp;
  /** When the value next changes, or when the ramp that is under way began. */
  timestamp: Timestamp;
  /** What it changes to, at once or by a ramp. */
  value: number;
}

export interface NodePage {
  /** Nodes that are heard, though one of their readings has stopped, is not good, or is distrusted. */
  faulty: number;
  /** The unheard nodes first, then the silent ones, from the longest silent, then the faulty ones, then those with wrong times, and the rest in natural order. */
  nodes: NodeRow[];
  silent: number;
  total: number;
  /** Nodes that an Inventory lists, and of which the console has no reading. */
  unheard: number;
  /** Nodes that are heard and that no Inventory lists, if the site has one. */
  unlisted: number;
  /** Nodes whose clocks are wrong, or which send only old readings. */
  wrongTime: number;
}

export interface NodeRow {
  /** How many milliseconds old its newest reading was when it came, if that is more than its limit of silence. */
  behind?: number;
  /** The message of a health alert about it that is firing. */
  healthAlert?: string;
  /** What its Inventory calls it. */
  label?: string;
  /** Null for a node of which the console has no reading. */
  lastHeard: Timestamp | null;
  nodeGroupId: string | null;
  nodeId: string | null;
  readings: Latest[];
  /** Whether all its readings are silent. */
  silent: boolean;
  state: NodeState;
  /** Whether the site has an Inventory, and none lists this node. */
  unlisted: boolean;
}

/** `Heard` is the only one that means well. `WrongTime` is for a node whose clock is wrong, or which sends only old readings. */
export type NodeState = "Unheard" | "Silent" | "Distrusted" | "Faulty" | "WrongTime" | "Heard";

/** The command that was written for an override. */
export interface Override {
  /** The Actuator that gives way. Null for a device that only people command, or whose name is mistyped. */
  actuator: string | null;
  /** Of an override: the name of the token. */
  by?: string;
  command: string;
  device: string;
  expiresAt: Timestamp;
  /** A renewal keeps it. */
  id: string;
  nodeGroupId: string;
  receivedAt: Timestamp;
  /** An Actuator, or `override` for a person's command. */
  source: string;
  timestamp: Timestamp;
}

export interface PastReport {
  /** In the Report's time zone. */
  firstDay: string;
  /** Null if it covers the whole period. Otherwise the records from before this time had been deleted. */
  keptFrom: Timestamp | null;
  /** Whether late readings came when it could no longer be revised. */
  lacksLateReadings: boolean;
  lastDay: string;
  madeAt: Timestamp;
  mail: MailState;
  /** The recipients whom the mail server has refused, and who are given up. */
  missed: string[];
  /** The period in words. */
  period: string;
  /** How often late readings have changed it. */
  revision: number;
  /** In a sentence or two. */
  summary: string;
}

export interface Pipeline {
  /** Whether a MongoDB Sink can be read back. */
  archive: boolean;
  /** Whether the console is still reading the past. */
  catchingUp: boolean;
  /** The time of the oldest value in memory, or in the data folder. */
  earliest: Timestamp | null;
  /** Changes with each edit of an Inventory. Empty if the site has none. */
  inventoryVersion: string;
  /** Whether the request's token may override, acknowledge and silence. */
  mayCommand: boolean;
  /** The wall clock, or the end of a replay. */
  now: Timestamp;
  /** What is wrong with the site as a whole, such as a bad manifest or a full disk. */
  problems: string[];
  replay: boolean;
  resources: Resource[];
  /** Why the log can't be read. */
  trouble: string | null;
}

/** The dead letters, notices and discarded readings of one device and cause. */
export interface Problem {
  /** Of `Late`: by how many milliseconds the node's clock is behind, if that is the cause. */
  clockLag: number | null;
  /** The most that one of the sources has counted. */
  count: number;
  /** What to do about it. Empty once it is cured. */
  cure: string;
  first: Timestamp;
  /** Tells apart the problems that have one device and reason. It is not for display. */
  gist: string;
  last: Timestamp;
  message: string | null;
  /** The names of the readings. */
  names: string[];
  nodeGroupId: string | null;
  nodeId: string | null;
  /** What was refused last, cut at 1 KiB. */
  original: string | null;
  reason: string;
  /** The address or MQTT topic, where no node is known. */
  sender: string | null;
  sources: string[];
  state: ProblemState;
  /** The lines of an Ingestion's `quantities` that take the unknown names. One replaces any line with its `name`. */
  yaml: string[];
}

export interface ProblemPage {
  /** How many of them are `Ongoing`. */
  ongoing: number;
  /** The ongoing ones come first. Then the one that began last comes first, so the order stays while problems recur. */
  problems: Problem[];
  total: number;
}

/** `Quiet` has not happened for some time. `Cured` has a sign of it: the site now takes such readings of the device. */
export type ProblemState = "Ongoing" | "Quiet" | "Cured";

/** How far a reading can be trusted. Only good ones pass a Splitter. */
export type Quality = "Good" | "Bad" | "Unknown" | "OutOfRange";

/** The values that a person may set for a while. By default any. */
export interface Range {
  /** The highest value. */
  max: number;
  /** The lowest value. */
  min: number;
}

/** An event as it is on its topic, with all its other fields. */
export interface RawEvent {
  receivedAt: Timestamp;
}

export interface ReasonCount {
  count: number;
  reason: string;
  source: string;
}

export interface Rejections {
  /** How many the console has read of each source and reason. */
  counts: ReasonCount[];
  /** The newest first. */
  events: RawEvent[];
}

/** What a device says that it has done. */
export interface Report {
  device: string;
  /** Of the command that it followed; none if it acted by itself. */
  id?: string;
  nodeGroupId: string;
  receivedAt: Timestamp;
  state: string;
}

export interface ReportHistory {
  name: string;
  /** The last 62 of them, the latest first. */
  periods: PastReport[];
  /** How many periods have a stored report. */
  total: number;
}

export interface Reports {
  /** One for each Report. */
  reports: ReportHistory[];
}

export interface Resource {
  /** Of a Forecast: how many milliseconds after its timestamp a result's value is expected. */
  ahead: number | null;
  /** If its windows are whole days: what gives each result its dates. */
  calendar: Calendar | null;
  /** The receive time before which all its outputs are written. */
  completeThrough: Timestamp | null;
  description: string;
  gives: Gives | null;
  /** The milliseconds between a key's results, if they come at fixed times. */
  hop: number | null;
  /** `Kind/name`. */
  id: string;
  /** Its present results are of a running total that lacks readings from before this time. */
  incompleteBefore: Timestamp | null;
  inputTopics: string[];
  /** Offsets still to be read. They are looked up within seconds of a request, so the first answer has none. */
  lag: number | null;
  /** In a replay: the end of its last window. */
  lastResult: Timestamp | null;
  /** The values at which it alerts. */
  limits: number[];
  /** The milliseconds between its results, if that is a day or more. */
  longHop: number | null;
  message: string;
  microserviceId: string;
  quantities: string[];
  /** The resources that it reads. */
  reads: string[];
  ready: boolean;
  /** The reason of its Ready condition. */
  reason: string;
  /** Null unless some of its results are being computed again, after late readings or an edit. */
  settling: Settling | null;
  /** The topics that it writes, its own first. */
  topics: string[];
  /** The resource to mend so that this one can run, if this one has no fault of its own. */
  waitsFor: string | null;
  /** What is valid, and yet likely a mistake. */
  warnings: string[];
  /** Of a rule: the quantities, and the resources with results, that it reads. */
  watches: string[];
}

/** A resource's box, by its top left corner. */
export interface ResourceBox {
  height: number;
  id: string;
  width: number;
  x: number;
  y: number;
}

export type Response = (Acknowledgement & { type: "Acknowledgement" }) | (Silence & { type: "Silence" });

export interface RuleCount {
  count: number;
  severity: string;
  source: string;
  unacknowledged: number;
}

export interface Safeguards {
  /** Each rule, SensorCheck and Actuator. */
  alertSources: AlertSource[];
  /** Null unless the site has a data folder. */
  disk: Disk | null;
  /** The Sinks that call a watchdog. */
  heartbeats: string[];
  /** Whether an Actuator has `mqtt`. */
  needsBroker: boolean;
  /** Whether a Sink tells somebody of a silent sensor or a failed stage. */
  reportsHealth: boolean;
  /** The Actuators with `mqtt` and no `stateTopic`. */
  withoutReports: string[];
  /** The Actuators whose MQTT messages set no timer in the relay. */
  withoutTimer: string[];
}

/** A person's value for one group of a Schedule, for a while. It replaces that group's last. */
export interface ScheduleChange {
  /** The name of the token. */
  by: string;
  /** `*` for a Schedule that has no groups. */
  nodeGroupId: string;
  receivedAt: Timestamp;
  /** As `Schedule/name`. */
  schedule: string;
  /** When the Schedule's own value is back. A change that lasts no time ends the one before it. */
  until: Timestamp;
  value: number;
}

export interface Scheduled {
  /** The person's change that holds now. */
  change: ScheduleChange | null;
  /** Null if the value stays as it is for over a year. */
  next: NextValue | null;
  /** `*` for a Schedule that has no groups. */
  nodeGroupId: string;
  range: Range | null;
  /** As Schedule/name. */
  schedule: string;
  unit: string | null;
  /** What it is to give now. It does so only while it runs. */
  value: number;
}

export interface Schedules {
  /** One for each group of each Schedule. */
  schedules: Scheduled[];
}

export interface SensorCount {
  total: number;
  /** Those whose state is `Heard`. */
  well: number;
}

export interface Settling {
  /** How much is done, from 0 to 1. */
  share: number;
  /** When the oldest cause was received. */
  since: Timestamp;
}

export type Severity = "Info" | "Warning" | "Critical";

/** Stops the notifications of some alerts for a time. It replaces any earlier silence with the same scope and `from`. */
export interface Silence {
  by: string;
  /** When it begins, if it was planned ahead. */
  from?: Timestamp;
  nodeGroupId?: string;
  nodeId?: string;
  receivedAt: Timestamp;
  source?: string;
  until: Timestamp;
}

export interface Silences {
  /** Those that have yet to begin. */
  planned: Silence[];
  /** Those in force. */
  silences: Silence[];
}

/** A quantity's present readings in a group. One that is silent, bad, distrusted or wrongly dated is left out. */
export interface Spread {
  max: number | null;
  /** Null if no reading stands. */
  min: number | null;
  name: string;
  /** Of a quantity with states: how many nodes are in each. */
  states: Record<string, number>;
  unit?: string;
}

/** One or more values of a series, summed up: a point of a chart. */
export interface Summary {
  count: number;
  /** The time of the first value. If an earlier release stored only their summary, the start of its hour or day. */
  first: Timestamp;
  /** The lowest of the results' lower error bounds. */
  lower?: number;
  max: number;
  /** The same for `max`. */
  maxAt?: Timestamp;
  min: number;
  /** The time of the first value that was `min`. A summary that an earlier release stored lacks it. */
  minAt?: Timestamp;
  /** The time of the last value. */
  time: Timestamp;
  /** The highest of the results' upper error bounds. */
  upper?: number;
  /** The mean of the values. */
  value: number;
}

/** A Threshold as it runs. */
export interface Threshold {
  /** In YAML. It has no `runtime` and no labels. */
  manifest: string;
  settings: ThresholdSettings;
}

/** The fields of a Threshold that a trial can change. One that is left out stays as it is. */
export interface ThresholdSettings {
  above?: number;
  below?: number;
  condition?: string;
  /** By name and then by place. The places that are left out keep their values. */
  constants?: Record<string, Record<string, number>>;
  /** A duration, such as `5m`. */
  for?: string;
  hysteresis?: number;
  /** An empty one stands for none. */
  resolveWhen?: string;
}

/** Milliseconds since the Unix epoch. */
export type Timestamp = number;

export interface TrialOutcome {
  /** The log has deleted the alerts that were given before this time, so `given` lacks them. */
  alertsHeldFrom: Timestamp | null;
  /** Too many alerts were given to read them all. So `given` lacks those since this time. */
  alertsReadUntil: Timestamp | null;
  /** Whether `given` has alerts from before an edit of the Threshold. */
  edited: boolean;
  /** The timestamp of the range's first value. Null if it has none. */
  firstValue: Timestamp | null;
  from: Timestamp;
  /** The alerts that the Threshold gave. */
  given: Episodes;
  /** An alert of `given` began before this time, from which values were judged. So `tried` may lack it. */
  judgedFrom: Timestamp | null;
  /** The Threshold with the settings, in YAML. It has no `runtime` and no labels. */
  manifest: string;
  /** The Threshold began at this time, so `given` has nothing for the values before it. */
  runningSince: Timestamp | null;
  to: Timestamp;
  /** Those that it would have given with the settings, had every value been on time and right at once. */
  tried: Episodes;
  /** That of the values, if they all have one. */
  unit: string | null;
  /** The log has deleted the values that were received before this time, so `tried` lacks their alerts. */
  valuesHeldFrom: Timestamp | null;
  /** Too much was received after this time to read it all. So `tried` lacks the late values and corrections since. */
  valuesReadUntil: Timestamp | null;
}
