//! Watches each node's events for signs of several sensors.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use swale_events::{Evidence, Name, SensorKey, Telemetry, Timestamp};

use super::clashes::Clashes;
use super::numbering::Numbering;
use super::{MEASUREMENT, Separation, keys};

/// Names and values, of some 64 bytes each. Past this the watch starts afresh, and what it has found stays in force.
const MAX_REMEMBERED: usize = 400_000;
/// Of one node. Those with a reading in common get nodes of their own, so only unrelated ones add up.
const MAX_SERIES: usize = 256;
/// A device that has been silent for so many of its longest pauses, and for this long, may have been replaced.
const SILENT_PAUSES: i64 = 3;
const MIN_SILENCE_MILLIS: i64 = 300_000;

pub(super) enum Finding {
    Plain(Separation),
    /// With two of the key's values.
    Doubtful(Separation, [Name; 2]),
}

/// How sure it is that a key tells sensors apart.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    Sure,
    /// Unless the rest of the message or file speaks against it.
    SoFar,
}

/// When an event was measured or else received, and in which message or file it came.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Moment {
    pub(super) time: Option<Timestamp>,
    pub(super) batch: u64,
}

#[derive(Default)]
pub(super) struct Watch {
    /// By group, and by node as separated so far.
    nodes: HashMap<[Name; 2], Vec<Series>>,
    remembered: usize,
    batch: u64,
    pub(super) is_live: bool,
    /// Live, the messages before this batch have been stored.
    stored_before: u64,
    /// By the number of a [`Shape`].
    so_far: BTreeMap<usize, Finding>,
}

/// A node's events that agree in the keys whose change is evidence enough.
#[derive(Default)]
struct Series {
    keys: Vec<SensorKey>,
    readings: HashMap<Name, Role>,
    first_batch: u64,
    last: Moment,
    longest_pause: i64,
    /// Whether another device has come since it fell silent.
    is_replaced: bool,
    /// By the name of the first reading.
    shapes: HashMap<Name, Shape>,
}

/// The weightiest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Measured,
    Housekeeping,
    Key,
}

/// A series' events that report the same thing.
#[derive(Default)]
struct Shape {
    number: usize,
    numberings: Vec<Numbering>,
    clashes: Clashes,
}

impl Watch {
    pub(super) fn live() -> Self {
        Self { is_live: true, ..Self::default() }
    }

    pub(super) fn note_stored(&mut self) {
        if self.is_live {
            self.stored_before = self.batch;
        }
    }

    /// What has left a node must not be compared with what stays.
    pub(super) fn forget_moved(&mut self, Separation { group, node, key, reading, kept }: &Separation) {
        let Some(all) = self.nodes.get_mut(&[group.clone(), node.clone()]) else { return };
        let has_moved = |series: &Series| series.value(key).is_some_and(|value| !kept.contains(value));
        match reading {
            Some(reading) => {
                for series in all.iter_mut().filter(|series| has_moved(series)) {
                    series.readings.remove(reading);
                }
            }
            None => {
                all.retain(|series| !has_moved(series));
                all.iter_mut().for_each(|series| series.shapes.clear());
            }
        }
    }

