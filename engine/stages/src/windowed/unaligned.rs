//! Windows that the readings place: one that slides with each reading, and a session window, which lasts until a gap.

use std::ops::Range;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use swale_crds::window::Shape;
use swale_crds::windowed::{Emit, Over, Parameters};
use swale_events::{Measurement, Name, Reason, Timestamp, Window};

use super::by_node::ByNode;
use super::counter::{self, Counters, Latest, Need};
use super::pieces::{Method, Total};
use super::results::{Due, Results};
use super::summary::{Point, Summary, Wanted};
use crate::key::Key;
use crate::output::Outbox;
use crate::readings;
use crate::state::{Stored, Table, Tag};
use crate::task::{Arrival, Clock, Context, Incoming, Logic, Timer, Timers, reschedule};

const MAX_POINTS: usize = 100_000;

/// A key, a reading's time, and a number that keeps equal times in their order of arrival.
type Place = (Key, Timestamp, u64);

pub(crate) struct Unaligned {
    results: Results,
    keys: Table<Key, Stretches>,
    /// Each reading's node and value.
    points: Table<Place, (Key, f64)>,
    /// An index of `points`, which is built again after a restore.
    by_node: HashMap<Key, ByNode>,
    /// For a sequential statistic: its method, and the last of each key's dropped readings.
    method: Option<Method>,
    carried: Table<Key, Point>,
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

fn span(key: &Key, start: Timestamp, end: Timestamp) -> Range<Place> {
    (key.clone(), start, 0)..(key.clone(), end, 0)
}

fn points(
    all: &Table<Place, (Key, f64)>,
    key: &Key,
    start: Timestamp,
    end: Timestamp,
) -> impl DoubleEndedIterator<Item = Point> {
    all.range(span(key, start, end)).map(|((_, time, _), (_, value))| (*time, *value))
}

impl Unaligned {
    pub(crate) fn new(parameters: &Parameters) -> Self {
        Self {
            results: Results::new(parameters),
            keys: Table::new(Tag::Stretches),
            points: Table::new(Tag::Points),
            by_node: HashMap::default(),
            method: parameters.statistic().is_sequential().then(|| Method::new(parameters)),
            carried: Table::new(Tag::Carried),
            counters: Counters::new(parameters),
        }
    }

    fn summary(&self, &Due { key, window, span, .. }: &Due<'_>, wanted: Wanted) -> Summary {
        let Some(nodes) = self.by_node.get(key) else { return Summary::default() };
        if let Some(method) = self.method {
            let carry = self.carried.get(key).copied();
            let until = |end| points(&self.points, key, Timestamp::MIN, end);
            let Some(counters) = &self.counters else {
                return method.summary(Total::default(), method.pieces(carry, until(window.end)), span);
            };
            let parameters = &self.results.parameters;
            let closes =
                parameters.emit == Emit::OnClose && matches!(parameters.window.shape, Shape::Gap { .. });
            let (end, need) = if closes { (Timestamp::MAX, Need::Now) } else { (window.end, Need::SoFar) };
            let pieces = counters.pieces(Latest { key, carry, points: until(end) }, need);
            return method.summary(Total::default(), pieces.into_iter(), span);
        }
        if self.results.parameters.over() != Over::AllReadings {
            return Summary::of_latest(nodes.latest_within(window), wanted);
        }
        Summary::of(
            points(&self.points, key, window.start, window.end),
            nodes.latest_within(window).count(),
            wanted.statistic,
        )
    }

