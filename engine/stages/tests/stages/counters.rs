//! Increase, on counters that glitch, reset, wrap and are set back.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};
use swale_crds::Stage;
use swale_events::{Reason, Timestamp};

use crate::harness::{Harness, T0, column, measurement, pipeline, stage};
use crate::restart_fuzz::{Point, partitions, pick, run_with_restarts};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
/// After `T0`, in UTC.
const MIDNIGHT: i64 = 16 * HOUR;
/// Of the table that the first release lacked.
const LEDGER_TAG: u8 = 50;
const DAILY: &str = "window: {days: 1}";

fn increase(fields: &str) -> Stage {
    stage("WindowedStatistic/a", &format!("{{quantity: t, statistic: Increase, {fields}}}"))
}

/// A recording of `values`, one each `pace` from midnight on, with a restart after each.
fn run(stage: &Stage, pace: i64, values: &[f64]) -> Harness {
    let mut harness = Harness::new(stage);
    let mut time = MIDNIGHT - pace;
    for value in values {
        time += pace;
        harness.feed(&measurement("h", "a", *value, time, time));
        harness.restart();
    }
    harness.task.end_at(Timestamp(T0 + time));
    harness.advance_watermark(Timestamp::MAX);
    harness
}

fn values(harness: &Harness) -> Vec<f64> {
    let rounded = |result: &Value| (result["value"].as_f64().unwrap() * 1e6).round() / 1e6;
    harness.results().iter().map(rounded).collect()
}

fn glitches(harness: &Harness) -> u64 {
    harness.rejected().iter().filter(|(reason, _)| *reason == Reason::Glitch).map(|(_, count)| count).sum()
}

/// Numbers with spaces between them. `0*3` stands for three zeros, and `5+2*3` for 5, 7 and 9.
fn series(text: &str) -> Vec<f64> {
    let run = |word: &str| {
        let (first, count) = word.split_once('*').unwrap_or((word, "1"));
        let (first, step) = first.split_once('+').unwrap_or((first, "0"));
        let (first, step): (f64, f64) = (first.parse().unwrap(), step.parse().unwrap());
        (0..count.parse().unwrap()).map(move |nth: u32| first + step * f64::from(nth))
    };
    text.split_whitespace().flat_map(run).collect()
}

