//! Makes late values and corrections end up in a stage's outputs. docs/guides/time.md has the rules.
//!
//! The live stage only `marks` a span of a key's event time as stale. Its `settler` then hands out a `job`, which may run on
//! another thread. The job works out each key's `scope`, reads the `values` back from the `archive`, and feeds them in order of
//! time to a `rerun` of the stage. What that gives is compared with the stage's own `results` or `alerts`. The live stage writes
//! the differences, and the next stage takes those for corrections. `kind` says what a kind must supply.
//! `loss` says what retention has made impossible to compute again. After an edit, a `sweep` withdraws the old results that no new one has replaced.
//!
//! An Ingestion and a SensorCheck use the same marks, and have jobs of their own that correct `readings`.

mod alerts;
mod archive;
mod job;
mod kind;
mod loss;
mod marks;
mod readings;
mod recall;
mod rerun;
mod results;
mod run;
mod scope;
mod settler;
mod sweep;
#[cfg(test)]
mod tests;
mod values;

pub(crate) use self::archive::Chunks;
pub use self::archive::{Archive, Index, Reader, Source, Visit};
pub use self::job::{Job, Recomputed};
pub(crate) use self::kind::{Margin, Margins, Outputs, Placed, Recalled, Settles, Standing};
pub(crate) use self::marks::{Marks, Stale};
pub(crate) use self::readings::{PassesReadings, Piece, Revises, Versions, counting};
pub(crate) use self::rerun::Rerun;
pub(crate) use self::settler::Settler;
pub use self::settler::Settling;
