//! A new copy of a stage for one key, which gets that key's values as if none had been late.

use std::rc::Rc;

use swale_crds::Stage;
use swale_events::{Alert, Measurement, Timestamp};

use crate::event::FromEvent;
use crate::key::Key;
use crate::state::Entries;
use crate::{Event, Output, Task};

pub(crate) struct Rerun {
    task: Task,
    key: Key,
    output: Output,
    /// What it has written to its own topic for its key, and nobody has taken yet.
    pub(super) written: Vec<Rc<Event>>,
    /// As of the last call to [`entries`](Self::entries).
    entries: Entries,
    last_alert: Option<Alert>,
    last_value: Option<Rc<Event>>,
    /// Whether the live rule has alerted of the episode that this one has open, and may since have resolved it.
    pub(crate) is_on_record: bool,
}

/// A rerun, as it passes from one thread to another.
#[derive(Default)]
pub(super) struct Snapshot {
    entries: Entries,
    last_alert: Option<Alert>,
    last_value: Option<Measurement>,
    pub(super) is_on_record: bool,
}

impl From<Entries> for Snapshot {
    fn from(entries: Entries) -> Self {
        Self { entries, ..Self::default() }
    }
}

impl Rerun {
    pub(super) fn new(stage: &Stage, key: &Key, snapshot: Snapshot) -> Self {
        let mut task = Task::new(stage, stage.inputs.len());
        for (key, value) in &snapshot.entries {
            task.restore(key, value).expect("this program has just saved it");
        }
        task.resume();
        Self {
            task,
            key: key.clone(),
            output: Output::default(),
            written: Vec::new(),
            entries: snapshot.entries,
            last_alert: snapshot.last_alert,
            last_value: snapshot.last_value.map(Event::from_measurement),
            is_on_record: snapshot.is_on_record,
        }
    }

    pub(super) fn snapshot(&mut self) -> Snapshot {
        let (last_alert, last_value) = (self.last_alert.clone(), self.last_value().cloned());
        Snapshot { entries: self.entries().clone(), last_alert, last_value, is_on_record: false }
    }

    /// Gives it a value that takes `lag` milliseconds to reach the stage.
    pub(super) fn feed(&mut self, input: usize, value: Measurement, lag: i64) {
        self.last_value =
            Some(self.offer(input, Measurement { revision: value.revision.map(|_| 0), ..value }, lag));
    }

    /// Gives it an earlier value that still counts. As a correction, that brings no output.
    pub(super) fn recall(&mut self, input: usize, value: Measurement) {
        self.offer(input, Measurement { revision: Some(1), ..value }, 0);
    }

    /// Has its key's windows reach to `timestamp`, as a correction there would.
    pub(super) fn reach(&mut self, timestamp: Timestamp) {
        if let Some(last) = self.last_value().filter(|last| last.timestamp < timestamp) {
            self.offer(0, Measurement { timestamp, revision: Some(1), window: None, ..last.clone() }, 0);
        }
    }

    fn offer(&mut self, input: usize, value: Measurement, lag: i64) -> Rc<Event> {
        let received_at = (value.timestamp + lag).max(self.task.receive_time());
        let event = Event::from_measurement(Measurement { received_at, ..value });
        for other in (0..self.task.input_partitions()).filter(|other| *other != input) {
            self.task.advance_watermark(other, received_at + 1);
        }
        self.task.offer(input, received_at, event.clone(), &mut self.output);
        // A further step would take time on, past the values that come together with this one.
        while !self.task.wants(input) && self.task.step(&mut self.output) {}
        self.collect();
        event
    }

    /// Has it give all that is left, as at the end of a recording.
    pub(crate) fn end_at(&mut self, time: Timestamp) {
        self.task.end_at(time);
        (0..self.task.input_partitions())
            .for_each(|input| self.task.advance_watermark(input, Timestamp::MAX));
        while self.task.step(&mut self.output) {}
        self.collect();
    }

    fn collect(&mut self) {
        if self.output.is_blank() {
            return;
        }
        let Key { group, node } = &self.key;
        for event in self.output.entries.drain(..).filter(|entry| entry.route == 0).map(|entry| entry.event) {
            // A value from another place may make a key of its own there.
            match (Alert::from_event(&event), Measurement::from_event(&event)) {
                (Ok(alert), _) if (&alert.node_group_id, &alert.node_id) == (group, node) => {
                    self.last_alert = Some(alert.clone());
                }
                (_, Ok(result)) if (&result.node_group_id, &result.node_id) == (group, node) => {}
                _ => continue,
            }
            self.written.push(event);
        }
        self.output.clear();
    }

    pub(super) fn use_up(&mut self) {
        if let Some(kind) = self.task.0.settles() {
            kind.use_up(&self.key);
        }
    }

    /// All of its state.
    pub(crate) fn entries(&mut self) -> &Entries {
        let entries = &mut self.entries;
        self.task.save(|key, value| match value {
            Some(value) => drop(entries.insert(key.into(), value.into())),
            None => drop(entries.remove(key)),
        });
        entries
    }

    pub(crate) fn last_alert(&self) -> Option<&Alert> {
        self.last_alert.as_ref()
    }

    pub(crate) fn last_value(&self) -> Option<&Measurement> {
        Measurement::from_event(self.last_value.as_ref()?).ok()
    }
}
