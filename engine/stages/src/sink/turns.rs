//! Which of a Sink's waiting events goes next, to a store that takes one a request.
//!
//! The oldest does. If it fails, one of another subject is tried at once. That failing too shows an outage, and after a pause
//! the oldest is first again, so an outage keeps the order. If the other gets through and the oldest fails once more, the
//! oldest is to blame, and is *set aside*: it is tried now and then, while the rest go on.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;

use swale_events::{EventType, Name, Timestamp};

use super::messages::{self, Message, Style};
use super::queue::{Entry, Queue};
use crate::Event;
use crate::output::Outbox;

const FIRST_RETRY_MILLIS: i64 = 10_000;
const MAX_RETRY_MILLIS: i64 = 300_000;
/// An event that may be to blame holds up those of its own subject for so long.
const HOLDS_UP_MILLIS: i64 = 60_000;

/// What goes to the store as one event: one of the queue, or a summary of several.
pub struct Letter {
    pub event_type: EventType,
    pub event: Rc<Event>,
    pub fell_due: Timestamp,
    /// Those of its entries.
    pub(super) numbers: Vec<u64>,
    /// How many alerts it tells of, if it is a summary.
    pub(super) alerts: usize,
}

pub(super) struct Turns {
    style: Style,
    /// When each entry that is set aside is tried next, and how long it was to wait for that.
    aside: BTreeMap<u64, (Timestamp, i64)>,
    /// The most messages in a summary. It is halved when one is refused, which finds the message or the size that is to blame.
    pub(super) summary_limit: usize,
}

impl Letter {
    pub(super) fn of((number, entry): (u64, &Entry)) -> Self {
        Self {
            event_type: entry.event_type,
            event: entry.event.clone(),
            fell_due: entry.fell_due,
            numbers: vec![number],
            alerts: 1,
        }
    }
}

impl Turns {
    pub(super) fn new(style: Style) -> Self {
        Self { style, aside: BTreeMap::new(), summary_limit: usize::MAX }
    }

    /// The oldest comes first.
    pub(super) fn aside(&self) -> impl ExactSizeIterator<Item = u64> {
        self.aside.keys().copied()
    }

    pub(super) fn is_aside(&self, number: u64) -> bool {
        self.aside.contains_key(&number)
    }

    /// Each time for twice as long.
    pub(super) fn set_aside(&mut self, number: u64, now: Timestamp) {
        let wait =
            self.aside.get(&number).map_or(FIRST_RETRY_MILLIS, |(_, wait)| MAX_RETRY_MILLIS.min(2 * wait));
        self.aside.insert(number, (now + wait, wait));
    }

    /// Has those that are set aside, and that pass `test`, tried at once.
    pub(super) fn wake(&mut self, test: impl Fn(u64) -> bool) {
        let woken = self.aside.iter_mut().filter(|(number, _)| test(**number));
        woken.for_each(|(_, (time, _))| *time = Timestamp::MIN);
    }

    /// Forgets the entries that are gone.
    pub(super) fn tidy(&mut self, queue: &Queue) {
        self.aside.retain(|number, _| queue.get(*number).is_some());
        if queue.len() == self.aside.len() {
            self.summary_limit = usize::MAX;
        }
    }

    /// Whether a later event of its subject may go first. If that is delivered, this one is out of date.
    pub(super) fn may_be_overtaken(&self, (number, entry): (u64, &Entry), now: Timestamp) -> bool {
        let has_had_its_time = entry.failures.as_ref().is_some_and(|failures| {
            (failures.may_be_its_own || self.is_aside(number)) && now - failures.since >= HOLDS_UP_MILLIS
        });
        entry.is_refused || has_had_its_time
    }

