//! Seasonal Hybrid ESD, as a stream: each run tests a key's history, and reports only on what has come since the last.

mod esd;
mod screen;
mod season;

use std::ops::Range;

use serde::{Deserialize, Serialize};
use swale_crds::anomaly_detector::Seasonal;
use swale_crds::rule::Rule;
use swale_events::{Alert, AlertState, Measurement, Reason, Timestamp};

use super::alerts::{Alerts, Episode, PAST_AFTER, Seen, rounded};
use crate::Event;
use crate::key::Key;
use crate::output::{Outbox, Port};
use crate::readings;
use crate::state::{Obsolete, Stored, Table, Tag};
use crate::task::{Arrival, Context, Incoming, Logic, Timer, Timers, reschedule};

/// With this many readings unjudged, a run comes early.
const MAX_UNJUDGED: usize = 50_000;
const TWO_WEEKS: i64 = 14 * 86_400_000;

pub(crate) struct SeasonalEsd {
    parameters: Seasonal,
    alerts: Alerts,
    keys: Table<Key, Runs>,
    /// By place in time, with the timestamp: the unjudged readings, and of the others each interval's last.
    series: Table<(Key, Timestamp), (f64, Timestamp)>,
    /// Of the method without a period, before an edit.
    obsolete: [Obsolete; 2],
}

#[derive(Default, Serialize, Deserialize)]
struct Runs {
    /// For its name and unit.
    latest: Seen,
    episodes: u64,
    judged_through: Option<Timestamp>,
    unjudged: usize,
    /// When the next run is, by the key's clock and in receive time.
    next: Option<Timestamp>,
    due: Option<Timestamp>,
}

fn span(key: &Key, times: Range<Timestamp>) -> Range<(Key, Timestamp)> {
    (key.clone(), times.start)..(key.clone(), times.end)
}

impl SeasonalEsd {
    pub(crate) fn new(rule: &Rule, parameters: Seasonal) -> Self {
        let (keys, series) = (Table::new(Tag::Runs), Table::new(Tag::Series));
        Self {
            parameters,
            alerts: Alerts::new(rule),
            keys,
            series,
            obsolete: [Tag::Presents, Tag::Pasts].map(Obsolete::new),
        }
    }

    fn slot(&self, place: Timestamp) -> i64 {
        place.0.div_euclid(self.parameters.interval.millis())
    }

    fn run(&mut self, key: &Key, runs: &mut Runs, out: &mut Outbox<'_>) {
        let all = span(key, Timestamp::MIN..Timestamp::MAX);
        let Some(newest) = self.series.range(all.clone()).next_back().map(|((_, place), _)| *place) else {
            return;
        };
        let (interval, history) = (self.parameters.interval.millis(), self.parameters.history.millis());
        let start = Timestamp((self.slot(newest) + 1 - history / interval) * interval);
        self.series.remove_range(span(key, Timestamp::MIN..start));
        let points: Vec<_> = self
            .series
            .range(all)
            .map(|((_, place), (value, timestamp))| (*place, *value, *timestamp))
            .collect();

        let places: Vec<_> = points
            .iter()
            .map(|(place, value, _)| ((self.slot(*place) - self.slot(points[0].0)) as usize, *value))
            .collect();
        let first_new = points.partition_point(|(place, ..)| Some(*place) <= runs.judged_through);
        for (at, expected, score) in self.anomalies(&places, first_new).unwrap_or_default() {
            let (_, value, timestamp) = points[at];
            if at >= first_new && (value - expected).abs() >= self.parameters.minimum_deviation {
                let (seen, episode) = (
                    Seen { value, timestamp, ..runs.latest.clone() },
                    Episode::new(key, timestamp, &mut runs.episodes, out),
                );
                let words = format!("{}, where about {} is usual", seen.describe(), rounded(expected));
                let alert = self.alerts.alert(key, (AlertState::Occurred, &episode), &seen, &words, out);
                let past = out.now - timestamp > PAST_AFTER + self.parameters.every.millis();
                let alert = Alert { expected: Some(expected), score: Some(score), past, ..alert };
                out.emit(Port::Main, key.group.as_deref(), Event::from_alert(alert));
            }
        }
        for (point, _) in points.iter().zip(places.windows(2)).filter(|(_, pair)| pair[0].0 == pair[1].0) {
            self.series.remove(&(key.clone(), point.0));
        }
        (runs.judged_through, runs.unjudged, runs.next) = (Some(newest), 0, None);
    }

