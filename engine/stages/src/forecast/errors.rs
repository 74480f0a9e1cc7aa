//! What a key's own errors say: whether its forecasts are worth giving, and how wide their bounds must be.

use serde::{Deserialize, Serialize};

use super::day::HOUR;

/// A mean of all that it has been given, until their shares add up to its memory. From then on it forgets.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Mean {
    pub(super) value: f64,
    count: f32,
}

impl Mean {
    pub(super) fn add(&mut self, value: f64, share: f64, memory: f32) {
        self.count = memory.min(self.count + share as f32);
        self.value += (value - self.value) * (share / f64::from(self.count)).min(1.0);
    }
}

/// A paired test of the forecasts' errors against those of "no change".
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Trial {
    gain: Mean,
    squared_gain: Mean,
    /// It stays passed. A warning that fell silent in odd weather would fail when it is needed most.
    pub(super) is_passed: bool,
}

impl Trial {
    const MIN_EXAMPLES: f32 = 18.0;
    const MEMORY: f32 = 100.0;
    /// A series that can't be foreseen loses a little on average, so it seldom gets this far by luck.
    const STANDARD_ERRORS: f64 = 1.5;

    /// `gain` is how much nearer than "no change" a forecast was, in typical changes.
    pub(super) fn add(&mut self, gain: f64, share: f64) {
        self.gain.add(gain, share, Self::MEMORY);
        self.squared_gain.add(gain * gain, share, Self::MEMORY);
        let Mean { value: mean, count } = self.gain;
        let variance = (self.squared_gain.value - mean * mean).max(0.0);
        let doubt = Self::STANDARD_ERRORS * (variance / f64::from(count)).sqrt();
        self.is_passed |= count >= Self::MIN_EXAMPLES && mean > doubt;
    }
}

/// Online conformal bounds. Each is a multiple of the error that is to be expected. A miss raises that multiple, and
/// each hit lowers it a little, so it settles where the misses have their share, whatever the errors' distribution.
#[derive(Serialize, Deserialize)]
pub(super) struct Spread {
    pub(super) confidence: f64,
    below: f64,
    above: f64,
    /// The mean size of an error.
    overall: Mean,
    /// The same by the hour of the forecast, over `overall`.
    by_hour: [f32; 24],
    /// The last few errors, over what their hours led it to expect.
    lately: f64,
}

fn hour(time: i64) -> usize {
    time.div_euclid(HOUR).rem_euclid(24) as usize
}

impl Spread {
    /// One error counts as this many expected ones at most.
    const MAX_ERROR: f64 = 8.0;

    pub(super) fn new() -> Self {
        Self {
            confidence: 0.0,
            below: 0.0,
            above: 0.0,
            overall: Mean::default(),
            by_hour: [1.0; 24],
            lately: 1.0,
        }
    }

    /// For a new confidence, the multiples start as those of a Laplace distribution.
    pub(super) fn aim_at(&mut self, confidence: f64) {
        if self.confidence != confidence {
            let multiple = Self::laplace(confidence);
            (self.confidence, self.below, self.above) = (confidence, multiple, multiple);
        }
    }

    /// Rounded, since the last digit of a logarithm differs between machines.
    fn laplace(confidence: f64) -> f64 {
        (-(1.0 - confidence).ln() * 100.0).round() / 100.0
    }

    /// The size of the error to expect of a forecast that is made at `time`.
    pub(super) fn expected(&self, time: i64) -> f64 {
        self.overall.value * (f64::from(self.by_hour[hour(time)]) + 0.05) * (0.6 + 0.4 * self.lately)
    }

    /// How far the bounds lie below and above a forecast.
    pub(super) fn margins(&self, expected: f64) -> (f64, f64) {
        (self.below * expected, self.above * expected)
    }

    /// Moves the bounds by the `error` of a forecast, which is the true value less that.
    pub(super) fn calibrate(&mut self, error: f64, expected: f64, share: f64) {
        let allowed = (1.0 - self.confidence) / 2.0;
        // Rare misses must each count for more, and so must the first ones.
        let haste = (60.0 / f64::from(self.overall.count + 10.0)).max(1.0);
        let rate = share * haste * 0.03 / allowed.sqrt();
        for (multiple, beyond) in [(&mut self.below, -error), (&mut self.above, error)] {
            let missed = f64::from(beyond > *multiple * expected);
            *multiple = (*multiple + rate * (missed - allowed)).max(0.0);
        }
    }

    /// Takes the size of the error of a forecast that was made at `time`, and stood for `interval` of the series.
    pub(super) fn add(&mut self, size: f64, (time, interval): (i64, i64), share: f64) {
        self.overall.add(size, share, 60.0);
        if self.overall.value > 0.0 {
            let relative = size / self.overall.value;
            let of_hour = &mut self.by_hour[hour(time)];
            let surprise = (relative / (f64::from(*of_hour) + 0.05)).min(Self::MAX_ERROR);
            self.lately += (surprise - self.lately) * share / 2.0;
            *of_hour += (relative as f32 - *of_hour) * interval.min(HOUR) as f32 / (10 * HOUR) as f32;
        }
    }
}
