//! Keeps each alert from its Firing to its Resolved, and decides when it is sent. docs/guides/alarms.md has the rules.
//!
//! It keeps those that the Sink doesn't select too, since an edit or a raised severity may make them the Sink's.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use swale_crds::rule::Severity;
use swale_crds::{ResourceId, sink};
use swale_events::{Alert, AlertState, Name, Response, Scope, Timestamp};

use super::messages::{AsJson, MAX_SINGLE, Message, Style};
use super::picker::{Picker, severity};
use super::silences::Silences;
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

/// An alert's source and ID.
type Place = (Name, Name);

#[derive(Serialize, Deserialize)]
struct Alarm {
    /// The Firing or the Occurred. It has a former severity from when it is raised until that is sent.
    start: AsJson<Message>,
    resolved: Option<AsJson<Alert>>,
    key: [Option<Name>; 2],
    has_no_end: bool,
    is_of_backlog: bool,
    /// The receive time of its start, or of its Resolved.
    arrived: Timestamp,
    times_sent: u32,
    last_sent: Timestamp,
    acknowledged_by: Option<Name>,
    is_withdrawn: bool,
}

/// What a data folder says of the resources with `startFrom: Earliest`.
#[derive(Clone, Default, PartialEq)]
pub struct Pasts {
    /// By resource: the receive time at which its past ends.
    pub ends: BTreeMap<String, Timestamp>,
    /// Whether more of a past may still come, which could resolve one of its alerts.
    pub is_unfinished: bool,
}

pub(super) struct Alarms {
    sink: String,
    after: i64,
    repeat: Option<i64>,
    /// The resources that exist. None in a plan that doesn't list them.
    sources: Option<BTreeSet<String>>,
    severities: BTreeMap<String, Severity>,
    style: Style,
    alarms: Table<Place, Alarm>,
    silences: Silences,
    pasts: Pasts,
    /// Nothing is to be sent earlier.
    pub(super) next_due: Option<Timestamp>,
}

impl Alarm {
    fn alert(&self) -> &Alert {
        &self.start.0.alert
    }

    fn is_raised(&self) -> bool {
        self.start.0.former_severity.is_some()
    }

    /// Takes a `higher` severity, which is news to whoever was sent the lower.
    fn raise(&mut self, higher: Severity) {
        let Message { alert, former_severity, .. } = &mut self.start.0;
        if higher > severity(alert) {
            let former = std::mem::replace(&mut alert.severity, <&str>::from(higher).into());
            former_severity.get_or_insert(former);
        }
    }

    /// Takes what a second Firing says, but for a lower severity.
    fn update(&mut self, firing: &Alert) {
        self.start.0.alert = Alert { severity: self.alert().severity.clone(), ..firing.clone() };
        self.raise(severity(firing));
    }
}

impl Alarms {
    pub(super) fn new(sink: &ResourceId, parameters: &sink::Parameters) -> Self {
        let given = parameters.alarms.clone().unwrap_or_default();
        let refresh = parameters.destination.forgets_alerts().then_some(REFRESH_MILLIS);
        Self {
            sink: sink.to_string(),
            after: given.after.millis(),
            repeat: given.repeat.map(|repeat| repeat.millis()).into_iter().chain(refresh).min(),
            sources: parameters.alarms.as_ref().map(|_| given.sources),
            severities: given.severities,
            style: Style::of(&parameters.destination),
            alarms: Table::new(Tag::Alarms),
            silences: Silences::new(),
            pasts: Pasts::default(),
            next_due: None,
        }
    }

    /// Whether each alert is sent as it is read.
    fn is_prompt(&self) -> bool {
        self.style == Style::OneByOne && self.after == 0
    }

    fn look_again(&mut self, time: Timestamp) {
        self.next_due = self.next_due.into_iter().chain([time]).min();
    }

    pub(super) fn set_pasts(&mut self, pasts: &Pasts) {
        if self.pasts != *pasts {
            self.pasts.clone_from(pasts);
            self.resume();
        }
    }

