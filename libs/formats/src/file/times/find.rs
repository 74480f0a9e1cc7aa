//! Finds every time that a table's rows have, by the names of its columns and by its first rows.

use swale_events::{Name, Timestamp};

use super::digits;
use super::parts::{Naming, Part, PartName};
use super::source::{Source, Spelling};
use crate::file::layout::{Layout, asked_column, is_time, names_a_time, plain};
use crate::file::rows::Row;
use crate::merge::names_a_device;
use crate::number::Number;
use crate::time::{Clock, DAY_MILLIS, DateOrder, HOUR_MILLIS, Stamp, Zone};
use crate::{FileOptions, Refusal};

/// The file is read once for each time that has readings of its own.
pub(super) const MAX_SOURCES: usize = 100;

pub(super) struct Finder<'a> {
    pub(super) layout: &'a Layout,
    pub(super) options: &'a FileOptions,
    pub(super) names: Vec<Name>,
    part_names: Vec<PartName>,
    pub(super) received_at: Option<usize>,
    /// The columns that are spoken for.
    taken: Vec<bool>,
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

    fn free(&self) -> impl Iterator<Item = usize> + Clone {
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

    /// Refuses a time that puts many rows at one moment, beside a column that counts through them as its next part would.
    pub(super) fn check_is_complete(&self, source: &Source) -> Result<(), Refusal> {
        let (word, part, reached) = match source.finest().1 {
            Part::Month => ("day", Part::Day, 28),
            Part::Date if !self.is_bare_date(source) => return Ok(()),
            Part::Date | Part::Day | Part::DayOfYear => ("hour", Part::Hour, 18 * HOUR_MILLIS),
            Part::Hour => ("minute", Part::Minute, 30 * 60_000),
            _ => return Ok(()),
        };
        let is_like_part = |at: &usize| {
            let Some(part) = self.as_part(*at, if part == Part::Hour { Part::Clock } else { part }) else {
                return false;
            };
            let values = self.cells(*at).into_iter().filter_map(|cell| part.read(cell));
            values.max() >= Some(reached) && self.counts_through(source, *at, part)
        };
        // A reading may well rise through a day, but its column is not right beside the date's.
        let beside = self.free().filter(|at| at.abs_diff(source.finest().0) == 1);
        let is_a_node = |at: &usize| {
            let name = plain(&self.names[*at]);
            names_a_device(&name)
                || ["node", "sensor", "station", "device"].iter().any(|word| name.contains(word))
        };
        let Some(column) =
            beside.filter(|at| !is_a_node(at) && self.starts_anew(source, *at)).find(is_like_part)
        else {
            return Ok(());
        };
        let mut longer = source.clone();
        longer.parts.push((column, part));
        Err(Refusal::new(format!(
            "many rows have the same `{}`, and `{}` counts through them; if it is the {word}, give --time-column '{}', \
             and if it tells sensors apart, --node-column {}",
            source.name(&self.names),
            self.names[column],
            longer.name(&self.names),
            column + 1
        )))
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
                digits::spelling(&label, &self.cells(column))?.unwrap_or(Spelling::Usual)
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

    /// Adds the finer parts that the table has. With `is_named_only`, a time of day needs a name that says so.
    fn completed(&mut self, mut source: Source, is_named_only: bool) -> Source {
        if source.coarsest().1 == Part::Date && !self.is_bare_date(&source) {
            return source;
        }
        while let Some((column, part)) = self.next_part(&source, is_named_only) {
            self.taken[column] = true;
            source.parts.push((column, part));
        }
        let is_half = |at: &usize| {
            source.columns().any(|own| own + 1 == *at) && Part::Half.reads_most(&self.cells(*at))
        };
        let has_hours = source.parts.iter().any(|(_, part)| Part::Date.finer().contains(part));
        if let Some(half) = self.free().find(is_half).filter(|_| has_hours) {
            source.parts.push((half, Part::Half));
        }
        self.with_format(source)
    }

    /// `--time-format` is for all the cells together, unless it fits only the date's.
    fn with_format(&self, source: Source) -> Source {
        let Some(format) = self.options.time_format.clone().filter(|_| source.parts.len() > 1) else {
            return source;
        };
        let joined = Source { spelling: Spelling::OfAll(format), ..source.clone() };
        if self.reads_a_row(&joined) || !self.reads_a_row(&source) { joined } else { source }
    }

    fn next_part(&self, source: &Source, is_named_only: bool) -> Option<(usize, Part)> {
        let (last, finest) = source.finest();
        let mut nearest: Vec<_> = self.free().filter(|at| !source.has(*at)).collect();
        nearest.sort_by_key(|at| (at.abs_diff(last), *at < last));
        let named = |wanted: Naming, part: Part, column: usize| {
            if part.naming(&self.part_names[column]) != Some(wanted) {
                return None;
            }
            let part = self.as_part(column, part)?;
            (wanted == Naming::Sure || self.is_shown_to_be(source, column, part)).then_some((column, part))
        };
        let by_name = finest.finer().iter().find_map(|part| {
            let first = |wanted| nearest.iter().find_map(|column| named(wanted, *part, *column));
            let found = [first(Naming::Sure), first(Naming::Possible)];
            found.into_iter().flatten().min_by_key(|(column, _)| column.abs_diff(last))
        });
        if !finest.finer().contains(&Part::Clock) || by_name.is_some_and(|(_, part)| part == Part::Clock) {
            return by_name;
        }
        // Times of day under any other name. Beside midnights that are written out, they must tell rows apart.
        let has_midnights = self.cells(last).iter().any(|cell| cell.contains(':'));
        let is_clock = |at: &usize| {
            let is_needed = by_name.is_none() && !has_midnights && !is_named_only;
            self.layout.mostly(*at, |cell| Part::Clock.read(cell).is_some())
                && (is_needed || self.counts_through(source, *at, Part::Clock))
        };
        let mut clocks: Vec<_> = nearest.iter().copied().filter(is_clock).collect();
        clocks.sort_by_key(|at| !names_a_time(&self.names[*at]));
        let clock = clocks.first().and_then(|at| Some((*at, self.as_part(*at, Part::Clock)?)));
        // A `time` that can't be read is not passed over, as that would put its rows at midnight.
        let odd = nearest.iter().find(|at| plain(&self.names[**at]) == "time" && !is_named_only);
        clock.or(by_name).or(odd.map(|at| (*at, Part::Clock)))
    }

    /// The part that a column is, if its cells can be `part`. An hour or a time may be written in many ways.
    fn as_part(&self, column: usize, part: Part) -> Option<Part> {
        let cells = self.cells(column);
        let has_colons = cells.iter().any(|cell| cell.contains(':'));
        match part {
            Part::Clock | Part::Hour => Part::of_times_of_day(&cells),
            Part::HourMinute | Part::HourMinuteSecond if has_colons => Part::of_times_of_day(&cells),
            _ => part.reads_most(&cells).then_some(part),
        }
    }

    /// Whether a column whose name might be a reading's is a part of the time.
    fn is_shown_to_be(&self, source: &Source, column: usize, part: Part) -> bool {
        let (last, finest) = source.finest();
        let is_terse = |at: usize| self.part_names[at].whole.len() <= 4;
        let is_in_a_series = column.abs_diff(last) == 1
            && match part {
                Part::Month | Part::Day | Part::DayOfYear => true,
                // `hh mm` is one naming, `hour, mm` may be a rainfall, and `min, max` are no minutes.
                Part::Minute if self.part_names[column].whole == "min" => {
                    !self.part_names.iter().any(|name| name.whole == "max")
                }
                Part::Minute => self.part_names[last].whole.len() <= 2,
                Part::Second => is_terse(last),
                Part::Hour => finest != Part::Date && self.part_names[last].whole.len() <= 2,
                _ => false,
            };
        is_in_a_series || self.counts_through(source, column, part)
    }

    /// Whether the column moves one way through the rows that `source` gives one time, and only there starts anew.
    fn counts_through(&self, source: &Source, column: usize, part: Part) -> bool {
        let (mut up, mut down) = (0, 0);
        for pair in
            self.layout.sample.windows(2).filter(|pair| source.text(&pair[0]) == source.text(&pair[1]))
        {
            if let (Some(one), Some(next)) =
                (part.read(pair[0].cell(column)), part.read(pair[1].cell(column)))
            {
                up += usize::from(one < next);
                down += usize::from(one > next);
            }
        }
        up.max(down) > 5 * up.min(down)
    }

    /// Whether the column never stands still, and turns back wherever the time moves on.
    fn starts_anew(&self, source: &Source, column: usize) -> bool {
        let pairs = || self.layout.sample.windows(2);
        let number = |row: &Row| row.cell(column).parse::<u32>().ok();
        let shared: Vec<_> = pairs().filter(|pair| source.text(&pair[0]) == source.text(&pair[1])).collect();
        let Some(way) = shared.first().map(|pair| number(&pair[0]).cmp(&number(&pair[1]))) else {
            return false;
        };
        let turns_back = |pair: &[Row]| {
            source.text(&pair[0]) == source.text(&pair[1])
                || number(&pair[0]).cmp(&number(&pair[1])) == way.reverse()
        };
        way.is_ne() && self.layout.sample.iter().all(|row| number(row).is_some()) && pairs().all(turns_back)
    }

    /// Further times of day for one date, as in `date, time 1, t1, time 2, t2`.
    fn sharing_the_date(&self, source: &Source) -> Vec<Source> {
        let [date, (first, Part::Clock)] = source.parts[..] else { return Vec::new() };
        let stem = |at: usize| plain(&self.names[at]).replace(char::is_numeric, "");
        let others =
            self.free().filter(|at| stem(*at) == stem(first) && Part::Clock.reads_most(&self.cells(*at)));
        let with_date = |at| Source { parts: vec![date, (at, Part::Clock)], ..source.clone() };
        others.take(MAX_SOURCES).map(with_date).collect()
    }

    fn stamp(source: &Source, row: &Row) -> Option<Stamp> {
        DateOrder::ALL.into_iter().find_map(|order| source.stamp(row, order))
    }

    pub(super) fn reads_a_row(&self, source: &Source) -> bool {
        self.layout.sample.iter().any(|row| Self::stamp(source, row).is_some())
    }

    /// Whether it has no time of day, or only midnights.
    fn is_bare_date(&self, source: &Source) -> bool {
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
