//! All of a site's Inventories, arranged so that a question about one node costs a few lookups however many there are.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use swale_events::{DEFAULT_GROUP, Name, Timestamp, Window};

use crate::{Duration, Stage, node_and_owners};

/// It is cheap to clone. The default lists nothing.
#[derive(Clone, Default)]
pub struct Inventories(pub(super) Option<Arc<Index>>);

/// One Inventory, once it is checked.
#[derive(Serialize, Deserialize)]
pub(super) struct Listing {
    pub(super) group: Name,
    pub(super) nodes: Vec<Node>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    pub id: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub silent_after: Option<Duration>,
    /// In order of time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<Device>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retired: Option<Timestamp>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Device {
    /// Its ID, or a probe's serial number.
    pub name: Name,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub is_probe: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
}

#[derive(Default)]
pub(super) struct Index {
    packed: String,
    digest: String,
    pub(super) groups: HashMap<Name, Group>,
    /// The devices of all groups by their IDs, for the readings that name no group.
    devices: HashMap<Name, Vec<Assignment>>,
    pub(super) probes: HashMap<Name, Vec<Assignment>>,
    /// The times at which a node retires, or a device begins to speak for one.
    departures: BTreeSet<Timestamp>,
}

#[derive(Default)]
pub(super) struct Group {
    pub(super) nodes: HashMap<Name, Node>,
    pub(super) devices: HashMap<Name, Vec<Assignment>>,
    /// The longest `silentAfter`, if every node that is not retired has one.
    silent_after: Option<Duration>,
}

/// The time in which a device speaks for a node.
#[derive(Clone)]
pub(super) struct Assignment {
    pub(super) group: Name,
    pub(super) node: Name,
    pub(super) span: Window,
    /// When the node retires.
    pub(super) retired: Timestamp,
}

/// The one form of a serial number. Linux writes a 1-Wire probe's family before it, as in `28-0b22c3d4e5f6`.
pub(super) fn serial_number(text: &str) -> Name {
    let has_family = text.len() == 15 && text.as_bytes()[2] == b'-';
    let mut number = Name::from(if has_family { &text[3..] } else { text });
    number.make_ascii_uppercase();
    number
}

/// Of one device's `assignments`, the one for a reading of that `time`. A retired node counts only if no other does. None
/// if several groups have a device with this ID.
pub(super) fn holder(assignments: &[Assignment], time: Timestamp) -> Option<&Assignment> {
    let mut holding = assignments.iter().filter(|one| one.span.holds(time));
    let mut in_use = holding.clone().filter(|one| time < one.retired);
    match (in_use.next(), in_use.next()) {
        (None, _) => holding.next(),
        (Some(only), None) => Some(only),
        (Some(_), Some(_)) => None,
    }
}

impl Device {
    pub fn span(&self) -> Window {
        Window { start: self.from.unwrap_or(Timestamp::MIN), end: self.until.unwrap_or(Timestamp::MAX) }
    }
}

impl Node {
    pub(super) fn devices_or_own(&self) -> Cow<'_, [Device]> {
        if self.devices.is_empty() {
            Cow::Owned(vec![Device { name: self.id.clone(), is_probe: false, from: None, until: None }])
        } else {
            Cow::Borrowed(&self.devices)
        }
    }

    /// From its first device's `from` until it retires.
    pub fn expected(&self) -> Window {
        let start = self.devices.first().map_or(Timestamp::MIN, |first| first.span().start);
        Window { start, end: self.retired.unwrap_or(Timestamp::MAX) }
    }

    pub fn is_retired(&self, now: Timestamp) -> bool {
        self.retired.is_some_and(|time| time <= now)
    }

    /// Whether the readings of these two times are from different devices.
    pub fn changes_device(&self, earlier: Timestamp, later: Timestamp) -> bool {
        self.devices.iter().filter_map(|device| device.from).any(|from| earlier < from && from <= later)
    }
}

impl Index {
    fn add(&mut self, name: &Name, nodes: Vec<Node>) {
        let group = self.groups.entry(name.clone()).or_default();
        for node in nodes {
            self.departures.extend(node.devices.iter().filter_map(|device| device.from).chain(node.retired));
            let retired = node.retired.unwrap_or(Timestamp::MAX);
            for device in node.devices_or_own().iter() {
                let all = if device.is_probe { &mut self.probes } else { &mut group.devices };
                let assignment =
                    Assignment { group: name.clone(), node: node.id.clone(), span: device.span(), retired };
                all.entry(device.name.clone()).or_default().push(assignment);
            }
            group.nodes.insert(node.id.clone(), node);
        }
    }

    /// Call it after the last [`add`](Self::add).
    fn complete(&mut self) {
        for (name, group) in &mut self.groups {
            group.add_implied_devices(name);
            let in_use = group.nodes.values().filter(|node| node.retired.is_none());
            let limits: Option<Vec<_>> = in_use.map(|node| node.silent_after).collect();
            group.silent_after = limits.into_iter().flatten().max();
            for (device, assignments) in &group.devices {
                self.devices.entry(device.clone()).or_default().extend(assignments.iter().cloned());
            }
        }
        // Each process must pick the same one of several retired nodes.
        self.devices.values_mut().for_each(|all| all.sort_by(|one, other| one.group.cmp(&other.group)));
    }

    /// Those that a reading of this device may have, given the group that it names.
    pub(super) fn assignments(&self, group: &str, device: &str) -> &[Assignment] {
        let found = if group == DEFAULT_GROUP {
            self.devices.get(device)
        } else {
            self.groups.get(group).and_then(|group| group.devices.get(device))
        };
        found.map_or(&[], Vec::as_slice)
    }
}

