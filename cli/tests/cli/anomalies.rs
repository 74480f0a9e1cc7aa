//! The AnomalyDetector on real series.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use serde_json::json;
use swale_events::Timestamp;

use crate::{SITE, real_data, resource, swale};

fn alerts(spec: &str, csv: &str, columns: &str) -> Vec<i64> {
    let manifest = format!("{SITE}{}", resource("AnomalyDetector/a", &format!("{{quantity: t, {spec}}}")));
    let ran = swale(
        &[("m.yaml", &manifest), ("a.csv", csv)],
        &format!("run . -i a.csv -o json --columns {columns}"),
    );
    serde_json::from_value(ran.column("timestamp")).unwrap()
}

fn time(text: &str) -> i64 {
    text.parse::<Timestamp>().unwrap().0
}

#[test]
#[ignore = "needs ../shared/data: tests/run unit"]
fn twitters_real_data_has_its_published_anomalies() {
    let [csv, reference] =
        ["twitter-shesd/raw_data.csv", "twitter-shesd/expected-anomalies.csv"].map(real_data);
    let found = alerts(
        "interval: 1m, period: 24h, history: 240h, every: 87600h, maxAnomalies: 0.02",
        &csv,
        ",time,t",
    );
    let places = reference.lines().skip(1).map(|row| row.split(',').next().unwrap().parse::<i64>().unwrap());
    let wanted: BTreeSet<_> = places.map(|place| time("1980-09-25T14:00:00Z") + place * 60_000).collect();
    let agreed = found.iter().filter(|time| wanted.contains(time)).count();
    println!("{} anomalies, {agreed} of them at the reference's places", found.len());
    assert!(found.len() == 131 && agreed >= 128);
}

/// Contains British Geological Survey materials ©NERC 2017.
#[test]
#[ignore = "needs ../shared/data: tests/run unit"]
fn a_boreholes_real_data_is_quiet_for_a_week_and_then_has_a_spike_and_a_day_of_zeros() {
    let csv = real_data("bgs-boreholes/emb3-2017-02.csv");
    let found = alerts("interval: 1h, period: 24h, history: 168h, minimumDeviation: 5", &csv, "date,time,t");
    let hours: Vec<_> = found.iter().map(|at| (at - time("2017-02-08T15:00:00Z")) / 3_600_000).collect();
    println!("hours after the spike: {hours:?}");
    assert!(hours[0] == 0 && (3..27).all(|zero| hours.contains(&zero)));
}

/// Contains British Geological Survey materials ©NERC 2017.
#[test]
#[ignore = "needs ../shared/data: tests/run unit"]
fn with_no_settings_a_boreholes_real_data_has_one_alert_for_its_spike_and_one_for_its_zeros() {
    let found = alerts("", &real_data("bgs-boreholes/emb3-2017-02.csv"), "date,time,t");
    let hours: Vec<_> = found.iter().map(|at| (at - time("2017-02-08T15:00:00Z")) / 3_600_000).collect();
    println!("hours after the spike: {hours:?}");
    assert!(hours.starts_with(&[0, 3]) && hours.iter().all(|hour| !(4..27).contains(hour)));
}

/// NAB's standard profile, for one file: the sum, the windows with an alarm, and the false alarms. All are row numbers.
fn nab_score(alarms: &[usize], windows: &[RangeInclusive<usize>], rows: usize) -> (f64, usize, usize) {
    let sigmoid = |x: f64| if x > 3.0 { -1.0 } else { 2.0 / (1.0 + (5.0 * x).exp()) - 1.0 };
    let alarms = || alarms.iter().filter(|row| **row >= (rows * 15 / 100).min(750));
    let hit = |window: &RangeInclusive<usize>| {
        let row = alarms().find(|row| window.contains(row))?;
        Some(sigmoid(-((window.end() - row + 1) as f64) / window.clone().count() as f64) / sigmoid(-1.0))
    };
    let false_alarm = |row: &usize| {
        let before = windows.iter().rfind(|window| window.end() < row);
        0.11 * before.map_or(-1.0, |window| {
            sigmoid((row - window.end()) as f64 / (window.end() - window.start()) as f64)
        })
    };
    let outside = Vec::from_iter(
        alarms().filter(|row| !windows.iter().any(|window| window.contains(row))).map(false_alarm),
    );
    let sum =
        windows.iter().map(|window| hit(window).unwrap_or(-1.0)).sum::<f64>() + outside.iter().sum::<f64>();
    (sum, windows.iter().filter_map(hit).count(), outside.len())
}

