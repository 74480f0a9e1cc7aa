//! Recent values, in a fixed amount of memory that all series share.
//!
//! Past its share, a series of readings grows coarser. The newer results of a series must stay exact, since they may be
//! corrected, so only its older ones do.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use swale_events::{Bounds, Name, Timestamp};

use crate::eviction::cutoff;
use crate::head::Key;
use crate::settings::Settings;

/// Past it, the hundredth that has been silent longest is forgotten.
const MAX_SERIES: usize = 50_000;
const MIN_POINTS: usize = 4;
const MAX_POINTS: usize = 50_000;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Point {
    /// Of the last value in it.
    pub(crate) time: Timestamp,
    /// Their mean.
    pub(crate) value: f64,
    /// The least and the greatest of readings; a result's error bounds, or NaN.
    pub(crate) low: f32,
    pub(crate) high: f32,
    /// 0 for a window that missed its quorum.
    pub(crate) count: u32,
    pub(crate) is_result: bool,
}

impl Point {
    pub(crate) fn reading(time: Timestamp, value: f64) -> Self {
        Self { time, value, low: value as f32, high: value as f32, count: 1, is_result: false }
    }

    pub(crate) fn result(time: Timestamp, value: f64, bounds: Option<Bounds>) -> Self {
        let (low, high) =
            bounds.map_or((f32::NAN, f32::NAN), |bounds| (bounds.lower as f32, bounds.upper as f32));
        Self { time, value, low, high, count: 1, is_result: true }
    }

    pub(crate) fn gap(time: Timestamp) -> Self {
        Self { count: 0, ..Self::result(time, 0.0, None) }
    }

    fn absorb(&mut self, other: &Self) {
        self.value = mean((self.value, self.count), (other.value, other.count));
        self.count = self.count.saturating_add(other.count);
        (self.time, self.low, self.high) =
            (self.time.max(other.time), self.low.min(other.low), self.high.max(other.high));
    }
}

/// Of two means, each with its count.
pub(crate) fn mean((one, count): (f64, u32), (other, others): (f64, u32)) -> f64 {
    let share = f64::from(others) / (f64::from(count) + f64::from(others));
    one * (1.0 - share) + other * share
}

pub(crate) struct Series {
    pub(crate) unit: Option<Name>,
    /// In order of time, and never empty.
    pub(crate) points: VecDeque<Point>,
    /// Each point has the values of so many milliseconds, counted from the epoch.
    width: i64,
    /// The results before `points`, summed up as readings are.
    older: Option<Box<Self>>,
}

impl Series {
    fn new() -> Self {
        Self { unit: None, points: VecDeque::new(), width: 1, older: None }
    }

    /// Hands `each` the points from `from` up to `to`, in order.
    pub(crate) fn visit(&self, from: Timestamp, to: Timestamp, each: &mut impl FnMut(&Point)) {
        for points in self.older.iter().map(|older| &older.points).chain([&self.points]) {
            let [first, end] = [from, to].map(|time| points.partition_point(|point| point.time < time));
            points.range(first..end.max(first)).for_each(&mut *each);
        }
    }

    fn oldest(&self) -> Timestamp {
        self.older.as_ref().map_or(self.points[0].time, |older| older.oldest())
    }

    fn add(&mut self, point: Point) {
        if self.older.as_ref().is_some_and(|older| point.time <= older.newest()) && !self.points.is_empty() {
            return;
        }
        let slot = |point: &Point| point.time.0.div_euclid(self.width);
        let at = match self.points.back().map(slot) {
            Some(last) if last <= slot(&point) => self.points.len() - usize::from(last == slot(&point)),
            _ => self.points.partition_point(|other| slot(other) < slot(&point)),
        };
        match self.points.get_mut(at).filter(|other| slot(other) == slot(&point)) {
            None => {
                // Doubling would leave up to half the memory unused.
                if self.points.len() == self.points.capacity() {
                    self.points.reserve_exact(self.points.len() / 8 + 2);
                }
                self.points.insert(at, point);
            }
            // The notice and the correction come by different topics, in either order.
            Some(_) if point.count == 0 => {}
            Some(earlier) if point.is_result => *earlier = point,
            Some(others) => others.absorb(&point),
        }
    }

