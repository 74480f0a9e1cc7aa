//! Where stages write: each event goes to one of its stage's outputs, and each output to some topics.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Serialize;
use sha2::{Digest, Sha256};
use swale_crds::{Inventories, Stage, Topic};
use swale_events::{
    Cause, DeadLetter, Device, Measurement, Name, Notice, Reason, Rejection, Timestamp, Window, limits,
};

use crate::event::{Event, Origin, to_json};
use crate::incomplete::Incomplete;
use crate::key::Key;

/// The events that have been written since it was last cleared.
#[derive(Debug, Default)]
pub struct Output {
    pub(crate) entries: Vec<Entry>,
    pub(crate) rejected: BTreeMap<Reason, u64>,
    /// By the resource, and the name of its input.
    pub(crate) missing: BTreeMap<(String, String), u64>,
    /// The readings that went no further, and left no dead letter.
    pub(crate) discarded: Vec<Discarded>,
    /// Whether a stage has stopped, to wait for a job.
    pub(crate) wants_job: bool,
}

/// It is cheap to make, since a replay with no console never looks at it.
#[derive(Debug)]
pub(crate) struct Discarded {
    origin: Rc<Origin>,
    reason: Reason,
    device: Device,
    name: Name,
    received_at: Timestamp,
}

/// The name of one of a stage's outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Port {
    /// What the stage is for: measurements, results, alerts or commands, or the events that a Sink delivers.
    Main,
    /// A Splitter's output for the quantity at this index. The first is its `Main`.
    Quantity(usize),
    /// A Threshold's output for the outcomes of its condition, or an Actuator's, a SensorCheck's or a Sink's for its alerts.
    Second,
    Notices,
    DeadLetters,
}

#[derive(Debug)]
pub(crate) struct Entry {
    /// The index of the port among the stage's [`Sender::routes`].
    pub(crate) route: usize,
    pub(crate) topics: Topics,
    key: Option<Name>,
    pub(crate) received_at: Timestamp,
    pub(crate) event: Rc<Event>,
}

/// One event on one topic.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub topic: &'a Topic,
    /// The `nodeGroupId`, where the event has one.
    pub key: Option<&'a str>,
    pub received_at: Timestamp,
    pub event: &'a Rc<Event>,
}

pub(crate) type Topics = Rc<[Topic]>;

impl Output {
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        self.entries.iter().flat_map(|entry| {
            entry.topics.iter().map(|topic| Record {
                topic,
                key: entry.key.as_deref(),
                received_at: entry.received_at,
                event: &entry.event,
            })
        })
    }

    /// Moves all of `other` here, and gives the size of its events as JSON.
    pub fn append(&mut self, other: &mut Self) -> usize {
        let bytes = other.entries.iter().map(|entry| entry.event.json().len()).sum();
        self.entries.append(&mut other.entries);
        self.discarded.append(&mut other.discarded);
        if !other.is_blank() {
            self.wants_job |= std::mem::take(&mut other.wants_job);
            while let Some((reason, count)) = other.rejected.pop_first() {
                *self.rejected.entry(reason).or_default() += count;
            }
            while let Some((input, count)) = other.missing.pop_first() {
                *self.missing.entry(input).or_default() += count;
            }
        }
        bytes
    }

    /// Whether it has neither an event nor a count. Most steps of most stages leave it so.
    pub fn is_blank(&self) -> bool {
        self.entries.is_empty()
            && self.discarded.is_empty()
            && self.rejected.is_empty()
            && self.missing.is_empty()
            && !self.wants_job
    }

    /// Whether a task has a [job to be taken](crate::Task::take_job).
    pub fn wants_job(&self) -> bool {
        self.wants_job
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// How much went no further, for each reason, whether or not an event says so.
    pub fn rejected(&self) -> impl Iterator<Item = (Reason, u64)> {
        self.rejected.iter().map(|(reason, count)| (*reason, *count))
    }

    /// How often each input kept a key from getting a result, by the resource and the input's name.
    pub fn missing_inputs(&self) -> impl Iterator<Item = (&(String, String), u64)> {
        self.missing.iter().map(|(input, count)| (input, *count))
    }

    /// Takes out the readings that were discarded.
    pub fn take_discarded(&mut self) -> impl Iterator<Item = Rejection> {
        self.discarded.drain(..).map(|Discarded { origin, reason, device, name, received_at }| {
            let (source, reason) = (Name::from(&origin.source), Name::const_new(reason.into()));
            Rejection {
                names: [(name, received_at)].into(),
                ..Rejection::once(Cause { source, reason, device }, received_at)
            }
        })
    }

    pub fn clear(&mut self) {
        self.discarded.clear();
        self.entries.clear();
        self.rejected.clear();
        self.missing.clear();
        self.wants_job = false;
    }
}

