//! `swale check` against a real site, as each of its parts fails.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use swale_tests::{DataSite, FakeClock, FakeDisk, Mosquitto, eventually, free_port, reading};

use crate::webhook::Webhook;
use crate::{HOT, post};

const RELAY: (&str, &str) = (
    "Actuator/vent",
    "{from: Threshold/hot, device: vent, onFiring: 'ON', onResolved: 'OFF', confirmWithin: 1s, \
     mqtt: {topic: vent/set, body: '{{ command }},{{ ttl }}', stateTopic: vent/state}}",
);

/// The exit status and the screen, on a machine whose `timedatectl` gives that answer about its clock.
fn check(site: &DataSite, is_synchronized: &str, flags: &str) -> (i32, String) {
    let timedatectl = site.folder.join("timedatectl");
    if !timedatectl.exists() {
        fs::write(&timedatectl, "#!/bin/sh\necho $ANSWER\n").unwrap();
        fs::set_permissions(&timedatectl, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let arguments =
        format!("check --from={} --gateway=http://{} {flags}", site.console.url, site.gateway.address);
    let output = site
        .command(arguments.trim())
        .env("PATH", &site.folder)
        .env("ANSWER", is_synchronized)
        .output()
        .unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

/// Waits for the status and for a line with each mark and check, such as `FAIL disk`, and that phrase. Gives the screen.
#[track_caller]
fn wait_for(site: &DataSite, status: i32, lines: &[(&str, &str)], mut meanwhile: impl FnMut()) -> String {
    let mut last = String::new();
    eventually(&format!("{lines:?}"), || {
        meanwhile();
        let (given, screen) = check(site, "yes", "");
        let has = |(start, phrase): &(&str, &str)| {
            screen
                .lines()
                .any(|line| line.split_whitespace().take(2).eq(start.split(' ')) && line.contains(phrase))
        };
        if screen != std::mem::replace(&mut last, screen.clone()) {
            println!("{screen}");
        }
        (given == status && lines.iter().all(has)).then(|| screen.clone())
    })
}

#[test]
#[ignore = "needs Mosquitto: tests/run site"]
fn a_sound_site_is_fit_until_its_relay_its_disk_or_its_broker_fails() {
    let (mut mosquitto, webhook, watchdog) =
        (Mosquitto::start("check-fit-broker"), Webhook::start(), Webhook::start());
    let (alarms, heartbeat) = (webhook.sink("inputs: [{alerts: Warning}]"), watchdog.heartbeat());
    let mut site =
        DataSite::new("check-fit", &[HOT, RELAY, ("Sink/alarms", &alarms), ("Sink/watchdog", &heartbeat)]);
    fs::write(site.folder.join("gateway.json"), json!({"mqtt": {"broker": mosquitto.broker()}}).to_string())
        .unwrap();
    site.flags.push("--gateway-config=gateway.json".into());
    let mut disk = FakeDisk::new("check-fit");
    let _server = site.start_with(|command| disk.give_to(command, &site.data(), 0));
    wait_for(
        &site,
        1,
        &[("FAIL sensors", "No sensor"), ("? devices", "no command yet"), ("? alarms", "Threshold/hot")],
        || {},
    );

    post(&site, 20.0, None);
    wait_for(&site, 1, &[("FAIL devices", "g/vent")], || {});
    let screen = wait_for(&site, 0, &[], || mosquitto.publish("vent/state", "-s", "OFF"));
    assert_eq!(screen.lines().filter(|line| line.starts_with("ok ")).count(), 8, "{screen}");
    site.printed(&format!("override typo vent OFF --for=0s --from={}", site.console.url));
    assert_eq!(check(&site, "no", "").0, 1);
    let (status, screen) = check(&site, "unknown", "");
    assert!(status == 3 && screen.contains("\n?    clock"), "{screen}");
    let (status, screen) = check(&site, "unknown", "--skip=clock");
    assert!(status == 0 && screen.contains("\n-    clock"), "{screen}");

    disk.set_nearly_full(true);
    mosquitto.restart(|| {
        wait_for(&site, 1, &[("FAIL broker", "can't reach"), ("FAIL disk", "nearly full")], || {});
        fs::write(site.folder.with_file_name("check-fit-broker").join("password"), "wrong").unwrap();
    });
    wait_for(&site, 1, &[("FAIL broker", "login")], || {});
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn alerts_that_reach_nobody_a_silent_sensor_and_a_watchdog_that_is_away_are_findings() {
    let webhook = Webhook::start();
    let critical = webhook.sink("inputs: [{alerts: Critical}], where: {groups: [g]}");
    let frost = ("Threshold/frost", "{quantity: t, below: 2, severity: Critical}");
    let inventory = ("Inventory/g", "{nodes: [{id: a, silentAfter: 1s}, {id: b, label: North bench}]}");
    let resources = [HOT, frost, inventory, ("Sink/critical", &critical)];
    let site = DataSite::new("check-alarms", &resources);
    let _server = site.start();
    site.gateway.post(&[reading("g", "a", 20.0, None), reading("h", "\u{1b}[2J", 20.0, None)]);
    let findings = [
        ("FAIL alarms", "reach nobody: Threshold/hot (Warning)."),
        ("FAIL alarms", "Threshold/frost for h/"),
        ("FAIL sensors", "Silent: g/a."),
        ("FAIL sensors", "not heard: North bench (g/b)."),
        ("FAIL heartbeat", "no heartbeat"),
        ("ok broker", "uses none"),
    ];
    assert!(!wait_for(&site, 1, &findings, || {}).contains('\u{1b}'));

    let watchdog = format!("{{heartbeat: {{url: 'http://127.0.0.1:{}', every: 1s}}}}", free_port());
    site.write_manifests(&[
        frost,
        ("Sink/watchdog", &watchdog),
        ("Sink/frost", &webhook.sink("inputs: [{from: Threshold/frost}]")),
    ]);
    site.printed(&format!("silence --group=g --for=1h --from={}", site.console.url));
    let findings = [
        ("FAIL heartbeat", "doesn't reach"),
        ("FAIL alarms", "Nobody is told of a silent"),
        ("FAIL alarms", "A silence"),
    ];
    wait_for(&site, 1, &findings, || post(&site, 20.0, None));
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_site_that_is_down_or_has_a_wrong_clock_is_a_finding_and_nothing_unchecked_is_shown_as_well() {
    let mut site = DataSite::new("check-down", &[HOT]);
    let screen = wait_for(&site, 1, &[("FAIL site", "is down")], || {});
    assert_eq!(screen.lines().filter(|line| line.starts_with("? ")).count(), 7, "{screen}");

    let clock = FakeClock::new("check-down");
    clock.set_ahead(3_600);
    let server = site.start_with(|command| clock.give_to(command));
    wait_for(&site, 1, &[("FAIL clock", "ahead of")], || {});
    server.stop();

    fs::create_dir(site.folder.join("tokens")).unwrap();
    fs::write(site.folder.join("tokens/grower"), "a-long-enough-token").unwrap();
    site.flags.push("--read-tokens=tokens".into());
    let _server = site.start();
    wait_for(&site, 3, &[("? site", "token"), ("? sensors", "Not checked")], || {});
    assert!(check(&site, "yes", "--token-file=tokens").1.contains("FAIL heartbeat"));
}
