//! Takes a Sink's letters to its store, and tells the Sink what became of each. The Sink decides what is tried, and when.

use std::collections::HashMap;
use std::sync::Arc;

use swale_crds::sink::{Destination, Parameters};
use swale_crds::{Duration, Inventories, Stage};
use swale_events::{EventType, Reason, Timestamp};
use swale_stages::{Failure, Letter, Outcome, Output, Sink};
use swale_stores::{Document, Outage, Store, WriteOutcome};

/// The most requests between two commits, and so the most events that a crash may repeat.
const MESSAGES_A_COMMIT: usize = 10;
const PUBLICATIONS_A_COMMIT: usize = 1_000;

/// Opens the store of a Sink, for a client with this ID.
pub type OpenStore = dyn Fn(&Parameters, &str) -> Result<Box<dyn Store>, Outage> + Send + Sync;

pub struct SinkWriter {
    /// It is called at the start, and again after each failure.
    open: Box<dyn Fn() -> Result<Box<dyn Store>, Outage> + Send>,
    store: Option<Box<dyn Store>>,
    max_age: Option<Duration>,
    /// Whether an alert is as old as its message, which may be a repeat or may have waited, and not as its reading.
    dates_messages: bool,
    /// Whether somebody would notice an alert that came again after a crash.
    commits_each_alert: bool,
    requests_a_commit: usize,
    /// For the labels in messages. A database gets none, since a label may change.
    labels: Inventories,
}

impl SinkWriter {
    /// None unless the stage is a Sink.
    pub fn new(stage: &Stage, task: i32, stores: &Arc<OpenStore>) -> Option<Self> {
        let sink = stage.parameters.sink()?;
        let (mut ours, stores, client_id) = (sink.clone(), stores.clone(), stage.transactional_id(task));
        ours.inventories = stage.inventories.clone();
        let Parameters { destination, alarms, .. } = sink;
        let is_timed =
            alarms.as_ref().is_some_and(|given| given.after > Duration::ZERO || given.repeat.is_some());
        Some(Self {
            open: Box::new(move || stores(&ours, &client_id)),
            store: None,
            labels: if destination.notifies() { stage.inventories.clone() } else { Inventories::default() },
            max_age: if let Destination::Webhook { max_age, .. } = destination { *max_age } else { None },
            dates_messages: is_timed || destination.summarizes() || destination.forgets_alerts(),
            commits_each_alert: destination.notifies() && !destination.forgets_alerts(),
            requests_a_commit: match destination {
                Destination::Webhook { .. } | Destination::Email { .. } => MESSAGES_A_COMMIT,
                _ => PUBLICATIONS_A_COMMIT,
            },
        })
    }

    /// Whether it has events to deliver or a store to open, now or later.
    pub fn is_unfinished(&self, sink: &Sink) -> bool {
        self.store.is_none() || sink.waiting() > 0
    }

    fn has_request(&self, sink: &Sink, now: Timestamp) -> bool {
        sink.has_letters(now) || self.store.is_none() && !sink.is_paused(now)
    }

    /// Whether [`deliver`](Self::deliver) has anything to do.
    pub fn is_due(&self, sink: &Sink, now: Timestamp) -> bool {
        self.has_request(sink, now) || sink.needs_review(now)
    }

    /// Delivers as much as may go into one commit, and never waits for a pause. It asks the `clock` after each request.
    /// Gives the cause of each failure.
    pub fn deliver(
        &mut self,
        sink: &mut Sink,
        clock: &dyn Fn() -> Timestamp,
        output: &mut Output,
    ) -> Vec<String> {
        let mut failures = Vec::new();
        for _ in 0..self.requests_a_commit {
            if !self.has_request(sink, clock()) {
                break;
            }
            let mut store = match self.store.take() {
                Some(store) => store,
                None => {
                    let opened = (self.open)().map_err(|outage| failure(outage, false));
                    sink.on_opening(opened.as_ref().map(drop).map_err(Failure::clone), clock());
                    match opened {
                        Ok(store) => store,
                        Err(failure) => {
                            failures.push(failure.cause);
                            break;
                        }
                    }
                }
            };
            let letters = sink.letters(clock(), output);
            let (outcomes, has_alert) = self.write(&mut *store, sink, &letters, clock);
            let (now, mut failed) = (clock(), None);
            for (letter, outcome) in letters.into_iter().zip(outcomes) {
                match outcome {
                    Some(Outcome::Failed(failure)) => _ = failed.get_or_insert((letter, failure)),
                    Some(outcome) => sink.settle(letter, outcome, now, output),
                    None => {}
                }
            }
            // A store that fails, even for one document, is dropped. Opening it again reads its Secret anew.
            if let Some((letter, failure)) = failed {
                failures.push(failure.cause.clone());
                sink.settle(letter, Outcome::Failed(failure), now, output);
                continue;
            }
            self.store = Some(store);
            if has_alert && self.commits_each_alert {
                break;
            }
        }
        sink.review(clock(), output);
        failures
    }

