//! Brings a folder of format 1 up to date, in memory. The site's first checkpoint stores the result.
//!
//! There, all stages but the Sinks were one graph, whose outputs since the last checkpoint followed from the journal's
//! readings. Positions were in the site's document, and the events that a stage had yet to deal with were in its state.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use serde::Deserialize;
use serde_json::json;
use swale_crds::{Kind, SitePlan};
use swale_events::Timestamp;
use swale_log::disk::{DiskError, JournalEntry, Store};
use swale_runtime::Position;
use swale_stages::{Event, Leap};

use super::{clock, recompute, record};

/// Among a stage's state: the topic, receive time and payload of each event that it had yet to deal with.
const WAITING_KEY: &[u8] = b"waiting";

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct OldRecord {
    plan: SitePlan,
    /// By consumer group.
    positions: BTreeMap<String, OldPosition>,
    time: Timestamp,
    clock_unset_from: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OldPosition {
    start_time: Timestamp,
    live_from: Timestamp,
    discards_past: bool,
    /// Each input, with the receive time before which the stage passed over what was written there.
    inputs: BTreeMap<String, Timestamp>,
    clock_leaps: Vec<Leap>,
}

pub(super) fn migrate(store: &mut Store, journal: &[JournalEntry]) -> Result<(), DiskError> {
    let old: OldRecord = store.document(record::DOCUMENT)?;
    let time = if journal.is_empty() { old.time } else { replay(store, &old, journal)?.max(old.time) };
    for (group, position) in &old.positions {
        let waiting = store.state_entry(group, WAITING_KEY)?.unwrap_or_default();
        let waiting: Vec<(&str, Timestamp, &[u8])> = postcard::from_bytes(&waiting).unwrap_or_default();
        let (mut offsets, mut since) = (BTreeMap::new(), BTreeMap::new());
        for (topic, &begins) in &position.inputs {
            let mut offset = store.contents.offset(group, topic).unwrap_or_default();
            if let Some((_, time, json)) = waiting.iter().find(|(waits_on, ..)| waits_on == topic) {
                offset = find(store, topic, *time, json)?.unwrap_or(offset).min(offset);
            }
            store.contents.set_offset(group, topic, offset);
            offsets.insert(topic, json!({"0": offset}));
            if begins > Timestamp::MIN {
                since.insert(topic, json!({"0": begins}));
            }
        }
        let position = json!({
            "version": 1,
            "startTime": position.start_time,
            "discardBefore": position.discards_past.then_some(position.live_from),
            "offsets": offsets,
            "since": since,
            "clockLeaps": position.clock_leaps,
        });
        store.contents.set_state(group, Position::KEY.into(), Some(position.to_string().into()));
        store.contents.set_state(group, WAITING_KEY.into(), None);
        store.contents.set_watermark(group, time);
    }
    store.contents.set_document(clock::DOCUMENT, &old.clock_unset_from);
    Ok(())
}

/// Computes what followed from the journal, at the offsets that it had, and gives the receive time that this reaches.
fn replay(store: &mut Store, old: &OldRecord, journal: &[JournalEntry]) -> Result<Timestamp, DiskError> {
    let stages: Vec<_> =
        old.plan.stages.iter().filter(|stage| stage.id.kind != Kind::Sink).cloned().collect();
    let mut graph = recompute::restore(store, &stages)?;
    for (index, position) in stages.iter().map(|stage| &old.positions[&stage.group]).enumerate() {
        if position.discards_past {
            graph.task_mut(index).discard_before(position.live_from);
        }
    }

    let contents = &mut store.contents;
    // The graph may have been stored in mid-step.
    recompute::step_all(&mut graph, contents);
    for entry in journal {
        contents.apply(entry);
        match entry {
            JournalEntry::GatewayWatermark(time) => {
                (0..graph.inputs().len()).for_each(|input| graph.advance_watermark(input, *time));
            }
            JournalEntry::Records(records) => {
                for (topic, time, json) in records {
                    graph.push_to_topic(topic, *time, &Event::from_json(&json[..]));
                }
            }
            _ => {}
        }
        recompute::step_all(&mut graph, contents);
    }
    graph
        .save(|index, key, value| contents.set_state(&stages[index].group, key.into(), value.map(Vec::from)));
    for stage in &stages {
        for topic in stage.input_topics() {
            contents.set_offset(&stage.group, topic, contents.tail_offsets(topic).end);
        }
    }
    Ok((0..stages.len()).map(|index| graph.task(index).receive_time()).max().unwrap_or(Timestamp::MIN))
}

/// The offset of a record that was received at `time`.
fn find(store: &Store, topic: &str, time: Timestamp, json: &[u8]) -> Result<Option<i64>, DiskError> {
    let mut found = None;
    store.read(topic, store.offset_at(topic, time)?, &mut |record| {
        found = ((record.timestamp, record.payload) == (time, json)).then_some(record.offset);
        if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    Ok(found)
}
