use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use prometheus_client::registry::{Metric, Registry};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::{Health, LogOptions, Stop};

/// The flags that every server has.
#[derive(Clone, Debug, clap::Args)]
pub struct ServiceOptions {
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, env = "SWALE_METRICS_LISTEN", default_value = "127.0.0.1:9090")]
    metrics_listen: SocketAddr,
    #[command(flatten)]
    log: LogOptions,
}

/// A server's health, its metrics, and the signal to stop. The default serves nothing and stops when told.
#[derive(Clone, Debug)]
pub struct Service {
    pub health: Health,
    pub stop: Stop,
    metrics: Arc<Mutex<Registry>>,
}

impl Default for Service {
    fn default() -> Self {
        let metrics = Arc::new(Mutex::new(Registry::with_prefix("swale")));
        Self { health: Health::default(), stop: Stop::new(), metrics }
    }
}

impl Service {
    /// Starts logging, serves the three routes in the background, and listens for SIGTERM and SIGINT.
    pub async fn start(options: &ServiceOptions) -> io::Result<Self> {
        options.log.install();
        let service = Self { stop: stop_on_signal()?, ..Self::default() };
        let address = options.metrics_listen;
        let listener = TcpListener::bind(address).await.map_err(|error| {
            let message = format!("can't listen on {address}: {error}; choose another --metrics-listen");
            io::Error::new(error.kind(), message)
        })?;
        tracing::info!(address = %listener.local_addr()?, "serving health and metrics");
        let routes = Router::new()
            .route("/healthz", get(healthz))
            .route("/readyz", get(readyz))
            .route("/metrics", get(metrics))
            .with_state(service.clone());
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(service)
    }

    /// Exposes `metric` as `swale_<name>`, and hands it back. A counter gains `_total` by itself.
    pub fn metric<M: Metric + Clone>(&self, name: &str, help: &str, metric: M) -> M {
        self.metrics.lock().unwrap_or_else(PoisonError::into_inner).register(name, help, metric.clone());
        metric
    }
}

/// A signal that SIGTERM or SIGINT sets off. Call it inside a tokio runtime.
pub fn stop_on_signal() -> io::Result<Stop> {
    let stop = Stop::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            signals.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}

async fn healthz(State(service): State<Service>) -> Response {
    verdict("stuck", &service.health.stuck(Instant::now()))
}

async fn readyz(State(service): State<Service>) -> Response {
    let parts = if service.stop.is_cancelled() { vec!["the stop".into()] } else { service.health.waiting() };
    verdict("waiting for", &parts)
}

fn verdict(complaint: &str, parts: &[String]) -> Response {
    if parts.is_empty() {
        return "ok\n".into_response();
    }
    (StatusCode::SERVICE_UNAVAILABLE, format!("{complaint}: {}\n", parts.join(", "))).into_response()
}

async fn metrics(State(service): State<Service>) -> Response {
    let registry = service.metrics.lock().unwrap_or_else(PoisonError::into_inner);
    let mut text = String::new();
    match prometheus_client::encoding::text::encode(&mut text, &registry) {
        Ok(()) => {
            let content_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
            ([(header::CONTENT_TYPE, content_type)], text).into_response()
        }
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn liveness_fails_for_a_stuck_part_and_not_for_one_that_waits() {
        let service = Service::default();
        let task = service.health.probe("task 0");
        task.beat(Duration::from_secs(60));
        assert_eq!(healthz(State(service.clone())).await.status(), StatusCode::OK);
        task.beat(Duration::ZERO);
        tokio::time::sleep(Duration::from_millis(1)).await;
        assert_eq!(healthz(State(service)).await.status(), StatusCode::SERVICE_UNAVAILABLE);
    }
}
