//! The AnomalyDetector without a period.

use std::f64::consts::TAU;
use std::ops::Range;

use fastrand::Rng;
use serde_json::{Value, json};
use swale_events::Timestamp;

use crate::harness::{Harness, T0, measurement, stage};
use crate::restart_fuzz::run_with_restarts;

const MINUTE: i64 = 60_000;
const DAY: i64 = 1_440;
const ID: &str = "AnomalyDetector/a";

/// A daily cycle with some noise, a reading each `step` minutes, as `change` leaves it.
fn readings(days: i64, step: usize, change: impl Fn(i64, f64) -> f64) -> Vec<Value> {
    let rng = &mut Rng::with_seed(1);
    let reading = |minute: i64| {
        let usual = 20.0 + 5.0 * (TAU * minute as f64 / DAY as f64).sin() + 0.3 * (rng.f64() + rng.f64());
        measurement(
            "h",
            "a",
            (change(minute, usual) * 100.0).round() / 100.0,
            minute * MINUTE,
            minute * MINUTE,
        )
    };
    (0..days * DAY).step_by(step).map(reading).collect()
}

fn unbroken(readings: &[Value]) -> Harness {
    let mut harness = Harness::new(&stage(ID, "{quantity: t}"));
    readings.iter().for_each(|reading| harness.feed(reading));
    harness.advance_watermark(Timestamp::MAX);
    harness
}

/// The minute and the message of each.
fn alerts(readings: &[Value]) -> Vec<(i64, String)> {
    let gist = |alert: &Value| {
        ((alert["timestamp"].as_i64().unwrap() - T0) / MINUTE, alert["message"].as_str().unwrap().into())
    };
    unbroken(readings).results().iter().map(gist).collect()
}

#[test]
fn each_sort_of_episode_gives_one_alert_that_says_what_was_unusual() {
    const AT: i64 = 6 * DAY;
    type Change = fn(i64, f64) -> f64;
    let changes: [(Change, &str); 5] = [
        (|minute, usual| if minute == AT { 40.0 } else { usual }, "t is 40 celsius, above the 15"),
        (|minute, usual| if minute >= AT { usual - 30.0 } else { usual }, "below the 15"),
        (
            |minute, usual| if minute == AT { usual + 3.0 } else { usual },
            "after the largest rise of the last 6 days",
        ),
        (
            |minute, usual| usual - (2.0 - (minute - AT - 120).abs() as f64 / 60.0).max(0.0),
            "usual at this time of day",
        ),
        (|minute, usual| if (AT..AT + 300).contains(&minute) { 20.3 } else { usual }, ""),
    ];
    for step in [1, 5] {
        assert_eq!(alerts(&readings(7, step, |_, usual| usual)), []);
        for (change, words) in changes {
            let found = alerts(&readings(7, step, change));
            let [(minute, message)] = &found[..] else { panic!("{words}, every {step}: {found:?}") };
            assert!((AT..AT + 120).contains(minute) && message.contains(words), "{minute}: {message}");
        }
    }
}

fn minutes(readings: &[Value]) -> Vec<i64> {
    alerts(readings).into_iter().map(|(minute, _)| minute).collect()
}

/// Leaves out the readings of those minutes.
fn with_gap(mut readings: Vec<Value>, gap: Range<i64>) -> Vec<Value> {
    readings.retain(|reading| !gap.contains(&((reading["timestamp"].as_i64().unwrap() - T0) / MINUTE)));
    readings
}

#[test]
fn an_outage_is_no_anomaly_and_ends_an_episode() {
    for step in [1, 5, 15] {
        for (start, length) in [(0, 90), (0, 360), (360, 720), (700, 3_000)] {
            let gap = 6 * DAY + start..6 * DAY + start + length;
            assert_eq!(alerts(&with_gap(readings(10, step, |_, usual| usual), gap)), [], "{step} {length}");
        }
        let spikes = |minute, usual| {
            usual
                + [(6 * DAY, 20.0), (7 * DAY, 40.0)]
                    .iter()
                    .find(|spike| spike.0 == minute)
                    .map_or(0.0, |spike| spike.1)
        };
        assert_eq!(minutes(&with_gap(readings(8, step, spikes), 6 * DAY + 1..7 * DAY)), [6 * DAY, 7 * DAY]);
    }
}

#[test]
fn a_slight_episode_does_not_hide_a_grave_one() {
    let change = |minute, usual| match minute - 6 * DAY {
        0 => usual + 2.0,
        60 => 90.0,
        _ => usual,
    };
    assert_eq!(minutes(&readings(7, 5, change)), [6 * DAY, 6 * DAY + 60]);
}

#[test]
fn a_steady_trend_is_learned_within_ten_days() {
    let counter = minutes(&readings(40, 5, |minute, _| minute as f64));
    let growth = minutes(&readings(40, 5, |minute, usual| usual + minute as f64 / 200.0));
    for found in [counter, growth] {
        assert!(found.len() <= 10 && found.iter().all(|minute| *minute < 10 * DAY), "{found:?}");
    }
}

