use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, thread};

use axum::http::{HeaderMap, Method, StatusCode};
use serde_json::{Value, json};
use swale_events::Timestamp;
use swale_tests::{FakeClock, block_on, column, eventually, free_port, program, reading, resource, scratch};

use crate::installation::Installation;
use crate::replay::{self, Replay, row};
use crate::{PASSWORD, SINK, site, wait_for_a_failure};

/// Is busy at first, and refuses any body with `bad` in it. Gives each body, and when it came.
fn serve(port: u16) -> Receiver<(String, Instant)> {
    let ((sender, receiver), is_busy) = (channel(), Arc::new(std::sync::Once::new()));
    let answer = move |body: String| {
        let mut status = if body.contains("bad") { StatusCode::BAD_REQUEST } else { StatusCode::OK };
        is_busy.call_once(|| status = StatusCode::TOO_MANY_REQUESTS);
        sender.send((body, Instant::now())).unwrap();
        async move { (status, [("Retry-After", "2")]) }
    };
    thread::spawn(move || {
        block_on(async {
            let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await.unwrap();
            axum::serve(
                listener,
                axum::Router::new().route(&format!("/{PASSWORD}"), axum::routing::post(answer)),
            )
            .await
        })
    });
    receiver
}

#[test]
#[ignore = "needs Kafka: tests/run stores"]
fn a_webhook_is_told_in_order_once_it_is_back_but_not_what_is_too_old_and_refusals_make_no_loop() {
    let webhook =
        r#"{urlFrom: {name: hook, key: url}, maxAge: 1h, body: '{"text": "{{ nodeId }}{{ original }}"}'}"#;
    let sink = format!("{{inputs: [{{from: Threshold/hot}}], webhook: {webhook}}}");
    let letters = format!("{{inputs: [{{deadLetters: true}}], webhook: {webhook}}}");
    let site = site(
        "webhook",
        &[("Threshold/hot", "{quantity: t, above: 28}"), (SINK, &sink), ("Sink/letters", &letters)],
    );
    let port = free_port();
    site.set_secret("hook", "url", &format!("http://127.0.0.1:{port}/{PASSWORD}"));
    let mut servers = site.start();
    servers.remove("Sink/letters");

    let old = reading("g", "old", 30.0, Some(Timestamp::now().0 - 7_200_000));
    site.post(&[
        old,
        reading("g", "a\"\n", 30.0, None),
        reading("g", "bad", 30.0, None),
        reading("g", "c", 30.0, None),
    ]);
    wait_for_a_failure(&servers[SINK]);
    let requests = serve(port);
    let heard = [(); 4].map(|()| requests.recv_timeout(Duration::from_secs(60)).unwrap());
    let texts = heard.each_ref().map(|(body, _)| serde_json::from_str::<Value>(body).unwrap()["text"].take());
    assert_eq!(texts, ["a\"\n", "a\"\n", "bad", "c"]);
    assert!(heard[1].1 - heard[0].1 >= Duration::from_secs(2));
    let dead_letters = site.topic("dead_letter_event");
    assert_eq!(column(&site.wait_for(&dead_letters, 2), "reason"), json!(["TooOld", "Refused"]));
    assert!(!servers[SINK].log().contains(PASSWORD));

    let second = site.engine("Sink/letters");
    eventually("the refusal", || {
        (second.metric("swale_events_rejected_total{reason=\"Refused\"") == 1.0).then_some(())
    });
    assert_eq!(site.read(&dead_letters).len(), 2);
}

