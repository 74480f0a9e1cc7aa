//! The Sinks of a replay. They deliver on the replay's own thread, so a slow store slows the replay, and nothing is dropped.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{io, slice, thread};

use swale_crds::{ResourceSummary, Stage, Topic};
use swale_events::Timestamp;
use swale_runtime::{SinkOptions, SinkWriter};
use swale_stages::{Event, Graph, Interest, Output, Record, Sink, StageCounts};

use crate::replay::Emit;

/// Why a Sink that has no `--sinks` is idle.
pub const IDLE_SINK: &str = "it writes nothing without --sinks";
/// A replay ends after so long an outage, since nobody would wait for it.
const MAX_OUTAGE: Duration = Duration::from_secs(30);
/// How often a Sink that waits for its store looks at the time.
const STORE_WAIT: Duration = Duration::from_millis(20);

/// A Sink that has no `--sinks`, as the console shows it.
pub fn idle_sink(stage: &Stage) -> ResourceSummary {
    let mut summary = ResourceSummary::of(stage);
    summary.set_not_ready("Suspended", IDLE_SINK);
    summary
}

#[derive(Default)]
pub struct Sinks {
    sinks: Vec<SinkTask>,
    /// The records that the Sinks have yet to be offered. One Sink may read another's dead letters.
    unread: VecDeque<(Topic, Timestamp, Rc<Event>)>,
}

struct SinkTask {
    id: String,
    graph: Graph,
    writer: SinkWriter,
    output: Output,
    /// Whether its store takes events one at a time, so that nothing is gained by waiting for more.
    delivers_at_once: bool,
    /// The latest receive time of its input.
    latest: Timestamp,
    outage_began: Option<Instant>,
}

impl Sinks {
    /// Opens each Sink's store, so that a fault shows before the first result.
    pub fn open(stages: &[Stage], options: &SinkOptions) -> Self {
        let mut sinks = Vec::from_iter(stages.iter().filter_map(|stage| SinkTask::new(stage, options)));
        sinks.iter_mut().for_each(SinkTask::deliver);
        Self { sinks, unread: VecDeque::new() }
    }

    pub fn read(&self, topic: &Topic) -> bool {
        self.sinks.iter().any(|sink| sink.reads(topic))
    }

    /// Returns once every Sink has room for another record. `emit` gets their dead letters.
    pub fn push(&mut self, record: Record<'_>, emit: &mut Emit<'_>) -> io::Result<()> {
        self.unread.push_back((record.topic.clone(), record.received_at, record.event.clone()));
        self.deliver_while(Sink::is_full, emit)
    }

    /// Ends their input, and waits until they have delivered all of it.
    pub fn finish(mut self, emit: &mut Emit<'_>) -> io::Result<Vec<StageCounts>> {
        for sink in &mut self.sinks {
            sink.graph.end_at(sink.latest);
            sink.settle();
        }
        while self.sinks.iter_mut().any(SinkTask::is_unfinished) || !self.unread.is_empty() {
            self.deliver_while(|_| true, emit)?;
        }
        Ok(self.sinks.iter().flat_map(|sink| sink.graph.counts()).cloned().collect())
    }

    /// Offers the unread records, and waits for each unfinished Sink for as long as it `must_deliver`.
    fn deliver_while(&mut self, must_deliver: fn(&Sink) -> bool, emit: &mut Emit<'_>) -> io::Result<()> {
        loop {
            let (mut is_held_up, mut has_tried) = (false, false);
            for task in &mut self.sinks {
                let is_pressing = task.is_unfinished() && task.sink().is_some_and(|sink| must_deliver(sink));
                if (is_pressing || task.delivers_at_once) && task.is_due() {
                    task.deliver();
                    has_tried = true;
                }
                is_held_up |= is_pressing;
                task.check_outage()?;
                // The records on its outlet are those that it has delivered.
                for record in task.output.records().filter(|record| record.topic.as_str() != task.id) {
                    emit(record)?;
                    self.unread.push_back((record.topic.clone(), record.received_at, record.event.clone()));
                }
                task.output.clear();
            }
            if is_held_up {
                if !has_tried {
                    thread::sleep(STORE_WAIT);
                }
                continue;
            }
            let Some((topic, received_at, event)) = self.unread.pop_front() else { return Ok(()) };
            for task in self.sinks.iter_mut().filter(|task| task.reads(&topic)) {
                task.latest = task.latest.max(received_at);
                task.graph.push_to_topic(&topic, received_at, &event);
                task.settle();
            }
        }
    }
}

impl SinkTask {
    /// None unless the stage is a Sink.
    fn new(stage: &Stage, options: &SinkOptions) -> Option<Self> {
        let writer = SinkWriter::new(stage, 0, &options.clone().into_opener())?;
        let mut graph = Graph::new(slice::from_ref(stage), |_| Interest::Everything);
        graph.task_mut(0).set_recording();
        graph.task_mut(0).as_sink()?.attach_store();
        Some(Self {
            id: stage.id.to_string(),
            graph,
            writer,
            output: Output::default(),
            delivers_at_once: stage.parameters.sink()?.destination.takes_one_at_a_time(),
            latest: Timestamp::MIN,
            outage_began: None,
        })
    }

    fn sink(&mut self) -> Option<&mut Sink> {
        self.graph.task_mut(0).as_sink()
    }

    fn reads(&self, topic: &Topic) -> bool {
        self.graph.inputs().iter().any(|input| input.topic == *topic)
    }

    fn settle(&mut self) {
        while self.graph.step(&mut self.output) {}
    }

    fn is_unfinished(&mut self) -> bool {
        self.graph.task_mut(0).as_sink().is_some_and(|sink| self.writer.is_unfinished(sink))
    }

    fn is_due(&mut self) -> bool {
        self.graph.task_mut(0).as_sink().is_some_and(|sink| self.writer.is_due(sink, Timestamp::now()))
    }

    fn deliver(&mut self) {
        let _entered = tracing::error_span!("", "{}", self.id).entered();
        self.graph.with_sink(&mut self.output, |sink, output| {
            for cause in self.writer.deliver(sink, &Timestamp::now, output) {
                tracing::warn!("can't write to the store: {cause}; trying again");
            }
            // A replay keeps no dead letters, so standard error may be their only record.
            for (reason, cause) in sink.take_rejections() {
                tracing::warn!("{reason}: {}", cause.replace(char::is_control, " "));
            }
            self.outage_began = sink.trouble().map(|_| self.outage_began.unwrap_or_else(Instant::now));
        });
    }

    /// Fails if the outage has lasted too long, and one more try doesn't end it.
    fn check_outage(&mut self) -> io::Result<()> {
        if self.outage_began.is_none_or(|began| began.elapsed() < MAX_OUTAGE) {
            return Ok(());
        }
        self.deliver();
        let Some(sink) = self.graph.task_mut(0).as_sink() else { return Ok(()) };
        let Some(cause) = sink.trouble() else { return Ok(()) };
        Err(io::Error::other(format!("{}: {cause}; {} events are undelivered", self.id, sink.waiting())))
    }
}
