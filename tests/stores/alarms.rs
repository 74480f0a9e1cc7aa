//! Alarms that reach a person, by e-mail and through Alertmanager, and the heartbeat that tells of Swale's own death.

use std::process::Command;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;
use std::{fs, thread};

use axum::http::HeaderMap;
use serde_json::{Value, json};
use swale_events::Timestamp;
use swale_tests::{DataSite, FakeClock, Process, block_on, eventually, free_port, http, reading, scratch};

use crate::PASSWORD;
use crate::installation::Installation;
use crate::smtp::Smtp;

const FROST: (&str, &str) = ("Threshold/frost", "{quantity: t, below: 2, severity: Critical}");

struct Alertmanager {
    url: String,
    _process: Process,
}

impl Alertmanager {
    fn start() -> Self {
        let port = free_port();
        let folder = scratch(&format!("alertmanager-{port}"));
        fs::write(folder.join("config"), "{route: {receiver: none}, receivers: [{name: none}]}").unwrap();
        let mut command = Command::new("prometheus-alertmanager");
        command.args(["--config.file=config", "--storage.path=data", "--cluster.listen-address="]);
        command.arg(format!("--web.listen-address=127.0.0.1:{port}")).current_dir(&folder);
        Self {
            url: format!("http://127.0.0.1:{port}"),
            _process: Process::start(&mut command, folder.join("log")),
        }
    }

    /// Waits until so many are firing.
    #[track_caller]
    fn wait_for(&self, count: usize) -> Vec<Value> {
        eventually(&format!("{count} alerts in Alertmanager"), || {
            let mut answer = http().get(format!("{}/api/v2/alerts", self.url)).call().ok()?;
            serde_json::from_reader(answer.body_mut().as_reader())
                .ok()
                .filter(|alerts: &Vec<_>| alerts.len() == count)
        })
    }
}

fn email(person: &str, more: &str) -> String {
    format!(
        "{{inputs: [{{alerts: Warning}}], {more} email: {{to: [{person}@example.org], serverFrom: {{name: smtp}}}}}}"
    )
}

fn a_frost_alarm_repeats_escalates_and_stops_when_acknowledged(is_on_kafka: bool) {
    let alertmanager = Alertmanager::start();
    let forward =
        format!("{{inputs: [{{from: Threshold/frost}}], alertmanager: {{url: '{}'}}}}", alertmanager.url);
    let (night, owner) = (email("night", "repeat: 3s,"), email("owner", "after: 20s,"));
    let resources = [FROST, ("Sink/night", &night), ("Sink/owner", &owner), ("Sink/forward", &forward)];
    let mut site = Installation::new("frost", is_on_kafka, &resources);
    let smtp = Smtp::start(&site);
    site.start(None);

    site.post(&[reading("house", "first", -3.0, None)]);
    let mails = smtp.wait_for(2, "night", "first");
    assert!(
        mails[0].subject.starts_with("[Critical] Firing: ")
            && mails[1].subject.starts_with("[Critical] Still firing: "),
        "{mails:?}"
    );
    let labels = json!({"alertname": "frost", "source": "Threshold/frost", "severity": "critical", "group": "house", "node": "first"});
    assert_eq!(alertmanager.wait_for(1)[0]["labels"], labels);

    site.kill();
    let before = smtp.mails("night", "first").len();
    assert!(smtp.mails("owner", "").is_empty());
    site.start(None);
    smtp.wait_for(1, "owner", "first");
    smtp.wait_for(before + 2, "night", "first");

    // As the mail advises.
    let advice = mails[0].body.rsplit("swale ").next().unwrap().trim();
    site.console.get_when("alerts", |alerts| alerts["firingCount"] == 1);
    assert_eq!(site.swale(advice), "Acknowledged 1 alert.\n");
    alertmanager.wait_for(0);
    assert!(site.swale("silence --node muted --for 1h").contains("by night"));

    site.kill();
    let before = smtp.mails("night", "first").len();
    site.start(None);
    let forger = "second\r\nBcc: other@example.org";
    site.post(&[reading("house", "muted", -3.0, None), reading("house", forger, -3.0, None)]);
    for mail in smtp.wait_for(3, "night", "second") {
        assert!(mail.to == ["night@example.org"] && !mail.headers.contains(&"Bcc".into()), "{mail:?}");
    }
    assert_eq!(
        [("night", "first"), ("owner", "first"), ("night", "muted")]
            .map(|(to, about)| smtp.mails(to, about).len()),
        [before, 1, 0]
    );
    assert_eq!(alertmanager.wait_for(1)[0]["labels"]["node"], forger);
    assert!(site.swale("acknowledge").contains("(acknowledged by night)"));

    site.post(&[reading("house", "first", 9.0, None), reading("house", forger, 9.0, None)]);
    smtp.wait_for(1, "owner", "Resolved");
    alertmanager.wait_for(0);
    assert!(site.servers.values().all(|server| !server.log().contains(PASSWORD)));
}

