//! A graph that is fed from a recording, with no log and no wall clock.

mod archive;
mod changes;
mod kept;

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use swale_crds::{Kind, Stage, Topic};
use swale_events::{Tally, Telemetry, Timestamp, topics};
use swale_stages::{Event, Graph, Index, Interest, Output, Reader, Record, Source, StageCounts, Task};

use self::archive::Topics;
pub use self::changes::{change_of_row, row_of_change};
pub use self::kept::KeptTopics;
use crate::Recording;

/// Takes each record that is of interest.
pub type Emit<'a> = dyn FnMut(Record<'_>) -> io::Result<()> + 'a;

/// So many events go into the graph at once.
const BATCH_EVENTS: usize = 64;
/// So many events pass between two reports of progress.
const EVENTS_A_STEP: usize = 4_096;

pub struct Replay {
    stages: Vec<Stage>,
    interests: BTreeMap<Topic, Interest>,
    graph: Graph,
    /// The latest receive time of any telemetry.
    latest: Timestamp,
    output: Output,
    late: Late,
    /// How many records it has handed out, and how many of its first it keeps back, since another replay has done that.
    emitted: u64,
    skipped: u64,
    /// What [`restart`](Self::restart) has saved, by stage and key.
    saved: BTreeMap<(usize, Vec<u8>), Vec<u8>>,
    /// If there is one, it gets the readings that are discarded.
    pub tally: Option<Tally>,
}

/// What a replay does about late values.
enum Late {
    Ignores,
    /// It stops at the first job, and then says so.
    Stops {
        has_stopped: bool,
    },
    /// It keeps the topics that jobs read, and an index for each stage.
    Settles(Topics, BTreeMap<usize, Index>),
}

impl Replay {
    /// Gives first results and their corrections.
    pub fn new(stages: &[Stage], interest: impl Fn(&Topic) -> Interest) -> io::Result<Self> {
        let settling =
            stages.iter().filter(|stage| serve_jobs(&mut Task::new(stage, stage.inputs.len()), stage));
        let topics =
            settling.flat_map(|stage| stage.input_topics().into_iter().chain([Source::Output.topic(stage)]));
        let archive = Topics::new(BTreeSet::from_iter(topics.cloned()))?;
        Ok(Self::with(stages, interest, Late::Settles(archive, BTreeMap::new())))
    }

    pub fn of_first_results(stages: &[Stage], interest: impl Fn(&Topic) -> Interest) -> Self {
        Self::with(stages, interest, Late::Ignores)
    }

    /// Gives what [`new`](Self::new) does, to the end of the `recording`. Keeping topics takes longer than all else, so it first tries
    /// without. At the first late value it starts again, and hands out nothing twice. `progress` gets numbers of events fed.
    pub fn run(
        stages: &[Stage],
        interest: impl Fn(&Topic) -> Interest,
        (recording, tally): (&Recording, Option<&mut Tally>),
        mut progress: impl FnMut(usize),
        emit: &mut Emit<'_>,
    ) -> io::Result<Vec<StageCounts>> {
        let mut replay = Self::with(stages, &interest, Late::Stops { has_stopped: false });
        let mut steps_reported = 0;
        loop {
            replay.tally = tally.is_some().then(Tally::default);
            let mut events = recording.events().map(|event| event.map_err(io::Error::other));
            for step in 0..recording.events.div_ceil(EVENTS_A_STEP) {
                replay.feed(events.by_ref().take(EVENTS_A_STEP), emit)?;
                if replay.has_stopped() {
                    break;
                } else if step == steps_reported {
                    steps_reported += 1;
                    progress(EVENTS_A_STEP);
                }
            }
            let counts = replay.finish(emit)?;
            if !replay.has_stopped() {
                tally.into_iter().zip(replay.tally).for_each(|(wanted, kept)| *wanted = kept);
                return Ok(counts);
            }
            replay = Self { skipped: replay.emitted, ..Self::new(stages, &interest)? };
        }
    }

    fn with(stages: &[Stage], interest: impl Fn(&Topic) -> Interest, late: Late) -> Self {
        let is_needed = |stage: &&Stage| {
            stage.id.kind != Kind::Sink
                || stage.outlet().is_some_and(|outlet| interest(&outlet) > Interest::None)
        };
        let stages: Vec<_> = stages.iter().filter(is_needed).cloned().collect();
        let topics =
            stages.iter().flat_map(|stage| stage.output_topics().into_iter().cloned().chain(stage.outlet()));
        let interests = topics.map(|topic| (topic.clone(), interest(&topic))).collect();
        Self {
            graph: graph_of(&stages, &interests, &late),
            stages,
            interests,
            latest: Timestamp::MIN,
            output: Output::default(),
            late,
            emitted: 0,
            skipped: 0,
            saved: BTreeMap::new(),
            tally: None,
        }
    }

