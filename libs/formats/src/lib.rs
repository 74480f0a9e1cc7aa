//! Payloads and files, read as telemetry. What can't be read for sure is a [`Refusal`], never a guess.

mod csv;
mod entry;
mod json;
mod text;

pub use csv::read_csv;
pub use entry::{Entry, Refusal};
pub use json::{is_json, read_json};
pub use text::read_text;
