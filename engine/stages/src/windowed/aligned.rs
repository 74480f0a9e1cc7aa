//! Windows on a grid: when each closes, and which a reading joins.

mod settling;

use std::ops::Range;

use serde::{Deserialize, Serialize};
use swale_crds::statistic::Statistic;
use swale_crds::windowed::{Emit, Parameters};
use swale_events::{Measurement, Name, Reason, Timestamp, Window};

use super::contents::{self, Contents, Order};
use super::grid::Grid;
use super::pieces::Method;
use super::results::{Due, Results};
use super::summary::{Point, Summary, Wanted};
use crate::key::Key;
use crate::output::Outbox;
use crate::settle::Settles;
use crate::state::{HashTable, Stored, Table, Tag};
use crate::task::{Arrival, Clock, Context, Incoming, Logic, Timer, Timers};

pub(crate) struct Aligned {
    results: Results,
    keys: HashTable<Key, Progress>,
    grid: Grid,
    method: Method,
    contents: Box<dyn Contents>,
    /// The closed windows for which release 4add413 or an earlier one kept corrections. Each is marked as stale at the start.
    once_corrected: Table<(Key, i64), ()>,
}

/// How far one key's windows have got. They close in order, so two numbers say it all.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Progress {
    /// The contents of earlier windows have been dropped.
    kept_from: i64,
    open_from: i64,
    /// The receive time at which window `open_from` closes; none while it starts after the newest reading.
    closes_at: Option<Timestamp>,
    /// The one in which its windows hold their values.
    unit: Option<Name>,
}

impl Progress {
    fn timer(&self, key: &Key) -> Option<Timer> {
        self.closes_at.map(|due| Timer { due, key: key.clone(), window: self.open_from })
    }
}

impl Aligned {
    /// None unless the windows lie on a grid.
    pub(crate) fn new(parameters: &Parameters) -> Option<Self> {
        let grid = Grid::new(&parameters.window.shape)?;
        Some(Self {
            results: Results::new(parameters),
            keys: HashTable::new(Tag::Windows),
            method: Method::new(parameters),
            contents: contents::new(parameters, &grid),
            grid,
            once_corrected: Table::new(Tag::Corrections),
        })
    }

    fn summary(&self, key: &Key, number: i64, wanted: Wanted) -> Summary {
        self.contents.summary(key, number, self.grid.window(number), wanted)
    }

    /// Brings a key's windows up to its clock: closes windows, and works out when the next closes.
    fn advance(&mut self, key: &Key, progress: &mut Progress, clock: Clock, context: &mut Context<'_>) {
        let (grid, grace, parameters) = (&self.grid, self.results.grace(), &self.results.parameters);
        // A window that starts after the newest reading stays open, so that an outage's backlog is on time. A held
        // value reaches further, but into no window that starts after a recording has ended.
        let reach = self.method.reach(clock.newest).min(clock.at(context.end).max(clock.newest));
        let (unreached, out) = (grid.first_unreached(reach), &mut context.out);
        let due_until = grid.first_holding(clock.at(out.now) - grace).min(unreached).max(progress.open_from);
        let (open_from, waits_until) = self.first_waiting(key, progress.open_from..due_until, clock, out.now);
        progress.closes_at = waits_until
            .or_else(|| (open_from < unreached).then(|| clock.reaches(grid.window(open_from).end + grace)));
        if parameters.emit == Emit::OnClose && open_from > progress.open_from {
            self.close(key, progress, open_from, out);
            self.contents.closed(key, self.grid.window(open_from - 1).end);
            out.count(Reason::Glitch, self.contents.take_glitches());
        }
        if open_from > progress.kept_from {
            self.contents.drop_before(key, open_from);
        }
        (progress.kept_from, progress.open_from) = (open_from, open_from);
    }

    /// For a key whose first value lies at `time`.
    fn begin(&self, time: Timestamp) -> Progress {
        let open_from = self.grid.first_holding(time - self.results.grace());
        Progress { kept_from: open_from, open_from, closes_at: None, unit: None }
    }

