use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use crate::log;

/// What has gone wrong with something since it last worked.
pub(crate) struct Trouble {
    subject: String,
    said: Option<String>,
    waits: backon::ExponentialBackoff,
}

impl Trouble {
    pub(crate) fn new(subject: impl ToString) -> Self {
        // Jitter adds up to as much again, so the longest wait is a minute.
        let waits = ExponentialBuilder::new().with_jitter().without_max_times();
        let waits = waits.with_min_delay(Duration::from_millis(500)).with_max_delay(Duration::from_secs(30));
        Self { subject: subject.to_string(), said: None, waits: waits.build() }
    }

    /// Logs `cause` unless it is the same as before, and says how long to wait.
    pub(crate) fn failed(&mut self, cause: &anyhow::Error) -> Duration {
        let cause = format!("{cause:#}");
        if self.said.as_ref() != Some(&cause) {
            log(format!("{}: {cause}", self.subject));
            self.said = Some(cause);
        }
        self.waits.next().unwrap_or_default()
    }

    pub(crate) fn worked(&mut self) {
        if self.said.is_some() {
            log(format!("{}: working again", self.subject));
            *self = Self::new(&self.subject);
        }
    }
}
