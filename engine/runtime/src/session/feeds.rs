//! Where a task's members get their records.
//!
//! Each input has a *leading* feed, which it shares with the others that read the same. If its source is a member of the
//! task, that member fills it; otherwise the log does, from the furthest offset that any has reached. An input that lies before
//! its leading feed reads the gap through a *trailing* one, so a member that is behind holds no other up.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::time::{Duration, Instant};

use swale_crds::Topic;
use swale_events::Timestamp;
use swale_log::{Consumer, Watch};
use swale_stages::Event;

use super::feed::{Address, Entry, Feed};
use crate::environment::Environment;
use crate::error::Failure;
use crate::resource::Resource;

/// Each trailing feed has a consumer. Further inputs that are behind take turns of [`TRAILING_TURN`].
const MAX_TRAILING: usize = 3;
const TRAILING_TURN: Duration = Duration::from_secs(1);
/// An input that is up to so many offsets ahead of a trailing feed shares it.
const NEAR: i64 = 10_000;
/// About so much is taken from a consumer at once.
const POLL_BYTES: usize = 8 << 10;

pub(super) struct Feeds {
    pub(super) environment: Environment,
    /// Whether the leading consumer is one for a backlog.
    pub(super) is_backlog: bool,
    pub(super) leading: Vec<Leading>,
    trailing: Vec<Trailing>,
    /// Of the leading feeds that the log fills.
    consumer: Option<Box<dyn Consumer>>,
}

pub(super) struct Leading {
    topic: Topic,
    partition: i32,
    pub(super) feed: Feed,
    pub(super) filler: Filler,
}

pub(super) enum Filler {
    /// The leading consumer, which knows the partition by this number.
    Log(usize),
    /// A member, with its watermark. The watch tells where the partition ends.
    Member { writer: Arc<Resource>, watermark: Timestamp, watch: Box<dyn Watch> },
}

struct Trailing {
    topic: Topic,
    partition: i32,
    feed: Feed,
    /// It has this partition only, by the number `assigned`.
    consumer: Box<dyn Consumer>,
    assigned: usize,
    opened: Instant,
}

