//! The log as all threads but its writer see it: only what is synced.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::{Condvar, Mutex, MutexGuard};
use rusqlite::Connection;
use swale_events::{Name, Timestamp, topics};
use tokio::sync::oneshot;

use super::store::{Offsets, StateChange, salvage_state};
use super::{Batch, DiskError, JournalEntry, Reader, blocks, database, in_force};
use crate::history::History;
use crate::log::{Follower, Log, LogError, Progress, Record};

/// Once so much waits for the writer, more is refused.
const INBOX_BYTES: usize = 8 << 20;
const MAX_IDLE_CONNECTIONS: usize = 2;

pub(super) type Ack = oneshot::Sender<Result<(), String>>;

#[derive(Clone)]
pub struct DiskLog(Arc<Shared>);

struct Shared {
    folder: PathBuf,
    idle_connections: Mutex<Vec<Connection>>,
    inbox: Mutex<Inbox>,
    inbox_changed: Condvar,
    committed: Mutex<Committed>,
    committed_changed: Condvar,
}

/// What waits for the writer.
#[derive(Default)]
pub(super) struct Inbox {
    records: Vec<Record>,
    bytes: usize,
    pub(super) acks: Vec<Ack>,
    /// All that Sinks have reported to this process.
    pub(super) offsets: Offsets,
    has_new_offsets: bool,
    /// The changes to the Sinks' state that no checkpoint has, and how many of them the writer has taken.
    pub(super) state: Vec<StateChange>,
    pub(super) state_taken: usize,
    /// Why nothing can be stored just now.
    pub(super) failure: Option<String>,
    is_woken: bool,
}

impl Inbox {
    /// The Sinks' offsets, and the state that goes with them.
    fn take_progress(&mut self) -> Vec<JournalEntry> {
        let state = self.state[self.state_taken..].to_vec();
        self.state_taken = self.state.len();
        let state = (!state.is_empty()).then_some(JournalEntry::SinkState(state));
        [JournalEntry::Offsets(self.offsets.clone())].into_iter().chain(state).collect()
    }
}

#[derive(Default)]
struct Committed {
    tails: BTreeMap<Name, Batch>,
    offsets: Offsets,
    /// Where each topic ended when the process started.
    started_at: Option<BTreeMap<Name, i64>>,
    first_valid_command: i64,
}

impl Committed {
    fn end(&self, topic: &str) -> i64 {
        self.tails.get(topic).map_or(0, |tail| tail.offsets().end)
    }
}

impl DiskLog {
    pub(super) fn new(folder: &Path) -> Self {
        Self(Arc::new(Shared {
            folder: folder.into(),
            idle_connections: Mutex::default(),
            inbox: Mutex::default(),
            inbox_changed: Condvar::new(),
            committed: Mutex::default(),
            committed_changed: Condvar::new(),
        }))
    }

    /// Why nothing can be stored just now.
    pub fn failure(&self) -> Option<String> {
        self.inbox().failure.clone()
    }

    /// Gives followers of the record's topic this record in place of the last. It is not stored.
    pub fn announce(&self, record: &Record) {
        let mut committed = self.0.committed.lock();
        let mut tail = Batch::empty_at(committed.end(&record.topic));
        tail.push(record.received_at, &record.payload);
        committed.tails.insert(record.topic.clone(), tail);
        self.0.committed_changed.notify_all();
    }

    /// The next offset that a group is to read.
    pub fn offset(&self, group: &str, topic: &str) -> Option<i64> {
        let of = |offsets: &Offsets| offsets.get(group)?.get(topic).copied();
        let reported = of(&self.inbox().offsets);
        reported.or_else(|| of(&self.0.committed.lock().offsets))
    }

    /// A Sink's state, as of its last [`commit_offsets`](Self::commit_offsets). A damaged entry has an empty value.
    pub fn state(&self, group: &str) -> Result<BTreeMap<Vec<u8>, Vec<u8>>, DiskError> {
        // The changes first: if a checkpoint stores them meanwhile, they are only applied twice.
        let changes = self.inbox().state.clone();
        let stored = self.with_connection(|connection| salvage_state(connection, group))?;
        let mut state: BTreeMap<_, _> = stored.into_iter().map(|[key, value]| (key, value)).collect();
        for (_, key, value) in changes.into_iter().filter(|(owner, ..)| owner == group) {
            match value {
                Some(value) => state.insert(key, value),
                None => state.remove(&key),
            };
        }
        Ok(state)
    }

