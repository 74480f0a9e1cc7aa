//! Indexes that give a large window's result without a pass over it, for windows that give one at each reading.
//!
//! None is stored: each is built from the stage's tables when a key first needs it. So that a restore changes no result,
//! what an index gives depends only on what the tables hold, and never on the order in which it got there.
//!
//! `readings` serves a statistic of all readings, and `nodes` one of each node's latest. Both keep `sums` in a `tree`,
//! and a `median` beside them.

mod median;
mod nodes;
mod readings;
mod sums;
mod tree;

pub(super) use self::median::Median;
pub(super) use self::nodes::NodeIndex;
pub(super) use self::readings::ReadingIndex;
pub(super) use self::tree::{Tree, position};

/// Up to so many readings or nodes, a pass costs about as much as an index, and takes no memory.
pub(super) const MAX_UNINDEXED: usize = 256;
