//! Where a task's members get their records.
//!
//! Each input has a *leading* feed, which it shares with the others that read the same. If its source is a member of the
//! task, that member fills it; otherwise Kafka does, from the furthest offset that any has reached. An input that lies before
//! its leading feed reads the gap through a *trailing* one, so a member that is behind holds no other up.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{Message, Offset, TopicPartitionList};
use swale_crds::Topic;
use swale_events::Timestamp;
use swale_log::kafka::Reports;
use swale_stages::Event;

use super::context::{Engine, Reader, close_in_background};
use super::feed::{Address, Entry, Feed};
use super::upstream::Watched;
use crate::error::Failure;

/// Each has a consumer. Further inputs that are behind take turns of [`TRAILING_TURN`].
const MAX_TRAILING: usize = 3;
const TRAILING_TURN: Duration = Duration::from_secs(1);
/// An input that is up to so many offsets ahead of a trailing feed shares it.
const NEAR: i64 = 10_000;

pub(crate) struct Feeds {
    engine: Arc<Engine>,
    pub(crate) leading: Vec<Leading>,
    trailing: Vec<Trailing>,
    /// Of the leading feeds that Kafka fills.
    consumer: Option<Arc<Reader>>,
}

pub(crate) struct Leading {
    pub(crate) topic: Topic,
    pub(crate) partition: i32,
    pub(crate) feed: Feed,
    pub(crate) filler: Filler,
}

pub(crate) enum Filler {
    Kafka(Fetcher),
    /// The member at this index, with its watermark, and the watcher of the partition's end.
    Member(usize, Timestamp, Arc<Watched>),
}

struct Trailing {
    topic: Topic,
    partition: i32,
    feed: Feed,
    fetcher: Fetcher,
    opened: Instant,
}

/// One partition's bounded queue in a consumer. It is drawn from only when a member wants a record of it, so a partition
/// that is far ahead of the others takes no more memory than the rest.
pub(crate) struct Fetcher {
    queue: PartitionQueue<Reports>,
    consumer: Arc<Reader>,
}

/// While a fetch waits on silent partitions, a busy one whose queue has emptied waits too. So behind a backlog the wait
/// is short. Otherwise it is long, which costs an idle broker less.
fn consumer(engine: &Engine, is_backlog: bool) -> Result<Arc<Reader>, Failure> {
    let defaults = [
        ("queued.max.messages.kbytes", "512"),
        ("queued.min.messages", "3000"),
        // Compressed. Unpacked, with what librdkafka keeps about each record, it is some twenty times as much.
        ("max.partition.fetch.bytes", "65536"),
        // By default a full queue is left alone for a second, which would throttle one as small as this.
        ("fetch.queue.backoff.ms", "3"),
        ("fetch.wait.max.ms", if is_backlog { "25" } else { "500" }),
    ];
    let required = [("enable.partition.eof", "false")];
    Ok(Arc::new(engine.reader(&engine.group, "read_committed", &defaults, &required)?))
}

impl Fetcher {
    fn start(consumer: Arc<Reader>, topic: &Topic, partition: i32, offset: i64) -> Result<Self, Failure> {
        // Split off before it is assigned, so that no record can reach the consumer's main queue.
        let queue = consumer.split_partition_queue(topic, partition);
        let mut queue =
            queue.ok_or_else(|| Failure::Passing(format!("{topic} has no partition {partition}")))?;
        let worker = thread::current();
        queue.set_nonempty_callback(move || worker.unpark());
        let mut assignment = TopicPartitionList::new();
        assignment.add_partition_offset(topic, partition, Offset::Offset(offset))?;
        consumer.incremental_assign(&assignment)?;
        Ok(Self { queue, consumer })
    }

