//! A Threshold with `above` and `below`.

use serde::{Deserialize, Serialize};
use swale_crds::threshold::{Notify, Parameters, When};
use swale_events::{Bounds, Measurement, Timestamp, Window};

use super::watches::{Side, Verdict, Watches};
use crate::key::Key;
use crate::output::Outbox;
use crate::readings;
use crate::rules::alerts::Seen;
use crate::state::{Stored, Table, Tag};
use crate::task::{Context, Timer, Timers, reschedule_nth};

pub(super) const TIMER: i64 = 3;
pub(super) const EDIT_TIMER: i64 = 5;

pub(super) struct Limits {
    above: Option<f64>,
    below: Option<f64>,
    hysteresis: f64,
    when: When,
    deadlines: Table<Key, Deadline>,
    /// Behind a source that is always in force: each key's last value, and the microservice ID under which it was judged.
    last_values: Table<Key, (Seen, String)>,
    /// The topic that `last_values` are from, and the one that the rule reads now.
    followed: Table<(), String>,
    input: String,
}

/// With `hold`: a value that is beyond a limit, to be judged again when `for` is over.
#[derive(Serialize, Deserialize)]
struct Deadline {
    due: Timestamp,
    /// It has the timestamp at which `for` is over.
    seen: Seen,
    bounds: Option<Bounds>,
}

struct Compared<'a>(&'a Limits, &'a Measurement);

impl Compared<'_> {
    fn describe(&self) -> String {
        let Measurement {
            name, value, unit, timestamp, forecast_for: Some(time), bounds: Some(bounds), ..
        } = self.1
        else {
            return self.seen().describe();
        };
        let unit = unit.as_ref().map(|unit| format!(" {unit}")).unwrap_or_default();
        let ahead = swale_crds::Duration::from_millis(*time - *timestamp);
        // Digits that are far finer than the bounds are noise. Rounded outwards, a bound stays beyond its limit.
        let decimals = (1.5 - (bounds.upper - bounds.lower).log10()).clamp(0.0, 9.0) as usize;
        let scale = 10_f64.powi(decimals as i32);
        let (lower, upper) = ((bounds.lower * scale).floor() / scale, (bounds.upper * scale).ceil() / scale);
        format!(
            "{name} is forecast at {value:.decimals$}{unit} in {ahead} ({lower:.decimals$} to {upper:.decimals$})"
        )
    }

    /// The limit on one side, if the reading is beyond it, or not yet `margin` inside it.
    fn passed(&self, side: Side, margin: f64) -> Option<f64> {
        let Self(limits, Measurement { value, bounds, .. }) = self;
        let (lower, upper) = bounds.map_or((*value, *value), |bounds| (bounds.lower, bounds.upper));
        let (high, low) = match limits.when {
            When::Value => (*value, *value),
            When::Possibly => (upper, lower),
            When::Certainly => (lower, upper),
        };
        match side {
            Side::Above => limits.above.filter(|limit| high > limit - margin),
            Side::Below => limits.below.filter(|limit| low < limit + margin),
            Side::Either => None,
        }
    }
}

impl Verdict for Compared<'_> {
    fn beyond(&self) -> Option<Side> {
        [Side::Above, Side::Below].into_iter().find(|side| self.passed(*side, 0.0).is_some())
    }

    fn keeps_firing(&self, side: Side) -> bool {
        self.passed(side, self.0.hysteresis).is_some()
    }

    fn value(&self) -> f64 {
        self.1.value
    }

    fn seen(&self) -> Seen {
        Seen::of(self.1)
    }

    fn words(&self, side: Option<Side>) -> String {
        let (value, when) = (self.describe(), self.0.when.word());
        match side.and_then(|side| Some((side, self.passed(side, 0.0)?))) {
            Some((Side::Above, limit)) => format!("{value}, {when}above {limit}"),
            Some((_, limit)) => format!("{value}, {when}below {limit}"),
            None => format!("{value}, back within its limit"),
        }
    }
}

impl Limits {
    pub(super) fn new(&Parameters { above, below, hysteresis, when, .. }: &Parameters, input: &str) -> Self {
        Self {
            above,
            below,
            hysteresis,
            when,
            deadlines: Table::new(Tag::Deadlines),
            last_values: Table::new(Tag::LastResults),
            followed: Table::new(Tag::Followed),
            input: input.into(),
        }
    }

    pub(super) fn receive(
        &mut self,
        reading: &Measurement,
        watches: &mut Watches,
        context: &mut Context<'_>,
    ) {
        let (key, place) = (watches.alerts.key(reading), readings::place(reading));
        if reading.is_correction() {
            context.observe_past(&key, place);
            return self.mark(&key, reading, watches, context);
        }
        if watches.parameters.rule.flow.is_lasting && !self.keep(&key, reading, watches, context) {
            return;
        }
        let hold = watches.parameters.hold.map(|hold| hold.millis());
        let has_lapsed =
            hold.is_some_and(|hold| context.clock(&key).is_some_and(|clock| place - clock.newest > hold));
        if context.observe(&key, place).newest > place {
            return self.mark(&key, reading, watches, context);
        }
        // In a backlog, the reading's timestamp shows that `for` is over before receive time does.
        if let Some(deadline) =
            self.cancel(&key, context.timers).filter(|one| one.seen.timestamp <= reading.timestamp)
        {
            self.judge_again(&key, deadline, watches, &mut context.out);
        }
        if has_lapsed {
            watches.interrupt(&key);
        }
        let fires_at = watches.judge(&key, &Compared(self, reading), &mut context.out);
        if let Some(timestamp) =
            fires_at.filter(|time| hold.is_some_and(|hold| *time - reading.timestamp <= hold))
        {
            let (due, seen) =
                (context.out.now + (timestamp - reading.timestamp), Seen { timestamp, ..Seen::of(reading) });
            reschedule_nth(context.timers, (&key, TIMER), None, Some(due));
            self.deadlines.insert(&key, Deadline { due, seen, bounds: reading.bounds });
        }
    }

