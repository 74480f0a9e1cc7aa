//! The servers' flags, and their start.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use swale_crds::Stage;
use swale_log::kafka::{Kafka, KafkaLog, KafkaOptions, KafkaTransactionalLog};
use swale_runtime::SinkOptions;
use swale_service::{Service, ServiceOptions};
use swale_standalone::PlanSource;

use super::engine::KafkaEngine;
use crate::Misuse;
use crate::console::ConsoleFlags;
use crate::data::DataFlags;
use crate::gateway::Listen;
use crate::runtime::block_on;
use crate::tls::TlsFlags;

#[derive(clap::Args)]
#[command(mut_arg("kafka_bootstrap_servers", |servers| servers.required(false).required_unless_present("embedded")))]
pub(crate) struct Operator {
    #[command(flatten)]
    options: swale_operator::Options,
    /// Hand all resources to the Deployment swale-site, and use no Kafka
    #[arg(long)]
    embedded: bool,
    #[command(flatten)]
    kafka: Option<KafkaOptions>,
    #[command(flatten)]
    service: ServiceOptions,
}

#[derive(clap::Args)]
pub(crate) struct Engine {
    /// The resource's configuration, as the operator writes it
    #[arg(long, env = "SWALE_CONFIG", value_name = "FILE", required_unless_present = "pool")]
    config: Option<PathBuf>,
    /// In place of that, the plan of a pool, as the operator writes it. It is read again whenever it changes
    #[arg(long, value_name = "FILE", conflicts_with = "config")]
    pool: Option<PathBuf>,
    #[command(flatten)]
    sinks: SinkOptions,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Args)]
pub(crate) struct Gateway {
    #[command(flatten)]
    listen: Listen,
    #[command(flatten)]
    tls: TlsFlags,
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
    #[command(flatten)]
    tls: TlsFlags,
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
#[command(mut_arg("data", |data| data.required(true)))]
pub(crate) struct Site {
    /// The plan, as the operator writes it
    #[arg(long, value_name = "FILE")]
    plan: PathBuf,
    /// Serve no console
    #[arg(long)]
    no_console: bool,
    #[command(flatten)]
    data: DataFlags,
    #[command(flatten)]
    sinks: SinkOptions,
    #[command(flatten)]
    listen: Listen,
    #[command(flatten)]
    tls: TlsFlags,
    #[command(flatten)]
    console: ConsoleFlags,
    #[command(flatten)]
    service: ServiceOptions,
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
        let kafka = self.kafka.as_ref().filter(|_| !self.embedded).map(Kafka::new).transpose();
        let kafka = kafka.map_err(|error| Misuse(error.to_string()))?;
        block_on(async {
            Ok(swale_operator::run(self.options, kafka.as_ref(), Service::start(&self.service).await?)
                .await?)
        })
    }
}

impl Engine {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let stage = self.config.as_deref().map(read_stage).transpose()?;
        self.server.run(async |kafka, service| {
            let engine = KafkaEngine { kafka, sinks: self.sinks, service };
            let work = move || match stage {
                Some(stage) => engine.run(&stage),
                None => engine.run_pool(&self.pool.unwrap_or_default()),
            };
            tokio::task::spawn_blocking(work).await?
        })
    }
}

fn read_stage(path: &Path) -> Result<Stage, Misuse> {
    let unusable = |cause: &dyn std::error::Error| Misuse(format!("{}: {cause}", path.display()));
    Stage::from_json(&fs::read_to_string(path).map_err(|error| unusable(&error))?)
        .map_err(|error| unusable(&error))
}

impl Gateway {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        self.tls.check_use(&[self.listen.tls_listen])?;
        self.server.run(async |kafka, service| {
            let log = Arc::new(KafkaLog::new(&kafka, &self.topic_prefix)?);
            let followed = swale_gateway::Followed::start(&*log)?;
            Ok(swale_gateway::serve(self.listen.open(&self.tls, None).await?, log, followed, service).await?)
        })
    }
}

impl Console {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        self.tls.check_use(&[self.flags.console_tls_listen])?;
        self.server.run(async |kafka, service| {
            let (console, listeners) =
                (self.flags.console(&self.secrets, false), self.flags.open(&self.tls).await?);
            let log = Arc::new(KafkaLog::new(&kafka, &self.topic_prefix)?);
            // The group is that of the console's other readers, and is never joined.
            let of_reports =
                Arc::new(KafkaTransactionalLog::new(&kafka, &self.topic_prefix, "swale", &service)?);
            console.serve_reports(swale_reporter::Environment {
                log: of_reports,
                scratch: std::env::temp_dir(),
            });
            console.listen(log.clone(), &service)?;
            swale_console::serve(console, listeners, Some(log), service.stop).await;
            Ok(())
        })
    }
}

impl Site {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        self.tls.check_use(&[self.listen.tls_listen, self.console.console_tls_listen])?;
        block_on(async {
            let service = Service::start(&self.service).await?;
            let site = self.data.open(None, PlanSource::Operator(self.plan), &self.sinks, &service)?;
            let console = match self.no_console {
                true => None,
                false => Some((
                    self.console.console(&self.sinks.secrets, false),
                    self.console.open(&self.tls).await?,
                )),
            };
            Ok(site
                .serve(self.listen.open(&self.tls, Some(&self.sinks)).await?, console, false, service)
                .await?)
        })
    }
}

impl Server {
    fn run(&self, serve: impl AsyncFnOnce(Kafka, Service) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let kafka = Kafka::new(&self.kafka).map_err(|error| Misuse(error.to_string()))?;
        block_on(async { serve(kafka, Service::start(&self.service).await?).await })
    }
}
