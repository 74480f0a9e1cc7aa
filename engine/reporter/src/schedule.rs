//! When a report, or a revision, is due. Every wait is a multiple of the Report's `grace`, and the comments give it
//! for the default of ten minutes.

use swale_crds::report;
use swale_events::Timestamp;

use crate::index::{Entry, Progress};

/// An hour: late readings that keep coming hold the first report of a period back for no longer.
const MAX_FIRST_WAIT: i64 = 6;
/// A day: the same for a revision.
const MAX_REVISION_WAIT: i64 = 144;
/// The least time from a report to its next revision: ten minutes, an hour, six hours, and from then on a day.
const SPACINGS: [i64; 4] = [1, 6, 36, 144];

#[derive(Clone, Copy)]
pub(crate) struct Schedule {
    grace: i64,
    delay: i64,
}

impl Schedule {
    pub(crate) fn new(parameters: &report::Parameters) -> Self {
        Self { grace: parameters.grace.millis(), delay: parameters.delay.millis() }
    }

    /// The milliseconds between two steps of a reporter.
    pub(crate) fn step(self) -> i64 {
        (self.grace / 4).clamp(250, 60_000)
    }

    /// The milliseconds before the next try, after so many have failed in a row.
    pub(crate) fn pause_after(self, failures: u32) -> i64 {
        (self.step() << failures.saturating_sub(1).min(8)).min(self.grace)
    }

    /// For how long a trouble may last before it is an alert: five minutes at most, as for a Sink.
    pub(crate) fn patience(self) -> i64 {
        (self.grace / 2).min(300_000)
    }

    /// For how long a report may wait for its sources before that is a trouble. It is five minutes at least, since
    /// a quiet stage on Kafka tells of its progress only every ten seconds.
    pub(crate) fn patience_with_sources(self) -> i64 {
        self.times(MAX_FIRST_WAIT).max(300_000)
    }

    /// When the recipients that the server refuses are given up, if others have the report.
    pub(crate) fn give_up_at(self, entry: &Entry) -> Timestamp {
        entry.made_at + self.times(MAX_REVISION_WAIT)
    }

    /// When the first report is due of the period that ends at `end`. After an outage it waits anew, since the
    /// devices have yet to send what they have kept.
    pub(crate) fn first(self, end: Timestamp, progress: &Progress) -> Timestamp {
        let start = progress.end_seen.map_or(end, |seen| seen.max(end)).max(end + self.delay);
        self.quiet(progress).clamp(start + self.grace, start + self.times(MAX_FIRST_WAIT))
    }

    /// None unless late records have come for it.
    pub(crate) fn revision(self, entry: &Entry, progress: &Progress) -> Option<Timestamp> {
        let latest = entry.stale_since? + self.times(MAX_REVISION_WAIT);
        let spacing = SPACINGS[(entry.revision as usize).min(SPACINGS.len() - 1)];
        Some(self.quiet(progress).max(entry.made_at + self.times(spacing)).min(latest))
    }

    /// When a backlog counts as over.
    fn quiet(self, progress: &Progress) -> Timestamp {
        progress.last_late.map_or(Timestamp::MIN, |time| time + self.grace)
    }

    fn times(self, count: i64) -> i64 {
        self.grace.saturating_mul(count)
    }
}
