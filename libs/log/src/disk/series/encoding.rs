//! Points and summaries as they are stored, in postcard. Any change to these layouts is a new format.
//!
//! A layout holds error bounds as `f32`. The exact ones follow it as a list, which is left out where there are no
//! bounds. Rows from before that list lack it too, and a reader that doesn't know it ignores it.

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
    let (stored, mut exact) = decode_with_bounds::<Vec<StoredPoint>>(bytes)?;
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
    encode_with_bounds(&stored, summary.bounds().into_iter().collect())
}

pub(super) fn decode_summary(bytes: &[u8]) -> Result<Summary, DiskError> {
    let (StoredSummary { time, count, mean, min, max, bounds }, mut exact) = decode_with_bounds(bytes)?;
    let (lower, upper) = bounds.map(|bounds| exact.next_for(bounds)).unzip();
    Ok(Summary { time, count, mean, min, max, lower, upper })
}

fn narrow((lower, upper): (f64, f64)) -> (f32, f32) {
    (lower as f32, upper as f32)
}

fn encode_with_bounds(layout: &impl Serialize, exact: Vec<(f64, f64)>) -> Vec<u8> {
    if exact.is_empty() { encode(layout) } else { encode(&(layout, exact)) }
}

fn decode_with_bounds<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, ExactBounds), DiskError> {
    let (layout, rest) = postcard::take_from_bytes(bytes).map_err(DiskError::damaged)?;
    let exact =
        if rest.is_empty() { Vec::new() } else { postcard::from_bytes(rest).map_err(DiskError::damaged)? };
    Ok((layout, ExactBounds(exact.into_iter())))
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
            assert_eq!(decode_summary(&without_checksum(encode_summary(&summary))).unwrap(), summary);
        }
    }

    #[test]
    fn rows_without_the_exact_bounds_are_read() {
        let value = 35.5_f64.to_le_bytes();
        let bounds = [&[1][..], &35.1_f32.to_le_bytes(), &35.9_f32.to_le_bytes()].concat();
        let point = Point { millis: 7, value: 35.5, bounds: Some((35.1, 35.9)), effect: Effect::Replaces };
        assert_eq!(decode_points(&[&[1, 7][..], &value, &bounds, &[1]].concat()).unwrap(), [point]);
        let summary = [&[14, 1][..], &value, &value, &value, &bounds].concat();
        assert_eq!(decode_summary(&summary).unwrap(), point.summary(0));
    }
}
