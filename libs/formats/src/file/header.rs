//! The names and units of columns, from a header that may have several rows or repeat a name.

use std::collections::HashMap;

use swale_events::{Name, limits};
use swale_units::{Certainty, is_known, split_label, splits};

use super::layout::{Layout, bare};
use super::rows::Row;
use super::units::UnitColumn;
use crate::number::Number;

pub(super) struct ValueColumn {
    pub(super) at: usize,
    pub(super) name: Name,
    pub(super) unit: Option<Name>,
    /// Where each row states its own unit.
    pub(super) unit_column: Option<UnitColumn>,
    /// For a row that states none, by its reading's name in a long table, and else under no name.
    pub(super) usual_units: foldhash::HashMap<Name, Name>,
    /// As a reading's.
    pub(super) label: Option<Name>,
    /// What is added to the row's node, such as `Port 1`.
    pub(super) part: Option<Name>,
}

impl ValueColumn {
    /// With `is_renamed`, `name` is from `--columns`.
    pub(super) fn new(at: usize, name: &str, layout: &Layout, is_renamed: bool) -> Self {
        let split = split_label(name);
        let stated = Some(bare(layout.units.cell(at))).filter(|unit| Number::of(unit) != Number::NoReading);
        let unit = split.map(|(_, unit)| unit).or(stated);
        // Between spaces, a header's cells may be parts of names.
        let is_in_line = layout.delimiter != b' ' || layout.header.cells.len() == layout.width();
        let label = match layout.upper.last() {
            _ if is_renamed => {
                with_unit_of(name, layout.header.cell(at)).filter(|_| unit.is_none() && is_in_line)
            }
            Some(upper) if upper.cell(0).is_empty() && !upper.cell(at).is_empty() => {
                Some(format!("{} {name}", upper.cell(at)))
            }
            _ => None,
        };
        Self {
            at,
            name: split.filter(|_| name.len() > limits::NAME_BYTES).map_or(name, |(name, _)| name).into(),
            unit: unit.map(Name::from),
            label: label.filter(|label| label.len() <= limits::NAME_BYTES).map(Name::from),
            unit_column: None,
            usual_units: Default::default(),
            part: None,
        }
    }
}

/// `name` with the unit that `header` may have, written so that Ingestion is as sure of it as it would be in `header`.
fn with_unit_of(name: &str, header: &str) -> Option<String> {
    let known = splits(header).find(|split| split.certainty == Certainty::Sure || is_known(split.unit));
    let split = known.or_else(|| splits(header).find(|split| split.is_set_apart))?;
    Some(match (split.certainty, split.is_set_apart) {
        (Certainty::Doubtful, _) => format!("{name} ({}?)", split.unit),
        (Certainty::IfItFits, false) => format!("{name} {}", split.unit),
        _ => format!("{name} ({})", split.unit),
    })
}

/// Tells apart the columns that have the same name: by another row of the header, or else by a number.
pub(super) fn tell_apart(columns: &mut [ValueColumn], layout: &Layout, warnings: &mut Vec<String>) {
    let is_distinct = |key: &dyn Fn(&ValueColumn) -> String| {
        let mut keys: Vec<_> = columns.iter().map(|column| key(column).to_lowercase()).collect();
        keys.sort_unstable();
        keys.windows(2).all(|pair| pair[0] != pair[1])
    };
    if is_distinct(&|column| column.name.to_string()) {
        return;
    }
    // A cell that is merged over several columns has its text in the first.
    let spanned = |row: &Row, at: usize| {
        (1..=at).rev().map(|at| row.cell(at)).find(|cell| !cell.is_empty()).map(Name::from)
    };
    let tells_apart =
        |row: &Row| is_distinct(&|column| format!("{:?} {}", spanned(row, column.at), column.name));
    let lower = layout.lower.as_ref();
    let ends_in_a_number = |row: &Row| {
        columns
            .iter()
            .filter_map(|column| spanned(row, column.at))
            .all(|cell| cell.ends_with(char::is_numeric))
    };
    match (layout.upper.iter().find(|row| tells_apart(row)), layout.upper.last(), lower) {
        (Some(ports), ..) if ends_in_a_number(ports) => {
            columns
                .iter_mut()
                .for_each(|column| (column.part, column.label) = (spanned(ports, column.at), None));
        }
        (Some(upper), ..) | (None, Some(upper), None) => {
            let counts = count_names(columns);
            for column in columns.iter_mut() {
                let is_repeated = counts[&column.name.to_lowercase()] > 1;
                let above =
                    if is_repeated { spanned(upper, column.at) } else { Some(upper.cell(column.at).into()) };
                column.name = format!("{} {}", above.unwrap_or_default(), column.name).trim().into();
                column.label = None;
            }
        }
        (None, _, Some(lower)) => {
            for column in columns.iter_mut() {
                column.name = format!("{} {}", column.name, lower.cell(column.at)).trim().into();
                column.unit = split_label(&column.name).map(|(_, unit)| unit.into());
            }
        }
        (None, None, None) => {}
    }
    let mut seen = HashMap::new();
    for column in columns {
        let nth = seen.entry((column.part.clone(), column.name.to_lowercase())).or_insert(0);
        *nth += 1;
        if *nth > 1 {
            let split = split_label(&column.name);
            let name = format!("{} #{nth}", split.map_or(column.name.as_str(), |(name, _)| name));
            column.unit = split.map(|(_, unit)| unit.into()).or(column.unit.take());
            warnings.push(format!(
                "several columns are named `{}`, so column {} is read as `{name}`",
                column.name,
                column.at + 1
            ));
            (column.name, column.label) = (name.into(), None);
        }
    }
}

fn count_names(columns: &[ValueColumn]) -> HashMap<Name, usize> {
    let mut counts = HashMap::new();
    columns.iter().for_each(|column| *counts.entry(column.name.to_lowercase()).or_default() += 1);
    counts
}
