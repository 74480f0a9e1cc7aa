//! Holds each key's value at its set point.
//!
//! A *loop* is one key's control. Its value is the mean of its sensors that aren't silent, and it gives an output at each live
//! value and each change of its set point. It goes by receive time, in which its device acts. Its integral grows only while
//! the loop is *closed*, that is while a device can be taken to follow the output. `law` has the arithmetic.

mod law;
mod values;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use swale_crds::controller::Parameters;
use swale_crds::{GroupBy, Selection, Stage};
use swale_events::{Command, ExtraData, Measurement, Name, Reason, Timestamp};

use self::law::Law;
use self::values::{Latest, Mean};
use crate::conversions::Conversions;
use crate::event::{Event, FromEvent};
use crate::key::Key;
use crate::kinds::Start;
use crate::output::{Outbox, Port};
use crate::readings;
use crate::state::{HashTable, Stored, Table, Tag, idlest};
use crate::task::{Arrival, Context, Drive, Driver, Incoming, Logic, Restart, Timer, Timers, reschedule};

const LOOPS: Tag = Tag::Own0;
const SENSORS: Tag = Tag::Own1;
const SET_POINTS: Tag = Tag::Own2;
const OVERRIDES: Tag = Tag::Own3;
const SOURCES: Tag = Tag::Own4;

/// For a loop that an edit has taken away.
const DROPPED_TIMER: i64 = 6;

/// The field of a result's `extraData` which says that it has no new value behind it.
pub(crate) const REPEATED: &str = "repeated";

/// Whether a change of a Schedule or a set point has brought this result about, so that it is no sign of life of a sensor.
pub(crate) fn is_repeated(result: &Measurement) -> bool {
    result.revision.is_some() && result.extra_data.as_ref().is_some_and(|data| data.contains_key(REPEATED))
}

struct Controller {
    given: Parameters,
    law: Law,
    selection: Selection,
    conversions: Conversions,
    loops: HashTable<Key, Loop>,
    /// The keys of `loops`, in the order in which a set point that covers several has them judged.
    ordered: BTreeSet<Key>,
    sensors: HashTable<Key, Latest>,
    set_points: HashTable<Key, Latest>,
    /// For each group, when the override of each of its devices ends.
    overrides: Table<Key, BTreeMap<Name, Timestamp>>,
    /// What `sensors` and `set_points` are values of, which an edit may change.
    sources: Table<(), [String; 2]>,
}

#[derive(Default, Serialize, Deserialize)]
struct Loop {
    mean: Mean,
    /// Of its last live value.
    unit: Option<Name>,
    /// The receive time of its last live value.
    heard: Timestamp,
    integral: Option<f64>,
    /// The receive time of its last output, and the error then. None once that output has lapsed.
    error: Option<(Timestamp, f64)>,
    /// Of its last result.
    timestamp: Timestamp,
}

impl Controller {
    fn new(given: &Parameters) -> Self {
        Self {
            given: given.clone(),
            law: Law::new(given),
            selection: Selection::new(&given.filter),
            conversions: Conversions::default(),
            loops: HashTable::new(LOOPS),
            ordered: BTreeSet::new(),
            sensors: HashTable::new(SENSORS),
            set_points: HashTable::new(SET_POINTS),
            overrides: Table::new(OVERRIDES),
            sources: Table::new(SOURCES),
        }
    }

    fn present_sources(&self) -> [String; 2] {
        let Parameters { measured, set_point, flow, filter, .. } = &self.given;
        let of_sensors = serde_json::json!([measured.source, measured.group_by, flow.group_by, filter]);
        let of_set_points = serde_json::json!(set_point.as_ref().map(|feed| (&feed.source, feed.group_by)));
        [of_sensors.to_string(), of_set_points.to_string()]
    }