    fn fit(&mut self, span: i64, most: usize) {
        let (start, for_older) = (self.newest() - span, if most < 4 * MIN_POINTS { 0 } else { most / 4 });
        while self.points.pop_front_if(|first| first.time < start).is_some() {}
        while self.points.len() > most - for_older
            && let Some(oldest) = self.points.pop_front_if(|first| first.is_result)
        {
            if oldest.count > 0 {
                let older = self.older.get_or_insert_with(|| Box::new(Self::new()));
                older.add(Point::reading(oldest.time, oldest.value));
            }
        }
        let (first, newest) = (self.points[0].time, self.newest());
        self.older.take_if(|older| for_older == 0 || !(start..first).contains(&older.newest()));
        self.older.iter_mut().for_each(|older| older.fit(span - (newest - older.newest()), for_older));
        while self.points.len() > most {
            self.width = (2 * self.width).max(1_000);
            for _ in 0..self.points.len() {
                let Some(point) = self.points.pop_front() else { break };
                match self.points.back_mut() {
                    Some(last)
                        if last.time < point.time
                            && last.time.0.div_euclid(self.width) == point.time.0.div_euclid(self.width) =>
                    {
                        last.absorb(&point);
                    }
                    _ => self.points.push_back(point),
                }
            }
        }
    }

    fn newest(&self) -> Timestamp {
        self.points[self.points.len() - 1].time
    }
}

/// Results have a quarter of the memory to themselves, or a large fleet's readings would crowd them out.
pub(crate) struct History {
    readings: Pool,
    results: Pool,
}

impl History {
    pub(crate) fn new(&Settings { history, history_bytes, .. }: &Settings) -> Self {
        let quarter = history_bytes / size_of::<Point>() / 4;
        Self { readings: Pool::new(history, 3 * quarter), results: Pool::new(history, quarter) }
    }

    pub(crate) fn of(&self, subject: &str) -> impl Iterator<Item = (&Key, &Series)> {
        self.readings.of(subject).chain(self.results.of(subject))
    }

    /// The time of the oldest point.
    pub(crate) fn earliest(&self) -> Option<Timestamp> {
        self.readings.earliest().into_iter().chain(self.results.earliest()).min()
    }

    pub(crate) fn add(
        &mut self,
        subject: &Name,
        key: Key,
        unit: Option<&Name>,
        point: Point,
        present: Timestamp,
    ) {
        let pool = if point.is_result { &mut self.results } else { &mut self.readings };
        pool.add(subject, key, unit, point, present);
    }

    pub(crate) fn forget(&mut self, resource: &str) {
        self.results.count -= self.results.subjects.remove(resource).map_or(0, |all| all.len());
    }
}

struct Pool {
    /// By a quantity's name, or a resource's `Kind/name`.
    subjects: HashMap<Name, BTreeMap<Key, Series>>,
    span: i64,
    room: usize,
    count: usize,
    /// Each series' share is for this many, so that all are cut to size only now and then.
    planned_count: usize,
}

impl Pool {
    fn new(span: i64, room: usize) -> Self {
        Self { subjects: HashMap::default(), span, room, count: 0, planned_count: 1 }
    }

    fn of(&self, subject: &str) -> impl Iterator<Item = (&Key, &Series)> {
        self.subjects.get(subject).into_iter().flatten()
    }

    fn earliest(&self) -> Option<Timestamp> {
        self.subjects.values().flat_map(BTreeMap::values).map(Series::oldest).min()
    }

    fn add(&mut self, subject: &Name, key: Key, unit: Option<&Name>, point: Point, present: Timestamp) {
        let share = self.share();
        let series = self.subjects.entry(subject.clone()).or_default().entry(key).or_insert_with(|| {
            self.count += 1;
            Series::new()
        });
        if point.count > 0 {
            series.unit = unit.cloned();
        }
        while series.points.pop_back_if(|last| last.time.is_far_ahead_of(present)).is_some() {}
        series.add(point);
        series.fit(self.span, share);
        if self.count > self.planned_count {
            self.make_room();
        }
    }

    fn share(&self) -> usize {
        (self.room / self.planned_count).clamp(MIN_POINTS, MAX_POINTS)
    }

