//! Each key's latest value of each name: a node's readings by quantity, or results by resource.

mod climate;
mod page;

use std::collections::BTreeSet;

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use swale_crds::Inventories;
use swale_events::{Name, Pace, Quality, Timestamp};

pub(crate) use self::climate::{Climate, SensorCount, Spread};
use self::page::NodeState;
pub(crate) use self::page::{Findings, NodePage};
use crate::clock_lag::ClockLag;
use crate::eviction::keep_within;
use crate::head::Head;
use crate::key::Key;

const MAX_NODES: usize = 50_000;
/// An upload that lacks so many readings at its end is out of date.
const MISSED_READINGS: i64 = 3;

pub(crate) struct Nodes {
    all: HashMap<Key, Vec<Reading>>,
    max_names: usize,
    pub(crate) inventories: Inventories,
    /// A node's `silentAfter` is about its readings. Its results come at their own pace.
    holds_readings: bool,
}

/// By what a node's silence is judged.
#[derive(Clone, Copy)]
struct Deadline {
    now: Timestamp,
    /// In milliseconds, if its Inventory gives one.
    silent_after: Option<i64>,
}

#[derive(Clone, Serialize, JsonSchema)]
struct Reading {
    name: Name,
    value: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<Box<str>>,
    quality: Quality,
    timestamp: Timestamp,
    #[serde(skip)]
    pace: Pace,
    #[serde(skip)]
    clock: ClockLag,
    /// The milliseconds from the timestamp before its own, or 0 if none is known.
    #[serde(skip)]
    spacing: i64,
    /// When it last came as one of its `missingValues`.
    #[serde(skip)]
    missing_at: Timestamp,
    /// Whether it stands until the next, as a Schedule's value does.
    #[serde(skip)]
    is_lasting: bool,
}

/// A value, and whether it still stands.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Latest {
    #[serde(flatten)]
    reading: Reading,
    /// Whether none has come for longer than is normal for it.
    silent: bool,
    /// Whether one of the quantity's `missingValues` has come since.
    missing: bool,
    /// Among a node's readings: why a SensorCheck keeps them out.
    #[serde(skip_serializing_if = "Option::is_none")]
    distrusted: Option<Distrust>,
}

/// Why a SensorCheck keeps a node's readings of a quantity out.
#[derive(Clone, Serialize, JsonSchema)]
pub(crate) struct Distrust {
    pub(crate) source: String,
    pub(crate) check: Name,
    pub(crate) message: String,
    pub(crate) since: Timestamp,
}

/// A reading as a measurement, with the pace at which such readings came.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LastReading<'a> {
    node_group_id: &'a Option<Name>,
    node_id: &'a Option<Name>,
    #[serde(flatten)]
    reading: &'a Reading,
    pub(crate) received_at: Timestamp,
    pace: Pace,
}

impl LastReading<'_> {
    pub(crate) fn key(&self) -> impl Serialize {
        (self.node_group_id, self.node_id, &self.reading.name)
    }
}

impl Deadline {
    fn limit(self, pace: &Pace) -> i64 {
        self.silent_after.unwrap_or_else(|| pace.limit())
    }

    fn has_passed(self, pace: &Pace) -> bool {
        self.now >= pace.heard() + self.limit(pace)
    }
}

impl Reading {
    /// A state may be sent only when it changes, so it stands while any of the `node`'s readings come.
    fn is_silent(&self, node: &[Self], deadline: Deadline) -> bool {
        !self.is_lasting
            && deadline.has_passed(&self.pace)
            && (self.state.is_none() || node.iter().all(|one| deadline.has_passed(&one.pace)))
    }

    fn at(&self, node: &[Self], deadline: Deadline) -> Latest {
        Latest {
            reading: self.clone(),
            silent: self.is_silent(node, deadline),
            missing: self.is_missing(),
            distrusted: None,
        }
    }

    /// Whether it is good, and says how things are now.
    fn stands(&self, node: &[Self], deadline: Deadline) -> bool {
        self.quality.is_good() && !self.is_missing() && !self.is_silent(node, deadline)
    }

