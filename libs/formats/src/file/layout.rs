//! Where things are in a table, found from its first rows: the delimiter, the header, the units and the time.

use std::cmp::Reverse;

use swale_events::Name;
use swale_units::is_known;

use super::FileOptions;
use super::rows::{MAX_COLUMNS, Row, rows};
use crate::Refusal;
use crate::number::Number;
use crate::time::{DateOrder, Stamp, is_clock};

const DELIMITERS: &[u8] = b"\t;|, ";
const SAMPLED_ROWS: usize = 200;
const MAX_UPPER_ROWS: usize = 3;
const TIME_WORDS: [&str; 8] = ["time", "date", "zeit", "datum", "created", "changed", "updated", "epoch"];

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
    let name = plain(name);
    let is_other = ["zone", "uptime", "runtime", "lifetime"].iter().any(|word| name.contains(word));
    !is_other && (matches!(&*name, "ts" | "day" | "utc") || TIME_WORDS.iter().any(|word| name.contains(word)))
}

/// Whether `cell` is a time on the face of it, which a spreadsheet's count of days is not.
pub(super) fn is_time(cell: &str, options: &FileOptions) -> bool {
    options.time_format.as_ref().is_some_and(|format| Stamp::read_as(cell, format).is_some())
        || DateOrder::ALL.iter().any(|order| Stamp::read(cell, *order).is_some())
}

