//! What a checkpoint stores beside the stages' state: the plan, and each computation's position.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use swale_crds::{Gives, Identity, Kind, ResourceId, ResourceSummary, SitePlan, Stage, StartFrom, Topic};
use swale_events::Timestamp;
use swale_log::disk::{Content, DiskError, StateChanges, Store, Writer};
use swale_stages::{Graph, Interest, Leap, StageInput};

use crate::error::Error;

const KEEP_DELETED_MILLIS: i64 = 24 * 60 * 60 * 1_000;

/// The folder's document `engine`.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Site {
    pub(super) plan: SitePlan,
    /// By consumer group, which also owns the computation's state and offsets.
    pub(super) positions: BTreeMap<String, Position>,
    /// The latest receive time of any stage.
    pub(super) time: Timestamp,
    /// The offset of the first dead letter that a clock which is not set yet may have caused.
    pub(super) clock_unset_from: Option<i64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    deleted: Vec<Deleted>,
}

/// A computation that an edit has deleted. For a day it keeps its position and state, as if it were suspended.
#[derive(Serialize, Deserialize)]
struct Deleted {
    stage: Stage,
    at: Timestamp,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Position {
    pub(super) id: ResourceId,
    identity: Identity,
    /// Tells one computation from the next with the same ID.
    start_time: Timestamp,
    /// What it writes for earlier times is its past. If that is not discarded, it still pages nobody.
    pub(super) live_from: Timestamp,
    pub(super) discards_past: bool,
    /// Each input, with the receive time before which the stage passes over what a backfill writes there.
    inputs: BTreeMap<Topic, Timestamp>,
    pub(super) clock_leaps: Vec<Leap>,
}

impl Site {
    /// Those of the graph, in its order.
    pub(super) fn computing(&self) -> impl Iterator<Item = &Stage> {
        self.plan.stages.iter().filter(|stage| stage.id.kind != Kind::Sink)
    }

    /// Every input of the graph.
    pub(super) fn inputs(&self) -> impl Iterator<Item = (StageInput, &Stage, &Topic)> {
        self.computing().enumerate().flat_map(|(index, stage)| {
            stage.inputs.iter().enumerate().map(move |(number, input)| ((index, number), stage, &input.topic))
        })
    }

    /// Changes to `plan`, by the rules for edits that hold on Kafka, except that a [`Deleted`] computation may return.
    /// Gives the groups whose state is to be deleted.
    pub(super) fn adopt(
        &mut self,
        mut plan: SitePlan,
        writer: &mut Writer,
    ) -> Result<Vec<String>, DiskError> {
        let now = Timestamp::now().max(self.time);
        self.deleted.retain(|deleted| now - deleted.at < KEEP_DELETED_MILLIS);
        let mut previous = self.plan.clone();
        previous.paused.extend(self.deleted.iter().map(|deleted| deleted.stage.clone()));
        plan.set_start_times(&previous, now);
        self.note_deletions(&plan, now);
        let is_over = |group: &String, position: &mut Position| {
            let is_stalled = || plan.conditions.iter().any(|stalled| stalled.id == position.id.to_string());
            let may_return = || self.deleted.iter().any(|deleted| deleted.stage.group == *group);
            position.identity == Identity::Parameters
                && match plan.all_stages().find(|stage| stage.group == *group || stage.id == position.id) {
                    Some(_) => !plan
                        .all_stages()
                        .any(|stage| stage.group == *group && stage.start_time == Some(position.start_time)),
                    None => !is_stalled() && !may_return(),
                }
        };
        let mut cleared = Vec::new();
        for (group, position) in self.positions.extract_if(.., is_over) {
            position.inputs.keys().for_each(|topic| writer.set_offset(&group, topic, None));
            cleared.push(group);
        }
        for stage in plan.all_stages() {
            let is_new = !self.positions.contains_key(&stage.group);
            let position = self.positions.entry(stage.group.clone()).or_insert_with(|| Position::new(stage));
            position.set_inputs(stage, is_new && !position.discards_past, writer)?;
            let own_topic = stage.routes.first().and_then(|route| route.first());
            match own_topic.zip(ResourceSummary::of(stage).gives) {
                Some((topic, Gives::Results)) => writer.set_content(topic, Content::Results),
                Some((topic, Gives::Alerts)) => writer.set_content(topic, Content::Alerts),
                _ => {}
            }
        }
        self.plan = plan;
        Ok(cleared)
    }

    /// A stage that belongs to its name needs no note, since its position is kept in any case.
    fn note_deletions(&mut self, next: &SitePlan, now: Timestamp) {
        let computations = self.plan.all_stages().filter(|stage| stage.identity == Identity::Parameters);
        self.deleted.extend(computations.map(|stage| Deleted { stage: stage.clone(), at: now }));
        self.deleted.retain(|Deleted { stage, .. }| {
            next.all_stages().all(|present| present.id != stage.id && present.group != stage.group)
        });
    }

