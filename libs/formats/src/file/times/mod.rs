//! The columns that give a table's rows their times, and how they are read.

mod survey;

use std::borrow::Cow;
use std::collections::HashMap;

use jiff::tz::AmbiguousOffset;
use swale_events::{Name, Timestamp};

pub(super) use self::survey::{Dates, TimeSurvey};
use super::FileOptions;
use super::layout::{Layout, asked_column, is_time, names_a_time, plain};
use super::rows::Row;
use crate::Refusal;
use crate::number::Number;
use crate::time::{DateOrder, Stamp, Zone, is_clock};

/// For each node, group and name: its last time in an hour that the clocks repeat.
pub(super) type Repeats = HashMap<[Name; 3], Timestamp>;

pub(super) struct Times {
    names: Vec<Name>,
    options: FileOptions,
    pub(super) time: usize,
    /// The time of day, where `time` has only the date.
    clock: Option<usize>,
    received_at: Option<usize>,
    zone: Zone,
    stated_order: Option<DateOrder>,
    order: DateOrder,
    is_newest_first: bool,
}

impl Times {
    pub(super) fn find(layout: &Layout, options: &FileOptions) -> Result<Self, Refusal> {
        let names = layout.names(options)?;
        let place = |wanted: &str| names.iter().position(|name| plain(name) == wanted);
        let received_at = place("receivedat");
        let all = || (0..names.len()).filter(|at| Some(*at) != received_at && !names[*at].is_empty());
        let has_times = |at: &usize| layout.mostly(*at, |cell| is_time(cell, options));
        let has_serials = |at: &usize| layout.mostly(*at, |cell| Stamp::read_serial(cell).is_some());
        let has_clocks = |at: &usize| layout.mostly(*at, is_clock);
        let named: Vec<_> = all().filter(|at| names_a_time(&names[*at])).collect();
        let mut found: Vec<_> = named.iter().copied().filter(|at| has_times(at) || has_serials(at)).collect();
        if found.is_empty() {
            let is_text = |at: &usize| layout.mostly(*at, |cell| Number::of(cell) == Number::Text);
            let unnamed = (0..names.len()).filter(|at| options.columns.is_none() && Some(*at) != received_at);
            found = unnamed.filter(|at| has_times(at) && (is_text(at) || *at == 0)).collect();
        }
        // A column of bare dates loses to one that has the time too.
        let is_dates = |at: &usize| {
            layout.sample.iter().all(|row| row.cell(*at).len() <= 8 || !row.cell(*at).contains(':'))
                && !layout.mostly(*at, |cell| cell.len() > 8 && Number::of(cell).is_some())
        };
        if !found.iter().all(is_dates) {
            found.retain(|at| !is_dates(at));
        }
        let exact =
            ["timestamp", "time", "datetime"].into_iter().filter_map(place).find(|at| found.contains(at));
        let agree =
            |one: usize, other: usize| layout.sample.iter().all(|row| row.cell(one) == row.cell(other));
        let time = match (&options.time_column, exact, &found[..]) {
            (Some(wanted), ..) => asked_column(&names, "--time-column", wanted)?,
            (_, Some(exact), _) => exact,
            (_, _, [first, rest @ ..]) if rest.iter().all(|other| agree(*first, *other)) => *first,
            (_, _, [_, ..]) => {
                let times: Vec<_> = found.iter().map(|at| format!("`{}`", names[*at])).collect();
                return Err(Refusal::new(format!(
                    "{} are all times; choose with --time-column",
                    times.join(", ")
                )));
            }
            // Its rows will each say that they can't be read.
            (_, _, []) => {
                named.iter().copied().find(|at| !has_clocks(at)).or(received_at).ok_or_else(|| {
                    let advice = "name the one with the date, with --time-column";
                    Refusal::new(format!("none of the columns {} holds dates; {advice}", names.join(", ")))
                })?
            }
        };
        let mut others = named.iter().copied().chain(all().filter(has_clocks)).filter(|at| *at != time);
        let clock =
            others.clone().find(has_clocks).or_else(|| others.find(|at| plain(&names[*at]) == "time"));
        let clock = clock.filter(|_| is_dates(&time));
        let places = [Some(time), clock].into_iter().flatten();
        let labels: Vec<_> = places.flat_map(|at| [layout.header.cell(at), layout.units.cell(at)]).collect();
        let zone = match (Zone::in_header(&labels.join(" ")), &options.timezone) {
            (Ok(Some(zone)), _) => zone,
            (_, Some(zone)) => zone.clone(),
            (Ok(None), None) => Zone::UTC.clone(),
            (Err(initials), None) => {
                let advice = "give --timezone, such as America/Chicago or -06:00";
                return Err(Refusal::new(format!(
                    "the header says `{initials}`, which is no one zone; {advice}"
                )));
            }
        };
        let stated_order = DateOrder::in_header(&labels.join(" "));
        Ok(Self {
            names,
            options: options.clone(),
            time,
            clock,
            received_at,
            zone,
            stated_order,
            order: DateOrder::Dmy,
            is_newest_first: false,
        })
    }

