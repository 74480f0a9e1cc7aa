//! What a reading's value comes to.

use std::collections::BTreeMap;

use foldhash::HashMap;
use swale_crds::ingestion::{Accepted, Calibration, Parameters, Range};
use swale_events::{Name, Quality, Reading, Reason, State};
use swale_units::{Conversion, Converter};

use super::memo::Memo;

pub(super) struct Quantity {
    pub(super) name: Name,
    pub(super) unit: Option<Name>,
    converter: Option<Converter>,
    conversions: Memo<Option<Conversion>>,
    missing_values: Vec<f64>,
    range: Range,
    states: BTreeMap<String, f64>,
    /// By node; those for one group after the one for any.
    calibrations: HashMap<String, Vec<Calibration>>,
}

pub(super) enum Refusal {
    Missing,
    Rejected(Reason, String),
}

impl Quantity {
    pub(super) fn new(accepted: &Accepted, parameters: &Parameters) -> Self {
        let mut calibrations: HashMap<_, Vec<_>> = HashMap::default();
        for calibration in parameters.calibrations.iter().filter(|one| one.quantity == accepted.name) {
            calibrations.entry(calibration.node_id.clone()).or_default().push(calibration.clone());
        }
        Self {
            name: Name::from(&accepted.name),
            unit: accepted.unit.as_ref().map(Name::from),
            converter: accepted.unit.as_deref().map(Converter::to),
            conversions: Memo::default(),
            missing_values: accepted.missing_values.clone(),
            range: accepted.range.unwrap_or_default(),
            states: accepted.states.clone(),
            calibrations,
        }
    }

    /// From `unit` to its own. None if it has none, or the two measure different things.
    pub(super) fn conversion(&self, unit: &str) -> Option<Conversion> {
        let converter = self.converter.as_ref()?;
        if self.unit.as_deref() == Some(unit) {
            return Some(Conversion::NONE);
        }
        self.conversions.get(unit, || converter.from(unit))
    }

    /// Whether it may well have words among its readings.
    pub(super) fn expects_states(&self) -> bool {
        self.unit.is_none() || !self.states.is_empty()
    }

    pub(super) fn value_of(&self, word: &str) -> Result<f64, Refusal> {
        let lower = word.to_lowercase();
        let binary = State::binary(word).map(|(words, value)| {
            words.iter().find_map(|word| self.states.get(*word).copied()).unwrap_or(value)
        });
        self.states.get(&lower).copied().or(binary).ok_or_else(|| {
            let message =
                format!("`{word}` is no state of {}; give it a number in the quantity's `states`", self.name);
            Refusal::Rejected(Reason::UnknownState, message)
        })
    }

    fn calibration(&self, group: &str, node: &str) -> Option<&Calibration> {
        let applies = |one: &&Calibration| one.node_group_id.as_ref().is_none_or(|only| only == group);
        self.calibrations.get(node)?.iter().rfind(applies)
    }

    /// The unit that a reading is taken to be in, unless that is the quantity's own. `in_name` is the one in its name.
    pub(super) fn unit_of<'a>(
        &'a self,
        reading: &'a Reading,
        in_name: Option<&'a str>,
        group: &str,
        node: &str,
    ) -> Option<&'a str> {
        reading.unit.as_deref().filter(|unit| !unit.trim().is_empty()).or_else(|| {
            match self.calibration(group, node) {
                Some(Calibration { unit: Some(unit), .. }) => Some(unit),
                // The scale may well be there to convert it.
                Some(Calibration { scale: Some(_), .. }) => None,
                _ => in_name,
            }
        })
    }

    /// The reading's value, which is in `unit`, converted and calibrated; and how far to trust it.
    pub(super) fn read(
        &self,
        reading: &Reading,
        unit: Option<&str>,
        group: &str,
        node: &str,
    ) -> Result<(f64, Quality), Refusal> {
        if self.missing_values.contains(&reading.value) {
            return Err(Refusal::Missing);
        }
        let mut value = reading.value;
        if let Some((unit, ours)) = unit.zip(self.unit.as_ref()) {
            let message = || {
                format!("can't convert {} from `{unit}` to `{ours}`; send a unit that converts", self.name)
            };
            value = self
                .conversion(unit)
                .ok_or_else(|| Refusal::Rejected(Reason::UnknownUnit, message()))?
                .apply(value);
        }
        if let Some(Calibration { scale, offset, .. }) = self.calibration(group, node) {
            value = value * scale.unwrap_or(1.0) + offset.unwrap_or(0.0);
        }
        if value != reading.value {
            value = without_rounding_noise(value);
        }
        if !value.is_finite() {
            let message = format!("{:e} is too large to convert and calibrate", reading.value);
            return Err(Refusal::Rejected(Reason::NotFinite, message));
        }
        Ok((value, self.quality(value, reading.quality)))
    }

    pub(super) fn quality(&self, value: f64, given: Quality) -> Quality {
        let outside =
            self.range.min.is_some_and(|min| value < min) || self.range.max.is_some_and(|max| value > max);
        if outside && given.is_good() { Quality::OutOfRange } else { given }
    }
}

/// To 15 significant digits, so that 71.6 °F is 22 °C, and 176 °F lies inside a range that ends at 80.
fn without_rounding_noise(value: f64) -> f64 {
    if !(1e-7..1e14).contains(&value.abs()) {
        return value;
    }
    let scale = 10_f64.powi(14 - value.abs().log10().floor() as i32);
    (value * scale).round() / scale
}
