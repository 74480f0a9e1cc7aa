//! The log as stages use it: open a writer, read, watch watermarks, and commit outputs with state and offsets.
//!
//! The words are Kafka's, and topics have their whole names. Any call may block, but not for more than half a minute.
//! After an error, drop what gave it and open it again.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};
use std::task::Waker;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use swale_events::Timestamp;

use crate::log::{Caveats, LogError, Record};

pub trait TransactionalLog: Send + Sync {
    fn properties(&self) -> Properties;

    /// How many partitions a topic has.
    fn partitions(&self, topic: &str) -> Result<i32, LogError>;

    /// Joins the processes that share out the partitions of `topic`. Dropping the membership leaves them.
    fn join(&self, group: &str, topic: &str) -> Result<Box<dyn Membership>, LogError>;

    /// Takes a transactional ID over: whoever had it can write no more, and what they left open is aborted. They may have
    /// written to the `written` partitions. A long wait of the producer calls `on_progress` now and then.
    fn open(
        &self,
        transactional_id: &str,
        written: &[(&str, i32)],
        on_progress: Box<dyn Fn()>,
    ) -> Result<Box<dyn Producer>, LogError>;

    fn scanner(&self) -> Result<Box<dyn Scanner>, LogError>;

    /// `waker` is woken when a record comes. A consumer for a backlog may cost the log more while it is idle.
    fn consumer(&self, is_backlog: bool, waker: Waker) -> Result<Box<dyn Consumer>, LogError>;

    /// Watches how far `topic` is complete. Without a `source`, gateways write it, and its watermark is the wall clock's
    /// less a margin. `waker` may be woken when that, or what is [`requested`](Self::requested), has changed.
    fn watch(
        &self,
        topic: &str,
        source: Option<Source<'_>>,
        waker: Waker,
    ) -> Result<Box<dyn Watch>, LogError>;

    /// The first time later than `after` for which a reader [waits](Watch::wait_for) on the watermark of `group`.
    fn requested(&self, group: &str, after: Timestamp) -> Option<Timestamp>;

    /// Writes a record that may be lost without harm, outside any transaction.
    fn send(&self, record: Record);
}

/// How one log differs from another, as far as its users need to know.
#[derive(Clone, Copy)]
pub struct Properties {
    /// The least time between two commits of a stage that is alone, and of stages that feed each other in memory.
    pub commit_interval: Duration,
    pub chain_commit_interval: Duration,
    /// A stage commits its watermark unasked whenever that passes a multiple of so many milliseconds.
    pub tick_millis: i64,
    /// Whether only this process can write it, and a crash takes only whole commits, the last first.
    pub is_local: bool,
    /// What to tell somebody whose records were deleted before they were read.
    pub retention_advice: &'static str,
}

pub trait Membership {
    /// Waits a moment for news, and gives this process's partitions; none while it is not in the group.
    fn poll(&mut self) -> Result<Option<Vec<i32>>, LogError>;
}

/// Writes one transaction after another. Dropping it gives the open one up.
pub trait Producer {
    /// Adds an event to the transaction. Those of one route keep their order.
    fn write(
        &mut self,
        route: Route<'_>,
        key: Option<&str>,
        time: Timestamp,
        payload: &[u8],
    ) -> Result<(), LogError>;

    /// Adds an entry of state, after all that were added before. No value deletes the key.
    fn write_state(
        &mut self,
        topic: &str,
        partition: i32,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<(), LogError>;

    /// Whether the transaction is so large that it should be committed now.
    fn is_full(&self) -> bool {
        false
    }

    /// Gives, by route number, the offsets of the events written since the last call. Only state may follow it before the commit.
    fn flush(&mut self) -> Result<BTreeMap<usize, Delivered>, LogError>;

    /// Commits what was written, with some groups' offsets, and says how long the transaction was open. Unless it
    /// `is_urgent`, a local log may show it to readers before it is on the disk.
    fn commit(&mut self, groups: Vec<GroupCommit>, is_urgent: bool) -> Result<Duration, LogError>;
}

/// One writer's way to one partition. The writer chooses the numbers, and keeps them small.
#[derive(Clone, Copy)]
pub struct Route<'a> {
    pub number: usize,
    pub topic: &'a str,
    pub partition: i32,
}

/// What the log has taken on one route.
#[derive(Debug, Default)]
pub struct Delivered {
    /// In the order of writing. Other writers' records may lie between two runs.
    pub runs: Vec<Range<i64>>,
    pub last: Option<Fingerprint>,
}

impl Delivered {
    pub fn push(&mut self, offset: i64) {
        match self.runs.last_mut() {
            Some(run) if run.end == offset => run.end += 1,
            _ => self.runs.push(offset..offset + 1),
        }
    }
}

