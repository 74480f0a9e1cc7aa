//! `Silence` and `Clock`, for one node that has been heard.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use swale_crds::Duration;
use swale_events::{Name, Pace, Timestamp};

use super::finding::{Finding, Raised, UNWATCHED, clear, raise};
use super::watches::{Impact, Needs, Watches};
use crate::key::Key;
use crate::output::Outbox;
use crate::state::inline;

/// A clock is wrong once this many uploads in a row have shown it.
const WRONG_UPLOADS: u8 = 3;

/// A reading, whether or not it is of use.
#[derive(Clone, Copy)]
pub(super) struct Sign<'a> {
    pub(super) quantity: &'a Name,
    pub(super) timestamp: Timestamp,
    pub(super) sort: Sort,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sort {
    Number,
    State,
    /// Its quality is not good. It shows that the sensor exists, and not that it works.
    Bad,
    /// Ingestion has refused it for its timestamp.
    Refused,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Node {
    /// One for each quantity that is watched, so that a probe which dies is noticed though its node lives.
    #[serde(with = "inline")]
    sensors: SmallVec<[Sensor; 1]>,
    silence: Option<Box<Raised>>,
    clock: Option<Box<Raised>>,
    /// The time of the node's timer. It may be early, which saves moving it at each reading.
    #[serde(skip)]
    pub(super) timer: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
struct Sensor {
    quantity: Name,
    /// A state may be sent only when it changes, so any reading of the node counts as one of its own.
    is_state: bool,
    pace: Pace,
    wrong_time: Option<WrongTime>,
    #[serde(skip)]
    needs: Needs,
}

/// A run of uploads that have had a wrong time.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct WrongTime {
    uploads: u8,
    /// The receive times of the first and the last.
    first: Timestamp,
    last: Timestamp,
    /// Of the last upload's first reading.
    timestamp: Timestamp,
    /// The milliseconds between the last two.
    pause: i64,
}

impl Sensor {
    /// A backlog's timestamps gain on receive time, and a slow clock's keep in step with it.
    fn judge_clock(&mut self, Sign { timestamp, sort, .. }: Sign<'_>, now: Timestamp) {
        let (lag, is_refused) = (now - timestamp, sort == Sort::Refused);
        if !is_refused && self.needs.max_lag.is_none_or(|most| lag <= most) {
            self.wrong_time = None;
            return;
        }
        let first = WrongTime { uploads: 1, first: now, last: now, timestamp, pause: 0 };
        let run = *self.wrong_time.get_or_insert(first);
        let (wait, spacing) = (now - run.last, timestamp - run.timestamp);
        let is_certain = is_refused || run.uploads >= WRONG_UPLOADS;
        if wait == 0 || !is_refused && Pace::is_same_upload(wait, spacing) {
            // A logger with a true clock ends each upload with what it has read since the one before.
            self.wrong_time.take_if(|_| !is_certain && lag < run.pause);
        } else if is_certain || spacing.saturating_sub(wait).saturating_abs() <= wait / 4 {
            self.wrong_time = Some(WrongTime {
                uploads: run.uploads.saturating_add(1),
                first: run.first,
                pause: wait,
                ..first
            });
        } else {
            self.wrong_time = Some(first);
        }
    }

    /// The time while Swale was stopped says nothing of a sensor, so each has one of its pauses from when it `started`.
    fn silent_from(&self, started: Timestamp) -> Timestamp {
        let limit = self.limit();
        // A reading that comes just as the limit ends is in time, as an hourly logger's second does.
        (self.pace.heard() + limit + 1).max(started + (limit / 3).max(Pace::MIN_LIMIT.min(limit)))
    }

    fn limit(&self) -> i64 {
        self.needs.silent_after.unwrap_or_else(|| self.pace.limit())
    }

    /// Once a node is silent, `Silence` says what is wrong with it.
    fn wrong_clock(&self, now: Timestamp) -> Option<WrongTime> {
        self.wrong_time.filter(|run| run.uploads >= WRONG_UPLOADS && now < self.pace.heard() + self.limit())
    }
}

impl Node {
    /// Whether nothing of the node is watched, and nothing is firing.
    pub(super) fn is_idle(&self) -> bool {
        self.sensors.is_empty() && self.silence.is_none() && self.clock.is_none()
    }

    /// Whether a reading that has come `now` can fire or resolve nothing, and the timer is early enough whatever the
    /// limit of silence has become. That is so for nearly every reading of a node that reports often.
    pub(super) fn is_as_usual(&self, now: Timestamp) -> bool {
        self.silence.is_none()
            && self.clock.is_none()
            && self.timer.is_some_and(|timer| timer <= now + Pace::MIN_LIMIT)
            && self.sensors.iter().all(|sensor| sensor.wrong_time.is_none())
    }

    pub(super) fn last_heard(&self) -> Timestamp {
        self.sensors.iter().map(|sensor| sensor.pace.heard()).max().unwrap_or(Timestamp::MIN)
    }

    pub(super) fn newest(&self) -> Timestamp {
        self.sensors.iter().map(|sensor| sensor.pace.timestamp()).max().unwrap_or(Timestamp::MIN)
    }

    pub(super) fn last_timestamp(&self, quantity: &Name) -> Option<Timestamp> {
        self.sensors.iter().find(|sensor| sensor.quantity == quantity).map(|sensor| sensor.pace.timestamp())
    }

    pub(super) fn hear(&mut self, key: &Key, sign: Sign<'_>, watches: &Watches, now: Timestamp) {
        // A device that starts anew for each reading gives the same unset time for ever, and is heard all the same.
        let timestamp = if sign.sort == Sort::Refused { now } else { sign.timestamp };
        if self.sensors.iter().all(|sensor| sensor.quantity != sign.quantity) {
            let (quantity, needs) = (sign.quantity.clone(), watches.needs(key, sign.quantity));
            let pace = Pace::new(now, timestamp);
            if needs.is_watched {
                // Or a third sensor would bring room for a fourth, at every node.
                self.sensors.reserve_exact(1);
                self.sensors.push(Sensor { quantity, is_state: false, pace, wrong_time: None, needs });
            }
        }
        for sensor in &mut self.sensors {
            let is_own = sensor.quantity == sign.quantity;
            if is_own && sign.sort == Sort::Bad {
                continue;
            }
            if is_own {
                sensor.is_state |= sign.sort == Sort::State;
                sensor.judge_clock(sign, now);
            }
            if is_own || sensor.is_state {
                sensor.pace.observe(now, timestamp);
            }
        }
    }

    /// For a start, since an edit may have changed what depends on the node.
    pub(super) fn apply(&mut self, key: &Key, watches: &Watches) {
        for sensor in &mut self.sensors {
            sensor.needs = watches.needs(key, &sensor.quantity);
        }
        self.sensors.retain(|sensor| sensor.needs.is_watched);
    }

    /// Fires and resolves the node's alerts, and gives the time at which to look again.
    pub(super) fn review(
        &mut self,
        key: &Key,
        watches: &Watches,
        started: Timestamp,
        out: &mut Outbox<'_>,
    ) -> Option<Timestamp> {
        let now = out.now;
        match self.wrong_clock(key, watches, now) {
            Some(finding) => raise(&mut self.clock, "Clock", key, finding, out),
            None => clear(&mut self.clock, "no more readings come with a wrong time", out),
        }
        let started = if self.silence.is_some() { Timestamp::MIN } else { started };
        let is_silent = |sensor: &&Sensor| sensor.silent_from(started) <= now;
        let silent = Vec::from_iter(self.sensors.iter().filter(is_silent));
        let untold =
            Vec::from_iter(silent.iter().copied().filter(|sensor| !self.is_told_by_a_pattern(sensor)));
        match silence_of(&untold, key, watches) {
            Some(finding) => raise(&mut self.silence, "Silence", key, finding, out),
            None if self.sensors.is_empty() => clear(&mut self.silence, UNWATCHED, out),
            None if silent.is_empty() => clear(&mut self.silence, "it is heard again", out),
            None => clear(&mut self.silence, "a Pattern watches its silence now", out),
        }
        self.sensors.iter().map(|sensor| sensor.silent_from(started)).filter(|time| *time > now).min()
    }

    /// A Pattern on another quantity tells of a node that has died, and not of one probe.
    fn is_told_by_a_pattern(&self, silent: &Sensor) -> bool {
        let has_pattern = |sensor: &Sensor| sensor.needs.has_own_alert && sensor.wrong_time.is_none();
        let has_died_whole = self.last_heard() - silent.pace.heard() < silent.limit() / 2;
        has_pattern(silent) || has_died_whole && self.sensors.iter().any(has_pattern)
    }

    pub(super) fn quantities(&self) -> impl Iterator<Item = &Name> {
        self.sensors.iter().map(|sensor| &sensor.quantity)
    }

    fn wrong_clock(&self, key: &Key, watches: &Watches, now: Timestamp) -> Option<Finding> {
        let (sensor, run) =
            self.sensors.iter().find_map(|sensor| Some((sensor, sensor.wrong_clock(now)?)))?;
        let lag = run.last - run.timestamp;
        let length = Duration::from_millis(lag.saturating_abs() / 1_000 * 1_000);
        let fault = match lag {
            _ if run.timestamp.is_unset() => "is not set".into(),
            ..0 => format!("is {length} ahead"),
            _ => format!("is {length} behind"),
        };
        let words =
            format!("its clock {fault}, so its readings are passed over; set its clock or its time zone");
        let impact =
            Impact::of(self.sensors.iter().flat_map(|sensor| watches.readers(key, &sensor.quantity)))?;
        Some(Finding { quantity: sensor.quantity.clone(), since: run.first, words, impact })
    }

    pub(super) fn rewind(&mut self, now: Timestamp) {
        for sensor in &mut self.sensors {
            sensor.pace.rewind(now);
            sensor.wrong_time = None;
        }
    }

    pub(super) fn resolve(&mut self, words: &str, out: &mut Outbox<'_>) {
        clear(&mut self.silence, words, out);
        clear(&mut self.clock, words, out);
    }
}

fn silence_of(sensors: &[&Sensor], key: &Key, watches: &Watches) -> Option<Finding> {
    let first = sensors.iter().min_by_key(|sensor| sensor.pace.heard())?;
    let since = first.pace.heard();
    let impact = Impact::of(sensors.iter().flat_map(|sensor| watches.readers(key, &sensor.quantity)))?;
    let quantities = Vec::from_iter(sensors.iter().map(|sensor| sensor.quantity.as_str())).join(" or ");
    let words = format!("no {quantities} since {since}");
    Some(Finding { quantity: first.quantity.clone(), since, words, impact })
}
