use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::builder::BoolishValueParser;
use jiff::SignedDuration;
use ureq::http::Uri;

use crate::dht20;

/// Reads a Pi's sensors, and keeps each reading until a Swale gateway has it
#[derive(Debug, clap::Parser)]
#[command(version)]
pub(crate) struct Options {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
    /// The gateway's address, such as http://swale-gateway:8080
    #[arg(long, env = "SWALE_GATEWAY", value_name = "URL", value_parser = base_url, hide_env_values = true)]
    pub(crate) gateway: Option<Uri>,
    /// A file that holds the gateway's bearer token. It is read for each request
    #[arg(long, env = "SWALE_TOKEN_FILE", value_name = "FILE")]
    pub(crate) token_file: Option<PathBuf>,
    /// The authorities, in PEM, to trust for HTTPS in place of the public ones
    #[arg(long, env = "SWALE_CA_FILE", value_name = "FILE")]
    pub(crate) ca_file: Option<PathBuf>,
    /// This node's ID; without it, the host's name
    #[arg(long, env = "SWALE_NODE_ID", value_name = "ID", global = true)]
    node_id: Option<String>,
    /// The group that this node belongs to; without it, `default`
    #[arg(long, env = "SWALE_GROUP", global = true)]
    pub(crate) group: Option<String>,
    /// What is wired, such as [{"bus": 1, "channel": 0, "nodeId": "{node}-north"}, {"serial": "/dev/ttyUSB0"}]
    #[arg(
        long,
        env = "SWALE_SENSORS",
        value_name = "JSON",
        default_value = r#"[{"bus": 1}]"#,
        global = true
    )]
    pub(crate) sensors: String,
    /// What to switch, such as [{"device": "roof-vent", "line": 17, "on": "open", "off": "close"}]
    #[arg(long, env = "SWALE_RELAYS", value_name = "JSON", default_value = "[]")]
    pub(crate) relays: String,
    /// Read a model of the DHT20 in place of each real one, and switch no real relay
    #[arg(long, env = "SWALE_SIMULATE", value_parser = BoolishValueParser::new(), global = true)]
    pub(crate) simulate: bool,
    /// The time from one reading of a DHT20, a Modbus unit or an SNMP device to the next
    #[arg(long, env = "SWALE_INTERVAL", default_value = "10s", value_parser = duration)]
    pub(crate) interval: Duration,
    /// The folder for readings that the gateway doesn't have yet
    #[arg(
        long,
        env = "SWALE_SPOOL",
        value_name = "DIR",
        default_value = "/var/lib/swale-sensor-agent",
        global = true
    )]
    pub(crate) spool: PathBuf,
    /// The most that the spool may take of the disk; past it the oldest readings are dropped
    #[arg(long, env = "SWALE_SPOOL_MIB", value_name = "MIB", default_value_t = 256)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) spool_mib: u32,
    /// Spares an SD card in outages: undelivered readings wait this long to be written together, and a power cut loses them.
    /// Without it, each is on the disk before the next round
    #[arg(long, env = "SWALE_FLUSH_AFTER", value_name = "DURATION", value_parser = duration)]
    pub(crate) flush_after: Option<Duration>,
    /// Where to serve Prometheus metrics
    #[arg(long, env = "SWALE_METRICS_LISTEN", value_name = "ADDRESS")]
    pub(crate) metrics_listen: Option<SocketAddr>,
}

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Read each sensor once, and explain what is wrong
    Check,
}

impl Options {
    pub(crate) fn check_interval_of_dht20(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.interval >= dht20::MIN_INTERVAL || self.simulate || self.command.is_some(),
            "a DHT20 warms itself when read that often; use an --interval of 2s or more"
        );
        Ok(())
    }

    pub(crate) fn node_id(&self) -> anyhow::Result<String> {
        let host = || rustix::system::uname().nodename().to_str().ok().map(String::from);
        self.node_id.clone().or_else(host).context("the host's name is not UTF-8; give a --node-id")
    }
}

fn base_url(text: &str) -> Result<Uri, &'static str> {
    let is_plain = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.query().is_none();
    let url = text.parse::<Uri>().ok().filter(is_plain);
    url.ok_or("use an HTTP or HTTPS address with no query, such as http://swale-gateway:8080")
}

/// A sensor's `timeout`.
pub(crate) fn timeout(text: Option<&str>) -> anyhow::Result<Duration> {
    let timeout = duration(text.unwrap_or("1s")).ok().filter(|timeout| *timeout <= Duration::from_secs(60));
    timeout.ok_or_else(|| anyhow::anyhow!("`timeout` is a duration up to 1m, such as 500ms"))
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse::<SignedDuration>().ok().filter(SignedDuration::is_positive);
    duration.map(SignedDuration::unsigned_abs).ok_or("use a duration above zero, such as 10s or 1m30s")
}