    /// Of the windows that are `due` to close, the first that waits for a counter's verdict, and the receive time until
    /// which it does. If none waits, it is the one after them.
    fn first_waiting(
        &self,
        key: &Key,
        due: Range<i64>,
        clock: Clock,
        now: Timestamp,
    ) -> (i64, Option<Timestamp>) {
        let parameters = &self.results.parameters;
        if due.is_empty() || parameters.emit != Emit::OnClose || parameters.is_awaited {
            return (due.end, None);
        }
        let patience = |number| self.contents.patience(key, self.grid.window(number).end);
        let until = patience(due.end - 1).map(|millis| clock.arrived + millis).filter(|until| *until > now);
        if until.is_none() {
            return (due.end, None);
        }
        // The clock may have jumped years, so the first is found by halving.
        let (mut first, mut last) = (due.start, due.end - 1);
        while first < last {
            let middle = first.midpoint(last).min(last - 1);
            if patience(middle).is_some() {
                last = middle;
            } else {
                first = middle + 1;
            }
        }
        (first, until)
    }

    /// Gives a result or a notice for each open window before `until` that holds anything.
    fn close(&mut self, key: &Key, progress: &Progress, until: i64, out: &mut Outbox<'_>) {
        let mut number = progress.open_from;
        while number < until {
            let (window, summary) =
                (self.grid.window(number), self.summary(key, number, self.results.wanted(out)));
            if summary.nodes == 0 {
                // The clock may have jumped years.
                let next = self.contents.first_from(key, window.end);
                number = next.map_or(until, |time| self.grid.first_holding(time));
                continue;
            }
            self.results.close(&Due::at_close(key, progress.unit.as_deref(), window), summary, out);
            number += 1;
        }
    }

    /// Puts a reading in its open windows, and marks those that have closed as stale. An error is for a dead letter.
    fn join(
        &mut self,
        (key, node): (&Key, &Key),
        point @ (time, _): Point,
        (progress, clock): (&Progress, Clock),
        context: &mut Context<'_>,
    ) -> Result<(), (Reason, String)> {
        let earliest = self.grid.first_holding(time);
        let first = earliest.max(progress.open_from);
        let is_outside = first >= self.grid.first_after(self.method.reach(time));
        if is_outside && self.grid.starts_after(time) {
            context.out.count(Reason::BeforeSince, 1);
            // A counter's first rise is from such a reading. One that is refused has later ones to stand for it.
            if self.results.parameters.statistic().is_sequential()
                && self.contents.insert(key, node, point, progress.open_from) != Ok(Order::Harmless)
            {
                self.mark(key, Window::at(time), (progress, clock), context);
            }
            return Ok(());
        }
        let order = match is_outside {
            true => Err((
                Reason::Late,
                "every window that holds it has closed; raise the window's grace or lateness",
            )),
            false => self.contents.insert(key, node, point, progress.open_from),
        };
        match order {
            Ok(Order::Harmless) if earliest == first => {}
            Ok(_) => _ = self.mark(key, Window::at(time), (progress, clock), context),
            Err((Reason::Late, _)) if self.mark(key, Window::at(time), (progress, clock), context) => {
                return Ok(());
            }
            Err((reason, why)) => return Err((reason, why.into())),
        }
        let out = &mut context.out;
        if self.results.parameters.emit == Emit::OnReading {
            let closing = Due::at_close(key, progress.unit.as_deref(), self.grid.window(first));
            let due = self.results.so_far(closing, time, clock.newest);
            if due.span.start <= due.span.end {
                let summary = self.contents.summary_so_far(key, first, due.span, self.results.wanted(out));
                self.results.report(&due, summary, out).ok();
            }
        }
        // Where a node is a key, the task keeps to the limit.
        if key != node {
            out.count(Reason::Forgotten, self.contents.forget_idlest());
        }
        Ok(())
    }

    /// Whether every window that has one of the key's readings has closed, and is before those of `reading`.
    fn has_closed_before(&self, progress: &Progress, reading: &Measurement) -> bool {
        progress.closes_at.is_none()
            && self.results.values.time(reading) >= self.grid.window(progress.open_from).start
    }

    /// Stores a key's progress, and moves its timer to match.
    fn store(&mut self, key: &Key, before: Option<Progress>, progress: Progress, timers: &mut Timers) {
        if before.as_ref() != Some(&progress) {
            before.and_then(|before| before.timer(key)).map(|timer| timers.remove(&timer));
            timers.extend(progress.timer(key));
            self.keys.insert(key, progress);
        }
    }
}

impl Logic for Aligned {
    type Input = Measurement;

