//! How far a member has read one partition of one of its inputs.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use swale_crds::Topic;
use swale_events::Timestamp;
use swale_log::{PartitionEnd, Watch};

use super::feed::{Address, Entry};
use super::feeds::{Feeds, Filler};
use crate::error::Failure;
use crate::restore::{InputStart, Position, RECENT, ReadHistory, Truncation};

/// A consumer that brings none of the records that are there for this long is replaced.
const STALLED_AFTER: Duration = Duration::from_secs(30);

pub(super) struct InputPartition {
    pub(super) topic: Topic,
    pub(super) partition: i32,
    pub(super) next: Address,
    /// The index of its leading feed.
    pub(super) feed: usize,
    /// None if its source is a member of the task, whose watermark comes with the feed.
    pub(super) watch: Option<Box<dyn Watch>>,
    /// No record that it has yet to read came earlier.
    pub(super) read_until: Timestamp,
    /// Where its leading feed ended when its member's turn began.
    turn_end: Address,
    /// Until the first record from this time on, it passes over the past that its source may still be computing.
    since: Option<Timestamp>,
    /// The last records that were pushed on the graph, which may still hold the very last. They are not in `history` yet.
    recent: VecDeque<Entry>,
    history: ReadHistory,
    /// Until the first new record after a lost tail.
    truncation: Option<Truncation>,
    /// The upstream watermark that it is reading towards. Under load it would never reach the latest.
    awaited: Option<PartitionEnd>,
    /// Where and since when the task has waited for a record that is known to be there.
    starved: Option<(Address, Instant)>,
}

impl InputPartition {
    pub(super) fn new(start: InputStart, now: Timestamp) -> Self {
        let InputStart { topic, partition, offset, since, history, truncation } = start;
        Self {
            topic,
            partition,
            next: Address::Offset(offset),
            feed: 0,
            turn_end: Address::Offset(offset),
            watch: None,
            read_until: history.fingerprints().last().map_or(now, |last| last.timestamp()),
            since,
            recent: VecDeque::new(),
            history,
            truncation,
            awaited: None,
            starved: None,
        }
    }

    pub(super) fn connect(&mut self, feed: usize, watch: Option<Box<dyn Watch>>) {
        self.feed = feed;
        self.watch = watch;
        self.awaited = None;
        // A new consumer gets its own time to bring a record.
        self.starved = None;
    }

    /// The next record, if one is waiting.
    pub(super) fn read(&mut self, feeds: &mut Feeds) -> Result<Option<&Entry>, Failure> {
        while let Some(entry) = feeds.read(self.feed, &mut self.next)? {
            self.next = entry.address.next();
            if self.since.is_some_and(|since| {
                entry.timestamp < since && !since.is_far_ahead_of(feeds.environment.clock.now())
            }) {
                continue;
            }
            self.since = None;
            if let Some(truncation) = &mut self.truncation {
                if truncation.was_read(entry.fingerprint()) {
                    continue;
                }
                self.history.truncate(truncation.surviving);
                self.truncation = None;
            }
            if self.recent.len() > RECENT {
                self.recent.pop_front();
            }
            self.read_until = entry.timestamp;
            self.recent.push_back(entry);
            return Ok(self.recent.back());
        }
        Ok(None)
    }

    pub(super) fn begin_turn(&mut self, feeds: &Feeds) {
        self.turn_end = feeds.leading[self.feed].feed.end;
    }

    /// Whether a record that was in its leading feed when its turn began still waits there. Those that it has fetched since
    /// don't count, or a backlog would keep the turn, while what the member writes piles up unread.
    pub(super) fn has_queued(&self, feeds: &Feeds) -> bool {
        let feed = &feeds.leading[self.feed].feed;
        (feed.start..self.turn_end).contains(&self.next) && feed.first_from(self.next).is_some()
    }

    /// The partition's latest known end, with the watermark of its writer.
    pub(super) fn latest(&self, feeds: &Feeds) -> Option<PartitionEnd> {
        match (&self.watch, &feeds.leading[self.feed].filler) {
            (None, Filler::Member { watermark, watch, .. }) => {
                let end = watch.end(self.partition).map_or(0, |known| known.end);
                Some(PartitionEnd { watermark: Some(*watermark), end })
            }
            (watch, _) => watch.as_ref()?.end(self.partition),
        }
    }

    /// The latest watermark whose records have all been read. `is_wanted` says whether the graph could take a record.
    pub(super) fn watermark(
        &mut self,
        feeds: &mut Feeds,
        is_wanted: bool,
    ) -> Result<Option<Timestamp>, Failure> {
        let latest = self.latest(feeds);
        if let Some(known) = latest {
            feeds.approach(self.feed, known.end)?;
        }
        let feed = &feeds.leading[self.feed].feed;
        let is_at_end = self.next >= feed.start && feed.first_from(self.next).is_none();
        if is_at_end {
            self.next = self.next.max(feed.end);
        }
        let has_read = |known: &PartitionEnd| match self.watch {
            Some(_) => self.next >= Address::Offset(known.end),
            None => is_at_end,
        };
        let reached = [latest, self.awaited].into_iter().flatten().find(has_read);
        let is_behind = latest.is_some_and(|known| !has_read(&known));
        if reached.is_some() || self.awaited.is_none() {
            self.awaited = latest;
        }
        let clock = &feeds.environment.clock;
        if latest.is_some() && !is_behind {
            self.read_until = clock.now();
        }
        if is_wanted && is_behind {
            self.check_flow(clock.instant())?;
        } else {
            self.starved = None;
        }
        Ok(reached.and_then(|known| known.watermark))
    }

    /// Where a restored member must start to read. `is_held` says whether the graph has yet to deal with the last record.
    pub(super) fn resume_at(&self, is_held: bool) -> Address {
        self.recent.back().filter(|_| is_held).map_or(self.next, |held| held.address)
    }

    /// Takes the offsets of the records that its source has written in this transaction.
    pub(super) fn settle(&mut self, runs: &[Range<i64>]) {
        self.next = self.next.settled_after(runs);
        self.recent.iter_mut().for_each(|entry| entry.settle(runs));
    }

    /// Notes in `position` how far the graph has dealt with it. All its records must be settled.
    pub(super) fn save(&mut self, position: &mut Position, is_held: bool) {
        let offset = self.resume_at(is_held).offset().expect("a commit settles every input first");
        let done = self.recent.len().saturating_sub(is_held.into());
        self.recent.drain(..done).for_each(|entry| self.history.push(entry.fingerprint()));
        position.set_offset(&self.topic, self.partition, offset);
        position.set_progress(&self.topic, self.partition, &self.history, self.since);
    }

    /// How many offsets it has yet to read.
    pub(super) fn lag(&self, feeds: &Feeds) -> i64 {
        let ends = self.latest(feeds).zip(self.next.offset());
        ends.map_or(0, |(known, next)| (known.end - next).max(0))
    }

    /// A consumer that has hung reports nothing, and a new one is the cure.
    fn check_flow(&mut self, now: Instant) -> Result<(), Failure> {
        let (place, since) =
            self.starved.filter(|(place, _)| *place == self.next).unwrap_or((self.next, now));
        self.starved = Some((place, since));
        match place {
            Address::Offset(offset) if now > since + STALLED_AFTER => Err(Failure::Passing(format!(
                "reading {}, partition {} has stalled at offset {offset}; is a transaction on it left open?",
                self.topic, self.partition
            ))),
            _ => Ok(()),
        }
    }
}
