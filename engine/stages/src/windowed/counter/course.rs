//! What a counter's believed readings have shown of it. Odd values are measured against this, and not against fixed
//! numbers, since a counter may be in any unit and report at any pace.

use serde::{Deserialize, Serialize};
use swale_events::Timestamp;

use crate::windowed::summary::Point;

/// A rise of up to so many of the counter's largest steps is usual.
const USUAL_STEPS: f64 = 1.5;
/// A rise of more steps than this is a leap.
const LEAP_STEPS: f64 = 10.0;
/// A day's total that mostly stands still, as rain does, takes steps that differ this much more.
const SHOWER_FACTOR: f64 = 10.0;
/// While a counter has shown no step, a rise is a leap if it is over this much, and over [`FIRST_LEAP_SHARE`].
pub(super) const SMALL_VALUE: f64 = 20.0;
const FIRST_LEAP_SHARE: f64 = 0.05;
/// What is left of the largest step, and of the jitter, after each rise.
const FADING: f64 = 0.99;
/// A dip of up to so many steps is taken for jitter, if the like has happened before.
const JITTER_STEPS: f64 = 3.0;
/// The share of its readings in which a steady counter may stand still.
const MAX_STILLNESS: f64 = 0.25;
/// The longest day, which is the one on which summer time ends.
const LONGEST_DAY_MILLIS: i64 = 25 * 3_600_000;
/// A counter that has risen so many times since it left a course is not expected back.
const MAX_RISES_AWAY: u32 = 40;
/// The values at which registers of 16, 24 and 32 bits, and dials of four to nine digits, start again.
const MODULI: [f64; 11] =
    [655.36, 6_553.6, 65_536.0, 16_777_216.0, 4_294_967_296.0, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9];

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Course {
    /// The latest reading that was believed.
    pub(super) last: Point,
    /// The latest glitch, if no reading has been believed since.
    pub(super) dropped: Option<Point>,
    pub(super) readings: u32,
    /// The largest recent rise from one reading to the next; none until the counter has risen.
    pub(super) step: Option<f64>,
    /// The usual time between readings, in milliseconds.
    pace: Option<f64>,
    /// The share of recent readings in which it stood still.
    stillness: f64,
    /// How far it may dip without doubt.
    pub(super) jitter: f64,
    first_at: Timestamp,
    /// When it last was at zero, or started again from there.
    zero_at: Option<Timestamp>,
    /// The times of the readings before and after its last reset.
    pub(super) reset: Option<(Timestamp, Timestamp)>,
    pub(super) former: Option<Former>,
}

/// The course that a counter has left. A glitch may outlast the wait for a verdict, and then it ends in a return here.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Former {
    pub(super) last: Point,
    /// What has been added since, which a return must not add again.
    pub(super) added: f64,
    /// The part of that which the reading that left has added.
    pub(super) jump: f64,
    pub(super) readings: u32,
    rises: u32,
}

impl Former {
    /// Whether the counter has stood still since it left. The reading with which it left may have added something.
    pub(super) fn is_still(&self) -> bool {
        self.rises == 0
    }
}

impl Course {
    pub(super) fn new(first @ (time, value): Point) -> Self {
        Self {
            last: first,
            dropped: None,
            readings: 1,
            step: None,
            pace: None,
            stillness: 0.5,
            jitter: 0.0,
            first_at: time,
            zero_at: (value == 0.0).then_some(time),
            reset: None,
            former: None,
        }
    }

    pub(super) fn level(&self) -> f64 {
        self.last.1
    }

    /// The least value that is no fall.
    pub(super) fn floor(&self) -> f64 {
        self.level() - self.jitter
    }

    pub(super) fn pace(&self) -> Option<f64> {
        self.pace
    }

    /// How many readings' worth of time lies between two times; at least one.
    fn intervals(&self, from: Timestamp, to: Timestamp) -> f64 {
        self.pace.map_or(1.0, |pace| ((to - from) as f64 / pace).max(1.0))
    }

    /// The largest rise between two times that raises no doubt at all.
    pub(super) fn usual(&self, from: Timestamp, to: Timestamp) -> f64 {
        USUAL_STEPS * self.step.unwrap_or(0.0) * self.intervals(from, to)
    }

    /// The largest rise from a reading that is no leap.
    pub(super) fn limit(&self, (from, value): Point, to: Timestamp) -> f64 {
        let Some(step) = self.step else { return SMALL_VALUE.max(value.abs() * FIRST_LEAP_SHARE) };
        let factor = if self.is_showery() { SHOWER_FACTOR } else { 1.0 };
        LEAP_STEPS * factor * step * self.intervals(from, to)
    }

