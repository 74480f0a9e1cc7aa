//! Points and summaries as they are stored, in postcard. Any change to these layouts is a new format.
//!
//! A layout holds error bounds as `f32`. The exact ones follow it as a list, which is left out where there are no
//! bounds. Rows from before that list lack it too, and a reader that doesn't know it ignores it.
//!
//! A summary of several values always has the list, and then its [`StoredTimes`]. Rows from before those lack them.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use swale_events::{Effect, Summary, Timestamp};

use super::hour::Point;
use crate::disk::DiskError;
use crate::disk::database::encode;

#[derive(Serialize, Deserialize)]
struct StoredPoint {
    millis: u32,
    value: f64,
    bounds: Option<(f32, f32)>,
    /// Format 1 has a boolean here, whose bytes are those of the first two variants.
    effect: Effect,
}

#[derive(Serialize, Deserialize)]
struct StoredSummary {
    time: Timestamp,
    count: u32,
    mean: f64,
    min: f64,
    max: f64,
    bounds: Option<(f32, f32)>,
}

/// The times within a summary, in milliseconds before its last value.
#[derive(Serialize, Deserialize)]
struct StoredTimes {
    first: u64,
    min_at: Option<u64>,
    max_at: Option<u64>,
}

pub(super) fn encode_points(points: &[Point]) -> Vec<u8> {
    let stored = |&Point { millis, value, bounds, effect }| StoredPoint {
        millis,
        value,
        bounds: bounds.map(narrow),
        effect,
    };
    let exact = points.iter().filter_map(|point| point.bounds).collect();
    encode_with_bounds(&points.iter().map(stored).collect::<Vec<_>>(), exact)
}

pub(super) fn decode_points(bytes: &[u8]) -> Result<Vec<Point>, DiskError> {
    let (stored, mut exact, _) = decode_with_bounds::<Vec<StoredPoint>>(bytes)?;
    let point = |StoredPoint { millis, value, bounds, effect }| Point {
        millis,
        value,
        bounds: bounds.map(|bounds| exact.next_for(bounds)),
        effect,
    };
    Ok(stored.into_iter().map(point).collect())
}

pub(super) fn encode_summary(summary: &Summary) -> Vec<u8> {
    let &Summary { time, count, mean, min, max, .. } = summary;
    let stored = StoredSummary { time, count, mean, min, max, bounds: summary.bounds().map(narrow) };
    let exact = Vec::from_iter(summary.bounds());
    if count == 1 {
        return encode_with_bounds(&stored, exact);
    }
    let before_last = |earlier: Timestamp| (time - earlier).unsigned_abs();
    let times = StoredTimes {
        first: before_last(summary.first),
        min_at: summary.min_at.map(before_last),
        max_at: summary.max_at.map(before_last),
    };
    encode(&(stored, exact, times))
}

/// `start` is that of the summary's hour or day.
pub(super) fn decode_summary(bytes: &[u8], start: i64) -> Result<Summary, DiskError> {
    let (StoredSummary { time, count, mean, min, max, bounds }, mut exact, rest) = decode_with_bounds(bytes)?;
    let bounds = bounds.map(|bounds| exact.next_for(bounds));
    let summary = Summary { count, min, max, ..Summary::of(time, mean, bounds) };
    if count == 1 {
        return Ok(summary);
    }
    if rest.is_empty() {
        return Ok(Summary { first: Timestamp(start), min_at: None, max_at: None, ..summary });
    }
    let StoredTimes { first, min_at, max_at } = postcard::from_bytes(rest).map_err(DiskError::damaged)?;
    let at = |before_last: u64| Timestamp(time.0.saturating_sub_unsigned(before_last));
    Ok(Summary { first: at(first), min_at: min_at.map(at), max_at: max_at.map(at), ..summary })
}

fn narrow((lower, upper): (f64, f64)) -> (f32, f32) {
    (lower as f32, upper as f32)
}

fn encode_with_bounds(layout: &impl Serialize, exact: Vec<(f64, f64)>) -> Vec<u8> {
    if exact.is_empty() { encode(layout) } else { encode(&(layout, exact)) }
}

