//! The gateway's life: becoming ready, serving, and stopping.

use std::io;
use std::time::Duration;

use swale_bus::{PublishError, Publisher};
use swale_service::{Service, Tokens};
use tokio::net::TcpListener;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::http::routes;
use crate::intake::Intake;
use crate::metrics::Metrics;

/// Where devices post.
pub const TELEMETRY_PATH: &str = "/api/v1/sensor-telemetry-events";

/// Longer than the publisher waits for Kafka, so a request that was read gets its answer.
const DRAIN: Duration = Duration::from_secs(7);
const CHECK_EVERY: Duration = Duration::from_secs(1);

/// Why the gateway can't go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("can't serve HTTP: {0}")]
    Http(#[from] io::Error),
    #[error(transparent)]
    Bus(PublishError),
}

/// Where devices come in, and which of them may.
pub struct Door {
    pub listener: TcpListener,
    pub tokens: Tokens,
}

/// Serves until `service` is told to stop, then finishes the requests under way.
pub async fn serve(
    Door { listener, tokens }: Door,
    publisher: Publisher,
    service: Service,
) -> Result<(), Error> {
    tracing::info!(address = %listener.local_addr()?, "taking telemetry");
    let intake = Intake { publisher: publisher.clone(), metrics: Metrics::new(&service) };
    let server = axum::serve(listener, routes(intake, tokens))
        .with_graceful_shutdown(service.stop.clone().cancelled_owned());
    let out_of_time = async {
        service.stop.cancelled().await;
        sleep(DRAIN).await;
    };
    tokio::select! {
        served = server => Ok(served?),
        error = watch(&publisher, &service) => Err(Error::Bus(error)),
        () = out_of_time => Ok(()),
    }
}

/// Reports ready once the topic exists, and returns if the publisher fails for good. An outage leaves the
/// gateway ready: a 503 tells a device more than a refused connection does.
async fn watch(publisher: &Publisher, service: &Service) -> PublishError {
    let probe = service.health.probe("the telemetry topic");
    loop {
        let asking = publisher.clone();
        match spawn_blocking(move || asking.find_topic(2 * CHECK_EVERY)).await {
            Ok(Ok(())) => break,
            Ok(Err(error)) => tracing::info!(%error, "waiting for the telemetry topic"),
            Err(error) => tracing::warn!(%error, "can't look for the telemetry topic"),
        }
        sleep(CHECK_EVERY).await;
    }
    probe.set_ready(true);
    loop {
        if let Some(error) = publisher.fatal_error() {
            return error;
        }
        sleep(CHECK_EVERY).await;
    }
}