    fn on_value(&mut self, reading: &Measurement, context: &mut Context<'_>) {
        let (now, sensor, feed) = (context.out.now, Key::of(reading), &self.given.measured);
        if context.out.has_left(&sensor, reading.timestamp) {
            return;
        }
        let is_newest = self.sensors.get(&sensor).is_none_or(|latest| latest.is_before(reading));
        if !is_newest || now - reading.timestamp > feed.max_age.millis() {
            return context.out.count(Reason::Late, 1);
        }
        let key = sensor.under(self.given.flow.group_by);
        let state = self.loops.edit(&key, || {
            self.ordered.insert(key.clone());
            Loop::default()
        });
        let latest = self.sensors.edit(&sensor, || Latest::new(reading, now));
        if latest.due.is_some() {
            state.mean.remove(latest.value);
        }
        state.mean.add(reading.value);
        state.unit.clone_from(&reading.unit);
        latest.replace(reading, now);
        // A timer that falls due too early is set again then, which spares most readings that work.
        let lapses_at = latest.lapses_at(&sensor, feed, &context.out);
        if latest.due.is_none_or(|due| lapses_at < due) {
            reschedule(context.timers, &sensor, latest.due.replace(lapses_at), Some(lapses_at));
        }
        self.judge(&key, Some(reading.timestamp), &mut context.out);

        for sensor in idlest(self.sensors.iter().map(|(sensor, latest)| (latest.pace.heard(), sensor))) {
            self.forget(&sensor, context.timers);
            context.out.count(Reason::Forgotten, 1);
        }
    }

    fn on_set_point(&mut self, result: &Measurement, out: &mut Outbox<'_>) {
        let Some(feed) = &self.given.set_point else { return };
        let (place, received_at) = (Key::of(result), result.received_at.min(out.now));
        if !result.quality.is_good() {
            if self.set_points.remove(&place).is_some() && received_at == out.now {
                self.judge_within(&place, out);
            }
            return;
        }
        let before = self.set_points.get(&place);
        let is_live = received_at - result.timestamp <= feed.max_age.millis();
        if !(feed.is_lasting || is_live && before.is_none_or(|latest| latest.is_before(result))) {
            return out.count(Reason::Late, 1);
        }
        let is_change = before.is_none_or(|latest| {
            (latest.value, &latest.unit) != (result.value, &result.unit)
                || latest.lapses_at(&place, feed, out) <= out.now
        });
        self.set_points.edit(&place, || Latest::new(result, received_at)).replace(result, received_at);
        // After an edit the whole past of a new source comes at once, and no device may follow it through that.
        if is_change && received_at == out.now {
            self.judge_within(&place, out);
        }
        for place in idlest(self.set_points.iter().map(|(place, latest)| (latest.pace.heard(), place))) {
            self.set_points.remove(&place);
        }
    }

    /// Judges the loops that have the set point of `place`.
    fn judge_within(&mut self, place: &Key, out: &mut Outbox<'_>) {
        let covered = self.ordered.range(place..).take_while(|key| place.covers(key));
        for key in Vec::from_iter(covered.cloned()) {
            self.judge(&key, None, out);
        }
    }

    /// A person's command to a device behind the Controller.
    fn as_override(&self, event: &Event) -> Option<Command> {
        // Nearly all commands are the Actuators' own, which need no decoding.
        let json = str::from_utf8(event.json()).ok().filter(|json| json.contains(Command::OVERRIDE))?;
        let command: Command = serde_json::from_str(json).ok()?;
        let is_ours =
            self.given.devices.iter().any(|devices| devices.has(&command.node_group_id, &command.device));
        (command.source == Command::OVERRIDE && is_ours).then_some(command)
    }

    fn on_override(&mut self, command: Command) {
        let group = Key { group: Some(command.node_group_id), node: None }.under(self.given.flow.group_by);
        self.overrides.edit(&group, BTreeMap::new).insert(command.device, command.expires_at);
    }

    /// Whether a device of the key's has been overridden at any time after `time`.
    fn is_overridden_after(&self, key: &Key, time: Timestamp) -> bool {
        let ends = || self.overrides.get(&key.under(GroupBy::Group));
        !self.overrides.is_empty() && ends().is_some_and(|ends| ends.values().any(|end| *end > time))
    }

    /// In the `unit` of the measured value. Where there is none, it has reported why.
    fn set_point(&self, key: &Key, unit: Option<&Name>, out: &mut Outbox<'_>) -> Option<f64> {
        let in_force = self.given.set_point.as_ref().and_then(|feed| {
            let place = key.under(feed.group_by);
            self.set_points.get(&place).filter(|latest| out.now < latest.lapses_at(&place, feed, out))
        });
        let Some(latest) = in_force else {
            if self.given.fixed_set_point.is_none() {
                out.count(Reason::InputMissing, 1);
                out.count_missing("setPoint");
            }
            return self.given.fixed_set_point;
        };
        let Some((from, to)) = latest.unit.as_ref().zip(unit) else { return Some(latest.value) };
        let conversion = self.conversions.between(from, to);
        if conversion.is_none() {
            let message = format!(
                "the set point is in `{from}`, which can't be converted to `{to}`, so there is no output; correct its unit"
            );
            let original =
                serde_json::json!({"nodeGroupId": key.group, "setPoint": latest.value, "unit": from});
            out.reject(Reason::UnknownUnit, &message, key.group.as_deref(), original.to_string().as_bytes());
        }
        conversion.map(|conversion| conversion.apply(latest.value))
    }

