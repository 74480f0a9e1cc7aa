//! From a table's rows to events.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use jiff::tz::AmbiguousOffset;
use swale_events::{Name, Quality, Reading, Telemetry, Timestamp};
use swale_units::split_label;

use super::columns::{Columns, ValueColumn};
use super::layout::{Layout, names_a_time};
use super::lines::Text;
use super::parallel::decode_chunks;
use super::rows::{Row, rows};
use super::survey::Survey;
use super::{Entries, FileOptions};
use crate::number::{Decimal, Number};
use crate::time::{DateOrder, Stamp, Zone};
use crate::{Entry, Refusal};

pub(super) struct Table {
    options: FileOptions,
    layout: Layout,
    columns: Columns,
    /// How many cells a row has.
    width: usize,
    zone: Zone,
    order: DateOrder,
    is_newest_first: bool,
    /// For each of the columns of values; none if it holds no number.
    decimals: Vec<Option<Decimal>>,
    pub(super) text_columns: Vec<String>,
}

/// For each node, group and name: its last time in an hour that the clocks repeat.
type Repeats = HashMap<[Name; 3], Timestamp>;

impl Table {
    pub(super) fn new(text: &Text, head: &str, options: &FileOptions) -> Result<Self, Refusal> {
        let layout = Layout::find(head, options);
        let columns = Columns::find(&layout, options)?;
        let places = [Some(columns.time), columns.clock].into_iter().flatten();
        let labels: Vec<_> = places.flat_map(|at| [layout.header.cell(at), layout.units.cell(at)]).collect();
        let zone = match (Zone::in_header(&labels.join(" ")), &options.timezone) {
            (Ok(Some(zone)), _) => zone,
            (_, Some(zone)) => zone.clone(),
            (Ok(None), None) => Zone::UTC.clone(),
            (Err(initials), None) => {
                let advice = "give --timezone, such as America/Chicago or -06:00";
                return Err(Refusal::new(format!(
                    "the header says `{initials}`, which is no one zone; {advice}"
                )));
            }
        };
        let is_padded =
            options.columns.is_some() || layout.sample.iter().all(|row| row.cells.len() == layout.width());
        let mut table = Self {
            options: options.clone(),
            width: columns.names.len().max(if is_padded { layout.width() } else { 0 }),
            layout,
            columns,
            zone,
            order: DateOrder::Dmy,
            is_newest_first: false,
            decimals: Vec::new(),
            text_columns: Vec::new(),
        };
        table.survey(text)?;
        Ok(table)
    }

    fn survey(&mut self, text: &Text) -> Result<(), Refusal> {
        let (mut survey, mut has_gaps_only) =
            (Survey::new(&self.columns), vec![true; self.columns.values.len()]);
        let time_header = self.layout.header.cell(self.columns.time);
        for row in rows(text.open()?, self.layout.delimiter) {
            let row = row?;
            if !self.is_data(&row) {
                continue;
            }
            let is_header = row.filled().any(|cell| cell == time_header && names_a_time(cell))
                && row.filled().all(|cell| Number::of(cell) == Number::Text);
            if is_header {
                return Err(Refusal::new(format!(
                    "line {} is another header; split the file there",
                    row.line
                )));
            }
            survey.take(&row, &self.time_text(&row), &self.columns);
            for (column, only) in self.columns.values.iter().zip(&mut has_gaps_only) {
                *only = *only && Number::of(row.cell(column.at)) == Number::NoReading;
            }
        }
        self.order = survey.date_order(&self.options)?;
        self.is_newest_first = survey.is_newest_first(|time| self.stamp(time));
        self.decimals = survey.decimals(self.layout.delimiter, &self.options)?;
        let columns = self.columns.values.iter().zip(&self.decimals).zip(has_gaps_only);
        let words = columns.filter(|((_, decimal), is_empty)| decimal.is_none() && !is_empty);
        self.text_columns = words.map(|((column, _), _)| column.name.to_string()).collect();
        if self.text_columns.len() == self.decimals.len() {
            let names = self.columns.names.join(", ");
            return Err(Refusal::new(format!(
                "none of the columns {names} holds readings, which are numbers"
            )));
        }
        Ok(())
    }

