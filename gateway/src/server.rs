//! The gateway's life: becoming ready, serving, and stopping.

use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use swale_events::{Command, Timestamp, topics};
use swale_log::{FollowEvent, Log, LogError};
use swale_mqtt::Broker;
use swale_service::{Hosts, Ports, Service, serve_http};
use tokio::net::UdpSocket;
use tokio::sync::mpsc::{Receiver, channel};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::command_store::CommandStore;
use crate::commands::AppState;
use crate::intake::Intake;
use crate::metrics::Metrics;
use crate::new_nodes::{DEFAULT_MAX_NEW_NODES, NewNodes};
use crate::relays::Relays;
use crate::status::SharedBrokerState;
use crate::{Access, Settings, coap, http, mqtt};

/// Where devices post.
pub const TELEMETRY_PATH: &str = "/api/v1/sensor-telemetry-events";

const CHECK_EVERY: Duration = Duration::from_secs(1);
const PLANS_FOR_RELAYS: usize = 256;
/// How long the start waits to learn the Inventories, and which nodes have been separated. A log that is away must not hold it up.
const RESTORE_TIMEOUT: Duration = Duration::from_secs(2);

/// Where devices come in, and which of them may.
pub struct Listeners {
    pub http: Ports,
    pub coap: Option<UdpSocket>,
    pub access: Access,
    /// Further names at which it answers without tokens.
    pub allowed_hosts: Vec<String>,
    /// How long a connection may be idle, and a request's head or body take.
    pub read_timeout: Duration,
    pub settings: Settings,
    pub mqtt_client_id: String,
    /// For the Actuators with `mqtt`, if `settings` name no broker.
    pub spare_broker: Option<Broker>,
}

/// The topics from which the gateway learns what to tell devices.
pub struct Followed {
    pub commands: Receiver<FollowEvent>,
    pub plans: Receiver<FollowEvent>,
}

impl Followed {
    pub fn start(log: &dyn Log) -> Result<Self, LogError> {
        let commands = swale_log::follow(log, topics::COMMANDS, Timestamp::now() - Command::MAX_TTL)?;
        Ok(Self { commands, plans: swale_log::follow(log, topics::PLAN, Timestamp::MIN)? })
    }

    /// Whether it would miss nothing on a log that keeps no past.
    pub fn has_begun(&self) -> bool {
        !self.commands.is_empty() && !self.plans.is_empty()
    }
}

/// Serves until `service` is told to stop, then finishes the requests under way.
pub async fn serve(
    listeners: Listeners,
    log: Arc<dyn Log>,
    Followed { commands, plans }: Followed,
    service: Service,
) -> Result<(), LogError> {
    let Listeners {
        http,
        coap,
        access,
        allowed_hosts,
        read_timeout,
        settings,
        mqtt_client_id: id,
        spare_broker,
    } = listeners;
    let intake = Intake {
        log: log.clone(),
        access,
        metrics: Metrics::new(&service),
        groups: Arc::new(settings.groups),
        separations: Arc::default(),
        inventories: Arc::default(),
        new_nodes: Arc::new(NewNodes::new(settings.max_new_nodes.unwrap_or(DEFAULT_MAX_NEW_NODES))),
        refusals: Default::default(),
        broker: Arc::new(SharedBrokerState::new(settings.mqtt.is_some())),
    };
    let stop = &service.stop;
    let command_store = Arc::new(CommandStore::default());
    let state = AppState { command_store: command_store.clone(), intake: intake.clone(), stop: stop.clone() };
    let routes = http::routes(state, Hosts::new(&http, &allowed_hosts), settings.influx, read_timeout);
    let http = serve_http(http, routes, read_timeout, stop.clone());
    let coap = OptionFuture::from(coap.map(|socket| coap::serve(socket, intake.clone(), stop.clone())));
    let (relay_id, broker) = (format!("{id}-relays"), settings.mqtt.as_ref().map(|mqtt| mqtt.broker.clone()));
    let is_commander = settings.mqtt.as_ref().is_none_or(|mqtt| mqtt.is_commander(&id));
    let (inventories, (to_relays, plans_of_relays)) = (intake.inventories.clone(), channel(PLANS_FOR_RELAYS));
    tokio::spawn(async move { inventories.follow(plans, to_relays).await });
    let relays = Relays::new(&command_store, &intake, plans_of_relays, relay_id).run(broker.or(spare_broker));
    let relays = OptionFuture::from(is_commander.then_some(relays));
    let client =
        settings.mqtt.map(|settings| mqtt::Client::new(settings, id, intake.clone(), command_store.clone()));
    let reports = swale_log::follow(&*log, topics::REPORTS, Timestamp::now())?;
    let mut saved = swale_log::follow(&*log, topics::GATEWAY_STATE, Timestamp::MIN)?;
    let restored = async { tokio::join!(intake.separations.restore(&mut saved), intake.inventories.wait()) };
    stop.run_until_cancelled(timeout(RESTORE_TIMEOUT, restored)).await;
    let mqtt = OptionFuture::from(client.as_ref().map(|client| client.run(stop)));
    tokio::select! {
        _ = async { tokio::join!(http, coap, mqtt, stop.run_until_cancelled(relays), stop.run_until_cancelled(command_store.keep(commands, reports))) } => Ok(()),
        () = intake.refusals.report(&*log) => Ok(()),
        () = intake.separations.keep(log.clone(), saved) => Ok(()),
        error = watch(&log, &service) => Err(error),
    }
}

/// Reports ready once the topic exists, and returns if the log fails for good. An outage leaves the
/// gateway ready: a 503 tells a device more than a refused connection does.
async fn watch(log: &Arc<dyn Log>, service: &Service) -> LogError {
    let probe = service.health.probe("the telemetry topic");
    loop {
        let asking = log.clone();
        match spawn_blocking(move || asking.find_topic(topics::TELEMETRY)).await {
            Ok(Ok(())) => break,
            Ok(Err(error)) => tracing::info!(%error, "waiting for the telemetry topic"),
            Err(error) => tracing::warn!(%error, "can't look for the telemetry topic"),
        }
        sleep(CHECK_EVERY).await;
    }
    probe.set_ready(true);
    loop {
        if let Some(error) = log.fatal_error() {
            return error;
        }
        sleep(CHECK_EVERY).await;
    }
}
