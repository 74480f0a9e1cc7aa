//! Reads the sensors that speak only when asked, on an interval.

use std::time::{Duration, Instant};
use std::{fmt, thread};

use swale_events::{Reading, Telemetry};

use crate::backlog::Backlog;
use crate::metrics::SourceCounts;
use crate::trouble::Trouble;

pub(crate) trait Polled: fmt::Display + Send {
    /// Its events, but for their measurements.
    fn node(&self) -> &Telemetry;

    /// Adds what it could read, even if it fails on the rest.
    fn read(&mut self, readings: &mut Vec<Reading>) -> anyhow::Result<()>;
}

struct Schedule {
    sensor: Box<dyn Polled>,
    counts: SourceCounts,
    trouble: Trouble,
    /// For a sensor whose last read gave nothing.
    retry_at: Option<Instant>,
    /// Whether its last read failed, if only in part.
    has_failed: bool,
}

/// `sensors` share a line, and so take turns. Each round reads those that work first. A failing one may hold the line
/// for its whole timeout, so it is retried after them, with a growing pause, and only while the round has time left.
pub(crate) fn run(sensors: Vec<Box<dyn Polled>>, interval: Duration, backlog: &Backlog) {
    let schedule = |sensor: Box<dyn Polled>| Schedule {
        counts: backlog.metrics.source(&sensor.node().node_id),
        trouble: Trouble::new(&sensor),
        retry_at: None,
        has_failed: false,
        sensor,
    };
    let mut all: Vec<_> = sensors.into_iter().map(schedule).collect();
    loop {
        let start = Instant::now();
        // The retry that is longest due is the first, so that none is left out for good.
        all.sort_by_key(|one| (one.retry_at, one.has_failed));
        let working = all.partition_point(|one| one.retry_at.is_none());
        let (working, failing) = all.split_at_mut(working);
        working.iter_mut().for_each(|one| one.poll(start, backlog));
        for one in failing.iter_mut().filter(|one| one.retry_at <= Some(start)) {
            one.poll(start, backlog);
            if start.elapsed() >= interval / 2 {
                break;
            }
        }
        thread::sleep(interval.saturating_sub(start.elapsed()));
    }
}

impl Schedule {
    fn poll(&mut self, round: Instant, backlog: &Backlog) {
        let mut measurements = Vec::new();
        self.counts.reads.inc();
        let outcome = self.sensor.read(&mut measurements);
        self.has_failed = outcome.is_err();
        self.retry_at = match outcome {
            Ok(()) => {
                self.trouble.worked();
                None
            }
            Err(error) => {
                self.counts.errors.inc();
                let pause = self.trouble.failed(&error);
                measurements.is_empty().then_some(round + pause)
            }
        };
        if !measurements.is_empty() {
            backlog.add(Telemetry { measurements, ..self.sensor.node().clone() });
        }
    }
}
