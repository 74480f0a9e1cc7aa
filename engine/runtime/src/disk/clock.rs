//! A machine with no battery clock starts in the past, and has its clock set later.
//!
//! Until then Ingestion refuses the readings of devices that know the time. So when the clock steps forward, the readings
//! that it has made Ingestion refuse are taken from their dead letters, and published again.

use std::ops::Range;
use std::time::{Duration, Instant};

use serde::Deserialize;
use swale_events::{Name, Reason, Telemetry, Timestamp, topics};
use swale_log::disk::{DiskError, JournalEntry, Store};

use super::site::Site;

/// A smaller difference between the wall clock and the monotonic one is no step.
const MIN_STEP_MILLIS: i64 = 10_000;
/// So long after a step, readings with the old clock's times may still come.
const AFTERMATH: Duration = Duration::from_secs(10);

pub(super) struct ClockWatch {
    last: (Timestamp, Instant),
    stepped: Option<Instant>,
    /// Among the dead letters: where those of the present clock begin, and where this process's do.
    from: i64,
    started_at: i64,
    is_unset: bool,
    retry: Option<Retry>,
}

struct Retry {
    offsets: Range<i64>,
    /// By how much the clock was behind. None if it was set while the site was stopped.
    step: Option<i64>,
    /// Several Ingestions may each have refused one event.
    previous: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Letter {
    reason: Name,
    original: String,
    received_at: Timestamp,
}

impl ClockWatch {
    /// If the clock is behind the site's time, the process counts on from that.
    pub(super) fn start(site: &Site, store: &Store) -> Self {
        let (now, end) = (Timestamp::now(), store.tail_offsets(topics::DEAD_LETTERS).end);
        // Then it is the site's time that is wrong, and Ingestion takes that back.
        let was_passed_over = site
            .positions
            .values()
            .flat_map(|position| &position.clock_leaps)
            .any(|(from, to)| (*from..*to).contains(&now));
        let is_implausible = now < Timestamp::EARLIEST_PLAUSIBLE;
        let is_behind = site.time.is_far_ahead_of(now) && (is_implausible || !was_passed_over);
        if is_behind {
            tracing::warn!(
                "the clock shows {now}, but the site has run until {}; counting on from there until it is set",
                site.time
            );
            Timestamp::continue_from(site.time);
        }
        let (from, is_unset) = (site.clock_unset_from.unwrap_or(end), is_behind || is_implausible);
        let retry = (from < end && !is_unset).then(|| Retry {
            offsets: from..end,
            step: None,
            previous: String::new(),
        });
        let from = if is_unset { from } else { end };
        Self {
            last: (Timestamp::now(), Instant::now()),
            stepped: None,
            from,
            started_at: end,
            is_unset,
            retry,
        }
    }

    /// For a site that has gone back to its last checkpoint.
    pub(super) fn resume(&mut self, site: &mut Site) {
        if let Some((retry, from)) = self.retry.as_mut().zip(site.clock_unset_from) {
            retry.offsets.start = from;
        }
        self.note_in(site);
    }

    pub(super) fn note_in(&self, site: &mut Site) {
        site.clock_unset_from =
            self.retry.as_ref().map(|retry| retry.offsets.start).or(self.is_unset.then_some(self.from));
    }

    /// Looks at the clock, and gives its time.
    pub(super) fn check(&mut self, store: &Store) -> Timestamp {
        let (now, instant) = (Timestamp::now(), Instant::now());
        let step = now - self.last.0 - (instant - self.last.1).as_millis() as i64;
        self.last = (now, instant);
        if step.abs() >= MIN_STEP_MILLIS {
            self.stepped = Some(instant);
        }
        if step >= MIN_STEP_MILLIS {
            let end = store.tail_offsets(topics::DEAD_LETTERS).end;
            let from = self.retry.take().map_or(self.from, |retry| retry.offsets.start);
            self.retry = Some(Retry { offsets: from..end, step: Some(step), previous: String::new() });
            (self.from, self.is_unset) = (end, false);
        }
        now
    }

    /// Whether what the stages do may depend on the clock, and not only on their input.
    pub(super) fn is_disturbed(&self) -> bool {
        self.retry.is_some() || self.stepped.is_some_and(|stepped| stepped.elapsed() < AFTERMATH)
    }

    pub(super) fn is_retrying(&self) -> bool {
        self.retry.is_some()
    }

    /// Some of the readings to publish again. They go before any new one, which would make them late.
    pub(super) fn next_retries(&mut self, store: &Store) -> Result<Option<JournalEntry>, DiskError> {
        let Some(retry) = &mut self.retry else { return Ok(None) };
        let (letters, now) = (store.read(topics::DEAD_LETTERS, retry.offsets.start)?, self.last.0);
        let offsets =
            retry.offsets.start.max(letters.offsets().start)..retry.offsets.end.min(letters.offsets().end);
        let mut records = Vec::new();
        for offset in offsets.clone() {
            let Some(letter) =
                letters.get(offset).and_then(|(_, json)| serde_json::from_slice::<Letter>(json).ok())
            else {
                continue;
            };
            if letter.original != retry.previous
                && let Some(event) = letter.mended(retry.step, offset >= self.started_at, now)
            {
                records.push((
                    topics::TELEMETRY.into(),
                    now,
                    serde_json::to_vec(&event).unwrap_or_default().into(),
                ));
                retry.previous = letter.original;
            }
        }
        retry.offsets.start = offsets.end;
        self.retry.take_if(|retry| retry.offsets.is_empty() || letters.offsets().end == 0);
        Ok(Some(JournalEntry::Published(records)))
    }
}

impl Letter {
    /// The event as if it came `now`, unless the fault was its device's. `step` is how far the clock was behind, which is
    /// exact for a letter that `is_of_this_process`.
    fn mended(&self, step: Option<i64>, is_of_this_process: bool, now: Timestamp) -> Option<Telemetry> {
        let has_reason = |reason: Reason| self.reason == <&str>::from(reason);
        let event = Telemetry::from_json(&self.original).ok()?;
        let arrival = step.map_or(now, |step| self.received_at + step);
        let timestamp = match event.timestamp {
            // One that is still ahead is refused again, and so waits for a further step.
            Some(time)
                if has_reason(Reason::FutureTimestamp)
                    && (!time.is_far_ahead_of(arrival) || time.is_far_ahead_of(now + A_DAY)) =>
            {
                time
            }
            None if has_reason(Reason::ClockNotSet) && is_of_this_process => arrival.min(now),
            _ => return None,
        };
        Some(Telemetry { timestamp: Some(timestamp), received_at: Some(now), ..event })
    }
}

const A_DAY: i64 = 24 * 3_600_000;
