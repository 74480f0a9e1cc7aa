//! The top of a table's text, cut into cells, and where in it the readings start.

use std::cmp::Reverse;

use super::{commonest, is_time, names_a_time, plain};
use crate::FileOptions;
use crate::file::rows::{Row, rows};
use crate::file::times::{is_year, year_column};
use crate::number::Number;
use crate::time::{Stamp, is_clock};

const DELIMITERS: &[u8] = b"\t;|, ";
/// Rows that start with a digit, as those of readings mostly do. A legend may be much longer.
const SAMPLED_ROWS: usize = 200;
const MAX_ROWS: usize = 1_000;
/// So many rows below one that names a time, its times must have begun.
const REACH: usize = 8;

pub(super) struct Sheet<'a> {
    head: &'a str,
    first_line: usize,
    options: &'a FileOptions,
    pub(super) delimiter: u8,
    pub(super) rows: Vec<Row>,
}

impl<'a> Sheet<'a> {
    /// Cuts `head` by the delimiter that gives the most rows of readings.
    pub(super) fn new(head: &'a str, first_line: usize, options: &'a FileOptions) -> Self {
        let cut = |delimiter: u8| {
            let mut sampled = 0;
            let rows =
                rows(head.as_bytes(), delimiter, first_line).flatten().take(MAX_ROWS).take_while(|row| {
                    let starts_with_a_digit =
                        |cell: &str| cell.starts_with(|sign: char| sign.is_ascii_digit());
                    sampled +=
                        usize::from(!row.cell(0).starts_with('#') && row.leading().any(starts_with_a_digit));
                    sampled <= SAMPLED_ROWS
                });
            Self { head, first_line, options, delimiter, rows: rows.collect() }
        };
        let best = DELIMITERS.iter().map(|delimiter| cut(*delimiter)).min_by_key(|sheet| {
            let readings =
                sheet.rows.iter().filter(|row| sheet.has_time_and_value(row) || is_mostly_numbers(row));
            // Spaces cut up a title too, so they must do clearly better than a real delimiter.
            let weight = if sheet.delimiter == b' ' { 2 } else { 3 };
            let is_split = sheet.rows.iter().filter(|row| row.cells.len() > 1).count() * 2 > sheet.rows.len();
            Reverse((readings.count() * weight, is_split))
        });
        best.unwrap_or_else(|| cut(b','))
    }

    /// The row's text as it was written.
    pub(super) fn line(&self, row: &Row) -> &str {
        self.head.lines().nth(row.line.saturating_sub(self.first_line)).unwrap_or_default()
    }

    pub(super) fn could_be_time(&self, cell: &str) -> bool {
        is_time(cell, self.options) || Stamp::read_serial(cell).is_some()
    }

    pub(super) fn has_time(&self, row: &Row) -> bool {
        row.leading().any(|cell| is_time(cell, self.options) || is_clock(cell))
    }

    pub(super) fn is_words(&self, row: &Row) -> bool {
        !has_number(row) && !self.has_time(row) || row.cell(0).starts_with("# ")
    }

    fn has_time_and_value(&self, row: &Row) -> bool {
        let Some(time) = row.leading().position(|cell| self.could_be_time(cell)) else { return false };
        row.leading().enumerate().any(|(at, cell)| at != time && Number::with_unit(cell).0 != Number::Text)
    }

    /// The row without the mark that makes a comment of a header.
    pub(super) fn uncommented(&self, row: &Row) -> Row {
        let (mut row, marks) = (row.clone(), ['#', '%', '!', ';', '*', '/']);
        let first = row.cell(0);
        let rest = first.trim_start_matches(marks);
        // A lone `#` heads a column of row numbers, and `%RH` is a name.
        if rest.is_empty() && !first.is_empty() && self.delimiter == b' ' {
            let last = self.rows.last().map_or(0, |last| last.cells.len());
            if first != "#"
                || row.cells.len() != last
                || names_a_time(row.cell(1))
                    && self.rows.last().is_some_and(|last| self.could_be_time(last.cell(0)))
            {
                row.cells.remove(0);
            }
        } else if !rest.is_empty()
            && (first.starts_with(['#', '/']) || rest.starts_with(' ') || names_a_time(rest))
        {
            row.cells[0] = rest.trim_start().into();
        }
        row
    }

