//! A report of what a data folder holds.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::Path;

use swale_events::Timestamp;
use swale_log::disk::{DiskError, Store};
use swale_report::{Definition, Period, Report};

pub(super) fn report(definition: &Definition, period: &Period, data: &Path) -> anyhow::Result<Report> {
    let mut draft = super::draft(definition, period);
    let mut remarks = Vec::new();
    // One scan has one range of times, and the alerts are read from further back than the readings.
    let mut scans: BTreeMap<Timestamp, Vec<String>> = BTreeMap::new();
    for (topic, since) in definition.reads(period) {
        scans.entry(since).or_default().push(topic);
    }
    for (since, topics) in scans {
        let (store, unsettled) =
            swale_standalone::snapshot(data, |topic| topics.iter().any(|own| own == topic))?;
        for topic in &topics {
            if let Some(time) = kept_from(&store, topic)? {
                draft.topic_kept_from(topic, time);
            }
        }
        let add = |topic: &str, _, json: &[u8]| anyhow::Ok(draft.add(topic, json)?);
        remarks.extend(store.scan(&topics, &(since..Timestamp::MAX), add)?);
        remarks.extend(unsettled);
    }
    remarks.sort();
    remarks.dedup();
    let mut report = draft.finish()?;
    report.remarks = remarks;
    Ok(report)
}

/// None if the topic has lost nothing.
fn kept_from(store: &Store, topic: &str) -> Result<Option<Timestamp>, DiskError> {
    let mut first = None;
    store.read(topic, 0, &mut |record| {
        first = Some((record.offset, record.timestamp));
        ControlFlow::Break(())
    })?;
    let (offset, time) = first.unwrap_or((store.contents.tail_offsets(topic).end, Timestamp::now()));
    Ok((offset > 0).then_some(time))
}
