//! Joins the inputs of a Formula, or of a Threshold's condition. docs/reference/kinds/formula.md has the rule.
//!
//! The `fresh` inputs, which have no `hold`, decide when a key gets a result. That result is `pending` until the held
//! inputs' `histories` can say what was in force at its timestamp. Its `completion` then has it `joined`, or an
//! input is `missing`. A `lasting` input, such as a Schedule, brings results of its own.
//! `settling` tells when a value has come too late for a result that it should have had a part in.

mod completion;
mod fresh;
mod histories;
mod joined;
mod lasting;
mod missing;
mod pending;
mod settling;

use std::collections::VecDeque;
use std::rc::Rc;

use swale_crds::inputs::{Inputs, Term, Variable};
use swale_crds::{Filter, GroupBy, Selection};
use swale_events::{Measurement, Timestamp, Window};

use self::fresh::Fresh;
use self::histories::{Histories, Operand, Sample};
pub(crate) use self::joined::Joined;
use self::joined::Vocabulary;
use self::missing::Missing;
use self::pending::{Pending, PendingResult};
use self::settling::Turn;
use crate::key::Key;
use crate::readings;
use crate::state::{Stored, Table, Tag};
use crate::task::{Arrival, Context, Timer, Timers};

/// How long a result waits for held values of its own timestamp that come in other messages.
const WAIT_MILLIS: i64 = 1_000;
/// How much older than a held input's newest value a result may be, beyond the tolerance and the inputs' delays.
const HISTORY_MILLIS: i64 = 60_000;

/// After [`receive`](Self::receive) or [`wake`](Self::wake), call [`next`](Self::next) until it gives nothing.
pub(crate) struct Join {
    vocabulary: Rc<Vocabulary>,
    group_by: GroupBy,
    selection: Selection,
    /// Whether a held value that is no newer than its key's last result has that result given again.
    repeats_results: bool,
    /// Whether any input is always in force, and whether any has an `otherwise`.
    has_lasting: bool,
    has_otherwise: bool,
    fresh: Fresh,
    histories: Histories,
    pending: Pending,
    missing: Missing,
    /// For each key, the latest value that has replaced one before a result had used that.
    displaced: Table<Key, Turn>,
    /// The keys that may have results to give.
    touched: VecDeque<Key>,
    /// Whether the last value was a change of a Schedule, which another's of the same millisecond may follow.
    is_amid_changes: bool,
    /// The microservice ID under which every key has had a result.
    stated: Table<(), String>,
}

pub(crate) enum Outcome {
    Joined(Joined),
    /// An input of this key was not in force.
    Lapsed {
        key: Key,
        /// The time of a Schedule's change, if that has outdated the key's last result and left it with no new one.
        void_at: Option<Timestamp>,
    },
}

impl Join {
    /// `used` are the terms in the stage's expressions.
    pub(crate) fn new(
        inputs: &Inputs,
        used: Vec<Term>,
        (group_by, filter): (GroupBy, &Filter),
        repeats_results: bool,
    ) -> Self {
        let span = longest_delay(inputs.variables.iter()) + inputs.tolerance.millis() + HISTORY_MILLIS;
        Self {
            vocabulary: Vocabulary::new(inputs, used, group_by).into(),
            group_by,
            selection: Selection::new(filter),
            repeats_results,
            has_lasting: inputs.variables.iter().any(|variable| variable.is_lasting),
            has_otherwise: inputs.variables.iter().any(|variable| variable.otherwise.is_some()),
            fresh: Fresh::new(),
            histories: Histories::new(&inputs.variables, span),
            pending: Pending::new(),
            missing: Missing::new(),
            displaced: Table::new(Tag::Displaced),
            touched: VecDeque::new(),
            is_amid_changes: false,
            stated: Table::new(Tag::Stated),
        }
    }

    fn variables(&self) -> &[Variable] {
        &self.vocabulary.inputs.variables
    }

