//! When a device that keeps reporting another state is told its command again.

use swale_events::Timestamp;

const MIN_PAUSE_MILLIS: i64 = 2_000;
const MAX_PAUSE_MILLIS: i64 = 60_000;

/// The first repeat is due at once, and each further one after twice the pause. Only a quiet minute starts that
/// afresh, since a relay may confirm each command and then drop out again.
#[derive(Default)]
pub(crate) struct Repeats {
    pub(crate) is_wanted: bool,
    /// The last repeat, and the pause that follows it.
    last: Option<(Timestamp, i64)>,
}

impl Repeats {
    /// Whether to repeat the command now.
    pub(crate) fn take_due(&mut self, now: Timestamp) -> bool {
        let pause = match self.last {
            _ if !self.is_wanted => return false,
            Some((time, pause)) if (0..pause).contains(&(now - time)) => return false,
            Some((time, pause)) if now - time < pause + MAX_PAUSE_MILLIS => (2 * pause).min(MAX_PAUSE_MILLIS),
            _ => MIN_PAUSE_MILLIS,
        };
        self.is_wanted = false;
        self.last = Some((now, pause));
        true
    }
}

#[test]
fn a_stuck_device_is_told_again_at_once_and_then_ever_more_seldom() {
    let mut repeats = Repeats::default();
    let mut is_told = |second: &i64| {
        repeats.is_wanted = true;
        repeats.take_due(Timestamp(second * 1_000))
    };
    assert_eq!(Vec::from_iter((0..200).filter(&mut is_told)), [0, 2, 6, 14, 30, 62, 122, 182]);
    assert_eq!(Vec::from_iter((400..410).filter(&mut is_told)), [400, 402, 406]);
}
