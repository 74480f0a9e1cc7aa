//! Runs a graph of stages on a log. One `commit_loop` does so everywhere: it reads, steps the graph, writes, and commits.
//!
//! What differs between logs is behind its `Session` trait, which `kafka`, `disk` and `memory` implement. A Sink's loop commits
//! only what its `sink_writer` has delivered.

mod commit_loop;
mod commit_policy;
mod control;
pub mod disk;
mod error;
#[cfg(feature = "kafka")]
pub mod kafka;
mod memory;
mod metrics;
mod sink_options;
mod sink_writer;

pub use error::Error;
pub use memory::{MemoryRuntime, MemoryTask};
pub use sink_options::SinkOptions;
