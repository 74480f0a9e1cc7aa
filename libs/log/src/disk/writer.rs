//! The one writer of a folder, which the stages' commit loop owns.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::params;
use serde::Serialize;
use swale_events::{Timestamp, topics};

use super::database::{self, used_bytes, with_checksum};
use super::journal::Journal;
use super::log::Ack;
use super::retention::Tier;
use super::room::Limits;
use super::space::{Space, recycle_write_ahead_log};
use super::store::write_document;
use super::{Batch, DiskError, DiskLog, JournalEntry, Retention, Store, blocks, series};

/// Tails this large call for a checkpoint. They bound the memory, and the time that a restart takes.
const TAIL_BYTES: usize = 4 << 20;
const MAX_CHECKPOINT_INTERVAL: Duration = Duration::from_secs(3_600);

/// What a checkpoint does to the stages' state.
#[derive(Default)]
pub struct StateChanges {
    /// The owners whose state is deleted first.
    pub cleared: Vec<String>,
    /// Each entry's owner, key and value. No value deletes the entry.
    pub entries: Vec<(String, Vec<u8>, Option<Vec<u8>>)>,
}

/// After [`load`](Store::load), which must also follow any failure, the first commit must be a checkpoint.
pub struct Writer {
    store: Store,
    log: DiskLog,
    folder: PathBuf,
    retention: Retention,
    /// The consumer group and the topic of each input of a Sink.
    sink_inputs: Vec<(String, String)>,
    journal: Journal,
    /// For those who wait for the next commit.
    acks: Vec<Ack>,
    checkpointed: Instant,
    is_backup: bool,
    _lock: File,
}

impl Writer {
    /// Opens the folder, or starts a site in it.
    pub fn open(folder: &Path, retention: Retention) -> Result<Self, DiskError> {
        let (connection, _lock) = database::open_for_writing(folder)?;
        // A site turns the write-ahead log on before it stores anything, and `VACUUM INTO` leaves it off in a copy.
        let select =
            "SELECT journal_mode != 'wal' AND EXISTS (SELECT 1 FROM documents) FROM pragma_journal_mode";
        let is_backup = connection.query_row(select, [], |row| row.get(0))?;
        let (store, log, journal) = (Store::new(connection), DiskLog::new(folder), Journal::new()?);
        Ok(Self {
            store,
            log,
            folder: folder.into(),
            retention,
            sink_inputs: Vec::new(),
            journal,
            acks: Vec::new(),
            checkpointed: Instant::now(),
            is_backup,
            _lock,
        })
    }

    pub fn log(&self) -> &DiskLog {
        &self.log
    }

    /// Says that the tails are as they were before the process started. Followers get at least all that comes after.
    pub fn mark_start(&self) {
        self.log.mark_start(self.tails(), self.catalogue.first_valid_command);
    }

    /// Whether the folder is a backup on which no site has run yet. Checkpoints leave it so, until
    /// [`end_restore`](Self::end_restore).
    pub fn is_backup(&self) -> bool {
        self.is_backup
    }

    /// Keeps all commands so far from followers. Call it before [`mark_start`](Self::mark_start).
    pub fn void_commands(&mut self) {
        self.catalogue.first_valid_command = self.tail_offsets(topics::COMMANDS).end;
    }

    /// The next checkpoint makes the backup a site's own folder.
    pub fn end_restore(&mut self) {
        self.is_backup = false;
    }

    /// Whether somebody waits for what [`take_published`](Self::take_published) would take.
    pub fn has_published(&self) -> bool {
        !self.log.inbox().acks.is_empty()
    }

    /// Whether somebody waits for what it has taken.
    pub fn is_awaited(&self) -> bool {
        !self.acks.is_empty()
    }

    /// Adds what has been published to the next commit, and gives the journal's entry for the records. Telemetry is
    /// stored as received no earlier than `watermark`, which is how the stages take it.
    pub fn take_published(&mut self, watermark: Timestamp) -> JournalEntry {
        let (records, progress) = self.log.take(&mut self.acks);
        let records = records.into_iter().map(|record| {
            let floor = if record.topic == topics::TELEMETRY { watermark } else { Timestamp::MIN };
            (record.topic, record.received_at.max(floor), record.payload.into())
        });
        let entry = JournalEntry::Published(records.collect());
        progress.iter().for_each(|entry| self.add(entry));
        self.add(&entry);
        entry
    }

    /// Adds an entry to the next commit.
    pub fn add(&mut self, entry: &JournalEntry) {
        self.journal.add(entry);
        self.store.apply(entry);
    }

    /// It is stored by the next checkpoint. None forgets the offset.
    pub fn set_offset(&mut self, group: &str, topic: &str, offset: Option<i64>) {
        self.log.inbox().offsets.get_mut(group).map(|offsets| offsets.remove(topic));
        let offsets = self.store.catalogue.offsets.entry(group.into()).or_default();
        match offset {
            Some(offset) => offsets.insert(topic.into(), offset),
            None => offsets.remove(topic),
        };
        if offsets.is_empty() {
            self.store.catalogue.offsets.remove(group);
        }
    }

    /// Names the consumer group and the topic of each input of a Sink, so that making room spares what waits there.
    pub fn set_sink_inputs(&mut self, inputs: Vec<(String, String)>) {
        self.sink_inputs = inputs;
    }

    /// By topic, the first offset that some Sink has yet to deliver.
    fn undelivered(&self) -> BTreeMap<String, i64> {
        let mut firsts = BTreeMap::new();
        for (group, topic) in &self.sink_inputs {
            let first = firsts.entry(topic.clone()).or_insert(i64::MAX);
            *first = self.offset(group, topic).unwrap_or(0).min(*first);
        }
        firsts
    }

