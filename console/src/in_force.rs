//! A copy, on a compacted topic, of the alerts, acknowledgements and silences that are in force.
//!
//! Kafka deletes events by their age alone, so a console that started later would not know an alert that has fired for
//! longer than that. It reads the copy first and the topics after it, so an event that the copy has missed still counts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use swale_events::{Name, Response, Timestamp, topics};
use swale_log::{Log, LogError, Record};
use swale_service::Stop;
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::console::Console;
use crate::memory::Memory;

const FORMAT_VERSION: u8 = 1;
const COPY_EVERY: Duration = Duration::from_secs(5);
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(30);

/// A record of the topic.
#[derive(Serialize, Deserialize)]
struct Entry {
    version: u8,
    key: String,
    /// None says that the key has ended. The tombstone that follows can't say so, as a follower gets no keys.
    #[serde(flatten)]
    copy: Option<Copied>,
}

#[derive(Serialize, Deserialize)]
struct Copied {
    /// Without the prefix.
    topic: Name,
    event: Value,
}

/// An event's ID, if it has one, and its receive time, which together tell it from the others of its key.
type Stamp = (Option<Name>, Timestamp);

/// What the topic holds, by key.
#[derive(Default)]
pub(crate) struct InForce(BTreeMap<String, Stamp>);

/// The topic's records, as far as they have been read.
#[derive(Default)]
pub(crate) struct Recalled(BTreeMap<String, Copied>);

impl Recalled {
    pub(crate) fn take(&mut self, payload: &[u8]) {
        match serde_json::from_slice::<Entry>(payload) {
            Ok(Entry { key, copy: Some(copy), .. }) => self.0.insert(key, copy),
            Ok(Entry { key, copy: None, .. }) => self.0.remove(&key),
            Err(_) => None,
        };
    }

    pub(crate) fn hand_to(self, memory: &mut Memory) -> InForce {
        for Copied { topic, event } in self.0.values() {
            let topic = [&memory.prefix, topic.as_str()].concat();
            memory.on_event(&topic, event.to_string().as_bytes());
        }
        InForce(self.0.into_iter().map(|(key, copy)| (key, copy.stamp())).collect())
    }
}

impl Copied {
    fn stamp(&self) -> Stamp {
        let received_at = Timestamp(self.event["receivedAt"].as_i64().unwrap_or_default());
        (self.event["id"].as_str().map(Name::from), received_at)
    }
}

impl InForce {
    /// The records that bring the topic up to date, and what it holds once it has them.
    fn changes(&self, memory: &Memory, now: Timestamp) -> (Vec<Record>, Self) {
        let record = |key: &str, copy| {
            Record::of(topics::IN_FORCE, key, now, &Entry { version: FORMAT_VERSION, key: key.into(), copy })
        };
        let mut records = Vec::new();
        let mut after = BTreeMap::new();
        let mut keep = |key: String, stamp: Stamp, topic: &str, event: &dyn Fn() -> Value| {
            if self.0.get(&key) != Some(&stamp) {
                records.push(record(&key, Some(Copied { topic: topic.into(), event: event() })));
            }
            after.insert(key, stamp);
        };
        let responses = &memory.journal.responses;
        for (subject, alert) in memory.firing_by_subject() {
            let topic = if subject.health.is_some() { topics::HEALTH_ALERTS } else { topics::ALERTS };
            let id = Some(alert.id.clone());
            keep(key("alert", subject), (id.clone(), alert.received_at), topic, &|| json!(alert));
            if let Some(one) = responses.acknowledgement(alert) {
                let event = || json!(Response::Acknowledgement(one.clone()));
                keep(
                    key("acknowledgement", &one.id),
                    (id, one.received_at),
                    topics::ACKNOWLEDGEMENTS,
                    &event,
                );
            }
        }
        for one in responses.silences(now) {
            let event = || json!(Response::Silence(one.clone()));
            keep(key("silence", &one.scope), (None, one.received_at), topics::ACKNOWLEDGEMENTS, &event);
        }
        for key in self.0.keys().filter(|key| !after.contains_key(*key)) {
            records.extend([record(key, None), Record { payload: Vec::new(), ..record(key, None) }]);
        }
        (records, Self(after))
    }
}

fn key(sort: &str, what: &impl Serialize) -> String {
    format!("{sort} {}", serde_json::to_string(what).expect("keys are names"))
}

/// Keeps the topic up to date, from when the console has read all that the log had. `recalled` brings what the topic
/// holds at the start.
pub(crate) async fn keep_copying(
    console: Console,
    log: Arc<dyn Log>,
    recalled: oneshot::Receiver<InForce>,
    stop: Stop,
) {
    let backoff = ExponentialBuilder::new().with_max_delay(MAX_RETRY_PAUSE).with_jitter().without_max_times();
    let warn = |error: &LogError, _| tracing::warn!(%error, "can't write {}; trying again", topics::IN_FORCE);
    let copying = async {
        let Ok(mut held) = recalled.await else { return };
        loop {
            sleep(COPY_EVERY).await;
            if console.has_caught_up() {
                let attempt = || copy(&console, &*log, &held);
                if let Ok(after) = attempt.retry(backoff).sleep(sleep).notify(warn).await {
                    held = after;
                }
            }
        }
    };
    stop.run_until_cancelled(copying).await;
}

/// Writes what has changed since the topic held `held`, and says what it holds now.
async fn copy(console: &Console, log: &dyn Log, held: &InForce) -> Result<InForce, LogError> {
    let (records, after) = held.changes(&console.memory(), Timestamp::now());
    log.publish(records).await?;
    Ok(after)
}

#[cfg(test)]
mod tests {
    use swale_crds::{PlanSummary, ResourceSummary};

    use super::*;
    use crate::Settings;

    const FORMAT_1: &str = include_str!("../tests/fixtures/in-force-1.jsonl");

    #[test]
    fn format_1_is_read_and_written_and_what_has_ended_is_deleted() {
        let mut memory =
            Memory::new(&Settings { history: 0, history_bytes: 0, secrets: "".into(), is_replay: false });
        memory.adopt(PlanSummary::new([ResourceSummary {
            id: "Threshold/frost".into(),
            ..Default::default()
        }]));
        let mut recalled = Recalled::default();
        FORMAT_1.lines().for_each(|line| recalled.take(line.as_bytes()));
        let held = recalled.hand_to(&mut memory);
        let now = Timestamp(1_775_979_200_000);
        assert_eq!(held.changes(&memory, now).0, []);

        let parse = |json: &[u8]| serde_json::from_slice::<Value>(json).unwrap();
        let (written, _) = InForce::default().changes(&memory, now);
        let written = Vec::from_iter(written.iter().map(|record| parse(&record.payload)));
        assert_eq!(written, Vec::from_iter(FORMAT_1.lines().skip(2).map(|line| parse(line.as_bytes()))));

        let mut resolved = written[0]["event"].clone();
        resolved["state"] = json!("Resolved");
        memory.on_event(topics::ALERTS, resolved.to_string().as_bytes());
        let (records, after) = held.changes(&memory, now);
        assert_eq!(records.iter().filter(|record| record.payload.is_empty()).count(), 2);
        assert_eq!(Vec::from_iter(after.0.keys()), [r#"silence {"nodeGroupId":"north"}"#]);
    }
}
