//! What a run read, skipped and rejected, for standard error.

mod columns;
mod filters;

use std::collections::BTreeMap;

use itertools::Itertools;
use swale_crds::{Kind, Stage};
use swale_events::{Alert, AlertState, Name, Reason, topics};
use swale_stages::{Event, StageCounts};
use swale_standalone::Recording;

use crate::print::remark;

/// What a replay has written.
#[derive(Default)]
pub(crate) struct Written {
    pub(crate) printed: usize,
    /// The message of the first dead letter or notice, by source and reason.
    causes: BTreeMap<(String, String), String>,
    /// By check: how many health alerts have fired, and the message of the first.
    health: BTreeMap<Name, (usize, String)>,
}

impl Written {
    pub(crate) fn count(&mut self, topic: &str, event: &Event) {
        if [topics::DEAD_LETTERS, topics::NOTICES].contains(&topic) {
            let [source, reason, message] = cause(event.json());
            self.causes.entry((source, reason)).or_insert(message);
        } else if topic == topics::HEALTH_ALERTS
            && let Ok(Alert { state: AlertState::Firing, check: Some(check), message, .. }) =
                serde_json::from_slice(event.json())
        {
            self.health.entry(check).or_insert((0, message)).0 += 1;
        }
    }
}

/// A dead letter's source, reason and message.
fn cause(letter: &[u8]) -> [String; 3] {
    let letter: serde_json::Value = serde_json::from_slice(letter).unwrap_or_default();
    ["source", "reason", "message"].map(|field| letter[field].as_str().unwrap_or_default().to_owned())
}

pub(crate) fn of_files(recording: &Recording, outcome: &str) {
    let Recording { events, readings, skipped, skips, passed_over, warnings, .. } = recording;
    remark(format!("Read {readings} readings in {events} rows, skipped {skipped} rows or cells, {outcome}."));
    skips.iter().for_each(|row| remark(format!("  skipped {row}")));
    if *skipped > skips.len() {
        remark(format!("  and {} more", skipped - skips.len()));
    }
    if *passed_over > 0 {
        remark(format!("  passed over {passed_over} rows of titles, comments or further headers"));
    }
    warnings.iter().for_each(|warning| remark(format!("warning: {warning}")));
}

pub(crate) fn of_replay(recording: &Recording, stages: &[Stage], counts: &[StageCounts], written: &Written) {
    of_files(recording, &format!("printed {} events", written.printed));
    of_stages(recording, stages, counts, written);
}

/// What the stages took, and what they left out.
pub(crate) fn of_stages(recording: &Recording, stages: &[Stage], counts: &[StageCounts], written: &Written) {
    let taken = columns::taken(recording, stages);
    columns::report(recording, &taken, counts);
    filters::report(recording, stages, &taken);
    of_rejections(counts, written);
    for (check, (count, message)) in &written.health {
        remark(format!(
            "  health: {count} {check}: {message} (--topic {} shows them)",
            topics::HEALTH_ALERTS
        ));
    }
    let names = || {
        listed(recording.columns.iter().filter(|column| !column.is_state()).map(|column| &column.sample.name))
    };
    let mut reasons = counts.iter().flat_map(|stage| stage.rejected.keys()).peekable();
    let is_unknown = |reason: &Reason| *reason == Reason::UnknownQuantity;
    let has_measurements = counts.iter().any(|stage| stage.id.kind == Kind::Ingestion && stage.written > 0);
    if !has_measurements && reasons.peek().is_some() && reasons.clone().all(is_unknown) {
        remark(format!(
            "No column matched a quantity. The input has {}; give one as an alias in an Ingestion, or start from `swale init`.",
            names()
        ));
    } else if written.printed == 0 && reasons.any(is_unknown) {
        remark(format!("The input has {}.", names()));
    }
}

fn of_rejections(counts: &[StageCounts], written: &Written) {
    for StageCounts { id, rejected, missing_inputs, .. } in counts {
        for (reason, count) in rejected {
            let inputs = missing_inputs.iter().filter(|_| *reason == Reason::InputMissing);
            let inputs = inputs.map(|(name, count)| format!(", `{name}` in {count}")).join("");
            let cause =
                written.causes.get(&(id.to_string(), reason.to_string())).filter(|cause| !cause.is_empty());
            let is_notice = [
                Reason::QuorumNotMet,
                Reason::CoverageNotMet,
                Reason::InputMissing,
                Reason::TooFewNeighbours,
                Reason::Learning,
            ]
            .contains(reason);
            let topic = if is_notice { Some(topics::NOTICES) } else { cause.map(|_| topics::DEAD_LETTERS) };
            let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
            let advice = topic.map(|topic| format!(" (--topic {topic} shows them)")).unwrap_or_default();
            remark(format!("  {id}: {count} {reason}{inputs}{cause}{advice}"));
        }
    }
}

fn listed(names: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).unique().join(", ")
}
