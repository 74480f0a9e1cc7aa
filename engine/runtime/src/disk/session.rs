//! The graph's connection to the folder, from a restore until an edit, a failure or the stop.

use std::sync::Arc;
use std::time::{Duration, Instant};

use swale_events::{Rejection, Timestamp, topics};
use swale_log::disk::{JournalEntry, StateChanges, Writer};
use swale_stages::{Graph, Record};

use super::backfill::Backfill;
use super::clock::ClockWatch;
use super::engine::Shared;
use super::recovery::give;
use super::site::Site;
use crate::commit_loop::Session;
use crate::error::Failure;
use crate::metrics::Lag;

/// How many milliseconds a reading may take from the gateway's stamp to the log, and keep its `receivedAt`.
pub(super) const GATEWAY_MARGIN_MILLIS: i64 = 500;
/// How long a backfill may go on between two commits, and how long while a reading waits for the next.
const BACKFILL_TIME: Duration = Duration::from_millis(500);
const BACKFILL_TIME_WHILE_AWAITED: Duration = Duration::from_millis(20);
/// How often an idle graph looks at the time.
const IDLE_INTERVAL: Duration = Duration::from_millis(250);
/// How long a result that a timer gave may wait to share a reading's commit, which halves the writes of a quiet site.
const MAX_RESULT_WAIT: Duration = Duration::from_secs(3);

pub(super) struct DiskSession<'a> {
    writer: &'a mut Writer,
    site: &'a mut Site,
    clock: &'a mut ClockWatch,
    shared: &'a Shared,
    backfill: Backfill,
    /// Of the gateway's topic.
    watermark: Timestamp,
    /// While the journal lacks that watermark: the graph's count of steps when it was given.
    unjournaled_at: Option<u64>,
    /// When the output that is not yet committed must be.
    output_due: Option<Instant>,
    /// Whether the journal could not tell how the graph has gone on since the last checkpoint.
    needs_checkpoint: bool,
    has_final_checkpoint: bool,
    committed: Instant,
}

impl<'a> DiskSession<'a> {
    /// Stores the site's new plan, with the state of the `cleared` groups deleted, and starts its Sinks.
    pub(super) fn open(
        writer: &'a mut Writer,
        site: &'a mut Site,
        graph: &mut Graph,
        cleared: Vec<String>,
        clock: &'a mut ClockWatch,
        shared: &'a Shared,
    ) -> Result<Self, Failure> {
        let mut session = Self {
            backfill: Backfill::start(site, writer, graph),
            watermark: site.time,
            writer,
            site,
            clock,
            shared,
            unjournaled_at: None,
            output_due: None,
            needs_checkpoint: true,
            has_final_checkpoint: false,
            committed: Instant::now(),
        };
        session.checkpoint(graph, StateChanges { cleared, entries: Vec::new() })?;
        shared.sinks.lock().update(session.site)?;
        *shared.running.lock() = Arc::new(session.site.plan.clone());
        Ok(session)
    }

    fn checkpoint(&mut self, graph: &mut Graph, state: StateChanges) -> Result<(), Failure> {
        self.backfill.attach(self.writer, graph)?;
        self.needs_checkpoint = !graph.is_settled();
        let is_past_done = self.backfill.is_done() && graph.is_settled();
        if is_past_done {
            self.site.end_skipping(graph);
        }
        self.site.note_times(graph);
        self.clock.note_in(self.site);
        self.shared.sinks.lock().set_pasts(self.site, true);
        self.site.checkpoint(graph, self.writer, &self.backfill.offsets(), state)?;
        self.shared.sinks.lock().set_pasts(self.site, !is_past_done);
        self.unjournaled_at = None;
        Ok(())
    }

    fn journal_watermark(&mut self) {
        if self.unjournaled_at.take().is_some() {
            self.writer.add(&JournalEntry::Watermark(self.watermark));
        }
    }

    fn may_backfill(&self) -> bool {
        let is_awaited = || self.writer.is_awaited() || self.writer.has_published();
        !self.backfill.is_done()
            && !self.writer.is_checkpoint_due()
            && self.committed.elapsed()
                < if is_awaited() { BACKFILL_TIME_WHILE_AWAITED } else { BACKFILL_TIME }
    }
}