    /// Whether the reading, from the stage's `input`th input, is a value of the variable.
    pub(crate) fn is_value_of(&self, variable: &Variable, input: usize, reading: &Measurement) -> bool {
        let (group, node) = (reading.node_group_id.as_deref(), reading.node_id.as_deref());
        variable.input == input
            && match variable.group.as_deref() {
                None => self.selection.has(group, node),
                wanted => wanted == group && (variable.node.is_none() || variable.node.as_deref() == node),
            }
    }

    pub(crate) fn select(&self, input: usize, reading: &Measurement) -> Option<Arrival> {
        let variable = self.variables().iter().find(|variable| self.is_value_of(variable, input, reading))?;
        let void = || readings::arrival_of_void(reading).filter(|_| variable.is_lasting);
        let arrival = readings::arrival_with_corrections(reading).or_else(void)?;
        // A change goes before the readings of its millisecond, so no result ever waits for a Schedule.
        Some(if variable.reads_a_schedule() {
            Arrival { timestamp: Timestamp::MIN, ..arrival }
        } else {
            arrival
        })
    }

    pub(crate) fn receive(&mut self, reading: &Measurement, input: usize, context: &mut Context<'_>) {
        let vocabulary = self.vocabulary.clone();
        let (inputs, node) = (&vocabulary.inputs, Key::of(reading));
        let value = if reading.quality.is_good() { reading.value } else { f64::NAN };
        let operand = Operand { value, timestamp: reading.timestamp, window: reading.window };
        // The coarsest key that has taken the value covers the others.
        let (mut coarsest, mut delay) = (None::<Key>, 0);
        self.is_amid_changes = false;
        for (nth, variable) in inputs.variables.iter().enumerate() {
            if !self.is_value_of(variable, input, reading) {
                continue;
            }
            let owner = node.under(variable.group_by);
            if reading.is_correction() {
                self.correct(&owner, nth, (operand, reading.quality.is_good()), context);
            } else if variable.is_lasting && reading.received_at < context.out.now {
                self.take_past_change(&owner, nth, operand, context);
            } else if self.take(&owner, nth, operand, context) {
                (coarsest, delay) = (coarsest.into_iter().chain([owner]).min(), variable.delay.millis());
                self.is_amid_changes = variable.is_lasting;
            }
        }
        let Some(owner) = coarsest else { return };
        self.touched = self.keys_within(&owner).cloned().collect();
        if self.holds_any() {
            for key in &self.touched.clone() {
                if self.is_amid_changes {
                    self.queue_change(key, operand.timestamp, context);
                } else {
                    self.queue(key, operand.timestamp, delay, context);
                }
            }
        }
    }

    /// The stage's keys that a value of `owner` serves.
    fn keys_within<'a>(&'a self, owner: &'a Key) -> impl Iterator<Item = &'a Key> {
        self.fresh.keys_within(owner).filter(|key| self.has_key(key))
    }

    /// False for a key that an edit has taken away.
    fn has_key(&self, key: &Key) -> bool {
        key.grouping() == self.group_by && self.selection.has(key.group.as_deref(), key.node.as_deref())
    }

