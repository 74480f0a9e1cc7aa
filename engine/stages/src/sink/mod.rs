//! A Sink's task: picks what the Sink is to write, and passes it to the Sink's outlet.
//!
//! It takes each record as it comes, so a source that is stopped holds no other up. `alarms` decides when alerts become
//! `messages`, given people's `silences`; `overrides` lets a person's command come first; `heartbeat` shows life.
//!
//! On a log, an input's watermark is the time up to which the Sink has read it. So timers wait for a backlog, and then
//! fire once, for the present. In a recording they fire between the records, each at its own time.

mod alarms;
mod heartbeat;
mod messages;
mod overrides;
mod silences;

use serde::Deserialize;
use swale_crds::rule::Severity;
use swale_crds::sink::{self, Destination};
use swale_crds::{Selection, Stage};
use swale_events::{Alert, Command, Name, Reason, Timestamp, topics};

use self::alarms::Alarms;
use self::heartbeat::Heartbeat;
use self::overrides::Overrides;
use crate::event::{Event, FromEvent};
use crate::output::{Outbox, Output, Port, Sender};
use crate::state::Stored;
use crate::task::{Drive, Received};

pub(crate) struct Sink {
    sender: Sender,
    picker: Picker,
    /// For each input.
    feeds: Vec<Feed>,
    /// For each input partition.
    watermarks: Vec<Timestamp>,
    present: Timestamp,
    /// None in a recording.
    wall_clock: Option<Timestamp>,
    is_recording: bool,
    end: Timestamp,
}

#[derive(Clone, Copy, PartialEq)]
enum Feed {
    DeadLetters,
    Acknowledgements,
    Other,
}

struct Picker {
    quantities: Vec<String>,
    /// Each with whether `from` leaves its alerts out.
    sources: Vec<(String, bool)>,
    severity: Option<Severity>,
    selection: Selection,
    notifies: bool,
    alarms: Alarms,
    overrides: Overrides,
    heartbeat: Option<Heartbeat>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Head {
    name: Option<Name>,
    source: Option<String>,
    node_group_id: Option<Name>,
    node_id: Option<Name>,
    /// Only an alert has it, and only a command a `device`.
    severity: Option<Name>,
    device: Option<Name>,
}

impl Sink {
    pub(crate) fn new(parameters: &sink::Parameters, stage: &Stage, partitions: usize) -> Self {
        let feed = |input: &swale_crds::Input| match &input.topic {
            topic if *topic == stage.dead_letter_topic => Feed::DeadLetters,
            topic if input.upstream.is_none() && topic.ends_with(topics::ACKNOWLEDGEMENTS) => {
                Feed::Acknowledgements
            }
            _ => Feed::Other,
        };
        let picker = Picker {
            quantities: parameters.quantities.iter().map(ToString::to_string).collect(),
            sources: parameters
                .sources
                .iter()
                .map(|id| (id.to_string(), id.kind.has_side_alerts()))
                .collect(),
            severity: parameters.alerts,
            selection: Selection::new(&parameters.filter),
            notifies: parameters.destination.notifies(),
            alarms: Alarms::new(parameters),
            overrides: Overrides::new(&parameters.devices),
            heartbeat: match parameters.destination {
                Destination::Heartbeat { every, .. } => Some(Heartbeat::new(every.millis())),
                _ => None,
            },
        };
        Self {
            sender: Sender::new(stage),
            picker,
            feeds: stage.inputs.iter().map(feed).collect(),
            watermarks: vec![Timestamp::MIN; partitions],
            present: Timestamp::MAX,
            wall_clock: None,
            is_recording: false,
            end: Timestamp::MAX,
        }
    }

    /// Fires the earliest timer, if it is due by `time`.
    fn fire(&mut self, time: Timestamp, output: &mut Output) -> bool {
        let Some(due) = self.awaited() else { return false };
        let Picker { alarms, overrides, heartbeat, .. } = &mut self.picker;
        let now = self.wall_clock.map_or(due, |wall| due.max(time.min(wall))).max(self.sender.discard_before);
        if now > time {
            return false;
        }
        let out = &mut Outbox { sender: &self.sender, now, output };
        match heartbeat {
            _ if alarms.next_due == Some(due) => alarms.send_due(self.end, out),
            Some(heartbeat) => heartbeat.beat(self.wall_clock.unwrap_or(now), out),
            None => overrides.send_due(out),
        }
        true
    }
}

impl Picker {
    /// Measurements, alerts and commands share their topics with those of other resources.
    fn is_listed(&self, head: &Head) -> bool {
        match (head.source.as_deref(), &head.severity, &head.device) {
            (None, ..) => self.quantities.iter().any(|quantity| head.name.as_deref() == Some(quantity)),
            (Some(Command::OVERRIDE), _, Some(device)) => {
                self.overrides.driver(head.node_group_id.as_deref().unwrap_or_default(), device).is_some()
            }
            (_, Some(severity), _) if self.severity.is_some() && severity.parse().ok() >= self.severity => {
                true
            }
            (Some(source), severity, _) => self.sources.iter().any(|(listed, has_side_alerts)| {
                listed == source && !(severity.is_some() && *has_side_alerts)
            }),
        }
    }

