//! The readings of some telemetry, measured again, and which of them a stored measurement came from.
//!
//! Which readings were repeats, and which got a part of their node, followed from all that had come before. So that is not
//! decided again: the stored measurements show it.

use std::collections::BTreeMap;

use swale_crds::Inventories;
use swale_crds::ingestion::Parameters;
use swale_crds::inventory::Placed;
use swale_events::{Measurement, Name, Telemetry, Timestamp};

use super::catalogue::Catalogue;
use super::group_units::GroupUnits;
use super::measure::{Given, Known};
use super::names::Names;
use super::sensors::{Kin, Place};
use crate::key::Key;

/// A reading with no timestamp is dated as it reaches the Ingestion, which is at most this long after the gateway got it.
pub(super) const MAX_DELAY: i64 = 60_000;
/// The origin of such a measurement is sought among so many readings before it.
const MAX_OVERTAKEN: usize = 64;

pub(super) struct Sent {
    catalogue: Catalogue,
    /// Without the dated calibrations and the exclusions.
    undated: Catalogue,
    inventories: Inventories,
    units: GroupUnits,
    max_clock_skew: i64,
    /// Each reading is there under its node, and under its part.
    readings: BTreeMap<Place, Vec<Candidate>>,
    /// By a reading's number, whether a measurement has been found to come from it.
    is_taken: Vec<bool>,
    /// The readings that only a dated calibration makes understood, by their numbers.
    understood: Vec<(usize, Measurement)>,
}

struct Candidate {
    number: usize,
    /// The timestamp that it got if it reached the Ingestion at once.
    time: Timestamp,
    own_timestamp: Option<Timestamp>,
    undated_value: Option<f64>,
    /// None if it is refused.
    measured: Option<Measured>,
}

/// What a reading comes to under the present entries.
#[derive(Clone)]
pub(super) struct Measured {
    pub(super) value: f64,
    pub(super) unit: Option<Name>,
    pub(super) quality: swale_events::Quality,
}

impl Sent {
    pub(super) fn new(parameters: &Parameters, inventories: &Inventories, units: GroupUnits) -> Self {
        let mut undated = Parameters { exclusions: Vec::new(), ..parameters.clone() };
        undated.calibrations.retain(|one| !one.is_dated());
        Self {
            catalogue: Catalogue::new(parameters),
            undated: Catalogue::new(&undated),
            inventories: inventories.clone(),
            units,
            max_clock_skew: parameters.max_clock_skew.millis(),
            readings: BTreeMap::new(),
            is_taken: Vec::new(),
            understood: Vec::new(),
        }
    }

    /// Whether the event has a reading of a node that `is_wanted`.
    pub(super) fn concerns(&self, event: &Telemetry, is_wanted: impl Fn(&str) -> bool) -> bool {
        let has_any = |event| self.catalogue.sensors_in(event).any(|(node, ..)| is_wanted(&node));
        let placed = self.placed(event);
        has_any(event) || placed.iter().flatten().any(|one| has_any(&one.event))
    }

    fn placed(&self, event: &Telemetry) -> Option<Vec<Placed>> {
        self.inventories.place(event, event.received_at?)
    }

    /// Takes the event's readings of the nodes that are wanted.
    pub(super) fn add(&mut self, event: &Telemetry, is_wanted: impl Fn(&str) -> bool) {
        let Some(all) = self.placed(event) else { return self.add_readings(event, None, &is_wanted) };
        for placed in all.iter().filter(|placed| !placed.is_retired) {
            self.add_readings(&placed.event, Some(placed), &is_wanted);
        }
        // An event that came before its device was listed is stored as it was sent. None is newly let in that way.
        let understood = self.understood.len();
        self.add_readings(event, None, &is_wanted);
        self.understood.truncate(understood);
    }

    fn add_readings(
        &mut self,
        event: &Telemetry,
        placed: Option<&Placed>,
        is_wanted: &impl Fn(&str) -> bool,
    ) {
        let Some(now) = event.received_at else { return };
        let timestamp = event.timestamp.unwrap_or(now).min(now);
        for given in Given::all(event) {
            let (name, label) = given.names();
            let meanings = self.catalogue.meaning(name, label).zip(self.undated.meaning(name, label));
            let Some(((quantity, found), (undated, _))) = meanings else { continue };
            let known = Known { event, placed, given, quantity, found: &found, timestamp, now };
            if !is_wanted(known.node()) || matches!(given, Given::Word(_)) && !found.takes_words(quantity) {
                continue;
            }
            let (number, part) = (self.is_taken.len(), known.part(&self.catalogue));
            self.is_taken.push(false);
            for part in [None, Some(&part)] {
                let measured = known.measure_as(part, &mut self.units);
                let undated = Known { quantity: undated, ..known }.measure_as(part, &mut self.units);
                let key =
                    Key { group: Some(event.group_name()), node: Some(part.unwrap_or(known.node()).clone()) };
                self.readings.entry((key, quantity.name.clone())).or_default().push(Candidate {
                    number,
                    time: timestamp,
                    own_timestamp: event.timestamp,
                    undated_value: undated.as_ref().map(|reading| reading.value),
                    measured: measured.clone().map(|Measurement { value, unit, quality, .. }| Measured {
                        value,
                        unit,
                        quality,
                    }),
                });
                let names = Names { known: &known, catalogue: &self.catalogue, is_part: false };
                if let (Some(measured), None) = (measured, undated)
                    && event.timestamp.is_none_or(|own| own - now <= self.max_clock_skew)
                    && names.has_rival() == part.is_some()
                    && !names.yields_to_twin(None)
                {
                    self.understood.push((number, measured));
                }
            }
        }
    }

    /// Call it after the last [`add`](Self::add).
    pub(super) fn sort(&mut self) {
        self.readings.values_mut().for_each(|readings| readings.sort_by_key(|reading| reading.time));
    }

    /// Finds the reading from which a measurement came, which no other can then come from, and gives what it comes to
    /// now. Ask for a node's parts before the node.
    pub(super) fn take(&mut self, place: &Place, stored: &Measurement) -> Option<Option<Measured>> {
        let (readings, time) = (self.readings.get(place)?, stored.timestamp);
        let first = readings.partition_point(|one| one.time < time).saturating_sub(MAX_OVERTAKEN);
        let end = readings.partition_point(|one| one.time <= time);
        let fits = |one: &&Candidate| {
            let when_delayed = one.own_timestamp.unwrap_or(Timestamp::MAX).min(stored.received_at);
            !self.is_taken[one.number]
                && (one.time == time || when_delayed == time && time - one.time <= MAX_DELAY)
        };
        let differs = |one: &Candidate| {
            ![one.undated_value, one.measured.as_ref().map(|now| now.value)].contains(&Some(stored.value))
        };
        let found =
            readings[first..end].iter().filter(fits).min_by_key(|one| (differs(one), time - one.time))?;
        self.is_taken[found.number] = true;
        Some(found.measured.clone())
    }

    /// The readings that were refused, and that a dated calibration now lets in.
    pub(super) fn newly_understood(self) -> impl Iterator<Item = Measurement> {
        self.understood
            .into_iter()
            .filter(move |(number, _)| !self.is_taken[*number])
            .map(|(_, reading)| reading)
    }
}