    /// Whether what a resource wrote at this receive time is of its past.
    pub(super) fn is_past(&self, resource: &str, time: Timestamp) -> bool {
        self.pasts.ends.get(resource).is_some_and(|end| time < *end)
    }

    fn is_past_alert(&self, source: &str, time: Timestamp) -> bool {
        self.is_past(source, time) || self.is_past(&self.sink, time)
    }

    pub(super) fn on_response(&mut self, response: Response, now: Timestamp) {
        match response {
            Response::Silence(silence) => self.silences.add(silence),
            Response::Acknowledgement(one) => {
                let place = (one.source.into(), one.id);
                if !self.alarms.contains_key(&place) {
                    self.silences.keep_early(&place.1, one.by, one.received_at);
                } else if let Some(alarm) = self.alarms.edit_last(..=place) {
                    alarm.acknowledged_by = Some(one.by);
                }
            }
        }
        self.look_again(now);
    }

    /// Whether a person has asked to hear no more of it.
    pub(super) fn is_muted(&self, alert: &Alert, now: Timestamp) -> bool {
        let alarm = self.alarms.get(&(Name::from(&alert.source), alert.id.clone()));
        alarm.is_some_and(|alarm| alarm.acknowledged_by.is_some())
            || self.silences.until(&Scope::of(alert), now).is_some()
    }

    /// Whether to tell of an alert that is past. It is over, so there is nothing to escalate.
    pub(super) fn tells_of_past(&self, alert: &Alert, now: Timestamp) -> bool {
        self.after == 0
            && !self.is_past_alert(&alert.source, now)
            && self.silences.until(&Scope::of(alert), now).is_none()
    }

    /// Gives what is to be sent at once. `now` is its receive time. Of history, only what still fires at its end is sent.
    pub(super) fn on_alert(
        &mut self,
        alert: &Alert,
        (now, is_history): (Timestamp, bool),
        picker: &Picker,
    ) -> Vec<Message> {
        let is_history = is_history || self.is_past_alert(&alert.source, now);
        let (place, mut messages) = ((Name::from(&alert.source), alert.id.clone()), Vec::new());
        // An ID that is used again must not hide the end of its last use.
        if self.alarms.get(&place).is_some_and(|alarm| alarm.resolved.is_some()) {
            if alert.state == AlertState::Resolved {
                return messages;
            }
            messages = self.take_messages(&place, now);
        }
        let known = self.alarms.remove(&place);
        let is_new = known.is_none();
        let mut alarm = known.unwrap_or_else(|| Alarm {
            start: AsJson(Message::of(alert.clone())),
            resolved: None,
            key: [alert.node_group_id.clone(), alert.node_id.clone()],
            has_no_end: alert.state == AlertState::Occurred,
            is_of_backlog: now - alert.timestamp > LONG_AGO_MILLIS,
            arrived: now,
            times_sent: 0,
            last_sent: Timestamp::MIN,
            acknowledged_by: self.silences.take_early(&alert.id),
            is_withdrawn: false,
        });
        if alert.state == AlertState::Firing {
            let is_revised = alarm.times_sent > 0 && alert.received_at > alarm.alert().received_at;
            alarm.update(alert);
            // A second Firing that is no worse is news only to a program, which may go by its `affects`.
            let is_silenced = self.silences.until(&Scope::of(alert), now).is_some();
            if is_revised && self.is_prompt() && !is_history && !alarm.is_raised() && !is_silenced {
                messages.push(Message::of(alarm.alert().clone()));
            }
        } else {
            if alarm.times_sent == 0 {
                alarm.raise(severity(alert));
            }
            if !self.is_end_wanted(&alarm, alert, (now, is_history), picker) {
                return messages;
            }
        }
        if alert.state == AlertState::Resolved {
            // Its Firing is unknown, as after damage, so there is only the end to tell.
            alarm.times_sent += u32::from(is_new);
            (alarm.resolved, alarm.arrived) = (Some(AsJson(alert.clone())), now);
        }
        self.alarms.insert(&place, alarm);
        if !self.is_prompt() || is_history || self.severities.get(&alert.source) > Some(&severity(alert)) {
            let gathers = self.style == Style::Summaries;
            self.look_again(now + if gathers { QUIET_MILLIS.min(self.after.max(1)) } else { 0 });
        }
        if self.is_prompt() && !is_history {
            let due = |all: &Self| all.due(all.alarms.get(&place)?, now, picker);
            if due(self).is_some_and(|due| due <= now) {
                messages.extend(self.take_messages(&place, now));
            }
            due(self).into_iter().for_each(|due| self.look_again(due));
        }
        messages
    }

