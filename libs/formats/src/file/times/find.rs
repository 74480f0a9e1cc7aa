//! Finds every time that a table's rows have, by the names of its columns and by its first rows.

use swale_events::{Name, Timestamp};

use super::digits;
use super::parts::{Naming, Part, PartName};
use super::source::{Source, Spelling};
use crate::file::layout::{Layout, asked_column, is_time, names_a_time, plain};
use crate::file::rows::Row;
use crate::number::Number;
use crate::time::{Clock, DAY_MILLIS, DateOrder, Stamp, Zone};
use crate::{FileOptions, Refusal};

/// The file is read once for each time that has readings of its own.
pub(super) const MAX_SOURCES: usize = 100;

pub(super) struct Finder<'a> {
    pub(super) layout: &'a Layout,
    pub(super) options: &'a FileOptions,
    pub(super) names: Vec<Name>,
    pub(super) part_names: Vec<PartName>,
    pub(super) received_at: Option<usize>,
    /// The columns that are spoken for.
    pub(super) taken: Vec<bool>,
}

impl<'a> Finder<'a> {
    pub(super) fn new(layout: &'a Layout, options: &'a FileOptions) -> Result<Self, Refusal> {
        let names = layout.names(options)?;
        let received_at = names.iter().position(|name| plain(name) == "receivedat");
        let node = options.node_column.as_ref().and_then(|wanted| asked_column(&names, "", wanted).ok());
        let is_taken = |at: usize| {
            [received_at, node].contains(&Some(at)) || options.columns.is_some() && names[at].is_empty()
        };
        Ok(Self {
            taken: (0..names.len()).map(is_taken).collect(),
            part_names: names.iter().map(|name| PartName::new(name)).collect(),
            layout,
            options,
            names,
            received_at,
        })
    }

