//! Time-proportioning: a device that is only on or off gets a percentage as one pulse in each cycle.
//!
//! A pulse starts with its cycle, and ends by the latest percentage. A pulse or a pause that `minInterval` would not allow is
//! left out, and made up for in later cycles, so that the share is right on average.

use serde::{Deserialize, Serialize};
use swale_crds::actuator::Parameters;
use swale_events::Timestamp;

use crate::key::Key;
use crate::state::{Stored, Table, Tag};

/// When time leaps over more cycles than this, they are not gone through: their commands would all have expired.
const MAX_CYCLES_IN_A_LEAP: i64 = 10_000;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Cycle {
    /// From 0 to 1.
    share: f64,
    /// None until the device is first driven.
    began: Option<Timestamp>,
    /// How many milliseconds its pulse lasted, once that is over.
    pulse: Option<i64>,
    /// The milliseconds that earlier cycles have left for this one to make up.
    owed: i64,
}

/// Each group's present cycle. There are none for an Actuator without `cycle`.
pub(super) struct Cycles {
    /// In milliseconds, as is `min_interval`.
    length: Option<i64>,
    min_interval: i64,
    cycles: Table<Key, Cycle>,
}

impl Cycles {
    pub(super) fn new(given: &Parameters) -> Self {
        let length = given.cycle().map(|length| length.millis());
        Self { length, min_interval: given.min_interval.millis(), cycles: Table::new(Tag::Cycles) }
    }

    pub(super) fn set_percentage(&mut self, group: &Key, percentage: f64) {
        self.cycles.edit(group, Cycle::default).share = (percentage / 100.0).clamp(0.0, 1.0);
    }

    pub(super) fn is_in_pulse(&self, group: &Key) -> bool {
        self.cycles.get(group).is_some_and(|cycle| cycle.began.is_some() && cycle.pulse.is_none())
    }

    /// Takes a group's cycle on to `now`, and gives the time of its next step. No value comes before `watermark`.
    pub(super) fn advance(&mut self, group: &Key, now: Timestamp, watermark: Timestamp) -> Option<Timestamp> {
        let (length, before) = (self.length?, *self.cycles.get(group)?);
        let mut cycle = before;
        let mut began = cycle.began.unwrap_or(now);
        let is_over = now >= began + length;
        // A device that has had no pulse in this cycle, or is now wanted all the time, has no reason to wait for the next.
        let is_needed_now = cycle.pulse.is_some_and(|pulse| pulse == 0 || cycle.share == 1.0)
            && self.pulse(&cycle, length) > 0;
        if is_over {
            let left_out = cycle.wanted(length) - self.pulse(&cycle, length);
            cycle.owed = left_out.clamp(-self.min_interval, self.min_interval);
        }
        if cycle.share == 0.0 || cycle.share == 1.0 {
            cycle.owed = 0;
        }
        if is_over || is_needed_now {
            (began, cycle.pulse) = (now, None);
        }
        cycle.began = Some(began);
        let pulse_ends = began + self.pulse(&cycle, length);
        if cycle.pulse.is_none() && now >= pulse_ends {
            cycle.pulse = Some(now - began);
        }
        if cycle != before {
            self.cycles.insert(group, cycle);
        }
        if watermark < Timestamp::MAX
            && (watermark - now) / length > MAX_CYCLES_IN_A_LEAP
            && cycle.pulse.is_some()
        {
            return Some(watermark);
        }
        Some(if cycle.pulse.is_none() { pulse_ends } else { began + length })
    }

    /// How long the cycle's pulse is to be.
    fn pulse(&self, cycle: &Cycle, length: i64) -> i64 {
        match cycle.wanted(length) {
            _ if cycle.share == 0.0 => 0,
            wanted if cycle.share == 1.0 || length - wanted < self.min_interval => length,
            wanted if wanted < self.min_interval => 0,
            wanted => wanted,
        }
    }

    /// The group's next percentage starts a new cycle.
    pub(super) fn stop(&mut self, group: &Key) {
        self.cycles.remove(group);
    }

    pub(super) fn stop_all(&mut self) {
        self.cycles.remove_range(..);
    }

    pub(super) fn set_back(&mut self, millis: i64) {
        self.cycles.edit_all(|cycle| cycle.began = cycle.began.map(|time| time - millis));
    }

    pub(super) fn state(&mut self) -> &mut dyn Stored {
        &mut self.cycles
    }
}

impl Cycle {
    fn wanted(&self, length: i64) -> i64 {
        (self.share * length as f64).round() as i64 + self.owed
    }
}
