//! A folder as a [`TransactionalLog`]. It has one partition, every topic exists, and its one process needs no fencing.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use swale_events::{Name, Timestamp, topics};
use tokio::sync::oneshot;

use super::log::Shared;
use super::reader::Cursor;
use super::store::read_state;
use super::writer::CHECKPOINT_BYTES;
use super::{Batch, Content, DiskLog, blocks};
use crate::{
    Consumer, Delivered, Fingerprint, GroupCommit, GroupOffset, Isolation, LogError, Membership, Message,
    PartitionEnd, Producer, Properties, Record, Route, Scanner, Source, TransactionalLog, Visit, VisitState,
    Watch,
};

/// How many milliseconds a reading may take from the gateway's stamp to the log, and keep its `receivedAt`.
const GATEWAY_MARGIN_MILLIS: i64 = 500;
/// A transaction waits in memory, and so is committed at this size.
const MAX_TRANSACTION_BYTES: usize = 1 << 20;
/// How long a commit may stay off the disk. Its outputs follow from the readings, which are there.
const COMMIT_WAIT: Duration = Duration::from_secs(60);
/// How long what a timer has given may wait for a reading from which it follows too, as an export needs.
const TIMER_WAIT: Duration = Duration::from_secs(3);

impl TransactionalLog for DiskLog {
    fn properties(&self) -> Properties {
        Properties {
            commit_interval: Duration::ZERO,
            chain_commit_interval: Duration::ZERO,
            tick_millis: 1_000,
            is_local: true,
            retention_advice: "raise --keep or --keep-mib",
        }
    }

    fn partitions(&self, _: &str) -> Result<i32, LogError> {
        Ok(1)
    }

    fn join(&self, _: &str, _: &str) -> Result<Box<dyn Membership>, LogError> {
        Ok(Box::new(SoleMember { pause: Duration::ZERO }))
    }

    fn open(&self, _: &str, _: &[(&str, i32)], _: Box<dyn Fn()>) -> Result<Box<dyn Producer>, LogError> {
        Ok(Box::new(Transaction {
            log: self.clone(),
            events: Vec::new(),
            bytes: 0,
            state: Vec::new(),
            holds_ends: false,
        }))
    }

    fn scanner(&self) -> Result<Box<dyn Scanner>, LogError> {
        Ok(Box::new(self.clone()))
    }

    fn consumer(&self, _: bool, waker: Waker) -> Result<Box<dyn Consumer>, LogError> {
        Ok(Box::new(DiskConsumer { log: self.clone(), waker: waker.into(), cursors: Vec::new() }))
    }

    fn watch(&self, topic: &str, source: Option<Source<'_>>, _: Waker) -> Result<Box<dyn Watch>, LogError> {
        Ok(Box::new(DiskWatch {
            log: self.clone(),
            topic: topic.into(),
            group: source.map(|source| source.group.into()),
        }))
    }

    /// All stages share a task, and Sinks can wait for the next tick.
    fn requested(&self, _: &str, _: Timestamp) -> Option<Timestamp> {
        None
    }

    fn send(&self, record: Record) {
        let mut shared = self.lock();
        if Self::refusal(&shared).is_none() {
            shared.append(vec![record], None);
            shared.journal_within(COMMIT_WAIT);
            self.notify();
        }
    }
}

struct SoleMember {
    /// Before the next answer. The first comes at once.
    pause: Duration,
}

impl Membership for SoleMember {
    fn poll(&mut self) -> Result<Option<Vec<i32>>, LogError> {
        thread::park_timeout(std::mem::replace(&mut self.pause, Duration::from_millis(250)));
        Ok(Some(vec![0]))
    }
}

/// A state topic is named after the group that owns it.
fn owner(state_topic: &str) -> &str {
    state_topic.strip_suffix("_state").unwrap_or(state_topic)
}

/// A key, and its value unless the entry is deleted.
type StateEntry = (Vec<u8>, Option<Vec<u8>>);

struct Transaction {
    log: DiskLog,
    /// Runs of events, each with its route's number and topic.
    events: Vec<(usize, Name, Batch)>,
    bytes: usize,
    /// Runs of entries, each with its owner.
    state: Vec<(String, Vec<StateEntry>)>,
    /// Whether it keeps all others from appending, so that its events get the offsets that it was told.
    holds_ends: bool,
}

impl Transaction {
    /// Waits until its events can go to their topics' ends.
    fn take_ends(&mut self) -> Result<(), LogError> {
        if !self.holds_ends && !self.events.is_empty() {
            self.log.wait_for_room()?;
            let mut shared = self.log.lock();
            self.log.0.room.wait_while(&mut shared, |shared| shared.deferred.is_some());
            shared.deferred = Some(Vec::new());
            self.holds_ends = true;
        }
        Ok(())
    }
}

