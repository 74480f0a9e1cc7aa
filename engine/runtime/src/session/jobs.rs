//! Runs a member's jobs, which compute its stale outputs again, on a thread of their own.

use std::collections::BTreeMap;
use std::io;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use swale_crds::{ResourceId, Topic};
use swale_events::Timestamp;
use swale_log::{Isolation, Scanner};
use swale_stages::{Archive, Index, Job, Reader, Recomputed, Source, Task, Visit};

use crate::environment::Environment;

/// A stage waits until its jobs have read so many records. So small ones leave its outputs exactly a replay's, however busy
/// the machine is, and before large ones live readings come first.
const MAX_HELD_RECORDS: usize = 40_000;
/// Nor does it wait longer than this, for a log that is in trouble.
const MAX_HOLD: Duration = Duration::from_secs(10);
/// The same for a job that [must be awaited](Job::must_be_awaited).
const MAX_LONG_HOLD: Duration = Duration::from_secs(60);
/// After it has had to go on without a job, it waits for none until it has had none for so long.
const CALM: Duration = Duration::from_secs(1);
/// A task's jobs may work so long at full speed. After that they rest as long as they work, and so take half a core.
const BURST: Duration = Duration::from_secs(4);
const RECORDS_BETWEEN_RESTS: usize = 1_024;
/// A job that takes longer over those has been waiting, for the log or in a frozen process, and owes no rest for that.
const MAX_WORK_BETWEEN_RESTS: Duration = Duration::from_millis(500);
/// A thread keeps its connections for so long after its last job.
const LINGER: Duration = Duration::from_secs(40);
const RETRY_AFTER: Duration = Duration::from_secs(3);
/// The markers of the commit before a job usually take a few milliseconds.
const MARKER_TIMEOUT: Duration = Duration::from_secs(20);
const LOOK_EVERY: Duration = Duration::from_millis(5);

/// The time until which a task's jobs have used up their share of the processor.
pub(super) type Pace = Arc<Mutex<Option<Instant>>>;

/// A partition that a job reads, and the offset up to which. The task's own output is read to its end.
pub(super) type Partitions = BTreeMap<Source, (Topic, i32, Option<i64>)>;

pub(crate) struct Jobs {
    desk: Arc<Mutex<Desk>>,
    /// Whether the stage has a job to be taken.
    pub(crate) is_wanted: bool,
    is_running: bool,
    /// Until when the stage waits at most, and the receive time at which it does.
    hold: Option<(Instant, Timestamp)>,
    /// When the last job ended for which the stage didn't wait.
    last_overrun: Option<Instant>,
}

/// What the task and the thread share.
#[derive(Default)]
struct Desk {
    order: Option<(Job, Partitions)>,
    /// Whether the thread has seen where the output ends. Until then the stage must write no more.
    has_begun: bool,
    /// How many more records the stage will wait for.
    patience: usize,
    outcome: Option<Option<Recomputed>>,
    /// None while there is no thread, which otherwise has the index.
    worker: Option<Waker>,
    index: Index,
    has_panicked: bool,
    is_closed: bool,
}

impl Jobs {
    pub(super) fn new() -> Self {
        Self { desk: Arc::default(), is_wanted: false, is_running: false, hold: None, last_overrun: None }
    }

    /// All that the job reads must have been committed.
    pub(super) fn start(
        &mut self,
        (job, partitions): (Job, Partitions),
        id: &ResourceId,
        environment: &Environment,
        pace: &Pace,
    ) -> io::Result<()> {
        let (clock, time) = (&environment.clock, job.receive_time());
        let is_calm = self.last_overrun.is_none_or(|last| clock.since(last) >= CALM);
        let mut desk = self.desk.lock();
        // The jobs of one receive time share one wait.
        if self.hold.is_none_or(|(_, at)| at != time) {
            let (wait, records) = match is_calm {
                true if job.must_be_awaited() => (MAX_LONG_HOLD, usize::MAX),
                true => (MAX_HOLD, MAX_HELD_RECORDS),
                false => (MAX_HOLD, 0),
            };
            (self.hold, desk.patience) = (Some((clock.instant() + wait, time)), records);
        }
        self.is_running = true;
        (desk.order, desk.has_begun) = (Some((job, partitions)), false);
        if let Some(worker) = &desk.worker {
            worker.wake_by_ref();
            return Ok(());
        }
        let worker = Worker {
            id: id.clone(),
            environment: environment.clone(),
            desk: self.desk.clone(),
            pace: pace.clone(),
            task: clock.waker(),
        };
        desk.worker = Some(clock.spawn("job".into(), Box::new(move || worker.work()))?);
        Ok(())
    }

