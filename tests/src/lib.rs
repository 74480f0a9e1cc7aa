//! What the suites and benchmarks that need servers share: real Kafka brokers, and Swale's own programs around
//! them, all on loopback. `tests/run` fetches the brokers' jars. Logs are kept under `target/tmp/servers`.
#![allow(clippy::unwrap_used)]

mod brokers;
mod fleet;
mod machine;
mod records;
mod replay;
mod server;
mod site;

pub use brokers::Brokers;
pub use fleet::Fleet;
pub use machine::{block_on, eventually, free_port, scratch, swale};
pub use records::{Reader, Record, column};
pub use replay::replay;
pub use server::{Server, wait_until_shared};
pub use site::{PARTITIONS, Site, reading};