    fn has_stopped(&self) -> bool {
        matches!(self.late, Late::Stops { has_stopped: true })
    }

    /// Takes events through every stage.
    pub fn feed(
        &mut self,
        events: impl IntoIterator<Item = io::Result<Telemetry>>,
        emit: &mut Emit<'_>,
    ) -> io::Result<()> {
        self.graph.close_inputs_except(&[topics::TELEMETRY, topics::SCHEDULE_CHANGES]);
        for (count, event) in (1..).zip(events) {
            let event = event?;
            let time = event.received_at.unwrap_or_default();
            // A Schedule starts at the first time that it is told.
            let is_first = self.latest == Timestamp::MIN;
            self.latest = self.latest.max(time);
            match change_of_row(&event) {
                Some(change) => {
                    let change = Event::from_json(serde_json::to_vec(&change)?);
                    self.graph.push_to_topic(topics::SCHEDULE_CHANGES, time, &change);
                }
                None => self.graph.push_to_topic(topics::TELEMETRY, time, &Event::from_telemetry(event)),
            }
            if is_first || count % BATCH_EVENTS == 0 {
                self.step_all(emit)?;
            }
        }
        self.step_all(emit)
    }

    /// Saves every stage, and goes on with new ones that are restored from that.
    pub fn restart(&mut self) -> io::Result<()> {
        self.graph.save(|stage, key, value| match value {
            Some(value) => drop(self.saved.insert((stage, key.to_vec()), value.to_vec())),
            None => drop(self.saved.remove(&(stage, key.to_vec()))),
        });
        self.graph = graph_of(&self.stages, &self.interests, &self.late);
        let entries = self.saved.iter().map(|((stage, key), value)| (*stage, &key[..], &value[..]));
        self.graph.restore(entries).map_err(io::Error::other)
    }

    /// Ends the recording at the last event fed, and closes the windows that are still open.
    pub fn finish(&mut self, emit: &mut Emit<'_>) -> io::Result<Vec<StageCounts>> {
        self.graph.end_at(self.latest);
        self.step_all(emit)?;
        let with_parts = |(stage, counts): (usize, &StageCounts)| StageCounts {
            parted_nodes: self.graph.task(stage).parted_nodes(),
            ..counts.clone()
        };
        Ok(self.graph.counts().enumerate().map(with_parts).collect())
    }

    fn step_all(&mut self, emit: &mut Emit<'_>) -> io::Result<()> {
        self.graph.advance_topic(topics::SCHEDULE_CHANGES, self.latest);
        while !self.has_stopped() && self.graph.step(&mut self.output) {
            if self.output.is_blank() {
                continue;
            }
            let discarded = self.output.take_discarded();
            match &mut self.tally {
                Some(tally) => discarded.for_each(|rejection| tally.add(rejection)),
                None => drop(discarded),
            }
            for record in self.output.records() {
                if let Late::Settles(archive, _) = &mut self.late {
                    archive.append(record)?;
                    if self.interests.get(record.topic) == Some(&Interest::None) {
                        continue;
                    }
                }
                self.emitted += 1;
                if self.emitted > self.skipped {
                    emit(record)?;
                }
            }
            if self.output.wants_job() {
                self.run_jobs()?;
            }
            self.output.clear();
        }
        Ok(())
    }

    fn run_jobs(&mut self) -> io::Result<()> {
        let Late::Settles(topics, indexes) = &mut self.late else {
            self.late = Late::Stops { has_stopped: true };
            return Ok(());
        };
        for (nth, stage) in self.stages.iter().enumerate() {
            let task = self.graph.task_mut(nth);
            if let Some(job) = task.take_job() {
                let mut archive = topics.of(stage, job.receive_time())?;
                task.finish_job(Some(
                    job.run(&mut Reader::new(&mut archive, indexes.entry(nth).or_default()))?,
                ));
            }
        }
        Ok(())
    }
}

/// Only an edit corrects readings, and a replay has none. So it need not keep the topics that those jobs read.
pub(crate) fn serve_jobs(task: &mut Task, stage: &Stage) -> bool {
    !matches!(stage.id.kind, Kind::Ingestion | Kind::SensorCheck) && task.serve_jobs(stage)
}

fn graph_of(stages: &[Stage], interests: &BTreeMap<Topic, Interest>, late: &Late) -> Graph {
    let mut graph = Graph::new(stages, |topic| {
        let is_kept = matches!(late, Late::Settles(archive, _) if archive.keeps(topic));
        let least = if is_kept { Interest::Summaries } else { Interest::None };
        interests.get(topic).map_or(least, |interest| least.max(*interest))
    });
    for (nth, stage) in stages.iter().enumerate().filter(|_| !matches!(late, Late::Ignores)) {
        serve_jobs(graph.task_mut(nth), stage);
    }
    graph
}
