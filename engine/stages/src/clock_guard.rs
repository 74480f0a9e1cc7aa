//! Keeps a server's wrong clock from taking receive time with it for good. docs/guides/time.md has the rules.
//!
//! A clock that leaps ahead looks just like one that is set after a power cut, so receive time follows every leap.
//! If the clock then proves to have been wrong, receive time is rewound. The opposite fault, a machine that starts
//! with its clock in the past, must rewind nothing. So only Ingestion decides, and later stages follow it.
//!
//! After a step back of up to five minutes, receive time just stands still. An Actuator's must not, or its devices would
//! outlive their limits by that much. So within those five minutes it keeps to its own clock.

use swale_events::Timestamp;

use crate::{Output, Task};

const MAX_LEAPS: usize = 8;
/// How far an Actuator follows its inputs ahead of its own clock, in milliseconds.
const ACTUATOR_LEAD: i64 = 1_000;
/// An Actuator goes back if it is further ahead than this. It waits a smaller step out, as that costs no dead letter.
const MAX_ACTUATOR_LEAD: i64 = 5_000;

/// A span of time that the wall clock passed over while the task was not watching it.
pub type Leap = (Timestamp, Timestamp);

/// Compares one task's receive time with the wall clock. Call it before each round of work.
#[derive(Clone, Debug)]
pub struct ClockGuard {
    leaps: Vec<Leap>,
    /// The wall clock at the last check, or the receive time that the task was restored with.
    previous: Timestamp,
    /// The latest that the wall clock has shown to this process.
    latest: Timestamp,
}

impl Default for ClockGuard {
    fn default() -> Self {
        Self { leaps: Vec::new(), previous: Timestamp::EARLIEST_PLAUSIBLE, latest: Timestamp::MIN }
    }
}

impl ClockGuard {
    /// For a task that was restored with these `leaps`, and had run until `time`.
    pub fn restore(&mut self, leaps: Vec<Leap>, time: Timestamp) {
        (self.leaps, self.previous) = (leaps, time);
    }

    /// To be stored with the task's state.
    pub fn leaps(&self) -> &[Leap] {
        &self.leaps
    }

    /// Whether the clock has leapt over this time. If the clock shows it now, that leap was wrong.
    pub fn was_passed_over(&self, time: Timestamp) -> bool {
        self.leaps.iter().any(|(from, to)| (*from..*to).contains(&time))
    }

    /// For Ingestion and a Schedule, whose time comes from the wall clock. Says whether it has rewound the task.
    pub fn check_wall_clock(&mut self, task: &mut Task, now: Timestamp, output: &mut Output) -> bool {
        self.note_leap(now);
        let receive_time = task.receive_time();
        let is_ahead = receive_time.is_far_ahead_of(now);
        let saw_it_go_back = !receive_time.is_far_ahead_of(self.latest);
        let rewinds =
            is_ahead && now >= Timestamp::EARLIEST_PLAUSIBLE && (saw_it_go_back || self.was_passed_over(now));
        // A clock that is in the past says nothing about the gateways' clocks.
        task.set_present(if is_ahead && !rewinds { Timestamp::MAX } else { now }, output);
        if rewinds {
            task.rewind(now, output);
            self.leaps.retain(|(from, _)| *from < now);
            self.leaps.iter_mut().for_each(|(_, to)| *to = now.min(*to));
            self.previous = now;
        }
        rewinds
    }

    /// For a later stage, given the watermark of each of its inputs, where that is known. Its own clock may be in the
    /// past and its upstream may be reading history, so only both together can show that a time is wrong.
    pub fn check_upstream(
        task: &mut Task,
        now: Timestamp,
        watermarks: impl IntoIterator<Item = Option<Timestamp>>,
        output: &mut Output,
    ) -> bool {
        let latest = watermarks.into_iter().map(|watermark| watermark.unwrap_or(Timestamp::MAX)).max();
        let upstream = latest.unwrap_or(Timestamp::MAX);
        let present = now.max(upstream);
        task.set_present(present, output);
        let rewinds = task.receive_time().is_far_ahead_of(present);
        if rewinds {
            task.rewind(if upstream >= Timestamp::EARLIEST_PLAUSIBLE { upstream } else { now }, output);
        }
        rewinds
    }

    /// For an Actuator, in place of [`check_upstream`](Self::check_upstream).
    pub fn check_actuator(
        task: &mut Task,
        now: Timestamp,
        watermarks: impl IntoIterator<Item = Option<Timestamp>> + Clone,
        output: &mut Output,
    ) -> bool {
        let has_followed = Self::check_upstream(task, now, watermarks.clone(), output);
        let latest = watermarks.into_iter().flatten().fold(task.receive_time(), Timestamp::max);
        // Its own clock may be in the past, and waiting for that would leave its devices without commands for as long.
        if latest.is_far_ahead_of(now) {
            task.set_horizon(Timestamp::MAX);
            return has_followed;
        }
        task.set_horizon(now + ACTUATOR_LEAD);
        let rewinds = task.receive_time() > now + MAX_ACTUATOR_LEAD;
        if rewinds {
            task.rewind(now, output);
        }
        has_followed || rewinds
    }

    fn note_leap(&mut self, now: Timestamp) {
        if now.is_far_ahead_of(self.previous) {
            self.leaps.push((self.previous, now));
            self.leaps.sort_by_key(|(from, to)| *from - *to);
            self.leaps.truncate(MAX_LEAPS);
        }
        (self.previous, self.latest) = (self.previous.max(now), self.latest.max(now));
    }
}
