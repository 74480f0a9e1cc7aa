//! Each key's values in steps of time. A chart reads them through [`Source`], wherever they are kept: in memory
//! (`recent`), in a data folder (`folder`) or in MongoDB (`archive`).

mod archive;
mod folder;
mod points;
mod recent;
mod source;

pub(crate) use archive::{Archive, Narrowing};
pub(crate) use folder::InFolder;
pub(crate) use points::Point;
pub(crate) use recent::{InMemory, Recent};
pub(crate) use source::{Query, Source, Unreadable, extremes, key_of_series, step_of};
