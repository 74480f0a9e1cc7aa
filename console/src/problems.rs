//! Dead letters, notices and rejections, summed up by device and cause, so that a noisy device takes one row.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use serde_json::{Value, json};
use swale_crds::Quantity;
use swale_events::{Cause, DEFAULT_GROUP, Device, Name, Reason, Rejection};

use crate::eviction::keep_within;
use crate::head::Head;

/// Past it, the hundredth that is longest over is forgotten.
const MAX_PROBLEMS: usize = 2_000;
const MAX_SOURCES: usize = 16;

/// By device and reason.
#[derive(Default)]
pub(crate) struct Problems(HashMap<(Device, Name), Problem>);

struct Problem {
    sum: Rejection,
    /// Several resources may each refuse the same reading, so each has its own count.
    counts: BTreeMap<Name, u64>,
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
        let problem = self.0.entry((device.clone(), reason.clone())).or_insert_with(|| Problem {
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
        let (mut message, original) =
            (event["message"].as_str().map(String::from), event["original"].as_str());
        let by_topic = || {
            let (topic, _) = message.as_ref().filter(|_| event["source"] == "gateway")?.split_once(": ")?;
            Some(Device { sender: Some(topic.into()), ..Device::default() })
        };
        let own =
            Device { node_group_id: head.node_group_id.clone(), node_id: head.node_id.clone(), sender: None };
        let device = original.and_then(Device::named_in).or_else(by_topic).unwrap_or(own);
        let (reason, mut names) = (head.reason.clone().unwrap_or_default(), BTreeMap::new());
        if is(&reason, Reason::QuorumNotMet) {
            let [had, needed] = ["contributingNodes", "minimumNodes"].map(|field| &event[field]);
            message.get_or_insert(format!("{had} of the {needed} sensors needed had reported"));
        } else if is(&reason, Reason::UnknownQuantity) {
            let sent: Value = original.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
            names
                .extend(sent["measurements"][0]["name"].as_str().map(|name| (name.into(), head.received_at)));
            message = None;
        }
        self.add(Rejection {
            names,
            message,
            original: original.map(String::from),
            ..Rejection::once(
                Cause { source: head.source.clone().unwrap_or_default(), reason, device },
                head.received_at,
            )
        });
    }

    /// The one that began last comes first, so the order stays as it is while problems recur.
    pub(crate) fn page(
        &self,
        is_wanted: impl Fn(&Device, &str) -> bool,
        offset: usize,
        limit: usize,
    ) -> Value {
        let mut all = Vec::from_iter(self.0.iter().filter(|((device, reason), _)| is_wanted(device, reason)));
        all.sort_unstable_by_key(|(key, problem)| (Reverse(problem.sum.since), *key));
        let show = |((device, reason), Problem { sum, counts }): &(&(Device, Name), &Problem)| {
            let unknown = sum.names.keys().filter(|_| is(reason, Reason::UnknownQuantity));
            json!({
                "nodeGroupId": device.node_group_id,
                "nodeId": device.node_id,
                "sender": device.sender,
                "reason": reason,
                "sources": Vec::from_iter(counts.keys()),
                "count": counts.values().max(),
                "first": sum.since,
                "last": sum.received_at,
                "names": Vec::from_iter(sum.names.keys()),
                "yaml": Vec::from_iter(unknown.map(|name| quantity_in_yaml(name))),
                "message": sum.message,
                "original": sum.original,
            })
        };
        json!({"total": all.len(), "problems": Value::from_iter(all.iter().skip(offset).take(limit).map(show))})
    }
}

pub(crate) fn is(name: &str, reason: Reason) -> bool {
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
