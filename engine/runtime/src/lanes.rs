//! A task's inputs. Each partition has a bounded queue of its own, and is drawn from only when the task wants
//! a record of it, so one that is far ahead of the others takes no more memory than the rest.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::consumer::{Consumer, ConsumerGroupMetadata};
use rdkafka::{Message, Offset, TopicPartitionList};
use swale_bus::Reports;
use swale_crds::{StartFrom, Topic};
use swale_events::{Reason, Timestamp};
use swale_stages::{Output, Task};

use crate::engine::{REQUEST_TIMEOUT, Reader, STALLED_AFTER};
use crate::error::{Error, Failure};
use crate::position::Position;
use crate::upstream::{Board, Mark};
use crate::worker::Post;

pub(crate) struct Lanes {
    lanes: Vec<Lane>,
    consumer: Arc<Reader>,
}

struct Lane {
    topic: Topic,
    partition: i32,
    queue: PartitionQueue<Reports>,
    /// The offset of the last record offered, which the task may still hold.
    offered: i64,
    next: i64,
    /// The upstream's promise that this lane is reading towards. A newer one would keep running away.
    awaited: Option<Mark>,
    /// Where and since when the task has waited for a record that is known to be there.
    starved: Option<(i64, Instant)>,
}

/// The topics and partitions that a task reads, in the order that settles ties.
pub(crate) fn sources(post: &Post) -> Vec<(Topic, i32)> {
    let stage = &post.engine.stage;
    let partitions = if stage.single_task { 0..post.engine.partitions } else { post.task..post.task + 1 };
    partitions
        .flat_map(|partition| stage.inputs.iter().map(move |input| (input.topic.clone(), partition)))
        .collect()
}

/// A consumer that is given its partitions, and never joins the group.
pub(crate) fn consumer(post: &Post) -> Result<Reader, Error> {
    let defaults = [
        ("queued.max.messages.kbytes", "512"),
        ("queued.min.messages", "3000"),
        // Compressed. Unpacked, with what librdkafka keeps about each record, it is some twenty times as much.
        ("max.partition.fetch.bytes", "65536"),
        // By default a full queue is left alone for a second, which would throttle one as small as this.
        ("fetch.queue.backoff.ms", "3"),
        // While a fetch waits on silent partitions, a busy one whose queue has emptied waits too.
        ("fetch.wait.max.ms", if sources(post).len() > 1 { "50" } else { "250" }),
    ];
    let required = [
        ("group.id", post.engine.stage.group.as_str()),
        ("group.protocol", "classic"),
        ("isolation.level", "read_committed"),
        ("enable.auto.commit", "false"),
        ("enable.auto.offset.store", "false"),
        ("enable.partition.eof", "false"),
        ("auto.offset.reset", "error"),
    ];
    post.engine.kafka.client(&defaults, &required).create_with_context(Reports).map_err(Error::Client)
}

impl Lanes {
    /// Starts reading at `position`, and has the task report any input that is no longer there.
    pub(crate) fn open(
        post: &Post,
        consumer: Reader,
        position: &Position,
        task: &mut Task,
        output: &mut Output,
    ) -> Result<Self, Failure> {
        let consumer = Arc::new(consumer);
        let (mut lanes, mut assignment) = (Vec::new(), TopicPartitionList::new());
        for (topic, partition) in sources(post) {
            post.carry_on()?;
            let (start, end) = consumer.fetch_watermarks(&topic, partition, REQUEST_TIMEOUT)?;
            let next = match position.offset(&topic, partition) {
                None => first_offset(post, &consumer, &topic, partition, (start, end))?,
                Some(offset) if offset < start => {
                    let message = format!(
                        "{topic}, partition {partition}: offsets {offset} to {} were deleted before they were \
                         read; raise the topic's retention",
                        start - 1
                    );
                    tracing::error!("{message}");
                    task.reject(Reason::InputLost, &message, b"", Timestamp::now(), output);
                    start
                }
                Some(offset) if offset > end => {
                    return Err(Failure::Passing(format!(
                        "{topic}, partition {partition} ends at offset {end}, but was read up to {offset}; \
                         if it was deleted and made again, delete {} too",
                        post.engine.stage.state_topic
                    )));
                }
                Some(offset) => offset,
            };
            // Split off before it is assigned, so that no record can reach the consumer's main queue.
            let queue = consumer.split_partition_queue(&topic, partition);
            let mut queue =
                queue.ok_or_else(|| Failure::Passing(format!("{topic} has no partition {partition}")))?;
            let worker = thread::current();
            queue.set_nonempty_callback(move || worker.unpark());
            assignment.add_partition_offset(&topic, partition, Offset::Offset(next))?;
            lanes.push(Lane { topic, partition, queue, offered: next, next, awaited: None, starved: None });
        }
        consumer.assign(&assignment)?;
        Ok(Self { lanes, consumer })
    }

