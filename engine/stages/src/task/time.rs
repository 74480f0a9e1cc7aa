use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use swale_events::Timestamp;

use crate::key::Key;

/// A key's own time: its newest timestamp, plus the receive time since that reading arrived.
///
/// So it runs on when sensors fall silent, and a key whose readings come late has a clock that is as late.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Clock {
    pub(crate) newest: Timestamp,
    pub(crate) arrived: Timestamp,
}

impl Clock {
    pub(super) fn new(newest: Timestamp, arrived: Timestamp) -> Self {
        Self { newest, arrived }
    }

    /// What it shows at a receive time.
    pub(crate) fn at(self, receive_time: Timestamp) -> Timestamp {
        self.newest + (receive_time - self.arrived)
    }

    /// The receive time at which it shows `time`, unless a newer reading sets it first.
    pub(crate) fn reaches(self, time: Timestamp) -> Timestamp {
        self.arrived + (time - self.newest)
    }
}

/// Something that falls due at a receive time. The order of the fields is the order of outputs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Timer {
    pub(crate) due: Timestamp,
    pub(crate) key: Key,
    pub(crate) window: i64,
}

impl Timer {
    /// For a stage that has one timer a key.
    pub(crate) fn of(key: &Key, due: Timestamp) -> Self {
        Self { due, key: key.clone(), window: 0 }
    }

    /// Falls due as soon as the task has any time, so that it can ask for its [start](super::Context::start).
    pub(crate) fn at_start(key: Key) -> Self {
        Self { due: Timestamp::EARLIEST_PLAUSIBLE, key, window: i64::MIN }
    }

    /// The task's own timer, at which a node may retire or pass its readings to another.
    pub(super) fn of_departures(due: Timestamp) -> Self {
        Self { due, key: Key::default(), window: i64::MIN + 1 }
    }

    pub(super) fn is_of_departures(&self) -> bool {
        self.window == i64::MIN + 1
    }

    pub(crate) fn is_start(&self) -> bool {
        self.window == i64::MIN
    }
}

/// Moves a key's one timer.
pub(crate) fn reschedule(timers: &mut Timers, key: &Key, from: Option<Timestamp>, to: Option<Timestamp>) {
    reschedule_nth(timers, (key, 0), from, to);
}

/// Moves one of a key's timers, for a stage that tells several apart by their `window`.
pub(crate) fn reschedule_nth(
    timers: &mut Timers,
    (key, window): (&Key, i64),
    from: Option<Timestamp>,
    to: Option<Timestamp>,
) {
    from.map(|due| timers.remove(&Timer { due, key: key.clone(), window }));
    timers.extend(to.map(|due| Timer { due, key: key.clone(), window }));
}

pub(crate) type Timers = BTreeSet<Timer>;
