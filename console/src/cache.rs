//! Answers about the past.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::Bytes;
use swale_events::Timestamp;

use crate::chart_request::ChartRequest;

const MAX_ANSWERS: u64 = 32;
pub(crate) const MAX_ANSWER_BYTES: usize = 256 << 10;
/// A correction may reach the console before it reaches MongoDB, and an answer made in between would stay wrong.
const GOOD_FOR: Duration = Duration::from_secs(60);

/// The place of one answer. It is taken before the answer is made, so an event that comes meanwhile outdates the answer.
pub(crate) type Slot = Arc<OnceLock<Bytes>>;

pub(crate) struct Cache {
    slots: moka::sync::Cache<ChartRequest, Slot>,
    /// The latest end of any range that was asked for. Most values are later, and outdate nothing.
    latest_end: Timestamp,
}

impl Default for Cache {
    fn default() -> Self {
        let slots = moka::sync::Cache::builder().eviction_policy(moka::policy::EvictionPolicy::lru());
        Self {
            slots: slots.max_capacity(MAX_ANSWERS).time_to_live(GOOD_FOR).build(),
            latest_end: Timestamp::MIN,
        }
    }
}

impl Cache {
    pub(crate) fn slot(&mut self, request: &ChartRequest) -> Slot {
        self.latest_end = self.latest_end.max(request.to);
        self.slots.get_with_by_ref(request, Slot::default)
    }

    /// Drops the answers that a value of this time could change. Even one before a range may join a point within it.
    pub(crate) fn outdate(&self, subject: &str, time: Timestamp) {
        if time >= self.latest_end {
            return;
        }
        for (request, _) in &self.slots {
            if time < request.to && request.subject == subject {
                self.slots.invalidate(&*request);
            }
        }
    }
}
