//! The stages, each driven through a `Task` as the runtimes drive it.
#![allow(clippy::unwrap_used)]

mod average;
mod ingestion;
mod model;
mod properties;
mod rig;
mod state;