    /// Gives the outcome of each letter that was tried, and whether any was an alert.
    fn write(
        &self,
        store: &mut dyn Store,
        sink: &Sink,
        letters: &[Letter],
        clock: &dyn Fn() -> Timestamp,
    ) -> (Vec<Option<Outcome>>, bool) {
        let mut outcomes = Vec::from_iter(letters.iter().map(|_| None));
        let (mut documents, mut latest, now) = (Vec::new(), HashMap::new(), clock());
        for (nth, letter) in letters.iter().enumerate() {
            match self.document(sink, letter, now) {
                Ok(document) => {
                    // An earlier one with its ID goes, or a result that had to be tried again could overwrite its correction.
                    let revision = document.revision();
                    if let Some((earlier, its_revision)) = latest.insert(document.id.clone(), (nth, revision))
                        && its_revision <= revision
                    {
                        outcomes[earlier] = Some(Outcome::Delivered);
                    }
                    documents.push((nth, document));
                }
                Err(outcome) => outcomes[nth] = Some(outcome),
            }
        }
        let (places, documents): (Vec<_>, Vec<_>) =
            documents.into_iter().filter(|(nth, _)| outcomes[*nth].is_none()).unzip();
        let (mut tried, mut has_failed) = (0, false);
        while tried < documents.len() && !has_failed {
            let written = match store.write(&documents[tried..]) {
                Ok(written) => written.into_iter().map(outcome).collect(),
                Err(outage) => vec![Outcome::Failed(failure(outage, false))],
            };
            clock();
            for outcome in written {
                has_failed |= matches!(outcome, Outcome::Failed(_));
                outcomes[places[tried]] = Some(outcome);
                tried += 1;
            }
        }
        (outcomes, documents.iter().any(|document| document.event_type == EventType::Alert))
    }

    fn document(&self, sink: &Sink, letter: &Letter, now: Timestamp) -> Result<Document, Outcome> {
        if sink.is_expired_command(letter, now) {
            return Err(Outcome::Dropped(Reason::TooOld, "the command has expired".into()));
        }
        let mut document = Document::new(letter.event_type, letter.event.json())
            .map_err(|cause| Outcome::Dropped(Reason::Undecodable, format!("not an event: {cause}")))?;
        document.add_label(|group, node| self.labels.label(group, node));
        if self.dates_messages && letter.event_type == EventType::Alert {
            document.time = letter.fell_due;
        }
        match self.max_age.filter(|age| now - document.time > age.millis()) {
            Some(age) => {
                Err(Outcome::Dropped(Reason::TooOld, format!("it is older than the webhook's maxAge, {age}")))
            }
            None => Ok(document),
        }
    }
}

fn outcome(written: WriteOutcome) -> Outcome {
    match written {
        WriteOutcome::Written => Outcome::Delivered,
        WriteOutcome::Refused(cause) => Outcome::Refused(cause),
        WriteOutcome::PartlyWritten(cause) => Outcome::Dropped(Reason::Refused, cause),
        WriteOutcome::Postponed(outage) => Outcome::Failed(failure(outage, true)),
    }
}

fn failure(Outage { message, retry_after }: Outage, may_be_its_own: bool) -> Failure {
    let retry_after = retry_after.map(|pause| i64::try_from(pause.as_millis()).unwrap_or(i64::MAX));
    Failure { cause: message, retry_after, may_be_its_own }
}
