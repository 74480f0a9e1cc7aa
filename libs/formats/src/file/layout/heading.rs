//! Which of the rows above the readings names their columns, and what the rows around that one are.

use std::collections::HashSet;

use swale_events::Name;
use swale_units::is_known;

use super::units::{bare, is_generic, is_units, units_in};
use super::{Sheet, names_a_time, plain};
use crate::file::rows::{MAX_COLUMNS, Row};
use crate::file::times::year_column;
use crate::number::Number;
use crate::time::{DateOrder, Zone};

const MAX_UPPER_ROWS: usize = 5;
/// A cell of so many words explains, and doesn't name.
const SENTENCE_WORDS: usize = 4;

#[derive(Default)]
pub(super) struct Heading {
    pub(super) header: Row,
    pub(super) units: Row,
    pub(super) upper: Vec<Row>,
    pub(super) lower: Option<Row>,
}

/// How well a row names the columns. The fields are in order of weight.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Merit {
    is_no_legend: bool,
    /// Unlike `#datatype,dateTime,double`.
    is_no_annotation: bool,
    names_the_time: bool,
    has_a_cell_for_each_column: bool,
    is_no_row_of_units: bool,
    has_a_cell_over_the_time: bool,
    /// With no empty line between.
    adjoins_the_readings: bool,
    different_names: usize,
    filled_cells: usize,
    short_names: usize,
}

/// The rows of a [`Sheet`] above its first readings.
pub(super) struct Top<'a> {
    sheet: &'a Sheet<'a>,
    rows: &'a [Row],
    readings: &'a Row,
    width: usize,
    /// The columns in which `readings` has a time.
    times: Vec<usize>,
}

impl<'a> Top<'a> {
    pub(super) fn new(sheet: &'a Sheet<'a>, rows: &'a [Row], readings: &'a Row, width: usize) -> Self {
        let times = readings.leading().enumerate().filter(|(_, cell)| sheet.could_be_time(cell));
        Self { sheet, rows, readings, width, times: times.map(|(at, _)| at).collect() }
    }

    /// The place of the header, if there is one.
    pub(super) fn header(&self) -> Option<usize> {
        let merits: Vec<_> = (0..self.rows.len()).map(|at| self.merit(at)).collect();
        let best = merits.iter().flatten().max()?;
        // Of rows that do as well, one that stands apart from the readings is a legend, and of adjoining ones the first names.
        let mut at = merits.iter().rposition(|merit| merit.as_ref() == Some(best))?;
        while at > 0
            && merits[at - 1].as_ref() == Some(best)
            && self.rows[at - 1].line + 1 == self.rows[at].line
        {
            at -= 1;
        }
        Some(at)
    }

    fn is_time(&self, column: usize) -> bool {
        self.times.binary_search(&column).is_ok()
    }

    fn time_column(&self) -> Option<usize> {
        self.times.first().copied()
    }

    fn merit(&self, at: usize) -> Option<Merit> {
        let (raw, row) = (&self.rows[at], self.sheet.uncommented(&self.rows[at]));
        let names_the_time = self.sheet.heads(&row, self.readings);
        // A header may leave the last columns unnamed, and between spaces a date and a time may share a name.
        let is_wide_enough = row.cells.len() + 1 >= self.width;
        if row.filled().count() < 2 || self.sheet.has_time(&row) || !(names_the_time || is_wide_enough) {
            return None;
        }
        let is_name = |cell: &&str| {
            Number::of(cell) == Number::Text && !is_generic(cell) && Zone::spelled_out(cell).is_none()
        };
        let names: HashSet<_> = row.leading().take(self.width).filter(is_name).collect();
        let over_the_time = row.cell(self.time_column().unwrap_or(0));
        let is_units = self.is_units_of_the_row_above(at);
        let fits = if self.sheet.delimiter == b' ' {
            row.cells.len() <= self.width
        } else {
            row.filled().count() <= self.width + 1
        };
        Some(Merit {
            is_no_legend: !is_legend(&row),
            is_no_annotation: !["#datatype", "#group", "#default"].contains(&raw.cell(0)),
            names_the_time: names_the_time && !is_units,
            has_a_cell_for_each_column: is_wide_enough && fits,
            is_no_row_of_units: !is_units,
            has_a_cell_over_the_time: !over_the_time.is_empty(),
            adjoins_the_readings: self.readings.line <= raw.line + (self.rows.len() - at),
            different_names: names.len(),
            filled_cells: row.filled().count().min(self.width),
            short_names: row
                .filled()
                .filter(|cell| cell.split(' ').count() < SENTENCE_WORDS)
                .count()
                .min(self.width),
        })
    }

    /// `time,pH,lux` is a header, so a row that names the time is units only if the row above it names every column.
    fn is_units_of_the_row_above(&self, at: usize) -> bool {
        let row = &self.rows[at];
        let Some(above) = self.rows[..at].last().filter(|above| above.line + 1 == row.line) else {
            return false;
        };
        let names_the_time = |row: &Row| self.sheet.heads(&self.sheet.uncommented(row), self.readings);
        if names_the_time(above) {
            return self.units_below(above, row).is_some();
        }
        let cells = row.leading().enumerate().filter(|(at, cell)| !cell.is_empty() && !self.is_time(*at));
        let cells: Vec<_> = cells.collect();
        let known = cells.iter().filter(|(_, cell)| is_known(bare(cell))).count();
        if !names_the_time(row) {
            return 2 * known > cells.len();
        }
        let is_symbolic = |cell: &str| bare(cell).len() < cell.len() || cell.contains(['°', '%', '/']);
        let label = plain(above.cell(self.time_column().unwrap_or(0)));
        let is_labelled = ["name", "channel", "parameter", "variable", ""].contains(&&*label);
        let names: HashSet<_> = cells.iter().filter_map(|(at, _)| above.filled_cell(Some(*at))).collect();
        let is_shown = is_labelled || cells.iter().any(|(_, cell)| is_symbolic(cell));
        is_shown && 3 * known >= 2 * cells.len() && names.len() == cells.len()
    }

