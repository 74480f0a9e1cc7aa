//! Takes values in their order of arrival, and gives the settled ones in order of time.
//!
//! Any value may be late or corrected, so none can be given before the last has been read. Until then they are kept as
//! sorted and compressed *runs*, of a few bytes a value, which are merged at the end.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use swale_events::{Bounds, Effect, Measurement, Name, Quality, Timestamp, Window};
use zstd::bulk::Compressor;

const ROWS_A_RUN: usize = if cfg!(test) { 16 } else { 65_536 };
/// The merge holds one block of each run uncompressed.
const ROWS_A_BLOCK: usize = if cfg!(test) { 4 } else { 512 };
/// About what a series takes, here and in the rule's state.
const BYTES_A_SERIES: usize = 1_024;

#[derive(Default)]
pub(super) struct Values {
    /// By input, group and node.
    numbers: HashMap<(usize, Option<Name>, Option<Name>), usize>,
    series: Vec<Series>,
    unsorted: Vec<Row>,
    runs: Vec<Vec<Block>>,
    /// What the series and the runs take.
    pub(super) bytes: usize,
}

struct Series {
    input: usize,
    /// How many milliseconds after its timestamp a value reaches the rule, when nothing is late.
    lag: i64,
    /// What its values have in common.
    template: Measurement,
    /// The `due` of the last row that was merged.
    last_due: Timestamp,
}

/// As much of a value as a Threshold goes by.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Row {
    /// Its timestamp and its series' lag. In a block it counts from the row before.
    due: i64,
    series: usize,
    value: f64,
    /// None for a result which says that its key has no value until the next.
    effect: Option<Effect>,
    /// Its start and its end, counted from the timestamp.
    window: Option<(i64, i64)>,
    bounds: Option<Bounds>,
}

struct Block {
    compressed: Vec<u8>,
    length: usize,
}

impl Block {
    fn of(rows: &mut [Row], compressor: &mut Compressor<'_>) -> Self {
        let mut before = 0;
        for row in rows.iter_mut() {
            row.due -= std::mem::replace(&mut before, row.due);
        }
        let bytes = postcard::to_stdvec(rows).expect("rows are numbers");
        let mut compressed = compressor.compress(&bytes).expect("any bytes can be compressed");
        compressed.shrink_to_fit();
        Self { compressed, length: bytes.len() }
    }

    fn rows(self) -> Vec<Row> {
        let bytes = zstd::bulk::decompress(&self.compressed, self.length).expect("it was just compressed");
        let mut rows: Vec<Row> = postcard::from_bytes(&bytes).expect("it was just encoded");
        let mut before = 0;
        for row in &mut rows {
            row.due += before;
            before = row.due;
        }
        rows
    }
}

impl Values {
    pub(super) fn add(&mut self, input: usize, lag: i64, value: Measurement) {
        let key = (input, value.node_group_id.clone(), value.node_id.clone());
        let series = *self.numbers.entry(key).or_insert(self.series.len());
        let timestamp = value.timestamp;
        self.unsorted.push(Row {
            due: (timestamp + lag).0,
            series,
            value: value.value,
            effect: value.effect(),
            window: value.window.map(|window| (window.start - timestamp, window.end - timestamp)),
            bounds: value.bounds,
        });
        if let Some(known) = self.series.get_mut(series) {
            known.template.unit = value.unit.or(known.template.unit.take());
        } else {
            let Measurement { name, unit, node_id, node_group_id, revision, .. } = value;
            let revision = revision.map(|_| 0);
            let template =
                Measurement { name, unit, node_id, node_group_id, revision, ..Measurement::default() };
            self.series.push(Series { input, lag, template, last_due: Timestamp::MIN });
            self.bytes += BYTES_A_SERIES;
        }
        if self.unsorted.len() == ROWS_A_RUN {
            self.end_run();
        }
    }

    fn end_run(&mut self) {
        self.unsorted.sort_by_key(|row| row.due);
        let mut compressor = Compressor::new(1).expect("1 is a level");
        let run = Vec::from_iter(
            self.unsorted.chunks_mut(ROWS_A_BLOCK).map(|rows| Block::of(rows, &mut compressor)),
        );
        self.bytes += run.iter().map(|block| block.compressed.len()).sum::<usize>();
        self.runs.push(run);
        self.unsorted.clear();
    }

    /// That of an input's values, if they all have one.
    pub(super) fn unit(&self, input: usize) -> Option<Name> {
        let of_input = self.series.iter().filter(|series| series.input == input);
        of_input.map(|series| &series.template.unit).all_equal_value().ok()?.clone()
    }

