//! The operator: turns the plan of one namespace into topics, Deployments and status.
//!
//! A plan spans resources, so any change sets off one pass over all of them, the same for every kind. `cache`
//! reads from Kubernetes and `reconciler` writes to it; `intent`, `workload` and `status` between them are pure.

mod cache;
#[cfg(test)]
mod fixtures;
mod intent;
mod options;
mod reconciler;
mod server;
mod status;
mod topics;
mod workload;

pub use options::Options;
pub use server::{Error, run};
