//! A copy, on a compacted topic, of what a console must know after a restart and may no longer find on the other topics.
//!
//! That is the log of what people have done, the last readings of silent nodes, and devices' old reports and lapsed commands. Kafka deletes
//! events by their age alone, so there it is also the alerts, acknowledgements and silences that are in force. A console
//! reads the copy first and the topics after it, so an event that the copy has missed still counts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use swale_crds::ResourceSummary;
use swale_events::{Name, Report, Response, Timestamp, topics};
use swale_log::{Log, LogError, Record};
use swale_service::Stop;
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::activity::Act;
use crate::console::Console;
use crate::memory::Memory;

const FORMAT_VERSION: u8 = 1;
const COPY_EVERY: Duration = Duration::from_secs(5);
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(30);
/// A report that confirms its command is copied only at this age, since most are soon followed by another.
const OLD_REPORT_MILLIS: i64 = 3_600_000;
const MAX_READINGS: usize = 20_000;
/// These two stand in place of a topic, for what is no topic's event.
const ACT: &str = "act";
const LAST_READING: &str = "last reading";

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
            match topic.as_str() {
                ACT => {
                    Act::deserialize(event).into_iter().for_each(|act| memory.journal.activity.recall(act))
                }
                LAST_READING => memory.nodes.recall(event, memory.now()).unwrap_or_default(),
                topic => memory.on_event(&[&memory.prefix, topic].concat(), event.to_string().as_bytes()),
            }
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

/// What a log keeps by itself.
#[derive(Clone, Copy)]
struct Reach {
    /// Whether it keeps alerts, acknowledgements and silences while they are in force.
    keeps_what_is_in_force: bool,
    /// How many milliseconds back a console that starts is sure to find readings.
    readings: i64,
}

/// The records that bring the topic up to date, as they are found.
struct Changes<'a> {
    before: &'a InForce,
    after: InForce,
    records: Vec<Record>,
    now: Timestamp,
}

impl Changes<'_> {
    fn record(&self, key: &str, copy: Option<Copied>) -> Record {
        Record::of(topics::IN_FORCE, key, self.now, &Entry { version: FORMAT_VERSION, key: key.into(), copy })
    }

    fn keep(&mut self, key: String, stamp: Stamp, topic: &str, event: &impl Serialize) {
        if self.before.0.get(&key) != Some(&stamp) {
            self.records.push(self.record(&key, Some(Copied { topic: topic.into(), event: json!(event) })));
        }
        self.after.0.insert(key, stamp);
    }

    fn keep_what_is_in_force(&mut self, memory: &Memory) {
        let responses = &memory.journal.responses;
        for (subject, alert) in memory.firing_by_subject() {
            let topic = if subject.health.is_some() { topics::HEALTH_ALERTS } else { topics::ALERTS };
            let id = Some(alert.id.clone());
            self.keep(key("alert", subject), (id.clone(), alert.received_at), topic, alert);
            if let Some(one) = responses.acknowledgement(alert) {
                let event = Response::Acknowledgement(one.clone());
                let stamp = (id, one.received_at);
                self.keep(key("acknowledgement", &one.id), stamp, topics::ACKNOWLEDGEMENTS, &event);
            }
        }
        for one in responses.unended(self.now) {
            let key = match one.from {
                Some(from) => key("planned silence", &(&one.scope, from)),
                None => key("silence", &one.scope),
            };
            self.keep(
                key,
                (None, one.received_at),
                topics::ACKNOWLEDGEMENTS,
                &Response::Silence(one.clone()),
            );
        }
    }

    fn keep_what_grows_old(&mut self, memory: &Memory, reach: Reach) {
        let now = self.now;
        for (which, act) in memory.journal.activity.iter() {
            self.keep(key("act", &(which, act.count())), (None, act.received_at), ACT, act);
        }
        for (which @ (group, name), device) in &memory.journal.devices {
            let lapsed = device.orders.automatic.as_ref().filter(|command| command.expires_at <= now);
            let is_at_risk =
                |report: &&Report| device.contradicts(now) || now - report.received_at > OLD_REPORT_MILLIS;
            let report = device.report.as_ref().filter(is_at_risk);
            // The device of an Actuator that was deleted must not stay listed for ever.
            if lapsed.is_none() && report.is_none()
                || ResourceSummary::driver_of(&memory.parts, group, name).is_none()
            {
                continue;
            }
            if let Some(command) = lapsed {
                let stamp = (Some(command.id.clone()), command.received_at);
                self.keep(key("command", which), stamp, topics::COMMANDS, command);
            }
            if let Some(report) = report {
                let stamp = (report.id.clone(), report.received_at);
                self.keep(key("report", which), stamp, topics::REPORTS, report);
            }
        }
        // Half of the reach is left for the time in which no console runs.
        for last in memory.nodes.at_risk(now, now - reach.readings / 2).take(MAX_READINGS) {
            self.keep(key("reading", &last.key()), (None, last.received_at), LAST_READING, &last);
        }
    }
}

