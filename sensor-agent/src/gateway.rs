use std::io::Read;
use std::time::Duration;

use anyhow::{Context, ensure};
use swale_events::Telemetry;
use ureq::Agent;
use ureq::http::{StatusCode, Uri};

/// Longer than a gateway waits for Kafka, so that its answer is heard.
const TIMEOUT: Duration = Duration::from_secs(10);
const LOGGED_ANSWER_BYTES: u64 = 1_024;

/// Where readings go.
pub(crate) struct Gateway {
    client: Agent,
    url: String,
    token_file: Option<std::path::PathBuf>,
}

impl Gateway {
    pub(crate) fn new(base: &Uri, token_file: Option<std::path::PathBuf>) -> Self {
        // A redirect would turn the POST into a GET, and lose the reading.
        let config = Agent::config_builder()
            .timeout_global(Some(TIMEOUT))
            .http_status_as_error(false)
            .max_redirects(0);
        let url = format!("{}/api/v1/sensor-telemetry-events", base.to_string().trim_end_matches('/'));
        Self { client: config.build().into(), url, token_file }
    }

    /// Succeeds once the gateway has stored the event.
    pub(crate) fn post(&self, event: &Telemetry) -> anyhow::Result<()> {
        let mut request = self.client.post(&self.url).content_type("application/json");
        if let Some(file) = &self.token_file {
            let token = std::fs::read_to_string(file).context("can't read the token")?;
            request = request.header("Authorization", format!("Bearer {}", token.trim()));
        }
        let mut response = request.send(serde_json::to_vec(event)?).context("can't reach the gateway")?;
        let (status, mut answer) = (response.status(), String::new());
        // Read even on success, which lets the connection be used again. The status alone decides.
        let _ = response.body_mut().as_reader().take(LOGGED_ANSWER_BYTES).read_to_string(&mut answer);
        ensure!(status == StatusCode::ACCEPTED, "the gateway answered {status}: {answer:?}");
        Ok(())
    }
}
