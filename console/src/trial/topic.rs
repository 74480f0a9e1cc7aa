//! One topic of the log, as it was when a trial began.

use std::ops::{ControlFlow, Range};

use swale_events::Timestamp;
use swale_log::{LogError, Lookback, Message};

use super::{Refusal, Watchdog};

/// A trial looks up from its work after so many records or values.
pub(super) const RECORDS_A_CHECK: usize = 1_024;

pub(super) struct Topic<'a> {
    log: &'a dyn Lookback,
    name: &'a str,
    extents: Vec<Range<i64>>,
}

/// An offset in each partition.
#[derive(Clone, PartialEq)]
pub(super) struct Position(Vec<i64>);

impl Position {
    /// About how many records lie between the two.
    pub(super) fn until(&self, later: &Self) -> i64 {
        self.0.iter().zip(&later.0).map(|(start, end)| (end - start).max(0)).sum()
    }

    /// Goes a `share` of the way to `goal` in each partition, or all of it if the share is over 1.
    pub(super) fn towards(&self, goal: &Self, share: f64) -> Self {
        let step = |(start, end): (&i64, &i64)| start + ((end - start) as f64 * share.min(1.0)) as i64;
        Self(self.0.iter().zip(&goal.0).map(step).collect())
    }
}

/// How much of what is `wanted` is `allowed`.
pub(super) fn share(allowed: i64, wanted: i64) -> f64 {
    if wanted <= allowed { 1.0 } else { allowed.max(0) as f64 / wanted as f64 }
}

impl<'a> Topic<'a> {
    pub(super) fn open(log: &'a dyn Lookback, name: &'a str) -> Result<Self, LogError> {
        Ok(Self { log, name, extents: log.extents(name)? })
    }

    pub(super) fn start(&self) -> Position {
        Position(self.extents.iter().map(|extent| extent.start).collect())
    }

    pub(super) fn end(&self) -> Position {
        Position(self.extents.iter().map(|extent| extent.end).collect())
    }

    /// Where the records begin that were received at `time` or later.
    pub(super) fn at(&self, time: Timestamp) -> Result<Position, LogError> {
        let found = self.log.offsets_at(self.name, time)?.into_iter().zip(&self.extents);
        let within =
            |(offset, extent): (Option<i64>, &Range<i64>)| offset.unwrap_or(extent.end).min(extent.end);
        Ok(Position(found.map(within).collect()))
    }

    /// So many records before a `position`, or else the start.
    pub(super) fn before(&self, position: &Position, records: i64) -> Position {
        let start = self.start();
        position.towards(&start, share(records, start.until(position)))
    }

    /// Hands `take` each payload between two positions. If that leaves out the topic's end, it says up to which receive
    /// time it has read all.
    pub(super) fn read(
        &self,
        (from, until): (&Position, &Position),
        watchdog: &Watchdog,
        mut take: impl FnMut(&[u8]) -> Result<(), Refusal>,
    ) -> Result<Option<Timestamp>, Refusal> {
        let mut read_until = Vec::new();
        for (partition, ((start, end), extent)) in (0..).zip(from.0.iter().zip(&until.0).zip(&self.extents)) {
            let (mut outcome, mut count) = (watchdog.check(), 0_usize);
            self.log.read_records(self.name, partition, *start..*end, &mut |record: Message<'_>| {
                count += 1;
                if outcome.is_ok() {
                    outcome = take(record.payload);
                }
                if outcome.is_ok() && count.is_multiple_of(RECORDS_A_CHECK) {
                    outcome = watchdog.check();
                }
                if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })?;
            outcome?;
            read_until.extend(self.first_time(partition, *end..extent.end)?);
        }
        Ok(read_until.into_iter().min())
    }

    /// If the log has deleted records: the receive time from which it has all. Ask after reading, as it may delete more meanwhile.
    pub(super) fn held_from(&self, now: Timestamp) -> Result<Option<Timestamp>, LogError> {
        let mut latest = None;
        for (partition, extent) in (0..).zip(self.log.extents(self.name)?) {
            if extent.start > 0 {
                latest = latest.max(Some(self.first_time(partition, extent)?.unwrap_or(now)));
            }
        }
        Ok(latest)
    }

    fn first_time(&self, partition: i32, offsets: Range<i64>) -> Result<Option<Timestamp>, LogError> {
        let mut first = None;
        if !offsets.is_empty() {
            self.log.read_records(self.name, partition, offsets, &mut |record| {
                first = Some(record.timestamp);
                ControlFlow::Break(())
            })?;
        }
        Ok(first)
    }
}
