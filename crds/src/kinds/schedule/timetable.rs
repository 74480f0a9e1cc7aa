//! What a Schedule's periods make of a default: the value at any time, and when it next changes.
//!
//! It is worked out for one day of UTC at a time, and depends on nothing that was asked before.

use std::collections::{BTreeMap, BTreeSet};

use jiff::ToSpan;
use jiff::civil::{Date, Time};
use jiff::tz::{AmbiguousOffset, TimeZone};
use swale_events::{Timestamp, Window};

use super::Parameters;
use super::period::{End, Moment, Period};
use crate::inputs::Location;

const DAY: i64 = 86_400_000;
/// A ramp has about so many steps, of a second to a minute each.
const RAMP_STEPS: i64 = 30;
/// The search for the next change ends after so many days.
const MAX_SEARCH_DAYS: i64 = 370;
/// Each cache is emptied at this size.
const MAX_CACHED: usize = 2_048;

/// From its `time` on, a Schedule has this `value`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub time: Timestamp,
    pub value: f64,
    /// Where the ramp that it is part of leads, and when that ramp runs. Without a ramp, its own value and time.
    pub target: f64,
    pub ramp: Window,
}

/// One time that a period counts.
#[derive(Clone, Copy)]
struct Occurrence {
    /// The period's index.
    period: usize,
    span: Window,
}

pub struct Timetable {
    periods: Vec<Period>,
    zone: TimeZone,
    location: Option<Location>,
    /// By the local date on which they begin.
    occurrences: BTreeMap<Date, Vec<Occurrence>>,
    /// By the day since the Unix epoch, and the bits of the default. The first of a day's steps is at its start.
    steps: BTreeMap<(i64, u64), Vec<Step>>,
}

impl Step {
    fn level(time: Timestamp, value: f64) -> Self {
        Self { time, value, target: value, ramp: Window { start: time, end: time } }
    }
}

impl Timetable {
    pub fn new(given: &Parameters) -> Self {
        let zone = given.time_zone.as_ref().and_then(|name| TimeZone::get(name).ok());
        Self {
            periods: given.periods.clone(),
            zone: zone.unwrap_or(TimeZone::UTC),
            location: given.location,
            occurrences: BTreeMap::new(),
            steps: BTreeMap::new(),
        }
    }

    /// The step that is in force at `time`, for a group with this `default`.
    pub fn at(&mut self, time: Timestamp, default: f64) -> Step {
        let steps = self.steps_of(time.0.div_euclid(DAY), default);
        steps[steps.partition_point(|step| step.time <= time) - 1]
    }

    /// The first step after `time` that has another value. None if there is none before [`horizon`](Self::horizon).
    pub fn next_change(&mut self, time: Timestamp, default: f64) -> Option<Step> {
        if self.periods.iter().all(|period| period.value == default) {
            return None;
        }
        let (present, today) = (self.at(time, default).value, time.0.div_euclid(DAY));
        (today..=today + MAX_SEARCH_DAYS).find_map(|day| {
            self.steps_of(day, default).iter().find(|step| step.time > time && step.value != present).copied()
        })
    }

    /// How far the search for a change after `time` looks.
    pub fn horizon(time: Timestamp) -> Timestamp {
        time + MAX_SEARCH_DAYS * DAY
    }

    fn steps_of(&mut self, day: i64, default: f64) -> &[Step] {
        let key = (day, default.to_bits());
        if !self.steps.contains_key(&key) {
            if self.steps.len() >= MAX_CACHED {
                self.steps.clear();
            }
            let span = Window { start: Timestamp(day * DAY), end: Timestamp(day * DAY) + DAY };
            let steps = self.work_out(span, default);
            self.steps.insert(key, steps);
        }
        &self.steps[&key]
    }

