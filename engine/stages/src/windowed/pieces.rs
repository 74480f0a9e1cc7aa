//! Increase, Integral and TimeMean, to which a reading adds according to its neighbours in time.
//!
//! Each turns a key's readings into *pieces*: stretches of time with one value. A held value is a piece until the next.
//! A counter's rise is a piece of 1 ms at its later reading. A window's total is then the area of the pieces within it.

use serde::{Deserialize, Serialize};
use swale_crds::Duration;
use swale_crds::statistic::Statistic;
use swale_crds::windowed::Parameters;
use swale_events::{Timestamp, Window};

use super::accumulators::Mergeable;
use super::summary::{Point, Summary};
use crate::state::Tag;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Piece {
    pub(super) span: Window,
    value: f64,
}

impl Piece {
    /// A counter's rise.
    pub(super) fn at(time: Timestamp, value: f64) -> Self {
        Self { span: Window { start: time, end: time + 1 }, value }
    }
}

/// The area of some pieces, and their length in milliseconds.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Total {
    area: f64,
    millis: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Method {
    statistic: Statistic,
    /// None for a counter.
    hold: Option<i64>,
    per: f64,
}

impl Method {
    pub(super) fn new(parameters: &Parameters) -> Self {
        let (hold, per) = (parameters.options.hold, parameters.options.per);
        let per = per.map_or(1.0, |per| per.millis() as f64);
        Self { statistic: parameters.statistic(), hold: hold.map(Duration::millis), per }
    }

    /// The last moment that a reading at `time` can count for.
    pub(super) fn reach(self, time: Timestamp) -> Timestamp {
        time + self.hold.map_or(0, |hold| hold - 1)
    }

    /// The piece of a held value that a reading completes. `carry` is the reading before it.
    pub(super) fn step(self, carry: &mut Option<Point>, point: Point) -> Option<Piece> {
        self.rest(carry.replace(point), point.0)
    }

    /// The piece of a held value, up to `until` at most.
    pub(super) fn rest(self, carry: Option<Point>, until: Timestamp) -> Option<Piece> {
        let (start, value) = carry?;
        Some(Piece { span: Window { start, end: until.min(start + self.hold?) }, value })
    }

    /// Of held `points` in order of time, the last of which is held for as long as it may be.
    pub(super) fn pieces(
        self,
        mut carry: Option<Point>,
        points: impl Iterator<Item = Point>,
    ) -> impl Iterator<Item = Piece> {
        points.map(Some).chain([None]).filter_map(move |point| match point {
            Some(point) => self.step(&mut carry, point),
            None => self.rest(carry, Timestamp::MAX),
        })
    }

    /// Adds to `total` what lies of `pieces` in `span`.
    pub(super) fn summary(
        self,
        mut total: Total,
        pieces: impl Iterator<Item = Piece>,
        span: Window,
    ) -> Summary {
        let mut last = 0.0;
        for piece in pieces.take_while(|piece| piece.span.start <= span.end) {
            total.add(piece, span);
            last = piece.value;
        }
        let value = match self.statistic {
            // A value so far, at the window's first reading.
            Statistic::TimeMean if total.millis == 0 => last,
            Statistic::TimeMean => total.area / total.millis as f64,
            _ => total.area / self.per,
        };
        Summary { nodes: usize::from(total.millis > 0), value, weight: total.millis, ..Summary::default() }
    }
}

impl Total {
    pub(super) fn of(piece: Piece) -> Self {
        let mut total = Self::default();
        total.add(piece, piece.span);
        total
    }

    pub(super) fn add(&mut self, Piece { span, value }: Piece, within: Window) {
        if let millis @ 1.. = span.end.min(within.end) - span.start.max(within.start) {
            self.merge(&Self { area: value * millis as f64, millis: millis as u64 });
        }
    }
}

impl Mergeable for Total {
    const TAG: Tag = Tag::Totals;

    fn merge(&mut self, later: &Self) {
        (self.area, self.millis) = (self.area + later.area, self.millis + later.millis);
    }
}
