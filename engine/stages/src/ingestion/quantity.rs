//! What a reading's value comes to.

use std::collections::BTreeMap;

use swale_crds::ingestion::{Accepted, Parameters, Range};
use swale_events::{Name, Quality, Reading, Reason, State};
use swale_units::{Certainty, Conversion, Converter, Split, is_known, looks_like_a_unit};

use super::calibrations::{Adjustment, Calibrations};
use crate::conversions::without_rounding_noise;
use crate::key::is_same_name;
use crate::memo::Memo;

pub(super) struct Quantity {
    pub(super) name: Name,
    pub(super) unit: Option<Name>,
    converter: Option<Converter>,
    conversions: Memo<Option<Conversion>>,
    missing_values: Vec<f64>,
    range: Range,
    states: BTreeMap<String, f64>,
    pub(super) calibrations: Calibrations,
}

pub(super) enum Refusal {
    Missing,
    Rejected(Reason, String),
}

impl Quantity {
    pub(super) fn new(accepted: &Accepted, parameters: &Parameters) -> Self {
        Self {
            name: Name::from(&accepted.name),
            unit: accepted.unit.as_ref().map(Name::from),
            converter: accepted.unit.as_deref().map(Converter::to),
            conversions: Memo::default(),
            missing_values: accepted.missing_values.clone(),
            range: accepted.range.unwrap_or_default(),
            states: accepted.states.clone(),
            calibrations: Calibrations::of(&accepted.name, parameters),
        }
    }

    /// From `unit` to its own. None if it has none, or the two measure different things.
    pub(super) fn conversion(&self, unit: &str) -> Option<Conversion> {
        let converter = self.converter.as_ref()?;
        if self.unit.as_deref().is_some_and(|own| is_same_name(own, unit)) {
            return Some(Conversion::NONE);
        }
        self.conversions.get(unit, || converter.from(unit))
    }

    /// Whether a part of a reading's name, which is not taken for its unit, may be one that would change its value.
    pub(super) fn doubts(&self, split: &Split<'_>) -> bool {
        if !self.unit.as_deref().is_some_and(is_known) {
            return false;
        }
        if let Some(conversion) = self.conversion(split.unit) {
            return conversion != Conversion::NONE;
        }
        // Every unit of temperature is known, or has a degree sign.
        let is_temperature = self.conversion("celsius").is_some();
        match is_known(split.unit) {
            true => split.certainty == Certainty::Sure && split.is_set_apart,
            false if is_temperature => split.unit.contains('°'),
            false => split.is_set_apart && looks_like_a_unit(split.unit),
        }
    }

    /// Whether it may well have words among its readings.
    pub(super) fn expects_states(&self) -> bool {
        self.unit.is_none() || !self.states.is_empty()
    }

    /// A contact is true while it is closed, as Zigbee2MQTT has it. `on` is not, since Home Assistant means open by that.
    fn value_of_contact(&self, name: &str, word: &str) -> Option<f64> {
        let is_closed: bool = word.parse().ok()?;
        let last_word = name.rsplit(|one: char| !one.is_alphanumeric()).next()?;
        let open = self.states.get("open")?;
        let closed = self.states.get("closed").or_else(|| self.states.get("shut"))?;
        last_word.eq_ignore_ascii_case("contact").then_some(if is_closed { *closed } else { *open })
    }

    /// `name` is the one under which the word came.
    pub(super) fn value_of(&self, name: &str, word: &str) -> Result<f64, Refusal> {
        let lower = word.to_lowercase();
        let binary = State::binary(word).map(|(words, value)| {
            let declared = words.iter().find_map(|word| self.states.get(*word).copied());
            declared.or_else(|| self.value_of_contact(name, &lower)).unwrap_or(value)
        });
        self.states.get(&lower).copied().or(binary).ok_or_else(|| {
            // A number for a probe's `ERR` would be taken for a reading, and could set off an alarm.
            let message = match self.expects_states() {
                true => format!(
                    "`{word}` is no state of {}; check the sensor, and only if that is a real state, and no fault, \
                     give it a number in the states of the quantity",
                    self.name
                ),
                false => format!("`{word}` came in place of a number for {}; check the sensor and its wiring", self.name),
            };
            Refusal::Rejected(Reason::UnknownState, message)
        })
    }

    pub(super) fn is_missing(&self, reading: &Reading) -> bool {
        self.missing_values.contains(&reading.value)
    }

    /// The reading's value, converted and calibrated; and how far to trust it.
    pub(super) fn read(
        &self,
        reading: &Reading,
        conversion: Conversion,
        adjustment: Adjustment<'_>,
    ) -> Result<(f64, Quality), Refusal> {
        let mut value = adjustment.apply(conversion.apply(reading.value));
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
