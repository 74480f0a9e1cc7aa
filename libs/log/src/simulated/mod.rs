//! Time, threads and a log that exist only in a test, and do the same each time for one seed.
//!
//! A [`Simulation`] runs the threads of any number of [`Process`]es as coroutines, and moves time on when all of them
//! wait. A [`SimulatedLog`] stands for a Kafka broker or a data folder, and each process has a [`Connection`] to it.
//! `tests/conformance` holds it to the real ones.

mod broker;
mod connection;
mod consumer;
mod group;
mod log;
mod partition;
mod process;
mod producer;
mod schedule;
mod simulation;
mod watch;

pub use self::broker::{Incident, Model};
pub use self::connection::Connection;
pub use self::log::SimulatedLog;
pub use self::partition::StoredRecord;
pub use self::process::{Mishap, Process};
pub use self::simulation::Simulation;
