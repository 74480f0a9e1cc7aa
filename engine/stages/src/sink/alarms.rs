//! Keeps each alert from its Firing to its Resolved, and decides when it is sent. docs/alarms.md has the rules.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use swale_crds::sink::{self, Destination};
use swale_events::{Alert, AlertState, Name, Reason, Response, Scope, Timestamp};

use super::messages::{self, MAX_SINGLE, Message};
use super::silences::Silences;
use crate::output::Outbox;
use crate::state::{Stored, Table, Tag};

/// A message waits for more alerts of its rule until none has come for this long, and for `MAX_GATHERING` at most.
const QUIET_MILLIS: i64 = 2_000;
const MAX_GATHERING_MILLIS: i64 = 120_000;
/// While more than [`MAX_SINGLE`] of a rule's alerts are firing and sent, its messages are this far apart.
const STORM_MILLIS: i64 = 300_000;
/// An alert about readings that are older is of a backlog, and waits `BACKLOG_WAIT` for that to bring its Resolved.
const LONG_AGO_MILLIS: i64 = 300_000;
const BACKLOG_WAIT_MILLIS: i64 = 10_000;
/// Alertmanager forgets its alerts when it restarts, as a broker may, so each is sent again so often.
const REFRESH_MILLIS: i64 = 60_000;

#[derive(Serialize, Deserialize)]
struct Alarm {
    /// The Firing or the Occurred as JSON, to which later releases may add fields. Likewise `resolved`.
    alert: String,
    resolved: Option<String>,
    key: [Option<Name>; 2],
    has_no_end: bool,
    is_of_backlog: bool,
    /// The receive time of the last of those two.
    arrived: Timestamp,
    times_sent: u32,
    last_sent: Timestamp,
    acknowledged_by: Option<Name>,
    is_withdrawn: bool,
}

pub(super) struct Alarms {
    /// None for a Sink that passes alerts on as they come. It keeps them too, for a silence or an edit.
    given: Option<sink::Alarms>,
    may_group: bool,
    is_alertmanager: bool,
    refreshes: bool,
    /// By the alert's source and ID.
    alarms: Table<(Name, Name), Alarm>,
    silences: Silences,
    /// Nothing is to be sent earlier.
    pub(super) next_due: Option<Timestamp>,
}

impl Alarm {
    fn scope(&self, source: &Name) -> Scope {
        let [node_group_id, node_id] = self.key.clone();
        Scope { source: Some(source.clone()), node_group_id, node_id }
    }
}

impl Alarms {
    pub(super) fn new(sink::Parameters { alarms, destination, .. }: &sink::Parameters) -> Self {
        Self {
            given: alarms.clone(),
            may_group: alarms.is_some()
                && matches!(destination, Destination::Webhook { .. } | Destination::Email { .. }),
            is_alertmanager: matches!(destination, Destination::Alertmanager { .. }),
            refreshes: destination.forgets_alerts(),
            alarms: Table::new(Tag::Alarms),
            silences: Silences::new(),
            next_due: None,
        }
    }

    fn after(&self) -> i64 {
        self.given.as_ref().map_or(0, |given| given.after.millis())
    }

    fn repeat(&self) -> Option<i64> {
        let given = self.given.as_ref().and_then(|given| given.repeat).map(|repeat| repeat.millis());
        given.into_iter().chain(self.refreshes.then_some(REFRESH_MILLIS)).min()
    }

    fn look_again(&mut self, time: Timestamp) {
        self.next_due = self.next_due.into_iter().chain([time]).min();
    }

    pub(super) fn on_response(&mut self, response: Response, now: Timestamp) {
        match response {
            Response::Silence(silence) => self.silences.add(silence),
            Response::Acknowledgement(one) => match (one.source.into(), one.id) {
                place if self.alarms.contains_key(&place) => self
                    .alarms
                    .edit_last(..=place)
                    .into_iter()
                    .for_each(|alarm| alarm.acknowledged_by = Some(one.by.clone())),
                _ if self.given.is_none() => {}
                (_, id) => self.silences.keep_early(&id, one.by, one.received_at),
            },
        }
        self.look_again(now);
    }

    /// Whether it has the alert's Firing, whose Resolved it then needs whatever an edit has changed.
    pub(super) fn has(&self, alert: &Alert) -> bool {
        self.alarms.contains_key(&(Name::from(&alert.source), alert.id.clone()))
    }

