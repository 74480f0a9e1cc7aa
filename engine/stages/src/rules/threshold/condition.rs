//! A Threshold with a `condition`.

use swale_crds::threshold;
use swale_events::{Name, Reason, Timestamp};
use swale_expressions::Compiled;

use super::watches::{Side, Verdict, Watches};
use crate::Event;
use crate::join::Joined;
use crate::key::Key;
use crate::output::{Outbox, Port};
use crate::rules::alerts::{Seen, rounded};

/// Stands for a very high value, in finding out whether the condition is about high values or low ones.
const FAR: f64 = 1e12;

pub(super) struct Condition {
    pub(super) given: threshold::Condition,
    name: Name,
    fires: Compiled<bool>,
    resolves: Option<Compiled<bool>>,
}

struct Evaluated<'a> {
    condition: &'a Condition,
    joined: &'a Joined,
    unit: Option<&'a Name>,
    fires: bool,
    resolves: bool,
}

impl Condition {
    pub(super) fn new(given: &threshold::Condition, name: &str) -> Self {
        let compile =
            |source: &String| given.inputs.names().condition(source).expect("the plan has compiled it");
        let (fires, resolves) = (compile(&given.fires_when), given.resolves_when.as_ref().map(compile));
        Self { given: given.clone(), name: name.into(), fires, resolves }
    }

    /// Gives the timestamp at which the key would fire, if the condition went on holding.
    pub(super) fn judge(
        &self,
        joined: &Joined,
        unit: Option<&Name>,
        watches: &mut Watches,
        out: &mut Outbox<'_>,
    ) -> Option<Timestamp> {
        let fires = (self.fires)(joined);
        let resolves = !fires && self.resolves.as_ref().is_none_or(|resolves| resolves(joined));
        if joined.has_compared_nan() || joined.has_void_input() {
            joined.reject(Reason::NotFinite, "the condition compares something that is not a number", out);
            watches.lose_value(&joined.key, out);
            return None;
        }
        let fires_at =
            watches.judge(&joined.key, &Evaluated { condition: self, joined, unit, fires, resolves }, out);
        if !joined.is_requested {
            let mut outcome = joined.measurement(&self.name, fires.into(), out.now);
            outcome.timestamp = joined.last_heard();
            let outcome = Event::from_result(outcome, &out.sender.origin, None);
            out.emit(Port::Second, joined.key.group.as_deref(), outcome);
        }
        fires_at
    }

    /// Tells the Actuators behind the rule that it can't judge a key at a Schedule's change, so that none keeps to the last verdict.
    pub(super) fn give_up(&self, key: &Key, time: Timestamp, out: &mut Outbox<'_>) {
        out.emit_void(Port::Second, &self.name, key, time);
    }
}

impl Verdict for Evaluated<'_> {
    fn beyond(&self) -> Option<Side> {
        let Condition { given, fires, .. } = self.condition;
        self.fires.then(|| {
            match [FAR, -FAR].map(|value| fires(&self.joined.with_value(given.subject, value))) {
                [true, false] => Side::Above,
                [false, true] => Side::Below,
                _ => Side::Either,
            }
        })
    }

    fn keeps_firing(&self, _: Side) -> bool {
        !self.resolves
    }

    fn value(&self) -> f64 {
        self.joined.value(self.condition.given.subject)
    }

    fn seen(&self) -> Seen {
        let (name, timestamp) = (self.condition.name.clone(), self.joined.timestamp);
        Seen { name, value: self.value(), unit: self.unit.cloned(), timestamp }
    }

    fn words(&self, side: Option<Side>) -> String {
        let values: Vec<_> =
            self.joined.values().map(|(name, value)| format!("{name} is {}", rounded(value))).collect();
        let verb = if side.is_some() { "holds" } else { "no longer holds" };
        format!("{}, so `{}` {verb}", values.join(", "), self.condition.given.in_short())
    }
}
