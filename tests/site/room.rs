//! Nothing fills a site's disk, or erases its past.

use std::fs;
use std::process::Stdio;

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
