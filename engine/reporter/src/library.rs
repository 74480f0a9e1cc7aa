//! Reports for whoever asks: the stored one if there is one, and otherwise one that is made from what the log holds.

use jiff::civil::Date;
use swale_crds::Stage;
use swale_events::Timestamp;
use swale_log::Scanner;
use swale_report::Period;
use swale_service::Stop;

use crate::index::{self, Entry};
use crate::maker::{Made, Maker, workbook};
use crate::watch::Marks;
use crate::{Environment, Error};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Html,
    Xlsx,
}

impl Format {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Html => "text/html; charset=utf-8",
            Self::Xlsx => "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
        }
    }

    pub(crate) fn file_name(self, report: &str, first_day: Date) -> String {
        format!("{report}-{first_day}.{}", if self == Self::Html { "html" } else { "xlsx" })
    }
}

pub struct Document {
    pub file_name: String,
    pub bytes: Vec<u8>,
}

/// Every method blocks.
#[derive(Clone)]
pub struct Library(pub Environment);

impl Library {
    /// A Report's stored reports, the latest first.
    pub fn list(&self, prefix: &str, name: &str) -> Result<Vec<Entry>, Error> {
        let index = index::read(&*self.0.log.scanner()?, prefix, name)?;
        Ok(index.entries.into_values().rev().collect())
    }

    /// The file as it was stored, for the period that holds `date`. It needs no Report, so it outlasts one that is deleted.
    pub fn stored(
        &self,
        prefix: &str,
        name: &str,
        date: Date,
        format: Format,
    ) -> Result<Option<Document>, Error> {
        let scanner = self.0.log.scanner()?;
        let index = index::read(&*scanner, prefix, name)?;
        let Some(entry) = holding(index.entries.into_values(), date) else { return Ok(None) };
        let file = match format {
            Format::Html => Some(&entry.page),
            Format::Xlsx => entry.workbook.as_ref(),
        };
        let bytes = file.map(|file| file.fetch(&*scanner, prefix)).transpose()?.flatten();
        Ok(bytes.map(|bytes| Document { file_name: format.file_name(name, entry.first_day), bytes }))
    }

    /// The stored workbook without its readings.
    pub fn figures(&self, prefix: &str, name: &str, date: Date) -> Result<Option<Document>, Error> {
        let scanner = self.0.log.scanner()?;
        let entry = holding(index::read(&*scanner, prefix, name)?.entries.into_values(), date);
        entry.map_or(Ok(None), |entry| figures(&entry, &*scanner, prefix, name))
    }

    /// For a file that is not [`stored`](Self::stored). That may take long, and `stop` ends it.
    pub fn make(
        &self,
        stage: &Stage,
        date: Date,
        format: Format,
        now: Timestamp,
        stop: Stop,
    ) -> Result<Document, Error> {
        let maker = Maker::new(&self.0, stage, stop)?;
        let (prefix, name) = (stage.topic_prefix(), stage.id.name.as_str());
        let period = Period::holding(maker.definition.every, &maker.definition.zone, date)?;
        if now < period.window.start {
            return Err(Error::NoSuchReport(format!("the period {period} has not begun")));
        }
        maker.in_background(|scanner| {
            let index = index::read(scanner, prefix, name)?;
            let marks = index.progress.map_or_else(Marks::default, |progress| progress.marks);
            let entry = holding(index.entries.into_values(), date);
            // The figures of the whole period are a better record than what is left of its readings.
            if let Some(entry) = entry.as_ref().filter(|_| format == Format::Xlsx)
                && (entry.microservice_id != *stage.microservice_id
                    || entry.kept_from < maker.kept_from(scanner, &period, &marks, now)?)
                && let Some(document) = figures(entry, scanner, prefix, name)?
            {
                return Ok(document);
            }
            let Made { mut report, kept_from } = maker.make(scanner, &period, &marks, now)?;
            if kept_from >= Some(period.window.end) && report.summary().values == 0 {
                return Err(Error::NoSuchReport(format!(
                    "no report of {period} is stored, and the readings of that time have been deleted"
                )));
            }
            match entry {
                Some(entry) if entry.digest == report.digest() => report.revision = entry.revision,
                Some(_) => {
                    report.remarks.push("It differs from the report that was stored for this period.".into())
                }
                None => {}
            }
            let bytes = match format {
                Format::Html => report.html().into_bytes(),
                Format::Xlsx => workbook(&report, true)?,
            };
            Ok(Document { file_name: format.file_name(name, period.first_day), bytes })
        })
    }
}

/// After an edit of `every`, two reports may hold a date. The shorter is taken, since the longer has other dates too.
fn holding(entries: impl Iterator<Item = Entry>, date: Date) -> Option<Entry> {
    let holding = entries.filter(|entry| (entry.first_day..=entry.last_day).contains(&date));
    holding.min_by_key(|entry| entry.window.end - entry.window.start)
}

fn figures(
    entry: &Entry,
    scanner: &dyn Scanner,
    prefix: &str,
    name: &str,
) -> Result<Option<Document>, Error> {
    let file_name = Format::Xlsx.file_name(name, entry.first_day);
    Ok(entry.figures.fetch(scanner, prefix)?.map(|bytes| Document { file_name, bytes }))
}
