//! A person's change of a Schedule as a row of a recording, so that it fits every format of readings.
//!
//! The row's node is the Schedule, and its one reading has the value, under a name such as `set for 12h by anna`.

use swale_crds::Duration;
use swale_events::{Name, Quality, Reading, ScheduleChange, Telemetry, limits};

const NODE_PREFIX: &str = "Schedule/";

pub fn row_of_change(change: &ScheduleChange) -> Telemetry {
    let length = Duration::from_millis((change.until - change.received_at).max(0));
    let name = format!("set for {length} by {}", change.by);
    let name = Name::from(&name[..name.floor_char_boundary(limits::NAME_BYTES)]);
    let reading = Reading { name, value: change.value, unit: None, quality: Quality::Good, label: None };
    Telemetry {
        node_group_id: Some(change.node_group_id.clone()),
        received_at: Some(change.received_at),
        ..Telemetry::new(&change.schedule, vec![reading])
    }
}

/// None for a row of readings.
pub fn change_of_row(row: &Telemetry) -> Option<ScheduleChange> {
    let reading = row.measurements.first().filter(|_| row.node_id.starts_with(NODE_PREFIX))?;
    let words = reading.name.strip_prefix("set for ")?;
    let (length, by) = words.split_once(" by ").unwrap_or((words, ""));
    let received_at = row.received_at.or(row.timestamp)?;
    Some(ScheduleChange {
        schedule: row.node_id.clone(),
        node_group_id: row.node_group_id.clone().unwrap_or(ScheduleChange::NO_GROUP.into()),
        value: reading.value,
        until: received_at + length.parse::<Duration>().ok()?.millis(),
        by: by.into(),
        received_at,
    })
}