    /// Whether an Occurred or a Resolved is to be sent. The Resolved of what was never sent brings its Firing with it.
    fn is_end_wanted(
        &self,
        alarm: &Alarm,
        end: &Alert,
        (now, is_history): (Timestamp, bool),
        picker: &Picker,
    ) -> bool {
        let is_silenced = self.silences.until(&Scope::of(end), now).is_some();
        if alarm.times_sent > 0 {
            return !(is_silenced && alarm.is_withdrawn);
        }
        // In a backlog, its timestamps show that it would have been escalated.
        let lasted = (now - alarm.arrived).max(end.timestamp - alarm.alert().timestamp);
        let is_in_hand = alarm.acknowledged_by.is_some() && !self.is_prompt();
        picker.has_alert(alarm.alert()) && lasted >= self.after && !is_history && !is_silenced && !is_in_hand
    }

    /// When the alarm next has a message, as things stand at `now`.
    fn due(&self, alarm: &Alarm, now: Timestamp, picker: &Picker) -> Option<Timestamp> {
        if alarm.resolved.is_some() || alarm.has_no_end {
            return Some(alarm.arrived);
        }
        let source = &alarm.alert().source;
        // A resource that is deleted never resolves its alerts. If it is put back, they may still be firing.
        let is_deleted =
            self.sources.as_ref().is_some_and(|sources| !sources.contains(source)) && source != Alert::SITE;
        let may_have_ended = self.pasts.is_unfinished && self.is_past_alert(source, alarm.arrived);
        if is_deleted || may_have_ended && alarm.times_sent == 0 || !picker.has_alert(alarm.alert()) {
            return None;
        }
        let silent_until = self.silences.until(&Scope::of(alarm.alert()), now);
        let is_acknowledged = alarm.acknowledged_by.is_some();
        let withdraws = self.style == Style::SummariesOfMissed;
        if withdraws
            && (is_acknowledged || silent_until.is_some())
            && alarm.times_sent > 0
            && !alarm.is_withdrawn
        {
            return Some(now);
        }
        let due = match alarm.times_sent {
            0 if self.is_prompt() => alarm.arrived,
            // It is worse than what was acknowledged.
            0 if alarm.is_raised() && self.after == 0 => alarm.arrived,
            1.. if alarm.is_raised() => alarm.last_sent,
            _ if is_acknowledged => return None,
            0 => alarm.arrived + self.after.max(if alarm.is_of_backlog { BACKLOG_WAIT_MILLIS } else { 0 }),
            _ if alarm.is_withdrawn => alarm.last_sent,
            _ => alarm.last_sent + self.repeat?,
        };
        Some(due.max(silent_until.unwrap_or(due)))
    }

    /// When one rule's next messages go out, given its alarms that have one, in order of when that is due.
    fn sends_at(&self, source: &Name, due: &[(Timestamp, &Name, &Alarm)]) -> Timestamp {
        let first = due[0].0;
        if self.style != Style::Summaries {
            return first;
        }
        let mut time = first;
        for (due, _, alarm) in due {
            // A repeat is no reason to wait, and an alert that is due later than the quiet after the last starts anew.
            let is_news = alarm.times_sent == 0 || alarm.resolved.is_some() || alarm.is_raised();
            if is_news && *due <= time.max(first + QUIET_MILLIS) + self.after.min(QUIET_MILLIS) {
                time = time.max(*due).max(alarm.arrived + QUIET_MILLIS);
            }
        }
        let own =
            self.alarms.range((source.clone(), Name::default())..).take_while(|((one, _), _)| one == source);
        let sent =
            own.map(|(_, alarm)| alarm).filter(|alarm| alarm.times_sent > 0 && alarm.resolved.is_none());
        let (count, last) =
            sent.fold((0, Timestamp::MIN), |(count, last), alarm| (count + 1, last.max(alarm.last_sent)));
        let pause = if count > MAX_SINGLE { self.repeat.unwrap_or(i64::MAX).min(STORM_MILLIS) } else { 0 };
        time.min(first + MAX_GATHERING_MILLIS).max(last + pause)
    }

