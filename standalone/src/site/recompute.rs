//! Has stages do again, in memory, the work that a folder lacks.

use std::io;
use std::ops::{ControlFlow, Range};

use swale_crds::Stage;
use swale_events::Timestamp;
use swale_log::disk::{Contents, DiskError, Store};
use swale_runtime::Position;
use swale_stages::{Archive, Graph, Index, Interest, Output, Reader, Source, Visit};

/// Jobs that read more records than this are left to the site.
const MAX_READ: i64 = 2_000_000;

/// None if the stage has made no commit, or if the stored one is its predecessor's.
pub(super) fn position(store: &Store, stage: &Stage) -> Result<Option<Position>, DiskError> {
    let json = store.state_entry(&stage.group, Position::KEY)?;
    Ok(json.and_then(|json| Position::decode(&json).ok()).filter(|position| position.belongs_to(stage)))
}

/// The `stages` with their stored state.
pub(super) fn restore(store: &Store, stages: &[Stage]) -> Result<Graph, DiskError> {
    let mut state = Vec::new();
    for (index, stage) in stages.iter().enumerate() {
        store.read_state(&stage.group, &mut |key, value| {
            if key != Position::KEY {
                state.push((index, key.to_vec(), value.unwrap_or_default().to_vec()));
            }
        })?;
    }
    let mut graph = Graph::new(stages, |_| Interest::Everything);
    let entries = state.iter().map(|(index, key, value)| (*index, &key[..], &value[..]));
    graph.restore(entries).map_err(|cause| DiskError::Damaged(cause.to_string()))?;
    Ok(graph)
}

/// Steps the graph until it must wait, and adds what it writes to the topics.
pub(super) fn step_all(graph: &mut Graph, contents: &mut Contents) {
    let mut output = Output::default();
    while graph.step(&mut output) {
        for record in output.records() {
            contents.append(record.topic, record.received_at, record.event.json());
        }
        output.clear();
    }
}

/// As [`step_all`], for a graph of one `stage` that has been given all of its inputs' records. It runs the stage's jobs, and
/// says whether those were small enough for that.
pub(super) fn step_with_jobs(graph: &mut Graph, stage: &Stage, store: &mut Store) -> Result<bool, DiskError> {
    crate::replay::serve_jobs(graph.task_mut(0), stage);
    let (mut index, mut read) = (Index::default(), 0);
    loop {
        step_all(graph, &mut store.contents);
        let Some(job) = graph.task_mut(0).take_job() else { return Ok(true) };
        let waiting = Vec::from_iter((0..stage.inputs.len()).map(|input| graph.waiting(0, input) as i64));
        let mut archive = Stored { store, stage, waiting, read: &mut read };
        match job.run(&mut Reader::new(&mut archive, &mut index)) {
            Ok(recomputed) => graph.task_mut(0).finish_job(Some(recomputed)),
            Err(_) if read > MAX_READ => return Ok(false),
            Err(cause) => return Err(DiskError::Damaged(cause.to_string())),
        }
    }
}

struct Stored<'a> {
    store: &'a Store,
    stage: &'a Stage,
    /// How many of each input's last records the stage has yet to deal with.
    waiting: Vec<i64>,
    read: &'a mut i64,
}

impl Archive for Stored<'_> {
    fn extent(&mut self, source: Source) -> io::Result<Range<i64>> {
        let waiting = if let Source::Input(input) = source { self.waiting[input] } else { 0 };
        let end = self.store.contents.tail_offsets(source.topic(self.stage)).end - waiting;
        Ok(self.offset_at(source, Timestamp::MIN)?.unwrap_or(end).min(end)..end)
    }

    fn offset_at(&mut self, source: Source, time: Timestamp) -> io::Result<Option<i64>> {
        self.store.offset_at(source.topic(self.stage), time).map(Some).map_err(io::Error::other)
    }

    fn read(&mut self, source: Source, offsets: Range<i64>, visit: &mut Visit<'_>) -> io::Result<()> {
        let outcome = self.store.read(source.topic(self.stage), offsets.start, &mut |record| {
            *self.read += 1;
            if record.offset >= offsets.end || *self.read > MAX_READ {
                return ControlFlow::Break(());
            }
            visit(record.offset, record.timestamp, record.payload)
        });
        if *self.read > MAX_READ {
            Err(io::ErrorKind::QuotaExceeded.into())
        } else {
            outcome.map_err(io::Error::other)
        }
    }
}
