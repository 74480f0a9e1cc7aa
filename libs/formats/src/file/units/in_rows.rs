//! The unit of a row that states none, going by the rows that do.

use foldhash::HashMap;
use swale_events::Name;

use super::{either, is_plainly_a_unit, names_a_unit};
use crate::file::header::ValueColumn;
use crate::file::rows::Row;
use crate::file::survey::note;

const MAX_NAMES: usize = 10_000;

/// The units that one column's rows have stated, by the reading's name in a long table, and else under no name.
#[derive(Clone, Default)]
pub(crate) struct RowUnits(HashMap<Name, Vec<Name>>);

impl RowUnits {
    /// A unit after a number. Those count only if the column's first number has one, as a later one may be an exception.
    pub(crate) fn take_own(&mut self, name: &str, unit: &str, is_first: bool) {
        if is_first && is_plainly_a_unit(unit) || self.0.contains_key(name) {
            self.add(name, unit);
        }
    }

    /// The row's cell in the column of units, if `column` has one.
    pub(crate) fn take_beside(&mut self, name: &str, column: &ValueColumn, row: &Row) {
        let Some(units) = column.unit_column.filter(|units| units.is_only_units()) else { return };
        if let Some(unit) = units.unit(row.cell(units.at), name) {
            self.add(name, unit);
        }
    }

    fn add(&mut self, name: &str, unit: &str) {
        if let Some(units) = self.0.get_mut(name) {
            note(units, unit);
        } else if self.0.len() < MAX_NAMES {
            self.0.insert(name.into(), vec![unit.into()]);
        }
    }

    /// A unit in the reading's name comes first.
    pub(crate) fn settle(&self, column: &mut ValueColumn) {
        let is_stated = column.names_a_unit();
        let open = self.0.iter().filter(|(name, _)| !is_stated && !names_a_unit(name));
        let usual =
            open.map(|(name, units)| (name.clone(), either(units.iter().map(Name::as_str).collect())));
        column.usual_units = usual.collect();
    }
}
