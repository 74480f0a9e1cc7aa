//! Makes each Report's reports when they fall due, keeps them in the log, and mails them.
//! docs/how-it-works/reports.md has the design.
//!
//! `reporters` gives each Report a thread, on which a `reporter` takes a step now and then. It `watch`es the inputs for
//! late readings, asks the `schedule` what is due, has a `maker` make that, stores the `files`, notes them in the
//! `index`, and sends the `mail`. The console reads the same index and files through the `library`.

mod files;
mod health;
mod index;
mod library;
mod mail;
mod maker;
mod reporter;
mod reporters;
mod schedule;
#[cfg(test)]
mod tests;
mod watch;

use std::path::PathBuf;
use std::sync::Arc;

pub use index::{Entry, Mailing};
pub use library::{Document, Format, Library};
pub use reporters::Reporters;
use swale_log::{LogError, TransactionalLog};

/// All that reports take from the world.
#[derive(Clone)]
pub struct Environment {
    pub log: Arc<dyn TransactionalLog>,
    /// A folder for the temporary files of large reports.
    pub scratch: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Read(#[from] LogError),
    /// Memory may now be ahead of the log.
    #[error(transparent)]
    Write(LogError),
    #[error(transparent)]
    Report(#[from] swale_report::Error),
    #[error("the stored reports have format {0}, which is newer than this program; run a newer one")]
    Newer(u32),
    #[error("the index of reports can't be read: {0}")]
    Damaged(#[from] serde_json::Error),
    #[error("{0}")]
    NoSuchReport(String),
    #[error("the work on the report has broken off")]
    BrokenOff,
}
