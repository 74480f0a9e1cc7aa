//! Which of a quantity's calibrations and exclusions hold for a reading.

use foldhash::HashMap;
use swale_crds::ingestion::{Calibration, Exclusion, Parameters};
use swale_events::{Reading, Timestamp};

/// By node. The calibrations for one group come after those for any.
pub(super) struct Calibrations {
    calibrations: HashMap<String, Vec<Calibration>>,
    exclusions: HashMap<String, Vec<Exclusion>>,
}

/// What the calibrations of one reading come to.
#[derive(Clone, Copy, Default)]
pub(super) struct Adjustment<'a> {
    unit: Option<&'a str>,
    scale: Option<f64>,
    offset: Option<f64>,
}

impl Calibrations {
    pub(super) fn of(quantity: &str, parameters: &Parameters) -> Self {
        let mut all = Self { calibrations: HashMap::default(), exclusions: HashMap::default() };
        for one in parameters.calibrations.iter().filter(|one| one.quantity == quantity) {
            all.calibrations.entry(one.node_id.clone()).or_default().push(one.clone());
        }
        for one in parameters.exclusions.iter().filter(|one| covers(&one.quantity, quantity)) {
            all.exclusions.entry(one.node_id.clone()).or_default().push(one.clone());
        }
        all
    }

    /// None if the node has no calibration at that `time`; with no time, only an undated one counts. What a dated one
    /// leaves out is as the undated one has it, or else as `inherited`, which for a part is its node's.
    pub(super) fn adjustment<'a>(
        &'a self,
        (group, node): (&str, &str),
        time: Option<Timestamp>,
        inherited: Adjustment<'a>,
    ) -> Option<Adjustment<'a>> {
        self.adjustment_since((group, node), (Timestamp::MIN, time), inherited)
    }

    /// As [`adjustment`](Self::adjustment), with only the calibrations that begin no earlier than `since`.
    pub(super) fn adjustment_since<'a>(
        &'a self,
        (group, node): (&str, &str),
        (since, time): (Timestamp, Option<Timestamp>),
        inherited: Adjustment<'a>,
    ) -> Option<Adjustment<'a>> {
        let counts = |one: &&Calibration| covers(&one.node_group_id, group) && one.span().start >= since;
        let mut own = self.calibrations.get(node)?.iter().filter(counts);
        let undated = own.clone().rfind(|one| !one.is_dated()).map(|one| Adjustment::default().with(one));
        match own.rfind(|one| one.is_dated() && time.is_some_and(|time| one.span().contains(&time))) {
            Some(dated) => Some(undated.unwrap_or(inherited).with(dated)),
            None => undated,
        }
    }

    pub(super) fn has_exclusions(&self) -> bool {
        !self.exclusions.is_empty()
    }

    pub(super) fn excludes(&self, (group, node): (&str, &str), time: Timestamp) -> bool {
        let mut own = self.exclusions.get(node).into_iter().flatten();
        own.any(|one| covers(&one.node_group_id, group) && one.span().contains(&time))
    }
}

/// Whether an optional field of an entry lets it hold for this `name`.
fn covers(only: &Option<String>, name: &str) -> bool {
    only.as_ref().is_none_or(|only| only == name)
}

impl<'a> Adjustment<'a> {
    fn with(self, calibration: &'a Calibration) -> Self {
        Self {
            unit: calibration.unit.as_deref().or(self.unit),
            scale: calibration.scale.or(self.scale),
            offset: calibration.offset.or(self.offset),
        }
    }

    /// The unit that a reading is taken to be in, unless that is the quantity's own. `in_name` is the one in its name.
    pub(super) fn unit_of(self, reading: &'a Reading, in_name: Option<&'a str>) -> Option<&'a str> {
        let stated = reading.unit.as_deref().filter(|unit| !unit.trim_start().is_empty());
        // A scale may well be there to convert from the unit in the name.
        stated.or(self.unit).or(in_name.filter(|_| !self.is_scaled()))
    }

    /// Whether it says how to take readings, whatever their names say.
    pub(super) fn is_scaled(self) -> bool {
        self.scale.is_some_and(|scale| scale != 1.0)
    }

    /// Whether it scales readings so much that they are no longer in the unit which they name.
    pub(super) fn is_rescaled(self) -> bool {
        self.scale.is_some_and(|scale| !(0.8..=1.25).contains(&scale))
    }

    pub(super) fn apply(self, value: f64) -> f64 {
        let scaled = self.scale.map_or(value, |scale| value * scale);
        self.offset.map_or(scaled, |offset| scaled + offset)
    }
}
