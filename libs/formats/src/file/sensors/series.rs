//! A sample's rows, sorted into the series that count as one sensor's.

use std::hash::Hash;

use foldhash::{HashMap, HashMapExt};
use swale_units::Converter;

use super::MAX_WITNESSES;
use super::evidence::Point;
use crate::file::rows::Row;
use crate::file::table::Table;
use crate::file::times::Repeats;
use crate::number::{Decimal, Number};

/// Rows in order of series and time, without exact repeats.
pub(super) struct Rows<'a> {
    pub(super) rows: Vec<Timed<'a>>,
    /// Whether no row between them is left out.
    pub(super) are_unbroken: bool,
}

pub(super) struct Timed<'a> {
    pub(super) series: usize,
    pub(super) time: i64,
    pub(super) row: &'a Row,
}

impl<'a> Rows<'a> {
    pub(super) fn new(table: &Table, rows: impl Iterator<Item = &'a Row>, are_unbroken: bool) -> Self {
        let columns = &table.columns;
        // In the hour that the clocks repeat, one text is two moments.
        let timed = rows.filter_map(|row| {
            let mut repeats = Repeats::default();
            let time = table.times.of(row, [None; 3], &mut repeats).ok()?;
            repeats.is_empty().then_some(Timed { series: 0, time: time.0, row })
        });
        let mut rows = Self { rows: timed.collect(), are_unbroken };
        let keys = [columns.node, columns.group, columns.name].into_iter().flatten();
        for at in keys.chain(columns.sensors.columns.iter().copied()) {
            rows.number_series(|row| row.cell(at));
        }
        // Cubic metres and kilowatt-hours are different quantities, where °C and °F are one.
        for unit in columns.values.iter().filter_map(|column| column.unit_column).take(MAX_WITNESSES) {
            let mut dimensions = Dimensions::default();
            rows.number_series(|row| {
                dimensions.of(unit.unit(row.cell(unit.at), "value").unwrap_or_default())
            });
        }
        rows.rows.sort_by_key(|timed| (timed.series, timed.time, &timed.row.cells, timed.row.line));
        rows.rows.dedup_by(|next, one| (one.time, &one.row.cells) == (next.time, &next.row.cells));
        rows.sort();
        rows
    }

    /// The pairs of rows that one series has at one moment.
    pub(super) fn clashes(&self) -> impl Iterator<Item = &[Timed<'a>]> {
        self.rows.windows(2).filter(|pair| (pair[0].series, pair[0].time) == (pair[1].series, pair[1].time))
    }

    pub(super) fn split_by(&mut self, column: usize) {
        self.number_series(|row| row.cell(column));
        self.sort();
    }

    fn number_series<Key: Hash + Eq>(&mut self, mut key: impl FnMut(&'a Row) -> Key) {
        let (series, _) = number_keys(self.rows.iter().map(|timed| (timed.series, key(timed.row))));
        for (timed, series) in self.rows.iter_mut().zip(series) {
            timed.series = series;
        }
    }

    fn sort(&mut self) {
        self.rows.sort_by_key(|timed| (timed.series, timed.time, timed.row.line));
    }

    /// The readings of one column.
    pub(super) fn points(&self, labels: &[usize], column: usize) -> Vec<Point<'a>> {
        let points = self.rows.iter().zip(labels).filter_map(|(&Timed { series, time, row }, &label)| {
            let cell = row.cell(column);
            let reading = Number::with_unit(cell).0;
            let number = reading.value(Decimal::Point);
            (reading != Number::NoReading).then_some(Point {
                series,
                time,
                line: row.line,
                label,
                cell,
                number,
            })
        });
        points.collect()
    }

    /// Whether the column has several values for one name of a long table, or at all in a wide one.
    pub(super) fn varies_for_a_name(&self, name: Option<usize>, column: usize) -> bool {
        let mut firsts = HashMap::new();
        self.rows.iter().any(|Timed { row, .. }| {
            *firsts.entry(row.filled_cell(name)).or_insert(row.cell(column)) != row.cell(column)
        })
    }

    pub(super) fn on(&self, line: usize) -> Option<&'a Row> {
        self.rows.iter().map(|timed| timed.row).find(|row| row.line == line)
    }
}

/// Gives units that convert to each other the same number.
#[derive(Default)]
struct Dimensions<'a>(Vec<(&'a str, usize)>);

impl<'a> Dimensions<'a> {
    const MAX_UNITS: usize = 64;

    fn of(&mut self, unit: &'a str) -> usize {
        if let Some((_, dimension)) = self.0.iter().find(|(own, _)| *own == unit) {
            return *dimension;
        }
        if self.0.len() == Self::MAX_UNITS {
            return Self::MAX_UNITS;
        }
        let converter = Converter::to(unit);
        let kin = self.0.iter().find(|(own, _)| converter.from(own).is_some());
        let dimension = kin.map_or(self.0.len(), |(_, dimension)| *dimension);
        self.0.push((unit, dimension));
        dimension
    }
}

/// A number for each key, the same for equal ones, and how many different ones there are.
pub(super) fn number_keys<Key: Hash + Eq>(keys: impl Iterator<Item = Key>) -> (Vec<usize>, usize) {
    let mut seen = HashMap::new();
    let numbers = keys.map(|key| {
        let next = seen.len();
        *seen.entry(key).or_insert(next)
    });
    (numbers.collect(), seen.len())
}
