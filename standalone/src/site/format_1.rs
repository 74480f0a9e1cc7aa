//! Brings a folder of format 1 up to date, in memory. The site's first checkpoint stores the result.
//!
//! There, all stages but the Sinks were one graph, whose outputs since the last checkpoint followed from the journal's
//! readings. Positions were in the site's document, and the events that a stage had yet to deal with were in its state.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;
use swale_crds::{Kind, SitePlan};
use swale_events::Timestamp;
use swale_log::disk::{DiskError, JournalEntry, Store};
use swale_runtime::Position;
use swale_stages::{Event, Graph, Interest, Leap, Output};

use super::{clock, record};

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
        let mut waiting = Vec::new();
        store.read_state(group, &mut |key, value| {
            if key == WAITING_KEY {
                waiting = value.unwrap_or_default().to_vec();
            }
        })?;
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
    let mut graph = Graph::new(&stages, |_| Interest::Everything);
    let mut state = Vec::new();
    for (index, stage) in stages.iter().enumerate() {
        store.read_state(&stage.group, &mut |key, value| {
            state.push((index, key.to_vec(), value.unwrap_or_default().to_vec()))
        })?;
    }
    let entries = state.iter().map(|(index, key, value)| (*index, &key[..], &value[..]));
    graph.restore(entries).map_err(|cause| DiskError::Damaged(cause.to_string()))?;
    for (index, position) in stages.iter().map(|stage| &old.positions[&stage.group]).enumerate() {
        if position.discards_past {
            graph.task_mut(index).discard_before(position.live_from);
        }
    }

    let (contents, mut output) = (&mut store.contents, Output::default());
    // The graph may have been stored in mid-step, so it first goes on with no entry.
    for entry in [None].into_iter().chain(journal.iter().map(Some)) {
        entry.inspect(|entry| contents.apply(entry));
        match entry {
            Some(JournalEntry::GatewayWatermark(time)) => {
                (0..graph.inputs().len()).for_each(|input| graph.advance_watermark(input, *time));
            }
            Some(JournalEntry::Records(records)) => {
                for (topic, time, json) in records {
                    graph.push_to_topic(topic, *time, &Event::from_json(&json[..]));
                }
            }
            _ => {}
        }
        while graph.step(&mut output) {
            output
                .records()
                .for_each(|record| contents.append(record.topic, record.received_at, record.event.json()));
            output.clear();
        }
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
    let mut offset = store.offset_at(topic, time)?;
    while offset < store.contents.tail_offsets(topic).end {
        let batch = store.read(topic, offset)?;
        let mut offsets = offset.max(batch.offsets().start)..batch.offsets().end;
        if let Some(found) = offsets.find(|offset| batch.get(*offset) == Some((time, json))) {
            return Ok(Some(found));
        }
        offset = batch.offsets().end;
    }
    Ok(None)
}