    /// By how many milliseconds it was out of date when its node was last heard, if a node that was unheard for so long
    /// would be silent, or if its node's clock is behind.
    fn behind(&self, deadline: Deadline) -> Option<i64> {
        let lag = self.pace.heard() - self.timestamp;
        let mut limit = deadline.limit(&self.pace);
        // A logger may go unheard for days, but each of its uploads ends near the present, unless its sensor has died.
        if self.spacing > 0 && self.state.is_none() && deadline.silent_after.is_none() {
            limit = limit.min(self.spacing.saturating_mul(MISSED_READINGS).max(Pace::FIRST_LIMIT));
        }
        self.clock.millis().or((lag > limit).then_some(lag))
    }

    fn is_missing(&self) -> bool {
        self.missing_at > self.pace.heard()
    }
}

fn last_heard(readings: &[Reading]) -> Timestamp {
    readings.iter().map(|reading| reading.pace.heard()).max().unwrap_or(Timestamp::MIN)
}

impl Nodes {
    pub(crate) fn new(max_names: usize) -> Self {
        Self {
            all: HashMap::default(),
            max_names,
            inventories: Inventories::default(),
            holds_readings: false,
        }
    }

    pub(crate) fn of_readings(max_names: usize) -> Self {
        Self { holds_readings: true, ..Self::new(max_names) }
    }

    fn deadline(&self, (group, node): &Key, now: Timestamp) -> Deadline {
        let silent_after = self.inventories.silent_after(group.as_deref(), node.as_deref());
        Deadline { now, silent_after: silent_after.filter(|_| self.holds_readings) }
    }

    /// All but the retired nodes, and the devices whose readings have since gone to a listed node.
    fn in_use(&self, now: Timestamp) -> impl Iterator<Item = (&Key, &[Reading])> {
        let all = self.all.iter().map(|(key, readings)| (key, &readings[..]));
        all.filter(move |((group, node), readings)| {
            let newest = readings.iter().map(|reading| reading.timestamp).max().unwrap_or(Timestamp::MIN);
            !self.inventories.has_left(group.as_deref(), node.as_deref(), newest, now)
        })
    }

    pub(crate) fn is_unlisted(&self, (group, node): &Key) -> bool {
        !self.inventories.is_empty() && self.inventories.node(group.as_deref(), node.as_deref()).is_none()
    }

    /// `interval` is the milliseconds between such values, or 0 if that is not known.
    pub(crate) fn on_event(&mut self, name: &Name, head: &Head, interval: i64, present: Timestamp) {
        let Some((value, timestamp)) = head.value.zip(head.timestamp) else { return };
        if head.is_correction() {
            return self.on_correction(name, head, value, timestamp);
        }
        let reading = Reading {
            name: name.clone(),
            value,
            unit: head.unit.clone(),
            state: head.state.as_deref().map(Into::into),
            quality: head.quality,
            timestamp,
            pace: Pace::new(head.received_at, timestamp).expecting(interval),
            clock: ClockLag::default(),
            spacing: 0,
            missing_at: Timestamp::MIN,
            is_lasting: false,
        };
        let readings = self.all.entry(head.key()).or_default();
        readings.retain(|earlier| earlier.name != name || !earlier.pace.heard().is_far_ahead_of(present));
        let has_room = readings.len() < self.max_names;
        match readings.iter_mut().find(|earlier| earlier.name == name) {
            Some(earlier) => {
                earlier.pace.observe(head.received_at, timestamp);
                if self.holds_readings {
                    earlier.clock.observe(head.received_at, timestamp);
                }
                let gap = (timestamp - earlier.timestamp).saturating_abs();
                let is_nearest =
                    earlier.timestamp < timestamp || earlier.spacing == 0 || gap < earlier.spacing;
                if gap > 0 && is_nearest {
                    earlier.spacing = gap;
                }
                if earlier.timestamp <= timestamp {
                    let Reading { pace, spacing, missing_at, .. } = *earlier;
                    let clock = std::mem::take(&mut earlier.clock);
                    *earlier = Reading { pace, clock, spacing, missing_at, ..reading };
                }
            }
            None if has_room => {
                readings.reserve_exact(1);
                readings.push(reading);
            }
            None => {}
        }
        keep_within(&mut self.all, MAX_NODES, |readings| last_heard(readings));
    }

