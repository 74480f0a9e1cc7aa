//! Dead letters, notices and rejections, summed up by device and cause, so that a noisy device takes one row.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use swale_crds::Quantity;
use swale_events::{Cause, DEFAULT_GROUP, Device, Name, Reason, Rejection, Timestamp};

use crate::eviction::keep_within;
use crate::head::Head;

/// Past it, the tenth that is longest over is forgotten.
const MAX_PROBLEMS: usize = 2_000;
const MAX_SOURCES: usize = 16;

/// By device and reason.
#[derive(Default)]
pub(crate) struct Problems(HashMap<(Device, Name), Tally>);

struct Tally {
    sum: Rejection,
    /// Several resources may each refuse the same reading, so each has its own count.
    counts: BTreeMap<Name, u64>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct ProblemPage {
    total: usize,
    /// The one that began last comes first, so the order stays as it is while problems recur.
    problems: Vec<Problem>,
}

/// The dead letters, notices and discarded readings of one device and cause.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Problem {
    node_group_id: Option<Name>,
    node_id: Option<Name>,
    /// The address or MQTT topic, where no node is known.
    sender: Option<Name>,
    reason: Name,
    sources: Vec<Name>,
    /// The most that one of the sources has counted.
    count: u64,
    first: Timestamp,
    last: Timestamp,
    /// The names of the readings.
    names: Vec<Name>,
    /// For each unknown name, the line of an Ingestion's `quantities` that takes it.
    yaml: Vec<String>,
    message: Option<String>,
    /// What was refused last, cut at 1 KiB.
    original: Option<String>,
}

impl Problem {
    fn new(device: &Device, reason: &Name, Tally { sum, counts }: &Tally) -> Self {
        let unknown_names = sum.names.keys().filter(|_| is_reason(reason, Reason::UnknownQuantity));
        Self {
            node_group_id: device.node_group_id.clone(),
            node_id: device.node_id.clone(),
            sender: device.sender.clone(),
            reason: reason.clone(),
            sources: counts.keys().cloned().collect(),
            count: counts.values().copied().max().unwrap_or(0),
            first: sum.since,
            last: sum.received_at,
            names: sum.names.keys().cloned().collect(),
            yaml: unknown_names.map(|name| quantity_in_yaml(name)).collect(),
            message: sum.message.clone(),
            original: sum.original.clone(),
        }
    }
}

impl Problems {
    pub(crate) fn add(&mut self, mut rejection: Rejection) {
        let Cause { source, reason, device } = &mut rejection.cause;
        if device.node_id.is_some() {
            device.node_group_id.get_or_insert(Name::const_new(DEFAULT_GROUP));
        }
        for text in [&mut rejection.message, &mut rejection.original].into_iter().flatten() {
            *text = Rejection::excerpt(text.as_bytes());
        }
        let problem = self.0.entry((device.clone(), reason.clone())).or_insert_with(|| Tally {
            sum: Rejection { since: rejection.since, ..Rejection::default() },
            counts: BTreeMap::new(),
        });
        if problem.counts.len() < MAX_SOURCES || problem.counts.contains_key(source) {
            let count = problem.counts.entry(source.clone()).or_default();
            *count = count.saturating_add(rejection.count);
        }
        problem.sum.merge(rejection);
        keep_within(&mut self.0, MAX_PROBLEMS, |problem| problem.sum.received_at);
    }

    /// Takes a dead letter or a notice.
    pub(crate) fn add_event(&mut self, head: &Head, event: &Value) {
        let original = event["original"].as_str();
        let reason = head.reason.clone().unwrap_or_default();
        let mut message = event["message"].as_str().map(String::from);
        let mut names = BTreeMap::new();
        if is_reason(&reason, Reason::QuorumNotMet) {
            let had = &event["contributingNodes"];
            let needed = &event["minimumNodes"];
            message.get_or_insert(format!("{had} of the {needed} sensors needed had reported"));
        } else if is_reason(&reason, Reason::UnknownQuantity) {
            let sent: Value = original.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
            if let Some(name) = sent["measurements"][0]["name"].as_str() {
                names.insert(name.into(), head.received_at);
            }
            message = None;
        }
        let source = head.source.clone().unwrap_or_default();
        let cause = Cause { source, reason, device: device_of(head, event) };
        let original = original.map(String::from);
        self.add(Rejection { names, message, original, ..Rejection::once(cause, head.received_at) });
    }

    pub(crate) fn page(
        &self,
        is_wanted: impl Fn(&Device, &str) -> bool,
        offset: usize,
        limit: usize,
    ) -> ProblemPage {
        let mut all: Vec<_> =
            self.0.iter().filter(|((device, reason), _)| is_wanted(device, reason)).collect();
        all.sort_unstable_by_key(|(key, tally)| (Reverse(tally.sum.since), *key));
        let rows = all.iter().skip(offset).take(limit);
        let problems = rows.map(|((device, reason), tally)| Problem::new(device, reason, tally)).collect();
        ProblemPage { total: all.len(), problems }
    }
}

/// The device that a dead letter or a notice is about.
fn device_of(head: &Head, event: &Value) -> Device {
    if let Some(device) = event["original"].as_str().and_then(Device::named_in) {
        return device;
    }
    // The gateway starts its message with the MQTT topic.
    if event["source"] == "gateway"
        && let Some((topic, _)) = event["message"].as_str().and_then(|message| message.split_once(": "))
    {
        return Device { sender: Some(topic.into()), ..Device::default() };
    }
    Device { node_group_id: head.node_group_id.clone(), node_id: head.node_id.clone(), sender: None }
}

pub(crate) fn is_reason(name: &str, reason: Reason) -> bool {
    name == <&str>::from(reason)
}

/// The line of an Ingestion's `quantities` that takes readings of this name.
fn quantity_in_yaml(name: &str) -> String {
    if name.parse::<Quantity>().is_ok() {
        return format!("- {{name: {}}}", json!(name));
    }
    let words = name.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let made = Vec::from_iter(words).join("_").to_ascii_lowercase();
    let made = if made.parse::<Quantity>().is_ok() { &made } else { "new_quantity" };
    format!("- {{name: {}, aliases: [{}]}}", json!(made), json!(name))
}
