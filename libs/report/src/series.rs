//! The figures of one node and input.

use std::cmp::{Ordering, Reverse};

use jiff::civil::Date;
use swale_events::{DEFAULT_GROUP, Name, Timestamp, Window};

use crate::coverage::Coverage;
use crate::spool::Value;
use crate::trace::Trace;

/// The page lists no more of one node's gaps. The workbook has them all.
const MAX_LISTED_GAPS: usize = 10;

/// A node, or the group or the site that a result is of.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Key {
    pub group: Option<Name>,
    pub node: Option<Name>,
}

/// If a node's values came in several units, it has a series for each, with the same gaps.
pub struct Series {
    /// Its place among the definition's inputs.
    pub input: usize,
    pub key: Key,
    pub unit: Option<Name>,
    pub whole: Figures,
    pub days: Vec<Day>,
    pub gap_count: usize,
    /// In order of time.
    pub longest_gaps: Vec<Window>,
    pub(crate) max_pause: Option<i64>,
    /// The number of its list in the spool, and that of its unit.
    pub(crate) list: usize,
    pub(crate) unit_number: u16,
    /// Only if the page has room for its chart and its days.
    pub(crate) trace: Option<Trace>,
}

pub struct Day {
    pub date: Date,
    pub figures: Figures,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figures {
    pub count: usize,
    pub min: Option<Extreme>,
    pub mean: Option<f64>,
    pub max: Option<Extreme>,
    /// From 0 to 1. None for a time in which the node was not in use.
    pub covered: Option<f64>,
}

/// Of equal values, the first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extreme {
    pub value: f64,
    pub time: Timestamp,
}

impl Key {
    /// `cold-store/fridge-1`, without the group `default`.
    pub fn path(&self) -> String {
        match (self.group.as_deref(), self.node.as_deref()) {
            (None | Some(DEFAULT_GROUP), Some(node)) => node.into(),
            (Some(group), Some(node)) => format!("{group}/{node}"),
            (Some(group), None) => group.into(),
            (None, None) => "All nodes".into(),
        }
    }

    /// As people sort, with `fridge-2` before `fridge-10`.
    pub(crate) fn order(&self, other: &Self) -> Ordering {
        let compare = |one: &Option<Name>, other: &Option<Name>| {
            let natural = alphanumeric_sort::compare_str(
                one.as_deref().unwrap_or_default(),
                other.as_deref().unwrap_or_default(),
            );
            natural.then_with(|| one.cmp(other))
        };
        compare(&self.group, &other.group).then_with(|| compare(&self.node, &other.node))
    }

    /// Itself, its group and the site, each once. An alert about any of them is about its values.
    pub(crate) fn with_wider(&self) -> Vec<Self> {
        let mut keys = vec![self.clone(), Self { group: self.group.clone(), node: None }, Self::default()];
        keys.dedup();
        keys
    }
}

impl Series {
    pub(crate) fn is_silent(&self) -> bool {
        self.whole.count == 0 && self.gap_count > 0
    }

    /// Whether its values are the results of windows, whose ends are their timestamps.
    pub(crate) fn has_windows(&self) -> bool {
        self.max_pause.is_none()
    }
}

impl Figures {
    pub(crate) fn of(values: &[Value], covered: Option<f64>) -> Self {
        let extremes = || values.iter().map(|value| Extreme { value: value.number, time: value.time });
        let min = extremes().reduce(|low, next| if next.value < low.value { next } else { low });
        let max = extremes().reduce(|high, next| if next.value > high.value { next } else { high });
        let count = values.len();
        // Each value is divided first, since a sum may overflow.
        let mean: f64 = values.iter().map(|value| value.number / count as f64).sum();
        let mean = min.zip(max).map(|(min, max)| mean.clamp(min.value, max.value));
        Self { count, min, mean, max, covered }
    }
}

/// Those of the settled `values` that belong in `window`.
pub(crate) fn within(values: &[Value], window: Window) -> &[Value] {
    let from = |time| values.partition_point(|value| value.moment() < time);
    values.get(from(window.start)..from(window.end)).unwrap_or_default()
}

impl Coverage {
    /// The gaps that are the node's doing: those from the time from which readings are kept.
    pub(crate) fn gaps_since(&self, kept_from: Timestamp) -> impl Iterator<Item = Window> {
        self.gaps
            .iter()
            .map(move |gap| gap.intersection(Window::since(kept_from)))
            .filter(|gap| !gap.is_empty())
    }
}

pub(crate) fn longest(mut gaps: Vec<Window>) -> Vec<Window> {
    gaps.sort_by_key(|gap| Reverse(gap.end - gap.start));
    gaps.truncate(MAX_LISTED_GAPS);
    gaps.sort_by_key(|gap| gap.start);
    gaps.shrink_to_fit();
    gaps
}