/// Prints the table of docs/how-it-works/detectors.md. Numenta labelled the windows.
#[test]
#[ignore = "needs ../shared/data: tests/run unit"]
fn with_no_settings_half_of_nabs_real_data_scores_65_or_more() {
    let labels: BTreeMap<String, Vec<[String; 2]>> =
        serde_json::from_str(&real_data("nab-half/label-windows.json")).unwrap();
    let levels = ["Low", "Medium", "High"];
    let detector = |level: &str| {
        resource(
            &format!("AnomalyDetector/{}", level.to_lowercase()),
            &format!("{{quantity: t, sensitivity: {level}}}"),
        )
    };
    let (manifest, mut sums) = (SITE.to_owned() + &levels.map(detector).concat(), [(0.0, 0, 0); 3]);
    for (file, windows) in &labels {
        let csv = real_data(&format!("nab-half/{file}"));
        let rows = Vec::from_iter(csv.lines().skip(1).map(|row| row.split_once(',').unwrap()));
        let times = Vec::from_iter(rows.iter().map(|(text, _)| time(&format!("{text}Z"))));
        // Each row arrives a millisecond after the last, so an alert's receive time is the row that raised it.
        let start = times.iter().max().unwrap();
        let line = |(nth, (time, (_, value))): (i64, (&i64, &(&str, &str)))| {
            format!(
                "{}\n",
                json!({"nodeId": "a", "timestamp": time, "receivedAt": start + nth, "measurements": [{"name": "t", "value": value.parse::<f64>().unwrap()}]})
            )
        };
        let input = String::from_iter((0..).zip(times.iter().zip(&rows)).map(line));
        let ran = swale(&[("m.yaml", &manifest), ("a.jsonl", &input)], "run . -i a.jsonl -o json");
        let (sources, arrivals) = (ran.column("source"), ran.column("receivedAt"));
        let windows = Vec::from_iter(windows.iter().map(|ends| {
            let [first, last] = ends.each_ref().map(|text| time(&format!("{text}Z")));
            times.iter().position(|time| *time >= first).unwrap()
                ..=times.iter().rposition(|time| *time <= last).unwrap()
        }));
        for (level, sum) in levels.iter().zip(&mut sums) {
            let own = (0..ran.out.lines().count())
                .filter(|nth| sources[nth] == format!("AnomalyDetector/{}", level.to_lowercase()));
            let alarms = Vec::from_iter(own.map(|nth| (arrivals[nth].as_i64().unwrap() - start) as usize));
            let (score, found, false_alarms) = nab_score(&alarms, &windows, rows.len());
            *sum = (sum.0 + score, sum.1 + found, sum.2 + false_alarms);
        }
    }
    let count = labels.values().map(Vec::len).sum::<usize>() as f64;
    let scores = sums.map(|(sum, ..)| 50.0 * (sum + count) / count);
    for ((level, score), (_, found, false_alarms)) in levels.iter().zip(scores).zip(sums) {
        println!("| {level} | {score:.1} | {found} of {count} | {false_alarms} |");
    }
    assert!(scores[1] >= 65.0);
}

/// Prints the table of docs/how-it-works/detectors.md. Numenta labelled the failures.
#[test]
#[ignore = "needs ../shared/data: tests/run unit"]
fn the_failures_in_nabs_real_data_are_found() {
    let labels = real_data("nab/label-windows.json");
    let labels: serde_json::Value = serde_json::from_str(&labels).unwrap();
    for (file, spec) in [
        (
            "machine_temperature_system_failure.csv",
            "interval: 5m, period: 24h, history: 336h, every: 6h, maxAnomalies: 0.02",
        ),
        (
            "ambient_temperature_system_failure.csv",
            "interval: 1h, period: 24h, history: 672h, every: 6h, maxAnomalies: 0.02",
        ),
    ] {
        let found = alerts(spec, &real_data(&format!("nab/{file}")), "time,t");
        let edge = |text: &serde_json::Value| time(&format!("{}Z", text.as_str().unwrap()));
        let windows: Vec<_> = labels[file]
            .as_array()
            .unwrap()
            .iter()
            .map(|window| edge(&window[0])..=edge(&window[1]))
            .collect();
        let detected = windows.iter().filter(|window| found.iter().any(|at| window.contains(at))).count();
        let others: Vec<_> =
            found.iter().filter(|at| !windows.iter().any(|window| window.contains(at))).collect();
        let days = others.iter().map(|at| *at / 86_400_000).collect::<BTreeSet<_>>().len();
        println!("| {file} | {detected} of {} | {} on {days} days |", windows.len(), others.len());
        assert!(detected > 0);
    }
}
