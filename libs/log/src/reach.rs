//! Finds how far back a topic goes.

use std::ops::{ControlFlow, Range};

use serde::Deserialize;
use swale_events::{FirstValue, Name, Reach, Timestamp, Window};

use crate::{Isolation, LogError, Scanner};

/// So many of a partition's first records are looked at. A history that was computed afterwards begins among them.
pub const REACH_RECORDS: i64 = 2_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Value {
    timestamp: Timestamp,
    window: Option<Window>,
    #[serde(default)]
    microservice_id: Name,
}

/// Over some `partitions` of a topic of readings or results.
pub fn reach(
    scanner: &dyn Scanner,
    topic: &str,
    partitions: Range<i32>,
    site_start: Option<Timestamp>,
    now: Timestamp,
) -> Result<Reach, LogError> {
    let mut reach = Reach::default();
    for partition in partitions {
        let extent = scanner.extent(topic, partition, Isolation::Committed)?;
        let is_trimmed = extent.start > 0;
        let mut first_received = None;
        let mut left = REACH_RECORDS;
        scanner.read(topic, partition, extent, Isolation::Committed, &mut |message| {
            first_received.get_or_insert(message.timestamp);
            if let Ok(Value { timestamp, window, microservice_id }) = serde_json::from_slice(message.payload)
            {
                // An import shows only that the writer was there when it came.
                let is_imported = Some(timestamp) < site_start;
                if is_imported && reach.imported_at.is_none_or(|time| message.timestamp < time) {
                    reach.imported_at = Some(message.timestamp);
                }
                let time =
                    if is_imported { message.timestamp } else { window.map_or(timestamp, |one| one.start) };
                if reach.first.as_ref().is_none_or(|first| time < first.time) {
                    reach.first = Some(FirstValue { time, microservice_id });
                }
            }
            left -= 1;
            if left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        if is_trimmed {
            reach.kept_from = reach.kept_from.max(Some(first_received.unwrap_or(now)));
        }
    }
    Ok(reach)
}
