//! What a key usually does at each time of the day.

use serde::{Deserialize, Serialize};

pub(super) const HOUR: i64 = 3_600_000;
pub(super) const DAY: i64 = 24 * HOUR;
const SLOTS: i64 = 96;
const SLOT: i64 = DAY / SLOTS;
/// The usual change is the mean of about so many days.
const USUAL_DAYS: u8 = 12;

/// The change in each quarter of an hour of the day, in UTC. Changes, unlike levels, stay true while the seasons move.
#[derive(Serialize, Deserialize)]
pub(super) struct Day(Vec<Slot>);

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Slot {
    usual: f32,
    lately: f32,
    /// How often it has been seen, up to `USUAL_DAYS`.
    days: u8,
}

/// The change over some span of the day.
#[derive(Clone, Copy, Default)]
pub(super) struct Change {
    pub(super) usual: f64,
    /// Mostly yesterday's.
    pub(super) lately: f64,
}

impl Day {
    pub(super) fn new() -> Self {
        Self(vec![Slot::default(); SLOTS as usize])
    }

    pub(super) fn change(&self, from: i64, to: i64) -> Change {
        let days = (to - from) / DAY;
        let rest = self.change_within_a_day(from + days * DAY, to);
        if days == 0 {
            return rest;
        }
        let whole = self.change_within_a_day(0, DAY);
        Change {
            usual: rest.usual + days as f64 * whole.usual,
            lately: rest.lately + days as f64 * whole.lately,
        }
    }

    fn change_within_a_day(&self, from: i64, to: i64) -> Change {
        let mut change = Change::default();
        let mut time = from;
        while time < to {
            let number = time.div_euclid(SLOT);
            let end = to.min((number + 1) * SLOT);
            let share = (end - time) as f64 / SLOT as f64;
            let slot = &self.0[number.rem_euclid(SLOTS) as usize];
            change.usual += share * f64::from(slot.usual);
            change.lately += share * f64::from(slot.lately);
            time = end;
        }
        change
    }

    /// Takes the `change` between two times, spread evenly. Each slot that ends between them takes its share, with what
    /// `unfinished` holds from before. Gives the share of the slot that is unfinished now.
    ///
    /// Those slots are held to `most`, which rids them of a spike from before anything was known to be typical.
    pub(super) fn learn(
        &mut self,
        (from, to): (i64, i64),
        change: f64,
        mut unfinished: f64,
        most: f64,
    ) -> f64 {
        let rate = change / (to - from) as f64;
        let mut time = from;
        for number in from.div_euclid(SLOT)..to.div_euclid(SLOT) {
            let end = (number + 1) * SLOT;
            let seen = (unfinished + rate * (end - time) as f64) as f32;
            let slot = &mut self.0[number.rem_euclid(SLOTS) as usize];
            slot.days = USUAL_DAYS.min(slot.days + 1);
            slot.usual += (seen - slot.usual) / f32::from(slot.days);
            slot.lately += (seen - slot.lately) / f32::from(slot.days.min(2));
            slot.usual = slot.usual.clamp(-most as f32, most as f32);
            (time, unfinished) = (end, 0.0);
        }
        unfinished + rate * (to - time) as f64
    }
}
