//! Each key's latest value of each name: a node's readings by quantity, or results by resource.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use schemars::JsonSchema;
use serde::Serialize;
use swale_crds::{Inventories, node_and_owners};
use swale_events::{Name, Pace, Quality, Timestamp};

use crate::eviction::keep_within;
use crate::head::Head;
use crate::key::{Key, natural_order};

const MAX_NODES: usize = 50_000;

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
    /// What its Inventory calls it.
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<Name>,
    /// Whether the site has an Inventory, and none lists this node.
    unlisted: bool,
    /// Null for a node that an Inventory lists, and of which the console has no reading.
    last_heard: Option<Timestamp>,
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
    /// Nodes that an Inventory lists, and of which the console has no reading.
    unheard: usize,
    /// Nodes that are heard and that no Inventory lists, if the site has one.
    unlisted: usize,
    /// The unheard nodes first, then the silent ones, from the longest silent, then the faulty ones, and the rest in natural order.
    nodes: Vec<NodeRow>,
}

/// The worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Health {
    Unheard,
    SilentSince(Timestamp),
    Faulty,
    Good,
}

impl Deadline {
    fn has_passed(self, pace: &Pace) -> bool {
        self.now >= pace.heard() + self.silent_after.unwrap_or_else(|| pace.limit())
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

    fn is_missing(&self) -> bool {
        self.missing_at > self.pace.heard()
    }
}

fn last_heard(readings: &[Reading]) -> Timestamp {
    readings.iter().map(|reading| reading.pace.heard()).max().unwrap_or(Timestamp::MIN)
}

fn health(readings: &[Reading], is_distrusted: bool, deadline: Deadline) -> Health {
    let is_silent = |reading: &Reading| reading.is_silent(readings, deadline);
    if readings.is_empty() {
        Health::Unheard
    } else if readings.iter().all(is_silent) {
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

    /// The listed nodes that are expected now, and of which it has no reading, not even of a part.
    fn unheard(&self, now: Timestamp) -> Vec<Key> {
        let mut owners = HashSet::default();
        for (group, node) in self.all.keys().filter(|_| !self.inventories.is_empty()) {
            let names = node.iter().flat_map(|node| node_and_owners(node));
            owners.extend(names.map(|name| (group.as_deref(), name)));
        }
        let expected = self.inventories.nodes().filter(|(_, node)| node.expected().holds(now));
        let unheard =
            expected.filter(|(group, node)| !owners.contains(&(Some(group.as_str()), node.id.as_str())));
        unheard.map(|(group, node)| (Some(group.clone()), Some(node.id.clone()))).collect()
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
        Some(readings.iter().find(|reading| reading.name == name)?.at(readings, self.deadline(key, now)))
    }

    /// The key, name, unit and value of each that is good, and still stands.
    pub(crate) fn present(&self, now: Timestamp) -> impl Iterator<Item = (&Key, &Name, Option<&Name>, f64)> {
        self.in_use(now).flat_map(move |(key, all)| {
            let deadline = self.deadline(key, now);
            let stands = move |one: &&Reading| {
                one.quality.is_good() && !one.is_missing() && !one.is_silent(all, deadline)
            };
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
        let (unheard, mut ranked) = (self.unheard(now), Vec::new());
        let all = self.in_use(now).chain(unheard.iter().map(|key| (key, &[][..])));
        for (key, readings) in all.filter(|(key, _)| is_wanted(key)) {
            ranked.push((
                health(readings, distrusts.contains_key(key), self.deadline(key, now)),
                key,
                readings,
            ));
        }
        ranked.sort_unstable_by(|(health, key, _), (other_health, other_key, _)| {
            health.cmp(other_health).then_with(|| natural_order(key, other_key))
        });
        let count = |test: fn(Health) -> bool| ranked.iter().filter(|(health, ..)| test(*health)).count();
        let rows = ranked.iter().skip(offset).take(limit);
        NodePage {
            total: ranked.len(),
            silent: count(|health| matches!(health, Health::SilentSince(_))),
            faulty: count(|health| health == Health::Faulty),
            unheard: count(|health| health == Health::Unheard),
            unlisted: ranked.iter().filter(|(_, key, _)| self.is_unlisted(key)).count(),
            nodes: rows.map(|(_, key, readings)| self.row(key, readings, distrusts, now)).collect(),
        }
    }

    fn row(&self, key: &Key, readings: &[Reading], distrusts: &Distrusts, now: Timestamp) -> NodeRow {
        let deadline = self.deadline(key, now);
        let latest = |reading: &Reading| Latest {
            distrusted: distrusts.get(key).and_then(|of_node| of_node.get(&reading.name)).cloned(),
            ..reading.at(readings, deadline)
        };
        let (node_group_id, node_id) = key.clone();
        NodeRow {
            label: self.inventories.label(node_group_id.as_deref(), node_id.as_deref()),
            unlisted: self.is_unlisted(key),
            node_group_id,
            node_id,
            last_heard: (!readings.is_empty()).then(|| last_heard(readings)),
            silent: matches!(health(readings, false, deadline), Health::SilentSince(_)),
            readings: readings.iter().map(latest).collect(),
        }
    }
}

#[test]
fn a_node_is_silent_after_its_inventorys_limit_and_leaves_the_list_when_it_retires() {
    use serde_json::json;
    let listed = json!([{"group": "g", "nodes": [{"id": "a", "silentAfter": "1m", "retired": 120_000}]}]);
    let mut nodes = Nodes::of_readings(1);
    nodes.inventories = serde_json::from_value(json!(swale_crds::inventory::pack(&listed))).unwrap();
    let reading = br#"{"name":"t","value":1,"nodeGroupId":"g","nodeId":"a","timestamp":0,"receivedAt":0}"#;
    let counts = |nodes: &Nodes, now| {
        let page = nodes.page(Timestamp(now), &Distrusts::default(), |_| true, 0, 10);
        [page.total, page.unheard, page.silent]
    };
    assert_eq!(counts(&nodes, 0), [1, 1, 0]);
    nodes.on_event(&"t".into(), &Head::read(reading).unwrap(), 0, Timestamp(0));
    assert_eq!([59_999, 60_000, 120_000].map(|now| counts(&nodes, now)), [[1, 0, 0], [1, 0, 1], [0, 0, 0]]);
}
