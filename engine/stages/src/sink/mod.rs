//! A Sink's task: picks what the Sink is to write, and passes it to the Sink's outlet.
//!
//! It takes each record as it comes, so a source that is stopped holds no other up. Its `inputs` give each event's
//! type, and the `picker` says which are its own.
//! `alarms` decides when alerts become `messages`, given people's `silences`; `overrides` lets a person's command come first;
//! `heartbeat` shows life. Of what late readings bring, `corrections` says which go on, and `past_alerts` makes summaries.
//!
//! With a `store`, events wait in the `queue` until `delivery` has got them there, in the order of `turns`. If it can't,
//! `undelivered` tells a person.
//!
//! On a log, an input's watermark is the time up to which the Sink has read it. So timers wait for a backlog, and then
//! fire once, for the present. In a recording they fire between the records, each at its own time.

mod alarms;
mod corrections;
mod delivery;
mod heartbeat;
mod inputs;
mod messages;
mod overrides;
mod past_alerts;
mod picker;
mod queue;
mod silences;
mod store;
mod turns;
mod undelivered;

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::de::DeserializeOwned;
use swale_crds::Stage;
use swale_crds::sink::{self, Destination};
use swale_events::{Alert, Command, EventType, Reason, Timestamp};

use self::alarms::Alarms;
pub use self::alarms::Pasts;
use self::corrections::Corrections;
use self::delivery::Delivery;
pub use self::delivery::{Failure, Outcome};
use self::heartbeat::Heartbeat;
use self::inputs::Content;
use self::messages::{Message, Style};
use self::overrides::Overrides;
use self::past_alerts::PastAlerts;
use self::picker::{Head, Picker};
use self::queue::Entry;
use self::store::Damage;
pub use self::store::Handover;
pub use self::turns::Letter;
use crate::event::{Event, FromEvent};
use crate::kinds::Start;
use crate::output::{Outbox, Output, Port, Sender};
use crate::state::{Stored, Table, Tag};
use crate::task::{Drive, Received, Restart};

pub struct Sink {
    sender: Sender,
    picker: Picker,
    /// Whether its events are messages, and not a database's rows.
    notifies: bool,
    takes_alerts: bool,
    style: Style,
    corrections: Corrections,
    alarms: Alarms,
    /// Home Assistant shows only the present.
    takes_past_alerts: bool,
    past_alerts: PastAlerts,
    overrides: Overrides,
    heartbeat: Option<Heartbeat>,
    has_store: bool,
    delivery: Delivery,
    damage: Damage,
    /// Each input's topic, and what it holds.
    inputs: Vec<(String, Content)>,
    /// By topic: when an edit added the input. The alerts that it had before are history.
    input_starts: Table<(), BTreeMap<String, Timestamp>>,
    /// The stage's, which is new whenever its inputs are.
    start_time: Timestamp,
    /// For each input partition.
    watermarks: Vec<Timestamp>,
    present: Timestamp,
    /// None in a recording.
    wall_clock: Option<Timestamp>,
    end: Timestamp,
}

impl Sink {
    pub(crate) fn new(parameters: &sink::Parameters, stage: &Stage, partitions: usize) -> Self {
        let inputs = Vec::from_iter(
            stage.inputs.iter().map(|input| (input.topic.to_string(), Content::of(input, stage))),
        );
        let mut input_starts = Table::<(), _>::new(Tag::InputStarts);
        input_starts.insert(&(), inputs.iter().map(|(topic, _)| (topic.clone(), Timestamp::MIN)).collect());
        Self {
            sender: Sender::new(stage),
            picker: Picker::new(parameters),
            notifies: parameters.destination.notifies(),
            takes_alerts: parameters.takes_alerts(),
            style: Style::of(&parameters.destination),
            corrections: Corrections::of(parameters),
            alarms: Alarms::new(&stage.id, parameters),
            takes_past_alerts: !matches!(parameters.destination, Destination::HomeAssistant { .. }),
            past_alerts: PastAlerts::new(),
            overrides: Overrides::new(&parameters.devices),
            heartbeat: match parameters.destination {
                Destination::Heartbeat { every, .. } => Some(Heartbeat::new(every.millis())),
                _ => None,
            },
            has_store: false,
            delivery: Delivery::new(stage.id.to_string(), &parameters.destination),
            damage: Damage::default(),
            inputs,
            input_starts,
            start_time: stage.start_time.unwrap_or(Timestamp::MIN),
            watermarks: vec![Timestamp::MIN; partitions],
            present: Timestamp::MAX,
            wall_clock: None,
            end: Timestamp::MAX,
        }
    }

