//! What a doubted reading was, by the readings that follow it.

use swale_events::Timestamp;

use super::course::{Course, SMALL_VALUE};
use super::midnight::{self, Interval, Midnights};
use crate::windowed::summary::Point;

/// The most readings that wait for a verdict. Meters drop out for up to fifteen.
pub(super) const MAX_DOUBTED: usize = 20;
/// So many rises show that a counter goes on from a level.
const RISES_TO_GO_ON: usize = 3;
/// It takes so many readings to tell a steady counter from a rainy day.
pub(super) const READINGS_TO_TELL: u32 = 10;
/// A leap that goes on rising is believed after this long, however few the readings.
const MAX_DOUBT_MILLIS: i64 = 4 * 86_400_000;
/// A leap of so many times the limit is not believed for standing still: it is an error value, such as 65535.
const ABSURD_LEAPS: f64 = 100.0;
/// Likewise while the counter has shown no step, if it also more than doubles the level.
const ABSURD_FIRST_RISE: f64 = 500.0;
/// A leap that no reading follows is believed up to so many times the limit.
const MODEST_LEAPS: f64 = 4.0;
/// A counter that often stands still rises in bursts. Such a leap of its is believed up to this share of its level.
const BURST_SHARE: f64 = 0.05;
/// A first rise of so many of the steps that follow shows that the readings before it were a dropout.
const DROPOUT_STEPS: f64 = 300.0;
/// Likewise, where the counter then rises with every reading.
const STEADY_DROPOUT_STEPS: f64 = 50.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    /// So many readings, from the doubted one on, were off the course.
    Glitch(usize),
    Rise,
    Reset {
        is_daily: bool,
    },
    SetBack,
    /// The counter is back on its former course, so the readings since it left were glitches.
    Return,
    /// The counter's first readings were glitches, and its course starts here.
    Start,
}

/// How soon a verdict is needed.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::windowed) enum Need {
    WhenSure,
    /// For a value so far: the likeliest, except that a leap adds nothing until it is sure.
    SoFar,
    /// For a window that closes: the likeliest.
    Now,
}

/// A doubted reading, with all that speaks for and against it.
pub(super) struct Case<'a> {
    pub(super) course: &'a Course,
    /// The doubted reading, and then those that have followed it.
    pub(super) readings: &'a [Point],
    pub(super) midnights: &'a Midnights,
    /// Whether each reading gives a result, so that a leap can't wait as long.
    pub(super) is_urgent: bool,
}

/// The readings that go on from a doubted one.
#[derive(Default)]
struct Sequel {
    readings: usize,
    rises: usize,
    smallest_rise: f64,
    largest_rise: f64,
}

