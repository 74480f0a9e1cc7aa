//! The units that a table states outside its header: in columns of their own, in titles, and in a workbook's
//! number formats.

mod in_rows;
mod number_format;
mod titles;

use swale_events::Name;
use swale_units::{Certainty, Conversion, Converter, is_known, splits};

pub(super) use self::in_rows::RowUnits;
pub(super) use self::number_format::CellUnit;
pub(super) use self::titles::{TitleUnits, statements};
use super::header::ValueColumn;
use super::layout::{Layout, plain};
use super::sensors::{Naming, names_a_machine};
use super::words::{Kind, is_among, words};
use crate::number::Number;

const UNIT_WORDS: &str = "unit units uom einheit maßeinheit unité unite unités unidad unidades unidade unità \
    eenheid enhet enhed yksikkö jednostka jednotka";
/// What else the name of a value's column, or of its unit's, may have without naming the reading.
const FILLERS: &str = "of measure measurement name code symbol value val reading result";
/// These are units, but as a bare word more often something else.
const COMMON_WORDS: &str = "in meter meters metre bar rh ph ratio mi yard foot amp mol";

/// A column whose cells are units.
#[derive(Clone, Copy)]
pub(super) struct UnitColumn {
    pub(super) at: usize,
    /// InfluxDB's measurement name, which is a unit in some rows, and only for the field `value`.
    is_measurement: bool,
}

impl UnitColumn {
    /// `name` is the column's, even where `--columns` leaves it out.
    pub(super) fn find(at: usize, name: &str, layout: &Layout, before: Option<&str>) -> Option<Self> {
        let mut cells: Vec<_> = layout.sample.iter().map(|row| row.cell(at)).collect();
        cells.retain(|cell| Number::of(cell) != Number::NoReading);
        cells.sort_unstable();
        cells.dedup();
        let follows_its_kind =
            |cell: &str| before.and_then(Kind::named_in).is_some_and(|kind| kind.comes_in(cell));
        let is_units = if words(name).iter().any(|word| is_among(UNIT_WORDS, word)) {
            // `Unit` may also be a machine: `AHU-1`, or `A` and `B`.
            let is_lettered =
                cells == ["A"] && before.and_then(Kind::named_in).is_some() && !follows_its_kind("A");
            let is_a_name = |cell: &&str| is_capitalised(cell) && !is_known(cell);
            let are_names = cells.len() > 1 && cells.iter().all(is_a_name);
            cells.iter().any(|cell| is_plainly_a_unit(cell))
                || !is_lettered && !are_names && cells.iter().all(|cell| could_be_a_unit(cell))
        } else {
            // After a temperature, `F` is Fahrenheit, unless the column is named as a flag or a channel.
            let is_free = Naming::of(name, &[]) == Naming::Unknown;
            let is_scale = |cell: &str| {
                is_among("c f k", cell)
                    && (plain(name).contains("scale") || is_free && follows_its_kind(cell))
            };
            !cells.is_empty() && cells.iter().all(|cell| is_plainly_a_unit(cell) || is_scale(cell))
        };
        is_units.then_some(Self { at, is_measurement: false })
    }

    pub(super) fn measurement(at: usize) -> Self {
        Self { at, is_measurement: true }
    }

    pub(super) fn is_only_units(self) -> bool {
        !self.is_measurement
    }

    /// The unit that the column's `cell` gives a reading of that name.
    pub(super) fn unit<'a>(self, cell: &'a str, reading: &str) -> Option<&'a str> {
        let is_unit = if self.is_measurement {
            (reading.eq_ignore_ascii_case("value") || reading == cell)
                && (is_plainly_a_unit(cell) || ["W", "V", "A", "K", "L"].contains(&cell))
        } else {
            Number::of(cell) != Number::NoReading
        };
        is_unit.then_some(cell)
    }
}

/// Gives each column of numbers the column that has its units.
pub(super) fn pair(values: &mut [ValueColumn], units: &[UnitColumn], names: &[Name], layout: &Layout) {
    let mut numbers: Vec<_> = values.iter_mut().filter(|column| column.may_hold_numbers(layout)).collect();
    // The header's names pair the columns even where `--columns` renames them.
    let name_of = |at: usize| {
        layout.header.filled_cell(Some(at)).or(names.get(at).map(Name::as_str)).unwrap_or_default()
    };
    let mut unpaired = Vec::new();
    for unit in units {
        let own = stem(name_of(unit.at));
        // Of several columns with one name, the unit is that of the nearest before it.
        let namesakes =
            numbers.iter_mut().filter(|column| !own.is_empty() && stem(name_of(column.at)) == own);
        match namesakes.min_by_key(|column| (column.at > unit.at, column.at.abs_diff(unit.at))) {
            Some(column) => column.unit_column = Some(*unit),
            None => unpaired.push(*unit),
        }
    }
    numbers.retain(|column| column.unit_column.is_none());
    if let [unit] = unpaired[..] {
        return share(unit, numbers, name_of(unit.at), layout);
    }
    let stand_before =
        unpaired.last().is_some_and(|last| numbers.iter().any(|column| column.at == last.at + 1))
            && unpaired.first().is_some_and(|first| numbers.iter().all(|column| column.at + 1 != first.at));
    for unit in unpaired {
        let neighbour = if stand_before {
            numbers.iter_mut().find(|column| column.at > unit.at)
        } else {
            numbers.iter_mut().rfind(|column| column.at < unit.at)
        };
        if let Some(column) = neighbour {
            column.unit_column.get_or_insert(unit);
        }
    }
}