    /// Stores a group's offsets with its `state` and `records`, and blocks until they are synced. With no records, and unless
    /// it `is_urgent`, it leaves the offsets for the next commit, and so costs no write.
    pub fn commit_offsets(
        &self,
        group: &str,
        offsets: BTreeMap<Name, i64>,
        state: Vec<StateChange>,
        records: Vec<Record>,
        is_urgent: bool,
    ) -> Result<(), LogError> {
        let mut inbox = self.inbox();
        let acked =
            (is_urgent || !records.is_empty()).then(|| self.enqueue(&mut inbox, records)).transpose()?;
        inbox.offsets.insert(group.into(), offsets);
        inbox.state.extend(state);
        inbox.has_new_offsets = true;
        drop(inbox);
        acked.map_or(Ok(()), |acked| outcome(acked.blocking_recv()))
    }

    fn enqueue(
        &self,
        inbox: &mut Inbox,
        records: Vec<Record>,
    ) -> Result<oneshot::Receiver<Result<(), String>>, LogError> {
        if let Some(cause) = &inbox.failure {
            return Err(LogError::Disk(cause.clone()));
        }
        if inbox.bytes >= INBOX_BYTES {
            return Err(LogError::Full);
        }
        let (ack, acked) = oneshot::channel();
        inbox.bytes += records.iter().map(|record| record.payload.len()).sum::<usize>();
        inbox.records.extend(records);
        inbox.acks.push(ack);
        self.0.inbox_changed.notify_one();
        Ok(acked)
    }

    /// For the writer's thread: waits up to `timeout` for something to be published, or for [`wake`](Self::wake).
    pub fn wait_for_published(&self, timeout: Duration) {
        let is_idle = |inbox: &mut Inbox| inbox.acks.is_empty() && !std::mem::take(&mut inbox.is_woken);
        self.0.inbox_changed.wait_while_for(&mut self.inbox(), is_idle, timeout);
    }

    /// Has the writer's thread and every reader look up from their waits.
    pub fn wake(&self) {
        self.inbox().is_woken = true;
        self.0.inbox_changed.notify_one();
        self.0.committed_changed.notify_all();
    }

