//! One key's rerun within a job, and the outputs that it has given.

use std::rc::Rc;

use swale_events::{Alert, Timestamp, Window};

use super::kind::{Outputs, Settles};
use super::loss::Doubts;
use super::rerun::{Rerun, Snapshot};
use super::scope::Scope;
use super::values::Value;
use crate::Event;
use crate::event::FromEvent;

/// A result counts as one output more for so many readings that it lists.
const READINGS_AN_OUTPUT: usize = 4;

pub(super) struct Run {
    pub(super) scope: Scope,
    pub(super) rerun: Rerun,
    /// For a stage that pairs in turn: the last result on record before those that are compared.
    pub(super) anchor: Option<Timestamp>,
    /// Its outputs that may be compared.
    pub(super) outputs: Vec<Rc<Event>>,
    /// Whether it has had all its values, and given all its outputs.
    pub(super) is_whole: bool,
    pub(super) snapshot: Option<Snapshot>,
    /// For a running total: the timestamp before which its state is kept for the next job, and then that state.
    pub(super) checkpoint_due: Option<Timestamp>,
    pub(super) checkpoint: Option<(Timestamp, Snapshot)>,
    pub(super) doubts: Doubts,
}

pub(super) fn timestamp_of(output: &Event) -> Timestamp {
    let of_alert = || Alert::from_event(output).map_or(Timestamp::MIN, |alert| alert.timestamp);
    output.as_result().map_or_else(of_alert, |(result, _)| result.timestamp)
}

impl Run {
    /// Says how much it has added to its outputs.
    pub(super) fn feed(&mut self, value: &Value) -> usize {
        let timestamp = value.measurement.timestamp;
        if value.is_repeat || !self.scope.fed.holds(timestamp) {
            return 0;
        }
        if let Some(until) = self.checkpoint_due.take_if(|until| *until <= timestamp) {
            self.checkpoint = Some((until, self.rerun.snapshot()));
        }
        if self.anchor.take_if(|anchor| *anchor < timestamp).is_some() {
            self.rerun.use_up();
        }
        self.doubts.note(&value.measurement);
        self.rerun.feed(value.input, (*value.measurement).clone(), value.placed.lag);
        self.collect()
    }

    pub(super) fn finish(&mut self, kind: &dyn Settles) -> usize {
        let Scope { request, fed, compared, is_adopted, .. } = &self.scope;
        self.snapshot = is_adopted.then(|| self.rerun.snapshot());
        // A running total has a result for each day without values, once it has closed a later one.
        if kind.is_cumulative() && !compared.is_empty() {
            self.rerun.reach(compared.end - 2);
        }
        // A rule knows nothing of the time after its values. A window may have closed before the key's clock was set back.
        self.rerun.end_at(if kind.outputs() == Outputs::Results {
            Timestamp::MAX
        } else {
            request.clock.min(fed.end)
        });
        self.is_whole = true;
        self.collect()
    }

    fn collect(&mut self) -> usize {
        let (compared, mut weight) = (self.scope.compared, 0);
        for event in self.rerun.written.drain(..) {
            let (is_compared, result) = (compared.holds(timestamp_of(&event)), event.as_result());
            let listed = result.and_then(|(_, details)| details).map_or(0, |details| details.readings.len());
            weight += if is_compared { 1 + listed / READINGS_AN_OUTPUT } else { 0 };
            // An episode may begin before the span, or end after it.
            if is_compared || result.is_none() {
                self.outputs.push(event);
            }
        }
        weight
    }

    /// The part of what is to be compared for which it has all outputs.
    pub(super) fn computed_span(&self) -> Window {
        let last = self.outputs.last().map_or(Timestamp::MIN, |event| timestamp_of(event) + 1);
        self.scope.compared.intersection(Window::until(if self.is_whole { Timestamp::MAX } else { last }))
    }
}
