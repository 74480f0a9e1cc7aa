//! From a reading whose quantity is known to its measurement.

use std::borrow::Cow;
use std::rc::Rc;

use compact_str::{CompactStringExt, format_compact};
use swale_crds::inventory::Placed;
use swale_events::{Measurement, Name, Quality, Reading, Reason, State, Telemetry, Timestamp, limits};
use swale_units::Conversion;

use super::calibrations::Adjustment;
use super::catalogue::{Catalogue, Match};
use super::group_units::GroupUnits;
use super::names::Names;
use super::quantity::{Quantity, Refusal};
use super::sensors::{Sensors, Sighting, Verdict};
use crate::Event;
use crate::key::Key;

/// Between an array's name and a reading's, in what the sensor of a series is known by.
pub(super) const IN_SERIES: &str = "[].";

/// One of an event's readings.
#[derive(Clone, Copy)]
pub(super) enum Given<'a> {
    Number(&'a Reading),
    Word(&'a State),
}

impl<'a> Given<'a> {
    pub(super) fn all(event: &'a Telemetry) -> impl Iterator<Item = Self> {
        event.measurements.iter().map(Self::Number).chain(event.states.iter().map(Self::Word))
    }

    pub(super) fn names(self) -> (&'a Name, Option<&'a str>) {
        let (Self::Number(Reading { name, label, .. }) | Self::Word(State { name, label, .. })) = self;
        (name, label.as_deref())
    }

    /// What its sensor is known by. That is its label if its name holds a place in an array, which may change
    /// from message to message, unless the event has that label twice. A reading in a series, `inside.7.t` with the label
    /// `t`, is known by its array too: `inside[].t`.
    fn sensor(self, event: &Telemetry) -> Cow<'a, Name> {
        let (Self::Number(Reading { name, label, .. }) | Self::Word(State { name, label, .. })) = self;
        let Some(own) = label else { return Cow::Borrowed(name) };
        let is_index = |part: &str| part.parse::<usize>().is_ok();
        let element = name.strip_suffix(own.as_str()).and_then(|path| path.strip_suffix('.'));
        if let Some((array, _)) =
            element.and_then(|path| path.rsplit_once('.')).filter(|(_, last)| is_index(last))
        {
            let array = array.split('.').filter(|part| !is_index(part)).join_compact(".");
            return Cow::Owned(format_compact!("{array}{IN_SERIES}{own}"));
        }
        let labels =
            event.measurements.iter().map(|one| &one.label).chain(event.states.iter().map(|one| &one.label));
        let is_in_array = name.split('.').any(is_index);
        Cow::Borrowed(if is_in_array && labels.filter(|other| *other == label).count() == 1 {
            own
        } else {
            name
        })
    }

    pub(super) fn alone(self) -> (Vec<Reading>, Vec<State>) {
        match self {
            Self::Number(reading) => (vec![reading.clone()], Vec::new()),
            Self::Word(state) => (Vec::new(), vec![state.clone()]),
        }
    }
}

/// A reading, with what its name means and the times that its measurement gets.
pub(super) struct Known<'a> {
    pub(super) event: &'a Telemetry,
    /// If an Inventory has given the event its node or its group.
    pub(super) placed: Option<&'a Placed>,
    pub(super) given: Given<'a>,
    pub(super) quantity: &'a Quantity,
    pub(super) found: &'a Match,
    pub(super) timestamp: Timestamp,
    pub(super) now: Timestamp,
}

/// What a reading comes to.
pub(super) struct Taken {
    node: Name,
    pub(super) value: f64,
    unit: Option<Name>,
    quality: Quality,
}

impl<'a> Known<'a> {
    pub(super) fn node(&self) -> &Name {
        self.found.node_id.as_ref().unwrap_or(&self.event.node_id)
    }

