//! All of a key's readings, summed up by *pane*: a stretch of time in which no window starts or ends. So a reading
//! changes one entry, however many windows overlap it.

use swale_crds::statistic::Statistic;
use swale_events::{Timestamp, Window};

use super::accumulators::{Accumulator, Mergeable};
use super::grid::Grid;
use super::summary::Point;
use crate::key::Key;
use crate::state::{Stored, Table};

/// A median needs every value, so its panes come in pages.
const VALUES_A_PAGE: usize = 250;
const MAX_PAGES: u32 = 4_000;

/// A key; the first window after the pane, and the first that holds it; and a page.
type Place = (Key, i64, i64, u32);

pub(super) struct Panes<A>(Table<Place, A>);

impl<A: Mergeable> Panes<A> {
    pub(super) fn new() -> Self {
        Self(Table::new(A::TAG))
    }

    /// The pane that holds `time`.
    pub(super) fn at(&mut self, key: &Key, grid: &Grid, time: Timestamp) -> &mut A {
        self.0.edit(&(key.clone(), grid.first_after(time), grid.first_holding(time), 0), A::default)
    }

    /// The window's panes, merged.
    pub(super) fn of_window(&self, key: &Key, window: i64) -> A {
        let mut all = A::default();
        self.within(key, window).for_each(|(_, pane)| all.merge(pane));
        all
    }

    fn within(&self, key: &Key, window: i64) -> impl Iterator<Item = (&Place, &A)> {
        let later = self.0.range((key.clone(), window + 1, i64::MIN, 0)..);
        later.take_while(move |((owner, _, first, _), _)| owner == key && *first <= window)
    }

    /// Drops the panes that lie in no window from this one on. With `since`, the days up to it become one pane.
    pub(super) fn drop_before(&mut self, key: &Key, grid: &Grid, window: i64) {
        self.0.remove_range((key.clone(), i64::MIN, 0, 0)..=(key.clone(), window, i64::MAX, 0));
        if grid.is_cumulative()
            && let Some(last) = self.within(key, window).last().map(|(place, _)| place.clone())
        {
            let season = self.of_window(key, window);
            self.0.remove_range((key.clone(), i64::MIN, 0, 0)..last.clone());
            self.0.insert(&last, season);
        }
    }

    pub(super) fn forget(&mut self, key: &Key) {
        self.0.remove_range((key.clone(), i64::MIN, 0, 0)..=(key.clone(), i64::MAX, i64::MAX, 0));
    }

    pub(super) fn state(&mut self) -> &mut dyn Stored {
        &mut self.0
    }
}

impl<A: Accumulator> Panes<A> {
    /// A median's values between two edges of windows.
    pub(super) fn values(&self, key: &Key, grid: &Grid, part: Window) -> impl Iterator<Item = f64> {
        let place = |time| (key.clone(), grid.first_after(time), grid.first_holding(time), 0);
        self.0.range(place(part.start)..place(part.end)).flat_map(|(_, page)| page.kept()).copied()
    }

    /// False if the pane is full.
    pub(super) fn insert(&mut self, key: &Key, grid: &Grid, point: Point, statistic: Statistic) -> bool {
        let (after, first) = (grid.first_after(point.0), grid.first_holding(point.0));
        let place = |page| (key.clone(), after, first, page);
        let last = (statistic == Statistic::Median)
            .then(|| self.0.range(place(0)..place(MAX_PAGES)).next_back())
            .flatten();
        let page = last.map_or(0, |((.., page), pane)| page + u32::from(pane.kept().len() == VALUES_A_PAGE));
        if page < MAX_PAGES {
            self.0.edit(&place(page), A::default).add(point, statistic);
        }
        page < MAX_PAGES
    }
}
