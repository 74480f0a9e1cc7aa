//! A task's life from one fencing to the next.

use std::thread;
use std::time::Instant;

use rdkafka::{Offset, TopicPartitionList};
use swale_bus::Promise;
use swale_events::Timestamp;
use swale_stages::{Output, Task};

use crate::courier::{Courier, Undelivered};
use crate::error::Failure;
use crate::lanes::{self, Lanes};
use crate::metrics::Tally;
use crate::pace::Pace;
use crate::position::{self, Position};
use crate::restore::{Restored, restore};
use crate::transaction::Transactions;
use crate::worker::Post;

/// The most steps between two looks at the time.
const STEPS_A_ROUND: usize = 1_024;
/// So much output goes to Kafka at once, within the producer's `batch.size`.
const BATCH_BYTES: usize = 192 << 10;
/// A task that is so many offsets behind is not live, so a commit can wait.
const BACKLOG: i64 = 20_000;

pub(crate) struct Shift<'a> {
    post: &'a Post,
    transactions: Transactions<'a>,
    lanes: Lanes,
    task: Task,
    output: Output,
    courier: Option<Courier>,
    /// As last committed, with the receive time then.
    position: Position,
    promised: Timestamp,
    tally: Tally,
    pace: Pace,
}

impl<'a> Shift<'a> {
    /// Fences first: only then is the state topic sure to hold the last word of whoever had the task.
    pub(crate) fn begin(post: &'a Post) -> Result<Self, Failure> {
        let began = Instant::now();
        let consumer = lanes::consumer(post)?;
        let mut transactions = Transactions::fence(post, &consumer)?;
        let Restored { mut task, position, obsolete } = restore(post, &consumer, lanes::sources(post).len())?;
        let mut output = Output::default();
        let lanes = Lanes::open(post, consumer, &position, &mut task, &mut output)?;
        obsolete.iter().try_for_each(|key| transactions.write_state(key, None))?;
        tracing::info!(task = post.task, entries = task.state_entries(), took = ?began.elapsed(), "restored");
        Ok(Self {
            post,
            transactions,
            lanes,
            task,
            output,
            courier: Courier::new(&post.engine.stage, post.task, &post.engine.access),
            position,
            promised: Timestamp::MIN,
            tally: Tally::default(),
            pace: Pace::new(),
        })
    }

    /// Works until the worker is told to stop.
    pub(crate) fn work(mut self) -> Result<(), Failure> {
        let engine = &self.post.engine;
        // At once, so that the starting point is on record and the pod is ready only if it can write.
        self.commit()?;
        while self.post.carry_on().is_ok() {
            let busy = self.round()?;
            self.lanes.catch_up(&engine.board, &mut self.task)?;
            let busy = busy || self.round()?;
            let is_behind = || self.lanes.lag(&engine.board) > BACKLOG;
            if self.is_full() || self.pace.is_due(is_behind) && self.has_news() {
                self.commit()?;
            } else if !busy {
                engine.metrics.observe(self.post.task, &mut self.task, self.lanes.lag(&engine.board));
                thread::park_timeout(self.pace.rest());
            }
        }
        if self.has_news() { self.commit() } else { Ok(()) }
    }

    /// Takes some steps, and says whether there is more to do right away.
    fn round(&mut self) -> Result<bool, Failure> {
        for _ in 0..STEPS_A_ROUND {
            if self.is_full() {
                break;
            }
            let offered = self.lanes.feed(&mut self.task, &mut self.output)?;
            self.tally.read += offered;
            let stepped = self.task.step(&mut self.output);
            if self.output.bytes() >= BATCH_BYTES || self.courier.is_some() {
                self.write_output()?;
            }
            if offered == 0 && !stepped {
                return Ok(false);
            }
            self.pace.count_step();
        }
        Ok(true)
    }

    fn write_output(&mut self) -> Result<(), Failure> {
        let outlet = self.courier.as_ref().map(|courier| &courier.outlet);
        self.transactions.write_batch(self.output.events().filter(|event| Some(event.topic) != outlet))?;
        if let Some(courier) = &mut self.courier {
            courier.take(&self.output);
        }
        self.tally.add(&self.output);
        self.output.clear();
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.pace.is_spent() || self.courier.as_ref().is_some_and(Courier::is_full)
    }

    /// As a rule no transaction is open yet, so an outage of any length holds up nobody else.
    fn deliver(&mut self) -> Result<(), Failure> {
        let Some(courier) = &mut self.courier else { return Ok(()) };
        for Undelivered { reason, message, original } in
            courier.deliver(|outage, pause| self.post.sit_out(outage, pause))?
        {
            match original {
                Some(event) => self.task.reject(reason, &message, &event, Timestamp::now(), &mut self.output),
                None => self.tally.reject(reason, 1),
            }
        }
        Ok(())
    }

    fn has_news(&self) -> bool {
        let moved = |(topic, partition, offset)| self.position.offset(topic, partition) != Some(offset);
        self.transactions.is_open()
            || self.output.bytes() > 0
            || self.task.receive_time() > self.promised
            || self.lanes.offsets(&self.task).any(moved)
    }

    fn commit(&mut self) -> Result<(), Failure> {
        self.deliver()?;
        let began = Instant::now();
        self.write_output()?;
        let mut saved = Ok(());
        self.task.save(|key, value| {
            if saved.is_ok() {
                saved = self.transactions.write_state(key, value);
            }
        });
        saved?;

        self.promised = self.task.receive_time();
        let promise = Promise::write(self.promised);
        let mut offsets = TopicPartitionList::new();
        // Built anew, so that an input which is dropped and later taken up again starts afresh.
        self.position.offsets.clear();
        for (topic, partition, offset) in self.lanes.offsets(&self.task) {
            self.position.offsets.entry(topic.clone()).or_default().insert(partition, offset);
            let mut entry = offsets.add_partition(topic, partition);
            entry.set_offset(Offset::Offset(offset))?;
            entry.set_metadata(&promise);
        }
        self.transactions.write_state(position::KEY, Some(&self.position.encode()))?;
        self.pace.committed(self.transactions.commit(offsets, self.lanes.group()?)?);

        self.post.probe.set_ready(true);
        let engine = &self.post.engine;
        engine.metrics.committed(std::mem::take(&mut self.tally), began.elapsed());
        engine.metrics.observe(self.post.task, &mut self.task, self.lanes.lag(&engine.board));
        Ok(())
    }
}
