//! From one counter's readings, in order of time, to what each of them adds.

use serde::{Deserialize, Serialize};
use swale_crds::Inventories;
use swale_crds::window::Shape;
use swale_crds::windowed::{Emit, Parameters};
use swale_events::Timestamp;

use super::course::Course;
use super::midnight::Midnights;
use super::verdict::{Case, Need, READINGS_TO_TELL, Verdict};
use crate::key::Key;
use crate::windowed::grid::Grid;
use crate::windowed::summary::Point;

/// What a reading adds, once it has its verdict.
#[derive(Clone, Copy)]
pub(super) struct Rise {
    pub(super) time: Timestamp,
    pub(super) amount: f64,
    /// How many readings this verdict shows to be glitches.
    pub(super) glitches: u32,
}

/// What the verdicts need to know of the windows.
pub(super) struct Rules {
    midnights: Midnights,
    shape: Shape,
    grid: Option<Grid>,
    /// Whether each reading gives a result.
    is_urgent: bool,
    inventories: Inventories,
}

impl Rules {
    pub(super) fn new(parameters: &Parameters) -> Self {
        let shape = parameters.window.shape.clone();
        Self {
            midnights: Midnights::new(&shape),
            grid: Grid::new(&shape),
            is_urgent: parameters.emit == Emit::OnReading || matches!(shape, Shape::Sliding { .. }),
            shape,
            inventories: parameters.inventories.clone(),
        }
    }

