//! How far a member has read one partition of one of its inputs.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use swale_crds::Topic;
use swale_events::Timestamp;

use super::context::STALLED_AFTER;
use super::feed::{Address, Entry, Offsets};
use super::feeds::{Feeds, Filler};
use super::fingerprint::{RECENT, ReadHistory};
use super::input_start::Truncation;
use super::upstream::{PartitionEnd, Watched};
use crate::error::Failure;
use crate::metrics::Lag;

pub(crate) struct InputPartition {
    pub(crate) topic: Topic,
    pub(crate) partition: i32,
    pub(crate) next: Address,
    /// The index of its leading feed.
    pub(crate) feed: usize,
    /// None if its source is a member of the task, whose watermark comes with the feed.
    pub(crate) watched: Option<Arc<Watched>>,
    /// The last records that were pushed on the graph, which may still hold the very last. They are not in `history` yet.
    recent: VecDeque<Entry>,
    history: ReadHistory,
    /// Until the first new record after a lost tail.
    truncation: Option<Truncation>,
    /// The upstream watermark that it is reading towards. Under load it would never reach the latest.
    awaited: Option<PartitionEnd>,
    /// Where and since when the task has waited for a record that is known to be there.
    starved: Option<(Address, Instant)>,
    /// No record that it has yet to read came earlier.
    read_until: Timestamp,
}

impl InputPartition {
    pub(crate) fn new(
        (topic, partition): (Topic, i32),
        offset: i64,
        history: ReadHistory,
        truncation: Option<Truncation>,
    ) -> Self {
        Self {
            topic,
            partition,
            next: Address::Offset(offset),
            feed: 0,
            watched: None,
            recent: VecDeque::new(),
            read_until: history.fingerprints().last().map_or_else(Timestamp::now, |last| last.timestamp()),
            history,
            truncation,
            awaited: None,
            starved: None,
        }
    }

    pub(crate) fn connect(&mut self, feed: usize, watched: Option<Arc<Watched>>) {
        (self.feed, self.watched, self.awaited) = (feed, watched, None);
    }

    /// The next record, if one is waiting.
    pub(crate) fn read(&mut self, feeds: &mut Feeds) -> Result<Option<&Entry>, Failure> {
        while let Some(entry) = feeds.read(self.feed, &mut self.next)? {
            self.next = entry.address.next();
            if self.truncation.as_mut().is_some_and(|truncation| truncation.was_read(entry.fingerprint())) {
                continue;
            }
            self.truncation.take().inspect(|truncation| self.history.truncate(truncation.surviving));
            if self.recent.len() > RECENT {
                self.recent.pop_front();
            }
            self.read_until = entry.timestamp;
            self.recent.push_back(entry);
            return Ok(self.recent.back());
        }
        Ok(None)
    }

    /// The partition's latest known end, with the watermark of its writer.
    pub(crate) fn latest(&self, feeds: &Feeds) -> Option<PartitionEnd> {
        match (&self.watched, &feeds.leading[self.feed].filler) {
            (None, Filler::Member(_, watermark, watched)) => {
                let end = watched.end(self.partition).map_or(0, |known| known.end);
                Some(PartitionEnd { watermark: Some(*watermark), end })
            }
            (watched, _) => watched.as_ref()?.end(self.partition),
        }
    }

    /// The latest watermark whose records have all been read. `is_wanted` says whether the graph could take a record.
    pub(crate) fn watermark(
        &mut self,
        feeds: &mut Feeds,
        is_wanted: bool,
    ) -> Result<Option<Timestamp>, Failure> {
        let latest = self.latest(feeds);
        latest.iter().try_for_each(|known| feeds.approach(self.feed, known.end))?;
        let feed = &feeds.leading[self.feed].feed;
        let is_at_end = self.next >= feed.start && feed.first_from(self.next).is_none();
        if is_at_end {
            self.next = self.next.max(feed.end);
        }
        let has_read = |known: &PartitionEnd| match self.watched {
            Some(_) => self.next >= Address::Offset(known.end),
            None => is_at_end,
        };
        let reached = [latest, self.awaited].into_iter().flatten().find(has_read);
        let is_behind = latest.is_some_and(|known| !has_read(&known));
        if reached.is_some() || self.awaited.is_none() {
            self.awaited = latest;
        }
        if latest.is_some() && !is_behind {
            self.read_until = Timestamp::now();
        }
        self.check_flow(is_wanted && is_behind)?;
        Ok(reached.and_then(|known| known.watermark))
    }

    /// Where a restored member must start to read. `is_held` says whether the graph has yet to deal with the last record.
    pub(crate) fn resume_at(&self, is_held: bool) -> Address {
        self.recent.back().filter(|_| is_held).map_or(self.next, |held| held.address)
    }

    /// Takes the offsets of the records that its source has written in this transaction.
    pub(crate) fn settle(&mut self, offsets: &Offsets) {
        self.next = offsets.settle_after(self.next);
        self.recent.iter_mut().for_each(|entry| offsets.settle(entry));
    }

    /// Of the records that the graph has dealt with. All must be settled.
    pub(crate) fn history(&mut self, is_held: bool) -> &ReadHistory {
        let done = self.recent.len().saturating_sub(is_held.into());
        self.recent.drain(..done).for_each(|entry| self.history.push(entry.fingerprint()));
        &self.history
    }

    pub(crate) fn lag(&self, feeds: &Feeds) -> Lag {
        let ends = self.latest(feeds).zip(self.next.offset());
        let records = ends.map_or(0, |(known, next)| (known.end - next).max(0));
        Lag { records, time: Some(if records > 0 { (Timestamp::now() - self.read_until).max(0) } else { 0 }) }
    }

    /// A consumer that has hung reports nothing, and a new one is the cure.
    fn check_flow(&mut self, is_starved: bool) -> Result<(), Failure> {
        let so_far = self.starved.filter(|(place, _)| *place == self.next);
        self.starved = is_starved.then(|| so_far.unwrap_or_else(|| (self.next, Instant::now())));
        match self.starved {
            Some((Address::Offset(offset), since)) if since.elapsed() > STALLED_AFTER => {
                Err(Failure::Passing(format!(
                    "reading {}, partition {} has stalled at offset {offset}; is a transaction on it left open?",
                    self.topic, self.partition
                )))
            }
            _ => Ok(()),
        }
    }
}