    /// Whether an alert or a command is kept back, or sent in another form.
    fn withholds(&mut self, head: &Head, event: &Event, out: &mut Outbox<'_>) -> bool {
        match (&head.severity, &head.device) {
            _ if !self.notifies => false,
            (Some(_), _) => {
                Alert::from_event(event).is_ok_and(|alert| self.alarms.on_alert(alert, event.json(), out))
            }
            (_, Some(_)) => serde_json::from_slice(event.json())
                .is_ok_and(|command| self.overrides.on_command(command, out)),
            _ => false,
        }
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
        let (picker, out) = (&mut self.picker, &mut Outbox { sender: &self.sender, now, output });
        let feed = self.feeds[partition % self.feeds.len()];
        let decoded = match feed {
            Feed::Acknowledgements => serde_json::from_slice(event.json())
                .map(|one| picker.alarms.on_response(one, now))
                .map(|()| None),
            _ => serde_json::from_slice::<Head>(event.json()).map(Some),
        };
        let is_tracked = matches!(decoded, Ok(Some(Head { severity: Some(_), .. })))
            && Alert::from_event(&event).is_ok_and(|alert| picker.alarms.has(alert));
        match (decoded, &mut picker.heartbeat) {
            (Err(error), _) => {
                out.reject(Reason::Undecodable, &format!("not an event: {error}"), None, event.json())
            }
            (Ok(Some(head)), _) if is_tracked => {
                if !picker.withholds(&head, &event, out) {
                    out.emit(Port::Main, head.node_group_id.as_deref(), event);
                }
            }
            (Ok(Some(head)), _)
                if !picker.selection.has(head.node_group_id.as_deref(), head.node_id.as_deref()) => {}
            (Ok(Some(Head { source: None, .. })), Some(heartbeat)) => {
                heartbeat.on_reading(now, self.wall_clock.unwrap_or(now))
            }
            (Ok(Some(head)), None) => {
                if feed == Feed::DeadLetters
                    || picker.is_listed(&head) && !picker.withholds(&head, &event, out)
                {
                    out.emit(Port::Main, head.node_group_id.as_deref(), event);
                }
            }
            (Ok(_), _) => {}
        }
    }

    fn advance_watermark(&mut self, partition: usize, time: Timestamp) {
        self.watermarks[partition] = time;
    }

    fn step(&mut self, output: &mut Output) -> bool {
        self.watermarks.iter().min().copied().is_some_and(|watermark| self.fire(watermark, output))
    }

    fn set_present(&mut self, present: Timestamp, _: &mut Output) {
        self.present = present;
    }

    fn set_wall_clock(&mut self, now: Timestamp) {
        if self.is_recording {
            return;
        }
        if self.wall_clock.replace(now).is_none_or(|before| before.is_far_ahead_of(now)) {
            self.watermarks.fill(Timestamp::MIN);
            self.picker.alarms.rewind(now);
        }
    }

    fn set_recording(&mut self) {
        self.is_recording = true;
    }

    fn rewind(&mut self, _: Timestamp, _: &mut Output) {}

    fn retire(&mut self, _: &mut Output) {}

    fn receive_time(&self) -> Timestamp {
        Timestamp::MIN
    }

    fn awaited(&self) -> Option<Timestamp> {
        let Picker { alarms, overrides, heartbeat, .. } = &self.picker;
        let beat = heartbeat.as_ref().and_then(|heartbeat| heartbeat.awaited);
        [alarms.next_due, overrides.next_due.filter(|due| *due <= self.end), beat].into_iter().flatten().min()
    }

    fn parts(&mut self) -> Vec<&mut dyn Stored> {
        let Picker { alarms, overrides, .. } = &mut self.picker;
        alarms.state().into_iter().chain([overrides.state()]).collect()
    }

    fn resume(&mut self) {
        self.picker.alarms.resume();
        self.picker.overrides.resume();
    }
}
