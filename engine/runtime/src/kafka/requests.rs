//! Requests for watermarks, which let a stage commit nothing while nobody waits for it.
//!
//! A stage whose timer is due by the wall clock asks its sources to publish their watermarks once those reach that time.
//! They ask theirs in turn. Receive time runs two seconds behind the wall clock, so the request is there in time. A
//! request may be lost: it is repeated, and each stage publishes at every [tick](Requests::tick) anyway.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use swale_crds::Topic;
use swale_events::{Timestamp, topics};
use swale_log::kafka::KafkaFollower;
use swale_log::{Follower, Record};

use super::context::Engine;
use crate::error::Error;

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

/// The latest times that were requested of one stage.
#[derive(Default)]
pub(crate) struct Requested(Mutex<VecDeque<Timestamp>>);

impl Requested {
    pub(crate) fn first_after(&self, time: Timestamp) -> Option<Timestamp> {
        self.0.lock().iter().copied().filter(|requested| *requested > time).min()
    }

    fn add(&self, time: Timestamp) {
        let mut times = self.0.lock();
        times.retain(|other| *other != time);
        times.push_front(time);
        times.truncate(KEPT_TIMES);
    }
}

pub(crate) struct Requests {
    topic: Topic,
    /// By the consumer group of each stage that this replica runs.
    requested: Mutex<HashMap<String, Weak<Requested>>>,
    is_followed: AtomicBool,
}

impl Requests {
    pub(crate) fn new(topic_prefix: &str) -> Self {
        Self {
            topic: Topic::new(topic_prefix, topics::WATERMARK_REQUESTS),
            requested: Mutex::default(),
            is_followed: false.into(),
        }
    }

    /// What is requested of the stage with this `group`, from now on.
    pub(crate) fn of(&self, group: &str) -> Arc<Requested> {
        let mut all = self.requested.lock();
        all.retain(|_, requested| requested.strong_count() > 0);
        let requested = all.get(group).and_then(Weak::upgrade).unwrap_or_default();
        all.insert(group.into(), Arc::downgrade(&requested));
        requested
    }

    /// The last time up to `time` at which every stage publishes its watermark unasked.
    pub(crate) fn tick(&self, time: Timestamp) -> Timestamp {
        let every = if self.is_followed.load(Ordering::Relaxed) { TICK_MILLIS } else { SHORT_TICK_MILLIS };
        Timestamp(time.0 - time.0 % every)
    }

    pub(crate) fn send(&self, engine: &Engine, group: &str, times: Vec<Timestamp>) {
        if self.is_followed.load(Ordering::Relaxed) {
            let request = Request { version: 1, group: group.into(), times };
            let record = Record::of(topics::WATERMARK_REQUESTS, group, Timestamp::now(), &request);
            engine.best_effort.send(&engine.kafka, &record);
        }
    }
}

/// Starts a thread that reads the requests until the service stops.
pub(crate) fn follow(engine: &Arc<Engine>) -> Result<(), Error> {
    let (engine, mut follower) = (engine.clone(), KafkaFollower::new(&engine.kafka).map_err(Error::Client)?);
    let work = move || {
        let (requests, mut has_warned) = (&engine.requests, false);
        while !engine.service.stop.is_cancelled() {
            if let Err(cause) = follower.add(&requests.topic, Timestamp::MAX) {
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!(%cause, "can't read the requests for watermarks, so committing one each second");
                }
                thread::sleep(RETRY_AFTER);
                continue;
            }
            requests.is_followed.store(true, Ordering::Relaxed);
            follower.poll(&mut |_, json| {
                let Ok(Request { group, times, .. }) = serde_json::from_slice(json) else { return };
                if let Some(requested) = requests.requested.lock().get(&group).and_then(Weak::upgrade) {
                    times.into_iter().for_each(|time| requested.add(time));
                    engine.wake_tasks();
                }
            });
        }
    };
    thread::Builder::new().name("requests".into()).spawn(work)?;
    Ok(())
}
