//! Increase, Integral, TimeMean, CircularMean, First and Last, and the calendar's `since`, `startsAt` and `closed`.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use jiff::civil::date;
use jiff::tz::TimeZone;
use serde_json::{Value, json};
use swale_events::{Reason, Timestamp};

use crate::harness::{Harness, T0, column, measurement, stage};
use crate::restart_fuzz::{Point, partitions, pick, run_with_restarts};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const STATISTICS: [&str; 7] = ["Increase", "Integral", "TimeMean", "CircularMean", "First", "Last", "Sum"];
/// Each with the day on which its clocks change. Santiago's change at midnight, and Lord Howe's by half an hour.
const CHANGES: [(&str, (i8, i8)); 5] = [
    ("Europe/Amsterdam", (3, 29)),
    ("Europe/Amsterdam", (10, 25)),
    ("America/Santiago", (9, 6)),
    ("America/Santiago", (4, 5)),
    ("Australia/Lord_Howe", (10, 4)),
];

/// A brute-force model. Its times are milliseconds after `T0`.
#[derive(Debug)]
struct Model {
    statistic: &'static str,
    hold: Option<i64>,
    doubles: bool,
    is_closed_at_end: bool,
    /// Every window of the grid, or none where the readings place them.
    windows: Vec<(i64, i64)>,
    is_per_reading: bool,
    /// Whether every reading is in time for its windows, or for their corrections.
    takes_all: bool,
    spec: String,
}

impl Model {
    /// Also gives the time at which the log starts.
    fn random(rng: &mut Rng) -> (Self, i64) {
        let (statistic, (zone_name, (month, day))) = (pick(rng, &STATISTICS), pick(rng, &CHANGES));
        let hold = ["Integral", "TimeMean"]
            .contains(&statistic)
            .then(|| pick(rng, &[10 * MINUTE, 2 * HOUR, 40 * HOUR]));
        let (zone, change) = (TimeZone::get(zone_name).unwrap(), date(2026, month, day));
        let (hour, minute) = pick(rng, &[(0, 0), (0, 0), (9, 0), (2, 30)]);
        let on = |days: i64| change + jiff::Span::new().days(days);
        let edge = |days| zone.to_timestamp(on(days).at(hour, minute, 0, 0)).unwrap().as_millisecond() - T0;
        let (start, days) =
            (edge(-3), format!("days: 1, timeZone: {zone_name}, startsAt: '{hour:02}:{minute:02}'"));
        let hopping = |size: i64, hop: i64| {
            let first = (T0 + start - DAY) / hop * hop - T0;
            let windows = (0..40 * DAY / hop).map(|nth| (first + nth * hop, first + nth * hop + size));
            (format!("size: {size}ms, hop: {hop}ms"), windows.collect())
        };
        let (shape, windows): (_, Vec<_>) = match rng.u8(..8) {
            0 => hopping(3 * HOUR, 3 * HOUR),
            1 => hopping(7 * HOUR, 3 * HOUR),
            2 | 3 => (days, (-5..40).map(|day| (edge(day), edge(day + 1))).collect()),
            4 => (
                format!("{days}, since: '{}'", on(-1)),
                (-1..40).map(|day| (edge(-1), edge(day + 1))).collect(),
            ),
            5 => {
                let season = |day| edge(if day < -1 { -366 } else { -1 });
                let since = on(-1).strftime("%m-%d");
                (
                    format!("{days}, since: '{since}'"),
                    (-5..40).map(|day| (season(day), edge(day + 1))).collect(),
                )
            }
            6 => ("size: 5h, sliding: true".into(), Vec::new()),
            _ => ("gap: 2h".into(), Vec::new()),
        };
        let is_per_reading = shape.contains("sliding") || rng.u8(..5) == 0;
        let is_closed_at_end = !windows.is_empty() && rng.bool();
        let (takes_all, doubles) = (!windows.is_empty() && !is_per_reading && rng.bool(), rng.bool());
        let fields = [
            hold.map(|hold| format!("hold: {hold}ms")),
            (statistic == "Integral").then(|| "per: 1h".into()),
            doubles.then(|| "of: value * 2".into()),
            is_per_reading.then(|| "emit: OnReading".into()),
        ];
        let spec = format!(
            "{{quantity: t, statistic: {statistic}, window: {{{shape}, grace: {}, lateness: {}, closed: {}}}, {}}}",
            pick(rng, &["5s", "1h"]),
            if takes_all { "48h" } else { "0s" },
            if is_closed_at_end { "End" } else { "Start" },
            Vec::from_iter(fields.into_iter().flatten()).join(", ")
        );
        (Self { statistic, hold, doubles, is_closed_at_end, windows, is_per_reading, takes_all, spec }, start)
    }

