//! What a Sink has picked, and its store doesn't have yet.
//!
//! It is part of the Sink's state, so the Sink can commit at any time, also in an outage. An entry that is delivered before
//! the next commit is never stored, and nor is the record of an entry's failures, so trying again writes nothing.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use swale_events::{Alert, AlertState, EventType, Name, Timestamp};

use super::messages::Message;
use crate::Event;
use crate::event::FromEvent;
use crate::state::{StateWriter, Stored, Tag, write_entry};

#[derive(Default)]
pub(super) struct Queue {
    /// By their numbers, which give their order.
    entries: BTreeMap<u64, Entry>,
    next_number: u64,
    /// The entries with lower numbers are stored, and `changed` are those of them that have changed or gone since.
    stored_below: u64,
    changed: BTreeSet<u64>,
    /// Each alarm's Firing that has no Resolved behind it, by the alert's source and ID.
    firing: HashMap<(String, Name), u64>,
    alarms: usize,
    /// Of the entries that are no alarms.
    bytes: usize,
}

pub(super) struct Entry {
    pub(super) event_type: EventType,
    pub(super) event: Rc<Event>,
    /// Of an alarm, which may be sent in a summary.
    pub(super) message: Option<Box<Message>>,
    pub(super) fell_due: Timestamp,
    /// When it was put here, by the wall clock.
    pub(super) queued: Timestamp,
    /// Whether it has its dead letter already.
    pub(super) is_refused: bool,
    pub(super) failures: Option<Failures>,
    subject: OnceCell<Option<Subject>>,
}

pub(super) struct Failures {
    pub(super) count: u32,
    pub(super) since: Timestamp,
    pub(super) cause: String,
    /// Whether the store's last answer could have been about this entry alone.
    pub(super) may_be_its_own: bool,
    /// Whether the store has taken another since.
    pub(super) is_suspected: bool,
}

/// What an event gives the state of: a series, a key of a rule, or a device. Events of one subject must keep their order.
#[derive(PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Subject {
    source: Option<Name>,
    name: Option<Name>,
    node_group_id: Option<Name>,
    node_id: Option<Name>,
    check: Option<Name>,
    device: Option<Name>,
}

#[derive(Serialize, Deserialize)]
struct StoredEntry<'a> {
    json: &'a [u8],
    is_alarm: bool,
    fell_due: Timestamp,
    queued: Timestamp,
    is_refused: bool,
}

impl StoredEntry<'_> {
    /// The stored format has no field for the type, so it is told from the field that only events of that type have.
    fn event_type(&self) -> EventType {
        let fields: HashMap<Name, IgnoredAny> = serde_json::from_slice(self.json).unwrap_or_default();
        let marks = [
            ("original", EventType::DeadLetter),
            ("command", EventType::Command),
            ("severity", EventType::Alert),
            ("source", EventType::Result),
        ];
        let found = marks.into_iter().find(|(field, _)| fields.contains_key(*field));
        found.map_or(EventType::Measurement, |(_, event_type)| event_type)
    }
}

impl Entry {
    pub(super) fn new(
        event_type: EventType,
        event: Rc<Event>,
        fell_due: Timestamp,
        queued: Timestamp,
    ) -> Self {
        Self {
            event_type,
            event,
            message: None,
            fell_due,
            queued,
            is_refused: false,
            failures: None,
            subject: OnceCell::new(),
        }
    }

    pub(super) fn of_alarm(message: Message, now: Timestamp) -> Self {
        let entry = Self::new(EventType::Alert, Event::encoded(&message), now, now);
        Self { message: Some(message.into()), ..entry }
    }

    pub(super) fn alert(&self) -> Option<&Alert> {
        match &self.message {
            Some(message) => Some(&message.alert),
            None if self.event_type == EventType::Alert => Alert::from_event(&self.event).ok(),
            None => None,
        }
    }

    /// None for what outdates nothing: a dead letter, a heartbeat, or an alert that has no end or is past.
    pub(super) fn subject(&self) -> Option<&Subject> {
        let read = || {
            let subject: Subject = serde_json::from_slice(self.event.json()).ok()?;
            match self.event_type {
                EventType::Measurement | EventType::Result => subject.name.is_some().then_some(subject),
                EventType::Alert => {
                    let alert = self.alert()?;
                    (alert.state != AlertState::Occurred && !alert.past).then_some(subject)
                }
                // An override and an Actuator command the same device.
                EventType::Command => Some(Subject { source: None, ..subject }),
                EventType::DeadLetter => None,
            }
        };
        self.subject.get_or_init(read).as_ref()
    }
}

fn place(alert: &Alert) -> (String, Name) {
    (alert.source.clone(), alert.id.clone())
}

impl Queue {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn alarms(&self) -> usize {
        self.alarms
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The oldest comes first.
    pub(super) fn iter(&self) -> impl Iterator<Item = (u64, &Entry)> {
        self.entries.iter().map(|(number, entry)| (*number, entry))
    }

    pub(super) fn get(&self, number: u64) -> Option<&Entry> {
        self.entries.get(&number)
    }

