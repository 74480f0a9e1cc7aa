//! A log in a folder on the local disk: one SQLite database, with one partition and one process that writes it.
//!
//! What is published or committed goes into the `contents` in memory, where readers see it at once. The `writer` has a
//! thread of its own, so no stage waits for the disk. Each of its writes is one synced transaction, of one of three sizes:
//!
//! - Most add only what was published to the `journal`. That is about one page, which spares an SD card.
//! - Now and then the journal also gets all commits so far. A crash takes the later ones whole, and stages do that work again.
//! - A *checkpoint* moves each topic's *tail* into compressed `blocks`, adds its values to the `series`, stores the
//!   `state`, empties the journal, applies `retention` and makes `room`. Both spare what is `in_force`.
//!
//! `schema.sql` has the tables. Every blob in them has a checksum.

mod back_pressure;
mod batch;
mod blocks;
mod contents;
mod database;
mod error;
mod in_force;
mod journal;
mod log;
mod lookback;
mod reader;
mod retention;
mod room;
mod scan;
mod series;
mod settled;
mod space;
mod store;
mod transactions;
mod writer;

pub use batch::Batch;
pub use contents::{Content, Contents};
pub use database::backup;
pub use error::DiskError;
pub use journal::JournalEntry;
pub use log::DiskLog;
pub use reader::Reader;
pub use retention::Retention;
pub use space::disk_space;
pub use store::Store;