#[test]
#[ignore = "runs the built program: tests/run stores"]
fn a_replay_calls_a_webhook_only_when_told_to() {
    let (folder, port) = (scratch("replay-webhook"), free_port());
    let webhook = json!({"url": format!("http://127.0.0.1:{port}/{PASSWORD}"), "body": "{{ value }}"});
    let manifests = [
        resource("Ingestion", "site", json!({"quantities": [{"name": "t"}, {"name": "u"}]})),
        resource("Sink", "out", json!({"inputs": [{"quantity": "t"}], "webhook": webhook})),
    ];
    fs::write(folder.join("site.yaml"), manifests.map(|one| one.to_string()).join("\n---\n")).unwrap();
    fs::write(folder.join("in.csv"), "time,t,u\n2026-06-01T10:00:00Z,1.5,7\n2026-06-01T10:01:00Z,2.5,7\n")
        .unwrap();
    let requests = serve(port);
    let run = |flags: &[&str]| {
        let mut command = program("swale");
        let ran = command
            .args(["run", "site.yaml", "--input=in.csv"])
            .args(flags)
            .current_dir(&folder)
            .output()
            .unwrap();
        assert!(ran.status.success(), "{ran:?}");
        requests.try_iter().map(|(body, _)| body).collect::<Vec<_>>()
    };
    assert_eq!(run(&[]), [""; 0]);
    assert_eq!(run(&["--sinks"]), ["1.5", "1.5", "2.5"]);
}

/// Replays two readings to a server that gives every request this answer. Gives each one's method, type and body.
fn redirected(status: u16, location: &'static str, is_delivery: bool) -> (Replay, Receiver<String>) {
    let (sender, requests) = channel();
    let answer = move |method: Method, headers: HeaderMap, body: String| {
        let _ = sender.send(format!("{method} {:?} {body}", headers.get("content-type")));
        async move { (StatusCode::from_u16(status).unwrap(), [("Location", location)]) }
    };
    let url = replay::serve(axum::Router::new().fallback(answer)) + "/hook";
    let mut sink =
        json!({"webhook": {"urlFrom": {"name": "store", "key": "key"}, "body": "[[{{ value }}]]"}});
    sink["webhook"]["redirectIsDelivery"] = is_delivery.into();
    let name = format!("redirect-{is_delivery}-{status}{}", location.replace('/', "-"));
    (Replay::start(&name, sink, &url, &[row(0, 1.5), row(1, 2.5)]), requests)
}

#[test]
#[ignore = "runs the built program: tests/run stores"]
fn a_webhook_whose_redirects_are_deliveries_gets_each_event_once_and_an_array_as_json() {
    for status in [302, 303] {
        let (replay, requests) = redirected(status, "/echo", true);
        assert_eq!(replay.refusals(), [""; 0]);
        let wanted = [1.5, 2.5].map(|value| format!("POST Some(\"application/json\") [[{value}]]"));
        assert_eq!(requests.try_iter().collect::<Vec<_>>(), wanted);
    }
}

#[test]
#[ignore = "runs the built program: tests/run stores"]
fn a_webhook_that_has_moved_or_wants_a_sign_in_is_an_outage_that_says_so() {
    for (status, location) in [(301, "/new"), (307, "/new"), (308, "/new"), (302, "/hook/"), (303, "/login")]
    {
        let (mut replay, requests) = redirected(status, location, true);
        replay.wait_for_an_outage("has moved or wants a sign-in");
        let heard = [(); 2].map(|()| requests.recv_timeout(Duration::from_secs(60)).unwrap());
        assert!(heard.iter().all(|request| request.ends_with("[[1.5]]")), "{heard:?}");
    }
}

#[test]
#[ignore = "runs the built program: tests/run stores"]
fn a_redirect_is_no_delivery_unless_the_sink_says_so() {
    let (mut replay, requests) = redirected(302, "/portal", false);
    replay.wait_for_an_outage("set `redirectIsDelivery: true`");
    assert!(requests.iter().take(2).all(|request| request.ends_with("[[1.5]]")));
}

/// Gives its URL, and the bodies that it has taken. It takes those to which `answer` gives 200.
fn answering(
    answer: impl Fn(&str) -> u16 + Clone + Send + Sync + 'static,
) -> (String, Arc<Mutex<Vec<Value>>>) {
    let taken = Arc::new(Mutex::new(Vec::new()));
    let ours = taken.clone();
    let url = replay::serve(axum::Router::new().fallback(async move |body: String| {
        let status = answer(&body);
        ours.lock().unwrap().extend((status == 200).then(|| serde_json::from_str(&body).unwrap()));
        StatusCode::from_u16(status).unwrap()
    }));
    (url, taken)
}

