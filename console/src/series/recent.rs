//! Recent values, in a fixed amount of memory that all series share.

use std::collections::BTreeMap;

use foldhash::HashMap;
use parking_lot::MappedMutexGuard;
use swale_events::{Effect, Name, Timestamp};
use swale_log::Series;

use super::point::Point;
use super::points::Points;
use super::source::{Query, Source, Unreadable};
use crate::eviction::cutoff;
use crate::head::Head;
use crate::key::Key;
use crate::settings::Settings;

/// Past it, the tenth that has been silent longest is forgotten.
const MAX_SERIES: usize = 50_000;
/// The least and the most points that a series may keep.
const MIN_SHARE: usize = 4;
const MAX_SHARE: usize = 50_000;

/// Results have a quarter of the memory to themselves, or a large fleet's readings would crowd them out.
pub(crate) struct Recent {
    readings: Pool,
    results: Pool,
}

/// One subject's recent series. The console's memory stays locked until this is dropped.
pub(crate) struct InMemory<'a> {
    pub(crate) recent: MappedMutexGuard<'a, Recent>,
    pub(crate) subject: Name,
}

impl Recent {
    pub(crate) fn new(&Settings { history, history_bytes, .. }: &Settings) -> Self {
        let quarter = history_bytes / size_of::<Point>() / 4;
        Self { readings: Pool::new(history, 3 * quarter), results: Pool::new(history, quarter) }
    }

    /// The time of the oldest point.
    pub(crate) fn earliest(&self) -> Option<Timestamp> {
        self.readings.earliest().into_iter().chain(self.results.earliest()).min()
    }

    /// The subject under which a resource's results from before its last edit are kept.
    pub(crate) fn former(resource: &str) -> Name {
        format!("{resource} former").into()
    }

    /// `point` is that of the event that `head` is of: a reading, a result or a notice.
    pub(crate) fn add(&mut self, subject: &Name, head: &Head, point: Point, present: Timestamp) {
        let Some(effect) = (if point.is_gap() { Some(Effect::Adds) } else { head.effect() }) else { return };
        let pool = if point.is_result { &mut self.results } else { &mut self.readings };
        pool.add(subject, head.key(), |points| points.add(point, effect, head.unit.as_ref(), present));
    }

    pub(crate) fn forget(&mut self, resource: &str) {
        self.results.take(resource);
        self.results.take(&Self::former(resource));
        for input in swale_events::ControllerInput::ALL {
            self.results.take(&input.subject(resource));
        }
    }

    /// Makes a resource's results its former ones.
    pub(crate) fn retire(&mut self, resource: &str) {
        if let Some(series) = self.results.take(resource) {
            self.results.take(&Self::former(resource));
            self.results.count += series.len();
            self.results.subjects.insert(Self::former(resource), series);
        }
    }
}

impl Source for InMemory<'_> {
    fn read(&self, query: &Query<'_>, each: &mut dyn FnMut(Series)) -> Result<usize, Unreadable> {
        let Recent { readings, results } = &*self.recent;
        let none = BTreeMap::new();
        let present = readings.subjects.get(&self.subject).or(results.subjects.get(&self.subject));
        let present = present.unwrap_or(&none);
        let former = results.subjects.get(&Recent::former(&self.subject)).unwrap_or(&none);
        let mut total = 0;
        for key in present.keys().chain(former.keys().filter(|key| !present.contains_key(*key))) {
            let Some(start) = (query.start_of)(key) else { continue };
            total += 1;
            if total > query.max_series {
                continue;
            }
            let in_steps = |points: &Points| points.in_steps(start, query.to, query.step);
            let mut series = present.get(key).map(in_steps).unwrap_or_default();
            if let Some(former) = former.get(key).map(in_steps) {
                series.fill_holes(former.summaries, &(start..query.to), query.step);
                series.unit = series.unit.or(former.unit);
                series.complete_from = series.complete_from.or(Some(query.to));
            }
            (series.group, series.node) = key.clone();
            each(series);
        }
        Ok(total)
    }
}

/// Series that share some memory equally.
struct Pool {
    /// By a quantity's name, or a resource's `Kind/name`.
    subjects: HashMap<Name, BTreeMap<Key, Points>>,
    /// How many milliseconds a series reaches back.
    span: i64,
    /// How many points all series may have together.
    room: usize,
    /// How many series there are.
    count: usize,
    /// Shares are worked out for this many series, so that all are cut to size only now and then.
    planned_count: usize,
}

impl Pool {
    fn new(span: i64, room: usize) -> Self {
        Self { subjects: HashMap::default(), span, room, count: 0, planned_count: 1 }
    }

    fn take(&mut self, subject: &str) -> Option<BTreeMap<Key, Points>> {
        self.subjects.remove(subject).inspect(|series| self.count -= series.len())
    }

    #[cfg(test)]
    fn of(&self, subject: &str) -> impl Iterator<Item = (&Key, &Points)> {
        self.subjects.get(subject).into_iter().flatten()
    }

    fn earliest(&self) -> Option<Timestamp> {
        self.subjects.values().flat_map(BTreeMap::values).map(Points::oldest).min()
    }

    fn add(&mut self, subject: &Name, key: Key, add: impl FnOnce(&mut Points)) {
        let share = self.share();
        let points = self.subjects.entry(subject.clone()).or_default().entry(key).or_insert_with(|| {
            self.count += 1;
            Points::new()
        });
        add(points);
        points.fit(self.span, share);
        if self.count > self.planned_count {
            self.make_room();
        }
    }

    fn share(&self) -> usize {
        (self.room / self.planned_count).clamp(MIN_SHARE, MAX_SHARE)
    }