    fn work_out(&mut self, day: Window, default: f64) -> Vec<Step> {
        // A ramp may be under way as the day starts, and may have begun in the middle of another.
        let span = Window { start: day.start - 2 * DAY, ..day };
        let occurrences = self.occurrences_in(span);
        let ruling = |time: Timestamp| {
            occurrences.iter().filter(|one| one.span.holds(time)).max_by_key(|one| one.period).copied()
        };
        let value_of = |one: Option<Occurrence>| one.map_or(default, |one| self.periods[one.period].value);
        let edges = occurrences.iter().flat_map(|one| [one.span.start, one.span.end]);
        let edges: BTreeSet<_> = edges.filter(|edge| span.start < *edge && *edge < span.end).collect();

        let mut before = ruling(span.start);
        let mut steps = vec![Step::level(span.start, value_of(before))];
        for edge in edges {
            let after = ruling(edge);
            if value_of(after) != value_of(before) {
                let cause = after.filter(|one| one.span.start == edge).or(before);
                let ramp = cause.map_or(0, |one| self.periods[one.period].ramp.millis());
                add_ramp(&mut steps, Window { start: edge, end: edge + ramp }, value_of(after));
            }
            before = after;
        }
        steps.drain(..steps.partition_point(|step| step.time <= day.start) - 1);
        steps.retain(|step| step.time < day.end);
        steps[0].time = day.start;
        steps
    }

    fn occurrences_in(&mut self, span: Window) -> Vec<Occurrence> {
        let lengths = self.periods.iter().map(|period| match period.end {
            End::For(length) => length.millis(),
            End::Until(_) => DAY,
        });
        // Offsets from the sun, and a zone far from the location, may take a period up to two days from its date.
        let reach = [span.start - lengths.max().unwrap_or(0) - 2 * DAY, span.end + 2 * DAY];
        let dates = reach.map(|time| Some(self.zone.to_datetime(time.civil()?).date()));
        let [Some(first), Some(last)] = dates else { return Vec::new() };
        if self.occurrences.len() >= MAX_CACHED {
            self.occurrences.clear();
        }
        let mut found = Vec::new();
        for date in first.series(1.day()).take_while(|date| *date <= last) {
            if !self.occurrences.contains_key(&date) {
                self.occurrences.insert(date, self.beginning_on(date));
            }
            found.extend(self.occurrences[&date].iter().filter(|one| one.span.overlaps(span)));
        }
        found
    }

    fn beginning_on(&self, date: Date) -> Vec<Occurrence> {
        let mut daylights = BTreeMap::new();
        let mut time_of = |moment: Moment, date: Date| {
            let mut daylight = || {
                let find = || self.location?.daylight(self.local(date, 12 * 60)?);
                *daylights.entry(date).or_insert_with(find)
            };
            match moment {
                Moment::Clock(minutes) => self.local(date, minutes),
                Moment::Sunrise(offset) => Some(daylight()?[0] + offset),
                Moment::Sunset(offset) => Some(daylight()?[1] + offset),
            }
        };
        let mut span_of = |period: &Period| {
            let start = time_of(period.from, date)?;
            let end = match period.end {
                End::For(length) => start + length.millis(),
                End::Until(until) if period.ends_next_day() => time_of(until, date.tomorrow().ok()?)?,
                End::Until(until) => time_of(until, date)?,
            };
            Some(Window { start, end })
        };
        let todays = self.periods.iter().enumerate().filter(|(_, period)| period.begins_on(date));
        todays.filter_map(|(nth, period)| Some(Occurrence { period: nth, span: span_of(period)? })).collect()
    }

    /// When the local clock first shows so many `minutes` of that date, or more.
    fn local(&self, date: Date, minutes: i16) -> Option<Timestamp> {
        let shown = date.to_datetime(Time::midnight()).checked_add(i64::from(minutes).minutes()).ok()?;
        let candidates = self.zone.to_ambiguous_timestamp(shown);
        let earlier = candidates.earlier().ok()?;
        Some(match candidates.offset() {
            AmbiguousOffset::Gap { .. } => self.zone.following(earlier).next()?.timestamp().into(),
            _ => earlier.into(),
        })
    }
}

/// Has the value go in a straight line, from what it is at the start of the `span`, to the `target` at its end.
fn add_ramp(steps: &mut Vec<Step>, span: Window, target: f64) {
    steps.truncate(steps.partition_point(|step| step.time <= span.start));
    let (from, length) = (steps[steps.len() - 1].value, span.end - span.start);
    steps.pop_if(|step| step.time == span.start);
    let interval = (length / RAMP_STEPS / 1_000).clamp(1, 60) * 1_000;
    for elapsed in (0..length).step_by(interval as usize) {
        let value = from + (target - from) * (elapsed as f64 / length as f64);
        // Nine decimals spare people a set point such as 12.600000000000001.
        let value = if elapsed == 0 || value.abs() > 1e6 { value } else { (value * 1e9).round() / 1e9 };
        steps.push(Step { time: span.start + elapsed, value, target, ramp: span });
    }
    steps.push(Step { ramp: span, ..Step::level(span.end, target) });
}
