use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset};
use swale_events::Timestamp;

use super::{Background, Reader, STALLED_AFTER, Shared, message};
use crate::kafka::reader::{REQUEST_TIMEOUT, group_offsets, list_of, offsets_at};
use crate::{GroupOffset, Isolation, LogError, Scanner, Visit, VisitState};

/// A client has one isolation level for life, so a scanner has two.
pub(super) struct KafkaScanner {
    log: Arc<Shared>,
    committed: Background<Reader>,
    uncommitted: Background<Reader>,
}

impl KafkaScanner {
    pub(super) fn new(log: &Arc<Shared>) -> Result<Self, LogError> {
        let defaults = [
            ("queued.max.messages.kbytes", "512"),
            ("max.partition.fetch.bytes", "65536"),
            ("fetch.queue.backoff.ms", "3"),
            // Each read ends with a fetch that finds nothing, and the next read waits for it.
            ("fetch.wait.max.ms", "5"),
        ];
        let client = |isolation| {
            log.kafka.reader(&log.group, isolation, &defaults, &[("enable.partition.eof", "true")])
        };
        let committed = Background(Some(client(Isolation::Committed)?));
        let uncommitted = Background(Some(client(Isolation::Uncommitted)?));
        Ok(Self { log: log.clone(), committed, uncommitted })
    }

    fn client(&self, isolation: Isolation) -> &Reader {
        match isolation {
            Isolation::Committed => &self.committed,
            Isolation::Uncommitted => &self.uncommitted,
        }
    }
}

impl Scanner for KafkaScanner {
    fn extent(&self, topic: &str, partition: i32, isolation: Isolation) -> Result<Range<i64>, LogError> {
        let (start, end) = self.client(isolation).fetch_watermarks(topic, partition, REQUEST_TIMEOUT)?;
        Ok(start..end)
    }

    fn offset_at(
        &self,
        topic: &str,
        partition: i32,
        time: Timestamp,
        isolation: Isolation,
    ) -> Result<Option<i64>, LogError> {
        Ok(offsets_at(self.client(isolation), &[(topic, partition)], Some(time))?.pop().flatten())
    }

    fn read(
        &self,
        topic: &str,
        partition: i32,
        offsets: Range<i64>,
        isolation: Isolation,
        visit: &mut Visit<'_>,
    ) -> Result<(), LogError> {
        read(self.client(isolation), topic, partition, offsets, |record| visit(message(record)))
    }

    fn read_state(
        &self,
        topic: &str,
        partition: i32,
        from: i64,
        isolation: Isolation,
        visit: &mut VisitState<'_>,
    ) -> Result<i64, LogError> {
        let extent = self.extent(topic, partition, isolation)?;
        read(self.client(isolation), topic, partition, extent.start.max(from)..extent.end, |record| {
            visit(record.key().unwrap_or_default(), record.payload());
            ControlFlow::Continue(())
        })?;
        Ok(extent.end)
    }

    fn group_offsets(&self, group: &str, partitions: &[(&str, i32)]) -> Result<Vec<GroupOffset>, LogError> {
        group_offsets(&*self.log.reader_of_group(group)?, partitions)
    }
}

pub(in crate::kafka) fn read(
    client: &Reader,
    topic: &str,
    partition: i32,
    offsets: Range<i64>,
    mut visit: impl FnMut(&BorrowedMessage<'_>) -> ControlFlow<()>,
) -> Result<(), LogError> {
    if offsets.is_empty() {
        return Ok(());
    }
    client.assign(&list_of(&[(topic, partition)], Offset::Offset(offsets.start))?)?;
    let mut heard = Instant::now();
    loop {
        match client.poll(Duration::from_millis(20)) {
            Some(Ok(record)) if record.offset() >= offsets.end || visit(&record).is_break() => break,
            Some(Ok(_)) => heard = Instant::now(),
            Some(Err(KafkaError::PartitionEOF(_))) => break,
            Some(Err(cause)) => return Err(cause.into()),
            None if heard.elapsed() > STALLED_AFTER => {
                return Err(LogError::Kafka(format!("reading {topic} has stalled")));
            }
            None => {}
        }
    }
    Ok(client.unassign()?)
}
