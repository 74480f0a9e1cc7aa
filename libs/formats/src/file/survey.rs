//! What only a whole table can settle: its decimal marks, and whether it has several devices.

use swale_events::Name;

use super::FileOptions;
use super::columns::Columns;
use super::rows::Row;
use crate::Refusal;
use crate::number::{Decimal, Number};

/// What the cells of one column have shown.
#[derive(Clone, Default)]
struct Marks {
    has_number: bool,
    point: bool,
    comma: bool,
    /// The first cell that reads two ways, with its line and its mark.
    doubt: Option<(usize, String, Decimal)>,
}

/// The first two values of a column that might be the node.
#[derive(Clone, Default)]
struct Identity {
    values: Vec<Name>,
    /// A row's number never does.
    has_returned: bool,
}

pub(super) struct Survey {
    marks: Vec<Marks>,
    identities: Vec<Identity>,
}

impl Survey {
    pub(super) fn new(columns: &Columns) -> Self {
        Self {
            marks: vec![Marks::default(); columns.values.len()],
            identities: vec![Identity::default(); columns.possible_nodes.len()],
        }
    }

    pub(super) fn take(&mut self, row: &Row, columns: &Columns) {
        for (at, Identity { values, has_returned }) in columns.possible_nodes.iter().zip(&mut self.identities)
        {
            match (&values[..], row.cell(*at)) {
                (_, "") => {}
                ([first], cell) if first == cell => {}
                ([first, second], cell) => *has_returned |= first == cell || second == cell,
                (_, cell) => values.push(cell.into()),
            }
        }
        for (column, marks) in columns.values.iter().zip(&mut self.marks) {
            let number = Number::with_unit(row.cell(column.at)).0;
            marks.has_number |= number.is_some();
            match number {
                Number::Sure(_, Some(Decimal::Point)) => marks.point = true,
                Number::Sure(_, Some(Decimal::Comma)) => marks.comma = true,
                Number::Doubtful { mark, .. }
                    if marks.doubt.as_ref().is_none_or(|(.., first)| *first != mark) =>
                {
                    marks.doubt = Some((row.line, row.cell(column.at).into(), mark));
                }
                _ => {}
            }
        }
    }

    pub(super) fn has_numbers(&self) -> bool {
        self.marks.iter().any(|marks| marks.has_number)
    }

    /// Each column that seems to tell several devices apart, with two of its values.
    pub(super) fn devices<'a>(
        &'a self,
        columns: &'a Columns,
    ) -> impl Iterator<Item = (&'a Name, [&'a Name; 2])> {
        columns.possible_nodes.iter().zip(&self.identities).filter_map(|(at, identity)| {
            match &identity.values[..] {
                [first, second] if identity.has_returned || Number::of(first) == Number::Text => {
                    Some((&columns.names[*at], [first, second]))
                }
                _ => None,
            }
        })
    }

    /// The decimal mark of each column of values; none for one that holds no number.
    pub(super) fn decimals(
        &self,
        delimiter: u8,
        options: &FileOptions,
    ) -> Result<Vec<Option<Decimal>>, Refusal> {
        let any = |has: fn(&Marks) -> bool| self.marks.iter().any(has);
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
        self.marks.iter().map(|marks| marks.has_number.then(|| decimal(marks)).transpose()).collect()
    }
}