    /// `node` is the one that its findings are to be about.
    pub(super) fn see(&mut self, node: &Name, event: &Telemetry) -> Vec<Finding> {
        if event.sensor_keys.is_empty() && event.timestamp.is_none() {
            return Vec::new();
        }
        if self.remembered > MAX_REMEMBERED {
            *self = Self { is_live: self.is_live, ..Self::default() };
        }
        let moment = Moment { time: event.timestamp.or(event.received_at), batch: self.batch };
        let separation = |key, reading, kept| Separation {
            group: event.group().into(),
            node: node.clone(),
            key,
            reading,
            kept,
        };
        let stored_before = self.stored_before;
        let is_stored = |series: &Series| series.first_batch < stored_before;
        let all = self.nodes.entry([event.group().into(), event.node_id.clone()]).or_default();
        let keys = || event.sensor_keys.iter().filter(|key| key.evidence == Evidence::Change);
        let nth = all.iter().position(|series| series.keys.iter().eq(keys())).unwrap_or_else(|| {
            all.truncate(MAX_SERIES - 1);
            all.push(Series {
                keys: keys().cloned().collect(),
                first_batch: self.batch,
                ..Series::default()
            });
            self.remembered += 4 + keys().count();
            all.len() - 1
        });

        let mut findings = Vec::new();
        let known = all[nth].readings.len();
        let first_reading = all[nth].add(event, moment);
        let gained = all[nth].readings.len() - known;
        self.remembered += gained;
        let has_returned = std::mem::take(&mut all[nth].is_replaced);
        for other in (0..all.len()).filter(|_| gained > 0 || has_returned) {
            // Two sensors that have shared a node each keep their other readings there.
            let moves_readings = is_stored(&all[nth]) && is_stored(&all[other]) && !has_returned;
            let moves_readings = moves_readings && event.measurements.iter().all(|one| one.label.is_none());
            for (key, reading) in all[nth].differences(&all[other], moves_readings) {
                // Live, a device that takes a dead one's place must keep the node that rules and devices know.
                let may_replace = event.received_at.is_some() && !has_returned && keys::names_hardware(&key);
                if may_replace && all[other].is_silent_at(moment.time) {
                    all[other].is_replaced = true;
                } else {
                    let kept = kept_values(all, [other, nth], &key, reading.is_none(), is_stored);
                    findings.push(Finding::Plain(separation(key, reading, kept)));
                }
            }
        }

        let has_stored = is_stored(&all[nth]);
        let shape = all[nth].shapes.entry(first_reading).or_insert_with(|| {
            self.remembered += 4;
            Shape { number: self.remembered, ..Shape::default() }
        });
        let size = shape.size();
        let found = shape.see(event, moment, |key, first| {
            separation(key, None, Vec::from_iter(has_stored.then_some(first)))
        });
        self.remembered += shape.size().saturating_sub(size);
        self.so_far.remove(&shape.number);
        match found {
            Some((Verdict::Sure, finding)) => findings.push(finding),
            Some((Verdict::SoFar, finding)) => drop(self.so_far.insert(shape.number, finding)),
            None => {}
        }
        findings
    }

    /// Gives the findings that nothing in the message or file has spoken against.
    pub(super) fn end_batch(&mut self) -> impl Iterator<Item = Finding> + use<> {
        self.batch += 1;
        std::mem::take(&mut self.so_far).into_values()
    }
}

/// The values of `key` that keep the node when two `rivals` are parted: the first rival's that has stored readings, and
/// if `is_whole` events move, those of the node's other stored series.
fn kept_values(
    all: &[Series],
    rivals: [usize; 2],
    key: &str,
    is_whole: bool,
    is_stored: impl Fn(&Series) -> bool,
) -> Vec<Name> {
    let rivals = rivals.map(|nth| &all[nth]);
    let values = rivals.map(|series| series.value(key));
    // A rival that lacks the key keeps the node in any case.
    let keeper = rivals.into_iter().find(|series| is_stored(series) && !values.contains(&None));
    let others =
        all.iter().filter(|series| is_whole && is_stored(series) && !values.contains(&series.value(key)));
    let kept = keeper.into_iter().chain(others).filter_map(|series| series.value(key).cloned());
    Vec::from_iter(BTreeSet::from_iter(kept))
}

impl Series {
    fn value(&self, key: &str) -> Option<&Name> {
        self.keys.iter().find(|own| own.name == key).map(|own| &own.value).filter(|value| !value.is_empty())
    }

    /// Gives the name of the event's first reading that is of most weight.
    fn add(&mut self, event: &Telemetry, moment: Moment) -> Name {
        if let Some((now, last)) = moment.time.zip(self.last.time) {
            self.longest_pause = self.longest_pause.max(now - last);
        }
        self.last = moment;
        let numbers = event.measurements.iter().map(|reading| match &reading.unit {
            // `°C` and `°F` are one reading.
            Some(unit) if *unit == reading.name => Name::const_new("value"),
            _ => common_name(&reading.name, &reading.label),
        });
        let words = event.states.iter().map(|state| common_name(&state.name, &state.label));
        let roles = numbers.chain(words).map(|name| {
            let role = *self.readings.entry(name.clone()).or_insert_with(|| role(&name, event));
            (role, name)
        });
        roles.min_by_key(|(role, _)| *role).map(|(_, name)| name).unwrap_or_default()
    }

    fn is_silent_at(&self, time: Option<Timestamp>) -> bool {
        let patience = self.longest_pause.saturating_mul(SILENT_PAUSES).max(MIN_SILENCE_MILLIS);
        self.longest_pause > 0 && time.zip(self.last.time).is_some_and(|(now, last)| now - last > patience)
    }

