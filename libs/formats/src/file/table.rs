//! From a table's rows to events.

use std::ops::Range;
use std::sync::Arc;

use swale_events::{Name, Quality, Reading, State, Telemetry};
use swale_units::split_label;

use super::columns::Columns;
use super::header::ValueColumn;
use super::layout::Layout;
use super::lines::Text;
use super::parallel::decode_chunks;
use super::rows::{Row, rows};
use super::sensors::Sensors;
use super::survey::{InFile, Survey};
use super::times::{Repeats, Times};
use super::{Entries, FileOptions};
use crate::number::{Decimal, Number, is_missing_mark, is_word};
use crate::{Entry, Refusal};

pub(super) struct Table {
    options: FileOptions,
    pub(super) layout: Layout,
    pub(super) columns: Columns,
    pub(super) times: Times,
    /// With its header.
    pub(super) lines: Range<usize>,
    /// The line of a last row that stops in the middle.
    pub(super) cut_off: Option<usize>,
    /// How many cells a row has.
    width: usize,
    /// For each of the columns of values; none if it holds no number.
    decimals: Vec<Option<Decimal>>,
}

impl Table {
    /// It can be read once it is [settled](Self::settled).
    pub(super) fn new(
        layout: Layout,
        times: Times,
        first_line: usize,
        options: &FileOptions,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Refusal> {
        let columns = Columns::find(&layout, &times, options, warnings)?;
        let is_padded =
            options.columns.is_some() || layout.sample.iter().all(|row| row.cells.len() == layout.width());
        Ok(Self {
            options: options.clone(),
            width: columns.names.len().max(if is_padded { layout.width() } else { 0 }),
            times,
            layout,
            columns,
            lines: first_line..usize::MAX,
            cut_off: None,
            decimals: Vec::new(),
        })
    }

    /// Its times must be settled first.
    pub(super) fn settled(mut self, survey: &Survey, in_file: &InFile) -> Result<Self, Refusal> {
        let sensors = Sensors::find(&self, survey, in_file)?;
        self.columns.values.retain(|column| !sensors.columns.contains(&column.at));
        self.columns.sensors = sensors;
        // In an export of Swale's own, an empty unit says that the device stated none.
        if !self.times.has_received_at() {
            self.columns.values.iter_mut().for_each(|column| survey.settle_units(column));
        }
        self.decimals = survey.decimals(&self.columns.values, self.layout.delimiter, &self.options)?;
        Ok(self)
    }

    /// The rows below the header.
    pub(super) fn rows(
        &self,
        text: &Text,
    ) -> Result<impl Iterator<Item = Result<Row, Refusal>> + use<>, Refusal> {
        let (first, end) =
            (self.layout.sample.first().map_or(usize::MAX, |first| first.line), self.lines.end);
        let all = rows(text.starting_at(self.lines.start).open()?, self.layout.delimiter, self.lines.start);
        let below = all.skip_while(move |row| row.as_ref().is_ok_and(|row| row.line < first));
        Ok(below.take_while(move |row| !row.as_ref().is_ok_and(|row| row.line >= end)))
    }

    /// Not a comment, and none of the first rows, which files that were joined repeat.
    pub(super) fn is_data(&self, row: &Row) -> bool {
        let is_remark = row.cell(0).starts_with("# ") && row.filled().count() < self.columns.names.len();
        !is_remark && self.layout.preamble.iter().all(|first| first.cells != row.cells)
    }

    pub(super) fn is_short(&self, row: &Row) -> bool {
        let is_missing =
            |column: &ValueColumn| self.layout.mostly(column.at, |cell| Number::of(cell).is_some());
        self.layout.delimiter != b' '
            && self
                .columns
                .values
                .iter()
                .rev()
                .take_while(|column| column.at >= row.cells.len())
                .any(is_missing)
    }

    pub(super) fn entries(self: Arc<Self>, text: &Text) -> Result<Entries, Refusal> {
        let (table, mut repeats) = (self.clone(), Repeats::default());
        let decode = move |rows: &[_]| {
            let mut repeats = Repeats::default();
            Some(table.decode(rows, &mut repeats)).filter(|_| repeats.is_empty())
        };
        let chunks = decode_chunks(
            self.rows(text)?,
            |row| size_of::<Entry>() + row.cells.len() * size_of::<Reading>(),
            decode,
        );
        // Rows in an hour that the clocks repeat depend on those before them, so they are decoded again, in order.
        Ok(Box::new(
            chunks
                .flat_map(move |(rows, entries)| entries.unwrap_or_else(|| self.decode(&rows, &mut repeats))),
        ))
    }

    fn decode(&self, rows: &[Result<Row, Refusal>], repeats: &mut Repeats) -> Vec<Result<Entry, Refusal>> {
        let mut entries = Vec::with_capacity(rows.len());
        for row in rows {
            match row {
                Ok(row) if self.is_data(row) && !self.times.has_ended(row) => {
                    let mut take = |event| entries.push(Ok(Entry { line: row.line, event }));
                    match self.bare_event(row, repeats) {
                        Ok(event) if self.columns.parts == [None] => self.fill(event, row, None, &mut take),
                        Ok(event) => self
                            .columns
                            .parts
                            .iter()
                            .for_each(|part| self.fill(event.clone(), row, part.as_ref(), &mut take)),
                        Err(refusal) => take(Err(refusal)),
                    }
                }
                Ok(_) => {}
                Err(refusal) => entries.push(Err(refusal.clone())),
            }
        }
        entries
    }

    /// The row's event, as yet without readings.
    fn bare_event(&self, row: &Row, repeats: &mut Repeats) -> Result<Telemetry, Refusal> {
        self.check_shape(row)?;
        let columns = &self.columns;
        let needed = |at: usize| {
            row.filled_cell(Some(at))
                .ok_or_else(|| Refusal::of(&columns.names[at], "is empty; fill it in on every row"))
        };
        let (node, name) = (columns.node.map(needed).transpose()?, columns.name.map(needed).transpose()?);
        let group = row.filled_cell(columns.group);
        let mut event = Telemetry::new(node.unwrap_or(&self.options.node), Vec::with_capacity(1));
        if !columns.sensors.is_empty() {
            event.node_id = columns.sensors.node(&event.node_id, row);
        }
        event.node_group_id = group.map(Name::from).or_else(|| self.options.group.clone());
        event.timestamp = Some(self.times.of(row, [Some(&event.node_id), group, name], repeats)?);
        event.received_at = self.times.received_at(row)?;
        Ok(event)
    }

    /// Hands `take` a refusal for each bad cell of one `part`, and then the event with its readings.
    fn fill(
        &self,
        mut event: Telemetry,
        row: &Row,
        part: Option<&Name>,
        take: &mut impl FnMut(Result<Telemetry, Refusal>),
    ) {
        let (columns, mut has_bad_cell) = (&self.columns, false);
        let own_name = row.filled_cell(columns.name);
        let quality = row
            .filled_cell(columns.quality)
            .map_or(Quality::Good, |word| word.parse().unwrap_or(Quality::Unknown));
        for (column, decimal) in
            columns.values.iter().zip(&self.decimals).filter(|(column, _)| column.part.as_ref() == part)
        {
            let (cell, name) = (row.cell(column.at), own_name.unwrap_or(&column.name));
            let (number, own_unit) = Number::with_unit(cell);
            let label = column.label.clone().filter(|_| own_name.is_none());
            if let Some(value) = number.value(decimal.unwrap_or(Decimal::Point)) {
                let in_title = own_name.and_then(|name| columns.title_units.of_name(name));
                let unit = own_unit
                    .or_else(|| column.unit_column.and_then(|units| units.unit(row.cell(units.at), name)))
                    .or_else(|| Some(split_label(own_name?)?.1))
                    .or(column.unit.as_deref())
                    .or(in_title.as_deref())
                    .or_else(|| column.usual_units.get(own_name.unwrap_or_default()).map(Name::as_str));
                event.measurements.push(Reading { quality, label, ..Reading::new(name, value, unit) });
            } else if number == Number::Text
                && !is_missing_mark(cell, own_name.is_none() && decimal.is_some())
            {
                if decimal.is_none() || own_name.is_some() && is_word(cell) || State::binary(cell).is_some() {
                    let state = State::new(name, cell)
                        .filter(|_| event.states.len() < swale_events::limits::MEASUREMENTS);
                    event.states.extend(state.map(|state| State { quality, label, ..state }));
                } else {
                    has_bad_cell = true;
                    let advice = "write one such as 21.5, or leave the cell empty";
                    take(Err(Refusal::of(&column.name, format!("`{cell}` is not a number; {advice}"))));
                }
            }
        }
        if let Some(part) = part {
            event.node_id = format!("{}:{part}", event.node_id).into();
        }
        if event.has_readings() || !has_bad_cell {
            take(event.validate().map(|()| event).map_err(Refusal::from));
        }
    }

    /// A cell too many or too few moves the others into the wrong columns.
    fn check_shape(&self, row: &Row) -> Result<(), Refusal> {
        let delimiter = char::from(self.layout.delimiter);
        if Some(row.line) == self.cut_off {
            return Err(Refusal::new(
                "the file stops in the middle of this row; end the line if the row is whole",
            ));
        }
        let with_numbers =
            self.columns.values.iter().zip(&self.decimals).filter(|(_, decimal)| decimal.is_some());
        let is_short =
            with_numbers.map(|(column, _)| column.at).next_back().is_some_and(|last| row.cells.len() <= last);
        if row.is_unclosed && row.cells.len() < self.width {
            return Err(Refusal::new("a stray quote makes one cell of the rest of the row; remove it"));
        }
        let named = self.columns.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let is_overfull =
            self.options.columns.is_none() && row.cells.iter().skip(named).any(|cell| !cell.is_empty());
        // Between commas, even an empty cell too many may be what a decimal comma has pushed out.
        let is_long = row.cells.len() > self.width && (delimiter == ',' || !row.cell(self.width).is_empty());
        // Between spaces, nothing shows which cell a short row lacks.
        // Between spaces, words after a row of numbers are a remark, such as `Provisional`, and have moved nothing.
        let ends_in_a_remark = || {
            let mut values = self.columns.values.iter().map(|column| Number::of(row.cell(column.at)));
            let is_remark = |cell: &Name| is_word(cell) && !swale_units::is_known(cell);
            delimiter == ' '
                && values.all(|value| value != Number::Text)
                && row.cells.iter().skip(named).all(is_remark)
        };
        if is_short && delimiter == ' ' || (is_overfull || is_long) && !ends_in_a_remark() {
            let advice = "give each column one cell, and put a number that has a comma in quotes";
            return Err(Refusal::new(format!(
                "the row has {} cells, for {named} columns; {advice}",
                row.cells.len()
            )));
        }
        Ok(())
    }
}
