//! Whether a row of a header holds units, or something else about the columns.

use swale_units::{is_known, looks_like_a_unit};

use super::plain;
use crate::file::rows::Row;
use crate::file::words::is_among;
use crate::number::Number;

/// What rows of types and of statistics say. `min` is among them, though it is a unit too.
const NO_UNITS: &str = "avg average mean min max minimum maximum smp sample tot total sum std stddev median last inst \
    string str text double float real int integer long number numeric bool boolean datetime analog digital status counter \
    value raw in out";
/// With a number after it, each is a channel's label.
const CHANNELS: &str = "ch chan channel no nr port col column field input sensor probe kanal ai t";
/// How the names of units start, in spellings and languages that the table of units may lack.
const UNIT_STEMS: &str = "deg grad grau fahr faren cels celc centi kelv perc proc proz pourc milli kilo micro mikro hect \
    hekt meter metr lit volt watt amp count unit einheit index ratio part arb";

pub(in crate::file) fn bare(unit: &str) -> &str {
    unit.trim_matches(['(', ')', '[', ']'])
}

/// Whether at least half of a row's words, apart from the time's, are known units.
pub(in crate::file) fn is_units(row: &Row) -> bool {
    let words = || row.leading().filter(|cell| !cell.is_empty());
    let units = words().filter(|cell| is_known(bare(cell))).count();
    units > 0 && 2 * units + 1 >= words().count()
}

/// Whether a cell says how a column is stored or which it is by number, and not what it holds: `float`, `14n`, `ch1`.
pub(super) fn is_generic(cell: &str) -> bool {
    let word = plain(cell);
    let stem = word.trim_end_matches(|sign: char| sign.is_ascii_digit());
    let is_width = cell.len() > 1
        && matches!(cell.trim_start_matches(|sign: char| sign.is_ascii_digit()), "s" | "n" | "d");
    is_width || is_among(NO_UNITS, stem) || stem.len() < word.len() && is_among(CHANNELS, stem)
}

/// A unit that isn't known must still be seen as one, so that its readings aren't taken for another unit's.
fn could_be_unit(cell: &str) -> bool {
    let mut words = cell.split([' ', '_']);
    let has_stem =
        |word: &str| UNIT_STEMS.split_whitespace().any(|stem| word.to_lowercase().starts_with(stem));
    let is_word = cell.chars().skip(1).all(char::is_lowercase) && cell.contains(['a', 'e', 'i', 'o', 'u']);
    let is_symbol = match cell.chars().count() {
        ..=2 => true,
        3 => !is_word || cell.starts_with(char::is_lowercase),
        4 => !is_word,
        _ => false,
    };
    let has_signs = cell.starts_with(['(', '[']) || cell.contains(['°', '%', '/', '^', 'µ', '²', '³']);
    is_known(bare(cell))
        || is_symbol
        || cell.chars().all(char::is_lowercase) && looks_like_a_unit(cell)
        || has_signs && words.clone().count() <= 3
        || words.next().is_some_and(has_stem)
}

/// How many known units a row below the header has, if it is a row of units. `is_time` picks the columns to leave out.
pub(super) fn units_in(row: &Row, is_time: impl Fn(usize) -> bool) -> Option<usize> {
    let cells =
        row.leading().enumerate().filter(|(at, cell)| !is_time(*at) && Number::of(cell) != Number::NoReading);
    let cells: Vec<_> = cells.map(|(_, cell)| cell).collect();
    let known = cells.iter().filter(|cell| is_known(bare(cell))).count();
    if ["unit", "units", "einheit", "uom"].contains(&&*plain(row.cell(0))) {
        return Some(usize::MAX);
    }
    // Inches and minutes are units where nothing beside them says otherwise.
    let is_other = |cell: &str| is_generic(cell) && !is_known(cell);
    let others = cells.iter().filter(|cell| is_other(cell)).count();
    let is_unit = |cell: &str| could_be_unit(cell) && !is_other(cell) && (others == 0 || !is_generic(cell));
    let units = cells.iter().filter(|cell| is_unit(cell)).count();
    (units > 0 && 2 * units + usize::from(known > 0) > cells.len()).then_some(known)
}
