//! What every Swale server has: logs, `/healthz`, `/readyz`, `/metrics`, tokens, TLS, and a way to be told to stop.

mod health;
mod http;
mod logging;
mod reloaded;
mod service;
mod tls;
mod tokens;

pub use health::{Health, Probe};
pub use http::{Ports, bearer, serve_http};
pub use logging::{LogOptions, log_warnings};
pub use reloaded::{OnError, Reloaded, stamps};
pub use service::{Service, ServiceOptions, stop_on_signal};
pub use tls::Tls;
pub use tokens::{Tokens, digest, tokens_in};
pub use tokio_util::sync::CancellationToken as Stop;
