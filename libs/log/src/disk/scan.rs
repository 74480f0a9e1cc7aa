//! Handing out a snapshot's records to somebody who may take any time over them, as a pager does.

use std::ops::Range;

use swale_events::Timestamp;

use super::{Batch, DiskError, Store, blocks};

impl Store {
    /// Hands `take` each record of the `topics` that was received within `times`, and describes what it had to pass over.
    ///
    /// It first lists the blocks and ends the snapshot's transaction. A block never changes, so the records are still
    /// those of one commit, unless the site deletes some meanwhile.
    pub fn scan<E: From<DiskError>>(
        self,
        topics: &[String],
        times: &Range<Timestamp>,
        mut take: impl FnMut(&str, Timestamp, &[u8]) -> Result<(), E>,
    ) -> Result<Vec<String>, E> {
        self.scan_with_offsets(topics, times, |topic, _, time, json| take(topic, time, json))
    }

    /// It may be called again, and then has the same records.
    pub(super) fn scan_with_offsets<E: From<DiskError>>(
        &self,
        topics: &[String],
        times: &Range<Timestamp>,
        mut take: impl FnMut(&str, i64, Timestamp, &[u8]) -> Result<(), E>,
    ) -> Result<Vec<String>, E> {
        let (mut lists, mut losses) = (Vec::new(), Vec::new());
        for topic in topics {
            let mut ends = Vec::new();
            match blocks::list_ends(&self.connection, topic, times, &mut ends) {
                Err(DiskError::Damaged(cause)) => {
                    losses.push(format!("{topic}: some records are damaged: {cause}"))
                }
                listed => listed?,
            }
            // After the snapshot's transaction, the site may have stored what is in the snapshot's tail.
            if let Some(tail) = self.contents.tail(topic) {
                ends.retain(|end| *end <= tail.offsets().start);
            }
            lists.push((topic, ends));
        }
        if !self.connection.is_autocommit() {
            self.connection.execute_batch("ROLLBACK").map_err(DiskError::from)?;
        }
        for (topic, ends) in lists {
            let mut take_all = |batch: &Batch| {
                let mut wanted =
                    batch.offsets().zip(batch.records()).filter(|(_, (time, _))| times.contains(time));
                wanted.try_for_each(|(offset, (time, json))| take(topic, offset, time, json))
            };
            let mut has_lost_some = false;
            for end in ends {
                match blocks::read(&self.connection, topic, end - 1, times)? {
                    Some(Ok(block)) if block.offsets().end == end => take_all(&block)?,
                    Some(Err((next, damage))) if next == end => losses.push(damage),
                    _ => has_lost_some = true,
                }
            }
            self.contents.tail(topic).map_or(Ok(()), take_all)?;
            if has_lost_some {
                losses.push(format!(
                    "{topic}: the site deleted some records before the export came to them; export to a file, which is quicker"
                ));
            }
        }
        Ok(losses)
    }
}
