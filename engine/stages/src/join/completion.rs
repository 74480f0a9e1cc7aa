//! Gives a result that has waited long enough the values that are in force at its timestamp.

use std::cell::Cell;

use swale_events::{Reason, Timestamp, Window};

use super::histories::{Operand, Sample};
use super::pending::PendingResult;
use super::{Join, Joined, Outcome};
use crate::key::Key;
use crate::task::Context;

impl Join {
    /// A key's first value gives nothing to an expression that needs the one before.
    pub(super) fn complete(
        &mut self,
        key: Key,
        result: PendingResult,
        context: &mut Context<'_>,
    ) -> Option<Outcome> {
        let (vocabulary, timestamp) = (self.vocabulary.clone(), result.timestamp);
        if vocabulary.inputs.are_lasting() && !self.has_key(&key) {
            self.forget(&key, context.timers);
            return Some(Outcome::Lapsed { key, void_at: Some(timestamp) });
        }
        let takes_last_values = self.has_lasting && result.samples.is_empty();
        let (mut samples, mut lacks) = (Vec::new(), Vec::new());
        let (mut is_cut_off, mut is_lapse) = (false, false);
        // If a Schedule changes at this timestamp, when it did so before; and since when an input has been lacking.
        let (mut changed_before, mut lacking_since) = (None, Timestamp::MAX);
        for (nth, variable) in vocabulary.inputs.variables.iter().enumerate() {
            if !variable.is_held() && !takes_last_values {
                // An edit may have added the variable since.
                samples.push(*result.samples.get(&variable.name)?);
                continue;
            }
            let owner = key.under(variable.group_by);
            let last = self.histories.at(owner.clone(), nth, timestamp);
            if last.is_none_or(|sample| sample.previous.is_none() && vocabulary.looks_back(nth)) {
                is_cut_off |= self.histories.newest(owner.clone(), nth) > Some(timestamp);
            }
            let end = last.map(|sample| self.end_of(&owner, nth, sample.present.timestamp));
            let is_void = last.is_some_and(|sample| sample.present.value.is_nan());
            let end = end.filter(|_| !is_void || variable.otherwise.is_none());
            if let Some(change) = last.filter(|one| variable.is_lasting && one.present.timestamp == timestamp)
            {
                let before = change.previous.map_or(Timestamp::MIN, |previous| previous.timestamp);
                changed_before = changed_before.max(Some(before));
            }
            match (last, variable.otherwise) {
                // An edit has taken the key's group out of the Schedule.
                (Some(sample), None) if is_void && variable.reads_a_schedule() => {
                    lacking_since = lacking_since.min(sample.present.timestamp);
                    lacks.push((variable, None));
                }
                (Some(sample), _) if Some(timestamp) < end => samples.push(sample),
                (_, Some(value)) => {
                    is_lapse |= end == Some(timestamp);
                    let present = Operand { value, timestamp: end.unwrap_or(timestamp - 1), window: None };
                    let previous = last.map_or(present, |sample| sample.present);
                    samples.push(Sample { present, previous: Some(previous) });
                }
                (last, None) => {
                    lacking_since = lacking_since.min(end.unwrap_or(Timestamp::MIN));
                    let latest = last.map(|sample| sample.present.timestamp);
                    lacks.push((variable, latest.or_else(|| self.histories.newest(owner, nth))));
                }
            }
        }
        // The log has the held values that lie further back than the histories reach.
        if is_cut_off {
            context.mark(&key, Window::at(timestamp), Timestamp::MIN);
        }
        let out = &mut context.out;
        if !lacks.is_empty() {
            // A health alert tells of a silent node. A notice at each change of a Schedule would add nothing.
            if lacks.iter().all(|(variable, _)| variable.is_held()) {
                self.missing.report(&key, timestamp, &lacks, out);
            }
            // After the first such change, the key's readers know that it has no value.
            let is_first_change = changed_before.is_some_and(|before| before < lacking_since);
            let is_void = is_first_change || vocabulary.inputs.are_lasting();
            return Some(Outcome::Lapsed { key, void_at: is_void.then_some(timestamp) });
        }
        let lacks_previous =
            |(nth, sample): (usize, &Sample)| sample.previous.is_none() && vocabulary.looks_back(nth);
        if samples.iter().enumerate().any(lacks_previous) {
            return None;
        }
        let deciding = vocabulary.inputs.variables.iter().zip(&samples).filter(|(variable, sample)| {
            sample.present.timestamp == timestamp && (!variable.is_held() || result.samples.is_empty())
        });
        let window = deciding.map(|(_, sample)| sample.present.window).next_back().flatten();
        let (is_requested, has_compared_nan) = (result.is_requested && !is_lapse, Cell::new(false));
        let joined = Joined { key, timestamp, window, is_requested, samples, vocabulary, has_compared_nan };
        let Some(name) = joined.missing_constant() else { return Some(Outcome::Joined(joined)) };
        let message = format!(
            "the constant {name} has no value for `{}` and none for `*`, so there is no result",
            joined.key.path()
        );
        joined.reject(Reason::ConstantMissing, &message, out);
        None
    }
}
