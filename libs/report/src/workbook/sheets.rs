//! Tables of any length, on as many sheets as they need.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use rust_xlsxwriter::{Format, FormatAlign, Workbook, Worksheet, XlsxError};
use swale_events::Timestamp;

use crate::words::printable;

/// A sheet has one row more, for the headings.
const MAX_ROWS: u32 = 1_048_575;
/// A longer table is kept in a temporary file.
const MAX_ROWS_IN_MEMORY: usize = 5_000;
/// A sheet's name has 31 characters at most, and this leaves room for a number.
const MAX_TITLE: usize = 25;
/// 1970-01-01, as a spreadsheet counts days.
const UNIX_EPOCH_DAY: f64 = 25_569.0;
const DAY_MILLIS: f64 = 86_400_000.0;

/// How a column's cells are shown.
#[derive(Clone, Copy)]
pub(super) enum Column {
    Text,
    Sentence,
    Number,
    Percent,
    Date,
    Time,
    Length,
}

/// Text is always written as text, so a device's name can't become a formula or a link.
#[derive(Clone, Copy)]
pub(super) enum Cell<'a> {
    Text(&'a str),
    Number(f64),
    Time(Timestamp),
    Millis(i64),
    Empty,
}

pub(super) struct Sheets {
    pub(super) workbook: Workbook,
    zone: TimeZone,
    scratch: PathBuf,
    /// In lower case.
    names: BTreeSet<String>,
    max_rows: u32,
    /// Of the table that is being written.
    title: String,
    columns: Vec<(String, Column)>,
    is_long: bool,
    rows_on_sheet: u32,
}

impl Column {
    fn width_and_format(self) -> (u8, &'static str) {
        match self {
            Self::Text => (24, "General"),
            Self::Sentence => (110, "General"),
            Self::Number => (14, "General"),
            Self::Percent => (12, "0.00%"),
            Self::Date => (12, "yyyy-mm-dd"),
            Self::Time => (20, "yyyy-mm-dd hh:mm:ss"),
            Self::Length => (12, "[h]:mm:ss"),
        }
    }
}

impl Cell<'_> {
    pub(super) fn date(date: jiff::civil::Date) -> Self {
        let days = date.duration_since(jiff::civil::date(1970, 1, 1)).as_hours() / 24;
        Self::Number(UNIX_EPOCH_DAY + days as f64)
    }
}

impl Sheets {
    pub(super) fn new(zone: &TimeZone, scratch: &Path) -> Self {
        let mut workbook = Workbook::new();
        // This takes about half the time of the default, for a tenth more bytes.
        workbook.set_zip_compression_level(2);
        Self {
            workbook,
            zone: zone.clone(),
            scratch: scratch.into(),
            // Excel keeps this name for itself.
            names: BTreeSet::from(["history".into()]),
            max_rows: MAX_ROWS,
            title: String::new(),
            columns: Vec::new(),
            is_long: false,
            rows_on_sheet: 0,
        }
    }

    /// Begins a table of about so many `rows`.
    pub(super) fn begin(
        &mut self,
        title: &str,
        columns: &[(&str, Column)],
        rows: usize,
    ) -> Result<(), XlsxError> {
        let fit = |letter: char| {
            if letter.is_ascii_alphanumeric() || "-_.".contains(letter) { letter } else { ' ' }
        };
        self.title = title.chars().take(MAX_TITLE).map(fit).collect();
        self.columns = columns.iter().map(|(heading, column)| (printable(heading), *column)).collect();
        self.is_long = rows > MAX_ROWS_IN_MEMORY;
        self.add_sheet()
    }

    fn add_sheet(&mut self) -> Result<(), XlsxError> {
        let mut name = self.title.clone();
        let mut number = 1;
        while !self.names.insert(name.to_lowercase()) {
            number += 1;
            name = format!("{} {number}", self.title);
        }
        let sheet = if self.is_long {
            self.workbook.set_tempdir(&self.scratch)?.add_worksheet_with_low_memory()?
        } else {
            self.workbook.add_worksheet()
        };
        sheet.set_name(name)?.set_freeze_panes(1, 0)?;
        for (place, (heading, column)) in (0..).zip(&self.columns) {
            let (width, format) = column.width_and_format();
            sheet.set_column_width(place, width)?;
            if format != "General" {
                sheet.set_column_format(place, &Format::new().set_num_format(format))?;
            }
            let is_text = matches!(column, Column::Text | Column::Sentence);
            let side = if is_text { FormatAlign::Left } else { FormatAlign::Right };
            sheet.write_string_with_format(0, place, heading, &Format::new().set_bold().set_align(side))?;
        }
        self.rows_on_sheet = 0;
        Ok(())
    }

    pub(super) fn row(&mut self, cells: &[Cell<'_>]) -> Result<(), XlsxError> {
        if self.rows_on_sheet == self.max_rows {
            self.add_sheet()?;
        }
        self.rows_on_sheet += 1;
        let last = self.workbook.worksheets().len() - 1;
        let sheet = self.workbook.worksheet_from_index(last)?;
        for (place, cell) in (0..).zip(cells) {
            write(sheet, (self.rows_on_sheet, place), *cell, &self.zone)?;
        }
        Ok(())
    }
}

fn write(
    sheet: &mut Worksheet,
    (row, column): (u32, u16),
    cell: Cell<'_>,
    zone: &TimeZone,
) -> Result<(), XlsxError> {
    let number = match cell {
        Cell::Empty | Cell::Text("") => return Ok(()),
        Cell::Text(text) => return sheet.write_string(row, column, printable(text)).map(drop),
        Cell::Number(number) => number,
        Cell::Millis(millis) => millis as f64 / DAY_MILLIS,
        // A spreadsheet knows no time zones, so it gets what the local clock showed.
        Cell::Time(time) => {
            let offset = time.civil().map_or(0, |time| zone.to_offset(time).seconds());
            UNIX_EPOCH_DAY + (time + i64::from(offset) * 1_000).0 as f64 / DAY_MILLIS
        }
    };
    sheet.write_number(row, column, number).map(drop)
}

#[test]
fn a_table_that_outgrows_its_sheet_goes_on_in_the_next_under_a_name_that_is_free() {
    use calamine::Reader;

    let mut sheets = Sheets { max_rows: 2, ..Sheets::new(&TimeZone::UTC, &std::env::temp_dir()) };
    sheets.begin("history", &[("Value", Column::Number)], usize::MAX).unwrap();
    (1..=5).for_each(|number| sheets.row(&[Cell::Number(number.into())]).unwrap());
    sheets.begin("WindowedStatistic/a-name-that-is-long", &[], 0).unwrap();
    sheets.begin("WindowedStatistic/a-name-that-is-longer", &[], 0).unwrap();

    let bytes = std::io::Cursor::new(sheets.workbook.save_to_buffer().unwrap());
    let found = calamine::Xlsx::new(bytes).unwrap().worksheets().into_iter().map(|(name, cells)| {
        format!("{name}: {}", Vec::from_iter(cells.cells().map(|(.., cell)| cell.to_string())).join(" "))
    });
    let expected = [
        "history 2: Value 1 2",
        "history 3: Value 3 4",
        "history 4: Value 5",
        "WindowedStatistic a-name-: ",
        "WindowedStatistic a-name- 2: ",
    ];
    assert_eq!(Vec::from_iter(found), expected);
}