/// A table's only column of units is for the columns whose names fit those units, or else for all that may.
fn share(unit: UnitColumn, mut numbers: Vec<&mut ValueColumn>, name: &str, layout: &Layout) {
    let fits = |kind: Kind| layout.sample.iter().any(|row| kind.comes_in(row.cell(unit.at)));
    let kind = |column: &ValueColumn| Kind::named_in(&column.name);
    let is_the_value = |column: &ValueColumn| stem(&column.name).is_empty();
    if numbers.iter().any(|column| is_the_value(column)) {
        numbers.retain(|column| is_the_value(column));
    } else if numbers.len() > 1 {
        numbers.retain(|column| !column.states_a_unit());
        let is_meant = |own: Kind| Kind::named_in(name).map_or_else(|| fits(own), |named| named == own);
        let is_among_them = numbers.iter().any(|column| column.at + 1 == unit.at)
            && numbers.iter().any(|column| column.at > unit.at);
        let has_known_units = layout.sample.iter().any(|row| is_known(row.cell(unit.at)));
        let may_be_meant =
            |column: &ValueColumn| kind(column).is_none_or(|own| !has_known_units || is_meant(own));
        let is_before = |column: &ValueColumn| column.at + 1 == unit.at && may_be_meant(column);
        if numbers.iter().any(|column| kind(column).is_some_and(is_meant)) {
            numbers.retain(|column| kind(column).is_some_and(is_meant) || is_before(column));
        } else if is_among_them {
            numbers.retain(|column| column.at < unit.at && may_be_meant(column));
        } else {
            numbers.retain(|column| may_be_meant(column));
        }
    }
    for column in numbers {
        column.unit_column = Some(unit);
    }
}

/// What `Ch1_Value` and `Ch1_Unit` have in common.
fn stem(name: &str) -> Vec<String> {
    let mut words = words(name);
    words.retain(|word| !is_among(UNIT_WORDS, word) && !is_among(FILLERS, word));
    words
}

impl ValueColumn {
    fn may_hold_numbers(&self, layout: &Layout) -> bool {
        !layout.mostly(self.at, |cell| Number::with_unit(cell).0 == Number::Text)
            || layout.sample.iter().any(|row| Number::of(row.cell(self.at)).is_some())
    }

    fn states_a_unit(&self) -> bool {
        self.unit.is_some() || self.unit_column.is_some() || self.names_a_unit()
    }

    fn names_a_unit(&self) -> bool {
        names_a_unit(&self.name) || self.label.as_deref().is_some_and(names_a_unit)
    }
}

/// The one unit that all of `units` spell. Two make one that Ingestion doesn't know, so that it takes neither.
fn either(mut units: Vec<&str>) -> Name {
    units.dedup_by(|one, other| one == other || Converter::to(one).from(other) == Some(Conversion::NONE));
    units.truncate(2);
    units.join(" or ").into()
}

/// Whether Ingestion may find a unit in the name, as it does in `rain_in`.
fn names_a_unit(name: &str) -> bool {
    splits(name).any(|split| split.certainty != Certainty::Doubtful && is_measure(split.unit))
}

fn is_capitalised(word: &str) -> bool {
    word.len() > 3 && word.starts_with(char::is_uppercase) && word.ends_with(char::is_lowercase)
}

/// A known unit, other than one of time: beside readings, `min` and `day` are seldom their unit.
fn is_measure(text: &str) -> bool {
    is_known(text) && Converter::to("s").from(text).is_none()
}

fn has_a_sign(text: &str) -> bool {
    text.contains(['°', 'º', '%', '‰', '℃', '℉', 'µ', 'μ', '²', '³'])
}

/// Whether `text` is a unit wherever it stands, which `F`, `in` and `PA` are not.
fn is_plainly_a_unit(text: &str) -> bool {
    let is_initials = text.len() <= 2 && text.bytes().all(|byte| byte.is_ascii_uppercase());
    is_measure(text) && (has_a_sign(text) || text.len() > 1 && !is_initials && !is_among(COMMON_WORDS, text))
}

/// Whether text in a unit's place may be one, known or not, rather than a machine's name or number.
fn could_be_a_unit(text: &str) -> bool {
    if is_known(text) || has_a_sign(text) || text.contains('/') || is_among("imperial english", text) {
        return true;
    }
    let is_a_name = names_a_machine(text);
    let is_a_code = text.len() == 1 || text.contains(|sign: char| sign.is_ascii_digit());
    let has_degrees = text.to_lowercase().starts_with("deg") || text.to_lowercase().starts_with("grad");
    has_degrees || !is_a_name && !is_a_code && !text.contains(' ') && !is_among("metric si", text)
}
