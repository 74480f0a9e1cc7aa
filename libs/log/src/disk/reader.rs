//! Reading the committed records of some topics, each from an offset.

use std::collections::BTreeMap;
use std::time::Duration;

use swale_events::{Name, Timestamp};

use super::{Batch, DiskError, DiskLog};
use crate::log::{Follower, LogError};

const POLL_TIMEOUT: Duration = Duration::from_secs(1);
const POLL_RECORDS: usize = 1_024;

/// A record's topic, receive time and payload.
type RecordParts<'a> = (&'a str, Timestamp, &'a [u8]);

pub struct Reader {
    log: DiskLog,
    cursors: BTreeMap<Name, Cursor>,
    losses: Vec<String>,
    /// For a follower: the topics and payloads of the records that have outlasted their blocks, and so come first.
    in_force: Vec<(Name, Vec<u8>)>,
    /// Whether a topic was added since the last poll, which then doesn't wait.
    is_new: bool,
}

struct Cursor {
    offset: i64,
    /// Where the topic ended when it was added.
    caught_up_at: i64,
    batch: Batch,
}

impl Reader {
    pub fn new(log: &DiskLog) -> Self {
        Self {
            log: log.clone(),
            cursors: BTreeMap::new(),
            losses: Vec::new(),
            in_force: Vec::new(),
            is_new: false,
        }
    }

    pub fn seek(&mut self, topic: &str, offset: i64) {
        let caught_up_at = self.log.end(topic);
        self.is_new = true;
        self.cursors.insert(
            topic.into(),
            Cursor { offset: offset.min(caught_up_at), caught_up_at, batch: Batch::default() },
        );
    }

    /// The earliest record that waits.
    pub fn next_record(&mut self) -> Result<Option<RecordParts<'_>>, DiskError> {
        for (topic, Cursor { offset, batch, .. }) in &mut self.cursors {
            while batch.get(*offset).is_none() && *offset < self.log.end(topic) {
                *batch = self.log.read(topic, *offset)?;
                self.losses.extend(batch.skip_deleted(topic, offset));
            }
        }
        let heads = self.cursors.iter_mut().filter_map(|(topic, Cursor { offset, batch, .. })| {
            let (time, payload) = batch.get(*offset)?;
            Some((topic, time, payload, offset))
        });
        Ok(heads.min_by_key(|(_, time, ..)| *time).map(|(topic, time, payload, offset)| {
            *offset += 1;
            (topic.as_str(), time, payload)
        }))
    }

    /// Waits up to `timeout` for a record, or until a [`wake`](DiskLog::wake) finds that it `is_done`.
    pub fn wait(&self, timeout: Duration, is_done: impl Fn() -> bool) {
        self.log.wait_for_records(self.offsets(), timeout, is_done);
    }

    /// The next offset of each topic.
    pub fn offsets(&self) -> impl Iterator<Item = (&str, i64)> + Clone {
        self.cursors.iter().map(|(topic, cursor)| (topic.as_str(), cursor.offset))
    }

    pub fn lag(&self) -> i64 {
        self.offsets().map(|(topic, offset)| self.log.end(topic) - offset).sum()
    }

    /// Describes the records that were gone before it read them, since the last call.
    pub fn take_losses(&mut self) -> Vec<String> {
        std::mem::take(&mut self.losses)
    }
}

impl Batch {
    /// For the batch that a read at `offset` gave: moves the offset past the records that are gone, and describes those.
    pub fn skip_deleted(&self, topic: &str, offset: &mut i64) -> Option<String> {
        let first = self.offsets().start;
        (*offset < first).then(|| {
            let from = std::mem::replace(offset, first);
            format!(
                "{topic}: offsets {from} to {} were deleted or damaged before they were read; raise --keep or --keep-mib",
                first - 1
            )
        })
    }
}

impl Follower for Reader {
    fn add(&mut self, topic: &str, since: Timestamp) -> Result<(), LogError> {
        if !self.cursors.contains_key(topic) {
            let offset = self.log.offset_since(topic, since)?;
            self.in_force
                .extend(self.log.in_force(topic, offset)?.into_iter().map(|payload| (topic.into(), payload)));
            self.seek(topic, offset);
        }
        Ok(())
    }

    fn retain(&mut self, wanted: &dyn Fn(&str) -> bool) -> Result<(), LogError> {
        self.cursors.retain(|topic, _| wanted(topic));
        Ok(())
    }

    fn poll(&mut self, on_record: &mut dyn FnMut(&str, &[u8])) {
        self.in_force.drain(..).for_each(|(topic, payload)| on_record(&topic, &payload));
        let is_new = std::mem::take(&mut self.is_new);
        self.wait(POLL_TIMEOUT, || is_new);
        for _ in 0..POLL_RECORDS {
            match self.next_record() {
                Ok(Some((topic, _, payload))) => on_record(topic, payload),
                Ok(None) => break,
                Err(error) => {
                    tracing::warn!(%error, "can't read the log; trying again");
                    return std::thread::sleep(POLL_TIMEOUT);
                }
            }
        }
        self.losses.clear();
    }

    fn has_caught_up(&self) -> bool {
        self.in_force.is_empty() && self.cursors.values().all(|cursor| cursor.offset >= cursor.caught_up_at)
    }

    fn ping(&self, _: &str) -> Result<(), LogError> {
        Ok(())
    }
}