    /// Whether `names` names the time that `readings` has, in the same column.
    pub(super) fn heads(&self, names: &Row, readings: &Row) -> bool {
        let asked = self.options.time_column.as_deref().map(plain);
        let heads_a_time = |(column, name): (usize, &str)| {
            let is_asked = !name.is_empty() && asked == Some(plain(name));
            is_asked || names_a_time(name) && self.could_be_time(readings.cell(column))
        };
        names.leading().enumerate().any(heads_a_time)
            || year_column(names)
                .is_some_and(|year| is_year(readings.cell(year)) && is_dated_by_parts(readings))
    }

    /// The first row from `from` on that names a time which one of the next rows has, and that row.
    fn next_named(&self, from: usize) -> Option<(usize, usize)> {
        (from..self.rows.len()).find_map(|at| {
            let row = &self.rows[at];
            let has_word = || row.leading().any(|cell| cell.contains(char::is_alphabetic));
            if row.filled().count() < 2 || !has_word() || self.has_time(row) {
                return None;
            }
            // A row with a number is more often a setting, such as `time offset, -3`, unless times follow at once.
            let reach = if has_number(row) { 2 } else { REACH };
            let names = self.uncommented(row);
            let is_headed = |below: &usize| {
                let below = &self.rows[*below];
                !self.is_words(below) && self.heads(&names, below)
            };
            Some((at, (at + 1..self.rows.len()).take(reach).find(is_headed)?))
        })
    }

    /// A title may have a date and a number too, so the readings start below a row that names their time, if one does.
    pub(super) fn first_readings(&self) -> Option<usize> {
        let Some((_, headed)) = self.next_named(0) else { return self.first_like_the_others() };
        // `Station, Start date` over `North, 2020-01-01` describes the table that follows it.
        let row = &self.rows[headed];
        let is_description = !has_number(row) && !self.could_be_time(row.cell(0));
        let is_alone = |next: usize| !self.rows[headed + 1..next].iter().any(|row| self.has_time(row));
        match self.next_named(headed + 1) {
            Some((next, later)) if is_description && is_alone(next) => Some(later),
            _ => Some(headed),
        }
    }

    /// The first row that has as many cells as most rows with numbers, and its time where they have theirs.
    fn first_like_the_others(&self) -> Option<usize> {
        let rows = || self.rows.iter().enumerate().filter(|(_, row)| !self.is_words(row));
        let width = commonest(rows().map(|(_, row)| row.cells.len()));
        let time_column =
            |row: &Row| row.leading().position(|cell| self.could_be_time(cell)).unwrap_or(usize::MAX);
        let usual = commonest(rows().map(|(_, row)| time_column(row)));
        let first = |test: &dyn Fn(&Row) -> bool| rows().find(|(_, row)| test(row)).map(|(at, _)| at);
        first(&|row| self.could_be_time(row.cell(usual)) && row.cells.len() * 2 > width)
            .or_else(|| first(&|row| row.cells.len() == width && is_dated_by_parts(row)))
            .or_else(|| first(&|row| row.cells.len() >= width && row.cell(0).starts_with(char::is_numeric)))
            .or_else(|| first(&|row| row.cells.len() >= width))
    }

    /// Drops the rows of the next table, and returns whether there is one.
    pub(super) fn end_before_next_header(&mut self, first_readings: Option<usize>) -> bool {
        let Some(first) = first_readings else { return false };
        let mut named = std::iter::successors(self.next_named(first + 1), |(at, _)| self.next_named(at + 1));
        let Some((next, _)) = named.find(|(at, _)| !has_number(&self.rows[*at])) else { return false };
        let is_readings = |row: &Row| self.has_time_and_value(row) || is_dated_by_parts(row);
        let last = self.rows[first..next].iter().rposition(is_readings);
        self.rows.truncate(last.map_or(next, |nth| first + nth + 1));
        true
    }
}

fn has_number(row: &Row) -> bool {
    row.leading().any(|cell| Number::with_unit(cell).0.is_some())
}

fn is_mostly_numbers(row: &Row) -> bool {
    let numbers = row.leading().filter(|cell| Number::of(cell).is_some()).count();
    numbers >= 2 && numbers * 2 >= row.filled().count()
}

/// Whether the row has enough numbers for a date's parts, of which one could be a year.
fn is_dated_by_parts(row: &Row) -> bool {
    let numbers = row.leading().filter(|cell| Number::of(cell).is_some()).count();
    numbers >= 2
        && numbers * 4 >= row.filled().count()
        && row.leading().any(is_year)
        && !row.cell(0).starts_with('#')
}