    fn make_room(&mut self) {
        if self.count > MAX_SERIES {
            let all = self.subjects.values().flat_map(BTreeMap::values);
            let cut = cutoff(all.map(Series::newest), MAX_SERIES / 100);
            let mut excess = MAX_SERIES / 100;
            self.count -= excess;
            self.subjects.retain(|_, all| {
                excess -= all.extract_if(.., |_, series| series.newest() <= cut).take(excess).count();
                !all.is_empty()
            });
        }
        self.planned_count = (self.count + self.count / 8).min(MAX_SERIES);
        let share = self.share();
        for series in self.subjects.values_mut().flat_map(BTreeMap::values_mut) {
            series.fit(self.span, share);
            series.points.shrink_to(share);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn history(points: usize) -> Pool {
        Pool::new(1 << 40, points)
    }

    fn add(history: &mut Pool, node: usize, point: Point) {
        history.add(&"t".into(), (None, Some(node.to_string().into())), None, point, Timestamp::now());
    }

    #[test]
    fn readings_stay_within_their_memory_and_keep_their_count_mean_and_extremes() {
        let mut history = history(2_000);
        for (second, node) in
            (0..5_000).flat_map(|second| (0..1 + second / 100).map(move |node| (second, node)))
        {
            // Not quite in order.
            let time = Timestamp((second as i64 ^ 3) * 1_000);
            add(&mut history, node, Point::reading(time, if second == 77 { 5_000.0 } else { 0.0 }));
            assert!(history.of("t").map(|(_, series)| series.points.len()).sum::<usize>() <= 2_000);
        }
        let points = &history.of("t").next().unwrap().1.points;
        assert!(points.iter().is_sorted_by_key(|point| point.time));
        assert_eq!(points.iter().map(|point| point.count).sum::<u32>(), 5_000);
        assert!(
            (points.iter().map(|point| point.value * f64::from(point.count)).sum::<f64>() - 5_000.0).abs()
                < 1e-6
        );
        assert_eq!(points.iter().map(|point| point.high).fold(0.0, f32::max), 5_000.0);
    }

    #[test]
    fn a_correction_replaces_a_result_or_a_gap_and_only_the_oldest_results_go() {
        let mut history = history(4);
        let result = |minute: i64, value| Point::result(Timestamp(minute * 60_000), value, None);
        let gap = |minute: i64| Point::gap(Timestamp(minute * 60_000));
        for point in [
            result(0, 1.0),
            result(1, 1.0),
            gap(2),
            result(3, 3.0),
            gap(3),
            gap(4),
            result(1, 9.0),
            result(2, 2.0),
        ] {
            add(&mut history, 0, point);
        }
        let kept: Vec<_> =
            history.of("t").next().unwrap().1.points.iter().map(|point| (point.value, point.count)).collect();
        assert_eq!(kept, [(9.0, 1), (2.0, 1), (3.0, 1), (0.0, 0)]);
    }

    #[test]
    fn older_results_grow_coarser_and_keep_their_count_and_extremes() {
        let (mut history, mut points) = (history(400), Vec::new());
        for minute in 0..10_000 {
            let value = if minute == 77 { 35.0 } else { 20.0 };
            add(&mut history, 0, Point::result(Timestamp(minute * 60_000), value, None));
        }
        history
            .of("t")
            .next()
            .unwrap()
            .1
            .visit(Timestamp(0), Timestamp::MAX, &mut |point| points.push(*point));
        assert!(points.len() <= 400 && points.is_sorted_by_key(|point| point.time));
        assert_eq!((points.iter().map(|point| point.count).sum::<u32>(), points[0].high), (10_000, 35.0));
        assert_eq!(points.iter().filter(|point| point.is_result).count(), 300);
    }

    #[test]
    fn past_the_limit_the_series_that_were_silent_longest_go() {
        let mut history = history(1_000_000);
        (0..MAX_SERIES + 1)
            .for_each(|node| add(&mut history, node, Point::reading(Timestamp(node as i64), 0.0)));
        assert_eq!((history.of("t").count(), history.count), (49_501, 49_501));
        assert_eq!(history.earliest(), Some(Timestamp(500)));
    }
}