    /// The value and the milliseconds in force, from one node's readings. None if the window holds nothing.
    fn compute(&self, readings: &[&Point], (start, end): (i64, i64)) -> Option<(f64, i64)> {
        let scale = if self.doubles { 2.0 } else { 1.0 };
        let sorted =
            Vec::from_iter(BTreeMap::from_iter(readings.iter().map(|one| (one.time, one.value * scale))));
        if let Some(hold) = self.hold {
            let next = sorted.iter().skip(1).map(|(time, _)| *time).chain([i64::MAX]);
            let in_force = sorted.iter().zip(next).map(|((time, value), next)| {
                ((next.min(time + hold).min(end) - start.max(*time)).max(0), value)
            });
            let (length, area) = in_force
                .fold((0, 0.0), |all, (length, value)| (all.0 + length, all.1 + value * length as f64));
            return (length > 0)
                .then(|| (area / if self.statistic == "Integral" { HOUR } else { length } as f64, length));
        }
        let mut reference = sorted.first()?.1;
        let rise = |&(time, value): &(i64, f64)| {
            let rise = if value < reference { value } else { value - reference };
            reference = value;
            (time, if self.statistic == "Increase" { rise } else { value })
        };
        let is_within =
            |(time, _): &(i64, f64)| (start..end).contains(&(time - i64::from(self.is_closed_at_end)));
        let values: Vec<_> = sorted.iter().map(rise).filter(is_within).map(|(_, value)| value).collect();
        let sum = |of: fn(f64) -> f64| values.iter().map(|value| of(*value)).sum::<f64>();
        let value = match (self.statistic, values.first()?) {
            ("First", first) => *first,
            ("Last", _) => *values.last()?,
            ("CircularMean", _) => sum(|angle| angle.to_radians().sin())
                .atan2(sum(|angle| angle.to_radians().cos()))
                .to_degrees(),
            _ => sum(|value| value),
        };
        Some((value, 0))
    }

    #[track_caller]
    fn assert_value(&self, result: &Value, expected: f64, context: &str) {
        let (found, is_angle) = (result["value"].as_f64().unwrap(), self.statistic == "CircularMean");
        let error =
            if is_angle { (found - expected + 180.0).rem_euclid(360.0) - 180.0 } else { found - expected };
        assert!(
            error.abs() < 1e-6 && (!is_angle || (0.0..360.0).contains(&found)),
            "{context}: not {expected}\n{result}"
        );
    }
}

/// Two counters with resets, gaps of over a day, and readings that come up to 20 hours late. For an Increase they are
/// `plain`, and leave no doubt: counters.rs has those that do.
fn log(rng: &mut Rng, start: i64, is_plain: bool) -> Vec<Point> {
    let (mut time, pace) = (start, pick(rng, &[1, 15]));
    let mut counters = if is_plain { [50_000.0, 40_000.0] } else { [500.0, 40.0] };
    let point = |nth: i64| {
        time += if rng.u8(..50) == 0 { 30 * HOUR } else { pace * MINUTE * pick(rng, &[1, 1, 2, 4, 8]) };
        let node = usize::from(rng.u8(..4) == 0);
        counters[node] = match rng.u8(..12) {
            0 if is_plain && nth > 40 && counters[node] > 10_000.0 => f64::from(rng.u8(..4)),
            _ if is_plain => counters[node] + f64::from(rng.u8(4..9)),
            0 => f64::from(rng.u8(..30)),
            1 | 2 => (counters[node] - f64::from(rng.u8(..9))).max(0.0),
            _ => counters[node] + f64::from(rng.u8(..9)),
        };
        let delay = if rng.u8(..8) == 0 { pick(rng, &[3 * MINUTE, 50 * MINUTE, 20 * HOUR]) } else { 0 };
        // Each reading has a receive time of its own.
        Point {
            input: 0,
            node: ["a", "b"][node],
            value: counters[node],
            time,
            received: time + delay + 1 + nth,
        }
    };
    let mut points: Vec<_> = (0..150).map(point).collect();
    points.sort_by_key(|point| point.received);
    points
}

