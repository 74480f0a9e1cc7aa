//! A reading's name among the others of its event, which show whether it is another sensor's.

use swale_events::Name;

use super::catalogue::Catalogue;
use super::measure::{Given, IN_SERIES, Known};
use super::sensors::Kin;

/// One probe's values in two units differ by at most so many of the finer unit, or by this share.
const TWIN_STEPS: f64 = 2.0;
const TWIN_SHARE: f64 = 0.05;

pub(super) struct Names<'a> {
    pub(super) known: &'a Known<'a>,
    pub(super) catalogue: &'a Catalogue,
    /// Whether the reading has been given a part of its node, where it has no rivals.
    pub(super) is_part: bool,
}

impl Names<'_> {
    fn own(&self) -> &Name {
        self.known.given.names().0
    }

    /// Whether `name` is the reading's own, in another unit.
    fn is_twin(&self, name: &str) -> bool {
        let Some(conversion) = self.catalogue.twin(self.own(), self.known.found, name) else { return false };
        let Given::Number(reading) = self.known.given else { return false };
        // `Pressure (hPa)` and `Pressure (bar)` may be of the air and of a pipe. One probe's two differ only by rounding.
        let rounding = (TWIN_STEPS * conversion.scale().min(1.0)).max(TWIN_SHARE * reading.value.abs());
        let twin = self.known.event.measurements.iter().find(|other| other.name == name);
        twin.is_none_or(|twin| (conversion.apply(twin.value) - reading.value).abs() <= rounding)
    }

    /// The event's names for the reading's node and quantity, in order.
    fn all(&self) -> impl Iterator<Item = &Name> {
        let place = (self.known.node(), &self.known.quantity.name);
        let sensors = self.catalogue.sensors_in(self.known.event);
        sensors.filter(move |(node, quantity, _)| (node, *quantity) == place).map(|(_, _, name)| name)
    }
}

impl Kin for Names<'_> {
    fn has_rival(&self) -> bool {
        !self.is_part && self.all().any(|name| !name.eq_ignore_ascii_case(self.own()) && !self.is_twin(name))
    }

    fn is_same(&self, name: &str) -> bool {
        let is_in_series = match self.known.given.names() {
            (_, Some(label)) => label == name,
            (own, None) => name.rsplit_once(IN_SERIES).is_some_and(|(_, reading)| reading == own),
        };
        is_in_series || self.is_twin(name)
    }

    fn yields_to_twin(&self, own: Option<&str>) -> bool {
        if self.known.found.unit.is_none() {
            return false;
        }
        let names = self.known.event.measurements.iter().map(|reading| reading.name.as_str());
        let mut twins = names.filter(|name| self.is_twin(name));
        let Some(first) = twins.next() else { return false };
        twins.find(|name| Some(*name) == own).unwrap_or(first) != self.own()
    }

    fn has_outlived(&self, name: &str) -> bool {
        let is_taken = |name: &str| {
            self.catalogue.meaning(name, None).is_some_and(|(quantity, found)| {
                let node = found.node_id.as_ref().unwrap_or(&self.known.event.node_id);
                quantity.name == self.known.quantity.name && node == self.known.node()
            })
        };
        // A sensor in an array is known by a label, which need never have been an alias.
        self.known.given.names().1.is_none() && !is_taken(name)
    }
}
