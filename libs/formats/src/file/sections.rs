//! A file's tables. There is one, unless a different header comes further down.

use std::sync::Arc;

use itertools::Itertools;

use super::layout::{Layout, is_time, is_units, names_a_time};
use super::lines::Text;
use super::rows::Row;
use super::sensors::is_another_title;
use super::survey::{InFile, Survey};
use super::table::Table;
use super::times::{Dates, TimeSurvey, Times, TitleZone, year_column};
use super::{Entries, FileOptions};
use crate::number::Number;
use crate::{Entry, Refusal};

/// The file is read from its start for each.
const MAX_TABLES: usize = 100;
/// A table of so few rows that can't be read is taken for a logger's settings or totals, beside the real one.
const MAX_SIDE_ROWS: usize = 2;
/// So many rows before a row of readings may be its header.
const MAX_HEADER_ROWS: usize = 16;

pub(super) struct Sections {
    tables: Vec<Arc<Table>>,
    pub(super) passed_over: usize,
}

/// What a pass over one table has found.
struct Scan {
    survey: Survey,
    times: TimeSurvey,
    passed_over: usize,
    short_rows: usize,
    /// The line of the first.
    first_short: usize,
    last_line: usize,
    /// The line of the next table's header.
    next_header: Option<usize>,
}

