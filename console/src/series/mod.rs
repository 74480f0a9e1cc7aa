//! Each key's values in steps of time. A chart reads them through [`Source`], wherever they are kept: in memory
//! (`recent`), in a data folder (`folder`) or in MongoDB (`archive`).

mod archive;
mod folder;
mod last;
mod point;
mod points;
mod recent;
mod source;

pub(crate) use archive::{Archive, Narrowing};
pub(crate) use folder::InFolder;
pub(crate) use last::last_values;
pub(crate) use point::Point;
pub(crate) use recent::{InMemory, Recent};
pub(crate) use source::{Query, Source, Unreadable, extremes, key_of_series, step_of};
