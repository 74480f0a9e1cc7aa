use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use jiff::fmt::rfc2822::DateTimeParser;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use swale_events::{Command, DEFAULT_GROUP, Telemetry, Timestamp};
use ureq::http::{Response, header};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::{Agent, RequestBuilder};

use crate::options::Options;

/// Enough for a full parcel on a slow link, and for the gateway's wait for Kafka.
const TIMEOUT: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_BYTES: u64 = 512 << 10;

/// Where readings go, and commands come from.
pub(crate) struct Gateway {
    client: Agent,
    base: String,
    group: String,
    token_file: Option<PathBuf>,
}

/// An answer that sending the same again would not change.
pub(crate) enum Answer {
    Receipt { date: Option<Timestamp>, refused: usize, first_error: Option<serde_json::Value> },
    TooLarge,
}

pub(crate) enum Polled {
    Same,
    Nothing,
    New { command: Box<Command>, tag: String, lasts: Duration },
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
        Ok(Self {
            client: config.build().into(),
            base,
            group: options.group.as_deref().unwrap_or(DEFAULT_GROUP).into(),
            token_file: options.token_file.clone(),
        })
    }

    fn authorized<B>(&self, request: RequestBuilder<B>) -> anyhow::Result<RequestBuilder<B>> {
        let Some(file) = &self.token_file else { return Ok(request) };
        let token = fs::read_to_string(file).with_context(|| format!("can't read {}", file.display()))?;
        Ok(request.header(header::AUTHORIZATION, format!("Bearer {}", token.trim())))
    }

    fn command_url(&self, device: &str) -> String {
        let [group, device] = [&self.group, device].map(|name| utf8_percent_encode(name, NON_ALPHANUMERIC));
        format!("{}/api/v1/commands/{group}/{device}", self.base)
    }

    /// Waits a while for the device's command to differ from the one with the `known` tag.
    pub(crate) fn poll(&self, device: &str, known: Option<&str>) -> anyhow::Result<Polled> {
        let request = self.authorized(self.client.get(format!("{}?wait=25", self.command_url(device))))?;
        let request =
            known.into_iter().fold(request, |request, tag| request.header(header::IF_NONE_MATCH, tag));
        let mut response = request.call().context("can't reach the gateway")?;
        match response.status().as_u16() {
            304 => Ok(Polled::Same),
            204 => Ok(Polled::Nothing),
            200 => {
                let tag =
                    response.headers().get(header::ETAG).context("the answer has no ETag")?.to_str()?.into();
                let body = response.body_mut().with_config().limit(ANSWER_BYTES).read_to_vec()?;
                let command: Command = serde_json::from_slice(&body)?;
                // By the gateway's clock, since ours may be anywhere.
                let millis = command.expires_at - date(&response).unwrap_or_else(Timestamp::now);
                Ok(Polled::New {
                    command: Box::new(command),
                    tag,
                    lasts: Duration::from_millis(millis.clamp(0, Command::MAX_TTL) as u64),
                })
            }
            status => bail!("the gateway answered {status}"),
        }
    }

    pub(crate) fn report(&self, device: &str, state: &str, id: Option<&str>) -> anyhow::Result<()> {
        let request =
            self.authorized(self.client.post(self.command_url(device)))?.content_type("application/json");
        let status = request.send(serde_json::json!({"state": state, "id": id}).to_string())?.status();
        ensure!(status == 202, "the gateway answered {status}");
        Ok(())
    }

    pub(crate) fn post(&self, events: &[Telemetry]) -> anyhow::Result<Answer> {
        let request = self.client.post(format!("{}/api/v1/sensor-telemetry-events", self.base));
        let request = self.authorized(request)?.content_type("application/json");
        let mut response = request.send(serde_json::to_vec(events)?).context("can't reach it")?;
        let status = response.status();
        let body = response.body_mut().with_config().limit(ANSWER_BYTES).read_to_vec()?;
        match (status.as_u16(), serde_json::from_slice::<Receipt>(&body)) {
            // Only a receipt for every event is the gateway's own word, and not a proxy's or a login page's.
            (202 | 400, Ok(receipt)) if receipt.accepted.saturating_add(receipt.refused) == events.len() => {
                let first_error = receipt.errors.into_iter().next();
                Ok(Answer::Receipt { date: date(&response), refused: receipt.refused, first_error })
            }
            (413, _) => Ok(Answer::TooLarge),
            (401, _) => bail!("it answered {status}; put one of its tokens in the --token-file"),
            _ => bail!("it answered {status}: {}", body[..body.len().min(300)].escape_ascii()),
        }
    }
}

fn date<B>(response: &Response<B>) -> Option<Timestamp> {
    DateTimeParser::new()
        .parse_timestamp(response.headers().get(header::DATE)?.as_bytes())
        .ok()
        .map(Into::into)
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