#[test]
#[ignore = "needs Alertmanager: tests/run stores"]
fn on_one_machine_a_frost_alarm_repeats_escalates_and_stops_when_acknowledged() {
    a_frost_alarm_repeats_escalates_and_stops_when_acknowledged(false);
}

#[test]
#[ignore = "needs Kafka: tests/run stores"]
fn on_kafka_a_frost_alarm_repeats_escalates_and_stops_when_acknowledged() {
    a_frost_alarm_repeats_escalates_and_stops_when_acknowledged(true);
}

#[test]
#[ignore = "needs Kafka: tests/run stores"]
fn five_hundred_sensors_that_fall_silent_give_one_mail_which_waits_out_a_wrong_password() {
    for is_on_kafka in [false, true] {
        let resources =
            [("Pattern/silent", "{quantity: t, silentFor: 2s}"), ("Sink/night", &*email("night", ""))];
        let mut site = Installation::new("storm", is_on_kafka, &resources);
        let smtp = Smtp::start(&site);
        site.set_secret("smtp", "password", "wrong");
        site.start(None);
        site.post(&Vec::from_iter(
            (0..500).map(|nth| reading(&format!("g{}", nth % 7), &format!("n{nth}"), 1.0, None)),
        ));
        eventually("the refusal", || site.servers.values().find(|server| server.log().contains("(535)")));
        site.set_secret("smtp", "password", PASSWORD);
        let mails = smtp.wait_for(1, "night", "");
        assert!(
            mails.len() == 1 && mails[0].subject.contains("500 alerts of Pattern/silent are firing"),
            "{mails:?}"
        );
    }
}

#[test]
#[ignore = "needs aiosmtpd: tests/run stores"]
fn a_refused_mail_or_recipient_holds_up_no_other_and_a_recipient_who_is_put_off_is_tried_again() {
    let sink = email("night@example.org, unknown@example.org, busy", "");
    let mut site = Installation::new("refusals", false, &[FROST, ("Sink/night", &sink)]);
    let smtp = Smtp::start(&site);
    site.start(None);
    site.post(&[reading("house", "spam", -3.0, None), reading("house", "plain", -3.0, None)]);
    smtp.wait_for(1, "busy", "plain");
    assert_eq!([smtp.mails("night", "plain").len(), smtp.mails("", "spam").len()], [1, 0]);
    let letters =
        site.console.get_when("dead-letters", |letters| letters["counts"][0]["count"] == 2).to_string();
    assert!(letters.contains("(554)") && letters.contains("unknown@example.org"), "{letters}");
}

#[test]
#[ignore = "needs Alertmanager: tests/run stores"]
fn an_alert_fires_is_raised_and_ends_in_alertmanager_whatever_swales_clock_says() {
    for seconds in [2, 7_200, -7_200] {
        let (alertmanager, name) = (Alertmanager::start(), format!("skew{seconds}"));
        let sink =
            format!("{{inputs: [{{from: Threshold/frost}}], alertmanager: {{url: '{}'}}}}", alertmanager.url);
        let site = DataSite::new(&name, &[(FROST.0, "{quantity: t, below: 2}"), ("Sink/forward", &sink)]);
        let clock = FakeClock::new(&name);
        clock.set_ahead(seconds);
        let _server = site.start_with(|command| clock.give_to(command));
        site.gateway.post(&[reading("house", "a", -3.0, None)]);
        assert_eq!(alertmanager.wait_for(1)[0]["labels"]["severity"], "warning");
        site.write_manifests(&[FROST, ("Sink/forward", &sink)]);
        eventually("the raised alert", || {
            (alertmanager.wait_for(1)[0]["labels"]["severity"] == "critical").then_some(())
        });
        site.gateway.post(&[reading("house", "a", 9.0, None)]);
        alertmanager.wait_for(0);
    }
}

