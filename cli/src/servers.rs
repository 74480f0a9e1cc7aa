//! The servers' flags, and their start.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use swale_bus::{Kafka, KafkaOptions, Publisher};
use swale_crds::Stage;
use swale_events::{Command, Timestamp, topics};
use swale_gateway::Doors;
use swale_runtime::Access;
use swale_service::{Service, ServiceOptions, Tokens};
use tokio::net::{TcpListener, UdpSocket};

use crate::Misuse;
use crate::console::{ConsoleFlags, tokens_in};

#[derive(clap::Args)]
pub(crate) struct Operator {
    #[command(flatten)]
    options: swale_operator::Options,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Args)]
pub(crate) struct Engine {
    /// The resource's configuration, as the operator writes it
    #[arg(long, env = "SWALE_CONFIG", value_name = "FILE")]
    config: PathBuf,
    #[command(flatten)]
    access: Access,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Args)]
pub(crate) struct Gateway {
    #[command(flatten)]
    listen: Listen,
    /// What goes before every topic
    #[arg(long, env = "SWALE_TOPIC_PREFIX", value_name = "PREFIX", default_value = "")]
    topic_prefix: String,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Args)]
pub(crate) struct Console {
    #[command(flatten)]
    flags: ConsoleFlags,
    /// A folder with a folder for each Secret of the MongoDB Sinks that it is to read back from
    #[arg(long, env = "SWALE_SECRETS", value_name = "DIR", default_value = "/etc/swale/secrets")]
    secrets: PathBuf,
    /// What goes before every topic
    #[arg(long, env = "SWALE_TOPIC_PREFIX", value_name = "PREFIX", default_value = "")]
    topic_prefix: String,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Args)]
pub(crate) struct Listen {
    /// Where the gateway takes readings
    #[arg(long, env = "SWALE_LISTEN", value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// A folder, such as a mounted Secret, in which each file holds a bearer token that the gateway accepts
    #[arg(long, env = "SWALE_TOKENS", value_name = "DIR")]
    tokens: Option<PathBuf>,
    /// Take readings from anyone, even beyond loopback
    #[arg(long, conflicts_with = "tokens")]
    allow_anonymous: bool,
    /// Where the gateway also takes readings over CoAP, such as 127.0.0.1:5683
    #[arg(long, env = "SWALE_COAP_LISTEN", value_name = "ADDRESS")]
    coap_listen: Option<SocketAddr>,
    /// A YAML file with the gateway's MQTT broker and subscriptions, and the groups of nodes
    #[arg(long, env = "SWALE_GATEWAY_CONFIG", value_name = "FILE")]
    gateway_config: Option<PathBuf>,
    /// Names the session that the MQTT broker keeps; each replica needs its own, and must keep it
    #[arg(long, env = "SWALE_MQTT_CLIENT_ID", value_name = "ID", default_value = "swale")]
    mqtt_client_id: String,
}

#[derive(clap::Args)]
struct Server {
    #[command(flatten)]
    kafka: KafkaOptions,
    #[command(flatten)]
    service: ServiceOptions,
}

impl Operator {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        self.server.run(async |kafka, service| Ok(swale_operator::run(self.options, &kafka, service).await?))
    }
}

impl Engine {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let unusable = |cause: &dyn std::error::Error| Misuse(format!("{}: {cause}", self.config.display()));
        let json = fs::read_to_string(&self.config).map_err(|error| unusable(&error))?;
        let stage = Stage::from_json(&json).map_err(|error| unusable(&error))?;
        self.server.run(async |kafka, service| {
            Ok(tokio::task::spawn_blocking(move || swale_runtime::run(&stage, &kafka, self.access, &service))
                .await??)
        })
    }
}

impl Gateway {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        self.server.run(async |kafka, service| {
            let publisher = Publisher::kafka(&kafka, &self.topic_prefix)?;
            let topic = format!("{}{}", self.topic_prefix, topics::COMMANDS);
            let commands = swale_bus::follow(&kafka, topic, Timestamp::now() - Command::LONGEST)?;
            Ok(swale_gateway::serve(self.listen.open().await?, publisher, commands, service).await?)
        })
    }
}

impl Console {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        self.server.run(async |kafka, service| {
            let (settings, doors) = (self.flags.settings(&self.secrets, false), self.flags.open().await?);
            let (console, publisher) =
                (swale_console::Console::new(&settings), Publisher::kafka(&kafka, &self.topic_prefix)?);
            console.listen(&kafka, &self.topic_prefix, settings.history, &service)?;
            swale_console::serve(console, doors, Some(publisher), service.stop).await;
            Ok(())
        })
    }
}

impl Listen {
    pub(crate) async fn open(&self) -> anyhow::Result<Doors> {
        let exposed =
            self.coap_listen.into_iter().chain([self.listen]).find(|address| !address.ip().is_loopback());
        let tokens = match (&self.tokens, exposed) {
            (Some(folder), _) => tokens_in(folder)?,
            (None, Some(address)) if !self.allow_anonymous => {
                bail!(Misuse(format!("anyone could post to {address}; pass --tokens, or --allow-anonymous")))
            }
            (None, _) => Tokens::default(),
        };
        let settings = self.gateway_config.as_deref().map(swale_standalone::load_settings).transpose()?;
        let taken = |address, flag| format!("can't listen on {address}, so choose another {flag}");
        let coap = match self.coap_listen {
            Some(address) => {
                Some(UdpSocket::bind(address).await.with_context(|| taken(address, "--coap-listen"))?)
            }
            None => None,
        };
        Ok(Doors {
            http: TcpListener::bind(self.listen).await.with_context(|| taken(self.listen, "--listen"))?,
            coap,
            tokens,
            patience: Duration::from_secs(30),
            settings: settings.unwrap_or_default(),
            mqtt_client_id: self.mqtt_client_id.clone(),
        })
    }
}

impl Server {
    fn run(&self, serve: impl AsyncFnOnce(Kafka, Service) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let kafka = Kafka::new(&self.kafka).map_err(|error| Misuse(error.to_string()))?;
        block_on(async { serve(kafka, Service::start(&self.service).await?).await })
    }
}

/// Returns as soon as `work` is done, though some thread may still be waiting for Kafka.
pub(crate) fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}
