//! Runs a graph of stages on a log. One `commit_loop` does so everywhere: it reads, steps the graph, writes, and commits.
//!
//! What differs between logs is behind its `Session` trait, which `kafka` and `disk` implement. Before a Sink's loop
//! commits, its `sink_writer` delivers what it can. The rest is committed as part of the Sink's state.

mod commit_loop;
mod commit_policy;
mod control;
pub mod disk;
mod error;
#[cfg(feature = "kafka")]
pub mod kafka;
mod metrics;
mod sink_options;
mod sink_writer;

pub use error::Error;
pub use sink_options::SinkOptions;
pub use sink_writer::SinkWriter;