    /// Hands the stage what its job has found, or ends its wait. Says how soon to look again, if the thread won't wake the task.
    pub(super) fn tend(&mut self, task: &mut Task, now: Instant) -> Option<Duration> {
        let (until, _) = self.hold.filter(|_| self.is_running)?;
        let mut desk = self.desk.lock();
        if now >= until {
            desk.patience = 0;
        }
        if desk.patience == 0 && (desk.has_begun || desk.outcome.is_some()) {
            if task.release() {
                tracing::debug!("a stage goes on while its job runs");
            }
            self.last_overrun = Some(now);
        }
        if let Some(outcome) = desk.outcome.take() {
            task.finish_job(outcome);
            self.is_running = false;
            return Some(Duration::ZERO);
        }
        (desk.patience > 0).then(|| until - now)
    }
}

impl Drop for Jobs {
    fn drop(&mut self) {
        let mut desk = self.desk.lock();
        desk.is_closed = true;
        desk.worker.iter().for_each(Waker::wake_by_ref);
    }
}

struct Worker {
    id: ResourceId,
    environment: Environment,
    desk: Arc<Mutex<Desk>>,
    pace: Pace,
    task: Waker,
}

/// After a panic the stage must not wait for good.
impl Drop for Worker {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let mut desk = self.desk.lock();
            (desk.worker, desk.outcome, desk.has_panicked) = (None, Some(None), true);
        }
    }
}

impl Worker {
    fn work(self) {
        let clock = &self.environment.clock;
        let (mut index, mut scanner) = (std::mem::take(&mut self.desk.lock().index), None);
        loop {
            clock.wait_until(LINGER, LINGER, &mut || {
                let desk = self.desk.lock();
                desk.order.is_some() || desk.is_closed
            });
            let mut desk = self.desk.lock();
            let Some((job, partitions)) = desk.order.take().filter(|_| !desk.is_closed) else {
                (desk.worker, desk.index) = (None, index);
                return;
            };
            let has_panicked = std::mem::take(&mut desk.has_panicked);
            drop(desk);
            let outcome = match has_panicked {
                true => Err(io::Error::other("the last job has panicked")),
                false => self.run(job, partitions, &mut scanner, &mut index),
            };
            if let Err(cause) = &outcome
                && !self.desk.lock().is_closed
            {
                tracing::warn!(resource = %self.id, %cause, "can't compute stale results again; trying once more");
                self.begin();
                scanner = None;
                clock.wait_until(RETRY_AFTER, RETRY_AFTER, &mut || self.desk.lock().is_closed);
            }
            self.desk.lock().outcome = Some(outcome.ok());
            self.task.wake_by_ref();
        }
    }

    fn begin(&self) {
        self.desk.lock().has_begun = true;
        self.task.wake_by_ref();
    }

    fn run(
        &self,
        job: Job,
        mut partitions: Partitions,
        scanner: &mut Option<Box<dyn Scanner>>,
        index: &mut Index,
    ) -> io::Result<Recomputed> {
        let scanner = match scanner {
            Some(scanner) => &**scanner,
            None => &**scanner.insert(self.environment.log.scanner().map_err(io::Error::other)?),
        };
        for (topic, partition, end) in partitions.values_mut().filter(|(.., end)| end.is_none()) {
            *end = Some(
                scanner.extent(topic, *partition, Isolation::Uncommitted).map_err(io::Error::other)?.end,
            );
        }
        self.begin();
        let mut archive = LogArchive {
            worker: self,
            scanner,
            partitions,
            extents: BTreeMap::new(),
            rested: self.environment.clock.instant(),
            records: 0,
        };
        let began = archive.rested;
        let recomputed = job.run(&mut Reader::new(&mut archive, index));
        let took = self.environment.clock.since(began);
        tracing::debug!(resource = %self.id, records = archive.records, ?took, "a job has run");
        recomputed
    }
}