    /// Of readings by their interval: each anomaly's place among them, in order, with its expected value and score.
    /// Nothing if none from `first_new` on can be one.
    fn anomalies(&self, readings: &[(usize, f64)], first_new: usize) -> Option<Vec<(usize, f64, f64)>> {
        let Seasonal { interval, period, history, max_anomalies, alpha, direction, .. } = self.parameters;
        let in_intervals = |millis: i64| (millis / interval.millis()) as usize;
        let (period, mut grid) = (in_intervals(period.millis()), vec![None; readings.last()?.0 + 1]);
        readings.iter().for_each(|(slot, value)| grid[*slot] = Some(*value));
        // With only two readings at each place in the period, nothing says which of them is the odd one.
        let is_enough = grid.len() >= (3 * period).min(in_intervals(history.millis()))
            && grid.iter().flatten().count() * 2 > 3 * period;
        let noise = readings.iter().map(|(_, value)| value.abs() * 1e-9).fold(f64::MIN_POSITIVE, f64::max);
        let most = ((readings.len() as f64 * max_anomalies) as usize).max(1);
        let test = esd::Test { most, alpha, direction, measure: esd::robust, noise };
        let (levels, filled) =
            is_enough.then(|| season::prepare(&grid, period, in_intervals(TWO_WEEKS).max(2 * period)))??;
        let unlevelled =
            Vec::from_iter(readings.iter().map(|(slot, value)| (slot % period, value - levels[*slot])));
        let could_alert = screen::could_alert(
            (&filled, period),
            (&unlevelled, first_new),
            &test,
            self.parameters.minimum_deviation,
        );
        let season = could_alert.then(|| season::by_stl(&filled, period))??;
        let expected =
            Vec::from_iter(levels.iter().zip(season.iter().cycle()).map(|(level, season)| level + season));
        let residuals: Vec<_> = readings.iter().map(|(slot, value)| value - expected[*slot]).collect();
        // A series' median is not quite the middle of its season, least of all when that ends part way.
        let mut sorted = residuals.clone();
        sorted.sort_unstable_by(f64::total_cmp);
        let offset = esd::median(&sorted);
        let mut outliers = test.outliers(&residuals);
        outliers.retain(|outlier| outlier.statistic.is_finite());
        outliers.sort_by_key(|outlier| outlier.place);
        Some(
            outliers
                .iter()
                .map(|outlier| {
                    (outlier.place, expected[readings[outlier.place].0] + offset, outlier.statistic)
                })
                .collect(),
        )
    }
}

impl Logic for SeasonalEsd {
    type Input = Measurement;
    const QUOTES_INPUT: bool = false;

    fn select<'a>(
        &self,
        _: usize,
        reading: &'a Measurement,
        _: Timestamp,
    ) -> Result<Option<Arrival>, &'a str> {
        Ok(readings::select(&self.alerts.selection, reading))
    }

    fn receive(&mut self, reading: &Measurement, _: Incoming<'_>, context: &mut Context<'_>) {
        let (key, place) = (self.alerts.key(reading), readings::place(reading));
        let (clock, out) = (context.observe(&key, place), &mut context.out);
        let mut runs = self.keys.remove(&key).unwrap_or_default();
        if runs.next.is_some_and(|next| next <= clock.at(out.now)) || runs.unjudged >= MAX_UNJUDGED {
            self.run(&key, &mut runs, out);
        }
        if Some(place) <= runs.judged_through || self.series.contains_key(&(key.clone(), place)) {
            out.discard_reading(Reason::Late, reading);
        } else {
            self.series.insert(&(key.clone(), place), (reading.value, reading.timestamp));
            let every = self.parameters.every.millis();
            runs.next.get_or_insert(Timestamp((clock.at(out.now).0.div_euclid(every) + 1) * every));
            (runs.latest, runs.unjudged) = (Seen::of(reading), runs.unjudged + 1);
        }
        let due = runs.next.map(|next| clock.reaches(next));
        reschedule(context.timers, &key, std::mem::replace(&mut runs.due, due), due);
        self.keys.insert(&key, runs);
    }

    fn wake(&mut self, Timer { key, .. }: &Timer, context: &mut Context<'_>) {
        let Some(mut runs) = self.keys.remove(key) else { return };
        self.run(key, &mut runs, &mut context.out);
        self.keys.insert(key, Runs { due: None, ..runs });
    }

    fn forget(&mut self, key: &Key, timers: &mut Timers) {
        reschedule(timers, key, self.keys.remove(key).and_then(|runs| runs.due), None);
        self.series.remove_range(span(key, Timestamp::MIN..Timestamp::MAX));
    }

    fn rewind(&mut self, context: &mut Context<'_>) {
        let now = context.out.now;
        for key in self.keys.keys() {
            self.series.remove_range(span(key, now + 1..Timestamp::MAX));
        }
        self.keys.edit_all(|runs| {
            for time in [&mut runs.judged_through, &mut runs.next, &mut runs.due] {
                *time = Some(now).min(*time);
            }
        });
    }

    fn state(&mut self) -> Vec<&mut dyn Stored> {
        let [presents, pasts] = &mut self.obsolete;
        vec![&mut self.keys, &mut self.series, presents, pasts]
    }

    fn resume(&mut self, timers: &mut Timers) {
        self.keys.iter().for_each(|(key, runs)| reschedule(timers, key, None, runs.due));
    }
}