    pub(super) fn failures_mut(&mut self, number: u64) -> Option<&mut Option<Failures>> {
        Some(&mut self.entries.get_mut(&number)?.failures)
    }

    pub(super) fn set_refused(&mut self, number: u64) {
        if self.entries.get_mut(&number).is_some_and(|entry| !std::mem::replace(&mut entry.is_refused, true))
        {
            self.note_change(number);
        }
    }

    /// Whether it is a Firing whose Resolved waits too.
    pub(super) fn has_ended(&self, number: u64, alert: &Alert) -> bool {
        alert.state == AlertState::Firing && self.firing.get(&place(alert)) != Some(&number)
    }

    /// Gives its number. An alarm's repeats don't pile up: each takes the place of the Firing that waits, and a Resolved
    /// ends them.
    pub(super) fn push(&mut self, mut entry: Entry) -> u64 {
        if let Some(message) = &entry.message
            && let Some(&number) = self.firing.get(&place(&message.alert))
            && let Some(earlier) = self.entries.get(&number).and_then(|earlier| earlier.message.clone())
        {
            if message.alert.state == AlertState::Firing {
                let merged = Message {
                    repeat: earlier.repeat.min(message.repeat),
                    former_severity: earlier.former_severity.or_else(|| message.former_severity.clone()),
                    ..(**message).clone()
                };
                (entry.event, entry.message) = (Event::encoded(&merged), Some(merged.into()));
                if let Some(waiting) = self.entries.get_mut(&number) {
                    let is_same = waiting.event.json() == entry.event.json();
                    (waiting.event, waiting.message, waiting.fell_due) =
                        (entry.event, entry.message, entry.fell_due);
                    if !is_same {
                        self.note_change(number);
                    }
                }
                return number;
            }
            if earlier.repeat.is_some() {
                self.remove(number);
            }
        }
        self.next_number += 1;
        self.insert(self.next_number - 1, entry);
        self.next_number - 1
    }

    fn insert(&mut self, number: u64, entry: Entry) {
        match &entry.message {
            Some(message) => {
                self.alarms += 1;
                Self::index(&mut self.firing, number, &message.alert);
            }
            None => self.bytes += entry.event.json().len(),
        }
        self.entries.insert(number, entry);
    }

    fn index(firing: &mut HashMap<(String, Name), u64>, number: u64, alert: &Alert) {
        match alert.state {
            AlertState::Firing => firing.insert(place(alert), number),
            _ => firing.remove(&place(alert)),
        };
    }

    pub(super) fn remove(&mut self, number: u64) -> Option<Entry> {
        let entry = self.entries.remove(&number)?;
        self.note_change(number);
        match &entry.message {
            Some(message) => {
                self.alarms -= 1;
                if self.firing.get(&place(&message.alert)) == Some(&number) {
                    self.firing.remove(&place(&message.alert));
                }
            }
            None => self.bytes -= entry.event.json().len(),
        }
        Some(entry)
    }

    fn note_change(&mut self, number: u64) {
        if number < self.stored_below {
            self.changed.insert(number);
        }
    }

    /// A clock that was ahead has gone back to `now`.
    pub(super) fn rewind(&mut self, now: Timestamp) {
        for entry in self.entries.values_mut() {
            entry.queued = entry.queued.min(now);
            entry.failures.iter_mut().for_each(|failures| failures.since = failures.since.min(now));
        }
    }

    /// The entries are restored in no particular order.
    pub(super) fn resume(&mut self) {
        self.firing.clear();
        for (number, entry) in &self.entries {
            entry.message.iter().for_each(|message| Self::index(&mut self.firing, *number, &message.alert));
        }
    }
}

impl Stored for Queue {
    fn tag(&self) -> Tag {
        Tag::Queued
    }

    fn entries(&self) -> usize {
        self.entries.len()
    }

    fn save(&mut self, write: StateWriter<'_>) {
        let new = self.entries.range(self.stored_below..).map(|(number, _)| *number);
        for number in std::mem::take(&mut self.changed).into_iter().chain(new) {
            let stored = self.entries.get(&number).map(|entry| StoredEntry {
                json: entry.event.json(),
                is_alarm: entry.message.is_some(),
                fell_due: entry.fell_due,
                queued: entry.queued,
                is_refused: entry.is_refused,
            });
            write_entry(write, Tag::Queued, &number, stored.as_ref());
        }
        self.stored_below = self.next_number;
    }

    fn restore(&mut self, key: &[u8], value: &[u8]) -> postcard::Result<()> {
        let number: u64 = postcard::from_bytes(key)?;
        let stored: StoredEntry<'_> = postcard::from_bytes(value)?;
        let StoredEntry { json, is_alarm, fell_due, queued, is_refused } = stored;
        let message = is_alarm.then(|| serde_json::from_slice(json)).transpose();
        let message = message.map_err(|_| postcard::Error::DeserializeBadEncoding)?;
        let entry = Entry::new(stored.event_type(), Event::from_json(json), fell_due, queued);
        self.insert(number, Entry { message, is_refused, ..entry });
        self.next_number = self.next_number.max(number.saturating_add(1));
        self.stored_below = self.next_number;
        Ok(())
    }
}
