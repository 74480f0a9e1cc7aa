//! A whole site in one process, on a data folder: `swale run --data`.
#![allow(clippy::unwrap_used)]

mod access;
mod alarms;
mod calibrations;
mod care;
mod check;
mod clocks;
mod crashes;
mod descriptions;
mod edits;
mod finding;
mod forecast;
mod health;
mod history;
mod https;
mod in_force;
mod inventory;
mod irrigation;
mod late;
mod restore;
mod room;
mod schedules;
mod stalls;
mod totals;
mod trial;
mod webhook;
mod workbook;

use serde_json::Value;
use swale_tests::{DataSite, reading};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const MEASUREMENTS: &str = swale_events::topics::MEASUREMENTS;
const HOT: (&str, &str) = ("Threshold/hot", "{quantity: t, above: 28}");
const VENT: (&str, &str) =
    ("Actuator/vent", "{from: Threshold/hot, device: vent, onFiring: open, onResolved: close}");

fn now() -> i64 {
    swale_events::Timestamp::now().0
}

/// A reading of the node `a` in the group `g`.
#[track_caller]
fn post(site: &DataSite, value: f64, timestamp: Option<i64>) {
    site.gateway.post(&[reading("g", "a", value, timestamp)]);
}

fn column(events: &[Value], field: &str) -> Value {
    events.iter().map(|event| event[field].clone()).collect()
}

/// Waits until the gateway hands `g/vent` this command.
fn wait_for_command(site: &DataSite, command: &str) {
    swale_tests::eventually(command, || {
        (site.gateway.command("g/vent", None).2["command"] == command).then_some(())
    });
}