    /// Offers the task a record on each lane where it wants one and one is waiting. Says how many.
    pub(crate) fn feed(&mut self, task: &mut Task, output: &mut Output) -> Result<u64, Failure> {
        let mut offered = 0;
        for (number, lane) in self.lanes.iter_mut().enumerate() {
            if task.wants(number)
                && let Some(record) = lane.queue.poll(Duration::ZERO).transpose()?
            {
                (lane.offered, lane.next) = (record.offset(), record.offset() + 1);
                let timestamp = Timestamp(record.timestamp().to_millis().unwrap_or_default());
                task.offer(number, timestamp, record.payload().unwrap_or_default(), output);
                offered += 1;
            }
        }
        Ok(offered)
    }

    /// Hands the task each promise of the upstream's that a lane has read up to.
    pub(crate) fn catch_up(&mut self, board: &Board, task: &mut Task) -> Result<(), Failure> {
        while let Some(event) = self.consumer.poll(Duration::ZERO) {
            match event {
                Ok(_) => return Err(Failure::Passing("a record came by the wrong queue".into())),
                Err(cause) => tracing::debug!(%cause, "the task's consumer reports"),
            }
        }
        let positions = self.consumer.position()?;
        for (number, lane) in self.lanes.iter_mut().enumerate() {
            // Transactions' markers take offsets too, and only the position shows that they were passed.
            let position = positions.find_partition(&lane.topic, lane.partition).map(|at| at.offset());
            lane.next = lane.next.max(position.and_then(Offset::to_raw).unwrap_or_default());
            let latest = board.mark(&lane.topic, lane.partition);
            let reached = [latest, lane.awaited].into_iter().flatten().find(|mark| mark.end <= lane.next);
            if reached.is_some() || lane.awaited.is_none() {
                lane.awaited = latest;
            }
            if let Some(Mark { complete_through: Some(time), .. }) = reached {
                task.reach(number, time);
            }
            lane.check_flow(task.wants(number) && latest.is_some_and(|mark| mark.end > lane.next))?;
        }
        Ok(())
    }

    /// Each lane's topic and partition, and the offset from which a restored task must read it.
    pub(crate) fn offsets<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = (&'a Topic, i32, i64)> {
        self.lanes.iter().enumerate().map(|(number, lane)| {
            (&lane.topic, lane.partition, if task.wants(number) { lane.next } else { lane.offered })
        })
    }

    /// How many offsets are still to be read.
    pub(crate) fn lag(&self, board: &Board) -> i64 {
        let behind = |lane: &Lane| Some((board.mark(&lane.topic, lane.partition)?.end - lane.next).max(0));
        self.lanes.iter().filter_map(behind).sum()
    }

    pub(crate) fn group(&self) -> Result<ConsumerGroupMetadata, Failure> {
        self.consumer.group_metadata().ok_or_else(|| Failure::Passing("the consumer has no group".into()))
    }
}

impl Lane {
    /// A consumer that has hung reports nothing, and a new one is the cure.
    fn check_flow(&mut self, is_starved: bool) -> Result<(), Failure> {
        let so_far = self.starved.filter(|(offset, _)| *offset == self.next);
        self.starved = is_starved.then(|| so_far.unwrap_or_else(|| (self.next, Instant::now())));
        if self.starved.is_some_and(|(_, since)| since.elapsed() > STALLED_AFTER) {
            return Err(Failure::Passing(format!(
                "reading {}, partition {} has stalled at offset {}; is a transaction on it left open?",
                self.topic, self.partition, self.next
            )));
        }
        Ok(())
    }
}

/// Where to begin a partition that was never read: early enough for the first result to be whole.
fn first_offset(
    post: &Post,
    consumer: &Reader,
    topic: &Topic,
    partition: i32,
    (start, end): (i64, i64),
) -> Result<i64, Failure> {
    let stage = &post.engine.stage;
    let Some(time) = stage.start_time.filter(|_| stage.start_from == StartFrom::Creation) else {
        return Ok(start);
    };
    let input = stage.inputs.iter().position(|input| input.topic == *topic).unwrap_or_default();
    let mut query = TopicPartitionList::new();
    query.add_partition_offset(
        topic,
        partition,
        Offset::Offset((time - stage.parameters.history(input)).0.max(0)),
    )?;
    let answer = consumer.offsets_for_times(query, REQUEST_TIMEOUT)?;
    let mut first = end;
    for found in answer.elements() {
        found.error()?;
        // With nothing so late yet, the end as it was before the search skips nothing that came since.
        if let Offset::Offset(offset) = found.offset() {
            first = offset;
        }
    }
    Ok(first)
}
