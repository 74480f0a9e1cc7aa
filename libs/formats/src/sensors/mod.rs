//! One node, one reading, one moment, one value: keeps apart the sensors whose messages name the same node.
//!
//! A node stays as it is named until its messages show two sensors with a reading in common. From then on, the key that
//! tells them apart makes each a node of its own, `NODE/VALUE`. A sensor whose readings have been stored
//! under the plain name keeps that, or its alerts would never resolve. docs/reference/formats.md has the rules.

mod clashes;
mod keys;
mod numbering;
mod series;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use swale_events::{Name, Telemetry, limits};

pub(crate) use self::keys::{
    MEASUREMENT, identifies_a_device, is_among, is_housekeeping, may_name_a_sensor, of_field, of_tag, plain,
    sensor_key,
};
pub(crate) use self::series::without_indices;
use self::series::{Finding, Watch};
use crate::Format;

/// Past this, further keys are not taken up, so that memory is bounded.
const MAX_SEPARATIONS: usize = 100_000;
/// Of one message or file.
const MAX_DOUBTS: usize = 100;
/// How many values may follow a node's name, live.
const MAX_PARTS: usize = 8;

/// A key that tells a node's sensors apart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Separation {
    pub group: Name,
    pub node: Name,
    pub key: Name,
    /// If only one reading moves, as when two of a host's measurements have a field of the same name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reading: Option<Name>,
    /// The key's values whose sensors keep the node, since their readings have been stored under it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept: Vec<Name>,
}

impl Separation {
    /// What follows the node's name for this event, unless it keeps the node.
    fn part_of(&self, event: &Telemetry) -> Option<Name> {
        value_of(event, &self.key).filter(|value| !self.kept.contains(value))
    }
}

/// What one message or file has shown.
#[derive(Default)]
pub struct Conclusion {
    /// These are in force already, but events before them were not separated.
    pub plain: Vec<Separation>,
    /// Keys that only differ where values clash, each with two of its values. They count once they are added.
    pub doubtful: Vec<(Separation, [Name; 2])>,
}

#[derive(Default)]
pub struct Sensors {
    /// By group and node. For files they are in the order of their parts in a name, and live in that of their finding.
    separations: HashMap<[Name; 2], Vec<Separation>>,
    count: usize,
    watch: Watch,
    conclusion: Conclusion,
    /// A node's name that was given for want of a better one, such as a file's. A device's own replaces it.
    pub stand_in: Option<Name>,
}

impl Sensors {
    /// For messages, which can't be read again once they are stored. A separation then concerns only the node or the
    /// part in which it was found, so that no other is renamed.
    pub fn live() -> Self {
        Self { watch: Watch::live(), ..Self::default() }
    }

    /// The other formats name the node for certain, and cost nothing here.
    pub fn concern(format: Format, event: &Telemetry) -> bool {
        matches!(format, Format::Object | Format::Influx | Format::Form) || !event.sensor_keys.is_empty()
    }

    /// Says whether it is new.
    pub fn add(&mut self, separation: Separation) -> bool {
        if self.count >= MAX_SEPARATIONS {
            return false;
        }
        let known = self.separations.entry([separation.group.clone(), separation.node.clone()]).or_default();
        if known.contains(&separation) {
            return false;
        }
        if self.watch.is_live {
            self.watch.forget_moved(&separation);
            known.push(separation);
        } else {
            let rank = keys::rank(&separation.key);
            known.insert(known.partition_point(|other| keys::rank(&other.key) <= rank), separation);
        }
        self.count += 1;
        true
    }

    /// Gives `event` the node of its sensor. If only some of its readings move, it gives those as another event.
    pub fn separate(&mut self, event: &mut Telemetry) -> Option<Telemetry> {
        let place = [event.group().into(), event.node_id.clone()];
        let mut moved = None;
        match self.separations.get(&place) {
            Some(_) if self.watch.is_live => {
                let separations = self.descend(event);
                moved = take_moved(event, separations);
                if let Some(moved) = &mut moved {
                    self.descend(moved);
                }
            }
            Some(separations) => {
                event.node_id = self.node_of(event, separations);
                moved = take_moved(event, separations);
            }
            None => {}
        }
        if !event.has_readings()
            && let Some(all) = moved.take()
        {
            *event = all;
        }
        for part in [&*event].into_iter().chain(&moved) {
            let node = if self.watch.is_live { &part.node_id } else { &place[1] };
            for finding in self.watch.see(node, part) {
                self.note(finding);
            }
        }
        moved
    }