    /// Fires the earliest timer, if it is due by `time`.
    fn fire(&mut self, time: Timestamp, output: &mut Output) -> bool {
        let Some(due) = self.awaited() else { return false };
        let now = self.wall_clock.map_or(due, |wall| due.max(time.min(wall))).max(self.sender.discard_before);
        if now > time {
            return false;
        }
        let first = output.entries.len();
        let out = &mut Outbox { sender: &self.sender, now, output };
        let event_type = if self.alarms.next_due == Some(due) {
            for messages in self.alarms.take_due(now, self.end, &self.picker) {
                self.send(messages, now, output);
            }
            EventType::Alert
        } else if self.past_alerts.next_due() == Some(due) {
            for summary in self.past_alerts.take_due(out) {
                out.emit(Port::Main, None, summary);
            }
            EventType::Alert
        } else if let Some(heartbeat) = &mut self.heartbeat {
            heartbeat.beat(self.wall_clock.unwrap_or(now), out);
            EventType::Result
        } else {
            self.overrides.send_due(out);
            EventType::Command
        };
        self.hold_back(event_type, first, output);
        true
    }

    /// For a live store, one rule's `messages` are put together only at their turn, when more may be known.
    fn send(&mut self, messages: Vec<Message>, now: Timestamp, output: &mut Output) {
        if self.has_store && self.delivery.is_live {
            // By its receive time, a Resolved from a rule that lags could be older than the last repeat, and Home Assistant
            // would pass over it.
            let now = self.wall_clock.unwrap_or(now);
            return messages.into_iter().for_each(|one| self.delivery.push(Entry::of_alarm(one, now)));
        }
        let mut out = Outbox { sender: &self.sender, now, output };
        for event in messages::compose_all(&messages, self.style, &out) {
            out.emit(Port::Main, None, event);
        }
    }

    /// With a store, moves what it has written to its outlet, from the `first` entry on, to its queue.
    fn hold_back(&mut self, event_type: EventType, first: usize, output: &mut Output) {
        if self.has_store {
            for entry in output.entries.extract_if(first.., |entry| entry.route == 0) {
                let queued = self.wall_clock.unwrap_or(entry.received_at);
                self.delivery.push(Entry::new(event_type, entry.event, entry.received_at, queued));
            }
        }
    }

    /// The error is the message of a dead letter.
    fn receive(
        &mut self,
        input: usize,
        event: &Rc<Event>,
        now: Timestamp,
        output: &mut Output,
    ) -> Result<(), String> {
        let Content::Events(event_type) = self.inputs[input].1 else {
            self.alarms.on_response(decode(event)?, now);
            self.delivery.drop_repeats(|alert| self.alarms.is_muted(alert, self.wall_clock.unwrap_or(now)));
            return Ok(());
        };
        let first = output.entries.len();
        if let Some(heartbeat) = &mut self.heartbeat {
            let is_life = |head: Head| self.picker.has_place(&head) && !head.is_correction();
            if event_type == EventType::Measurement && is_life(decode(event)?) {
                heartbeat.on_reading(now, self.wall_clock.unwrap_or(now));
            }
        } else if event_type == EventType::Alert {
            self.receive_alert(input, event, now, output)?;
        } else {
            self.receive_other(input, event_type, event, now, output)?;
        }
        self.hold_back(event_type, first, output);
        Ok(())
    }

    fn input_start(&self, input: usize) -> Timestamp {
        let (topic, _) = &self.inputs[input];
        self.input_starts.get(&()).and_then(|starts| starts.get(topic)).copied().unwrap_or(Timestamp::MIN)
    }

    fn receive_alert(
        &mut self,
        input: usize,
        event: &Rc<Event>,
        now: Timestamp,
        output: &mut Output,
    ) -> Result<(), String> {
        let alert = Alert::from_event(event)?;
        let out = &mut Outbox { sender: &self.sender, now, output };
        let is_history = out.is_history() || now < self.input_start(input);
        if self.notifies && !alert.past {
            let messages = self.alarms.on_alert(alert, (now, is_history), &self.picker);
            self.send(messages, now, output);
            return Ok(());
        }
        let is_told = || self.takes_past_alerts && !is_history && self.alarms.tells_of_past(alert, now);
        if !self.picker.has_alert(alert) || self.notifies && !is_told() {
            return Ok(());
        }
        match self.style {
            Style::OneByOne => out.emit(Port::Main, alert.node_group_id.as_deref(), event.clone()),
            Style::Summaries | Style::SummariesOfMissed => self.past_alerts.add(alert, now),
        }
        Ok(())
    }

    fn receive_other(
        &mut self,
        input: usize,
        event_type: EventType,
        event: &Rc<Event>,
        now: Timestamp,
        output: &mut Output,
    ) -> Result<(), String> {
        let head: Head = decode(event)?;
        let is_past = self.notifies && head.source.as_ref().is_some_and(|id| self.alarms.is_past(id, now));
        let is_unwanted = head.is_correction() && !self.corrections.passes(event, self.input_start(input));
        if is_past || is_unwanted || head.is_void() || !self.picker.has_place(&head) {
            return Ok(());
        }
        let out = &mut Outbox { sender: &self.sender, now, output };
        let is_picked = match event_type {
            EventType::Measurement => self.picker.has_quantity(&head),
            EventType::Result | EventType::Alert => self.picker.has_source(&head),
            EventType::DeadLetter => true,
            EventType::Command => {
                let command: Command = decode(event)?;
                let is_override = command.source == Command::OVERRIDE
                    && self.overrides.driver(&command.node_group_id, &command.device).is_some();
                let is_ours = is_override || self.picker.has_source(&head);
                is_ours && !(self.notifies && self.overrides.on_command(command, out))
            }
        };
        if is_picked {
            out.emit(Port::Main, head.node_group_id.as_deref(), event.clone());
        }
        Ok(())
    }
}