    /// Keeps a value of the `nth` variable, unless it is late.
    fn take(&mut self, owner: &Key, nth: usize, operand: Operand, context: &mut Context<'_>) -> bool {
        let vocabulary = self.vocabulary.clone();
        let (inputs, variable) = (&vocabulary.inputs, &vocabulary.inputs.variables[nth]);
        let clock = context.observe(owner, operand.timestamp);
        let is_key = owner.grouping() == self.group_by;
        let is_new = is_key && self.fresh.add_key(owner);
        if is_new && (self.has_lasting || self.has_otherwise) {
            self.note_missed_results(owner, variable, operand.timestamp);
        }
        if is_new && !variable.is_lasting && !self.holds_all() {
            let wait = inputs.tolerance.millis() + longest_delay(inputs.variables.iter()) + WAIT_MILLIS;
            self.missing.await_first(owner, context.out.now + wait, context.timers);
        }
        if operand.timestamp < clock.newest || !vocabulary.is_plain {
            self.mark_if_late(owner, nth, operand, context);
        }
        if !variable.is_held() {
            if self.fresh.latest(owner, variable).is_some_and(|latest| latest.timestamp >= operand.timestamp)
            {
                return false;
            }
            let wasted = self.fresh.unused(owner, variable).filter(|_| is_key);
            if wasted.is_some() || !is_key {
                self.note_displacement(owner, nth, operand);
            }
            if let Some(wasted) = wasted {
                let lacks = self.fresh.lacking(owner, inputs, wasted.timestamp);
                // Of several values that waited for the same input, the first variable's is counted.
                let earlier = fresh::variables(inputs).take_while(|(other, _)| *other < nth);
                if earlier
                    .into_iter()
                    .all(|(_, other)| lacks.iter().any(|(lacking, _)| lacking.name == other.name))
                {
                    self.missing.report(owner, wasted.timestamp, &lacks, &mut context.out);
                }
            }
            self.fresh.insert(owner, variable, operand);
        }
        self.keep(owner, nth, operand);
        true
    }

    /// Adds a value to its history, if a later result may need it.
    fn keep(&mut self, owner: &Key, nth: usize, operand: Operand) {
        let stays_in_force = self.has_lasting || self.variables()[nth].is_held();
        if stays_in_force || self.vocabulary.looks_back(nth) {
            self.histories.insert(owner, nth, operand, stays_in_force);
        }
    }

    fn held(&self) -> impl Iterator<Item = (usize, &Variable)> {
        self.variables().iter().enumerate().filter(|(_, variable)| variable.is_held())
    }

    /// The result of the inputs without `hold`, if they have one to give.
    fn take_fresh(&mut self, key: &Key, due: Timestamp, context: &mut Context<'_>) -> Option<PendingResult> {
        let inputs = &self.vocabulary.inputs;
        let operands = self.fresh.take(key, inputs)?;
        let timestamp = operands.iter().map(|operand| operand.timestamp).max()?;
        // A job has given this result, or a later one.
        if self.pending.last_given(key) >= Some(timestamp) {
            context.mark(key, Window::at(timestamp), Timestamp::MIN);
            return None;
        }
        let samples = fresh::variables(inputs).zip(operands).map(|((nth, variable), present)| {
            let kept = || self.histories.at(key.under(variable.group_by), nth, present.timestamp)?.previous;
            (
                variable.name.clone(),
                Sample { present, previous: self.vocabulary.looks_back(nth).then(kept).flatten() },
            )
        });
        Some(PendingResult { timestamp, due, samples: samples.collect(), is_requested: false })
    }

    /// Queues the result, if any, that a value at `timestamp` brings about. That value came `delay` after its timestamp.
    fn queue(&mut self, key: &Key, timestamp: Timestamp, delay: i64, context: &mut Context<'_>) {
        let slowest = longest_delay(self.held().map(|(_, variable)| variable));
        let due = context.out.now + (slowest - delay).max(0) + WAIT_MILLIS;
        let result = match self.pending.last_given(key).filter(|last| *last >= timestamp) {
            _ if !self.holds_all() => self.take_fresh(key, due, context),
            Some(_) if !self.repeats_results => return self.request_lapse(key, timestamp, context),
            last => Some(PendingResult::of_last_values(last.unwrap_or(timestamp), due)),
        };
        if let Some(result) = result {
            // In a backlog the key's own timestamps show that the wait is over, long before receive time does.
            let released = result.timestamp - slowest - WAIT_MILLIS;
            self.pending.add(key, result, Some(released));
        } else if self.has_lasting && self.repeats_results {
            self.repeat_change(key, timestamp, delay, context.out.now);
        }
    }

