//! Tells a node whose clock is behind from one that sends a backlog. A backlog's timestamps gain on the present, while
//! those of a slow clock keep their distance.

use swale_events::{Pace, Timestamp};

const MINUTE: i64 = 60_000;
/// A lag of less than this does no harm.
const LEAST_LAG: i64 = 5 * MINUTE;
/// So many uploads in a row must lag as the one before them did.
const STEADY_UPLOADS: u8 = 2;

/// Of one sensor. It holds nothing while the readings come on time.
#[derive(Clone, Default)]
pub(crate) struct ClockLag(Option<Box<Run>>);

/// Readings in a row that all came late.
#[derive(Clone)]
struct Run {
    received_at: Timestamp,
    timestamp: Timestamp,
    /// Of the upload before this one: how long ago it came, the lag of its last reading, and how many were steady by then.
    pause: i64,
    earlier_lag: i64,
    earlier_steady: u8,
}

impl Run {
    fn lag(&self) -> i64 {
        self.received_at - self.timestamp
    }

    fn steady_uploads(&self) -> u8 {
        // Once the clock is known to be behind, a slow link doesn't clear it.
        let least_slack = if self.earlier_steady >= STEADY_UPLOADS { MINUTE } else { 0 };
        let is_steady = (self.lag() - self.earlier_lag).abs() <= (self.pause / 4).max(least_slack);
        // A meter may stamp a reading with the start of its interval, and so always lag by one pause.
        let is_far = self.lag() > LEAST_LAG + self.pause;
        if is_steady && is_far { self.earlier_steady.saturating_add(1) } else { 0 }
    }
}

impl ClockLag {
    pub(crate) fn observe(&mut self, received_at: Timestamp, timestamp: Timestamp) {
        if received_at - timestamp <= LEAST_LAG {
            self.0 = None;
            return;
        }
        let first = Run { received_at, timestamp, pause: 0, earlier_lag: 0, earlier_steady: 0 };
        let run = self.0.get_or_insert_with(|| Box::new(first));
        let (wait, spacing) = (received_at - run.received_at, timestamp - run.timestamp);
        if spacing == 0 {
            return;
        }
        if !Pace::is_same_upload(wait, spacing) {
            run.earlier_steady = run.steady_uploads();
            run.earlier_lag = run.lag();
            run.pause = wait;
        }
        run.received_at = received_at;
        run.timestamp = timestamp;
    }

    /// By how many milliseconds the clock is behind, if it is.
    pub(crate) fn millis(&self) -> Option<i64> {
        self.0.as_ref().filter(|run| run.steady_uploads() >= STEADY_UPLOADS).map(|run| run.lag())
    }
}

#[test]
fn a_steady_lag_is_a_slow_clock_and_a_backlog_a_logger_or_an_import_is_none() {
    const HOUR: i64 = 60 * MINUTE;
    // Each gives the receive time and the timestamp of its nth reading.
    let verdict = |times: fn(i64) -> (i64, i64)| {
        let mut lag = ClockLag::default();
        (0..240).map(times).for_each(|(received, taken)| lag.observe(Timestamp(received), Timestamp(taken)));
        lag.millis().map(|millis| millis / HOUR)
    };
    assert_eq!(verdict(|nth| (nth * MINUTE + nth % 3 * 900, nth * MINUTE - 2 * HOUR)), Some(2));
    assert_eq!(verdict(|nth| (nth * 1_000, nth * 1_000 - 236_000 * HOUR)), Some(236_000));
    assert_eq!(verdict(|nth| ((nth / 60 + 1) * HOUR, nth * MINUTE - 2 * HOUR)), Some(2), "a slow logger");
    assert_eq!(verdict(|nth| ((nth / 60 + 1) * HOUR, nth * MINUTE)), None, "a logger");
    assert_eq!(verdict(|nth| (nth * 40_000, nth * MINUTE - 24 * HOUR)), None, "a backlog on a slow link");
    assert_eq!(verdict(|nth| (nth / 10, nth * MINUTE - 9_000 * HOUR)), None, "an import");
    assert_eq!(
        verdict(|nth| ((nth + 1) * HOUR, nth * HOUR)),
        None,
        "a meter that stamps an interval's start"
    );
    assert_eq!(
        verdict(|nth| (nth * MINUTE, nth * MINUTE - i64::from(nth < 239) * HOUR)),
        None,
        "once it is set"
    );
}
