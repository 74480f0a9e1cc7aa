//! The results that no reading brings about: at a Schedule's change, where an input falls back on its `otherwise`, and
//! at the start of a stage whose results are always in force.

use swale_crds::inputs::Variable;
use swale_events::Timestamp;

use super::histories::Operand;
use super::pending::PendingResult;
use super::{Join, Joined, WAIT_MILLIS, longest_delay};
use crate::key::Key;
use crate::task::{Context, Timer};

pub(super) const START_TIMER: i64 = 4;
/// A value that was on its way at a change has that change judged again, if it is no older than this, beyond its delay.
const MAX_TRANSIT_MILLIS: i64 = 60_000;

impl Join {
    /// The first timestamp at which the `nth` variable's value of `time` is no longer in force, if no other follows it.
    pub(super) fn end_of(&self, owner: &Key, nth: usize, time: Timestamp) -> Timestamp {
        match &self.variables()[nth] {
            Variable { is_lasting: true, .. } => Timestamp::MAX,
            Variable { hold: Some(hold), otherwise: Some(_), .. } => time + hold.millis(),
            Variable { hold: Some(hold), .. } => time + hold.millis() + 1,
            Variable { hold: None, .. } => self.histories.silent_from(owner, nth, time),
        }
    }

    /// Queues the result of a change at `timestamp`, which takes the last value of every other input.
    pub(super) fn queue_change(&mut self, key: &Key, timestamp: Timestamp, context: &Context<'_>) {
        let last = self.pending.last_given(key).filter(|last| *last >= timestamp);
        if last.is_some() && !self.repeats_results {
            return;
        }
        // A result that can't be given again must wait for the windows that end by then.
        let for_windows = if self.repeats_results { 0 } else { longest_delay(self.variables().iter()) };
        // What is computed from a Schedule changes a moment after it.
        let has_derived = self.variables().iter().any(|one| one.is_lasting && !one.reads_a_schedule());
        let for_others = if has_derived { WAIT_MILLIS } else { 1 };
        let due = context.out.now.max(timestamp) + for_windows + for_others;
        self.pending.add(key, PendingResult::of_last_values(last.unwrap_or(timestamp), due), None);
    }

    /// After an edit the whole past of a new input comes at once. Its keys get one result, of the last value.
    pub(super) fn take_past_change(
        &mut self,
        owner: &Key,
        nth: usize,
        operand: Operand,
        context: &mut Context<'_>,
    ) {
        context.observe_past(owner, operand.timestamp);
        if owner.grouping() == self.group_by {
            self.fresh.add_key(owner);
        }
        self.keep(owner, nth, operand);
        self.queue_present(Vec::from_iter(self.keys_within(owner).cloned()), context);
    }

    /// Queues a result of the last values for each of the `keys`.
    fn queue_present(&mut self, keys: Vec<Key>, context: &mut Context<'_>) {
        let now = context.out.now;
        for key in keys {
            let timestamp = self.pending.last_given(&key).map_or(now, |last| now.max(last + 1));
            self.pending.add(&key, PendingResult::of_last_values(timestamp, now + WAIT_MILLIS), None);
            self.pending.set_timer(&key, context.timers);
        }
    }

    /// For a value from just before the key's last result, which a change may have brought about without it.
    pub(super) fn repeat_change(&mut self, key: &Key, timestamp: Timestamp, delay: i64, now: Timestamp) {
        let is_near = |last: &Timestamp| (0..=delay + MAX_TRANSIT_MILLIS).contains(&(*last - timestamp));
        if let Some(last) = self.pending.last_given(key).filter(is_near) {
            self.pending.add(key, PendingResult::of_last_values(last, now + 1), None);
        }
    }

    /// A key that is new has missed the results that the values of others would have brought it. If its own `first` value is
    /// from before those, that value is late.
    pub(super) fn note_missed_results(&mut self, key: &Key, first: &Variable, timestamp: Timestamp) {
        let missed = |(nth, variable): (usize, &Variable)| {
            if variable.is_held() {
                let brings_results = variable.is_lasting || self.holds_all();
                let newest = self.histories.newest(key.under(variable.group_by), nth);
                return newest.filter(|newest| brings_results && *newest > timestamp);
            }
            Some(self.fresh.latest(key, variable).filter(|_| first.otherwise.is_some())?.timestamp)
        };
        if let Some(last) = self.variables().iter().enumerate().filter_map(missed).max() {
            self.pending.note_given(key, last);
        }
    }

    /// Whether an input's fall to its `otherwise` is a result. With a fresh input, the next reading shows it.
    pub(super) fn gives_lapses(&self) -> bool {
        self.has_otherwise && self.holds_all()
    }

    /// The first time after `time` at which one of the key's inputs falls back on its `otherwise`.
    pub(super) fn next_lapse(&self, key: &Key, time: Timestamp) -> Option<Timestamp> {
        let fallible = self.variables().iter().enumerate().filter(|(_, one)| one.otherwise.is_some());
        let ends = fallible.filter_map(|(nth, variable)| {
            let owner = key.under(variable.group_by);
            let last = self.histories.at(owner.clone(), nth, time)?.present.timestamp;
            Some(self.end_of(&owner, nth, last))
        });
        ends.filter(|end| time < *end && *end < Timestamp::MAX).min()
    }

    /// Call it for each result. It asks for one more at the next lapse, or at a Threshold's `time` if that is earlier.
    pub(crate) fn request(&mut self, joined: &Joined, time: Option<Timestamp>, now: Timestamp) {
        if !self.holds_all() {
            return;
        }
        self.pending.cancel_request(&joined.key);
        let due = |timestamp: Timestamp| now + (timestamp - joined.timestamp);
        let lapse = self.has_otherwise.then(|| self.next_lapse(&joined.key, joined.timestamp)).flatten();
        // A lapse waits for the values of its own millisecond.
        let requests = [time.map(|time| (time, due(time))), lapse.map(|time| (time, due(time) + 1))];
        if let Some((timestamp, due)) = requests.into_iter().flatten().min() {
            self.pending.add(&joined.key, PendingResult::requested(timestamp, due), None);
        }
    }

    /// Asks for the next lapse after `time`, for a key whose values have changed without a result.
    pub(super) fn request_lapse(&mut self, key: &Key, time: Timestamp, context: &mut Context<'_>) {
        if !self.gives_lapses() {
            return;
        }
        let time = self.pending.last_given(key).map_or(time, |last| last.max(time));
        if let Some((lapse, clock)) = self.next_lapse(key, time).zip(context.leading_clock(key)) {
            let due = clock.reaches(lapse).max(context.out.now) + 1;
            self.pending.add(key, PendingResult::requested(lapse, due), None);
            self.pending.set_timer(key, context.timers);
        }
    }

    /// Gives every key a result if the stage is new or edited, since its inputs may not change for months.
    pub(super) fn restate(&mut self, context: &mut Context<'_>) {
        let (now, id) = (context.out.now, &context.out.sender.origin.microservice_id);
        let Some(start) = context.start().filter(|_| self.stated.get(&()) != Some(id)) else { return };
        if now < start {
            context.timers.insert(Timer { due: start, key: Key::default(), window: START_TIMER });
            return;
        }
        self.stated.insert(&(), id.clone());
        // Those that the edit has taken away too, whose readers must be told.
        self.queue_present(Vec::from_iter(self.fresh.keys_within(&Key::default()).cloned()), context);
    }
}
