//! One series, stored and fresh, summed up in steps.

use std::ops::Range;

use rusqlite::Connection;
use swale_events::{Name, Timestamp};

use super::fresh::{Fresh, Key};
use super::stored::{Changes, Stored};
use super::{DAY, HOUR, start_of};
use crate::disk::DiskError;
use crate::history::Summary;

pub(super) struct Line<'a> {
    stored: Stored<'a>,
    fresh: &'a Fresh<'a>,
    changes: Changes,
}

impl<'a> Line<'a> {
    pub(super) fn find(
        connection: &'a Connection,
        key: &Key,
        fresh: &'a Fresh<'a>,
    ) -> Result<Self, DiskError> {
        let stored = Stored::find(connection, key)?;
        Ok(Self { changes: stored.changes_by(fresh)?, stored, fresh })
    }

    pub(super) fn unit(&self) -> Option<Name> {
        self.fresh.unit.clone().or(self.stored.unit.clone())
    }

    pub(super) fn in_steps(&self, times: &Range<Timestamp>, step: i64) -> Result<Vec<Summary>, DiskError> {
        let add = |steps: &mut Vec<Summary>, summary: Summary| match steps.last_mut() {
            Some(last) if last.time.0 >= start_of(summary.time.0, step) => *last = last.merge(summary),
            _ => steps.push(summary),
        };
        let mut steps = Vec::new();
        let width = [DAY, HOUR].into_iter().find(|width| *width <= step);
        self.visit(times.start.0..times.end.0, width, &mut |summary| add(&mut steps, summary))?;

        // The oldest days may have nothing left but their own summaries.
        let first = steps.first().map_or(times.end, |summary| summary.first);
        let days_before = start_of(times.start.0 + DAY - 1, DAY)..start_of(first.0, DAY);
        if width != Some(HOUR) || days_before.is_empty() {
            return Ok(steps);
        }
        let days = self.stored.summaries(DAY, days_before, &self.changes)?;
        let mut all = Vec::new();
        days.into_values().chain(steps).for_each(|summary| add(&mut all, summary));
        Ok(all)
    }

    /// Of a line of gaps: for each step, the last gap that none of the `results` has closed.
    pub(super) fn gaps_in(
        &self,
        results: &Self,
        times: &Range<Timestamp>,
        step: i64,
    ) -> Result<Vec<Timestamp>, DiskError> {
        let mut gaps = Vec::<Timestamp>::new();
        for (hour, summary) in self.hours(times.start.0..times.end.0)?.rev() {
            let has_one_in_step_of = |time: i64, gaps: &[Timestamp]| {
                gaps.last().is_some_and(|gap| start_of(gap.0, step) == start_of(time, step))
            };
            if has_one_in_step_of(hour, &gaps) {
                continue;
            }
            let mut closed = Vec::new();
            results.visit(hour..hour + HOUR, None, &mut |result| closed.push(result.time))?;
            for Summary { time, .. } in self.values(hour, summary)?.into_iter().rev() {
                if times.contains(&time)
                    && closed.binary_search(&time).is_err()
                    && !has_one_in_step_of(time.0, &gaps)
                {
                    gaps.push(time);
                }
            }
        }
        gaps.reverse();
        Ok(gaps)
    }

    /// Hands `each` the summaries of `width` that lie wholly within `times`, and finer ones for the rest.
    fn visit(
        &self,
        times: Range<i64>,
        width: Option<i64>,
        each: &mut dyn FnMut(Summary),
    ) -> Result<(), DiskError> {
        let Some(width) = width else {
            for (hour, summary) in self.hours(times.clone())? {
                let values = self.values(hour, summary)?.into_iter();
                values.filter(|value| times.contains(&value.time.0)).for_each(&mut *each);
            }
            return Ok(());
        };
        let whole = start_of(times.start + width - 1, width)..start_of(times.end, width);
        let finer = (width == DAY).then_some(HOUR);
        if whole.is_empty() {
            return self.visit(times, finer, each);
        }
        self.visit(times.start..whole.start, finer, each)?;
        self.stored.summaries(width, whole.clone(), &self.changes)?.into_values().for_each(&mut *each);
        self.visit(whole.end..times.end, finer, each)
    }

    /// The start and the summary of each hour that has a part of `times`.
    fn hours(&self, times: Range<i64>) -> Result<impl DoubleEndedIterator<Item = (i64, Summary)>, DiskError> {
        Ok(self.stored.summaries(HOUR, start_of(times.start, HOUR)..times.end, &self.changes)?.into_iter())
    }

    fn values(&self, hour: i64, summary: Summary) -> Result<Vec<Summary>, DiskError> {
        self.stored.values(hour, summary, self.fresh, &self.changes)
    }
}
