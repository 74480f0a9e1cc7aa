use itertools::Itertools;
use serde_json::json;

use crate::live_run::{Live, get, wait_for};
use crate::{GREENHOUSE, SITE, average, resource};

#[test]
fn the_simulator_brings_a_past() {
    let before = swale_events::Timestamp::now().0;
    let first = Live::start(&[GREENHOUSE, "--simulate", "--topic=*_300_60_6"]).next_event();
    assert_eq!(first["contributingNodes"], 6);
    assert!(first["timestamp"].as_i64().unwrap() < before);
}

#[test]
fn the_simulators_past_is_printed_in_the_order_of_time() {
    let live = Live::start(&[GREENHOUSE, "--simulate", "--topic=windowed_average_temperature*"]);
    let times = Vec::from_iter((0..20).map(|_| live.next_event()["timestamp"].as_i64().unwrap()));
    assert!(times.is_sorted() && times[0] < times[19], "{times:?}");
}

#[test]
fn a_result_is_printed_before_its_alert_and_that_before_its_command() {
    let manifests = [
        SITE.into(),
        average("a", "{quantity: t, window: {size: 1s, grace: 0s}}"),
        resource("Threshold/hot", "{from: WindowedAverage/a, above: 30}"),
        resource(
            "Actuator/vent",
            "{from: Threshold/hot, group: g, device: vent, onFiring: open, onResolved: close}",
        ),
    ];
    let live =
        Live::of(&manifests.concat(), &["--topic=windowed*", "--topic=threshold*", "--topic=command_event"]);
    live.post(
        "sensor-telemetry-events",
        &json!({"nodeId": "a", "measurements": [{"name": "t", "value": 35}]}),
    );
    // An event is printed once for each of its topics.
    let sources = std::iter::repeat_with(|| live.next_event()["source"].take());
    let sources = Vec::from_iter(sources.unique().take(3));
    assert_eq!(sources, ["WindowedAverage/a", "Threshold/hot", "Actuator/vent"]);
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
fn a_run_removes_its_temporary_folder_and_that_of_a_killed_run_but_not_that_of_a_running_one() {
    let temporary = tempfile::tempdir().unwrap();
    let folders = || Vec::from_iter(temporary.path().read_dir().unwrap().map(|entry| entry.unwrap().path()));
    let start = || Live::start_in(temporary.path(), &[GREENHOUSE]);
    drop(start());
    let abandoned = folders().pop().unwrap();

    let mut runs = [start(), start()];
    assert!(!abandoned.exists());
    assert_eq!(folders().len(), 2);
    runs.iter_mut().for_each(Live::stop);
    assert_eq!(folders().len(), 0);
}

#[test]
fn a_run_that_can_make_no_temporary_folder_says_what_to_do() {
    let mut run = std::process::Command::new(env!("CARGO_BIN_EXE_swale"));
    let ran = run.args(["run", GREENHOUSE]).env("TMPDIR", env!("CARGO_BIN_EXE_swale")).output().unwrap();
    assert_eq!(ran.status.code(), Some(1));
    assert!(String::from_utf8(ran.stderr).unwrap().contains("set TMPDIR"));
}

#[test]
fn without_the_flag_a_sink_is_shown_as_idle_and_calls_nobody() {
    let store = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let spec =
        format!("{{inputs: [{{quantity: t}}], webhook: {{url: 'http://{}/'}}}}", store.local_addr().unwrap());
    let mut live = Live::of(&[SITE, &resource("Sink/pager", &spec)].concat(), &[]);
    live.says("Sink/pager: it writes nothing without --sinks");
    wait_for(|| get(format!("{}/api/v1/pipeline", live.console)).1.contains("without --sinks"));
    live.post(
        "sensor-telemetry-events",
        &json!({"nodeId": "a", "measurements": [{"name": "t", "value": 1}]}),
    );
    assert_eq!(live.next_event()["value"], 1.0);
    live.stop();
    store.set_nonblocking(true).unwrap();
    assert!(store.accept().is_err());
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
