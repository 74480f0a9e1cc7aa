//! The operator: turns the plan of one namespace into topics, Deployments and status.
//!
//! A plan spans resources, so any change sets off one pass over all of them, the same for every kind. `cache`
//! reads from Kubernetes and `reconciler` writes to it; `edits`, `desired`, `workload`, `pods` and `status` between
//! them are pure.

mod applier;
mod cache;
mod desired;
mod device_secret;
mod edits;
mod embedded;
mod event_recorder;
#[cfg(test)]
mod fixtures;
mod leader;
mod options;
mod plan_publisher;
mod pods;
mod pools;
mod prune;
mod reconciler;
mod server;
mod sink_secrets;
mod site_health;
mod site_status;
mod status;
mod tokens;
mod topics;
mod totals;
mod workload;

pub use device_secret::DeviceSecret;
pub use options::Options;
pub use prune::leftovers;
pub use server::{Error, run};