/// It also gives the bytes that follow the bounds.
fn decode_with_bounds<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, ExactBounds, &[u8]), DiskError> {
    let (layout, rest) = postcard::take_from_bytes(bytes).map_err(DiskError::damaged)?;
    let (exact, rest) = if rest.is_empty() {
        (Vec::new(), rest)
    } else {
        postcard::take_from_bytes(rest).map_err(DiskError::damaged)?
    };
    Ok((layout, ExactBounds(exact.into_iter()), rest))
}

struct ExactBounds(std::vec::IntoIter<(f64, f64)>);

impl ExactBounds {
    /// The exact form of the layout's next bounds, or those themselves in a row without the list.
    fn next_for(&mut self, (lower, upper): (f32, f32)) -> (f64, f64) {
        // By way of text, so that 35.1 doesn't become 35.099998.
        let widen = |bound: f32| bound.to_string().parse().unwrap_or(f64::from(bound));
        self.0.next().unwrap_or_else(|| (widen(lower), widen(upper)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk::database::checked;

    const BOUNDS: Option<(f64, f64)> = Some((101_325.123_456, 101_325.654_321));

    fn without_checksum(blob: Vec<u8>) -> Vec<u8> {
        let connection = rusqlite::Connection::open_in_memory().unwrap();
        connection.query_row("SELECT ?", [blob], |row| Ok(checked(row, 0).unwrap().to_vec())).unwrap()
    }

    #[test]
    fn error_bounds_come_back_exactly() {
        let points = [None, BOUNDS, None, Some((1e300, 2e300))].map(|bounds| Point {
            millis: 7,
            value: 101_325.4,
            bounds,
            effect: Effect::Replaces,
        });
        assert_eq!(decode_points(&without_checksum(encode_points(&points))).unwrap(), points);
        for summary in points.map(|point| point.summary(0)) {
            assert_eq!(decode_summary(&without_checksum(encode_summary(&summary)), 0).unwrap(), summary);
        }
    }

    #[test]
    fn rows_without_the_exact_bounds_are_read() {
        let value = 35.5_f64.to_le_bytes();
        let bounds = [&[1][..], &35.1_f32.to_le_bytes(), &35.9_f32.to_le_bytes()].concat();
        let point = Point { millis: 7, value: 35.5, bounds: Some((35.1, 35.9)), effect: Effect::Replaces };
        assert_eq!(decode_points(&[&[1, 7][..], &value, &bounds, &[1]].concat()).unwrap(), [point]);
        let summary = [&[14, 1][..], &value, &value, &value, &bounds].concat();
        assert_eq!(decode_summary(&summary, 0).unwrap(), point.summary(0));
    }

    #[test]
    fn a_summary_keeps_its_times_and_a_row_without_them_claims_none() {
        for bounds in [None, BOUNDS] {
            let values = [(3, 2.0), (4, 3.0), (5, 1.0), (7, 2.0)];
            let each = values.into_iter().map(|(time, value)| Summary::of(Timestamp(time), value, bounds));
            let summary = each.reduce(Summary::merge).unwrap();
            assert_eq!(decode_summary(&without_checksum(encode_summary(&summary)), 0).unwrap(), summary);
        }
        let [mean, min, max] = [2.0, 1.0, 3.0].map(f64::to_le_bytes);
        let row = [&[14, 4][..], &mean, &min, &max, &[0]].concat();
        let old = decode_summary(&row, 2).unwrap();
        assert_eq!((old.first, old.time, old.min_at, old.max_at), (Timestamp(2), Timestamp(7), None, None));
        assert_eq!(decode_summary(&without_checksum(encode_summary(&old)), 2).unwrap(), old);
        let with_times = decode_summary(&[&row[..], &[0, 4, 1, 2, 1, 3]].concat(), 2).unwrap();
        let times = [Some(with_times.first), with_times.max_at, with_times.min_at];
        assert_eq!(times, [3, 4, 5].map(|time| Some(Timestamp(time))));
    }
}
