//! One key's model. It learns once a step, from the forecasts whose time has come.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::course::{Course, INPUTS};
use super::day::{Day, HOUR};
use super::errors::{Mean, Spread, Trial};
use super::regression::Regression;

/// How many steps `ahead` has, and so about how many forecasts wait to be checked.
const STEPS: i64 = 4;
/// A change counts as this many typical ones at most, so that a spike teaches little.
const MAX_CHANGE: f64 = 12.0;
/// The day's changes are stored as `f32`.
pub(super) const MAX_VALUE: f64 = 1e30;

#[derive(Serialize, Deserialize)]
pub(super) struct Model {
    ahead: i64,
    /// As of the last step.
    course: Course,
    day: Day,
    /// The change so far in the day's present slot.
    unfinished: f64,
    /// The mean size of a change over `ahead`. All else is measured in it, so units and scales don't matter.
    typical: Mean,
    waiting: VecDeque<Example>,
    regression: Regression,
    trial: Trial,
    spread: Spread,
}

/// A forecast that waits for the true value.
#[derive(Serialize, Deserialize)]
struct Example {
    time: i64,
    /// Since the step before.
    interval: i64,
    value: f64,
    inputs: [f32; INPUTS],
    change: f32,
    expected_error: f32,
}

/// The value for which a forecast was made.
struct Truth {
    value: f64,
    /// A line between two readings is smoother than readings are, so the error from it is too small by about this factor.
    smoothing: f64,
}

pub(super) struct Prediction {
    pub(super) value: f64,
    pub(super) lower: f64,
    pub(super) upper: f64,
}

impl Model {
    pub(super) fn new(ahead: i64, (time, value): (i64, f64)) -> Self {
        Self {
            ahead,
            course: Course::new(time, value),
            day: Day::new(),
            unfinished: 0.0,
            typical: Mean::default(),
            waiting: VecDeque::new(),
            regression: Regression::new(),
            trial: Trial::default(),
            spread: Spread::new(),
        }
    }

    pub(super) fn ahead(&self) -> i64 {
        self.ahead
    }

    pub(super) fn confidence(&self) -> f64 {
        self.spread.confidence
    }

    /// For another `ahead` it starts again, but for what it knows of the day.
    pub(super) fn aim_at(&mut self, ahead: i64, confidence: f64) {
        if ahead != self.ahead {
            self.start_again(ahead);
        }
        self.spread.aim_at(confidence);
    }

    fn start_again(&mut self, ahead: i64) {
        let day = std::mem::replace(&mut self.day, Day::new());
        let fresh = Self::new(ahead, (self.course.time, self.course.value));
        *self = Self { course: self.course, day, unfinished: self.unfinished, ..fresh };
    }

    /// That of its last step.
    pub(super) fn time(&self) -> i64 {
        self.course.time
    }

    /// Whether it has yet been able to check a forecast of a value that changed.
    pub(super) fn has_seen_change(&self) -> bool {
        self.typical.value > 0.0
    }

    /// Whether a value is so far from the last step's that it may be a spike.
    pub(super) fn is_leap(&self, value: f64) -> bool {
        (value - self.course.value).abs() > self.most()
    }

    /// Whether a reading at `time` is the first of a new step.
    pub(super) fn is_due(&self, time: i64) -> bool {
        let step = self.ahead / STEPS;
        time.div_euclid(step) > self.course.time.div_euclid(step)
    }

    /// Drops the forecasts that wait, for a clock that was set back to `time`. What it has learned stays.
    pub(super) fn rewind(&mut self, time: i64) {
        self.waiting.clear();
        self.course.time = time;
    }

    /// None until the model has done better than "no change". The reading is not older than the last step.
    pub(super) fn predict(&self, (time, value): (i64, f64)) -> Option<Prediction> {
        if !self.trial.is_passed {
            return None;
        }
        let course = if time > self.course.time { self.course_after((time, value)) } else { self.course };
        let value =
            value + self.regression.predict(&course.inputs(&self.day, self.ahead, self.typical.value));
        let (below, above) = self.spread.margins(self.spread.expected(time));
        Some(Prediction { value, lower: value - below, upper: value + above })
    }

