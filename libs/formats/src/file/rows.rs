//! A table's text as rows of tidy cells.

use std::io::Read;

use csv::{ByteRecord, ReaderBuilder};
use swale_events::Name;

use super::lines::not_utf8;
use crate::Refusal;

/// With a name. A spreadsheet may add thousands of empty ones.
pub(super) const MAX_COLUMNS: usize = 5_000;

#[derive(Clone, Default)]
pub(super) struct Row {
    pub(super) line: usize,
    pub(super) cells: Vec<Name>,
    /// Whether its last cell has a quote that may run to the end of the file.
    pub(super) is_unclosed: bool,
}

impl Row {
    pub(super) fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", Name::as_str)
    }

    pub(super) fn filled_cell(&self, column: Option<usize>) -> Option<&str> {
        column.map(|at| self.cell(at)).filter(|cell| !cell.is_empty())
    }

    /// The cells by which a table's layout is found, so that one which is too wide is refused quickly.
    pub(super) fn leading(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().take(MAX_COLUMNS).map(Name::as_str)
    }

    pub(super) fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(Name::as_str).filter(|cell| !cell.is_empty())
    }
}

/// Leaves out the rows that are empty. Every line of `text` ends in LF.
pub(super) fn rows(
    text: impl Read,
    delimiter: u8,
    first_line: usize,
) -> impl Iterator<Item = Result<Row, Refusal>> {
    let mut reader =
        ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(text);
    let mut record = ByteRecord::new();
    let mut next = move || {
        if !reader.read_byte_record(&mut record).map_err(|error| Refusal::new(error.to_string()))? {
            return Ok(None);
        }
        // The record's own position is that of the empty lines before it.
        let bytes = record.as_slice();
        let breaks =
            if bytes.contains(&b'\n') { bytes.iter().filter(|byte| **byte == b'\n').count() } else { 0 };
        let is_unclosed = breaks > 0 && record.iter().next_back().is_some_and(|last| last.ends_with(b"\n"));
        let line = (first_line + reader.position().line() as usize + usize::from(is_unclosed))
            .saturating_sub(2 + breaks);
        // The whole record is checked at once, which is quicker than each cell by itself.
        let mut rest = str::from_utf8(bytes).map_err(|_| not_utf8(line))?;
        let mut cells = Vec::with_capacity(record.len());
        for length in record.iter().map(<[u8]>::len).filter(|length| delimiter != b' ' || *length > 0) {
            let (cell, after) = rest.split_at_checked(length).ok_or_else(|| not_utf8(line))?;
            cells.push(tidy(cell));
            rest = after;
        }
        Ok(Some(Row { line, is_unclosed, cells }))
    };
    std::iter::from_fn(move || next().transpose())
        .filter(|row| !matches!(row, Ok(row) if row.filled().next().is_none()))
}

/// Quotes are still there after a space, and in `="007"`, which keeps a spreadsheet from making it a number.
#[inline]
fn tidy(cell: &str) -> Name {
    if [cell.as_bytes().first(), cell.as_bytes().last()]
        .iter()
        .flatten()
        .all(|end| end.is_ascii_alphanumeric())
    {
        return cell.into();
    }
    let cell = cell.trim_matches(|sign: char| {
        sign.is_whitespace() || matches!(sign, '\u{feff}' | '\u{200b}' | '\u{1a}')
    });
    let inside = |start, end| cell.strip_prefix(start)?.strip_suffix(end);
    inside("\"", '"')
        .or_else(|| inside("=\"", '"'))
        .or_else(|| inside("'", '\''))
        .unwrap_or(cell)
        .trim()
        .into()
}
