use std::time::Duration;

use clap::builder::BoolishValueParser;
use jiff::SignedDuration;
use swale_events::limits::NAME_BYTES;
use ureq::http::Uri;

/// Posts a node's temperature and humidity to a Swale gateway
#[derive(Debug, clap::Parser)]
#[command(version)]
pub(crate) struct Options {
    /// The gateway's address, such as http://swale-gateway:8080
    #[arg(long, env = "SWALE_GATEWAY", value_name = "URL", value_parser = base_url, hide_env_values = true)]
    pub(crate) gateway: Uri,
    /// A file that holds the gateway's bearer token. It is read for each request
    #[arg(long, env = "SWALE_TOKEN_FILE", value_name = "FILE")]
    pub(crate) token_file: Option<std::path::PathBuf>,
    /// This node's ID
    #[arg(long, env = "SWALE_NODE_ID", value_name = "ID", value_parser = name)]
    pub(crate) node_id: String,
    /// The group that this node belongs to; without it, `default`
    #[arg(long, env = "SWALE_GROUP", value_parser = name)]
    pub(crate) group: Option<String>,
    /// The time from one reading to the next
    #[arg(long, env = "SWALE_INTERVAL", default_value = "10s", value_parser = interval)]
    pub(crate) interval: Duration,
    /// Make readings up
    #[arg(long, env = "SWALE_SIMULATE", value_parser = BoolishValueParser::new())]
    pub(crate) simulate: bool,
}

fn base_url(text: &str) -> Result<Uri, &'static str> {
    let url =
        text.parse::<Uri>().ok().filter(|url| url.scheme_str() == Some("http") && url.query().is_none());
    url.ok_or("use a plain HTTP address with no query, such as http://swale-gateway:8080")
}

fn name(text: &str) -> Result<String, String> {
    match text.len() {
        1..=NAME_BYTES => Ok(text.to_owned()),
        _ => Err(format!("use 1 to {NAME_BYTES} bytes")),
    }
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse::<SignedDuration>().ok().filter(SignedDuration::is_positive);
    duration.map(SignedDuration::unsigned_abs).ok_or("use a duration above zero, such as 10s or 1m30s")
}
