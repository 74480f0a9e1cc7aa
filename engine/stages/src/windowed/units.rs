//! A key's windows hold their values in one unit, whatever units its readings come in.
//!
//! That *stored* unit is the first reading's. A reading in another is converted to it, and results are converted to the
//! unit that readings come in now, since that is the one which the resources behind them are written for.

use serde::{Deserialize, Serialize};
use swale_crds::statistic::Statistic;
use swale_crds::windowed::Parameters;
use swale_events::{Measurement, Name, Timestamp, Window};
use swale_units::{Conversion, is_known, is_misspelling};

use super::summary::Summary;
use crate::conversions::{Conversions, without_rounding_noise};
use crate::key::{Key, is_same_name};
use crate::state::{Table, Tag};

/// Readings in the stored unit count as having ended once there has been none for this many milliseconds.
const ENDED_AFTER: i64 = 86_400_000;

pub(super) struct Units {
    statistic: Statistic,
    /// Whether readings pass through an `of`, whose results have no known unit.
    has_expression: bool,
    /// The milliseconds in an Integral's unit of time.
    per: i64,
    /// Of the keys that have had a second unit.
    pub(super) changes: Table<Key, Change>,
    conversions: Conversions,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Change {
    unit: Name,
    /// When the stored unit last came. None if it hasn't since the change, as after an edit of the quantity.
    stored_unit_came: Option<Timestamp>,
}

impl Units {
    pub(super) fn new(parameters: &Parameters) -> Self {
        Self {
            statistic: parameters.statistic(),
            has_expression: parameters.options.of.is_some(),
            per: parameters.options.per.map_or(1_000, |per| per.millis()),
            changes: Table::new(Tag::UnitChanges),
            conversions: Conversions::default(),
        }
    }

    /// The value with which a reading counts in the key's windows. An error is a dead letter's message.
    pub(super) fn admit(
        &mut self,
        key: &Key,
        stored: &mut Option<Name>,
        reading: &Measurement,
    ) -> Result<f64, String> {
        let Some(unit) = &reading.unit else { return Ok(reading.value) };
        let own = stored.get_or_insert_with(|| unit.clone());
        if is_same_name(own, unit) {
            if let Some(change) = self.changes.get_mut(key) {
                change.stored_unit_came = change.stored_unit_came.max(Some(reading.timestamp));
            }
            return Ok(reading.value);
        }
        // A count has no unit, and a circular mean takes each reading in degrees.
        let is_unitless = matches!(self.statistic, Statistic::Count | Statistic::CircularMean);
        let conversion = match self.conversions.between(unit, own) {
            Some(conversion) if conversion != Conversion::NONE && !is_unitless => conversion,
            // A misspelt unit gives way to the one that was meant.
            None if !is_unitless && (is_known(own) || !is_known(unit) || !is_misspelling(own, unit)) => {
                return Err(format!(
                    "its window holds readings in `{own}`, to which `{unit}` doesn't convert; if those measure another \
                     thing, give each a quantity of its own, or use `groupBy: Node`"
                ));
            }
            _ => {
                own.clone_from(unit);
                self.changes.remove(key);
                return Ok(reading.value);
            }
        };
        if self.changes.get(key).is_none_or(|change| change.unit != unit) {
            let stored_unit_came = self.changes.get(key).and_then(|change| change.stored_unit_came);
            self.changes.insert(key, Change { unit: unit.clone(), stored_unit_came });
        }
        let recently = Window { start: Timestamp::MIN, end: reading.timestamp };
        // An expression is written for the unit that readings come in now.
        if self.has_expression && self.present_unit(key, recently).is_some() {
            return Ok(reading.value);
        }
        Ok(without_rounding_noise(conversion.apply(reading.value)))
    }

    /// The unit that has taken the stored one's place by the end of `window`. While both come, the stored one stays.
    fn present_unit(&self, key: &Key, window: Window) -> Option<&Name> {
        let ended_before = window.start.max(window.end - ENDED_AFTER);
        let change = self.changes.get(key)?;
        change.stored_unit_came.is_none_or(|came| came < ended_before).then_some(&change.unit)
    }

    /// Converts a window's summary from the `stored` unit to the present one, and gives that if it is another.
    pub(super) fn convert(
        &self,
        key: &Key,
        stored: Option<&str>,
        window: Window,
        summary: &mut Summary,
    ) -> Option<Name> {
        let unit = self.present_unit(key, window).filter(|_| !self.has_expression)?;
        let conversion = self.conversions.between(stored?, unit)?;
        let (scale, offset) = (conversion.scale(), conversion.apply(0.0));
        let offsets = match self.statistic {
            Statistic::StandardDeviation | Statistic::Increase => 0.0,
            Statistic::Sum => summary.weight as f64,
            Statistic::Integral => summary.weight as f64 / self.per as f64,
            _ => 1.0,
        };
        summary.value = without_rounding_noise(summary.value * scale + offsets * offset);
        summary.deviation *= scale;
        for (_, (_, value)) in &mut summary.listed {
            *value = without_rounding_noise(conversion.apply(*value));
        }
        Some(unit.clone())
    }
}
