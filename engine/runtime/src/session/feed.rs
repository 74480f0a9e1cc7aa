//! A stretch of one partition in memory, which a task's members read each at its own pace.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use swale_events::Timestamp;
use swale_log::{Fingerprint, Message};
use swale_stages::Event;

/// A feed keeps about so much for a member that waits. That member then reads the rest from the log.
const MAX_BYTES: usize = 1 << 20;
/// What a record takes besides its JSON.
const RECORD_OVERHEAD: usize = 256;

/// A place in a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Address {
    Offset(i64),
    /// After so many of the records that a member has written in the open transaction. The log has yet to tell their offsets.
    Unsettled(i64),
}

impl Address {
    pub(super) fn next(self) -> Self {
        match self {
            Self::Offset(offset) => Self::Offset(offset + 1),
            Self::Unsettled(count) => Self::Unsettled(count + 1),
        }
    }

    pub(super) fn offset(self) -> Option<i64> {
        match self {
            Self::Offset(offset) => Some(offset),
            Self::Unsettled(_) => None,
        }
    }

    /// For a place just after a record, once the log has given the transaction's records the offsets in `runs`.
    pub(super) fn settled_after(self, runs: &[Range<i64>]) -> Self {
        match self {
            Self::Unsettled(count) => {
                nth_offset(runs, count - 1).map_or(self, |offset| Self::Offset(offset + 1))
            }
            Self::Offset(_) => self,
        }
    }
}

fn nth_offset(runs: &[Range<i64>], mut nth: i64) -> Option<i64> {
    runs.iter().find_map(|run| {
        nth -= run.end - run.start;
        (nth < 0).then_some(run.end + nth)
    })
}

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) address: Address,
    pub(super) timestamp: Timestamp,
    pub(super) event: Rc<Event>,
}

impl Entry {
    pub(super) fn fingerprint(&self) -> Fingerprint {
        let offset = self.address.offset().unwrap_or(i64::MAX);
        Fingerprint::of(Message { offset, timestamp: self.timestamp, payload: self.event.json() })
    }

    /// Gives it its offset, from the `runs` of its transaction.
    pub(super) fn settle(&mut self, runs: &[Range<i64>]) {
        if let Address::Unsettled(nth) = self.address {
            self.address = nth_offset(runs, nth).map_or(self.address, Address::Offset);
        }
    }

    fn bytes(&self) -> usize {
        self.event.json().len() + RECORD_OVERHEAD
    }
}

/// It has every record from `start` to `end` that its readers need.
pub(super) struct Feed {
    pub(super) start: Address,
    pub(super) end: Address,
    entries: VecDeque<Entry>,
    bytes: usize,
    /// Where it ended before its first unsettled record.
    settled_end: i64,
}

impl Feed {
    pub(super) fn at(offset: i64) -> Self {
        let (start, end) = (Address::Offset(offset), Address::Offset(offset));
        Self { start, end, entries: VecDeque::new(), bytes: 0, settled_end: offset }
    }

    /// Adds a record from the log or, with no `offset`, one that a member has just written.
    pub(super) fn push(&mut self, offset: Option<i64>, timestamp: Timestamp, event: Rc<Event>) {
        self.settled_end = self.end.offset().unwrap_or(self.settled_end);
        let address = offset.map_or(self.end.max(Address::Unsettled(0)), Address::Offset);
        let entry = Entry { address, timestamp, event };
        (self.end, self.bytes) = (address.next(), self.bytes + entry.bytes());
        self.entries.push_back(entry);
    }

    /// Passes offsets that hold nothing for its readers, such as transactions' markers.
    pub(super) fn skip_to(&mut self, offset: i64) {
        self.end = self.end.max(Address::Offset(offset));
    }

    /// The first record from `place` on, which must not lie before its start.
    pub(super) fn first_from(&self, place: Address) -> Option<&Entry> {
        if self.entries.back()?.address < place {
            return None;
        }
        // As a rule the records from there to the end have no gaps between them.
        let guess = match (place, self.end) {
            (Address::Offset(from), Address::Offset(end))
            | (Address::Unsettled(from), Address::Unsettled(end)) => {
                self.entries.len().checked_sub((end - from) as usize)
            }
            _ => None,
        };
        let guessed = guess.and_then(|nth| self.entries.get(nth)).filter(|entry| entry.address == place);
        guessed.or_else(|| self.entries.get(self.entries.partition_point(|entry| entry.address < place)))
    }

    /// Drops what lies before `needed`, and the oldest records for which it has no room.
    pub(super) fn trim(&mut self, needed: Address) {
        while let Some(oldest) =
            self.entries.front().filter(|oldest| oldest.address < needed || self.bytes > MAX_BYTES)
        {
            (self.start, self.bytes) = (oldest.address.next(), self.bytes - oldest.bytes());
            self.entries.pop_front();
        }
    }

    /// Takes the offsets of its unsettled records. False if those can't be right, as when Kafka has lost the partition's end.
    pub(super) fn settle(&mut self, runs: &[Range<i64>]) -> bool {
        let Address::Unsettled(count) = self.end else { return true };
        self.entries.iter_mut().for_each(|entry| entry.settle(runs));
        self.start = self.start.settled_after(runs);
        self.end = self.end.settled_after(runs);
        runs.iter().map(|run| run.end - run.start).sum::<i64>() == count
            && nth_offset(runs, 0) >= Some(self.settled_end)
    }
}

#[cfg(test)]
mod tests {
    use super::Address::{Offset, Unsettled};
    use super::*;

    fn written(start: i64, count: i64, bytes: usize) -> Feed {
        let mut feed = Feed::at(start);
        (0..count).for_each(|nth| feed.push(None, Timestamp(nth), Event::from_json(vec![b' '; bytes])));
        feed
    }

    fn offsets(all: &[i64]) -> Vec<Range<i64>> {
        let mut delivered = swale_log::Delivered::default();
        all.iter().for_each(|offset| delivered.push(*offset));
        delivered.runs
    }

    #[test]
    fn records_get_their_offsets_though_another_writer_came_between() {
        let (mut feed, offsets) = (written(10, 4, 1), offsets(&[11, 12, 20, 21]));
        feed.trim(Unsettled(1));
        assert_eq!(feed.first_from(Unsettled(2)).unwrap().timestamp, Timestamp(2));
        assert!(feed.settle(&offsets));
        assert_eq!((feed.start, feed.end), (Offset(12), Offset(22)));
        assert_eq!(Unsettled(2).settled_after(&offsets), Offset(13));
        let next = feed.first_from(Offset(13)).unwrap();
        assert_eq!((next.address, next.timestamp), (Offset(20), Timestamp(2)));
    }

    #[test]
    fn offsets_that_are_too_few_or_go_back_are_refused() {
        assert!(!written(10, 2, 1).settle(&offsets(&[10])));
        assert!(!written(10, 2, 1).settle(&offsets(&[9, 10])));
    }

    #[test]
    fn a_reader_that_waits_is_kept_only_so_much() {
        let mut feed = written(10, 5, MAX_BYTES / 2 - RECORD_OVERHEAD);
        feed.trim(Offset(10));
        assert_eq!(feed.start, Unsettled(3));
    }
}