    /// Files that were joined repeat their first rows.
    fn is_data(&self, row: &Row) -> bool {
        let Layout { header, units, sample, .. } = &self.layout;
        let is_remark = row.cell(0).starts_with("# ") && row.filled().count() < self.columns.names.len();
        row.line >= sample.first().map_or(usize::MAX, |first| first.line)
            && row.cells != header.cells
            && row.cells != units.cells
            && !is_remark
    }

    pub(super) fn entries(self: Arc<Self>, text: &Text) -> Result<Entries, Refusal> {
        let (table, mut repeats) = (self.clone(), Repeats::new());
        let decode = move |rows: &[_]| {
            let mut repeats = Repeats::new();
            Some(table.decode(rows, &mut repeats)).filter(|_| repeats.is_empty())
        };
        let chunks = decode_chunks(
            rows(text.open()?, self.layout.delimiter),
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
        let (mut entries, mut bad_cells) = (Vec::with_capacity(rows.len()), Vec::new());
        for row in rows {
            match row {
                Ok(row) if self.is_data(row) => {
                    let event = self.event(row, repeats, &mut bad_cells);
                    let is_spoilt = !bad_cells.is_empty()
                        && event.as_ref().is_ok_and(|event| event.measurements.is_empty());
                    entries.extend(
                        bad_cells.drain(..).map(|refusal| Ok(Entry { line: row.line, event: Err(refusal) })),
                    );
                    if !is_spoilt {
                        entries.push(Ok(Entry { line: row.line, event }));
                    }
                }
                Ok(_) => {}
                Err(refusal) => entries.push(Err(refusal.clone())),
            }
        }
        entries
    }

    fn event(
        &self,
        row: &Row,
        repeats: &mut Repeats,
        bad_cells: &mut Vec<Refusal>,
    ) -> Result<Telemetry, Refusal> {
        self.check_shape(row)?;
        let columns = &self.columns;
        let cell = |at: Option<usize>| at.map(|at| row.cell(at)).filter(|cell| !cell.is_empty());
        let needed = |at: usize| {
            cell(Some(at)).ok_or_else(|| Refusal::of(&columns.names[at], "is empty; fill it in on every row"))
        };
        let (node, name) = (columns.node.map(needed).transpose()?, columns.name.map(needed).transpose()?);
        let mut event = Telemetry::new(node.unwrap_or(&self.options.node), Vec::new());
        event.node_group_id = cell(columns.group).map(Name::from).or_else(|| self.options.group.clone());
        let key = [node, cell(columns.group), name];
        event.timestamp = Some(self.time(columns.time, &self.time_text(row), key, repeats)?);
        event.received_at = columns
            .received_at
            .map(|at| self.time(at, row.cell(at), key, &mut Repeats::new()))
            .transpose()?;
        let quality =
            cell(columns.quality).map_or(Quality::Good, |word| word.parse().unwrap_or(Quality::Unknown));
        for (ValueColumn { at, name: label, unit }, decimal) in columns.values.iter().zip(&self.decimals) {
            let Some(decimal) = *decimal else { continue };
            let (number, own_unit) = Number::with_unit(row.cell(*at));
            let is_the_value = name.is_some() || label.eq_ignore_ascii_case("value");
            let unit = own_unit.or(cell(columns.unit).filter(|_| is_the_value)).or(unit.as_deref());
            let unit = unit.or_else(|| Some(split_label(name?)?.1));
            match number.value(decimal) {
                Some(value) => event
                    .measurements
                    .push(Reading { quality, ..Reading::new(name.unwrap_or(label), value, unit) }),
                None if number == Number::Text => {
                    let advice = "write one such as 21.5, or leave the cell empty";
                    bad_cells
                        .push(Refusal::of(label, format!("`{}` is not a number; {advice}", row.cell(*at))));
                }
                None => {}
            }
        }
        event.validate()?;
        Ok(event)
    }

    /// A cell too many or too few moves the others into the wrong columns.
    fn check_shape(&self, row: &Row) -> Result<(), Refusal> {
        let delimiter = char::from(self.layout.delimiter);
        let swallows_a_row =
            |cell: &str| cell.lines().skip(1).any(|line| line.split(delimiter).count() >= self.width);
        if row.filled().any(|cell| cell.contains('\n') && swallows_a_row(cell)) {
            return Err(Refusal::new("a stray quote makes one cell of this and the next lines; remove it"));
        }
        let with_numbers =
            self.columns.values.iter().zip(&self.decimals).filter(|(_, decimal)| decimal.is_some());
        let least = with_numbers.map(|(column, _)| column.at + 1).max().unwrap_or(0);
        let named = self.columns.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let is_overfull =
            self.options.columns.is_none() && row.cells.iter().skip(named).any(|cell| !cell.is_empty());
        // Between commas, even an empty cell too many may be what a decimal comma has pushed out.
        let is_long = row.cells.len() > self.width && (delimiter == ',' || !row.cell(self.width).is_empty());
        if row.cells.len() < least || is_overfull || is_long {
            let advice = "give each column one cell, and put a number that has a comma in quotes";
            return Err(Refusal::new(format!(
                "the row has {} cells, for {named} columns; {advice}",
                row.cells.len()
            )));
        }
        Ok(())
    }

    fn time_text<'a>(&self, row: &'a Row) -> Cow<'a, str> {
        let date = row.cell(self.columns.time);
        self.columns.clock.map_or(date.into(), |clock| format!("{date} {}", row.cell(clock)).into())
    }

    fn stamp(&self, text: &str) -> Option<Stamp> {
        match &self.options.time_format {
            Some(format) => Stamp::read_as(text, format),
            // An empty time of day is not midnight.
            None if text.ends_with(' ') => None,
            None => Stamp::read(text, self.order).or_else(|| Stamp::read_serial(text)),
        }
    }

    fn time(
        &self,
        at: usize,
        text: &str,
        key: [Option<&str>; 3],
        repeats: &mut Repeats,
    ) -> Result<Timestamp, Refusal> {
        let refusal = |cause: &str| Refusal::of(&self.columns.names[at], format!("`{text}` {cause}"));
        let unreadable = || match &self.options.time_format {
            Some(format) => refusal(&format!("doesn't fit --time-format '{format}'")),
            None => refusal("is not a time; correct it, or give --time-format, such as '%d.%m.%Y %H:%M'"),
        };
        let local = match self.stamp(text).ok_or_else(unreadable)? {
            Stamp::Instant(instant) => return Ok(instant),
            Stamp::Local(local) => local,
        };
        let at = |offset: jiff::tz::Offset| {
            offset.to_timestamp(local).map(Timestamp::from).map_err(|_| unreadable())
        };
        match self.zone.0.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset } => at(offset),
            AmbiguousOffset::Gap { .. } => Err(refusal(
                "is in the hour that the clocks skip; if the logger ignores summer time, give --timezone as an offset",
            )),
            // The hour comes twice, and the second starts where a node's times stop moving on.
            AmbiguousOffset::Fold { before, after } => {
                let (first, second) = if self.is_newest_first { (after, before) } else { (before, after) };
                let (key, first) = (key.map(|part| Name::from(part.unwrap_or_default())), at(first)?);
                let is_passed =
                    |last: &Timestamp| if self.is_newest_first { first >= *last } else { first <= *last };
                let time = if repeats.get(&key).is_some_and(is_passed) { at(second)? } else { first };
                repeats.insert(key, time);
                Ok(time)
            }
        }
    }
}
