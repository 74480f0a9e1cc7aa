//! What the suites and benchmarks that need servers share: real Kafka brokers, and Swale's own programs around
//! them, on loopback or in a kind cluster. `tests/run` fetches the brokers' jars. Logs are kept under `target/tmp/servers`.
#![allow(clippy::unwrap_used)]

mod agent;
mod brokers;
mod browser;
mod certificate;
mod chart;
mod clock;
mod console;
mod data_site;
mod disk;
pub mod every_kind;
mod fleet;
mod gateway;
mod machine;
mod mosquitto;
mod port_forward;
mod postgresql;
mod process;
mod records;
mod release;
mod replay;
mod server;
mod site;

pub use agent::agent;
pub use brokers::{Brokers, Snapshot};
pub use browser::Browser;
pub use certificate::{self_signed, trusting};
pub use chart::Chart;
pub use clock::FakeClock;
pub use console::Console;
pub use data_site::DataSite;
pub use disk::FakeDisk;
pub use fleet::Fleet;
pub use gateway::Gateway;
pub use machine::{block_on, eventually, free_port, program, scratch};
pub use mosquitto::Mosquitto;
pub use port_forward::KafkaForward;
pub use postgresql::PostgreSql;
pub use process::{Process, cpu_seconds, peak_memory};
pub use records::{Reader, Record, column};
pub use release::{CHART, PATIENCE, Release, resource};
pub use replay::replay;
pub use server::{Server, http, wait_until_shared};
pub use site::{PARTITIONS, Site, reading};