    fn make_room(&mut self) {
        if self.count > MAX_SERIES {
            self.forget_longest_silent(MAX_SERIES / 10);
        }
        self.planned_count = (self.count + self.count / 8).min(MAX_SERIES);
        let share = self.share();
        for points in self.subjects.values_mut().flat_map(BTreeMap::values_mut) {
            points.fit(self.span, share);
            points.shrink_to(share);
        }
    }

    fn forget_longest_silent(&mut self, count: usize) {
        let cut = cutoff(self.subjects.values().flat_map(BTreeMap::values).map(Points::newest), count);
        let mut left = count;
        self.subjects.retain(|_, series| {
            left -= series.extract_if(.., |_, points| points.newest() <= cut).take(left).count();
            !series.is_empty()
        });
        self.count -= count;
    }
}

#[cfg(test)]
mod tests {
    use swale_events::{Bounds, Summary};

    use super::*;

    fn pool(points: usize) -> Pool {
        Pool::new(1 << 40, points)
    }

    fn add(pool: &mut Pool, node: usize, point: Point) {
        let key = (None, Some(node.to_string().into()));
        pool.add(&"t".into(), key, |points| points.add(point, Effect::Adds, None, Timestamp::now()));
    }

    /// Every point of each series.
    fn kept(pool: &Pool) -> impl Iterator<Item = Series> {
        pool.of("t").map(|(_, points)| points.in_steps(Timestamp(0), Timestamp::MAX, 1))
    }

    fn total(series: &Series) -> Summary {
        series.summaries.iter().copied().reduce(Summary::merge).unwrap()
    }

    fn minute(number: i64) -> Timestamp {
        Timestamp(number * 60_000)
    }

    #[test]
    fn readings_stay_within_their_memory_and_keep_their_count_mean_and_extremes() {
        let mut pool = pool(2_000);
        for second in 0..5_000 {
            // The times are a little out of order.
            let time = Timestamp((second as i64 ^ 3) * 1_000);
            for node in 0..=second / 100 {
                add(&mut pool, node, Point::reading(time, if second == 77 { 5_000.0 } else { 0.0 }));
                assert!(pool.of("t").map(|(_, points)| points.len()).sum::<usize>() <= 2_000);
            }
        }
        let series = kept(&pool).next().unwrap();
        assert!(series.summaries.is_sorted_by_key(|summary| summary.time));
        let total = total(&series);
        assert_eq!((total.count, total.max), (5_000, 5_000.0));
        assert!((total.mean * 5_000.0 - 5_000.0).abs() < 1e-6);
    }

    #[test]
    fn extremes_and_error_bounds_keep_every_digit() {
        let mut pool = pool(8);
        for number in 0..100 {
            add(&mut pool, 0, Point::reading(minute(number), 123_456_700.25 + number as f64));
        }
        let bounds = Bounds { lower: 101_325.123_456, upper: 1e300, confidence: 0.9 };
        add(&mut pool, 1, Point::result(minute(0), 101_325.654_321, Some(bounds)));
        let totals: Vec<_> = kept(&pool).map(|series| total(&series)).collect();
        assert_eq!((totals[0].min, totals[0].max), (123_456_700.25, 123_456_799.25));
        assert_eq!(totals[1], Summary::of(minute(0), 101_325.654_321, Some((101_325.123_456, 1e300))));
    }

    #[test]
    fn extremes_keep_their_own_times_however_coarse_a_series_grows() {
        assert_eq!(size_of::<Point>(), 56);
        let time = |day: i64| Timestamp(day * 86_400_000 + 123);
        for point_of in [Point::reading, |time, value| Point::result(time, value, None)] {
            let mut pool = pool(16);
            for day in 1..2_000 {
                let value = if day == 77 {
                    35.0
                } else if day == 1_234 {
                    3.0
                } else {
                    20.0
                };
                add(&mut pool, 0, point_of(time(day), value));
            }
            let all = total(&kept(&pool).next().unwrap());
            assert_eq!((all.first, all.max_at, all.min_at), (time(1), Some(time(77)), Some(time(1_234))));
        }
    }

    #[test]
    fn a_correction_replaces_a_result_or_a_gap_and_only_the_oldest_results_go() {
        let mut pool = pool(4);
        let result = |number, value| Point::result(minute(number), value, None);
        let gap = |number| Point::gap(minute(number));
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
            add(&mut pool, 0, point);
        }
        let series = kept(&pool).next().unwrap();
        let expected = [(1, 9.0), (2, 2.0), (3, 3.0)].map(|(at, value)| Summary::of(minute(at), value, None));
        assert_eq!(series.summaries, expected);
        assert_eq!(series.gaps, [minute(4)]);
    }

    #[test]
    fn older_results_grow_coarser_and_keep_their_count_and_extremes() {
        let mut pool = pool(400);
        for number in 0..10_000 {
            add(&mut pool, 0, Point::result(minute(number), if number == 77 { 35.0 } else { 20.0 }, None));
        }
        let series = kept(&pool).next().unwrap();
        assert!(series.summaries.len() <= 400 && series.summaries.is_sorted_by_key(|summary| summary.time));
        assert_eq!((total(&series).count, series.summaries[0].max), (10_000, 35.0));
        assert_eq!(series.complete_from, Some(minute(10_000 - 300)));
    }

    #[test]
    fn past_the_limit_the_series_that_were_silent_longest_go() {
        let mut pool = pool(1_000_000);
        for node in 0..=MAX_SERIES {
            add(&mut pool, node, Point::reading(Timestamp(node as i64), 0.0));
        }
        assert_eq!((pool.of("t").count(), pool.count), (45_001, 45_001));
        assert_eq!(pool.earliest(), Some(Timestamp(5_000)));
    }
}
