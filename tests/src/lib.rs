//! What the suites and benchmarks that need servers share: real Kafka brokers, and Swale's own programs around
//! them, all on loopback. `tests/run` fetches the brokers' jars. Logs are kept under `target/tmp/servers`.
#![allow(clippy::unwrap_used)]

mod brokers;
mod machine;
mod records;
mod server;
mod site;

pub use brokers::Brokers;
pub use machine::{eventually, free_port, scratch, swale};
pub use records::{Record, column};
pub use server::Server;
pub use site::{PARTITIONS, Site, reading};
