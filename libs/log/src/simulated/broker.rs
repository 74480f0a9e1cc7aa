//! All that a simulated log holds: partitions, transactions, and groups' offsets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use swale_events::Timestamp;

use super::group::Group;
use super::partition::{Marker, Partition, StoredRecord, WriterId};
use super::schedule::Micros;
use crate::{GroupCommit, GroupOffset, LogError};

const TRANSACTION_TIMEOUT: Micros = 10_000_000;

/// What a simulated log stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Model {
    /// It `repairs_markers` as engines do on a lone broker without TLS or SASL: when a writer is opened, and now and then.
    Kafka {
        partitions: i32,
        repairs_markers: bool,
    },
    Local,
}

/// Something rare, which the log counts so that a test can tell that its faults have led there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Incident {
    FencedWriterRefused,
    OpenTransactionFenced,
    TransactionTimedOut,
    CommitUnanswered,
    MarkerSkipped,
    MarkerRepaired,
    ConsumerTruncated,
    BacklogRead,
    MemberExpired,
    PartitionRevoked,
    LocalCommitLost,
}

/// The index of a partition among those of all topics.
pub(super) type PartitionId = usize;

/// The right to write under a transactional ID, until somebody else takes that.
#[derive(Clone, Copy)]
pub(super) struct Grant {
    pub(super) writer: WriterId,
    epoch: u32,
}

#[derive(Default)]
struct Writer {
    epoch: u32,
    /// When its open transaction began.
    began: Option<Micros>,
    /// Those of its transaction, until each has its marker. A transaction that is no longer open was committed.
    partitions: BTreeSet<PartitionId>,
    /// Those of a committed transaction, until they take effect.
    offsets: Vec<GroupCommit>,
}

/// What a local log needs in order to lose commits.
#[derive(Default)]
struct Unsynced {
    /// Each group's offsets before a commit, with the number of that commit.
    offsets: Vec<(i64, String, BTreeMap<PartitionId, GroupOffset>)>,
    last_commit: i64,
    last_synced: i64,
    synced_at: Micros,
}

pub(super) struct Broker {
    pub(super) model: Model,
    pub(super) is_away: bool,
    pub(super) partitions: Vec<Partition>,
    /// Each topic's first partition.
    pub(super) topics: HashMap<String, PartitionId>,
    pub(super) groups: HashMap<String, Group>,
    /// By group: the latest times for which its readers wait.
    pub(super) requested: HashMap<String, Vec<Timestamp>>,
    pub(super) incidents: BTreeMap<Incident, u64>,
    offsets: HashMap<String, BTreeMap<PartitionId, GroupOffset>>,
    transactional_ids: HashMap<String, WriterId>,
    writers: Vec<Writer>,
    unsynced: Unsynced,
}

impl Broker {
    pub(super) fn new(model: Model) -> Self {
        Self {
            model,
            is_away: false,
            partitions: Vec::new(),
            topics: HashMap::default(),
            groups: HashMap::default(),
            requested: HashMap::default(),
            incidents: BTreeMap::new(),
            offsets: HashMap::default(),
            transactional_ids: HashMap::default(),
            writers: Vec::new(),
            unsynced: Unsynced::default(),
        }
    }

    pub(super) fn partitions_a_topic(&self) -> i32 {
        match self.model {
            Model::Kafka { partitions, .. } => partitions,
            Model::Local => 1,
        }
    }

    /// Every topic exists as soon as it is named.
    pub(super) fn find(&mut self, topic: &str, partition: i32) -> PartitionId {
        let count = self.partitions_a_topic();
        assert!((0..count).contains(&partition), "{topic} has no partition {partition}");
        if let Some(first) = self.topics.get(topic) {
            return first + partition as usize;
        }
        let first = self.partitions.len();
        self.partitions.resize_with(first + count as usize, Partition::default);
        self.topics.insert(topic.into(), first);
        first + partition as usize
    }

    pub(super) fn partition(&mut self, topic: &str, partition: i32) -> &mut Partition {
        let id = self.find(topic, partition);
        &mut self.partitions[id]
    }

    pub(super) fn count(&mut self, incident: Incident) {
        *self.incidents.entry(incident).or_default() += 1;
    }