    /// The sample's filled cells in a column.
    pub(super) fn cells(&self, column: usize) -> Vec<&'a str> {
        self.layout.sample.iter().filter_map(|row| row.filled_cell(Some(column))).collect()
    }

    pub(super) fn free(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.names.len()).filter(|at| !self.taken[*at])
    }

    /// From left to right. Bare dates are among them only if no other has a time of day.
    pub(super) fn sources(&mut self) -> Result<Vec<Source>, Refusal> {
        let dates = self.date_columns();
        if dates.len() > MAX_SOURCES {
            let advice = "pick some with --columns";
            return Err(Refusal::new(format!("over {MAX_SOURCES} columns hold times; {advice}")));
        }
        let mut sources = Vec::new();
        let mut doubt = None;
        for column in dates {
            match self.date_source(column) {
                Ok(source) => sources.push(source),
                Err(refusal) => doubt = doubt.or(Some(refusal)),
            }
        }
        sources.retain(|source| self.reads_a_row(source) || self.has_times(source.coarsest().0));
        sources.iter().flat_map(Source::columns).for_each(|column| self.taken[column] = true);
        let has_whole_time = sources.iter().any(|source| !self.is_bare_date(source));
        let mut sources: Vec<_> =
            sources.into_iter().map(|source| self.completed(source, has_whole_time)).collect();
        if sources.iter().all(|source| self.is_bare_date(source)) {
            let spread = self.spread_sources();
            if sources.is_empty() || spread.iter().any(|source| !self.is_bare_date(source)) {
                sources.extend(spread);
            }
        }
        if !sources.iter().all(|source| self.is_bare_date(source)) {
            sources.retain(|source| !self.is_bare_date(source));
        }
        if let [source] = &sources[..] {
            sources.extend(self.sharing_the_date(source));
        }
        sources.sort_by_key(Source::rightmost);
        doubt.filter(|_| sources.is_empty()).map_or(Ok(sources), Err)
    }

    /// The time that `--time-column` names: one column, which brings its finer parts with it, or a list of them all.
    pub(super) fn asked(&mut self, wanted: &str, found: &[Source]) -> Result<Source, Refusal> {
        let column = |wanted: &str| asked_column(&self.names, "--time-column", wanted.trim());
        let is_one = !wanted.contains(',') || self.names.iter().any(|name| name.eq_ignore_ascii_case(wanted));
        let columns: Vec<_> = if is_one {
            vec![column(wanted)?]
        } else {
            wanted.split(',').map(column).collect::<Result<_, _>>()?
        };
        if is_one && let Some(source) = found.iter().find(|source| source.has(columns[0])) {
            return Ok(source.clone());
        }
        let is_year = Part::Year.reads_most(&self.cells(columns[0]));
        let mut source = if is_year && (!is_one || self.options.time_format.is_none()) {
            Source::new(columns[0], Part::Year, Spelling::Usual)
        } else {
            self.date_source(columns[0])?
        };
        for column in columns[1..].iter().copied() {
            let finer = source.finest().1.finer();
            let is_named = |part: &&Part| part.naming(&self.part_names[column]).is_some();
            let mut parts = finer.iter().filter(is_named).chain(finer).chain(&[Part::Half]);
            let part = parts.find_map(|part| self.as_part(column, *part));
            // A column that fits no part may still fit --time-format, and else its rows say that they can't be read.
            source.parts.push((column, part.unwrap_or(Part::Clock)));
        }
        Ok(if is_one { self.completed(source, false) } else { self.with_format(source) })
    }

    /// For a table in which no time was found: a column whose rows will each say that they can't be read.
    pub(super) fn unreadable(&mut self) -> Result<Source, Refusal> {
        let named =
            |part: Part| self.free().find(|at| part.naming(&self.part_names[*at]) == Some(Naming::Sure));
        let has_clocks = |at: &usize| Part::Clock.reads_most(&self.cells(*at));
        let lacks = |column: usize, what: &str| {
            Refusal::new(format!(
                "`{}` is only a part of the time, and no column has the {what}; add one, or name it with --time-column",
                self.names[column]
            ))
        };
        if let Some(year) = named(Part::Year).filter(|_| self.layout.sample.is_empty()) {
            return Ok(Source::new(year, Part::Year, Spelling::Usual));
        }
        if let (Some(month), Some(_)) = (named(Part::Month), named(Part::Day)) {
            return Err(lacks(month, "year"));
        }
        let column = self.free().find(|at| names_a_time(&self.names[*at]) && !has_clocks(at));
        let clock = self.free().find(has_clocks);
        match (column.or(self.received_at), clock) {
            (Some(column), _) => {
                Ok(self.completed(Source::new(column, Part::Date, self.given_spelling()), false))
            }
            (None, Some(clock)) => Err(lacks(clock, "date")),
            (None, None) => Err(Refusal::new(format!(
                "none of the columns {} holds dates; name the one with the date, or those with its parts from the year \
                 on, as in --time-column 1,2,3",
                self.names.join(", ")
            ))),
        }
    }

    fn has_times(&self, column: usize) -> bool {
        self.layout.mostly(column, |cell| is_time(cell, self.options))
    }

    fn date_columns(&self) -> Vec<usize> {
        let named: Vec<_> = self.free().filter(|at| names_a_time(&self.names[*at])).collect();
        let is_digits = |cell: &str| cell.len() >= 6 && cell.bytes().all(|byte| byte.is_ascii_digit());
        let is_serial = |cell: &str| Stamp::read_serial(cell).is_some();
        let is_only_a_clock = |at: &usize| Part::Clock.reads_most(&self.cells(*at));
        let is_date = |at: &usize| {
            let is_fine_serial = |cell: &str| is_serial(cell) && cell.len() > 5;
            let is_odd = self.layout.mostly(*at, is_digits)
                && self.date_source(*at).map_or(true, |source| self.reads_a_row(&source));
            (self.has_times(*at) || self.layout.mostly(*at, is_fine_serial) || is_odd) && !is_only_a_clock(at)
        };
        let mut dates: Vec<_> = named.iter().copied().filter(is_date).collect();
        // A whole number of days looks like a time of day such as 43000, so only one that is named as a date is sure.
        let has_year = self.free().any(|at| self.is_year(at));
        let is_whole_serial = |at: &usize| {
            let is_sure = plain(&self.names[*at]).contains("dat") || dates.is_empty() && !has_year;
            is_sure && !dates.contains(at) && self.layout.mostly(*at, is_serial)
        };
        let serials: Vec<_> = named.iter().copied().filter(is_whole_serial).collect();
        dates.extend(serials);
        // Beside a date, 180000 is six in the evening.
        let is_packed_clock = |at: &usize| {
            let is_named = |part: &Part| part.naming(&self.part_names[*at]).is_some();
            [Part::Clock, Part::HourMinuteSecond].iter().any(is_named)
                && Part::HourMinuteSecond.reads_most(&self.cells(*at))
        };
        if has_year || !dates.iter().all(is_packed_clock) {
            dates.retain(|at| !is_packed_clock(at));
        }
        if dates.is_empty() && self.options.columns.is_none() {
            let is_text = |at: usize| self.layout.mostly(at, |cell| Number::of(cell) == Number::Text);
            dates = self
                .free()
                .filter(|at| (*at == 0 || is_text(*at)) && self.has_times(*at) && !is_only_a_clock(at))
                .collect();
        }
        dates
    }

    fn given_spelling(&self) -> Spelling {
        self.options.time_format.clone().map_or(Spelling::Usual, Spelling::OfDate)
    }

    fn date_source(&self, column: usize) -> Result<Source, Refusal> {
        let spelling = match self.given_spelling() {
            Spelling::Usual => {
                let label = format!("{} {}", self.names[column], self.layout.labels(column));
                digits::spelling(&label, &self.cells(column), self.options.keep_far_dates)?
                    .unwrap_or(Spelling::Usual)
            }
            given => given,
        };
        Ok(Source::new(column, Part::Date, spelling))
    }

    fn is_year(&self, column: usize) -> bool {
        Part::Year.naming(&self.part_names[column]).is_some() && Part::Year.reads_most(&self.cells(column))
    }

    /// The dates that are spread over columns, from a year on.
    fn spread_sources(&mut self) -> Vec<Source> {
        let years: Vec<_> = self.free().filter(|at| self.is_year(*at)).take(MAX_SOURCES).collect();
        let mut sources = Vec::new();
        for year in years {
            let source = self.completed(Source::new(year, Part::Year, Spelling::Usual), false);
            let is_sure = Part::Year.naming(&self.part_names[year]) == Some(Naming::Sure);
            let is_yearly = || is_sure && self.cells(year).windows(2).all(|pair| pair[0] != pair[1]);
            if source.parts.len() > 1 || is_yearly() {
                sources.push(source);
            }
        }
        sources
    }

    fn stamp(source: &Source, row: &Row) -> Option<Stamp> {
        DateOrder::ALL.into_iter().find_map(|order| source.stamp(row, order))
    }

    pub(super) fn reads_a_row(&self, source: &Source) -> bool {
        self.layout.sample.iter().any(|row| Self::stamp(source, row).is_some())
    }

    /// Whether its cells have their own zone, or are Unix times.
    pub(super) fn has_instants(&self, source: &Source) -> bool {
        self.layout.sample.iter().any(|row| matches!(Self::stamp(source, row), Some(Stamp::Instant(_))))
    }

    /// The zone that the header gives it, or else the initials there.
    pub(super) fn stated_zone(&self, source: &Source) -> Result<Option<Zone>, String> {
        Zone::in_header(&source.columns().map(|at| self.layout.labels(at)).collect::<Vec<_>>().join(" "))
    }

    /// Whether it has no time of day, or only midnights.
    pub(super) fn is_bare_date(&self, source: &Source) -> bool {
        let (column, finest) = source.finest();
        let is_midnight = |row: &Row| match Clock::find(row.cell(column)) {
            Some((clock, _)) => clock.millis == 0,
            None => {
                let time = Self::stamp(source, row).and_then(|stamp| stamp.in_zone(Zone::UTC));
                time.is_none_or(|Timestamp(millis)| millis % DAY_MILLIS == 0)
            }
        };
        match finest {
            Part::Date => self.layout.sample.iter().all(is_midnight),
            _ => matches!(finest, Part::Year | Part::Month | Part::Day | Part::DayOfYear),
        }
    }
}
