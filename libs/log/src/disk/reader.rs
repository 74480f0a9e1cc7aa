//! Reading the records of some topics, each from an offset.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use swale_events::{Name, Timestamp};

use super::log::Shared;
use super::{Batch, DiskError, DiskLog};
use crate::{Follower, LogError, Message, Visit};

const POLL_TIMEOUT: Duration = Duration::from_secs(1);
const POLL_RECORDS: usize = 1_024;

/// A record's topic, receive time and payload.
type RecordParts<'a> = (&'a str, Timestamp, &'a [u8]);

/// A place in one topic.
pub(super) struct Cursor {
    pub(super) topic: Name,
    pub(super) offset: i64,
    batch: Arc<Batch>,
    /// The offsets that it has passed over, as their records were gone.
    pub(super) lost: Vec<Range<i64>>,
}

impl Cursor {
    pub(super) fn new(topic: &str, offset: i64) -> Self {
        Self { topic: topic.into(), offset, batch: Arc::default(), lost: Vec::new() }
    }

    /// The next record, if there is one.
    fn peek(&mut self, log: &DiskLog) -> Result<Option<Message<'_>>, DiskError> {
        while !self.batch.offsets().contains(&self.offset) && self.offset < log.end(&self.topic) {
            self.batch = log.read(&self.topic, self.offset)?;
            let first = self.batch.offsets().start;
            if self.offset < first {
                self.lost.push(self.offset..first);
                self.offset = first;
            }
        }
        Ok(self.batch.get(self.offset))
    }

    /// Hands `visit` the records before `end`. The one at which it breaks counts as read.
    pub(super) fn read(&mut self, log: &DiskLog, end: i64, visit: &mut Visit<'_>) -> Result<(), DiskError> {
        while self.offset < end
            && let Some(record) = self.peek(log)?.filter(|record| record.offset < end)
        {
            let flow = visit(record);
            self.offset += 1;
            if flow.is_break() {
                break;
            }
        }
        Ok(())
    }
}

fn take_earliest<'a>(
    cursors: impl Iterator<Item = &'a mut Cursor>,
    log: &DiskLog,
) -> Result<Option<RecordParts<'a>>, DiskError> {
    let mut earliest: Option<(Timestamp, &mut Cursor)> = None;
    for cursor in cursors {
        cursor.lost.clear();
        let Some(time) = cursor.peek(log)?.map(|record| record.timestamp) else { continue };
        if earliest.as_ref().is_none_or(|(other, _)| time < *other) {
            earliest = Some((time, cursor));
        }
    }
    let Some((time, Cursor { topic, offset, batch, .. })) = earliest else { return Ok(None) };
    *offset += 1;
    Ok(batch.get(*offset - 1).map(|record| (topic.as_str(), time, record.payload)))
}

/// Merges topics by receive time, and passes over what is gone.
pub struct Reader {
    log: DiskLog,
    /// Each with where its topic ended when it was added.
    cursors: BTreeMap<Name, (Cursor, i64)>,
    /// For a follower: the topics and payloads of the records that have outlasted their blocks, and so come first.
    in_force: Vec<(Name, Vec<u8>)>,
    /// Whether a topic was added since the last poll, which then doesn't wait.
    is_new: bool,
}

impl Reader {
    pub fn new(log: &DiskLog) -> Self {
        Self { log: log.clone(), cursors: BTreeMap::new(), in_force: Vec::new(), is_new: false }
    }

    pub fn seek(&mut self, topic: &str, offset: i64) {
        let end = self.log.end(topic);
        self.is_new = true;
        self.cursors.insert(topic.into(), (Cursor::new(topic, offset.min(end)), end));
    }

    /// The earliest record that waits.
    pub fn next_record(&mut self) -> Result<Option<RecordParts<'_>>, DiskError> {
        take_earliest(self.cursors.values_mut().map(|(cursor, _)| cursor), &self.log)
    }

    /// Hands over up to [`POLL_RECORDS`], from the topics that have any when it begins.
    fn take_some(&mut self, on_record: &mut dyn FnMut(&str, &[u8])) -> Result<(), DiskError> {
        let shared = self.log.lock();
        let cursors = self.cursors.values_mut().map(|(cursor, _)| cursor);
        let mut waiting = Vec::from_iter(cursors.filter(|cursor| cursor.offset < shared.end(&cursor.topic)));
        drop(shared);
        for _ in 0..POLL_RECORDS {
            let Some((topic, _, payload)) =
                take_earliest(waiting.iter_mut().map(|cursor| &mut **cursor), &self.log)?
            else {
                break;
            };
            on_record(topic, payload);
        }
        Ok(())
    }

    /// Waits up to `timeout` for a record, or until a [`wake`](DiskLog::wake) finds that it `is_done`.
    pub fn wait(&self, timeout: Duration, is_done: impl Fn() -> bool) {
        let is_idle = |shared: &mut Shared| {
            !is_done() && self.offsets().all(|(topic, offset)| offset >= shared.end(topic))
        };
        self.log.0.appended.wait_while_for(&mut self.log.lock(), is_idle, timeout);
    }

    /// The next offset of each topic.
    pub fn offsets(&self) -> impl Iterator<Item = (&str, i64)> {
        self.cursors.iter().map(|(topic, (cursor, _))| (topic.as_str(), cursor.offset))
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
        if let Err(error) = self.take_some(on_record) {
            tracing::warn!(%error, "can't read the log; trying again");
            std::thread::sleep(POLL_TIMEOUT);
        }
    }

    fn has_caught_up(&self) -> bool {
        self.in_force.is_empty() && self.cursors.values().all(|(cursor, end)| cursor.offset >= *end)
    }
}
