//! A replay of readings that came late gives the figures of one in which none did.

use std::fmt::Write;

use crate::{SITE, resource, swale};

/// 2026-11-01 00:00 UTC, in seconds.
const START: i64 = 1_793_491_200;

/// The report of a replay, and its alerts. A row is the seconds at which it was received and taken, a node and a value.
fn replay(resources: &[(&str, &str)], mut rows: Vec<(i64, i64, usize, f64)>) -> (String, String) {
    rows.sort_by_key(|(received, ..)| *received);
    let mut csv = "receivedAt,time,node,t\n".to_owned();
    for (received, time, node, value) in rows {
        writeln!(csv, "{},{},pi-{node},{value}", START + received, START + time).unwrap();
    }
    let manifests = resources.iter().fold(SITE.to_owned(), |all, (id, spec)| all + &resource(id, spec));
    let run = |flags: &str| {
        let ran = swale(
            &[("site.yaml", &manifests), ("log.csv", &csv)],
            &format!("run site.yaml -i log.csv {flags}"),
        );
        assert!(ran.status == 0 && !ran.err.contains("Late"), "{}", ran.err);
        ran.out
    };
    (run("--output wide"), run("--topic alert_event --output json"))
}

#[test]
fn a_logger_that_uploads_hourly_gives_the_true_daily_minimum_and_its_alert() {
    let resources = [
        ("WindowedStatistic/night", "{quantity: t, statistic: Min, window: {days: 1}}"),
        ("Threshold/frost", "{from: WindowedStatistic/night, below: 0}"),
    ];
    // It freezes in the first day's last half hour, and the logger uploads at twenty past.
    let rows = |is_late: bool| {
        let upload = |time: i64| if is_late { time + (1_200 - time).rem_euclid(3_600) } else { time };
        let value = |time| if (84_600..86_400).contains(&time) { -4.5 } else { 3.0 };
        Vec::from_iter((0..2 * 86_400).step_by(300).map(|time| (upload(time), time, 0, value(time))))
    };
    let (report, alerts) = replay(&resources, rows(true));
    assert_eq!(report, replay(&resources, rows(false)).0);
    assert!(report.contains("-4.5") && alerts.contains(r#""state":"Firing""#), "{report}{alerts}");
}

#[test]
fn six_backlogs_one_after_another_give_the_houses_true_average_and_peak() {
    let resources = [
        ("WindowedAverage/house", "{quantity: t, window: {size: 1m}}"),
        ("WindowedStatistic/peak", "{from: WindowedAverage/house, statistic: Max, window: {size: 1m}}"),
        ("Threshold/hot", "{from: WindowedAverage/house, above: 30}"),
    ];
    // The link is down from minute 10 to minute 30. Five of the six are hot in minutes 15 to 19.
    let rows = |is_late: bool| {
        let row = |(time, node): (i64, usize)| {
            let received = if is_late && (600..1_800).contains(&time) { 1_800 + node as i64 } else { time };
            (received, time, node, if node > 0 && (900..1_200).contains(&time) { 39.0 } else { 15.0 })
        };
        Vec::from_iter((0..2_400).step_by(10).flat_map(|time| (0..6).map(move |node| (time, node))).map(row))
    };
    let (report, alerts) = replay(&resources, rows(true));
    assert_eq!(report, replay(&resources, rows(false)).0);
    assert_eq!(report.matches(",35,35").count(), 5, "{report}");
    assert_eq!(alerts.matches(r#""past":true"#).count(), 2, "{alerts}");
}
