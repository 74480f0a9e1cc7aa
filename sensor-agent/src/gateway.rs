use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use jiff::fmt::rfc2822::DateTimeParser;
use serde::Deserialize;
use swale_events::{Telemetry, Timestamp};
use ureq::Agent;
use ureq::http::header;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use crate::options::Options;

/// Enough for a full parcel on a slow link, and for the gateway's wait for Kafka.
const TIMEOUT: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_BYTES: u64 = 512 << 10;

/// Where readings go.
pub(crate) struct Gateway {
    client: Agent,
    base: String,
    token_file: Option<PathBuf>,
}

/// An answer that sending the same again would not change.
pub(crate) enum Answer {
    Receipt { date: Option<Timestamp>, refused: usize, first_error: Option<serde_json::Value> },
    TooLarge,
}

#[derive(Deserialize)]
struct Receipt {
    accepted: usize,
    refused: usize,
    errors: Vec<serde_json::Value>,
}

impl Gateway {
    pub(crate) fn new(options: &Options) -> anyhow::Result<Self> {
        let base = options.gateway.as_ref().context("say where readings go, with --gateway URL")?;
        let roots = match &options.ca_file {
            Some(file) => authorities(file).with_context(|| format!("--ca-file {}", file.display()))?,
            None => RootCerts::WebPki,
        };
        // A redirect would turn the POST into a GET.
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(roots).build())
            .timeout_global(Some(TIMEOUT))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .http_status_as_error(false)
            .max_redirects(0);
        let base = base.to_string().trim_end_matches('/').into();
        Ok(Self { client: config.build().into(), base, token_file: options.token_file.clone() })
    }

    pub(crate) fn post(&self, events: &[Telemetry]) -> anyhow::Result<Answer> {
        let mut request = self.client.post(format!("{}/api/v1/sensor-telemetry-events", self.base));
        if let Some(file) = &self.token_file {
            let token = fs::read_to_string(file).with_context(|| format!("can't read {}", file.display()))?;
            request = request.header(header::AUTHORIZATION, format!("Bearer {}", token.trim()));
        }
        let request = request.content_type("application/json");
        let mut response = request.send(serde_json::to_vec(events)?).context("can't reach it")?;
        let status = response.status();
        let body = response.body_mut().with_config().limit(ANSWER_BYTES).read_to_vec()?;
        match (status.as_u16(), serde_json::from_slice::<Receipt>(&body)) {
            // Only a receipt for every event is the gateway's own word, and not a proxy's or a login page's.
            (202 | 400, Ok(receipt)) if receipt.accepted.saturating_add(receipt.refused) == events.len() => {
                let date = response.headers().get(header::DATE);
                let date = date.and_then(|date| DateTimeParser::new().parse_timestamp(date.as_bytes()).ok());
                let first_error = receipt.errors.into_iter().next();
                Ok(Answer::Receipt { date: date.map(Into::into), refused: receipt.refused, first_error })
            }
            (413, _) => Ok(Answer::TooLarge),
            (401, _) => bail!("it answered {status}; put one of its tokens in the --token-file"),
            _ => bail!("it answered {status}: {}", body[..body.len().min(300)].escape_ascii()),
        }
    }
}

fn authorities(file: &Path) -> anyhow::Result<RootCerts> {
    let mut certificates = Vec::new();
    for item in parse_pem(&fs::read(file)?) {
        if let PemItem::Certificate(certificate) = item? {
            certificates.push(certificate);
        }
    }
    ensure!(!certificates.is_empty(), "it holds no certificate in PEM");
    Ok(certificates.into())
}
