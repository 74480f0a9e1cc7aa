//! The few values that a chart draws.

use swale_events::{Timestamp, Window};

use crate::coverage::window_step;
use crate::spool::Value;

/// A chart keeps the lowest and the highest value of each of this many steps, so that it loses no peak.
const STEPS: i64 = 336;

pub(crate) struct Trace {
    /// The line breaks between them.
    pub(crate) runs: Vec<Vec<(Timestamp, f64)>>,
    /// Gaps that lie within one step of each other are joined.
    pub(crate) gaps: Vec<Window>,
}

impl Trace {
    pub(crate) fn of(values: &[Value], gaps: &[Window], period: Window) -> Self {
        let step = ((period.end - period.start) / STEPS).max(1);
        let step_of = |value: &Value| (value.time - period.start) / step;
        let gaps_before = |value: &Value| gaps.partition_point(|gap| gap.end <= value.start);
        // At its timestamp, Monday's result would stand above the label of Tuesday.
        let half_window = window_step(values) / 2;
        let mut runs: Vec<Vec<_>> = Vec::new();
        let mut previous = None;
        for values in values.chunk_by(|one, other| step_of(one) == step_of(other)) {
            let by_number = |one: &&Value, other: &&Value| one.number.total_cmp(&other.number);
            let mut extremes = Vec::from_iter(
                values.iter().min_by(by_number).into_iter().chain(values.iter().max_by(by_number)),
            );
            extremes.sort_by_key(|value| value.time);
            extremes.dedup_by(|one, other| one.number == other.number);
            for value in extremes {
                let point = (value.time - if value.has_window() { half_window } else { 0 }, value.number);
                let run = Some(gaps_before(value));
                match runs.last_mut() {
                    Some(points) if run == previous => points.push(point),
                    _ => runs.push(vec![point]),
                }
                previous = run;
            }
        }
        Self { runs, gaps: joined(gaps.iter().copied(), period) }
    }
}

/// Joins the spans, which are sorted by their starts, wherever a chart of the `period` could not show them apart.
pub(crate) fn joined(spans: impl Iterator<Item = Window>, period: Window) -> Vec<Window> {
    let step = (period.end - period.start) / STEPS;
    let mut joined: Vec<Window> = Vec::new();
    for span in spans {
        match joined.last_mut() {
            Some(last) if span.start - last.end < step => last.end = last.end.max(span.end),
            _ => joined.push(span),
        }
    }
    joined
}
