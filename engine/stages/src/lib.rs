//! The stages, and the [`Graph`] that joins them. Pure logic: no I/O, no threads and no time of day, so the
//! same records give the same outputs on Kafka, in one process and in a test. docs/guides/time.md has the rules.

mod actuator;
mod clock_guard;
mod controller;
mod conversions;
mod event;
mod forecast;
mod formula;
mod graph;
mod health;
mod incomplete;
mod ingestion;
mod join;
mod key;
mod kinds;
mod memo;
mod output;
mod readings;
mod report;
mod rules;
mod schedule;
mod settle;
mod sink;
mod splitter;
mod state;
mod task;
mod trial;
mod windowed;

pub use clock_guard::{ClockGuard, Leap};
pub use event::Event;
pub use graph::{Graph, GraphInput, Interest, StageCounts};
pub use ingestion::{Catalogue, Usage};
pub use output::{Output, Record};
pub use settle::{Archive, Index, Job, Reader, Recomputed, Settling, Source, Visit};
pub use sink::{Failure, Handover, Letter, Outcome, Pasts, Sink};
pub use state::StateError;
pub use task::Task;
pub use trial::replay_rule;
