//! The gateway and the engines, as programs, on a real Kafka broker. Run it with `tests/run kafka`.
#![allow(clippy::unwrap_used)]

mod agents;
mod bundled_mosquitto;
mod chart_defaults;
mod clients;
mod clocks;
mod commands;
#[path = "../compatibility/kafka/mod.rs"]
mod compatibility;
mod conformance;
mod damage;
mod device_tokens;
mod edits;
mod idle;
mod in_force;
mod inventory;
mod live_mqtt;
mod motes;
mod mqtt;
mod outage;
mod partitions;
mod placements;
mod pools;
mod power_cuts;
mod replicas;
mod schedules;
mod security;
mod sessions;
#[path = "../conformance/suite/mod.rs"]
mod suite;
mod time;
mod trial;
mod volume;

use std::sync::LazyLock;

use swale_tests::{Brokers, Site};

const AVERAGE: &str = "WindowedAverage/a";

/// The broker that the tests share.
static BROKER: LazyLock<Brokers> = LazyLock::new(|| Brokers::start("shared-broker", 1));

fn site(name: &str, resources: &[(&str, &str)]) -> Site {
    Site::new(&BROKER, name, resources)
}