    /// Fills `feed` until it has a record from `place` on, or the queue is empty.
    fn fill(&self, feed: &mut Feed, place: Address) -> Result<(), Failure> {
        while feed.first_from(place).is_none()
            && let Some(record) = self.queue.poll(Duration::ZERO).transpose()?
        {
            let timestamp = Timestamp(record.timestamp().to_millis().unwrap_or_default());
            feed.push(
                Some(record.offset()),
                timestamp,
                Event::from_json(record.payload().unwrap_or_default()),
            );
        }
        Ok(())
    }

    /// Transactions' markers take offsets too, and only the consumer's position shows that they were passed.
    fn pass_markers(&self, topic: &Topic, partition: i32, feed: &mut Feed) -> Result<(), Failure> {
        let positions = self.consumer.position()?;
        let position = positions.find_partition(topic, partition).and_then(|at| at.offset().to_raw());
        feed.skip_to(position.unwrap_or_default());
        Ok(())
    }
}

impl Trailing {
    fn covers(&self, leading: &Leading, place: Address) -> bool {
        let reach = self.feed.end.offset().map(|end| Address::Offset(end + NEAR));
        (&self.topic, self.partition) == (&leading.topic, leading.partition)
            && self.feed.start <= place
            && Some(place) <= reach
    }
}

impl Feeds {
    pub(crate) fn new(engine: &Arc<Engine>) -> Self {
        Self { engine: engine.clone(), leading: Vec::new(), trailing: Vec::new(), consumer: None }
    }

    /// Adds a leading feed that Kafka fills from `offset` on, and gives its index.
    pub(crate) fn add_fetched(
        &mut self,
        (topic, partition): (&Topic, i32),
        offset: i64,
        is_backlog: bool,
    ) -> Result<usize, Failure> {
        let consumer = self.consumer.take().map_or_else(|| consumer(&self.engine, is_backlog), Ok)?;
        let fetcher = Fetcher::start(self.consumer.insert(consumer).clone(), topic, partition, offset)?;
        Ok(self.add((topic, partition), offset, Filler::Kafka(fetcher)))
    }

    /// Adds a leading feed that the member `writer` fills, on a partition that ends at `offset`.
    pub(crate) fn add_written(
        &mut self,
        (topic, partition): (&Topic, i32),
        offset: i64,
        writer: usize,
    ) -> Result<usize, Failure> {
        let filler = Filler::Member(writer, Timestamp::MIN, Watched::new(&self.engine, topic, None)?);
        Ok(self.add((topic, partition), offset, filler))
    }

    fn add(&mut self, (topic, partition): (&Topic, i32), offset: i64, filler: Filler) -> usize {
        self.leading.push(Leading { topic: topic.clone(), partition, feed: Feed::at(offset), filler });
        self.leading.len() - 1
    }

    /// The first record from `place` on, for a reader of the `leading` feed. With none, `place` moves past what is
    /// known to hold nothing.
    pub(crate) fn read(&mut self, leading: usize, place: &mut Address) -> Result<Option<Entry>, Failure> {
        if *place < self.leading[leading].feed.start {
            let Some(trailing) = self.trailing_at(leading, *place)? else { return Ok(None) };
            let Trailing { topic, partition, feed, fetcher, .. } = &mut self.trailing[trailing];
            fetcher.fill(feed, *place)?;
            if let Some(entry) = feed.first_from(*place) {
                return Ok(Some(entry.clone()));
            }
            fetcher.pass_markers(topic, *partition, feed)?;
            *place = feed.end.max(*place);
        }
        let Leading { feed, filler, .. } = &mut self.leading[leading];
        if *place < feed.start {
            return Ok(None);
        }
        if let Filler::Kafka(fetcher) = filler {
            fetcher.fill(feed, *place)?;
        }
        let entry = feed.first_from(*place).cloned();
        if entry.is_none() {
            *place = feed.end.max(*place);
        }
        Ok(entry)
    }

