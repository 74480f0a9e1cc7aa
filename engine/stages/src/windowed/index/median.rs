//! The median of a window that moves.
//!
//! The values of the last window that was asked for are kept in order, so the next costs only what has entered and
//! left. A window far from that one, as a late reading has, gets a pass over its values.

use swale_events::{Timestamp, Window};

use super::tree::Tree;

/// So many values may always enter or leave.
const FREE_MOVES: usize = 64;
/// To move one value costs about as much as to pass over so many.
const MOVE_COST: usize = 16;

pub(in crate::windowed) struct Median {
    window: Window,
    /// How often each value is in `window`, by its [`rank`].
    counts: Tree<usize>,
    /// The values that passes have gone over since the last move. Once they have cost as much as a move, it is made.
    passed: usize,
}

/// A number that sorts as [`f64::total_cmp`] does.
fn rank(value: f64) -> u128 {
    let bits = value.to_bits();
    u128::from(if value.is_sign_negative() { !bits } else { bits | 1 << 63 })
}

fn value_of(rank: u128) -> f64 {
    let bits = rank as u64;
    f64::from_bits(if bits >> 63 == 0 { !bits } else { bits ^ 1 << 63 })
}

/// The parts of `one` that lie before and after `other`.
fn outside(one: Window, other: Window) -> impl Iterator<Item = Window> {
    let before = Window { start: one.start, end: one.end.min(other.start) };
    let after = Window { start: one.start.max(other.end), end: one.end };
    [before, after].into_iter().filter(|part| part.start < part.end)
}

impl Default for Median {
    fn default() -> Self {
        let window = Window { start: Timestamp::MIN, end: Timestamp::MIN };
        Self { window, counts: Tree::default(), passed: 0 }
    }
}

/// Where a method takes `values`, that gives all those in a stretch of time.
impl Median {
    pub(in crate::windowed) fn insert(&mut self, time: Timestamp, value: f64) {
        if (self.window.start..self.window.end).contains(&time) {
            self.count(value, 1);
        }
    }

    pub(super) fn remove(&mut self, time: Timestamp, value: f64) {
        if (self.window.start..self.window.end).contains(&time) {
            self.count(value, -1);
        }
    }

    /// To be called while `values` still has those before `time`.
    pub(in crate::windowed) fn drop_before<I: Iterator<Item = f64>>(
        &mut self,
        time: Timestamp,
        values: impl Fn(Window) -> I,
    ) {
        if time >= self.window.end {
            *self = Self { passed: self.passed, ..Self::default() };
        } else if time > self.window.start {
            values(Window { start: self.window.start, end: time }).for_each(|value| self.count(value, -1));
            self.window.start = time;
        }
    }

    /// The median of the values in `window` and some `others`, and how many they are.
    pub(in crate::windowed) fn of<I: Iterator<Item = f64>>(
        &mut self,
        window: Window,
        values: impl Fn(Window) -> I,
        others: &[f64],
    ) -> (f64, usize) {
        let last = self.window;
        let leaving = || outside(last, window).flat_map(&values);
        let entering = || outside(window, last).flat_map(&values);
        let affordable = FREE_MOVES + self.passed / MOVE_COST;
        if leaving().chain(entering()).chain(others.iter().copied()).nth(affordable).is_some() {
            let mut all = Vec::from_iter(values(window).chain(others.iter().copied()));
            self.passed += all.len();
            return (by_selection(&mut all), all.len());
        }
        leaving().for_each(|value| self.count(value, -1));
        entering().for_each(|value| self.count(value, 1));
        self.window = window;
        self.passed = 0;

        others.iter().for_each(|value| self.count(*value, 1));
        let count = self.counts.sum(0..=u128::MAX).unwrap_or(0);
        let nth = |before| self.counts.nth(before).map_or(0.0, value_of);
        let median = nth(count.saturating_sub(1) / 2).midpoint(nth(count / 2));
        others.iter().for_each(|value| self.count(*value, -1));
        (median, count)
    }

    fn count(&mut self, value: f64, change: isize) {
        let key = rank(value);
        match self.counts.sum(key..=key).unwrap_or(0).saturating_add_signed(change) {
            0 => self.counts.remove(key..=key),
            count => self.counts.insert(key, count),
        }
    }
}

fn by_selection(values: &mut [f64]) -> f64 {
    let count = values.len();
    if count == 0 {
        return 0.0;
    }
    let (lower, middle, _) = values.select_nth_unstable_by(count / 2, f64::total_cmp);
    let below = lower.iter().copied().max_by(f64::total_cmp).filter(|_| count.is_multiple_of(2));
    below.unwrap_or(*middle).midpoint(*middle)
}
