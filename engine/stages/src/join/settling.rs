//! When a value has come too late for a join, and how its results are computed again.

use serde::{Deserialize, Serialize};
use swale_crds::inputs::Variable;
use swale_crds::{Duration, GroupBy};
use swale_events::{Measurement, Timestamp, Window};

use super::histories::{Operand, VALUES_FOR_PACE};
use super::{Join, fresh};
use crate::key::Key;
use crate::settle::{Margin, Margins, Outputs, Placed, Recalled, Rerun, Settles, Standing};
use crate::state;
use crate::task::{Clock, Context};

/// For each input, so many values show whether a late one has changed which values pair with each other.
const VALUES_TO_PAIR: usize = 4;

/// Where a value comes among a key's others when none is late.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Turn {
    arrives: Timestamp,
    timestamp: Timestamp,
    input: usize,
}

impl Join {
    fn turn(&self, variable: &Variable, timestamp: Timestamp) -> Turn {
        // With no tolerance, the order of values that have one timestamp makes no difference.
        let input = if self.pairs_in_turn() { variable.input } else { 0 };
        Turn { arrives: timestamp + variable.least_delay.millis(), timestamp, input }
    }

    /// A value of the `nth` variable replaces one that some key has yet to use.
    pub(super) fn note_displacement(&mut self, owner: &Key, nth: usize, operand: Operand) {
        if fresh::variables(&self.vocabulary.inputs).nth(1).is_some() {
            let turn = self.turn(&self.variables()[nth], operand.timestamp);
            let latest = self.displaced.edit(owner, || turn);
            *latest = turn.max(*latest);
        }
    }

    /// Marks each key whose results might differ, had this value of the `nth` variable come in its turn.
    pub(super) fn mark_if_late(&self, owner: &Key, nth: usize, operand: Operand, context: &mut Context<'_>) {
        let (variable, timestamp) = (&self.variables()[nth], operand.timestamp);
        let is_late = |key: &Key| {
            let is_overtaken = self.pending.last_given(key) >= Some(timestamp);
            if variable.is_held() || self.has_lasting && is_overtaken {
                return is_overtaken;
            }
            let used = fresh::variables(&self.vocabulary.inputs)
                .filter_map(|(_, other)| Some(self.turn(other, self.fresh.last_used(key, other)?)));
            let displaced = [GroupBy::All, GroupBy::Group, GroupBy::Node]
                .into_iter()
                .filter_map(|grouping| self.displaced.get(&key.under(grouping)).copied());
            self.fresh.latest(owner, variable).is_some_and(|latest| latest.timestamp > timestamp)
                || used.chain(displaced).max() > Some(self.turn(variable, timestamp))
        };
        for key in self.keys_within(owner).filter(|key| is_late(key)) {
            let end = timestamp + self.reach(owner, nth, timestamp, context.out.now) + 1;
            context.mark(key, Window { start: timestamp, end }, Timestamp::MIN);
        }
    }

    /// How many of a variable's last values still count, however old they are.
    fn values_in_force(&self, variable: &Variable) -> Option<usize> {
        // However old, a value with `otherwise` shows that its key exists.
        if variable.is_lasting || variable.otherwise.is_some() && variable.hold.is_some() {
            return Some(1);
        }
        let counts_until_silent = self.has_lasting || variable.otherwise.is_some();
        (counts_until_silent && variable.hold.is_none()).then_some(VALUES_FOR_PACE)
    }

    /// For how many milliseconds a value of the `nth` variable counts, apart from what a job finds by the values after it.
    fn reach(&self, owner: &Key, nth: usize, timestamp: Timestamp, now: Timestamp) -> i64 {
        let variable = &self.variables()[nth];
        let hold = variable.hold.map_or(0, Duration::millis);
        match self.values_in_force(variable) {
            Some(count) if self.histories.count_after(owner, nth, timestamp) < count => {
                (now - timestamp).max(hold)
            }
            _ => hold,
        }
    }

