//! Reading the past of a topic, for somebody who is no stage.

use std::ops::Range;

use swale_events::Timestamp;

use crate::{LogError, Visit};

/// The committed records that a log still has. Topics have their whole names, and every method blocks.
pub trait Lookback: Send + Sync {
    /// For each partition, the offsets that it has. They start at 0 unless records have been deleted, and may have gaps.
    fn extents(&self, topic: &str) -> Result<Vec<Range<i64>>, LogError>;

    /// For each partition, the offset of the first record that was received at `time` or later, if there is one.
    fn offsets_at(&self, topic: &str, time: Timestamp) -> Result<Vec<Option<i64>>, LogError>;

    fn read_records(
        &self,
        topic: &str,
        partition: i32,
        offsets: Range<i64>,
        visit: &mut Visit<'_>,
    ) -> Result<(), LogError>;
}
