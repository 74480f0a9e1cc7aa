//! A machine with no battery clock starts in the past, and has its clock set later.
//!
//! Until then Ingestion refuses the readings of devices that know the time. So when the clock steps forward, the readings
//! that it has made Ingestion refuse are taken from their dead letters, and published again before any new one.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use serde::Deserialize;
use swale_crds::{Kind, SitePlan, Stage};
use swale_events::{Name, Reason, Telemetry, Timestamp, topics};
use swale_log::disk::{DiskError, DiskLog, Store};
use swale_log::{Isolation, Scanner};

use super::{recompute, wait_until_read};

/// It holds the offset of the first dead letter that a clock which is not set yet may have caused.
pub(super) const DOCUMENT: &str = "clock";
/// A smaller difference between the wall clock and the monotonic one is no step.
const MIN_STEP_MILLIS: i64 = 10_000;
const A_DAY: i64 = 24 * 3_600_000;
const LETTERS_AT_ONCE: i64 = 4_096;

pub(super) struct ClockWatch {
    /// Those whose dead letters it must wait for.
    ingestions: Vec<Stage>,
    last: (Timestamp, Instant),
    /// Among the dead letters: where those of the present clock begin, and where this process's do.
    from: i64,
    started_at: i64,
    /// Whether letters wait to be tried again, and by how much the clock was behind, unless it was set during a stop.
    retry: Option<Option<i64>>,
    /// Whether a reading has waited for those letters. An Ingestion that has failed must not hold up every one.
    has_waited: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Letter {
    reason: Name,
    original: String,
    received_at: Timestamp,
}

impl ClockWatch {
    /// The site has run the `plan` until `site_time`. If the clock is behind that, the process counts on from there.
    pub(super) fn start(store: &mut Store, plan: &SitePlan, site_time: Timestamp) -> Result<Self, DiskError> {
        let now = Timestamp::now();
        let mut leaps = Vec::new();
        for stage in ingestions(plan) {
            leaps.extend(
                recompute::position(store, stage)?
                    .and_then(|position| position.clock_leaps)
                    .unwrap_or_default(),
            );
        }
        // If a leap has passed over the present, it is the site's time that is wrong, and Ingestion takes that back.
        let was_passed_over = leaps.iter().any(|(from, to)| (*from..*to).contains(&now));
        let is_implausible = now < Timestamp::EARLIEST_PLAUSIBLE;
        let is_behind = site_time.is_far_ahead_of(now) && (is_implausible || !was_passed_over);
        if is_behind {
            tracing::warn!(
                "the clock shows {now}, but the site has run until {site_time}; counting on from there until it is set"
            );
            Timestamp::continue_from(site_time);
        }
        let end = store.contents.tail_offsets(topics::DEAD_LETTERS).end;
        let unset_from: Option<i64> = store.document(DOCUMENT)?;
        let is_unset = is_behind || is_implausible;
        let from = unset_from.unwrap_or(end);
        if is_unset {
            store.contents.set_document(DOCUMENT, &Some(from));
        }
        let retry = (unset_from.is_some() && !is_unset).then_some(None);
        Ok(Self {
            ingestions: Vec::new(),
            last: (Timestamp::now(), Instant::now()),
            from,
            started_at: end,
            retry,
            has_waited: false,
        })
    }

    pub(super) fn set_plan(&mut self, plan: &SitePlan) {
        self.ingestions = ingestions(plan).cloned().collect();
    }

    /// Looks at the clock. After a step it waits once, up to `patience`, for the last dead letters, or else leaves all for later.
    pub(super) fn check(&mut self, log: &DiskLog, patience: Duration) {
        let (now, instant) = (Timestamp::now(), Instant::now());
        let step = now - self.last.0 - (instant - self.last.1).as_millis() as i64;
        self.last = (now, instant);
        if step >= MIN_STEP_MILLIS {
            self.retry = Some(Some(step));
            self.has_waited = false;
        }
        let patience = if self.has_waited { Duration::ZERO } else { patience };
        self.has_waited |= !patience.is_zero();
        if let Some(step) = self.retry
            && wait_until_read(log, &self.ingestions, patience)
        {
            match self.publish_again(log, step) {
                Ok(()) => self.retry = None,
                Err(error) => {
                    tracing::warn!(%error, "can't yet take the readings that came before the clock was set")
                }
            }
        }
    }

    fn publish_again(&mut self, log: &DiskLog, step: Option<i64>) -> Result<(), swale_log::LogError> {
        let end = log.end(topics::DEAD_LETTERS);
        // Several Ingestions may each have refused one event.
        let mut previous = String::new();
        loop {
            let (now, until) = (Timestamp::now(), end.min(self.from + LETTERS_AT_ONCE));
            let mut events = Vec::new();
            Scanner::read(
                log,
                topics::DEAD_LETTERS,
                0,
                self.from..until,
                Isolation::Committed,
                &mut |record| {
                    if let Ok(letter) = serde_json::from_slice::<Letter>(record.payload)
                        && letter.original != previous
                        && let Some(event) = letter.mended(step, record.offset >= self.started_at, now)
                    {
                        events.push(serde_json::to_vec(&event).unwrap_or_default());
                        previous = letter.original;
                    }
                    ControlFlow::Continue(())
                },
            )?;
            log.wait_for_room()?;
            self.from = until;
            log.edit(|contents| {
                events.iter().for_each(|json| contents.append(topics::TELEMETRY, now, json));
                contents.set_document(DOCUMENT, &(self.from < end).then_some(self.from));
            });
            if self.from >= end {
                return Ok(());
            }
        }
    }
}

fn ingestions(plan: &SitePlan) -> impl Iterator<Item = &Stage> {
    plan.stages.iter().filter(|stage| stage.id.kind == Kind::Ingestion)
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