    /// False if the alert is to be passed on as it is. `out.now` is its receive time.
    pub(super) fn on_alert(&mut self, alert: &Alert, json: &[u8], out: &Outbox<'_>) -> bool {
        let (place, json) =
            ((Name::from(&alert.source), alert.id.clone()), String::from_utf8_lossy(json).into_owned());
        let is_silenced = self.silences.until(&Scope::of(alert), out.now).is_some();
        let (is_end, known) = (alert.state != AlertState::Firing, self.alarms.remove(&place));
        let is_passed_on = self.given.is_none()
            && known
                .as_ref()
                .map_or(!is_silenced || alert.state == AlertState::Resolved, |alarm| alarm.times_sent > 0);
        if is_passed_on && (is_end || out.is_history()) {
            return false;
        }
        let mut alarm = known.unwrap_or_else(|| Alarm {
            alert: json.clone(),
            resolved: None,
            key: [alert.node_group_id.clone(), alert.node_id.clone()],
            has_no_end: alert.state == AlertState::Occurred,
            is_of_backlog: out.now - alert.timestamp > LONG_AGO_MILLIS,
            arrived: out.now,
            // A Resolved whose Firing is unknown follows one that was passed on before an edit.
            times_sent: u32::from(alert.state == AlertState::Resolved && self.after() == 0),
            last_sent: Timestamp::MIN,
            acknowledged_by: self.silences.take_early(&alert.id),
            is_withdrawn: false,
        });
        if is_passed_on {
            self.alarms.insert(&place, Alarm { times_sent: 1, last_sent: out.now, ..alarm });
            return false;
        }
        let is_unwanted = alarm.times_sent == 0
            && (self.after() > 0 || alarm.acknowledged_by.is_some() || self.given.is_none());
        let is_quiet = is_silenced && (alarm.is_withdrawn || alarm.times_sent == 0);
        if is_end && (is_unwanted || is_quiet || out.is_history()) {
            return true;
        }
        if alert.state == AlertState::Resolved {
            (alarm.resolved, alarm.arrived) = (Some(json), out.now);
        }
        self.alarms.insert(&place, alarm);
        self.look_again(out.now + if self.may_group { QUIET_MILLIS.min(self.after().max(1)) } else { 0 });
        true
    }

    /// When the alarm next has a message, as things stand at `now`.
    fn due(&self, source: &Name, alarm: &Alarm, now: Timestamp) -> Option<Timestamp> {
        if alarm.resolved.is_some() || alarm.has_no_end {
            return Some(alarm.arrived);
        }
        // A rule that is deleted never resolves its alerts. If it is put back, they may still be firing.
        if self.given.as_ref().is_some_and(|given| !given.sources.contains(source.as_str())) {
            return None;
        }
        let silent_until = self.silences.until(&alarm.scope(source), now);
        let is_muted = silent_until.is_some() || alarm.acknowledged_by.is_some();
        if self.is_alertmanager && is_muted && alarm.times_sent > 0 && !alarm.is_withdrawn {
            return Some(now);
        }
        let due = match alarm.times_sent {
            _ if alarm.acknowledged_by.is_some() => return None,
            0 => alarm.arrived + self.after().max(if alarm.is_of_backlog { BACKLOG_WAIT_MILLIS } else { 0 }),
            _ if alarm.is_withdrawn => alarm.last_sent,
            _ => alarm.last_sent + self.repeat()?,
        };
        Some(due.max(silent_until.unwrap_or(due)))
    }

    /// When one rule's next messages go out, given its alarms that have one, in order of when that is due.
    fn sends_at(&self, source: &Name, due: &[(Timestamp, &Name, &Alarm)]) -> Timestamp {
        let first = due[0].0;
        if !self.may_group {
            return first;
        }
        let mut time = first;
        for (due, _, alarm) in due {
            // A repeat is no reason to wait, and an alert that is due later than the quiet after the last starts anew.
            let is_news = alarm.times_sent == 0 || alarm.resolved.is_some();
            if is_news && *due <= time.max(first + QUIET_MILLIS) + self.after().min(QUIET_MILLIS) {
                time = time.max(*due).max(alarm.arrived + QUIET_MILLIS);
            }
        }
        let own =
            self.alarms.range((source.clone(), Name::default())..).take_while(|((one, _), _)| one == source);
        let sent =
            own.map(|(_, alarm)| alarm).filter(|alarm| alarm.times_sent > 0 && alarm.resolved.is_none());
        let (count, last) =
            sent.fold((0, Timestamp::MIN), |(count, last), alarm| (count + 1, last.max(alarm.last_sent)));
        let pause = if count > MAX_SINGLE { self.repeat().unwrap_or(i64::MAX).min(STORM_MILLIS) } else { 0 };
        time.min(first + MAX_GATHERING_MILLIS).max(last + pause)
    }