    /// Gives a loop's output. `measured_at` is the timestamp of its new value, if it has one.
    fn judge(&mut self, key: &Key, measured_at: Option<Timestamp>, out: &mut Outbox<'_>) {
        let now = out.now;
        let Some(state) = self.loops.get(key) else { return };
        let Some(measured) = state.mean.value() else { return };
        let set_point = self.set_point(key, state.unit.as_ref(), out);
        let is_followed = self.given.open_after.is_none_or(|after| now - state.heard <= after.millis());
        let while_closed =
            state.error.filter(|(since, _)| is_followed && !self.is_overridden_after(key, *since));

        let Some(state) = self.loops.get_mut(key) else { return };
        let Some(set_point) = set_point else {
            if state.error.take().is_some() {
                self.give_up(key, out);
            }
            return;
        };
        let mut integral = self.law.usable(state.integral);
        if let Some((since, error)) = while_closed {
            integral = self.law.integrate(integral, error, now - since);
        }
        let error = self.law.error(set_point, measured);
        state.integral = Some(integral);
        state.error = Some((now, error));
        // Later stages take a result that is older than the last for a late one.
        state.timestamp = measured_at.unwrap_or(now).max(state.timestamp + 1).min(now);

        let mut extra_data = ExtraData::new();
        extra_data.insert("measured".into(), measured.into());
        extra_data.insert("setPoint".into(), set_point.into());
        if measured_at.is_some() {
            state.heard = now;
        } else {
            extra_data.insert(REPEATED.into(), true.into());
        }
        let result = Measurement {
            name: self.given.flow.quantity.as_str().into(),
            value: self.law.output(integral, error),
            unit: Some(self.given.output.unit.as_str().into()),
            node_id: key.node.clone(),
            node_group_id: key.group.clone(),
            timestamp: state.timestamp,
            received_at: now,
            extra_data: Some(extra_data),
            revision: Some(0),
            ..Measurement::default()
        };
        let result = Event::from_result(result, &out.sender.origin, None);
        out.emit_keyed(Port::Main, key.group.clone(), result);
    }

    /// Says that a loop has no output, or an Actuator would keep to the last until its limit of silence.
    fn give_up(&self, key: &Key, out: &mut Outbox<'_>) {
        out.emit_void(Port::Main, self.given.flow.quantity.as_str(), key, out.now);
    }

    /// Takes a sensor out of its loop's mean. Says whether the loop is left with none.
    fn silence(&mut self, sensor: &Key, timers: &mut Timers) -> bool {
        let state = self.loops.get_mut(&sensor.under(self.given.flow.group_by));
        let Some((state, latest)) = state.zip(self.sensors.get_mut(sensor)) else { return false };
        if let Some(due) = latest.due.take() {
            reschedule(timers, sensor, Some(due), None);
            state.mean.remove(latest.value);
        }
        let is_blind = state.mean.value().is_none();
        state.error.take_if(|_| is_blind);
        is_blind
    }

    /// Each loop keeps its integral, and waits for a fresh value.
    fn forget_values(&mut self) {
        clear(&mut self.sensors);
        self.loops.edit_all(|state| *state = Loop { integral: state.integral, ..Loop::default() });
    }
}

fn clear(table: &mut HashTable<Key, Latest>) {
    for key in table.keys_where(|_, _| true) {
        table.remove(&key);
    }
}

impl Start for Parameters {
    fn start(&self, stage: &Stage, partitions: usize) -> Box<dyn Drive> {
        Driver::boxed(Controller::new(self), stage, partitions)
    }
}

impl Logic for Controller {
    type Input = Event;
    const QUOTES_INPUT: bool = false;
    const HEEDS_RESTARTS: bool = true;
    const HEEDS_DEPARTURES: bool = true;

