//! What every Swale server has: logs, `/healthz`, `/livez`, `/readyz`, `/metrics`, tokens, TLS, and a way to be told to stop.

mod connections;
mod health;
mod hosts;
mod http;
mod logging;
mod reloaded;
mod service;
mod stderr;
mod tls;
mod tokens;

pub use health::{Health, Probe};
pub use hosts::{Hosts, host_name, names_loopback};
pub use http::{Ports, bearer, serve_http};
pub use logging::{LogOptions, log_warnings};
pub use reloaded::{Reloaded, stamps};
pub use service::{Service, ServiceOptions, stop_on_signal};
pub use stderr::{Stderr, drain_stderr, queue_stderr};
pub use tls::Tls;
pub use tokens::{Tokens, tokens_in};
pub use tokio_util::sync::CancellationToken as Stop;
