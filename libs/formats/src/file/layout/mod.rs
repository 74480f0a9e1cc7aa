//! Where things are in a table, found from its first rows: the delimiter, the header, the units and the time.

mod heading;
mod sheet;
mod units;

use std::collections::BTreeMap;

use swale_events::Name;

use self::heading::{Heading, Top};
use self::sheet::Sheet;
pub(super) use self::units::{bare, is_units};
use super::FileOptions;
use super::rows::{MAX_COLUMNS, Row};
use super::times::{is_am_or_pm, spells_a_date};
use crate::Refusal;
use crate::time::{DateOrder, Stamp, is_clock};

const TIME_WORDS: [&str; 11] =
    ["time", "date", "zeit", "datum", "fecha", "tijd", "created", "changed", "updated", "epoch", "unix"];

#[derive(Clone)]
pub(super) struct Layout {
    pub(super) delimiter: u8,
    /// Empty with `--columns` on a file that has none, as is `units` when there is no row of them.
    pub(super) header: Row,
    pub(super) units: Row,
    /// The rows right above the header that have a cell for each of its cells, from the top.
    pub(super) upper: Vec<Row>,
    /// A row below the header that says more of each column, and is not its units.
    pub(super) lower: Option<Row>,
    /// All the rows before the readings.
    pub(super) preamble: Vec<Row>,
    /// The first rows of readings.
    pub(super) sample: Vec<Row>,
    /// Whether another header comes right after the sample.
    pub(super) is_followed: bool,
}

/// Lower case, and only letters and digits.
pub(super) fn plain(name: &str) -> String {
    name.to_lowercase().replace(|sign: char| !sign.is_alphanumeric(), "")
}

pub(super) fn names_a_time(name: &str) -> bool {
    let word = plain(name);
    let is_other = ["zone", "uptime", "runtime", "lifetime"].iter().any(|other| word.contains(other));
    let is_universal = ["utc", "gmt"].iter().any(|zone| word.ends_with(zone));
    let has_time_word =
        matches!(&*word, "ts" | "day" | "when") || TIME_WORDS.iter().any(|own| word.contains(own));
    !is_other && (has_time_word || is_universal || spells_a_date(name))
}

/// Whether `cell` is a time on the face of it, which a spreadsheet's count of days is not.
pub(super) fn is_time(cell: &str, options: &FileOptions) -> bool {
    options.time_format.as_ref().is_some_and(|format| Stamp::read_as(cell, format).is_some())
        || DateOrder::ALL.iter().any(|order| Stamp::read(cell, *order).is_some())
}

impl Layout {
    pub(super) fn find(head: &str, first_line: usize, options: &FileOptions) -> Self {
        let mut sheet = Sheet::new(head, first_line, options);
        let first_readings = sheet.first_readings();
        let is_followed = sheet.end_before_next_header(first_readings);
        let rows = &sheet.rows;
        let start = first_readings.unwrap_or(rows.len());
        let width = commonest(rows[first_readings.unwrap_or(0)..].iter().map(|row| row.cells.len()));
        let no_readings = Row::default();
        let top = Top::new(&sheet, &rows[..start], rows.get(start).unwrap_or(&no_readings), width);
        let header = top.header();
        let below_header = header.map_or(0, |at| at + 1);
        // Damaged rows at the start are data, and must be refused as such. So are rows of words, if there is nothing else.
        let is_title = |row: &Row| {
            sheet.is_words(row) || header.is_none() && row.cells.len() != width && !sheet.has_time(row)
        };
        let last_title =
            rows[below_header..start].iter().rposition(is_title).filter(|_| first_readings.is_some());
        let data = below_header + last_title.map_or(0, |nth| nth + 1);
        let heading = header.map(|at| top.heading(at, &rows[below_header..data]));
        let Heading { header, units, upper, lower } = heading.unwrap_or_default();
        let sample = sheet.rows.split_off(data);
        let mut layout = Self {
            delimiter: sheet.delimiter,
            header,
            units,
            upper,
            lower,
            preamble: sheet.rows,
            sample,
            is_followed,
        };
        for (at, name) in layout.unnamed_parts_of_the_time(&layout.header.cells) {
            let others = layout.upper.iter_mut().chain(&mut layout.lower).chain([&mut layout.units]);
            for row in others.filter(|row| row.cells.len() == layout.header.cells.len()) {
                row.cells.insert(at, Name::default());
            }
            layout.header.cells.insert(at, name.into());
        }
        layout
    }

