//! The contents of windows on a grid, for a statistic that needs each key's readings in order of time.
//!
//! A key's latest readings wait in pages, where one that comes out of order can take its place. Older ones are
//! *settled*: their pieces are added to panes. So the state grows with `grace` and `lateness`, and not with the window.

use std::ops::{Range, RangeInclusive};

use serde::{Deserialize, Serialize};
use swale_crds::windowed::{Emit, Parameters};
use swale_events::{Reason, Timestamp, Window};

use super::accumulators::Mergeable;
use super::contents::{Contents, Refusal};
use super::grid::Grid;
use super::panes::Panes;
use super::pieces::{Method, Piece, Total};
use super::summary::{Point, Summary, Wanted};
use crate::key::Key;
use crate::state::{Stored, Table, Tag};

/// A page is split at twice this size. The last is never settled, so a reading may be this many places out of order.
const POINTS_A_PAGE: usize = 16;
const TOO_LATE: Refusal = (
    Reason::Late,
    "the readings around it have been summed up already; raise the window's grace or lateness",
);

/// A key, and the time from which the page has its readings.
type Place = (Key, Timestamp);

#[derive(Default, Serialize, Deserialize)]
struct Page {
    /// In a key's first page: what the settled readings have left for the next.
    carry: Option<Point>,
    points: Vec<Point>,
}

pub(super) struct Series {
    grid: Grid,
    method: Method,
    /// A reading is settled only once its key has one that is so much newer.
    wait: i64,
    pages: Table<Place, Page>,
    panes: Panes<Total>,
}

fn up_to(key: &Key, time: Timestamp) -> RangeInclusive<Place> {
    (key.clone(), Timestamp::MIN)..=(key.clone(), time)
}

impl Series {
    pub(super) fn new(parameters: &Parameters, grid: Grid) -> Self {
        let window = &parameters.window;
        let wait = window.grace.millis()
            + if parameters.emit == Emit::OnClose { window.lateness.millis() } else { 0 };
        Self {
            grid,
            method: Method::new(parameters),
            wait,
            pages: Table::new(Tag::Pages),
            panes: Panes::new(),
        }
    }

    fn pages(&self, key: &Key) -> impl DoubleEndedIterator<Item = (&Place, &Page)> {
        self.pages.range(up_to(key, Timestamp::MAX))
    }

    fn points(&self, key: &Key) -> impl DoubleEndedIterator<Item = Point> {
        self.pages(key).flat_map(|(_, page)| page.points.iter().copied())
    }

    /// Those that are not in the panes yet.
    fn pieces(&self, key: &Key) -> impl Iterator<Item = Piece> {
        self.method.pieces(self.pages(key).next().and_then(|(_, page)| page.carry), self.points(key))
    }

    /// Of two readings with one timestamp, the later to arrive counts.
    fn store(&mut self, key: &Key, point: Point, live_from: i64) -> Result<(), Refusal> {
        let Some(Page { points, .. }) = self.pages.edit_last(up_to(key, point.0)) else {
            if self.pages(key).next().is_some() {
                return Err(TOO_LATE);
            }
            self.pages.insert(&(key.clone(), Timestamp::MIN), Page { carry: None, points: vec![point] });
            return Ok(());
        };
        match points.binary_search_by_key(&point.0, |(time, _)| *time) {
            Ok(at) => points[at] = point,
            Err(at) => points.insert(at, point),
        }
        if points.len() == 2 * POINTS_A_PAGE {
            let points = points.split_off(POINTS_A_PAGE);
            self.pages.insert(&(key.clone(), points[0].0), Page { carry: None, points });
            let newest = self.points(key).next_back().map_or(point.0, |(time, _)| time);
            self.settle(key, newest - self.wait, self.grid.window(live_from).start);
        }
        Ok(())
    }

