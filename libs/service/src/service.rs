use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use parking_lot::Mutex;
use prometheus_client::registry::{Metric, Registry};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::{Health, LogOptions, Ports, Stop, serve_http};

const USUAL_PORT: u16 = 9090;
const READ_TIMEOUT: Duration = Duration::from_secs(30);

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
    status: Arc<Mutex<Option<String>>>,
}

impl Default for Service {
    fn default() -> Self {
        let metrics = Arc::new(Mutex::new(Registry::with_prefix("swale")));
        Self { health: Health::default(), stop: Stop::new(), metrics, status: Arc::default() }
    }
}

impl Service {
    /// Starts logging, serves its routes in the background, and listens for SIGTERM and SIGINT.
    pub async fn start(options: &ServiceOptions) -> io::Result<Self> {
        options.log.install();
        let service = Self::stopped_by_signal()?;
        let address = service.serve_at_or_near(Some(options.metrics_listen)).await?;
        tracing::info!(%address, "serving health and metrics");
        Ok(service)
    }

    /// One that SIGTERM or SIGINT stops. Call it inside a tokio runtime.
    pub fn stopped_by_signal() -> io::Result<Self> {
        Ok(Self { stop: stop_on_signal()?, ..Self::default() })
    }

    /// Serves its routes in the background, and gives their address. Without an `address` it takes the usual
    /// port on loopback, or any other if that is taken.
    pub async fn serve_at_or_near(&self, address: Option<SocketAddr>) -> io::Result<SocketAddr> {
        let usual = || [USUAL_PORT, 0].map(|port| SocketAddr::from(([127, 0, 0, 1], port))).into();
        let addresses = address.map_or_else(usual, |address| vec![address]);
        let listener = TcpListener::bind(&addresses[..]).await.map_err(|error| {
            let message =
                format!("can't listen on {}: {error}; choose another --metrics-listen", addresses[0]);
            io::Error::new(error.kind(), message)
        })?;
        let routes = Router::new()
            .route("/healthz", get(healthz))
            .route("/livez", get(livez))
            .route("/readyz", get(readyz))
            .route("/metrics", get(metrics))
            .route("/status", get(status))
            .with_state(self.clone());
        let address = listener.local_addr()?;
        // A stop that never comes, since these routes must answer while the server is stopping.
        let ports = Ports { http: listener, https: None };
        tokio::spawn(serve_http(ports, routes, READ_TIMEOUT, Stop::new()));
        Ok(address)
    }

    /// Serves this JSON at `/status`, from which the operator learns how the resources of a pool or an embedded site are doing.
    pub fn set_status(&self, json: String) {
        *self.status.lock() = Some(json);
    }

    /// Exposes `metric` as `swale_<name>`, and hands it back. A counter gains `_total` by itself.
    pub fn metric<M: Metric + Clone>(&self, name: &str, help: &str, metric: M) -> M {
        self.metrics.lock().register(name, help, metric.clone());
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
    verdict("not working", &service.health.failing(Instant::now()))
}

async fn livez(State(service): State<Service>) -> Response {
    verdict("stuck", &service.health.stuck(Instant::now()))
}

async fn readyz(State(service): State<Service>) -> Response {
    let parts = if service.stop.is_cancelled() { vec!["the stop".into()] } else { service.health.waiting() };
    verdict("waiting for", &parts)
}

async fn status(State(service): State<Service>) -> Response {
    let json = service.status.lock().clone().map(|json| ([(header::CONTENT_TYPE, "application/json")], json));
    json.ok_or(StatusCode::NOT_FOUND).into_response()
}

fn verdict(complaint: &str, parts: &[String]) -> Response {
    if parts.is_empty() {
        return "ok\n".into_response();
    }
    (StatusCode::SERVICE_UNAVAILABLE, format!("{complaint}: {}\n", parts.join(", "))).into_response()
}

async fn metrics(State(service): State<Service>) -> Response {
    let registry = service.metrics.lock();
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
