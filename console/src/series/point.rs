//! One point of a series in memory: a value, several that are summed up, or a gap.

use swale_events::{Bounds, Effect, Summary, Timestamp};

/// A [`Summary`] or a gap, packed into 56 bytes instead of 112, so that more fit in memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Point {
    pub(crate) time: Timestamp,
    mean: f64,
    /// Of readings, the least and the greatest. Of a result, which is one value, its error bounds or NaN.
    range: (f64, f64),
    first: Earlier,
    min_at: Earlier,
    max_at: Earlier,
    /// 0 for a gap, which is a window that missed its quorum, or a value that was withdrawn.
    pub(super) count: u32,
    /// Of a point that has the values of one moment.
    pub(super) revision: u16,
    pub(crate) is_result: bool,
}

/// So many milliseconds before a point's time, in five bytes, which hold 34 years.
#[derive(Clone, Copy, Debug, Default)]
struct Earlier([u8; 5]);

impl Earlier {
    const MAX: i64 = (1 << 40) - 1;

    fn by(millis: i64) -> Self {
        let [bytes @ .., _, _, _] = millis.clamp(0, Self::MAX).to_le_bytes();
        Self(bytes)
    }

    fn than(self, time: Timestamp) -> Timestamp {
        let mut bytes = [0; 8];
        bytes[..5].copy_from_slice(&self.0);
        time - i64::from_le_bytes(bytes)
    }
}

impl Point {
    pub(crate) fn reading(time: Timestamp, value: f64) -> Self {
        Self {
            time,
            mean: value,
            range: (value, value),
            first: Earlier::default(),
            min_at: Earlier::default(),
            max_at: Earlier::default(),
            count: 1,
            revision: 0,
            is_result: false,
        }
    }

    pub(crate) fn result(time: Timestamp, value: f64, bounds: Option<Bounds>) -> Self {
        let range = bounds.map_or((f64::NAN, f64::NAN), |bounds| (bounds.lower, bounds.upper));
        Self { range, is_result: true, ..Self::reading(time, value) }
    }

    pub(crate) fn gap(time: Timestamp) -> Self {
        Self { count: 0, ..Self::result(time, 0.0, None) }
    }

    pub(super) fn is_gap(&self) -> bool {
        self.count == 0
    }

    /// Its time, with no value.
    pub(super) fn emptied(self) -> Self {
        Self { count: 0, ..self }
    }

    /// A result, to be summed up as readings are.
    pub(super) fn as_reading(&self) -> Self {
        Self { range: (self.mean, self.mean), is_result: false, ..*self }
    }

    pub(super) fn summary(&self) -> Summary {
        let &Self { time, mean, range, count, is_result, .. } = self;
        let (min, max) = range;
        if is_result {
            return Summary::of(time, mean, (!min.is_nan()).then_some(range));
        }
        Summary {
            first: self.first.than(time),
            count,
            min,
            max,
            min_at: Some(self.min_at.than(time)),
            max_at: Some(self.max_at.than(time)),
            ..Summary::of(time, mean, None)
        }
    }

    /// Both points are of readings.
    pub(super) fn absorb(&mut self, other: &Self) {
        let time = self.time.max(other.time);
        let (kept, summary) = match (self.is_gap(), other.is_gap()) {
            (_, true) => (*self, self.summary()),
            (true, false) => (*other, other.summary()),
            (false, false) => (*self, self.summary().merge(other.summary())),
        };
        let earlier = |at: Option<Timestamp>| Earlier::by(time - at.unwrap_or(time));
        *self = Self {
            time,
            mean: summary.mean,
            range: (summary.min, summary.max),
            first: earlier(Some(summary.first)),
            min_at: earlier(summary.min_at),
            max_at: earlier(summary.max_at),
            count: if kept.is_gap() { 0 } else { summary.count },
            ..kept
        };
    }

    /// Whether it is known to have the `reading`.
    pub(super) fn has(&self, reading: &Self) -> bool {
        let (min, max) = self.range;
        !self.is_gap() && self.time == reading.time && [min, max].contains(&reading.mean)
    }

    /// Takes a later `point` of the same moment.
    pub(super) fn settle(&mut self, point: Self, effect: Effect) {
        let is_stale = point.revision < self.revision && (self.is_result || effect.is_correction());
        // A window's notice and its correction come by different topics, so the gap may come second.
        if is_stale || point.is_gap() && !effect.is_withdrawal() {
            return;
        }
        if self.is_result || point.revision > self.revision {
            *self = point;
        } else if effect == Effect::Adds || !self.has(&point) {
            self.absorb(&point);
        }
    }
}