impl Session for DiskSession<'_> {
    const LOGGED_REFUSALS: usize = 1;

    fn read(&mut self, _: usize, graph: &mut Graph) -> Result<u64, Failure> {
        if !graph.is_settled() || self.writer.is_awaited() || self.shared.is_session_over() {
            return Ok(0);
        }
        self.clock.check(self.writer);
        if let Some(entry) = self.clock.next_retries(self.writer)? {
            self.writer.add(&entry);
            self.needs_checkpoint = true;
            return Ok(give(graph, entry));
        }
        if self.may_backfill() {
            match self.backfill.feed(self.writer, graph)? {
                0 => self.needs_checkpoint = true,
                count => return Ok(count),
            }
        }
        if !self.writer.has_published() {
            return Ok(0);
        }
        self.journal_watermark();
        Ok(give(graph, self.writer.take_published(self.watermark)))
    }

    fn advance_watermarks(&mut self, _: usize, graph: &mut Graph) -> Result<(), Failure> {
        let now = self.clock.check(self.writer);
        // Only when nothing waits, or time would pass readings that are still to be taken.
        if !graph.is_settled() || self.writer.has_published() || self.clock.is_retrying() {
            return Ok(());
        }
        // A watermark that fired no timer has changed nothing that the next one won't.
        if self.unjournaled_at.is_some_and(|steps| steps != graph.steps()) {
            self.journal_watermark();
        }
        let floor = if self.watermark.is_far_ahead_of(now) { Timestamp::MIN } else { self.watermark };
        (self.watermark, self.unjournaled_at) = (floor.max(now - GATEWAY_MARGIN_MILLIS), Some(graph.steps()));
        give(graph, JournalEntry::Watermark(self.watermark));
        Ok(())
    }

    fn lag(&self, _: usize) -> Lag {
        Lag::default()
    }

    fn take_losses(&mut self, _: usize) -> Vec<String> {
        self.needs_checkpoint |= !self.backfill.losses.is_empty();
        std::mem::take(&mut self.backfill.losses)
    }

    fn write(&mut self, _: usize, _: &Graph, records: Vec<Record<'_>>) -> Result<(), Failure> {
        if !records.is_empty() {
            let is_urgent = |record: &Record<'_>| {
                [topics::ALERTS, topics::HEALTH_ALERTS, topics::COMMANDS].contains(&record.topic.as_str())
            };
            let wait = if records.iter().any(is_urgent) { Duration::ZERO } else { MAX_RESULT_WAIT };
            self.output_due = self.output_due.into_iter().chain([Instant::now() + wait]).min();
        }
        records
            .iter()
            .for_each(|record| self.writer.append(record.topic, record.received_at, record.event.json()));
        Ok(())
    }

    fn report(&mut self, rejections: &[Rejection]) {
        for rejection in rejections {
            let record = swale_log::Record::of_rejection(rejection);
            self.writer.append(&record.topic, record.received_at, &record.payload);
            self.output_due.get_or_insert(Instant::now() + MAX_RESULT_WAIT);
        }
    }

    fn has_uncommitted(&self, graphs: &[Graph]) -> bool {
        let has_news = if self.backfill.is_done() {
            self.output_due.is_some_and(|due| due <= Instant::now()) || self.writer.is_checkpoint_due()
        } else {
            !self.may_backfill()
        };
        let is_ending = self.shared.is_session_over() && !self.has_final_checkpoint;
        graphs[0].is_settled() && (has_news || is_ending || self.needs_checkpoint || self.writer.is_awaited())
            || self.writer.is_checkpoint_overdue()
    }

    fn commit(&mut self, graphs: &mut [Graph]) -> Result<Duration, Failure> {
        self.clock.check(self.writer);
        if !self.has_uncommitted(graphs) {
            return Ok(Duration::ZERO);
        }
        let is_ending = self.shared.is_session_over();
        if is_ending
            || self.needs_checkpoint
            || self.writer.is_checkpoint_due()
            || !self.backfill.is_done()
            || self.clock.is_disturbed()
        {
            self.checkpoint(&mut graphs[0], StateChanges::default())?;
        } else {
            self.journal_watermark();
            self.writer.commit()?;
        }
        (self.output_due, self.has_final_checkpoint, self.committed) = (None, is_ending, Instant::now());
        Ok(Duration::ZERO)
    }

    fn wait(&self, _: Duration) -> bool {
        if self.backfill.is_done()
            && !self.needs_checkpoint
            && !self.clock.is_retrying()
            && !self.shared.is_session_over()
        {
            self.writer.log().wait_for_published(IDLE_INTERVAL);
        }
        !self.has_final_checkpoint
    }
}
