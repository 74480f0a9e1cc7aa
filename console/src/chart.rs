//! From series to an answer of bounded size.

use std::collections::BTreeMap;

use serde::Serialize;
use swale_crds::ResourceSummary;
use swale_events::{Name, Timestamp};
use swale_log::{LogError, Series, SeriesQuery, Subject, Summary};
use swale_stores::Bucket;

use crate::head::Key;
use crate::series::{History, Point, mean};

pub(crate) const MAX_LINES: usize = 8;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Request {
    pub(crate) subject: Name,
    pub(crate) group: Option<Name>,
    pub(crate) node: Option<Name>,
    pub(crate) from: Timestamp,
    pub(crate) to: Timestamp,
    /// In milliseconds, counted from the epoch, so that a moving range keeps its points.
    pub(crate) step: i64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Chart {
    from: Timestamp,
    to: Timestamp,
    step: i64,
    /// How many keys match, of which `series` has the first.
    total: usize,
    series: Vec<Line>,
    /// From when on memory has every one of these series.
    #[serde(skip)]
    pub(crate) remembered_from: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) warning: Option<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    #[serde(skip_serializing_if = "Option::is_none")]
    node_group_id: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    node_id: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<Name>,
    points: Vec<Sample>,
    /// The end of a window without a quorum, in each step that has one.
    gaps: Vec<Timestamp>,
}

#[derive(Serialize)]
struct Sample {
    time: Timestamp,
    value: f64,
    min: f32,
    max: f32,
    #[serde(skip_serializing_if = "Option::is_none")]
    lower: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    upper: Option<f32>,
    count: u32,
}

impl Request {
    fn covers(&self, (group, node): &Key) -> bool {
        (self.group.is_none() || self.group == *group) && (self.node.is_none() || self.node == *node)
    }
}

impl Chart {
    pub(crate) fn new(history: &History, request: &Request) -> Self {
        let Request { from, to, step, .. } = *request;
        let mut chart =
            Self { from, to, step, total: 0, series: Vec::new(), remembered_from: from, warning: None };
        for ((group, node), series) in history.of(&request.subject).filter(|(key, _)| request.covers(key)) {
            chart.total += 1;
            if chart.total <= MAX_LINES {
                let (node_group_id, node_id, unit) = (group.clone(), node.clone(), series.unit.clone());
                let mut line = Line { node_group_id, node_id, unit, ..Line::default() };
                let [first, end] =
                    [from, to].map(|time| series.points.partition_point(|point| point.time < time));
                series.points.range(first..end).for_each(|point| line.add(point, step));
                chart.series.push(line);
                // The step that holds its first point may lack earlier values.
                let first = series.points[0].time;
                if first > from {
                    chart.remembered_from =
                        chart.remembered_from.max(Timestamp((first.0.div_euclid(step) + 1) * step));
                }
            }
        }
        chart.remembered_from = if chart.total == 0 { to } else { chart.remembered_from.min(to) };
        chart
    }

    /// Takes its series from a log that keeps them. `source` is the resource whose results are asked for. Blocks.
    pub(crate) fn fill(
        &mut self,
        stored: &dyn swale_log::History,
        request: &Request,
        source: Option<&ResourceSummary>,
    ) -> Result<(), LogError> {
        let results = source.and_then(|source| {
            Some(Subject::Results {
                topic: source.outputs.first()?,
                microservice_id: &source.microservice_id,
            })
        });
        let (total, all) = stored.series(&SeriesQuery {
            subject: results.unwrap_or(Subject::Quantity(&request.subject)),
            group: request.group.as_deref(),
            node: request.node.as_deref(),
            from: request.from,
            to: request.to,
            step: request.step,
            max_series: MAX_LINES,
        })?;
        let sample = |Summary { time, count, mean, min, max, bounds }| {
            let (lower, upper) = bounds.unzip();
            Sample { time, value: mean, min: narrowed(min), max: narrowed(max), lower, upper, count }
        };
        let line = |Series { group, node, unit, summaries, gaps }| Line {
            node_group_id: group,
            node_id: node,
            unit,
            points: summaries.into_iter().map(sample).collect(),
            gaps,
        };
        (self.total, self.series) = (total, all.into_iter().map(line).collect());
        Ok(())
    }

    /// None, meaning all, unless there are more than it shows.
    pub(crate) fn chosen_keys(&self) -> Vec<Key> {
        let keys = self.series.iter().map(|line| (line.node_group_id.clone(), line.node_id.clone()));
        keys.filter(|_| self.total >= MAX_LINES).collect()
    }

    /// Its own points give way for the time that an archive's buckets cover.
    pub(crate) fn extend(&mut self, buckets: Vec<Bucket>) {
        let mut archived = BTreeMap::<Key, (Option<Name>, Vec<Sample>)>::new();
        for Bucket { node_group_id, node_id, unit, time, mean, min, max, lower, upper, count } in buckets {
            let [lower, upper] = [lower, upper].map(|bound| bound.map(|bound| bound as f32));
            let sample =
                Sample { time, value: mean, min: narrowed(min), max: narrowed(max), lower, upper, count };
            archived.entry((node_group_id, node_id)).or_insert((unit, Vec::new())).1.push(sample);
        }
        for ((node_group_id, node_id), (unit, mut samples)) in archived {
            match self
                .series
                .iter_mut()
                .find(|line| line.node_group_id == node_group_id && line.node_id == node_id)
            {
                Some(line) => {
                    let slot = |sample: &Sample| sample.time.0.div_euclid(self.step);
                    let covered = slot(&samples[0])..=slot(&samples[samples.len() - 1]);
                    samples.extend(line.points.drain(..).filter(|sample| !covered.contains(&slot(sample))));
                    samples.sort_by_key(|sample| sample.time);
                    line.points = samples;
                }
                None => {
                    self.total += 1;
                    if self.series.len() < MAX_LINES {
                        self.series.push(Line {
                            node_group_id,
                            node_id,
                            unit,
                            points: samples,
                            gaps: Vec::new(),
                        });
                    }
                }
            }
        }
    }
}

fn narrowed(value: f64) -> f32 {
    (value as f32).clamp(f32::MIN, f32::MAX)
}

impl Line {
    fn add(&mut self, &Point { time, value, low, high, count, is_result }: &Point, step: i64) {
        let is_in_step = |other: Timestamp| other.0.div_euclid(step) == time.0.div_euclid(step);
        if count == 0 {
            return self.gaps.extend((!self.gaps.last().copied().is_some_and(is_in_step)).then_some(time));
        }
        let [min, max] = [low, high].map(|extreme| narrowed(if is_result { value } else { extreme.into() }));
        let [lower, upper] =
            [low, high].map(|bound| Some(bound).filter(|bound| is_result && bound.is_finite()));
        match self.points.last_mut().filter(|last| is_in_step(last.time)) {
            None => self.points.push(Sample { time, value, min, max, lower, upper, count }),
            Some(last) => {
                *last = Sample {
                    time,
                    value: mean((last.value, last.count), (value, count)),
                    min: min.min(last.min),
                    max: max.max(last.max),
                    lower: lower.into_iter().chain(last.lower).reduce(f32::min),
                    upper: upper.into_iter().chain(last.upper).reduce(f32::max),
                    count: count.saturating_add(last.count),
                }
            }
        }
    }
}
