//! What a folder holds besides its blocks and series, and what no checkpoint has stored yet.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Weak;
use std::task::Waker;

use serde::{Deserialize, Serialize};
use swale_events::{Name, Timestamp, topics};

use super::{Batch, JournalEntry};

/// The next offset to read, by consumer group and topic.
pub(super) type Offsets = BTreeMap<String, BTreeMap<Name, i64>>;
/// By the consumer group that owns the entry, and by its key. No value deletes the entry.
pub(super) type StateChanges = BTreeMap<String, HashMap<Vec<u8>, Option<Vec<u8>>>>;

/// What a topic holds, which decides how long it is kept, and whether it can be charted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Content {
    Measurements,
    Results,
    Notices,
    Alerts,
    /// Telemetry, copies of other topics, commands and dead letters.
    #[default]
    Other,
}

/// The document `log`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Catalogue {
    /// How many there have been.
    pub(super) checkpoints: i64,
    /// The milliseconds for which the site has run, in all.
    pub(super) uptime: i64,
    pub(super) topics: BTreeMap<Name, Topic>,
    pub(super) offsets: Offsets,
    /// By consumer group.
    #[serde(default)]
    pub(super) watermarks: BTreeMap<String, Timestamp>,
    /// The receive time of the last telemetry.
    #[serde(default)]
    pub(super) last_received: Timestamp,
    /// The commands before this offset came with a backup, and followers get none of them.
    #[serde(default)]
    pub(super) first_valid_command: i64,
    /// By window or Formula: what it has computed, the present last.
    #[serde(default)]
    pub(super) computations: BTreeMap<Name, Vec<Computation>>,
}

/// A resource between two edits.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Computation {
    pub(super) topic: Name,
    pub(super) microservice_id: Name,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Topic {
    pub(super) content: Content,
    /// The microservice IDs of a window's or a Formula's results, in the order in which they began.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) writers: Vec<Name>,
    /// Stored as its end, since a checkpoint leaves it empty.
    #[serde(rename = "end", serialize_with = "store_end", deserialize_with = "empty_at_end")]
    pub(super) tail: Batch,
    /// The offset up to which the writer has taken the tail.
    #[serde(skip)]
    journaled: i64,
    /// The offset up to which the disk has it.
    #[serde(skip)]
    pub(super) synced: i64,
    /// Whether a commit has added to the rest. What was published after that would move without it.
    #[serde(skip)]
    pub(super) has_unjournaled_commit: bool,
    /// Of its consumers.
    #[serde(skip)]
    pub(super) wakers: Vec<Weak<Waker>>,
}

impl Topic {
    fn wake_consumers(&mut self) {
        self.wakers.retain(|waker| waker.upgrade().inspect(|waker| waker.wake_by_ref()).is_some());
    }
}

fn store_end<S: serde::Serializer>(tail: &Batch, to: S) -> Result<S::Ok, S::Error> {
    tail.offsets().end.serialize(to)
}

fn empty_at_end<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Batch, D::Error> {
    i64::deserialize(from).map(Batch::empty_at)
}

#[derive(Clone, Default)]
pub struct Contents {
    pub(super) catalogue: Catalogue,
    /// The changes of state that the writer has taken, and those since.
    pub(super) journaled_state: StateChanges,
    pub(super) new_state: StateChanges,
    /// The groups whose stored state the next checkpoint deletes first.
    pub(super) forgotten: Vec<String>,
    /// Those that were set since the start, by name.
    pub(super) documents: BTreeMap<&'static str, Vec<u8>>,
    /// The groups for which making room spares what they have yet to read.
    spared: Vec<String>,
}

impl Contents {
    pub fn append(&mut self, topic: &str, received_at: Timestamp, payload: &[u8]) {
        if topic == topics::TELEMETRY {
            self.catalogue.last_received = received_at;
        }
        let topic = self.topic(topic);
        topic.tail.push(received_at, payload);
        topic.wake_consumers();
    }

