//! Gets a Sink's events to its store, or has a person told. It does no I/O: the runtime asks it for letters, tries them, and
//! says what became of each. This file holds what waits; `outcomes` acts on the store's answers, and `review` tells of trouble.

mod outcomes;
mod review;

use swale_crds::sink::Destination;
use swale_events::{Alert, EventType, Reason, Timestamp};

pub use self::outcomes::{Failure, Outcome};
use super::messages::{Message, Style};
use super::queue::{Entry, Queue};
use super::turns::{Letter, Turns};
use super::undelivered::Undelivered;
use crate::output::Outbox;
use crate::state::Stored;

/// The most events, and bytes of them, that wait before the Sink stops reading. Alarms for people are never too many.
const MAX_WAITING: usize = 1_000;
const MAX_WAITING_BYTES: usize = 1 << 20;
/// While a webhook or a mail server keeps up, so many wait at most.
const MESSAGE_BATCH: usize = 10;
const FIRST_PAUSE_MILLIS: i64 = 200;

pub(super) struct Delivery {
    sink: String,
    queue: Queue,
    /// None for a store that takes batches.
    turns: Option<Turns>,
    style: Style,
    batch: usize,
    /// A replay has nobody to tell, and must end.
    pub(super) is_live: bool,
    paused_until: Timestamp,
    pause: i64,
    /// The letter that has just failed, while another is tried.
    suspect: Option<Letter>,
    /// Why the last try failed.
    outage: Option<String>,
    /// Since when the store has taken nothing that is worth telling of.
    away_since: Option<Timestamp>,
    has_opened_store: bool,
    last_delivery: Timestamp,
    /// The latest loss of an alarm, until the store takes something.
    complaint: Option<String>,
    undelivered: Undelivered,
    reviewed: Timestamp,
    /// The causes of its dead letters, for the log.
    pub(super) rejections: Vec<(Reason, String)>,
}

impl Delivery {
    pub(super) fn new(sink: String, destination: &Destination) -> Self {
        let style = Style::of(destination);
        let sends_letters = matches!(destination, Destination::Webhook { .. } | Destination::Email { .. });
        Self {
            sink,
            queue: Queue::default(),
            turns: destination.takes_one_at_a_time().then(|| Turns::new(style)),
            style,
            batch: if sends_letters { MESSAGE_BATCH } else { MAX_WAITING },
            is_live: true,
            paused_until: Timestamp::MIN,
            pause: FIRST_PAUSE_MILLIS,
            suspect: None,
            outage: None,
            away_since: None,
            has_opened_store: false,
            last_delivery: Timestamp::MIN,
            complaint: None,
            undelivered: Undelivered::new(),
            reviewed: Timestamp::MIN,
            rejections: Vec::new(),
        }
    }

    pub(super) fn waiting(&self) -> usize {
        self.queue.len()
    }

    fn aside(&self) -> usize {
        self.turns.as_ref().map_or(0, |turns| turns.aside().len())
    }

    fn is_aside(&self, number: u64) -> bool {
        self.turns.as_ref().is_some_and(|turns| turns.is_aside(number))
    }

    /// In trouble it reads further ahead, to find an event that gets through.
    pub(super) fn is_full(&self) -> bool {
        let count = self.queue.len() - if self.style == Style::OneByOne { 0 } else { self.queue.alarms() };
        let most = if self.outage.is_some() || self.aside() > 0 { MAX_WAITING } else { self.batch };
        count >= most || self.queue.bytes() >= MAX_WAITING_BYTES
    }

    pub(super) fn push(&mut self, entry: Entry) {
        let number = self.queue.push(entry);
        if let Some(turns) = self.turns.as_mut().filter(|turns| turns.aside().len() > 0) {
            // Each gets another try before it is overtaken.
            let subject = |number| self.queue.get(number).and_then(Entry::subject);
            turns.wake(|aside| {
                aside != number && subject(aside).is_some() && subject(aside) == subject(number)
            });
            turns.tidy(&self.queue);
        }
    }

    /// Drops the repeats that wait, of the alerts that pass `test`.
    pub(super) fn drop_repeats(&mut self, test: impl Fn(&Alert) -> bool) {
        let is_unwanted = |one: &Message| one.repeat.is_some() && one.withdrawn.is_none() && test(&one.alert);
        let unwanted =
            self.queue.iter().filter(|(_, entry)| entry.message.as_deref().is_some_and(is_unwanted));
        self.take(&Vec::from_iter(unwanted.map(|(number, _)| number)));
    }

    pub(super) fn drop_commands(&mut self) {
        let commands = self.queue.iter().filter(|(_, entry)| entry.event_type == EventType::Command);
        self.take(&Vec::from_iter(commands.map(|(number, _)| number)));
    }

    fn take(&mut self, numbers: &[u64]) -> Vec<Entry> {
        let entries = numbers.iter().filter_map(|number| self.queue.remove(*number)).collect();
        self.turns.iter_mut().for_each(|turns| turns.tidy(&self.queue));
        entries
    }

    pub(super) fn take_all(&mut self) -> Vec<Entry> {
        self.take(&Vec::from_iter(self.queue.iter().map(|(number, _)| number)))
    }

    pub(super) fn is_paused(&self, now: Timestamp) -> bool {
        now < self.paused_until
    }

    pub(super) fn has_letters(&self, now: Timestamp) -> bool {
        let has_any =
            self.turns.as_ref().map_or(self.queue.len() > 0, |turns| turns.first(&self.queue, now).is_some());
        has_any && !self.is_paused(now)
    }

    /// What to try next: a batch, or one letter.
    pub(super) fn letters(&mut self, out: &Outbox<'_>) -> Vec<Letter> {
        let Some(turns) = &self.turns else {
            return self.queue.iter().take(MAX_WAITING).map(Letter::of).collect();
        };
        let other = self.suspect.as_ref().and_then(|failed| turns.other_than(failed, &self.queue, out.now));
        self.suspect.take_if(|_| other.is_none());
        let number = other.or_else(|| turns.first(&self.queue, out.now));
        Vec::from_iter(number.and_then(|number| turns.letter(number, other.is_some(), &self.queue, out)))
    }

    /// The wall clock has gone back to `now`.
    pub(super) fn rewind(&mut self, now: Timestamp) {
        (self.paused_until, self.reviewed) = (Timestamp::MIN, Timestamp::MIN);
        self.away_since = self.away_since.map(|since| since.min(now));
        self.turns.iter_mut().for_each(|turns| turns.wake(|_| true));
        self.queue.rewind(now);
    }

    pub(super) fn retire(&mut self, out: &mut Outbox<'_>) {
        self.undelivered.retire(out);
    }

    /// What was refused is tried again at once, since an edit may have mended it.
    pub(super) fn resume(&mut self) {
        self.queue.resume();
        if let Some(turns) = &mut self.turns {
            let refused = self.queue.iter().filter(|(_, entry)| entry.is_refused);
            refused.for_each(|(number, _)| turns.set_aside(number, Timestamp::MIN));
            turns.wake(|_| true);
        }
    }

    pub(super) fn state(&mut self) -> [&mut dyn Stored; 2] {
        [&mut self.queue, self.undelivered.state()]
    }
}

fn cause_of(entry: &Entry) -> &str {
    entry.failures.as_ref().map_or("the store has refused it", |failures| &failures.cause)
}
