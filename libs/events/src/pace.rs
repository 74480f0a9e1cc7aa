//! How often a node is heard, and so when it is silent. The console, Actuators and health alerts all go by this.
//!
//! A *pause* is the receive time from one upload to the next, and an upload may hold many readings. A node whose pauses
//! are steady is silent after three of them. Any other gets three times the longest pause that is normal for it, and
//! at least an hour. docs/guides/health.md explains this to users.

use serde::{Deserialize, Serialize};

use crate::Timestamp;

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

/// A node is silent after this many of its pauses.
const MISSED_UPLOADS: i64 = 3;
/// A node's pace shows after this many pauses.
const MIN_PAUSES: u32 = 5;
/// A pause can be taken for an outage only if the node's other pauses add up to this.
const MIN_EVIDENCE: i64 = 5 * MINUTE;
/// Pauses are remembered for one to two times this long.
const MEMORY: i64 = 4 * DAY;

/// It is stored in stages' state, so its fields can't change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    heard: Timestamp,
    /// Of the last reading.
    timestamp: Timestamp,
    /// The latest pause that was like the one before it. Until there has been a pause, the time that the first upload spans.
    usual: u32,
    last_pause: u32,
    recent: Pauses,
    earlier: Pauses,
}

/// A summary of some pauses, in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Pauses {
    count: u32,
    /// How many were more than twice the pause before, or less than half of it.
    uneven: u32,
    total: i64,
    /// The part of `total` that was spent in *lulls*: pauses of over three times the mean.
    in_lulls: i64,
    /// How many lulls were too long for a steady node, and no longer than an hour.
    long_lulls: u32,
    /// In falling order.
    longest: [u32; 3],
}

impl Pace {
    /// The limit of silence, in milliseconds, of a node whose pace has yet to show.
    pub const FIRST_LIMIT: i64 = HOUR;

    /// No node is silent sooner, so that a link which drops for a moment tells nobody.
    pub const MIN_LIMIT: i64 = 5 * MINUTE;

    /// Of a node's first reading.
    pub fn new(received_at: Timestamp, timestamp: Timestamp) -> Self {
        let none = Pauses::default();
        Self { heard: received_at, timestamp, usual: 0, last_pause: 0, recent: none, earlier: none }
    }

    /// For values that are known to come every `interval` milliseconds, as a window's results do.
    pub fn expecting(self, interval: i64) -> Self {
        Self { usual: clamped(interval), ..self }
    }

    /// The receive time of the last reading.
    pub fn heard(&self) -> Timestamp {
        self.heard
    }

    /// The timestamp of the last reading.
    pub fn timestamp(&self) -> Timestamp {
        self.timestamp
    }

    /// Notes a further reading. One that has the timestamp of the last is a repeat, and no sign of life.
    pub fn observe(&mut self, received_at: Timestamp, timestamp: Timestamp) {
        let wait = (received_at - self.heard).max(0);
        let spacing = (timestamp - self.timestamp).saturating_abs();
        if spacing == 0 {
            return;
        }
        (self.heard, self.timestamp) = (self.heard.max(received_at), timestamp);
        if !Self::is_same_upload(wait, spacing) {
            self.note_pause(wait);
        } else if self.last_pause == 0 {
            // A first upload that spans more than a day is taken for a backlog.
            let span = spacing.saturating_add(self.usual.into()).min(DAY);
            self.usual = self.usual.max(clamped(span));
        }
    }

    /// Whether two readings came together, given the milliseconds between their receive times and between their timestamps.
    pub fn is_same_upload(wait: i64, spacing: i64) -> bool {
        wait < MINUTE && 2 * wait < spacing.saturating_abs()
    }

    fn note_pause(&mut self, wait: i64) {
        if self.recent.total >= MEMORY && self.recent.count >= MIN_PAUSES {
            self.earlier = std::mem::take(&mut self.recent);
        }
        let (pause, before) = (clamped(wait), self.last_pause);
        let is_uneven = before > 0 && pause.max(before) / 2 > pause.min(before);
        if !is_uneven {
            self.usual = pause.max(before);
        }
        let count = i64::from(self.recent.count) + i64::from(self.earlier.count);
        let total = self.recent.total + self.earlier.total;
        let (length, is_lull) = (i64::from(pause), count > 0 && i64::from(pause) > 3 * total / count);
        self.last_pause = pause;
        self.recent = self.recent.and(&Pauses {
            count: 1,
            uneven: is_uneven.into(),
            total: length,
            in_lulls: if is_lull { length } else { 0 },
            long_lulls: (is_lull && (Self::MIN_LIMIT..=HOUR).contains(&length)).into(),
            longest: [pause, 0, 0],
        });
    }