struct LogArchive<'a> {
    worker: &'a Worker,
    scanner: &'a dyn Scanner,
    partitions: Partitions,
    extents: BTreeMap<Source, Range<i64>>,
    /// When it last counted its work.
    rested: Instant,
    /// How many it has read.
    records: usize,
}

impl LogArchive<'_> {
    /// Counts some `records`, and waits until the job's work so far is within its share. Breaks if the member has gone.
    fn rest(&mut self, records: usize) -> ControlFlow<()> {
        let (clock, desk) = (&self.worker.environment.clock, &self.worker.desk);
        self.records += records;
        let mut shared = desk.lock();
        if (1..=records).contains(&shared.patience) {
            self.worker.task.wake_by_ref();
        }
        shared.patience = shared.patience.saturating_sub(records);
        let is_awaited = shared.patience > 0;
        drop(shared);
        let now = clock.instant();
        let mut pace = self.worker.pace.lock();
        let worked = MAX_WORK_BETWEEN_RESTS.min(now - self.rested);
        let used_until = pace.map_or(now, |until| until.max(now - worked)) + 2 * worked;
        *pace = Some(used_until);
        drop(pace);
        let pause =
            if is_awaited { Duration::ZERO } else { used_until.saturating_duration_since(now + BURST) };
        let is_closed = clock.wait_until(pause, pause, &mut || desk.lock().is_closed);
        self.rested = clock.instant();
        if is_closed { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl Archive for LogArchive<'_> {
    fn extent(&mut self, source: Source) -> io::Result<Range<i64>> {
        if let Some(extent) = self.extents.get(&source) {
            return Ok(extent.clone());
        }
        let (topic, partition, end) = &self.partitions[&source];
        let (end, mut found) = (end.unwrap_or_default(), Ok(0..0));
        let is_committed = self.worker.environment.clock.wait_until(MARKER_TIMEOUT, LOOK_EVERY, &mut || {
            found = self.scanner.extent(topic, *partition, Isolation::Committed);
            !found.as_ref().is_ok_and(|extent| extent.end < end)
        });
        let start = found.map_err(io::Error::other)?.start;
        if !is_committed {
            return Err(io::Error::other(format!("a transaction on {topic} is left open")));
        }
        Ok(self.extents.entry(source).or_insert(start..end.max(start)).clone())
    }

    fn offset_at(&mut self, source: Source, time: Timestamp) -> io::Result<Option<i64>> {
        let (topic, partition, _) = &self.partitions[&source];
        self.scanner.offset_at(topic, *partition, time, Isolation::Committed).map_err(io::Error::other)
    }

    fn read(&mut self, source: Source, offsets: Range<i64>, visit: &mut Visit<'_>) -> io::Result<()> {
        let (scanner, (topic, partition, _)) = (self.scanner, self.partitions[&source].clone());
        let (mut count, first) = (0, offsets.start);
        let read = scanner.read(&topic, partition, offsets, Isolation::Committed, &mut |record| {
            count += 1;
            if count % RECORDS_BETWEEN_RESTS == 0 {
                self.rest(RECORDS_BETWEEN_RESTS)?;
            }
            visit(record.offset, record.timestamp, record.payload)
        });
        read.map_err(io::Error::other)?;
        // Figures from a part of their readings would be wrong, so the job starts again with what is left.
        let kept = scanner.extent(&topic, partition, Isolation::Committed).map_err(io::Error::other)?;
        if kept.start > first {
            return Err(io::Error::other(format!("retention has deleted records of {topic} meanwhile")));
        }
        if self.rest(count % RECORDS_BETWEEN_RESTS).is_break() {
            Err(io::ErrorKind::Interrupted.into())
        } else {
            Ok(())
        }
    }
}
