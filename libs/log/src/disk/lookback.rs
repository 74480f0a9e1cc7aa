use std::ops::Range;

use swale_events::Timestamp;

use super::DiskLog;
use crate::{Isolation, LogError, Lookback, Scanner, Visit};

impl Lookback for DiskLog {
    fn extents(&self, topic: &str) -> Result<Vec<Range<i64>>, LogError> {
        Ok(vec![self.extent(topic, 0, Isolation::Committed)?])
    }

    fn offsets_at(&self, topic: &str, time: Timestamp) -> Result<Vec<Option<i64>>, LogError> {
        Ok(vec![self.offset_at(topic, 0, time, Isolation::Committed)?])
    }

    fn read_records(
        &self,
        topic: &str,
        partition: i32,
        offsets: Range<i64>,
        visit: &mut Visit<'_>,
    ) -> Result<(), LogError> {
        Scanner::read(self, topic, partition, offsets, Isolation::Committed, visit)
    }
}
