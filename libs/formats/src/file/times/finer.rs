//! Completes a date with the columns that hold its finer parts, such as the hour and the minute.

use super::find::{Finder, MAX_SOURCES};
use super::parts::{Naming, Part};
use super::source::{Source, Spelling};
use crate::Refusal;
use crate::file::layout::{names_a_time, plain};
use crate::file::rows::Row;
use crate::sensors::identifies_a_device;
use crate::time::HOUR_MILLIS;

impl Finder<'_> {
    /// Adds the finer parts that the table has. With `is_named_only`, a time of day needs a name that says so.
    pub(super) fn completed(&mut self, mut source: Source, is_named_only: bool) -> Source {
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
    pub(super) fn with_format(&self, source: Source) -> Source {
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
        // A `time` or an `hour` that can't be read is not passed over, as that would put its rows at midnight.
        let is_odd = |at: &&usize| {
            let is_hour = Part::Hour.naming(&self.part_names[**at]) == Some(Naming::Sure);
            plain(&self.names[**at]) == "time"
                || is_hour && self.sharing_a_time(source).any(|pair| pair[0].cell(**at) != pair[1].cell(**at))
        };
        let odd = || nearest.iter().find(is_odd).filter(|_| !is_named_only).map(|at| (*at, Part::Clock));
        clock.or(by_name).or_else(odd)
    }

    /// The pairs of neighbouring rows to which `source` gives one time.
    fn sharing_a_time(&self, source: &Source) -> impl Iterator<Item = &[Row]> {
        self.layout.sample.windows(2).filter(move |pair| source.text(&pair[0]) == source.text(&pair[1]))
    }

    /// The part that a column is, if its cells can be `part`. An hour or a time may be written in many ways.
    pub(super) fn as_part(&self, column: usize, part: Part) -> Option<Part> {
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

    /// Whether the column moves one way through the rows that `source` gives one time.
    fn counts_through(&self, source: &Source, column: usize, part: Part) -> bool {
        let (mut up, mut down) = (0, 0);
        for pair in self.sharing_a_time(source) {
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
        let Some(way) =
            self.sharing_a_time(source).next().map(|pair| number(&pair[0]).cmp(&number(&pair[1])))
        else {
            return false;
        };
        let turns_back = |pair: &[Row]| {
            source.text(&pair[0]) == source.text(&pair[1])
                || number(&pair[0]).cmp(&number(&pair[1])) == way.reverse()
        };
        way.is_ne() && self.layout.sample.iter().all(|row| number(row).is_some()) && pairs().all(turns_back)
    }

    /// Further times of day for one date, as in `date, time 1, t1, time 2, t2`.
    pub(super) fn sharing_the_date(&self, source: &Source) -> Vec<Source> {
        let [date, (first, Part::Clock)] = source.parts[..] else { return Vec::new() };
        let stem = |at: usize| plain(&self.names[at]).replace(char::is_numeric, "");
        let others =
            self.free().filter(|at| stem(*at) == stem(first) && Part::Clock.reads_most(&self.cells(*at)));
        let with_date = |at| Source { parts: vec![date, (at, Part::Clock)], ..source.clone() };
        others.take(MAX_SOURCES).map(with_date).collect()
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
            identifies_a_device(&name)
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
}