impl Case<'_> {
    /// None if further readings must decide.
    pub(super) fn verdict(&self, need: Need) -> Option<Verdict> {
        let (time, value) = self.readings[0];
        let need = if self.readings.len() >= MAX_DOUBTED { Need::Now } else { need };
        if value < self.course.floor() {
            self.of_fall(need)
        } else if value - self.course.level() > self.course.usual(self.course.last.0, time)
            || self.course.is_leap((time, value))
        {
            self.of_rise(need)
        } else {
            Some(Verdict::Rise)
        }
    }

    /// Whether the doubted reading is so odd that a window should wait for its verdict.
    pub(super) fn is_worth_a_wait(&self) -> bool {
        let doubted = self.readings[0];
        if doubted.1 < self.course.floor() {
            !self.is_daily_reset(0, 1)
        } else {
            self.course.is_leap(doubted)
        }
    }

    /// The counter's largest step. Until it has shown one, that of the readings after the doubted one stands for it.
    pub(super) fn step(&self) -> Option<f64> {
        let following = || Some(self.sequel(self.readings).largest_rise).filter(|rise| *rise > 0.0);
        self.course.step.or_else(following)
    }

    /// What goes on from the first of `readings`, passing over any glitches among the rest.
    fn sequel(&self, readings: &[Point]) -> Sequel {
        // A leap that was passed over for want of a sequel has one now, if the doubted reading goes on from it.
        let is_below = |(_, value): &Point| self.course.level() < *value && *value < readings[0].1;
        let (mut last, rest) = match self.course.dropped.filter(is_below) {
            Some(dropped) => (dropped, readings),
            None => (readings[0], &readings[1..]),
        };
        let own_rise = last.1 - self.course.level();
        let mut sequel = Sequel { smallest_rise: f64::INFINITY, ..Sequel::default() };
        for &(time, value) in rest {
            let rise = value - last.1;
            let most = match self.course.step {
                Some(_) => self.course.limit(last, time).max(2.0 * own_rise),
                None => self.course.limit(last, time).max(2.0 * own_rise).max(-own_rise / 2.0),
            };
            if rise < -self.course.jitter || rise > most {
                continue;
            }
            sequel.readings += 1;
            if rise > 0.0 {
                sequel.rises += 1;
                sequel.smallest_rise = sequel.smallest_rise.min(rise);
                sequel.largest_rise = sequel.largest_rise.max(rise);
            }
            last = (time, value.max(last.1));
        }
        sequel
    }

    fn of_fall(&self, need: Need) -> Option<Verdict> {
        let (course, (time, value)) = (self.course, self.readings[0]);
        if value < 0.0 && course.level() >= 0.0 && course.level() - value > course.limit(course.last, time) {
            return Some(Verdict::Glitch(1));
        }
        let back = (1..self.readings.len()).find(|nth| self.ends_fall(*nth));
        match back {
            Some(nth) if !self.has_climbed_back(nth) => Some(Verdict::Glitch(nth)),
            None if need == Need::WhenSure && self.sequel(self.readings).rises < RISES_TO_GO_ON => None,
            _ => Some(self.believed_fall(back.unwrap_or(self.readings.len()))),
        }
    }

    /// Whether a reading is at the old level again, or has leapt most of the way there.
    fn ends_fall(&self, nth: usize) -> bool {
        let (course, (time, value), before) = (self.course, self.readings[nth], self.readings[nth - 1]);
        let share = if course.step.is_some() { 0.5 } else { 0.9 };
        let is_most_of_the_way = value - self.readings[0].1 > (course.level() - self.readings[0].1) * share;
        value >= course.floor() || is_most_of_the_way && value - before.1 > course.limit(before, time)
    }

    /// Whether the counter has reached its old level by counting up from the fall, and not by the end of a glitch.
    fn has_climbed_back(&self, nth: usize) -> bool {
        let (course, (time, value), before) = (self.course, self.readings[nth], self.readings[nth - 1]);
        let (jump, usual) = (value - before.1, course.usual(before.0, time));
        let sequel = self.sequel(&self.readings[..nth]);
        let most = if self.is_near_zero() { course.limit(before, time) } else { usual };
        if sequel.rises > 0 && jump <= most.max(2.0 * sequel.largest_rise) {
            return true;
        }
        // Only a counter that is known to start again daily may do so, and then land just on its course in one jump.
        let rise = value - course.level();
        let fits_course = if course.is_steady() && course.readings >= READINGS_TO_TELL {
            rise <= course.usual(course.last.0, time)
        } else {
            !course.was_zero_within_a_day() && rise < jump / 10.0
        };
        let is_known = course.reset.is_some_and(|reset| midnight::recurs(reset, self.interval(0)));
        self.is_daily_reset(0, nth) && (is_known || !fits_course || jump <= 2.0 * usual)
    }

    /// `low` is how many readings have stayed below the old level.
    fn believed_fall(&self, low: usize) -> Verdict {
        let is_daily = self.is_daily_reset(0, low);
        if !is_daily && self.is_return() {
            Verdict::Return
        } else if is_daily || self.is_near_zero() {
            Verdict::Reset { is_daily }
        } else {
            Verdict::SetBack
        }
    }

    /// Whether the counter can have got from zero to the doubted value since its last reading.
    fn is_near_zero(&self) -> bool {
        let (course, (time, value)) = (self.course, self.readings[0]);
        let mut known = *course;
        known.step = self.step();
        let limit = known.limit((course.last.0, 0.0), time);
        let is_within = |most: f64, share: f64| value <= most && value < course.level() * share;
        is_within(known.usual(course.last.0, time), 0.9)
            || is_within(limit, 0.5)
            || is_within(10.0 * limit, 0.02)
    }

    fn before(&self, nth: usize) -> Point {
        nth.checked_sub(1).map_or(self.course.last, |before| self.readings[before])
    }

    fn interval(&self, nth: usize) -> Interval {
        (self.before(nth).0, self.readings[nth].0)
    }

    /// Whether the `nth` reading is a daily total's first of a new day. `lasted` is how many readings the level on the
    /// doubted side of it has had, since a glitch is mostly short.
    fn is_daily_reset(&self, nth: usize, lasted: usize) -> bool {
        let (course, interval) = (self.course, self.interval(nth));
        if !course.may_be_a_days_total() || self.readings[nth].1 >= self.before(nth).1 * 0.9 {
            return false;
        }
        let is_lasting = lasted >= RISES_TO_GO_ON && !course.is_steady();
        self.midnights.lie_in(interval)
            || match course.reset {
                Some(reset) => {
                    midnight::recurs(reset, interval)
                        || is_lasting && midnight::nearly_recurs(reset, interval)
                }
                None => is_lasting && midnight::holds_half_hour(interval),
            }
    }

    fn of_rise(&self, need: Need) -> Option<Verdict> {
        let (course, doubted) = (self.course, self.readings[0]);
        let (rise, is_leap) = (doubted.1 - course.level(), course.is_leap(doubted));
        for nth in 1..self.readings.len() {
            if !self.is_absurd() && self.is_daily_reset(nth, nth) {
                return Some(Verdict::Rise);
            }
            if self.ends_rise(nth) {
                let was_set_back = !is_leap && self.has_counted_up(nth);
                return Some(if was_set_back { Verdict::Rise } else { Verdict::Glitch(nth) });
            }
        }
        let sequel = self.sequel(self.readings);
        let is_sure = if is_leap {
            // A glitch may rise with the true count, as when one bit is wrong, so a lone leap waits longer.
            let is_new_pace = sequel.smallest_rise >= rise / 4.0;
            let is_overdue = self.newest() - doubted.0 > MAX_DOUBT_MILLIS;
            sequel.rises >= RISES_TO_GO_ON && (is_new_pace || is_overdue || self.is_urgent)
        } else {
            let rises = self.readings.windows(2).filter(|pair| pair[1].1 > pair[0].1.max(doubted.1)).count();
            rises >= RISES_TO_GO_ON || course.is_showery() && sequel.readings >= RISES_TO_GO_ON
        };
        if !is_sure && need == Need::WhenSure {
            return None;
        }
        let stands = sequel.readings >= 2 && !course.is_steady();
        let is_likely =
            sequel.rises > 0 || !self.is_absurd() && (stands || course.step.is_none() || self.is_modest());
        Some(if self.is_return() {
            Verdict::Return
        } else if self.is_start(&sequel) {
            Verdict::Start
        } else if is_sure || !is_leap || is_likely && need == Need::Now {
            Verdict::Rise
        } else {
            Verdict::Glitch(1)
        })
    }

    fn newest(&self) -> Timestamp {
        self.readings[self.readings.len() - 1].0
    }

    /// Whether a reading has come down from the doubted rise to the old course.
    fn ends_rise(&self, nth: usize) -> bool {
        let (course, (time, value)) = (self.course, self.readings[nth]);
        let (rise, doubted_rise) = (value - course.level(), self.readings[0].1 - course.level());
        let is_near = rise <= course.usual(course.last.0, time)
            || rise < doubted_rise / 2.0
                && (course.step.is_none() || rise <= course.limit(course.last, time));
        // While a leap lasts the true count may pass it, and then only the fall shows its end.
        let is_lower = rise < doubted_rise - course.jitter
            || course.is_leap(self.readings[0]) && value < self.before(nth).1 - course.jitter;
        value >= course.floor() && is_lower && is_near
    }

    /// Whether the counter has come to the `nth` reading step by step, from below its old level.
    fn has_counted_up(&self, nth: usize) -> bool {
        let [.., (_, first), (_, second), (_, third)] = self.readings[..=nth] else { return false };
        first < second && second < self.course.floor() && third - second <= 2.0 * (second - first)
    }

    /// Whether a leap with too few readings after it, as in a recording's last row, is likelier real than a glitch.
    fn is_modest(&self) -> bool {
        let (course, (time, value)) = (self.course, self.readings[0]);
        // A steady counter that has stopped at the leap is stuck.
        let most_readings = if course.is_steady() { 1 } else { 2 };
        if self.readings.len() > most_readings || course.dropped.is_some() {
            return false;
        }
        let rise = value - course.level();
        let is_burst = course.is_showery() || !course.is_steady() && rise <= BURST_SHARE * course.level();
        is_burst || rise <= MODEST_LEAPS * course.limit(course.last, time)
    }

    fn is_absurd(&self) -> bool {
        let (course, (time, value)) = (self.course, self.readings[0]);
        let rise = value - course.level();
        match course.step {
            Some(_) if course.is_showery() => rise > 10.0 * course.limit(course.last, time),
            Some(_) => rise > ABSURD_LEAPS * course.limit(course.dropped.unwrap_or(course.last), time),
            None => rise > ABSURD_FIRST_RISE.max(course.level().abs()),
        }
    }

    /// Whether the doubted reading is the counter's first true one.
    fn is_start(&self, sequel: &Sequel) -> bool {
        let (course, value) = (self.course, self.readings[0].1);
        if course.step.is_some() || course.level() > value / 2.0 {
            return false;
        }
        let rise = value - course.level();
        if sequel.rises == 0 {
            return sequel.readings > 0 && course.level().abs() <= SMALL_VALUE && self.is_absurd();
        }
        // A dry spell may end in a cloudburst and then a drizzle, but that seldom rises with every reading for long.
        let is_steady = sequel.rises == sequel.readings && (course.readings <= 2 || sequel.rises >= 10);
        rise > sequel.largest_rise * if is_steady { STEADY_DROPOUT_STEPS } else { DROPOUT_STEPS }
    }

    /// Whether the doubted reading lies where the counter's former course would have taken it.
    fn is_return(&self) -> bool {
        let (course, (time, value)) = (self.course, self.readings[0]);
        let Some(former) = course.former else { return false };
        let (move_size, rise) = ((value - course.level()).abs(), value - former.last.1);
        let usual = course.usual(course.last.0, time);
        let is_towards_it = (value < course.level()) == (former.last.1 < course.level());
        // After a dropout a meter may be back with any later total, or with an older one that it had saved.
        if former.is_still() && is_towards_it && course.level() < former.last.1 / 2.0 {
            return move_size > 2.0 * usual && value > former.last.1 / 2.0;
        }
        // A wrong level that rises does so with the true count. One that stands still hides it.
        let is_as_expected = if former.is_still() {
            rise <= course.usual(former.last.0, time) + usual && rise < move_size.max(usual)
        } else {
            (rise - (former.added - former.jump)).abs() <= 2.0 * usual
        };
        let is_own_move =
            if value < course.level() { move_size <= former.jump } else { move_size > 2.0 * usual };
        is_towards_it && is_own_move && rise >= 0.0 && is_as_expected
    }
}