impl Group {
    /// A node had its own ID before its first listed device came. And the node `shed/DS18B20` is sent by `shed`.
    fn add_implied_devices(&mut self, group: &Name) {
        let mut implied = Vec::new();
        for node in self.nodes.values() {
            let Window { start, end: retired } = node.expected();
            if start > Timestamp::MIN {
                implied.push((node.id.clone(), Window::until(start), retired));
            } else if let Some(owner) = node_and_owners(&node.id).nth(1)
                && node.devices.is_empty()
                && !self.nodes.contains_key(owner)
                && node.retired.is_none()
            {
                implied.push((owner.into(), Window::ALWAYS, Timestamp::MAX));
            }
        }
        for (node, span, retired) in implied {
            let assignment = || vec![Assignment { group: group.clone(), node: node.clone(), span, retired }];
            self.devices.entry(node.clone()).or_insert_with(assignment);
        }
    }
}

impl Inventories {
    pub(super) fn new(packed: String, listings: Vec<Listing>) -> Self {
        if listings.is_empty() {
            return Self::default();
        }
        let mut index =
            Index { digest: hex::encode(&Sha256::digest(&packed)[..16]), packed, ..Index::default() };
        listings.into_iter().for_each(|Listing { group, nodes }| index.add(&group, nodes));
        index.complete();
        Self(Some(index.into()))
    }

    /// It lists nothing, and is written as `text`.
    pub(crate) fn stand_in(text: &str) -> Self {
        Self(Some(Index { packed: text.into(), digest: text.into(), ..Index::default() }.into()))
    }

    pub(super) fn packed(&self) -> &str {
        self.0.as_ref().map_or("", |index| &index.packed)
    }

    /// Changes with any part of them.
    pub fn digest(&self) -> &str {
        self.0.as_ref().map_or("", |index| &index.digest)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Those that have an Inventory, in no order.
    pub fn groups(&self) -> impl Iterator<Item = &Name> {
        self.0.iter().flat_map(|index| index.groups.keys())
    }

    /// In no order, with the retired ones.
    pub fn nodes_of(&self, group: &str) -> impl Iterator<Item = &Node> + use<'_> {
        let group = self.0.as_ref().and_then(|index| index.groups.get(group));
        group.into_iter().flat_map(|group| group.nodes.values())
    }

    /// Each with its group, in no order.
    pub fn nodes(&self) -> impl Iterator<Item = (&Name, &Node)> {
        self.groups().flat_map(|group| self.nodes_of(group).map(move |node| (group, node)))
    }

    /// The listed node with this ID, or else the one that it is a part of.
    #[inline]
    pub fn node(&self, group: Option<&str>, node: Option<&str>) -> Option<&Node> {
        let nodes = &self.0.as_ref()?.groups.get(group?)?.nodes;
        node_and_owners(node?).find_map(|name| nodes.get(name))
    }

    /// A part has its node's label, followed by its own name.
    pub fn label(&self, group: Option<&str>, node: Option<&str>) -> Option<Name> {
        let listed = self.node(group, node)?;
        Some(listed.label.clone()? + &node?[listed.id.len()..])
    }

    /// A node's `silentAfter` in milliseconds. A group has the longest of its nodes', if each of them has one.
    #[inline]
    pub fn silent_after(&self, group: Option<&str>, node: Option<&str>) -> Option<i64> {
        let limit = match node {
            Some(_) => self.node(group, node)?.silent_after,
            None => self.0.as_ref()?.groups.get(group?)?.silent_after,
        };
        limit.map(Duration::millis)
    }

    /// Whether no more readings are to be expected under this group and ID, whose last has the timestamp `newest`. Either
    /// the node is retired, or the ID is that of a device whose readings have since gone to a listed node.
    #[inline]
    pub fn has_left(
        &self,
        group: Option<&str>,
        node: Option<&str>,
        newest: Timestamp,
        now: Timestamp,
    ) -> bool {
        let (Some(index), Some(group), Some(node)) = (&self.0, group, node) else { return false };
        if let Some(listed) = self.node(Some(group), Some(node)) {
            return listed.is_retired(now);
        }
        let as_probe = node.rsplit('/').next().and_then(|last| index.probes.get(&serial_number(last)));
        let as_devices = node_and_owners(node).map(|device| (device, index.assignments(group, device)));
        as_devices.chain(as_probe.map(|assignments| (node, &assignments[..]))).any(|(device, assignments)| {
            let has_taken_it = |one: &Assignment| one.group != group || one.node != device;
            let mut ended = assignments.iter().filter(|one| newest < one.span.end && one.span.end <= now);
            holder(assignments, now).is_some_and(has_taken_it) || ended.any(has_taken_it)
        })
    }

    /// The first time after `now` at which [`has_left`](Self::has_left) may become true of some node.
    pub fn next_departure(&self, now: Timestamp) -> Option<Timestamp> {
        self.0.as_ref()?.departures.range(now + 1..).next().copied()
    }

    /// How people are told of a node: `North bench (house-1/bench-1)`, or without a label `house-1/bench-1`.
    pub fn describe(&self, group: Option<&str>, node: Option<&str>) -> String {
        let path = Vec::from_iter(group.into_iter().chain(node)).join("/");
        match self.label(group, node) {
            Some(label) => format!("{label} ({path})"),
            None => path,
        }
    }

    /// The site's, which an Ingestion among the `stages` has.
    pub fn of(stages: &[Stage]) -> Self {
        stages.iter().map(|stage| &stage.inventories).find(|one| !one.is_empty()).cloned().unwrap_or_default()
    }
}