    /// Adds what a stage has written in one transaction.
    pub(super) fn append_committed(&mut self, topic: &str, records: &Batch) -> &Topic {
        let topic = self.topic(topic);
        topic.tail.extend(records);
        topic.has_unjournaled_commit = true;
        topic.wake_consumers();
        topic
    }

    pub fn set_state(&mut self, group: &str, key: Vec<u8>, value: Option<Vec<u8>>) {
        self.new_state.entry(group.into()).or_default().insert(key, value);
    }

    pub fn set_offset(&mut self, group: &str, topic: &str, offset: i64) {
        self.catalogue.offsets.entry(group.into()).or_default().insert(topic.into(), offset);
    }

    pub fn set_watermark(&mut self, group: &str, time: Timestamp) {
        self.catalogue.watermarks.insert(group.into(), time);
    }

    pub fn set_content(&mut self, topic: &str, content: Content) {
        self.topic(topic).content = content;
    }

    /// Says what a window or a Formula computes from now on. Its chart shows what it computed before as former results.
    pub fn set_computation(&mut self, resource: &str, topic: &str, microservice_id: &str) {
        let writers = &mut self.topic(topic).writers;
        if !writers.iter().any(|writer| writer == microservice_id) {
            writers.push(microservice_id.into());
        }
        let present = Computation { topic: topic.into(), microservice_id: microservice_id.into() };
        let all = self.catalogue.computations.entry(resource.into()).or_default();
        all.retain(|computation| *computation != present);
        all.push(present);
    }

    pub fn set_document(&mut self, name: &'static str, document: &impl Serialize) {
        self.documents.insert(name, serde_json::to_vec(document).expect("documents have text keys"));
    }

    /// Has making room spare what these groups have yet to read.
    pub fn spare_for(&mut self, groups: Vec<String>) {
        self.spared = groups;
    }

    /// Deletes a group's state and offsets.
    pub fn forget(&mut self, group: &str) {
        self.journaled_state.remove(group);
        self.new_state.remove(group);
        self.catalogue.offsets.remove(group);
        self.catalogue.watermarks.remove(group);
        self.forgotten.push(group.into());
    }

    /// Keeps all commands so far from followers, and gives the offset of the next.
    pub fn void_commands(&mut self) -> i64 {
        self.catalogue.first_valid_command = self.tail_offsets(topics::COMMANDS).end;
        self.catalogue.first_valid_command
    }

    pub fn apply(&mut self, entry: &JournalEntry) {
        match entry {
            JournalEntry::GatewayWatermark(_) => {}
            JournalEntry::Records(records) => {
                records.iter().for_each(|(topic, time, payload)| self.append(topic, *time, payload));
            }
            JournalEntry::Offsets(groups) => self.catalogue.offsets.extend(groups.clone()),
            JournalEntry::State(changes) => {
                changes
                    .iter()
                    .for_each(|(group, key, value)| self.set_state(group, key.clone(), value.clone()));
            }
            JournalEntry::Watermarks(watermarks) => self.catalogue.watermarks.clone_from(watermarks),
        }
    }

    pub fn topics(&self) -> impl Iterator<Item = &str> {
        self.catalogue.topics.keys().map(Name::as_str)
    }

    /// The offsets of the records that no checkpoint has yet. The topic ends where they do.
    pub fn tail_offsets(&self, topic: &str) -> Range<i64> {
        self.tail(topic).map_or(0..0, Batch::offsets)
    }

    /// The next offset that a group is to read.
    pub fn offset(&self, group: &str, topic: &str) -> Option<i64> {
        self.catalogue.offsets.get(group)?.get(topic).copied()
    }

    pub fn watermark(&self, group: &str) -> Option<Timestamp> {
        self.catalogue.watermarks.get(group).copied()
    }

