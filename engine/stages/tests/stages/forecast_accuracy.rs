//! How good a Forecast is, on made-up weather and on real series.

use std::collections::BTreeMap;
use std::f64::consts::TAU;

use fastrand::Rng;
use serde_json::Value;
use swale_events::Timestamp;

use crate::harness::{self, Harness, T0, measurement};
use crate::whole_site::{HOUR, MINUTE, SECOND};

pub(crate) const DAY: i64 = 24 * HOUR;

/// Values by their milliseconds after [`T0`].
pub(crate) type Series = BTreeMap<i64, f64>;

/// A daily cycle whose height differs from day to day, a level that wanders, and a sensor's noise.
pub(crate) fn weather(days: i64, interval: i64) -> Series {
    let mut rng = Rng::with_seed(1);
    let mut noise = move || (0..3).map(|_| rng.f64()).sum::<f64>() * 2.0 - 3.0;
    let (mut level, mut height, share) = (0.0, 0.0, interval as f64 / DAY as f64);
    let reading = |nth: i64| {
        level += 2.0 * share.sqrt() * noise() - level * share / 3.0;
        height += 1.5 * share.sqrt() * noise() - height * share;
        let cycle = (5.0 + height) * (TAU * nth as f64 * share).sin();
        (nth * interval, 10.0 + level + cycle + 0.1 * noise())
    };
    (0..days * DAY / interval).map(reading).collect()
}

pub(crate) fn forecaster(more: &str) -> Harness {
    Harness::new(&harness::stage("Forecast/a", &format!("{{quantity: t, {more}}}")))
}

pub(crate) fn feed<'a>(harness: &mut Harness, series: impl IntoIterator<Item = (&'a i64, &'a f64)>) {
    for (time, value) in series {
        harness.feed(&measurement("h", "a", *value, *time, *time));
    }
}

fn forecasts(more: &str, series: &Series) -> Vec<Value> {
    let mut harness = forecaster(more);
    feed(&mut harness, series);
    harness.results()
}

/// A forecast, with the value from which it was made and the one that came.
struct Outcome {
    before: f64,
    value: f64,
    lower: f64,
    upper: f64,
    truth: f64,
}

fn outcomes(results: &[Value], series: &Series) -> Vec<Outcome> {
    let outcome = |result: &Value| {
        let at = |field: &str| series.get(&(result[field].as_i64().unwrap() - T0)).copied();
        let [lower, upper] = ["lower", "upper"].map(|side| result["bounds"][side].as_f64().unwrap());
        let value = result["value"].as_f64().unwrap();
        Some(Outcome { before: at("timestamp")?, value, lower, upper, truth: at("forecastFor")? })
    };
    results.iter().filter_map(outcome).collect()
}

/// The mean error over that of "no change", and the share of the true values that are within the bounds.
pub(crate) fn score(results: &[Value], series: &Series) -> (f64, f64) {
    let all = outcomes(results, series);
    let sum = |of: fn(&Outcome) -> f64| all.iter().map(of).sum::<f64>();
    let error = sum(|one| (one.value - one.truth).abs()) / sum(|one| (one.before - one.truth).abs());
    (error, sum(|one| (one.lower..=one.upper).contains(&one.truth).into()) / all.len() as f64)
}

#[track_caller]
fn assert_good(results: &[Value], series: &Series, confidence: f64) {
    let (error, coverage) = score(results, series);
    assert!(error < 0.6 && (coverage - confidence).abs() < 0.03, "{error}, {coverage}");
}

#[test]
fn it_beats_no_change_and_its_bounds_hold_as_often_as_they_claim() {
    for (ahead, confidence, interval, days) in
        [("2h", 0.8, HOUR, 90), ("2h", 0.95, 15 * MINUTE, 45), ("6h", 0.5, HOUR, 180), ("3h", 0.99, HOUR, 90)]
    {
        let series = weather(days, interval);
        assert_good(
            &forecasts(&format!("ahead: {ahead}, confidence: {confidence}"), &series),
            &series,
            confidence,
        );
    }
}

#[test]
fn readings_every_ten_seconds_give_a_forecast_every_five_minutes() {
    let series = weather(5, 10 * SECOND);
    let results = forecasts("ahead: 2h", &series);
    let times = Vec::from_iter(results.iter().map(|result| result["timestamp"].as_i64().unwrap()));
    assert!(times.len() > 500 && times.windows(2).all(|pair| pair[1] - pair[0] == 5 * MINUTE));
    assert!(score(&results, &series).0 < 0.6);
}

#[test]
fn it_learns_through_uneven_intervals_and_gaps_of_days() {
    let (whole, mut rng) = (weather(80, 5 * MINUTE), Rng::with_seed(2));
    let mut series = whole.clone();
    series.retain(|time, _| rng.f64() < 0.2 && time / DAY % 16 < 12);
    assert_good(&forecasts("ahead: 2h", &series), &whole, 0.8);
}

#[test]
fn units_and_scales_make_no_difference() {
    let series = weather(20, HOUR);
    let plain = score(&forecasts("ahead: 2h", &series), &series);
    for (factor, offset) in [(1.8, 32.0), (1e-9, 0.0), (100.0, 101_325.0), (-1e20, 0.0)] {
        let scaled = Series::from_iter(series.iter().map(|(time, value)| (*time, value * factor + offset)));
        let found = score(&forecasts("ahead: 2h", &scaled), &scaled);
        assert!((found.0 - plain.0).abs() < 1e-3 && (found.1 - plain.1).abs() < 0.01, "{found:?}, {plain:?}");
    }
}

