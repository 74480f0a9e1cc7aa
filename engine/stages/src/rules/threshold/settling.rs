//! How a Threshold judges the corrected past.

use swale_crds::threshold::Notify;
use swale_events::{AlertState, Measurement, Timestamp, Window};

use super::Threshold;
use super::watches::Watches;
use crate::key::Key;
use crate::readings;
use crate::rules::alerts::Seen;
use crate::settle::{Margin, Margins, Outputs, Placed, Recalled, Rerun, Settles, Stale, Standing};
use crate::state;
use crate::task::{Clock, Context};

/// So many values of a condition's inputs are enough for one outcome.
const VALUES_AN_OUTCOME: usize = 16;

impl Threshold {
    /// How many milliseconds before an alert the value may lie with which its trouble began.
    fn memory(&self) -> i64 {
        let parameters = &self.watches.parameters;
        parameters.lasting.millis() + parameters.hold.map_or(0, |hold| hold.millis()) + 1
    }

    /// Without `hold`, `for` runs across any pause, so the outcomes on either side count however far away they are.
    fn next_outcome(&self) -> Margin {
        Margin::values(if self.condition.is_some() { VALUES_AN_OUTCOME } else { 1 })
    }
}

impl Settles for Threshold {
    fn outputs(&self) -> Outputs {
        if self.watches.parameters.notify == Notify::Always {
            Outputs::Occurrences
        } else {
            Outputs::Episodes
        }
    }

    fn place(&self, input: usize, value: &Measurement) -> Option<Placed> {
        if self.condition.is_some() {
            return self.join.place(input, value);
        }
        let alerts = &self.watches.alerts;
        let placed = || Placed { owner: alerts.key(value), time: value.timestamp, lag: 0 };
        readings::is_selected(&alerts.selection, value).then(placed)
    }

    fn influence(&self) -> Margins {
        let mut margins = self.join.influence();
        margins.after.push(self.next_outcome());
        margins
    }

    fn affected(&self, values: Window) -> Window {
        let outcomes = self.join.affected(values);
        Window { end: outcomes.end + self.memory(), ..outcomes }
    }

    fn needed(&self, outputs: Window) -> Window {
        self.join.needed(Window { start: outputs.start - self.memory(), ..outputs })
    }

    fn warm_up(&self) -> Margins {
        let mut margins = self.join.warm_up();
        // A missed episode is reported from its true start.
        let has_episodes = self.condition.is_none() && self.outputs() == Outputs::Episodes;
        margins.before.push(if has_episodes { Margin::Episode } else { self.next_outcome() });
        margins.after.push(self.next_outcome());
        margins
    }

    fn is_in_episode(&self, value: &Measurement) -> bool {
        self.limits.would_keep_firing(value)
    }

    fn recalled(&self) -> Vec<Recalled> {
        self.join.recalled()
    }

    fn needs_a_schedule(&self) -> bool {
        self.join.needs_a_schedule()
    }

    fn counts_for(&self, variable: usize, key: &Key, input: usize, value: &Measurement) -> bool {
        self.join.counts_for(variable, key, input, value)
    }

    fn standing(&self, key: &Key, _: Clock, _: Timestamp) -> Standing {
        Standing { firing: self.watches.firing_state(key), ..Standing::at(Timestamp::MAX) }
    }

    fn revise(&mut self, owner: &Key, values: Window, context: &mut Context<'_>) {
        if self.condition.is_some() {
            return self.join.revise(owner, values, context);
        }
        context.observe_past(owner, values.end - 1);
        context.mark(owner, values, Timestamp::MIN);
    }

    fn adopt(&mut self, key: &Key, rerun: &mut Rerun, context: &mut Context<'_>) {
        let is_watched = self.watches.alerts.watches(key) && !context.has_left(key);
        let Some(clock) = context.leading_clock(key).filter(|_| is_watched) else {
            return;
        };
        if self.condition.is_some() {
            self.join.adopt(key, rerun, context);
        }
        let now = context.out.now;
        rerun.end_at(clock.at(now.min(context.end)));
        let mut theirs = Watches::new(&self.watches.parameters);
        state::adopt(theirs.state(), rerun.entries());
        let last_alert = rerun.last_alert();
        let newest = match rerun.last_value().filter(|_| self.condition.is_none()) {
            Some(value) => Some(Seen::of(value)),
            None => last_alert
                .map(|alert| Seen { timestamp: clock.newest.max(alert.timestamp), ..Seen::of_alert(alert) }),
        };
        let firing = last_alert.filter(|alert| alert.state == AlertState::Firing && !rerun.is_on_record);
        let Some(since) = self.watches.adopt(key, &theirs, (firing, newest), &mut context.out) else {
            return self.limits.forget(key, context.timers);
        };
        // A value that is held fires with no further one, and the live stage may not know this value.
        let is_held =
            self.watches.parameters.hold.is_some() || self.condition.is_some() && self.join.holds_all();
        let fires_at = clock.reaches(since + self.watches.parameters.lasting.millis());
        if is_held && fires_at > now {
            context.marks.add_for_later(key, Stale::new(Window::at(clock.newest), now), fires_at);
        }
    }
}