/// How far a stage has got.
#[derive(Clone, Debug)]
pub struct GroupCommit {
    pub group: String,
    /// Each input's topic and partition, with the next offset to read.
    pub offsets: Vec<(String, i32, i64)>,
    /// All its outputs before this receive time are written.
    pub watermark: Timestamp,
    /// For the console. A local log need not store them, as a task commits them again when it starts.
    pub caveats: Caveats,
}

/// What a group has committed on one partition, unless the log has expired it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct GroupOffset {
    pub offset: Option<i64>,
    pub watermark: Option<Timestamp>,
}

/// A record as it is read.
#[derive(Clone, Copy)]
pub struct Message<'a> {
    pub offset: i64,
    pub timestamp: Timestamp,
    pub payload: &'a [u8],
}

/// Takes records until it breaks.
pub type Visit<'a> = dyn FnMut(Message<'_>) -> ControlFlow<()> + 'a;
/// Takes the key and the value of an entry of state.
pub type VisitState<'a> = dyn FnMut(&[u8], Option<&[u8]>) + 'a;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Isolation {
    /// Committed records only. A partition ends where its oldest open transaction begins.
    Committed,
    Uncommitted,
}

/// Reads parts of partitions while a task starts. Offsets have gaps, such as those of transactions' markers.
pub trait Scanner {
    /// The offsets that a partition has.
    fn extent(&self, topic: &str, partition: i32, isolation: Isolation) -> Result<Range<i64>, LogError>;

    /// The offset of the first record whose timestamp is `time` or later.
    fn offset_at(
        &self,
        topic: &str,
        partition: i32,
        time: Timestamp,
        isolation: Isolation,
    ) -> Result<Option<i64>, LogError>;

    fn read(
        &self,
        topic: &str,
        partition: i32,
        offsets: Range<i64>,
        isolation: Isolation,
        visit: &mut Visit<'_>,
    ) -> Result<(), LogError>;

    /// Hands `visit` the changes of state from offset `from` on, in their order, and gives the offset after them.
    /// A local log gives each key's last value, in any order.
    fn read_state(
        &self,
        topic: &str,
        partition: i32,
        from: i64,
        isolation: Isolation,
        visit: &mut VisitState<'_>,
    ) -> Result<i64, LogError>;

    /// One for each of the `partitions`.
    fn group_offsets(&self, group: &str, partitions: &[(&str, i32)]) -> Result<Vec<GroupOffset>, LogError>;
}

/// Follows the committed records of some partitions, each at its reader's pace.
pub trait Consumer {
    /// Starts on a partition that it doesn't have yet, and gives that a number.
    fn assign(&mut self, topic: &str, partition: i32, offset: i64) -> Result<usize, LogError>;

    /// Hands `visit` the records that are at hand, and doesn't wait for any. The one at which it breaks counts as read.
    fn poll(&mut self, number: usize, visit: &mut Visit<'_>) -> Result<(), LogError>;

    /// No record before this offset is still to be polled.
    fn position(&self, number: usize) -> Result<i64, LogError>;

    /// Fails if it can read no further, as when a partition has lost its tail. Gives each topic and its offsets that it
    /// has passed over since the last call, as their records were gone.
    fn check(&mut self) -> Result<Vec<(String, Range<i64>)>, LogError>;
}

/// Where a stage commits its watermark: with the offsets of its `group` on `topic`, its first input.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub group: &'a str,
    pub topic: &'a str,
}

/// No record from offset `end` on was received before `watermark`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PartitionEnd {
    pub watermark: Option<Timestamp>,
    pub end: i64,
}

/// Neither method blocks.
pub trait Watch {
    /// The latest that is known.
    fn end(&self, partition: i32) -> Option<PartitionEnd>;

    /// Says that the caller waits for the watermark to reach `time`, and must be said again for as long as it does. A log
    /// that won't wake the caller says how soon to look again.
    fn wait_for(&self, partition: i32, time: Timestamp) -> Option<Duration>;
}

/// Tells a record from another that has taken its offset: it is the offset, the timestamp and the payload's CRC-32.
///
/// A broker that loses power may lose the tail of a partition, and then gives the same offsets to new records. Kafka's
/// own way to notice that is the leader epoch, which the client library doesn't expose.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint(i64, Timestamp, u32);

impl Fingerprint {
    pub fn of(message: Message<'_>) -> Self {
        Self(message.offset, message.timestamp, crc32fast::hash(message.payload))
    }

    pub fn offset(self) -> i64 {
        self.0
    }

    pub fn timestamp(self) -> Timestamp {
        self.1
    }

    /// Whether the two records differ in their offsets at most.
    pub fn has_content_of(self, other: Self) -> bool {
        (self.1, self.2) == (other.1, other.2)
    }
}
