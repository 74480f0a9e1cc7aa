//! A task's connection to Kafka, from one fencing to the next.

use std::thread;
use std::time::{Duration, Instant};

use rdkafka::{Offset, TopicPartitionList};
use swale_crds::{Kind, Topic};
use swale_events::Timestamp;
use swale_log::kafka::Watermark;
use swale_stages::{ClockGuard, Graph, Interest, Record};

use super::context::TaskContext;
use super::inputs::Inputs;
use super::outputs::{OutputCheck, Survivors};
use super::position::{self, Position};
use super::restore::{Cleanup, Restored, restore};
use super::scanner::Scanners;
use super::transaction::Transactions;
use crate::commit_loop::Session;
use crate::error::Failure;

pub(crate) struct TaskSession<'a> {
    context: &'a TaskContext,
    transactions: Transactions<'a>,
    inputs: Inputs,
    /// A Sink's events have this in place of a topic, and don't go to Kafka.
    outlet: Option<Topic>,
    survivors: Survivors,
    losses: Vec<String>,
    has_reported_lost_state: bool,
    /// As last committed, as is `watermark`.
    position: Position,
    watermark: Timestamp,
}

impl<'a> TaskSession<'a> {
    /// Gives the restored graph too. It fences first: only then is the state topic sure to hold the last commit of
    /// whoever had the task.
    pub(crate) fn open(context: &'a TaskContext, mut guard: ClockGuard) -> Result<(Self, Graph), Failure> {
        let (began, stage) = (Instant::now(), &context.engine.stage);
        let scanners = Scanners::new(context)?;
        let mut transactions = Transactions::fence(context, &scanners)?;
        let Restored { mut task, mut position, has_lost_state, cleanups } = restore(context, &scanners)?;
        task.discard_before(position.discard_before.unwrap_or(Timestamp::MIN));
        let (receive_time, mut losses) = (task.receive_time(), Vec::new());
        let check = OutputCheck { context, scanners: &scanners, receive_time, has_lost_state };
        let survivors =
            position.written.as_mut().map(|written| check.run(written, &mut losses)).transpose()?;
        let inputs = Inputs::open(context, &scanners, &position, receive_time, &mut losses)?;
        drop(scanners);
        for Cleanup { partition, output, state } in cleanups {
            transactions.write_batch(partition, &output.records().collect::<Vec<_>>())?;
            state
                .iter()
                .try_for_each(|(key, value)| transactions.write_state(partition, key, value.as_deref()))?;
        }
        // A position without leaps can't tell which of the time since its start was passed over, so all may have been.
        let start = position.start_time.unwrap_or(Timestamp::EARLIEST_PLAUSIBLE);
        let until = receive_time.max(start);
        let all_the_time = || Vec::from_iter((start < until).then_some((start, until)));
        guard.restore(position.clock_leaps.clone().unwrap_or_else(all_the_time), until);
        tracing::info!(task = context.task, entries = task.state_entries(), took = ?began.elapsed(), "restored");

        let mut graph = Graph::of_tasks([(stage, task)], |_| Interest::Everything);
        *graph.clock_guard(0) = guard;
        let mut session = Self {
            context,
            transactions,
            inputs,
            outlet: stage.outlet(),
            survivors: survivors.unwrap_or_default(),
            losses,
            has_reported_lost_state: false,
            position,
            watermark: Timestamp::MIN,
        };
        if has_lost_state {
            session.report_lost_state(receive_time);
        }
        Ok((session, graph))
    }

    fn report_lost_state(&mut self, since: Timestamp) {
        if !std::mem::replace(&mut self.has_reported_lost_state, true) {
            self.losses.push(format!(
                "{}, partition {}: Kafka has lost the records at its end, as after a power cut. The state since \
                 {since} is computed again from the input",
                self.context.engine.stage.state_topic, self.context.task,
            ));
        }
    }

    fn save_state(&mut self, graph: &mut Graph) -> Result<(), Failure> {
        let mut saved = Ok(());
        graph.save_tasks(|_, key, value| {
            if saved.is_ok() {
                saved = self.transactions.write_state(self.context.task, key, value);
            }
        });
        saved?;
        self.inputs.save(graph, &mut self.position);
        self.position.discard_before = self.position.discard_before.map(|_| graph.task(0).discards_before());
        if self.context.engine.stage.id.kind == Kind::Ingestion {
            self.position.clock_leaps = Some(graph.clock_guard(0).leaps().to_vec());
        }
        // The position goes last, which is how a restore knows that a commit is whole.
        self.transactions.write_state(self.context.task, position::KEY, Some(&self.position.encode()))
    }
}

impl Session for TaskSession<'_> {
    const COMMIT_INTERVAL: Duration = Duration::from_millis(100);
    const LOGGED_REFUSALS: usize = 1;

    fn read(&mut self, graph: &mut Graph) -> Result<u64, Failure> {
        self.inputs.read(graph)
    }

    fn advance_watermarks(&mut self, graph: &mut Graph) -> Result<(), Failure> {
        self.inputs.advance_watermarks(&self.context.engine.watermarks, graph)
    }

    fn upstream_watermark(&self, input: usize) -> Option<Timestamp> {
        self.inputs.upstream_watermark(&self.context.engine.watermarks, input)
    }

    fn lag(&self) -> i64 {
        self.inputs.lag(&self.context.engine.watermarks)
    }

    fn take_losses(&mut self) -> Vec<String> {
        std::mem::take(&mut self.losses)
    }

    fn write(&mut self, graph: &Graph, mut records: Vec<Record<'_>>) -> Result<(), Failure> {
        records.retain(|record| Some(record.topic) != self.outlet.as_ref());
        let (written, all) = (self.position.written.get_or_insert_default(), records.len());
        records.retain(|record| {
            let survivor = self.survivors.take(record);
            written.extend(survivor.map(|survivor| (record.topic.to_string(), survivor)));
            survivor.is_none()
        });
        if records.len() < all {
            self.report_lost_state(self.watermark);
        }
        self.survivors.expire(graph.watermark());
        self.transactions.write_batch(self.context.task, &records)
    }

    fn has_uncommitted(&self, graph: &Graph) -> bool {
        let has_moved = |(topic, partition, offset)| self.position.offset(topic, partition) != Some(offset);
        self.transactions.is_open()
            || graph.watermark() > self.watermark
            || self.inputs.offsets(graph).any(has_moved)
    }

    fn commit(&mut self, graph: &mut Graph) -> Result<Duration, Failure> {
        // The next restore looks for survivors after `written`, so a new record must not move it past those still to come.
        if self.survivors.is_empty() {
            self.position.written.get_or_insert_default().extend(self.transactions.take_written()?);
        }
        self.save_state(graph)?;
        self.watermark = graph.watermark();
        let (metadata, mut offsets) = (Watermark::write(self.watermark), TopicPartitionList::new());
        for (topic, partition, offset) in self.inputs.offsets(graph) {
            let mut entry = offsets.add_partition(topic, partition);
            entry.set_offset(Offset::Offset(offset))?;
            entry.set_metadata(&metadata);
        }
        self.transactions.commit(offsets, self.inputs.group()?)
    }

    /// A record that arrives wakes the thread.
    fn wait(&self, timeout: Duration) -> bool {
        thread::park_timeout(timeout);
        true
    }
}