    /// Takes a correction of the `nth` variable, which `stands` unless it withdraws its value. It brings no first result.
    pub(super) fn correct(
        &mut self,
        owner: &Key,
        nth: usize,
        (operand, stands): (Operand, bool),
        context: &mut Context<'_>,
    ) {
        let vocabulary = self.vocabulary.clone();
        let variable = &vocabulary.inputs.variables[nth];
        if !stands {
            self.histories.remove(owner, nth, operand.timestamp);
        } else {
            self.keep(owner, nth, operand);
        }
        // A key adopts its own values from a job. Those that it shares with other keys are corrected here.
        if !variable.is_held() && owner.grouping() != self.group_by {
            match self.fresh.latest(owner, variable).map(|latest| latest.timestamp) {
                latest if stands && latest <= Some(operand.timestamp) => {
                    self.fresh.insert(owner, variable, operand)
                }
                latest if latest == Some(operand.timestamp) => self.fresh.remove(owner, variable),
                _ => {}
            }
        }
        let reach = self.reach(owner, nth, operand.timestamp, context.out.now);
        self.revise_held(owner, Window::at(operand.timestamp), reach, context);
        if self.gives_lapses() {
            for key in Vec::from_iter(self.keys_within(owner).cloned()) {
                self.request_lapse(&key, operand.timestamp, context);
            }
        }
    }

    /// Marks the keys that some of `owner`'s `values` serve, each of which is in force for `hold` milliseconds.
    fn revise_held(&mut self, owner: &Key, values: Window, hold: i64, context: &mut Context<'_>) {
        context.observe_past(owner, values.end - 1);
        if owner.grouping() == self.group_by {
            self.fresh.add_key(owner);
        }
        let in_force = Window { end: values.end + hold, ..values };
        self.keys_within(owner).for_each(|key| context.mark(key, in_force, Timestamp::MIN));
    }

    /// How many milliseconds apart two values can lie, and one still change what the other pairs with.
    fn slack(&self) -> i64 {
        let lags = self.variables().iter().map(|variable| variable.least_delay.millis());
        self.vocabulary.inputs.tolerance.millis() + lags.max().unwrap_or(0) + 1
    }

    fn longest_hold(&self, counts: impl Fn(usize) -> bool) -> i64 {
        let holds = self.held().filter(|(nth, _)| counts(*nth)).filter_map(|(_, variable)| variable.hold);
        holds.max().map_or(0, Duration::millis)
    }

    /// So many values of each input whose `previous` is used, and enough of any to find the pairs.
    fn margins(&self, count: usize) -> Vec<Margin> {
        let looking_back =
            self.variables().iter().enumerate().filter(|(nth, _)| self.vocabulary.looks_back(*nth));
        let to_pair = self.pairs_in_turn().then(|| Margin::values(VALUES_TO_PAIR * self.variables().len()));
        looking_back.map(|(nth, _)| Margin::Values { variable: Some(nth), count }).chain(to_pair).collect()
    }
}

impl Settles for Join {
    fn outputs(&self) -> Outputs {
        Outputs::Results
    }

    fn place(&self, input: usize, value: &Measurement) -> Option<Placed> {
        let variables = self.variables().iter().filter(|variable| self.is_value_of(variable, input, value));
        let coarsest = variables.min_by_key(|variable| variable.group_by)?;
        let owner = Key::of(value).under(coarsest.group_by);
        // A change goes before the readings of its millisecond.
        let lag = if coarsest.reads_a_schedule() { -1 } else { coarsest.least_delay.millis() };
        Some(Placed { owner, time: value.timestamp, lag })
    }

    fn influence(&self) -> Margins {
        let mut after = self.margins(1);
        for Recalled { variable, count, .. } in self.recalled() {
            // A Schedule's values are never late, and its next may be months away.
            if !self.variables()[variable].reads_a_schedule() {
                after.push(Margin::Values { variable: Some(variable), count });
            }
        }
        Margins { before: Vec::new(), after }
    }

