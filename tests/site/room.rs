//! Nothing fills a site's disk, or erases its past.

use std::fs;
use std::io::Read;
use std::process::{Child, Stdio};

use serde_json::{Value, json};
use swale_tests::{DataSite, FakeDisk, eventually, reading};

use crate::webhook::Webhook;
use crate::{DAY, HOT, HOUR, now, post};

/// Readings of the node `a` with this value, of 3 kB each that can't be compressed much.
fn noisy(count: usize, value: usize) -> Vec<Value> {
    let mut random = fastrand::Rng::with_seed(value as u64);
    let one = |_| {
        let mut event = reading("g", "a", value as f64, None);
        event["extraData"] = json!({"noise": String::from_iter((0..3_000).map(|_| random.alphanumeric()))});
        event
    };
    (0..count).map(one).collect()
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_killed_backup_is_no_site_and_can_be_made_again() {
    let (site, restored) = (DataSite::new("site-killed-backup", &[]), DataSite::new("site-killed-copy", &[]));
    let server = site.start();
    site.gateway.post(&noisy(10, 1));
    server.stop();

    let arguments = format!("backup --data=data {}", restored.data().display());
    let mut backup = site.command(&arguments);
    FakeDisk::new("site-killed-backup").give_to(&mut backup, &site.data(), 1);
    assert_eq!(backup.stderr(Stdio::null()).status().unwrap().code(), None, "it is killed at its first sync");
    assert!(fs::read_dir(restored.data()).unwrap().count() > 1, "it leaves SQLite's journal behind");
    let mut refused = restored.launch(|_| {});
    assert_eq!(refused.wait_for_exit().code(), Some(1));
    assert!(refused.log().contains("a backup that was never finished"), "{}", refused.log());

    site.printed(&arguments);
    assert_eq!(restored.printed("export --data=data"), site.printed("export --data=data"));
}

/// An export that has printed its first byte, and waits for somebody to read on.
fn left_open(site: &DataSite, arguments: &str) -> Child {
    let mut export = site.command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    export.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    export
}

fn folder_bytes(site: &DataSite) -> u64 {
    ["swale.db", "swale.db-wal"].iter().map(|name| fs::metadata(site.data().join(name)).unwrap().len()).sum()
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn an_export_that_is_left_open_does_not_grow_the_folder_and_tells_what_was_deleted_meanwhile() {
    let mut site = DataSite::new("site-open-export", &[]);
    site.flags.push("--keep-mib=4".into());
    let server = site.start();
    site.gateway.post(&noisy(250, 0));
    server.stop();
    let _server = site.start();
    let exports =
        ["export --data=data", "export --data=data --topic=*"].map(|arguments| left_open(&site, arguments));
    (1..16).for_each(|round| site.gateway.post(&noisy(250, round)));
    assert!(folder_bytes(&site) < 20 << 20, "{} bytes", folder_bytes(&site));
    for export in exports {
        let output = export.wait_with_output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && errors.contains("the site deleted some records"), "{errors}");
    }
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn an_export_that_is_left_open_has_each_reading_of_its_start_once() {
    let site = DataSite::new("site-slow-export", &[]);
    let _server = site.start();
    // The first of these are in blocks, and the last only in the journal.
    (0..3).for_each(|round| site.gateway.post(&noisy(250, round)));
    site.gateway.post(&noisy(1, 3));
    let whole = site.printed("export --data=data");
    let export = left_open(&site, "export --data=data");
    (4..7).for_each(|round| site.gateway.post(&noisy(250, round)));
    let output = export.wait_with_output().unwrap();
    assert!(output.status.success() && output.stdout == whole.as_bytes()[1..]);
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_site_on_a_disk_smaller_than_keep_mib_refuses_no_reading() {
    let (site, mut disk) = (DataSite::new("site-small-disk", &[]), FakeDisk::new("site-small-disk"));
    disk.set_size(24 << 20);
    let server = site.start_with(|command| disk.give_to(command, &site.data(), 0));
    (0..25).for_each(|round| site.gateway.post(&noisy(250, round)));
    let readings = site.printed("export --data=data --output=csv");
    assert!(readings.contains(",24.0,") && readings.contains(",22.0,") && !readings.contains(",0.0,"));
    assert!(
        server.log().contains("the disk is nearly full, so raw readings from before"),
        "{}",
        server.log()
    );
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_site_whose_disk_has_no_room_left_carries_on_in_the_room_that_it_has() {
    let (site, mut disk) = (DataSite::new("site-filled-disk", &[]), FakeDisk::new("site-filled-disk"));
    let server = site.start();
    (0..12).for_each(|round| site.gateway.post(&noisy(250, round)));
    drop(server);
    // The file may lack the pages that wait in the write-ahead log.
    disk.set_size(folder_bytes(&site) + (4 << 20));
    let _server = site.start_with(|command| disk.give_to(command, &site.data(), 0));
    for round in 12..24 {
        let body = json!(noisy(250, round)).to_string();
        eventually("room", || site.gateway.accepts(&body).then_some(()));
    }
    let readings = site.printed("export --data=data --output=csv");
    assert!(readings.contains(",23.0,") && readings.contains(",20.0,") && !readings.contains(",0.0,"));
}

/// Gives the node `good` a reading every six hours of the past year, and gives the queries of its charts by hours and by days.
fn post_a_year(site: &DataSite) -> [String; 2] {
    let start = now() / DAY * DAY - 366 * DAY;
    let year = (0..4 * 365).map(|nth| reading("g", "good", 20.0, Some(start + nth * 6 * HOUR)));
    site.gateway.post(&Vec::from_iter(year));
    [10, 365]
        .map(|days| format!("series?quantity=t&node=good&from={start}&to={}&points=200", start + days * DAY))
}

/// How many readings a chart stands for.
fn count_in(site: &DataSite, query: &str) -> u64 {
    let chart = site.console.get(query);
    chart["series"][0]["points"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|point| point["count"].as_u64().unwrap())
        .sum()
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_device_that_makes_up_node_ids_erases_no_other_sensors_year() {
    let mut site = DataSite::new("site-made-up-nodes", &[HOT]);
    site.flags.push("--keep-mib=2".into());
    let server = site.start();
    let charts = post_a_year(&site);
    for round in 0..10 {
        let made_up = (0..1_000).map(|nth| reading("g", &format!("node-{round}-{nth}"), 30.0, None));
        site.gateway.post(&Vec::from_iter(made_up));
    }
    let log = server.log();
    server.stop();
    let _server = site.start();
    assert_eq!(charts.map(|chart| count_in(&site, &chart)), [4 * 10, 4 * 365]);
    assert!(log.contains("series that were hardly heard are deleted"), "{log}");
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn what_waits_for_a_sink_outlasts_keep_mib_and_costs_the_past_nothing() {
    let webhook = Webhook::start();
    let sink = webhook.sink("inputs: [{quantity: t}]");
    let mut site = DataSite::new("site-waiting", &[]);
    site.flags.push("--keep-mib=1".into());
    let server = site.start();
    let charts = post_a_year(&site);
    server.stop();

    site.write_manifests(&[("Sink/hook", &sink)]);
    webhook.set_down(true);
    let server = site.start();
    (0..3).for_each(|round| site.gateway.post(&noisy(250, round)));
    server.stop();
    let _server = site.start();
    assert_eq!(charts.map(|chart| count_in(&site, &chart)), [4 * 10, 4 * 365]);
    webhook.set_down(false);
    post(&site, 3.0, None);
    let events = webhook.events_when(|events| events.last().is_some_and(|event| event["value"] == 3.0));
    assert_eq!(events.iter().filter(|event| event["nodeId"] == "a").count(), 751);
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_sink_that_is_away_fills_no_disk_and_still_gets_its_alerts() {
    let webhook = Webhook::start();
    let (pager, archive) = (
        webhook.sink("inputs: [{from: Threshold/hot}]"),
        webhook.sink("inputs: [{quantity: t}], runtime: {suspend: true}"),
    );
    let site = DataSite::new("site-sink-away", &[HOT, ("Sink/pager", &pager), ("Sink/archive", &archive)]);
    let mut disk = FakeDisk::new("site-sink-away");
    disk.set_size(24 << 20);
    webhook.set_down(true);
    let server = site.start_with(|command| disk.give_to(command, &site.data(), 0));
    site.gateway.post(&[reading("g", "hot", 30.0, None)]);
    (0..27).for_each(|round| site.gateway.post(&noisy(250, round)));
    assert!(server.log().contains("that a Sink has yet to deliver"), "{}", server.log());
    server.stop();
    webhook.set_down(false);
    let _server = site.start();
    webhook.events_when(|events| events.iter().any(|event| event["nodeId"] == "hot"));
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_crowd_of_new_nodes_that_still_report_erases_no_other_sensors_year() {
    let mut site = DataSite::new("site-new-crowd", &[]);
    site.flags.push("--keep-mib=2".into());
    let server = site.start();
    let charts = post_a_year(&site);
    for time in [now() - HOUR, now()] {
        for round in 0..4 {
            let crowd = (0..1_000).map(|nth| reading("g", &format!("node-{round}-{nth}"), 1.0, Some(time)));
            site.gateway.post(&Vec::from_iter(crowd));
        }
    }
    server.stop();
    let _server = site.start();
    assert_eq!(charts.map(|chart| count_in(&site, &chart)), [4 * 10, 4 * 365]);
}