    fn select<'a>(
        &self,
        _: usize,
        reading: &'a Measurement,
        _: Timestamp,
    ) -> Result<Option<Arrival>, &'a str> {
        Ok(self.results.select(reading))
    }

    fn receive(
        &mut self,
        reading: &Measurement,
        Incoming { event, .. }: Incoming<'_>,
        context: &mut Context<'_>,
    ) {
        let node = Key::of(reading);
        let key = node.under(self.results.parameters.group_by);
        if reading.is_correction() {
            return self.revise(&key, Window::at(self.results.values.time(reading)), context);
        }
        let mut before = self.keys.get(&key).cloned();
        let mut unit = before.as_ref().and_then(|progress| progress.unit.clone());
        let value = match self.results.units.admit(&key, &mut unit, reading) {
            Ok(value) => value,
            // Once the windows with the old unit have closed, the key starts again with the new one.
            Err(_) if before.as_ref().is_some_and(|before| self.has_closed_before(before, reading)) => {
                self.forget(&key, context.timers);
                (before, unit) = (None, reading.unit.clone());
                reading.value
            }
            Err(message) => {
                return context.out.reject(
                    Reason::UnknownUnit,
                    &message,
                    node.group.as_deref(),
                    event.json(),
                );
            }
        };
        let Some(point @ (time, _)) = self.results.values.point((reading, value), event, &mut context.out)
        else {
            return;
        };
        let clock = context.observe(&key, time);
        let mut progress = before.clone().unwrap_or_else(|| self.begin(time));
        self.advance(&key, &mut progress, clock, context);
        progress.unit = unit;

        if let Err((reason, message)) = self.join((&key, &node), point, (&progress, clock), context) {
            self.results.refuse((reason, &message), (reading, event), &mut context.out);
        }
        context.out.count(Reason::Glitch, self.contents.take_glitches());
        // The reading may have brought the verdict that a window waits for.
        if self.results.parameters.statistic() == Statistic::Increase
            && self.grid.window(progress.open_from).end + self.results.grace() <= clock.at(context.out.now)
        {
            self.advance(&key, &mut progress, clock, context);
        }
        self.store(&key, before, progress, context.timers);
    }

    fn settles(&mut self) -> Option<&mut dyn Settles> {
        self.results.parameters.takes_corrections().then_some(self)
    }

    fn wake(&mut self, Timer { key, window, .. }: &Timer, context: &mut Context<'_>) {
        let (Some(mut progress), Some(clock)) = (self.keys.get(key).cloned(), context.clock(key)) else {
            return;
        };
        if self.once_corrected.remove(&(key.clone(), *window)).is_some() {
            context.mark(key, Window::at(self.grid.window(*window).end - 1), Timestamp::MIN);
        } else {
            let before = progress.clone();
            self.advance(key, &mut progress, clock, context);
            self.store(key, Some(before), progress, context.timers);
        }
    }

    fn forget(&mut self, key: &Key, timers: &mut Timers) {
        self.keys.remove(key).and_then(|progress| progress.timer(key)).map(|timer| timers.remove(&timer));
        self.results.forget(key);
        self.contents.forget(key);
    }

    /// A key carries on if it still has an open window for the present, as with a day's window and a leap of an hour.
    fn rewind(&mut self, context: &mut Context<'_>) {
        let (now, unreached) = (context.out.now, self.grid.first_unreached(context.out.now));
        // A key whose `since` is still to come has no window for the present, and nothing that lies in the future.
        let unreached = unreached + i64::from(self.grid.starts_after(now));
        for key in self.keys.keys_where(|_, progress| progress.open_from >= unreached) {
            self.forget(&key, context.timers);
        }
        self.keys.edit_all(|progress| progress.closes_at = progress.closes_at.min(Some(now)));
        self.contents.rewind(now);
        context.out.count(Reason::Glitch, self.contents.take_glitches());
    }

    fn state(&mut self) -> Vec<&mut dyn Stored> {
        let own: [&mut dyn Stored; 2] = [&mut self.keys, &mut self.once_corrected];
        own.into_iter().chain(self.results.state()).chain(self.contents.state()).collect()
    }

    fn resume(&mut self, timers: &mut Timers) {
        timers.extend(self.keys.iter().filter_map(|(key, progress)| progress.timer(key)));
        let at_once = |(key, window): &(Key, i64)| Timer {
            due: Timestamp::EARLIEST_PLAUSIBLE,
            key: key.clone(),
            window: *window,
        };
        timers.extend(self.once_corrected.keys().map(at_once));
    }
}
