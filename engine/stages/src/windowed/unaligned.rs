//! Windows that the readings place: one that slides with each reading, and a session window, which lasts until a gap.

mod settling;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use swale_crds::window::Shape;
use swale_crds::windowed::{Emit, Over, Parameters};
use swale_events::{Measurement, Name, Reason, Timestamp, Window};

use super::by_node::ByNode;
use super::counter::{self, Counters, Need};
use super::index::{MAX_UNINDEXED, ReadingIndex};
use super::pieces::{Method, Total};
use super::points::{AllPoints, Turn};
use super::results::{Due, Results};
use super::summary::{Point, Summary, Wanted};
use crate::key::Key;
use crate::output::Outbox;
use crate::settle::Settles;
use crate::state::{Stored, Table, Tag};
use crate::task::{Arrival, Clock, Context, Incoming, Logic, Timer, Timers, reschedule};

const MAX_POINTS: usize = 100_000;

pub(crate) struct Unaligned {
    results: Results,
    keys: Table<Key, Stretches>,
    points: AllPoints,
    /// Built from `points` after a restore.
    by_node: HashMap<Key, ByNode>,
    /// For the keys with many readings, where each reading would otherwise go over them all.
    indexes: HashMap<Key, ReadingIndex>,
    /// For a sequential statistic.
    method: Option<Method>,
    counters: Option<Counters>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Stretches {
    arrivals: u64,
    points: usize,
    unit: Option<Name>,
    /// The windows that await their gap, in order, and the end of the last that closed.
    open: Vec<(Timestamp, Timestamp)>,
    closed_until: Option<Timestamp>,
    closes_at: Option<Timestamp>,
}

impl Unaligned {
    pub(crate) fn new(parameters: &Parameters) -> Self {
        Self {
            results: Results::new(parameters),
            keys: Table::new(Tag::Stretches),
            points: AllPoints::new(),
            by_node: HashMap::default(),
            indexes: HashMap::default(),
            method: parameters.statistic().is_sequential().then(|| Method::new(parameters)),
            counters: Counters::new(parameters),
        }
    }

    /// By a pass over the key's readings.
    fn summary(&self, &Due { key, window, span, .. }: &Due<'_>, wanted: Wanted) -> Summary {
        let Some(nodes) = self.by_node.get(key) else { return Summary::default() };
        let points = self.points.of(key);
        match (self.method, &self.counters) {
            (Some(method), Some(counters)) => {
                let pieces = if self.results.is_at_each_reading() {
                    counters.pieces(points.unsettled_before(window.end), Need::SoFar)
                } else {
                    counters.pieces(points.unsettled_before(Timestamp::MAX), Need::Now)
                };
                method.summary(Total::default(), pieces.into_iter(), span)
            }
            (Some(method), None) => {
                method.summary(Total::default(), method.pieces(points.carry, points.before(window.end)), span)
            }
            _ if self.results.parameters.over() == Over::AllReadings => {
                let nodes = nodes.summary(window, Wanted::NODES).nodes;
                Summary::of(points.within(window), nodes, wanted.statistic)
            }
            _ => nodes.summary(window, wanted),
        }
    }

    /// For the result that a reading gives, when its key has so many `points`.
    fn summary_so_far(&mut self, due: &Due<'_>, points: usize, wanted: Wanted) -> Summary {
        let Some(nodes) = self.by_node.get_mut(due.key).filter(|_| points > MAX_UNINDEXED) else {
            return self.summary(due, wanted);
        };
        let Some(index) = self.indexes.get_mut(due.key) else {
            return nodes.summary_so_far(due.window, wanted);
        };
        let points = self.points.of(due.key);
        let mut summary =
            index.summary((due.window, due.span), points, wanted.statistic, self.counters.as_ref());
        if self.method.is_none() {
            summary.nodes = nodes.summary_so_far(due.window, Wanted::NODES).nodes;
        }
        summary
    }

    fn insert(&mut self, key: &Key, state: &mut Stretches, node: Key, (time, value): Point) {
        let turn = Turn { time, arrival: state.arrivals };
        self.by_node.entry(key.clone()).or_default().insert(&node, (time, value));
        self.points.insert(key, turn, node, value);
        state.arrivals += 1;
        state.points += 1;

        let parameters = &self.results.parameters;
        let counts_each = self.method.is_some() || parameters.over() == Over::AllReadings;
        let goes_over_all = self.counters.is_some() || counts_each && self.results.is_at_each_reading();
        if let Some(index) = self.indexes.get_mut(key) {
            index.insert(turn, value, self.points.of(key));
        } else if goes_over_all && state.points > MAX_UNINDEXED {
            let index = ReadingIndex::new(parameters.statistic(), self.method, self.points.of(key));
            self.indexes.insert(key.clone(), index);
        }
    }