    pub(super) fn inbox(&self) -> MutexGuard<'_, Inbox> {
        self.0.inbox.lock()
    }

    /// Empties the inbox. A Sink's offsets are taken with its dead letters, so that no commit has one without the other.
    pub(super) fn take(&self, acks: &mut Vec<Ack>) -> (Vec<Record>, Vec<JournalEntry>) {
        let inbox = &mut *self.inbox();
        acks.append(&mut inbox.acks);
        inbox.bytes = 0;
        (
            std::mem::take(&mut inbox.records),
            if std::mem::take(&mut inbox.has_new_offsets) { inbox.take_progress() } else { Vec::new() },
        )
    }

    /// The Sinks' offsets and state, unless dead letters that go with them may still be in the inbox.
    pub(super) fn reported_progress(&self) -> Vec<JournalEntry> {
        let mut inbox = self.inbox();
        if inbox.records.is_empty() { inbox.take_progress() } else { Vec::new() }
    }

    /// Lets readers see the writer's tails.
    pub(super) fn show<'a>(&self, tails: impl Iterator<Item = (&'a str, &'a Batch)>, offsets: &Offsets) {
        let committed = &mut *self.0.committed.lock();
        for (topic, tail) in tails {
            match committed.tails.get_mut(topic).filter(|shown| shown.offsets().start == tail.offsets().start)
            {
                Some(shown) => shown.extend_from(tail),
                None => drop(committed.tails.insert(topic.into(), tail.clone())),
            }
        }
        if committed.offsets != *offsets {
            committed.offsets = offsets.clone();
        }
        self.0.committed_changed.notify_all();
    }

    pub(super) fn mark_start<'a>(
        &self,
        tails: impl Iterator<Item = (&'a str, &'a Batch)>,
        first_valid_command: i64,
    ) {
        if self.0.committed.lock().started_at.is_none() {
            let tails: Vec<_> = tails.collect();
            // A tail that no checkpoint has is in no series either, so the console must read it.
            let starts =
                tails.iter().map(|(topic, tail)| (Name::from(*topic), tail.offsets().start)).collect();
            self.0.committed.lock().started_at = Some(starts);
            self.0.committed.lock().first_valid_command = first_valid_command;
            self.show(tails.into_iter(), &Offsets::new());
        }
    }

    pub(super) fn end(&self, topic: &str) -> i64 {
        self.0.committed.lock().end(topic)
    }

    pub(super) fn tail(&self, topic: &str) -> Batch {
        self.0.committed.lock().tails.get(topic).cloned().unwrap_or_default()
    }

    /// The offset of the first record that was received at `time` or later, or has come since the process started.
    pub fn offset_since(&self, topic: &str, time: Timestamp) -> Result<i64, DiskError> {
        let start = self
            .0
            .committed
            .lock()
            .started_at
            .as_ref()
            .and_then(|ends| ends.get(topic).copied())
            .unwrap_or(0);
        let stored = match time {
            Timestamp::MAX => None,
            _ => self.with_connection(|connection| blocks::offset_at(connection, topic, time))?,
        };
        Ok(stored.unwrap_or(start).min(start).max(self.first_valid(topic)))
    }

    fn first_valid(&self, topic: &str) -> i64 {
        if topic == topics::COMMANDS { self.0.committed.lock().first_valid_command } else { 0 }
    }

    /// The payloads of the topic's records that were in force when their blocks were deleted. A follower that starts at
    /// an `offset` after the first stored record gets none, since it would miss what has ended them.
    pub(super) fn in_force(&self, topic: &str, offset: i64) -> Result<Vec<Vec<u8>>, DiskError> {
        let mut kept = self.with_connection(|connection| {
            let kept = in_force::read(connection, topic)?;
            if kept.is_empty()
                || blocks::offset_at(connection, topic, Timestamp::MIN)?.is_some_and(|first| first < offset)
            {
                return Ok(Vec::new());
            }
            Ok(kept)
        })?;
        kept.retain(|record| record.offset >= self.first_valid(topic));
        Ok(kept.into_iter().map(|record| record.payload).collect())
    }

    /// Some records around `offset`, or after it if that one is gone. None are left at the end.
    pub(super) fn read(&self, topic: &str, offset: i64) -> Result<Batch, DiskError> {
        let committed = self.0.committed.lock();
        let Some(tail) = committed.tails.get(topic) else { return Ok(Batch::default()) };
        let first = tail.offsets().start;
        if offset >= first {
            return Ok(tail.part_from(offset));
        }
        drop(committed);
        let stored = self.with_connection(|connection| blocks::read_from(connection, topic, offset))?;
        Ok(stored.unwrap_or(Batch::empty_at(first)))
    }

    /// Waits up to `timeout`, and until `is_done`, for one of the topics to have a record at its offset.
    pub(super) fn wait_for_records<'a>(
        &self,
        offsets: impl Iterator<Item = (&'a str, i64)> + Clone,
        timeout: Duration,
        is_done: impl Fn() -> bool,
    ) {
        let is_idle = |committed: &mut Committed| {
            !is_done() && offsets.clone().all(|(topic, offset)| offset >= committed.end(topic))
        };
        self.0.committed_changed.wait_while_for(&mut self.0.committed.lock(), is_idle, timeout);
    }

    /// All that `read` does sees one commit.
    pub(super) fn with_connection<T>(
        &self,
        read: impl FnOnce(&Connection) -> Result<T, DiskError>,
    ) -> Result<T, DiskError> {
        let idle = self.0.idle_connections.lock().pop();
        let mut connection = idle.map_or_else(|| database::open_for_reading(&self.0.folder), Ok)?;
        let found = read(&*connection.transaction()?)?;
        let mut idle = self.0.idle_connections.lock();
        if idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push(connection);
        }
        Ok(found)
    }
}

fn outcome(answer: Result<Result<(), String>, oneshot::error::RecvError>) -> Result<(), LogError> {
    answer.map_err(|_| LogError::Closed)?.map_err(LogError::Disk)
}

impl Log for DiskLog {
    fn prefix(&self) -> &str {
        ""
    }

    fn publish(&self, records: Vec<Record>) -> BoxFuture<'_, Result<(), LogError>> {
        let acked = self.enqueue(&mut self.inbox(), records);
        Box::pin(async { outcome(acked?.await) })
    }

    fn find_topic(&self, _: &str) -> Result<(), LogError> {
        Ok(())
    }

    fn fatal_error(&self) -> Option<LogError> {
        None
    }

    fn follower(&self) -> Result<Box<dyn Follower>, LogError> {
        Ok(Box::new(Reader::new(self)))
    }

    fn progress(&self, group: &str, inputs: &[String]) -> Result<Progress, LogError> {
        // A stage that keeps up with its inputs has offsets only as of the last checkpoint, where they were at the end.
        let is_sink = self.inbox().offsets.contains_key(group);
        let lag = |topic: &String| {
            let offset = self.offset(group, topic)?;
            let tail = self.0.committed.lock().tails.get(topic.as_str()).map_or(0..0, Batch::offsets);
            Some(if is_sink || offset < tail.start { tail.end - offset } else { 0 })
        };
        Ok(Progress { lag: inputs.iter().map(lag).sum(), watermark: None })
    }

    fn history(&self) -> Option<Arc<dyn History>> {
        Some(Arc::new(self.clone()))
    }
}