impl Layout {
    pub(super) fn find(head: &str, first_line: usize, options: &FileOptions) -> Self {
        let could_be_time = |cell: &str| is_time(cell, options) || Stamp::read_serial(cell).is_some();
        let tries = DELIMITERS.iter().map(|&delimiter| {
            (
                delimiter,
                rows(head.as_bytes(), delimiter, first_line).flatten().take(SAMPLED_ROWS).collect::<Vec<_>>(),
            )
        });
        let best = tries.min_by_key(|(_, rows)| {
            let is_value = |cell: &str| Number::with_unit(cell).0 != Number::Text;
            let is_data = |row: &&Row| {
                let time = row.leading().position(could_be_time);
                time.is_some_and(|time| {
                    row.leading().enumerate().any(|(at, cell)| at != time && is_value(cell))
                })
            };
            let is_split = rows.iter().filter(|row| row.cells.len() > 1).count() * 2 > rows.len();
            Reverse((rows.iter().filter(is_data).count(), is_split))
        });
        let (delimiter, mut rows) = best.unwrap_or_default();

        let is_asked =
            |cell: &str| options.time_column.as_deref().is_some_and(|name| plain(name) == plain(cell));
        let has_time = |row: &Row| row.leading().any(|cell| is_time(cell, options) || is_clock(cell));
        let has_number = |row: &Row| row.leading().any(|cell| Number::with_unit(cell).0.is_some());
        // A title may have a date and a number too, but a header comes after it.
        let is_named = |at: &usize| {
            // A row with a number is more often a setting, such as `time offset, -3`, unless times follow at once.
            let reach = if has_number(&rows[*at]) { 2 } else { 8 };
            let heads_times = |(column, name): (usize, &str)| {
                let below = rows[at + 1..].iter().take(reach).map(|row| row.cell(column));
                is_asked(name) || names_a_time(name) && below.clone().any(could_be_time)
            };
            let row = &rows[*at];
            !has_time(row) && row.filled().count() > 1 && row.leading().enumerate().any(heads_times)
        };
        let mut named: Vec<_> = (0..rows.len()).filter(is_named).collect();
        let is_readings = |row: &Row| has_number(row) && row.leading().any(could_be_time);
        let first_readings =
            named.first().and_then(|first| (*first..rows.len()).find(|at| is_readings(&rows[*at])));
        let next = named
            .iter()
            .copied()
            .find(|at| first_readings.is_some_and(|first| *at > first) && !has_number(&rows[*at]));
        if let Some(next) = next {
            rows.truncate(rows[..next].iter().rposition(is_readings).map_or(next, |last| last + 1));
            named.retain(|at| *at < rows.len());
        }
        let width = commonest(
            rows[first_readings.filter(|_| next.is_some()).unwrap_or(0)..].iter().map(|row| row.cells.len()),
        );
        // Of rows that are as full, the header is no annotation such as `#datatype`, and else it is the first.
        let fullest = |(at, row): &(usize, &Row)| {
            let is_above_units = rows.get(at + 1).is_some_and(is_units);
            let is_annotation = row.cell(0).len() > 1 && row.cell(0).starts_with('#') && !is_above_units;
            (Reverse((row.filled().count() - usize::from(is_annotation)).min(width)), is_annotation, *at)
        };
        let header = named.iter().map(|at| (*at, &rows[*at])).min_by_key(fullest).or_else(|| {
            let is_data = |row: &Row| has_number(row) && row.cells.len() >= width;
            let first = rows.iter().position(|row| is_data(row) && has_time(row));
            let before =
                rows[..first.or(rows.iter().position(is_data)).unwrap_or(rows.len())].iter().enumerate();
            before
                .filter(|(_, row)| row.filled().count() > 1 && row.cells.len() + 1 >= width)
                .min_by_key(fullest)
        });
        let below_header = header.map_or(0, |(at, _)| at + 1);
        let header = header.map(|(_, row)| row.clone()).unwrap_or_default();
        let is_words = |row: &Row| !has_number(row) && !has_time(row);
        // If that is all of them, they are the data, and must be refused as such.
        let words = rows[below_header..].iter().position(|row| !is_words(row)).unwrap_or(0);
        let sample = rows.split_off(below_header + words);
        let describes_columns = |row: &&Row| {
            let is_rule = row.filled().all(|cell| cell.trim_matches(['-', '=', ':']).is_empty());
            !header.cells.is_empty() && row.cells.len() > 1 && !is_rule && row.cells != header.cells
        };
        let above = rows[..below_header.saturating_sub(1)].iter().rev().zip(1..=MAX_UPPER_ROWS);
        let above = above.take_while(|(row, nth)| {
            row.line + nth == header.line && !has_time(row) && describes_columns(row)
        });
        let line = |row: &Row| head.lines().nth(row.line.saturating_sub(first_line)).unwrap_or_default();
        let mut upper: Vec<_> = above
            .map(|(row, _)| {
                if delimiter == b' ' {
                    Row { cells: align(line(row), line(&header)), ..row.clone() }
                } else {
                    row.clone()
                }
            })
            .filter(|row| {
                !row.cell(0).starts_with('#')
                    && (row.cells.len() == header.cells.len() || row.cell(0).is_empty())
            })
            .collect();
        upper.reverse();
        let units = rows[below_header..].iter().find(describes_columns).cloned();
        let units = units.or_else(|| upper.pop_if(|row| is_units(row))).unwrap_or_default();
        let lower = Some(units.clone()).filter(|row| !is_units(row) && row.filled().next().is_some());
        Self { delimiter, header, units, upper, lower, preamble: rows, sample, is_followed: next.is_some() }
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
        // Between spaces, a date and a time under one name are two cells.
        if self.delimiter == b' '
            && names.len() + 1 == width
            && let Some(at) = (1..width).find(|at| self.mostly(*at, is_clock))
            && !names.get(at).is_some_and(|name| names_a_time(name))
        {
            names.insert(at, "time of day".into());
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
fn commonest(values: impl Iterator<Item = usize> + Clone) -> usize {
    values
        .clone()
        .max_by_key(|value| (values.clone().filter(|other| other == value).count(), *value))
        .unwrap_or(0)
}

pub(super) fn bare(unit: &str) -> &str {
    unit.trim_matches(['(', ')', '[', ']'])
}

/// Whether at least half of a row's words, apart from the time's, are units.
pub(super) fn is_units(row: &Row) -> bool {
    let words = || row.leading().filter(|cell| !cell.is_empty());
    let units = words().filter(|cell| is_known(bare(cell))).count();
    units > 0 && 2 * units + 1 >= words().count()
}

/// In text that is laid out with spaces: for each word of `header`, the words of `upper` that stand over it.
fn align(upper: &str, header: &str) -> Vec<Name> {
    fn words(line: &str) -> impl Iterator<Item = (usize, usize, &str)> {
        let placed = line.split(' ').scan(0, |next, word| {
            let start = std::mem::replace(next, *next + word.chars().count() + 1);
            Some((start, *next - 1, word))
        });
        placed.filter(|(.., word)| !word.is_empty()).take(MAX_COLUMNS)
    }
    let above: Vec<_> = words(upper).collect();
    let cell = |(start, end, _)| {
        let over = above[above.partition_point(|(_, to, _)| *to <= start)..]
            .iter()
            .take_while(|(from, ..)| *from < end);
        over.map(|(.., word)| *word).collect::<Vec<_>>().join(" ").into()
    };
    words(header).map(cell).collect()
}

/// The column that a flag asks for, by its name or by its number from 1.
pub(super) fn asked_column(names: &[Name], flag: &str, wanted: &str) -> Result<usize, Refusal> {
    let by_name = names.iter().position(|name| plain(name) == plain(wanted));
    let by_number = || wanted.parse::<usize>().ok()?.checked_sub(1).filter(|at| *at < names.len());
    by_name.or_else(by_number).ok_or_else(|| {
        Refusal::new(format!("{flag} {wanted}: there is no such column among {}", names.join(", ")))
    })
}