    /// None while the input must wait: for its turn, or for the commit of the record at `place`.
    fn trailing_at(&mut self, leading: usize, place: Address) -> Result<Option<usize>, Failure> {
        let (leading, Some(offset)) = (&self.leading[leading], place.offset()) else { return Ok(None) };
        if let Some(found) = self.trailing.iter().position(|trailing| trailing.covers(leading, place)) {
            return Ok(Some(found));
        }
        if self.trailing.len() == MAX_TRAILING {
            if self.trailing[0].opened.elapsed() < TRAILING_TURN {
                return Ok(None);
            }
            close_in_background(self.trailing.remove(0).fetcher);
        }
        let (topic, partition) = (leading.topic.clone(), leading.partition);
        let fetcher = Fetcher::start(consumer(&self.engine, true)?, &topic, partition, offset)?;
        self.trailing.push(Trailing {
            topic,
            partition,
            feed: Feed::at(offset),
            fetcher,
            opened: Instant::now(),
        });
        Ok(Some(self.trailing.len() - 1))
    }

    /// Moves a leading feed's end past the offsets that hold nothing for its readers, towards the partition's `end`.
    pub(crate) fn approach(&mut self, leading: usize, end: i64) -> Result<(), Failure> {
        let Leading { topic, partition, feed, filler } = &mut self.leading[leading];
        match filler {
            _ if feed.end >= Address::Offset(end) => {}
            Filler::Kafka(fetcher) => fetcher.pass_markers(topic, *partition, feed)?,
            // All that its writer has put before that end has been through the feed.
            Filler::Member(..) => feed.skip_to(end),
        }
        Ok(())
    }

    /// Drops what no input needs any more. Each of `places` is an input's leading feed, and how far the input has read.
    pub(crate) fn trim(&mut self, places: impl Iterator<Item = (usize, Address)>) {
        let mut needed: Vec<_> = self.leading.iter().map(|leading| leading.feed.end).collect();
        let mut trailing_needed = HashMap::<usize, Address>::new();
        for (leading, place) in places {
            needed[leading] = needed[leading].min(place);
            let leading = &self.leading[leading];
            if place < leading.feed.start
                && let Some(found) = self.trailing.iter().position(|trailing| trailing.covers(leading, place))
            {
                trailing_needed.entry(found).and_modify(|least| *least = place.min(*least)).or_insert(place);
            }
        }
        self.leading.iter_mut().zip(needed).for_each(|(leading, needed)| leading.feed.trim(needed));
        for nth in (0..self.trailing.len()).rev() {
            match trailing_needed.get(&nth) {
                Some(needed) => self.trailing[nth].feed.trim(*needed),
                None => {
                    close_in_background(self.trailing.remove(nth).fetcher);
                    // Another input may be waiting for its turn.
                    thread::current().unpark();
                }
            }
        }
    }

    /// Fails if a consumer can read no further.
    pub(crate) fn check_consumers(&self) -> Result<(), Failure> {
        for consumer in self.trailing.iter().map(|trailing| &trailing.fetcher.consumer).chain(&self.consumer)
        {
            while let Some(event) = consumer.poll(Duration::ZERO) {
                match event {
                    Ok(_) => return Err(Failure::Passing("a record came by the wrong queue".into())),
                    // librdkafka has noticed that the partition lost its tail.
                    Err(cause)
                        if matches!(
                            cause.rdkafka_error_code(),
                            Some(RDKafkaErrorCode::AutoOffsetReset | RDKafkaErrorCode::LogTruncation)
                        ) =>
                    {
                        return Err(cause.into());
                    }
                    Err(cause) => tracing::debug!(%cause, "the task's consumer reports"),
                }
            }
        }
        Ok(())
    }

    /// How many partitions share the leading consumer.
    pub(crate) fn fetched(&self) -> usize {
        self.leading.iter().filter(|leading| matches!(leading.filler, Filler::Kafka(_))).count()
    }
}

impl Drop for Feeds {
    fn drop(&mut self) {
        self.leading.clear();
        self.trailing.drain(..).for_each(|trailing| close_in_background(trailing.fetcher));
        self.consumer.take().into_iter().for_each(close_in_background);
    }
}