impl Sections {
    pub(super) fn find(
        whole: &Text,
        options: &FileOptions,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Refusal> {
        let (mut found, mut passed_over, mut text) = (Vec::new(), 0, whole.clone());
        let mut zone = None;
        for _ in 0..MAX_TABLES {
            let layout = Layout::find(&text.head()?, text.first_line, options);
            // A title's zone holds for the tables further down too.
            zone = TitleZone::find(&layout).or(zone);
            let (rows, is_followed) = (layout.preamble.len() + layout.sample.len(), layout.is_followed);
            let is_aside = layout.sample.len() <= MAX_SIDE_ROWS && (is_followed || !found.is_empty());
            let end = layout.sample.last().map_or(text.first_line, |row| row.line) + 1;
            let next = match Self::read_twins(layout, zone.as_ref(), &text, options, warnings) {
                Ok(twins) if options.columns.is_some() && twins[0].1.next_header.is_some() => {
                    let line = twins[0].1.next_header.unwrap_or_default();
                    return Err(Refusal::new(format!(
                        "line {line} is another header, and --columns fits only one; split the file there"
                    )));
                }
                Ok(twins) => {
                    let scan = &twins[0].1;
                    let next = scan.next_header.map(|_| scan.last_line + 1);
                    passed_over += scan.passed_over;
                    found.extend(twins);
                    next
                }
                Err(refusal) if is_aside => {
                    warnings
                        .push(format!("the table that ends on line {} is passed over: {refusal}", end - 1));
                    passed_over += rows;
                    is_followed.then_some(end)
                }
                Err(refusal) if found.is_empty() => return Err(refusal),
                Err(refusal) => {
                    return Err(Refusal::new(format!(
                        "in the table from line {} on: {refusal}",
                        text.first_line
                    )));
                }
            };
            let Some(next) = next else {
                let dates = found.iter().fold(Dates::default(), |all, (_, scan)| all.and(&scan.times.dates));
                let mut in_file = InFile::default();
                found.iter().for_each(|(table, scan)| in_file.add(table, &scan.survey));
                let settle = |(mut table, scan): (Table, Scan)| {
                    table.times.settle(&scan.times, &dates, options)?;
                    table.settled(&scan.survey, &in_file).map(Arc::new)
                };
                return Ok(Self {
                    tables: found.into_iter().map(settle).collect::<Result<_, _>>()?,
                    passed_over,
                });
            };
            text = whole.starting_at(next);
        }
        Err(Refusal::new(format!("the header changes over {MAX_TABLES} times; split the file")))
    }

    /// A table for each column of times that has readings of its own. There is at least one.
    fn read_twins(
        layout: Layout,
        zone: Option<&TitleZone>,
        text: &Text,
        options: &FileOptions,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<(Table, Scan)>, Refusal> {
        let all = Times::find(&layout, zone, options, warnings)?;
        let twins = all.into_iter().map(|times| Self::read(layout.clone(), times, text, options, warnings));
        let twins = twins.collect();
        *warnings = std::mem::take(warnings).into_iter().unique().collect();
        twins
    }

    fn read(
        layout: Layout,
        times: Times,
        text: &Text,
        options: &FileOptions,
        warnings: &mut Vec<String>,
    ) -> Result<(Table, Scan), Refusal> {
        let mut table = Table::new(layout, times, text.first_line, options, warnings)?;
        let scan = Scan::of(&table, text, options)?;
        if table.columns.values.is_empty()
            || scan.times.times == 0 && scan.last_line > 0 && !scan.survey.has_numbers()
        {
            let names = table.columns.names.join(", ");
            return Err(Refusal::new(format!(
                "none of the columns {names} holds readings, which are numbers or states"
            )));
        }
        if let Some(line) = scan.next_header {
            warnings.push(format!("line {line} is another header, by which the rows below it are read"));
            table.lines.end = scan.last_line + 1;
        }
        // A logger that loses power may leave half a number.
        if scan.short_rows == 1
            && scan.first_short == scan.last_line
            && scan.next_header.is_none()
            && !text.ends_in_a_line_break()?
        {
            table.cut_off = Some(scan.last_line);
        } else if scan.short_rows > 0 {
            let (count, first) = (scan.short_rows, scan.first_short);
            warnings.push(format!("rows that are short of cells: {count}, from line {first} on; they are taken to lack their last readings"));
        }
        Ok((table, scan))
    }

    pub(super) fn entries(&self, whole: &Text) -> Entries {
        let whole = whole.clone();
        let entries = move |table: Arc<Table>| {
            table.entries(&whole).unwrap_or_else(|refusal| Box::new(std::iter::once(Err(refusal))))
        };
        let twins = self.tables.chunk_by(|one, next| one.lines.start == next.lines.start);
        let twins: Vec<_> = twins.map(<[_]>::to_vec).collect();
        Box::new(twins.into_iter().flat_map(move |twins| -> Entries {
            if let [table] = &twins[..] {
                return entries(table.clone());
            }
            let line = |entry: &Result<Entry, Refusal>| entry.as_ref().map_or(0, |entry| entry.line);
            let twins = twins.into_iter().map(&entries).enumerate();
            let twins = twins.map(|(nth, entries)| entries.map(move |entry| ((line(&entry), nth), entry)));
            Box::new(twins.kmerge_by(|one: &(_, _), other: &(_, _)| one.0 < other.0).map(|(_, entry)| entry))
        }))
    }
}

impl Scan {
    fn of(table: &Table, text: &Text, options: &FileOptions) -> Result<Self, Refusal> {
        let Layout { header, units, upper, .. } = &table.layout;
        let own_rows = upper.len() + [header, units].iter().filter(|row| !row.cells.is_empty()).count();
        let mut scan = Self {
            survey: Survey::new(table),
            times: TimeSurvey::default(),
            passed_over: table.layout.preamble.len().saturating_sub(own_rows),
            short_rows: 0,
            first_short: 0,
            last_line: 0,
            next_header: None,
        };
        // The last rows since the last one with a time, and how many of all those are passed over.
        let (mut gap, mut passed_in_gap) = (Vec::new(), 0);
        for row in table.rows(text)? {
            let row = row?;
            check_quotes(&row, table.layout.delimiter, options)?;
            let is_data = table.is_data(&row);
            let is_timed = is_data
                && (table.times.starts_with_a_digit(&row)
                    || row.leading().any(|cell| is_time(cell, options)));
            if is_timed && scan.last_line > 0 {
                scan.next_header = another_header(table, &gap, &row);
                if scan.next_header.is_some() {
                    return Ok(scan);
                }
            }
            if is_timed || scan.last_line == 0 && is_data {
                scan.survey.take(&row, &table.times.text(&row), &table.columns);
                scan.passed_over += std::mem::take(&mut passed_in_gap);
                scan.last_line = row.line;
                gap.clear();
                if table.is_short(&row) {
                    scan.first_short = if scan.short_rows == 0 { row.line } else { scan.first_short };
                    scan.short_rows += 1;
                }
                table.times.survey(row, &mut scan.times);
            } else {
                passed_in_gap += usize::from(!is_data);
                gap.drain(..(gap.len() + 1).saturating_sub(MAX_HEADER_ROWS));
                gap.push(row);
            }
        }
        scan.passed_over += passed_in_gap;
        Ok(scan)
    }
}

/// The line of a header, among the rows in the `gap` before `readings`, that says something else than the table's own.
fn another_header(table: &Table, gap: &[Row], readings: &Row) -> Option<usize> {
    let Layout { header, units, upper, delimiter, preamble, .. } = &table.layout;
    let is_words =
        |row: &Row| row.filled().count() > 1 && !row.leading().any(|cell| Number::of(cell).is_some());
    let is_header = |row: &Row| {
        let fits = row.cells.len() == readings.cells.len() && table.is_data(row);
        let heads_times = |cell| names_a_time(cell) && (fits || cell == header.cell(table.times.column()));
        is_words(row) && (row.leading().any(heads_times) || table.is_data(row) && year_column(row).is_some())
    };
    // A repeat is compared with the rows as they were written, comment marks and all.
    let written = |own: &Row| preamble.iter().find(|row| row.line == own.line).map(|row| &row.cells);
    let Some(at) = gap.iter().position(|row| Some(&row.cells) == written(header)) else {
        return gap.iter().find(|row| is_header(row)).map(|row| row.line);
    };
    let is_repeated =
        |own: &Row| own.cells.is_empty() || gap.iter().any(|row| Some(&row.cells) == written(own));
    let is_new =
        |row: &Row| (is_words(row) || is_units(row)) && preamble.iter().all(|own| own.cells != row.cells);
    let has_same_parts = table.columns.parts == [None] || *delimiter == b' ' || upper.iter().all(is_repeated);
    // A header that is repeated without its units, as at the top of a page, changes nothing.
    let has_same_units =
        !gap.get(at + 1).is_some_and(is_new) && (units.line > header.line || is_repeated(units));
    (!has_same_parts || !has_same_units || is_another_title(&gap[..at], preamble)).then_some(gap[at].line)
}

fn check_quotes(row: &Row, delimiter: u8, options: &FileOptions) -> Result<(), Refusal> {
    let is_row = |line: &str| {
        let mut cells = line.split(char::from(delimiter)).map(|cell| cell.trim_matches([' ', '"']));
        line.contains(char::from(delimiter)) && cells.any(|cell| is_time(cell, options))
    };
    if row.filled().any(|cell| cell.contains('\n') && cell.lines().skip(1).any(is_row)) {
        return Err(Refusal::new(format!(
            "line {}: a stray quote makes one cell of this and the next rows; remove it",
            row.line
        )));
    }
    Ok(())
}
