use swale_events::Timestamp;
use ureq::Agent;

use crate::{Document, Outage, Store, WriteOutcome, http};

/// An older beat says nothing about the present, so it is not sent.
const MAX_AGE_MILLIS: i64 = 60_000;

/// A watchdog's URL, which gets a GET for each beat.
pub struct Heartbeat {
    client: Agent,
    url: String,
}

impl Heartbeat {
    pub fn open(url: &str) -> Self {
        Self { client: http::client(None), url: url.into() }
    }
}

impl Store for Heartbeat {
    fn write(&mut self, documents: &[Document]) -> Result<Vec<WriteOutcome>, Outage> {
        if documents.iter().any(|beat| Timestamp::now() - beat.time <= MAX_AGE_MILLIS) {
            let answer = self.client.get(&self.url).call()?;
            if !answer.status().is_success() {
                return Err(Outage::of_answer(&answer, format!("the watchdog answered {}", answer.status())));
            }
        }
        Ok(documents.iter().map(|_| WriteOutcome::Written).collect())
    }
}
