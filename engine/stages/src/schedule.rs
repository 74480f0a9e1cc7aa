//! Gives each group's value of a Schedule as it changes, by its timetable or by a person.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use swale_crds::Stage;
use swale_crds::schedule::{Parameters, Timetable};
use swale_events::{Measurement, Name, Reason, ScheduleChange, Timestamp};

use crate::Event;
use crate::key::Key;
use crate::kinds::Start;
use crate::output::{Outbox, Port};
use crate::state::{Stored, Table, Tag};
use crate::task::{Arrival, Context, Drive, Driver, Incoming, Logic, Timer, Timers, reschedule};

const GIVEN: Tag = Tag::Own0;
const CHANGES: Tag = Tag::Own1;
const LABEL: Tag = Tag::Own2;

pub(crate) struct Schedule {
    id: Name,
    parameters: Parameters,
    timetable: Timetable,
    given: Table<Key, Given>,
    changes: Table<Key, Change>,
    /// The name and the unit that the last results have.
    label: Table<(), (String, Option<String>)>,
    /// When each group's timer is due.
    due: BTreeMap<Key, Timestamp>,
}

/// A group's last result.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Given {
    value: f64,
    timestamp: Timestamp,
}

/// A person's.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Change {
    value: f64,
    from: Timestamp,
    until: Timestamp,
}

impl Start for Parameters {
    fn start(&self, stage: &Stage, partitions: usize) -> Box<dyn Drive> {
        let schedule = Schedule {
            id: stage.id.to_string().into(),
            parameters: self.clone(),
            timetable: Timetable::new(self),
            given: Table::new(GIVEN),
            changes: Table::new(CHANGES),
            label: Table::new(LABEL),
            due: BTreeMap::new(),
        };
        Driver::boxed(schedule, stage, partitions)
    }
}

fn key_of(group: &str) -> Key {
    Key { group: (group != ScheduleChange::NO_GROUP).then(|| group.into()), node: None }
}

fn decode(event: &Event) -> Result<ScheduleChange, &'static str> {
    let change = serde_json::from_slice::<ScheduleChange>(event.json()).ok();
    change.filter(|change| change.received_at.civil().is_some()).ok_or("not a change of a Schedule")
}

impl Schedule {
    /// Gives the group's value if that has changed, and sets its timer.
    fn update(&mut self, key: &Key, context: &mut Context<'_>) {
        let now = context.out.now;
        let due = match (context.start(), self.given.get(key)) {
            (None, _) => None,
            (Some(start), _) if now < start => Some(start),
            // To a reader, a second result with one timestamp would be a repeat.
            (_, Some(last)) if last.timestamp >= now => Some(last.timestamp + 1),
            _ => self.give(key, &mut context.out),
        };
        // A recording says nothing of the time after its end.
        let due = due.filter(|due| *due <= context.end);
        reschedule(context.timers, key, self.due.remove(key), due);
        self.due.extend(due.map(|due| (key.clone(), due)));
    }

    /// Says when the value may next change.
    fn give(&mut self, key: &Key, out: &mut Outbox<'_>) -> Option<Timestamp> {
        let (now, last) = (out.now, self.given.get(key).copied());
        let group = key.group.as_deref().unwrap_or(ScheduleChange::NO_GROUP);
        let Some(&default) = self.parameters.defaults.get(group) else {
            // Readers must be told, or they would keep the last value for ever, and a valve open.
            self.changes.remove(key);
            if self.given.remove(key).is_some() {
                out.emit_void(Port::Main, self.parameters.name.as_str(), key, now);
            }
            return None;
        };
        let (value, due) = match self.changes.get(key).filter(|change| now < change.until) {
            Some(change) => (self.parameters.within_range(change.value), change.until),
            None => {
                self.changes.remove(key);
                let next = self.timetable.next_change(now, default).map(|step| step.time);
                (self.timetable.at(now, default).value, next.unwrap_or(Timetable::horizon(now)))
            }
        };
        if last.is_none_or(|last| last.value != value) {
            self.given.insert(key, Given { value, timestamp: now });
            self.emit(key, value, out);
        }
        Some(due)
    }

    fn present_label(&self) -> (String, Option<String>) {
        (self.parameters.name.to_string(), self.parameters.unit.clone())
    }

    fn emit(&mut self, key: &Key, value: f64, out: &mut Outbox<'_>) {
        if self.label.is_empty() {
            self.label.insert(&(), self.present_label());
        }
        let result = Measurement {
            name: self.parameters.name.as_str().into(),
            value,
            unit: self.parameters.unit.as_ref().map(Name::from),
            node_group_id: key.group.clone(),
            timestamp: out.now,
            received_at: out.now,
            revision: Some(0),
            ..Measurement::default()
        };
        out.emit(Port::Main, key.group.as_deref(), Event::from_result(result, &out.sender.origin, None));
    }
}

impl Logic for Schedule {
    type Input = Event;

    fn select<'a>(&self, _: usize, event: &'a Event, _: Timestamp) -> Result<Option<Arrival>, &'a str> {
        let ScheduleChange { schedule, received_at, .. } = decode(event)?;
        Ok((schedule == self.id).then_some(Arrival { received_at, timestamp: received_at }))
    }

    fn receive(&mut self, event: &Event, _: Incoming<'_>, context: &mut Context<'_>) {
        let Ok(ScheduleChange { node_group_id: group, value, until, received_at, .. }) = decode(event) else {
            return;
        };
        if !self.parameters.defaults.contains_key(group.as_str()) {
            let message = format!("{} has no group `{group}`", self.id);
            return context.out.reject(Reason::Refused, &message, Some(&group), event.json());
        }
        let (key, until) = (key_of(&group), until.min(received_at + ScheduleChange::MAX_MILLIS));
        self.changes.insert(&key, Change { value, from: received_at, until });
        self.update(&key, context);
    }

    fn wake(&mut self, timer: &Timer, context: &mut Context<'_>) {
        if context.out.now <= context.end && context.out.sender.owns(&timer.key) {
            self.update(&timer.key, context);
        }
    }

    /// Readers drop the results with wrong dates, so each group's value is given again.
    fn rewind(&mut self, context: &mut Context<'_>) {
        self.given.remove_range(..);
        for key in self.changes.keys_where(|_, change| change.from > context.out.now) {
            self.changes.remove(&key);
        }
    }

    fn state(&mut self) -> Vec<&mut dyn Stored> {
        vec![&mut self.given, &mut self.changes, &mut self.label]
    }

    /// Every group is looked at straight away, since the resource may have been edited.
    fn resume(&mut self, timers: &mut Timers) {
        self.due.clear();
        if self.label.get(&()).is_some_and(|label| *label != self.present_label()) {
            self.label.remove(&());
            // No value equals NaN, so each group's is given again.
            self.given.edit_all(|given| given.value = f64::NAN);
        }
        let groups = self.parameters.defaults.keys().map(|group| key_of(group));
        timers.extend(groups.chain(self.given.keys().cloned()).map(Timer::at_start));
    }
}
