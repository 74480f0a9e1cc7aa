//! Each key's latest value of each name: a node's readings by quantity, or results by resource.

use std::collections::BTreeSet;

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Serialize;
use swale_events::{Name, Pace, Quality, Timestamp};

use crate::eviction::keep_within;
use crate::head::Head;
use crate::key::{Key, natural_order};

const MAX_NODES: usize = 50_000;

pub(crate) struct Nodes {
    all: HashMap<Key, Vec<Reading>>,
    max_names: usize,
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

/// By node, and then by quantity.
pub(crate) type Distrusts = HashMap<Key, HashMap<Name, Distrust>>;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NodeRow {
    node_group_id: Option<Name>,
    node_id: Option<Name>,
    last_heard: Timestamp,
    /// Whether all its readings are silent.
    silent: bool,
    readings: Vec<Latest>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct NodePage {
    total: usize,
    silent: usize,
    /// Nodes that are heard, though one of their readings has stopped, is not good, or is distrusted.
    faulty: usize,
    /// The silent nodes first, from the longest silent, then the faulty ones, and the rest in natural order.
    nodes: Vec<NodeRow>,
}

/// The worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Health {
    SilentSince(Timestamp),
    Faulty,
    Good,
}

impl Reading {
    /// A state may be sent only when it changes, so it stands while any of the `node`'s readings come.
    fn is_silent(&self, node: &[Self], now: Timestamp) -> bool {
        !self.is_lasting
            && self.pace.is_silent(now)
            && (self.state.is_none() || node.iter().all(|one| one.pace.is_silent(now)))
    }

    fn at(&self, node: &[Self], now: Timestamp) -> Latest {
        Latest {
            reading: self.clone(),
            silent: self.is_silent(node, now),
            missing: self.is_missing(),
            distrusted: None,
        }
    }

    fn is_missing(&self) -> bool {
        self.missing_at > self.pace.heard()
    }
}

fn last_heard(readings: &[Reading]) -> Timestamp {
    readings.iter().map(|reading| reading.pace.heard()).max().unwrap_or(Timestamp::MIN)
}

fn health(readings: &[Reading], is_distrusted: bool, now: Timestamp) -> Health {
    let is_silent = |reading: &Reading| reading.is_silent(readings, now);
    if readings.iter().all(is_silent) {
        Health::SilentSince(last_heard(readings))
    } else if is_distrusted
        || readings.iter().any(|one| is_silent(one) || one.is_missing() || !one.quality.is_good())
    {
        Health::Faulty
    } else {
        Health::Good
    }
}

impl Nodes {
    pub(crate) fn new(max_names: usize) -> Self {
        Self { all: HashMap::default(), max_names }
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
            missing_at: Timestamp::MIN,
            is_lasting: false,
        };
        let readings = self.all.entry(head.key()).or_default();
        readings.retain(|earlier| earlier.name != name || !earlier.pace.heard().is_far_ahead_of(present));
        let has_room = readings.len() < self.max_names;
        match readings.iter_mut().find(|earlier| earlier.name == name) {
            Some(earlier) => {
                earlier.pace.observe(head.received_at, timestamp);
                if earlier.timestamp <= timestamp {
                    *earlier = Reading { pace: earlier.pace, missing_at: earlier.missing_at, ..reading };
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

    /// Keeps a key's latest value from ever counting as silent.
    pub(crate) fn keep_in_force(&mut self, key: &Key, name: &str) {
        if let Some(reading) = self.all.get_mut(key).into_iter().flatten().find(|one| one.name == name) {
            reading.is_lasting = true;
        }
    }

    pub(crate) fn forget(&mut self, name: &str) {
        self.all.retain(|_, readings| {
            readings.retain(|reading| reading.name != name);
            !readings.is_empty()
        });
    }

    pub(crate) fn latest(&self, key: &Key, name: &str, now: Timestamp) -> Option<Latest> {
        let readings = self.all.get(key)?;
        Some(readings.iter().find(|reading| reading.name == name)?.at(readings, now))
    }

    /// The key, name, unit and value of each that is good, and still stands.
    pub(crate) fn present(&self, now: Timestamp) -> impl Iterator<Item = (&Key, &Name, Option<&Name>, f64)> {
        self.all.iter().flat_map(move |(key, all)| {
            let stands =
                move |one: &&Reading| one.quality.is_good() && !one.is_missing() && !one.is_silent(all, now);
            all.iter().filter(stands).map(move |one| (key, &one.name, one.unit.as_ref(), one.value))
        })
    }

    pub(crate) fn groups(&self) -> BTreeSet<&Name> {
        self.all.keys().filter_map(|(group, _)| group.as_ref()).collect()
    }

    pub(crate) fn page(
        &self,
        now: Timestamp,
        distrusts: &Distrusts,
        is_wanted: impl Fn(&Key) -> bool,
        offset: usize,
        limit: usize,
    ) -> NodePage {
        let mut ranked = Vec::new();
        for (key, readings) in self.all.iter().filter(|(key, _)| is_wanted(key)) {
            ranked.push((health(readings, distrusts.contains_key(key), now), key, readings));
        }
        ranked.sort_unstable_by(|(health, key, _), (other_health, other_key, _)| {
            health.cmp(other_health).then_with(|| natural_order(key, other_key))
        });
        let silent = ranked.partition_point(|(health, ..)| *health < Health::Faulty);
        let unwell = ranked.partition_point(|(health, ..)| *health < Health::Good);
        let rows = ranked.iter().skip(offset).take(limit);
        let nodes = rows.map(|(_, key, readings)| NodeRow::new(key, readings, distrusts, now)).collect();
        NodePage { total: ranked.len(), silent, faulty: unwell - silent, nodes }
    }
}

impl NodeRow {
    fn new(key: &Key, readings: &[Reading], distrusts: &Distrusts, now: Timestamp) -> Self {
        let latest = |reading: &Reading| Latest {
            distrusted: distrusts.get(key).and_then(|of_node| of_node.get(&reading.name)).cloned(),
            ..reading.at(readings, now)
        };
        let (node_group_id, node_id) = key.clone();
        Self {
            node_group_id,
            node_id,
            last_heard: last_heard(readings),
            silent: readings.iter().all(|reading| reading.is_silent(readings, now)),
            readings: readings.iter().map(latest).collect(),
        }
    }
}
