//! Feeds the inputs that are behind from the log, while the rest of the graph goes on with live readings.

use swale_crds::{ResourceId, Topic};
use swale_log::disk::{Batch, DiskError, Store};
use swale_stages::{Event, Graph, StageInput};

use super::site::Site;

const RECORDS_AT_ONCE: usize = 256;

pub(super) struct Backfill {
    cursors: Vec<Cursor>,
    pub(super) losses: Vec<String>,
}

struct Cursor {
    id: ResourceId,
    input: StageInput,
    topic: Topic,
    offset: i64,
    batch: Batch,
}

impl Backfill {
    /// Detaches each input that has not had all of its topic.
    pub(super) fn start(site: &Site, store: &Store, graph: &mut Graph) -> Self {
        let behind = site.inputs().filter_map(|(input, stage, topic)| {
            let offset =
                store.offset(&stage.group, topic).filter(|offset| *offset < store.tail_offsets(topic).end)?;
            graph.set_detached(input, true);
            Some(Cursor {
                id: stage.id.clone(),
                input,
                topic: topic.clone(),
                offset,
                batch: Batch::default(),
            })
        });
        Self { cursors: behind.collect(), losses: Vec::new() }
    }

    pub(super) fn is_done(&self) -> bool {
        self.cursors.is_empty()
    }

    pub(super) fn offsets(&self) -> Vec<(StageInput, i64)> {
        self.cursors.iter().map(|cursor| (cursor.input, cursor.offset)).collect()
    }

    /// Pushes some records on the input that is furthest behind in time, so that none waits long for another's.
    pub(super) fn feed(&mut self, store: &Store, graph: &mut Graph) -> Result<u64, DiskError> {
        for cursor in &mut self.cursors {
            cursor.fill(store, &mut self.losses)?;
        }
        let hungry = self.cursors.iter_mut().filter(|cursor| !graph.has_queued(cursor.input));
        let timed = hungry.filter_map(|cursor| Some((cursor.batch.get(cursor.offset)?.0, cursor)));
        Ok(timed.min_by_key(|(time, _)| *time).map_or(0, |(_, cursor)| cursor.push(graph)))
    }

    /// Gives the inputs that have only a tail left that too, and attaches them. The store must have all the graph's output.
    pub(super) fn attach(&mut self, store: &Store, graph: &mut Graph) -> Result<(), DiskError> {
        for mut cursor in
            self.cursors.extract_if(.., |cursor| cursor.offset >= store.tail_offsets(&cursor.topic).start)
        {
            while cursor.fill(store, &mut self.losses)? {
                cursor.push(graph);
            }
            graph.set_detached(cursor.input, false);
        }
        Ok(())
    }
}

impl Cursor {
    /// Says whether there is a next record.
    fn fill(&mut self, store: &Store, losses: &mut Vec<String>) -> Result<bool, DiskError> {
        while self.batch.get(self.offset).is_none() && self.offset < store.tail_offsets(&self.topic).end {
            self.batch = store.read(&self.topic, self.offset)?;
            losses.extend(
                self.batch
                    .skip_deleted(&self.topic, &mut self.offset)
                    .map(|loss| format!("for {}, {loss}", self.id)),
            );
        }
        Ok(self.batch.get(self.offset).is_some())
    }

    fn push(&mut self, graph: &mut Graph) -> u64 {
        let records = self.batch.records_from(self.offset).take(RECORDS_AT_ONCE);
        let count =
            records.map(|(time, json)| graph.push_to_stage(self.input, time, Event::from_json(json))).count();
        self.offset += count as i64;
        count as u64
    }
}