    /// The graph as of the last checkpoint, with no state for the `cleared` groups.
    pub(super) fn restore(&self, store: &Store, cleared: &[String]) -> Result<Graph, crate::error::Failure> {
        let stages: Vec<_> = self.computing().cloned().collect();
        let (mut graph, mut state) = (Graph::new(&stages, |_| Interest::Everything), Vec::new());
        for (index, stage) in stages.iter().enumerate().filter(|(_, stage)| !cleared.contains(&stage.group)) {
            state.extend(store.state(&stage.group)?.into_iter().map(|entry| (index, entry)));
        }
        let entries = state.iter().map(|(index, [key, value])| (*index, &key[..], &value[..]));
        graph.restore(entries).map_err(Error::Restore)?;
        for (index, stage) in stages.iter().enumerate() {
            let position = &self.positions[&stage.group];
            graph.task_mut(index).discard_before(position.discard_before());
            graph.clock_guard(index).restore(position.clock_leaps.clone(), self.time.max(position.live_from));
        }
        self.inputs().for_each(|(input, stage, topic)| {
            graph.skip_before(input, self.positions[&stage.group].inputs[topic])
        });
        Ok(graph)
    }

    /// For when no backfill is left, and so no input needs to pass over anything.
    pub(super) fn end_skipping(&mut self, graph: &mut Graph) {
        self.inputs().for_each(|(input, ..)| graph.skip_before(input, Timestamp::MIN));
        for stage in &self.plan.stages {
            let inputs = self
                .positions
                .get_mut(&stage.group)
                .into_iter()
                .flat_map(|position| position.inputs.values_mut());
            inputs.for_each(|since| *since = Timestamp::MIN);
        }
    }

    /// Takes over what the graph knows of time.
    pub(super) fn note_times(&mut self, graph: &mut Graph) {
        let groups: Vec<_> = self.computing().map(|stage| stage.group.clone()).collect();
        let latest = (0..groups.len()).map(|index| graph.task(index).receive_time()).max();
        let now = Timestamp::now();
        // A new graph, or one that reads the past, says nothing about how late it has been.
        self.time = match latest.filter(|time| *time > Timestamp::MIN) {
            Some(time) if self.time.is_far_ahead_of(now) => time,
            latest => self.time.max(latest.unwrap_or(Timestamp::MIN)),
        };
        for (index, group) in groups.iter().enumerate() {
            let Some(position) = self.positions.get_mut(group) else { continue };
            position.clock_leaps = graph.clock_guard(index).leaps().to_vec();
            if position.discards_past {
                position.live_from = graph.task(index).discards_before();
            }
        }
        // The clock was far ahead when these started, and all would count as their past until then.
        let misdated = self
            .positions
            .values_mut()
            .filter(|position| position.live_from.is_far_ahead_of(now.max(self.time)));
        misdated.for_each(|position| position.live_from = now);
    }

    /// `behind` has the offsets of the inputs that are detached. The others have had all of their topics.
    pub(super) fn checkpoint(
        &mut self,
        graph: &mut Graph,
        writer: &mut Writer,
        behind: &[(StageInput, i64)],
        mut state: StateChanges,
    ) -> Result<(), DiskError> {
        for (input, stage, topic) in self.inputs() {
            let offset = behind.iter().find(|(detached, _)| *detached == input).map(|(_, offset)| *offset);
            writer.set_offset(&stage.group, topic, offset.or(Some(writer.tail_offsets(topic).end)));
        }
        let groups: Vec<_> = self.computing().map(|stage| &stage.group).collect();
        graph.save(|index, key, value| {
            state.entries.push((groups[index].clone(), key.into(), value.map(Vec::from)))
        });
        self.store(writer, state)
    }

    /// Has the writer make a checkpoint with this as its document.
    pub(super) fn store(&self, writer: &mut Writer, state: StateChanges) -> Result<(), DiskError> {
        let mut sink_inputs = Vec::new();
        for (group, position) in self.positions.iter().filter(|(_, position)| position.id.kind == Kind::Sink)
        {
            // A deleted Sink may keep its position, but nothing waits for it.
            let is_planned = self.plan.all_stages().any(|stage| stage.group == *group);
            if is_planned || self.plan.conditions.iter().any(|stalled| stalled.id == position.id.to_string())
            {
                sink_inputs.extend(position.inputs.keys().map(|topic| (group.clone(), topic.to_string())));
            }
        }
        writer.set_sink_inputs(sink_inputs);
        writer.checkpoint(self, state)
    }
}

impl Position {
    fn new(stage: &Stage) -> Self {
        let start_time = stage.start_time.unwrap_or(Timestamp::MIN);
        Self {
            id: stage.id.clone(),
            identity: stage.identity,
            start_time,
            live_from: start_time,
            // A command for the past could still reach a device.
            discards_past: stage.start_from == StartFrom::Creation || stage.id.kind == Kind::Actuator,
            inputs: BTreeMap::new(),
            clock_leaps: Vec::new(),
        }
    }

    pub(super) fn discard_before(&self) -> Timestamp {
        if self.discards_past { self.live_from } else { Timestamp::MIN }
    }

    /// An input that it has not read starts early enough for the first result to be whole, or `from_earliest`.
    fn set_inputs(
        &mut self,
        stage: &Stage,
        from_earliest: bool,
        writer: &mut Writer,
    ) -> Result<(), DiskError> {
        self.id = stage.id.clone();
        for (topic, _) in self.inputs.extract_if(.., |topic, _| !stage.input_topics().contains(&topic)) {
            writer.set_offset(&stage.group, &topic, None);
        }
        for (number, input) in stage.inputs.iter().enumerate() {
            if !self.inputs.contains_key(&input.topic) {
                let start = stage.start_time.filter(|_| !from_earliest);
                let since = start.map_or(Timestamp::MIN, |start| start - stage.parameters.history(number));
                writer.set_offset(&stage.group, &input.topic, Some(writer.offset_at(&input.topic, since)?));
                self.inputs.insert(input.topic.clone(), since);
            }
        }
        Ok(())
    }
}