    /// Whether any input is held.
    pub(crate) fn holds_any(&self) -> bool {
        self.held().next().is_some()
    }

    /// Whether every input is held, so that a key has values at any time.
    pub(crate) fn holds_all(&self) -> bool {
        fresh::variables(&self.vocabulary.inputs).next().is_none()
    }

    /// Whether no value that a pending result takes can still be on its way.
    fn is_complete(&self, key: &Key, result: &PendingResult, now: Timestamp) -> bool {
        let has_all_changes = result.timestamp < now || result.timestamp == now && !self.is_amid_changes;
        self.variables().iter().enumerate().all(|(nth, variable)| {
            !variable.is_held() && !result.samples.is_empty()
                || variable.reads_a_schedule() && has_all_changes
                || self.histories.newest(key.under(variable.group_by), nth) >= Some(result.timestamp)
        })
    }

    pub(crate) fn next(&mut self, context: &mut Context<'_>) -> Option<Outcome> {
        while let Some(key) = self.touched.front().cloned() {
            let first = self.pending.first(&key);
            let is_complete = first.is_some_and(|first| self.is_complete(&key, first, context.out.now));
            let has_held = self.holds_any();
            let result = self.pending.pop(&key, is_complete, context.timers);
            let result = result
                .or_else(|| if has_held { None } else { self.take_fresh(&key, context.out.now, context) });
            match result.map(|result| self.complete(key, result, context)) {
                Some(None) => {}
                Some(outcome) => return outcome,
                None => drop(self.touched.pop_front()),
            }
        }
        None
    }

    /// False for a timer that is not its own.
    pub(crate) fn wake(&mut self, Timer { key, window, .. }: &Timer, context: &mut Context<'_>) -> bool {
        self.is_amid_changes = false;
        match *window {
            lasting::START_TIMER => self.restate(context),
            pending::TIMER => {
                self.pending.wake(key, context);
                self.touched.push_back(key.clone());
            }
            missing::TIMER => {
                self.missing.wake(key);
                let inputs = &self.vocabulary.inputs;
                let any = inputs.variables.iter().enumerate().filter_map(|(nth, variable)| {
                    let fresh = self.fresh.latest(key, variable).map(|operand| operand.timestamp);
                    fresh.or_else(|| self.histories.newest(key.under(variable.group_by), nth))
                });
                if let Some(time) = any.max().filter(|_| !self.fresh.has_had_result(key)) {
                    self.missing.report(key, time, &self.fresh.lacking(key, inputs, time), &mut context.out);
                }
            }
            _ => return false,
        }
        true
    }

    pub(crate) fn forget(&mut self, key: &Key, timers: &mut Timers) {
        self.fresh.forget(key);
        self.histories.forget(key);
        self.pending.forget(key, timers);
        self.missing.forget(key, timers);
        self.displaced.remove(key);
    }

    pub(crate) fn rewind(&mut self, now: Timestamp) {
        self.fresh.rewind(now);
        self.histories.rewind(now);
        self.pending.rewind(now);
        self.missing.rewind();
        self.displaced.remove_range(..);
        self.stated.remove(&());
    }

    pub(crate) fn resume(&mut self, timers: &mut Timers) {
        self.histories.resume();
        self.pending.resume(timers);
        self.missing.resume(timers);
        if self.vocabulary.inputs.are_lasting() {
            timers.insert(Timer { window: lasting::START_TIMER, ..Timer::at_start(Key::default()) });
        }
    }

    pub(crate) fn state(&mut self) -> Vec<&mut dyn Stored> {
        let others = [
            self.histories.state(),
            self.pending.state(),
            self.missing.state(),
            &mut self.displaced,
            &mut self.stated,
        ];
        self.fresh.state().into_iter().chain(others).collect()
    }
}

fn longest_delay<'a>(variables: impl Iterator<Item = &'a Variable>) -> i64 {
    variables.map(|variable| variable.delay.millis()).max().unwrap_or(0)
}
