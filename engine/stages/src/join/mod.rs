//! Joins the inputs of a Formula, or of a Threshold's condition. docs/kinds/formula.md has the rule.
//!
//! The `fresh` inputs, which have no `hold`, decide when a key gets a result. That result is `pending` until the held
//! inputs' `histories` can say what was in force at its timestamp. It is then `joined`, or an input is `missing`.
//! `settling` tells when a value has come too late for a result that it should have had a part in.

mod fresh;
mod histories;
mod joined;
mod missing;
mod pending;
mod settling;

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;

use swale_crds::inputs::{Inputs, Term, Variable};
use swale_crds::{Filter, GroupBy, Selection};
use swale_events::{Measurement, Reason, Timestamp, Window};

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
    fresh: Fresh,
    histories: Histories,
    pending: Pending,
    missing: Missing,
    /// For each key, the latest value that has replaced one before a result had used that.
    displaced: Table<Key, Turn>,
    /// The keys that may have results to give.
    touched: VecDeque<Key>,
}

pub(crate) enum Outcome {
    Joined(Joined),
    /// A held input of this key was not in force.
    Lapsed(Key),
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
            fresh: Fresh::new(),
            histories: Histories::new(&inputs.variables, span),
            pending: Pending::new(),
            missing: Missing::new(),
            displaced: Table::new(Tag::Displaced),
            touched: VecDeque::new(),
        }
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
        let mut variables = self.vocabulary.inputs.variables.iter();
        readings::arrival_with_corrections(reading)
            .filter(|_| variables.any(|variable| self.is_value_of(variable, input, reading)))
    }

    pub(crate) fn receive(&mut self, reading: &Measurement, input: usize, context: &mut Context<'_>) {
        let vocabulary = self.vocabulary.clone();
        let (inputs, node) = (&vocabulary.inputs, Key::of(reading));
        let operand = Operand { value: reading.value, timestamp: reading.timestamp, window: reading.window };
        // The coarsest key that has taken the value covers the others.
        let (mut coarsest, mut delay) = (None::<Key>, 0);
        for (nth, variable) in inputs.variables.iter().enumerate() {
            if !self.is_value_of(variable, input, reading) {
                continue;
            }
            let owner = node.under(variable.group_by);
            if reading.is_correction() {
                self.correct(&owner, nth, (operand, reading.quality.is_good()), context);
            } else if self.take(&owner, nth, operand, context) {
                (coarsest, delay) = (coarsest.into_iter().chain([owner]).min(), variable.delay.millis());
            }
        }
        let Some(owner) = coarsest else { return };
        self.touched = self.keys_within(&owner).cloned().collect();
        if self.holds_any() {
            for key in &self.touched.clone() {
                self.schedule(key, operand.timestamp, delay, context);
            }
        }
    }

    /// The stage's keys that a value of `owner` serves.
    fn keys_within<'a>(&'a self, owner: &'a Key) -> impl Iterator<Item = &'a Key> {
        self.fresh.keys_within(owner).filter(|key| {
            key.grouping() == self.group_by && self.selection.has(key.group.as_deref(), key.node.as_deref())
        })
    }

    /// Keeps a value of the `nth` variable, unless it is late.
    fn take(&mut self, owner: &Key, nth: usize, operand: Operand, context: &mut Context<'_>) -> bool {
        let vocabulary = self.vocabulary.clone();
        let (inputs, variable) = (&vocabulary.inputs, &vocabulary.inputs.variables[nth]);
        let clock = context.observe(owner, operand.timestamp);
        let is_key = owner.grouping() == self.group_by;
        if is_key && self.fresh.add_key(owner) && fresh::variables(inputs).next().is_some() {
            let wait = inputs.tolerance.millis() + longest_delay(inputs.variables.iter()) + WAIT_MILLIS;
            self.missing.await_first(owner, context.out.now + wait, context.timers);
        }
        if operand.timestamp < clock.newest || !vocabulary.is_plain {
            self.mark_if_late(owner, nth, operand, context);
        }
        if variable.hold.is_none() {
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
        if variable.hold.is_some() || vocabulary.looks_back(nth) {
            self.histories.insert(owner, nth, operand, variable.hold.is_some());
        }
        true
    }

    fn held(&self) -> impl Iterator<Item = (usize, &Variable)> {
        self.vocabulary.inputs.variables.iter().enumerate().filter(|(_, variable)| variable.hold.is_some())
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
    fn schedule(&mut self, key: &Key, timestamp: Timestamp, delay: i64, context: &mut Context<'_>) {
        let slowest = longest_delay(self.held().map(|(_, variable)| variable));
        let due = context.out.now + (slowest - delay).max(0) + WAIT_MILLIS;
        let result = match self.pending.last_given(key).filter(|last| *last >= timestamp) {
            _ if !self.holds_all() => self.take_fresh(key, due, context),
            Some(_) if !self.repeats_results => return,
            last => {
                let (timestamp, samples) = (last.unwrap_or(timestamp), Default::default());
                Some(PendingResult { timestamp, due, samples, is_requested: false })
            }
        };
        if let Some(result) = result {
            // In a backlog the key's own timestamps show that the wait is over, long before receive time does.
            let released = result.timestamp - slowest - WAIT_MILLIS;
            self.pending.add(key, result, Some(released));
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

    /// Asks for one more result of `joined`'s key at `time`, in place of any that was asked for before.
    pub(crate) fn request(&mut self, joined: &Joined, time: Option<Timestamp>, now: Timestamp) {
        self.pending.cancel_request(&joined.key);
        if let Some(timestamp) = time {
            let (due, samples) = (now + (timestamp - joined.timestamp), Default::default());
            self.pending.add(
                &joined.key,
                PendingResult { timestamp, due, samples, is_requested: true },
                None,
            );
        }
    }

    pub(crate) fn next(&mut self, context: &mut Context<'_>) -> Option<Outcome> {
        while let Some(key) = self.touched.front().cloned() {
            let held =
                self.vocabulary.inputs.variables.iter().enumerate().filter(|(_, one)| one.hold.is_some());
            let newest = held.map(|(nth, variable)| self.histories.newest(key.under(variable.group_by), nth));
            let (has_held, is_complete) =
                (newest.clone().next().is_some(), |time| newest.clone().all(|newest| newest >= Some(time)));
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

    /// Adds the held values. A key's first value gives nothing to an expression that needs the one before.
    fn complete(&mut self, key: Key, result: PendingResult, context: &mut Context<'_>) -> Option<Outcome> {
        let (vocabulary, timestamp) = (self.vocabulary.clone(), result.timestamp);
        let (mut samples, mut lacks, mut is_cut_off) = (Vec::new(), Vec::new(), false);
        for (nth, variable) in vocabulary.inputs.variables.iter().enumerate() {
            let Some(hold) = variable.hold else {
                // An edit may have added the variable since.
                samples.push(*result.samples.get(&variable.name)?);
                continue;
            };
            let owner = key.under(variable.group_by);
            let sample = self.histories.at(owner.clone(), nth, timestamp);
            if sample.is_none_or(|sample| sample.previous.is_none() && vocabulary.looks_back(nth)) {
                is_cut_off |= self.histories.newest(owner.clone(), nth) > Some(timestamp);
            }
            match sample {
                Some(sample) if timestamp - sample.present.timestamp <= hold.millis() => samples.push(sample),
                Some(sample) => lacks.push((variable, Some(sample.present.timestamp))),
                None => lacks.push((variable, self.histories.newest(owner, nth))),
            }
        }
        // The log has the held values that lie further back than the histories reach.
        if is_cut_off {
            context.mark(&key, Window::at(timestamp), Timestamp::MIN);
        }
        let out = &mut context.out;
        if !lacks.is_empty() {
            self.missing.report(&key, timestamp, &lacks, out);
            return Some(Outcome::Lapsed(key));
        }
        if samples
            .iter()
            .enumerate()
            .any(|(nth, sample)| sample.previous.is_none() && vocabulary.looks_back(nth))
        {
            return None;
        }
        let deciding = vocabulary.inputs.variables.iter().zip(&samples).filter(|(variable, sample)| {
            sample.present.timestamp == timestamp && (variable.hold.is_none() || result.samples.is_empty())
        });
        let window = deciding.map(|(_, sample)| sample.present.window).next_back().flatten();
        let (is_requested, has_compared_nan) = (result.is_requested, Cell::new(false));
        let joined = Joined { key, timestamp, window, is_requested, samples, vocabulary, has_compared_nan };
        let Some(name) = joined.missing_constant() else { return Some(Outcome::Joined(joined)) };
        let message = format!(
            "the constant {name} has no value for `{}` and none for `*`, so there is no result",
            joined.key.path()
        );
        joined.reject(Reason::ConstantMissing, &message, out);
        None
    }

    /// False for a timer that is not its own.
    pub(crate) fn wake(&mut self, Timer { key, window, .. }: &Timer, context: &mut Context<'_>) -> bool {
        match *window {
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
    }

    pub(crate) fn resume(&mut self, timers: &mut Timers) {
        self.histories.resume();
        self.pending.resume(timers);
        self.missing.resume(timers);
    }

    pub(crate) fn state(&mut self) -> Vec<&mut dyn Stored> {
        let others =
            [self.histories.state(), self.pending.state(), self.missing.state(), &mut self.displaced];
        self.fresh.state().into_iter().chain(others).collect()
    }
}

fn longest_delay<'a>(variables: impl Iterator<Item = &'a Variable>) -> i64 {
    variables.map(|variable| variable.delay.millis()).max().unwrap_or(0)
}
