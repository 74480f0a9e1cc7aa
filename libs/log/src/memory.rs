//! A log in memory, with one partition. It keeps a record only until each subscription to its topic has read it, so
//! subscribe before the writers start. The exception is the plan, whose last record is kept for later subscribers.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, ready};
use parking_lot::{Condvar, Mutex};
use swale_events::{Name, Timestamp, topics};

use crate::log::{Follower, Log, LogError, Progress, Record};

const FOLLOWER_BYTES: usize = 4 << 20;
const POLL_TIMEOUT: Duration = Duration::from_millis(200);
const MAX_BATCH_RECORDS: usize = 256;
/// What a record takes besides its payload.
const RECORD_OVERHEAD_BYTES: usize = 160;

#[derive(Clone, Default)]
pub struct MemoryLog(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    queues: Vec<Arc<Queue>>,
    plan: Option<Arc<Record>>,
}

/// What happens when a subscription's backlog is full.
#[derive(Clone, Copy, PartialEq)]
pub enum Overflow {
    /// Its writers wait, or are refused if they can't.
    BackPressure,
    /// Its oldest records are dropped, and counted.
    DropOldest,
}

/// Receives the records of some topics in the order written, until it is dropped.
pub struct Subscription {
    log: MemoryLog,
    queue: Arc<Queue>,
}

/// Another thread's view of a subscription.
#[derive(Clone)]
pub struct Backlog(Arc<Queue>);

struct Queue {
    capacity: usize,
    overflow: Overflow,
    state: Mutex<QueueState>,
    changed: Condvar,
}

#[derive(Default)]
struct QueueState {
    topics: BTreeSet<Name>,
    records: VecDeque<Arc<Record>>,
    bytes: usize,
    dropped: u64,
    /// The topics whose records are dropped last.
    spared: BTreeSet<Name>,
    /// So many of the first `records` are known to be of those topics.
    spared_records: usize,
    /// Whether the reader may still be at work on the last records that it took.
    is_busy: bool,
    is_closed: bool,
}

impl MemoryLog {
    /// The backlog holds about `capacity` bytes.
    pub fn subscribe<'a>(
        &self,
        topics: impl IntoIterator<Item = &'a str>,
        capacity: usize,
        overflow: Overflow,
    ) -> Subscription {
        let state =
            QueueState { topics: topics.into_iter().map(Name::from).collect(), ..QueueState::default() };
        let queue = Arc::new(Queue { capacity, overflow, state: state.into(), changed: Condvar::new() });
        self.0.lock().queues.push(queue.clone());
        Subscription { log: self.clone(), queue }
    }

    pub fn has_subscribers(&self, topic: &str) -> bool {
        self.0.lock().queues.iter().any(|queue| queue.state.lock().topics.contains(topic))
    }

    /// Writes at once, even past the capacity of a subscription with back-pressure.
    pub fn append(&self, records: Vec<Record>) {
        let (records, mut shared): (Vec<_>, _) = (records.into_iter().map(Arc::new).collect(), self.0.lock());
        shared.queues.iter().for_each(|queue| queue.push(&records));
        if let Some(plan) = records.into_iter().rfind(|record| record.topic == topics::PLAN) {
            shared.plan = Some(plan);
        }
    }

    /// Waits up to `timeout` for each subscription to the topic to have room, and says whether all have.
    pub fn wait_for_room(&self, topic: &str, timeout: Duration) -> bool {
        let queues = self.0.lock().queues.clone();
        queues.iter().all(|queue| {
            let is_full = |state: &mut QueueState| queue.refuses(state, topic);
            !queue.changed.wait_while_for(&mut queue.state.lock(), is_full, timeout).timed_out()
        })
    }

    /// Waits until every subscription has dealt with all that it was given.
    pub fn wait_until_read(&self) {
        let queues = self.0.lock().queues.clone();
        for queue in queues {
            Backlog(queue).wait_until_read(Duration::MAX);
        }
    }
}

impl Queue {
    fn refuses(&self, state: &QueueState, topic: &str) -> bool {
        self.overflow == Overflow::BackPressure
            && state.bytes >= self.capacity
            && state.topics.contains(topic)
    }