    /// The limit of silence: for how many milliseconds the node may be unheard.
    pub fn limit(&self) -> i64 {
        let (pauses, usual) = (self.recent.and(&self.earlier), i64::from(self.usual));
        if pauses.count == 0 {
            return (MISSED_UPLOADS * usual).max(Self::FIRST_LIMIT);
        }
        let (longest, outages) = pauses.longest_normal();
        let has_daily_lulls = pauses.long_lulls >= 3 && i64::from(pauses.long_lulls) * DAY >= pauses.total;
        let is_steady = pauses.count >= MIN_PAUSES
            && !has_daily_lulls
            && pauses.uneven <= pauses.count / 3
            && 10 * (pauses.in_lulls - outages) < pauses.total - outages;
        if is_steady {
            let mean = (pauses.total - pauses.in_lulls.max(outages)) / i64::from(pauses.count);
            (MISSED_UPLOADS * usual.max(mean).min(longest)).max(Self::MIN_LIMIT)
        } else {
            (MISSED_UPLOADS * longest).max(Self::FIRST_LIMIT)
        }
    }

    /// When the node is silent, unless it is heard before.
    pub fn silent_from(&self) -> Timestamp {
        self.heard + self.limit()
    }

    pub fn is_silent(&self, now: Timestamp) -> bool {
        now >= self.silent_from()
    }

    /// The clock has been set back by a little, which changes no pause.
    pub fn set_back(&mut self, millis: i64) {
        self.heard = self.heard - millis;
    }

    /// A clock that was far ahead has gone back to `now`, so the pause that it measured last was none.
    pub fn rewind(&mut self, now: Timestamp) {
        if self.heard > now {
            *self = Self::new(now, self.timestamp.min(now));
        }
    }
}

impl Pauses {
    fn and(&self, other: &Self) -> Self {
        let mut longest = self.longest;
        for mut pause in other.longest {
            for kept in &mut longest {
                (*kept, pause) = (pause.max(*kept), pause.min(*kept));
            }
        }
        Self {
            count: self.count.saturating_add(other.count),
            uneven: self.uneven.saturating_add(other.uneven),
            total: self.total + other.total,
            in_lulls: self.in_lulls + other.in_lulls,
            long_lulls: self.long_lulls.saturating_add(other.long_lulls),
            longest,
        }
    }

    /// The longest pause that is normal, and the sum of the longer ones, which were outages. A pause is normal once it
    /// has happened twice, or three times if it is over an hour.
    fn longest_normal(&self) -> (i64, i64) {
        let [first, second, third] = self.longest.map(i64::from);
        if second > HOUR && self.total - first - second >= MIN_EVIDENCE {
            (third, first + second)
        } else if self.total - first >= MIN_EVIDENCE {
            (second, first)
        } else {
            (first, 0)
        }
    }
}