fn decode<T: DeserializeOwned>(event: &Event) -> Result<T, String> {
    serde_json::from_slice(event.json()).map_err(|error| format!("not an event: {error}"))
}

impl Start for sink::Parameters {
    fn start(&self, stage: &Stage, partitions: usize) -> Box<dyn Drive> {
        Box::new(Sink::new(self, stage, partitions))
    }
}

impl Drive for Sink {
    fn sender(&self) -> &Sender {
        &self.sender
    }

    fn sender_mut(&mut self) -> &mut Sender {
        &mut self.sender
    }

    fn input_partitions(&self) -> usize {
        self.watermarks.len()
    }

    fn quotes_input(&self) -> bool {
        true
    }

    fn end_at(&mut self, time: Timestamp) {
        self.end = time;
    }

    fn held(&self, _: usize) -> Option<&Received> {
        None
    }

    fn offer(&mut self, partition: usize, Received { timestamp, event }: Received, output: &mut Output) {
        let present = self.present.min(self.wall_clock.unwrap_or(Timestamp::MAX));
        let now = if timestamp.is_far_ahead_of(present) { present } else { timestamp };
        while self.wall_clock.is_none() && self.fire(now, output) {}
        if let Err(cause) = self.receive(partition % self.inputs.len(), &event, now, output) {
            Outbox { sender: &self.sender, now, output }.reject(
                Reason::Undecodable,
                &cause,
                None,
                event.json(),
            );
        }
    }

    fn advance_watermark(&mut self, partition: usize, time: Timestamp) {
        self.watermarks[partition] = time;
    }

    fn step(&mut self, output: &mut Output) -> bool {
        self.watermarks.iter().min().copied().is_some_and(|time| self.fire(time, output))
    }

    fn set_present(&mut self, present: Timestamp, _: &mut Output) {
        self.present = present;
    }

    fn set_wall_clock(&mut self, now: Timestamp) {
        if !self.delivery.is_live {
            return;
        }
        let before = self.wall_clock.replace(now);
        if before.is_none_or(|before| before > now) {
            self.delivery.rewind(now);
        }
        if before.is_none_or(|before| before.is_far_ahead_of(now)) {
            self.watermarks.fill(Timestamp::MIN);
            self.alarms.rewind(now);
            self.past_alerts.rewind(now);
            // An input that was added while the clock was far ahead would be history until that date.
            let mut starts = self.input_starts.get(&()).cloned().unwrap_or_default();
            if starts.values().any(|start| start.is_far_ahead_of(now)) {
                starts.values_mut().for_each(|start| *start = now.min(*start));
                self.input_starts.insert(&(), starts);
            }
        }
    }

    fn set_recording(&mut self) {
        self.delivery.is_live = false;
    }

    fn as_sink(&mut self) -> Option<&mut Sink> {
        Some(self)
    }

    /// A backup's commands and overrides may have been undone since.
    fn restart(&mut self, restart: Restart, _: Timestamp) {
        if restart == Restart::FromBackup && self.notifies {
            self.overrides.forget();
            self.delivery.drop_commands();
        }
    }

    fn rewind(&mut self, _: Timestamp, _: &mut Output) {}

    fn retire(&mut self, output: &mut Output) {
        self.delivery.retire(&mut Outbox { sender: &self.sender, now: self.start_time, output });
    }

    fn receive_time(&self) -> Timestamp {
        Timestamp::MIN
    }

    fn awaited(&self) -> Option<Timestamp> {
        let beat = self.heartbeat.as_ref().and_then(|heartbeat| heartbeat.awaited);
        let expiry = self.overrides.next_due.filter(|due| *due <= self.end);
        [self.alarms.next_due, self.past_alerts.next_due(), expiry, beat].into_iter().flatten().min()
    }

    fn parts(&mut self) -> Vec<&mut dyn Stored> {
        // Damaged entries are deleted first, since their keys may have new values.
        let own: [&mut dyn Stored; 4] =
            [&mut self.damage, &mut self.input_starts, self.overrides.state(), self.past_alerts.state()];
        own.into_iter().chain(self.alarms.state()).chain(self.delivery.state()).collect()
    }

    fn resume(&mut self) {
        let known = self.input_starts.get(&()).cloned().unwrap_or_default();
        let start = |topic: &String| (topic.clone(), known.get(topic).copied().unwrap_or(self.start_time));
        let starts: BTreeMap<_, _> = self.inputs.iter().map(|(topic, _)| start(topic)).collect();
        if starts != known {
            self.input_starts.insert(&(), starts);
        }
        self.alarms.resume();
        self.overrides.resume();
        self.delivery.resume();
    }
}
