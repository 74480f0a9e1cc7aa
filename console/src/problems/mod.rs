//! Dead letters, notices and rejections, summed up by device and cause, so that a noisy device takes one row.

mod cures;
#[cfg(test)]
mod tests;
mod vocabulary;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use swale_crds::ResourceSummary;
use swale_events::{Cause, DEFAULT_GROUP, Device, Name, Reason, Rejection, Timestamp};

use self::vocabulary::Vocabulary;
use crate::eviction::keep_within;
use crate::head::Head;
use crate::key::Key;
use crate::nodes::Nodes;

/// Past it, the tenth that is longest over is forgotten.
const MAX_PROBLEMS: usize = 2_000;
const MAX_SOURCES: usize = 16;
const HOUR: i64 = 3_600_000;
/// A problem may have ended once it has missed so many of its usual turns.
const MISSED_TURNS: i64 = 3;
/// With no sign that it is cured, a problem counts as going on for at least this long.
const LEAST_QUIET: i64 = HOUR / 4;

#[derive(Default)]
pub(crate) struct Problems {
    tallies: HashMap<Subject, Tally>,
    vocabulary: Vocabulary,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Subject {
    device: Device,
    reason: Name,
    gist: Name,
}

struct Tally {
    sum: Rejection,
    /// Several resources may each refuse the same reading, so each has its own count.
    counts: BTreeMap<Name, u64>,
    latest: Particulars,
}

/// What a dead letter or a notice tells, and a count doesn't.
#[derive(Default)]
struct Particulars {
    /// Whether each case is told at once. Counts come at intervals.
    is_prompt: bool,
    /// The quantity of the reading that was refused.
    quantity: Option<Name>,
    /// The milliseconds that the window of a missing result spans.
    window: i64,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct ProblemPage {
    total: usize,
    /// How many of them are `Ongoing`.
    ongoing: usize,
    /// The ongoing ones come first. Then the one that began last comes first, so the order stays while problems recur.
    problems: Vec<Problem>,
}

/// `Quiet` has not happened for some time. `Cured` has a sign of it: the site now takes such readings of the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
enum ProblemState {
    Ongoing,
    Quiet,
    Cured,
}

/// The dead letters, notices and discarded readings of one device and cause.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Problem {
    node_group_id: Option<Name>,
    node_id: Option<Name>,
    /// The address or MQTT topic, where no node is known.
    sender: Option<Name>,
    reason: Name,
    /// Tells apart the problems that have one device and reason. It is not for display.
    gist: Name,
    state: ProblemState,
    /// Of `Late`: by how many milliseconds the node's clock is behind, if that is the cause.
    clock_lag: Option<i64>,
    sources: Vec<Name>,
    /// The most that one of the sources has counted.
    count: u64,
    first: Timestamp,
    last: Timestamp,
    /// The names of the readings.
    names: Vec<Name>,
    /// What to do about it. Empty once it is cured.
    cure: String,
    /// The lines of an Ingestion's `quantities` that take the unknown names. One replaces any line with its `name`.
    yaml: Vec<String>,
    message: Option<String>,
    /// What was refused last, cut at 1 KiB.
    original: Option<String>,
}

impl Subject {
    fn reason(&self) -> Option<Reason> {
        Reason::ALL.iter().copied().find(|reason| is_reason(&self.reason, *reason))
    }

    fn key(&self) -> Key {
        (self.device.node_group_id.clone(), self.device.node_id.clone())
    }

    fn clock_lag(&self, nodes: &Nodes) -> Option<i64> {
        is_reason(&self.reason, Reason::Late).then(|| nodes.clock_lag(&self.key()))?
    }
}

impl Tally {
    fn count(&self) -> u64 {
        self.counts.values().copied().max().unwrap_or(0)
    }

    /// By this time, the console would have heard of further cases if the problem went on.
    fn overdue_at(&self, reason: Option<Reason>) -> Timestamp {
        let Rejection { since, received_at: last, .. } = self.sum;
        let pauses = i64::try_from(self.count()).unwrap_or(i64::MAX).max(2) - 1;
        let least_pause = match reason {
            Some(Reason::InputMissing) => HOUR,
            Some(Reason::Learning | Reason::TooFewNeighbours) => 24 * HOUR,
            _ => self.latest.window,
        };
        let delay = if self.latest.is_prompt { 0 } else { self.sum.report_delay() };
        last + delay + MISSED_TURNS * ((last - since) / pauses).max(least_pause)
    }

