//! WindowedAverage and WindowedStatistic.
//!
//! `aligned` runs the windows that lie on a `grid`, which for days is a `calendar`. Their `contents` are in `latest`,
//! `panes` or `series`. `unaligned` runs the windows that the readings
//! themselves place, and keeps those as `points` and `by_node`. Both take `values` from readings, sum a window up in a
//! `summary`, by `accumulators` or from `pieces`, and send it through `results`. The pieces of an Increase come from
//! `counter`. A large window that gives a result at each reading has an `index`. `late` has what both do with late readings.

mod accumulators;
mod aligned;
mod by_node;
mod calendar;
mod contents;
mod counter;
mod expected;
mod grid;
mod index;
mod late;
mod latest;
mod panes;
mod pieces;
mod points;
mod results;
mod series;
mod summary;
mod unaligned;
mod units;
mod values;

use swale_crds::Stage;
use swale_crds::windowed::Parameters;

use self::aligned::Aligned;
use self::unaligned::Unaligned;
use crate::kinds::Start;
use crate::task::{Drive, Driver};

impl Start for Parameters {
    fn start(&self, stage: &Stage, partitions: usize) -> Box<dyn Drive> {
        let mut given = self.clone();
        given.inventories = stage.inventories.clone();
        match Aligned::new(&given) {
            Some(aligned) => Driver::boxed(aligned, stage, partitions),
            None => Driver::boxed(Unaligned::new(&given), stage, partitions),
        }
    }
}