    /// Gives it a node of its own if its node has several such sensors. None for a duplicate.
    pub(super) fn take(
        &self,
        catalogue: &Catalogue,
        sensors: &mut Sensors,
        units: &mut GroupUnits,
    ) -> Result<Option<Taken>, Refusal> {
        let quantity = &self.quantity.name;
        let adjustment = self.adjustment(self.node(), Adjustment::default()).unwrap_or_default();
        let mut taken = self.measure(self.node(), adjustment, units)?;
        let mut sensor = self.given.sensor(self.event);
        // The rest of the name says where its device lists the probe, which may change.
        if self.placed.is_some_and(|placed| placed.is_probe) {
            sensor = Cow::Owned(sensor.rsplit('.').next().unwrap_or_default().into());
        }
        // A new device may have another name for the quantity, and is no second sensor for that.
        let owner = self.device(self.node()).unwrap_or_else(|| self.node().clone());
        let mut place = (Key { group: Some(self.event.group_name()), node: Some(owner) }, quantity.clone());
        let mut verdict = sensors.see(
            &place,
            &self.sighting(&sensor, &taken),
            &Names { known: self, catalogue, is_part: false },
        );
        if verdict == Verdict::Apart {
            let part = self.part(catalogue);
            if part.len() > limits::NAME_BYTES {
                let message = format!(
                    "the node has several sensors of {quantity}, and `{part}` is too long for this one's ID; give it a node in `tags`"
                );
                return Err(Refusal::Rejected(Reason::TooLarge, message));
            }
            if let Some(own) = self.adjustment(&part, adjustment) {
                taken = self.measure(&part, own, units)?;
            }
            (taken.node, place.0.node) = (part.clone(), Some(part));
            verdict = sensors.see(
                &place,
                &self.sighting(&sensor, &taken),
                &Names { known: self, catalogue, is_part: true },
            );
        }
        Ok((verdict != Verdict::Duplicate).then_some(taken))
    }

    /// Its measurement as its node's, or as that of this `part`. None if it is refused.
    pub(super) fn measure_as(&self, part: Option<&Name>, units: &mut GroupUnits) -> Option<Measurement> {
        let of_node = self.adjustment(self.node(), Adjustment::default()).unwrap_or_default();
        let adjustment = part.and_then(|part| self.adjustment(part, of_node)).unwrap_or(of_node);
        let taken = self.measure(part.unwrap_or(self.node()), adjustment, units).ok()?;
        Some(self.measurement(taken))
    }

    /// The node that it gets if its node has several such sensors.
    pub(super) fn part(&self, catalogue: &Catalogue) -> Name {
        let sensor = self.given.sensor(self.event);
        let name = catalogue.part(&sensor, self.found);
        let part = format_compact!("{}/{}", self.node(), name.trim_end_matches("[]"));
        if name.contains(IN_SERIES) { part.replace(IN_SERIES, ".").into() } else { part }
    }

