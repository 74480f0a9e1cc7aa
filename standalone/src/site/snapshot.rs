//! A folder's topics for an export, whether or not its site is running.
//!
//! A reading is on the disk before what follows from it is. So each stage first does again, in memory, what it had yet to store.

use std::collections::BTreeMap;
use std::path::Path;

use swale_crds::{Kind, Stage};
use swale_events::Timestamp;
use swale_log::disk::{DiskError, Store};
use swale_runtime::Position;
use swale_stages::{Event, Graph, Interest, Output};

use super::record::{self, SiteRecord};

/// A stage that is further behind is computing its past, and is exported as far as it has got.
const MAX_LAG: i64 = 200_000;

pub fn snapshot(folder: &Path) -> Result<Store, DiskError> {
    let mut store = super::load(Store::snapshot(folder)?)?;
    let SiteRecord { plan, .. } = store.document(record::DOCUMENT)?;
    let stages: Vec<_> = plan.stages.iter().filter(|stage| stage.id.kind != Kind::Sink).collect();
    let site_time = store.contents.receive_time(stages.iter().map(|stage| stage.group.as_str()));
    let mut watermarks = BTreeMap::new();
    for stage in stages {
        let inputs = stage.inputs.iter().map(|input| match &input.upstream {
            Some(upstream) => watermarks.get(&upstream.group).copied().unwrap_or(Timestamp::MIN),
            None => site_time,
        });
        let watermark = catch_up(&mut store, stage, inputs.collect())?;
        watermarks.insert(&stage.group, watermark);
    }
    Ok(store)
}

/// Takes the stage to the end of its inputs, which have these `watermarks`, and gives its own.
fn catch_up(store: &mut Store, stage: &Stage, watermarks: Vec<Timestamp>) -> Result<Timestamp, DiskError> {
    let mut state = BTreeMap::new();
    store.read_state(&stage.group, &mut |key, value| {
        state.insert(key.to_vec(), value.unwrap_or_default().to_vec());
    })?;
    // A new computation may not have replaced its predecessor's state yet.
    let position = state.remove(Position::KEY).and_then(|json| Position::decode(&json).ok());
    let position = position.filter(|position| position.belongs_to(stage));
    let contents = &store.contents;
    let unread = |topic: &str| {
        let offset = contents.offset(&stage.group, topic).filter(|_| position.is_some());
        offset.unwrap_or(0)..contents.tail_offsets(topic).end
    };
    let unread: Vec<_> = stage.inputs.iter().map(|input| unread(&input.topic)).collect();
    if unread.iter().map(|offsets| offsets.end - offsets.start).sum::<i64>() > MAX_LAG {
        return Ok(contents.watermark(&stage.group).unwrap_or(Timestamp::MIN));
    }

    let mut graph = Graph::new(std::slice::from_ref(stage), |_| Interest::Everything);
    let entries = state.iter().filter(|_| position.is_some()).map(|(key, value)| (0, &key[..], &value[..]));
    graph.restore(entries).map_err(|cause| DiskError::Damaged(cause.to_string()))?;
    let position = position.unwrap_or_else(|| Position::new(stage));
    graph.task_mut(0).discard_before(position.discard_before.unwrap_or(Timestamp::MIN));
    for (number, (input, mut offsets)) in stage.inputs.iter().zip(unread).enumerate() {
        while !offsets.is_empty() {
            let batch = store.read(&input.topic, offsets.start)?;
            batch
                .records_from(offsets.start)
                .for_each(|(time, json)| graph.push(number, time, Event::from_json(json)));
            offsets.start = batch.offsets().end;
        }
        graph.advance_watermark(number, watermarks[number]);
    }
    let mut output = Output::default();
    while graph.step(&mut output) {
        output
            .records()
            .for_each(|record| store.contents.append(record.topic, record.received_at, record.event.json()));
        output.clear();
    }
    Ok(graph.watermark())
}