    /// The entries that `may_go`, but for those that must wait for another of their subject.
    fn free<'a>(
        &'a self,
        queue: &'a Queue,
        now: Timestamp,
        may_go: impl Fn(u64) -> bool + 'a,
    ) -> impl Iterator<Item = (u64, &'a Entry)> {
        let (mut passed, mut holding) = (HashSet::new(), HashSet::new());
        queue.iter().filter(move |&(number, entry)| {
            // One that is set aside overtakes none, or a store that is mended could get them in any order.
            let before = if self.is_aside(number) { &passed } else { &holding };
            let is_held =
                !before.is_empty() && entry.subject().is_some_and(|subject| before.contains(subject));
            let is_free = may_go(number) && !is_held;
            if !is_free {
                passed.extend(entry.subject());
                holding.extend(entry.subject().filter(|_| !self.may_be_overtaken((number, entry), now)));
            }
            is_free
        })
    }

    /// The entry whose turn it is. Unless it was woken, one that is set aside waits for the others, or it could use up all
    /// the requests that a store allows.
    pub(super) fn first(&self, queue: &Queue, now: Timestamp) -> Option<u64> {
        let first_due_by = |limit: Timestamp| {
            let is_due = move |number| self.aside.get(&number).is_none_or(|(time, _)| *time <= limit);
            self.free(queue, now, is_due).next().map(|(number, _)| number)
        };
        first_due_by(Timestamp::MIN).or_else(|| first_due_by(now))
    }

    /// The entry to try after the `failed` letter, to learn whether the store takes anything.
    pub(super) fn other_than(&self, failed: &Letter, queue: &Queue, now: Timestamp) -> Option<u64> {
        // Each alert of a summary may still get through by itself.
        let suspects = if failed.alerts > 1 { &[] } else { &failed.numbers[..] };
        let mut waiting = HashSet::new();
        let others = self.free(queue, now, |number| !suspects.contains(&number) && !self.is_aside(number));
        let others = others.filter(|&(number, entry)| {
            let is_first = entry.subject().is_none_or(|subject| !waiting.contains(subject));
            waiting.extend(entry.subject().filter(|_| !self.may_be_overtaken((number, entry), now)));
            is_first
        });
        let failures = |entry: &Entry| entry.failures.as_ref().map_or(0, |failures| failures.count);
        others.min_by_key(|(_, entry)| failures(entry)).map(|(number, _)| number)
    }

    /// The letter for an entry. Unless that is to go `alone`, other alarms of its rule may go with it, or before it.
    pub(super) fn letter(&self, number: u64, alone: bool, queue: &Queue, out: &Outbox<'_>) -> Option<Letter> {
        let entry = queue.get(number)?;
        let is_suspected =
            |entry: &Entry| entry.failures.as_ref().is_some_and(|failures| failures.is_suspected);
        let alert = match (&entry.message, self.style) {
            (Some(message), Style::Summaries) => &message.alert,
            (Some(message), Style::SummariesOfMissed) if queue.has_ended(number, &message.alert) => {
                &message.alert
            }
            _ => return Some(Letter::of((number, entry))),
        };
        let of_rule = |(number, entry): (u64, &'_ Entry)| {
            entry.message.as_ref().filter(|message| message.alert.source == alert.source).map(|_| number)
        };
        let mut chosen = BTreeSet::from([number]);
        if !(alone || self.is_aside(number) || is_suspected(entry)) {
            let free = self.free(queue, out.now, |number| !self.is_aside(number));
            chosen.extend(free.filter_map(of_rule).take(self.summary_limit));
        }
        // A Firing takes its Resolved with it.
        let message = |number: u64| queue.get(number)?.message.as_deref();
        let ids: HashSet<&Name> =
            chosen.iter().filter_map(|number| Some(&message(*number)?.alert.id)).collect();
        let later = queue.iter().filter(|(later, _)| *later > number).filter_map(of_rule);
        chosen.extend(later.filter(|later| message(*later).is_some_and(|one| ids.contains(&one.alert.id))));

        let (numbers, messages): (Vec<u64>, Vec<&Message>) =
            chosen.into_iter().filter_map(|number| Some((number, message(number)?))).unzip();
        let (event, told) = messages::compose(&messages, self.style, out);
        let alerts = told.iter().map(|nth| &messages[*nth].alert.id).collect::<HashSet<_>>().len();
        let numbers = Vec::from_iter(told.into_iter().map(|nth| numbers[nth]));
        let fell_due = numbers.iter().filter_map(|number| Some(queue.get(*number)?.fell_due)).max()?;
        Some(Letter { event_type: EventType::Alert, event, fell_due, numbers, alerts })
    }
}
