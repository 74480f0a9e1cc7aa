//! Payloads and files, read as telemetry. What can't be read for sure is a [`Refusal`], never a guess.

mod entry;
mod file;
mod number;
mod payload;
mod sensors;
mod text;
mod time;

pub use entry::{Entry, Refusal};
pub use file::{Entries, FileOptions, FileReader, Source};
pub use number::Decimal;
pub use payload::{DecodeError, Decoder, Format, MAX_EVENTS, MAX_OPTION_BYTES, Pick, last_seen};
pub use sensors::{Conclusion, Sensors, Separation};
pub use text::{Encoding, read_text};
pub use time::Zone;