/// Each case is a series, its true total and its number of glitches. That must hold wherever windows' edges lie.
#[track_caller]
fn assert_totals(cases: &[(&str, f64, u64)]) {
    let mut wrong = Vec::new();
    for (text, total, count) in cases {
        for window in ["days: 1", "size: 7m", "size: 3m", "size: 1m", "gap: 5m"] {
            let harness = run(&increase(&format!("window: {{{window}}}")), MINUTE, &series(text));
            let found = (values(&harness).iter().sum::<f64>(), glitches(&harness));
            if (found.0 - total).abs() > 1e-5 || found.1 != *count {
                wrong.push(format!("{text} in {window}: {found:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_counter_that_returns_to_its_course_adds_only_the_true_rise() {
    assert_totals(&[
        ("640 641 0 643 644", 4.0, 1),
        ("640+1*5 0*15 660 661", 21.0, 15),
        ("640+1*5 0*200 845 846", 206.0, 200),
        ("640+1*5 3*4 649 650", 10.0, 4),
        ("640+1*5 -1 -1 647", 7.0, 2),
        ("640+1*5 700 646 647", 7.0, 1),
        ("640+1*5 65535*15 660 661", 21.0, 15),
        ("640+1*5 65535*50 695 696", 56.0, 50),
        ("640+1*5 0 65535 12 648 649", 9.0, 3),
        ("640+1*5 4741+1*10 655 656", 16.0, 10),
        ("640+1*5 345+1*10 655 656", 16.0, 10),
        ("640+1*5 0+1*10 655 656", 16.0, 10),
        ("640*40 0*3 640*40 641", 1.0, 3),
        ("640*9 700 0*15 641 642", 2.0, 16),
        ("640+1*5 648 649 65535 651", 11.0, 1),
        ("1+1*4 0 6 7", 6.0, 1),
    ]);
}

#[test]
fn a_glitch_in_the_first_or_last_readings_adds_nothing() {
    assert_totals(&[
        ("0 640 641 642", 2.0, 1),
        ("0*15 640+1*30", 29.0, 15),
        ("0 640*30 641", 1.0, 1),
        ("640 0 642 643", 3.0, 1),
        ("640 700 642 643", 3.0, 1),
        ("65535 640+1*5", 4.0, 0),
        ("640+1*5 700", 4.0, 1),
        ("640+1*5 65535*3", 4.0, 3),
        ("640+1*5 0*3", 4.0, 0),
    ]);
}

#[test]
fn resets_wraps_set_backs_and_real_leaps_keep_every_rise() {
    assert_totals(&[
        ("640+2*4 1 3 5", 11.0, 0),
        ("640+2*4 0*30 2 4", 10.0, 0),
        ("65510+10*3 4 14", 40.0, 0),
        ("99996+1*4 0 1", 5.0, 0),
        ("640+2*4 600+2*40", 84.0, 0),
        ("640+2*4 300 302", 8.0, 0),
        ("640+2*4 641+2*5", 14.0, 0),
        ("640+2*4 0 0 600+2*5", 14.0, 2),
        ("640+2*4 900 902 904", 264.0, 0),
        ("640+2*4 700+50*9", 460.0, 0),
        ("640*9 641*9 700*30", 60.0, 0),
    ]);
}

#[test]
fn a_leap_in_the_last_readings_counts_if_it_is_modest_or_the_counter_rises_in_bursts() {
    assert_totals(&[
        ("100+1*20 135", 35.0, 0),
        ("1000+0.2*18 1011 1018.5", 18.5, 0),
        ("5000+1*6 5005*20 5125", 125.0, 0),
        ("5000+1*6 5005*20 5125*2", 125.0, 0),
        ("0*50 0.2*20 0.4 25", 25.0, 0),
        ("5000+1*6 5005*20 5400", 5.0, 1),
        ("100+1*20 135 121", 21.0, 1),
    ]);
}

#[test]
fn a_set_back_soon_after_the_start_is_no_glitch_when_the_counter_passes_its_first_value() {
    assert_totals(&[("5000+2*4 4990+2*12", 28.0, 0)]);
}

#[test]
fn a_daily_totals_first_reset_is_no_dropout_though_the_next_reading_passes_yesterdays() {
    assert_eq!(values(&run(&increase(DAILY), 6 * HOUR, &series("0 1 2 3 0 4 5 6"))), [3.0, 6.0]);
}

#[test]
fn a_level_that_jitters_does_not_add_up() {
    let jitter = "100.2 100 100.1 ".repeat(100);
    let harness = run(&increase(DAILY), MINUTE, &series(&format!("99.8+0.1*4 {jitter} 100.3")));
    assert!((0.5..0.75).contains(&values(&harness)[0]), "{:?}", values(&harness));
}

#[test]
fn a_total_that_starts_again_each_midnight_gives_each_days_own() {
    let days = [
        ("0*5 0.2 0.4*18", 0.4),
        ("0 0.6*23", 0.6),
        ("0*24", 0.0),
        ("0*24", 0.0),
        ("0*21 9*3", 9.0),
        ("0*2 9*10 0 9*11", 9.0),
        ("0.2+0.2*24", 4.8),
        ("0*3 31*21", 31.0),
        ("0*23 0.2", 0.2),
        ("0 0.2*23", 0.2),
    ];
    let readings = series(&days.map(|(text, _)| text).join(" "));
    let totals = days.map(|(_, total)| total);
    let harness = run(&increase(DAILY), HOUR, &readings);
    assert_eq!((values(&harness), glitches(&harness)), (totals.to_vec(), 1));
    // The gauge's midnight is not the window's, and shows only in the reset of an earlier day.
    for window in ["size: 1h", "days: 1, timeZone: Asia/Tokyo"] {
        let shifted = [series("0*10 0.2*19 0*24"), readings.clone()].concat();
        let found: f64 =
            values(&run(&increase(&format!("window: {{{window}}}")), HOUR, &shifted)).iter().sum();
        assert!((found - 0.2 - totals.iter().sum::<f64>()).abs() < 1e-6, "{window}: {found}");
    }
}

#[test]
fn a_dropout_across_midnight_is_no_daily_reset() {
    assert_eq!(values(&run(&increase(DAILY), HOUR, &series("640+1*22 0*5 667+1*21"))), [21.0, 26.0]);
    assert_eq!(values(&run(&increase(DAILY), HOUR, &series("0+1*24 0 25+1*23"))), [23.0, 24.0]);
}

/// How long after its end each window gave its result.
fn delays(harness: &Harness) -> Vec<i64> {
    let delay =
        |result: &Value| result["receivedAt"].as_i64().unwrap() - result["timestamp"].as_i64().unwrap();
    harness.results().iter().map(delay).collect()
}

#[test]
fn only_a_window_that_ends_in_doubt_waits_and_only_until_the_verdict() {
    let stage = increase("window: {size: 2m}");
    for ordinary in ["640 641 645 645 646 652", "0 1 2 3", "640+1*3 0*9"] {
        assert!(
            delays(&run(&stage, MINUTE, &series(ordinary))).iter().all(|delay| *delay == 5_000),
            "{ordinary}"
        );
    }
    let harness = run(&stage, MINUTE, &series("640+1*3 700 700 645 646 900"));
    assert_eq!(values(&harness), [1.0, 1.0, 3.0, 1.0]);
    // The last waits for three readings that never come.
    assert_eq!(delays(&harness), [5_000, MINUTE, 5_000, 2 * MINUTE]);
    assert_eq!(values(&run(&stage, MINUTE, &series("640+1*3 700+1*4"))), [1.0, 59.0, 2.0, 1.0]);
}

#[test]
fn an_increase_that_another_window_sums_never_waits_and_adds_a_leap_to_its_next_window() {
    let stages = pipeline(&[
        ("WindowedStatistic/a", "{quantity: t, statistic: Increase, window: {size: 2m}}"),
        (
            "WindowedStatistic/b",
            "{from: WindowedStatistic/a, statistic: Sum, groupBy: All, window: {size: 2m}}",
        ),
    ]);
    let harness = run(&stages[2], 50_000, &series("640+1*4 700+1*4"));
    assert_eq!((values(&harness), delays(&harness)), (vec![2.0, 1.0, 60.0], vec![5_000; 3]));
    assert!(harness.results()[0]["parameters"].get("isAwaited").is_none());
    // Each of these windows closes before its one reading has a sequel.
    for (text, total) in
        [("640+1*4 700+50*5", 260.0), ("0+1000*6", 5_000.0), ("0 640+1*5", 4.0), ("640+1*4 900 645", 5.0)]
    {
        assert_eq!(values(&run(&stages[2], 2 * MINUTE, &series(text))).iter().sum::<f64>(), total, "{text}");
    }
}

#[test]
fn a_value_so_far_leaves_out_a_leap_until_the_counter_goes_on_from_it() {
    let so_far = |fields, text| values(&run(&increase(fields), MINUTE, &series(text)));
    let (daily, sliding) = ("window: {days: 1}, emit: OnReading", "window: {size: 2m, sliding: true}");
    assert_eq!(so_far(daily, "640 641 0 643 700 645"), [0.0, 1.0, 1.0, 3.0, 3.0, 5.0]);
    assert_eq!(so_far(daily, "640 641 700+1*4"), [0.0, 1.0, 1.0, 1.0, 1.0, 63.0]);
    assert_eq!(so_far(sliding, "640 641 0 643 700 645"), [0.0, 1.0, 1.0, 2.0, 2.0, 2.0]);
    assert_eq!(so_far(sliding, "640 641 700+1*6"), [0.0, 1.0, 1.0, 0.0, 0.0, 62.0, 2.0, 2.0]);
}

#[test]
fn a_late_reading_that_shows_up_a_glitch_corrects_its_window() {
    let mut harness = Harness::new(&increase("window: {size: 2m, lateness: 1h}"));
    for (minute, value, received) in
        [(0, 640, 0), (1, 641, 1), (2, 642, 2), (3, 647, 3), (5, 648, 5), (4, 644, 7)]
    {
        harness.feed(&measurement("h", "a", value.into(), minute * MINUTE, received * MINUTE));
    }
    harness.advance_watermark(Timestamp::MAX);
    let settled: BTreeMap<_, _> = harness
        .results()
        .iter()
        .map(|result| (result["timestamp"].as_i64(), result["value"].as_f64().unwrap()))
        .collect();
    assert_eq!(settled.values().sum::<f64>(), 8.0);
}

/// In the fixture a leap awaits its verdict, after a reset and a window that closed on a guess.
#[test]
fn a_counters_state_of_format_1_opens() {
    let (stage, readings) = (increase("window: {size: 10m}"), series("640+1*9 652 1+1*38 500 500 41 42"));
    let mut unbroken = Harness::new(&stage);
    let feed = |harness: &mut Harness, minutes: std::ops::Range<usize>| {
        for minute in minutes {
            let time = minute as i64 * MINUTE;
            harness.feed(&measurement("h", "a", readings[minute], time, time));
        }
    };
    feed(&mut unbroken, 0..50);
    unbroken.advance_watermark(Timestamp(T0 + 50 * MINUTE));
    unbroken.save();
    let (stored, state) = crate::state::stored("counter", &stage, &unbroken.store);
    let mut restored = Harness::restored(&stored, 1, state);
    feed(&mut restored, 50..52);
    restored.advance_watermark(Timestamp::MAX);
    assert_eq!((column(&restored.results(), "value"), glitches(&restored)), (json!([8.0, 4.0]), 2));
}

/// The first release kept a counter's latest readings, and of the earlier ones only the last.
#[test]
fn a_counter_goes_on_from_the_state_of_the_first_release() {
    let stage = increase("window: {size: 8s, sliding: true}");
    let (stored, state) = crate::state::stored("increase", &stage, &Default::default());
    // The node's last readings there are 10, 9 and 8, at the seconds 24, 26 and 28.
    let mut restored = Harness::restored(&stored, 1, state);
    for (second, value) in [(40, 12.0), (42, 13.0), (44, 14.0), (46, 15.0), (48, 16.0)] {
        restored.feed(&measurement("h", "a", value, second * 1_000, second * 1_000));
    }
    assert_eq!(values(&restored), [2.0, 3.0, 4.0, 5.0, 4.0]);

    let mut daily = Harness::new(&increase(DAILY));
    for (minute, value) in (0..).zip(series("640+1*70 0 711+1*30")) {
        daily.feed(&measurement("h", "a", value, minute * MINUTE, minute * MINUTE));
        if minute == 69 {
            daily.save();
            daily.store.retain(|key, _| key[0] != LEDGER_TAG);
            daily = Harness::restored(&daily.stage, 1, daily.store);
        }
    }
    daily.advance_watermark(Timestamp::MAX);
    assert_eq!(values(&daily), [100.0]);
}

/// A meter, and what each of its readings truly adds.
struct Meter {
    time: i64,
    pace: i64,
    level: f64,
    /// Its steps are up to four times this.
    unit: f64,
    /// In how many of ten readings it stands still.
    stillness: u8,
    readings: Vec<Point>,
    rises: Vec<f64>,
    /// What it has counted since its last true reading.
    unreported: f64,
    glitches: u64,
}

impl Meter {
    fn count(&mut self, rng: &mut Rng) {
        let step = if rng.u8(..10) < self.stillness { 0.0 } else { f64::from(rng.u8(2..=4)) * self.unit };
        self.time += self.pace;
        self.level += step;
        self.unreported += step;
    }

    fn report(&mut self, value: f64, rise: f64) {
        self.readings.push(Point { input: 0, node: "a", value, time: self.time, received: self.time });
        self.rises.push(rise);
    }

    fn go_on(&mut self, rng: &mut Rng, readings: u32) {
        for _ in 0..readings {
            self.count(rng);
            let rise = std::mem::take(&mut self.unreported);
            self.report(self.level, rise);
        }
    }

    fn glitch(&mut self, rng: &mut Rng) {
        let value = self.level * pick(rng, &[0.0, 0.0, 0.3, 1.08, 10.0]);
        for _ in 0..pick(rng, &[1, 1, 2, 5, 15]) {
            self.count(rng);
            self.report(value, 0.0);
            self.glitches += 1;
        }
    }

    fn random(rng: &mut Rng) -> Self {
        let unit = pick(rng, &[0.125, 1.0, 50.0]);
        let mut meter = Self {
            time: rng.i64(0..24) * HOUR,
            pace: pick(rng, &[MINUTE, 15 * MINUTE, HOUR]),
            level: f64::from(rng.u32(20_000..90_000)) * unit,
            unit,
            stillness: pick(rng, &[0, 0, 5]),
            readings: Vec::new(),
            rises: Vec::new(),
            unreported: 0.0,
            glitches: 0,
        };
        meter.report(meter.level, 0.0);
        meter.go_on(rng, 12);
        for _ in 0..8 {
            // Near zero, a glitch and a reset look alike.
            let is_high = meter.level > 10_000.0 * unit;
            match rng.u8(..8) {
                0..=2 if is_high => meter.glitch(rng),
                3 if is_high => meter.level = 0.0,
                4 if is_high => {
                    meter.time += meter.pace;
                    meter.level -= f64::from(rng.u32(300..900)) * unit;
                    meter.report(meter.level, 0.0);
                }
                5 => {
                    let leap = f64::from(rng.u32(1_000..2_000)) * unit;
                    meter.level += leap;
                    meter.unreported += leap;
                }
                _ => (0..rng.u32(2..200)).for_each(|_| meter.count(rng)),
            }
            let readings = rng.u32(22..60);
            meter.go_on(rng, readings);
        }
        meter
    }
}

#[test]
fn counters_with_glitches_resets_set_backs_and_gaps_give_their_true_rises_through_restarts() {
    let mut wrong = Vec::new();
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let meter = Meter::random(rng);
        let (pace, season) = (meter.pace, "days: 1, since: '2026-01-01'".to_owned());
        let windows = [
            "days: 1".to_owned(),
            season,
            format!("size: {pace}ms"),
            format!("size: {}ms", 7 * pace),
            format!("size: {}ms, hop: {}ms, lateness: {DAY}ms", 12 * pace, 4 * pace),
            format!("gap: {}ms", 2 * pace),
        ];
        let window = &windows[rng.usize(..windows.len())];
        let stage = increase(&format!("window: {{{window}}}"));
        let harness = run_with_restarts(&stage, &partitions(&meter.readings, 1), rng);
        let mut is_covered = vec![false; meter.readings.len()];
        for result in harness.results() {
            let edge = |name: &str| result["window"][name].as_i64().unwrap() - T0;
            let first = meter.readings.partition_point(|reading| reading.time < edge("start"));
            let end = meter.readings.partition_point(|reading| reading.time < edge("end"));
            is_covered[first..end].fill(true);
            let truth: f64 = meter.rises[first..end].iter().sum();
            if result["value"] != truth {
                let around = &meter.readings[first.saturating_sub(4)..(end + 4).min(is_covered.len())];
                let around = Vec::from_iter(around.iter().rev().take(60).rev().map(|reading| reading.value));
                wrong.push(format!(
                    "seed {seed}, {window}: {} and not {truth} in {around:?}",
                    result["value"]
                ));
                break;
            }
        }
        if glitches(&harness) != meter.glitches {
            wrong.push(format!("seed {seed}: {} glitches and not {}", glitches(&harness), meter.glitches));
        }
        assert!(!wrong.is_empty() || !is_covered.contains(&false), "seed {seed}: a window has no result");
    }
    assert!(wrong.is_empty(), "{} are wrong: {:#?}", wrong.len(), &wrong[..wrong.len().min(12)]);
}

#[test]
fn showers_in_a_daily_total_give_each_days_rain_through_dropouts_and_restarts() {
    let mut wrong = Vec::new();
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let (pace, wetness) = (pick(rng, &[30 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR]), pick(rng, &[1, 3, 8]));
        let (mut readings, mut totals) = (Vec::new(), Vec::new());
        for day in 0..8 {
            let (mut total, is_dry) = (0.0, rng.u8(..3) == 0);
            let dropout = if pace <= HOUR && rng.u8(..3) == 0 { rng.i64(4..20) } else { -1 };
            for nth in 0..DAY / pace {
                if !is_dry && nth > 0 && rng.u8(..10) < wetness {
                    total += pick(rng, &[0.25, 0.25, 0.5, 1.0, 3.0, 12.0]);
                }
                let time = MIDNIGHT + day * DAY + nth * pace;
                let value = if nth == dropout { 0.0 } else { total };
                readings.push(Point { input: 0, node: "a", value, time, received: time });
            }
            totals.push(total);
        }
        let found = values(&run_with_restarts(&increase(DAILY), &partitions(&readings, 1), rng));
        if let Some(day) = (0..8).find(|day| found[*day] != totals[*day]) {
            let rows = (DAY / pace) as usize;
            let around = readings.iter().take((day + 1) * rows + 3).skip(day.saturating_sub(1) * rows);
            let around = Vec::from_iter(around.map(|reading| reading.value.to_string())).join(" ");
            wrong.push(format!("seed {seed}, day {day}: {} and not {} in {around}", found[day], totals[day]));
        }
    }
    assert!(wrong.is_empty(), "{} are wrong: {:#?}", wrong.len(), &wrong[..wrong.len().min(12)]);
}
