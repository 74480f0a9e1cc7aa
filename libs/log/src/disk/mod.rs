//! A log in a folder on the local disk: one SQLite database, with one partition and one writer.
//!
//! A commit is one synced transaction, and comes in two sizes:
//!
//! - Most only add a row to the `journal`: what was published, and how far time has moved. That is about one page,
//!   which spares an SD card. What the stages wrote stays in memory, as each topic's *tail*. After a crash the stages
//!   compute the same tails again from the journal, so an offset always means the same record.
//! - A *checkpoint* moves the tails into compressed `blocks`, adds their values to the `series`, stores the stages'
//!   `state`, empties the journal, applies `retention` and makes `room`. Both spare what is `in_force`.
//!
//! `schema.sql` has the tables. Every blob in them has a checksum.

mod batch;
mod blocks;
mod database;
mod error;
mod in_force;
mod journal;
mod log;
mod reader;
mod retention;
mod room;
mod scan;
mod series;
mod space;
mod store;
mod writer;

pub use batch::Batch;
pub use database::backup;
pub use error::DiskError;
pub use journal::JournalEntry;
pub use log::DiskLog;
pub use reader::Reader;
pub use retention::Retention;
pub use store::{Content, Store};
pub use writer::{StateChanges, Writer};
