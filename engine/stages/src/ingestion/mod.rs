//! Turns telemetry into measurements: once each, named, converted, checked, and with orderly times.
//!
//! After `edits` of its dated calibrations and exclusions, a `revision` corrects the stored measurements from what was `sent`.

mod calibrations;
mod catalogue;
mod edits;
mod group_units;
mod measure;
mod names;
mod quantity;
mod repeats;
mod revision;
mod sensors;
mod sent;
mod sequences;

use swale_crds::ingestion::{Parameters, UnknownQuantities};
use swale_crds::inventory::Placed;
use swale_crds::{Inventories, Stage};
use swale_events::{Name, Reading, Reason, State, Telemetry, Timestamp};

pub use self::catalogue::{Catalogue, Usage};
use self::edits::Edits;
use self::group_units::GroupUnits;
use self::measure::{Given, Known};
use self::quantity::Refusal;
use self::repeats::Repeats;
use self::revision::Revision;
use self::sensors::Sensors;
use self::sequences::Sequences;
use crate::key::Key;
use crate::kinds::Start;
use crate::output::{Outbox, Port};
use crate::settle::{PassesReadings, Revises, Settles};
use crate::state::Stored;
use crate::task::{Arrival, Context, Drive, Driver, Incoming, Logic, Timer, Timers};

pub(crate) struct Ingestion {
    catalogue: Catalogue,
    sequences: Sequences,
    repeats: Repeats,
    sensors: Sensors,
    units: GroupUnits,
    edits: Edits,
    keeps_unknown: bool,
    reports_undecodable: bool,
    max_clock_skew: swale_crds::Duration,
}

impl Ingestion {
    pub(crate) fn new(parameters: &Parameters, inventories: &Inventories) -> Self {
        Self {
            catalogue: Catalogue::new(parameters),
            sequences: Sequences::new(),
            repeats: Repeats::new(parameters.drop_repeats),
            sensors: Sensors::new(),
            units: GroupUnits::new(),
            edits: Edits::new(parameters, inventories),
            keeps_unknown: parameters.unknown_quantities == UnknownQuantities::Keep,
            reports_undecodable: parameters.reports_undecodable,
            max_clock_skew: parameters.max_clock_skew,
        }
    }

    /// The timestamp that the event's measurements get. It is never after `now`, so no device can push time on.
    fn timestamp(&self, event: &Telemetry, now: Timestamp) -> Result<Timestamp, (Reason, String)> {
        let timestamp = event.timestamp.unwrap_or(now);
        if timestamp.is_unset() {
            let message =
                format!("{timestamp} is before July 1980; set the device's clock, or send no timestamp");
            return Err((Reason::ClockNotSet, message));
        }
        if timestamp - now > self.max_clock_skew.millis() {
            let message = format!(
                "{timestamp} is more than {} after it arrived, at {now}; check the device's clock and time zone",
                self.max_clock_skew
            );
            return Err((Reason::FutureTimestamp, message));
        }
        Ok(timestamp.min(now))
    }

    /// Makes measurements of an event's readings, unless it has no usable `timestamp`. Says whether any has a quantity of ours.
    #[inline(always)]
    fn take(
        &mut self,
        event: &Telemetry,
        placed: Option<&Placed>,
        timestamp: Option<Timestamp>,
        out: &mut Outbox<'_>,
    ) -> bool {
        let mut any_is_ours = false;
        for given in Given::all(event) {
            let (name, label) = given.names();
            let Some((quantity, found)) = self.catalogue.meaning(name, label) else {
                // Messages are full of text that is no reading.
                if let Given::Number(reading) = given {
                    self.unknown(event, reading, out);
                }
                continue;
            };
            if matches!(given, Given::Word(_)) && !found.takes_words(quantity) {
                continue;
            }
            any_is_ours = true;
            let Some(timestamp) = timestamp else { continue };
            let known = Known { event, placed, given, quantity, found: &found, timestamp, now: out.now };
            match known.take(&self.catalogue, &mut self.sensors, &mut self.units) {
                Ok(Some(taken)) if self.repeats.insert(event, name, (timestamp, taken.value), out) => {
                    out.emit_keyed(Port::Main, Some(event.group_name()), known.event(taken));
                }
                Ok(_) => out.count(Reason::Duplicate, 1),
                Err(Refusal::Missing) => {
                    out.discard(
                        Reason::MissingValue,
                        (Some(event.group()), Some(known.node())),
                        &quantity.name,
                    );
                }
                Err(Refusal::Rejected(reason, message)) => {
                    reject(event, given.alone(), reason, &message, out)
                }
            }
        }
        any_is_ours
    }

    /// As [`take`](Self::take), for readings that an Inventory has given to a node.
    #[inline(never)]
    fn take_placed(&mut self, placed: &Placed, timestamp: Option<Timestamp>, out: &mut Outbox<'_>) -> bool {
        if !placed.is_retired {
            return self.take(&placed.event, Some(placed), timestamp, out);
        }
        for (node, quantity, _) in self.catalogue.sensors_in(&placed.event) {
            out.discard(Reason::Retired, (Some(placed.event.group()), Some(&node)), quantity);
        }
        false
    }

