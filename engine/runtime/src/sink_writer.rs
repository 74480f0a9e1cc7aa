//! Takes a Sink's events to its store, at least once.

use std::collections::HashSet;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use swale_crds::sink::{Destination, Parameters};
use swale_crds::{Stage, Topic};
use swale_events::{Reason, Timestamp};
use swale_stages::Output;
use swale_stores::{Document, Outage, Store, WriteOutcome};

use crate::sink_options::SinkOptions;

const BATCH_BYTES: usize = 1 << 20;
const BATCH_DOCUMENTS: usize = 1_000;
/// A webhook or an e-mail can't overwrite, so this is how many messages a crash may repeat.
const MESSAGE_BATCH: usize = 10;
const MAX_PAUSE: Duration = Duration::from_secs(10);
/// The longest pause that a store may ask for.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);

/// Gathers a batch for one Sink, and delivers it.
pub(crate) struct SinkWriter {
    /// What the Sink's events have in place of a topic.
    outlet: Topic,
    sink: Parameters,
    /// Whether its messages are alarms, which an outage may outdate.
    pub(crate) sends_alarms: bool,
    options: SinkOptions,
    client_id: String,
    store: Option<Box<dyn Store>>,
    waiting: Vec<Document>,
    /// The IDs of the batch.
    ids: HashSet<String>,
    bytes: usize,
    undelivered: Vec<Undelivered>,
}

/// What is to become a dead letter.
pub(crate) struct Undelivered {
    pub(crate) reason: Reason,
    pub(crate) message: String,
    /// None if it is a Sink's dead letter already. Another would be refused in its turn, without end.
    pub(crate) original: Option<Vec<u8>>,
}

impl SinkWriter {
    /// None unless the stage is a Sink.
    pub(crate) fn new(stage: &Stage, task: i32, options: &SinkOptions) -> Option<Self> {
        Some(Self {
            outlet: stage.outlet()?,
            sink: stage.parameters.sink()?.clone(),
            sends_alarms: stage.parameters.sink()?.alarms.is_some(),
            options: options.clone(),
            client_id: stage.transactional_id(task),
            store: None,
            waiting: Vec::new(),
            ids: HashSet::new(),
            bytes: 0,
            undelivered: Vec::new(),
        })
    }

    /// Adds the Sink's events to the batch.
    pub(crate) fn take(&mut self, output: &Output) {
        for record in output.records() {
            if *record.topic == self.outlet {
                self.add(record.event.json(), record.received_at);
            }
        }
    }

    fn add(&mut self, event: &[u8], fell_due: Timestamp) {
        self.bytes += event.len();
        match Document::new(event) {
            // An alarm's repeats are news, and as old as their own turn.
            Ok(mut document) if self.sends_alarms && document.is_alert() => {
                document.time = fell_due;
                self.waiting.push(document);
            }
            Ok(document) => {
                // An earlier one with its ID goes, or a result that had to be tried again could overwrite its correction.
                if !self.ids.insert(document.id.clone()) {
                    self.waiting.retain(|earlier| earlier.id != document.id);
                }
                self.waiting.push(document);
            }
            Err(cause) => self.undelivered.push(Undelivered {
                reason: Reason::Undecodable,
                message: format!("not an event: {cause}"),
                original: Some(event.into()),
            }),
        }
    }

    pub(crate) fn is_full(&self) -> bool {
        let most = match self.sink.destination {
            Destination::Webhook { .. } | Destination::Email { .. } => MESSAGE_BATCH,
            _ => BATCH_DOCUMENTS,
        };
        self.waiting.len() >= most || self.bytes >= BATCH_BYTES
    }

    /// Returns once the store has taken or refused all. After each failure, `pause` is to wait so long, or give up.
    /// It is also called, without a failure, after each request that went well.
    pub(crate) fn deliver<E>(
        &mut self,
        mut pause: impl FnMut(Option<&Outage>, Duration) -> Result<(), E>,
    ) -> Result<Vec<Undelivered>, E> {
        let pauses = ExponentialBuilder::new().with_min_delay(MAX_PAUSE / 50).with_max_delay(MAX_PAUSE);
        let mut pauses = pauses.without_max_times().build();
        while self.store.is_none() || !self.waiting.is_empty() {
            match self.attempt() {
                Ok(()) => pause(None, Duration::ZERO)?,
                Err(outage) => {
                    let asked = outage.retry_after.map(|asked| asked.min(MAX_RETRY_AFTER));
                    pause(Some(&outage), asked.max(pauses.next()).unwrap_or(MAX_PAUSE))?;
                }
            }
        }
        self.bytes = 0;
        self.ids.clear();
        Ok(std::mem::take(&mut self.undelivered))
    }

    fn attempt(&mut self) -> Result<(), Outage> {
        if let Destination::Webhook { max_age: Some(age), .. } = self.sink.destination {
            let oldest = Timestamp::now() - age.millis();
            let too_old = self.waiting.extract_if(.., |document| document.time < oldest);
            let message = format!("it is older than the webhook's maxAge, {age}");
            self.undelivered
                .extend(too_old.map(|document| Undelivered::of(document, Reason::TooOld, message.clone())));
        }
        // A store that fails, even for one document, is dropped. Opening it again reads its Secret anew.
        let mut store =
            self.store.take().map_or_else(|| self.options.open(&self.sink, &self.client_id), Ok)?;
        let outcomes = if self.waiting.is_empty() { Vec::new() } else { store.write(&self.waiting)? };
        let (mut outcome, mut postponed) = (Ok(()), Vec::new());
        for (document, written) in self.waiting.drain(..outcomes.len()).zip(outcomes) {
            match written {
                WriteOutcome::Written => {}
                WriteOutcome::Refused(message) => {
                    self.undelivered.push(Undelivered::of(document, Reason::Refused, message))
                }
                WriteOutcome::Postponed(outage) => {
                    outcome = Err(outage);
                    postponed.push(document);
                }
            }
        }
        self.waiting.splice(..0, postponed);
        self.store = outcome.is_ok().then_some(store);
        outcome
    }
}

impl Undelivered {
    fn of(document: Document, reason: Reason, message: String) -> Self {
        Self { reason, message, original: (!document.is_undelivered()).then_some(document.json) }
    }
}
