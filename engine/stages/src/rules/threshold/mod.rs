//! Threshold: `limits` or a `condition` judge each value, and `watches` turns their verdicts into alerts.
//!
//! An edit may change one form into the other, so the stage has the state of both.

mod condition;
mod limits;
mod settling;
mod watches;

use swale_crds::Stage;
use swale_crds::threshold::{Notify, Parameters};
use swale_events::{Measurement, Name, Timestamp};

use self::condition::Condition;
use self::limits::Limits;
use self::watches::Watches;
use super::alerts::UNWATCHED;
use crate::join::{Join, Outcome};
use crate::key::Key;
use crate::readings;
use crate::settle::Settles;
use crate::state::{Stored, Table, Tag};
use crate::task::{Arrival, Context, Incoming, Logic, Timer, Timers};

pub(crate) struct Threshold {
    watches: Watches,
    limits: Limits,
    condition: Option<Condition>,
    join: Join,
    /// Of the input whose value a condition's alerts have.
    unit: Table<(), Option<Name>>,
}

impl Threshold {
    pub(crate) fn new(parameters: &Parameters, stage: &Stage) -> Self {
        let Parameters { rule, condition, notify, .. } = parameters;
        let (inputs, terms) =
            condition.as_ref().map(|given| (given.inputs.clone(), given.terms())).unwrap_or_default();
        Self {
            watches: Watches::new(parameters),
            limits: Limits::new(parameters, &stage.inputs[0].topic),
            condition: condition.as_ref().map(|given| Condition::new(given, &rule.flow.quantity)),
            // An input that reports only on change may have no further value to bring about its alert.
            join: Join::new(&inputs, terms, (rule.flow.group_by, &rule.filter), *notify == Notify::OnChange),
            unit: Table::new(Tag::Unit),
        }
    }

    fn judge_joined(&mut self, context: &mut Context<'_>) {
        while let Some(outcome) = self.join.next(context) {
            match (outcome, &self.condition) {
                (Outcome::Joined(joined), Some(condition)) if self.watches.alerts.watches(&joined.key) => {
                    if joined.follows_lapse() {
                        self.watches.interrupt(&joined.key);
                    }
                    let unit = self.unit.get(&()).and_then(Option::as_ref);
                    let fires_at = condition.judge(&joined, unit, &mut self.watches, &mut context.out);
                    self.join.request(&joined, fires_at, context.out.now);
                }
                (Outcome::Lapsed { key, void_at }, condition) => {
                    self.watches.interrupt(&key);
                    if let Some((condition, time)) = condition.as_ref().zip(void_at) {
                        self.watches.lose_value(&key, &mut context.out);
                        condition.give_up(&key, time, &mut context.out);
                    }
                }
                (Outcome::Joined(_), _) => {}
            }
        }
    }
}

impl Logic for Threshold {
    type Input = Measurement;
    const QUOTES_INPUT: bool = false;
    const HEEDS_DEPARTURES: bool = true;

    fn select<'a>(
        &self,
        input: usize,
        reading: &'a Measurement,
        _: Timestamp,
    ) -> Result<Option<Arrival>, &'a str> {
        Ok(match self.condition {
            Some(_) => self.join.select(input, reading),
            None => {
                let is_lasting = self.watches.parameters.rule.flow.is_lasting;
                let void = || readings::arrival_of_void(reading).filter(|_| is_lasting);
                let arrival = readings::arrival_with_corrections(reading).or_else(void);
                arrival.filter(|_| readings::is_selected(&self.watches.alerts.selection, reading))
            }
        })
    }

    fn receive(
        &mut self,
        reading: &Measurement,
        Incoming { input, .. }: Incoming<'_>,
        context: &mut Context<'_>,
    ) {
        let Some(Condition { given, .. }) = &self.condition else {
            return self.limits.receive(reading, &mut self.watches, context);
        };
        let is_subject = self.join.is_value_of(&given.inputs.variables[given.subject], input, reading);
        if is_subject && !reading.is_correction() && self.unit.get(&()) != Some(&reading.unit) {
            self.unit.insert(&(), reading.unit.clone());
        }
        self.join.receive(reading, input, context);
        self.judge_joined(context);
    }

    fn settles(&mut self) -> Option<&mut dyn Settles> {
        Some(self)
    }

    fn wake(&mut self, timer: &Timer, context: &mut Context<'_>) {
        if timer.window == limits::TIMER {
            self.limits.wake(&timer.key, &mut self.watches, context);
        } else if timer.window == limits::EDIT_TIMER {
            self.limits.judge_if_edited(timer, &mut self.watches, context);
        } else if self.join.wake(timer, context) {
            self.judge_joined(context);
        } else {
            self.watches.abandon(&timer.key, UNWATCHED, &mut context.out);
        }
    }

    fn forget(&mut self, key: &Key, timers: &mut Timers) {
        self.watches.forget(key);
        self.limits.forget(key, timers);
        self.join.forget(key, timers);
    }

    fn release(&mut self, context: &mut Context<'_>) {
        for key in self.watches.keys_where(|key| context.has_left(key)) {
            self.watches.abandon(&key, context.out.why_it_left(&key), &mut context.out);
            self.forget(&key, context.timers);
        }
    }

    fn rewind(&mut self, context: &mut Context<'_>) {
        self.watches.rewind(context.out.now);
        self.limits.rewind(context.out.now, self.watches.parameters.lasting.millis());
        self.join.rewind(context.out.now);
    }

    fn retire(&mut self, context: &mut Context<'_>) {
        self.watches.firing().iter().for_each(|key| self.watches.abandon(key, UNWATCHED, &mut context.out));
    }

    fn state(&mut self) -> Vec<&mut dyn Stored> {
        let own = self
            .watches
            .state()
            .into_iter()
            .chain(self.limits.state())
            .chain([&mut self.unit as &mut dyn Stored]);
        own.chain(self.join.state()).collect()
    }

    fn resume(&mut self, timers: &mut Timers) {
        timers.extend(self.watches.unwatched().iter().map(|key| Timer::of(key, Timestamp::MIN)));
        self.limits.resume(&self.watches, timers);
        self.join.resume(timers);
    }
}
