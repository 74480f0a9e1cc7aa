//! The results that wait for held inputs, whose values up to a result's timestamp may still be on their way.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use swale_events::Timestamp;

use super::histories::Sample;
use crate::key::Key;
use crate::state::{Stored, Table, Tag};
use crate::task::{Context, Timers, reschedule_nth};

pub(super) const TIMER: i64 = 1;
/// Past this many for a key, the oldest waits no longer.
const MAX_PENDING: usize = 1_000;

#[derive(Serialize, Deserialize)]
pub(super) struct PendingResult {
    pub(super) timestamp: Timestamp,
    /// The receive time at which it waits no longer.
    pub(super) due: Timestamp,
    /// Of the variables without `hold`, by name.
    pub(super) samples: BTreeMap<String, Sample>,
    /// It was asked for, for a lapse or the end of a Threshold's `for`. No value has brought it about.
    pub(super) is_requested: bool,
}

impl PendingResult {
    /// One that takes every variable's value from its history.
    pub(super) fn of_last_values(timestamp: Timestamp, due: Timestamp) -> Self {
        Self { timestamp, due, samples: BTreeMap::new(), is_requested: false }
    }

    pub(super) fn requested(timestamp: Timestamp, due: Timestamp) -> Self {
        Self { is_requested: true, ..Self::of_last_values(timestamp, due) }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Queue {
    /// In order of their timestamps.
    results: VecDeque<PendingResult>,
    /// The results up to this timestamp wait no longer.
    released: Option<Timestamp>,
    last_given: Option<Timestamp>,
    timer: Option<Timestamp>,
}

pub(super) struct Pending(Table<Key, Queue>);

impl Pending {
    pub(super) fn new() -> Self {
        Self(Table::new(Tag::Pending))
    }

    pub(super) fn last_given(&self, key: &Key) -> Option<Timestamp> {
        self.0.get(key)?.last_given
    }

    pub(super) fn first(&self, key: &Key) -> Option<&PendingResult> {
        self.0.get(key)?.results.front()
    }

    /// The timestamp of the key's first result that values have brought about, and that still waits.
    pub(super) fn first_waiting(&self, key: &Key) -> Option<Timestamp> {
        self.0.get(key)?.results.iter().find(|result| !result.is_requested).map(|result| result.timestamp)
    }

    /// A job has given the key's results up to `time`.
    pub(super) fn note_given(&mut self, key: &Key, time: Timestamp) {
        let queue = self.0.edit(key, Queue::default);
        queue.last_given = queue.last_given.max(Some(time));
    }

    /// Values with one timestamp share a result. Those results that lie at `released` or before wait no longer.
    pub(super) fn add(&mut self, key: &Key, result: PendingResult, released: Option<Timestamp>) {
        let queue = self.0.edit(key, Queue::default);
        queue.released = queue.released.max(released);
        match queue.results.binary_search_by_key(&result.timestamp, |other| other.timestamp) {
            Ok(at) if result.samples.is_empty() => {
                let shared = &mut queue.results[at];
                (shared.due, shared.is_requested) =
                    (shared.due.min(result.due), shared.is_requested && result.is_requested);
            }
            // A change and a reading of one moment give one result.
            Ok(at) if queue.results[at].samples.is_empty() => queue.results[at] = result,
            Ok(at) => queue.results.insert(at + 1, result),
            Err(at) => queue.results.insert(at, result),
        }
    }

    pub(super) fn cancel_request(&mut self, key: &Key) {
        if self.0.get(key).is_some_and(|queue| queue.results.iter().any(|result| result.is_requested)) {
            self.0.edit(key, Queue::default).results.retain(|result| !result.is_requested);
        }
    }

    /// The key's next result, if it waits no longer or `is_complete`. If not, this sets the timer.
    pub(super) fn pop(&mut self, key: &Key, is_complete: bool, timers: &mut Timers) -> Option<PendingResult> {
        self.0.get(key).filter(|queue| queue.timer.is_some() || !queue.results.is_empty())?;
        let queue = self.0.edit(key, Queue::default);
        let is_full = queue.results.len() > MAX_PENDING;
        let is_ready =
            |first: &mut PendingResult| is_full || Some(first.timestamp) <= queue.released || is_complete;
        if let Some(result) = queue.results.pop_front_if(is_ready) {
            queue.last_given = Some(result.timestamp);
            return Some(result);
        }
        self.set_timer(key, timers);
        None
    }

    pub(super) fn set_timer(&mut self, key: &Key, timers: &mut Timers) {
        let queue = self.0.edit(key, Queue::default);
        let due = queue.results.iter().map(|result| result.due).min();
        reschedule_nth(timers, (key, TIMER), std::mem::replace(&mut queue.timer, due), due);
    }

    pub(super) fn wake(&mut self, key: &Key, context: &Context<'_>) {
        let (queue, now) = (self.0.edit(key, Queue::default), context.out.now);
        // A recording says nothing of the time after its end.
        queue.results.retain(|result| !result.is_requested || result.due <= context.end);
        let due = queue.results.iter().filter(|result| result.due <= now).map(|result| result.timestamp);
        (queue.released, queue.timer) = (queue.released.max(due.max()), None);
    }

    pub(super) fn forget(&mut self, key: &Key, timers: &mut Timers) {
        reschedule_nth(timers, (key, TIMER), self.0.remove(key).and_then(|queue| queue.timer), None);
    }

    pub(super) fn rewind(&mut self, now: Timestamp) {
        let now = Some(now);
        self.0.edit_all(|queue| {
            queue.results.retain(|result| Some(result.timestamp) <= now);
            queue.results.iter_mut().for_each(|result| result.due = result.timestamp);
            (queue.released, queue.last_given) = (queue.released.min(now), queue.last_given.min(now));
            queue.timer = queue.timer.min(now);
        });
    }

    pub(super) fn resume(&self, timers: &mut Timers) {
        self.0.iter().for_each(|(key, queue)| reschedule_nth(timers, (key, TIMER), None, queue.timer));
    }

    pub(super) fn state(&mut self) -> &mut dyn Stored {
        &mut self.0
    }
}
