//! What is known of one sensor, and the judgement of its next reading.

use serde::{Deserialize, Serialize};
use swale_events::Timestamp;

use super::group::Consensus;
use super::votes::Vote;
use crate::rules::alerts::{Episode, Seen};

/// A node's offset is learned from its first trusted readings: so many at least, over so long at least.
const LEARNING: (u32, i64) = (10, 30 * 60_000);
/// A distrusted node must come within this share of the tolerance, so that one at its edge doesn't flap.
const RETURN_SHARE: f64 = 0.75;
/// With no neighbours, a leap of so many tolerances is believed only at its third reading, even after a gap.
const WILD_LEAP: f64 = 10.0;
/// A vote lasts three of its node's intervals, and at least a minute. While the interval is unknown, it lasts this long.
const FIRST_VOTE_MILLIS: i64 = 15 * 60_000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Check {
    Spike,
    Stuck,
    Neighbours,
}

pub(super) enum Verdict {
    Trusted,
    /// Trusted, and the reading before, which was kept out, has turned out to be a spike.
    AfterSpike(Doubt),
    /// Kept out, with no change to any alert.
    KeptOut,
    /// Kept out, and the node has been at fault since then.
    Fault(Check, Timestamp),
}

/// A run of readings that were kept out, before any alert.
#[derive(Serialize, Deserialize)]
pub(super) struct Doubt {
    pub(super) first: Seen,
    /// The last trusted value before it.
    pub(super) before: Option<f64>,
    count: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Trusted {
    value: f64,
    /// From the trusted value before it.
    change: f64,
    /// From the group's median, if there was one.
    residual: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Node {
    pub(super) last: Seen,
    /// Whether that came too soon after the one before it to have changed much.
    is_continuous: bool,
    interval: i64,
    unchanged_since: Timestamp,
    /// From the group's median, when all is well. It is never learned again, so no drift becomes normal.
    offset: f64,
    /// The readings that have gone into that, and the times of the first and the last.
    learned: Option<(u32, Timestamp, Timestamp)>,
    trusted: Option<Trusted>,
    doubt: Option<Doubt>,
    /// The readings in a row that had too few neighbours.
    pub(super) uncompared: u32,
    pub(super) alert: Option<(Check, Episode)>,
    pub(super) episodes: u64,
}

impl Node {
    pub(super) fn new(first: Seen) -> Self {
        Self {
            unchanged_since: first.timestamp,
            last: first,
            is_continuous: false,
            interval: 0,
            offset: 0.0,
            learned: None,
            trusted: None,
            doubt: None,
            uncompared: 0,
            alert: None,
            episodes: 0,
        }
    }

    pub(super) fn observe(&mut self, seen: Seen) {
        let wait = seen.timestamp - self.last.timestamp;
        self.is_continuous = seen.timestamp <= self.vote().expires;
        self.interval = match self.interval {
            0 => wait,
            // One outage must not make the next seem usual.
            usual => usual + (wait.min(4 * usual + 60_000) - usual) / 4,
        };
        if seen.value != self.last.value {
            self.unchanged_since = seen.timestamp;
        } else if !self.is_continuous && self.alert.is_none() {
            // Nothing is known of the value during an outage.
            self.unchanged_since = self.unchanged_since + wait;
        }
        self.last = seen;
    }

    pub(super) fn vote(&self) -> Vote {
        let life = if self.interval == 0 { FIRST_VOTE_MILLIS } else { (3 * self.interval).max(60_000) };
        Vote { value: self.last.value, interval: self.interval, expires: self.last.timestamp + life }
    }

    /// Judges the last reading.
    pub(super) fn judge(
        &mut self,
        consensus: Option<Consensus>,
        tolerance: f64,
        stuck_for: Option<i64>,
    ) -> Verdict {
        let Seen { value, timestamp: now, .. } = self.last;
        let is_stuck = stuck_for.is_some_and(|length| now - self.unchanged_since >= length);
        let distance = consensus.map(|consensus| self.distance(value, consensus, tolerance));
        let allowed = tolerance + consensus.map_or(0.0, |consensus| consensus.movement);
        let doubts = self.doubt.as_ref().map_or(0, |doubt| doubt.count);
        if let Some((check, episode)) = &self.alert {
            let agrees =
                distance.map_or(*check == Check::Stuck, |distance| distance <= RETURN_SHARE * tolerance);
            if is_stuck || !agrees || *check == Check::Stuck && self.unchanged_since <= episode.since {
                return Verdict::KeptOut;
            }
        } else if is_stuck {
            self.doubt = None;
            return Verdict::Fault(Check::Stuck, self.unchanged_since);
        } else if distance > Some(allowed)
            || doubts == 0 && self.has_jumped(consensus, allowed)
            || consensus.is_none() && doubts < 2 && self.is_wild(tolerance)
        {
            return self.keep_out(consensus);
        }
        let spike = self.doubt.take().filter(|doubt| {
            let (rise, fall) = (doubt.first.value - doubt.before.unwrap_or(value), doubt.first.value - value);
            rise * fall > 0.0 && rise.abs().min(fall.abs()) > allowed
        });
        let residual = consensus.map(|consensus| value - consensus.median);
        residual.inspect(|residual| self.learn(*residual, tolerance));
        self.trusted = Some(Trusted {
            value,
            change: self.trusted.map_or(0.0, |before| value - before.value),
            residual,
        });
        spike.map_or(Verdict::Trusted, Verdict::AfterSpike)
    }

    /// Whether a reading from before the last may be passed on.
    pub(super) fn trusts_earlier(&self, value: f64, consensus: Option<Consensus>, tolerance: f64) -> bool {
        self.alert.is_none()
            && consensus.is_none_or(|consensus| self.distance(value, consensus, tolerance) <= tolerance)
    }

    fn is_wild(&self, tolerance: f64) -> bool {
        let value = self.last.value;
        self.trusted
            .is_some_and(|before| (value - before.value).abs() > WILD_LEAP * tolerance + before.change.abs())
    }

    /// From the values that need no tolerance: the median, the node's usual place beside it, and all between.
    fn distance(&self, value: f64, Consensus { middle: (low, high), .. }: Consensus, tolerance: f64) -> f64 {
        let offset = self.offset.clamp(-tolerance, tolerance);
        let (below, above) =
            if self.learned.is_some() { (offset.min(0.0), offset.max(0.0)) } else { (-tolerance, tolerance) };
        (low + below - value).max(value - high - above)
    }

    /// Whether the reading has leapt from the last: against its neighbours, or with none against its own pace.
    fn has_jumped(&self, consensus: Option<Consensus>, allowed: f64) -> bool {
        let Some(before) = self.trusted.filter(|_| self.is_continuous) else { return false };
        match consensus.zip(before.residual) {
            Some((consensus, residual)) => {
                let own = (self.last.value - before.value).abs();
                own.min((self.last.value - consensus.median - residual).abs()) > allowed
            }
            None => (self.last.value - before.value).abs() > allowed + before.change.abs(),
        }
    }

    /// The first to report a change of the whole house looks just as wrong, so an alert waits until the others have reported.
    fn keep_out(&mut self, consensus: Option<Consensus>) -> Verdict {
        let before = self.trusted.map(|trusted| trusted.value);
        let doubt = self.doubt.get_or_insert_with(|| Doubt { first: self.last.clone(), before, count: 0 });
        doubt.count += 1;
        let since = doubt.first.timestamp;
        if doubt.count < 3
            || consensus.is_none_or(|consensus| 2 * (self.last.timestamp - since) < 3 * consensus.interval)
        {
            return Verdict::KeptOut;
        }
        self.doubt = None;
        match self.unchanged_since < since {
            true => Verdict::Fault(Check::Stuck, self.unchanged_since),
            false => Verdict::Fault(Check::Neighbours, since),
        }
    }

    fn learn(&mut self, residual: f64, tolerance: f64) {
        let now = self.last.timestamp;
        let (count, first, last) = self.learned.get_or_insert((0, now, now));
        if *count < LEARNING.0 || *last - *first < LEARNING.1 {
            (*count, *last) = (*count + 1, now);
            // The later readings weigh most, since a sensor takes a while to settle.
            self.offset += (residual.clamp(-tolerance, tolerance) - self.offset) / f64::from((*count).min(5));
        }
    }

    /// Leaves no time later than `now`, and keeps the offset and any alert.
    pub(super) fn rewind(&mut self, now: Timestamp) {
        let learned = self.learned.iter_mut().flat_map(|(_, first, last)| [first, last]);
        let since = self.alert.iter_mut().map(|(_, episode)| &mut episode.since);
        for time in learned.chain(since).chain([&mut self.last.timestamp, &mut self.unchanged_since]) {
            *time = now.min(*time);
        }
        (self.doubt, self.trusted) = (None, None);
    }
}
