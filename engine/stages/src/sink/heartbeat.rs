//! Gives a beat once a fresh reading is known to have passed through every stage.

use serde_json::json;
use swale_events::Timestamp;

use crate::Event;
use crate::output::{Outbox, Port};

/// A reading that takes longer to pass through shows a site that is behind, and gives no beat.
const MAX_DELAY_MILLIS: i64 = 60_000;

pub(super) struct Heartbeat {
    every: i64,
    /// The receive time of the reading that the stages have yet to pass.
    pub(super) awaited: Option<Timestamp>,
    /// The interval, counted from 1970, in which the last such reading came.
    last: Option<i64>,
}

impl Heartbeat {
    pub(super) fn new(every: i64) -> Self {
        Self { every, awaited: None, last: None }
    }

    pub(super) fn on_reading(&mut self, received_at: Timestamp, now: Timestamp) {
        let is_fresh = |time: &Timestamp| (now - *time).abs() <= MAX_DELAY_MILLIS;
        let is_wanted = Some(received_at.0 / self.every) != self.last;
        self.awaited =
            self.awaited.filter(is_fresh).or(Some(received_at).filter(|time| is_wanted && is_fresh(time)));
    }

    /// Call it once every input's watermark has reached [`awaited`](Self::awaited).
    pub(super) fn beat(&mut self, now: Timestamp, out: &mut Outbox<'_>) {
        if let Some(time) = self.awaited.take().filter(|time| now - *time <= MAX_DELAY_MILLIS) {
            self.last = Some(time.0 / self.every);
            let beat = json!({"source": out.sender.origin.source, "timestamp": time, "receivedAt": out.now});
            out.emit(Port::Main, None, Event::encoded(&beat));
        }
    }
}
