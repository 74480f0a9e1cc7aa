//! A live run while something around it is busy, stuck or absent.

use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::live_run::{Live, client, get, wait_for};
use crate::{SITE, resource};

const TELEMETRY: &str = "sensor-telemetry-events";

fn reading(node: &str, value: f64) -> Value {
    json!({"nodeGroupId": "h", "nodeId": node, "measurements": [{"name": "t", "value": value}]})
}

fn hot() -> String {
    resource("Threshold/hot", "{quantity: t, above: 30}")
}

fn webhook(input: &str, listener: &TcpListener) -> String {
    let url = format!("http://{}/", listener.local_addr().unwrap());
    resource("Sink/pager", &format!("{{inputs: [{input}], webhook: {{url: '{url}'}}}}"))
}

#[test]
fn time_passes_while_a_device_reports_without_a_pause() {
    let vent = resource(
        "Actuator/vent",
        "{from: Threshold/hot, device: vent, onFiring: open, onResolved: close, ttl: 2s}",
    );
    let silent = resource("Pattern/silent", "{quantity: t, silentFor: 2s}");
    let live =
        Live::of(&[SITE, &hot(), &vent, &silent].concat(), &["--topic=command_event", "--topic=*silent*"]);
    let (url, is_done) = (format!("{}/api/v1/commands/h/vent", live.gateway), AtomicBool::new(false));
    live.post(TELEMETRY, &reading("a", 35.0));
    thread::scope(|scope| {
        let reporter = scope.spawn(|| {
            (0..4_000).any(|_| {
                assert!(client().post(&url).send(r#"{"state": "open"}"#).unwrap().status().is_success());
                thread::sleep(Duration::from_millis(10));
                is_done.load(Ordering::Relaxed)
            })
        });
        let (mut commands, mut silences) = (0, 0);
        while commands < 3 || silences < 1 {
            let event = live.next_event();
            commands += usize::from(event["source"] == "Actuator/vent");
            silences += usize::from(event["source"] == "Pattern/silent");
        }
        is_done.store(true, Ordering::Relaxed);
        assert!(reporter.join().unwrap(), "they came only after the last report");
    });
}

#[test]
fn a_webhook_that_hangs_stops_no_rule_and_what_it_misses_is_told() {
    let never_answers = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut live = Live::of(
        &[SITE, &hot(), &webhook("{quantity: t}", &never_answers)].concat(),
        &["--sinks", "--topic=*hot*"],
    );
    let batch = json!(vec![reading(&"n".repeat(120), 20.0); 1_000]);
    (0..60).for_each(|_| live.post(TELEMETRY, &batch));
    live.post(TELEMETRY, &reading("a", 35.0));
    assert_eq!(live.next_event()["state"], "Firing");

    assert_eq!(get(format!("{}/healthz", live.health)).0, 200);
    live.stop();
    live.says("events are undelivered");
}

#[test]
fn a_sink_whose_store_is_away_is_not_shown_as_running() {
    let closed = webhook("{from: Threshold/hot}", &TcpListener::bind("127.0.0.1:0").unwrap());
    let mut live = Live::of(&[SITE, &hot(), &closed].concat(), &["--sinks"]);
    live.post(TELEMETRY, &reading("a", 35.0));
    wait_for(|| get(format!("{}/api/v1/pipeline", live.console)).1.contains("StoreUnavailable"));
    live.says("Sink/pager");
    live.stop();
    live.says("Sink/pager: 1 events are undelivered");
}

#[test]
fn with_its_output_unread_a_run_stays_healthy_and_ends_on_sigterm() {
    let mut live = Live::of(SITE, &[]);
    live.post(TELEMETRY, &json!(vec![reading("a", 1.0); 1_000]));
    live.post(TELEMETRY, &json!(vec![reading("b", 1.0); 1_000]));
    let all_read = r#"swale_events_in_total{swale_dev_kind="Ingestion",swale_dev_name="site"} 2000"#;
    wait_for(|| get(format!("{}/metrics", live.health)).1.lines().any(|line| line == all_read));
    wait_for(|| ["healthz", "readyz"].iter().all(|route| get(format!("{}/{route}", live.health)).0 == 200));
    live.stop();
    live.says("Standard output isn't being read");
}
