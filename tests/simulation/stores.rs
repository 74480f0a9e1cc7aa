//! The stores of a run's Sinks: a webhook that takes one alert a request, and a database that takes batches.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use swale_events::Timestamp;
use swale_log::simulated::Process;
use swale_runtime::OpenStore;
use swale_stores::{Document, Outage, Store, WriteOutcome};

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Trouble {
    Away,
    /// It takes a request, and its answer is lost.
    Hangs,
    /// It answers 429, and says when to come back.
    Busy,
    /// It answers 500.
    Fails,
}

pub(crate) const TROUBLES: [Trouble; 4] = [Trouble::Away, Trouble::Hangs, Trouble::Busy, Trouble::Fails];

#[derive(Default)]
pub(crate) struct Receiver {
    /// With the time at which it ends.
    pub(crate) trouble: Option<(Trouble, Timestamp)>,
    pub(crate) got: BTreeSet<Vec<u8>>,
    pub(crate) repeats: u64,
}

#[derive(Clone, Default)]
pub(crate) struct Stores {
    pub(crate) webhook: Arc<Mutex<Receiver>>,
    pub(crate) database: Arc<Mutex<Receiver>>,
}

impl Stores {
    pub(crate) fn opener(&self, process: &Process) -> Arc<OpenStore> {
        let (stores, process) = (self.clone(), process.clone());
        Arc::new(move |sink, _| {
            let is_webhook = sink.destination.notifies();
            let receiver = if is_webhook { stores.webhook.clone() } else { stores.database.clone() };
            if !is_webhook && matches!(receiver.lock().trouble, Some((Trouble::Away, _))) {
                return Err(Outage::new("connection refused"));
            }
            let random = Rng::with_seed(receiver.lock().got.len() as u64);
            Ok(Box::new(Client { receiver, process: process.clone(), is_webhook, random }))
        })
    }

    pub(crate) fn mend_until(&self, now: Timestamp) {
        for receiver in [&self.webhook, &self.database] {
            receiver.lock().trouble.take_if(|(_, end)| *end <= now);
        }
    }
}

struct Client {
    receiver: Arc<Mutex<Receiver>>,
    process: Process,
    is_webhook: bool,
    random: Rng,
}

impl Store for Client {
    fn write(&mut self, documents: &[Document]) -> Result<Vec<WriteOutcome>, Outage> {
        self.process.sleep(Duration::from_millis(self.random.u64(1..40)));
        let taken = &documents[..if self.is_webhook { 1 } else { self.random.usize(1..=documents.len()) }];
        let mut receiver = self.receiver.lock();
        let trouble = receiver.trouble.map(|(trouble, _)| trouble);
        match trouble {
            Some(Trouble::Away) => return Err(Outage::new("connection refused")),
            Some(Trouble::Busy) => {
                return Err(Outage { retry_after: Some(Duration::from_secs(3)), ..Outage::new("429") });
            }
            Some(Trouble::Fails) => return Ok(vec![WriteOutcome::Postponed(Outage::new("500"))]),
            Some(Trouble::Hangs) | None => {}
        }
        for document in taken {
            receiver.repeats += u64::from(!receiver.got.insert(document.json.clone()));
        }
        drop(receiver);
        if trouble.is_some() {
            self.process.sleep(TIMEOUT);
            return Err(Outage::new("timeout"));
        }
        self.process.sleep(Duration::from_millis(self.random.u64(1..40)));
        Ok(taken.iter().map(|_| WriteOutcome::Written).collect())
    }
}