    fn select<'a>(&self, input: usize, event: &'a Event, _: Timestamp) -> Result<Option<Arrival>, &'a str> {
        // A set point and an override go before a value of the same millisecond.
        let first = |received_at| Arrival { received_at, timestamp: Timestamp::MIN };
        if self.given.feed(input).is_none() {
            return Ok(self.as_override(event).map(|command| first(command.received_at)));
        }
        let reading = Measurement::from_event(event)?;
        let arrival = readings::select(&self.selection, reading).filter(|_| reading.value.is_finite());
        if input == 0 {
            return Ok(arrival);
        }
        let void =
            || readings::arrival_of_void(reading).filter(|_| readings::is_selected(&self.selection, reading));
        Ok(arrival.or_else(void).map(|arrival| first(arrival.received_at)))
    }

    fn receive(&mut self, event: &Event, Incoming { input, .. }: Incoming<'_>, context: &mut Context<'_>) {
        if self.sources.is_empty() {
            self.sources.insert(&(), self.present_sources());
        }
        if self.given.feed(input).is_none() {
            if let Some(command) = self.as_override(event) {
                self.on_override(command);
            }
            return;
        }
        match Measurement::from_event(event) {
            Ok(reading) if input == 0 => self.on_value(reading, context),
            Ok(result) => self.on_set_point(result, &mut context.out),
            Err(_) => {}
        }
    }

    fn wake(&mut self, timer: &Timer, context: &mut Context<'_>) {
        if timer.window == DROPPED_TIMER {
            self.loops.remove(&timer.key);
            self.ordered.remove(&timer.key);
            return self.give_up(&timer.key, &mut context.out);
        }
        let Some(latest) = self.sensors.get_mut(&timer.key) else { return };
        let lapses_at = latest.lapses_at(&timer.key, &self.given.measured, &context.out);
        if lapses_at > context.out.now {
            latest.due = Some(lapses_at);
            context.timers.insert(Timer::of(&timer.key, lapses_at));
        } else {
            self.silence(&timer.key, context.timers);
        }
    }

    fn forget(&mut self, sensor: &Key, timers: &mut Timers) {
        if self.silence(sensor, timers) {
            let key = sensor.under(self.given.flow.group_by);
            self.loops.remove(&key);
            self.ordered.remove(&key);
        }
        self.sensors.remove(sensor);
    }

    fn release(&mut self, context: &mut Context<'_>) {
        let out = &context.out;
        for sensor in self.sensors.keys_where(|sensor, latest| out.has_left(sensor, latest.pace.timestamp()))
        {
            self.silence(&sensor, context.timers);
        }
    }

    /// What a backup says of a house may be long untrue.
    fn restart(&mut self, restart: Restart, _: Timestamp) {
        if restart == Restart::FromBackup {
            self.forget_values();
        }
    }

    fn rewind(&mut self, context: &mut Context<'_>) {
        let now = context.out.now;
        self.forget_values();
        self.set_points.edit_all(|latest| latest.pace.rewind(now));
        self.overrides.edit_all(|ends| ends.retain(|_, end| *end - now <= Command::MAX_TTL));
    }

    fn state(&mut self) -> Vec<&mut dyn Stored> {
        vec![&mut self.loops, &mut self.sensors, &mut self.set_points, &mut self.overrides, &mut self.sources]
    }

    fn resume(&mut self, timers: &mut Timers) {
        let present = self.present_sources();
        if let Some(stored) = self.sources.get(&()).filter(|stored| **stored != present).cloned() {
            if stored[0] != present[0] {
                self.forget_values();
            }
            if stored[1] != present[1] {
                clear(&mut self.set_points);
            }
            self.sources.insert(&(), present);
        }
        for key in self.loops.keys_where(|key, _| key.grouping() != self.given.flow.group_by) {
            self.loops.remove(&key);
        }
        let dropped =
            self.loops.keys_where(|key, _| !self.selection.has(key.group.as_deref(), key.node.as_deref()));
        timers.extend(dropped.into_iter().map(|key| Timer {
            due: Timestamp::MIN,
            key,
            window: DROPPED_TIMER,
        }));
        self.ordered = self.loops.iter().map(|(key, _)| key.clone()).collect();
        timers
            .extend(self.sensors.iter().filter_map(|(sensor, latest)| Some(Timer::of(sensor, latest.due?))));
    }
}