    /// A correction is no sign of life, and never becomes the latest value. It only puts that right, if it is of it.
    fn on_correction(&mut self, name: &Name, head: &Head, value: f64, timestamp: Timestamp) {
        let mut readings = self.all.get_mut(&head.key()).into_iter().flatten();
        if let Some(latest) = readings.find(|one| one.name == name && one.timestamp == timestamp) {
            latest.value = value;
            latest.quality = head.quality;
        }
    }

    pub(crate) fn on_missing_value(&mut self, key: &Key, name: &str, time: Timestamp) {
        if let Some(reading) = self.all.get_mut(key).into_iter().flatten().find(|one| one.name == name) {
            reading.missing_at = time;
        }
    }

    /// When the node last gave a reading of that `name`, or without one of any.
    pub(crate) fn heard(&self, key: &Key, name: Option<&str>) -> Option<Timestamp> {
        let readings = self.all.get(key)?.iter().filter(|one| name.is_none_or(|name| one.name == name));
        readings.map(|one| one.pace.heard()).max()
    }

    /// By how many milliseconds the node's clock is behind, if it is.
    pub(crate) fn clock_lag(&self, key: &Key) -> Option<i64> {
        self.all.get(key)?.iter().find_map(|one| one.clock.millis())
    }

    /// Keeps a key's latest value from ever counting as silent.
    pub(crate) fn keep_in_force(&mut self, key: &Key, name: &str) {
        if let Some(reading) = self.all.get_mut(key).into_iter().flatten().find(|one| one.name == name) {
            reading.is_lasting = true;
        }
    }

    pub(crate) fn forget(&mut self, name: &str) {
        self.retain(|other| other != name);
    }

    /// Keeps only the values whose names are wanted.
    pub(crate) fn retain(&mut self, is_wanted: impl Fn(&str) -> bool) {
        self.all.retain(|_, readings| {
            readings.retain(|reading| is_wanted(&reading.name));
            !readings.is_empty()
        });
    }

    pub(crate) fn latest(&self, key: &Key, name: &str, now: Timestamp) -> Option<Latest> {
        let readings = self.all.get(key)?;
        Some(readings.iter().find(|reading| reading.name == name)?.at(readings, self.deadline(key, now)))
    }

    /// The key, name, unit and value of each that is good, and still stands.
    pub(crate) fn present(&self, now: Timestamp) -> impl Iterator<Item = (&Key, &Name, Option<&Name>, f64)> {
        self.in_use(now).flat_map(move |(key, all)| {
            let deadline = self.deadline(key, now);
            all.iter()
                .filter(move |one| one.stands(all, deadline))
                .map(move |one| (key, &one.name, one.unit.as_ref(), one.value))
        })
    }

    pub(crate) fn groups(&self) -> BTreeSet<&Name> {
        self.all.keys().filter_map(|(group, _)| group.as_ref()).collect()
    }

    /// The readings that a console might not know as it does now, if it started again: the silent ones, and those that
    /// came before `forgotten_before`.
    pub(crate) fn at_risk(
        &self,
        now: Timestamp,
        forgotten_before: Timestamp,
    ) -> impl Iterator<Item = LastReading<'_>> {
        self.in_use(now).flat_map(move |(key @ (node_group_id, node_id), all)| {
            let deadline = self.deadline(key, now);
            let at_risk = all
                .iter()
                .filter(move |one| one.pace.heard() < forgotten_before || one.is_silent(all, deadline));
            at_risk.map(move |reading| LastReading {
                node_group_id,
                node_id,
                reading,
                received_at: reading.pace.heard(),
                pace: reading.pace,
            })
        })
    }

    /// Takes a [`LastReading`], as JSON.
    pub(crate) fn recall(&mut self, last: &Value, now: Timestamp) -> Option<()> {
        let head = Head::read(last.to_string().as_bytes())?;
        let (name, pace) = (head.name.as_ref()?, Pace::deserialize(&last["pace"]).ok()?);
        self.on_event(name, &head, 0, now);
        let reading = self.all.get_mut(&head.key())?.iter_mut().find(|one| one.name == name)?;
        if reading.pace.heard() <= pace.heard() {
            reading.pace = pace;
        }
        Some(())
    }
}
