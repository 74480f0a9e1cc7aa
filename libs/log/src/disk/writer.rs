//! The thread that takes a log's contents to the disk.

use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::database::{self, used_bytes};
use super::journal::Journal;
use super::log::{Ack, Shared};
use super::retention::Tier;
use super::room::Limits;
use super::space::{Space, recycle_write_ahead_log};
use super::store::{write_document, write_state};
use super::{Contents, DiskError, DiskLog, Retention, Store, blocks, series};

/// Tails or a journal this large call for a checkpoint. They bound the memory, and the time that a restart takes.
pub(super) const CHECKPOINT_BYTES: usize = 4 << 20;
const MAX_CHECKPOINT_INTERVAL: Duration = Duration::from_secs(3_600);
/// Commits that are due within this time share the write of something that is published.
const SHARE_WITHIN: Duration = Duration::from_secs(15);
const RETRY_AFTER: Duration = Duration::from_secs(2);

pub(super) struct Writer {
    store: Store,
    log: DiskLog,
    retention: Retention,
    journal: Journal,
    /// Until the first checkpoint of a backup.
    is_backup: bool,
    checkpointed: Instant,
}

impl Writer {
    pub(super) fn new(store: Store, log: &DiskLog, retention: Retention) -> Result<Self, DiskError> {
        let now = Instant::now();
        let (journal, is_backup) = (Journal::new()?, store.is_backup()?);
        Ok(Self { store, log: log.clone(), retention, journal, is_backup, checkpointed: now })
    }

    /// Returns once the log is closed, or its file has proved damaged.
    pub(super) fn run(mut self) -> Result<(), DiskError> {
        let log = self.log.clone();
        loop {
            let mut shared = log.lock();
            while let Some(time) = self.next_write(&shared) {
                if time <= Instant::now() {
                    break;
                }
                log.0.to_write.wait_until(&mut shared, time);
            }
            let is_last = shared.is_closed;
            self.write(shared)?;
            if is_last {
                // This leaves all the data in the database's one file, as far as readers allow.
                let _ = self.store.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
                return Ok(());
            }
        }
    }

    /// None if there is something to write at once.
    fn next_write(&self, shared: &Shared) -> Option<Instant> {
        if shared.is_closed {
            return None;
        }
        if let Some((_, since)) = shared.failure {
            return Some(since + RETRY_AFTER);
        }
        if !shared.acks.is_empty() || self.is_checkpoint_due(shared) {
            return None;
        }
        let next_checkpoint = if self.journal.bytes > 0 { self.checkpointed } else { Instant::now() };
        [next_checkpoint + self.checkpoint_interval()]
            .into_iter()
            .chain(shared.commits_due)
            .chain(shared.timers_due)
            .min()
    }

    fn checkpoint_interval(&self) -> Duration {
        self.retention.keep.map_or(MAX_CHECKPOINT_INTERVAL, |keep| MAX_CHECKPOINT_INTERVAL.min(keep / 4))
    }

    fn is_checkpoint_due(&self, shared: &Shared) -> bool {
        shared.needs_checkpoint
            || shared.is_closed
            || shared.failure.is_some()
            || shared.contents.tail_bytes().max(self.journal.bytes) >= CHECKPOINT_BYTES
            || self.journal.bytes > 0 && self.checkpointed.elapsed() >= self.checkpoint_interval()
    }

    /// Makes one synced write, and answers those who wait for it. Fails only if trying again can't help.
    pub(super) fn write(&mut self, mut shared: MutexGuard<'_, Shared>) -> Result<(), DiskError> {
        let acks = std::mem::take(&mut shared.acks);
        let now = Instant::now();
        let outcome = if self.is_checkpoint_due(&shared) {
            let mut contents = shared.contents.take_for_checkpoint();
            (shared.commits_due, shared.timers_due, shared.needs_checkpoint) = (None, None, false);
            let outcome = MutexGuard::unlocked(&mut shared, || self.checkpoint(&mut contents));
            outcome.inspect(|()| shared.contents.release(&contents))
        } else {
            let with_commits = shared.commits_due.is_some_and(|due| due <= now + SHARE_WITHIN)
                || shared.timers_due.is_some_and(|due| due <= now);
            if with_commits {
                (shared.commits_due, shared.timers_due) = (None, None);
            }
            let entries = shared.contents.take_for_journal(with_commits);
            MutexGuard::unlocked(&mut shared, || self.journal.write(&self.store.connection, &entries))
        };
        self.answer(&mut shared, acks, outcome.as_ref().err());
        outcome.or_else(|error| if matches!(error, DiskError::Unavailable(_)) { Ok(()) } else { Err(error) })
    }