    pub(super) fn would_keep_firing(&self, value: &Measurement) -> bool {
        [Side::Above, Side::Below].into_iter().any(|side| Compared(self, value).keeps_firing(side))
    }

    /// Keeps a value that is in force until the next. Says whether to judge it now.
    fn keep(
        &mut self,
        key: &Key,
        value: &Measurement,
        watches: &mut Watches,
        context: &mut Context<'_>,
    ) -> bool {
        let (now, id) = (context.out.now, &context.out.sender.origin.microservice_id);
        // After an edit the whole past of a new source comes at once. Only its last value is to be judged.
        let is_past = value.received_at < now;
        if self.followed.is_empty() {
            self.followed.insert(&(), self.input.clone());
        }
        if value.quality.is_good() {
            let judged_by = if is_past { String::new() } else { id.clone() };
            self.last_values.insert(key, (Seen::of(value), judged_by));
        } else {
            self.forget(key, context.timers);
        }
        if is_past {
            reschedule_nth(context.timers, (key, EDIT_TIMER), None, Some(now + 1));
        } else if !value.quality.is_good() {
            watches.lose_value(key, &mut context.out);
        }
        !is_past && value.quality.is_good()
    }

    /// Has a late value or a correction judged in its place. One within the limits can only cut an episode short, and so
    /// means nothing to a key that has never been beyond them.
    fn mark(&self, key: &Key, value: &Measurement, watches: &Watches, context: &mut Context<'_>) {
        if Compared(self, value).beyond().is_some()
            || !value.quality.is_good()
            || watches.has_been_beyond(key)
        {
            context.mark(key, Window::at(value.timestamp), Timestamp::MIN);
        }
    }

    pub(super) fn wake(&mut self, key: &Key, watches: &mut Watches, context: &mut Context<'_>) {
        // A recording says nothing of the time after its end.
        if let Some(deadline) = self.deadlines.remove(key).filter(|_| context.out.now <= context.end) {
            self.judge_again(key, deadline, watches, &mut context.out);
        }
    }

    /// Holds the value that is in force to the limits of an edit, since the next may be months away.
    pub(super) fn judge_if_edited(
        &mut self,
        timer: &Timer,
        watches: &mut Watches,
        context: &mut Context<'_>,
    ) {
        let (key, now, id) = (&timer.key, context.out.now, &context.out.sender.origin.microservice_id);
        // The past of a new source comes first.
        if timer.due == Timestamp::MIN {
            return reschedule_nth(context.timers, (key, EDIT_TIMER), None, Some(now + 1));
        }
        let seen = match self.last_values.get(key) {
            None if watches.parameters.condition.is_none() => {
                return watches.lose_value(key, &mut context.out);
            }
            Some((seen, judged_by)) if judged_by != id => seen.clone(),
            _ => return,
        };
        self.last_values.remove(key);
        let Parameters { rule, condition, notify, .. } = &watches.parameters;
        if rule.flow.is_lasting
            && condition.is_none()
            && *notify == Notify::OnChange
            && watches.alerts.watches(key)
        {
            let Seen { name, value, unit, .. } = seen;
            let (node_group_id, node_id) = (key.group.clone(), key.node.clone());
            let held = Measurement {
                name,
                value,
                unit,
                node_group_id,
                node_id,
                timestamp: now,
                received_at: now,
                ..Measurement::default()
            };
            self.receive(&held, watches, context);
        }
    }

    fn judge_again(
        &self,
        key: &Key,
        Deadline { seen, bounds, .. }: Deadline,
        watches: &mut Watches,
        out: &mut Outbox<'_>,
    ) {
        let Seen { name, value, unit, timestamp } = seen;
        if watches.parameters.hold.is_some() && watches.alerts.watches(key) {
            let held = Measurement { name, value, unit, timestamp, bounds, ..Measurement::default() };
            watches.judge(key, &Compared(self, &held), out);
        }
    }

    fn cancel(&mut self, key: &Key, timers: &mut Timers) -> Option<Deadline> {
        self.deadlines
            .remove(key)
            .inspect(|deadline| reschedule_nth(timers, (key, TIMER), Some(deadline.due), None))
    }

    pub(super) fn forget(&mut self, key: &Key, timers: &mut Timers) {
        self.cancel(key, timers);
        self.last_values.remove(key);
    }

    pub(super) fn rewind(&mut self, now: Timestamp, lasting: i64) {
        self.deadlines.edit_all(|deadline| {
            (deadline.due, deadline.seen.timestamp) =
                (deadline.due.min(now + lasting), deadline.seen.timestamp.min(now + lasting))
        });
    }

    pub(super) fn resume(&mut self, watches: &Watches, timers: &mut Timers) {
        if self.followed.get(&()).is_some_and(|topic| *topic != self.input) {
            self.followed.remove(&());
            self.last_values.remove_range(..);
        }
        let firing = if watches.parameters.rule.flow.is_lasting { watches.firing() } else { Vec::new() };
        self.last_values
            .keys()
            .chain(&firing)
            .for_each(|key| reschedule_nth(timers, (key, EDIT_TIMER), None, Some(Timestamp::MIN)));
        self.deadlines
            .iter()
            .for_each(|(key, deadline)| reschedule_nth(timers, (key, TIMER), None, Some(deadline.due)));
    }

    pub(super) fn state(&mut self) -> [&mut dyn Stored; 3] {
        [&mut self.deadlines, &mut self.last_values, &mut self.followed]
    }
}
