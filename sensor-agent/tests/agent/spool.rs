use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{Pi, eventually};

const NO_SENSORS: &str = "--sensors []";

fn with_old_spool() -> Pi {
    let pi = Pi::new();
    pi.fill_spool_from(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/spool-v1"));
    pi
}

fn files(pi: &Pi) -> usize {
    fs::read_dir(pi.spool()).unwrap().count()
}

#[test]
fn a_spool_of_format_1_is_delivered_as_it_was_taken_whatever_the_settings_are_now() {
    let pi = with_old_spool();
    let agent = pi.start("--sensors [] --group other");
    eventually(|| agent.metric("spool_events") == 2.0 && agent.metric("spool_age_seconds") > 86_400.0);
    let expected = json!([
        {"nodeId": "old", "timestamp": 1_780_000_031_000_i64, "bootId": "b", "sequence": 0,
         "measurements": [{"name": "t", "value": 1.0}]},
        {"nodeId": "old", "nodeGroupId": "g", "timestamp": 1_780_000_041_000_i64, "bootId": "b", "sequence": 1,
         "measurements": [{"name": "t", "value": 2.0, "unit": "celsius"}], "extraData": {"row": 3}},
    ]);
    assert_eq!(json!(pi.take(2)), expected);
    eventually(|| files(&pi) == 0 && agent.metric("delivered_events_total") == 2.0);
}

#[test]
fn a_damaged_batch_loses_only_what_cannot_be_read_and_says_so() {
    let pi = with_old_spool();
    let whole = fs::read(pi.spool().join("000000000007-2.v1")).unwrap();
    fs::write(pi.spool().join("000000000005-2.v1"), &whole[..whole.len() - 30]).unwrap();
    fs::write(pi.spool().join("000000000006-9.v1"), [0; 700]).unwrap();
    let agent = pi.start(NO_SENSORS);
    assert_eq!(pi.take(3).iter().map(|event| event.sequence.unwrap()).collect::<Vec<_>>(), [0, 0, 1]);
    agent.says("dropped 10 events: their part of the spool can't be read");
}

#[test]
fn a_spool_that_is_newer_or_in_use_is_left_alone() {
    let pi = with_old_spool();
    let first = pi.start(NO_SENSORS);
    first.says("started");
    pi.start(NO_SENSORS).says("another agent is using it");
    first.stop();
    fs::write(pi.spool().join("000000000008-1.v2"), "?").unwrap();
    pi.start(NO_SENSORS).says("it has format 2");
    assert!(pi.spool().join("000000000007-2.v1").exists());
}

/// The sequence numbers in the spool's batches.
fn spooled(pi: &Pi) -> Vec<u64> {
    let files = fs::read_dir(pi.spool()).unwrap().flatten().map(|file| file.path());
    let batches = files.filter(|path| path.extension().is_some_and(|ending| ending == "v1"));
    let text = String::from_iter(batches.filter_map(|path| fs::read_to_string(path).ok()));
    let entries = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let mut sequences = Vec::from_iter(entries.filter_map(|entry| entry["event"]["sequence"].as_u64()));
    sequences.sort_unstable();
    sequences
}

#[test]
fn nothing_is_written_while_the_gateway_answers() {
    let pi = Pi::new();
    let modified = || fs::metadata(pi.spool()).unwrap().modified().unwrap();
    let before = modified();
    let _agent = pi.start("--simulate --interval 4s");
    pi.take(3);
    assert_eq!((files(&pi), modified()), (0, before));
}

#[test]
fn an_undelivered_reading_is_on_the_disk_before_the_next_round_whether_the_gateway_hangs_or_refuses() {
    for is_hanging in [true, false] {
        let pi = Pi::new();
        let gateway = if is_hanging { "" } else { "--gateway http://127.0.0.1:0" };
        let agent = pi.start(&format!("--simulate --interval 4s {gateway}"));
        for round in 1..=2 {
            eventually(|| agent.metric(r#"reads_total{sensor="pi"}"#) > round as f64);
            assert!(spooled(&pi).starts_with(&Vec::from_iter(0..round)), "{:?}", spooled(&pi));
        }
        // Dropping it is SIGKILL.
        drop(agent);
        let pi = Pi { gateway: Pi::new().gateway, ..pi };
        let _agent = pi.start(NO_SENSORS);
        assert_eq!(Vec::from_iter(pi.take(2)[..2].iter().map(|event| event.sequence)), [Some(0), Some(1)]);
    }
}

#[test]
fn the_readings_of_an_outage_share_a_file_and_none_is_lost_with_a_batch_that_was_under_way() {
    let pi = Pi::new();
    let _agent = pi.start("--simulate");
    eventually(|| spooled(&pi).len() >= 100);
    // The batch, and the time of this power-up.
    assert!(files(&pi) <= 3);
    pi.request().accept("");
    let request = pi.request();
    let sent = request.events.len();
    eventually(|| spooled(&pi).len() > sent);
    request.accept("");
    assert_eq!(pi.take(1)[0].sequence, Some(sent as u64));
}

#[test]
fn a_full_spool_drops_its_oldest_and_says_so() {
    let pi = Pi::new();
    let agent = pi.start("--simulate --interval 1ms --flush-after 1ms --spool-mib 1");
    agent.says("the spool is full");
    assert!(agent.metric(r#"dropped_events_total{reason="SpoolFull"}"#) > 0.0);
    assert!(pi.take(1)[0].sequence > Some(0));
    agent.stop();
    assert!(files(&pi) <= 257);
}

#[test]
fn readings_wait_in_memory_while_the_disk_takes_nothing() {
    let pi = Pi::new();
    fs::create_dir(pi.spool().join("writing")).unwrap();
    let agent = pi.start("--simulate --flush-after 20ms");
    agent.says("can't write, so events stay in memory");
    assert_eq!(pi.take(1)[0].sequence, Some(0));
}