fn free_ends(log: &DiskLog, shared: &mut MutexGuard<'_, Shared>) {
    let deferred = shared.deferred.take().unwrap_or_default();
    if !deferred.is_empty() {
        log.0.to_write.notify_one();
    }
    deferred.into_iter().for_each(|(records, ack)| shared.append(records, ack));
    log.0.appended.notify_all();
    log.0.room.notify_all();
}

impl Producer for Transaction {
    fn write(
        &mut self,
        route: Route<'_>,
        _: Option<&str>,
        time: Timestamp,
        payload: &[u8],
    ) -> Result<(), LogError> {
        // The last run of this topic, unless another route has written there since.
        let last = self.events.iter().rposition(|(_, topic, _)| topic == route.topic);
        let run = last.filter(|run| self.events[*run].0 == route.number).unwrap_or_else(|| {
            self.events.push((route.number, route.topic.into(), Batch::default()));
            self.events.len() - 1
        });
        self.events[run].2.push(time, payload);
        self.bytes += payload.len();
        Ok(())
    }

    fn write_state(&mut self, topic: &str, _: i32, key: &[u8], value: Option<&[u8]>) -> Result<(), LogError> {
        let entry = (key.into(), value.map(Vec::from));
        match self.state.last_mut() {
            Some((last, entries)) if last == owner(topic) => entries.push(entry),
            _ => self.state.push((owner(topic).into(), vec![entry])),
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.bytes >= MAX_TRANSACTION_BYTES
    }

    fn flush(&mut self) -> Result<BTreeMap<usize, Delivered>, LogError> {
        self.take_ends()?;
        let mut routes = BTreeMap::<_, Delivered>::new();
        let mut ends = BTreeMap::new();
        for (route, topic, run) in &self.events {
            let end = ends.entry(topic).or_insert_with(|| self.log.end(topic));
            let count = run.offsets().end;
            let delivered = routes.entry(*route).or_default();
            delivered.runs.push(*end..*end + count);
            *end += count;
            delivered.last =
                run.get(count - 1).map(|last| Fingerprint::of(Message { offset: *end - 1, ..last }));
        }
        Ok(routes)
    }

    fn commit(&mut self, groups: Vec<GroupCommit>, is_urgent: bool) -> Result<Duration, LogError> {
        self.take_ends()?;
        let mut shared = self.log.lock();
        let due_before = (shared.commits_due, shared.timers_due);
        self.bytes = 0;
        for (_, name, run) in self.events.drain(..) {
            let topic = shared.contents.append_committed(&name, &run);
            let is_pressing = topic.content == Content::Alerts || name == topics::COMMANDS;
            shared.journal_within(if is_pressing { Duration::ZERO } else { COMMIT_WAIT });
            if run.records().any(|(time, _)| time > shared.contents.catalogue.last_received) {
                shared.timers_due.get_or_insert_with(|| Instant::now() + TIMER_WAIT);
            }
        }
        for (owner, entries) in self.state.drain(..) {
            shared.contents.new_state.entry(owner).or_default().extend(entries);
        }
        for GroupCommit { group, offsets, watermark, caveats } in groups {
            shared.set_caveats(&group, caveats);
            shared.contents.set_watermark(&group, watermark);
            let offsets = offsets.into_iter().map(|(topic, _, offset)| (topic.into(), offset));
            shared.contents.catalogue.offsets.insert(group, offsets.collect());
        }
        if std::mem::take(&mut self.holds_ends) {
            free_ends(&self.log, &mut shared);
        }
        // While the disk can't be used, alarms still go out: the commit waits in memory, like any other.
        let (ack, acked) = oneshot::channel();
        let waits = is_urgent && shared.failure.is_none() && !shared.is_closed;
        if waits {
            shared.journal_within(Duration::ZERO);
            shared.acks.push(ack);
        }
        if waits
            || (shared.commits_due, shared.timers_due) != due_before
            || shared.contents.tail_bytes() >= CHECKPOINT_BYTES
        {
            self.log.0.to_write.notify_one();
        }
        drop(shared);
        if waits {
            let _ = acked.blocking_recv();
        }
        Ok(Duration::ZERO)
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if self.holds_ends {
            free_ends(&self.log, &mut self.log.lock());
        }
    }
}

impl Scanner for DiskLog {
    fn extent(&self, topic: &str, _: i32, _: Isolation) -> Result<Range<i64>, LogError> {
        // The tail first, so a checkpoint in between can only have stored some of it.
        let tail = self.lock().contents.tail_offsets(topic);
        let stored = self.with_connection(|connection| blocks::first_offset(connection, topic))?;
        Ok(stored.unwrap_or(tail.start).min(tail.start)..tail.end)
    }