    /// Each comes with the number of its input, as if it had been on time and right at once.
    pub(super) fn settled(mut self) -> impl Iterator<Item = (usize, Measurement)> {
        self.end_run();
        let Self { mut series, runs, .. } = self;
        let rows_of = |(nth, run): (usize, Vec<Block>)| {
            run.into_iter().flat_map(Block::rows).map(move |row| (nth, row))
        };
        // Rows of one time keep their order of arrival.
        let comes_first =
            |one: &(usize, Row), other: &(usize, Row)| (one.1.due, one.0) < (other.1.due, other.0);
        let merged = runs.into_iter().enumerate().map(rows_of).kmerge_by(comes_first);
        let mut rows = merged.map(|(_, row)| row).peekable();
        // The settled rows of one time, the next one last.
        let mut moment = Vec::new();
        std::iter::from_fn(move || {
            while moment.is_empty() {
                let due = rows.peek()?.due;
                moment.extend(rows.peeking_take_while(|row| row.due == due));
                settle_moment(&mut moment, &mut series);
                moment.reverse();
            }
            moment.pop().map(|row| series[row.series].value_of(row))
        })
    }
}

impl Series {
    fn value_of(&self, row: Row) -> (usize, Measurement) {
        let timestamp = Timestamp(row.due) - self.lag;
        let mut value = self.template.clone();
        value.value = row.value;
        value.timestamp = timestamp;
        value.received_at = Timestamp(row.due);
        value.quality = if row.effect.is_some() { Quality::Good } else { Quality::Bad };
        value.window =
            row.window.map(|(start, end)| Window { start: timestamp + start, end: timestamp + end });
        value.bounds = row.bounds;
        (self.input, value)
    }
}

/// Of the rows of one time, leaves those that stand. A correction takes the turn of what it corrects.
fn settle_moment(rows: &mut Vec<Row>, series: &mut [Series]) {
    let mut has_versions = false;
    for row in rows.iter() {
        let due = Timestamp(row.due);
        has_versions |= std::mem::replace(&mut series[row.series].last_due, due) == due;
    }
    if has_versions {
        let mut turns = HashMap::default();
        let mut versions = BTreeMap::<usize, Vec<Row>>::new();
        for (nth, row) in rows.drain(..).enumerate() {
            versions.entry(*turns.entry(row.series).or_insert(nth)).or_default().push(row);
        }
        rows.extend(versions.into_values().flat_map(settle_versions));
    }
    rows.retain(|row| !row.effect.is_some_and(Effect::is_withdrawal));
}

/// Of one series' rows of one time, in their order of arrival.
fn settle_versions(versions: Vec<Row>) -> Vec<Row> {
    let (mut standing, mut seen, mut highest) = (Vec::new(), HashSet::default(), 0);
    for row in versions {
        let effect = row.effect.unwrap_or(Effect::Replaces);
        let is_reading = matches!(effect, Effect::Adds | Effect::AddsOnce) && row.window.is_none();
        if effect.revision() < highest && !is_reading {
            continue;
        }
        if effect.revision() > highest || effect == Effect::Replaces {
            highest = effect.revision();
            standing.clear();
            seen.clear();
        }
        if seen.insert(row.value.to_bits()) || effect != Effect::AddsOnce {
            standing.push(row);
        }
    }
    standing
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(node: &str, timestamp: i64, value: f64, revision: Option<u32>) -> Measurement {
        let (node_id, timestamp) = (Some(node.into()), Timestamp(timestamp));
        Measurement {
            node_id,
            timestamp,
            received_at: Timestamp(9_999),
            value,
            revision,
            ..Default::default()
        }
    }

    fn settled(arrivals: impl IntoIterator<Item = Measurement>) -> Vec<(i64, f64)> {
        let mut values = Values::default();
        arrivals.into_iter().for_each(|value| values.add(0, 5, value));
        values.settled().map(|(_, value)| (value.timestamp.0, value.value)).collect()
    }

    #[test]
    fn values_come_out_in_order_of_time_however_they_arrived() {
        let shuffled = (0..101).map(|nth| nth * 37 % 101).map(|time| reading("a", time, time as f64, None));
        assert_eq!(settled(shuffled), Vec::from_iter((0..101).map(|time| (time, time as f64))));
    }

    #[test]
    fn corrections_replace_withdrawals_remove_and_repeats_count_once_across_runs() {
        let first =
            [(1, 1.0), (2, 2.0), (3, 3.0), (4, 4.0)].map(|(time, value)| reading("a", time, value, None));
        let others = (0..40).map(|nth| reading("b", 100 + nth, 0.0, None));
        let later = [
            reading("b", 1, 7.0, None),
            reading("a", 1, 10.0, Some(2)),
            reading("a", 1, 11.0, Some(1)),
            Measurement { quality: Quality::Bad, ..reading("a", 2, 2.0, Some(1)) },
            reading("a", 3, 3.0, None),
            reading("a", 4, 4.5, None),
        ];
        let all = settled(first.into_iter().chain(others).chain(later));
        assert_eq!(all[..6], [(1, 10.0), (1, 7.0), (3, 3.0), (4, 4.0), (4, 4.5), (100, 0.0)]);
    }
}