    /// Gives each rule's messages that are due at `now`, and works out [`next_due`](Self::next_due). Nothing falls due
    /// after `end`.
    pub(super) fn take_due(&mut self, now: Timestamp, end: Timestamp, picker: &Picker) -> Vec<Vec<Message>> {
        self.raise_to_rules();
        let mut by_rule = BTreeMap::<_, Vec<_>>::new();
        for ((source, id), alarm) in self.alarms.iter() {
            if let Some(due) = self.due(alarm, now, picker).filter(|due| *due <= end) {
                by_rule.entry(source).or_default().push((due, id, alarm));
            }
        }
        let (mut batches, mut next_due) = (Vec::new(), None::<Timestamp>);
        for (source, mut due) in by_rule {
            due.sort_by_key(|(due, ..)| *due);
            let time = self.sends_at(source, &due).max(now);
            next_due = next_due.into_iter().chain([time]).min();
            let ready = due.iter().take_while(|(due, ..)| time == now && *due <= time);
            batches.push(Vec::from_iter(ready.map(|(_, id, _)| (source.clone(), (*id).clone()))));
        }
        self.next_due = next_due;
        let messages = |batch: Vec<Place>| {
            let mut messages = Vec::from_iter(batch.iter().flat_map(|place| self.take_messages(place, now)));
            messages.sort_by_key(|Message { alert, .. }| (alert.received_at, alert.since));
            messages
        };
        batches.into_iter().map(messages).collect()
    }

    /// A rule that an edit has made more severe doesn't fire again for what is firing already.
    fn raise_to_rules(&mut self) {
        let of_rule = |alarm: &Alarm| self.severities.get(&alarm.alert().source).copied();
        let is_lower = |_: &Place, alarm: &Alarm| {
            alarm.resolved.is_none() && of_rule(alarm) > Some(severity(alarm.alert()))
        };
        for place in self.alarms.keys_where(is_lower) {
            if let Some(alarm) = self.alarms.edit_last(..=place) {
                alarm.raise(of_rule(alarm).unwrap_or_default());
            }
        }
    }

    fn take_messages(&mut self, place: &Place, now: Timestamp) -> Vec<Message> {
        let Some(mut alarm) = self.alarms.remove(place) else { return Vec::new() };
        if let Some(AsJson(resolved)) = alarm.resolved {
            let AsJson(start) = alarm.start;
            if alarm.times_sent == 0 {
                return vec![Message::of(start.alert), Message::of(resolved)];
            }
            let last_sent = start.former_severity.unwrap_or(start.alert.severity);
            let former_severity = Some(last_sent).filter(|former| *former != resolved.severity);
            return vec![Message { former_severity, ..Message::of(resolved) }];
        }
        let former_severity = alarm.start.0.former_severity.take().filter(|_| alarm.times_sent > 0);
        let silenced = self
            .silences
            .until(&Scope::of(alarm.alert()), now)
            .map(|until| format!("silenced until {until}"));
        let acknowledged = alarm.acknowledged_by.as_ref().map(|by| format!("acknowledged by {by}"));
        let message = Message {
            alert: alarm.alert().clone(),
            repeat: Some(alarm.times_sent).filter(|count| *count > 0 && former_severity.is_none()),
            withdrawn: acknowledged.or(silenced).filter(|_| self.style == Style::SummariesOfMissed),
            former_severity,
        };
        alarm.is_withdrawn = message.withdrawn.is_some();
        (alarm.times_sent, alarm.last_sent) = (alarm.times_sent + 1, now);
        if !alarm.has_no_end {
            self.alarms.insert(place, alarm);
        }
        vec![message]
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
