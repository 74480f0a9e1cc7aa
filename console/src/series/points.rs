//! One series in memory, within a share of it.
//!
//! Past its share, a series of readings grows coarser. The newer results of a series must stay exact, since they may be
//! corrected, so only its older ones do. A point that sums up several values can't give up just one of them, so each
//! correction takes the place of one average value. It is exact again once all have been corrected.

use std::collections::VecDeque;

use swale_events::{Effect, Name, Timestamp};
use swale_log::Series;

use super::point::Point;
use super::source::step_of;

/// A series whose share is smaller keeps no older results.
const MIN_SHARE_FOR_OLDER: usize = 16;

/// The corrections so far of a point that sums up several values.
struct Mending {
    /// The point without as many values as have been corrected.
    rest: Point,
    corrected: Point,
}

pub(super) struct Points {
    unit: Option<Name>,
    /// In order of time. It is never empty once a point has been added.
    points: VecDeque<Point>,
    /// Each point has the values of so many milliseconds, counted from the epoch.
    width: i64,
    /// The results before `points`, summed up as readings are.
    older: Option<Box<Self>>,
    /// Of the last such point that got a correction, until it has as many as values.
    mending: Option<Box<Mending>>,
    /// The time of the latest point that was left with only some of its values corrected.
    estimated_until: Option<Timestamp>,
}

impl Points {
    pub(super) fn new() -> Self {
        Self {
            unit: None,
            points: VecDeque::new(),
            width: 1,
            older: None,
            mending: None,
            estimated_until: None,
        }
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
        let estimated_until =
            self.estimated_until.max(self.mending.as_ref().map(|mending| mending.rest.time));
        let complete_from = self.points.front().map(|point| point.time).max(estimated_until);
        let mut series = Series { unit: self.unit.clone(), complete_from, ..Series::default() };
        let older = self.older.iter().flat_map(|older| older.between(from, to));
        for point in older.chain(self.between(from, to)) {
            let shares_step = |other: Timestamp| step_of(other, step) == step_of(point.time, step);
            if point.is_gap() {
                if point.is_result && !series.gaps.last().is_some_and(|gap| shares_step(*gap)) {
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
    pub(super) fn add(&mut self, mut point: Point, effect: Effect, unit: Option<&Name>, present: Timestamp) {
        point.revision = effect.revision().try_into().unwrap_or(u16::MAX);
        if effect.is_withdrawal() {
            point.count = 0;
        }
        if !point.is_gap() {
            self.unit = unit.cloned();
        }
        while self.points.pop_back_if(|last| last.time.is_far_ahead_of(present)).is_some() {}
        match self.older.as_mut().filter(|older| point.time <= older.newest() && !self.points.is_empty()) {
            Some(older) if effect.is_correction() => older.insert(point.as_reading(), effect),
            Some(_) => {}
            None => self.insert(point, effect),
        }
    }

    fn insert(&mut self, point: Point, effect: Effect) {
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
            Some(known) if width == 1 || known.count <= 1 && known.time == point.time => {
                known.settle(point, effect)
            }
            Some(_) if effect.is_correction() => self.mend(index, point),
            Some(known) if effect == Effect::AddsOnce && known.has(&point) => {}
            Some(known) => {
                known.absorb(&point);
                if self.mending.as_ref().is_some_and(|mending| slot_of(&mending.rest) == slot) {
                    self.stop_mending();
                }
            }
        }
    }

    /// Has a `correction` take the place of one of the values that the point at `index` sums up.
    fn mend(&mut self, index: usize, correction: Point) {
        let known = self.points[index];
        if correction.time > known.time || known.is_gap() {
            return self.points[index].absorb(&correction);
        }
        // Corrections come in order of time, so an earlier one begins another round.
        let goes_on =
            |mending: &Mending| mending.rest.time == known.time && mending.corrected.time < correction.time;
        if !self.mending.as_deref().is_some_and(goes_on) {
            self.stop_mending();
        }
        let nothing = correction.emptied();
        let mending =
            self.mending.get_or_insert_with(|| Box::new(Mending { rest: known, corrected: nothing }));
        mending.rest.count -= 1;
        mending.corrected.absorb(&correction);
        self.points[index] = mending.rest;
        self.points[index].absorb(&mending.corrected);
        self.mending.take_if(|mending| mending.rest.is_gap());
    }

    fn stop_mending(&mut self) {
        self.estimated_until = self.estimated_until.max(self.mending.take().map(|mending| mending.rest.time));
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
                older.insert(oldest.as_reading(), Effect::Adds);
            }
        }
    }

    /// Doubles the width, and merges the points that then share a slot. Each goes from the front to the back.
    fn coarsen(&mut self) {
        self.stop_mending();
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
