//! Each key's values in steps of time, from memory or from a log that keeps them.

use serde::Serialize;
use swale_events::{Name, Summary, Timestamp};
use swale_log::{LogError, Series, SeriesQuery, Subject};

use crate::console::Console;
use crate::head::Key;
use crate::nodes::Latest;
use crate::series::{Point, mean};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Line {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) node_group_id: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) node_id: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) unit: Option<Name>,
    pub(crate) points: Vec<Sample>,
    /// The end of a window without a quorum, in each step that has one.
    pub(crate) gaps: Vec<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) latest: Option<Latest>,
    /// The rules that watch this key.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) rules: Vec<String>,
    /// The time of its oldest value in memory that is as it came.
    #[serde(skip)]
    pub(crate) remembered_from: Option<Timestamp>,
}

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Sample {
    pub(crate) time: Timestamp,
    pub(crate) value: f64,
    pub(crate) min: f32,
    pub(crate) max: f32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) lower: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) upper: Option<f32>,
    pub(crate) count: u32,
}

pub(crate) struct Scan<'a> {
    /// A quantity, or a resource's `Kind/name`.
    pub(crate) subject: &'a str,
    pub(crate) from: Timestamp,
    pub(crate) to: Timestamp,
    /// In milliseconds, counted from the epoch.
    pub(crate) step: i64,
    /// Where a key's line starts, at `from` or later. None leaves the key out.
    pub(crate) start_of: &'a dyn Fn(&Key) -> Option<Timestamp>,
    pub(crate) max_lines: usize,
}

impl Scan<'_> {
    /// Hands `each` the first lines, and says how many there are. Blocks.
    pub(crate) fn run(&self, console: &Console, each: &mut dyn FnMut(Line)) -> Result<usize, LogError> {
        let &Self { subject, from, to, step, start_of, max_lines } = self;
        let memory = console.memory();
        let Some(stored) = memory.stored.clone() else {
            let wanted =
                memory.history.of(subject).filter_map(|(key, series)| Some((key, series, start_of(key)?)));
            let mut total = 0;
            for ((group, node), series, start) in wanted {
                total += 1;
                if total <= max_lines {
                    let (node_group_id, node_id, unit) = (group.clone(), node.clone(), series.unit.clone());
                    let remembered_from = series.points.front().map(|point| point.time);
                    let mut line = Line { node_group_id, node_id, unit, remembered_from, ..Line::default() };
                    series.visit(start, to, &mut |point| line.add(point, step));
                    each(line);
                }
            }
            return Ok(total);
        };
        let source = memory.part(subject).cloned();
        drop(memory);
        let results = source.as_ref().and_then(|source| {
            Some(Subject::Results {
                topic: source.outputs.first()?,
                microservice_id: &source.microservice_id,
            })
        });
        let subject = results.unwrap_or(Subject::Quantity(subject));
        let sample = |Summary { time, count, mean, min, max, lower, upper }| {
            let [lower, upper] = [lower, upper].map(|bound| bound.map(narrowed));
            Sample { time, value: mean, min: narrowed(min), max: narrowed(max), lower, upper, count }
        };
        let query = SeriesQuery { subject, from, to, step, start_of, max_series: max_lines };
        stored.series(&query, &mut |Series { group, node, unit, summaries, gaps, .. }| {
            let points = summaries.into_iter().map(sample).collect();
            each(Line { node_group_id: group, node_id: node, unit, points, gaps, ..Line::default() });
        })
    }
}

pub(crate) fn narrowed(value: f64) -> f32 {
    (value as f32).clamp(f32::MIN, f32::MAX)
}

impl Sample {
    pub(crate) fn merge(self, other: Self) -> Self {
        Self {
            time: self.time.max(other.time),
            value: mean((self.value, self.count), (other.value, other.count)),
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            lower: self.lower.into_iter().chain(other.lower).reduce(f32::min),
            upper: self.upper.into_iter().chain(other.upper).reduce(f32::max),
            count: self.count.saturating_add(other.count),
        }
    }
}

impl Line {
    pub(crate) fn key(&self) -> Key {
        (self.node_group_id.clone(), self.node_id.clone())
    }

    /// Its least and its greatest value.
    pub(crate) fn extremes(&self) -> Option<(f32, f32)> {
        let all = self.points.iter().map(|sample| (sample.min, sample.max));
        all.reduce(|one, other| (one.0.min(other.0), one.1.max(other.1)))
    }

    fn add(&mut self, &Point { time, value, low, high, count, is_result }: &Point, step: i64) {
        let is_in_step = |other: Timestamp| other.0.div_euclid(step) == time.0.div_euclid(step);
        if count == 0 {
            return self.gaps.extend((!self.gaps.last().copied().is_some_and(is_in_step)).then_some(time));
        }
        let [min, max] = [low, high].map(|extreme| narrowed(if is_result { value } else { extreme.into() }));
        let [lower, upper] =
            [low, high].map(|bound| Some(bound).filter(|bound| is_result && bound.is_finite()));
        let sample = Sample { time, value, min, max, lower, upper, count };
        match self.points.last_mut().filter(|last| is_in_step(last.time)) {
            None => self.points.push(sample),
            Some(last) => *last = last.merge(sample),
        }
    }
}
