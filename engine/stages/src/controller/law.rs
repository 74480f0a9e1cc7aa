//! The arithmetic of proportional and integral control.
//!
//! An *error* is in bands here: at 1 it takes the output from its minimum to its maximum. The integral is in the output's own
//! unit, so an edit of the band or of a limit leaves a valve where the load needs it.

use swale_crds::controller::{Action, Output, Parameters};

pub(super) struct Law {
    /// Negative where more output lowers the value.
    band: f64,
    /// In milliseconds.
    integral_time: Option<f64>,
    min: f64,
    max: f64,
}

impl Law {
    pub(super) fn new(given: &Parameters) -> Self {
        let Output { min, max, .. } = given.output;
        let band = if given.action == Action::Raise { given.band } else { -given.band };
        Self { band, integral_time: given.integral_time.map(|time| time.millis() as f64), min, max }
    }

    /// Beyond one band the output is at a limit whatever the integral is.
    pub(super) fn error(&self, set_point: f64, value: f64) -> f64 {
        ((set_point - value) / self.band).clamp(-1.0, 1.0)
    }

    /// The integral to go on from, given the one that was stored, perhaps before an edit.
    pub(super) fn usable(&self, integral: Option<f64>) -> f64 {
        integral.filter(|_| self.integral_time.is_some()).unwrap_or(self.min).clamp(self.min, self.max)
    }

    /// The integral after an `error` has lasted for `millis`. It stops where the output reaches a limit, and so never winds up.
    pub(super) fn integrate(&self, integral: f64, error: f64, millis: i64) -> f64 {
        let Some(integral_time) = self.integral_time else { return integral };
        let proportional = error * (self.max - self.min);
        let unlimited = integral + proportional * (millis as f64 / integral_time);
        if error > 0.0 {
            unlimited.min(self.max - proportional).max(integral)
        } else {
            unlimited.max(self.min - proportional).min(integral)
        }
    }

    pub(super) fn output(&self, integral: f64, error: f64) -> f64 {
        let proportional = error * (self.max - self.min);
        let output = (integral + proportional).clamp(self.min, self.max);
        // An integral that has stopped at a limit may miss it by a rounding error, and a valve must shut all the way.
        let is_near = |limit: &f64| (output - limit).abs() < 1e-12 * (self.max - self.min);
        [self.min, self.max].into_iter().find(is_near).unwrap_or(output)
    }
}
