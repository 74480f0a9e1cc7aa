//! Increase: the true rises of counters that glitch, reset, wrap and are set back.
//!
//! A `judge` takes a counter's readings in order of time. One that is off the counter's `course` waits for a
//! `verdict` from those that follow, in which `midnight` marks a daily total's reset.
//!
//! The windows keep a key's latest readings, since one may come out of order. So only what the *settled* readings have
//! left is stored here, and the latest are judged again whenever they are asked for. Where those are many, a `trail`
//! shortens that.

mod course;
mod judge;
mod midnight;
mod trail;
mod verdict;

use serde::{Deserialize, Serialize};
use swale_crds::statistic::Statistic;
use swale_crds::windowed::Parameters;
use swale_events::Timestamp;

use self::judge::{Judge, Rise, Rules};
pub(super) use self::trail::Trail;
pub(super) use self::verdict::Need;
use super::pieces::Piece;
use super::summary::Point;
use crate::key::Key;
use crate::state::{Stored, Table, Tag};

/// A window waits for a verdict until its counter has missed so many readings.
const MAX_MISSED: i64 = 3;

pub(super) struct Counters {
    rules: Rules,
    ledgers: Table<Key, Ledger>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Ledger {
    /// As the settled readings have left it.
    judge: Judge,
    /// In order. They keep a result that has gone out from being counted again, or lost, by a later verdict.
    deadlines: Vec<Deadline>,
    /// The glitches up to this reading have been counted.
    counted_until: Option<Timestamp>,
}

/// Windows closed with a verdict still open.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Deadline {
    /// The key's newest reading then.
    newest: Timestamp,
    /// The end of the last of them.
    until: Timestamp,
}

/// A key's readings that are not settled.
pub(super) struct Latest<'a, P> {
    pub(super) key: &'a Key,
    /// The last settled reading, which starts the course of a key that has no ledger.
    pub(super) carry: Option<Point>,
    /// In order of time.
    pub(super) points: P,
}

impl Ledger {
    fn take(
        &mut self,
        key: &Key,
        points: impl Iterator<Item = Point>,
        rules: &Rules,
        give: &mut impl FnMut(Rise),
    ) {
        for point in points {
            self.meet_deadlines(point.0, rules, give);
            self.judge.follow_device((key, point.0), rules, give);
            self.judge.take(point, rules, give);
        }
    }

    /// Those that passed before a reading at `time` came.
    fn meet_deadlines(&mut self, time: Timestamp, rules: &Rules, give: &mut impl FnMut(Rise)) {
        while self.deadlines.first().is_some_and(|deadline| deadline.newest < time) {
            self.judge.conclude(self.deadlines.remove(0).until, rules, give);
        }
    }
}

/// Counts each glitch once, however often its reading is judged.
struct Tally {
    counted_until: Option<Timestamp>,
    glitches: usize,
}

impl Tally {
    fn add(&mut self, rise: Rise) {
        if rise.glitches > 0 && Some(rise.time) > self.counted_until {
            self.glitches += rise.glitches as usize;
            self.counted_until = Some(rise.time);
        }
    }
}

impl Counters {
    /// None for any other statistic.
    pub(super) fn new(parameters: &Parameters) -> Option<Self> {
        (parameters.statistic() == Statistic::Increase)
            .then(|| Self { rules: Rules::new(parameters), ledgers: Table::new(Tag::Counters) })
    }

    fn ledger(&self, key: &Key, carry: Option<Point>) -> Ledger {
        let new = || Ledger { judge: Judge::starting_at(carry), ..Ledger::default() };
        self.ledgers.get(key).cloned().unwrap_or_else(new)
    }

    /// Gives the verdicts that stand, and the judge that has the open ones.
    fn judge(&self, latest: Latest<'_, impl Iterator<Item = Point>>, give: &mut impl FnMut(Rise)) -> Judge {
        let mut ledger = self.ledger(latest.key, latest.carry);
        ledger.take(latest.key, latest.points, &self.rules, give);
        ledger.meet_deadlines(Timestamp::MAX, &self.rules, give);
        ledger.judge
    }

