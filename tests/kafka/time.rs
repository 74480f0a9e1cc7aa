//! Time on Kafka: through silence, down chains, and never past a stage that lags.

use serde_json::json;
use swale_events::Timestamp;
use swale_tests::{column, eventually, reading};

use crate::{AVERAGE, site};

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn one_reading_and_then_silence_gives_a_result_though_three_partitions_never_had_data() {
    let site = site("silence", &[(AVERAGE, "{quantity: t, window: {size: 2s, grace: 1s}, copyTo: mine}")]);
    let _servers = site.start();
    let before = Timestamp::now().0;
    site.post(&[reading("foobar", "pi-1", 21.5, None)]);

    let results = site.wait_for(site.output(AVERAGE), 1);
    assert_eq!(column(&results, "value"), json!([21.5]));
    let (result, end) = (&results[0], results[0].event()["window"]["end"].as_i64().unwrap());
    assert_eq!((result.partition, &result.key, result.timestamp), (0, &None, end + 1_000));
    for copy in
        ["windowed_average_t_measurement_value_event", "windowed_average_measurement_value_event", "mine"]
    {
        assert_eq!(site.wait_for(&site.topic(copy), 1), results);
    }
    // Java's murmur2 of "foobar" is -790332482, which makes partition 2 of 4.
    for topic in [
        "sensor_telemetry_event",
        "sensor_telemetry_measurement_event",
        "sensor_telemetry_t_measurement_event",
    ] {
        let [record] = &site.read(&site.topic(topic))[..] else {
            panic!("{topic} holds more than the event")
        };
        assert_eq!((record.partition, record.key.as_deref()), (2, Some("foobar")));
        assert!(record.event()["receivedAt"] == record.timestamp && record.timestamp >= before);
    }
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn silence_passes_down_a_chain_of_six_stages() {
    let window = |seconds| format!("window: {{size: {seconds}s, grace: 1s}}");
    let first = format!("{{quantity: t, {}, groupBy: Node}}", window(1));
    let next =
        |from, by, seconds| format!("{{from: WindowedAverage/{from}, {}, groupBy: {by}}}", window(seconds));
    let (second, third, last) = (next("a", "Group", 1), next("b", "All", 2), next("c", "All", 4));
    let ids = ["a", "b", "c", "d"].map(|name| format!("WindowedAverage/{name}"));
    let site = site("chain", &[(&ids[0], &first), (&ids[1], &second), (&ids[2], &third), (&ids[3], &last)]);
    let _servers = site.start();
    site.post(&[reading("g", "a", 10.0, None), reading("g", "b", 20.0, None), reading("h", "a", 45.0, None)]);
    assert_eq!(column(&site.wait_for(site.output(&ids[3]), 1), "value"), json!([30.0]));
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn time_waits_for_a_stopped_ingestion_but_not_for_another_quantitys() {
    let other = "WindowedAverage/of-u";
    let resources = [
        (AVERAGE, "{quantity: t, window: {size: 2s, grace: 1s}}"),
        ("Ingestion/other", "quantities: [{name: u}]"),
        ("Splitter/other", "quantities: [u]"),
        (other, "{quantity: u, window: {size: 2s, grace: 1s}}"),
    ];
    let site = site("lagging", &resources);
    let mut servers = site.start();
    servers.remove("Ingestion/site").unwrap().stop();
    let measurements = json!([{"name": "t", "value": 1}, {"name": "u", "value": 2}]);
    site.post(&[json!({"nodeId": "a", "measurements": measurements})]);
    let posted = Timestamp::now();

    assert_eq!(column(&site.wait_for(site.output(other), 1), "value"), json!([2.0]));
    site.wait_until_complete(other, posted + 5_000);
    assert!(site.complete_through(AVERAGE) < Some(posted));
    let _ingestion = site.engine("Ingestion/site");
    let (late, on_time) = (site.wait_for(site.output(AVERAGE), 1), site.read(site.output(other)));
    assert_eq!(column(&late, "value"), json!([1.0]));
    assert_eq!(column(&late, "receivedAt"), column(&on_time, "receivedAt"));
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn a_reading_from_the_future_or_past_its_lateness_is_a_counted_dead_letter_and_harms_no_other() {
    let site = site("clocks", &[(AVERAGE, "{quantity: t, window: {size: 2s, grace: 1s, lateness: 1m}}")]);
    let servers = site.start();
    let hours = |hours: i64| Some(Timestamp::now().0 + hours * 3_600_000);
    site.post(&[
        reading("g", "fast", 1.0, hours(1)),
        reading("g", "good", 2.0, None),
        reading("g", "slow", 3.0, hours(-1)),
    ]);

    assert_eq!(column(&site.wait_for(site.output(AVERAGE), 1), "value"), json!([2.0]));
    let letters = site.read(&site.topic("dead_letter_event"));
    assert_eq!(letters.len(), 2);
    for (id, reason) in [("Ingestion/site", "FutureTimestamp"), (AVERAGE, "Late")] {
        assert!(letters.iter().any(|letter| letter.event()["reason"] == reason));
        assert_eq!(servers[id].metric(&format!("swale_events_rejected_total{{reason=\"{reason}\"}}")), 1.0);
    }
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn state_is_measured_and_shrinks_once_its_windows_have_closed() {
    let site = site("bounded", &[(AVERAGE, "{quantity: t, window: {size: 1s, grace: 8s}}")]);
    let servers = site.start();
    site.post(&(0..2_000).map(|node| reading("g", &node.to_string(), 1.0, None)).collect::<Vec<_>>());
    let entries = || servers[AVERAGE].metric("swale_state_entries");
    eventually("the state to fill", || (entries() >= 2_000.0).then_some(()));
    eventually("the state to empty", || (1.0..5.0).contains(&entries()).then_some(()));
    assert_eq!(column(&site.read(site.output(AVERAGE)), "contributingNodes"), json!([2_000]));
}
