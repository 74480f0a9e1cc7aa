use serde_json::json;

use crate::live_run::Live;
use crate::{GREENHOUSE, SITE, average};

#[test]
fn the_simulator_brings_a_past() {
    let before = swale_events::Timestamp::now().0;
    let first = Live::start(&[GREENHOUSE, "--simulate", "--topic=*_300_60_6"]).next_event();
    assert_eq!(first["contributingNodes"], 6);
    assert!(first["timestamp"].as_i64().unwrap() < before);
}

#[test]
fn the_simulator_shows_the_average_that_the_alert_reads() {
    let live = Live::start(&[GREENHOUSE, "--simulate"]);
    assert!((0..20).any(|_| live.next_event()["source"] == "WindowedAverage/temperature-majority"));
}

#[test]
fn a_posted_reading_and_then_silence_gives_a_result_and_sigterm_ends_the_run_well() {
    let mut live =
        Live::of(&format!("{SITE}{}", average("a", "{quantity: t, window: {size: 1s, grace: 0s}}")), &[]);
    live.post(
        "sensor-telemetry-events",
        &json!({"nodeId": "a", "measurements": [{"name": "t", "value": 21.5}]}),
    );
    assert_eq!(live.next_event()["value"], 21.5);
    live.stop();
}

#[test]
fn a_feed_neither_sends_nor_waits_for_a_far_row_and_does_not_wait_after_an_unset_clock() {
    let live = Live::of(SITE, &[]);
    let csv = "time,t\n2099-03-01T00:00:00Z,9\n1970-01-01T00:00:09Z,9\n2016-03-01T00:00:00Z,1\n2016-03-01T00:00:01Z,2\n";
    let feed = |flag| crate::swale(&[("a.csv", csv)], &format!("feed a.csv --to {} {flag}", live.gateway));
    feed("--speed=100").says(0, &["skipped a.csv:2: 2099", "took 3 rows"]);
    assert_eq!([live.next_event()["value"].take(), live.next_event()["value"].take()], [1.0, 2.0]);
    feed("--as-live").says(0, &["skipped 0", "took 4 rows"]);
}

#[test]
fn beyond_loopback_nothing_is_open_by_default() {
    crate::swale(&[], "run GREENHOUSE --listen 0.0.0.0:0").says(2, &["--tokens", "--allow-anonymous"]);
}
