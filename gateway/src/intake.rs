//! From a message to the log, whatever transport brought it.

use std::sync::Arc;
use std::time::Instant;

use schemars::JsonSchema;
use serde::Serialize;
use swale_events::{Name, Telemetry, Timestamp, limits, topics};
use swale_formats::{DecodeError, Decoder, Entry, Refusal, Sensors};
use swale_log::{Log, LogError, Record};

use crate::devices::{Access, Rights};
use crate::inventories::LatestInventories;
use crate::metrics::{Metrics, Outcome};
use crate::new_nodes::{Message, NewNodes, Source};
use crate::refusals::Refusals;
use crate::separations::Separations;
use crate::settings::Groups;
use crate::status::SharedBrokerState;

/// A message full of tiny bad events must not earn an answer a hundred times its size.
const LISTED_ERRORS: usize = 1_000;
/// Of one message's records together. Each repeats what the message may say only once, such as a node or a unit.
const MAX_STORED_BYTES: usize = 16 << 20;
/// How often a message is read at most. Each reading but the last has shown a further key to tell sensors apart.
const MAX_PASSES: usize = 4;

/// When a message reached the gateway.
#[derive(Clone, Copy)]
pub(crate) struct Received {
    pub(crate) at: Timestamp,
    /// For one that waited in a broker: the time of its events that have none of their own.
    pub(crate) waited_since: Option<Timestamp>,
}

impl From<Timestamp> for Received {
    fn from(at: Timestamp) -> Self {
        Self { at, waited_since: None }
    }
}

/// What became of a message's events.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub(crate) struct Receipt {
    pub(crate) accepted: usize,
    pub(crate) refused: usize,
    #[schemars(length(max = LISTED_ERRORS))]
    pub(crate) errors: Vec<RefusedEvent>,
    /// Those of the refused that were beyond the sender's rights.
    #[serde(skip)]
    pub(crate) forbidden: usize,
}

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct RefusedEvent {
    /// Its place among the message's events, from 0.
    pub(crate) index: usize,
    pub(crate) line: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) field: Option<String>,
    pub(crate) message: String,
}

impl Receipt {
    /// Of a line that was not read at all.
    pub(crate) fn of_refused(message: String) -> Self {
        Self {
            refused: 1,
            errors: vec![RefusedEvent { index: 0, line: 1, field: None, message }],
            ..Self::default()
        }
    }

    /// Adds the receipt of a message's next part.
    pub(crate) fn append(&mut self, part: Self, lines_before: usize) {
        let events_before = self.accepted + self.refused;
        let errors = part.errors.into_iter().take(LISTED_ERRORS - self.errors.len());
        self.errors.extend(errors.map(|error| RefusedEvent {
            index: error.index + events_before,
            line: error.line + lines_before,
            ..error
        }));
        self.accepted += part.accepted;
        self.refused += part.refused;
        self.forbidden += part.forbidden;
    }

    /// What was refused, in a line.
    pub(crate) fn summary(&self) -> Option<String> {
        let RefusedEvent { line, field, message, .. } = self.errors.first()?;
        let field = field.as_ref().map(|field| format!("{field}: ")).unwrap_or_default();
        Some(match self.accepted + self.refused {
            1 => format!("{field}{message}"),
            all => format!(
                "{} of {all} events refused, the first on line {line}: {field}{message}",
                self.refused
            ),
        })
    }
}

#[derive(Clone)]
pub(crate) struct Intake {
    pub(crate) log: Arc<dyn Log>,
    pub(crate) access: Access,
    pub(crate) metrics: Metrics,
    pub(crate) refusals: Refusals,
    pub(crate) groups: Arc<Groups>,
    pub(crate) separations: Arc<Separations>,
    pub(crate) new_nodes: Arc<NewNodes>,
    pub(crate) broker: Arc<SharedBrokerState>,
    pub(crate) inventories: Arc<LatestInventories>,
}

