//! A Pattern with steps: holds each reading until earlier ones have had their grace, and then hands it to the matcher.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use swale_crds::Duration;
use swale_crds::pattern::{Step, in_order};
use swale_crds::rule::Rule;
use swale_events::{AlertState, Measurement, Reason, Timestamp, Window};

use super::alerts::{Alerts, Episode, Seen};
use super::matcher::{Matcher, Partial, Taken};
use super::silence::LastReading;
use crate::key::Key;
use crate::output::Outbox;
use crate::readings;
use crate::settle::{Outputs, Placed, Settles, Standing};
use crate::state::{Stored, Table, Tag};
use crate::task::{Arrival, Clock, Context, Incoming, Logic, Timer, Timers, reschedule};

const MAX_WAITING: usize = 100_000;

/// A key, a reading's place in time, its input, and a number that keeps the rest in their order of arrival.
type Place = (Key, Timestamp, usize, u64);

pub(crate) struct Sequence {
    alerts: Alerts,
    matcher: Matcher,
    words: String,
    within: i64,
    grace: i64,
    /// Of the steps. A partial match of other steps means nothing.
    digest: [u8; 8],
    memory: Memory,
    /// From when the resource had `silentFor`.
    leftovers: Table<Key, LastReading>,
}

pub(super) struct Memory {
    keys: Table<Key, Progress>,
    waiting: Table<Place, Taken>,
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    digest: [u8; 8],
    arrivals: u64,
    waiting: usize,
    episodes: u64,
    /// A reading that lies before this is late.
    settled: Option<Timestamp>,
    partials: Vec<Partial>,
    due: Option<Timestamp>,
}

impl Memory {
    pub(super) fn new() -> Self {
        Self { keys: Table::new(Tag::Matches), waiting: Table::new(Tag::Waiting) }
    }

    pub(super) fn state(&mut self) -> [&mut dyn Stored; 2] {
        [&mut self.keys, &mut self.waiting]
    }

    pub(super) fn clear(&mut self) {
        self.keys.remove_range(..);
        self.waiting.remove_range(..);
    }

    fn first_waiting(&self, key: &Key) -> Option<Place> {
        let (first, _) = self.waiting.range((key.clone(), Timestamp::MIN, 0, 0)..).next()?;
        (first.0 == *key).then(|| first.clone())
    }
}

impl Sequence {
    pub(crate) fn new(rule: &Rule, steps: &[Step], within: Duration, grace: Duration) -> Self {
        let hash = Sha256::digest(serde_json::json!([steps, within, rule.flow.group_by]).to_string());
        Self {
            alerts: Alerts::new(rule),
            matcher: Matcher::new(steps, within.millis()),
            words: format!("{}, within {within}", in_order(steps)),
            within: within.millis(),
            grace: grace.millis(),
            digest: std::array::from_fn(|at| hash[at]),
            memory: Memory::new(),
            leftovers: Table::new(Tag::Silences),
        }
    }

    /// Deals with all that lies a grace behind the key's clock, and sets its timer for what comes next.
    fn advance(&mut self, key: &Key, mut progress: Progress, clock: Clock, context: &mut Context<'_>) {
        let (until, out) = (clock.at(context.out.now) - self.grace, &mut context.out);
        while let Some(first) = self.memory.first_waiting(key).filter(|first| first.1 < until) {
            let (_, place, input, _) = first;
            let Some(reading) = self.memory.waiting.remove(&first) else { break };
            self.pass(key, &mut progress, place, out);
            let outcome = self.matcher.offer(&mut progress.partials, input, place, &reading);
            out.count(Reason::Forgotten, outcome.is_crowded.into());
            outcome
                .matched
                .inspect(|matched| self.report(key, &mut progress, matched, reading.seen.timestamp, out));
            (progress.settled, progress.waiting) = (Some(place), progress.waiting - 1);
        }
        // Nothing is known of the time after a recording's end.
        let known = if context.end < out.now { until.min(clock.at(context.end) + 1) } else { until };
        let deadline = |progress: &Progress| {
            progress.partials.iter().find(|one| self.matcher.only_waits(one)).map(|one| one.deadline)
        };
        // Silence ends no other partial match, so that an outage's backlog can still complete it.
        if deadline(&progress).is_some_and(|deadline| deadline < known) {
            self.pass(key, &mut progress, known, out);
        }
        let next = self.memory.first_waiting(key).map(|first| first.1).into_iter().chain(deadline(&progress));
        let due =
            next.filter(|place| *place >= until).min().map(|place| clock.reaches(place + self.grace + 1));
        reschedule(context.timers, key, std::mem::replace(&mut progress.due, due), due);
        self.memory.keys.insert(key, progress);
    }

    fn pass(&self, key: &Key, progress: &mut Progress, place: Timestamp, out: &mut Outbox<'_>) {
        if let Some(matched) = self.matcher.pass(&mut progress.partials, place) {
            progress.settled = Some(matched.deadline + 1);
            self.report(key, progress, &matched, matched.since + self.within, out);
        }
    }