#[track_caller]
fn wait_for_bodies(taken: &Mutex<Vec<Value>>, count: usize) -> Vec<Value> {
    eventually("the webhook's bodies", || {
        Some(taken.lock().unwrap().clone()).filter(|all| all.len() >= count)
    })
}

fn field(events: &[Value], name: &str) -> Value {
    events.iter().map(|event| event[name].clone()).collect()
}

const HOT: (&str, &str) = ("Threshold/hot", "{quantity: t, above: 28, severity: Critical}");

fn pager(url: &str) -> String {
    format!("{{inputs: [{{from: Threshold/hot}}], webhook: {{url: '{url}'}}}}")
}

#[test]
#[ignore = "needs Kafka: tests/run stores"]
fn each_delivery_outlasts_a_kill_and_a_500_on_one_alarm_holds_up_no_other() {
    for is_on_kafka in [false, true] {
        let (allowance, refusals) = (Arc::new(AtomicUsize::new(1)), Arc::new(AtomicUsize::new(0)));
        let (left, refused) = (allowance.clone(), refusals.clone());
        let (url, taken) = answering(move |body| match left.load(Ordering::SeqCst) {
            0 => (refused.fetch_add(1, Ordering::SeqCst), 429).1,
            _ if body.contains("odd-one") => 500,
            _ => (left.fetch_sub(1, Ordering::SeqCst), 200).1,
        });
        let mut site = Installation::new("one-at-a-time", is_on_kafka, &[HOT, (SINK, &pager(&url))]);
        site.start(None);
        site.post(&["a", "odd-one", "b", "c"].map(|node| reading("g", node, 30.0, None)));
        eventually("the next request", || (refusals.load(Ordering::SeqCst) > 0).then_some(()));
        site.kill();
        allowance.store(9, Ordering::SeqCst);
        site.start_stages();
        assert_eq!(field(&wait_for_bodies(&taken, 3), "nodeId"), json!(["a", "b", "c"]));
    }
}

#[test]
#[ignore = "needs Kafka: tests/run stores"]
fn a_refused_alarm_is_a_health_alert_until_it_is_delivered_after_a_restart() {
    for is_on_kafka in [false, true] {
        let status = Arc::new(AtomicUsize::new(400));
        let answer = status.clone();
        let (url, taken) = answering(move |_| answer.load(Ordering::SeqCst) as u16);
        let (other_url, told) = answering(|_| 200);
        let other = format!("{{inputs: [{{alerts: Critical}}], webhook: {{url: '{other_url}'}}}}");
        let mut site =
            Installation::new("refused", is_on_kafka, &[HOT, (SINK, &pager(&url)), ("Sink/other", &other)]);
        site.start(None);
        site.post(&[reading("g", "a", 30.0, None)]);
        let health = |state: &str| {
            let is_it = |event: &&Value| event["check"] == "Undelivered" && event["state"] == state;
            eventually(state, || told.lock().unwrap().iter().find(is_it).cloned())
        };
        let firing = health("Firing");
        assert_eq!(json!([firing["source"], firing["affects"]]), json!([SINK, [HOT.0]]));
        if is_on_kafka {
            eventually("the pod's readiness", || {
                (site.servers[SINK].status("/readyz") == Some(503)).then_some(())
            });
        } else {
            site.console.get_when("pipeline", |pipeline| pipeline.to_string().contains("answered 400"));
        }
        site.kill();
        status.store(200, Ordering::SeqCst);
        site.start(None);
        assert_eq!(health("Resolved")["id"], firing["id"]);
        assert_eq!(field(&wait_for_bodies(&taken, 1), "nodeId"), json!(["a"]));
    }
}

