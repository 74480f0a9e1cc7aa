//! The recent values of the inputs that are held, or whose `previous` is used.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use swale_crds::inputs::Variable;
use swale_events::{Pace, Timestamp, Window};

use crate::key::Key;
use crate::state::{Stored, Table, Tag};

/// A held input keeps this many values whatever their age, for a result whose other inputs come late.
const MIN_HELD: usize = 16;
const MAX_HELD: usize = 10_000;
/// So many of an input's last values show its pace. A job finds the same ones, which it couldn't for a longer memory.
pub(super) const VALUES_FOR_PACE: usize = 12;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Operand {
    pub(super) value: f64,
    pub(super) timestamp: Timestamp,
    pub(super) window: Option<Window>,
}

/// A variable's value in one result, and the value before it where that is kept.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Sample {
    pub(super) present: Operand,
    pub(super) previous: Option<Operand>,
}

pub(super) struct Histories {
    /// By the key that the values are of, and the variable's label. In order of time.
    values: Table<(Key, String), VecDeque<Operand>>,
    /// For each variable. An edit that gives a name another source gives it another label, and so no stale value.
    labels: Vec<String>,
    /// A held value is kept until its input has one that is so much newer.
    span: i64,
}

impl Histories {
    pub(super) fn new(variables: &[Variable], span: i64) -> Self {
        let labels =
            variables.iter().map(|variable| format!("{} {}", variable.name, variable.origin())).collect();
        Self { values: Table::new(Tag::Histories), labels, span }
    }

    /// Of two values with one timestamp, the later to arrive counts.
    pub(super) fn insert(&mut self, owner: &Key, variable: usize, operand: Operand, is_held: bool) {
        let values = self.values.edit(&(owner.clone(), self.labels[variable].clone()), VecDeque::new);
        match values.binary_search_by_key(&operand.timestamp, |other| other.timestamp) {
            Ok(at) => values[at] = operand,
            Err(at) => values.insert(at, operand),
        }
        let (least, most) = if is_held { (MIN_HELD, MAX_HELD) } else { (2, 2) };
        let needed_from = values[values.len() - 1].timestamp - self.span;
        // The value in force at `needed_from` stays, and so does the one before that.
        while values.len() > most || values.len() > least && values[2].timestamp <= needed_from {
            values.pop_front();
        }
    }

    pub(super) fn remove(&mut self, owner: &Key, variable: usize, time: Timestamp) {
        if let Some(values) = self.values.get_mut(&(owner.clone(), self.labels[variable].clone())) {
            values.retain(|operand| operand.timestamp != time);
        }
    }

    /// The last value up to `time`.
    pub(super) fn at(&self, owner: Key, variable: usize, time: Timestamp) -> Option<Sample> {
        let values = self.values.get(&(owner, self.labels[variable].clone()))?;
        let at = values.partition_point(|operand| operand.timestamp <= time).checked_sub(1)?;
        Some(Sample { present: values[at], previous: at.checked_sub(1).map(|before| values[before]) })
    }

    pub(super) fn newest(&self, owner: Key, variable: usize) -> Option<Timestamp> {
        self.at(owner, variable, Timestamp::MAX).map(|sample| sample.present.timestamp)
    }

    /// When an input is silent whose last value is at `time`, by the pauses between its timestamps.
    pub(super) fn silent_from(&self, owner: &Key, variable: usize, time: Timestamp) -> Timestamp {
        let Some(values) = self.values.get(&(owner.clone(), self.labels[variable].clone())) else {
            return time;
        };
        let end = values.partition_point(|operand| operand.timestamp <= time);
        let mut last_ones = values.range(end.saturating_sub(VALUES_FOR_PACE)..end);
        let Some(first) = last_ones.next() else { return time };
        let interval = first.window.map_or(0, |window| window.end - window.start);
        let mut pace = Pace::new(first.timestamp, first.timestamp).expecting(interval);
        last_ones.for_each(|operand| pace.observe(operand.timestamp, operand.timestamp));
        pace.silent_from()
    }

    /// How many of the values that it keeps lie after `time`.
    pub(super) fn count_after(&self, owner: &Key, variable: usize, time: Timestamp) -> usize {
        let values = self.values.get(&(owner.clone(), self.labels[variable].clone()));
        values.map_or(0, |values| values.len() - values.partition_point(|operand| operand.timestamp <= time))
    }

    pub(super) fn forget(&mut self, owner: &Key) {
        self.labels.iter().for_each(|label| drop(self.values.remove(&(owner.clone(), label.clone()))));
    }

    pub(super) fn rewind(&mut self, now: Timestamp) {
        self.values.edit_all(|values| values.retain(|operand| operand.timestamp <= now));
    }

    /// Drops the values of the variables that an edit has taken away.
    pub(super) fn resume(&mut self) {
        for place in self.values.keys_where(|(_, label), _| !self.labels.contains(label)) {
            self.values.remove(&place);
        }
    }

    pub(super) fn state(&mut self) -> &mut dyn Stored {
        &mut self.values
    }
}