    /// Closes the windows whose gap the key's clock has passed, and drops the readings that nothing needs.
    fn advance(&mut self, key: &Key, state: &mut Stretches, clock: Clock, out: &mut Outbox<'_>) {
        let grace = self.results.grace();
        let passed = state.open.partition_point(|(_, end)| *end + grace <= clock.at(out.now));
        for (start, end) in state.open.drain(..passed) {
            if self.results.parameters.emit == Emit::OnClose {
                self.close(&Due::at_close(key, state.unit.as_deref(), Window { start, end }), out);
            }
            state.closed_until = Some(end);
        }
        let needed_from = match self.results.parameters.window.shape {
            Shape::Sliding { size, .. } => clock.newest - grace - size.millis(),
            _ => state.closed_until.unwrap_or(Timestamp::MIN),
        };
        state.points -= self.drop_before(key, needed_from, out);
        if state.points < MAX_UNINDEXED / 2 {
            self.indexes.remove(key);
        }
    }

    fn close(&mut self, due: &Due<'_>, out: &mut Outbox<'_>) {
        let summary = self.summary(due, self.results.wanted(out));
        self.results.close(due, summary, out);
        if let Some(counters) = &mut self.counters {
            let points = self.points.of(due.key);
            let end = due.window.end;
            let newest = points.before(Timestamp::MAX).next_back().map_or(end, |(time, _)| time);
            out.count(Reason::Glitch, counters.close(points.unsettled_before(Timestamp::MAX), end, newest));
            // Closing may have made verdicts final, which the index has as open.
            self.indexes.remove(due.key);
        }
    }

    /// Says how many readings have gone.
    fn drop_before(&mut self, key: &Key, time: Timestamp, out: &mut Outbox<'_>) -> usize {
        let points = self.points.of(key);
        let Some(last) = points.before(time).next_back() else { return 0 };
        if let Some(index) = self.indexes.get_mut(key) {
            index.drop_before(time, points);
        }
        if let Some(counters) = &mut self.counters {
            let (_, glitches) = counters.settle(points.unsettled_before(time));
            out.count(Reason::Glitch, glitches);
        }
        if self.method.is_some() {
            self.points.carried.insert(key, last);
        }
        let dropped = self.points.drop_before(key, time);
        if let Some(nodes) = self.by_node.get_mut(key) {
            nodes.drop_before(time, dropped.iter().map(|(node, _)| node));
        }
        dropped.len()
    }

    fn count_glitches(&mut self, key: &Key, out: &mut Outbox<'_>) {
        let Some(counters) = &mut self.counters else { return };
        let points = self.points.of(key);
        if counter::may_end_glitch(points.before(Timestamp::MAX).rev().chain(points.carry)) {
            let glitches = match self.indexes.get_mut(key).and_then(ReadingIndex::trail) {
                Some(trail) => counters.count_glitches_along(trail, points),
                None => counters.count_glitches(points.unsettled_before(Timestamp::MAX)),
            };
            out.count(Reason::Glitch, glitches);
        }
    }

    /// The window that a reading at `time` belongs to, unless it is late.
    fn window(&self, state: &Stretches, time: Timestamp, clock: Clock, now: Timestamp) -> Option<Window> {
        let grace = self.results.grace();
        match self.results.parameters.window.shape {
            Shape::Sliding { size, .. } => (time >= clock.newest - grace)
                .then(|| Window { start: time - size.millis() + 1, end: time + 1 }),
            Shape::Gap { gap } => {
                let touched =
                    state.open.iter().filter(|(start, end)| time < *end && *start < time + gap.millis());
                let (start, end) = touched
                    .fold((time, time + gap.millis()), |all, one| (all.0.min(one.0), all.1.max(one.1)));
                (state.closed_until <= Some(time) && clock.at(now) < end + grace)
                    .then_some(Window { start, end })
            }
            Shape::Hopping { .. } | Shape::Days { .. } => None,
        }
    }

    /// Whether none of the key's readings can be in one window with `reading`.
    fn has_closed_before(&self, state: &Stretches, clock: Clock, reading: &Measurement) -> bool {
        match self.results.parameters.window.shape {
            Shape::Sliding { size, .. } => self.results.values.time(reading) - clock.newest >= size.millis(),
            _ => state.open.is_empty(),
        }
    }

