//! Computes a new quantity from a key's joined inputs.

use swale_crds::Stage;
use swale_crds::formula::Parameters;
use swale_events::{Measurement, Name, Reason, Timestamp};
use swale_expressions::Compiled;

use crate::Event;
use crate::controller::REPEATED;
use crate::join::{Join, Joined, Outcome};
use crate::key::Key;
use crate::kinds::Start;
use crate::output::{Outbox, Port};
use crate::readings;
use crate::settle::Settles;
use crate::state::Stored;
use crate::task::{Arrival, Context, Drive, Driver, Incoming, Logic, Timer, Timers};

pub(crate) struct Formula {
    name: Name,
    unit: Option<Name>,
    expression: Compiled<f64>,
    is_lasting: bool,
    join: Join,
}

impl Formula {
    pub(crate) fn new(Parameters { flow, unit, inputs, expression, filter }: &Parameters) -> Self {
        Self {
            name: flow.quantity.as_str().into(),
            unit: unit.as_ref().map(Name::from),
            expression: inputs.names().number(expression).expect("the plan has compiled it"),
            is_lasting: flow.is_lasting,
            join: Join::new(inputs, inputs.terms_in([expression]), (flow.group_by, filter), false),
        }
    }

    fn compute(&mut self, context: &mut Context<'_>) {
        while let Some(outcome) = self.join.next(context) {
            let out = &mut context.out;
            let result = match outcome {
                Outcome::Joined(joined) => {
                    self.join.request(&joined, None, out.now);
                    self.evaluate(&joined, out)
                }
                Outcome::Lapsed { key, void_at } => {
                    void_at.map(|time| readings::void(&self.name, &key, time, out.now))
                }
            };
            if let Some(result) = result {
                let group = result.node_group_id.clone();
                out.emit_keyed(Port::Main, group, Event::from_result(result, &out.sender.origin, None));
            }
        }
    }

    fn evaluate(&self, joined: &Joined, out: &mut Outbox<'_>) -> Option<Measurement> {
        if joined.is_requested {
            return None;
        }
        let value = if joined.has_void_input() { f64::NAN } else { (self.expression)(joined) };
        if !value.is_finite() {
            joined.reject(Reason::NotFinite, &format!("the expression gives {value}"), out);
            // Readers of results that are always in force must be told, or they would keep the last for ever.
            return self
                .is_lasting
                .then(|| readings::void(&self.name, &joined.key, joined.timestamp, out.now));
        }
        let is_repeated = joined.last_heard() < joined.timestamp;
        Some(Measurement {
            unit: self.unit.clone(),
            revision: Some(0),
            extra_data: is_repeated.then(|| [(REPEATED.into(), true.into())].into_iter().collect()),
            incomplete_before: out.sender.incomplete.at(joined.timestamp),
            ..joined.measurement(&self.name, value, out.now)
        })
    }
}

impl Start for Parameters {
    fn start(&self, stage: &Stage, partitions: usize) -> Box<dyn Drive> {
        Driver::boxed(Formula::new(self), stage, partitions)
    }
}

impl Logic for Formula {
    type Input = Measurement;
    const QUOTES_INPUT: bool = false;

    fn select<'a>(
        &self,
        input: usize,
        reading: &'a Measurement,
        _: Timestamp,
    ) -> Result<Option<Arrival>, &'a str> {
        Ok(self.join.select(input, reading))
    }

    fn receive(&mut self, reading: &Measurement, incoming: Incoming<'_>, context: &mut Context<'_>) {
        self.join.receive(reading, incoming.input, context);
        self.compute(context);
    }

    fn settles(&mut self) -> Option<&mut dyn Settles> {
        Some(&mut self.join)
    }

    fn wake(&mut self, timer: &Timer, context: &mut Context<'_>) {
        self.join.wake(timer, context);
        self.compute(context);
    }

    fn forget(&mut self, key: &Key, timers: &mut Timers) {
        self.join.forget(key, timers);
    }

    fn rewind(&mut self, context: &mut Context<'_>) {
        self.join.rewind(context.out.now);
    }

    fn state(&mut self) -> Vec<&mut dyn Stored> {
        self.join.state()
    }

    fn resume(&mut self, timers: &mut Timers) {
        self.join.resume(timers);
    }
}
