use serde_json::json;
use swale_events::{Reason, Timestamp};

use crate::harness::{self, Harness, T0, column, measurement};

#[test]
fn one_reading_and_then_silence_gives_a_result() {
    let mut harness = Harness::new(&harness::average("{quantity: t, window: {size: 1m}, groupBy: Group}"));
    harness.feed(&measurement("house-1", "pi-3", 22.0, 2_000, 2_140));
    harness.advance_watermark(Timestamp(T0 + 65_139));
    assert!(harness.results().is_empty());
    harness.advance_watermark(Timestamp(T0 + 65_140));
    let result = json!({
        "name": "t", "value": 22.0, "unit": "celsius", "nodeGroupId": "house-1",
        "timestamp": T0 + 60_000, "receivedAt": T0 + 65_140,
        "source": "WindowedAverage/a", "microserviceId": harness.results()[0]["microserviceId"].as_str().unwrap(),
        "window": {"start": T0, "end": T0 + 60_000}, "contributingNodes": 1, "revision": 0,
        "readings": [{"nodeId": "pi-3", "nodeGroupId": "house-1", "value": 22.0, "timestamp": T0 + 2_000}],
        "parameters": {
            "quantity": "t", "minimumNodes": 1, "groupBy": "Group", "emit": "OnClose",
            "window": {"size": "1m", "hop": "1m", "grace": "5s", "time": "Event"},
        },
    });
    assert_eq!(harness.results(), [result]);
    assert!(
        harness
            .output
            .records()
            .all(|event| event.key == Some("house-1") && event.received_at.0 == T0 + 65_140)
    );
}

#[test]
fn where_selects_nodes_and_the_others_do_not_move_the_clock() {
    let spec =
        "{quantity: t, window: {size: 1m}, where: {groups: [h1], nodes: ['pi-*'], excludeNodes: [pi-6]}}";
    let mut harness = Harness::new(&harness::average(spec));
    for (group, node) in [("h2", "pi-1"), ("h1", "esp-1"), ("h1", "pi-6")] {
        harness.feed(&measurement(group, node, 99.0, 600_000, 600_000));
    }
    harness.feed(&measurement("h1", "pi-1", 20.0, 0, 600_000));
    harness.advance_watermark(Timestamp::MAX);
    assert_eq!(column(&harness.everything(), "value"), json!([20.0]));
}

#[test]
fn a_closing_result_counts_in_the_window_that_it_ends_and_so_does_its_correction() {
    let minutes = ("WindowedAverage/a", "{quantity: t, window: {size: 1m, lateness: 5m}}");
    let stages =
        harness::pipeline(&[minutes, ("WindowedAverage/b", "{from: WindowedAverage/a, window: {size: 2m}}")]);
    let (mut first, mut second) = (Harness::new(&stages[2]), Harness::new(&stages[3]));
    for (node, value, time, received) in
        [("a", 1.0, 0, 0), ("a", 2.0, 60, 60), ("a", 3.0, 120, 120), ("b", 8.0, 61, 126)]
    {
        first.feed(&measurement("h", node, value, time * 1_000, received * 1_000));
    }
    first.advance_watermark(Timestamp::MAX);
    assert_eq!(column(&first.results(), "value"), json!([1.0, 2.0, 5.0, 3.0]));
    first.results().iter().for_each(|result| second.feed(result));
    second.advance_watermark(Timestamp::MAX);
    assert_eq!(column(&second.everything(), "value"), json!([5.0, 3.0]));
}

#[test]
fn readings_are_listed_up_to_a_thousand() {
    for (nodes, listed) in [(1_000, true), (1_001, false)] {
        let mut harness = Harness::new(&harness::average("{quantity: t, window: {size: 1m}}"));
        (0..nodes).for_each(|node| harness.feed(&measurement("h", &node.to_string(), f64::MAX, 0, 0)));
        harness.advance_watermark(Timestamp::MAX);
        let result = &harness.results()[0];
        assert_eq!((&result["contributingNodes"], result["readings"].is_array()), (&json!(nodes), listed));
        assert!(result["value"].as_f64().unwrap() > f64::MAX * 0.999, "the sum overflowed");
    }
}

#[test]
fn a_result_too_large_for_a_record_is_a_dead_letter_and_the_next_goes_out() {
    let mut harness = Harness::new(&harness::average("{quantity: t, window: {size: 1m}}"));
    // JSON takes six bytes for each of these characters.
    let wide = "\u{1}".repeat(120);
    (0..1_000).for_each(|node| harness.feed(&measurement(&wide, &format!("{wide}{node}"), 1.0, 0, 0)));
    harness.feed(&measurement("h", "pi-1", 2.0, 70_000, 70_000));
    harness.advance_watermark(Timestamp::MAX);
    assert_eq!(harness.rejected(), [(Reason::TooLarge, 1)]);
    assert_eq!(harness.dead_letters()[0]["original"].as_str().unwrap().len(), 64 << 10);
    assert_eq!(column(&harness.results(), "value"), json!([2.0]));
}

#[test]
fn what_falls_due_before_the_start_is_discarded() {
    let mut harness = Harness::new(&harness::average("{quantity: t, window: {size: 2m, hop: 1m}}"));
    harness.task.discard_before(Timestamp(T0 + 100_000));
    harness.feed(&measurement("h", "pi-1", 10.0, 1_000, 1_000));
    harness.feed(&measurement("h", "pi-3", 99.0, -600_000, 2_000));
    harness.feed(&measurement("h", "pi-2", 20.0, 110_000, 110_000));
    harness.advance_watermark(Timestamp::MAX);
    assert_eq!(column(&harness.everything(), "value"), json!([15.0, 20.0]));
    assert_eq!(harness.rejected(), []);
}

#[test]
fn a_clock_that_jumps_decades_closes_only_the_windows_that_hold_something() {
    let mut harness = Harness::new(&harness::average("{quantity: t, window: {size: 1s}}"));
    harness.feed(&measurement("h", "pi-1", 1.0, -1_000_000_000_000, 0));
    harness.feed(&measurement("h", "pi-1", 2.0, 0, 0));
    harness.advance_watermark(Timestamp::MAX);
    assert_eq!(column(&harness.everything(), "value"), json!([1.0, 2.0]));
}