/// Fills `feed` until it has a record from `place` on, or the consumer has none at hand.
fn fill(feed: &mut Feed, place: Address, consumer: &mut dyn Consumer, number: usize) -> Result<(), Failure> {
    if feed.first_from(place).is_none() {
        let mut bytes = 0;
        consumer.poll(number, &mut |message| {
            feed.push(Some(message.offset), message.timestamp, Event::from_json(message.payload));
            bytes += message.payload.len();
            let has_enough = bytes >= POLL_BYTES && Address::Offset(message.offset) >= place;
            if has_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
    }
    Ok(())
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
    pub(super) fn new(environment: &Environment, is_backlog: bool) -> Self {
        Self {
            environment: environment.clone(),
            is_backlog,
            leading: Vec::new(),
            trailing: Vec::new(),
            consumer: None,
        }
    }

    /// Adds a leading feed that the log fills from `offset` on, and gives its index.
    pub(super) fn add_fetched(
        &mut self,
        topic: &Topic,
        partition: i32,
        offset: i64,
    ) -> Result<usize, Failure> {
        let Environment { log, clock, .. } = &self.environment;
        let consumer = match &mut self.consumer {
            Some(consumer) => consumer,
            none => none.insert(log.consumer(self.is_backlog, clock.waker())?),
        };
        let filler = Filler::Log(consumer.assign(topic, partition, offset)?);
        Ok(self.add(topic, partition, offset, filler))
    }

    /// Adds a leading feed that the member `writer` fills, on a partition that ends at `offset`.
    pub(super) fn add_written(
        &mut self,
        topic: &Topic,
        partition: i32,
        offset: i64,
        writer: &Arc<Resource>,
    ) -> Result<usize, Failure> {
        let watch = self.environment.log.watch(topic, None, self.environment.clock.waker())?;
        let filler = Filler::Member { writer: writer.clone(), watermark: Timestamp::MIN, watch };
        Ok(self.add(topic, partition, offset, filler))
    }

    fn add(&mut self, topic: &Topic, partition: i32, offset: i64, filler: Filler) -> usize {
        self.leading.push(Leading { topic: topic.clone(), partition, feed: Feed::at(offset), filler });
        self.leading.len() - 1
    }

    /// The first record from `place` on, for a reader of the `leading` feed. With none, `place` moves past what is
    /// known to hold nothing.
    pub(super) fn read(&mut self, leading: usize, place: &mut Address) -> Result<Option<Entry>, Failure> {
        if *place < self.leading[leading].feed.start {
            let Some(trailing) = self.trailing_at(leading, *place)? else { return Ok(None) };
            let Trailing { feed, consumer, assigned, .. } = &mut self.trailing[trailing];
            fill(feed, *place, &mut **consumer, *assigned)?;
            if let Some(entry) = feed.first_from(*place) {
                return Ok(Some(entry.clone()));
            }
            feed.skip_to(consumer.position(*assigned)?);
            *place = feed.end.max(*place);
        }
        let Leading { feed, filler, .. } = &mut self.leading[leading];
        if *place < feed.start {
            return Ok(None);
        }
        if let (Filler::Log(number), Some(consumer)) = (filler, &mut self.consumer) {
            fill(feed, *place, &mut **consumer, *number)?;
        }
        let entry = feed.first_from(*place).cloned();
        if entry.is_none() {
            *place = feed.end.max(*place);
        }
        Ok(entry)
    }

    /// None while the input must wait: for its turn, or for the commit of the record at `place`.
    fn trailing_at(&mut self, leading: usize, place: Address) -> Result<Option<usize>, Failure> {
        let Environment { log, clock, .. } = &self.environment;
        let leading = &self.leading[leading];
        let Some(offset) = place.offset() else { return Ok(None) };
        if let Some(found) = self.trailing.iter().position(|trailing| trailing.covers(leading, place)) {
            return Ok(Some(found));
        }
        if self.trailing.len() == MAX_TRAILING {
            if clock.since(self.trailing[0].opened) < TRAILING_TURN {
                return Ok(None);
            }
            self.trailing.remove(0);
        }
        let mut consumer = log.consumer(true, clock.waker())?;
        self.trailing.push(Trailing {
            topic: leading.topic.clone(),
            partition: leading.partition,
            feed: Feed::at(offset),
            assigned: consumer.assign(&leading.topic, leading.partition, offset)?,
            consumer,
            opened: clock.instant(),
        });
        Ok(Some(self.trailing.len() - 1))
    }

    /// Moves a leading feed's end past the offsets that hold nothing for its readers, such as those of transactions'
    /// markers, towards the partition's `end`.
    pub(super) fn approach(&mut self, leading: usize, end: i64) -> Result<(), Failure> {
        let Leading { feed, filler, .. } = &mut self.leading[leading];
        match (filler, &self.consumer) {
            _ if feed.end >= Address::Offset(end) => {}
            (Filler::Log(number), Some(consumer)) => feed.skip_to(consumer.position(*number)?),
            // All that a member has written before that end has been through the feed.
            _ => feed.skip_to(end),
        }
        Ok(())
    }

    /// Drops what no input needs any more. Each of `places` is an input's leading feed, and how far the input has read.
    pub(super) fn trim(&mut self, places: impl Iterator<Item = (usize, Address)>) {
        let mut needed: Vec<_> = self.leading.iter().map(|leading| leading.feed.end).collect();
        let mut trailing_needed = vec![None; self.trailing.len()];
        for (leading, place) in places {
            needed[leading] = needed[leading].min(place);
            let leading = &self.leading[leading];
            if place < leading.feed.start
                && let Some(found) = self.trailing.iter().position(|trailing| trailing.covers(leading, place))
            {
                trailing_needed[found] = Some(place.min(trailing_needed[found].unwrap_or(place)));
            }
        }
        self.leading.iter_mut().zip(needed).for_each(|(leading, needed)| leading.feed.trim(needed));
        for (nth, needed) in trailing_needed.into_iter().enumerate().rev() {
            match needed {
                Some(needed) => self.trailing[nth].feed.trim(needed),
                None => {
                    self.trailing.remove(nth);
                    // Another input may be waiting for its turn.
                    self.environment.clock.waker().wake();
                }
            }
        }
    }

    /// Fails if a consumer can read no further. Gives each topic and its offsets that one has found to be gone.
    pub(super) fn check_consumers(&mut self) -> Result<Vec<(String, Range<i64>)>, Failure> {
        let mut losses = Vec::new();
        for consumer in
            self.trailing.iter_mut().map(|trailing| &mut trailing.consumer).chain(&mut self.consumer)
        {
            losses.extend(consumer.check()?);
        }
        Ok(losses)
    }

    /// How many partitions share the leading consumer.
    pub(super) fn fetched(&self) -> usize {
        self.leading.iter().filter(|leading| matches!(leading.filler, Filler::Log(_))).count()
    }
}