#[test]
fn each_statistic_agrees_with_brute_force_through_gaps_disorder_resets_and_summer_time() {
    let mut seen = BTreeSet::new();
    for seed in 0..500 {
        let rng = &mut Rng::with_seed(seed);
        let (model, start) = Model::random(rng);
        let (mut points, context) =
            (log(rng, start, model.statistic == "Increase"), format!("seed {seed}, {}", model.spec));
        let end = points[points.len() - 1].received;
        let harness =
            run_with_restarts(&stage("WindowedStatistic/a", &model.spec), &partitions(&points, 1), rng);
        let time = |event: &Value| event.as_i64().unwrap() - T0;
        for letter in harness.dead_letters().iter().filter(|letter| letter["reason"] != "NotFinite") {
            assert!(!model.takes_all && letter["reason"] == "Late", "{context}: {letter}");
            points.retain(|point| point.received != time(&letter["receivedAt"]));
            seen.insert("Late");
        }

        let mut last = BTreeMap::new();
        for result in harness.results() {
            let (now, mut window) = (
                time(&result["receivedAt"]),
                (time(&result["window"]["start"]), time(&result["window"]["end"])),
            );
            assert!(model.windows.is_empty() || model.windows.contains(&window), "{context}: {result}");
            last.insert((result["nodeId"].as_str().unwrap().to_owned(), window), result.clone());
            let has_come = |point: &&Point| {
                point.node == result["nodeId"] && point.received < now + i64::from(model.is_per_reading)
            };
            let readings: Vec<_> = points.iter().filter(has_come).collect();
            if model.hold.is_some() && model.spec.contains("sliding") {
                window = (window.0 - 1, window.1 - 1);
            } else if model.hold.is_some() && model.is_per_reading {
                window.1 = window.1.min(readings.iter().map(|point| point.time).max().unwrap());
            }
            let Some((value, in_force)) = model.compute(&readings, window) else {
                assert!(model.is_per_reading && model.hold.is_some(), "{context}: {result}");
                continue;
            };
            model.assert_value(&result, value, &context);
            let coverage = model.hold.map(|_| in_force as f64 / (window.1 - window.0) as f64);
            assert_eq!(result["coverage"].as_f64(), coverage, "{context}: {result}");
            seen.extend(
                [model.statistic].into_iter().chain((result["revision"] != 0).then_some("a correction")),
            );
        }

        // Where nothing is late, each window that holds anything has been corrected to the value of the whole log.
        for (node, window) in
            ["a", "b"].into_iter().flat_map(|node| model.windows.iter().map(move |window| (node, *window)))
        {
            let readings: Vec<_> = points.iter().filter(|point| point.node == node).collect();
            let newest = readings.iter().max_by_key(|point| point.time).unwrap();
            let reach = newest.time + (end - newest.received).min(model.hold.map_or(0, |hold| hold - 1));
            let begins = model
                .windows
                .iter()
                .map(|other| other.1)
                .filter(|other| *other < window.1)
                .max()
                .unwrap_or(0);
            let is_reached =
                window.0.max(if model.spec.contains("since") { begins } else { i64::MIN }) < reach;
            if let Some((value, _)) =
                model.compute(&readings, window).filter(|_| model.takes_all && is_reached)
            {
                match last.get(&(node.to_owned(), window)) {
                    Some(result) => model.assert_value(result, value, &context),
                    None => assert!(
                        !harness.dead_letters().is_empty(),
                        "{context}: none for {node} in {window:?}"
                    ),
                }
            }
        }
    }
    assert_eq!(seen, STATISTICS.into_iter().chain(["Late", "a correction"]).collect());
}

/// Feeds values at minutes after `T0`, and ends the recording there.
fn run(spec: &str, values: &[(i64, f64)]) -> Harness {
    let mut harness = Harness::new(&stage("WindowedStatistic/a", &format!("{{quantity: t, {spec}}}")));
    let mut now = 0;
    for (minute, value) in values {
        now = now.max(minute * MINUTE);
        harness.feed(&measurement("h", "a", *value, minute * MINUTE, now));
    }
    harness.task.end_at(Timestamp(T0 + now));
    harness.advance_watermark(Timestamp::MAX);
    harness
}

#[test]
fn a_reading_may_be_sixteen_places_out_of_order_whatever_the_grace() {
    for count in 17..80 {
        let values: Vec<_> =
            (0..count).map(|nth| (2 * nth, 0.0)).chain([(2 * (count - 16) + 1, 60.0)]).collect();
        let harness = run("statistic: Integral, hold: 1h, per: 1h, window: {days: 1}", &values);
        assert_eq!(column(&harness.everything(), "value"), json!([1.0]), "{count}");
    }
}