impl Intake {
    /// Gives the good events of a message as records, in order.
    pub(crate) fn sort(
        &self,
        decoder: &Decoder,
        message: &[u8],
        received: impl Into<Received>,
        default_group: Option<&Name>,
        (source, rights): (Source<'_>, &Rights),
    ) -> Result<(Receipt, Vec<Record>), DecodeError> {
        let received = received.into();
        let new_nodes = self.new_nodes.message(source);
        let mut passes = 0;
        loop {
            let found = self.separations.found();
            let (receipt, records) =
                self.sort_once(decoder, message, received, default_group, (&new_nodes, rights))?;
            passes += 1;
            // What a message shows of a node's sensors holds for its own events too.
            if self.separations.found() == found || passes == MAX_PASSES {
                self.metrics.count_events(Outcome::Refused, receipt.refused);
                return Ok((receipt, records));
            }
        }
    }

    fn sort_once(
        &self,
        decoder: &Decoder,
        message: &[u8],
        received: Received,
        default_group: Option<&Name>,
        (new_nodes, rights): (&Message<'_>, &Rights),
    ) -> Result<(Receipt, Vec<Record>), DecodeError> {
        let (mut receipt, mut records, mut bytes) = (Receipt::default(), Vec::new(), 0);
        let (inventories, mut has_separated) = (self.inventories.get(), false);
        // SenML's times may count from when the message was sent.
        let sent_at = received.waited_since.unwrap_or(received.at);
        let decoded = decoder.decode_each(message, sent_at, |format, Entry { line, event }| {
            let index = receipt.accepted + receipt.refused;
            let (first_record, mut forbidden) = (records.len(), None);
            let event = event.and_then(|mut event| {
                event.received_at = Some(received.at);
                if event.node_group_id.is_none() {
                    let group = rights.group().or_else(|| self.groups.of(&event.node_id)).or(default_group);
                    event.node_group_id = group.cloned();
                }
                match rights.check(event.group(), &event.node_id) {
                    Ok(()) => new_nodes.admit(&event).map_err(Refusal::new)?,
                    // An agent asks the time with an empty event, under a name that is not its sensors'.
                    Err(_) if !event.has_readings() => return Ok(()),
                    Err(cause) => {
                        receipt.forbidden += 1;
                        return Err(Refusal::new(cause));
                    }
                }
                // Whoever may speak for a node may speak for its sensors.
                let mut moved = None;
                if Sensors::concern(format, &event) {
                    has_separated = true;
                    moved = self.separations.separate(&mut event);
                }
                for mut event in [event].into_iter().chain(moved) {
                    let of_probes = inventories.sort_by_group(&mut event, sent_at);
                    records.push(Self::record(event, received)?);
                    // A token for one group must not reach another by a probe's serial number. Its other readings count.
                    for event in of_probes {
                        if rights.is_for_no_group() {
                            records.push(Self::record(event, received)?);
                        } else {
                            forbidden = event.node_group_id;
                        }
                    }
                }
                Ok(())
            });
            if event.is_err() {
                records.truncate(first_record);
            }
            bytes += records[first_record..].iter().map(|record| record.payload.len()).sum::<usize>();
            if bytes > MAX_STORED_BYTES {
                return Err(DecodeError::TooLarge(format!(
                    "the message's events are over {MAX_STORED_BYTES} bytes as JSON; send smaller batches"
                )));
            }
            let refusal = |group| {
                Refusal::new(format!(
                    "a probe of its belongs to the group `{group}`, which the token is not for"
                ))
            };
            match event.and(forbidden.map(refusal).map_or(Ok(()), Err)) {
                Ok(()) => receipt.accepted += 1,
                Err(Refusal { field, message }) => {
                    receipt.refused += 1;
                    if receipt.errors.len() < LISTED_ERRORS {
                        receipt.errors.push(RefusedEvent { index, line, field, message });
                    }
                }
            }
            Ok(())
        });
        if has_separated {
            self.separations.conclude();
        }
        decoded.map(|()| (receipt, records))
    }

    /// Returns once the log has them all.
    pub(crate) async fn publish(&self, records: Vec<Record>) -> Result<(), LogError> {
        if records.is_empty() {
            return Ok(());
        }
        let (start, events) =
            (Instant::now(), records.iter().filter(|record| record.topic == topics::TELEMETRY).count());
        let published = self.log.publish(records).await;
        self.metrics.publish_seconds.observe(start.elapsed().as_secs_f64());
        self.metrics
            .count_events(if published.is_ok() { Outcome::Accepted } else { Outcome::Unavailable }, events);
        published
    }

    fn record(mut event: Telemetry, received: Received) -> Result<Record, Refusal> {
        event.timestamp = event.timestamp.or(received.waited_since);
        let payload = event.to_json();
        let (bytes, limit) = (payload.len(), limits::RECORD_BYTES);
        if bytes > limit {
            return Err(Refusal::new(format!(
                "the event is {bytes} bytes, and the limit is {limit}; split it"
            )));
        }
        Ok(Record {
            topic: Name::const_new(topics::TELEMETRY),
            key: event.group().into(),
            received_at: received.at,
            payload,
        })
    }
}
