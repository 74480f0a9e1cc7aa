//! What windows of every shape do with late readings.

use swale_crds::Duration;
use swale_crds::statistic::Statistic;
use swale_events::{Measurement, Reason, Timestamp};

use super::results::Results;
use crate::key::Key;
use crate::output::Outbox;
use crate::settle::{Margin, Margins, Placed};
use crate::task::Clock;
use crate::{Event, readings};

/// A counter's reading bears on the verdicts of so many before it, and on the course that so many after it are held to.
const COUNTER_READINGS_BEFORE: usize = 24;
const COUNTER_READINGS_AFTER: usize = 64;
/// A counter remembers at what time of day it was last reset, which takes so many milliseconds of readings to learn.
const COUNTER_MEMORY: i64 = 25 * 3_600_000;

impl Results {
    /// Whether a reading that equals an earlier one is a repeat to drop. It must have a timestamp of its own.
    pub(super) fn could_repeat(&self, reading: &Measurement) -> bool {
        let is_dated = reading.revision.is_none() && reading.timestamp < reading.received_at;
        is_dated && self.parameters.window.lateness != Some(Duration::ZERO)
    }

    pub(super) fn place(&self, value: &Measurement) -> Option<Placed> {
        let owner = || Key::of(value).under(self.parameters.group_by);
        readings::is_selected(&self.selection, value).then(|| Placed {
            owner: owner(),
            time: self.values.time(value),
            lag: 0,
        })
    }

    /// The earliest timestamp of a key's results that can still be corrected.
    pub(super) fn correctable_from(&self, clock: Clock) -> Timestamp {
        match self.parameters.window.lateness {
            _ if self.is_at_each_reading() => Timestamp::MAX,
            Some(lateness) => clock.newest - self.grace() - lateness.millis() + 1,
            None => Timestamp::MIN,
        }
    }

    /// Says that a reading is in no result. A late one is a dead letter only if the user has set a limit, since results
    /// that say what was known at the time are never meant to have it.
    pub(super) fn refuse(
        &self,
        (reason, why): (Reason, &str),
        (reading, event): (&Measurement, &Event),
        out: &mut Outbox<'_>,
    ) {
        if reason == Reason::Late && self.is_at_each_reading() && self.parameters.window.lateness.is_none() {
            out.discard_reading(reason, reading);
        } else {
            out.reject(reason, why, reading.node_group_id.as_deref(), event.json());
        }
    }

    fn is_counter(&self) -> bool {
        self.parameters.statistic() == Statistic::Increase
    }

    /// How many milliseconds before a window the readings begin that it needs.
    pub(super) fn lead(&self) -> i64 {
        let for_counter = if self.is_counter() { COUNTER_MEMORY } else { 0 };
        self.parameters.options.hold.map_or(for_counter, |hold| hold.millis())
    }

    pub(super) fn influence(&self) -> Margins {
        self.for_counter(COUNTER_READINGS_BEFORE, COUNTER_READINGS_AFTER)
    }

    pub(super) fn warm_up(&self) -> Margins {
        self.for_counter(COUNTER_READINGS_AFTER, COUNTER_READINGS_BEFORE)
    }

    fn for_counter(&self, before: usize, after: usize) -> Margins {
        let margin = |count| Vec::from_iter(self.is_counter().then(|| Margin::values(count)));
        Margins { before: margin(before), after: margin(after) }
    }
}