    /// Time that has passed in glitches excuses only a usual rise, or a stuck value would in the end be believed.
    pub(super) fn is_leap(&self, (time, value): Point) -> bool {
        let rise = value - self.level();
        let (heard_at, dropped_value) = self.dropped.unwrap_or(self.last);
        let is_stuck = self.dropped.is_some() && value == dropped_value;
        rise > self.limit((heard_at, self.level()), time)
            && (is_stuck || rise > self.usual(self.last.0, time))
    }

    /// Whether it rises with nearly every reading, as a house's energy does and rain doesn't.
    pub(super) fn is_steady(&self) -> bool {
        self.stillness < MAX_STILLNESS
    }

    pub(super) fn was_zero_within_a_day(&self) -> bool {
        self.zero_at.is_some_and(|time| self.last.0 - time <= LONGEST_DAY_MILLIS)
    }

    /// Whether all that it shows may have come since midnight.
    pub(super) fn may_be_a_days_total(&self) -> bool {
        let is_new = self.last.0 - self.first_at <= LONGEST_DAY_MILLIS;
        self.was_zero_within_a_day() || is_new && self.is_low()
    }

    /// Whether a few leaps would take it from zero to its level.
    pub(super) fn is_low(&self) -> bool {
        self.level() <= self.step.map_or(SMALL_VALUE, |step| 3.0 * LEAP_STEPS * step)
    }

    pub(super) fn is_showery(&self) -> bool {
        !self.is_steady() && self.may_be_a_days_total()
    }

    /// What was left to the top of its register, if a usual step has taken it over the top to this reading.
    pub(super) fn rest_of_wrap(&self, (time, value): Point) -> f64 {
        let reach = self.usual(self.last.0, time);
        let is_passed =
            |top: &f64| self.level() < *top && top - self.level() + value <= reach && reach < top / 50.0;
        MODULI.into_iter().find(is_passed).map_or(0.0, |top| top - self.level())
    }

    /// Takes a reading that is no fall, and gives its rise.
    pub(super) fn rise_to(&mut self, (time, value): Point) -> f64 {
        let rise = (value - self.level()).max(0.0);
        if rise > 0.0 {
            let step = rise / self.intervals(self.last.0, time);
            // A first rise may be the least that it can show, however long it took. One leap must not make the next
            // ones look usual.
            self.step = Some(self.step.map_or(rise, |known| step.clamp(known * FADING, known * 2.0)));
            self.jitter *= FADING;
        }
        let weight = 1.0 / f64::from(self.readings.min(63) + 1);
        self.stillness += (f64::from(u8::from(rise == 0.0)) - self.stillness) * weight;
        let interval = ((time - self.dropped.unwrap_or(self.last).0) as f64).max(1.0);
        self.pace = Some(self.pace.map_or(interval, |pace| pace + (interval.min(4.0 * pace) - pace) / 8.0));
        self.move_to((time, value.max(self.level())), rise);
        rise
    }

    /// Goes on from a reading that has `added` so much.
    pub(super) fn move_to(&mut self, reading @ (time, value): Point, added: f64) {
        self.last = reading;
        self.dropped = None;
        self.readings = self.readings.saturating_add(1);
        if value == 0.0 {
            self.zero_at = Some(time);
        }
        if let Some(former) = &mut self.former {
            former.added += added;
            if former.readings == 0 {
                former.jump = added;
            }
            former.rises += u32::from(added > 0.0 && former.readings > 0);
            former.readings = former.readings.saturating_add(1);
        }
        self.former.take_if(|former| former.rises > MAX_RISES_AWAY);
    }

    /// Remembers the present course, which the next reading leaves. An earlier one that lay far higher is the likelier to
    /// be the true one, if the counter has not moved since.
    pub(super) fn leave(&mut self) {
        if self.former.is_none_or(|former| !former.is_still() || former.last.1 < 2.0 * self.level()) {
            self.former = Some(Former { last: self.last, added: 0.0, jump: 0.0, readings: 0, rises: 0 });
        }
    }

    /// Takes back the reset that a dropout was taken for.
    pub(super) fn return_to(&mut self, reading: Point, former: &Former) {
        if self.reset.is_some_and(|(_, after)| after > former.last.0) {
            self.reset = None;
            self.zero_at = None;
        }
        self.move_to(reading, 0.0);
    }

    pub(super) fn note_reset(&mut self, time: Timestamp) {
        self.reset = Some((self.last.0, time));
        self.zero_at = Some(time);
    }

    /// A level that is weighed or rounded dips again and again, and each dip taken for a set-back would add to the total.
    pub(super) fn note_dip(&mut self, value: f64) {
        let depth = self.level() - value;
        if depth <= JITTER_STEPS * self.step.unwrap_or(0.0) && depth < self.level() / LEAP_STEPS {
            self.jitter = self.jitter.max(2.0 * depth);
        }
    }
}
