//! A Schedule changes while Swale is away too, so the Actuator behind it has whole periods to catch up on. Their commands
//! would still be valid, and would work the device for a moment each. So it sends none until it has reached the present.

use swale_events::Timestamp;

/// An Actuator that is so many milliseconds behind the wall clock is catching up. An idle one on Kafka is up to 13 s behind.
const MAX_LAG: i64 = 15_000;

/// Where nobody tells it the time, as in a replay, it holds nothing back.
#[derive(Default)]
pub(super) struct CatchUp {
    wall_clock: Option<Timestamp>,
    /// What the wall clock showed when the task started, or was last found to be behind.
    until: Timestamp,
}

impl CatchUp {
    pub(super) fn see_wall_clock(&mut self, now: Timestamp) {
        let is_first = self.wall_clock.replace(now).is_none();
        self.until = if is_first { now } else { self.until.min(now) };
    }

    /// The receive time until which commands wait, if they do. At that time they go out however late it is, so that a site
    /// which stays behind still works its devices.
    pub(super) fn waits_until(&mut self, now: Timestamp) -> Option<Timestamp> {
        let wall_clock = self.wall_clock?;
        if now > self.until && wall_clock - now > MAX_LAG {
            self.until = wall_clock;
        }
        (now < self.until).then_some(self.until)
    }
}