    /// The latest receive time of the telemetry, and of these groups.
    pub fn receive_time<'a>(&self, groups: impl Iterator<Item = &'a str>) -> Timestamp {
        groups.filter_map(|group| self.watermark(group)).fold(self.catalogue.last_received, Timestamp::max)
    }

    pub(super) fn topic(&mut self, name: &str) -> &mut Topic {
        if !self.catalogue.topics.contains_key(name) {
            self.catalogue.topics.insert(name.into(), Topic::default());
        }
        self.catalogue.topics.get_mut(name).expect("the topic was just added")
    }

    pub(super) fn tail(&self, topic: &str) -> Option<&Batch> {
        self.catalogue.topics.get(topic).map(|topic| &topic.tail)
    }

    pub(super) fn tail_bytes(&self) -> usize {
        self.catalogue.topics.values().map(|topic| topic.tail.bytes().len()).sum()
    }

    /// What no checkpoint has of a group's state, and whether the rest is to be deleted.
    pub(super) fn state_changes(&self, group: &str) -> (HashMap<Vec<u8>, Option<Vec<u8>>>, bool) {
        let mut changes = self.journaled_state.get(group).cloned().unwrap_or_default();
        changes.extend(self.new_state.get(group).cloned().unwrap_or_default());
        (changes, self.forgotten.iter().any(|forgotten| forgotten == group))
    }

    /// By topic, the first offset that some Sink has yet to deliver.
    pub(super) fn undelivered(&self) -> BTreeMap<String, i64> {
        let mut firsts = BTreeMap::new();
        for (topic, offset) in
            self.spared.iter().filter_map(|group| self.catalogue.offsets.get(group)).flatten()
        {
            let first = firsts.entry(topic.to_string()).or_insert(*offset);
            *first = (*offset).min(*first);
        }
        firsts
    }

    /// What the journal lacks: all of it `with_commits`, and otherwise the topics that have only been published to.
    pub(super) fn take_for_journal(&mut self, with_commits: bool) -> Vec<JournalEntry> {
        let mut records = Vec::new();
        for (name, topic) in &mut self.catalogue.topics {
            if with_commits || !topic.has_unjournaled_commit {
                let new = topic.tail.records_from(topic.journaled);
                records.extend(new.map(|(time, payload)| (name.clone(), time, payload.to_vec().into())));
                topic.journaled = topic.tail.offsets().end;
                topic.has_unjournaled_commit = false;
            }
        }
        let mut entries = vec![JournalEntry::Records(records)];
        if with_commits {
            let changes = self.new_state.iter().flat_map(|(group, entries)| {
                entries.iter().map(|(key, value)| (group.clone(), key.clone(), value.clone()))
            });
            entries.push(JournalEntry::State(changes.collect()));
            entries.push(JournalEntry::Offsets(self.catalogue.offsets.clone()));
            entries.push(JournalEntry::Watermarks(self.catalogue.watermarks.clone()));
            self.mark_state_taken();
        }
        entries
    }

    /// A copy for a checkpoint. Until one succeeds, the journal may get nothing more.
    pub(super) fn take_for_checkpoint(&mut self) -> Self {
        for topic in self.catalogue.topics.values_mut() {
            topic.journaled = topic.tail.offsets().end;
            topic.has_unjournaled_commit = false;
        }
        self.mark_state_taken();
        self.clone()
    }

    fn mark_state_taken(&mut self) {
        for (group, entries) in std::mem::take(&mut self.new_state) {
            self.journaled_state.entry(group).or_default().extend(entries);
        }
    }

    /// Notes that the disk has all that the writer has taken.
    pub(super) fn mark_synced(&mut self) {
        for topic in self.catalogue.topics.values_mut() {
            if std::mem::replace(&mut topic.synced, topic.journaled) < topic.journaled
                && topic.content == Content::Alerts
            {
                topic.wake_consumers();
            }
        }
    }

    /// Drops what a checkpoint has `stored`.
    pub(super) fn release(&mut self, stored: &Self) {
        for (name, topic) in &stored.catalogue.topics {
            self.topic(name).tail.drop_before(topic.tail.offsets().end);
        }
        self.catalogue.checkpoints = stored.catalogue.checkpoints;
        self.catalogue.uptime = stored.catalogue.uptime;
        self.journaled_state.clear();
        self.forgotten.drain(..stored.forgotten.len());
    }
}
