use serde_json::{Value, json};
use swale_crds::Stage;
use swale_events::Timestamp;
use swale_stages::{StateError, Task};

use crate::rig::{self, Rig, Store, T0, column, measurement};

fn stages() -> Vec<Stage> {
    rig::pipeline(&[("WindowedAverage/a", "{quantity: t, window: {size: 1m, lateness: 2m}, groupBy: Group}")])
}

/// Lines of a key and a value, in hex.
fn fixture(text: &str) -> Store {
    let bytes = |hex: &str| {
        (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
    };
    text.lines()
        .map(|line| line.split_once(' ').unwrap())
        .map(|(key, value)| (bytes(key), bytes(value)))
        .collect()
}

fn numbered(sequence: u64) -> Value {
    json!({"nodeId": "pi", "bootId": "x", "sequence": sequence, "receivedAt": T0, "measurements": [{"name": "t", "value": sequence}]})
}

/// The fixture has seen the sequences 1, 2 and 4, at a receive time of one second.
#[test]
fn an_ingestions_state_of_format_1_opens() {
    let mut rig = Rig::restored(&stages()[0], 1, fixture(include_str!("../fixtures/ingestion-v1.hex")));
    (1..=5).for_each(|sequence| rig.feed(&numbered(sequence)));
    assert_eq!(column(&rig.results(), "value"), json!([3.0, 5.0]));
    assert_eq!(rig.results()[0]["receivedAt"], T0 + 1_000);
}

/// In the fixture, minute 0 is past its lateness with a correction pending, minute 1 was corrected once, and
/// minute 3 is open.
#[test]
fn an_averages_state_of_format_1_opens() {
    let mut rig = Rig::restored(&stages()[2], 1, fixture(include_str!("../fixtures/average-v1.hex")));
    rig.feed(&measurement("h", "c", 8.0, 62_000, 187_000));
    rig.reach(Timestamp::MAX);
    let results = rig.everything();
    assert_eq!(column(&results, "timestamp"), json!([T0 + 60_000, T0 + 120_000, T0 + 240_000]));
    assert_eq!(column(&results, "revision"), json!([1, 2, 0]));
    assert_eq!(column(&results, "value"), json!([4.0, 5.0, 3.0]));
    assert_eq!(results[0]["unit"], "celsius");
}

#[test]
fn state_of_a_newer_format_is_refused_as_such() {
    let error = Task::new(&stages()[2], 1).restore(&[200], &[2, 0]).unwrap_err();
    assert!(matches!(error, StateError::Newer { found: 2, known: 1 }), "{error}");
}

#[test]
fn state_does_not_grow_with_time_or_with_the_overlap_of_windows() {
    let largest = |spec: &str| {
        let mut rig = Rig::new(&rig::average(spec));
        let sizes = (0..2_000).map(|second| {
            rig.feed(&measurement("h", &format!("pi-{}", second % 5), 1.0, second * 1_000, second * 1_000));
            rig.save();
            rig.output.clear();
            rig.store.values().map(Vec::len).sum::<usize>()
        });
        let largest = sizes.max().unwrap();
        rig.reach(Timestamp::MAX);
        rig.save();
        assert_eq!(rig.store.len(), 3, "only the receive time, and the key's clock and progress, are left");
        largest
    };
    let tumbling = largest("{quantity: t, window: {size: 10s}}");
    assert!(tumbling < 250, "{tumbling} bytes");
    assert_eq!(largest("{quantity: t, window: {size: 20m, hop: 10s}}"), tumbling);
}
