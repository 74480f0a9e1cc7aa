//! A graph that is fed from a recording, with no log and no wall clock.

use std::io;

use swale_crds::{Kind, Stage, Topic};
use swale_events::{Tally, Telemetry, Timestamp, topics};
use swale_stages::{Event, Graph, Interest, Output, Record, StageCounts};

/// Takes each record that is of interest.
pub type Emit<'a> = dyn FnMut(Record<'_>) -> io::Result<()> + 'a;

/// So many events go into the graph at once.
const BATCH_EVENTS: usize = 64;

pub struct Replay {
    pub(crate) graph: Graph,
    /// The latest receive time of any telemetry.
    latest: Timestamp,
    output: Output,
    /// If there is one, it gets the readings that are discarded.
    pub tally: Option<Tally>,
}

impl Replay {
    pub fn new(stages: &[Stage], interest: impl Fn(&Topic) -> Interest) -> Self {
        let is_needed = |stage: &&Stage| {
            stage.id.kind != Kind::Sink
                || stage.outlet().is_some_and(|outlet| interest(&outlet) > Interest::None)
        };
        let stages: Vec<_> = stages.iter().filter(is_needed).cloned().collect();
        Self {
            graph: Graph::new(&stages, interest),
            latest: Timestamp::MIN,
            output: Output::default(),
            tally: None,
        }
    }

    /// Takes events through every stage.
    pub fn feed(
        &mut self,
        events: impl IntoIterator<Item = io::Result<Telemetry>>,
        emit: &mut Emit<'_>,
    ) -> io::Result<()> {
        self.graph.close_inputs_except(topics::TELEMETRY);
        for (count, event) in (1..).zip(events) {
            let event = event?;
            let time = event.received_at.unwrap_or_default();
            self.latest = self.latest.max(time);
            self.graph.push_to_topic(topics::TELEMETRY, time, &Event::from_telemetry(event));
            if count % BATCH_EVENTS == 0 {
                self.settle(emit)?;
            }
        }
        self.settle(emit)
    }

    /// Ends the recording at the last event fed, and closes the windows that are still open.
    pub fn finish(mut self, emit: &mut Emit<'_>) -> io::Result<Vec<StageCounts>> {
        self.graph.end_at(self.latest);
        self.settle(emit)?;
        let with_parts = |(stage, counts): (usize, &StageCounts)| StageCounts {
            parted_nodes: self.graph.task(stage).parted_nodes(),
            ..counts.clone()
        };
        Ok(self.graph.counts().enumerate().map(with_parts).collect())
    }

    fn settle(&mut self, emit: &mut Emit<'_>) -> io::Result<()> {
        while self.graph.step(&mut self.output) {
            if self.output.is_blank() {
                continue;
            }
            let discarded = self.output.take_discarded();
            match &mut self.tally {
                Some(tally) => discarded.for_each(|rejection| tally.add(rejection)),
                None => drop(discarded),
            }
            self.output.records().try_for_each(&mut *emit)?;
            self.output.clear();
        }
        Ok(())
    }
}