    /// After a failure the log refuses all that is published, until a checkpoint succeeds.
    fn answer(&self, shared: &mut Shared, mut acks: Vec<Ack>, error: Option<&DiskError>) {
        let cause = error.map(ToString::to_string);
        match (&cause, &shared.failure) {
            (Some(cause), None) => tracing::error!("{cause}; readings are refused until it can"),
            (None, Some(_)) => tracing::warn!("the disk can be used again"),
            _ => {}
        }
        if cause.is_some() {
            acks.append(&mut shared.acks);
        } else {
            shared.contents.mark_synced();
        }
        shared.failure = cause.clone().map(|cause| (cause, Instant::now()));
        for ack in acks {
            let _ = ack.send(cause.clone().map_or(Ok(()), Err));
        }
        self.log.0.room.notify_all();
    }

    /// Stores all the `contents`, and empties the journal.
    fn checkpoint(&mut self, contents: &mut Contents) -> Result<(), DiskError> {
        // A backup stays one until what its restore changes is stored.
        if !self.is_backup {
            database::start_writing(&self.store.connection)?;
        }
        let limits = self.prepare_the_disk(contents)?;
        let now = Instant::now();
        let catalogue = &mut contents.catalogue;
        catalogue.checkpoints += 1;
        catalogue.uptime += (now - self.checkpointed).as_millis() as i64;
        let (checkpoints, uptime) = (catalogue.checkpoints, catalogue.uptime);

        let transaction = self.store.connection.transaction()?;
        transaction.execute("DELETE FROM journal", [])?;
        for (name, topic) in catalogue.topics.iter().filter(|(_, topic)| !topic.tail.offsets().is_empty()) {
            blocks::write(&transaction, name, &topic.tail, Tier::of(name, topic.content), uptime)?;
            series::write(&transaction, name, topic, uptime + checkpoints)?;
        }
        write_document(
            &transaction,
            "log",
            serde_json::to_vec(catalogue).expect("a catalogue has text keys"),
        )?;
        for (name, json) in &contents.documents {
            write_document(&transaction, name, json.clone())?;
        }
        write_state(&transaction, contents)?;
        database::set_format_version(&transaction)?;
        self.retention.expire(&transaction, uptime)?;
        limits.make_room(&transaction, uptime)?;
        let journal = Journal::new()?;
        transaction.commit()?;

        self.log.0.recent_blocks.clear();
        self.journal = journal;
        self.checkpointed = now;
        if std::mem::take(&mut self.is_backup) {
            // The next checkpoint tries again, and until then the rollback journal is as safe.
            let _ = database::start_writing(&self.store.connection);
        }
        Ok(())
    }

    /// Gives the limits for a checkpoint. On a tight disk that could fail before it comes to deleting, so room is first
    /// made in small transactions.
    fn prepare_the_disk(&mut self, contents: &Contents) -> Result<Limits, DiskError> {
        let undelivered = contents.undelivered();
        let mut limits = Limits { keep: self.retention.bytes, disk: u64::MAX, floor: 0, undelivered };
        let Store { connection, folder, quota, .. } = &mut self.store;
        loop {
            let is_tight = Space::of(folder, *quota).is_tight();
            if is_tight {
                recycle_write_ahead_log(connection, folder)?;
            }
            let (space, used) = (Space::of(folder, *quota), used_bytes(connection)?);
            limits.disk = space.limit();
            limits.floor = used.saturating_sub(space.deletable_at_once());
            if !is_tight || used <= limits.disk {
                return Ok(limits);
            }
            let transaction = connection.transaction()?;
            limits.make_room(&transaction, contents.catalogue.uptime)?;
            transaction.commit()?;
            if used_bytes(connection)? >= used {
                return Ok(limits);
            }
        }
    }
}