    /// How many known units `row` has, if it holds the units of `header`'s columns.
    fn units_below(&self, header: &Row, row: &Row) -> Option<usize> {
        let year = year_column(header);
        let is_time = |at: usize| self.is_time(at) || names_a_time(header.cell(at)) || year == Some(at);
        let known = units_in(row, is_time)?;
        // A row that names the time again is more likely to name the other columns again too.
        let time = self.time_column().unwrap_or(0);
        let repeats_the_time = !row.cell(time).is_empty() && row.cell(time) == header.cell(time);
        (!repeats_the_time || is_units(row)).then_some(known)
    }

    /// `below` are the rows between the header and the readings.
    pub(super) fn heading(&self, at: usize, below: &[Row]) -> Heading {
        let raw = &self.rows[at];
        let describes_columns = |row: &Row| {
            let is_rule = row.filled().all(|cell| cell.trim_matches(['-', '=', ':', '#', '+']).is_empty());
            !is_rule && row.cells != raw.cells && (row.cells.len() > 1 || self.sheet.delimiter == b' ')
        };
        let mut header = self.sheet.uncommented(raw);

        let above = self.rows[..at].iter().rev().zip(1..=MAX_UPPER_ROWS).take_while(|(row, nth)| {
            row.line + nth == raw.line
                && !self.sheet.has_time(row)
                && row.cells.len() > 1
                && describes_columns(row)
        });
        let is_in_line = |row: &Row| row.cells.len() == header.cells.len() || row.cell(0).is_empty();
        let above =
            above.filter(|(row, _)| !row.cell(0).starts_with('#')).map(|(row, _)| self.aligned(row, raw));
        let mut upper: Vec<_> = above.filter(is_in_line).collect();
        upper.reverse();

        let in_line = |row: &Row| match self.sheet.uncommented(row) {
            row if self.sheet.delimiter != b' ' || row.cells.len() == header.cells.len() => row,
            _ => self.aligned(row, raw),
        };
        let mut below: Vec<_> = below.iter().filter(|row| describes_columns(row)).map(in_line).collect();
        let counts =
            below.iter().enumerate().filter_map(|(nth, row)| Some((self.units_below(&header, row)?, nth)));
        let units = counts.rev().max_by_key(|(known, _)| *known).map(|(_, nth)| below.remove(nth));
        let above_units = || {
            upper
                .iter()
                .rposition(is_units)
                .filter(|nth| nth + 1 == upper.len() || is_labelled_as_units(&upper[*nth]))
        };
        let units = match (units, above_units()) {
            (Some(units), _) => units,
            (None, Some(nth)) => upper.remove(nth),
            (None, None) => Row::default(),
        };

        // Of several rows, any may be the one that names the time, or that says how it is written.
        if let Some(time) =
            self.time_column().filter(|time| header.cells.get(*time).is_some_and(|name| name.is_empty()))
        {
            let cells = below.iter().chain([&units]).chain(&upper).map(|row| row.cell(time));
            let mut cells = cells.filter(|cell| names_a_time(cell) || DateOrder::in_header(cell).is_some());
            header.cells[time] = cells.next().unwrap_or_default().into();
        }
        let different = |row: &Row| row.leading().collect::<HashSet<_>>().len();
        let lower = below.into_iter().rev().max_by_key(different);
        Heading { header, units, upper, lower }
    }

    /// In text that is laid out with spaces, a row's cells are the words that stand over or under each of the header's.
    fn aligned(&self, row: &Row, header: &Row) -> Row {
        if self.sheet.delimiter != b' ' {
            return row.clone();
        }
        let mut cells = align(self.sheet.line(row), self.sheet.line(header));
        let marks = header.cells.len() - self.sheet.uncommented(header).cells.len();
        cells.drain(..marks.min(cells.len()));
        Row { cells, ..row.clone() }
    }
}

fn is_labelled_as_units(row: &Row) -> bool {
    plain(row.cell(0)).starts_with("unit")
}

/// A line that explains a column, and that the delimiter has cut up by chance: `SKY = cover (0=clear, 8=overcast)`.
fn is_legend(row: &Row) -> bool {
    let first = row.cell(0);
    let is_cut = |cell: &str| cell.matches('(').count() != cell.matches(')').count();
    let explains = first.contains(" = ") || first.contains(" : ") || ["=", ":"].contains(&row.cell(1));
    explains || first.contains(' ') && is_cut(first)
}

/// For each word of `header`, the words of `other` that share a place with it.
fn align(other: &str, header: &str) -> Vec<Name> {
    fn words(line: &str) -> impl Iterator<Item = (usize, usize, &str)> {
        let placed = line.split(' ').scan(0, |next, word| {
            let start = std::mem::replace(next, *next + word.chars().count() + 1);
            Some((start, *next - 1, word))
        });
        placed.filter(|(.., word)| !word.is_empty()).take(MAX_COLUMNS)
    }
    let above: Vec<_> = words(other).collect();
    let cell = |(start, end, _)| {
        let over = above[above.partition_point(|(_, to, _)| *to <= start)..]
            .iter()
            .take_while(|(from, ..)| *from < end);
        over.map(|(.., word)| *word).collect::<Vec<_>>().join(" ").into()
    };
    words(header).map(cell).collect()
}
