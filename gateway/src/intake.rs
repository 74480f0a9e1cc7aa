//! From decoded events to the bus, whatever transport brought them.

use std::time::Instant;

use serde::Serialize;
use swale_bus::{PublishError, Publisher, Record};
use swale_events::{Telemetry, Timestamp, limits};
use swale_formats::{Entry, Refusal};

use crate::metrics::{Metrics, Outcome};

/// A message full of tiny bad events must not earn an answer a hundred times its size.
const LISTED_ERRORS: usize = 1_000;

/// What became of a message's events.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Receipt {
    pub(crate) accepted: usize,
    pub(crate) refused: usize,
    pub(crate) errors: Vec<RefusedEvent>,
}

#[derive(Debug, Serialize)]
pub(crate) struct RefusedEvent {
    /// Its place among the message's events, from 0.
    pub(crate) index: usize,
    pub(crate) line: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) field: Option<String>,
    pub(crate) message: String,
}

#[derive(Clone)]
pub(crate) struct Intake {
    pub(crate) publisher: Publisher,
    pub(crate) metrics: Metrics,
}

impl Intake {
    /// Publishes the good entries, in order, and returns once the bus has them.
    pub(crate) async fn take(
        &self,
        entries: impl Iterator<Item = Entry>,
        received_at: Timestamp,
    ) -> Result<Receipt, PublishError> {
        let (mut receipt, mut records) = (Receipt::default(), Vec::new());
        for (index, Entry { line, event }) in entries.enumerate() {
            match event.and_then(|event| record(&event, received_at)) {
                Ok(record) => records.push(record),
                Err(Refusal { field, message }) => {
                    receipt.refused += 1;
                    if receipt.errors.len() < LISTED_ERRORS {
                        receipt.errors.push(RefusedEvent { index, line, field, message });
                    }
                }
            }
        }
        receipt.accepted = records.len();
        self.metrics.count_events(Outcome::Refused, receipt.refused);
        if !records.is_empty() {
            let start = Instant::now();
            let published = self.publisher.publish(records).await;
            self.metrics.publish_seconds.observe(start.elapsed().as_secs_f64());
            let outcome = if published.is_ok() { Outcome::Accepted } else { Outcome::Unavailable };
            self.metrics.count_events(outcome, receipt.accepted);
            published?;
        }
        Ok(receipt)
    }
}

fn record(event: &Telemetry, received_at: Timestamp) -> Result<Record, Refusal> {
    let refusal = |message| Refusal { field: None, message };
    let payload = serde_json::to_vec(event).map_err(|error| refusal(error.to_string()))?;
    let (bytes, limit) = (payload.len(), limits::RECORD_BYTES);
    if bytes > limit {
        return Err(refusal(format!("the event is {bytes} bytes, and the limit is {limit}; split it")));
    }
    Ok(Record { key: event.group().into(), received_at, payload })
}
