//! The range that each signal has kept to, over the last two weeks of steps.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use swale_events::Timestamp;

use super::signals::{Each, Profile, ROUGHNESS};

pub(super) const STEPS_A_DAY: f64 = 288.0;
const DAYS: usize = 14;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Range {
    /// The least and the greatest.
    pub(super) ends: Option<(f64, f64)>,
    sum: f64,
    pub(super) steps: f64,
}

impl Range {
    pub(super) fn of(value: f64, steps: f64) -> Self {
        Self { ends: Some((value, value)), sum: value * steps, steps }
    }

    pub(super) fn merged(self, other: Self) -> Self {
        let ends = self
            .ends
            .into_iter()
            .chain(other.ends)
            .reduce(|one, other| (one.0.min(other.0), one.1.max(other.1)));
        Self { ends, sum: self.sum + other.sum, steps: self.steps + other.steps }
    }

    pub(super) fn mean(self) -> f64 {
        if self.steps > 0.0 { self.sum / self.steps } else { 0.0 }
    }

    pub(super) fn width(self) -> f64 {
        self.ends.map_or(0.0, |(least, greatest)| greatest - least)
    }

    /// How far `value` is outside, and how far the range reaches from its mean on that side. Below is negative.
    pub(super) fn excess(self, value: f64) -> Option<(f64, f64)> {
        let ((least, greatest), mean) = (self.ends?, self.mean());
        let end = if value > greatest { greatest } else { Some(least).filter(|least| value < *least)? };
        // A series that rests at one end of its range has next to no reach on that side.
        Some((value - end, (end - mean).abs().max(self.width() / 4.0)))
    }
}

/// What changes only every half hour, so that it is seldom stored.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Past {
    /// The oldest first, each with its start.
    days: VecDeque<(Timestamp, Each<Range>)>,
    /// Of all the days.
    pub(super) ranges: Each<Range>,
    pub(super) profile: Profile,
}

impl Past {
    pub(super) fn start(&self) -> Option<Timestamp> {
        self.days.front().map(|(start, _)| *start)
    }

    /// The mean change from one reading to the next.
    pub(super) fn noise(&self) -> f64 {
        self.ranges[ROUGHNESS].mean()
    }

    pub(super) fn learn(&mut self, start: Timestamp, block: Each<Range>) {
        let merged =
            |one: Each<Range>, other: &Each<Range>| std::array::from_fn(|nth| one[nth].merged(other[nth]));
        match self.days.back_mut().filter(|(_, day)| day[0].steps < STEPS_A_DAY) {
            Some((_, day)) => *day = merged(*day, &block),
            None => self.days.push_back((start, block)),
        }
        if self.days.len() > DAYS + 1 {
            self.days.pop_front();
        }
        self.ranges = self.days.iter().map(|(_, day)| day).fold(Each::default(), merged);
    }
}
