//! How often something is heard, and so whether it has fallen silent.

use swale_events::Timestamp;

/// It is silent after three of its usual intervals, and no sooner than this.
const MIN_SILENCE: i64 = 60_000;
/// A first upload that spans more is taken for a backlog.
const MAX_GUESS: i64 = 86_400_000;

#[derive(Clone, Copy)]
pub(crate) struct Pace {
    pub(crate) heard: Timestamp,
    interval: Interval,
}

/// In milliseconds, from one upload to the next. An upload may hold many readings.
#[derive(Clone, Copy)]
enum Interval {
    Assumed(i64),
    /// The time that the first upload's readings span.
    Guessed(i64),
    /// A running mean.
    Measured(i64),
}

impl Pace {
    pub(crate) fn new(heard: Timestamp, assumed_interval: i64) -> Self {
        Self { heard, interval: Interval::Assumed(assumed_interval) }
    }

    /// `spacing` is how far the reading's timestamp lies after the newest so far.
    pub(crate) fn observe(&mut self, received_at: Timestamp, spacing: i64) {
        let wait = (received_at - self.heard).max(0);
        let is_same_upload = 2 * wait < spacing.abs();
        self.heard = self.heard.max(received_at);
        self.interval = match (self.interval, is_same_upload) {
            _ if spacing == 0 => return,
            (Interval::Measured(_), true) => return,
            (Interval::Assumed(_), true) => Interval::Guessed(spacing.abs()),
            (Interval::Guessed(span), true) => Interval::Guessed((span + spacing).max(span).max(-spacing)),
            // One outage must not make the next seem usual.
            (Interval::Measured(usual), false) => {
                Interval::Measured(usual + (wait.min(4 * usual + MIN_SILENCE) - usual) / 4)
            }
            (_, false) => Interval::Measured(wait),
        };
    }

    pub(crate) fn is_silent(&self, now: Timestamp) -> bool {
        let interval = match self.interval {
            Interval::Guessed(span) => span.min(MAX_GUESS),
            Interval::Assumed(interval) | Interval::Measured(interval) => interval,
        };
        now - self.heard > (3 * interval).max(MIN_SILENCE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: i64 = 60_000;

    #[test]
    fn a_logger_that_uploads_hourly_is_silent_only_after_three_missed_uploads() {
        for is_newest_first in [false, true] {
            let (mut pace, mut newest) = (None::<Pace>, 0);
            for (hour, nth) in (1..=4).flat_map(|hour| (0..60).map(move |nth| (hour, nth))) {
                let minute = 60 * hour - if is_newest_first { nth } else { 59 - nth };
                let received_at = Timestamp(60 * hour * MINUTE + 20 * nth);
                match &mut pace {
                    Some(pace) => pace.observe(received_at, (minute - newest) * MINUTE),
                    None => pace = Some(Pace::new(received_at, 5 * MINUTE)),
                }
                newest = newest.max(minute);
                let is_silent_after = |minutes| pace.unwrap().is_silent(received_at + minutes * MINUTE);
                assert!(
                    nth < 59 || !is_silent_after(170) && is_silent_after(185),
                    "{hour} {is_newest_first}"
                );
            }
        }
    }

    #[test]
    fn a_backlog_after_an_outage_does_not_hide_the_next_silence() {
        let mut pace = Pace::new(Timestamp(0), 5 * MINUTE);
        (1..=5).for_each(|minute| pace.observe(Timestamp(minute * MINUTE), MINUTE));
        let back = Timestamp(10_000 * MINUTE);
        (0..9_995).for_each(|nth| pace.observe(back + nth, MINUTE));
        assert!(pace.is_silent(back + 7 * MINUTE));
    }
}
