//! From lines to an answer of bounded size.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use swale_events::{Name, Timestamp};
use swale_log::LogError;
use swale_stores::Bucket;

use crate::console::Console;
use crate::head::{Key, Search};
use crate::lines::{Line, Sample, Scan, narrowed};
use crate::memory::Memory;
use crate::nodes::natural_order;

pub(crate) const MAX_LINES: usize = 8;
const LISTED_KEYS: usize = 48;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Request {
    pub(crate) subject: Name,
    pub(crate) group: Option<Name>,
    pub(crate) node: Option<Name>,
    pub(crate) search: Search,
    /// None of them means all.
    pub(crate) keys: BTreeSet<Key>,
    pub(crate) has_spread: bool,
    pub(crate) from: Timestamp,
    pub(crate) to: Timestamp,
    /// In milliseconds, counted from the epoch, so that a moving range keeps its points.
    pub(crate) step: i64,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Chart {
    from: Timestamp,
    to: Timestamp,
    step: i64,
    /// How many keys match. `series` has the first, or with a spread those that go highest and lowest.
    total: usize,
    series: Vec<Line>,
    /// All keys' values together, where there are more keys than lines.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    spread: Vec<Sample>,
    /// The first that match.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    keys: Vec<Key>,
    /// From when on memory has every one of these series.
    #[serde(skip)]
    pub(crate) remembered_from: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) warning: Option<String>,
}

impl Request {
    pub(crate) fn covers(&self, key @ (group, node): &Key) -> bool {
        (self.group.is_none() || self.group == *group)
            && (self.node.is_none() || self.node == *node)
            && (self.keys.is_empty() || self.keys.contains(key))
            && self.search.finds(group.iter().chain(node))
    }
}

/// By turns the key that goes highest and the one that goes lowest, and then those with no value.
fn outermost(all: &[(Key, Option<(f32, f32)>)]) -> BTreeSet<&Key> {
    let with_values = all.iter().filter_map(|(key, extremes)| Some((key, (*extremes)?)));
    let (mut highest, mut lowest) = (Vec::from_iter(with_values.clone()), Vec::from_iter(with_values));
    highest.sort_by(|(_, one), (_, other)| other.1.total_cmp(&one.1));
    lowest.sort_by(|(_, one), (_, other)| one.0.total_cmp(&other.0));
    let by_turns = highest.iter().zip(&lowest).flat_map(|(high, low)| [high.0, low.0]);
    let (mut chosen, keys) = (BTreeSet::new(), by_turns.chain(all.iter().map(|(key, _)| key)));
    keys.filter(|key| chosen.insert(*key)).take(MAX_LINES).collect()
}

impl Chart {
    pub(crate) fn new(&Request { from, to, step, .. }: &Request) -> Self {
        Self { from, to, step, remembered_from: from, ..Self::default() }
    }

    /// Blocks.
    pub(crate) fn fill(&mut self, console: &Console, request: &Request) -> Result<(), LogError> {
        let &Request { from, to, step, has_spread, .. } = request;
        let start_of = |key: &Key| request.covers(key).then_some(from);
        let max_lines = if has_spread { usize::MAX } else { MAX_LINES };
        let scan = Scan { subject: &request.subject, from, to, step, start_of: &start_of, max_lines };
        let (mut all, mut spread) = (Vec::new(), BTreeMap::<i64, Sample>::new());
        self.total = scan.run(console, &mut |line| {
            all.push((line.key(), line.extremes()));
            for &sample in &line.points {
                let slot = spread.entry(sample.time.0.div_euclid(step));
                slot.and_modify(|sum| *sum = sum.merge(sample)).or_insert(sample);
            }
            self.series.extend((self.series.len() < MAX_LINES).then_some(line));
        })?;
        if has_spread {
            all.sort_unstable_by(|one, other| natural_order(&one.0, &other.0));
            self.keys = all.iter().take(LISTED_KEYS).map(|(key, _)| key.clone()).collect();
            if self.total > MAX_LINES {
                let chosen = outermost(&all);
                (self.series, self.spread) = (Vec::new(), spread.into_values().collect());
                Scan { start_of: &|key| chosen.contains(key).then_some(from), ..scan }
                    .run(console, &mut |line| self.series.push(line))?;
            }
            self.series.sort_by(|one, other| natural_order(&one.key(), &other.key()));
        }
        // The step that holds a line's first point may lack earlier values.
        let firsts = self.series.iter().filter_map(|line| line.remembered_from).filter(|first| *first > from);
        let whole_from = firsts.max().map_or(from, |first| Timestamp((first.0.div_euclid(step) + 1) * step));
        self.remembered_from = if self.total == 0 { to } else { whole_from.min(to) };
        Ok(())
    }

    /// Adds the rules that watch each line, and if the range reaches the present, the line's latest value.
    pub(crate) fn annotate(&mut self, memory: &Memory, subject: &str) {
        for line in &mut self.series {
            let key = line.key();
            line.rules = memory.watches.of(subject, &key).map(String::from).collect();
            line.latest = memory.latest(subject, &key).filter(|_| self.to > memory.now());
        }
    }

    /// None, meaning all, unless there are more than it shows.
    pub(crate) fn chosen_keys(&self) -> Vec<Key> {
        self.series.iter().map(Line::key).filter(|_| self.total >= MAX_LINES).collect()
    }

    /// Its own points give way for the time that an archive's buckets cover.
    pub(crate) fn extend(&mut self, buckets: Vec<Bucket>) {
        let mut archived = BTreeMap::<Key, (Option<Name>, Vec<Sample>)>::new();
        for Bucket { node_group_id, node_id, unit, summary } in buckets {
            let swale_events::Summary { time, mean, min, max, lower, upper, count } = summary;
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
                            ..Line::default()
                        });
                    }
                }
            }
        }
    }
}
