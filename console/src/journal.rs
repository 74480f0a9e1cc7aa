//! The events that are not values: alerts, commands and their reports, notices and dead letters.

use std::collections::{BTreeMap, VecDeque};

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use swale_events::{Alert, AlertState, AlertSubject, Command, Name, Report, Response, Timestamp};

use crate::activity::{Act, Activity};
use crate::devices::Device;
use crate::head::{EventType, Head};
use crate::problems::Problems;
use crate::responses::Responses;

/// For so long an alert that has no end is shown among those that have occurred.
pub(crate) const RECENT_MILLIS: i64 = 24 * 3_600_000;
/// The events of each list may take up so much.
const LIST_BYTES: usize = 1 << 20;
/// Of the rules' alerts, and as many health alerts, so that neither sort can crowd the other out.
const MAX_FIRING: usize = 20_000;
pub(crate) const MAX_DEVICES: usize = 10_000;
const MAX_OCCURRED: usize = 2_000;
const MAX_COUNTS: usize = 1_000;
const ORIGINAL_BYTES: usize = 2_048;
/// No event that Swale writes to these topics is larger, once `original` is cut.
const EVENT_BYTES: usize = 32 << 10;

#[derive(Default)]
pub(crate) struct Journal {
    pub(crate) firing: BTreeMap<AlertSubject, Alert>,
    /// How many of `firing` are health alerts.
    firing_health: usize,
    /// Of the alerts that have no end, the last of each source and key.
    pub(crate) occurred: BTreeMap<AlertSubject, Alert>,
    pub(crate) problems: Problems,
    pub(crate) responses: Responses,
    pub(crate) activity: Activity,
    pub(crate) alerts: List,
    pub(crate) notices: List,
    pub(crate) dead_letters: List,
    /// By group and name.
    pub(crate) devices: BTreeMap<(Name, Name), Device>,
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) source: Name,
    pub(crate) received_at: Timestamp,
    pub(crate) event: Box<RawValue>,
}

/// The latest events, in order of `receivedAt`, and how many there have been for each source and reason.
#[derive(Default)]
pub(crate) struct List {
    pub(crate) entries: VecDeque<Entry>,
    pub(crate) counts: BTreeMap<(Name, Name), u64>,
    bytes: usize,
}

impl List {
    fn add(&mut self, entry: Entry, reason: Option<Name>, present: Timestamp) {
        while let Some(last) = self.entries.pop_back_if(|last| last.received_at.is_far_ahead_of(present)) {
            self.bytes -= last.event.get().len();
        }
        if let Some(key) = reason.map(|reason| (entry.source.clone(), reason))
            && (self.counts.len() < MAX_COUNTS || self.counts.contains_key(&key))
        {
            *self.counts.entry(key).or_default() += 1;
        }
        self.bytes += entry.event.get().len();
        self.entries
            .insert(self.entries.partition_point(|other| other.received_at <= entry.received_at), entry);
        while self.bytes > LIST_BYTES {
            self.bytes -= self.entries.pop_front().map_or(self.bytes, |oldest| oldest.event.get().len());
        }
    }
}

