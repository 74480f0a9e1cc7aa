//! Nothing fills a site's disk, or erases its past.

use std::fs;
use std::io::Read;
use std::process::{Child, Stdio};

use serde_json::{Value, json};
use swale_tests::{DataSite, FakeDisk, reading};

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

fn folder_mib(site: &DataSite) -> u64 {
    fs::read_dir(site.data()).unwrap().map(|entry| entry.unwrap().metadata().unwrap().len()).sum::<u64>()
        >> 20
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
    (1..30).for_each(|round| site.gateway.post(&noisy(250, round)));
    assert!(folder_mib(&site) < 20, "{} MiB", folder_mib(&site));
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
    (0..7).for_each(|round| site.gateway.post(&noisy(250, round)));
    site.gateway.post(&noisy(1, 7));
    let whole = site.printed("export --data=data");
    let export = left_open(&site, "export --data=data");
    (8..15).for_each(|round| site.gateway.post(&noisy(250, round)));
    let output = export.wait_with_output().unwrap();
    assert!(output.status.success() && output.stdout == whole.as_bytes()[1..]);
}
