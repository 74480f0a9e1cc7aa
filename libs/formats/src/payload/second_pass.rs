//! Messages that arrive while the clocks repeat an hour. A local time in that hour is read as its first pass, which
//! would make every live reading an hour old.

use std::ops::Range;

use jiff::SignedDuration;
use swale_events::Timestamp;

use crate::Entry;
use crate::time::Zone;

/// How far a device's clock may be ahead, and how long after the hour one of its messages may arrive.
const SLACK_MILLIS: i64 = 10 * 60_000;

pub(super) struct SecondPass {
    /// In which local times read as the second pass.
    pub(super) zone: Zone,
    first_pass: Range<Timestamp>,
    now: Timestamp,
}

impl SecondPass {
    /// None unless `zone` is repeating an hour `now`.
    pub(super) fn at(now: Timestamp, zone: &Zone) -> Option<Self> {
        let change = zone.0.preceding(jiff::Timestamp::from_millisecond(now.0 + 1).ok()?).next()?;
        let before = zone.0.to_offset(change.timestamp().checked_sub(SignedDuration::from_secs(1)).ok()?);
        let length = i64::from(before.seconds() - change.offset().seconds()) * 1_000;
        let start = Timestamp::from(change.timestamp());
        let is_now = length > 0 && now - start < length + SLACK_MILLIS;
        is_now.then(|| Self { zone: Zone::fixed(change.offset()), first_pass: start + -length..start, now })
    }

    /// Of one entry as usually read and as read in our `zone`, the latter if its time has come.
    pub(super) fn choose(&self, usual: Entry, second: Entry) -> Entry {
        let time = |entry: &Entry| entry.event.as_ref().ok()?.timestamp;
        let is_repeated = time(&usual).is_some_and(|time| self.first_pass.contains(&time));
        let has_come = time(&second).is_some_and(|time| time - self.now <= SLACK_MILLIS);
        if is_repeated && has_come { second } else { usual }
    }
}
