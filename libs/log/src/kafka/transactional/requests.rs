//! Requests for watermarks, which let a stage commit nothing while nobody waits for it.
//!
//! A stage whose timer is due by the wall clock asks its sources to publish their watermarks once those reach that time.
//! They ask theirs in turn. Receive time runs two seconds behind the wall clock, so the request is there in time. A
//! request may be lost: it is repeated, and each stage publishes at every tick anyway.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use swale_events::{Timestamp, topics};

use super::{Shared, no_thread};
use crate::kafka::follower::KafkaFollower;
use crate::{Follower, LogError, Record};

const TICK_MILLIS: i64 = 10_000;
/// For an engine that can't read the requests.
const SHORT_TICK_MILLIS: i64 = 1_000;
const KEPT_TIMES: usize = 32;
const RETRY_AFTER: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
struct Request {
    version: u8,
    /// That of the stage which is asked.
    group: String,
    times: Vec<Timestamp>,
}

#[derive(Default)]
pub(super) struct Requests {
    /// The latest times that were requested, for each group about which a task has asked.
    times: Mutex<HashMap<String, VecDeque<Timestamp>>>,
    has_thread: AtomicBool,
    is_followed: AtomicBool,
}

impl Requests {
    pub(super) fn first_after(&self, group: &str, after: Timestamp) -> Option<Timestamp> {
        let mut all = self.times.lock();
        let Some(times) = all.get(group) else {
            all.insert(group.into(), VecDeque::new());
            return None;
        };
        times.iter().copied().filter(|time| *time > after).min()
    }

    pub(super) fn tick_millis(&self) -> i64 {
        if self.is_followed.load(Ordering::Relaxed) { TICK_MILLIS } else { SHORT_TICK_MILLIS }
    }

    /// Says whether the request is for a stage of this engine.
    fn add(&self, request: Request) -> bool {
        let mut all = self.times.lock();
        let Some(times) = all.get_mut(&request.group) else { return false };
        for time in request.times {
            times.retain(|other| *other != time);
            times.push_front(time);
        }
        times.truncate(KEPT_TIMES);
        true
    }
}

pub(super) fn send(log: &Shared, group: &str, times: Vec<Timestamp>) {
    if log.requests.is_followed.load(Ordering::Relaxed) {
        let request = Request { version: 1, group: group.into(), times };
        log.send(Record::of(topics::WATERMARK_REQUESTS, group, Timestamp::now(), &request));
    }
}

/// Has a thread read the requests until the service stops.
pub(super) fn follow(log: &Arc<Shared>) -> Result<(), LogError> {
    if log.requests.has_thread.swap(true, Ordering::Relaxed) {
        return Ok(());
    }
    let mut follower = KafkaFollower::new(&log.kafka)?;
    let topic = [&log.topic_prefix, topics::WATERMARK_REQUESTS].concat();
    let log = log.clone();
    let work = move || {
        let mut has_warned = false;
        while !log.service.stop.is_cancelled() {
            if let Err(cause) = follower.add(&topic, Timestamp::MAX) {
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!(%cause, "can't read the requests for watermarks, so committing one each second");
                }
                thread::sleep(RETRY_AFTER);
                continue;
            }
            log.requests.is_followed.store(true, Ordering::Relaxed);
            follower.poll(&mut |_, json| {
                if serde_json::from_slice(json).is_ok_and(|request| log.requests.add(request)) {
                    log.wake_tasks();
                }
            });
        }
    };
    thread::Builder::new().name("requests".into()).spawn(work).map(drop).map_err(no_thread)
}