/// Which stage is writing, and where its events go.
pub(crate) struct Sender {
    pub(crate) origin: Rc<Origin>,
    /// The topics of each [`Port`]: the stage's own outputs, then its notices, and last its dead letters.
    pub(crate) routes: Vec<Topics>,
    /// Outputs that fall due earlier are only a by-product of reading history, and are discarded.
    pub(crate) discard_before: Timestamp,
    /// Whether anything reads the `readings` of its results, which cost time for every node.
    pub(crate) lists_readings: bool,
    /// The task's partition, and how many tasks the stage has.
    pub(crate) share: (u32, u32),
    pub(crate) incomplete: Incomplete,
    pub(crate) inventories: Inventories,
}

impl Sender {
    pub(crate) fn new(stage: &Stage) -> Self {
        let own = stage.routes.iter().map(|topics| topics.as_slice().into());
        let own = stage.outlet().map(|outlet| [outlet].into()).into_iter().chain(own);
        let reports =
            [stage.notice_topic.iter().cloned().collect(), [stage.dead_letter_topic.clone()].into()];
        let origin =
            Origin { source: stage.id.to_string(), microservice_id: stage.microservice_id.to_string() };
        Self {
            origin: origin.into(),
            routes: own.chain(reports).collect(),
            discard_before: Timestamp::MIN,
            lists_readings: true,
            share: (0, 1),
            incomplete: Incomplete::new(),
            inventories: stage.inventories.clone(),
        }
    }

    /// Whether the readings of a key's group come to this task. The gateway partitions as Kafka's Java client does.
    pub(crate) fn owns(&self, key: &Key) -> bool {
        let (partition, partitions) = self.share;
        let hash =
            key.group.as_ref().map_or(0, |group| murmur2::murmur2(group.as_bytes(), murmur2::KAFKA_SEED));
        (hash & 0x7fff_ffff) % partitions == partition
    }
}

/// Writes one stage's events at one receive time.
pub(crate) struct Outbox<'a> {
    pub(crate) sender: &'a Sender,
    pub(crate) now: Timestamp,
    pub(crate) output: &'a mut Output,
}

impl<'a> Outbox<'a> {
    /// A notice of this stage's, with the fields that all have.
    pub(crate) fn notice(&self, reason: Reason, key: &'a Key, window: Window) -> Notice<'a> {
        Notice {
            reason,
            node_id: key.node.as_deref(),
            node_group_id: key.group.as_deref(),
            window,
            contributing_nodes: 0,
            expected_nodes: None,
            minimum_nodes: 1,
            coverage: None,
            input: None,
            message: None,
            source: &self.sender.origin.source,
            microservice_id: &self.sender.origin.microservice_id,
            received_at: self.now,
        }
    }

    /// Whether the stage is reading what came before its start, only to know how things stand.
    pub(crate) fn is_history(&self) -> bool {
        self.now < self.sender.discard_before
    }

    /// Whether, by the Inventories, no more readings are to be expected of a key whose last has the timestamp `newest`.
    #[inline]
    pub(crate) fn has_left(&self, key: &Key, newest: Timestamp) -> bool {
        self.sender.inventories.has_left(key.group.as_deref(), key.node.as_deref(), newest, self.now)
    }

    /// For the Resolved of a key that [has left](Self::has_left).
    pub(crate) fn why_it_left(&self, key: &Key) -> &'static str {
        match self.sender.inventories.node(key.group.as_deref(), key.node.as_deref()) {
            Some(_) => "it is retired",
            None => "an Inventory has given its readings to another node",
        }
    }

