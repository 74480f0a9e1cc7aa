//! Windows on a grid: when each closes, and when it is corrected.

use serde::{Deserialize, Serialize};
use swale_crds::windowed::{Emit, Over, Parameters};
use swale_events::{Measurement, Name, Reason, Timestamp};

use super::corrections::Corrections;
use super::grid::Grid;
use super::latest::Latest;
use super::panes::Panes;
use super::results::{Due, Results};
use super::summary::{Point, Summary, Wanted};
use crate::key::Key;
use crate::output::Outbox;
use crate::state::{HashTable, Stored, Tag};
use crate::task::{Arrival, Clock, Context, Incoming, Logic, Timer, Timers};

pub(crate) struct Aligned {
    results: Results,
    keys: HashTable<Key, Progress>,
    contents: Contents,
    corrections: Corrections,
}

struct Contents {
    grid: Grid,
    /// With panes, this still counts the nodes.
    latest: Latest,
    panes: Option<Panes>,
}

impl Contents {
    fn summary(&self, key: &Key, number: i64, wanted: Wanted) -> Summary {
        let latest = self.latest.within(key, self.grid.window(number));
        match &self.panes {
            Some(panes) => panes.moments(key, number).summary(latest.count(), wanted.statistic),
            None => Summary::of_latest(latest, wanted),
        }
    }
}

