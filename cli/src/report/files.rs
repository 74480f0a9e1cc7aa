//! A report of files, which are replayed through the manifests.

use std::io;

use anyhow::bail;
use swale_crds::{Stage, Topic};
use swale_events::{Timestamp, Window};
use swale_report::{Definition, Period, Report};
use swale_stages::{Interest, Record};
use swale_standalone::{Recording, Replay};

use crate::print::remark;
use crate::progress::Progress;
use crate::{Misuse, summary};

/// The last that the files have over half of, so that a last reading on Monday at 00:00 doesn't choose the new week.
pub(super) fn last_period(definition: &Definition, recording: &Recording) -> anyhow::Result<Period> {
    let mut times = Window::NEVER;
    for event in recording.events() {
        let event = event?;
        if let Some(time) = event.timestamp.or(event.received_at) {
            times = times.union(Window::at(time));
        }
    }
    if times.is_empty() {
        summary::of_files(recording, "made no report");
        bail!(Misuse("the input has no readings".into()));
    }
    let period_at = |time: Timestamp| Period::at(definition.every, &definition.zone, time);
    let (first, last) = (period_at(times.start)?, period_at(times.end - 1)?);
    let length = (last.window.end - last.window.start).min(times.end - times.start);
    if first != last {
        remark(format!(
            "The input has the periods from {} to {}; --date chooses one.",
            first.first_day, last.last_day
        ));
    }
    Ok(period_at(times.end - 1 - length / 2)?)
}

pub(super) fn report(
    definition: &Definition,
    period: &Period,
    stages: &[Stage],
    recording: &Recording,
) -> anyhow::Result<Report> {
    let reads = definition.reads(period);
    let is_read = |topic: &Topic| reads.iter().any(|(read, _)| read == topic.as_str());
    let interest = |topic: &Topic| if is_read(topic) { Interest::Summaries } else { Interest::None };
    let mut draft = super::draft(definition, period);
    let mut add = |record: Record<'_>| draft.add(record.topic, record.event.json()).map_err(io::Error::other);
    let progress = Progress::rows(recording.events, true);
    let counts = Replay::run(stages, interest, (recording, None), |rows| progress.advance(rows), &mut add)?;
    drop(progress);

    let mut report = draft.finish()?;
    if report.summary().has_rules {
        report.remarks.push("This report was made from a file, which records no acknowledgements.".into());
    }
    summary::of_files(recording, &format!("reported on {period}"));
    summary::of_stages(recording, stages, &counts, &summary::Written::default());
    Ok(report)
}