    fn recalled(&self) -> Vec<Recalled> {
        let of_one = |(nth, variable): (usize, &Variable)| {
            Some(Recalled { variable: nth, input: variable.input, count: self.values_in_force(variable)? })
        };
        self.variables().iter().enumerate().filter_map(of_one).collect()
    }

    fn needs_a_schedule(&self) -> bool {
        self.variables().iter().any(|variable| variable.reads_a_schedule() && variable.otherwise.is_none())
    }

    /// A held value's mark has the time for which it is in force. It is the `previous` of the next for as long again.
    fn affected(&self, values: Window) -> Window {
        let as_previous = self.longest_hold(|nth| self.vocabulary.looks_back(nth));
        Window { start: values.start - self.slack(), end: values.end + self.slack() + as_previous }
    }

    fn needed(&self, outputs: Window) -> Window {
        let start = outputs.start - 2 * self.slack() - self.longest_hold(|_| true);
        Window { start, end: outputs.end + self.slack() }
    }

    fn warm_up(&self) -> Margins {
        Margins { before: self.margins(2), after: Vec::new() }
    }

    fn counts_for(&self, variable: usize, key: &Key, input: usize, value: &Measurement) -> bool {
        let variable = &self.variables()[variable];
        self.is_value_of(variable, input, value) && Key::of(value).under(variable.group_by).covers(key)
    }

    fn pairs_in_turn(&self) -> bool {
        let inputs = &self.vocabulary.inputs;
        inputs.tolerance > Duration::ZERO && fresh::variables(inputs).nth(1).is_some()
    }

    fn use_up(&mut self, key: &Key) {
        self.fresh.use_up(key, &self.vocabulary.inputs);
    }

    /// The results that wait for held values have their other values already, so those are compared once they are out.
    fn standing(&self, key: &Key, clock: Clock, _: Timestamp) -> Standing {
        let mut frontier = self.pending.first_waiting(key).map_or(Timestamp::MAX, |first| first - 1);
        if self.gives_lapses() {
            // A rerun also gives the lapse that is still to come.
            let reached = self.pending.last_given(key).map_or(clock.newest, |last| last.max(clock.newest));
            frontier = self.pending.first(key).map_or(reached, |first| reached.min(first.timestamp - 1));
        }
        Standing { unmended_until: clock.newest + 1, ..Standing::at(frontier) }
    }

    fn revise(&mut self, owner: &Key, values: Window, context: &mut Context<'_>) {
        let until_now = if self.recalled().is_empty() { 0 } else { context.out.now - values.end + 1 };
        self.revise_held(owner, values, self.longest_hold(|_| true).max(until_now), context);
    }

    fn note_correction(&mut self, key: &Key, timestamp: Timestamp) {
        self.pending.note_given(key, timestamp);
    }

    fn adopt(&mut self, key: &Key, rerun: &mut Rerun, context: &mut Context<'_>) {
        let Some(clock) = context.leading_clock(key) else { return };
        let used = self.variables().iter().filter_map(|variable| self.fresh.last_used(key, variable));
        if let Some(last_result) = used.max().filter(|_| !self.holds_any()) {
            self.pending.note_given(key, last_result);
        }
        self.fresh.forget(key);
        self.histories.forget(key);
        state::adopt_under(
            self.fresh.state().into_iter().chain([self.histories.state()]),
            rerun.entries(),
            key,
        );
        self.fresh.add_key(key);
        // The rerun had only the latest values, and can't say what an earlier one would meet.
        let newest = Turn { arrives: clock.newest, timestamp: Timestamp::MIN, input: 0 };
        let displaced = self.displaced.edit(key, || newest);
        *displaced = newest.max(*displaced);
        if self.holds_any() {
            let frontier = self.standing(key, clock, context.out.now).frontier;
            self.pending.note_given(key, frontier.min(clock.newest));
        }
        self.request_lapse(key, Timestamp::MIN, context);
    }
}
