//! Mistakes and slow neighbours that must not stall a site, or erase its past.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};
use swale_tests::{DataSite, FakeDisk, Mosquitto, eventually, reading};

use crate::webhook::Webhook;
use crate::{HOT, MEASUREMENTS, VENT, column, post, wait_for_command};

const TOTAL: &str =
    "{quantity: t, statistic: Sum, over: AllReadings, window: {size: 87600h}, emit: OnReading}";

/// A bad edit whose problems take more than a pipe holds.
fn write_many_bad_rules(site: &DataSite) {
    let ids = Vec::from_iter((0..2_000).map(|nth| format!("Threshold/rule-{nth}")));
    site.write_manifests(&Vec::from_iter(ids.iter().map(|id| (id.as_str(), "{quantity: t, abov: 1}"))));
}

#[track_caller]
fn wait_for_problem(site: &DataSite, phrase: &str) {
    let has_it =
        |pipeline: &Value| pipeline["problems"][0].as_str().is_some_and(|text| text.contains(phrase));
    site.console.get_when("pipeline", has_it);
}

#[track_caller]
fn wait_for_total(site: &DataSite, is_there: bool) {
    site.console.get_when("pipeline", |pipeline| {
        let mut resources = pipeline["resources"].as_array().unwrap().iter();
        pipeline["problems"] == json!([])
            && resources.any(|one| one["id"] == "WindowedStatistic/total") == is_there
    });
}

