//! A Sink's connection to the folder: it reads what is committed, and stores its offsets with its state and its own events.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use swale_crds::Stage;
use swale_crds::sink::Destination;
use swale_events::Timestamp;
use swale_log::disk::{DiskLog, Reader};
use swale_stages::{Event, Graph, Interest, Pasts, Record};

use super::session::GATEWAY_MARGIN_MILLIS;
use crate::commit_loop::{CommitLoop, Session};
use crate::control::TaskControl;
use crate::error::{Error, Failure};
use crate::metrics::{Lag, Metrics};
use crate::sink_options::SinkOptions;
use crate::sink_writer::SinkWriter;

const IDLE_INTERVAL: Duration = Duration::from_secs(5);
/// For a Sink that may have timers.
const NOTIFYING_INTERVAL: Duration = Duration::from_millis(500);
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub(super) struct SinkSession<'a> {
    stage: &'a Stage,
    log: &'a DiskLog,
    pasts: &'a RwLock<Pasts>,
    control: &'a TaskControl,
    reader: Reader,
    /// Whether its events are messages, which a person may get, and which a repeat doesn't overwrite.
    notifies: bool,
    /// Its dead letters and health alerts.
    records: Vec<swale_log::Record>,
    has_read: bool,
    has_delivered: bool,
}

impl<'a> SinkSession<'a> {
    /// Whether somebody would notice if its last events were sent again after a crash.
    fn repeats_matter(&self) -> bool {
        let destination = self.stage.parameters.sink().map(|sink| &sink.destination);
        self.notifies && !matches!(destination, Some(Destination::Heartbeat { .. }))
    }

    /// Works until it is told to stop.
    pub(super) fn run(
        stage: &'a Stage,
        discard_before: Timestamp,
        log: &'a DiskLog,
        options: &SinkOptions,
        pasts: &'a RwLock<Pasts>,
        control: &'a TaskControl,
        metrics: &Arc<Metrics>,
    ) {
        let notifies = stage.parameters.sink().is_some_and(|sink| sink.destination.notifies());
        while !control.stop.is_cancelled() {
            let (mut graph, mut reader) =
                (Graph::new(std::slice::from_ref(stage), |_| Interest::Everything), Reader::new(log));
            graph.task_mut(0).discard_before(discard_before);
            stage.inputs.iter().for_each(|input| {
                reader.seek(&input.topic, log.offset(&stage.group, &input.topic).unwrap_or(0))
            });
            let mut session = Self {
                stage,
                log,
                pasts,
                control,
                reader,
                notifies,
                records: Vec::new(),
                has_read: true,
                has_delivered: false,
            };
            let ended = log.state(&stage.group).map_err(Failure::from).and_then(|state| {
                graph
                    .restore(state.iter().map(|(key, value)| (0, &key[..], &value[..])))
                    .map_err(Error::Restore)?;
                session.tell_pasts(&mut graph, false);
                let writer = SinkWriter::new(stage, 0, options);
                CommitLoop::new(&mut [graph], [metrics.clone()], &mut session, control, writer).run()
            });
            if let Some(failure) = ended.err().filter(|_| !control.stop.is_cancelled()) {
                tracing::warn!("{failure}; trying again");
                *control.failure.lock() = Some(failure.to_string());
                control.sleep(RETRY_AFTER);
            }
        }
    }

    /// A past is finished for the Sink only once that has read all of it.
    fn tell_pasts(&self, graph: &mut Graph, has_read_all: bool) {
        let Pasts { ends, is_unfinished } = self.pasts.read().clone();
        let is_unfinished = is_unfinished || !has_read_all || self.reader.lag() > 0;
        graph
            .task_mut(0)
            .as_sink()
            .into_iter()
            .for_each(|sink| sink.set_pasts(&Pasts { ends: ends.clone(), is_unfinished }));
    }
}

impl Session for SinkSession<'_> {
    const LOGGED_REFUSALS: usize = 1;

    /// One record at a time, which the next step takes. So the reader's offsets are always the graph's.
    fn read(&mut self, _: usize, graph: &mut Graph) -> Result<u64, Failure> {
        let Some((topic, time, json)) = self.reader.next_record()? else { return Ok(0) };
        graph.push_to_topic(topic, time, &Event::from_json(json));
        if self.notifies && self.pasts.read().ends.values().any(|end| time < *end) {
            self.tell_pasts(graph, false);
        }
        self.has_read = true;
        Ok(1)
    }

    fn advance_watermarks(&mut self, _: usize, graph: &mut Graph) -> Result<(), Failure> {
        let time = Timestamp::now() - GATEWAY_MARGIN_MILLIS;
        if self.reader.lag() == 0 {
            self.tell_pasts(graph, true);
            (0..graph.inputs().len()).for_each(|input| graph.advance_watermark(input, time));
        }
        Ok(())
    }

    fn lag(&self, _: usize) -> Lag {
        Lag { records: self.reader.lag(), time: None }
    }

    fn take_losses(&mut self, _: usize) -> Vec<String> {
        self.reader.take_losses()
    }

    fn write(&mut self, _: usize, _: &Graph, records: Vec<Record<'_>>) -> Result<(), Failure> {
        let topics = self.stage.output_topics();
        for record in records {
            match topics.contains(&record.topic) {
                true => self.records.push(swale_log::Record {
                    topic: record.topic.as_str().into(),
                    key: record.key.unwrap_or_default().into(),
                    received_at: record.received_at,
                    payload: record.event.json().into(),
                }),
                false => self.has_delivered = true,
            }
        }
        Ok(())
    }

    fn has_uncommitted(&self, _: &[Graph]) -> bool {
        self.has_read
    }

    fn commit(&mut self, graphs: &mut [Graph]) -> Result<Duration, Failure> {
        let mut state = Vec::new();
        graphs[0].save_tasks(|_, key, value| {
            state.push((self.stage.group.clone(), key.into(), value.map(Vec::from)))
        });
        let offsets: BTreeMap<_, _> =
            self.reader.offsets().map(|(topic, offset)| (topic.into(), offset)).collect();
        let is_urgent = self.has_delivered && self.repeats_matter();
        // Going back to the stored offsets would deliver the batch again.
        while self
            .log
            .commit_offsets(
                &self.stage.group,
                offsets.clone(),
                state.clone(),
                self.records.clone(),
                is_urgent,
            )
            .is_err()
        {
            self.control.sleep(RETRY_AFTER);
            self.control.check_cancelled()?;
        }
        *self.control.failure.lock() = None;
        (self.records, self.has_read, self.has_delivered) = (Vec::new(), false, false);
        Ok(Duration::ZERO)
    }

    fn wait(&self, _: Duration) -> bool {
        self.reader.wait(if self.notifies { NOTIFYING_INTERVAL } else { IDLE_INTERVAL }, || {
            self.control.stop.is_cancelled()
        });
        true
    }
}
