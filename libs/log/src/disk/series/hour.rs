//! One hour of a series, with its corrections applied and its repeats left out.

use std::collections::HashSet;

use swale_events::{Effect, Timestamp};

use crate::history::Summary;

/// One value of an hour.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Point {
    /// Since the start of its hour.
    pub(super) millis: u32,
    pub(super) value: f64,
    pub(super) bounds: Option<(f64, f64)>,
    pub(super) effect: Effect,
}

impl Point {
    pub(super) fn summary(&self, hour: i64) -> Summary {
        Summary::of(Timestamp(hour + i64::from(self.millis)), self.value, self.bounds)
    }
}

pub(super) struct Hour {
    start: i64,
    /// The summary of its values that were deleted before `points` came.
    deleted: Option<Summary>,
    /// In order of time, with the withdrawals.
    points: Vec<Point>,
}

impl Hour {
    /// `points` are in the order of the log. The summary of a single value is as good as its point.
    pub(super) fn new(start: i64, mut deleted: Option<Summary>, mut points: Vec<Point>) -> Self {
        if let Some(only) = deleted.take_if(|summary| summary.count == 1) {
            let millis = (only.time.0 - start) as u32;
            points.insert(
                0,
                Point { millis, value: only.mean, bounds: only.bounds(), effect: Effect::AddsOnce },
            );
        }
        Self { start, deleted, points: settle(points) }
    }

    pub(super) fn with(mut self, later: &[Point]) -> Self {
        self.points.extend(later);
        Self::new(self.start, self.deleted, self.points)
    }

    pub(super) fn summary(&self) -> Option<Summary> {
        self.values().into_iter().reduce(Summary::merge)
    }

    /// In order of time. A summary stands in for the values that were deleted.
    pub(super) fn values(&self) -> Vec<Summary> {
        let Some(deleted) = self.deleted.filter(|deleted| !self.has_all_again(deleted)) else {
            return self.summaries(self.points.iter()).collect();
        };
        // A summary can't give up just some of its values, so their corrections wait until all have one.
        let is_added = |point: &&Point| !point.effect.is_correction() || self.is_after(point, &deleted);
        let mut values = Vec::from_iter(self.summaries(self.points.iter().filter(is_added)));
        values.insert(values.partition_point(|value| value.time < deleted.time), deleted);
        values
    }

    fn summaries<'a>(&self, points: impl Iterator<Item = &'a Point>) -> impl Iterator<Item = Summary> {
        points.filter(|point| !point.effect.is_withdrawal()).map(|point| point.summary(self.start))
    }

    fn is_after(&self, point: &Point, deleted: &Summary) -> bool {
        self.start + i64::from(point.millis) > deleted.time.0
    }

    /// Whether each of the `deleted` values has been corrected or sent again.
    fn has_all_again(&self, deleted: &Summary) -> bool {
        let within = &self.points[..self.points.partition_point(|point| !self.is_after(point, deleted))];
        let has_the_last = within.last().is_some_and(|last| last.summary(self.start).time == deleted.time);
        let replacing =
            within.iter().filter(|point| !matches!(point.effect, Effect::Adds | Effect::AddsOnce));
        let is_repeat = self.summaries(within.iter()).reduce(Summary::merge).is_some_and(|again| {
            again.count >= deleted.count && again.min <= deleted.min && again.max >= deleted.max
        });
        has_the_last && (is_repeat || replacing.count() >= deleted.count as usize)
    }
}

/// From the order of the log to that of time, without the points that were replaced and those that repeat another.
fn settle(mut points: Vec<Point>) -> Vec<Point> {
    points.sort_by_key(|point| point.millis);
    let mut settled = Vec::with_capacity(points.len());
    for moment in points.chunk_by(|one, next| one.millis == next.millis) {
        if let [only] = moment {
            settled.push(*only);
            continue;
        }
        let first = settled.len();
        let mut highest = 0;
        let mut values = HashSet::new();
        for point in moment {
            let revision = point.effect.revision();
            let is_reading = matches!(point.effect, Effect::Adds | Effect::AddsOnce);
            if revision < highest && !is_reading {
                continue;
            }
            if revision > highest || point.effect == Effect::Replaces {
                settled.truncate(first);
                values.clear();
                highest = revision;
            }
            let is_new = point.effect.is_withdrawal() || values.insert(point.value.to_bits());
            if is_new || point.effect == Effect::Adds {
                settled.push(*point);
            }
        }
    }
    settled
}