#[test]
fn a_spike_gives_no_forecast_and_spoils_no_other() {
    let clean = weather(45, 15 * MINUTE);
    let mut series = clean.clone();
    for (nth, value) in series.values_mut().enumerate().skip(50).step_by(97) {
        *value = [-127.0, 9_999.0, 1e300][nth % 3];
    }
    let results = forecasts("ahead: 2h", &series);
    assert!(results.iter().all(|result| (-15.0..35.0).contains(&result["value"].as_f64().unwrap())));
    assert_good(&results, &clean, 0.8);
}

#[test]
fn it_follows_a_lasting_leap_and_a_sensor_that_was_stuck_for_months() {
    let mut series = weather(200, HOUR);
    series.range_mut(20 * DAY..).for_each(|(_, value)| *value += 500.0);
    series.range_mut(40 * DAY..140 * DAY).for_each(|(_, value)| *value = 510.0);
    let results = forecasts("ahead: 2h", &series);
    let first = results.iter().find(|result| result["value"].as_f64() > Some(400.0)).unwrap();
    assert_eq!(first["timestamp"], T0 + 20 * DAY + HOUR);
    assert_good(&results[results.len() - 55 * 24..], &series, 0.8);
}

#[test]
fn what_cannot_be_foreseen_gets_no_forecast() {
    let (mut rng, mut level) = (Rng::with_seed(3), 0.0);
    let mut walk = weather(60, HOUR);
    for value in walk.values_mut() {
        level += rng.f64() - 0.5;
        *value = level;
    }
    let constant = Series::from_iter(walk.keys().map(|time| (*time, 4.0)));
    for series in [walk, constant] {
        assert_eq!(forecasts("ahead: 2h", &series).len(), 0);
    }
}

fn read_series(file: &str) -> Series {
    let text = std::fs::read_to_string(file).expect(file);
    let row = |line: &str| {
        let (time, value) = line.split_once(',').unwrap();
        (time.parse::<Timestamp>().unwrap().0 - T0, value.parse().unwrap())
    };
    text.lines().skip(1).map(row).collect()
}

/// Prints how well three rules warn of a value beyond `limit` two hours later, at the moments when it isn't yet.
/// `side` is 1 for values above it, and -1 for those below.
fn compare_warnings(all: &[Outcome], limit: f64, side: f64) -> [(f64, f64); 3] {
    let beyond = |value: f64| side * (value - limit);
    let inside = Vec::from_iter(all.iter().filter(|one| beyond(one.before) <= 0.0));
    let recall_and_precision = |warns: &dyn Fn(&Outcome) -> bool| {
        let count = |test: &dyn Fn(&Outcome) -> bool| inside.iter().filter(|one| test(one)).count() as f64;
        let right = count(&|one| warns(one) && beyond(one.truth) > 0.0);
        (right / count(&|one| beyond(one.truth) > 0.0), right / count(warns))
    };
    let bare = recall_and_precision(&|one| beyond(one.value) > 0.0);
    let possibly = recall_and_precision(&|one| beyond(one.lower).max(beyond(one.upper)) > 0.0);
    let by_margin = |margin: f64| (margin, recall_and_precision(&|one| beyond(one.before) + margin > 0.0));
    let mut margins = (1..).map(|tenths| by_margin(f64::from(tenths) / 10.0));
    let (margin, fixed) = margins.find(|(_, (recall, _))| *recall >= possibly.0).unwrap();
    println!(
        "  limit {limit}: the value {bare:.2?}, Possibly {possibly:.2?}, a margin of {margin} {fixed:.2?}"
    );
    [bare, possibly, fixed]
}

/// Prints the figures of docs/how-it-works/forecasts.md. `SWALE_SERIES` may list further files of temperatures, with commas between.
#[test]
#[ignore = "needs ../shared/data: tests/run unit"]
fn on_real_data_it_has_at_most_six_tenths_of_the_error_of_no_change_and_warns_better_than_a_margin() {
    let measure = |name: &str, series: &Series| {
        let results = forecasts("ahead: 2h", series);
        let (error, coverage) = score(&results, series);
        let share = results.len() as f64 / series.len() as f64;
        let start = results[0]["timestamp"].as_i64().unwrap() - T0 - series.keys().next().unwrap();
        let days = start as f64 / DAY as f64;
        println!(
            "{name}: error {error:.3}, coverage {coverage:.3}, for {share:.3} of the readings, after {days:.1} days"
        );
        (results, share)
    };
    for (name, limit, side) in [("soil-air", 2.0, -1.0), ("greenhouse-air", 26.0, 1.0)] {
        let whole =
            read_series(&format!("{}/../../../shared/data/series/{name}.csv", env!("CARGO_MANIFEST_DIR")));
        let mut hourly = whole.clone();
        hourly.retain(|time, _| time % HOUR == 0);
        for series in [whole, hourly] {
            let (results, share) = measure(name, &series);
            assert!(share > 0.9);
            assert_good(&results, &series, 0.8);
            let [bare, possibly, fixed] = compare_warnings(&outcomes(&results, &series), limit, side);
            assert!(possibly.0 > bare.0 && possibly.1 > fixed.1);
        }
    }
    for file in std::env::var("SWALE_SERIES").iter().flat_map(|files| files.split(',')) {
        let series = read_series(file);
        let all = outcomes(&measure(file, &series).0, &series);
        if all.iter().any(|one| one.truth < 0.0) {
            compare_warnings(&all, 0.0, -1.0);
        }
    }
}