    fn offset_at(&self, topic: &str, _: i32, time: Timestamp, _: Isolation) -> Result<Option<i64>, LogError> {
        let in_tail = self.lock().contents.tail(topic).map(|tail| (tail.offset_at(time), tail.offsets().end));
        let stored = self.with_connection(|connection| blocks::offset_at(connection, topic, time))?;
        Ok(stored.or(in_tail.filter(|(offset, end)| offset < end).map(|(offset, _)| offset)))
    }

    fn read(
        &self,
        topic: &str,
        _: i32,
        offsets: Range<i64>,
        _: Isolation,
        visit: &mut Visit<'_>,
    ) -> Result<(), LogError> {
        Ok(Cursor::new(topic, offsets.start).read(self, offsets.end, visit)?)
    }

    fn read_state(
        &self,
        topic: &str,
        _: i32,
        _: i64,
        _: Isolation,
        visit: &mut VisitState<'_>,
    ) -> Result<i64, LogError> {
        // The changes first: if a checkpoint stores them meanwhile, the stored entries say the same.
        let changes = self.lock().contents.state_changes(owner(topic));
        self.with_connection(|connection| read_state(connection, owner(topic), changes, visit))?;
        Ok(0)
    }

    fn group_offsets(&self, group: &str, partitions: &[(&str, i32)]) -> Result<Vec<GroupOffset>, LogError> {
        let contents = &self.lock().contents;
        let committed = |(topic, _): &(&str, i32)| {
            let offset = contents.offset(group, topic);
            GroupOffset { offset, watermark: offset.and(contents.watermark(group)) }
        };
        Ok(partitions.iter().map(committed).collect())
    }
}

struct DiskConsumer {
    log: DiskLog,
    waker: Arc<Waker>,
    cursors: Vec<Cursor>,
}

impl Consumer for DiskConsumer {
    fn assign(&mut self, topic: &str, _: i32, offset: i64) -> Result<usize, LogError> {
        let contents = &mut self.log.lock().contents;
        let wakers = &mut contents.topic(topic).wakers;
        wakers.retain(|waker| waker.strong_count() > 0);
        wakers.push(Arc::downgrade(&self.waker));
        self.cursors.push(Cursor::new(topic, offset));
        Ok(self.cursors.len() - 1)
    }

    fn poll(&mut self, number: usize, visit: &mut Visit<'_>) -> Result<(), LogError> {
        let cursor = &mut self.cursors[number];
        let end = self.log.lock().consumable_end(&cursor.topic);
        Ok(cursor.read(&self.log, end, visit)?)
    }

    fn position(&self, number: usize) -> Result<i64, LogError> {
        Ok(self.cursors[number].offset)
    }

    fn check(&mut self) -> Result<Vec<(String, Range<i64>)>, LogError> {
        let mut losses = Vec::new();
        for Cursor { topic, lost, .. } in &mut self.cursors {
            losses.extend(lost.drain(..).map(|offsets| (topic.to_string(), offsets)));
        }
        Ok(losses)
    }
}

struct DiskWatch {
    log: DiskLog,
    topic: Name,
    /// That of the topic's source. None for the gateway.
    group: Option<String>,
}

impl Watch for DiskWatch {
    fn end(&self, _: i32) -> Option<PartitionEnd> {
        let mut shared = self.log.lock();
        let end = shared.end(&self.topic);
        if let Some(group) = &self.group {
            return Some(PartitionEnd { watermark: shared.contents.watermark(group), end });
        }
        // Time must not pass the readings that are deferred.
        if shared.deferred.as_ref().is_none_or(Vec::is_empty) {
            let now = Timestamp::now();
            let floor = if shared.watermark.is_far_ahead_of(now) { Timestamp::MIN } else { shared.watermark };
            shared.watermark = floor.max(now - GATEWAY_MARGIN_MILLIS);
        }
        Some(PartitionEnd { watermark: Some(shared.watermark), end })
    }

    fn wait_for(&self, _: i32, time: Timestamp) -> Option<Duration> {
        let millis = u64::try_from(time + GATEWAY_MARGIN_MILLIS - Timestamp::now()).ok();
        millis.filter(|_| self.group.is_none()).map(|millis| Duration::from_millis(millis + 1))
    }
}
