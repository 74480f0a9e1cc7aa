//! `swale token mosquitto`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use swale_device_tokens::replace_file;
use swale_gateway::devices::mosquitto::{Files, MoreTopics};
use swale_service::Service;

use crate::runtime::block_on;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The gateway's folder of tokens
    #[arg(long, env = "SWALE_TOKENS", value_name = "DIR")]
    tokens: PathBuf,
    /// The gateway's configuration, whose subscriptions say where a device may publish
    #[arg(long, env = "SWALE_GATEWAY_CONFIG", value_name = "FILE")]
    gateway_config: PathBuf,
    /// The folder to write `acl` to, and then `users`: Mosquitto's acl_file and its password_file, already hashed
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// A further topic that a device may read, such as 'cmnd/{node}/#'
    #[arg(long, value_name = "TOPIC")]
    read: Vec<String>,
    /// A further topic that it may write, such as 'stat/{node}/#'
    #[arg(long, value_name = "TOPIC")]
    write: Vec<String>,
    /// A further user who may use every topic
    #[arg(long, value_name = "USER")]
    trust: Vec<String>,
    /// Go on, and write the files again whenever they change
    #[arg(long)]
    watch: bool,
}

impl Arguments {
    pub(super) fn run(self) -> anyhow::Result<()> {
        swale_service::log_warnings();
        swale_service::queue_stderr();
        let more = MoreTopics { read: self.read, write: self.write };
        let update = || -> anyhow::Result<()> {
            let settings = swale_standalone::read_settings(&self.gateway_config)?;
            let files = Files::new(&self.tokens, &settings, &more, &self.trust);
            let files = files.with_context(|| self.tokens.display().to_string())?;
            for (name, text) in [("acl", &files.acl), ("users", &files.passwords)] {
                replace_file(&self.out.join(name), text.as_bytes())
                    .with_context(|| self.out.display().to_string())?;
            }
            Ok(())
        };
        let stamps = || {
            let files =
                std::fs::read_dir(&self.tokens).into_iter().flatten().flatten().map(|file| file.path());
            swale_service::stamps(&Vec::from_iter(files.chain([self.gateway_config.clone()])))
        };
        let mut written = stamps();
        update()?;
        block_on(async {
            let stop = Service::stopped_by_signal()?.stop;
            while self.watch
                && stop.run_until_cancelled(tokio::time::sleep(Duration::from_secs(1))).await.is_some()
            {
                let found = stamps();
                // Kubernetes may be in the middle of swapping the files, so a failure is tried again.
                if found != written && update().inspect_err(|error| tracing::warn!("{error:#}")).is_ok() {
                    written = found;
                }
            }
            Ok(())
        })
    }
}
