//! Where stages write.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;
use sha2::{Digest, Sha256};
use swale_crds::{Stage, Topic};
use swale_events::{DeadLetter, Name, Reason, Timestamp, limits};

/// What a [`Task`](crate::Task) has written since it was last cleared.
#[derive(Debug, Default)]
pub struct Output {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    rejected: BTreeMap<Reason, u64>,
}

#[derive(Debug)]
struct Entry {
    topics: Route,
    key: Option<Name>,
    received_at: Timestamp,
    payload: Range<usize>,
}

/// One record for one topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event<'a> {
    pub topic: &'a Topic,
    /// The `nodeGroupId`, where the event has one.
    pub key: Option<&'a str>,
    pub received_at: Timestamp,
    pub payload: &'a [u8],
}

type Route = Arc<[Topic]>;

impl Output {
    pub fn events(&self) -> impl Iterator<Item = Event<'_>> {
        self.entries.iter().flat_map(|entry| {
            entry.topics.iter().map(|topic| Event {
                topic,
                key: entry.key.as_deref(),
                received_at: entry.received_at,
                payload: &self.bytes[entry.payload.clone()],
            })
        })
    }

    /// The size of the events, each counted once.
    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    /// How much went no further, for each reason, whether or not an event says so.
    pub fn rejected(&self) -> impl Iterator<Item = (Reason, u64)> {
        self.rejected.iter().map(|(reason, count)| (*reason, *count))
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.entries.clear();
        self.rejected.clear();
    }
}

/// Who a stage is, and where its events go.
pub(crate) struct Sender {
    pub(crate) source: String,
    pub(crate) microservice_id: String,
    routes: Vec<Route>,
    notices: Route,
    dead_letters: Route,
    /// What falls due earlier is only a by-product of reading history.
    pub(crate) silent_before: Timestamp,
}

impl Sender {
    pub(crate) fn new(stage: &Stage) -> Self {
        let own = stage.routes.iter().map(|topics| topics.as_slice().into());
        Self {
            source: stage.id.to_string(),
            microservice_id: stage.microservice_id.to_string(),
            routes: own.chain(stage.outlet().map(|outlet| [outlet].into())).collect(),
            notices: stage.notice_topic.iter().cloned().collect(),
            dead_letters: [stage.dead_letter_topic.clone()].into(),
            silent_before: Timestamp::MIN,
        }
    }
}

/// Writes one stage's events at one receive time.
pub(crate) struct Outbox<'a> {
    pub(crate) sender: &'a Sender,
    pub(crate) now: Timestamp,
    pub(crate) output: &'a mut Output,
}

impl Outbox<'_> {
    pub(crate) fn send(&mut self, route: usize, key: Option<&str>, event: &impl Serialize) {
        self.write(&self.sender.routes[route], key, |bytes| write_json(bytes, event));
    }

    pub(crate) fn forward(&mut self, route: usize, key: Option<&str>, payload: &[u8]) {
        self.write(&self.sender.routes[route], key, |bytes| bytes.extend_from_slice(payload));
    }

    pub(crate) fn notify(&mut self, reason: Reason, key: Option<&str>, notice: &impl Serialize) {
        self.count(reason, 1);
        self.write(&self.sender.notices, key, |bytes| write_json(bytes, notice));
    }

    /// Writes a dead letter.
    pub(crate) fn reject(&mut self, reason: Reason, message: &str, key: Option<&str>, original: &[u8]) {
        self.count(reason, 1);
        let letter = DeadLetter {
            reason,
            // A decoder's message may quote its input.
            message: &message[..message.floor_char_boundary(1_024)],
            original: DeadLetter::excerpt(original),
            source: &self.sender.source,
            microservice_id: &self.sender.microservice_id,
            received_at: self.now,
        };
        self.write(&self.sender.dead_letters, key, |bytes| write_json(bytes, &letter));
    }

    /// Names an alert or a command by its stage and by `parts`, so that a replay gives the same name.
    pub(crate) fn id(&self, parts: &impl Serialize) -> Name {
        let mut bytes = Vec::new();
        write_json(&mut bytes, &(&self.sender.source, parts));
        Sha256::digest(bytes)[..10].iter().map(|byte| format!("{byte:02x}")).collect()
    }

    pub(crate) fn count(&mut self, reason: Reason, count: usize) {
        if count > 0 && self.now >= self.sender.silent_before {
            *self.output.rejected.entry(reason).or_default() += count as u64;
        }
    }

    fn write(&mut self, route: &Route, key: Option<&str>, fill: impl FnOnce(&mut Vec<u8>)) {
        if self.now < self.sender.silent_before {
            return;
        }
        let start = self.output.bytes.len();
        fill(&mut self.output.bytes);
        let payload = start..self.output.bytes.len();
        if payload.len() > limits::RECORD_BYTES {
            // A dead letter is cut well short of the limit, so this doesn't recur.
            let message =
                format!("the output is {} bytes; the limit is {}", payload.len(), limits::RECORD_BYTES);
            let original = self.output.bytes.split_off(start);
            return self.reject(Reason::TooLarge, &message, key, &original);
        }
        let (topics, key) = (route.clone(), key.map(Name::from));
        self.output.entries.push(Entry { topics, key, received_at: self.now, payload });
    }
}

fn write_json(bytes: &mut Vec<u8>, event: &impl Serialize) {
    serde_json::to_writer(bytes, event).expect("events have text keys, and a Vec takes any write");
}
