//! One series in memory, within a share of it.
//!
//! Past its share, a series of readings grows coarser. The newer results of a series must stay exact, since they may be
//! corrected, so only its older ones do.

use std::collections::VecDeque;

use swale_events::{Bounds, Name, Summary, Timestamp};
use swale_log::Series;

use super::source::step_of;

/// A series whose share is smaller keeps no older results.
const MIN_SHARE_FOR_OLDER: usize = 16;

/// A [`Summary`] or a gap, packed into 40 bytes instead of 64, so that more fit in memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Point {
    pub(crate) time: Timestamp,
    mean: f64,
    /// Of readings, the least and the greatest. Of a result, which is one value, its error bounds or NaN.
    range: (f64, f64),
    /// 0 for a gap, which is a window that missed its quorum.
    count: u32,
    pub(crate) is_result: bool,
}

impl Point {
    pub(crate) fn reading(time: Timestamp, value: f64) -> Self {
        Self { time, mean: value, range: (value, value), count: 1, is_result: false }
    }

    pub(crate) fn result(time: Timestamp, value: f64, bounds: Option<Bounds>) -> Self {
        let range = bounds.map_or((f64::NAN, f64::NAN), |bounds| (bounds.lower, bounds.upper));
        Self { time, mean: value, range, count: 1, is_result: true }
    }

    pub(crate) fn gap(time: Timestamp) -> Self {
        Self { count: 0, ..Self::result(time, 0.0, None) }
    }

    fn is_gap(&self) -> bool {
        self.count == 0
    }

    fn summary(&self) -> Summary {
        let &Self { time, mean, range, count, is_result } = self;
        let (min, max) = range;
        if is_result {
            Summary::of(time, mean, (!min.is_nan()).then_some(range))
        } else {
            Summary { time, count, mean, min, max, lower: None, upper: None }
        }
    }

    /// Both points are of readings.
    fn absorb(&mut self, other: &Self) {
        let Summary { time, count, mean, min, max, .. } = self.summary().merge(other.summary());
        *self = Self { time, mean, range: (min, max), count, is_result: false };
    }
}

pub(super) struct Points {
    unit: Option<Name>,
    /// In order of time. It is never empty once a point has been added.
    points: VecDeque<Point>,
    /// Each point has the values of so many milliseconds, counted from the epoch.
    width: i64,
    /// The results before `points`, summed up as readings are.
    older: Option<Box<Self>>,
}

impl Points {
    pub(super) fn new() -> Self {
        Self { unit: None, points: VecDeque::new(), width: 1, older: None }
    }

    #[cfg(test)]
    pub(super) fn len(&self) -> usize {
        self.points.len()
    }

    pub(super) fn oldest(&self) -> Timestamp {
        self.older.as_ref().map_or(self.points[0].time, |older| older.oldest())
    }

    pub(super) fn newest(&self) -> Timestamp {
        self.points[self.points.len() - 1].time
    }

    /// Its values from `from` up to `to`, in steps of so many milliseconds. The series has no key yet.
    pub(super) fn in_steps(&self, from: Timestamp, to: Timestamp, step: i64) -> Series {
        let complete_from = self.points.front().map(|point| point.time);
        let mut series = Series { unit: self.unit.clone(), complete_from, ..Series::default() };
        let older = self.older.iter().flat_map(|older| older.between(from, to));
        for point in older.chain(self.between(from, to)) {
            let shares_step = |other: Timestamp| step_of(other, step) == step_of(point.time, step);
            if point.is_gap() {
                if !series.gaps.last().is_some_and(|gap| shares_step(*gap)) {
                    series.gaps.push(point.time);
                }
                continue;
            }
            match series.summaries.last_mut() {
                Some(last) if shares_step(last.time) => *last = last.merge(point.summary()),
                _ => series.summaries.push(point.summary()),
            }
        }
        series
    }

    fn between(&self, from: Timestamp, to: Timestamp) -> impl Iterator<Item = &Point> {
        let first = self.points.partition_point(|point| point.time < from);
        let end = self.points.partition_point(|point| point.time < to);
        self.points.range(first..end.max(first))
    }

    /// Points that are dated far ahead of `present` came from a wrong clock, and give way.
    pub(super) fn add(&mut self, point: Point, unit: Option<&Name>, present: Timestamp) {
        if !point.is_gap() {
            self.unit = unit.cloned();
        }
        while self.points.pop_back_if(|last| last.time.is_far_ahead_of(present)).is_some() {}
        let is_summed_up = self.older.as_ref().is_some_and(|older| point.time <= older.newest());
        if !is_summed_up || self.points.is_empty() {
            self.insert(point);
        }
    }

    fn insert(&mut self, point: Point) {
        let width = self.width;
        let slot_of = |point: &Point| step_of(point.time, width);
        let slot = slot_of(&point);
        // Most points belong at the end, which needs no search.
        let index = match self.points.back().map(slot_of) {
            Some(last) if last < slot => self.points.len(),
            Some(last) if last == slot => self.points.len() - 1,
            _ => self.points.partition_point(|other| slot_of(other) < slot),
        };
        match self.points.get_mut(index).filter(|other| slot_of(other) == slot) {
            None => {
                // Doubling would leave up to half the memory unused.
                if self.points.len() == self.points.capacity() {
                    self.points.reserve_exact(self.points.len() / 8 + 2);
                }
                self.points.insert(index, point);
            }
            // A window's notice and its correction come by different topics, so the gap may come second.
            Some(_) if point.is_gap() => {}
            Some(corrected) if point.is_result => *corrected = point,
            Some(readings) => readings.absorb(&point),
        }
    }

    /// Cuts the series to the last `span` milliseconds, and to `share` points.
    pub(super) fn fit(&mut self, span: i64, share: usize) {
        let start = self.newest() - span;
        while self.points.pop_front_if(|first| first.time < start).is_some() {}

        let older_share = if share < MIN_SHARE_FOR_OLDER { 0 } else { share / 4 };
        self.keep_exact_results(share - older_share);
        let before_points = start..self.points[0].time;
        self.older.take_if(|older| older_share == 0 || !before_points.contains(&older.newest()));
        let newest = self.newest();
        if let Some(older) = &mut self.older {
            older.fit(span - (newest - older.newest()), older_share);
        }

        while self.points.len() > share {
            self.coarsen();
        }
    }

    /// Gives back the memory of points beyond `share`.
    pub(super) fn shrink_to(&mut self, share: usize) {
        self.points.shrink_to(share);
    }

    /// Moves all but the newest `count` results to `older`.
    fn keep_exact_results(&mut self, count: usize) {
        while self.points.len() > count
            && let Some(oldest) = self.points.pop_front_if(|first| first.is_result)
        {
            if !oldest.is_gap() {
                let older = self.older.get_or_insert_with(|| Box::new(Self::new()));
                older.insert(Point::reading(oldest.time, oldest.mean));
            }
        }
    }

    /// Doubles the width, and merges the points that then share a slot. Each goes from the front to the back.
    fn coarsen(&mut self) {
        self.width = (2 * self.width).max(1_000);
        for _ in 0..self.points.len() {
            let Some(point) = self.points.pop_front() else { break };
            let slot = step_of(point.time, self.width);
            match self.points.back_mut() {
                // A later point at the back is one that hasn't had its turn.
                Some(last) if last.time < point.time && step_of(last.time, self.width) == slot => {
                    last.absorb(&point);
                }
                _ => self.points.push_back(point),
            }
        }
    }
}