    fn push(&self, records: &[Arc<Record>]) {
        let state = &mut *self.state.lock();
        for record in records.iter().filter(|record| state.topics.contains(&record.topic)) {
            state.bytes += size(record);
            state.records.push_back(record.clone());
        }
        while self.overflow == Overflow::DropOldest
            && state.bytes > self.capacity
            && let Some(oldest) = state.take_oldest()
        {
            (state.bytes, state.dropped) = (state.bytes - size(&oldest), state.dropped + 1);
        }
        if !state.records.is_empty() {
            self.changed.notify_all();
        }
    }
}

impl QueueState {
    fn take_oldest(&mut self) -> Option<Arc<Record>> {
        while self.records.get(self.spared_records).is_some_and(|record| self.spared.contains(&record.topic))
        {
            self.spared_records += 1;
        }
        self.records.remove(self.spared_records).or_else(|| {
            self.spared_records = self.spared_records.saturating_sub(1);
            self.records.pop_front()
        })
    }
}

fn size(record: &Record) -> usize {
    record.payload.len() + RECORD_OVERHEAD_BYTES
}

impl Subscription {
    /// Has a full backlog drop the records of these topics only when it has no others.
    pub fn spare<'a>(&self, topics: impl IntoIterator<Item = &'a str>) {
        self.queue.state.lock().spared.extend(topics.into_iter().map(Name::from));
    }

    /// The next records, at most `max` of them.
    pub fn take(&self, max: usize) -> Vec<Arc<Record>> {
        let state = &mut *self.queue.state.lock();
        let records: Vec<_> = state.records.drain(..max.min(state.records.len())).collect();
        state.bytes -= records.iter().map(|record| size(record)).sum::<usize>();
        state.spared_records = state.spared_records.saturating_sub(records.len());
        state.is_busy |= !records.is_empty();
        self.queue.changed.notify_all();
        records
    }

    /// Says that the records taken so far are dealt with, and waits up to `timeout` for another, or for the close.
    pub fn wait(&self, timeout: Duration) {
        let mut state = self.queue.state.lock();
        state.is_busy = false;
        self.queue.changed.notify_all();
        self.queue.changed.wait_while_for(
            &mut state,
            |state| state.records.is_empty() && !state.is_closed,
            timeout,
        );
    }

    /// Waits for records, and gives none once the subscription is closed and read to its end.
    pub fn next_batch(&self) -> Option<Vec<Arc<Record>>> {
        self.wait(Duration::MAX);
        Some(self.take(MAX_BATCH_RECORDS)).filter(|records| !records.is_empty())
    }

    pub fn backlog(&self) -> Backlog {
        Backlog(self.queue.clone())
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.log.0.lock().queues.retain(|queue| !Arc::ptr_eq(queue, &self.queue));
        let mut state = self.queue.state.lock();
        (state.topics, state.is_busy, state.is_closed) = (BTreeSet::new(), false, true);
        self.queue.changed.notify_all();
    }
}

impl Backlog {
    /// How many records wait.
    pub fn waiting(&self) -> usize {
        self.0.state.lock().records.len()
    }

    /// The receive time of the record that has waited longest.
    pub fn oldest(&self) -> Option<Timestamp> {
        self.0.state.lock().records.front().map(|record| record.received_at)
    }

    /// How many records have been dropped for want of room.
    pub fn dropped(&self) -> u64 {
        self.0.state.lock().dropped
    }

    /// Tells the reader to end when it has read what waits.
    pub fn close(&self) {
        self.0.state.lock().is_closed = true;
        self.0.changed.notify_all();
    }

    /// Whether it is closed, and no record waits.
    pub fn is_exhausted(&self) -> bool {
        let state = self.0.state.lock();
        state.is_closed && state.records.is_empty()
    }

    /// Says whether the reader has dealt with every record, or has gone, within `timeout`.
    pub fn wait_until_read(&self, timeout: Duration) -> bool {
        let is_unread =
            |state: &mut QueueState| !state.topics.is_empty() && (state.is_busy || !state.records.is_empty());
        !self.0.changed.wait_while_for(&mut self.0.state.lock(), is_unread, timeout).timed_out()
    }
}

impl Log for MemoryLog {
    fn prefix(&self) -> &str {
        ""
    }