    /// Between spaces, a date, a time and its AM or PM are three cells, though `names` may have one for them all.
    fn unnamed_parts_of_the_time(&self, names: &[Name]) -> Vec<(usize, &'static str)> {
        let width = self.width();
        let clock =
            (1..width.min(MAX_COLUMNS)).find(|at| self.delimiter == b' ' && self.mostly(*at, is_clock));
        let Some(clock) = clock.filter(|clock| *clock <= names.len()) else { return Vec::new() };
        let mut parts = Vec::new();
        if !names.get(clock).is_some_and(|name| names_a_time(name)) {
            parts.push((clock, "time of day"));
        }
        if self.mostly(clock + 1, is_am_or_pm) {
            parts.push((clock + 1, "AM or PM"));
        }
        if names.len() + parts.len() == width { parts } else { Vec::new() }
    }

    /// All that the rows of the header say of a column.
    pub(super) fn labels(&self, column: usize) -> String {
        let rows = [&self.header, &self.units].into_iter().chain(&self.lower);
        rows.map(|row| row.cell(column)).collect::<Vec<_>>().join(" ")
    }

    /// The names of the columns, from `--columns` or else from the header.
    pub(super) fn names(&self, options: &FileOptions) -> Result<Vec<Name>, Refusal> {
        let mut names: Vec<Name> = match &options.columns {
            Some(names) => names.iter().map(|name| name.trim().into()).collect(),
            None if self.header.cells.is_empty() => return Err(self.headless()),
            None => self.header.cells.iter().map(|name| name.replace('\n', " ").into()).collect(),
        };
        let count = names.iter().filter(|name| !name.is_empty()).count();
        if count > MAX_COLUMNS {
            return Err(Refusal::new(format!(
                "the table has {count} columns, and the limit is {MAX_COLUMNS}; split it, or pick some with --columns"
            )));
        }
        let width = self.width();
        if options.columns.is_some() && names.len() > width && width > 0 {
            return Err(Refusal::new(format!(
                "--columns has {} names, and the rows {width} cells",
                names.len()
            )));
        }
        for (at, name) in self.unnamed_parts_of_the_time(&names) {
            names.insert(at, name.into());
        }
        Ok(names)
    }

    /// How many cells most rows have.
    pub(super) fn width(&self) -> usize {
        commonest(self.sample.iter().map(|row| row.cells.len()))
    }

    /// Whether most of the sample's filled cells in `column` pass `test`.
    pub(super) fn mostly(&self, column: usize, test: impl Fn(&str) -> bool) -> bool {
        let cells = self.sample.iter().take(20).map(|row| row.cell(column)).filter(|cell| !cell.is_empty());
        let passed = cells.clone().filter(|cell| test(cell)).count();
        passed > 0 && passed * 2 >= cells.count()
    }

    pub(super) fn headless(&self) -> Refusal {
        let first = self.sample.first().map(|row| row.cells.join(" | ")).unwrap_or_default();
        let example = "--columns date,time,temperature,,humidity";
        Refusal::new(format!("there is no header above `{first}`; name the columns, as in {example}"))
    }
}

/// In a tie, the largest.
fn commonest(values: impl Iterator<Item = usize>) -> usize {
    let mut counts = BTreeMap::<usize, usize>::new();
    values.for_each(|value| *counts.entry(value).or_default() += 1);
    counts.into_iter().max_by_key(|(_, count)| *count).map_or(0, |(value, _)| value)
}

/// The column that a flag asks for, by its name or by its number from 1.
pub(super) fn asked_column(names: &[Name], flag: &str, wanted: &str) -> Result<usize, Refusal> {
    let by_name = names.iter().position(|name| plain(name) == plain(wanted));
    let by_number = || wanted.parse::<usize>().ok()?.checked_sub(1).filter(|at| *at < names.len());
    by_name.or_else(by_number).ok_or_else(|| {
        Refusal::new(format!("{flag} {wanted}: there is no such column among {}", names.join(", ")))
    })
}
