//! The record of a day, a week or a month. A [`Draft`] takes the events of a Report's inputs, and gives a [`Report`], which
//! is written as a page or as a workbook. docs/guides/reports.md says what each figure means.
//!
//! This crate reads no clock and no log. What doesn't fit in memory goes to unnamed files in a folder that the caller
//! chooses, so it holds the readings of only one node at a time.

mod adjustments;
mod coverage;
mod definition;
mod draft;
mod excursions;
mod expected;
mod page;
mod period;
mod record;
mod report;
mod series;
mod settle;
mod spool;
mod trace;
mod words;
mod workbook;

pub use definition::{Content, Definition, Input, Limits};
pub use draft::Draft;
pub use excursions::{Excursion, Peak};
pub use period::Period;
pub use report::{Report, Summary};
pub use series::{Day, Extreme, Figures, Key, Series};
pub use swale_crds::calendar::Every;

/// Why a report can't be made.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a report's date must lie in the years 1970 to 9000")]
    Date,
    #[error("can't use a temporary file in {folder} ({cause}); that folder must be writable, and have room")]
    Scratch { folder: std::path::PathBuf, cause: std::io::Error },
    #[error("can't write the workbook: {0}")]
    Workbook(String),
}