/// A site that also reads the folder `more`, in which `total.yaml` has a sum. Gives that file's text too.
fn site_with_total(name: &str) -> (DataSite, String) {
    let mut site = DataSite::new(name, &[]);
    let manifest = format!(
        "{{apiVersion: swale.dev/v1alpha1, kind: WindowedStatistic, metadata: {{name: total}}, spec: {TOTAL}}}"
    );
    fs::create_dir(site.folder.join("more")).unwrap();
    fs::write(site.folder.join("more/total.yaml"), &manifest).unwrap();
    site.flags.push("more".into());
    (site, manifest)
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn an_alarm_whose_template_doubles_a_string_is_sent_plainly() {
    let webhook = Webhook::start();
    let doubling = "{% set text = message %}".to_owned() + &"{% set text = text ~ text %}".repeat(18);
    let body = format!(r#"body: '{doubling}{{"text": "{{{{ text }}}}"}}', url:"#);
    let sink = webhook.sink("inputs: [{from: Threshold/hot}]").replace("url:", &body);
    let site = DataSite::new("site-doubling", &[HOT, ("Sink/pager", &sink)]);
    let _server = site.start();
    post(&site, 30.0, None);
    let sent = webhook.events_when(|events| !events.is_empty()).remove(0);
    let text = sent["text"].as_str().unwrap();
    assert!(text.contains("Firing Threshold/hot") && text.contains("over 1 MiB"), "{text}");
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn with_standard_error_unread_a_site_serves_through_a_bad_edit_and_ends_on_sigterm() {
    let site = DataSite::new("site-unread-errors", &[HOT, VENT]);
    assert!(Command::new("mkfifo").arg(site.folder.join("errors")).status().unwrap().success());
    let server = site.start_with(|command| {
        let mut shell = Command::new("sh");
        // The site holds the pipe's other end itself, and never reads it.
        shell.args(["-c", r#"exec "$0" "$@" 2<>errors"#]).arg(command.get_program()).args(command.get_args());
        shell.current_dir(&site.folder);
        *command = shell;
    });
    write_many_bad_rules(&site);
    wait_for_problem(&site, "spec.abov");
    post(&site, 30.0, None);
    wait_for_command(&site, "open");
    server.stop();
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_site_that_ends_prints_all_that_it_has_said() {
    let site = DataSite::new("site-last-words", &[]);
    write_many_bad_rules(&site);
    let said = String::from_utf8(site.run("run site.yaml --data=data").stderr).unwrap();
    assert_eq!(said.lines().filter(|line| line.contains("spec.abov")).count(), 2_000, "{said:.500}");
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn an_empty_manifest_deletes_nothing_even_at_a_start() {
    let (site, manifest) = site_with_total("site-empty-manifest");
    // A file that never had a resource is no mistake.
    fs::write(site.folder.join("more/unused.yaml"), "").unwrap();
    let server = site.start();
    post(&site, 1.0, None);
    fs::write(site.folder.join("more/total.yaml"), "").unwrap();
    wait_for_problem(&site, "total.yaml: is empty");
    post(&site, 2.0, None);
    server.stop();
    let _server = site.start();
    wait_for_problem(&site, "total.yaml: is empty");
    fs::write(site.folder.join("more/total.yaml"), manifest).unwrap();
    wait_for_total(&site, true);
    post(&site, 4.0, None);
    assert_eq!(column(&site.wait_for("windowed_*", 3), "value"), json!([1.0, 3.0, 7.0]));
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn the_log_names_what_an_edit_deletes_even_while_the_site_is_stopped() {
    let site = DataSite::new("site-deletions", &[HOT, VENT]);
    let server = site.start();
    site.write_manifests(&[HOT]);
    eventually("the log", || server.log().contains("deleted Actuator/vent").then_some(()));
    server.stop();
    site.write_manifests(&[]);
    let server = site.start();
    eventually("the log", || server.log().contains("deleted Threshold/hot").then_some(()));
    assert!(["Actuator", "Ingestion"].iter().all(|kind| !server.log().contains(&format!("deleted {kind}"))));
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn nine_hundred_unfinished_uploads_keep_no_prompt_sender_out() {
    let site = DataSite::new("site-uploads", &[]);
    let _server = site.start();
    let paths = ["/api/v1/sensor-telemetry-events", "/write", "/api/v1/commands/g/vent", "/data/report"];
    let upload = |path: &&str| {
        let mut stream = TcpStream::connect(&site.gateway.address).unwrap();
        let head = format!("POST {path} HTTP/1.1\r\nContent-Length: 1000001\r\n\r\n");
        // One that is refused is closed.
        let _ = stream.write_all(&[head.as_bytes(), &vec![b' '; 1_000_000]].concat());
        stream
    };
    let _unfinished = Vec::from_iter(paths.iter().cycle().take(900).map(upload));
    post(&site, 1.0, None);
    site.gateway.post(&vec![reading("g", "b", 1.0, None); 1_000]);
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn made_up_ids_on_mqtt_are_dead_letters_that_name_the_subscription_and_a_real_node_gets_in() {
    let (mut site, mosquitto) =
        (DataSite::new("site-new-nodes", &[]), Mosquitto::start("site-new-nodes-broker"));
    let mqtt = json!({"broker": mosquitto.broker(), "subscriptions": [{"topic": "farm/{node}"}]});
    fs::write(site.folder.join("gateway.json"), json!({"maxNewNodes": 1, "mqtt": mqtt}).to_string()).unwrap();
    site.flags.push("--gateway-config=gateway.json".into());
    let server = site.start();
    eventually("the broker", || (server.metric("swale_gateway_mqtt_connected") == 1.0).then_some(()));
    for (value, node) in (1..).zip(["one", "two", "real", "real"]) {
        mosquitto.publish(&format!("farm/{node}"), "-s", format!("t,{value}"));
    }
    assert_eq!(column(&site.wait_for(MEASUREMENTS, 2), "value"), json!([1.0, 4.0]));
    let letter = site.wait_for("dead_letter_event", 2).remove(0).to_string();
    assert!(letter.contains("the subscription `farm/{node}`") && letter.contains("maxNewNodes"), "{letter}");
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_site_is_unhealthy_while_its_rules_cant_run_and_asks_for_no_restart() {
    let (site, mut disk) = (DataSite::new("site-unhealthy", &[HOT]), FakeDisk::new("site-unhealthy"));
    let server = site.start_with(|command| disk.give_to(command, &site.data(), 0));
    assert_eq!(server.status("/healthz"), Some(200));
    disk.set_full(true);
    assert_eq!(site.gateway.try_post(&reading("g", "a", 20.0, None).to_string()), Some(503));
    eventually("a failure", || (server.status("/healthz")? == 503).then_some(()));
    assert_eq!(server.status("/livez"), Some(200));
    disk.set_full(false);
    eventually("health", || (server.status("/healthz")? == 200).then_some(()));
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_deleted_total_carries_on_if_it_returns_within_a_day_and_starts_afresh_after_that() {
    let total = [("WindowedStatistic/total", TOTAL)];
    let (site, clock) = (DataSite::new("site-returns", &total), swale_tests::FakeClock::new("site-returns"));
    let server = site.start_with(|command| clock.give_to(command));
    post(&site, 1.0, None);
    site.write_manifests(&[]);
    wait_for_total(&site, false);
    post(&site, 2.0, None);
    server.stop();
    site.write_manifests(&total);
    let server = site.start_with(|command| clock.give_to(command));
    post(&site, 4.0, None);
    assert_eq!(column(&site.wait_for("windowed_*", 3), "value"), json!([1.0, 3.0, 7.0]));

    site.write_manifests(&[]);
    wait_for_total(&site, false);
    post(&site, 8.0, None);
    server.stop();
    clock.set_ahead(25 * 3_600);
    site.write_manifests(&total);
    let _server = site.start_with(|command| clock.give_to(command));
    post(&site, 16.0, None);
    // A new computation reads the history, and writes nothing for it.
    assert_eq!(column(&site.wait_for("windowed_*", 4), "value"), json!([1.0, 3.0, 7.0, 31.0]));
}