    fn report(
        &self,
        key: &Key,
        progress: &mut Progress,
        matched: &Partial,
        timestamp: Timestamp,
        out: &mut Outbox<'_>,
    ) {
        let Some(last) = matched.taken.last() else { return };
        let episode = Episode::new(key, matched.since, &mut progress.episodes, out);
        self.alerts.send(
            key,
            (AlertState::Occurred, &episode),
            &Seen { timestamp, ..last.seen.clone() },
            &self.words,
            out,
        );
    }
}

impl Logic for Sequence {
    type Input = Measurement;
    const HEEDS_DEPARTURES: bool = true;

    fn select<'a>(
        &self,
        _: usize,
        reading: &'a Measurement,
        _: Timestamp,
    ) -> Result<Option<Arrival>, &'a str> {
        Ok(readings::select_with_corrections(&self.alerts.selection, reading))
    }

    fn receive(
        &mut self,
        reading: &Measurement,
        Incoming { input, event }: Incoming<'_>,
        context: &mut Context<'_>,
    ) {
        let (key, place) = (self.alerts.key(reading), readings::place(reading));
        if reading.is_correction() {
            return self.revise(&key, Window::at(place), context);
        }
        let clock = context.observe(&key, place);
        let mut progress =
            self.memory.keys.remove(&key).unwrap_or(Progress { digest: self.digest, ..Progress::default() });
        if Some(place) < progress.settled {
            context.mark(&key, Window::at(place), Timestamp::MIN);
        } else if progress.waiting >= MAX_WAITING {
            let message = format!("{MAX_WAITING} readings of this key await their grace; shorten it");
            context.out.reject(Reason::TooLarge, &message, key.group.as_deref(), event.json());
        } else {
            let taken = Taken { node: Key::of(reading), seen: Seen::of(reading) };
            self.memory.waiting.insert(&(key.clone(), place, input, progress.arrivals), taken);
            (progress.arrivals, progress.waiting) = (progress.arrivals + 1, progress.waiting + 1);
        }
        self.advance(&key, progress, clock, context);
    }

    fn settles(&mut self) -> Option<&mut dyn Settles> {
        Some(self)
    }

    fn wake(&mut self, Timer { key, .. }: &Timer, context: &mut Context<'_>) {
        if let Some(heard) = self.leftovers.remove(key) {
            heard.abandon(key, &self.alerts, &mut context.out);
        } else if let Some((progress, clock)) = self.memory.keys.remove(key).zip(context.clock(key)) {
            self.advance(key, progress, clock, context);
        }
    }

    fn forget(&mut self, key: &Key, timers: &mut Timers) {
        reschedule(timers, key, self.memory.keys.remove(key).and_then(|progress| progress.due), None);
        self.memory
            .waiting
            .remove_range((key.clone(), Timestamp::MIN, 0, 0)..(key.clone(), Timestamp::MAX, 0, 0));
    }

    /// A node that has left would complete each match that only waits for a step not to come.
    fn release(&mut self, context: &mut Context<'_>) {
        for key in self.memory.keys.keys_where(|key, _| context.has_left(key)) {
            self.forget(&key, context.timers);
        }
    }

    fn rewind(&mut self, context: &mut Context<'_>) {
        let now = Some(context.out.now);
        for key in
            self.memory.keys.keys_where(|key, progress| context.is_misdated(key) || progress.settled > now)
        {
            self.forget(&key, context.timers);
        }
        self.memory.keys.edit_all(|progress| progress.due = progress.due.min(now));
    }

    fn retire(&mut self, context: &mut Context<'_>) {
        self.leftovers.iter().for_each(|(key, heard)| heard.abandon(key, &self.alerts, &mut context.out));
    }

    fn state(&mut self) -> Vec<&mut dyn Stored> {
        self.memory.state().into_iter().chain([&mut self.leftovers as &mut dyn Stored]).collect()
    }

    fn resume(&mut self, timers: &mut Timers) {
        if self.memory.keys.values().any(|progress| progress.digest != self.digest) {
            self.memory.clear();
        }
        timers.extend(self.leftovers.keys().map(|key| Timer::of(key, Timestamp::MIN)));
        self.memory.keys.iter().for_each(|(key, progress)| reschedule(timers, key, None, progress.due));
    }
}

/// A partial match is not adopted, so the time up to its deadline is looked at again once it has passed.
impl Settles for Sequence {
    fn outputs(&self) -> Outputs {
        Outputs::Matches
    }

    fn place(&self, _: usize, value: &Measurement) -> Option<Placed> {
        let placed = || Placed { owner: self.alerts.key(value), time: readings::place(value), lag: 0 };
        readings::is_selected(&self.alerts.selection, value).then(placed)
    }

    fn affected(&self, values: Window) -> Window {
        Window { end: values.end + self.within + 1, ..values }
    }

    /// A match ends the partial ones that overlap it, so the one before counts too.
    fn needed(&self, outputs: Window) -> Window {
        Window { start: outputs.start - 2 * self.within - 1, end: outputs.end + 1 }
    }

    fn standing(&self, _: &Key, clock: Clock, now: Timestamp) -> Standing {
        Standing { unmended_until: Timestamp::MAX, ..Standing::at(clock.at(now) - self.grace - 1) }
    }

    fn revise(&mut self, owner: &Key, values: Window, context: &mut Context<'_>) {
        context.observe_past(owner, values.end - 1);
        context.mark(owner, values, Timestamp::MIN);
    }
}
