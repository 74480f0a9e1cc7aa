//! The readings of `site.yaml`, which come once an hour, and leave each of its stages with work under way at the stop.

use serde_json::{Value, json};

/// 2025-06-01T00:10Z, when the resources were created and the readings begin.
pub(crate) const START: i64 = 1_748_736_600_000;
pub(crate) const HOUR: i64 = 3_600_000;
pub(crate) const HOURS: i64 = 36;
/// The readings of this hour are the last before the stop.
pub(crate) const LAST_HOUR: i64 = 21;

/// What the devices send in that hour. Each comment says what the stop interrupts.
pub(crate) fn readings(hour: i64) -> Vec<Value> {
    let mut events = Vec::new();
    let mut send = |node: &str, taken: i64, measurements: Value| {
        events.push(json!({
            "nodeGroupId": if node == "c" { "south" } else { "north" }, "nodeId": node, "bootId": "first",
            "sequence": taken, "timestamp": START + taken * HOUR, "measurements": measurements,
        }));
    };
    let t = |is_hot: bool| {
        let usual = [20.0, 22.0, 24.0, 22.0][hour as usize % 4] + (hour * 7 % 5) as f64 / 8.0;
        json!({"name": "t", "value": if is_hot { usual + 14.0 } else { usual }})
    };
    // An alert that fires, its vent's minInterval, and a partial match. The Formula waits for its second input.
    let humidity = (hour % 2 == 0).then(|| json!({"name": "rh", "value": 50 + hour}));
    send("a", hour, humidity.into_iter().chain([t((17..=26).contains(&hour))]).collect());
    // A node's silence, and a group that lacks its quorum.
    if !(17..=24).contains(&hour) {
        send("b", hour, json!([t(false)]));
    }
    // A Threshold's `for`, and anomalies that are yet to be judged.
    send("c", hour, json!([t((LAST_HOUR..=24).contains(&hour))]));
    match hour - LAST_HOUR {
        // A correction that is pending, and a second one of the same window.
        0 => send("d", 17, json!([t(false), {"name": "unlisted", "value": 1}])),
        2 => send("e", 17, json!([t(false), {"name": "unlisted", "value": 2}])),
        // Ingestion's memory of what was sent before.
        1 => send("a", LAST_HOUR, json!([t(false)])),
        _ => {}
    }
    events
}
