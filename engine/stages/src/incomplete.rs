//! Marks the results of a running total that lacks some of its readings, and all that is computed from them.

use serde::{Deserialize, Serialize};
use swale_events::{Measurement, Timestamp, Window};

use crate::state::{Stored, Table, Tag};

pub(crate) struct Incomplete {
    /// Of a running total: the time whose readings were gone when it began.
    pub(crate) gap: Window,
    /// The inputs that have brought marked values.
    inputs: Table<usize, Marked>,
}

/// An input's marked values, of any key.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Marked {
    before: Timestamp,
    /// Their timestamps.
    first: Timestamp,
    last: Timestamp,
    /// Whether no later value has come without a mark. Till then a stage may hold the last one.
    goes_on: bool,
}

impl Incomplete {
    pub(crate) fn new() -> Self {
        Self { gap: Window::NEVER, inputs: Table::new(Tag::Incomplete) }
    }

    pub(crate) fn state(&mut self) -> &mut dyn Stored {
        &mut self.inputs
    }

    /// Call it before the stage takes the value.
    #[inline]
    pub(crate) fn observe(&mut self, input: usize, value: &Measurement) {
        if value.incomplete_before.is_none() && self.inputs.is_empty() {
            return;
        }
        let time = value.timestamp;
        let known = self.inputs.get(&input).copied();
        let marked = match (value.incomplete_before, known) {
            (Some(before), Some(known)) if known.before == before || known.goes_on => Marked {
                before: before.max(known.before),
                first: time.min(known.first),
                last: time.max(known.last),
                goes_on: known.goes_on || time >= known.last,
            },
            (Some(before), _) => Marked { before, first: time, last: time, goes_on: true },
            (None, Some(known)) => Marked { goes_on: known.goes_on && time <= known.last, ..known },
            (None, None) => return,
        };
        if known != Some(marked) {
            self.inputs.insert(&input, marked);
        }
    }

    /// The mark that the stage's own gap gives the result of a window.
    pub(crate) fn of_gap(&self, window: Window) -> Option<Timestamp> {
        self.gap.overlaps(window).then_some(self.gap.end)
    }

    /// The mark of a window's result. A result that the window holds has a timestamp after its start, and up to its end.
    pub(crate) fn of_window(&self, window: Window) -> Option<Timestamp> {
        let is_within =
            |marked: &&Marked| marked.first <= window.end && (marked.goes_on || window.start < marked.last);
        let passed_on = self.inputs.values().filter(is_within).map(|marked| marked.before).max();
        passed_on.max(self.of_gap(window))
    }

    /// The mark of what follows from the values at one timestamp.
    pub(crate) fn at(&self, time: Timestamp) -> Option<Timestamp> {
        self.of_window(Window { start: time - 1, end: time })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(start: i64, end: i64) -> Window {
        Window { start: Timestamp(start), end: Timestamp(end) }
    }

    #[test]
    fn a_mark_is_passed_on_until_the_next_season_and_to_no_result_before_it() {
        let (mut incomplete, mark) = (Incomplete::new(), Some(Timestamp(5)));
        let value = |time, incomplete_before| Measurement {
            timestamp: Timestamp(time),
            incomplete_before,
            ..Measurement::default()
        };
        incomplete.observe(0, &value(10, mark));
        incomplete.observe(0, &value(20, mark));
        incomplete.observe(1, &value(25, None));
        assert_eq!([9, 10, 25].map(|time| incomplete.at(Timestamp(time))), [None, mark, mark]);
        incomplete.observe(0, &value(30, None));
        assert_eq!([20, 30].map(|time| incomplete.at(Timestamp(time))), [mark, None]);
        assert_eq!([window(10, 40), window(20, 40)].map(|window| incomplete.of_window(window)), [mark, None]);
    }

    #[test]
    fn a_mark_is_stored_in_format_1() {
        let mut incomplete = Incomplete::new();
        let value = Measurement {
            timestamp: Timestamp(10),
            incomplete_before: Some(Timestamp(5)),
            ..Measurement::default()
        };
        incomplete.observe(2, &value);
        let mut saved = Vec::new();
        incomplete.state().save(&mut |key, value| saved.push((key.to_vec(), value.map(Vec::from))));
        assert_eq!(saved, [(vec![88, 2], Some(vec![1, 10, 20, 20, 1]))]);
    }

    #[test]
    fn a_total_is_marked_only_in_the_seasons_that_its_gap_reaches() {
        let incomplete = Incomplete { gap: window(100, 250), ..Incomplete::new() };
        let seasons = [window(0, 100), window(200, 260), window(300, 310)];
        assert_eq!(seasons.map(|season| incomplete.of_window(season)), [None, Some(Timestamp(250)), None]);
    }
}
