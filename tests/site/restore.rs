//! A site that starts on a backup, which was made a moment ago, in a frost that is over.

use serde_json::{Value, json};
use swale_tests::{DataSite, eventually, reading};

use crate::column;
use crate::webhook::Webhook;

const FROST: (&str, &str) = ("Threshold/frost", "{quantity: t, below: 2}");

fn heater(runtime: &str) -> (&'static str, String) {
    let fields = "from: Threshold/frost, device: heater, onFiring: 'on', onResolved: 'off'";
    ("Actuator/heater", format!("{{{fields}, runtime: {runtime}}}"))
}

/// What the gateway hands a group's heater.
fn command(site: &DataSite, group: &str) -> Value {
    eventually("the gateway to have read the commands", || {
        let (status, _, mut given) = site.gateway.command(&format!("{group}/heater"), None);
        (status != 503).then(|| given["command"].take())
    })
}

#[track_caller]
fn wait_until_on(site: &DataSite, group: &str) {
    eventually("the heater", || (command(site, group) == "on").then_some(()));
}

#[track_caller]
fn wait_until_off_and_never_on(site: &DataSite, group: &str) {
    eventually("the resting command", || {
        let given = command(site, group);
        assert_ne!(given, "on", "{group}");
        (given == "off").then_some(())
    });
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_restored_site_switches_nothing_on_until_a_fresh_reading_says_so() {
    let (old_relay, relay) = (Webhook::start(), Webhook::start());
    let new_site = |name: &str, relay: &Webhook| {
        let ((id, heater), sink) = (heater("{}"), relay.sink("inputs: [{from: Actuator/heater}]"));
        DataSite::new(name, &[FROST, (id, &heater), ("Sink/relay", &sink)])
    };
    let (site, restored) = (new_site("site-frost", &old_relay), new_site("site-frost-restored", &relay));
    // So that the backup has commands which the Sink has yet to send.
    old_relay.set_down(true);
    let server = site.start();
    site.gateway.post(&[reading("cold", "a", 0.0, None), reading("held", "b", 20.0, None)]);
    site.console.get_when("actuators", |all| all["devices"].as_array().unwrap().len() == 2);
    assert_eq!(
        site.console.ask("PUT", "actuators/held/heater/override", r#"{"command": "on"}"#).unwrap().0,
        200
    );
    ["cold", "held"].iter().for_each(|group| wait_until_on(&site, group));
    server.stop();
    let server = site.start();
    site.gateway.post(&[reading("colder", "c", -5.0, None)]);
    wait_until_on(&site, "colder");
    site.printed(&format!("backup --data=data {}", restored.data().display()));
    drop(server);

    let groups = ["cold", "colder", "held"];
    for _ in ["the restore", "a restart after it"] {
        let _server = restored.start();
        groups.iter().for_each(|group| wait_until_off_and_never_on(&restored, group));
        let sent = relay.events_when(|sent| {
            groups.iter().all(|group| sent.iter().any(|one| one["nodeGroupId"] == *group))
        });
        assert_eq!(column(&sent, "command"), json!(vec!["off"; sent.len()]));
        restored.console.wait_until_caught_up();
        assert!(!restored.console.get("actuators").to_string().contains("override"));
    }

    let server = restored.start();
    restored.gateway.post(&[reading("cold", "a", 0.5, None)]);
    wait_until_on(&restored, "cold");
    drop(server);
    let _server = restored.start();
    assert_eq!(groups.map(|group| command(&restored, group)), ["on", "off", "off"]);
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn an_actuator_that_was_suspended_in_the_backup_waits_for_a_fresh_reading_too() {
    let (site, restored) = (DataSite::new("site-paused", &[]), DataSite::new("site-paused-restored", &[]));
    let apply = |site: &DataSite, runtime: &str| {
        let (id, heater) = heater(runtime);
        site.write_manifests(&[FROST, (id, &heater)]);
    };
    apply(&site, "{}");
    let server = site.start();
    site.gateway.post(&[reading("cold", "a", 0.0, None)]);
    wait_until_on(&site, "cold");
    server.stop();
    apply(&site, "{suspend: true}");
    let server = site.start();
    assert_eq!(command(&site, "cold"), "on");
    site.gateway.post(&[reading("cold", "a", 0.5, None)]);
    site.printed(&format!("backup --data=data {}", restored.data().display()));
    drop(server);

    apply(&restored, "{}");
    let _server = restored.start();
    wait_until_off_and_never_on(&restored, "cold");
    restored.gateway.post(&[reading("other", "b", 20.0, None)]);
    wait_until_off_and_never_on(&restored, "other");
    assert_eq!(command(&restored, "cold"), "off");
}
