//! Answers about the past.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axum::body::Bytes;
use swale_events::Timestamp;

use crate::chart::Request;

const MOST_ANSWERS: usize = 32;
pub(crate) const LARGEST_ANSWER: usize = 256 << 10;
/// A correction may reach the console before it reaches MongoDB, and an answer made in between would stay wrong.
const GOOD_FOR: Duration = Duration::from_secs(60);

/// It is taken before the answer is made, so an event that comes meanwhile outdates that too.
pub(crate) type Slot = Arc<OnceLock<Bytes>>;

#[derive(Default)]
pub(crate) struct Cache(VecDeque<(Request, Instant, Slot)>);

impl Cache {
    pub(crate) fn slot(&mut self, request: &Request) -> Slot {
        self.0.retain(|(_, made, _)| made.elapsed() < GOOD_FOR);
        if let Some((.., slot)) = self.0.iter().find(|(other, ..)| other == request) {
            return slot.clone();
        }
        let slot = Slot::default();
        self.0.truncate(MOST_ANSWERS - 1);
        self.0.push_front((request.clone(), Instant::now(), slot.clone()));
        slot
    }

    /// Drops the answers that a value of this time could change. Even one before a range may join a point within it.
    pub(crate) fn outdate(&mut self, subject: &str, time: Timestamp) {
        self.0.retain(|(request, ..)| time >= request.to || request.subject != subject);
    }
}
