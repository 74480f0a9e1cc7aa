use std::fs;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::time::Duration;

use serde_json::json;
use swale_tests::{DataSite, FakeDisk, Fleet, eventually, reading};

use crate::{HOT, MEASUREMENTS, column, post};

#[track_caller]
fn assert_refused(site: &DataSite, phrase: &str) {
    let contents = |folder: &Path| {
        ["swale.db", "swale.db-wal"].map(|name| fs::read(folder.join(name)).unwrap_or_default())
    };
    let before = contents(&site.data());
    let mut server = site.launch(|_| {});
    assert_eq!(server.wait_for_exit().code(), Some(1), "{}", server.log());
    assert!(server.log().contains(phrase), "{}", server.log());
    assert!(contents(&site.data()) == before, "the folder has changed");
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_second_process_is_refused() {
    let site = DataSite::new("site-twice", &[]);
    let _first = site.start();
    let mut second = site.launch(|_| {});
    assert_eq!(second.wait_for_exit().code(), Some(1));
    assert!(second.log().contains("another swale is running on this folder"), "{}", second.log());
    post(&site, 1.0, None);
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_backup_under_traffic_has_all_that_was_acknowledged_and_carries_on() {
    let (site, restored) = (DataSite::new("site-backup", &[HOT]), DataSite::new("site-restored", &[HOT]));
    let _server = site.start();
    let fleet = Fleet::start(site.gateway.clone(), 2_000, 1);
    fleet.wait_for_more(1_000);
    let (acknowledged, backup) =
        (fleet.acknowledged() as usize, format!("backup --data=data {}", restored.data().display()));
    site.printed(&backup);
    fleet.stop();
    assert!(String::from_utf8_lossy(&site.run(&backup).stderr).contains("is not empty"));

    let _restored = restored.start();
    let measurements = restored.events(MEASUREMENTS);
    assert!(measurements.len() >= acknowledged && site.events(MEASUREMENTS).starts_with(&measurements));
    restored.gateway.post(&[reading("house-0", "pi-0", 1.0, None)]);
    assert_eq!(restored.events("alert_event").pop().unwrap()["state"], "Resolved");
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_full_disk_gives_503_also_at_a_start_and_the_site_recovers_by_itself() {
    let (site, mut disk) = (DataSite::new("site-full", &[HOT]), FakeDisk::new("site-full"));
    let mut server = site.start_with(|command| disk.give_to(command, &site.data(), 0));
    post(&site, 30.0, None);
    disk.set_full(true);
    // The reading whose write fails has reached the stages by then, so it is of another node.
    assert_eq!(site.gateway.try_post(&reading("g", "b", 20.0, None).to_string()), Some(503));
    let body = reading("g", "a", 20.0, None).to_string();
    for _ in 0..2 {
        assert_eq!([(); 2].map(|()| site.gateway.try_post(&body)), [Some(503); 2]);
        site.console.get_when("pipeline", |pipeline| {
            pipeline["problems"][0].as_str().is_some_and(|text| text.contains("full"))
        });
        site.console.get_when("alerts", |alerts| alerts["firingCount"] == 1);
        drop(server);
        server = site.start_with(|command| disk.give_to(command, &site.data(), 0));
    }
    disk.set_full(false);
    eventually("room", || site.gateway.accepts(&body).then_some(()));
    site.console.get_when("pipeline", |pipeline| pipeline["problems"] == json!([]));
    assert_eq!(column(&site.events(MEASUREMENTS), "value"), json!([30.0, 20.0]));
    assert_eq!(column(&site.events("alert_event"), "state"), json!(["Firing", "Resolved"]));
}

/// The node `a` is hot as of the fixture's checkpoint, and `b` as of its journal. That ends with a cool reading of `c`,
/// without what follows from it.
#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_folder_of_format_2_opens_and_carries_on() {
    let site = DataSite::new("site-format-2", &[HOT]);
    fs::create_dir_all(site.data()).unwrap();
    fs::write(site.data().join("swale.db"), include_bytes!("fixtures/format-2.db")).unwrap();
    let server = site.start();
    site.gateway.post(&["a", "b"].map(|node| reading("g", node, 10.0, None)));
    server.stop();
    assert_eq!(column(&site.events(MEASUREMENTS), "value"), json!([30.0, 31.0, 20.0, 10.0, 10.0]));
    let alerts = site.events("alert_event");
    assert_eq!(column(&alerts, "nodeId"), json!(["a", "b", "a", "b"]));
    assert_eq!(column(&alerts, "state"), json!(["Firing", "Firing", "Resolved", "Resolved"]));
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_damaged_or_newer_file_is_refused_untouched() {
    let site = DataSite::new("site-damage", &[HOT]);
    let server = site.start();
    post(&site, 30.0, None);
    server.stop();
    let file = site.data().join("swale.db");
    let sound = fs::read(&file).unwrap();
    let changed = |at: usize, bytes: &[u8]| [&sound[..at], bytes, &sound[at + bytes.len()..]].concat();
    let in_catalogue = sound.windows(9).rposition(|bytes| bytes == b"\"uptime\":").unwrap();
    let in_document = sound.windows(9).rposition(|bytes| bytes == b"\"deleted\"").unwrap();
    for (bytes, phrase) in [
        (changed(60, &3_u32.to_be_bytes()), "has format 3, and this program knows up to 2; run the release"),
        (changed(68, b"ELSE"), "is not Swale's"),
        (Vec::new(), "start on a backup"),
        (sound[..sound.len() / 2].into(), "start on a backup"),
        (changed(0, &[7; 2_048]), "start on a backup"),
        (changed(2_048, &[7; 8_192]), "start on a backup"),
        (changed(in_document, b"X"), "wrong checksum"),
        (changed(in_catalogue, b"X"), "wrong checksum"),
    ] {
        fs::write(&file, bytes).unwrap();
        assert_refused(&site, phrase);
    }
    let salvaged = site.run("export --data=data");
    assert!(
        !salvaged.status.success() && String::from_utf8_lossy(&salvaged.stdout).contains(r#""value":30.0"#)
    );
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn an_idle_site_writes_nothing_and_feeds_the_watchdog_of_its_unit() {
    let unit = include_str!("../../packaging/swale.service");
    assert!(["Type=notify", "WatchdogSec="].iter().all(|line| unit.contains(line)));
    let (site, mut disk) = (DataSite::new("site-idle", &[HOT]), FakeDisk::new("site-idle"));
    let systemd = UnixDatagram::bind(site.folder.join("notify")).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let _server =
        site.start_with(|command| disk.give_to(command.env("NOTIFY_SOCKET", "notify"), &site.data(), 0));
    let hear = || {
        let mut message = [0; 64];
        let length = systemd.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..length]).trim().to_owned()
    };
    assert_eq!(hear(), "READY=1");
    post(&site, 1.0, None);
    let writes = disk.writes();
    systemd.set_nonblocking(true).unwrap();
    while systemd.recv(&mut [0; 64]).is_ok() {}
    systemd.set_nonblocking(false).unwrap();
    assert_eq!([(); 3].map(|()| hear()), ["WATCHDOG=1"; 3]);
    assert!(writes > 0 && disk.writes() == writes);
}