    /// Closes the windows whose gap the key's clock has passed, and drops the readings that nothing needs.
    fn advance(&mut self, key: &Key, state: &mut Stretches, clock: Clock, out: &mut Outbox<'_>) {
        let grace = self.results.grace();
        let passed = state.open.partition_point(|(_, end)| *end + grace <= clock.at(out.now));
        for (start, end) in state.open.drain(..passed) {
            let due = Due::at_close(key, state.unit.as_deref(), Window { start, end });
            if self.results.parameters.emit == Emit::OnClose {
                let summary = self.summary(&due, self.results.wanted(out));
                self.results.close(&due, summary, out);
                if let Some(counters) = &mut self.counters {
                    let all = || points(&self.points, key, Timestamp::MIN, Timestamp::MAX);
                    let newest = all().next_back().map_or(end, |(time, _)| time);
                    let latest = Latest { key, carry: self.carried.get(key).copied(), points: all() };
                    out.count(Reason::Glitch, counters.close(latest, end, newest));
                }
            }
            state.closed_until = Some(end);
        }
        let needed_from = match self.results.parameters.window.shape {
            Shape::Sliding { size, .. } => clock.newest - grace - size.millis(),
            _ => state.closed_until.unwrap_or(Timestamp::MIN),
        };
        let oldest = || points(&self.points, key, Timestamp::MIN, needed_from);
        if self.method.is_some()
            && let Some(last) = oldest().next_back()
        {
            if let Some(counters) = &mut self.counters {
                let carry = self.carried.get(key).copied();
                let (_, glitches) = counters.settle(Latest { key, carry, points: oldest() });
                out.count(Reason::Glitch, glitches);
            }
            self.carried.insert(key, last);
        }
        let dropped = self.points.remove_range(span(key, Timestamp::MIN, needed_from));
        state.points -= dropped.len();
        if let Some(nodes) = self.by_node.get_mut(key) {
            dropped.iter().for_each(|(node, _)| nodes.drop_before(node, needed_from));
        }
    }

    fn count_glitches(&mut self, key: &Key, out: &mut Outbox<'_>) {
        let Some(counters) = &mut self.counters else { return };
        let all = || points(&self.points, key, Timestamp::MIN, Timestamp::MAX);
        let carry = self.carried.get(key).copied();
        if counter::may_end_glitch(all().rev().chain(carry)) {
            out.count(Reason::Glitch, counters.count_glitches(Latest { key, carry, points: all() }));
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
                let message =
                    format!("the window of {time} had closed by {}; raise the window's grace", out.now);
                out.reject(Reason::Late, &message, node.group.as_deref(), event.json());
            }
            Some(_) if state.points >= MAX_POINTS => {
                let message = format!(
                    "a sliding or gap window holds {MAX_POINTS} readings; shorten it, or group more finely"
                );
                out.reject(Reason::TooLarge, &message, node.group.as_deref(), event.json());
            }
            Some(window) => {
                self.by_node.entry(key.clone()).or_default().insert(&node, (time, value));
                self.points.insert(&(key.clone(), time, state.arrivals), (node, value));
                (state.arrivals, state.points) = (state.arrivals + 1, state.points + 1);
                self.count_glitches(&key, out);
                let is_sliding = matches!(self.results.parameters.window.shape, Shape::Sliding { .. });
                if !is_sliding {
                    state.open.retain(|(start, _)| !(window.start..window.end).contains(start));
                    state.open.insert(
                        state.open.partition_point(|(start, _)| *start < time),
                        (window.start, window.end),
                    );
                }
                if is_sliding || self.results.parameters.emit == Emit::OnReading {
                    let closing = Due::at_close(&key, state.unit.as_deref(), window);
                    let mut due = self.results.so_far(closing, time, clock.newest);
                    // A held value slides over the time before its reading, which itself has yet to last.
                    if is_sliding && self.results.parameters.options.hold.is_some() {
                        due.span = Window { start: window.start - 1, end: time };
                    }
                    let summary = self.summary(&due, self.results.wanted(out));
                    self.results.report(&due, summary, out).ok();
                }
            }
        }
        self.store(&key, state, clock, context.timers);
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
        self.points.remove_range(span(key, Timestamp::MIN, Timestamp::MAX));
        self.by_node.remove(key);
        self.carried.remove(key);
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
        let own: [&mut dyn Stored; 3] = [&mut self.keys, &mut self.points, &mut self.carried];
        own.into_iter()
            .chain(self.results.state())
            .chain(self.counters.as_mut().map(Counters::state))
            .collect()
    }

    fn resume(&mut self, timers: &mut Timers) {
        self.keys.iter().for_each(|(key, state)| reschedule(timers, key, None, state.closes_at));
        for ((key, time, _), (node, value)) in self.points.iter() {
            self.by_node.entry(key.clone()).or_default().insert(node, (*time, *value));
        }
    }
}
