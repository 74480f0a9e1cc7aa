//! Reads parts of partitions while a task starts.

use std::collections::BTreeSet;
use std::ops::{ControlFlow, Range};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::consumer::{Consumer, ConsumerGroupMetadata};
use rdkafka::error::KafkaError;
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};
use swale_events::Timestamp;
use swale_log::kafka::Watermark;

use super::context::{
    REQUEST_TIMEOUT, Reader, STALLED_AFTER, StageContext, TaskContext, close_in_background,
};
use super::fingerprint::Fingerprint;
use crate::error::{Error, Failure};

/// Longer than the transaction of a pod that has died stays open.
pub(crate) const MARKER_TIMEOUT: Duration = Duration::from_secs(25);

pub(crate) struct Scanner<'a> {
    context: &'a TaskContext,
    client: Reader,
}

/// What a stage's consumer group has committed on one partition, unless Kafka has expired it.
pub(crate) struct GroupOffset {
    pub(crate) offset: Option<i64>,
    pub(crate) watermark: Option<Timestamp>,
}

/// A task's two views of Kafka.
pub(crate) struct Scanners<'a> {
    /// Sees committed records only, and ends where the oldest open transaction begins.
    pub(crate) committed: Scanner<'a>,
    /// Sees all that is on the broker's disk.
    pub(crate) uncommitted: Scanner<'a>,
}

impl<'a> Scanners<'a> {
    pub(crate) fn new(context: &'a TaskContext) -> Result<Self, Error> {
        Ok(Self {
            committed: Scanner::new(context, "read_committed")?,
            uncommitted: Scanner::new(context, "read_uncommitted")?,
        })
    }

    /// Those of the `partitions` on which a transaction is open, or was left without its marker.
    pub(crate) fn with_open_transactions<'t>(
        &self,
        partitions: BTreeSet<(&'t str, i32)>,
    ) -> Result<Vec<(&'t str, i32)>, Failure> {
        let mut query = TopicPartitionList::new();
        for (topic, partition) in &partitions {
            query.add_partition_offset(topic, *partition, Offset::End)?;
        }
        let ends = self.uncommitted.client.offsets_for_times(query.clone(), REQUEST_TIMEOUT)?;
        let stable = self.committed.client.offsets_for_times(query, REQUEST_TIMEOUT)?;
        let is_open = |&(topic, partition): &(&str, i32)| {
            let end = |all: &TopicPartitionList| all.find_partition(topic, partition)?.offset().to_raw();
            end(&stable) < end(&ends)
        };
        [&ends, &stable].iter().flat_map(|all| all.elements()).try_for_each(|one| one.error())?;
        Ok(partitions.into_iter().filter(is_open).collect())
    }

    pub(crate) fn close(self) {
        close_in_background((self.committed.client, self.uncommitted.client));
    }

    /// Waits up to `timeout` for the transactions that are open on the partition to end, and says whether they have.
    pub(crate) fn wait_for_markers(
        &self,
        topic: &str,
        partition: i32,
        timeout: Duration,
    ) -> Result<bool, Failure> {
        let (end, began) = (self.uncommitted.extent(topic, partition)?.end, Instant::now());
        while self.committed.extent(topic, partition)?.end < end {
            if began.elapsed() > timeout {
                return Ok(false);
            }
            thread::sleep(Duration::from_millis(5));
        }
        Ok(true)
    }
}

impl<'a> Scanner<'a> {
    fn new(context: &'a TaskContext, isolation: &str) -> Result<Self, Error> {
        let defaults = [
            ("queued.max.messages.kbytes", "512"),
            ("max.partition.fetch.bytes", "65536"),
            ("fetch.queue.backoff.ms", "3"),
            // Each read ends with a fetch that finds nothing, and the next read waits for it.
            ("fetch.wait.max.ms", "5"),
        ];
        let (engine, required) = (&context.engine, [("enable.partition.eof", "true")]);
        Ok(Self { context, client: engine.reader(&engine.group, isolation, &defaults, &required)? })
    }

    /// The offsets that a partition has.
    pub(crate) fn extent(&self, topic: &str, partition: i32) -> Result<Range<i64>, Failure> {
        self.context.control.check_cancelled()?;
        let (start, end) = self.client.fetch_watermarks(topic, partition, REQUEST_TIMEOUT)?;
        Ok(start..end)
    }