#[test]
#[ignore = "needs Kafka: tests/run stores"]
fn on_kafka_a_sink_that_is_stuck_for_five_minutes_fires_a_health_alert_and_then_delivers_all() {
    let status = Arc::new(AtomicUsize::new(503));
    let answer = status.clone();
    let (url, taken) = answering(move |_| answer.load(Ordering::SeqCst) as u16);
    let mut site =
        site("stuck", &[(SINK, &format!("{{inputs: [{{quantity: t}}], webhook: {{url: '{url}'}}}}"))]);
    let (mut servers, clock) = (site.start(), FakeClock::new("stuck"));
    servers.remove(SINK).unwrap().stop();
    site.clock = Some(clock.clone());
    let sink = site.engine(SINK);
    site.post(&Vec::from_iter((0..1_100).map(|nth| reading("g", "a", nth.into(), None))));
    eventually("the Sink to be full", || (sink.metric("swale_events_in_total") >= 1_000.0).then_some(()));
    clock.set_ahead(301);
    let health = site.topic(swale_events::topics::HEALTH_ALERTS);
    assert_eq!(column(&site.wait_for(&health, 1), "check"), json!(["Undelivered"]));
    status.store(200, Ordering::SeqCst);
    assert_eq!(column(&site.wait_for(&health, 2), "state"), json!(["Firing", "Resolved"]));
    assert_eq!(
        field(&wait_for_bodies(&taken, 1_100), "value"),
        json!(Vec::from_iter((0..1_100).map(f64::from)))
    );
}

#[test]
#[ignore = "needs Kafka: tests/run stores"]
fn what_waits_for_a_store_outlasts_an_edit_that_gives_the_sink_alerts_and_one_task() {
    let (away, _) = answering(|_| 503);
    let before = format!("{{inputs: [{{quantity: t}}], webhook: {{url: '{away}'}}}}");
    let mut site = site("handover", &[HOT, (SINK, &before)]);
    let mut servers = site.start();
    let values = [30.0, 20.0, 30.0].map(|value| reading("g", "a", value, None));
    site.post(&Vec::from_iter(
        values.into_iter().chain((0..20).map(|nth| reading(&format!("g{nth}"), "b", 1.0, None))),
    ));
    site.wait_for(&site.topic("alert_event"), 3);
    eventually("the readings to be committed", || {
        (servers[SINK].metric("swale_events_in_total") == 23.0).then_some(())
    });
    servers.remove(SINK).unwrap().stop();

    let (url, taken) = answering(|_| 200);
    site.apply(&[
        HOT,
        (SINK, &format!("{{inputs: [{{quantity: t}}, {{alerts: Info}}], webhook: {{url: '{url}'}}}}")),
    ]);
    let _sink = site.engine(SINK);
    let (alerts, readings): (Vec<_>, Vec<_>) =
        wait_for_bodies(&taken, 24).into_iter().partition(|event| event["severity"].is_string());
    assert_eq!((field(&alerts, "state"), readings.len()), (json!(["Firing"]), 23));
}

#[test]
#[ignore = "runs the built program: tests/run stores"]
fn a_template_that_fails_gives_a_plain_message_in_the_bodys_own_shape() {
    let (url, taken) = answering(|_| 200);
    let body = r#"{"chat": 7, "content": "{{ message | e }}, at most {{ peak | round(1) }}"}"#;
    let sink = format!("{{inputs: [{{from: Threshold/hot}}], webhook: {{url: '{url}', body: '{body}'}}}}");
    let mut site = Installation::new("fallback", false, &[HOT, (SINK, &sink)]);
    site.start(None);
    site.post(&[reading("g", "a\\", 30.0, None)]);
    let first = wait_for_bodies(&taken, 1).remove(0);
    let text = first["content"].as_str().unwrap();
    assert!(
        first["chat"] == 7 && text.starts_with("Critical Firing Threshold/hot: g/a\\: t is 30"),
        "{first}"
    );
    site.post(&[reading("g", "a\\", 20.0, None)]);
    let second = wait_for_bodies(&taken, 2).remove(1);
    assert_eq!(second["content"], "g&#x2f;a\\: t is 20, back within its limit, at most 30.0");
}