    pub(super) fn group_offset(&mut self, group: &str, topic: &str, partition: i32) -> GroupOffset {
        let id = self.find(topic, partition);
        self.offsets.get(group).and_then(|offsets| offsets.get(&id)).copied().unwrap_or_default()
    }

    /// Takes a transactional ID over.
    pub(super) fn grant(&mut self, transactional_id: &str) -> Grant {
        let writer = *self.transactional_ids.entry(transactional_id.into()).or_insert(self.writers.len());
        if writer == self.writers.len() {
            self.writers.push(Writer::default());
        }
        if self.writers[writer].began.is_some() {
            self.count(Incident::OpenTransactionFenced);
        }
        self.fence(writer);
        self.repair_markers();
        Grant { writer, epoch: self.writers[writer].epoch }
    }

    /// Commits the records that lack a marker, and are no part of their writer's present transaction.
    pub(super) fn repair_markers(&mut self) {
        let Model::Kafka { repairs_markers: true, .. } = self.model else { return };
        for id in 0..self.partitions.len() {
            let is_hanging = |writer: &WriterId| !self.writers[*writer].partitions.contains(&id);
            for writer in Vec::from_iter(self.partitions[id].unmarked_writers().filter(is_hanging)) {
                self.count(Incident::MarkerRepaired);
                self.mark(writer, id, true);
            }
        }
    }

    fn fence(&mut self, writer: WriterId) {
        self.writers[writer].epoch += 1;
        if self.writers[writer].began.take().is_some() {
            for id in std::mem::take(&mut self.writers[writer].partitions) {
                match self.model {
                    Model::Kafka { .. } => self.mark(writer, id, false),
                    Model::Local => drop(self.partitions[id].roll_back(i64::MAX)),
                }
            }
        }
        while self.complete_a_part(writer, 0) {}
    }

    /// For a local log, whose producer aborts when it is dropped.
    pub(super) fn give_up(&mut self, grant: Grant) {
        if self.writers[grant.writer].epoch == grant.epoch {
            self.fence(grant.writer);
        }
    }

    fn mark(&mut self, writer: WriterId, id: PartitionId, is_commit: bool) {
        let partition = &mut self.partitions[id];
        let place = match self.model {
            Model::Kafka { .. } => partition.take_offset(),
            Model::Local => self.unsynced.last_commit,
        };
        partition.mark(writer, Marker { place, is_commit });
    }

    /// A local log takes the records of one transaction at a time, so an abort leaves no gap.
    pub(super) fn must_wait(&self, grant: Grant) -> bool {
        let is_open = |(id, writer): (WriterId, &Writer)| id != grant.writer && writer.began.is_some();
        self.model == Model::Local && self.writers.iter().enumerate().any(is_open)
    }

    /// Opens a transaction, unless the writer has one open.
    fn begin(&mut self, grant: Grant, now: Micros) -> Result<(), LogError> {
        if self.writers[grant.writer].epoch != grant.epoch {
            self.count(Incident::FencedWriterRefused);
            return Err(LogError::Kafka("the producer has been fenced".into()));
        }
        if self.writers[grant.writer].began.is_none() {
            while self.complete_a_part(grant.writer, 0) {}
            self.writers[grant.writer].began = Some(now);
        }
        Ok(())
    }

    pub(super) fn append(
        &mut self,
        grant: Grant,
        id: PartitionId,
        record: StoredRecord,
        now: Micros,
    ) -> Result<Arc<StoredRecord>, LogError> {
        self.begin(grant, now)?;
        self.writers[grant.writer].partitions.insert(id);
        Ok(self.partitions[id].append(record, Some(grant.writer), now))
    }

    /// Decides the transaction. On Kafka its parts take effect later, each by itself.
    pub(super) fn commit(
        &mut self,
        grant: Grant,
        offsets: Vec<GroupCommit>,
        is_urgent: bool,
        now: Micros,
    ) -> Result<(), LogError> {
        self.begin(grant, now)?;
        self.writers[grant.writer].began = None;
        // Kafka applies a group's offsets in the order of their commits, though those are different writers'.
        for other in 0..self.writers.len() {
            let is_earlier =
                |earlier: &mut GroupCommit| offsets.iter().any(|later| later.group == earlier.group);
            let earlier: Vec<_> = self.writers[other].offsets.extract_if(.., is_earlier).collect();
            earlier.into_iter().for_each(|commit| self.set_offsets(commit));
        }
        self.writers[grant.writer].offsets = offsets;
        if self.model == Model::Local {
            self.unsynced.last_commit += 1;
            while self.complete_a_part(grant.writer, 0) {}
            if is_urgent {
                self.sync(now);
            }
        }
        Ok(())
    }