/// Prints the rate that docs/how-it-works/detectors.md gives.
#[test]
fn noise_alone_seldom_alerts() {
    let rng = &mut Rng::with_seed(3);
    let mut month = |cycle: f64| {
        let reading = |minute: i64| {
            let noise = (0..12).map(|_| rng.f64()).sum::<f64>() - 6.0;
            let value = 20.0 + cycle * (TAU * minute as f64 / DAY as f64).sin() + 0.2 * noise;
            measurement("h", "a", value, minute * MINUTE, minute * MINUTE)
        };
        alerts(&Vec::from_iter((0..30 * DAY).step_by(15).map(reading))).len()
    };
    let count = [0.0, 5.0].repeat(10).into_iter().map(&mut month).sum::<usize>();
    println!("{count} alerts in a month of 20 nodes");
    assert!(count <= 10);
}

#[test]
fn a_young_or_flat_series_alerts_at_a_leap_and_not_at_its_last_digit() {
    let minutes = |change: fn(i64, f64) -> f64| minutes(&readings(3, 5, change));
    assert_eq!(minutes(|minute, usual| if minute == 200 { 99.0 } else { usual })[0], 200);
    assert_eq!(minutes(|minute, _| if minute > 2 * DAY && minute % 15 == 0 { 845.0 } else { 844.0 }), [0; 0]);
    assert_eq!(minutes(|minute, _| if minute == 2 * DAY { 904.0 } else { 844.0 }), [2 * DAY]);
}

#[test]
fn a_glitch_hides_nothing_later_and_a_leap_that_recurs_is_learned() {
    for step in [1, 5] {
        let minutes = |change: fn(i64, f64) -> f64| minutes(&readings(7, step, change));
        let glitches = |minute, usual| match minute {
            3_000..3_010 => -999.0,
            4_500 => 65_535.0,
            7_000 => 35.0,
            _ => usual,
        };
        assert_eq!(minutes(glitches), [3_000, 4_500, 7_000]);
        let pump = minutes(|minute, _| if minute > 2 * DAY && minute % 360 < 10 { 100.0 } else { 0.0 });
        assert!(
            !pump.is_empty() && pump.len() <= 6 && pump.iter().all(|minute| *minute < 4 * DAY),
            "{pump:?}"
        );
    }
}

#[test]
fn restarts_change_nothing_and_a_key_stays_under_64_kib() {
    let rng = &mut Rng::with_seed(2);
    let spikes = Vec::from_iter((0..30).map(|_| 10 * rng.i64(..).rem_euclid(4_320)));
    let mut readings =
        readings(30, 10, |minute, usual| if spikes.contains(&minute) { minute as f64 } else { usual });
    for (nth, value) in [(1_000, f64::MAX), (1_001, f64::MIN)] {
        readings[nth]["value"] = json!(value);
    }
    let mut whole = unbroken(&readings);
    let restarted = run_with_restarts(&stage(ID, "{quantity: t}"), &[readings], rng);
    assert!(whole.results().len() > 5 && restarted.results() == whole.results());
    assert!(whole.results().iter().all(|alert| alert["expected"].is_f64() && alert["score"].is_f64()));
    whole.save();
    let bytes = whole.store.values().map(Vec::len).sum::<usize>();
    println!("{bytes} bytes");
    assert!(bytes < 64 << 10);
}

#[test]
fn an_edit_may_add_or_remove_the_period() {
    let methods = ["{quantity: t}", "{quantity: t, interval: 10m, period: 1h, history: 6h}"]
        .map(|spec| stage(ID, spec));
    let (mut harness, mut tags) = (Harness::new(&methods[0]), Vec::new());
    for (readings, method) in readings(3, 10, |_, usual| usual).chunks(144).zip(methods.iter().cycle()) {
        harness.edit(method);
        readings.iter().for_each(|reading| harness.feed(reading));
        harness.save();
        tags.push(std::collections::BTreeSet::from_iter(harness.store.keys().map(|key| key[0])));
    }
    assert!(tags[0] == tags[2] && tags[0] != tags[1] && tags[0].len() == tags[1].len(), "{tags:?}");
}

#[test]
fn an_old_file_gives_only_past_alerts_and_like_a_correction_changes_nothing_for_a_live_key() {
    let live = readings(7, 10, |minute, usual| if minute == 6 * DAY { 40.0 } else { usual });
    let of_last_year = |reading: &Value, received_at: &Value| {
        let mut old = reading.clone();
        old["timestamp"] = json!(reading["timestamp"].as_i64().unwrap() - 365 * DAY * MINUTE);
        old["receivedAt"] = received_at.clone();
        old
    };
    let file = Vec::from_iter(live.iter().map(|reading| of_last_year(reading, &json!(T0))));
    let found = unbroken(&file).results();
    assert!(!found.is_empty() && found.iter().all(|alert| alert["past"] == true), "{}", json!(found));

    let mixed = live.iter().flat_map(|reading| {
        let mut correction = reading.clone();
        (correction["value"], correction["revision"]) = (json!(99), json!(1));
        [reading.clone(), correction, of_last_year(reading, &reading["receivedAt"])]
    });
    let found = unbroken(&Vec::from_iter(mixed)).results();
    assert!(found == unbroken(&live).results() && found.iter().all(|alert| alert["past"] != true));
}
