//! Runs stages on a transactional log, exactly once. It knows neither which log that is, nor which clock it has.
//!
//! A `pool` is one process's share of some resources; a resource that runs alone is a pool of one. Each of its tasks is a
//! thread with a `session`, whose members are resources that commit together. To open a member, the session has to
//! `restore` it. The `commit_loop` then reads, steps the stages, writes and commits. Before a Sink commits, its
//! `sink_writer` delivers what it can. After any failure a task begins again from its last commit.

mod commit_loop;
mod commit_policy;
mod environment;
mod error;
mod metrics;
mod pool;
mod resource;
mod restore;
mod roster;
mod session;
mod sink_options;
mod sink_writer;
mod task;

pub use environment::{Backup, Downtime, Environment};
pub use error::Error;
pub use pool::{Pool, run, run_pool, run_tended};
pub use restore::Position;
pub use sink_options::SinkOptions;
pub use sink_writer::{OpenStore, SinkWriter};
