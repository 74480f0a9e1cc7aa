//! A folder that is open, as all threads share it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use parking_lot::{Condvar, Mutex, MutexGuard};
use rusqlite::Connection;
use swale_events::{Name, Telemetry, Timestamp, topics};
use tokio::sync::oneshot;

use super::back_pressure::LARGE_BATCH;
use super::writer::{CHECKPOINT_BYTES, Writer};
use super::{Batch, Content, Contents, DiskError, Reader, Retention, Store, blocks, database, in_force};
use crate::history::History;
use crate::log::{Caveats, Follower, Log, LogError, Progress, Record};
use crate::lookback::Lookback;

/// Once the tails are so large, commits wait for a checkpoint. What is published is refused only at three times that.
pub(super) const MAX_TAIL_BYTES: usize = 2 * CHECKPOINT_BYTES;
const MAX_IDLE_CONNECTIONS: usize = 2;

/// Is told when the next write is synced, or why it has failed.
pub(super) type Ack = oneshot::Sender<Result<(), String>>;
type Hook = Box<dyn Fn(&DiskLog) + Send + Sync>;

#[derive(Clone)]
pub struct DiskLog(pub(super) Arc<Inner>);

pub(super) struct Inner {
    folder: PathBuf,
    idle_connections: Mutex<Vec<Connection>>,
    pub(super) recent_blocks: blocks::Recent,
    /// Where each topic's tail began when the process started.
    started_at: BTreeMap<Name, i64>,
    before_publishing: OnceLock<Hook>,
    writer: Mutex<Option<JoinHandle<Result<(), DiskError>>>>,
    shared: Mutex<Shared>,
    /// For the writer.
    pub(super) to_write: Condvar,
    /// For followers, when records have come.
    pub(super) appended: Condvar,
    /// For producers, when the tails have shrunk or their ends are free.
    pub(super) room: Condvar,
}

#[derive(Default)]
pub(super) struct Shared {
    pub(super) contents: Contents,
    pub(super) acks: Vec<Ack>,
    /// When the journal must have the commits that it lacks.
    pub(super) commits_due: Option<Instant>,
    /// The same, for outputs that are later than the last reading. The next reading lifts it.
    pub(super) timers_due: Option<Instant>,
    pub(super) needs_checkpoint: bool,
    pub(super) is_closed: bool,
    /// Why nothing can be stored, and when that was last tried.
    pub(super) failure: Option<(String, Instant)>,
    /// While a producer has been told its records' offsets, and has yet to commit: what must wait until it has.
    pub(super) deferred: Option<Vec<(Vec<Record>, Option<Ack>)>>,
    /// No telemetry is stored as received earlier.
    pub(super) watermark: Timestamp,
    /// The offset of the telemetry at which the Ingestion was found to stand still. No sender waits for it there.
    pub(super) stopped_at: Option<i64>,
    /// The last record of each topic that is [announced](DiskLog::announce), in place of a tail.
    announced: BTreeMap<Name, Batch>,
    /// Of the groups that have any.
    caveats: BTreeMap<String, Caveats>,
}

impl Shared {
    pub(super) fn set_caveats(&mut self, group: &str, caveats: Caveats) {
        // An export computes the outputs that the journal lacks, and gives up on large jobs.
        if caveats.settling.is_none() && self.caveats.get(group).is_some_and(|last| last.settling.is_some()) {
            self.journal_within(Duration::ZERO);
        }
        if caveats == Caveats::default() {
            self.caveats.remove(group);
        } else {
            self.caveats.insert(group.into(), caveats);
        }
    }

    /// Has the journal get all commits so far, within this time.
    pub(super) fn journal_within(&mut self, time: Duration) {
        self.commits_due = self.commits_due.into_iter().chain([Instant::now() + time]).min();
    }

    /// Adds records that are part of no transaction.
    pub(super) fn append(&mut self, records: Vec<Record>, ack: Option<Ack>) {
        if let Some(deferred) = &mut self.deferred {
            return deferred.push((records, ack));
        }
        for Record { topic, received_at, payload, .. } in records {
            let is_overtaken = topic == topics::TELEMETRY
                && received_at < self.watermark
                && !self.watermark.is_far_ahead_of(received_at);
            match is_overtaken.then(|| redated(&payload, self.watermark)).flatten() {
                Some(payload) => self.contents.append(&topic, self.watermark, &payload),
                None => self.contents.append(&topic, received_at, &payload),
            }
            if topic == topics::TELEMETRY {
                self.timers_due = None;
            }
            if ack.is_some() && self.contents.topic(&topic).has_unjournaled_commit {
                self.journal_within(Duration::ZERO);
            }
        }
        self.acks.extend(ack);
    }