    fn publish(&self, records: Vec<Record>) -> BoxFuture<'_, Result<(), LogError>> {
        let is_full = self.0.lock().queues.iter().any(|queue| {
            let state = queue.state.lock();
            records.iter().any(|record| queue.refuses(&state, &record.topic))
        });
        Box::pin(ready((!is_full).then(|| self.append(records)).ok_or(LogError::Full)))
    }

    fn find_topic(&self, _: &str) -> Result<(), LogError> {
        Ok(())
    }

    fn fatal_error(&self) -> Option<LogError> {
        None
    }

    fn follower(&self) -> Result<Box<dyn Follower>, LogError> {
        let subscription = self.subscribe([], FOLLOWER_BYTES, Overflow::BackPressure);
        Ok(Box::new(MemoryFollower { subscription, has_caught_up: false }))
    }

    fn progress(&self, _: &str, _: &[String]) -> Result<Progress, LogError> {
        Ok(Progress::default())
    }
}

struct MemoryFollower {
    subscription: Subscription,
    has_caught_up: bool,
}

impl Follower for MemoryFollower {
    fn add(&mut self, topic: &str, _: Timestamp) -> Result<(), LogError> {
        let (queue, shared) = (&self.subscription.queue, self.subscription.log.0.lock());
        if queue.state.lock().topics.insert(topic.into()) {
            queue.push(shared.plan.clone().filter(|_| topic == topics::PLAN).as_slice());
            self.has_caught_up = false;
        }
        Ok(())
    }

    fn retain(&mut self, wanted: &dyn Fn(&str) -> bool) -> Result<(), LogError> {
        self.subscription.queue.state.lock().topics.retain(|topic| wanted(topic));
        Ok(())
    }

    fn poll(&mut self, on_record: &mut dyn FnMut(&str, &[u8])) {
        self.subscription.wait(if self.has_caught_up { POLL_TIMEOUT } else { Duration::ZERO });
        self.subscription
            .take(MAX_BATCH_RECORDS)
            .iter()
            .for_each(|record| on_record(&record.topic, &record.payload));
        self.has_caught_up = true;
    }

    fn has_caught_up(&self) -> bool {
        self.has_caught_up
    }

    fn ping(&self, _: &str) -> Result<(), LogError> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn records(topic: &'static str, numbers: std::ops::Range<u8>) -> Vec<Record> {
        numbers.map(|number| Record::of(topic, "", Timestamp(0), &number)).collect()
    }

    #[test]
    fn a_full_backlog_drops_the_records_of_a_spared_topic_last() {
        let log = MemoryLog::default();
        let lossy = log.subscribe(["a", "b"], 3 * (1 + RECORD_OVERHEAD_BYTES), Overflow::DropOldest);
        lossy.spare(["a"]);
        let read = || Vec::from_iter(lossy.take(9).iter().map(|record| record.payload[0] - b'0'));
        [("b", 0..1), ("a", 1..3), ("b", 3..9)]
            .into_iter()
            .for_each(|(topic, all)| log.append(records(topic, all)));
        assert_eq!(read(), [1, 2, 8]);
        [("b", 0..2), ("a", 2..7)].into_iter().for_each(|(topic, all)| log.append(records(topic, all)));
        assert_eq!(read(), [4, 5, 6]);
    }

    #[test]
    fn a_full_backlog_drops_its_oldest_records_or_refuses_new_ones() {
        let (log, room_for_three) = (MemoryLog::default(), 3 * (1 + RECORD_OVERHEAD_BYTES));
        let lossy = log.subscribe(["a"], room_for_three, Overflow::DropOldest);
        let strict = log.subscribe(["b"], room_for_three, Overflow::BackPressure);
        let publish = |records| log.publish(records).now_or_never().unwrap().is_ok();
        assert!(publish(records("b", 0..3)) && !publish(records("b", 3..4)) && publish(records("a", 0..5)));
        let read = |subscription: &Subscription| -> Vec<u8> {
            subscription.take(9).iter().map(|record| record.payload[0] - b'0').collect()
        };
        assert_eq!((read(&lossy), lossy.backlog().dropped()), (vec![2, 3, 4], 2));
        assert_eq!(read(&strict), [0, 1, 2]);
        assert!(publish(records("b", 0..3)));
        assert!(!log.wait_for_room("b", Duration::ZERO));
        drop(strict);
        assert!(log.wait_for_room("b", Duration::ZERO) && !log.has_subscribers("b"));
    }
}