    /// Whether anything has been committed since the last checkpoint.
    pub fn has_journal(&self) -> bool {
        self.journal.rows > 0
    }

    pub fn is_checkpoint_due(&self) -> bool {
        let interval = MAX_CHECKPOINT_INTERVAL.min(self.retention.keep / 4);
        self.tail_bytes >= TAIL_BYTES || self.has_journal() && self.checkpointed.elapsed() >= interval
    }

    /// Whether the tails are so far past their size that a checkpoint can't wait for the graph to settle.
    pub fn is_checkpoint_overdue(&self) -> bool {
        self.tail_bytes >= 4 * TAIL_BYTES
    }

    /// Syncs the journal's new entries, from which all that was appended must follow.
    pub fn commit(&mut self) -> Result<(), DiskError> {
        self.journal.commit(&self.store.connection)?;
        self.acknowledge();
        Ok(())
    }

    /// Stores everything, with the engine's `document`, and empties the journal.
    pub fn checkpoint(
        &mut self,
        document: &impl Serialize,
        mut state: StateChanges,
    ) -> Result<(), DiskError> {
        self.log.reported_progress().iter().for_each(|entry| self.store.apply(entry));
        if !self.is_backup {
            database::start_writing(&self.connection)?;
        }
        let limits = self.prepare_the_disk()?;
        let Store { connection, catalogue, tail_bytes, sink_state } = &mut self.store;
        state.entries.append(sink_state);
        let (transaction, now) = (connection.transaction()?, Instant::now());
        transaction.execute("DELETE FROM journal", [])?;
        catalogue.checkpoints += 1;
        catalogue.uptime += (now - self.checkpointed).as_millis() as i64;
        for (name, topic) in catalogue.topics.iter().filter(|(_, topic)| !topic.tail.offsets().is_empty()) {
            blocks::write(&transaction, name, &topic.tail, Tier::of(topic.content), catalogue.uptime)?;
            series::write(&transaction, name, topic, catalogue.checkpoints)?;
        }
        write_state(&transaction, state)?;
        write_document(&transaction, "log", catalogue)?;
        write_document(&transaction, "engine", document)?;
        self.retention.expire(&transaction, catalogue.uptime)?;
        limits.make_room(&transaction, catalogue.uptime)?;
        transaction.commit()?;
        catalogue
            .topics
            .values_mut()
            .for_each(|topic| topic.tail = Batch::empty_at(topic.tail.offsets().end));
        (*tail_bytes, self.journal, self.checkpointed) = (0, Journal::new()?, now);
        let mut inbox = self.log.inbox();
        let stored = std::mem::take(&mut inbox.state_taken);
        inbox.state.drain(..stored);
        inbox.failure = None;
        drop(inbox);
        self.acknowledge();
        Ok(())
    }

    /// Gives the limits for a checkpoint. On a tight disk that could fail before it comes to deleting, so room is first
    /// made in small transactions.
    fn prepare_the_disk(&mut self) -> Result<Limits, DiskError> {
        let undelivered = self.undelivered();
        let mut limits = Limits { keep: self.retention.bytes, disk: u64::MAX, floor: 0, undelivered };
        let Store { connection, catalogue, .. } = &mut self.store;
        loop {
            let is_tight = Space::of(&self.folder).is_tight();
            if is_tight {
                recycle_write_ahead_log(connection, &self.folder)?;
            }
            let (space, used) = (Space::of(&self.folder), used_bytes(connection)?);
            limits.disk = space.limit();
            limits.floor = used.saturating_sub(space.deletable_at_once());
            if !is_tight || used <= limits.disk {
                return Ok(limits);
            }
            let transaction = connection.transaction()?;
            limits.make_room(&transaction, catalogue.uptime)?;
            transaction.commit()?;
            if used_bytes(connection)? >= used {
                return Ok(limits);
            }
        }
    }

    fn acknowledge(&mut self) {
        self.log.show(self.tails(), &self.catalogue.offsets);
        self.acks.drain(..).for_each(|ack| drop(ack.send(Ok(()))));
    }

    fn tails(&self) -> impl Iterator<Item = (&str, &Batch)> {
        self.catalogue.topics.iter().map(|(name, topic)| (name.as_str(), &topic.tail))
    }

    /// Refuses all that waits, and all that is published until a checkpoint succeeds.
    pub fn fail(&mut self, cause: &str) {
        self.log.inbox().failure = Some(cause.into());
        self.log.take(&mut self.acks);
        self.log.inbox().state_taken = 0;
        self.acks.drain(..).for_each(|ack| drop(ack.send(Err(cause.into()))));
    }

    /// Leaves all the data in the database's one file, as far as readers allow.
    pub fn close(mut self) -> Result<(), DiskError> {
        self.fail("the site has stopped");
        Ok(self.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
    }
}

fn write_state(connection: &rusqlite::Connection, state: StateChanges) -> Result<(), DiskError> {
    for owner in state.cleared {
        connection.execute("DELETE FROM state WHERE owner = ?", [owner])?;
    }
    let mut upsert = connection
        .prepare_cached("INSERT INTO state VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET data = ?3")?;
    let mut delete = connection.prepare_cached("DELETE FROM state WHERE owner = ? AND key = ?")?;
    for (owner, key, value) in state.entries {
        match value {
            Some(value) => upsert.execute(params![owner, key, with_checksum(value)])?,
            None => delete.execute(params![owner, key])?,
        };
    }
    Ok(())
}

impl Deref for Writer {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

impl DerefMut for Writer {
    fn deref_mut(&mut self) -> &mut Store {
        &mut self.store
    }
}
