//! The devices' side: takes readings over HTTP, stamps them with the time of arrival, and answers once the
//! bus has them. It knows nothing of stages.

mod http;
mod intake;
mod metrics;
mod server;

pub use server::{Door, Error, TELEMETRY_PATH, serve};