    /// Whether no result from that of the `newest` reading on can show a rise at `time`.
    fn has_passed(&self, time: Timestamp, newest: Timestamp) -> bool {
        self.is_urgent
            && match (&self.grid, &self.shape) {
                (Some(grid), _) => time < grid.window(grid.first_holding(newest)).start,
                (_, Shape::Sliding { size: length, .. } | Shape::Gap { gap: length }) => {
                    newest - time >= length.millis()
                }
                _ => false,
            }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Judge {
    course: Option<Course>,
    /// A reading that awaits its verdict, and those that have followed it.
    doubted: Vec<Point>,
    /// Goes into the next rises. It is negative if a glitch was believed, and positive if a leap was believed too late
    /// for its own window.
    balance: f64,
}

impl Judge {
    pub(super) fn starting_at(reading: Option<Point>) -> Self {
        Self { course: reading.map(Course::new), ..Self::default() }
    }

    /// Starts a new course if the reading at `time` is the first of another device, whose count has nothing to do with the last.
    pub(super) fn follow_device(
        &mut self,
        (key, time): (&Key, Timestamp),
        rules: &Rules,
        give: &mut impl FnMut(Rise),
    ) {
        let node = rules.inventories.node(key.group.as_deref(), key.node.as_deref());
        let Some((node, course)) = node.zip(self.course.as_ref()) else { return };
        if node.changes_device(course.last.0, time) {
            self.guess(Need::Now, rules, give);
            self.course = None;
        }
    }

    pub(super) fn take(&mut self, reading: Point, rules: &Rules, give: &mut impl FnMut(Rise)) {
        if self.course.is_none() {
            self.course = Some(Course::new(reading));
            return give(Rise { time: reading.0, amount: 0.0, glitches: 0 });
        }
        self.doubted.push(reading);
        while self.decide(Need::WhenSure, rules, give) {}
    }

    /// Gives every doubted reading its likeliest verdict.
    pub(super) fn guess(&mut self, need: Need, rules: &Rules, give: &mut impl FnMut(Rise)) {
        while self.decide(need, rules, give) {}
    }

    /// Makes the likeliest verdicts final for the readings before `until`, whose windows have closed.
    pub(super) fn conclude(&mut self, until: Timestamp, rules: &Rules, give: &mut impl FnMut(Rise)) {
        while self.matters_before(until, rules) && self.decide(Need::Now, rules, give) {}
        while self.decide(Need::WhenSure, rules, give) {}
    }

    /// Whether a verdict that is still open can change what the readings before `until` add. A counter that has
    /// fallen to 0 and stays there adds nothing either way.
    pub(super) fn matters_before(&self, until: Timestamp, rules: &Rules) -> bool {
        let Some(case) = self.case(rules).filter(|case| case.readings[0].0 < until) else { return false };
        let (course, first @ (_, value)) = (case.course, case.readings[0]);
        let is_flat = case.readings.iter().all(|reading| reading.0 >= until || reading.1 == value);
        let adds = match case.verdict(Need::Now) {
            Some(Verdict::Reset { .. }) => value > 0.0 || course.rest_of_wrap(first) > 0.0,
            _ => value >= course.floor(),
        };
        adds || !is_flat
    }

    /// Whether a window that ends at `until` should wait for further readings.
    pub(super) fn awaits_before(mut self, until: Timestamp, rules: &Rules) -> bool {
        while self.matters_before(until, rules) {
            if self.case(rules).is_some_and(|case| case.is_worth_a_wait()) {
                return true;
            }
            self.decide(Need::Now, rules, &mut |_| ());
            while self.decide(Need::WhenSure, rules, &mut |_| ()) {}
        }
        false
    }

    /// The time that it takes the counter to send a reading, in milliseconds.
    pub(super) fn pace(&self) -> i64 {
        let (Some(course), Some((newest, _))) = (&self.course, self.doubted.last()) else { return 0 };
        let lately = (*newest - course.last.0) / self.doubted.len() as i64;
        course.pace().map_or(lately, |pace| pace as i64)
    }

    /// Readings with wrong dates count as having come at `now`.
    pub(super) fn rewind(&mut self, now: Timestamp) {
        let believed = self
            .course
            .iter_mut()
            .flat_map(|course| [&mut course.last].into_iter().chain(&mut course.dropped));
        believed.chain(&mut self.doubted).for_each(|(time, _)| *time = now.min(*time));
    }

    fn case<'a>(&'a self, rules: &'a Rules) -> Option<Case<'a>> {
        let course = self.course.as_ref().filter(|_| !self.doubted.is_empty())?;
        Some(Case {
            course,
            readings: &self.doubted,
            midnights: &rules.midnights,
            is_urgent: rules.is_urgent,
        })
    }

    /// Carries out the verdict on the first doubted reading, if there is one.
    fn decide(&mut self, need: Need, rules: &Rules, give: &mut impl FnMut(Rise)) -> bool {
        let Some(case) = self.case(rules) else { return false };
        let Some(verdict) = case.verdict(need) else { return false };
        let (step, newest) = (case.step(), case.readings[case.readings.len() - 1].0);
        let (Some(course), reading @ (time, value)) = (&mut self.course, self.doubted[0]) else {
            return false;
        };
        let is_leap = course.is_leap(reading);
        let mut glitches = 0;
        let amount = match verdict {
            Verdict::Glitch(count) => {
                if value < course.level() {
                    course.note_dip(value);
                }
                course.dropped = Some(self.doubted[count - 1]);
                self.doubted
                    .drain(..count)
                    .for_each(|(time, _)| give(Rise { time, amount: 0.0, glitches: 1 }));
                return true;
            }
            Verdict::Rise => {
                let is_guess =
                    need != Need::WhenSure && value - course.level() > course.usual(course.last.0, time);
                // A day's total goes back to where a shower started, at midnight.
                if (is_leap || is_guess) && !course.is_showery() {
                    course.leave();
                }
                let is_first_leap = is_leap && course.step.is_none();
                let rise = course.rise_to(reading);
                // A leap says nothing of the counter's steps.
                if is_first_leap {
                    course.step = step;
                }
                rise
            }
            Verdict::Reset { is_daily } => {
                let amount = value.max(0.0) + course.rest_of_wrap(reading);
                // Today's rain may well reach yesterday's total in one leap.
                let is_low = !course.is_steady() && course.is_low();
                let is_new = course.readings < READINGS_TO_TELL && course.was_zero_within_a_day();
                if is_low || course.is_showery() || is_daily && (course.reset.is_some() || is_new) {
                    course.former = None;
                } else {
                    course.leave();
                }
                course.note_reset(time);
                course.move_to(reading, amount);
                amount
            }
            Verdict::SetBack => {
                course.note_dip(value);
                course.leave();
                course.move_to(reading, 0.0);
                0.0
            }
            Verdict::Return => {
                let Some(former) = course.former.take() else { return false };
                let owed = (value - former.last.1).max(0.0) - former.added;
                let is_payable = -owed <= course.limit(former.last, time);
                glitches = former.readings;
                course.return_to(reading, &former);
                // To pay back a large leap would hide the true rises for too long.
                if is_payable { owed } else { 0.0 }
            }
            Verdict::Start => {
                glitches = course.readings;
                *course = Course::new(reading);
                0.0
            }
        };
        self.doubted.remove(0);
        let is_put_off = (is_leap || self.balance > 0.0) && rules.has_passed(time, newest);
        self.balance += amount;
        let amount = if is_put_off { 0.0 } else { self.balance.max(0.0) };
        self.balance -= amount;
        give(Rise { time, amount, glitches });
        true
    }
}
