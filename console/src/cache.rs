//! Answers about the past.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axum::body::Bytes;
use foldhash::HashMap;
use swale_events::{Name, Timestamp};

use crate::chart_request::ChartRequest;

const MAX_ANSWERS: u64 = 32;
const MAX_SUBJECTS: usize = 10_000;
pub(crate) const MAX_ANSWER_BYTES: usize = 256 << 10;
/// The console doesn't see when a Sink writes to MongoDB, or when a data folder deletes.
const GOOD_FOR: Duration = Duration::from_secs(60);

/// The place of one answer. It is taken before the answer is made, so an event that comes meanwhile outdates the answer.
pub(crate) type Slot = Arc<OnceLock<Bytes>>;

pub(crate) struct Cache {
    slots: moka::sync::Cache<ChartRequest, Slot>,
    /// The latest end of any range that was asked for. Most values are later, and outdate nothing.
    latest_end: Timestamp,
    /// The same for the answers that may still be in `slots`, so that an import doesn't look through those for each value.
    latest_kept_end: HashMap<Name, Timestamp>,
    /// When each subject last got a correction, or a value within a range that was asked for.
    changed: HashMap<Name, Instant>,
}

impl Default for Cache {
    fn default() -> Self {
        let slots = moka::sync::Cache::builder().eviction_policy(moka::policy::EvictionPolicy::lru());
        Self {
            slots: slots.max_capacity(MAX_ANSWERS).time_to_live(GOOD_FOR).build(),
            latest_end: Timestamp::MIN,
            latest_kept_end: HashMap::default(),
            changed: HashMap::default(),
        }
    }
}

impl Cache {
    pub(crate) fn slot(&mut self, request: &ChartRequest) -> Slot {
        self.latest_end = self.latest_end.max(request.to);
        let slot = self.slots.get_with_by_ref(request, Slot::default);
        self.find_kept_ends();
        slot
    }

    fn find_kept_ends(&mut self) {
        self.latest_kept_end.clear();
        for (request, _) in &self.slots {
            let end = self.latest_kept_end.entry(request.subject.clone()).or_insert(request.to);
            *end = request.to.max(*end);
        }
    }

    /// Whether the subject's past has changed so lately that MongoDB may not have the change yet.
    pub(crate) fn is_unsettled(&self, subject: &str) -> bool {
        self.changed.get(subject).is_some_and(|time| time.elapsed() < GOOD_FOR)
    }

    /// Drops the answers that a value of this time could change. Even one before a range may join a point within it.
    pub(crate) fn outdate(&mut self, subject: &Name, time: Timestamp, is_correction: bool) {
        if time >= self.latest_end && !is_correction {
            return;
        }
        if self.changed.len() >= MAX_SUBJECTS {
            self.changed.clear();
        }
        self.changed.insert(subject.clone(), Instant::now());
        if self.latest_kept_end.get(subject).is_none_or(|end| time >= *end) {
            return;
        }
        for (request, _) in &self.slots {
            if time < request.to && request.subject == subject {
                self.slots.invalidate(&*request);
            }
        }
        self.find_kept_ends();
    }
}