    fn store(&mut self, key: &Key, mut state: Stretches, clock: Clock, timers: &mut Timers) {
        let closes_at = state.open.first().map(|(_, end)| clock.reaches(*end + self.results.grace()));
        reschedule(timers, key, std::mem::replace(&mut state.closes_at, closes_at), closes_at);
        self.keys.insert(key, state);
    }
}

impl Logic for Unaligned {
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
        let mut state = self.keys.get(&key).cloned().unwrap_or_default();
        let value = match self.results.units.admit(&key, &mut state.unit, reading) {
            Ok(value) => value,
            // Once no window can hold the old unit, the key starts again with the new one.
            Err(_)
                if context
                    .clock(&key)
                    .is_some_and(|clock| self.has_closed_before(&state, clock, reading)) =>
            {
                self.forget(&key, context.timers);
                state = Stretches {
                    unit: reading.unit.clone(),
                    closed_until: state.closed_until,
                    ..Stretches::default()
                };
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
        let Some((time, value)) = self.results.values.point((reading, value), event, &mut context.out) else {
            return;
        };
        let (clock, out) = (context.observe(&key, time), &mut context.out);
        self.advance(&key, &mut state, clock, out);
        match self.window(&state, time, clock, out.now) {
            None => {
                if !self.mark(&key, &mut state, Window::at(time), clock, context) {
                    let refusal = (Reason::Late, "its window has closed; raise the window's grace");
                    self.results.refuse(refusal, (reading, event), &mut context.out);
                }
            }
            Some(_)
                if time < clock.newest
                    && self.results.could_repeat(reading)
                    && self.points.has(&key, &node, (time, value)) =>
            {
                out.count(Reason::Duplicate, 1);
            }
            Some(_) if state.points >= MAX_POINTS => {
                let message = format!(
                    "a sliding or gap window holds {MAX_POINTS} readings; shorten it, or group more finely"
                );
                out.reject(Reason::TooLarge, &message, node.group.as_deref(), event.json());
            }
            Some(window) => {
                self.insert(&key, &mut state, node, (time, value));
                self.count_glitches(&key, out);
                let is_sliding = matches!(self.results.parameters.window.shape, Shape::Sliding { .. });
                if !is_sliding {
                    state.open.retain(|(start, _)| !(window.start..window.end).contains(start));
                    state.open.insert(
                        state.open.partition_point(|(start, _)| *start < time),
                        (window.start, window.end),
                    );
                }
                if self.results.is_at_each_reading() {
                    let closing = Due::at_close(&key, state.unit.as_deref(), window);
                    let mut due = self.results.so_far(closing, time, clock.newest);
                    // A held value slides over the time before its reading, which itself has yet to last.
                    if is_sliding && self.results.parameters.options.hold.is_some() {
                        due.span = Window { start: window.start - 1, end: time };
                    }
                    let summary = self.summary_so_far(&due, state.points, self.results.wanted(out));
                    self.results.report(&due, summary, out).ok();
                }
            }
        }
        self.store(&key, state, clock, context.timers);
    }

    fn settles(&mut self) -> Option<&mut dyn Settles> {
        self.results.parameters.takes_corrections().then_some(self)
    }

    fn wake(&mut self, Timer { key, .. }: &Timer, context: &mut Context<'_>) {
        let (Some(mut state), Some(clock)) = (self.keys.get(key).cloned(), context.clock(key)) else {
            return;
        };
        self.advance(key, &mut state, clock, &mut context.out);
        self.store(key, state, clock, context.timers);
    }

    fn forget(&mut self, key: &Key, timers: &mut Timers) {
        reschedule(timers, key, self.keys.remove(key).and_then(|state| state.closes_at), None);
        self.points.forget(key);
        self.by_node.remove(key);
        self.indexes.remove(key);
        self.counters.iter_mut().for_each(|counters| counters.forget(key));
        self.results.forget(key);
    }

    fn rewind(&mut self, context: &mut Context<'_>) {
        let now = Some(context.out.now);
        for key in self.keys.keys_where(|key, state| context.is_misdated(key) || state.closed_until > now) {
            self.forget(&key, context.timers);
        }
        self.keys.edit_all(|state| state.closes_at = state.closes_at.min(now));
    }

    fn state(&mut self) -> Vec<&mut dyn Stored> {
        [&mut self.keys as &mut dyn Stored]
            .into_iter()
            .chain(self.points.state())
            .chain(self.results.state())
            .chain(self.counters.as_mut().map(Counters::state))
            .collect()
    }

    fn resume(&mut self, timers: &mut Timers) {
        self.keys.iter().for_each(|(key, state)| reschedule(timers, key, None, state.closes_at));
        for (key, node, point) in self.points.iter() {
            self.by_node.entry(key.clone()).or_default().insert(node, point);
        }
    }
}
