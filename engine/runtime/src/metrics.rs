//! The same metrics for every kind of stage. docs/reference/metrics.md lists them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use swale_events::{Reason, Timestamp};
use swale_service::Service;
use swale_stages::{Graph, Output};

pub(crate) type Labels = Vec<(&'static str, String)>;

/// All of a process's series.
#[derive(Clone)]
pub(crate) struct Families {
    read: Family<Labels, Counter>,
    written: Family<Labels, Counter>,
    rejected: Family<Labels, Counter>,
    missing_inputs: Family<Labels, Counter>,
    restarts: Family<Labels, Counter>,
    store_failures: Family<Labels, Counter>,
    commit_time: Family<Labels, Histogram, fn() -> Histogram>,
    lag: Family<Labels, Gauge>,
    lag_time: Family<Labels, Gauge<f64, AtomicU64>>,
    clock_delay: Family<Labels, Gauge<f64, AtomicU64>>,
    settling: Family<Labels, Gauge<f64, AtomicU64>>,
    state_entries: Family<Labels, Gauge>,
}

/// The series of one member of a pool, or else of the whole process. Dropping it removes them.
pub(crate) struct Metrics {
    families: Families,
    labels: Labels,
    pub(crate) restarts: Counter,
    pub(crate) store_failures: Counter,
    missing_inputs: Mutex<BTreeSet<Labels>>,
}

/// How far a task is behind its input.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lag {
    pub(crate) records: i64,
    /// How long the oldest of them has waited.
    pub(crate) millis: i64,
}

/// What a transaction has done. It counts only once it is committed, as an aborted one's work is done again.
#[derive(Default, PartialEq)]
pub(crate) struct PendingMetrics {
    pub(crate) read: u64,
    written: u64,
    rejected: BTreeMap<Reason, u64>,
    missing_inputs: BTreeMap<(String, String), u64>,
}

impl PendingMetrics {
    pub(crate) fn add(&mut self, output: &Output) {
        self.written += output.records().count() as u64;
        output.rejected().for_each(|(reason, count)| *self.rejected.entry(reason).or_default() += count);
        output
            .missing_inputs()
            .for_each(|(input, count)| *self.missing_inputs.entry(input.clone()).or_default() += count);
    }
}

impl Families {
    pub(crate) fn new(service: &Service) -> Self {
        let counter = |name, help| service.metric(name, help, Family::default());
        let gauge = |name, help| service.metric(name, help, Family::default());
        let seconds = |name, help| service.metric(name, help, Family::default());
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.005, 2.0, 12));
        let commit_time = Family::new_with_constructor(histogram);
        Self {
            read: counter("events_in", "Records read"),
            written: counter("events_out", "Records written, to each topic"),
            rejected: counter("events_rejected", "What went no further"),
            missing_inputs: counter("inputs_missing", "Results not given for want of an input"),
            restarts: counter("task_restarts", "Returns to the last commit"),
            store_failures: counter("store_failures", "Requests that a Sink must make again"),
            commit_time: service.metric("commit_seconds", "Time to save state and commit", commit_time),
            lag: gauge("lag_offsets", "Offsets still to be read"),
            lag_time: seconds("lag_seconds", "How long the oldest unread record has waited"),
            clock_delay: seconds("clock_delay_seconds", "Wall clock less receive time"),
            settling: seconds("settling_seconds", "How long the oldest stale result has been stale"),
            state_entries: gauge("state_entries", "Entries of state in memory"),
        }
    }
}

impl Metrics {
    /// A series that is there from the start, at zero, shows its first increase as one.
    pub(crate) fn new(families: &Families, labels: Labels) -> Self {
        let [_, _, restarts, store_failures] =
            [&families.read, &families.written, &families.restarts, &families.store_failures]
                .map(|family| family.get_or_create_owned(&labels));
        drop(families.commit_time.get_or_create(&labels));
        let metrics = Self {
            families: families.clone(),
            labels,
            restarts,
            store_failures,
            missing_inputs: Mutex::default(),
        };
        Reason::ALL
            .iter()
            .for_each(|&reason| drop(families.rejected.get_or_create(&metrics.of_reason(reason))));
        metrics
    }

    fn with<const N: usize>(&self, more: [(&'static str, String); N]) -> Labels {
        self.labels.iter().cloned().chain(more).collect()
    }

    fn of_reason(&self, reason: Reason) -> Labels {
        self.with([("reason", <&str>::from(reason).into())])
    }

    pub(crate) fn committed(&self, pending: PendingMetrics, took: Duration) {
        let Self { families, labels, .. } = self;
        families.read.get_or_create(labels).inc_by(pending.read);
        families.written.get_or_create(labels).inc_by(pending.written);
        for (reason, count) in pending.rejected {
            families.rejected.get_or_create(&self.of_reason(reason)).inc_by(count);
        }
        for ((resource, input), count) in pending.missing_inputs {
            let labels = self.with([("resource", resource), ("input", input)]);
            families.missing_inputs.get_or_create(&labels).inc_by(count);
            self.missing_inputs.lock().insert(labels);
        }
        families.commit_time.get_or_create(labels).observe(took.as_secs_f64());
    }

    pub(crate) fn observe(&self, task: i32, graph: &mut Graph, lag: Lag, now: Timestamp) {
        let (families, labels) = (&self.families, &self.with([("task", task.to_string())]));
        families.lag.get_or_create(labels).set(lag.records);
        families.lag_time.get_or_create(labels).set(lag.millis as f64 / 1e3);
        let stale_for = graph.task(0).settling().map_or(0, |settling| (now - settling.since).max(1));
        families.settling.get_or_create(labels).set(stale_for as f64 / 1e3);
        families.state_entries.get_or_create(labels).set(graph.state_entries() as i64);
        if graph.watermark() > Timestamp::MIN {
            families.clock_delay.get_or_create(labels).set((now - graph.watermark()) as f64 / 1e3);
        }
    }

    pub(crate) fn drop_task(&self, task: i32) {
        let (families, labels) = (&self.families, &self.with([("task", task.to_string())]));
        families.lag.remove(labels);
        families.lag_time.remove(labels);
        families.clock_delay.remove(labels);
        families.settling.remove(labels);
        families.state_entries.remove(labels);
    }
}

impl Drop for Metrics {
    fn drop(&mut self) {
        let Self { families, labels, .. } = &*self;
        for family in [&families.read, &families.written, &families.restarts, &families.store_failures] {
            family.remove(labels);
        }
        families.commit_time.remove(labels);
        for &reason in Reason::ALL {
            families.rejected.remove(&self.of_reason(reason));
        }
        for labels in self.missing_inputs.lock().iter() {
            families.missing_inputs.remove(labels);
        }
    }
}
