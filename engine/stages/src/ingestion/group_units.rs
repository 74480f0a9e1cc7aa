//! A quantity with no `unit` takes the first that each group sends, so that a group's nodes can be compared.

use swale_events::{Name, Timestamp};
use swale_units::Conversion;

use crate::conversions::Conversions;
use crate::state::{HashTable, Stored, Tag, idlest};

/// A quantity such as `value` may have a unit for each thing that it measures. Further ones are left as they come.
const MAX_UNITS: usize = 32;

/// By group and quantity.
pub(super) type FirstUnits = Vec<([Name; 2], (Timestamp, Vec<Name>))>;

pub(super) struct GroupUnits {
    /// By group and quantity: when its first unit came, and its units, none of which converts to another.
    first: HashTable<[Name; 2], (Timestamp, Vec<Name>)>,
    conversions: Conversions,
}

impl GroupUnits {
    pub(super) fn new() -> Self {
        Self { first: HashTable::new(Tag::GroupUnits), conversions: Conversions::default() }
    }

    /// A copy for a job, from the [`first_units`](Self::first_units) of the live stage.
    pub(super) fn with(first: &FirstUnits) -> Self {
        let mut copy = Self::new();
        first.iter().for_each(|(key, units)| copy.first.insert(key, units.clone()));
        copy
    }

    pub(super) fn first_units(&self) -> FirstUnits {
        self.first.iter().map(|(key, units)| (key.clone(), units.clone())).collect()
    }

    /// The unit that a reading in `unit` must be converted to, and how. None if it stays as it is.
    pub(super) fn target(
        &mut self,
        key: &[Name; 2],
        unit: &str,
        now: Timestamp,
    ) -> Option<(Name, Conversion)> {
        let known = self.first.get(key).map_or(&[][..], |(_, units)| units);
        let found = known.iter().find_map(|first| Some((first, self.conversions.between(unit, first)?)));
        if let Some((first, conversion)) = found {
            // Percent and ppm convert, but seldom measure the same thing. A window that has both converts them itself.
            let converts = conversion != Conversion::NONE && !conversion.is_of_ratios();
            return converts.then(|| (first.clone(), conversion));
        }
        if known.len() < MAX_UNITS {
            self.first.edit(key, || (now, Vec::new())).1.push(unit.into());
            for oldest in idlest(self.first.iter().map(|(key, (time, _))| (*time, key))) {
                self.first.remove(&oldest);
            }
        }
        None
    }

    pub(super) fn state(&mut self) -> &mut dyn Stored {
        &mut self.first
    }
}
