use std::ops::Range;

use rdkafka::consumer::Consumer;
use swale_events::Timestamp;

use super::Kafka;
use super::reader::{REQUEST_TIMEOUT, Reader, offsets_at, partitions_of};
use super::transactional::{message, read};
use crate::{Isolation, LogError, Lookback, Visit};

pub(super) struct KafkaLookback(Reader);

impl KafkaLookback {
    pub(super) fn new(kafka: &Kafka) -> Result<Self, LogError> {
        let defaults = [
            ("queued.max.messages.kbytes", "4096"),
            ("max.partition.fetch.bytes", "262144"),
            ("fetch.queue.backoff.ms", "3"),
            // Each read ends with a fetch that finds nothing, and the next read waits for it.
            ("fetch.wait.max.ms", "5"),
        ];
        // The group is the one that a follower has, and so may be used by whoever may follow.
        Ok(Self(kafka.reader(
            "swale",
            Isolation::Committed,
            &defaults,
            &[("enable.partition.eof", "true")],
        )?))
    }
}

impl Lookback for KafkaLookback {
    fn extents(&self, topic: &str) -> Result<Vec<Range<i64>>, LogError> {
        let extent = |(topic, partition)| {
            let (start, end) = self.0.fetch_watermarks(topic, partition, REQUEST_TIMEOUT)?;
            Ok(start..end)
        };
        partitions_of(&self.0, topic)?.into_iter().map(extent).collect()
    }

    fn offsets_at(&self, topic: &str, time: Timestamp) -> Result<Vec<Option<i64>>, LogError> {
        offsets_at(&self.0, &partitions_of(&self.0, topic)?, Some(time))
    }

    fn read_records(
        &self,
        topic: &str,
        partition: i32,
        offsets: Range<i64>,
        visit: &mut Visit<'_>,
    ) -> Result<(), LogError> {
        read(&self.0, topic, partition, offsets, |record| visit(message(record)))
    }
}
