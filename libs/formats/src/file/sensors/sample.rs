//! Some of a table's moments, each with all its rows, however far apart those are in the file.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use crate::file::rows::Row;

/// A table of up to so many cells is held whole.
const MAX_CELLS: usize = 200_000;
const MIN_ROWS: usize = 200;
const MAX_ROWS_A_MOMENT: usize = 1_000;

/// A bottom-k sample: it keeps the moments whose keys have the lowest hashes.
pub(crate) struct Sample {
    moments: BTreeMap<u64, Vec<Row>>,
    rows: usize,
    max_rows: usize,
    /// The lowest hash that was dropped.
    limit: u64,
}

impl Sample {
    pub(crate) fn new(width: usize) -> Self {
        let max_rows = MIN_ROWS.max(MAX_CELLS / width.max(1));
        Self { moments: BTreeMap::new(), rows: 0, max_rows, limit: u64::MAX }
    }

    /// `key` is the row's time and node.
    pub(crate) fn take(&mut self, key: [&str; 2], row: &Row) {
        let hash = FixedState::default().hash_one(key);
        if hash >= self.limit {
            return;
        }
        let moment = self.moments.entry(hash).or_default();
        if moment.len() < MAX_ROWS_A_MOMENT.min(self.max_rows / 4) {
            moment.push(row.clone());
            self.rows += 1;
        }
        while self.rows > self.max_rows
            && let Some((hash, rows)) = self.moments.pop_last()
        {
            self.rows -= rows.len();
            self.limit = hash;
        }
    }

    pub(super) fn is_whole(&self) -> bool {
        self.limit == u64::MAX
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = &Row> {
        self.moments.values().flatten()
    }
}
