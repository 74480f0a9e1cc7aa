//! The contents of windows on a grid, for a statistic that needs each key's readings in order of time.
//!
//! A key's latest readings wait in pages, where one that comes out of order can take its place. Older ones are
//! *settled*: their pieces are added to panes. So the state grows with `grace`, and not with the window.

use std::ops::RangeInclusive;

use itertools::Either;
use serde::{Deserialize, Serialize};
use swale_crds::windowed::{Emit, Parameters};
use swale_events::{Reason, Timestamp, Window};

use super::accumulators::Mergeable;
use super::contents::{Contents, Order, Refusal};
use super::counter::{self, Counters, Latest, Need};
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
    /// In a key's first page: the last reading that is settled.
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
    /// None for a held value.
    counters: Option<Counters>,
    need: Need,
    /// Found since they were last asked for, which is within the same step.
    glitches: usize,
}

fn up_to(key: &Key, time: Timestamp) -> RangeInclusive<Place> {
    (key.clone(), Timestamp::MIN)..=(key.clone(), time)
}

fn points(pages: &Table<Place, Page>, key: &Key) -> impl DoubleEndedIterator<Item = Point> {
    pages.range(up_to(key, Timestamp::MAX)).flat_map(|(_, page)| page.points.iter().copied())
}

fn latest<'a>(pages: &Table<Place, Page>, key: &'a Key) -> Latest<'a, impl Iterator<Item = Point>> {
    let carry = pages.range(up_to(key, Timestamp::MAX)).next().and_then(|(_, page)| page.carry);
    Latest { key, carry, points: points(pages, key) }
}

impl Series {
    pub(super) fn new(parameters: &Parameters, grid: Grid) -> Self {
        Self {
            grid,
            method: Method::new(parameters),
            wait: parameters.window.grace.millis(),
            pages: Table::new(Tag::Pages),
            panes: Panes::new(),
            counters: Counters::new(parameters),
            need: if parameters.emit == Emit::OnClose { Need::Now } else { Need::SoFar },
            glitches: 0,
        }
    }

    fn newest(&self, key: &Key) -> Option<Timestamp> {
        points(&self.pages, key).next_back().map(|(time, _)| time)
    }

    /// Those that are not in the panes yet.
    fn pieces(&self, key: &Key) -> impl Iterator<Item = Piece> {
        let latest = latest(&self.pages, key);
        match &self.counters {
            Some(counters) => Either::Left(counters.pieces(latest, self.need).into_iter()),
            None => Either::Right(self.method.pieces(latest.carry, latest.points)),
        }
    }

    /// Of two readings with one timestamp, the later to arrive counts.
    fn store(&mut self, key: &Key, point: Point, open_from: i64) -> Result<(), Refusal> {
        let Some(Page { points, .. }) = self.pages.edit_last(up_to(key, point.0)) else {
            if self.pages.range(up_to(key, Timestamp::MAX)).next().is_some() {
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
            let newest = self.newest(key).unwrap_or(point.0);
            // While a window waits for a counter's verdict, the later ones are found by their readings in the pages.
            let first_open = self.grid.window(open_from);
            self.settle(key, (newest - self.wait).min(first_open.end), first_open.start);
        }
        Ok(())
    }

    /// Settles the pages before the one that `time` belongs in. No window needs what lies before `needed_from`.
    fn settle(&mut self, key: &Key, time: Timestamp, needed_from: Timestamp) {
        let Some((kept, _)) = self.pages.range(up_to(key, time)).next_back() else { return };
        let kept = kept.clone();
        let settled = self.pages.remove_range((key.clone(), Timestamp::MIN)..kept.clone());
        let Some(first) = settled.first() else { return };
        let points = settled.iter().flat_map(|page| page.points.iter().copied());
        let carry = self.sum_up(Latest { key, carry: first.carry, points }, needed_from);
        self.pages.edit(&kept, Page::default).carry = carry;
    }

    /// Adds readings to the panes, and gives the last of them.
    fn sum_up(
        &mut self,
        oldest: Latest<'_, impl Iterator<Item = Point> + Clone>,
        needed_from: Timestamp,
    ) -> Option<Point> {
        let (key, method, mut carry) = (oldest.key, self.method, oldest.carry);
        if let Some(counters) = &mut self.counters {
            carry = oldest.points.clone().last().or(carry);
            let (pieces, glitches) = counters.settle(oldest);
            self.glitches += glitches;
            self.add_to_panes(key, pieces.into_iter(), needed_from);
        } else {
            self.add_to_panes(
                key,
                oldest.points.filter_map(|point| method.step(&mut carry, point)),
                needed_from,
            );
        }
        carry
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
    fn insert(&mut self, key: &Key, _: &Key, point: Point, open_from: i64) -> Result<Order, Refusal> {
        let is_doubtful = self.counters.is_some() && self.newest(key) >= Some(point.0);
        self.store(key, point, open_from)?;
        if let Some(counters) = &mut self.counters
            && counter::may_end_glitch(points(&self.pages, key).rev())
        {
            self.glitches += counters.count_glitches(latest(&self.pages, key));
        }
        Ok(if is_doubtful { Order::Doubtful } else { Order::Harmless })
    }

    fn patience(&self, key: &Key, until: Timestamp) -> Option<i64> {
        self.counters.as_ref()?.patience(latest(&self.pages, key), until)
    }

    fn closed(&mut self, key: &Key, until: Timestamp) {
        if let (Some(newest), Some(counters)) = (self.newest(key), &mut self.counters) {
            self.glitches += counters.close(latest(&self.pages, key), until, newest);
        }
    }

    fn take_glitches(&mut self) -> usize {
        std::mem::take(&mut self.glitches)
    }

    fn summary(&self, key: &Key, number: i64, span: Window, _: Wanted) -> Summary {
        self.method.summary(self.panes.of_window(key, number), self.pieces(key), span)
    }

    fn first_from(&self, key: &Key, time: Timestamp) -> Option<Timestamp> {
        points(&self.pages, key).map(|(at, _)| at).find(|at| *at >= time)
    }

    fn drop_before(&mut self, key: &Key, window: i64) {
        self.panes.drop_before(key, &self.grid, window);
    }

    fn forget(&mut self, key: &Key) {
        self.pages.remove_range(up_to(key, Timestamp::MAX));
        self.panes.forget(key);
        self.counters.iter_mut().for_each(|counters| counters.forget(key));
    }

    /// Readings with wrong dates count as having come just now, so that later ones follow them.
    fn rewind(&mut self, now: Timestamp) {
        self.counters.iter_mut().for_each(|counters| counters.rewind(now));
        let misdated =
            self.pages.keys_where(|_, page| page.points.last().is_some_and(|(time, _)| *time > now));
        for (key, _) in misdated {
            let pages = self.pages.remove_range(up_to(&key, Timestamp::MAX));
            let Some(first) = pages.first() else { continue };
            let points =
                pages.iter().flat_map(|page| &page.points).map(|(time, value)| (now.min(*time), *value));
            let carry = self.sum_up(Latest { key: &key, carry: first.carry, points }, Timestamp::MIN);
            self.pages.insert(&(key, now), Page { carry, points: Vec::new() });
        }
    }

    fn state(&mut self) -> Vec<&mut dyn Stored> {
        let always: [&mut dyn Stored; 2] = [&mut self.pages, self.panes.state()];
        always.into_iter().chain(self.counters.as_mut().map(Counters::state)).collect()
    }
}