    fn tail(&self, topic: &str) -> Option<&Batch> {
        self.announced.get(topic).or_else(|| self.contents.tail(topic))
    }

    /// How far consumers may read. A Sink gets an alert only once it is synced, since nothing would resolve one that a crash
    /// has taken. While the disk fails, alarms must go out all the same.
    pub(super) fn consumable_end(&self, topic: &str) -> i64 {
        match self.contents.catalogue.topics.get(topic) {
            Some(topic) if topic.content == Content::Alerts && self.failure.is_none() => topic.synced,
            _ => self.end(topic),
        }
    }

    pub(super) fn end(&self, topic: &str) -> i64 {
        self.tail(topic).map_or(0, |tail| tail.offsets().end)
    }
}

/// Telemetry that the watermark has overtaken counts as received at that `time`. It says so itself, or its results would
/// depend on how far a stage's time had got.
fn redated(json: &[u8], time: Timestamp) -> Option<Vec<u8>> {
    let event = Telemetry::from_json(str::from_utf8(json).ok()?).ok()?;
    serde_json::to_vec(&Telemetry { received_at: Some(time), ..event }).ok()
}

impl DiskLog {
    /// Takes over a store that is [loaded](Store::load), and makes a checkpoint. If the disk is full it is open all the
    /// same, with a [`failure`](Self::failure).
    pub fn start(mut store: Store, retention: Retention) -> Result<Self, DiskError> {
        assert!(store.lock.is_some(), "a snapshot can't be written");
        let contents = std::mem::take(&mut store.contents);
        // A tail that no checkpoint has is in no series either, so the console must read it.
        let started_at =
            contents.topics().map(|topic| (topic.into(), contents.tail_offsets(topic).start)).collect();
        let log = Self(Arc::new(Inner {
            folder: store.folder.clone(),
            idle_connections: Mutex::default(),
            recent_blocks: blocks::Recent::default(),
            started_at,
            before_publishing: OnceLock::new(),
            writer: Mutex::default(),
            shared: Shared { contents, needs_checkpoint: true, ..Shared::default() }.into(),
            to_write: Condvar::new(),
            appended: Condvar::new(),
            room: Condvar::new(),
        }));
        let mut writer = Writer::new(store, &log, retention)?;
        writer.write(log.lock())?;
        *log.0.writer.lock() =
            Some(thread::Builder::new().name("the folder".into()).spawn(move || writer.run())?);
        Ok(log)
    }

    /// Makes a last checkpoint, and gives the folder up. Until then its thread keeps it open.
    pub fn close(&self) -> Result<(), DiskError> {
        self.lock().is_closed = true;
        self.0.to_write.notify_one();
        let Some(writer) = self.0.writer.lock().take() else { return Ok(()) };
        writer.join().unwrap_or_else(|_| Err(DiskError::Unavailable("its writer panicked".into())))
    }

