//! A report as an `.xlsx` workbook: its figures, unrounded, and the values behind them.

mod sheets;

use std::collections::BTreeMap;
use std::io::{Seek, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use rust_xlsxwriter::XlsxError;

use self::sheets::{Cell, Column, Sheets};
use crate::words::{counted, repeated_hour, sensor};
use crate::{Error, Extreme, Figures, Report, Series};

/// A spreadsheet program can hardly open more, and until it is packed each takes 150 bytes on the disk.
const MAX_VALUES: u64 = 5_000_000;

const SERIES: [(&str, Column); 4] =
    [("Input", Column::Text), ("Node", Column::Text), ("Label", Column::Text), ("Unit", Column::Text)];
const FIGURES: [(&str, Column); 7] = [
    ("Min", Column::Number),
    ("Time of min", Column::Time),
    ("Mean", Column::Number),
    ("Max", Column::Number),
    ("Time of max", Column::Time),
    ("Covered", Column::Percent),
    ("Values", Column::Number),
];

impl From<XlsxError> for Error {
    fn from(error: XlsxError) -> Self {
        Self::Workbook(error.to_string())
    }
}

impl Report {
    /// Without readings, or with too many, it has only the figures, and says so.
    pub fn write_xlsx(&self, out: impl Write + Seek + Send, with_readings: bool) -> Result<(), Error> {
        let with_readings = with_readings && !self.has_too_many_readings();
        let folder = &self.record.spool.folder;
        let write = || {
            let mut sheets = Sheets::new(&self.record.period.zone, folder);
            self.write_about(&mut sheets, with_readings)?;
            self.write_figures(&mut sheets)?;
            self.write_gaps(&mut sheets)?;
            self.write_excursions(&mut sheets)?;
            self.write_adjustments(&mut sheets)?;
            if with_readings {
                self.write_values(&mut sheets)?;
            }
            Ok(sheets.workbook.save_to_writer(out)?)
        };
        // rust_xlsxwriter panics if it can't write to a sheet's temporary file.
        catch_unwind(AssertUnwindSafe(write))
            .unwrap_or_else(|_| Err(Error::Workbook(format!("see that {} has room", folder.display()))))
    }

    /// Whether its workbook leaves them out.
    pub fn has_too_many_readings(&self) -> bool {
        self.summary().values > MAX_VALUES
    }

    fn write_about(&self, sheets: &mut Sheets, with_readings: bool) -> Result<(), Error> {
        let mut lines = self.warnings();
        if !with_readings {
            let values = counted(self.summary().values as usize, "value");
            lines.push(format!(
                "This workbook has the figures, and leaves out the {values} behind them. A report of fewer nodes or days has them."
            ));
        }
        lines.extend([
            self.summary().to_string(),
            format!("Times are in {}.", self.record.period.zone.iana_name().unwrap_or("UTC")),
            format!("Made by Swale on {}. Digest {}.", self.when(self.record.now), &self.digest()[..12]),
        ]);
        sheets.begin("Report", &[(&self.title(), Column::Sentence)], lines.len())?;
        Ok(lines.iter().try_for_each(|line| sheets.row(&[Cell::Text(line)]))?)
    }

    /// Writes the cells of [`SERIES`], and then the `rest`.
    fn series_row(&self, sheets: &mut Sheets, series: &Series, rest: &[Cell<'_>]) -> Result<(), XlsxError> {
        let (path, label) = (series.key.path(), self.label(&series.key).unwrap_or_default());
        let names = [self.title_of(series.input), &path, &label, series.unit.as_deref().unwrap_or_default()];
        sheets.row(&[&names.map(Cell::Text), rest].concat())
    }

    fn write_figures(&self, sheets: &mut Sheets) -> Result<(), Error> {
        let columns = [&SERIES[..], &FIGURES, &[("Gaps", Column::Number)]].concat();
        sheets.begin("Nodes", &columns, self.series.len())?;
        for series in &self.series {
            let gaps = Cell::Number(series.gap_count as f64);
            self.series_row(sheets, series, &[&figure_cells(&series.whole)[..], &[gaps]].concat())?;
        }
        let columns = [&SERIES[..], &[("Day", Column::Date)], &FIGURES].concat();
        sheets.begin("Days", &columns, self.series.iter().map(|series| series.days.len()).sum())?;
        for series in &self.series {
            for day in &series.days {
                self.series_row(
                    sheets,
                    series,
                    &[&[Cell::date(day.date)][..], &figure_cells(&day.figures)].concat(),
                )?;
            }
        }
        Ok(())
    }

    fn write_gaps(&self, sheets: &mut Sheets) -> Result<(), Error> {
        let own = [("Start", Column::Time), ("End", Column::Time), ("Length", Column::Length)];
        sheets.begin("Gaps", &[&SERIES[..], &own].concat(), self.summary().gaps)?;
        for series in self.each_list().filter(|series| series.gap_count > 0) {
            let values = self.record.settled(series.input, series.list)?;
            for gap in self.record.coverage(&series.key, &values).gaps_since(self.record.kept_from) {
                let cells = [Cell::Time(gap.start), Cell::Time(gap.end), Cell::Millis(gap.end - gap.start)];
                self.series_row(sheets, series, &cells)?;
            }
        }
        Ok(())
    }

    fn write_excursions(&self, sheets: &mut Sheets) -> Result<(), Error> {
        // An empty sheet would say that there were none.
        if !self.summary().has_rules {
            return Ok(());
        }
        let columns = [
            ("Rule", Column::Text),
            ("Node", Column::Text),
            ("Label", Column::Text),
            ("Severity", Column::Text),
            ("Start", Column::Time),
            ("End", Column::Time),
            ("Length", Column::Length),
            ("Peak", Column::Number),
            ("Unit", Column::Text),
            ("Acknowledged by", Column::Text),
            ("Acknowledged at", Column::Time),
            ("Remarks", Column::Sentence),
        ];
        sheets.begin("Excursions", &columns, self.excursions.len())?;
        for one in &self.excursions {
            let remarks = [
                one.end
                    .is_none()
                    .then(|| "It has not ended, and the length is that up to the report's end.".into()),
                one.peak.remark().map(|remark| format!("The peak is that {remark}.")),
                one.is_past.then(|| "Late readings showed it afterwards.".into()),
            ];
            sheets.row(&[
                Cell::Text(self.title_of(one.input)),
                Cell::Text(&one.key.path()),
                Cell::Text(&self.label(&one.key).unwrap_or_default()),
                Cell::Text(&one.severity),
                Cell::Time(one.start),
                one.end.map_or(Cell::Empty, Cell::Time),
                Cell::Millis(self.length_of(one)),
                one.peak.value().map_or(Cell::Empty, Cell::Number),
                Cell::Text(one.unit.as_deref().unwrap_or_default()),
                one.acknowledged.as_ref().map_or(Cell::Empty, |(by, _)| Cell::Text(by)),
                one.acknowledged.as_ref().map_or(Cell::Empty, |(_, time)| Cell::Time(*time)),
                Cell::Text(&Vec::from_iter(remarks.into_iter().flatten()).join(" ")),
            ])?;
        }
        Ok(())
    }

    fn write_adjustments(&self, sheets: &mut Sheets) -> Result<(), Error> {
        let shared = [
            ("Node", Column::Text),
            ("Quantity", Column::Text),
            ("From", Column::Time),
            ("Until", Column::Time),
        ];
        let own = [("Scale", Column::Number), ("Offset", Column::Number), ("Read as", Column::Text)];
        sheets.begin("Calibrations", &[&shared[..], &own].concat(), self.calibrations().len())?;
        for one in self.calibrations() {
            sheets.row(&[
                Cell::Text(&sensor(&one.node_group_id, &one.node_id).path()),
                Cell::Text(&one.quantity),
                one.from.map_or(Cell::Empty, Cell::Time),
                one.until.map_or(Cell::Empty, Cell::Time),
                one.scale.map_or(Cell::Empty, Cell::Number),
                one.offset.map_or(Cell::Empty, Cell::Number),
                Cell::Text(one.unit.as_deref().unwrap_or_default()),
            ])?;
        }
        sheets.begin("Exclusions", &shared, self.exclusions().len())?;
        for one in self.exclusions() {
            sheets.row(&[
                Cell::Text(&sensor(&one.node_group_id, &one.node_id).path()),
                Cell::Text(one.quantity.as_deref().unwrap_or("all")),
                one.from.map_or(Cell::Empty, Cell::Time),
                one.until.map_or(Cell::Empty, Cell::Time),
            ])?;
        }
        Ok(())
    }

    /// A table for each input and unit. These rows take most of the time, so they have as few cells as can be.
    fn write_values(&self, sheets: &mut Sheets) -> Result<(), Error> {
        let mut tables: BTreeMap<_, Vec<&Series>> = BTreeMap::new();
        for series in self.series.iter().filter(|series| series.whole.count > 0) {
            tables.entry((series.input, &series.unit)).or_default().push(series);
        }
        let zone = &self.record.period.zone;
        for ((input, unit), all) in tables {
            let title = self.title_of(input);
            let heading = unit.as_ref().map_or(title.into(), |unit| format!("{title} ({unit})"));
            let columns = [
                ("Node", Column::Text),
                ("Time", Column::Time),
                (&heading, Column::Number),
                ("Repeated hour", Column::Text),
            ];
            let name = title.rsplit('/').next().unwrap_or(title);
            sheets.begin(name, &columns, all.iter().map(|series| series.whole.count).sum())?;
            for series in all {
                let path = series.key.path();
                let values = self.record.settled(input, series.list)?;
                for value in values.iter().filter(|value| value.unit == series.unit_number) {
                    let offset = value.time.civil().and_then(|time| repeated_hour(time, zone));
                    let offset = offset.map(|offset| format!("UTC{offset}")).unwrap_or_default();
                    let cells = [
                        Cell::Text(&path),
                        Cell::Time(value.time),
                        Cell::Number(value.number),
                        Cell::Text(&offset),
                    ];
                    sheets.row(&cells)?;
                }
            }
        }
        Ok(())
    }
}

/// The cells of [`FIGURES`].
fn figure_cells(figures: &Figures) -> [Cell<'static>; FIGURES.len()] {
    let value = |extreme: Option<Extreme>| extreme.map_or(Cell::Empty, |extreme| Cell::Number(extreme.value));
    let time = |extreme: Option<Extreme>| extreme.map_or(Cell::Empty, |extreme| Cell::Time(extreme.time));
    [
        value(figures.min),
        time(figures.min),
        figures.mean.map_or(Cell::Empty, Cell::Number),
        value(figures.max),
        time(figures.max),
        figures.covered.map_or(Cell::Empty, Cell::Number),
        Cell::Number(figures.count as f64),
    ]
}
