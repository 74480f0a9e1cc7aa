//! All that a draft has gathered, from which each node's values are read again when they are needed.

use std::collections::BTreeMap;

use swale_events::{Name, Timestamp, Window};

use crate::coverage::Coverage;
use crate::series::{longest, within};
use crate::settle::settle;
use crate::spool::{Spool, Value};
use crate::{Content, Day, Definition, Error, Figures, Key, Period, Series};

pub(crate) struct Record {
    pub(crate) definition: Definition,
    pub(crate) period: Period,
    pub(crate) now: Timestamp,
    pub(crate) kept_from: Timestamp,
    pub(crate) alerts_kept_from: Timestamp,
    pub(crate) units: Vec<Option<Name>>,
    pub(crate) spool: Spool,
    pub(crate) has_more_excursions: bool,
}

/// Whose values a list of the spool has.
pub(crate) struct List {
    pub(crate) input: usize,
    pub(crate) key: Key,
    pub(crate) number: usize,
}

impl Record {
    /// The part of the period that has passed.
    pub(crate) fn so_far(&self) -> Window {
        self.period.window.intersection(Window::until(self.now))
    }

    /// In every unit.
    pub(crate) fn settled(&self, input: usize, list: usize) -> Result<Vec<Value>, Error> {
        let are_results = matches!(self.definition.inputs[input].content, Content::Results(_));
        Ok(settle(self.spool.read(list)?, are_results))
    }

    /// The part of the period in which the node was in use. One that has values from before its first listed device had
    /// another device then.
    fn expected(&self, key: &Key, values: &[Value]) -> Window {
        let listed = self.definition.inventories.node(key.group.as_deref(), key.node.as_deref());
        let mut in_use = listed.map_or(Window::ALWAYS, |node| node.expected());
        if values.first().is_some_and(|first| first.time < in_use.start) {
            in_use.start = Timestamp::MIN;
        }
        in_use.intersection(self.so_far())
    }

    pub(crate) fn coverage(&self, key: &Key, values: &[Value]) -> Coverage {
        let silent_after =
            self.definition.inventories.silent_after(key.group.as_deref(), key.node.as_deref());
        Coverage::of(values, self.expected(key, values), silent_after)
    }

    /// One for each unit of the settled `values`, or one that is empty.
    pub(crate) fn series_of(&self, list: &List, values: &[Value]) -> Vec<Series> {
        let expected = self.expected(&list.key, values);
        let coverage = self.coverage(&list.key, values);
        let gaps = Vec::from_iter(coverage.gaps_since(self.kept_from));
        let mut by_unit: BTreeMap<_, Vec<Value>> = BTreeMap::new();
        for run in values.chunk_by(|one, other| one.unit == other.unit) {
            by_unit.entry((&self.units[usize::from(run[0].unit)], run[0].unit)).or_default().extend(run);
        }
        if by_unit.is_empty() {
            by_unit.insert((&None, 0), Vec::new());
        }
        let series = by_unit.into_iter().map(|((unit, unit_number), values)| {
            let figures = |window: Window| {
                Figures::of(within(&values, window), coverage.share_of(window.intersection(expected)))
            };
            let days = self.period.days().filter(|(_, window)| window.start <= self.now);
            Series {
                input: list.input,
                key: list.key.clone(),
                unit: unit.clone(),
                whole: figures(self.period.window),
                days: days.map(|(date, window)| Day { date, figures: figures(window) }).collect(),
                gap_count: gaps.len(),
                longest_gaps: longest(gaps.clone()),
                max_pause: coverage.max_pause,
                list: list.number,
                unit_number,
                trace: None,
            }
        });
        series.collect()
    }
}