    /// Whether it can store nothing more. [`close`](Self::close) then says why.
    pub fn has_stopped(&self) -> bool {
        self.0.writer.lock().as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Why nothing can be stored just now.
    pub fn failure(&self) -> Option<String> {
        Some(self.lock().failure.as_ref()?.0.clone())
    }

    /// Makes a change that reaches the disk whole, and before anything later. It may append only to topics that no stage writes.
    pub fn edit(&self, change: impl FnOnce(&mut Contents)) {
        let mut shared = self.lock();
        change(&mut shared.contents);
        shared.needs_checkpoint = true;
        self.notify();
    }

    /// Has `hook` called before anything is published. Only the first hook counts.
    pub fn before_publishing(&self, hook: impl Fn(&Self) + Send + Sync + 'static) {
        let _ = self.0.before_publishing.set(Box::new(hook));
    }

    /// Gives followers of the record's topic this record in place of the last. It is not stored.
    pub fn announce(&self, record: &Record) {
        let mut shared = self.lock();
        let mut tail = Batch::empty_at(shared.end(&record.topic));
        tail.push(record.received_at, &record.payload);
        shared.announced.insert(record.topic.clone(), tail);
        self.0.appended.notify_all();
    }

    /// Has every [`Reader`] look up from its wait.
    pub fn wake(&self) {
        let _shared = self.lock();
        self.0.appended.notify_all();
    }

    /// Waits until the tails have room for more. Fails if that takes long, as it does while the disk can't be used.
    pub fn wait_for_room(&self) -> Result<(), LogError> {
        let is_full = |shared: &mut Shared| shared.contents.tail_bytes() >= MAX_TAIL_BYTES;
        let waited = self.0.room.wait_while_for(&mut self.lock(), is_full, Duration::from_secs(20));
        if waited.timed_out() { Err(LogError::Full) } else { Ok(()) }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.shared.lock()
    }

    /// Tells the writer and the followers that records have come. Call it with the lock held.
    pub(super) fn notify(&self) {
        self.0.to_write.notify_one();
        self.0.appended.notify_all();
    }

    /// The offset after a topic's last record.
    pub fn end(&self, topic: &str) -> i64 {
        self.lock().end(topic)
    }

    pub(super) fn tail(&self, topic: &str) -> Batch {
        self.lock().tail(topic).cloned().unwrap_or_default()
    }

    /// The offset of the first record that was received at `time` or later, or has come since the process started.
    pub fn offset_since(&self, topic: &str, time: Timestamp) -> Result<i64, DiskError> {
        let start = self.0.started_at.get(topic).copied().unwrap_or(0);
        let stored = match time {
            Timestamp::MAX => None,
            _ => self.with_connection(|connection| blocks::offset_at(connection, topic, time))?,
        };
        Ok(stored.unwrap_or(start).min(start).max(self.first_valid(topic)))
    }

    fn first_valid(&self, topic: &str) -> i64 {
        if topic == topics::COMMANDS { self.lock().contents.catalogue.first_valid_command } else { 0 }
    }

    /// The payloads of the topic's records that were in force when their blocks were deleted. A follower that starts at
    /// an `offset` after the first stored record gets none, since it would miss what has ended them.
    pub(super) fn in_force(&self, topic: &str, offset: i64) -> Result<Vec<Vec<u8>>, DiskError> {
        let mut kept = self.with_connection(|connection| {
            let kept = in_force::read(connection, topic)?;
            let would_miss_some =
                blocks::first_offset(connection, topic)?.is_some_and(|first| first < offset);
            Ok(if would_miss_some { Vec::new() } else { kept })
        })?;
        kept.retain(|record| record.offset >= self.first_valid(topic));
        Ok(kept.into_iter().map(|record| record.payload).collect())
    }

    /// Some records around `offset`, or after it if that one is gone. None are left at the end.
    pub(super) fn read(&self, topic: &str, offset: i64) -> Result<Arc<Batch>, DiskError> {
        let shared = self.lock();
        let Some(tail) = shared.tail(topic) else { return Ok(Arc::default()) };
        let first = tail.offsets().start;
        if offset >= first {
            return Ok(tail.part_from(offset).into());
        }
        drop(shared);
        if let Some(block) = self.0.recent_blocks.find(topic, offset) {
            return Ok(block);
        }
        let stored = self.with_connection(|connection| blocks::read_from(connection, topic, offset))?;
        Ok(self.0.recent_blocks.keep(topic, stored.unwrap_or(Batch::empty_at(first))))
    }

    /// All that `read` does sees one checkpoint.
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

    /// Why nothing can be published just now.
    pub(super) fn refusal(shared: &Shared) -> Option<LogError> {
        let is_full = || shared.contents.tail_bytes() >= 3 * MAX_TAIL_BYTES;
        match &shared.failure {
            _ if shared.is_closed => Some(LogError::Closed),
            Some((cause, _)) => Some(LogError::Disk(cause.clone())),
            None => is_full().then_some(LogError::Full),
        }
    }
}

impl Log for DiskLog {
    fn prefix(&self) -> &str {
        ""
    }

    fn publish(&self, records: Vec<Record>) -> BoxFuture<'_, Result<(), LogError>> {
        if let Some(hook) = self.0.before_publishing.get() {
            hook(self);
        }
        let is_large =
            records.iter().filter(|record| record.topic == topics::TELEMETRY).count() >= LARGE_BATCH;
        let (ack, acked) = oneshot::channel();
        let mut shared = self.lock();
        let refusal = Self::refusal(&shared);
        if refusal.is_none() {
            shared.append(records, Some(ack));
            self.notify();
        }
        Box::pin(async move {
            refusal.map_or(Ok(()), Err)?;
            acked.await.map_err(|_| LogError::Closed)?.map_err(LogError::Disk)?;
            if is_large {
                self.wait_until_caught_up().await;
            }
            Ok(())
        })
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
        let shared = self.lock();
        let contents = &shared.contents;
        let caveats = shared.caveats.get(group).copied().unwrap_or_default();
        let lag = |topic: &String| Some(contents.tail_offsets(topic).end - contents.offset(group, topic)?);
        let watermark = contents.watermark(group).filter(|time| *time > Timestamp::MIN);
        Ok(Progress { lag: inputs.iter().map(lag).sum(), watermark, caveats })
    }

    fn lookback(&self) -> Result<Arc<dyn Lookback>, LogError> {
        Ok(Arc::new(self.clone()))
    }

    fn history(&self) -> Option<Arc<dyn History>> {
        Some(Arc::new(self.clone()))
    }
}
