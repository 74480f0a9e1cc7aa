//! How a key's value has run of late, as the inputs of the regression.

use serde::{Deserialize, Serialize};

use super::day::{DAY, Day, HOUR};

pub(super) const INPUTS: usize = 10;
pub(super) type Inputs = [f64; INPUTS];

/// Sums and means that fade with time, and so take readings at any intervals.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Course {
    /// Of the last reading.
    pub(super) time: i64,
    pub(super) value: f64,
    last_change: f64,
    /// The changes beyond the usual ones, over about half of `ahead` and over about five hours.
    fresh_surprise: f64,
    surprise: f64,
    above_days_mean: f64,
    above_weeks_mean: f64,
    /// Where `above_days_mean` would be on a usual day.
    usually_above: f64,
    /// The sums of a regression of the last hours' changes on the usual ones. Its slope is low under cloud.
    seen_by_usual: f64,
    usual_squared: f64,
    mean_usual_squared: f64,
}

/// What is left after `elapsed` of something that fades in about `lifetime`. Unlike `exp`, it is the same on every machine.
fn left(elapsed: i64, lifetime: i64) -> f64 {
    let lifetimes = elapsed as f64 / lifetime as f64;
    1.0 / (1.0 + lifetimes + lifetimes * lifetimes / 2.0)
}

impl Course {
    pub(super) fn new(time: i64, value: f64) -> Self {
        Self { time, value, ..Self::default() }
    }

    /// The course after a later reading, which counts as a change of `change`.
    pub(super) fn after(&self, (time, value): (i64, f64), change: f64, day: &Day, ahead: i64) -> Self {
        let elapsed = time - self.time;
        let usual = day.change(self.time, time).usual;
        let (of_hours, of_day) = (left(elapsed, 6 * HOUR), left(elapsed, DAY));
        let usual_rate = usual * HOUR as f64 / elapsed as f64;
        let usual_squared = self.usual_squared * of_hours + usual * usual_rate;
        Self {
            time,
            value,
            last_change: self.last_change * left(elapsed, ahead / 8) + change,
            fresh_surprise: self.fresh_surprise * left(elapsed, ahead / 2) + change - usual,
            surprise: (self.surprise + change - usual) * left(elapsed, 5 * HOUR),
            above_days_mean: (self.above_days_mean + change) * of_day,
            above_weeks_mean: (self.above_weeks_mean + change) * left(elapsed, 5 * DAY),
            usually_above: (self.usually_above + usual) * of_day,
            seen_by_usual: self.seen_by_usual * of_hours + change * usual_rate,
            usual_squared,
            mean_usual_squared: usual_squared
                + (self.mean_usual_squared - usual_squared) * left(elapsed, 3 * DAY),
        }
    }

    /// The course after a gap, across which only the distances from the means say anything.
    pub(super) fn after_gap(&self, (time, value): (i64, f64), change: f64, day: &Day, ahead: i64) -> Self {
        let after = self.after((time, value), change, day, ahead);
        Self {
            last_change: 0.0,
            fresh_surprise: 0.0,
            surprise: 0.0,
            seen_by_usual: 0.0,
            usual_squared: 0.0,
            ..after
        }
    }

    /// Each is in the value's unit. `typical` is the typical size of a change over `ahead`.
    pub(super) fn inputs(&self, day: &Day, ahead: i64, typical: f64) -> Inputs {
        let coming = day.change(self.time, self.time + ahead);
        // The prior keeps the slope near 1 at night, when the usual changes are too small to tell it.
        let prior = 0.2 * self.mean_usual_squared + f64::MIN_POSITIVE;
        let swing = ((self.seen_by_usual + prior) / (self.usual_squared + prior) - 1.0).clamp(-1.5, 1.5);
        let direction = if typical > 0.0 { (coming.usual / typical).clamp(-2.0, 2.0) } else { 0.0 };
        [
            coming.usual,
            coming.lately,
            coming.usual * swing,
            self.last_change,
            self.fresh_surprise,
            self.surprise,
            self.above_days_mean,
            self.above_weeks_mean,
            self.usually_above,
            (self.above_days_mean - self.usually_above) * direction,
        ]
    }
}