    /// Takes a reading that [is due](Self::is_due).
    pub(super) fn step(&mut self, (time, value): (i64, f64)) {
        let before = self.course;
        let mut has_learned = false;
        // A reading that is up to half a step early is nearer than the next step's will be.
        let made_by = time - self.ahead + self.ahead / (2 * STEPS);
        while let Some(example) = self.waiting.pop_front_if(|example| example.time <= made_by) {
            if let Some(truth) = self.value_at(example.time + self.ahead, (time, value)) {
                has_learned |= self.learn(&example, truth);
            }
        }
        if has_learned {
            self.regression.solve();
        }

        self.course = self.course_after((time, value));
        self.unfinished = if self.is_gap(time - before.time) {
            0.0
        } else {
            self.day.learn(
                (before.time, time),
                self.limited(value - before.value),
                self.unfinished,
                self.most(),
            )
        };
        let inputs = self.course.inputs(&self.day, self.ahead, self.typical.value);
        self.waiting.push_back(Example {
            time,
            interval: time - before.time,
            value,
            inputs: inputs.map(|input| input as f32),
            change: self.regression.predict(&inputs) as f32,
            expected_error: self.spread.expected(time) as f32,
        });
    }

    fn is_gap(&self, interval: i64) -> bool {
        interval > (2 * self.ahead).max(3 * HOUR)
    }

    /// The largest change that it believes at once.
    fn most(&self) -> f64 {
        if self.has_seen_change() { MAX_CHANGE * self.typical.value } else { f64::INFINITY }
    }

    fn limited(&self, change: f64) -> f64 {
        change.clamp(-self.most(), self.most())
    }

    fn course_after(&self, (time, value): (i64, f64)) -> Course {
        let change = self.limited(value - self.course.value);
        if self.is_gap(time - self.course.time) {
            self.course.after_gap((time, value), change, &self.day, self.ahead)
        } else {
            self.course.after((time, value), change, &self.day, self.ahead)
        }
    }

    /// The value at `due`, by the last step's reading and this one. None if they are too far apart to tell.
    fn value_at(&self, due: i64, (time, value): (i64, f64)) -> Option<Truth> {
        let interval = time - self.course.time;
        let (distance, nearest) = if time - due <= due - self.course.time {
            (time - due, value)
        } else {
            (due - self.course.time, self.course.value)
        };
        if distance <= self.ahead / (2 * STEPS) {
            return Some(Truth { value: nearest, smoothing: 1.0 });
        }
        let share_left = (time - due) as f64 / interval as f64;
        // The variance of a Brownian bridge, as a share of that of a whole `ahead`.
        let unseen = share_left * (due - self.course.time) as f64 / self.ahead as f64;
        // Between readings that are further apart than that, the errors would seem smaller than they are.
        (interval <= self.ahead + self.ahead / (2 * STEPS)).then(|| Truth {
            value: value - (value - self.course.value) * share_left,
            smoothing: 1.0 / (1.0 - unseen).max(0.1).sqrt(),
        })
    }

    /// False if there was nothing to learn, since the value has never changed.
    fn learn(&mut self, example: &Example, truth: Truth) -> bool {
        let change = truth.value - example.value;
        // Forecasts that overlap have much the same error, so those of one `ahead` count as one together.
        let share = (example.interval as f64 / self.ahead as f64).clamp(0.01, 1.0);
        // Weeks without any change must not make the next ordinary one look like a spike.
        if change != 0.0 {
            self.typical.add(self.limited(change).abs(), share, 36.0);
        }
        let typical = self.typical.value;
        if typical < 1.0 / MAX_VALUE {
            return false;
        }
        let forecast = f64::from(example.change);
        let error = change - forecast;
        if example.expected_error > 0.0 {
            self.spread.calibrate(error * truth.smoothing, example.expected_error.into(), share);
        }
        self.spread.add(self.limited(error).abs() * truth.smoothing, (example.time, example.interval), share);
        self.trial.add(((change.abs() - error.abs()) / typical).clamp(-3.0, 3.0), share);

        // Huber's weight for a large error, and a like one for inputs that are far out.
        let inputs = example.inputs.map(|input| f64::from(input) / typical);
        let reach = inputs.iter().map(|input| input * input).sum::<f64>() / (MAX_CHANGE * MAX_CHANGE);
        let weight = 1.0 / ((error.abs() / typical).max(0.6) * reach.max(1.0));
        self.regression.add(&inputs, change / typical, share, weight);
        true
    }
}