    /// The key that tells the two apart, if they have a reading in common. For measurements, or if only readings
    /// are to move, it comes with each such reading.
    fn differences(&self, other: &Self, moves_readings: bool) -> Vec<(Name, Option<Name>)> {
        // A device may leave a key out of some messages, so one that is missing counts only at the same moment.
        let is_simultaneous = self.last.time == other.last.time;
        let differs = |key: &&SensorKey, from: &Self| match from.keys.iter().find(|own| own.name == key.name)
        {
            Some(own) => own.value != key.value,
            None => is_simultaneous && key.name != MEASUREMENT,
        };
        let ours = self.keys.iter().filter(|key| differs(key, other));
        let theirs = other.keys.iter().filter(|key| differs(key, self));
        let best = |key: &&SensorKey| {
            let is_in_both = [self, other].iter().all(|one| one.keys.iter().any(|own| own.name == key.name));
            (!is_in_both, keys::rank(&key.name))
        };
        let Some(key) = ours.chain(theirs).min_by_key(best) else { return Vec::new() };
        // One device has one battery, whichever of its sensors reports it.
        let least = if keys::names_a_device(&key.name) { Role::Housekeeping } else { Role::Measured };
        let least = self.readings.values().min().map_or(least, |own| least.max(*own).min(Role::Housekeeping));
        let mut shared =
            self.readings.iter().filter(|(name, role)| **role <= least && other.readings.contains_key(*name));
        // The name `value` may stand for a reading that is named after its unit.
        if key.name == MEASUREMENT
            || moves_readings && shared.clone().all(|(name, _)| name != "value" && !name.contains('.'))
        {
            shared.map(|(name, _)| (key.name.clone(), Some(name.clone()))).collect()
        } else {
            Vec::from_iter(shared.next().map(|_| (key.name.clone(), None)))
        }
    }
}

impl Shape {
    fn size(&self) -> usize {
        self.clashes.size() + self.numberings.iter().map(Numbering::size).sum::<usize>()
    }

    /// `separation` takes a key, and the value of it that came first.
    fn see(
        &mut self,
        event: &Telemetry,
        moment: Moment,
        separation: impl Fn(Name, Name) -> Separation,
    ) -> Option<(Verdict, Finding)> {
        const MAX_NUMBERINGS: usize = 8;
        let mut numbered = Vec::new();
        for key in event.sensor_keys.iter().filter(|key| key.evidence == Evidence::Return) {
            if self.numberings.len() < MAX_NUMBERINGS && self.numberings.iter().all(|one| one.key != key.name)
            {
                self.numberings.push(Numbering::new(key.name.clone()));
            }
            let numbering = self.numberings.iter_mut().find(|one| one.key == key.name);
            numbered
                .extend(numbering.and_then(|one| one.see(&key.value, moment)).map(|verdict| (verdict, key)));
        }
        let clash = self.clashes.see(event, moment);
        let best = numbered
            .into_iter()
            .min_by_key(|(verdict, key)| (*verdict != Verdict::Sure, keys::rank(&key.name)));
        match (best, clash) {
            (Some((verdict, key)), _) => {
                Some((verdict, Finding::Plain(separation(key.name.clone(), key.value.clone()))))
            }
            (None, Some((verdict, key, values))) => {
                Some((verdict, Finding::Doubtful(separation(key, values[0].clone()), values)))
            }
            (None, None) => None,
        }
    }
}

fn role(name: &str, event: &Telemetry) -> Role {
    let is_key = |key: &SensorKey| {
        key.evidence != Evidence::Clash && key.name.rsplit('.').next() == name.rsplit('.').next()
    };
    if event.sensor_keys.iter().any(is_key) {
        Role::Key
    } else if keys::is_housekeeping(name) {
        Role::Housekeeping
    } else {
        Role::Measured
    }
}

/// What a reading is called wherever it stands in an array.
pub(super) fn common_name(name: &Name, label: &Option<Name>) -> Name {
    match label {
        Some(label) => label.clone(),
        None => without_indices(name),
    }
}

/// `sensors.t` for `sensors.0.t`. The index at the end of `soil.0` is the reading's own name, and stays.
pub(crate) fn without_indices(path: &str) -> Name {
    let Some((parents, own)) = path.rsplit_once('.') else { return path.into() };
    let kept = parents.split('.').filter(|part| !part.bytes().all(|byte| byte.is_ascii_digit()));
    kept.flat_map(|part| [part, "."]).chain([own]).collect()
}