#[test]
fn a_held_value_closes_windows_in_silence_until_it_lapses() {
    let spec = "{quantity: t, statistic: TimeMean, hold: 150m, minimumCoverage: 0.6, window: {size: 1h}}";
    let mut harness = Harness::new(&stage("WindowedStatistic/a", spec));
    harness.feed(&measurement("h", "a", 7.0, 0, 0));
    harness.advance_watermark(Timestamp(T0 + DAY));
    let events = harness.everything();
    assert_eq!(column(&events, "value"), json!([7.0, 7.0, null]));
    assert_eq!(column(&events, "coverage"), json!([1.0, 1.0, 0.5]));
    assert_eq!(events[2]["reason"], "CoverageNotMet");
    assert_eq!(harness.rejected(), [(Reason::CoverageNotMet, 1)]);
}

#[test]
fn a_result_has_no_unit_where_the_sources_would_be_wrong() {
    let named = |fields: &str| {
        let result = run(&format!("{fields}, window: {{size: 1h}}"), &[(0, 1.0)]).results().remove(0);
        json!([result["name"], result["unit"]])
    };
    assert_eq!(named("statistic: TimeMean, hold: 1h"), json!(["t", "celsius"]));
    assert_eq!(named("statistic: Integral, hold: 1h"), json!(["t", null]));
    assert_eq!(named("statistic: Sum, of: value > 0"), json!(["t", null]));
    assert_eq!(named("statistic: Integral, hold: 1h, name: heat, unit: K s"), json!(["heat", "K s"]));
}

#[test]
fn what_has_no_value_is_a_dead_letter_and_not_a_number() {
    for (fields, values) in [
        ("statistic: CircularMean", [10.0, 190.0]),
        ("statistic: Sum, of: ln(value)", [-1.0, 0.0]),
        ("statistic: Sum, of: sqrt(value) > 1", [-1.0, -4.0]),
    ] {
        let events =
            run(&format!("{fields}, window: {{size: 1h}}"), &[(0, values[0]), (1, values[1])]).everything();
        assert!(!events.is_empty() && events.iter().all(|event| event["reason"] == "NotFinite"), "{fields}");
    }
}

#[test]
fn a_circular_mean_of_radians_is_in_degrees() {
    let spec = "{quantity: t, statistic: CircularMean, window: {size: 1h}}";
    let (mut harness, mut reading) =
        (Harness::new(&stage("WindowedStatistic/a", spec)), measurement("h", "a", 0.0, 0, 0));
    (reading["unit"], reading["value"]) = (json!("radians"), json!(std::f64::consts::PI));
    harness.feed(&reading);
    harness.advance_watermark(Timestamp::MAX);
    let result = harness.results().remove(0);
    assert_eq!(json!([result["value"], result["unit"]]), json!([180.0, "degrees"]));
}

#[test]
fn readings_before_since_are_counted_and_give_a_counter_its_start() {
    let harness = run(
        "statistic: Increase, window: {days: 1, since: '2026-06-02'}",
        &[(0, 100.0), (60, 110.0), (1_440, 113.0)],
    );
    assert_eq!(column(&harness.everything(), "value"), json!([3.0]));
    assert_eq!(harness.rejected(), [(Reason::BeforeSince, 2)]);
}

#[test]
fn a_seasons_state_is_no_larger_than_an_hours() {
    for fields in ["Integral, hold: 1h", "Increase", "CircularMean", "Last", "Mean"] {
        let largest = |window: &str| {
            let spec = format!("{{quantity: t, statistic: {fields}, window: {window}}}");
            let mut harness = Harness::new(&stage("WindowedStatistic/a", &spec));
            let sizes = (0..60 * 48).map(|nth| {
                harness.feed(&measurement("h", "a", nth as f64, nth * 30 * MINUTE, nth * 30 * MINUTE));
                harness.save();
                harness.output.clear();
                harness.store.values().map(Vec::len).sum::<usize>()
            });
            sizes.max().unwrap()
        };
        let (season, hour) = (largest("{days: 1, since: '2026-03-15'}"), largest("{size: 1h}"));
        assert!(season <= hour + 60, "{fields}: {season} bytes against {hour}");
    }
}