    /// One for each reading that [`settle`](Self::settle) has given none for, in order.
    pub(super) fn pieces(&self, latest: Latest<'_, impl Iterator<Item = Point>>, need: Need) -> Vec<Piece> {
        let mut pieces = Vec::new();
        let give = &mut |rise: Rise| pieces.push(Piece::at(rise.time, rise.amount));
        self.judge(latest, give).guess(need, &self.rules, give);
        pieces
    }

    /// Takes readings for good. Gives the pieces of those that have their verdicts, and the number of new glitches.
    pub(super) fn settle(&mut self, oldest: Latest<'_, impl Iterator<Item = Point>>) -> (Vec<Piece>, usize) {
        let ledger = self
            .ledgers
            .edit(oldest.key, || Ledger { judge: Judge::starting_at(oldest.carry), ..Ledger::default() });
        let mut tally = Tally { counted_until: ledger.counted_until, glitches: 0 };
        let mut pieces = Vec::new();
        ledger.take(oldest.key, oldest.points, &self.rules, &mut |rise| {
            tally.add(rise);
            pieces.push(Piece::at(rise.time, rise.amount));
        });
        ledger.counted_until = tally.counted_until;
        (pieces, tally.glitches)
    }

    /// How many glitches have come to light since it was last asked.
    pub(super) fn count_glitches(&mut self, latest: Latest<'_, impl Iterator<Item = Point>>) -> usize {
        self.close(latest, Timestamp::MIN, Timestamp::MIN)
    }

    /// If a window that ends at `until` should wait for a verdict: for how long after the key's newest reading.
    pub(super) fn patience(
        &self,
        latest: Latest<'_, impl Iterator<Item = Point>>,
        until: Timestamp,
    ) -> Option<i64> {
        let judge = self.judge(latest, &mut |_| ());
        let pace = judge.pace();
        judge.awaits_before(until, &self.rules).then(|| pace.saturating_mul(MAX_MISSED))
    }

    /// Makes the verdicts final with which the windows up to `until` have closed. Gives the number of new glitches.
    pub(super) fn close(
        &mut self,
        latest: Latest<'_, impl Iterator<Item = Point>>,
        until: Timestamp,
        newest: Timestamp,
    ) -> usize {
        let (key, carry) = (latest.key, latest.carry);
        let counted_until = self.ledgers.get(key).and_then(|ledger| ledger.counted_until);
        let mut tally = Tally { counted_until, glitches: 0 };
        let mut judge = self.judge(latest, &mut |rise| tally.add(rise));
        let is_open = judge.matters_before(until, &self.rules);
        judge.conclude(until, &self.rules, &mut |rise| tally.add(rise));
        if is_open || tally.glitches > 0 {
            let mut ledger = self.ledger(key, carry);
            ledger.deadlines.extend(is_open.then_some(Deadline { newest, until }));
            ledger.counted_until = tally.counted_until;
            self.ledgers.insert(key, ledger);
        }
        tally.glitches
    }

    pub(super) fn forget(&mut self, key: &Key) {
        self.ledgers.remove(key);
    }

    /// Receive time has gone back to `now`.
    pub(super) fn rewind(&mut self, now: Timestamp) {
        self.ledgers.edit_all(|ledger| {
            ledger.judge.rewind(now);
            ledger.deadlines.retain(|deadline| deadline.newest <= now);
            ledger.counted_until = ledger.counted_until.min(Some(now));
        });
    }

    pub(super) fn state(&mut self) -> &mut dyn Stored {
        &mut self.ledgers
    }
}

/// Whether the newest of some readings, which are given newest first, can have shown up a glitch. It is a cheap test,
/// so that the readings of a counter that only rises are judged once.
pub(super) fn may_end_glitch(points: impl Iterator<Item = Point>) -> bool {
    let mut values = points.take(verdict::MAX_DOUBTED + 1).map(|(_, value)| value);
    let (Some(newest), Some(mut later)) = (values.next(), values.next()) else { return false };
    newest < later || newest > later && values.any(|value| value > std::mem::replace(&mut later, value))
}
