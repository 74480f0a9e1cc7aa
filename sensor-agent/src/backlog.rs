//! The events that the gateway doesn't have yet, oldest first: those in the spool, then those in memory.
//! While the gateway answers, none stays long enough to be written. Otherwise each is synced before the next round.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::time::{Duration, Instant};

use anyhow::Context;
use parking_lot::{Condvar, Mutex, MutexGuard};
use swale_events::{Name, Telemetry, Timestamp};

use crate::clock::{Clock, Now, TOLERANCE_MS, random_id};
use crate::log;
use crate::metrics::{Loss, Metrics};
use crate::options::Options;
use crate::spool::{Entry, Spool};
use crate::trouble::Trouble;

/// The size at which a batch is written early, and at which a parcel is full. Twice this fits in a request.
const BATCH_BYTES: usize = 128 << 10;
/// What memory holds while the disk takes nothing.
const MEMORY_BYTES: usize = 2 * BATCH_BYTES;
const MAX_NODES: usize = 4_096;

pub(crate) struct Backlog {
    state: Mutex<State>,
    /// Tells of a new event, or of a failed request.
    changed: Condvar,
    pace: Pace,
    pub(crate) metrics: Metrics,
}

/// When the events in memory are written.
struct Pace {
    /// How long an event waits for a gateway that has been answering.
    patience: Duration,
    /// The least time between writes in an outage, so that a busy sensor's events share a sync.
    pause: Duration,
}

impl Pace {
    fn new(options: &Options) -> Self {
        const SECOND: Duration = Duration::from_secs(1);
        let half_a_round = options.interval / 2;
        match options.flush_after {
            Some(wait) => Self { patience: wait, pause: wait },
            // Even a gateway that is well may take most of a second, so a short interval doesn't cut the wait below that.
            None => {
                Self { patience: half_a_round.clamp(SECOND, 5 * SECOND), pause: half_a_round.min(SECOND) }
            }
        }
    }
}

struct State {
    spool: Spool,
    spool_limit: u64,
    disk: Trouble,
    /// From a failed request, or a write, until the gateway next answers.
    is_outage: bool,
    last_flush: Option<Instant>,
    /// Lines for the spool, and when each was added.
    memory: VecDeque<(Instant, Vec<u8>)>,
    clock: Clock,
    boot_id: Name,
    sequences: HashMap<Name, u64>,
    metrics: Metrics,
}

/// The oldest events, which stay in the backlog until they are confirmed.
pub(crate) struct Parcel {
    pub(crate) events: Vec<Telemetry>,
    damaged: usize,
    end: End,
}

enum End {
    Batch(u64),
    Memory(Instant),
}

impl Backlog {
    pub(crate) fn open(options: &Options, metrics: Metrics) -> anyhow::Result<Self> {
        let folder = options.spool.display();
        let spool =
            Spool::open(&options.spool).with_context(|| format!("can't use {folder} as the --spool"))?;
        let state = State {
            spool,
            spool_limit: u64::from(options.spool_mib) << 20,
            disk: Trouble::new(format!("the spool, {folder}")),
            is_outage: false,
            last_flush: None,
            memory: VecDeque::new(),
            clock: Clock::new(),
            boot_id: random_id(),
            sequences: HashMap::new(),
            metrics: metrics.clone(),
        };
        log(format!("started with bootId {}, and {} events in the spool", state.boot_id, state.depth()));
        Ok(Self { state: state.into(), changed: Condvar::new(), pace: Pace::new(options), metrics })
    }

    /// Takes an event that was measured just now.
    pub(crate) fn add(&self, event: Telemetry) {
        let now = Now::read();
        self.state.lock().add(event, now);
        self.changed.notify_all();
    }

    /// Waits until there is something to send.
    pub(crate) fn oldest(&self) -> Parcel {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.depth() == 0);
        let parcel = state.parcel(BATCH_BYTES);
        // Confirming the parcel deletes its batches, so nothing more may be added to them.
        if let End::Batch(last) = parcel.end {
            state.spool.seal_through(last);
        }
        parcel
    }

    pub(crate) fn on_failed_request(&self) {
        self.state.lock().is_outage = true;
        self.changed.notify_all();
    }

    pub(crate) fn confirm(&self, parcel: &Parcel) {
        let state = &mut *self.state.lock();
        state.metrics.lose(Loss::Damaged, parcel.damaged);
        match parcel.end {
            // Any that went to the spool meanwhile are sent again, and Ingestion drops the repeats.
            End::Memory(last) => state.memory.retain(|(added, _)| *added > last),
            End::Batch(last) => {
                while state.spool.batches().front().is_some_and(|oldest| oldest.number <= last) {
                    state.spool.remove_oldest();
                }
                if state.spool.batches().is_empty() {
                    state.spool.forget_starts();
                }
            }
        }
    }

    /// See [`Clock::on_server_date`].
    pub(crate) fn on_server_date(&self, date: Option<Timestamp>, asked: Now) {
        let state = &mut *self.state.lock();
        state.is_outage = false;
        let is_news = !state.clock.is_confirmed();
        state.clock.on_server_date(date, asked, Now::read());
        if is_news && !state.spool.batches().is_empty() {
            // A failure shows at the next flush.
            let _ = state.note_start();
        }
    }

    /// How many events wait, and the time of the oldest.
    pub(crate) fn depth_and_age(&self) -> (usize, Duration) {
        let (state, now) = (self.state.lock(), Now::read());
        let oldest = state.parcel(1).events.first().and_then(|event| event.timestamp);
        let age_ms = oldest.map_or(0, |oldest| state.clock.start(now) + now.uptime_ms - oldest);
        (state.depth(), Duration::from_millis(age_ms.try_into().unwrap_or(0)))
    }

    pub(crate) fn flush_when_due(&self) {
        let mut state = self.state.lock();
        loop {
            match state.time_to_flush(&self.pace) {
                None => self.changed.wait(&mut state),
                Some(Duration::ZERO) => {
                    state.flush();
                    MutexGuard::bump(&mut state);
                }
                Some(wait) => _ = self.changed.wait_for(&mut state, wait),
            }
        }
    }

    /// Writes what is in memory, and takes nothing more.
    pub(crate) fn close(&self) {
        let mut state = self.state.lock();
        state.flush();
        std::mem::forget(state);
    }
}