impl InForce {
    /// The records that bring the topic up to date, and what it holds once it has them.
    fn changes(&self, memory: &Memory, reach: Reach, now: Timestamp) -> (Vec<Record>, Self) {
        let mut changes = Changes { before: self, after: Self::default(), records: Vec::new(), now };
        if !reach.keeps_what_is_in_force {
            changes.keep_what_is_in_force(memory);
        }
        changes.keep_what_grows_old(memory, reach);
        for key in self.0.keys().filter(|key| !changes.after.0.contains_key(*key)) {
            let end = changes.record(key, None);
            let tombstone = Record { payload: Vec::new(), ..end.clone() };
            changes.records.push(end);
            // A data folder compacts the topic by what the records say, and has no tombstones.
            changes.records.extend((!reach.keeps_what_is_in_force).then_some(tombstone));
        }
        (changes.records, changes.after)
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
    let reach = Reach {
        keeps_what_is_in_force: !log.deletes_what_is_in_force(),
        readings: if log.history().is_some() { i64::MAX } else { console.history },
    };
    let (records, after) = held.changes(&console.memory(), reach, Timestamp::now());
    if !records.is_empty() {
        log.publish(records).await?;
    }
    Ok(after)
}

#[cfg(test)]
mod tests {
    use swale_crds::PlanSummary;

    use super::*;
    use crate::Settings;

    const FORMAT_1: &str = include_str!("../tests/fixtures/in-force-1.jsonl");
    const OLD_FORMAT_1: &str = include_str!("../tests/fixtures/grown-old-1.jsonl");
    const KAFKA: Reach = Reach { keeps_what_is_in_force: false, readings: 86_400_000 };
    const NOW: Timestamp = Timestamp(1_775_979_200_000);

    fn recall(lines: &str) -> (Memory, InForce) {
        let mut memory =
            Memory::new(&Settings { history: 0, history_bytes: 0, secrets: "".into(), is_replay: false });
        let devices =
            json!({"name": "vent", "groups": ["north"], "idle": "shut", "safe": "shut", "ttl": "10m"});
        let parts = json!([{"id": "Threshold/frost"}, {"id": "Actuator/vent", "devices": devices}]);
        memory.adopt(PlanSummary::new(Vec::<ResourceSummary>::deserialize(parts).unwrap()));
        let mut recalled = Recalled::default();
        lines.lines().for_each(|line| recalled.take(line.as_bytes()));
        let held = recalled.hand_to(&mut memory);
        (memory, held)
    }

    fn parse(json: impl AsRef<[u8]>) -> Value {
        serde_json::from_slice(json.as_ref()).unwrap()
    }

    fn written_anew(memory: &Memory) -> Vec<Value> {
        InForce::default().changes(memory, KAFKA, NOW).0.iter().map(|record| parse(&record.payload)).collect()
    }

    #[test]
    fn format_1_is_read_and_written_and_what_has_ended_is_deleted() {
        let (mut memory, held) = recall(FORMAT_1);
        let (acts, held) = held.changes(&memory, KAFKA, NOW);
        assert_eq!(
            Vec::from_iter(acts.iter().map(|record| parse(&record.payload)["topic"].take())),
            [ACT; 2]
        );
        assert_eq!(held.changes(&memory, KAFKA, NOW).0, []);

        let written = written_anew(&memory);
        assert_eq!(written[..3], Vec::from_iter(FORMAT_1.lines().skip(2).map(parse)));

        let mut resolved = written[0]["event"].clone();
        resolved["state"] = json!("Resolved");
        memory.on_event(topics::ALERTS, resolved.to_string().as_bytes());
        let (records, after) = held.changes(&memory, KAFKA, NOW);
        assert_eq!(records.iter().filter(|record| record.payload.is_empty()).count(), 2);
        let left = after.0.keys().filter(|key| !key.starts_with(ACT));
        assert_eq!(Vec::from_iter(left), [r#"silence {"nodeGroupId":"north"}"#]);
    }

    /// The fixture has an override, a lapsed command, a report and a silent node's reading, each 30 hours old, and a planned silence.
    #[test]
    fn a_console_that_finds_only_the_copy_knows_what_is_older_than_its_history() {
        let (memory, held) = recall(OLD_FORMAT_1);
        assert_eq!(held.changes(&memory, KAFKA, NOW).0, []);
        assert_eq!(written_anew(&memory), Vec::from_iter(OLD_FORMAT_1.lines().map(parse)));
        let (mut without_actuator, _) = recall(OLD_FORMAT_1);
        without_actuator.adopt(PlanSummary::new([]));
        assert_eq!(written_anew(&without_actuator).len(), OLD_FORMAT_1.lines().count() - 2);
        let nodes = json!(memory.nodes.page(NOW, &memory.findings(), |_| true, 0, 1));
        assert_eq!(
            (&nodes["silent"], &nodes["nodes"][0]["lastHeard"]),
            (&json!(1), &json!(NOW - 108_000_000))
        );
    }
}
