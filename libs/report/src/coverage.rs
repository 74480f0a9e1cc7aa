//! Which parts of a period a node's values leave uncovered.

use swale_events::{Pace, Window};

use crate::spool::Value;

/// A pause is a gap if it is longer than this many usual ones. Health alerts go by the same number.
const MAX_USUAL_PAUSES: i64 = 3;
/// With fewer pauses than this, a long one may as well be an outage as the node's habit.
const MIN_PAUSES: usize = 5;

pub(crate) struct Coverage {
    /// In order of time.
    pub(crate) gaps: Vec<Window>,
    /// The longest pause that is no gap, in milliseconds. Results of windows have none.
    pub(crate) max_pause: Option<i64>,
}

impl Coverage {
    /// `values` are settled, and `expected` is the time in which the node should have been heard.
    pub(crate) fn of(values: &[Value], expected: Window, silent_after: Option<i64>) -> Self {
        let usual = usual_pause(values);
        let learned =
            usual.map_or(Pace::FIRST_LIMIT, |usual| (MAX_USUAL_PAUSES * usual).max(Pace::MIN_LIMIT));
        let max_pause = silent_after.unwrap_or(learned);
        let Some(last) = values.last() else {
            return Self {
                gaps: Vec::from_iter(Some(expected).filter(|it| !it.is_empty())),
                max_pause: None,
            };
        };

        // A gap begins when the next reading was due. A window covers its own time and no more.
        let due_after =
            |value: &Value| if value.has_window() { 0 } else { usual.unwrap_or(0).min(max_pause) };
        let mut gaps = Vec::new();
        let mut heard = expected.start;
        let mut due = expected.start;
        for value in values {
            if value.start - heard > if value.has_window() { 0 } else { max_pause } {
                gaps.push(Window { start: due, end: value.start });
            }
            heard = value.time;
            due = value.time + due_after(value);
        }
        // The window that runs over the period's end belongs to the next period.
        let max_last_pause = if last.has_window() { window_step(values) - 1 } else { max_pause };
        if expected.end - heard > max_last_pause {
            gaps.push(Window { start: due, end: expected.end });
        }
        let gaps = gaps.into_iter().map(|gap| gap.intersection(expected)).filter(|gap| !gap.is_empty());
        Self { gaps: gaps.collect(), max_pause: (!last.has_window()).then_some(max_pause) }
    }

    /// The share of `window` that lies in no gap. None if it is empty.
    pub(crate) fn share_of(&self, window: Window) -> Option<f64> {
        if window.is_empty() {
            return None;
        }
        let overlaps = self.gaps.iter().map(|gap| gap.intersection(window)).filter(|part| !part.is_empty());
        let missing: i64 = overlaps.map(|part| part.end - part.start).sum();
        Some(1.0 - missing as f64 / (window.end - window.start) as f64)
    }
}

fn pauses(values: &[Value]) -> impl Iterator<Item = i64> {
    values.windows(2).map(|pair| pair[1].time - pair[0].time).filter(|pause| *pause > 0)
}

/// The upper quartile. The median of a node that sends two readings at a time would be the moment between those two.
fn usual_pause(values: &[Value]) -> Option<i64> {
    let mut pauses = Vec::from_iter(pauses(values));
    if pauses.len() < MIN_PAUSES {
        return None;
    }
    let quartile = (pauses.len() - 1) * 3 / 4;
    Some(*pauses.select_nth_unstable(quartile).1)
}

/// The time from one window's end to the next. Windows that overlap, as those of a running total do, are longer than that.
pub(crate) fn window_step(values: &[Value]) -> i64 {
    let length = values.last().map(|last| last.time - last.start);
    pauses(values).chain(length).min().unwrap_or(0)
}