    /// `in_file` has the dates of all the file's tables.
    pub(super) fn settle(&mut self, survey: &TimeSurvey, in_file: &Dates) -> Result<(), Refusal> {
        let order = |dates: &Dates| dates.order(self.stated_order, &self.options);
        self.order = order(&survey.dates).or_else(|_| order(in_file))?;
        self.is_newest_first = survey.is_newest_first(|time| self.stamp(time));
        Ok(())
    }

    /// Whether the column is a time, or a part of one, and so holds no readings.
    pub(super) fn uses(&self, column: usize) -> bool {
        [Some(self.time), self.clock, self.received_at].contains(&Some(column))
    }

    /// Whether these are the times of the column's readings.
    pub(super) fn applies_to(&self, _column: usize) -> bool {
        true
    }

    /// Whether the row has nothing in the columns that these times apply to.
    pub(super) fn has_ended(&self, _row: &Row) -> bool {
        false
    }

    /// Nearly every row of readings does, in its time.
    pub(super) fn starts_with_a_digit(&self, row: &Row) -> bool {
        row.cell(self.time).starts_with(|sign: char| sign.is_ascii_digit())
    }

    /// `key` names the series that the row belongs to.
    pub(super) fn of(
        &self,
        row: &Row,
        key: [Option<&str>; 3],
        repeats: &mut Repeats,
    ) -> Result<Timestamp, Refusal> {
        self.time(self.time, &self.text(row), key, repeats)
    }

    pub(super) fn received_at(&self, row: &Row) -> Result<Option<Timestamp>, Refusal> {
        self.received_at.map(|at| self.time(at, row.cell(at), [None; 3], &mut Repeats::new())).transpose()
    }

    pub(super) fn text<'a>(&self, row: &'a Row) -> Cow<'a, str> {
        let date = row.cell(self.time);
        self.clock.map_or(date.into(), |clock| format!("{date} {}", row.cell(clock)).into())
    }

    fn stamp(&self, text: &str) -> Option<Stamp> {
        match &self.options.time_format {
            Some(format) => Stamp::read_as(text, format),
            // An empty time of day is not midnight.
            None if text.ends_with(' ') => None,
            None => Stamp::read(text, self.order).or_else(|| Stamp::read_serial(text)),
        }
    }

    fn time(
        &self,
        at: usize,
        text: &str,
        key: [Option<&str>; 3],
        repeats: &mut Repeats,
    ) -> Result<Timestamp, Refusal> {
        let refusal = |cause: &str| Refusal::of(&self.names[at], format!("`{text}` {cause}"));
        let unreadable = || match &self.options.time_format {
            Some(format) => refusal(&format!("doesn't fit --time-format '{format}'")),
            None => refusal("is not a time; correct it, or give --time-format, such as '%d.%m.%Y %H:%M'"),
        };
        let local = match self.stamp(text).ok_or_else(unreadable)? {
            Stamp::Instant(instant) => return Ok(instant),
            Stamp::Local(local) => local,
        };
        let at = |offset: jiff::tz::Offset| {
            offset.to_timestamp(local).map(Timestamp::from).map_err(|_| unreadable())
        };
        match self.zone.0.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset } => at(offset),
            AmbiguousOffset::Gap { .. } => Err(refusal(
                "is in the hour that the clocks skip; if the logger ignores summer time, give --timezone as an offset",
            )),
            // The hour comes twice, and the second starts where a node's times stop moving on.
            AmbiguousOffset::Fold { before, after } => {
                let (first, second) = if self.is_newest_first { (after, before) } else { (before, after) };
                let (key, first) = (key.map(|part| Name::from(part.unwrap_or_default())), at(first)?);
                let is_passed =
                    |last: &Timestamp| if self.is_newest_first { first >= *last } else { first <= *last };
                let time = if repeats.get(&key).is_some_and(is_passed) { at(second)? } else { first };
                repeats.insert(key, time);
                Ok(time)
            }
        }
    }
}
