//! All the readings of a key that has many, for a sliding or gap window.

use swale_crds::statistic::Statistic;
use swale_events::{Timestamp, Window};

use super::median::Median;
use super::sums::Sums;
use super::tree::{Tree, position};
use crate::windowed::counter::{Counters, Trail};
use crate::windowed::pieces::{Method, Total};
use crate::windowed::points::{Points, Turn};
use crate::windowed::summary::Summary;

pub(in crate::windowed) struct ReadingIndex(Kind);

enum Kind {
    /// First and Last need nothing, as the readings are in order of time.
    Ends,
    /// The median stays empty until it is asked for.
    Values(Sums, Median),
    /// Each reading's piece, up to the next reading. The newest has none yet.
    Held(Method, Tree<Total>),
    Counter(Method, Trail),
}

impl ReadingIndex {
    pub(in crate::windowed) fn new(statistic: Statistic, method: Option<Method>, points: Points<'_>) -> Self {
        let mut index = Self(match (statistic, method) {
            (Statistic::Increase, Some(method)) => Kind::Counter(method, Trail::default()),
            (_, Some(method)) => Kind::Held(method, Tree::default()),
            (Statistic::First | Statistic::Last, _) => Kind::Ends,
            _ => Kind::Values(Sums::new(statistic), Median::default()),
        });
        points.between(Turn::FIRST, Turn::LAST).for_each(|(turn, value)| index.insert(turn, value, points));
        index
    }

    /// Takes a reading that `points` has already.
    pub(in crate::windowed) fn insert(&mut self, turn: Turn, value: f64, points: Points<'_>) {
        match &mut self.0 {
            Kind::Ends => {}
            Kind::Values(sums, median) => {
                sums.set(position(turn.time, turn.arrival), value, 1);
                median.insert(turn.time, value);
            }
            Kind::Held(method, pieces) => {
                let before = points.between(Turn::FIRST, turn).next_back();
                let after = points.between(turn.next(), Turn::LAST).next();
                for pair in [before.zip(Some((turn, value))), Some((turn, value)).zip(after)] {
                    let Some(((from, value), (to, _))) = pair else { continue };
                    let piece = method.rest(Some((from.time, value)), to.time);
                    pieces
                        .insert(position(from.time, from.arrival), piece.map(Total::of).unwrap_or_default());
                }
            }
            Kind::Counter(_, trail) => trail.forget_from(turn),
        }
    }

    /// To be called while `points` still has those before `time`.
    pub(in crate::windowed) fn drop_before(&mut self, time: Timestamp, points: Points<'_>) {
        match &mut self.0 {
            Kind::Ends => {}
            Kind::Values(sums, median) => {
                sums.drop_before(time);
                median.drop_before(time, |part| points.within(part).map(|(_, value)| value));
            }
            Kind::Held(_, pieces) => pieces.remove_before(time),
            Kind::Counter(_, trail) => trail.drop_before(time),
        }
    }

    pub(in crate::windowed) fn trail(&mut self) -> Option<&mut Trail> {
        match &mut self.0 {
            Kind::Counter(_, trail) => Some(trail),
            _ => None,
        }
    }

    /// The value so far of a `window` that holds a reading, over its `span`. Counting its nodes is left to the caller,
    /// unless the statistic is sequential.
    pub(in crate::windowed) fn summary(
        &mut self,
        (window, span): (Window, Window),
        points: Points<'_>,
        statistic: Statistic,
        counters: Option<&Counters>,
    ) -> Summary {
        match (&mut self.0, counters) {
            (Kind::Values(sums, median), _) => {
                let mut summary = sums.summary(window, [].into_iter(), statistic);
                if statistic == Statistic::Median {
                    let values = |part| points.within(part).map(|(_, value)| value);
                    (summary.value, _) = median.of(window, values, &[]);
                }
                summary
            }
            (Kind::Held(method, pieces), _) => held(*method, pieces, points, (window, span)),
            (Kind::Counter(method, trail), Some(counters)) => {
                let (total, rest) = counters.rises_so_far(trail, points, window);
                method.summary(total, rest.into_iter(), span)
            }
            _ => {
                let mut within = points.within(window);
                Summary::of([within.next(), within.next_back()].into_iter().flatten(), 0, statistic)
            }
        }
    }
}

/// Only the first piece and the last can reach beyond the span.
fn held(
    method: Method,
    pieces: &Tree<Total>,
    points: Points<'_>,
    (window, span): (Window, Window),
) -> Summary {
    let start = Turn::first_at(span.start);
    let mut within = points.between(start, Turn::first_at(window.end.min(span.end + 1)));
    let Some((last, value)) = within.next_back() else { return Summary::default() };
    let first = within.next().map_or(last, |(turn, _)| turn);
    let before = points.between(Turn::FIRST, start).next_back().map(|(turn, value)| (turn.time, value));
    let ends = [
        method.rest(before.or(points.carry), first.time),
        method.rest(Some((last.time, value)), Timestamp::MAX),
    ];
    let whole = pieces.sum(position(span.start, 0)..=position(last.time, last.arrival) - 1);
    method.summary(whole.unwrap_or_default(), ends.into_iter().flatten(), span)
}
