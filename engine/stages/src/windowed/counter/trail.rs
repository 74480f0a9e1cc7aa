//! Marks along a long run of unsettled readings, from which they can be judged again without going back to the first.

use std::collections::VecDeque;

use swale_events::{Timestamp, Window};

use super::judge::Rise;
use super::{Counters, Ledger, Need, Tally};
use crate::windowed::index::{Tree, position};
use crate::windowed::pieces::{Piece, Total};
use crate::windowed::points::{Points, Turn};

const READINGS_A_MARK: usize = 16;

/// It is not stored, and which marks it has changes no result.
#[derive(Default)]
pub(in crate::windowed) struct Trail {
    /// In order.
    marks: VecDeque<Mark>,
    /// The rises that stand, by time and then by their order. Those after the last mark may be outdated.
    rises: Tree<Total>,
}

/// What the readings before a turn have left.
#[derive(Clone)]
struct Mark {
    turn: Turn,
    ledger: Ledger,
    /// The time of the last rise that they gave, and how many others had that time.
    last_rise: Option<(Timestamp, u64)>,
    last_glitch: Option<Timestamp>,
}

impl Trail {
    /// A reading has come at this turn.
    pub(in crate::windowed) fn forget_from(&mut self, turn: Turn) {
        self.marks.truncate(self.marks.partition_point(|mark| mark.turn <= turn));
    }

    pub(in crate::windowed) fn drop_before(&mut self, time: Timestamp) {
        self.marks.drain(..self.marks.partition_point(|mark| mark.turn.time < time));
        self.rises.remove_before(time);
    }
}

impl Counters {
    /// Judges the readings before `end`, from the last mark that is `usable` along with all before it.
    fn follow(
        &self,
        trail: &mut Trail,
        (points, end): (Points<'_>, Turn),
        usable: impl Fn(&Mark) -> bool,
        give: &mut impl FnMut(Rise),
    ) -> Mark {
        let usable = trail.marks.partition_point(|mark| mark.turn <= end && usable(mark));
        let mut mark = match usable.checked_sub(1) {
            Some(last) => trail.marks[last].clone(),
            None => {
                let ledger = self.ledger(points.key, points.carry);
                Mark { turn: Turn::FIRST, ledger, last_rise: None, last_glitch: None }
            }
        };
        for (count, (turn, value)) in (1..).zip(points.between(mark.turn, end)) {
            mark.turn = turn.next();
            mark.ledger.take(points.key, [(turn.time, value)].into_iter(), &self.rules, &mut |rise| {
                let equal = mark.last_rise.filter(|(time, _)| *time == rise.time);
                let rank = equal.map_or(0, |(_, rank)| rank + 1);
                mark.last_rise = Some((rise.time, rank));
                if rise.glitches > 0 {
                    mark.last_glitch = Some(rise.time);
                }
                trail.rises.insert(position(rise.time, rank), Total::of(Piece::at(rise.time, rise.amount)));
                give(rise);
            });
            if count % READINGS_A_MARK == 0 && trail.marks.back().is_none_or(|last| last.turn < mark.turn) {
                trail.marks.push_back(mark.clone());
            }
        }
        mark
    }

    /// The total of the rises in `window` that stand by its end, and the likeliest pieces of the readings still in doubt.
    pub(in crate::windowed) fn rises_so_far(
        &self,
        trail: &mut Trail,
        points: Points<'_>,
        window: Window,
    ) -> (Total, Vec<Piece>) {
        let mut mark = self.follow(trail, (points, Turn::first_at(window.end)), |_| true, &mut |_| ());
        let standing = mark.last_rise.map(|(time, rank)| position(window.start, 0)..=position(time, rank));
        let mut doubted = Vec::new();
        let give = &mut |rise: Rise| doubted.push(Piece::at(rise.time, rise.amount));
        mark.ledger.judge.guess(Need::SoFar, &self.rules, give);
        (standing.and_then(|keys| trail.rises.sum(keys)).unwrap_or_default(), doubted)
    }

    /// As [`count_glitches`](Self::count_glitches).
    pub(in crate::windowed) fn count_glitches_along(
        &mut self,
        trail: &mut Trail,
        points: Points<'_>,
    ) -> usize {
        let mut ledger = self.ledger(points.key, points.carry);
        let mut tally = Tally { counted_until: ledger.counted_until, glitches: 0 };
        let is_counted = |mark: &Mark| mark.last_glitch <= ledger.counted_until;
        let give = &mut |rise| tally.add(rise);
        let mut mark = self.follow(trail, (points, Turn::LAST), is_counted, give);
        mark.ledger.meet_deadlines(Timestamp::MAX, &self.rules, give);
        if tally.glitches > 0 {
            ledger.counted_until = tally.counted_until;
            self.ledgers.insert(points.key, ledger);
        }
        tally.glitches
    }
}