    /// When the node last gave readings like those that were refused.
    fn last_taken(&self, key: &Key, nodes: &Nodes) -> Option<Timestamp> {
        let quantities = self.sum.names.keys().chain(&self.latest.quantity);
        let of_each = quantities.map(|quantity| nodes.heard(key, Some(quantity)));
        of_each.min().unwrap_or_else(|| nodes.heard(key, None))
    }
}

impl Problems {
    pub(crate) fn adopt(&mut self, parts: &[ResourceSummary]) {
        self.vocabulary = Vocabulary::new(parts);
    }

    pub(crate) fn add(&mut self, rejection: Rejection) {
        self.add_with(rejection, Particulars::default());
    }

    fn add_with(&mut self, mut rejection: Rejection, particulars: Particulars) {
        // Of several Ingestions, each counts what the others take as unknown.
        if is_reason(&rejection.cause.reason, Reason::UnknownQuantity) && self.knows_all_names(&rejection) {
            return;
        }
        for text in [&mut rejection.message, &mut rejection.original].into_iter().flatten() {
            *text = Rejection::excerpt(text.as_bytes());
        }
        let Cause { source, reason, mut device } = rejection.cause.clone();
        if device.node_id.is_some() {
            device.node_group_id.get_or_insert(Name::const_new(DEFAULT_GROUP));
        }
        let subject = Subject { device, reason, gist: rejection.gist() };
        let tally = self.tallies.entry(subject).or_insert_with(|| Tally {
            sum: Rejection { since: rejection.since, ..Rejection::default() },
            counts: BTreeMap::new(),
            latest: Particulars::default(),
        });
        if tally.counts.len() < MAX_SOURCES || tally.counts.contains_key(&source) {
            let count = tally.counts.entry(source).or_default();
            *count = count.saturating_add(rejection.count);
        }
        tally.sum.merge(rejection);
        tally.latest = particulars;
        keep_within(&mut self.tallies, MAX_PROBLEMS, |tally| tally.sum.received_at);
    }

    /// Takes a dead letter or a notice.
    pub(crate) fn add_event(&mut self, head: &Head, event: &Value) {
        let original = event["original"].as_str();
        let reason = head.reason.clone().unwrap_or_default();
        let mut message = event["message"].as_str().map(String::from);
        let mut names = BTreeMap::new();
        let mut quantity = None;
        if is_reason(&reason, Reason::QuorumNotMet) {
            let had = &event["contributingNodes"];
            let needed = &event["minimumNodes"];
            message.get_or_insert(format!("{had} of the {needed} sensors needed had reported"));
        } else if is_reason(&reason, Reason::UnknownQuantity) {
            names.extend(original.and_then(name_of_reading).map(|name| (name, head.received_at)));
            message = None;
        } else if is_reason(&reason, Reason::UnknownUnit) || is_reason(&reason, Reason::UnknownState) {
            let name = original.and_then(name_of_reading);
            quantity = name.and_then(|name| self.vocabulary.meaning(&name)).map(Name::from);
        }
        let source = head.source.clone().unwrap_or_default();
        let cause = Cause { source, reason, device: device_of(head, event) };
        let original = original.map(String::from);
        let window = head.window.map_or(0, |window| window.end.0.saturating_sub(window.start.0));
        self.add_with(
            Rejection { names, message, original, ..Rejection::once(cause, head.received_at) },
            Particulars { is_prompt: true, quantity, window: window.clamp(0, 31 * 24 * HOUR) },
        );
    }