    /// Settles the pages before the one that `time` belongs in. No window needs what lies before `needed_from`.
    fn settle(&mut self, key: &Key, time: Timestamp, needed_from: Timestamp) {
        let Some((kept, _)) = self.pages.range(up_to(key, time)).next_back() else { return };
        let kept = kept.clone();
        let settled = self.pages.remove_range((key.clone(), Timestamp::MIN)..kept.clone());
        let (Some(Page { carry, .. }), method) = (settled.first(), self.method) else { return };
        let mut carry = *carry;
        let points = settled.iter().flat_map(|page| &page.points);
        self.add_to_panes(key, points.filter_map(|point| method.step(&mut carry, *point)), needed_from);
        self.pages.edit(&kept, Page::default).carry = carry;
    }

    fn add_to_panes(&mut self, key: &Key, pieces: impl Iterator<Item = Piece>, needed_from: Timestamp) {
        // Pieces that follow each other are mostly in one pane, which is looked up once for them all.
        let mut totals: Vec<(Window, Total)> = Vec::new();
        for piece in pieces {
            let mut start = piece.span.start.max(needed_from);
            while start < piece.span.end {
                if totals.last().is_none_or(|(pane, _)| pane.end <= start) {
                    totals.push((Window { start, end: self.grid.next_edge(start) }, Total::default()));
                }
                let Some((pane, total)) = totals.last_mut() else { break };
                total.add(piece, *pane);
                start = pane.end;
            }
        }
        totals.iter().for_each(|(pane, total)| self.panes.at(key, &self.grid, pane.start).merge(total));
    }
}

impl Contents for Series {
    fn insert(&mut self, key: &Key, _: &Key, point: Point, correctable: Range<i64>) -> Result<i64, Refusal> {
        let is_among_others = !correctable.is_empty()
            && self.grid.first_holding(point.0) < correctable.end
            && self.points(key).next_back().is_some_and(|(newest, _)| newest >= point.0);
        let before = is_among_others.then(|| Vec::from_iter(self.pieces(key)));
        self.store(key, point, correctable.start)?;
        // A reading cuts a held value short where the next one starts, and may change several of a counter's rises.
        let last_changed = before.and_then(|before| {
            let (after, mut before) = (Vec::from_iter(self.pieces(key)), before.into_iter().rev());
            after.into_iter().rev().find(|piece| before.next() != Some(*piece))
        });
        Ok(match last_changed {
            Some(piece) => self.grid.first_after(piece.span.end - 1),
            None if is_among_others => i64::MIN,
            None => self.grid.first_after(self.method.reach(point.0)),
        })
    }

    fn summary(&self, key: &Key, number: i64, span: Window, _: Wanted) -> Summary {
        self.method.summary(self.panes.of_window(key, number), self.pieces(key), span)
    }

    fn first_from(&self, key: &Key, time: Timestamp) -> Option<Timestamp> {
        self.points(key).map(|(at, _)| at).find(|at| *at >= time)
    }

    fn drop_before(&mut self, key: &Key, window: i64) {
        self.panes.drop_before(key, &self.grid, window);
    }

    fn forget(&mut self, key: &Key) {
        self.pages.remove_range(up_to(key, Timestamp::MAX));
        self.panes.forget(key);
    }

    /// Readings with wrong dates count as having come just now, so that later ones follow them.
    fn rewind(&mut self, now: Timestamp) {
        let misdated =
            self.pages.keys_where(|_, page| page.points.last().is_some_and(|(time, _)| *time > now));
        for (key, _) in misdated {
            let (pages, method) = (self.pages.remove_range(up_to(&key, Timestamp::MAX)), self.method);
            let Some(mut carry) = pages.first().map(|page| page.carry) else { continue };
            let points = pages.iter().flat_map(|page| &page.points);
            let pieces = points.filter_map(|(time, value)| method.step(&mut carry, (now.min(*time), *value)));
            let pieces: Vec<_> = pieces.collect();
            self.add_to_panes(&key, pieces.into_iter(), Timestamp::MIN);
            self.pages.insert(&(key, now), Page { carry, points: Vec::new() });
        }
    }

    fn state(&mut self) -> Vec<&mut dyn Stored> {
        vec![&mut self.pages, self.panes.state()]
    }
}
