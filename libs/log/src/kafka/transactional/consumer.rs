//! Each partition has a bounded queue of its own, so one that is far ahead of the others takes no more memory than they do.

use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::RDKafkaErrorCode::{AutoOffsetReset, LogTruncation};

use super::{Background, Reader, Reports, Shared, message};
use crate::kafka::reader::list_of;
use crate::{Consumer, Isolation, LogError, Visit};

pub(super) struct KafkaConsumer {
    /// These hold the client too, so they are dropped first.
    queues: Vec<(String, i32, PartitionQueue<Reports>)>,
    client: Background<Arc<Reader>>,
    waker: Waker,
}

impl KafkaConsumer {
    /// While a fetch waits on silent partitions, a busy one whose queue has emptied waits too. So behind a backlog the wait
    /// is short. Otherwise it is long, which costs an idle broker less.
    pub(super) fn new(log: &Shared, is_backlog: bool, waker: Waker) -> Result<Self, LogError> {
        let defaults = [
            ("queued.max.messages.kbytes", "512"),
            ("queued.min.messages", "3000"),
            // Compressed. Unpacked, with what librdkafka keeps about each record, it is some twenty times as much.
            ("max.partition.fetch.bytes", "65536"),
            // By default a full queue is left alone for a second, which would throttle one as small as this.
            ("fetch.queue.backoff.ms", "3"),
            ("fetch.wait.max.ms", if is_backlog { "25" } else { "500" }),
        ];
        let client = log.kafka.reader(
            &log.group,
            Isolation::Committed,
            &defaults,
            &[("enable.partition.eof", "false")],
        )?;
        Ok(Self { queues: Vec::new(), client: Background(Some(client.into())), waker })
    }
}

impl Consumer for KafkaConsumer {
    fn assign(&mut self, topic: &str, partition: i32, offset: i64) -> Result<usize, LogError> {
        // Split off before it is assigned, so that no record can reach the consumer's main queue.
        let queue = self.client.split_partition_queue(topic, partition);
        let mut queue =
            queue.ok_or_else(|| LogError::Kafka(format!("{topic} has no partition {partition}")))?;
        let waker = self.waker.clone();
        queue.set_nonempty_callback(move || waker.wake_by_ref());
        self.client.incremental_assign(&list_of(&[(topic, partition)], Offset::Offset(offset))?)?;
        self.queues.push((topic.into(), partition, queue));
        Ok(self.queues.len() - 1)
    }

    fn poll(&mut self, number: usize, visit: &mut Visit<'_>) -> Result<(), LogError> {
        let (_, _, queue) = &self.queues[number];
        while let Some(record) = queue.poll(Duration::ZERO).transpose()? {
            if visit(message(&record)).is_break() {
                break;
            }
        }
        Ok(())
    }

    fn position(&self, number: usize) -> Result<i64, LogError> {
        let (topic, partition, _) = &self.queues[number];
        let positions = self.client.position()?;
        let position = positions.find_partition(topic, *partition).and_then(|at| at.offset().to_raw());
        Ok(position.unwrap_or_default().max(0))
    }

    /// librdkafka passes over nothing: it fails at an offset that is gone.
    fn check(&mut self) -> Result<Vec<(String, Range<i64>)>, LogError> {
        while let Some(event) = self.client.poll(Duration::ZERO) {
            match event {
                Ok(_) => return Err(LogError::Kafka("a record came by the wrong queue".into())),
                Err(cause) if matches!(cause.rdkafka_error_code(), Some(AutoOffsetReset | LogTruncation)) => {
                    return Err(cause.into());
                }
                Err(cause) => tracing::debug!(%cause, "the task's consumer reports"),
            }
        }
        Ok(Vec::new())
    }
}