    /// The key as a message names it, with its node's label.
    pub(crate) fn describe(&self, key: &Key) -> String {
        self.sender.inventories.describe(key.group.as_deref(), key.node.as_deref())
    }

    pub(crate) fn count_missing(&mut self, input: &str) {
        *self.output.missing.entry((self.sender.origin.source.clone(), input.into())).or_default() += 1;
    }

    /// `key` is the event's group, if it has one.
    pub(crate) fn emit(&mut self, port: Port, key: Option<&str>, event: Rc<Event>) {
        self.emit_keyed(port, key.map(Name::from), event);
    }

    /// For the path of every reading, where cloning a name is cheaper than making one from text.
    pub(crate) fn emit_keyed(&mut self, port: Port, key: Option<Name>, event: Rc<Event>) {
        if self.is_history() {
            return;
        }
        if event.is_too_large() {
            // A dead letter is cut well short of the limit, so this doesn't recur.
            let message =
                format!("the output is {} bytes; the limit is {}", event.json().len(), limits::RECORD_BYTES);
            return self.reject(Reason::TooLarge, &message, key.as_deref(), event.json());
        }
        let route = match port {
            Port::Main => 0,
            Port::Quantity(index) => index,
            Port::Second => 1,
            Port::Notices => self.sender.routes.len() - 2,
            Port::DeadLetters => self.sender.routes.len() - 1,
        };
        let topics = self.sender.routes[route].clone();
        self.output.entries.push(Entry { route, topics, key, received_at: self.now, event });
    }

    /// Writes a dead letter.
    pub(crate) fn reject(&mut self, reason: Reason, message: &str, key: Option<&str>, original: &[u8]) {
        self.count(reason, 1);
        let letter = DeadLetter {
            reason,
            // A decoder's message may quote its input.
            message: &message[..message.floor_char_boundary(1_024)],
            original: DeadLetter::excerpt(original),
            source: &self.sender.origin.source,
            microservice_id: &self.sender.origin.microservice_id,
            received_at: self.now,
        };
        self.emit(Port::DeadLetters, key, Event::encoded(&letter));
    }

    /// Says that a key has no value from `timestamp` on, by a [void](crate::readings::void) result.
    pub(crate) fn emit_void(&mut self, port: Port, name: &str, key: &Key, timestamp: Timestamp) {
        let void = crate::readings::void(name, key, timestamp, self.now);
        self.emit_keyed(port, key.group.clone(), Event::from_result(void, &self.sender.origin, None));
    }

    /// Names an alert or a command by its stage and by `parts`, so that a replay gives the same name.
    pub(crate) fn id(&self, parts: &impl Serialize) -> Name {
        hex::encode(&Sha256::digest(to_json(&(&self.sender.origin.source, parts)))[..10]).into()
    }

    /// Counts a reading that goes no further, and notes whose it was.
    pub(crate) fn discard(
        &mut self,
        reason: Reason,
        (group, node): (Option<&str>, Option<&str>),
        name: &str,
    ) {
        self.count(reason, 1);
        if !self.is_history() {
            let device =
                Device { node_group_id: group.map(Name::from), node_id: node.map(Name::from), sender: None };
            let (origin, name) = (self.sender.origin.clone(), name.into());
            self.output.discarded.push(Discarded { origin, reason, device, name, received_at: self.now });
        }
    }

    pub(crate) fn discard_reading(&mut self, reason: Reason, reading: &Measurement) {
        self.discard(reason, (reading.node_group_id.as_deref(), reading.node_id.as_deref()), &reading.name);
    }

    pub(crate) fn count(&mut self, reason: Reason, count: usize) {
        if count > 0 && !self.is_history() {
            *self.output.rejected.entry(reason).or_default() += count as u64;
        }
    }
}
