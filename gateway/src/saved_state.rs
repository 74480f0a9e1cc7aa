//! What a gateway must know after a restart. It is on the topic [`topics::GATEWAY_STATE`], a record for each change.
//!
//! No reading or command depends on that topic: a gateway that can't use it only remembers nothing.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use backon::BlockingRetryable;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use swale_events::{Timestamp, topics};
use swale_log::{Log, LogError, Record};
use tokio::sync::oneshot;

use crate::retry::UNTIL_THE_LOG_IS_BACK;

const FORMAT_VERSION: u8 = 1;
/// A search looks back two seconds, and then four times as far at each step: 24 days at the last.
const SEARCH_STEPS: u32 = 11;
const MAX_SEARCH_TIME: Duration = Duration::from_secs(20);

/// The outcome of a search that is under way in a thread of its own.
pub(crate) type Lookup<T> = Shared<BoxFuture<'static, Option<T>>>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry<T> {
    version: u8,
    key: String,
    received_at: Timestamp,
    value: T,
}

/// One value of one gateway.
#[derive(Clone)]
pub(crate) struct SavedState {
    log: Arc<dyn Log>,
    key: String,
    /// Whether the last write by itself succeeded. None before the first.
    outcome: Arc<parking_lot::Mutex<Option<bool>>>,
}

impl SavedState {
    pub(crate) fn new(log: Arc<dyn Log>, name: &str, client_id: &str) -> Self {
        Self { log, key: format!("{name}/{client_id}"), outcome: Arc::default() }
    }

    /// Starts to look for the value that was saved last. `otherwise` may derive one from the log.
    pub(crate) fn look_up<T>(&self, otherwise: fn(&dyn Log, Timestamp) -> Option<T>) -> Lookup<T>
    where
        T: DeserializeOwned + Clone + Send + Sync + 'static,
    {
        let Self { log, key, .. } = self.clone();
        let started = Timestamp::now();
        let (sender, receiver) = oneshot::channel();
        thread::spawn(move || {
            // Only a log that answers can say that it has no value.
            let find = || log.find_topic(topics::TELEMETRY);
            let _ =
                find.retry(UNTIL_THE_LOG_IS_BACK).sleep(thread::sleep).when(|_| !sender.is_closed()).call();
            let saved = newest(&*log, topics::GATEWAY_STATE, started, |json| read(json, &key));
            let _ = sender.send(saved.or_else(|| otherwise(&*log, started)));
        });
        receiver.map(|found| found.ok().flatten()).boxed().shared()
    }

    pub(crate) fn save<T: Serialize>(&self, value: T) -> BoxFuture<'static, ()> {
        let record = record(&self.key, value);
        let Self { log, outcome, .. } = self.clone();
        Box::pin(async move {
            let published = log.publish(vec![record]).await;
            let before = outcome.lock().replace(published.is_ok());
            if let Err(error) = published
                && before != Some(false)
            {
                let topic = [log.prefix(), topics::GATEWAY_STATE].concat();
                tracing::warn!(%error, topic, "the gateway can't save its state; let it read and write this topic");
            }
        })
    }

    /// Saves `value` in the same write as `records`, once the topic has proved usable.
    pub(crate) fn save_with(&self, value: impl Serialize, records: &mut Vec<Record>) {
        if *self.outcome.lock() == Some(true) {
            records.push(record(&self.key, value));
        } else {
            tokio::spawn(self.save(value));
        }
    }

    /// After a failed write of `records`: takes the state out of them, in case its topic was the cause.
    pub(crate) fn withdraw_from(&self, records: &mut Vec<Record>) {
        if records.pop_if(|record| record.topic == topics::GATEWAY_STATE).is_some() {
            self.outcome.lock().take();
        }
    }
}

pub(crate) fn record(key: &str, value: impl Serialize) -> Record {
    let received_at = Timestamp::now();
    let entry = Entry { version: FORMAT_VERSION, key: key.into(), received_at, value };
    Record::of(topics::GATEWAY_STATE, key, received_at, &entry)
}

/// The value of a record whose key starts with `prefix`.
pub(crate) fn read_any<T: DeserializeOwned>(json: &[u8], prefix: &str) -> Option<T> {
    // Nearly all records are an MQTT session's, of which a data folder may hold a month's.
    if !str::from_utf8(json).ok()?.contains(prefix) {
        return None;
    }
    let entry: Entry<T> = serde_json::from_slice(json).ok()?;
    (entry.version == FORMAT_VERSION && entry.key.starts_with(prefix)).then_some(entry.value)
}

fn read<T: DeserializeOwned>(json: &[u8], key: &str) -> Option<(Timestamp, T)> {
    let entry: Entry<T> = serde_json::from_slice(json).ok()?;
    (entry.version == FORMAT_VERSION && entry.key == key).then_some((entry.received_at, entry.value))
}

/// Of the records from before `until` to which `read` gives a time and a value, the newest one's value. Blocks.
pub(crate) fn newest<T>(
    log: &dyn Log,
    topic: &str,
    until: Timestamp,
    read: impl Fn(&[u8]) -> Option<(Timestamp, T)>,
) -> Option<T> {
    let topic = [log.prefix(), topic].concat();
    let deadline = Instant::now() + MAX_SEARCH_TIME;
    let mut found: Option<(Timestamp, T)> = None;
    let mut search = || -> Result<(), LogError> {
        let mut follower = log.follower()?;
        for step in 0..SEARCH_STEPS {
            follower.add(&topic, until - 2_000 * 4_i64.pow(step))?;
            while !follower.has_caught_up() && Instant::now() < deadline {
                follower.poll(&mut |_, json| {
                    if let Some((time, value)) = read(json)
                        && time <= until
                        && found.as_ref().is_none_or(|(newest, _)| *newest <= time)
                    {
                        found = Some((time, value));
                    }
                });
            }
            if found.is_some() {
                break;
            }
            follower.retain(&|_| false)?;
        }
        Ok(())
    };
    if let Err(error) = search() {
        tracing::debug!(%error, topic, "can't search the topic");
    }
    found.map(|(_, value)| value)
}

#[test]
fn the_state_of_format_1_is_read() {
    let lines = Vec::from_iter(include_str!("../tests/fixtures/state-v1.jsonl").lines());
    let empty_at = |key| read::<Timestamp>(lines[0].as_bytes(), key).map(|(_, time)| time);
    assert_eq!(
        (empty_at("session/swale"), empty_at("session/other")),
        (Some(Timestamp(1_780_308_000_000)), None)
    );
    let (_, driven): (_, crate::relays::Driven) = read(lines[1].as_bytes(), "relays/swale-relays").unwrap();
    assert_eq!(driven["Actuator/heater"].safe, "OFF");
}
