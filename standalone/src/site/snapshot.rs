//! A folder's topics for an export, whether or not its site is running.
//!
//! A reading is on the disk before what follows from it is. So each stage first does again, in memory, what it had yet to store.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::Path;
use std::slice;

use swale_crds::{Kind, Stage};
use swale_events::Timestamp;
use swale_log::disk::{DiskError, Store};
use swale_runtime::Position;
use swale_stages::{Event, Graph, Interest};

use super::recompute;
use super::record::{self, SiteRecord};

/// What follows from more stored records than this might not fit in memory.
const MAX_BACKLOG: i64 = 200_000;

/// Completes the topics that are wanted. It describes each stage that is too far behind for that.
pub fn snapshot(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<(Store, Vec<String>), DiskError> {
    let mut store = super::load(Store::snapshot(folder)?)?;
    let SiteRecord { mut plan, .. } = store.document(record::DOCUMENT)?;
    plan.stages.retain(|stage| stage.id.kind != Kind::Sink);
    let site_time = store.contents.receive_time(plan.stages.iter().map(|stage| stage.group.as_str()));
    let (mut watermarks, mut gaps) = (BTreeMap::new(), Vec::new());
    for stage in needed(&plan.stages, is_wanted) {
        let inputs = stage.inputs.iter().map(|input| match &input.upstream {
            Some(upstream) => watermarks.get(&upstream.group).copied().unwrap_or(Timestamp::MIN),
            None => site_time,
        });
        let watermark = catch_up(&mut store, stage, inputs.collect(), &mut gaps)?;
        watermarks.insert(&stage.group, watermark);
    }
    Ok((store, gaps))
}

/// The stages of the folder's plan, with those that are paused.
pub fn planned_stages(folder: &Path) -> Result<Vec<Stage>, DiskError> {
    let SiteRecord { plan, .. } = Store::snapshot(folder)?.document(record::DOCUMENT)?;
    Ok(plan.all_stages().cloned().collect())
}

/// The stages from which the wanted topics follow.
fn needed(stages: &[Stage], is_wanted: impl Fn(&str) -> bool) -> Vec<&Stage> {
    let (mut needed, mut read) = (Vec::new(), BTreeSet::new());
    for stage in stages.iter().rev() {
        if stage.output_topics().iter().any(|topic| is_wanted(topic) || read.contains(topic)) {
            read.extend(stage.input_topics());
            needed.insert(0, stage);
        }
    }
    needed
}

/// Takes the stage to the end of its inputs, which have these `watermarks`, and gives its own.
fn catch_up(
    store: &mut Store,
    stage: &Stage,
    watermarks: Vec<Timestamp>,
    gaps: &mut Vec<String>,
) -> Result<Timestamp, DiskError> {
    let stored = recompute::position(store, stage)?;
    let position = stored.clone().unwrap_or_else(|| Position::new(stage));
    let committed = stored.as_ref().and(store.contents.watermark(&stage.group)).unwrap_or(Timestamp::MIN);
    let (mut starts, mut backlog, mut has_unread) = (Vec::new(), 0, false);
    for (number, input) in stage.inputs.iter().enumerate() {
        let offset = position.offset(&input.topic, 0);
        let since = if offset.is_some() {
            position.since(&input.topic, 0)
        } else {
            position.beginning(stage, number)
        };
        let start = store.offset_at(&input.topic, since.unwrap_or(Timestamp::MIN))?.max(offset.unwrap_or(0));
        let tail = store.contents.tail_offsets(&input.topic);
        backlog += (tail.start - start).max(0);
        has_unread |= start < tail.end;
        starts.push(start);
    }
    if backlog > MAX_BACKLOG {
        gaps.push(format!(
            "{} has yet to read {backlog} records, and what follows from them is missing; let the site catch up, and export again",
            stage.id
        ));
        return Ok(committed);
    }
    if !has_unread && watermarks.iter().all(|watermark| *watermark <= committed) {
        return Ok(committed);
    }

    let stages = slice::from_ref(stage);
    let mut graph = match stored {
        Some(_) => recompute::restore(store, stages)?,
        None => Graph::new(stages, |_| Interest::Everything),
    };
    graph.task_mut(0).discard_before(position.discard_before.unwrap_or(Timestamp::MIN));
    graph.task_mut(0).set_gap(position.gap(stage));
    for (number, input) in stage.inputs.iter().enumerate() {
        store.read(&input.topic, starts[number], &mut |record| {
            graph.push(number, record.timestamp, Event::from_json(record.payload));
            ControlFlow::Continue(())
        })?;
        graph.advance_watermark(number, watermarks[number]);
    }
    if !recompute::step_with_jobs(&mut graph, stage, store)? {
        gaps.push(format!(
            "{} is being computed again, so its figures have yet to settle; export again later",
            stage.id
        ));
    }
    Ok(graph.watermark())
}
