use serde::{Deserialize, Serialize};
use swale_crds::Duration;
use swale_crds::rule::Rule;
use swale_events::{AlertState, Measurement, Timestamp};

use super::alerts::{Alerts, Episode, Seen, UNWATCHED};
use super::sequence::Memory;
use crate::key::Key;
use crate::output::Outbox;
use crate::readings;
use crate::state::{Stored, Table, Tag};
use crate::task::{Arrival, Context, Incoming, Logic, Timer, Timers, reschedule};

pub(crate) struct Silence {
    length: Duration,
    alerts: Alerts,
    keys: Table<Key, LastReading>,
    /// From when the resource had steps.
    leftovers: Memory,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct LastReading {
    newest: Seen,
    /// The receive time of its last reading, however old that was.
    at: Timestamp,
    episodes: u64,
    firing: Option<Episode>,
}

impl LastReading {
    /// Ends what it has begun, for a rule that has been edited.
    pub(super) fn abandon(&self, key: &Key, alerts: &Alerts, out: &mut Outbox<'_>) {
        self.resolve(key, UNWATCHED, alerts, out);
    }

    fn resolve(&self, key: &Key, words: &str, alerts: &Alerts, out: &mut Outbox<'_>) {
        let seen = Seen { timestamp: out.now, ..self.newest.clone() };
        self.firing
            .as_ref()
            .inspect(|episode| alerts.send(key, (AlertState::Resolved, episode), &seen, words, out));
    }
}

impl Silence {
    pub(crate) fn new(rule: &Rule, length: Duration) -> Self {
        Self { length, alerts: Alerts::new(rule), keys: Table::new(Tag::Silences), leftovers: Memory::new() }
    }

    fn due(&self, heard: &LastReading) -> Option<Timestamp> {
        heard.firing.is_none().then(|| heard.at + self.length.millis())
    }

    fn fire(&self, key: &Key, heard: &mut LastReading, out: &mut Outbox<'_>) {
        let Seen { name, timestamp: last, .. } = &heard.newest;
        let (seen, words) = (
            Seen { timestamp: *last + self.length.millis(), ..heard.newest.clone() },
            format!("no {name} since {last}"),
        );
        let episode = heard.firing.insert(Episode::new(key, *last, &mut heard.episodes, out));
        self.alerts.send(key, (AlertState::Firing, episode), &seen, &words, out);
    }
}

impl Logic for Silence {
    type Input = Measurement;
    const QUOTES_INPUT: bool = false;
    const HEEDS_DEPARTURES: bool = true;

    fn select<'a>(
        &self,
        _: usize,
        reading: &'a Measurement,
        _: Timestamp,
    ) -> Result<Option<Arrival>, &'a str> {
        Ok(readings::select(&self.alerts.selection, reading))
    }

    fn receive(&mut self, reading: &Measurement, _: Incoming<'_>, context: &mut Context<'_>) {
        let (key, seen) = (self.alerts.key(reading), Seen::of(reading));
        if context.out.has_left(&key, seen.timestamp) {
            return;
        }
        context.observe(&key, seen.timestamp);
        let (out, before) = (&mut context.out, self.keys.get(&key));
        let was_due = before.and_then(|heard| self.due(heard));
        let mut heard = before.cloned().unwrap_or(LastReading {
            newest: seen.clone(),
            at: out.now,
            episodes: 0,
            firing: None,
        });
        // A recording that is fed quickly has its silences in its timestamps alone.
        if heard.firing.is_none() && seen.timestamp - heard.newest.timestamp >= self.length.millis() {
            self.fire(&key, &mut heard, out);
        }
        if let Some(episode) = heard.firing.take() {
            self.alerts.send(
                &key,
                (AlertState::Resolved, &episode),
                &seen,
                &format!("heard again; {}", seen.describe()),
                out,
            );
        }
        if seen.timestamp > heard.newest.timestamp {
            heard.newest = seen;
        }
        heard.at = out.now;
        reschedule(context.timers, &key, was_due, self.due(&heard));
        self.keys.insert(&key, heard);
    }

    fn wake(&mut self, Timer { key, .. }: &Timer, context: &mut Context<'_>) {
        let Some(mut heard) = self.keys.remove(key) else { return };
        if !self.alerts.watches(key) {
            return heard.abandon(key, &self.alerts, &mut context.out);
        }
        if context.out.now <= context.end && !context.has_left(key) {
            self.fire(key, &mut heard, &mut context.out);
        }
        self.keys.insert(key, heard);
    }

    fn forget(&mut self, key: &Key, timers: &mut Timers) {
        reschedule(timers, key, self.keys.remove(key).and_then(|heard| self.due(&heard)), None);
    }

    fn release(&mut self, context: &mut Context<'_>) {
        for key in self.keys.keys_where(|key, _| context.has_left(key)) {
            if let Some(heard) = self.keys.get(&key) {
                heard.resolve(&key, context.out.why_it_left(&key), &self.alerts, &mut context.out);
            }
            self.forget(&key, context.timers);
        }
    }

    fn rewind(&mut self, context: &mut Context<'_>) {
        let now = context.out.now;
        self.keys.edit_all(|heard| {
            (heard.at, heard.newest.timestamp) = (heard.at.min(now), heard.newest.timestamp.min(now))
        });
    }

    fn retire(&mut self, context: &mut Context<'_>) {
        self.keys.iter().for_each(|(key, heard)| heard.abandon(key, &self.alerts, &mut context.out));
    }

    fn state(&mut self) -> Vec<&mut dyn Stored> {
        [&mut self.keys as &mut dyn Stored].into_iter().chain(self.leftovers.state()).collect()
    }

    fn resume(&mut self, timers: &mut Timers) {
        self.leftovers.clear();
        for (key, heard) in self.keys.iter() {
            reschedule(
                timers,
                key,
                None,
                if self.alerts.watches(key) { self.due(heard) } else { Some(Timestamp::MIN) },
            );
        }
    }
}
