//! What a group's nodes say together, at present and in the last hours.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use swale_events::Timestamp;

use super::votes::Votes;

/// A group keeps so many periods of its past, each a minute or one interval long.
const PERIODS: usize = 360;

/// What a reading is compared with.
#[derive(Clone, Copy)]
pub(super) struct Consensus {
    pub(super) median: f64,
    /// Nothing from the first to the second is outvoted. They differ if the group is split evenly.
    pub(super) middle: (f64, f64),
    /// How far the median has moved in one `interval`. The votes may be that much out of date.
    pub(super) movement: f64,
    pub(super) interval: i64,
}

#[derive(Serialize, Deserialize)]
struct Period {
    first: Timestamp,
    last: Timestamp,
    /// The range of the middle values in that time.
    middle: (f64, f64),
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Group {
    /// Of its readings' timestamps.
    pub(super) newest: Timestamp,
    /// The median at two earlier times, which are an interval or more apart.
    medians: Option<[(Timestamp, f64); 2]>,
    past: VecDeque<Period>,
    pub(super) last_notice: Option<Timestamp>,
}

impl Consensus {
    pub(super) fn between(low: f64, high: f64, interval: i64) -> Self {
        Self { median: low.midpoint(high), middle: (low, high), movement: 0.0, interval }
    }
}

impl Group {
    pub(super) fn starting_at(newest: Timestamp) -> Self {
        Self { newest, ..Self::default() }
    }

    pub(super) fn consensus(&mut self, votes: &Votes) -> Option<Consensus> {
        let (low, high) = votes.middle()?;
        let mut consensus = Consensus::between(low, high, votes.interval());
        let present = (self.newest, consensus.median);
        let [older, newer] = self.medians.get_or_insert([present; 2]);
        if self.newest - newer.0 >= consensus.interval.max(1) {
            (*older, *newer) = (*newer, present);
        }
        let share = consensus.interval as f64 / (self.newest - older.0).max(1) as f64;
        consensus.movement = (present.1 - older.1).abs() * share.min(1.0);
        Some(consensus)
    }

    /// Adds the present to the past.
    pub(super) fn record(&mut self, votes: &Votes) {
        let Some(middle) = middle_of_two_or_more(votes) else { return };
        let now = self.newest;
        match self.past.back_mut().filter(|period| now - period.first < period_length(votes)) {
            Some(period) => (period.last, period.middle) = (now, span(period.middle, middle)),
            None => self.past.push_back(Period { first: now, last: now, middle }),
        }
        self.past.drain(..self.past.len().saturating_sub(PERIODS));
    }

    /// For a reading that came late. It may be of the present, from a slow clock, so it may agree with either time.
    pub(super) fn consensus_at(&self, time: Timestamp, votes: &Votes) -> Option<Consensus> {
        let (present, length) = (middle_of_two_or_more(votes)?, period_length(votes));
        let near =
            self.past.iter().filter(|period| period.first - time <= length && time - period.last <= length);
        let (low, high) = near.map(|period| period.middle).reduce(span)?;
        let middle = span((low, high), present);
        Some(Consensus { middle, ..Consensus::between(low, high, votes.interval()) })
    }
}

/// A late reading has no vote, so two votes are enough to outvote it.
fn middle_of_two_or_more(votes: &Votes) -> Option<(f64, f64)> {
    votes.middle().filter(|_| votes.len() >= 2)
}

fn period_length(votes: &Votes) -> i64 {
    votes.interval().max(60_000)
}

fn span(one: (f64, f64), other: (f64, f64)) -> (f64, f64) {
    (one.0.min(other.0), one.1.max(other.1))
}