/// Up to 49 days.
fn clamped(millis: i64) -> u32 {
    u32::try_from(millis).unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    const SECOND: i64 = 1_000;

    /// A node whose readings are dated as they arrive, after each of the `pauses`. Also gives when it was last silent.
    fn after(pauses: impl IntoIterator<Item = i64>) -> (Pace, i64) {
        let (mut pace, mut last_silent) = (Pace::new(Timestamp(0), Timestamp(0)), 0);
        for pause in pauses {
            let now = pace.heard + pause;
            if pace.is_silent(now) {
                last_silent = pace.silent_from().0;
            }
            pace.observe(now, now);
        }
        (pace, last_silent)
    }

    #[test]
    fn a_new_node_gets_an_hour_until_its_pace_shows() {
        assert_eq!(after([]).0.limit(), HOUR);
        assert_eq!(after([10 * SECOND; 4]).0.limit(), HOUR);
        assert_eq!(after([10 * SECOND; 5]).0.limit(), 5 * MINUTE);
        assert_eq!(after([10 * MINUTE; 5]).0.limit(), 30 * MINUTE);
    }

    #[test]
    fn a_node_that_reports_every_ten_seconds_is_silent_within_ten_minutes_through_jitter_losses_and_outages()
    {
        for seed in 0..100 {
            let rng = &mut Rng::with_seed(seed);
            let mut pauses = Vec::from_iter((0..20_000).map(|_| {
                let rounds = if rng.u8(..10) == 0 { 2 } else { 1 };
                rounds * 10 * SECOND + rng.i64(-2 * SECOND..2 * SECOND)
            }));
            for _ in 0..2 {
                pauses[rng.usize(100..20_000)] = rng.i64(MINUTE..HOUR);
            }
            pauses[rng.usize(100..20_000)] = rng.i64(HOUR..3 * DAY);
            assert!(after(pauses).0.limit() <= 10 * MINUTE, "seed {seed}");
        }
    }

    #[test]
    fn one_outage_teaches_no_longer_wait() {
        for (pause, limit) in [(10 * SECOND, 5 * MINUTE), (HOUR, 3 * HOUR)] {
            for outage in [50 * MINUTE, 6 * HOUR, 30 * DAY] {
                for before in [0, 40] {
                    let pauses = [vec![pause; before], vec![outage], vec![pause; 40]].concat();
                    assert_eq!(after(pauses).0.limit(), limit, "{pause} {outage} {before}");
                }
            }
        }
    }

    #[test]
    fn a_node_that_reports_on_change_is_never_silent_after_its_first_day() {
        let shapes: [fn(&mut Rng, usize) -> i64; 6] = [
            |rng, _| rng.i64(2 * SECOND..=50 * MINUTE),
            |rng, _| (2e3 * 1_500_f64.powf(rng.f64())) as i64,
            |rng, _| if rng.u16(..1_000) == 0 { 50 * MINUTE } else { rng.i64(2 * SECOND..2 * MINUTE) },
            |_, nth| if nth % 200 == 199 { 50 * MINUTE } else { 10 * SECOND },
            |_, nth| if nth % 2_643 < 2_640 { 30 * SECOND } else { 40 * MINUTE },
            // Busy by day, and quiet by night.
            |_, nth| if nth % 1_453 < 1_440 { 30 * SECOND } else { 50 * MINUTE },
        ];
        for (nth, shape) in shapes.iter().enumerate() {
            for seed in 0..20 {
                let rng = &mut Rng::with_seed(seed);
                let (pace, last_silent) = after((0..20_000).map(|nth| shape(rng, nth)));
                assert!(pace.heard.0 > 5 * DAY && last_silent < DAY, "shape {nth}, seed {seed}");
                assert!(pace.limit() <= 150 * MINUTE, "shape {nth}, seed {seed}");
            }
        }
    }

    #[test]
    fn a_logger_that_dates_nothing_is_never_silent_after_its_first_day() {
        for period in [HOUR, DAY] {
            for readings in [1, 2, 24] {
                let upload = [vec![SECOND; readings - 1], vec![period]].concat();
                assert!(after(upload.repeat(200)).1 < DAY, "{period} {readings}");
            }
        }
    }

    #[test]
    fn a_logger_that_uploads_hourly_is_silent_only_after_three_missed_uploads() {
        for is_newest_first in [false, true] {
            let mut pace = None::<Pace>;
            for (hour, nth) in (1..=8).flat_map(|hour| (0..60).map(move |nth| (hour, nth))) {
                let minute = 60 * hour - if is_newest_first { nth } else { 59 - nth };
                let (received_at, timestamp) =
                    (Timestamp(hour * HOUR + 20 * nth), Timestamp(minute * MINUTE));
                let pace = pace.get_or_insert(Pace::new(received_at, timestamp));
                pace.observe(received_at, timestamp);
                let is_silent_after = |minutes| pace.is_silent(received_at + minutes * MINUTE);
                assert!(
                    nth < 59 || !is_silent_after(170) && is_silent_after(185),
                    "{hour} {is_newest_first}"
                );
            }
        }
    }

    #[test]
    fn a_backlog_after_an_outage_does_not_hide_the_next_silence() {
        let (mut pace, back) = (after([MINUTE; 6]).0, Timestamp(10_000 * MINUTE));
        (7..10_000).for_each(|minute| pace.observe(back + minute, Timestamp(minute * MINUTE)));
        assert!(pace.is_silent(back + 7 * MINUTE));
    }

    #[test]
    fn a_reading_that_is_sent_again_is_no_sign_of_life() {
        let mut pace = after([MINUTE; 6]).0;
        pace.observe(Timestamp(DAY), pace.timestamp());
        assert!(pace.is_silent(Timestamp(DAY)));
    }
}