    fn unknown(&self, event: &Telemetry, reading: &Reading, out: &mut Outbox<'_>) {
        if self.catalogue.is_known_elsewhere(reading) {
            out.count(Reason::UnknownQuantity, usize::from(!self.keeps_unknown));
        } else if !self.keeps_unknown {
            out.discard(Reason::UnknownQuantity, (Some(event.group()), Some(&event.node_id)), &reading.name);
        } else {
            let message = format!("no Ingestion has a quantity, alias or tag `{}`; add one", reading.name);
            reject(event, (vec![reading.clone()], Vec::new()), Reason::UnknownQuantity, &message, out);
        }
    }
}

impl Start for Parameters {
    fn start(&self, stage: &Stage, partitions: usize) -> Box<dyn Drive> {
        Driver::boxed(Ingestion::new(self, &stage.inventories), stage, partitions)
    }
}

impl Logic for Ingestion {
    type Input = Telemetry;

    fn select<'a>(
        &self,
        _: usize,
        event: &'a Telemetry,
        timestamp: Timestamp,
    ) -> Result<Option<Arrival>, &'a str> {
        let received_at = event.received_at.unwrap_or(timestamp);
        Ok(event.has_readings().then_some(Arrival { received_at, timestamp: received_at }))
    }

    fn reports_undecodable(&self) -> bool {
        self.reports_undecodable
    }

    fn parted_nodes(&self) -> Vec<[Name; 2]> {
        self.sensors
            .parted()
            .filter_map(|(key, quantity)| Some([quantity.clone(), key.node.clone()?]))
            .collect()
    }

    fn receive(&mut self, event: &Telemetry, incoming: Incoming<'_>, context: &mut Context<'_>) {
        let out = &mut context.out;
        let timestamp = self.timestamp(event, out.now);
        // An event with a wrong time may be mended and sent again, so its number is not used up.
        let is_new = match timestamp {
            Ok(_) => self.sequences.insert(event, out),
            Err(_) => !self.sequences.contains(event),
        };
        if !is_new {
            return out.count(Reason::Duplicate, 1);
        }
        let time = timestamp.as_ref().ok().copied();
        let any_is_ours = match out.sender.inventories.place(event, out.now) {
            Some(all) if all.iter().all(|placed| is_on_its_partition(placed, event, out)) => {
                all.iter().fold(false, |any, placed| self.take_placed(placed, time, out) | any)
            }
            _ => self.take(event, None, time, out),
        };
        self.sensors.keep_to_limit(out);
        if let (Err((reason, message)), true) = (timestamp, any_is_ours) {
            out.reject(reason, &message, Some(event.group()), incoming.event.json());
        }
    }

    /// The gateway's clock is wrong, and the readings are sound.
    fn redate(&self, present: Timestamp) -> Option<Timestamp> {
        Some(present)
    }

    fn settles(&mut self) -> Option<&mut dyn Settles> {
        Some(self)
    }

    fn wake(&mut self, _: &Timer, context: &mut Context<'_>) {
        self.edits.apply(context);
    }

    fn resume(&mut self, timers: &mut Timers) {
        self.edits.resume(timers);
    }

    fn rewind(&mut self, context: &mut Context<'_>) {
        self.edits.rewind(context.out.now);
        self.sequences.rewind(context.out.now);
        self.repeats.rewind(context.out.now);
        self.sensors.rewind(context.out.now);
    }

    fn state(&mut self) -> Vec<&mut dyn Stored> {
        vec![
            self.sequences.state(),
            self.repeats.state(),
            self.sensors.state(),
            self.units.state(),
            self.edits.state(),
        ]
    }
}

impl PassesReadings for Ingestion {
    fn reviser(&self) -> Box<dyn Revises> {
        Box::new(Revision::new(self.edits.entries(), self.units.first_units()))
    }
}

/// The gateway sends a listed device's readings to its group's partition. Those that it sent before it knew of the
/// Inventory stay as they are, or two tasks would compute for one group, and drive its devices.
fn is_on_its_partition(placed: &Placed, sent: &Telemetry, out: &Outbox<'_>) -> bool {
    let group = || Key { group: Some(placed.event.group_name()), node: None };
    placed.is_retired || placed.event.group() == sent.group() || out.sender.owns(&group())
}

/// The dead letter holds the event with one reading alone, and without `sequence`, so it can be posted again.
fn reject(
    event: &Telemetry,
    (readings, states): (Vec<Reading>, Vec<State>),
    reason: Reason,
    message: &str,
    out: &mut Outbox<'_>,
) {
    let alone = Telemetry {
        node_group_id: event.node_group_id.clone(),
        timestamp: event.timestamp.or(Some(out.now)),
        extra_data: event.extra_data.clone(),
        states,
        ..Telemetry::new(&event.node_id, readings)
    };
    out.reject(reason, message, Some(event.group()), &serde_json::to_vec(&alone).unwrap_or_default());
}
