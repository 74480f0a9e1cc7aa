//! The console's flags, which `swale run` and `swale console` share.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use swale_console::{Console, Listeners, Settings};
use swale_crds::Duration;
use swale_service::{Ports, Tokens, host_name};
use tokio::net::TcpListener;

use crate::Misuse;
use crate::tls::TlsFlags;

const USUAL_PORT: u16 = 8081;

#[derive(clap::Args)]
pub(crate) struct ConsoleFlags {
    /// Where the console listens; by default 127.0.0.1:8081, or another port if that is taken
    #[arg(long, env = "SWALE_CONSOLE_LISTEN", value_name = "ADDRESS")]
    console_listen: Option<SocketAddr>,
    /// Where the console also listens for HTTPS, such as 0.0.0.0:8444
    #[arg(long, env = "SWALE_CONSOLE_TLS_LISTEN", value_name = "ADDRESS")]
    pub(crate) console_tls_listen: Option<SocketAddr>,
    /// A folder in which each file holds a token that may read the console
    #[arg(long, env = "SWALE_READ_TOKENS", value_name = "DIR")]
    read_tokens: Option<PathBuf>,
    /// A folder in which each file holds a token that may also override actuators
    #[arg(long, env = "SWALE_COMMAND_TOKENS", value_name = "DIR")]
    command_tokens: Option<PathBuf>,
    /// Let anyone read the console, even beyond loopback
    #[arg(long, conflicts_with = "read_tokens")]
    allow_anonymous_reading: bool,
    /// A public name at which it may be read without a token. Addresses and local names need none
    #[arg(long, env = "SWALE_CONSOLE_ALLOW_HOST", value_name = "NAME", value_delimiter = ',', value_parser = host_name)]
    console_allow_host: Vec<String>,
    /// How far back the console's memory reaches; by default 24h, or all of a replay
    #[arg(long, value_name = "DURATION")]
    history: Option<Duration>,
    /// The memory that all its series share
    #[arg(long, value_name = "MIB", default_value_t = 40)]
    history_mib: u16,
}

impl ConsoleFlags {
    pub(crate) fn console(&self, secrets: &Path, is_replay: bool) -> Console {
        let history =
            self.history.map_or(if is_replay { i64::MAX } else { 24 * 3_600_000 }, Duration::millis);
        let settings = Settings {
            history,
            history_bytes: usize::from(self.history_mib) << 20,
            secrets: secrets.into(),
            is_replay,
        };
        Console::new(&settings).with_replay(swale_stages::replay_rule)
    }

    pub(crate) async fn open(&self, tls: &TlsFlags) -> anyhow::Result<Listeners> {
        let tokens = |folder: &Option<PathBuf>| folder.as_deref().map(tokens_in).transpose();
        let (readers, commanders) = (tokens(&self.read_tokens)?, tokens(&self.command_tokens)?);
        let exposed = self
            .console_listen
            .into_iter()
            .chain(self.console_tls_listen)
            .find(|address| !address.ip().is_loopback());
        if let Some(address) = exposed.filter(|_| readers.is_none() && !self.allow_anonymous_reading) {
            bail!(Misuse(format!(
                "anyone could read {address}; pass --read-tokens, or --allow-anonymous-reading"
            )));
        }
        let http = match self.console_listen {
            Some(address) => {
                let advice = || format!("can't listen on {address}, so choose another --console-listen");
                TcpListener::bind(address).await.with_context(advice)?
            }
            None => {
                TcpListener::bind(&[USUAL_PORT, 0].map(|port| SocketAddr::from(([127, 0, 0, 1], port)))[..])
                    .await?
            }
        };
        let https = tls.open(self.console_tls_listen, "--console-tls-listen").await?;
        Ok(Listeners {
            ports: Ports { http, https },
            readers,
            commanders,
            allowed_hosts: self.console_allow_host.clone(),
        })
    }
}

fn tokens_in(folder: &Path) -> Result<Tokens, Misuse> {
    Tokens::in_folder(folder).map_err(|error| Misuse(format!("{}: {error}", folder.display())))
}