    /// Has one part of a committed transaction take effect, by any `choice`. False if none is left.
    pub(super) fn complete_a_part(&mut self, writer: WriterId, choice: usize) -> bool {
        let Writer { began: None, partitions, offsets, .. } = &mut self.writers[writer] else { return false };
        let Some(nth) = choice.checked_rem(partitions.len() + offsets.len()) else { return false };
        if let Some(&id) = partitions.iter().nth(nth) {
            partitions.remove(&id);
            self.mark(writer, id, true);
        } else {
            let commit = offsets.remove(nth - partitions.len());
            self.set_offsets(commit);
        }
        true
    }

    fn set_offsets(&mut self, GroupCommit { group, offsets, watermark, .. }: GroupCommit) {
        let mut all = self.offsets.remove(&group).unwrap_or_default();
        if self.model == Model::Local {
            self.unsynced.offsets.push((self.unsynced.last_commit, group.clone(), all.clone()));
        }
        for (topic, partition, offset) in offsets {
            let committed = GroupOffset { offset: Some(offset), watermark: Some(watermark) };
            all.insert(self.find(&topic, partition), committed);
        }
        self.offsets.insert(group, all);
    }

    /// What the coordinator does now and then, by itself.
    pub(super) fn end_overdue_transactions(&mut self, now: Micros) {
        for writer in 0..self.writers.len() {
            if self.writers[writer].began.is_some_and(|began| now - began > TRANSACTION_TIMEOUT) {
                self.count(Incident::TransactionTimedOut);
                self.fence(writer);
            }
            while self.complete_a_part(writer, 0) {}
        }
    }

    /// Forgets the markers that it has yet to write on some partitions, and fences their writers.
    pub(super) fn skip_markers(&mut self, is_skipped: impl Fn(PartitionId) -> bool) {
        for writer in 0..self.writers.len() {
            let Writer { began: None, partitions, .. } = &mut self.writers[writer] else { continue };
            if partitions.extract_if(.., |id| is_skipped(*id)).count() > 0 {
                self.count(Incident::MarkerSkipped);
                self.fence(writer);
            }
        }
    }

    pub(super) fn has_markers_to_write(&self) -> bool {
        self.writers.iter().any(|writer| writer.began.is_none() && !writer.partitions.is_empty())
    }

    pub(super) fn fence_all(&mut self) {
        (0..self.writers.len()).for_each(|writer| self.fence(writer));
    }

    /// No crash takes what was written before this time.
    pub(super) fn durable_before(&self, now: Micros) -> Micros {
        match self.model {
            Model::Kafka { .. } => now.saturating_sub(TRANSACTION_TIMEOUT),
            Model::Local => self.unsynced.synced_at.saturating_sub(TRANSACTION_TIMEOUT),
        }
    }

    pub(super) fn sync(&mut self, now: Micros) {
        self.unsynced.offsets.clear();
        self.unsynced.last_synced = self.unsynced.last_commit;
        self.unsynced.synced_at = now;
    }

    /// For a local log: keeps any `choice` of its first commits since the last urgent one, and loses the rest. Gives
    /// the records that each partition has lost.
    pub(super) fn lose_commits(&mut self, choice: u32, now: Micros) -> Vec<Vec<Arc<StoredRecord>>> {
        self.fence_all();
        let Unsynced { last_commit, last_synced, .. } = self.unsynced;
        let last = last_synced + i64::from(choice) % (last_commit - last_synced + 1);
        if last < last_commit {
            self.count(Incident::LocalCommitLost);
        }
        let lost = self.partitions.iter_mut().map(|partition| partition.roll_back(last)).collect();
        while let Some((_, group, before)) = self.unsynced.offsets.pop_if(|(commit, ..)| *commit > last) {
            self.offsets.insert(group, before);
        }
        self.sync(now);
        lost
    }
}
