//! How windows on a grid are computed again.

use swale_events::{Measurement, Timestamp, Window};

use super::{Aligned, Progress};
use crate::key::Key;
use crate::settle::{Margins, Outputs, Placed, Rerun, Settles, Standing};
use crate::state::{self, HashTable, Stored, Tag};
use crate::task::{Clock, Context};

impl Aligned {
    /// Marks some values as stale, and says whether any window can still take them.
    pub(super) fn mark(
        &self,
        key: &Key,
        values: Window,
        (progress, clock): (&Progress, Clock),
        context: &mut Context<'_>,
    ) -> bool {
        let floor = self.results.correctable_from(clock);
        let can_take = self.results.parameters.takes_corrections()
            && (floor == Timestamp::MIN
                || self.affected(values).end > floor.min(self.grid.window(progress.open_from).end));
        if can_take {
            context.mark(key, values, floor);
        }
        can_take
    }
}

impl Settles for Aligned {
    fn outputs(&self) -> Outputs {
        Outputs::Results
    }

    fn place(&self, _: usize, value: &Measurement) -> Option<Placed> {
        self.results.place(value)
    }

    fn influence(&self) -> Margins {
        self.results.influence()
    }

    fn affected(&self, values: Window) -> Window {
        let start = self.grid.window(self.grid.first_holding(values.start)).end;
        match self.grid.first_after(self.method.reach(values.end - 1)) {
            i64::MAX => Window::since(start),
            after => Window { start, end: self.grid.window(after - 1).end + 1 },
        }
    }

    fn needed(&self, outputs: Window) -> Window {
        let first = self.grid.window(self.grid.first_holding(outputs.start - 1));
        Window { start: first.start - self.results.lead(), ..outputs }
    }

    fn warm_up(&self) -> Margins {
        self.results.warm_up()
    }

    /// A running total takes all of an import, which is too much to keep.
    fn joins_open_window(&self, time: Timestamp, frontier: Timestamp) -> bool {
        !self.is_cumulative() && self.affected(Window::at(time)).end > frontier + 1
    }

    fn is_cumulative(&self) -> bool {
        self.grid.is_cumulative()
    }

    fn standing(&self, key: &Key, _: Clock, _: Timestamp) -> Standing {
        let last_closed = self.keys.get(key).map(|progress| self.grid.window(progress.open_from - 1));
        Standing::at(last_closed.map_or(Timestamp::EARLIEST_PLAUSIBLE, |window| window.end))
    }

    fn revise(&mut self, key: &Key, values: Window, context: &mut Context<'_>) {
        let (before, clock) = (self.keys.get(key).cloned(), context.observe_past(key, values.end - 1));
        let mut progress = before.clone().unwrap_or_else(|| self.begin(clock.newest));
        self.advance(key, &mut progress, clock, context);
        self.mark(key, values, (&progress, clock), context);
        self.store(key, before, progress, context.timers);
    }

    fn adopt(&mut self, key: &Key, rerun: &mut Rerun, _: &mut Context<'_>) {
        let Some(progress) = self.keys.get_mut(key) else { return };
        let mut theirs = HashTable::<Key, Progress>::new(Tag::Windows);
        self.contents.forget(key);
        self.results.units.changes.remove(key);
        let units: [&mut dyn Stored; 2] = [&mut theirs, &mut self.results.units.changes];
        state::adopt(self.contents.state().into_iter().chain(units), rerun.entries());
        if let Some(theirs) = theirs.get(key) {
            progress.unit.clone_from(&theirs.unit);
            // The live stage's clock has run on since the key's newest reading.
            if theirs.open_from < progress.open_from && !self.results.is_at_each_reading() {
                self.contents.closed(key, self.grid.window(progress.open_from - 1).end);
            }
        }
        self.contents.drop_before(key, progress.open_from);
        self.contents.take_glitches();
    }
}