    /// The host and port of the cluster's broker, if it has only one.
    pub(crate) fn lone_broker(&self, topic: &str) -> Result<Option<(String, u16)>, Failure> {
        let metadata = self.client.fetch_metadata(Some(topic), REQUEST_TIMEOUT)?;
        let [broker] = metadata.brokers() else { return Ok(None) };
        Ok(Some((broker.host().into(), broker.port() as u16)))
    }

    /// The offset of the first record whose timestamp is `time` or later.
    pub(crate) fn offset_at(
        &self,
        topic: &str,
        partition: i32,
        time: Timestamp,
    ) -> Result<Option<i64>, Failure> {
        let mut query = TopicPartitionList::new();
        query.add_partition_offset(topic, partition, Offset::Offset(time.0.max(0)))?;
        Ok(only_offset(&self.client.offsets_for_times(query, REQUEST_TIMEOUT)?)?)
    }

    /// Of the record at `offset`, which must lie within the partition's extent. None if a marker is there.
    pub(crate) fn fingerprint(
        &self,
        topic: &str,
        partition: i32,
        offset: i64,
    ) -> Result<Option<Fingerprint>, Failure> {
        let mut found = None;
        self.read(topic, partition, offset..offset + 1, |record| {
            found = Some(Fingerprint::of(record));
            ControlFlow::Break(())
        })?;
        Ok(found)
    }

    /// Hands `visit` each record at `offsets`, until it has had enough.
    pub(crate) fn read(
        &self,
        topic: &str,
        partition: i32,
        offsets: Range<i64>,
        mut visit: impl FnMut(&BorrowedMessage<'_>) -> ControlFlow<()>,
    ) -> Result<(), Failure> {
        if offsets.is_empty() {
            return Ok(());
        }
        let mut assignment = TopicPartitionList::new();
        assignment.add_partition_offset(topic, partition, Offset::Offset(offsets.start))?;
        self.client.assign(&assignment)?;
        let mut heard = Instant::now();
        loop {
            match self.client.poll(Duration::from_millis(20)) {
                Some(Ok(record)) if record.offset() >= offsets.end || visit(&record).is_break() => break,
                Some(Ok(_)) => heard = Instant::now(),
                Some(Err(KafkaError::PartitionEOF(_))) => break,
                Some(Err(cause)) => return Err(cause.into()),
                None if heard.elapsed() > STALLED_AFTER => {
                    return Err(Failure::Passing(format!("reading {topic} has stalled")));
                }
                None => {}
            }
            self.context.control.check_cancelled()?;
        }
        Ok(self.client.unassign()?)
    }
}

/// The stage's consumer group, and its offset on each input partition. A client can ask about only its own group.
pub(crate) fn look_up_group(
    task: &TaskContext,
    stage: StageContext<'_>,
) -> Result<(ConsumerGroupMetadata, Vec<GroupOffset>), Failure> {
    let client = task.engine.reader(&stage.stage.group, "read_uncommitted", &[], &[])?;
    let (partitions, mut query) = (stage.input_partitions(), TopicPartitionList::new());
    for (topic, partition) in &partitions {
        query.add_partition(topic, *partition);
    }
    let (answer, group) = (client.committed_offsets(query, REQUEST_TIMEOUT), client.group_metadata());
    close_in_background(client);
    let (answer, mut offsets) = (answer?, Vec::new());
    for found in partitions.iter().filter_map(|(topic, partition)| answer.find_partition(topic, *partition)) {
        found.error()?;
        let offset = found.offset().to_raw().filter(|offset| *offset >= 0);
        offsets.push(GroupOffset { offset, watermark: Watermark::read(found.metadata()) });
    }
    Ok((group.ok_or_else(|| Failure::Passing("the consumer has no group".into()))?, offsets))
}

fn only_offset(answer: &TopicPartitionList) -> Result<Option<i64>, KafkaError> {
    let elements = answer.elements();
    let Some(only) = elements.first() else { return Ok(None) };
    only.error().map(|()| only.offset().to_raw().filter(|offset| *offset >= 0))
}
