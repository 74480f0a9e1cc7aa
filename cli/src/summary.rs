//! What a run read, skipped and rejected, for standard error.

use std::collections::BTreeSet;

use swale_events::Reason;
use swale_standalone::{Pipeline, Recording, Rejection};

use crate::print::remark;

const MOST_LISTED: usize = 20;

pub(crate) fn of_replay(recording: &Recording, pipeline: &Pipeline, printed: usize) {
    let readings = || recording.events.iter().flat_map(|event| &event.measurements);
    let (events, skipped) = (recording.events.len(), recording.skipped.len());
    remark(format!(
        "Read {} readings in {events} rows, skipped {skipped} rows, printed {printed} events.",
        readings().count()
    ));
    recording.skipped.iter().take(MOST_LISTED).for_each(|row| remark(format!("  skipped {row}")));
    if skipped > MOST_LISTED {
        remark(format!("  and {} more", skipped - MOST_LISTED));
    }
    of_rejections(pipeline);
    if printed == 0 && pipeline.rejections().any(|rejection| rejection.reason == Reason::UnknownQuantity) {
        let names: BTreeSet<_> = readings().map(|reading| reading.name.as_str()).collect();
        let names: Vec<_> = names.into_iter().take(MOST_LISTED).collect();
        remark(format!(
            "The input has {}; each needs a quantity or an alias in an Ingestion.",
            names.join(", ")
        ));
    }
}

pub(crate) fn of_rejections(pipeline: &Pipeline) {
    for Rejection { resource, reason, count } in pipeline.rejections() {
        let more = match reason {
            Reason::QuorumNotMet => " (--topic notice_event shows them)",
            Reason::UnknownQuantity
            | Reason::MissingValue
            | Reason::Duplicate
            | Reason::BadQuality
            | Reason::Forgotten => "",
            _ => " (--topic dead_letter_event shows them)",
        };
        remark(format!("  {resource}: {count} {reason}{more}"));
    }
}
