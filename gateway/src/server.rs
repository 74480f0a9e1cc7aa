//! The gateway's life: becoming ready, serving, and stopping.

use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use swale_bus::{Heard, PublishError, Publisher};
use swale_events::topics;
use swale_service::{Service, Tokens, serve_http};
use tokio::net::{TcpListener, UdpSocket};
use tokio::sync::mpsc::Receiver;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::board::Board;
use crate::commands::Desk;
use crate::intake::Intake;
use crate::metrics::Metrics;
use crate::{Settings, coap, http, mqtt};

/// Where devices post.
pub const TELEMETRY_PATH: &str = "/api/v1/sensor-telemetry-events";

const CHECK_EVERY: Duration = Duration::from_secs(1);

/// Where devices come in, and which of them may.
pub struct Doors {
    pub http: TcpListener,
    pub coap: Option<UdpSocket>,
    pub tokens: Tokens,
    /// How long a connection may be idle, and a request's head or body take.
    pub patience: Duration,
    pub settings: Settings,
    pub mqtt_client_id: String,
}

/// Serves until `service` is told to stop, then finishes the requests under way. `commands` is the command topic.
pub async fn serve(
    doors: Doors,
    publisher: Publisher,
    commands: Receiver<Heard>,
    service: Service,
) -> Result<(), PublishError> {
    let Doors { http, coap, tokens, patience, settings, mqtt_client_id: id } = doors;
    let intake = Intake {
        publisher: publisher.clone(),
        metrics: Metrics::new(&service),
        groups: Arc::new(settings.groups),
    };
    let stop = &service.stop;
    let board = Arc::new(Board::default());
    let desk = Desk { board: board.clone(), intake: intake.clone(), stop: stop.clone() };
    let http = serve_http(http, http::routes(desk, tokens.clone(), patience), patience, stop.clone());
    let coap =
        OptionFuture::from(coap.map(|socket| coap::serve(socket, intake.clone(), tokens, stop.clone())));
    let client = settings.mqtt.map(|settings| mqtt::Client { settings, id, intake, board: board.clone() });
    let mqtt = OptionFuture::from(client.as_ref().map(|client| client.run(stop)));
    tokio::select! {
        _ = async { tokio::join!(http, coap, mqtt, stop.run_until_cancelled(board.keep(commands))) } => Ok(()),
        error = watch(&publisher, &service) => Err(error),
    }
}

/// Reports ready once the topic exists, and returns if the publisher fails for good. An outage leaves the
/// gateway ready: a 503 tells a device more than a refused connection does.
async fn watch(publisher: &Publisher, service: &Service) -> PublishError {
    let probe = service.health.probe("the telemetry topic");
    loop {
        let asking = publisher.clone();
        match spawn_blocking(move || asking.find_topic(topics::TELEMETRY, 2 * CHECK_EVERY)).await {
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
