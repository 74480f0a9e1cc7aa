//! Replays a recording to a gateway, and finds out what has become of it.

mod outcome;
mod settling;

use std::collections::HashMap;
use std::thread;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use serde::Deserialize;
use swale_events::{Name, Telemetry, limits};
use swale_gateway::TELEMETRY_PATH;
use ureq::Agent;

pub use self::outcome::{FeedOutcome, FeedWatch, Nodes, Unused};
use crate::{Invalid, Recording};

const BATCH_BYTES: usize = limits::MESSAGE_BYTES / 4;
/// For a busy gateway that doesn't say how long to wait, and the most that one may ask for.
const RETRY_AFTER: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(60));
/// How long one batch waits for a gateway that is busy.
const PATIENCE: Duration = Duration::from_secs(600);

/// When each row is sent.
#[derive(Clone, Copy)]
pub enum Pace {
    AtOnce,
    /// So many times as fast as it was recorded.
    Speed(f64),
    /// The rows of one timestamp at a time.
    Every(Duration),
}

pub struct Feed {
    pub gateway: String,
    pub token: Option<String>,
    pub pace: Pace,
    /// Leaves the timestamps out, so that the readings count as live.
    pub as_live: bool,
}

/// What the gateway said of a batch.
#[derive(Deserialize)]
pub struct Receipt {
    pub accepted: usize,
    pub refused: usize,
    pub errors: Vec<serde_json::Value>,
}

/// What happens while a feed is sent.
pub enum Sending<'a> {
    Taken(Receipt),
    /// The gateway has asked for a pause, for this cause.
    Paused(&'a str),
}

#[derive(Debug, thiserror::Error)]
pub enum FeedError {
    #[error(transparent)]
    File(#[from] Invalid),
    #[error("can't reach the gateway: {0}")]
    Unreachable(#[from] ureq::Error),
    #[error("the gateway answered {0}: {1}")]
    Answered(u16, String),
    #[error("the gateway is still busy: {cause}")]
    Busy { cause: String, retry_after: Duration },
}

impl Feed {
    /// Gives the nodes whose readings it has sent.
    pub fn send(
        &self,
        recording: &Recording,
        mut progress: impl FnMut(Sending<'_>),
    ) -> Result<Nodes, FeedError> {
        let config = Agent::config_builder().http_status_as_error(false).max_redirects(0);
        let client: Agent = config.timeout_global(Some(Duration::from_secs(60))).build().into();
        let mut flush = |batch: &mut Vec<u8>| -> Result<(), FeedError> {
            if !batch.is_empty() {
                let receipt = self.post_until_taken(&client, batch, &mut progress)?;
                progress(Sending::Taken(receipt));
            }
            batch.clear();
            Ok(())
        };
        let (boot_id, mut sequences) = (format!("feed-{:016x}", fastrand::u64(..)), HashMap::<_, u64>::new());
        let (start, mut due, mut last, mut batch) = (Instant::now(), 0.0, None, Vec::new());
        let mut nodes = Nodes::new();
        for event in recording.events() {
            let mut event = event?;
            // Only a console's command token may change a Schedule.
            if crate::change_of_row(&event).is_some() {
                continue;
            }
            nodes.entry(event.group().into()).or_default().insert(event.node_id.clone());
            let time = event.received_at.take();
            due += match (self.pace, last.replace(time), time) {
                // The decades between a clock that was never set and the first real time are not waited for.
                (Pace::Speed(_), Some(Some(last)), Some(time)) if last.is_unset() && !time.is_unset() => 0.0,
                (Pace::Speed(speed), Some(Some(last)), Some(time)) => {
                    (time - last).max(0) as f64 / 1e3 / speed
                }
                (Pace::Every(step), Some(last), _) if time != last || time.is_none() => step.as_secs_f64(),
                _ => 0.0,
            };
            let wait =
                || Duration::try_from_secs_f64(due).unwrap_or(Duration::MAX).saturating_sub(start.elapsed());
            if !wait().is_zero() || batch.len() > BATCH_BYTES {
                flush(&mut batch)?;
                thread::sleep(wait());
            }
            // Numbered, so that a batch which is sent again counts once.
            if event.boot_id.is_none() {
                let sequence =
                    sequences.entry((event.node_group_id.clone(), event.node_id.clone())).or_default();
                *sequence += 1;
                (event.boot_id, event.sequence) = (Some(Name::from(&boot_id)), Some(*sequence));
            }
            let event = Telemetry { timestamp: event.timestamp.or(time).filter(|_| !self.as_live), ..event };
            batch.extend(serde_json::to_vec(&event).unwrap_or_default());
            batch.push(b'\n');
        }
        flush(&mut batch)?;
        Ok(nodes)
    }

    /// A gateway that is busy gets far longer than one that is away, since a large import can keep it so.
    fn post_until_taken(
        &self,
        client: &Agent,
        batch: &[u8],
        progress: &mut impl FnMut(Sending<'_>),
    ) -> Result<Receipt, FeedError> {
        let began = Instant::now();
        let mut pauses = ExponentialBuilder::new().with_max_times(5).build();
        loop {
            let error = match self.post(client, batch) {
                Ok(receipt) => return Ok(receipt),
                Err(error) => error,
            };
            let pause = match &error {
                FeedError::Busy { cause, retry_after } if began.elapsed() < PATIENCE => {
                    progress(Sending::Paused(cause));
                    pauses = ExponentialBuilder::new().with_max_times(5).build();
                    Some(*retry_after)
                }
                FeedError::Unreachable(_) | FeedError::Answered(500.. | 408, _) => pauses.next(),
                _ => None,
            };
            thread::sleep(pause.ok_or(error)?);
        }
    }

    fn post(&self, client: &Agent, batch: &[u8]) -> Result<Receipt, FeedError> {
        let base = self.gateway.trim_end_matches('/').trim_end_matches(TELEMETRY_PATH);
        let mut request = client.post(format!("{base}{TELEMETRY_PATH}")).content_type("application/jsonl");
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {}", token.trim()));
        }
        let mut response = request.send(batch)?;
        let seconds =
            response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
        let retry_after =
            seconds.map_or(RETRY_AFTER.0, Duration::from_secs).clamp(Duration::from_secs(1), RETRY_AFTER.1);
        let (status, body) = (response.status().as_u16(), response.body_mut().read_to_string()?);
        match (status, serde_json::from_str::<Receipt>(&body)) {
            (202 | 400, Ok(receipt)) if receipt.accepted + receipt.refused > 0 => Ok(receipt),
            (429 | 503, _) => Err(FeedError::Busy { cause: body.chars().take(300).collect(), retry_after }),
            (401, _) => Err(FeedError::Answered(status, "give one of its tokens, with --token-file".into())),
            _ => Err(FeedError::Answered(status, body.chars().take(300).collect())),
        }
    }
}
