//! How session windows are computed again.

use swale_crds::window::Shape;
use swale_events::{Measurement, Timestamp, Window};

use super::{Stretches, Unaligned};
use crate::Output;
use crate::key::Key;
use crate::output::Outbox;
use crate::settle::{Margin, Margins, Outputs, Placed, Rerun, Settles, Standing};
use crate::state;
use crate::task::{Clock, Context, Logic};

impl Unaligned {
    fn gap(&self) -> i64 {
        if let Shape::Gap { gap } = self.results.parameters.window.shape { gap.millis() } else { 0 }
    }

    /// Marks some values as stale, and says whether any window can still take them.
    pub(super) fn mark(
        &self,
        key: &Key,
        state: &mut Stretches,
        values: Window,
        clock: Clock,
        context: &mut Context<'_>,
    ) -> bool {
        let (floor, end) = (self.results.correctable_from(clock), values.end - 1 + self.gap());
        let touches_open = state.open.first().is_some_and(|(start, _)| *start < end);
        if !self.results.parameters.takes_corrections() || end < floor && !touches_open {
            return false;
        }
        // The job will give their window, so a reading that could join it is late too.
        if !touches_open && end + self.results.grace() <= clock.at(context.out.now) {
            state.closed_until = state.closed_until.max(Some(end));
        }
        context.mark(key, values, floor);
        true
    }

    fn up_to_pauses(&self, mut margins: Margins) -> Margins {
        margins.before.push(Margin::Pause(self.gap()));
        margins.after.push(Margin::Pause(self.gap()));
        margins
    }
}

impl Settles for Unaligned {
    fn outputs(&self) -> Outputs {
        Outputs::Results
    }

    fn place(&self, _: usize, value: &Measurement) -> Option<Placed> {
        self.results.place(value)
    }

    fn influence(&self) -> Margins {
        self.up_to_pauses(self.results.influence())
    }

    fn affected(&self, values: Window) -> Window {
        Window { end: values.end + self.gap(), ..values }
    }

    fn needed(&self, outputs: Window) -> Window {
        Window { start: outputs.start - self.gap() - self.results.lead(), end: outputs.end + 1 }
    }

    fn warm_up(&self) -> Margins {
        self.up_to_pauses(self.results.warm_up())
    }

    fn standing(&self, key: &Key, clock: Clock, now: Timestamp) -> Standing {
        let closed_until = self.keys.get(key).and_then(|state| state.closed_until);
        Standing::at(closed_until.unwrap_or(Timestamp::MIN).max(clock.at(now) - self.results.grace()))
    }

    fn revise(&mut self, key: &Key, values: Window, context: &mut Context<'_>) {
        let mut state = self.keys.get(key).cloned().unwrap_or_default();
        let clock = context.observe_past(key, values.end - 1);
        self.mark(key, &mut state, values, clock, context);
        self.store(key, state, clock, context.timers);
    }

    fn adopt(&mut self, key: &Key, rerun: &mut Rerun, context: &mut Context<'_>) {
        let Some(clock) = context.clock(key) else { return };
        let frontier = self.standing(key, clock, context.out.now).frontier;
        let closed_until = self.keys.get(key).and_then(|state| state.closed_until);
        self.forget(key, context.timers);
        state::adopt(self.state(), rerun.entries());
        for (node, point) in self.points.with_nodes(key) {
            self.by_node.entry(key.clone()).or_default().insert(node, point);
        }
        // The windows that have ended by now have their results from a job, so they close without one.
        let mut state = Stretches { closes_at: None, ..self.keys.get(key).cloned().unwrap_or_default() };
        let now = context.out.now.max(clock.reaches(frontier + self.results.grace()));
        self.advance(
            key,
            &mut state,
            clock,
            &mut Outbox { now, output: &mut Output::default(), ..context.out },
        );
        if state.open.first().is_none_or(|(start, _)| Some(*start) >= closed_until) {
            state.closed_until = state.closed_until.max(closed_until);
        }
        self.store(key, state, clock, context.timers);
    }
}