impl Journal {
    /// None if the event is not what its topic should hold.
    pub(crate) fn on_event(
        &mut self,
        event_type: EventType,
        head: &Head,
        payload: &[u8],
        present: Timestamp,
    ) -> Option<()> {
        let mut event: Value = serde_json::from_slice(payload).ok()?;
        if matches!(event_type, EventType::Notice | EventType::DeadLetter) {
            self.problems.add_event(head, &event);
        }
        if let Some(Value::String(original)) = event.get_mut("original")
            && original.len() > ORIGINAL_BYTES
        {
            original.truncate(original.floor_char_boundary(ORIGINAL_BYTES));
            original.push('…');
        }
        let entry = Entry {
            source: head.source.clone().unwrap_or_default(),
            received_at: head.received_at,
            event: to_raw_value(&event).ok().filter(|event| event.get().len() <= EVENT_BYTES)?,
        };
        match event_type {
            EventType::Alert | EventType::HealthAlert => {
                let alert: Alert = serde_json::from_value(event).ok()?;
                // An episode that was over before it came to light says nothing of the present.
                if !alert.past {
                    self.take_alert(alert.subject(event_type == EventType::HealthAlert), alert);
                }
                if self.occurred.len() > MAX_OCCURRED {
                    self.forget_an_occurrence(present);
                }
                self.alerts.add(entry, None, present);
            }
            EventType::Notice => self.notices.add(entry, head.reason.clone(), present),
            EventType::DeadLetter => self.dead_letters.add(entry, head.reason.clone(), present),
            EventType::Command => {
                let command: Command = serde_json::from_value(event).ok()?;
                if let Some(act) = Act::of_command(&command) {
                    self.activity.add(act);
                }
                self.device(&command.node_group_id, &command.device)?.on_command(command);
            }
            EventType::Report => {
                let report: Report = serde_json::from_value(event).ok()?;
                self.device(&report.node_group_id, &report.device)?.on_report(report);
            }
            EventType::Acknowledgement => self.take_response(serde_json::from_value(event).ok()?),
            EventType::Measurement | EventType::Result | EventType::Rejection | EventType::ScheduleChange => {
            }
        }
        Some(())
    }

    fn take_response(&mut self, response: Response) {
        match response {
            // The first to acknowledge an alert has taken it in hand.
            Response::Acknowledgement(one) if self.responses.is_acknowledged(&one.id) => {}
            Response::Acknowledgement(one) => {
                self.activity.add_acknowledgement(&one);
                self.responses.add_acknowledgement(one);
            }
            Response::Silence(silence) => {
                self.activity.add(Act::of_silence(&silence));
                self.responses.add_silence(silence);
            }
        }
    }

    fn take_alert(&mut self, subject: AlertSubject, alert: Alert) {
        let is_health = subject.health.is_some();
        let of_its_sort = if is_health { self.firing_health } else { self.firing.len() - self.firing_health };
        let before = self.firing.len();
        match alert.state {
            AlertState::Firing if of_its_sort < MAX_FIRING => self.firing.insert(subject, alert),
            AlertState::Resolved => self.firing.remove(&subject),
            AlertState::Occurred => self.occurred.insert(subject, alert),
            AlertState::Firing => None,
        };
        if is_health {
            self.firing_health = self.firing_health + self.firing.len() - before;
        }
    }

    /// The oldest, but a Critical one only if all that are recent are Critical.
    fn forget_an_occurrence(&mut self, present: Timestamp) {
        let worth = |alert: &Alert| {
            (alert.severity == "Critical" && present - alert.received_at < RECENT_MILLIS, alert.received_at)
        };
        let least = self.occurred.iter().min_by_key(|(_, alert)| worth(alert)).map(|(key, _)| key.clone());
        if let Some(key) = least {
            self.occurred.remove(&key);
        }
    }

    fn device(&mut self, group: &Name, name: &Name) -> Option<&mut Device> {
        let key = (group.clone(), name.clone());
        (self.devices.len() < MAX_DEVICES || self.devices.contains_key(&key))
            .then(|| self.devices.entry(key).or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fleet_that_falls_silent_leaves_room_for_a_frost() {
        let fixture = include_str!("../tests/fixtures/in-force-1.jsonl").lines().nth(2).unwrap();
        let frost: Alert =
            serde_json::from_value(serde_json::from_str::<Value>(fixture).unwrap()["event"].take()).unwrap();
        let mut journal = Journal::default();
        for node in 0..=MAX_FIRING {
            let silence = Alert { node_id: Some(node.to_string().into()), ..frost.clone() };
            journal.take_alert(silence.subject(true), silence);
        }
        journal.take_alert(frost.subject(false), frost.clone());
        assert!(journal.firing.contains_key(&frost.subject(false)));
        assert_eq!(journal.firing.len(), MAX_FIRING + 1);
    }
}