    /// Call it after each message or file.
    pub fn conclude(&mut self) -> Conclusion {
        for finding in self.watch.end_batch() {
            self.note(finding);
        }
        // A message that has shown something new is read again before it is stored.
        if self.conclusion.plain.is_empty() && self.conclusion.doubtful.is_empty() {
            self.watch.note_stored();
        }
        std::mem::take(&mut self.conclusion)
    }

    /// Keeps only the separations, so that the same events can be read again.
    pub fn start_over(&mut self) {
        self.watch = Watch::default();
    }

    fn note(&mut self, finding: Finding) {
        match finding {
            Finding::Plain(separation) => {
                if self.add(separation.clone()) {
                    self.conclusion.plain.push(separation);
                }
            }
            Finding::Doubtful(separation, values) => {
                let doubtful = &mut self.conclusion.doubtful;
                // A file shows it again at each moment.
                if doubtful.len() < MAX_DOUBTS && doubtful.iter().all(|(known, _)| *known != separation) {
                    doubtful.push((separation, values));
                }
            }
        }
    }

    /// Moves a message's event from part to part, down to its own. Gives the separations of that.
    fn descend(&self, event: &mut Telemetry) -> &[Separation] {
        for _ in 0..MAX_PARTS {
            let Some(separations) = self.separations.get(&[event.group().into(), event.node_id.clone()])
            else {
                break;
            };
            let mut whole = separations.iter().filter(|one| one.reading.is_none());
            match whole.find_map(|one| one.part_of(event)) {
                Some(part) => event.node_id = within_limit(event.node_id.clone() + "/" + &part),
                None => return separations,
            }
        }
        &[]
    }

    fn node_of(&self, event: &Telemetry, separations: &[Separation]) -> Name {
        let mut node = event.node_id.clone();
        let mut is_stand_in = self.stand_in.as_ref() == Some(&node);
        for Separation { key, .. } in separations.iter().filter(|one| one.reading.is_none()) {
            let Some(value) = value_of(event, key) else { continue };
            let is_replaced = is_stand_in && keys::names_a_device(key);
            node = within_limit(if is_replaced { value } else { node + "/" + &value });
            is_stand_in = false;
        }
        node
    }
}

fn value_of(event: &Telemetry, key: &str) -> Option<Name> {
    let stated = event.sensor_keys.iter().find(|one| one.name == key).map(|one| one.value.clone());
    let read = || clashes::values(event).find(|(name, _)| name == key).map(|(_, value)| value.text());
    stated.or_else(read).filter(|value| !value.is_empty())
}

/// Takes out the readings that another of the node's sensors has too.
fn take_moved(event: &mut Telemetry, separations: &[Separation]) -> Option<Telemetry> {
    let has = |name: &Name| {
        event.measurements.iter().any(|one| one.name == name)
            || event.states.iter().any(|one| one.name == name)
    };
    let moves = separations.iter().filter_map(|one| {
        let reading = one.reading.as_ref().filter(|reading| has(reading))?;
        Some((reading, one.part_of(event)?))
    });
    let moves = Vec::from_iter(moves);
    let node_id = within_limit(event.node_id.clone() + "/" + &moves.first()?.1);
    let is_moved = |name: &Name| moves.iter().any(|(reading, _)| *reading == name);
    let mut moved = Telemetry { node_id, ..event.clone() };
    moved.measurements = event.measurements.extract_if(.., |reading| is_moved(&reading.name)).collect();
    moved.states = event.states.extract_if(.., |state| is_moved(&state.name)).collect();
    Some(moved)
}

/// A name that is too long ends in a checksum of the whole, so that it still differs from the others.
fn within_limit(name: Name) -> Name {
    if name.len() <= limits::NAME_BYTES {
        return name;
    }
    let ending = format!("~{:08x}", crc32fast::hash(name.as_bytes()));
    Name::from(&name[..name.floor_char_boundary(limits::NAME_BYTES - ending.len())]) + &ending
}
