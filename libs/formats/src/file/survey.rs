//! What only a whole table can settle: its decimal marks and units, and the rows by which its sensors are told apart.

use std::collections::HashMap;

use swale_events::Name;

use super::FileOptions;
use super::columns::Columns;
use super::header::ValueColumn;
use super::rows::Row;
use super::sensors::{Sample, Title, may_be_several};
use super::table::Table;
use super::units::RowUnits;
use crate::Refusal;
use crate::number::{Decimal, Number};

/// So many of a column's different values show what sort of column it is.
pub(super) const MAX_VALUES: usize = 8;

/// What the cells of one column have shown.
#[derive(Clone, Default)]
struct Marks {
    has_number: bool,
    point: bool,
    comma: bool,
    /// The first cell that reads two ways, with its line and its mark.
    doubt: Option<(usize, String, Decimal)>,
    units: RowUnits,
}

pub(super) struct Survey {
    /// For each column of values, by its place.
    marks: Vec<(usize, Marks)>,
    /// The first few different values of each spare column.
    values: Vec<Vec<Name>>,
    /// None where no column could tell sensors apart.
    pub(super) sample: Option<Sample>,
}

/// What all of a file's tables have shown together.
#[derive(Default)]
pub(super) struct InFile {
    /// By the column's name.
    values: HashMap<Name, Vec<Name>>,
    /// The first value of each key in the tables' titles, and whether that key tells sensors apart.
    titles: HashMap<Name, (Name, bool)>,
    /// The bare title above each of the tables' first times.
    bare_titles: HashMap<String, Name>,
}

impl InFile {
    pub(super) fn add(&mut self, table: &Table, survey: &Survey) {
        let columns = &table.columns;
        for Title { key, value } in titles(table) {
            let (first, varies) = self.titles.entry(key.clone()).or_insert_with(|| (value.clone(), false));
            if !key.is_empty() {
                *varies |= *first != value;
                continue;
            }
            // A bare title names a sensor only if tables with different ones share a moment.
            for row in &table.layout.sample {
                let first =
                    self.bare_titles.entry(table.times.text(row).into()).or_insert_with(|| value.clone());
                *varies |= *first != value;
            }
        }
        for (at, values) in columns.spare.iter().zip(&survey.values) {
            let all = self.values.entry(columns.names[*at].clone()).or_default();
            values.iter().for_each(|value| note(all, value));
        }
    }

    /// The title that tells the table's sensor from those of the file's other tables.
    pub(super) fn title_of(&self, table: &Table) -> Option<Name> {
        let tells_apart = |title: &Title| self.titles.get(&title.key).is_some_and(|(_, varies)| *varies);
        let values: Vec<_> = titles(table).into_iter().filter(tells_apart).map(|title| title.value).collect();
        (!values.is_empty()).then(|| values.join("/").into())
    }

    /// The first few different values of the columns of that name.
    pub(super) fn values(&self, column: &str) -> &[Name] {
        self.values.get(column).map_or(&[], Vec::as_slice)
    }
}

/// Of titles with the same key, the nearest to the header.
fn titles(table: &Table) -> Vec<Title> {
    let above = table.layout.preamble.iter().filter(|row| row.line < table.layout.header.line);
    let mut titles: Vec<Title> = Vec::new();
    for title in above.filter_map(Title::of) {
        titles.retain(|other| other.key != title.key);
        titles.push(title);
    }
    titles
}

pub(super) fn note(values: &mut Vec<Name>, cell: &str) {
    if values.len() < MAX_VALUES && !cell.is_empty() && values.iter().all(|value| value != cell) {
        values.push(cell.into());
    }
}

impl Survey {
    pub(super) fn new(table: &Table) -> Self {
        let columns = &table.columns;
        Self {
            marks: columns.values.iter().map(|column| (column.at, Marks::default())).collect(),
            values: vec![Vec::new(); columns.spare.len()],
            sample: may_be_several(table).then(|| Sample::new(columns.names.len())),
        }
    }

    pub(super) fn take(&mut self, row: &Row, time: &str, columns: &Columns) {
        if let Some(sample) = &mut self.sample {
            sample.take([time, row.filled_cell(columns.node).unwrap_or_default()], row);
            for (at, values) in columns.spare.iter().zip(&mut self.values) {
                note(values, row.cell(*at));
            }
        }
        let name = || row.filled_cell(columns.name).unwrap_or_default();
        for ((at, marks), column) in self.marks.iter_mut().zip(&columns.values) {
            let (number, own_unit) = Number::with_unit(row.cell(*at));
            if let Some(unit) = own_unit {
                marks.units.take_own(name(), unit, !marks.has_number);
            } else if column.unit_column.is_some() && number.is_some() {
                marks.units.take_beside(name(), column, row);
            }
            marks.has_number |= number.is_some();
            match number {
                Number::Sure(_, Some(Decimal::Point)) => marks.point = true,
                Number::Sure(_, Some(Decimal::Comma)) => marks.comma = true,
                Number::Doubtful { mark, .. }
                    if marks.doubt.as_ref().is_none_or(|(.., first)| *first != mark) =>
                {
                    marks.doubt = Some((row.line, row.cell(*at).into(), mark));
                }
                _ => {}
            }
        }
    }

    pub(super) fn has_numbers(&self) -> bool {
        self.marks.iter().any(|(_, marks)| marks.has_number)
    }

    pub(super) fn has_numbers_in(&self, column: usize) -> bool {
        self.marks_of(column).is_some_and(|marks| marks.has_number)
    }

    fn marks_of(&self, column: usize) -> Option<&Marks> {
        let nth = self.marks.binary_search_by_key(&column, |(at, _)| *at).ok()?;
        Some(&self.marks[nth].1)
    }

    pub(super) fn settle_units(&self, column: &mut ValueColumn) {
        if let Some(marks) = self.marks_of(column.at) {
            marks.units.settle(column);
        }
    }

    /// The decimal mark of each column of values; none for one that holds no number.
    pub(super) fn decimals(
        &self,
        values: &[ValueColumn],
        delimiter: u8,
        options: &FileOptions,
    ) -> Result<Vec<Option<Decimal>>, Refusal> {
        let any = |has: fn(&Marks) -> bool| self.marks.iter().any(|(_, marks)| has(marks));
        let in_file = (any(|marks| marks.point), any(|marks| marks.comma));
        let decimal = |marks: &Marks| {
            let Some((line, cell, mark)) = &marks.doubt else { return Ok(Decimal::Point) };
            let settled = match ((marks.point, marks.comma), in_file, mark) {
                ((true, false), ..) | ((false, false), (_, false), Decimal::Point) => Some(Decimal::Point),
                ((false, true), ..) | (_, (false, true), Decimal::Comma) => Some(Decimal::Comma),
                // Between commas, points are decimal and commas are not; between semicolons it is the other way.
                ((false, false), (true, _), Decimal::Point) if delimiter == b',' => Some(Decimal::Point),
                (_, (true, false), Decimal::Comma) if delimiter == b',' => Some(Decimal::Point),
                (_, (false, false), Decimal::Comma) if delimiter == b';' => Some(Decimal::Comma),
                _ => None,
            };
            options.decimal.or(settled).ok_or_else(|| {
                Refusal::new(format!(
                    "line {line}: `{cell}` could be two numbers; give --decimal point or --decimal comma"
                ))
            })
        };
        let kept = values.iter().filter_map(|column| self.marks_of(column.at));
        kept.map(|marks| marks.has_number.then(|| decimal(marks)).transpose()).collect()
    }
}