    pub(crate) fn page(
        &self,
        (nodes, now): (&Nodes, Timestamp),
        is_wanted: impl Fn(&Device, &str) -> bool,
        offset: usize,
        limit: usize,
    ) -> ProblemPage {
        let wanted = self.tallies.iter().filter(|(subject, _)| is_wanted(&subject.device, &subject.reason));
        let mut all = Vec::from_iter(
            wanted.map(|(subject, tally)| (self.state(subject, tally, nodes, now), subject, tally)),
        );
        all.sort_unstable_by_key(|(state, subject, tally)| (*state, Reverse(tally.sum.since), *subject));
        let rows = all.iter().skip(offset).take(limit);
        ProblemPage {
            total: all.len(),
            ongoing: all.partition_point(|(state, ..)| *state == ProblemState::Ongoing),
            problems: rows.map(|(state, subject, tally)| self.row(*state, subject, tally, nodes)).collect(),
        }
    }

    fn knows_all_names(&self, rejection: &Rejection) -> bool {
        !rejection.names.is_empty()
            && rejection.names.keys().all(|name| self.vocabulary.meaning(name).is_some())
    }

    fn state(&self, subject: &Subject, tally: &Tally, nodes: &Nodes, now: Timestamp) -> ProblemState {
        let reason = subject.reason();
        let overdue_at = tally.overdue_at(reason);
        let is_cured = match reason {
            Some(Reason::UnknownQuantity) => self.knows_all_names(&tally.sum),
            Some(reason) if cures::ends_with_a_good_reading(reason) => {
                subject.clock_lag(nodes).is_none()
                    && tally.last_taken(&subject.key(), nodes) > Some(overdue_at)
            }
            _ => false,
        };
        if is_cured {
            ProblemState::Cured
        } else if now > overdue_at + LEAST_QUIET {
            ProblemState::Quiet
        } else {
            ProblemState::Ongoing
        }
    }

    fn row(&self, state: ProblemState, subject: &Subject, tally: &Tally, nodes: &Nodes) -> Problem {
        let Tally { sum, counts, .. } = tally;
        let clock_lag = subject.clock_lag(nodes);
        let mut names = Vec::from_iter(sum.names.keys().cloned());
        let (cure, yaml) = match subject.reason() {
            _ if state == ProblemState::Cured => (String::new(), Vec::new()),
            _ if clock_lag.is_some() => (cures::SET_THE_CLOCK.into(), Vec::new()),
            Some(Reason::UnknownQuantity) => {
                names.retain(|name| self.vocabulary.meaning(name).is_none());
                self.vocabulary.cure(&names, |quantity| nodes.heard(&subject.key(), Some(quantity)).is_some())
            }
            Some(reason) => {
                let source = counts.keys().next().map_or("", Name::as_str);
                (cures::of(reason, source).into(), Vec::new())
            }
            None => (String::new(), Vec::new()),
        };
        Problem {
            node_group_id: subject.device.node_group_id.clone(),
            node_id: subject.device.node_id.clone(),
            sender: subject.device.sender.clone(),
            reason: subject.reason.clone(),
            gist: subject.gist.clone(),
            state,
            clock_lag,
            sources: counts.keys().cloned().collect(),
            count: tally.count(),
            first: sum.since,
            last: sum.received_at,
            names,
            cure,
            yaml,
            // A window's own advice is to wait longer, which mends no clock.
            message: clock_lag.map_or(sum.message.clone(), |_| Some(cures::STAMPED_TOO_EARLY.into())),
            original: sum.original.clone(),
        }
    }
}

/// The device that a dead letter or a notice is about.
fn device_of(head: &Head, event: &Value) -> Device {
    if let Some(device) = event["original"].as_str().and_then(Device::named_in) {
        return device;
    }
    // The gateway starts its message with the MQTT topic.
    if event["source"] == "gateway"
        && let Some((topic, _)) = event["message"].as_str().and_then(|message| message.split_once(": "))
    {
        return Device { sender: Some(topic.into()), ..Device::default() };
    }
    Device { node_group_id: head.node_group_id.clone(), node_id: head.node_id.clone(), sender: None }
}

/// The name of the one reading in the `original` of a dead letter.
fn name_of_reading(original: &str) -> Option<Name> {
    let sent: Value = serde_json::from_str(original).ok()?;
    let readings = [&sent["measurements"][0], &sent["states"][0], &sent];
    readings.iter().find_map(|reading| reading["name"].as_str()).map(Name::from)
}

pub(crate) fn is_reason(name: &str, reason: Reason) -> bool {
    name == <&str>::from(reason)
}