    fn adjustment(&self, node: &str, inherited: Adjustment<'a>) -> Option<Adjustment<'a>> {
        let (calibrations, group, time) =
            (&self.quantity.calibrations, self.event.group(), Some(self.timestamp));
        let Some((device, placed)) = self.device(node).zip(self.placed) else {
            return calibrations.adjustment((group, node), time, inherited);
        };
        let of_device = calibrations.adjustment((group, &device), time, inherited);
        let since = (placed.namesake_until, time);
        calibrations.adjustment_since((group, node), since, of_device.unwrap_or(inherited)).or(of_device)
    }

    /// What `node`, which is the event's or a part of it, was called before an Inventory placed the event.
    #[inline]
    fn device(&self, node: &str) -> Option<Name> {
        let placed = self.placed.filter(|_| self.found.node_id.is_none())?;
        Some(placed.device.clone() + node.strip_prefix(self.event.node_id.as_str())?)
    }

    fn sighting<'n>(&self, name: &'n Name, taken: &Taken) -> Sighting<'n> {
        Sighting {
            name,
            is_by_pattern: self.found.is_by_pattern,
            time: self.event.timestamp.unwrap_or(self.now),
            value: taken.value,
            is_good: taken.quality.is_good(),
            can_repeat: self.event.timestamp.is_some() && taken.quality.is_good(),
        }
    }

    fn measure(
        &self,
        node: &Name,
        adjustment: Adjustment<'_>,
        units: &mut GroupUnits,
    ) -> Result<Taken, Refusal> {
        let quantity = self.quantity;
        let ((value, quality), unit) = match self.given {
            Given::Number(reading) if quantity.is_missing(reading) => return Err(Refusal::Missing),
            Given::Number(reading) => {
                let (unit, conversion) = match &quantity.unit {
                    Some(own) => (Some(own.clone()), self.conversion_to(own, reading, node, adjustment)?),
                    None => self.unit_of_group(reading, adjustment, units),
                };
                (quantity.read(reading, conversion, adjustment)?, unit)
            }
            Given::Word(State { name, word, quality, .. }) => {
                let value = quantity.value_of(name, word)?;
                ((value, quantity.quality(value, *quality)), quantity.unit.clone())
            }
        };
        Ok(Taken { node: node.clone(), value, unit, quality })
    }

    pub(super) fn event(&self, taken: Taken) -> Rc<Event> {
        Event::from_measurement(self.measurement(taken))
    }

    #[inline]
    fn measurement(&self, Taken { node, value, unit, quality }: Taken) -> Measurement {
        let calibrations = &self.quantity.calibrations;
        let has_exclusion = |name: &str| calibrations.excludes((self.event.group(), name), self.timestamp);
        let excludes =
            |node: &str| has_exclusion(node) || self.device(node).is_some_and(|name| has_exclusion(&name));
        let is_excluded = calibrations.has_exclusions() && (excludes(&node) || excludes(self.node()));
        let state = match self.given {
            Given::Number(_) => None,
            Given::Word(state) => Some(state.word.as_str().into()),
        };
        Measurement {
            name: self.quantity.name.clone(),
            value,
            unit,
            state,
            node_id: Some(node),
            node_group_id: Some(self.event.group_name()),
            timestamp: self.timestamp,
            received_at: self.now,
            quality: if is_excluded { Quality::Bad } else { quality },
            extra_data: self.event.extra_data.clone(),
            ..Measurement::default()
        }
    }

    /// To the quantity's `own` unit.
    fn conversion_to(
        &self,
        own: &str,
        reading: &Reading,
        node: &str,
        adjustment: Adjustment<'_>,
    ) -> Result<Conversion, Refusal> {
        let quantity = self.quantity;
        let message = match (adjustment.unit_of(reading, self.found.unit.as_deref()), &self.found.doubt) {
            (Some(unit), _) => match quantity.conversion(unit) {
                Some(conversion) => return Ok(conversion),
                None => format!(
                    "can't convert {} from `{unit}` to `{own}`; send a unit that converts",
                    quantity.name
                ),
            },
            (None, Some(text)) if !adjustment.is_scaled() => format!(
                "`{text}` in `{}` may be a unit, and is not understood as one of {}; say which unit the readings are in, \
                 with `calibrations: [{{nodeId: {node}, quantity: {}, unit: THEIR_UNIT}}]`, or give there the `scale` that \
                 turns them into {own}",
                reading.name, quantity.name, quantity.name
            ),
            (None, _) => return Ok(Conversion::NONE),
        };
        Err(Refusal::Rejected(Reason::UnknownUnit, message))
    }

    /// For a quantity that has no unit: the unit that the reading gets, and its conversion to that.
    fn unit_of_group(
        &self,
        reading: &Reading,
        adjustment: Adjustment<'_>,
        units: &mut GroupUnits,
    ) -> (Option<Name>, Conversion) {
        let stated = adjustment.unit_of(reading, self.found.unit.as_deref()).or(self.found.unit.as_deref());
        let Some(unit) = stated.filter(|_| !adjustment.is_rescaled()) else {
            return (None, Conversion::NONE);
        };
        let target = units.target(&[self.event.group_name(), self.quantity.name.clone()], unit, self.now);
        let (unit, conversion) = target.unwrap_or_else(|| (unit.into(), Conversion::NONE));
        (Some(unit), conversion)
    }
}
