//! The same metrics for every kind of stage. docs/monitoring.md lists them.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use swale_events::{Reason, Timestamp};
use swale_service::Service;
use swale_stages::{Graph, Output};

type ByTask<M> = Family<[(&'static str, i32); 1], M>;

pub(crate) struct Metrics {
    read: Counter,
    written: Counter,
    rejected: Family<[(&'static str, &'static str); 1], Counter>,
    missing_inputs: Family<[(&'static str, String); 2], Counter>,
    pub(crate) restarts: Counter,
    pub(crate) store_failures: Counter,
    commit_time: Histogram,
    lag: ByTask<Gauge>,
    clock_delay: ByTask<Gauge<f64, AtomicU64>>,
    state_entries: ByTask<Gauge>,
}

/// What a transaction has done. It counts only once it is committed, as an aborted one's work is done again.
#[derive(Default)]
pub(crate) struct PendingMetrics {
    pub(crate) read: u64,
    written: u64,
    rejected: BTreeMap<Reason, u64>,
    missing_inputs: BTreeMap<(String, String), u64>,
}

impl PendingMetrics {
    pub(crate) fn add(&mut self, output: &Output) {
        self.written += output.records().count() as u64;
        output.rejected().for_each(|(reason, count)| self.reject(reason, count));
        output
            .missing_inputs()
            .for_each(|(input, count)| *self.missing_inputs.entry(input.clone()).or_default() += count);
    }

    pub(crate) fn reject(&mut self, reason: Reason, count: u64) {
        *self.rejected.entry(reason).or_default() += count;
    }
}

impl Metrics {
    pub(crate) fn new(service: &Service) -> Self {
        let commit_time = Histogram::new(exponential_buckets(0.005, 2.0, 12));
        let metrics = Self {
            read: service.metric("events_in", "Records read", Counter::default()),
            written: service.metric("events_out", "Records written, to each topic", Counter::default()),
            rejected: service.metric("events_rejected", "What went no further", Family::default()),
            missing_inputs: service.metric(
                "inputs_missing",
                "Results not given for want of an input",
                Family::default(),
            ),
            restarts: service.metric("task_restarts", "Returns to the last commit", Counter::default()),
            store_failures: service.metric(
                "store_failures",
                "Requests that a Sink must make again",
                Counter::default(),
            ),
            commit_time: service.metric("commit_seconds", "Time to save state and commit", commit_time),
            lag: service.metric("lag_offsets", "Offsets still to be read", Family::default()),
            clock_delay: service.metric(
                "clock_delay_seconds",
                "Wall clock less receive time",
                Family::default(),
            ),
            state_entries: service.metric("state_entries", "Entries of state in memory", Family::default()),
        };
        // A series that is there from the start, at zero, shows its first increase as one.
        for reason in Reason::ALL {
            metrics.rejected.get_or_create(&[("reason", reason.into())]).inc_by(0);
        }
        metrics
    }

    pub(crate) fn committed(&self, pending: PendingMetrics, took: Duration) {
        self.read.inc_by(pending.read);
        self.written.inc_by(pending.written);
        for (reason, count) in pending.rejected {
            self.rejected.get_or_create(&[("reason", reason.into())]).inc_by(count);
        }
        for ((resource, input), count) in pending.missing_inputs {
            self.missing_inputs.get_or_create(&[("resource", resource), ("input", input)]).inc_by(count);
        }
        self.commit_time.observe(took.as_secs_f64());
    }

    pub(crate) fn observe(&self, number: i32, graph: &mut Graph, lag: i64) {
        let label = [("task", number)];
        self.lag.get_or_create(&label).set(lag);
        self.state_entries.get_or_create(&label).set(graph.state_entries() as i64);
        if graph.watermark() > Timestamp::MIN {
            self.clock_delay.get_or_create(&label).set((Timestamp::now() - graph.watermark()) as f64 / 1e3);
        }
    }

    pub(crate) fn drop_task(&self, number: i32) {
        let label = [("task", number)];
        self.lag.remove(&label);
        self.clock_delay.remove(&label);
        self.state_entries.remove(&label);
    }
}