impl State {
    fn depth(&self) -> usize {
        self.spool.batches().iter().map(|batch| batch.events).sum::<usize>() + self.memory.len()
    }

    fn add(&mut self, mut event: Telemetry, now: Now) {
        // Noise on a radio link can invent nodes without end.
        if self.sequences.len() > MAX_NODES {
            (self.boot_id, self.sequences) = (random_id(), HashMap::new());
        }
        event.boot_id = Some(self.boot_id.clone());
        event.sequence =
            Some(*self.sequences.entry(event.node_id.clone()).and_modify(|last| *last += 1).or_insert(0));
        event.timestamp = Some(self.clock.start(now) + now.uptime_ms);
        let uptime = (!self.clock.is_confirmed()).then(|| (self.clock.power_up.clone(), now.uptime_ms));
        let mut line = serde_json::to_vec(&Entry { uptime, event }).unwrap_or_default();
        line.push(b'\n');
        // Strictly later than the last, since a parcel's end is told by it.
        let after_last = self.memory.back().map(|(added, _)| *added + Duration::from_nanos(1));
        self.memory.push_back((after_last.into_iter().fold(Instant::now(), Instant::max), line));

        if self.memory_bytes() > BATCH_BYTES {
            self.flush();
        }
        while self.memory_bytes() > MEMORY_BYTES {
            self.memory.pop_front();
            self.metrics.lose(Loss::DiskFailed, 1);
        }
    }

    fn memory_bytes(&self) -> usize {
        self.memory.iter().map(|(_, line)| line.len()).sum()
    }

    /// None while there is nothing to write.
    fn time_to_flush(&self, pace: &Pace) -> Option<Duration> {
        let (added, _) = self.memory.front()?;
        Some(match (self.is_outage, self.last_flush) {
            (false, _) => pace.patience.saturating_sub(added.elapsed()),
            (true, Some(last)) => pace.pause.saturating_sub(last.elapsed()),
            (true, None) => Duration::ZERO,
        })
    }

    fn flush(&mut self) {
        let events = self.memory.len();
        if events == 0 {
            return;
        }
        (self.is_outage, self.last_flush) = (true, Some(Instant::now()));
        let was_empty = self.spool.batches().is_empty();
        let lines: Vec<u8> = self.memory.iter().flat_map(|(_, line)| line).copied().collect();
        if let Err(error) = self.note_start().and_then(|()| self.spool.add(events, &lines)) {
            self.disk.failed(&anyhow::Error::new(error).context("can't write, so events stay in memory"));
            return;
        }
        self.disk.worked();
        self.memory.clear();
        if was_empty {
            log("events are spooled until the gateway takes them".into());
        }
        while self.spool.disk_bytes() > self.spool_limit {
            self.metrics.lose(Loss::SpoolFull, self.spool.remove_oldest().map_or(0, |batch| batch.events));
        }
    }

    /// So that the entries of this power-up can be given their times after the next.
    fn note_start(&self) -> io::Result<()> {
        let (power_up, start) = (&self.clock.power_up, self.clock.start(Now::read()));
        match self.spool.start_of(power_up) {
            Some(noted) if (noted - start).abs() < TOLERANCE_MS => Ok(()),
            _ => self.spool.note_start(power_up, start),
        }
    }

    /// Whole batches, until they make `bytes`.
    fn parcel(&self, bytes: usize) -> Parcel {
        let (mut lines, mut expected, mut end) = (Vec::new(), 0, None);
        for batch in self.spool.batches() {
            if lines.len() >= bytes {
                break;
            }
            lines.extend(self.spool.read(batch).unwrap_or_default());
            lines.push(b'\n');
            (expected, end) = (expected + batch.events, Some(End::Batch(batch.number)));
        }
        let end = end.unwrap_or_else(|| {
            lines.extend(self.memory.iter().flat_map(|(_, line)| line));
            End::Memory(self.memory.back().map_or_else(Instant::now, |(added, _)| *added))
        });
        let mut starts = HashMap::from([(self.clock.power_up.clone(), Some(self.clock.start(Now::read())))]);
        let with_its_time = |Entry { uptime, mut event }| {
            if let Some((power_up, uptime_ms)) = uptime {
                let start =
                    starts.entry(power_up).or_insert_with_key(|power_up| self.spool.start_of(power_up));
                event.timestamp = start.map(|start| start + uptime_ms).or(event.timestamp);
            }
            event
        };
        let entries = lines.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
        let events: Vec<_> = entries.map(with_its_time).collect();
        Parcel { damaged: expected.saturating_sub(events.len()), events, end }
    }
}