/// How far one key's windows have got. They close in order, so two numbers say it all.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Progress {
    /// Earlier windows can no longer change. From here up to `open_from` they can be corrected.
    live_from: i64,
    open_from: i64,
    /// The receive time at which window `open_from` closes; none while it starts after the newest reading.
    closes_at: Option<Timestamp>,
    /// Of the newest reading.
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
        let panes = (parameters.over() == Over::AllReadings).then(Panes::new);
        Some(Self {
            results: Results::new(parameters),
            keys: HashTable::new(Tag::Windows),
            contents: Contents { latest: Latest::new(grid.clone()), grid, panes },
            corrections: Corrections::new(),
        })
    }

    /// Brings a key's windows up to its clock: ends lateness, closes windows, and works out when the next closes.
    fn advance(&mut self, key: &Key, progress: &mut Progress, clock: Clock, out: &mut Outbox<'_>) {
        let (grid, grace, parameters) = (&self.contents.grid, self.results.grace(), &self.results.parameters);
        // A window that starts after the newest reading stays open, so that an outage's backlog is on time.
        let unreached = grid.first_after(clock.newest);
        let open_from = grid.first_holding(clock.at(out.now) - grace).min(unreached).max(progress.open_from);
        let live_from = match (parameters.emit, parameters.window.lateness.millis()) {
            (Emit::OnClose, lateness @ 1..) => grid.first_holding(clock.newest - grace - lateness),
            _ => open_from,
        };
        progress.closes_at =
            (open_from < unreached).then(|| clock.reaches(grid.window(open_from).end + grace));
        if parameters.emit == Emit::OnClose {
            self.close(key, progress, open_from, out);
        }
        if live_from > progress.live_from {
            let wanted = self.results.wanted(out);
            self.corrections.expire(key, progress.live_from..live_from, |window| {
                self.contents.summary(key, window, wanted)
            });
            self.contents.latest.drop_before(key, self.contents.grid.window(live_from).start);
            self.contents.panes.iter_mut().for_each(|panes| panes.drop_before(key, live_from));
        }
        (progress.live_from, progress.open_from) = (live_from, open_from);
    }

    /// Gives a result or a notice for each open window before `until` that holds anything.
    fn close(&mut self, key: &Key, progress: &Progress, until: i64, out: &mut Outbox<'_>) {
        let Contents { grid, latest, .. } = &self.contents;
        let mut number = progress.open_from;
        while number < until {
            let (window, summary) =
                (grid.window(number), self.contents.summary(key, number, self.results.wanted(out)));
            if summary.nodes == 0 {
                // The clock may have jumped years.
                number = latest.first_from(key, window.end).map_or(until, |time| grid.first_holding(time));
                continue;
            }
            self.results.close(&Due::at_close(key, progress.unit.as_deref(), window), summary, out);
            number += 1;
        }
    }

    fn correct(&mut self, key: &Key, progress: &Progress, number: i64, out: &mut Outbox<'_>) {
        let Some(correction) = self.corrections.take(key, number) else { return };
        let summary = correction
            .last_contents
            .unwrap_or_else(|| self.contents.summary(key, number, self.results.wanted(out)));
        let closed = Due::at_close(key, progress.unit.as_deref(), self.contents.grid.window(number));
        let due = Due { revision: correction.revision + 1, ..closed };
        if self.results.report(&due, summary, out) && number >= progress.live_from {
            self.corrections.keep(key, number, due.revision);
        }
    }

    /// Puts a reading in its windows from `first` on.
    fn join(
        &mut self,
        (key, node): (&Key, &Key),
        point: Point,
        first: i64,
        progress: &Progress,
        context: &mut Context<'_>,
    ) {
        let (Contents { grid, latest, panes, .. }, (time, value), out) =
            (&mut self.contents, point, &mut context.out);
        let until = latest.insert(node, time, value, progress.live_from);
        if let Some(until) = panes.is_some().then(|| grid.first_after(time)).or(until) {
            let changed = first..until.min(progress.open_from);
            self.corrections.schedule(key, changed, out.now + self.results.grace(), context.timers);
        }
        if self.results.parameters.emit == Emit::OnReading {
            let due =
                Due { timestamp: time, ..Due::at_close(key, progress.unit.as_deref(), grid.window(first)) };
            self.results.report(&due, self.contents.summary(key, first, self.results.wanted(out)), out);
        }
        // Where a node is a key, the task keeps to the limit.
        if key != node {
            out.count(Reason::Forgotten, self.contents.latest.forget_idlest());
        }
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
        Ok(self.results.selection.select(reading))
    }

    fn receive(
        &mut self,
        reading: &Measurement,
        Incoming { event, .. }: Incoming<'_>,
        context: &mut Context<'_>,
    ) {
        let point @ (time, _) = (self.results.time_of(reading), reading.value);
        let node = Key::of(reading);
        let key = node.under(self.results.parameters.group_by);
        let clock = context.observe(&key, time);
        let before = self.keys.get(&key).cloned();
        let mut progress = before.clone().unwrap_or_else(|| {
            let open_from = self.contents.grid.first_holding(time - self.results.grace());
            Progress { live_from: open_from, open_from, closes_at: None, unit: None }
        });
        self.advance(&key, &mut progress, clock, &mut context.out);
        if time == clock.newest {
            progress.unit.clone_from(&reading.unit);
        }

        let (Contents { grid, panes, .. }, statistic) =
            (&mut self.contents, self.results.parameters.statistic());
        let first = grid.first_holding(time).max(progress.live_from);
        if first >= grid.first_after(time) {
            let now = context.out.now;
            let message = format!(
                "every window that holds {time} had closed by {now}; raise the window's grace or lateness"
            );
            context.out.reject(Reason::Late, &message, node.group.as_deref(), event.json());
        } else if panes.as_mut().is_none_or(|panes| panes.insert(&key, grid, point, statistic)) {
            self.join((&key, &node), point, first, &progress, context);
        } else {
            let message = "a median takes a million readings a hop; shorten the hop, or group more finely";
            context.out.reject(Reason::TooLarge, message, node.group.as_deref(), event.json());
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
            self.advance(key, &mut progress, clock, &mut context.out);
            self.store(key, Some(before), progress, context.timers);
        }
    }

    fn forget(&mut self, key: &Key, timers: &mut Timers) {
        self.keys.remove(key).and_then(|progress| progress.timer(key)).map(|timer| timers.remove(&timer));
        self.corrections.forget(key, timers);
        self.results.unrest.remove(key);
        self.contents.latest.drop_before(key, Timestamp::MAX);
        self.contents.panes.iter_mut().for_each(|panes| panes.drop_before(key, i64::MAX));
    }

    /// A key carries on if it still has an open window for the present, as with a day's window and a leap of an hour.
    fn rewind(&mut self, context: &mut Context<'_>) {
        let (now, unreached) = (context.out.now, self.contents.grid.first_after(context.out.now));
        for key in self.keys.keys_where(|_, progress| progress.open_from >= unreached) {
            self.forget(&key, context.timers);
        }
        self.keys.edit_all(|progress| progress.closes_at = progress.closes_at.min(Some(now)));
        self.corrections.rewind(now);
    }

    fn state(&mut self) -> Vec<&mut dyn Stored> {
        let always: [&mut dyn Stored; 4] =
            [&mut self.keys, &mut self.contents.latest, self.corrections.state(), &mut self.results.unrest];
        always.into_iter().chain(self.contents.panes.as_mut().map(Panes::state)).collect()
    }

    fn resume(&mut self, timers: &mut Timers) {
        timers.extend(self.keys.iter().filter_map(|(key, progress)| progress.timer(key)));
        self.corrections.resume(timers);
    }
}