#[test]
#[ignore = "needs Alertmanager: tests/run stores"]
fn the_frosts_of_a_loggers_upload_reach_mail_and_alertmanager_in_one_summary() {
    let alertmanager = Alertmanager::start();
    let forward =
        format!("{{inputs: [{{from: Threshold/frost}}], alertmanager: {{url: '{}'}}}}", alertmanager.url);
    let mut site = Installation::new(
        "logger",
        false,
        &[FROST, ("Sink/night", &email("night", "")), ("Sink/forward", &forward)],
    );
    let smtp = Smtp::start(&site);
    site.start(None);
    let start = Timestamp::now() - 3_600_000;
    let times = [0, 1, 2, 3].map(|nth| start + nth * 600_000);
    site.post(&Vec::from_iter(
        times
            .iter()
            .zip([-3.0, 9.0, -1.0, 9.0])
            .map(|(time, value)| reading("house", "a", value, Some(time.0))),
    ));
    let mails = smtp.wait_for(1, "night", "");
    assert!(
        mails.len() == 1 && mails[0].subject.contains("2 alerts of Threshold/frost fired and have ended"),
        "{mails:?}"
    );
    assert!(times.iter().all(|time| mails[0].body.contains(&time.to_string())), "{mails:?}");
    let alert = alertmanager.wait_for(1).remove(0);
    assert!(
        alert["labels"]["missed"] == "true"
            && alert["annotations"]["summary"].as_str().unwrap().starts_with("2 alerts")
    );
}

/// Gives its URL, and each request's headers and body.
fn listener() -> (String, Receiver<(HeaderMap, String)>) {
    let ((sender, requests), port) = (channel(), free_port());
    let router = axum::Router::new()
        .fallback(async move |headers: HeaderMap, body: String| drop(sender.send((headers, body))));
    thread::spawn(move || {
        block_on(async {
            axum::serve(tokio::net::TcpListener::bind(("127.0.0.1", port)).await?, router).await
        })
    });
    (format!("http://127.0.0.1:{port}"), requests)
}

#[test]
#[ignore = "needs Kafka: tests/run stores"]
fn the_heartbeat_stops_without_readings_and_while_a_stage_is_stuck() {
    for is_on_kafka in [false, true] {
        let (url, beats) = listener();
        let sink = format!("{{heartbeat: {{url: '{url}', every: 1s}}}}");
        let mut site = Installation::new("heartbeat", is_on_kafka, &[FROST, ("Sink/watchdog", &sink)]);
        site.start(None);
        let beats_within = |seconds, has_readings| {
            (0..seconds * 2).any(|_| {
                if has_readings {
                    site.post(&[reading("house", "a", 9.0, None)]);
                }
                beats.recv_timeout(Duration::from_millis(500)).is_ok()
            })
        };
        // Those that were under way may still come.
        let falls_silent = |has_readings| (0..20).any(|_| !beats_within(6, has_readings));
        assert!(beats_within(60, true) && falls_silent(false) && beats_within(60, true));
        if let Some(rule) = site.servers.get(FROST.0) {
            rule.signal("STOP");
            assert!(falls_silent(true));
            rule.signal("CONT");
            assert!(beats_within(60, true));
        }
    }
}

#[test]
#[ignore = "needs the built programs: tests/run stores"]
fn a_webhook_has_its_secrets_headers_and_repeats_past_max_age_and_a_devices_text_adds_no_field() {
    let (url, requests) = listener();
    let form = "contentType: application/x-www-form-urlencoded, body: 'to=night&text={{ nodeId }}'";
    let sink = format!(
        "{{inputs: [{{alerts: Critical}}], repeat: 3s, webhook: {{url: '{url}', maxAge: 8s, headersFrom: {{name: pager}}, {form}}}}}"
    );
    let mut site = Installation::new("form", false, &[FROST, ("Sink/pager", &sink)]);
    site.set_secret("pager", "Authorization", "Bearer abc\n");
    site.start(None);
    site.post(&[reading("house", "a&to=other", -3.0, None)]);
    let (headers, body) = requests.recv_timeout(Duration::from_secs(60)).unwrap();
    assert_eq!(
        [&headers["authorization"], &headers["content-type"]],
        ["Bearer abc", "application/x-www-form-urlencoded"]
    );
    assert_eq!(body, "to=night&text=a%26to%3Dother");
    (0..4).for_each(|_| assert_eq!(requests.recv_timeout(Duration::from_secs(60)).unwrap().1, body));
}