    /// Sends what is due at `out.now`, and works out [`next_due`](Self::next_due). Nothing falls due after `end`.
    pub(super) fn send_due(&mut self, end: Timestamp, out: &mut Outbox<'_>) {
        let mut by_rule = BTreeMap::<_, Vec<_>>::new();
        for ((source, id), alarm) in self.alarms.iter() {
            let due = self.due(source, alarm, out.now).filter(|due| *due <= end);
            due.into_iter().for_each(|due| by_rule.entry(source).or_default().push((due, id, alarm)));
        }
        let (mut batches, mut next_due) = (Vec::new(), None::<Timestamp>);
        for (source, mut due) in by_rule {
            due.sort_by_key(|(due, ..)| *due);
            let time = self.sends_at(source, &due).max(out.now);
            next_due = next_due.into_iter().chain([time]).min();
            let ready = due.iter().take_while(|(due, ..)| time == out.now && *due <= time);
            batches.push(Vec::from_iter(ready.map(|(_, id, _)| (source.clone(), (*id).clone()))));
        }
        self.next_due = next_due;
        for batch in batches {
            let messages = batch.iter().flat_map(|place| self.take_messages(place, out)).collect();
            messages::send(messages, self.may_group, out);
        }
    }

    fn take_messages(&mut self, place: &(Name, Name), out: &mut Outbox<'_>) -> Vec<Message> {
        let Some(mut alarm) = self.alarms.remove(place) else { return Vec::new() };
        let message = |json: &str, repeat, withdrawn| {
            Some(Message { alert: serde_json::from_str(json).ok()?, repeat, withdrawn })
        };
        if let Some(resolved) = alarm.resolved.as_ref().and_then(|json| message(json, 0, None)) {
            if alarm.times_sent == 0 && out.now - resolved.alert.timestamp > LONG_AGO_MILLIS {
                out.count(Reason::TooOld, 1);
                return Vec::new();
            }
            return message(&alarm.alert, 0, None)
                .filter(|_| alarm.times_sent == 0)
                .into_iter()
                .chain([resolved])
                .collect();
        }
        let silenced = self
            .silences
            .until(&alarm.scope(&place.0), out.now)
            .map(|until| format!("silenced until {until}"));
        let muted = alarm.acknowledged_by.as_ref().map(|by| format!("acknowledged by {by}")).or(silenced);
        alarm.is_withdrawn = muted.is_some();
        let messages = message(&alarm.alert, alarm.times_sent, muted)
            .filter(|_| !alarm.has_no_end || !alarm.is_withdrawn);
        (alarm.times_sent, alarm.last_sent) = (alarm.times_sent + 1, out.now);
        if !alarm.has_no_end && alarm.resolved.is_none() {
            self.alarms.insert(place, alarm);
        }
        Vec::from_iter(messages)
    }

    /// A clock that was far ahead has gone back to `now`.
    pub(super) fn rewind(&mut self, now: Timestamp) {
        for place in
            self.alarms.keys_where(|_, alarm| alarm.arrived.max(alarm.last_sent).is_far_ahead_of(now))
        {
            if let Some(alarm) = self.alarms.edit_last(..=place) {
                (alarm.arrived, alarm.last_sent) = (alarm.arrived.min(now), alarm.last_sent.min(now));
            }
        }
        self.look_again(now);
    }

    pub(super) fn resume(&mut self) {
        self.next_due = self.alarms.values().map(|alarm| alarm.arrived.max(alarm.last_sent)).min();
    }

    pub(super) fn state(&mut self) -> Vec<&mut dyn Stored> {
        [&mut self.alarms as &mut dyn Stored].into_iter().chain(self.silences.state()).collect()
    }
}
