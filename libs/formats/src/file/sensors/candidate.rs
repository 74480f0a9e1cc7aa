//! How much evidence each sort of column needs before it is taken to name sensors.

use swale_events::Name;

use super::Naming;
use super::evidence::Evidence;
use crate::file::columns::Columns;
use crate::file::layout::plain;
use crate::file::survey::{InFile, MAX_VALUES};
use crate::number::{Decimal, Number};
use crate::time::Clock;

pub(super) struct Candidate {
    pub(super) at: usize,
    pub(super) naming: Naming,
    is_words: bool,
    pub(super) is_units: bool,
    /// Whether its values start as a row's number does: 7, 8, 9.
    is_counting: bool,
    /// Whether they go on so for as long as is known. A row's number may restart, and then it recurs.
    counts_far: bool,
    /// Whether its values are numbered from 0 or 1, as probes are.
    starts_low: bool,
    is_whole: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    Plain,
    Doubtful,
}

impl Candidate {
    pub(super) fn new(at: usize, columns: &Columns, in_file: &InFile) -> Option<Self> {
        let values = in_file.values(&columns.names[at]);
        let numbers: Vec<_> = values.iter().filter_map(|value| number(value)).collect();
        let is_words = values.iter().any(|value| Number::with_unit(value).0 == Number::Text);
        let is_units = columns
            .values
            .iter()
            .any(|column| column.unit_column.is_some_and(|unit| unit.at == at && unit.is_only_units()));
        let naming = if is_units { Naming::Unknown } else { Naming::of(&columns.names[at], values) };
        // Each gateway that hears a message has its own signal strength, but the sensor is one.
        if naming == Naming::Other && plain(&columns.names[at]).contains("gateway") {
            return None;
        }
        // A second clock differs from row to row, and a reading with an error word in it is still a reading.
        let is_time = |value: &Name| Clock::find(value).is_some() && value.matches(':').count() <= 3;
        let is_clock = naming >= Naming::Unknown && values.iter().all(is_time);
        let is_words = is_words && (naming == Naming::Source || 2 * numbers.len() <= values.len());
        let is_counting =
            numbers.len() > 2 && numbers.windows(2).all(|pair| (pair[1] - pair[0]).abs() == 1.0);
        (values.len() > 1 && !is_clock).then(|| Self {
            at,
            naming,
            is_words,
            is_units,
            is_counting,
            counts_far: is_counting && numbers.len() == MAX_VALUES,
            starts_low: numbers.iter().any(|number| *number <= 1.0),
            is_whole: numbers.iter().all(|number| number.fract() == 0.0),
        })
    }

    /// Whether its name is enough, in a table that has no other node.
    pub(super) fn is_plainly_named(&self) -> bool {
        match self.naming {
            Naming::Source => self.is_words || self.is_whole,
            Naming::Thing => self.is_words,
            _ => false,
        }
    }

    pub(super) fn verdict(&self, evidence: &Evidence, has_node: bool, are_unbroken: bool) -> Option<Verdict> {
        let is_a_grid = evidence.is_a_grid(!self.is_words) || evidence.is_in_blocks();
        let leaps = are_unbroken && evidence.leaps() && !self.counts_far;
        // A few rows of a reading, or of a counter that restarts, may take turns too.
        let is_no_reading = self.starts_low || self.naming != Naming::Thing;
        let takes_turns =
            are_unbroken && evidence.takes_turns() && (leaps || !self.is_counting && is_no_reading);
        let is_plain = match self.naming {
            // A node that is moved from place to place stays one node.
            _ if self.is_plainly_named() => {
                let numbers_rows = self.counts_far && !evidence.recurs();
                evidence.shares_a_moment()
                    || evidence.is_interleaved()
                    || !has_node && evidence.varies() && !numbers_rows
            }
            Naming::Id if !has_node && !self.is_counting && evidence.recurs() => true,
            Naming::Id => is_a_grid || takes_turns || leaps,
            Naming::Part if self.is_words => is_a_grid || takes_turns || leaps,
            Naming::Source | Naming::Thing | Naming::Part => is_a_grid || takes_turns && self.is_whole,
            Naming::Unknown => is_a_grid && self.is_words,
            Naming::State => {
                return (evidence.shares_a_moment() && evidence.is_a_grid(true)).then_some(Verdict::Plain);
            }
            Naming::Other => {
                let parts_series =
                    evidence.shares_a_moment() && evidence.is_a_grid(true) && evidence.is_steady();
                return parts_series.then_some(Verdict::Doubtful);
            }
        };
        // Labels that share only some moments: sensors that come and go, or whose rows overlap in part.
        let is_suspect = if self.is_words {
            evidence.shares_some_moments() || leaps
        } else {
            self.is_whole && !self.counts_far && evidence.is_a_grid(false) && evidence.is_steady()
        };
        if is_plain { Some(Verdict::Plain) } else { (is_a_grid || is_suspect).then_some(Verdict::Doubtful) }
    }
}

pub(super) fn number(cell: &str) -> Option<f64> {
    Number::with_unit(cell).0.value(Decimal::Point)
}
