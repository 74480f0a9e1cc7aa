//! What a run read, skipped and rejected, for standard error.

use std::collections::BTreeMap;

use swale_events::{Reason, topics};
use swale_stages::Event;
use swale_standalone::{Pipeline, Recording, Rejection};

use crate::print::remark;

/// What a replay has written.
#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) printed: usize,
    measurements: usize,
    /// The first dead letter's message, by source and reason.
    causes: BTreeMap<(String, String), String>,
}

impl Tally {
    pub(crate) fn count(&mut self, event: Event<'_>) {
        self.measurements += usize::from(event.topic.as_str() == topics::MEASUREMENTS);
        if event.topic.as_str() == topics::DEAD_LETTERS {
            let letter: serde_json::Value = serde_json::from_slice(event.payload).unwrap_or_default();
            let [source, reason, message] = ["source", "reason", "message"]
                .map(|field| letter[field].as_str().unwrap_or_default().to_owned());
            self.causes.entry((source, reason)).or_insert(message);
        }
    }
}

pub(crate) fn of_files(recording: &Recording, outcome: &str) {
    let Recording { events, readings, skipped, skips, text_columns, .. } = recording;
    remark(format!("Read {readings} readings in {events} rows, skipped {skipped} rows or cells, {outcome}."));
    skips.iter().for_each(|row| remark(format!("  skipped {row}")));
    if *skipped > skips.len() {
        remark(format!("  and {} more", skipped - skips.len()));
    }
    if !text_columns.is_empty() {
        remark(format!(
            "  passed over text in {}; if one names the node, give --node-column",
            listed(text_columns)
        ));
    }
}

pub(crate) fn of_replay(recording: &Recording, pipeline: &Pipeline, tally: &Tally) {
    of_files(recording, &format!("printed {} events", tally.printed));
    of_rejections(pipeline, tally);
    let is_unknown = |rejection: Rejection<'_>| rejection.reason == Reason::UnknownQuantity;
    if tally.measurements == 0
        && pipeline.rejections().next().is_some()
        && pipeline.rejections().all(is_unknown)
    {
        remark(format!(
            "No column matched a quantity. The input has {}; give one as an alias in an Ingestion.",
            listed(&recording.names)
        ));
    } else if tally.printed == 0 && pipeline.rejections().any(is_unknown) {
        remark(format!("The input has {}.", listed(&recording.names)));
    }
}

pub(crate) fn of_rejections(pipeline: &Pipeline, tally: &Tally) {
    for Rejection { resource, reason, count } in pipeline.rejections() {
        let more = match tally.causes.get(&(resource.to_string(), reason.to_string())) {
            Some(cause) => format!(": {cause} (--topic dead_letter_event shows them)"),
            None if reason == Reason::QuorumNotMet => " (--topic notice_event shows them)".into(),
            None => String::new(),
        };
        remark(format!("  {resource}: {count} {reason}{more}"));
    }
}

fn listed(names: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
