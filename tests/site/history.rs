use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};
use swale_events::Timestamp;
use swale_tests::{DataSite, eventually, reading};

use crate::webhook::Webhook;
use crate::{DAY, HOT, HOUR, MINUTE, column, now, post};

const AVERAGES: &str = "windowed_average_measurement_value_event";

/// The count, mean, least and greatest of all the points of a chart's first line.
fn totals(site: &DataSite, query: &str) -> [f64; 4] {
    let chart = site.console.get(&format!("series?{query}"));
    let points = chart["series"][0]["points"].as_array().unwrap();
    let all = |field: &'static str| points.iter().map(move |point| point[field].as_f64().unwrap());
    let count: f64 = all("count").sum();
    let sum: f64 = all("value").zip(all("count")).map(|(mean, count)| mean * count).sum();
    [
        count,
        (sum / count * 1e6).round() / 1e6,
        all("min").fold(f64::MAX, f64::min),
        all("max").fold(f64::MIN, f64::max),
    ]
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_chart_of_any_range_has_just_the_values_in_it_stored_or_not() {
    let (site, mut random) = (DataSite::new("site-charts", &[]), fastrand::Rng::with_seed(1));
    let (start, mut values) = (now() - 400 * DAY, BTreeMap::new());
    let mut post_some = |random: &mut fastrand::Rng| {
        let readings = (0..3_000).map(|_| (start + random.i64(0..400 * DAY), f64::from(random.i16(..))));
        let readings: Vec<_> =
            readings.inspect(|(time, value)| assert!(values.insert(*time, *value).is_none())).collect();
        site.gateway.post(&Vec::from_iter(
            readings.iter().map(|(time, value)| reading("g", "a", *value, Some(*time))),
        ));
    };
    let server = site.start();
    post_some(&mut random);
    server.stop();
    let _server = site.start();
    post_some(&mut random);
    let whole = format!("quantity=t&from={start}&to={}&points=10", start + 400 * DAY);
    eventually("the Ingestion to take all readings", || (totals(&site, &whole)[0] == 6_000.0).then_some(()));
    for _ in 0..30 {
        let (from, points) = (start + random.i64(0..200 * DAY), random.choice([10, 300, 1_000]).unwrap());
        let to = from + random.choice([3, 30, 200]).unwrap() * DAY + random.i64(0..DAY);
        let within: Vec<_> = values.range(from..to).map(|(_, value)| *value).collect();
        let (count, extreme) = (within.len() as f64, |pick| within.iter().copied().reduce(pick).unwrap());
        let mean = (within.iter().sum::<f64>() / count * 1e6).round() / 1e6;
        let found = totals(&site, &format!("quantity=t&from={from}&to={to}&points={points}"));
        assert_eq!(
            [found[0], found[2], found[3]],
            [count, extreme(f64::min as fn(f64, f64) -> f64), extreme(f64::max)]
        );
        assert!((found[1] - mean).abs() < 1e-4);
    }
    assert!(site.console.get("pipeline")["earliest"].as_i64().unwrap() < start + DAY);
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_correction_replaces_its_result_or_gap_in_a_chart_of_any_step() {
    let average =
        ("WindowedAverage/a", "{quantity: t, minimumNodes: 2, window: {size: 1m, grace: 0s, lateness: 1h}}");
    let (site, start) = (DataSite::new("site-corrections", &[average]), now() / DAY * DAY - 3 * DAY);
    let at = |minute, node, value| reading("g", node, value, Some(start + minute * MINUTE));
    let server = site.start();
    site.gateway.post(&[at(0, "a", 1.0), at(0, "b", 3.0), at(1, "a", 4.0), at(2, "a", 0.0), at(3, "a", 0.0)]);
    let range = format!("source=WindowedAverage/a&from={start}&to={}", start + 3 * MINUTE + 1);
    site.console.get_when(&format!("series?{range}"), |chart| {
        chart["series"][0]["gaps"] == json!([start + 2 * MINUTE, start + 3 * MINUTE])
    });
    server.stop();
    let _server = site.start();
    site.gateway.post(&[at(0, "c", 8.0), at(1, "b", 8.0)]);
    site.wait_for("windowed_*", 3);
    site.console.get_when(&format!("series?{range}"), |chart| {
        chart["series"][0]["gaps"] == json!([start + 3 * MINUTE])
    });
    for points in [1, 20, 1_000] {
        let query = format!("source=WindowedAverage/a&from={start}&to={}&points={points}", start + DAY);
        assert_eq!(totals(&site, &query), [2.0, 5.0, 4.0, 6.0]);
    }
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn an_export_has_settled_results_or_all_revisions_and_its_range_may_go_by_timestamp() {
    let average = ("WindowedAverage/a", "{quantity: t, window: {size: 1m, grace: 0s, lateness: 1h}}");
    let (site, start) = (DataSite::new("site-export-settled", &[average]), now() / DAY * DAY - 3 * DAY);
    let at = |minute, node, value| reading("g", node, value, Some(start + minute * MINUTE));
    let _server = site.start();
    site.gateway.post(&[at(0, "a", 1.0), at(1, "a", 4.0), at(2, "a", 0.0)]);
    site.wait_for(AVERAGES, 2);
    site.gateway.post(&[at(0, "b", 3.0)]);
    site.wait_for(AVERAGES, 3);
    let exported = |flags: &str, pointer: &str| {
        let lines = site.printed(&format!("export --data=data {flags}"));
        let value =
            |line| serde_json::from_str::<Value>(line).unwrap().pointer(pointer).unwrap().as_f64().unwrap();
        Vec::from_iter(lines.lines().map(value))
    };
    let results = |flags: &str| exported(&format!("--topic={AVERAGES} {flags}"), "/event/value");
    let range = format!("--from={} --to={}", Timestamp(start), Timestamp(start + MINUTE + 1));
    assert_eq!(results("--by=received"), [4.0, 2.0]);
    assert_eq!(results("--all-revisions"), [1.0, 4.0, 2.0]);
    assert_eq!(results(&range), [0.0; 0]);
    assert_eq!(results(&format!("{range} --by=timestamp")), [2.0]);
    assert_eq!(exported(&format!("{range} --by=timestamp"), "/measurements/0/value"), [1.0, 4.0, 3.0]);
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn where_the_readings_are_gone_an_edit_leaves_the_old_results_in_the_chart_as_former_ones() {
    let average = |size| format!("{{quantity: t, groupBy: Node, window: {{size: {size}, grace: 0s}}}}");
    let formula = |factor| format!("{{name: x, inputs: {{t: {{quantity: t}}}}, expression: {factor} * t}}");
    let mut site =
        DataSite::new("site-former", &[("WindowedAverage/a", &average("1m")), ("Formula/f", &formula(2))]);
    site.flags.push("--keep=1s".into());
    let (server, start) = (site.start(), now() / HOUR * HOUR - DAY);
    (0..3).for_each(|minute| post(&site, minute as f64, Some(start + minute * MINUTE)));
    eventually("the raw readings to go", || {
        site.gateway.post(&[reading("g", "b", 0.0, None)]);
        (!site.printed("export --data=data").contains(r#""nodeId":"a""#)).then_some(())
    });
    server.stop();
    site.write_manifests(&[("WindowedAverage/a", &average("2m")), ("Formula/f", &formula(3))]);
    let _server = site.start();
    for (source, values) in [("WindowedAverage/a", json!([0.0, 1.0])), ("Formula/f", json!([0.0, 2.0, 4.0]))]
    {
        let path = format!("series?source={source}&node=a&from={start}&to={}", start + 2 * MINUTE + 1);
        let chart = site.console.get_when(&path, |chart| chart["series"][0]["former"].is_array());
        let line = &chart["series"][0];
        assert_eq!(
            (column(line["former"].as_array().unwrap(), "value"), &line["points"]),
            (values, &json!([]))
        );
    }
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn raw_readings_go_after_their_time_and_summaries_and_alerts_stay() {
    let webhook = Webhook::start();
    let sink = |suspend| webhook.sink(&format!("inputs: [{{quantity: t}}], runtime: {{suspend: {suspend}}}"));
    let mut site = DataSite::new("site-keep", &[HOT, ("Sink/hook", &sink(true))]);
    site.flags.push("--keep=1s".into());
    let (_server, start) = (site.start(), now() / HOUR * HOUR - DAY);
    [(0, 30.0), (1, 10.0), (2, 20.0)]
        .into_iter()
        .for_each(|(minute, value)| post(&site, value, Some(start + minute * MINUTE)));
    let chart = format!("series?quantity=t&node=a&from={start}&to={}", start + HOUR);
    eventually("the raw readings to go", || {
        site.gateway.post(&[reading("g", "b", 0.0, None)]);
        (!site.printed("export --data=data").contains(r#""nodeId":"a""#)).then_some(())
    });
    // The chart's own copies may outlast them by one checkpoint.
    let points = eventually("the chart's points to go", || {
        site.gateway.post(&[reading("g", "b", 0.0, None)]);
        Some(site.console.get(&chart)["series"][0]["points"].take()).filter(|points| points[1].is_null())
    });
    assert_eq!(
        points,
        json!([{"first": start, "time": start + 2 * MINUTE, "value": 20.0, "min": 10.0, "max": 30.0, "count": 3,
            "minAt": start + MINUTE, "maxAt": start}])
    );
    assert_eq!(site.events("alert_event").len(), 2);

    site.flags.pop();
    site.write_manifests(&[HOT, ("Sink/hook", &sink(false))]);
    site.console.get_when("dead-letters", |letters| letters["events"][0]["reason"] == "InputLost");
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn the_folder_stays_within_its_size_and_the_newest_readings_stay() {
    let (mut site, mut random) = (DataSite::new("site-keep-mib", &[]), fastrand::Rng::with_seed(1));
    site.flags.push("--keep-mib=2".into());
    let mut noisy = |value: i32| {
        let mut event = reading("g", "a", value.into(), None);
        event["extraData"] = json!({"noise": String::from_iter((0..3_000).map(|_| random.alphanumeric()))});
        event
    };
    for round in 0..8 {
        let server = site.start();
        site.gateway.post(&Vec::from_iter((0..100).map(|nth| noisy(round * 100 + nth))));
        std::thread::sleep(std::time::Duration::from_millis(600));
        server.stop();
    }
    site.printed("backup --data=data copy");
    assert!(fs::metadata(site.folder.join("copy/swale.db")).unwrap().len() <= 2 << 20);
    let readings = site.printed("export --data=data --output=csv");
    assert!(readings.contains(",799.0,") && !readings.contains(",0.0,"));
    let _server = site.start();
    assert_eq!(totals(&site, "quantity=t")[0], 800.0);
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn an_export_of_a_range_reads_back_as_csv_and_as_json_lines() {
    let site = DataSite::new("site-export", &[]);
    let _server = site.start();
    post(&site, 0.0, None);
    let mark = || {
        std::thread::sleep(std::time::Duration::from_millis(5));
        Timestamp::now()
    };
    let from = mark();
    let mut resent = reading("=1+1", "-a,\"b\"", 1.25, Some(now() - HOUR));
    (resent["bootId"], resent["sequence"]) = (json!("boot"), json!(7));
    let bad = json!({"nodeId": "007", "measurements": [{"name": "t", "value": 1e-300, "unit": "°C", "quality": "Bad"}]});
    site.gateway.post(&[resent.clone(), resent, bad, reading("g", "é", 1_250.125, None)]);
    let to = mark();
    post(&site, 0.0, None);
    let expected = &site.wait_for(crate::MEASUREMENTS, 5)[1..4];
    assert_eq!(column(expected, "value"), json!([1.25, 1e-300, 1_250.125]));
    for format in ["csv", "jsonl"] {
        let file = site.printed(&format!("export --data=data --from={from} --to={to} --output={format}"));
        assert!(!file.contains(",=") && !file.contains(",\"-"), "{file}");
        fs::write(site.folder.join(format!("export.{format}")), file).unwrap();
        let replayed =
            site.printed(&format!("run site.yaml -i export.{format} -o json -t {}", crate::MEASUREMENTS));
        let replayed: Vec<_> = replayed
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()["event"].take())
            .collect();
        assert_eq!(replayed, expected, "{format}");
    }
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn an_exported_statistic_says_how_much_of_its_window_the_readings_cover() {
    let hours = "{quantity: t, statistic: Integral, per: 1h, hold: 15m, window: {size: 1h}}";
    let site = DataSite::new("site-export-coverage", &[("WindowedStatistic/hours", hours)]);
    let _server = site.start();
    post(&site, 4.0, Some(now() / HOUR * HOUR - 3 * HOUR));
    post(&site, 4.0, None);
    let csv = eventually("the hour's result", || {
        Some(site.printed("export --data=data --topic=windowed_* --output=csv"))
            .filter(|csv| csv.lines().count() > 1)
    });
    assert!(csv.contains(",coverage\n") && csv.lines().nth(1).unwrap().ends_with(",0.25"), "{csv}");
}
