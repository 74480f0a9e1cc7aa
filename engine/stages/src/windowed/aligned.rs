//! Windows on a grid: when each closes, and when it is corrected.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use swale_crds::statistic::Statistic;
use swale_crds::windowed::{Emit, Parameters};
use swale_events::{Measurement, Name, Reason, Timestamp};

use super::contents::{self, Contents};
use super::corrections::Corrections;
use super::grid::Grid;
use super::pieces::Method;
use super::results::{Due, Results};
use super::summary::{Point, Summary, Wanted};
use crate::key::Key;
use crate::output::Outbox;
use crate::readings;
use crate::state::{HashTable, Stored, Tag};
use crate::task::{Arrival, Clock, Context, Incoming, Logic, Timer, Timers};

pub(crate) struct Aligned {
    results: Results,
    keys: HashTable<Key, Progress>,
    grid: Grid,
    method: Method,
    contents: Box<dyn Contents>,
    corrections: Corrections,
}

/// How far one key's windows have got. They close in order, so two numbers say it all.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Progress {
    /// Earlier windows can no longer change. From here up to `open_from` they can be corrected.
    live_from: i64,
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
            corrections: Corrections::new(),
        })
    }

    fn summary(&self, key: &Key, number: i64, wanted: Wanted) -> Summary {
        self.contents.summary(key, number, self.grid.window(number), wanted)
    }

    /// Brings a key's windows up to its clock: ends lateness, closes windows, and works out when the next closes.
    fn advance(&mut self, key: &Key, progress: &mut Progress, clock: Clock, context: &mut Context<'_>) {
        let (grid, grace, parameters) = (&self.grid, self.results.grace(), &self.results.parameters);
        // A window that starts after the newest reading stays open, so that an outage's backlog is on time. A held
        // value reaches further, but into no window that starts after a recording has ended.
        let reach = self.method.reach(clock.newest).min(clock.at(context.end).max(clock.newest));
        let (unreached, out) = (grid.first_unreached(reach), &mut context.out);
        let due_until = grid.first_holding(clock.at(out.now) - grace).min(unreached).max(progress.open_from);
        let (open_from, waits_until) = self.first_waiting(key, progress.open_from..due_until, clock, out.now);
        let live_from = match (parameters.emit, parameters.window.lateness.millis()) {
            (Emit::OnClose, lateness @ 1..) => {
                grid.first_holding(clock.newest - grace - lateness).min(open_from)
            }
            _ => open_from,
        };
        progress.closes_at = waits_until
            .or_else(|| (open_from < unreached).then(|| clock.reaches(grid.window(open_from).end + grace)));
        if parameters.emit == Emit::OnClose && open_from > progress.open_from {
            self.close(key, progress, open_from, out);
            self.contents.closed(key, self.grid.window(open_from - 1).end);
            out.count(Reason::Glitch, self.contents.take_glitches());
        }
        if live_from > progress.live_from {
            let wanted = self.results.wanted(out);
            self.corrections.expire(key, progress.live_from..live_from, |number| {
                self.contents.summary(key, number, self.grid.window(number), wanted)
            });
            self.contents.drop_before(key, live_from);
        }
        (progress.live_from, progress.open_from) = (live_from, open_from);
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

    fn correct(&mut self, key: &Key, progress: &Progress, number: i64, out: &mut Outbox<'_>) {
        let Some(correction) = self.corrections.take(key, number) else { return };
        let summary =
            correction.last_contents.unwrap_or_else(|| self.summary(key, number, self.results.wanted(out)));
        let closed = Due::at_close(key, progress.unit.as_deref(), self.grid.window(number));
        let due = Due { revision: correction.revision + 1, ..closed };
        if summary.nodes > 0
            && self.results.report(&due, summary, out).is_ok()
            && number >= progress.live_from
        {
            self.corrections.keep(key, number, due.revision);
        }
    }

    /// Puts a reading in its windows that can still change. An error is for a dead letter.
    fn join(
        &mut self,
        (key, node): (&Key, &Key),
        point @ (time, _): Point,
        (progress, clock): (&Progress, Clock),
        context: &mut Context<'_>,
    ) -> Result<(), (Reason, String)> {
        let (correctable, out) = (progress.live_from..progress.open_from, &mut context.out);
        let first = self.grid.first_holding(time).max(progress.live_from);
        let is_outside = first >= self.grid.first_after(self.method.reach(time));
        if is_outside && self.grid.starts_after(time) {
            out.count(Reason::BeforeSince, 1);
            // A counter's first rise is from such a reading. One that is refused has later ones to stand for it.
            if self.results.parameters.statistic().is_sequential() {
                self.contents.insert(key, node, point, correctable).ok();
            }
            return Ok(());
        }
        if is_outside {
            let (time, now) = (time + self.results.values.shift, out.now);
            let message = format!(
                "every window that holds {time} had closed by {now}; raise the window's grace or lateness"
            );
            return Err((Reason::Late, message));
        }
        let changed = self
            .contents
            .insert(key, node, point, correctable)
            .map_err(|(reason, why)| (reason, why.into()))?;
        let changed = changed.start.max(progress.live_from)..changed.end.min(progress.open_from);
        self.corrections.schedule(key, changed, out.now + self.results.grace(), context.timers);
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
        Ok(readings::select(&self.results.selection, reading))
    }

    fn receive(
        &mut self,
        reading: &Measurement,
        Incoming { event, .. }: Incoming<'_>,
        context: &mut Context<'_>,
    ) {
        let node = Key::of(reading);
        let key = node.under(self.results.parameters.group_by);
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
        let mut progress = before.clone().unwrap_or_else(|| {
            let open_from = self.grid.first_holding(time - self.results.grace());
            Progress { live_from: open_from, open_from, closes_at: None, unit: None }
        });
        self.advance(&key, &mut progress, clock, context);
        progress.unit = unit;

        if let Err((reason, message)) = self.join((&key, &node), point, (&progress, clock), context) {
            context.out.reject(reason, &message, node.group.as_deref(), event.json());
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

    fn wake(&mut self, Timer { key, window, .. }: &Timer, context: &mut Context<'_>) {
        let (Some(mut progress), Some(clock)) = (self.keys.get(key).cloned(), context.clock(key)) else {
            return;
        };
        if *window < progress.open_from {
            self.correct(key, &progress, *window, &mut context.out);
        } else {
            let before = progress.clone();
            self.advance(key, &mut progress, clock, context);
            self.store(key, Some(before), progress, context.timers);
        }
    }

    fn forget(&mut self, key: &Key, timers: &mut Timers) {
        self.keys.remove(key).and_then(|progress| progress.timer(key)).map(|timer| timers.remove(&timer));
        self.corrections.forget(key, timers);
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
        self.corrections.rewind(now);
    }

    fn state(&mut self) -> Vec<&mut dyn Stored> {
        let own: [&mut dyn Stored; 2] = [&mut self.keys, self.corrections.state()];
        own.into_iter().chain(self.results.state()).chain(self.contents.state()).collect()
    }

    fn resume(&mut self, timers: &mut Timers) {
        timers.extend(self.keys.iter().filter_map(|(key, progress)| progress.timer(key)));
        self.corrections.resume(timers);
    }
}
