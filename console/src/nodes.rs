//! Each key's latest value of each name: a node's readings by quantity, or results by resource.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use foldhash::HashMap;
use serde::Serialize;
use swale_events::{Name, Pace, Quality, Timestamp};

use crate::eviction::keep_within;
use crate::head::{Head, Key};

const MAX_NODES: usize = 50_000;

pub(crate) struct Nodes {
    all: HashMap<Key, Vec<Reading>>,
    max_names: usize,
}

#[derive(Clone, Serialize)]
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
}

/// A value, and whether it still stands.
#[derive(Serialize)]
pub(crate) struct Latest {
    #[serde(flatten)]
    reading: Reading,
    silent: bool,
    missing: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    distrusted: Option<Distrust>,
}

/// Why a SensorCheck keeps a node's readings of a quantity out.
#[derive(Clone, Serialize)]
pub(crate) struct Distrust {
    pub(crate) source: String,
    pub(crate) check: Name,
    pub(crate) message: String,
    pub(crate) since: Timestamp,
}

/// By node, and then by quantity.
pub(crate) type Distrusts = HashMap<Key, HashMap<Name, Distrust>>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Row {
    node_group_id: Option<Name>,
    node_id: Option<Name>,
    last_heard: Timestamp,
    silent: bool,
    readings: Vec<Latest>,
}

#[derive(Serialize)]
pub(crate) struct Page {
    total: usize,
    silent: usize,
    /// Nodes that are heard, though one of their readings has stopped, is not good, or is distrusted.
    faulty: usize,
    nodes: Vec<Row>,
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
        self.pace.is_silent(now) && (self.state.is_none() || node.iter().all(|one| one.pace.is_silent(now)))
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

/// As people sort: `bed-2` comes before `bed-10`.
pub(crate) fn natural_order((group, node): &Key, (other_group, other_node): &Key) -> Ordering {
    let compare = |one: &Option<Name>, other: &Option<Name>| match (one, other) {
        (Some(one), Some(other)) if one != other => alphanumeric_sort::compare_str(one, other),
        _ => one.cmp(other),
    };
    compare(group, other_group).then_with(|| compare(node, other_node))
}

impl Nodes {
    pub(crate) fn new(max_names: usize) -> Self {
        Self { all: HashMap::default(), max_names }
    }

    /// `interval` is the milliseconds between such values, or 0 if that is not known.
    pub(crate) fn on_event(&mut self, name: &Name, head: &Head, interval: i64, present: Timestamp) {
        let Some((value, timestamp)) = head.value.zip(head.timestamp) else { return };
        let reading = Reading {
            name: name.clone(),
            value,
            unit: head.unit.clone(),
            state: head.state.as_deref().map(Into::into),
            quality: head.quality,
            timestamp,
            pace: Pace::new(head.received_at, timestamp).expecting(interval),
            missing_at: Timestamp::MIN,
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

    pub(crate) fn on_missing_value(&mut self, key: &Key, name: &str, time: Timestamp) {
        if let Some(reading) = self.all.get_mut(key).into_iter().flatten().find(|one| one.name == name) {
            reading.missing_at = time;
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

    /// The silent nodes first, from the longest silent, and then the faulty ones.
    pub(crate) fn page(
        &self,
        (now, distrusts): (Timestamp, &Distrusts),
        wanted: impl Fn(&Key) -> bool,
        offset: usize,
        limit: usize,
    ) -> Page {
        let all = self.all.iter().filter(|(key, _)| wanted(key));
        let mut all = Vec::from_iter(
            all.map(|(key, readings)| (health(readings, distrusts.contains_key(key), now), key, readings)),
        );
        all.sort_unstable_by(|one, other| one.0.cmp(&other.0).then_with(|| natural_order(one.1, other.1)));
        let row = |(health, key @ (group, node), readings): &(Health, &Key, &Vec<Reading>)| Row {
            node_group_id: group.clone(),
            node_id: node.clone(),
            last_heard: last_heard(readings),
            silent: *health < Health::Faulty,
            readings: readings
                .iter()
                .map(|reading| {
                    let distrusted =
                        distrusts.get(*key).and_then(|of_node| of_node.get(&reading.name)).cloned();
                    Latest { distrusted, ..reading.at(readings, now) }
                })
                .collect(),
        };
        let [silent, unwell] =
            [Health::Faulty, Health::Good].map(|next| all.partition_point(|one| one.0 < next));
        let nodes = all.iter().skip(offset).take(limit).map(row).collect();
        Page { total: all.len(), silent, faulty: unwell - silent, nodes }
    }
}
