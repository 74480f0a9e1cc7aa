//! From series to a chart of bounded size.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;
use swale_events::{Name, Summary, Timestamp};
use swale_log::Series;

use crate::chart_request::ChartRequest;
use crate::console::Console;
use crate::key::{Key, natural_order};
use crate::memory::Memory;
use crate::nodes::Latest;
use crate::series::{Narrowing, Query, Source, Unreadable, extremes, key_of_series, last_values, step_of};

const MAX_LINES: usize = 8;
const LISTED_KEYS: usize = 48;

#[derive(Serialize, JsonSchema)]
pub(crate) struct Chart {
    from: Timestamp,
    to: Timestamp,
    /// The milliseconds that one point covers.
    step: i64,
    /// How many keys match.
    total: usize,
    /// The first eight keys, or with `spread` the eight that go highest and lowest.
    series: Vec<Line>,
    /// With `spread` and over eight keys: all their values together.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    spread: Vec<Summary>,
    /// With `spread`: the group and the node of the first 48 keys that match.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<[Option<Name>; 2]>")]
    keys: Vec<Key>,
    /// Why values may be missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
    #[serde(skip)]
    pub(crate) may_be_cached: bool,
}

/// One key's values.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Line {
    #[serde(skip_serializing_if = "Option::is_none")]
    node_group_id: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    node_id: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<Name>,
    points: Vec<Summary>,
    /// The ends of windows that missed their quorum, and the times of results that were withdrawn; at most one a step.
    gaps: Vec<Timestamp>,
    /// The results from before an edit of the resource, where none has been computed in their place.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    former: Vec<Summary>,
    /// The key's latest value, if the range reaches past the present.
    #[serde(skip_serializing_if = "Option::is_none")]
    latest: Option<Latest>,
    /// Its last good value, however old. It is there if the range reaches past the present, and either `latest` is
    /// missing or the chart is empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    last: Option<Summary>,
    /// The rules that watch this key.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    rules: Vec<String>,
}

impl Chart {
    /// Blocks.
    pub(crate) fn new(console: &Console, request: &ChartRequest) -> Self {
        let mut draft = Draft::new(request);
        let warning = draft.fill(console).err().map(|Unreadable(warning)| warning);
        let memory = console.memory();
        let may_be_outdated = draft.has_read_archive && memory.cache.is_unsettled(&request.subject);
        let line = |series: Series| {
            let last = draft.last_values.get(&key_of_series(&series)).copied();
            Line { last, ..Line::new(series, &memory, request) }
        };
        Self {
            may_be_cached: warning.is_none() && !may_be_outdated,
            from: request.from,
            to: request.to,
            step: request.step,
            total: draft.total,
            series: draft.series.into_iter().map(line).collect(),
            spread: draft.spread,
            keys: draft.listed_keys,
            warning,
        }
    }
}

impl Line {
    fn new(series: Series, memory: &Memory, request: &ChartRequest) -> Self {
        let key = key_of_series(&series);
        Self {
            node_group_id: series.group,
            node_id: series.node,
            unit: series.unit,
            points: series.summaries,
            gaps: series.gaps,
            former: series.former,
            latest: memory.latest(&request.subject, &key).filter(|_| request.to > memory.now()),
            last: None,
            rules: memory.watches.of(&request.subject, &key).map(String::from).collect(),
        }
    }
}

/// What has been read for a chart so far.
struct Draft<'a> {
    request: &'a ChartRequest,
    total: usize,
    series: Vec<Series>,
    spread: Vec<Summary>,
    listed_keys: Vec<Key>,
    last_values: BTreeMap<Key, Summary>,
    has_read_archive: bool,
}

/// A key, and its least and greatest value if it has any.
type Reach = (Key, Option<(f64, f64)>);

impl<'a> Draft<'a> {
    fn new(request: &'a ChartRequest) -> Self {
        Self {
            request,
            total: 0,
            series: Vec::new(),
            spread: Vec::new(),
            listed_keys: Vec::new(),
            last_values: BTreeMap::new(),
            has_read_archive: false,
        }
    }

    fn fill(&mut self, console: &Console) -> Result<(), Unreadable> {
        let request = self.request;
        let &ChartRequest { from, to, step, .. } = request;
        let start_of = |key: &Key| request.covers(key).then_some(from);
        let query = Query { from, to, step, start_of: &start_of, max_series: MAX_LINES };

        let is_live = to > console.memory().now();
        self.read(console, query)?;
        if is_live && self.total == 0 {
            // A data folder lists only the keys that have a value from the query's start on.
            self.read(console, Query { from: Timestamp::MIN, ..query })?;
        }

        let complete_from = self.complete_from();
        if from < complete_from
            && let Some(archive) = console.archived_source(&request.subject, self.narrowing())
        {
            self.has_read_archive = true;
            let older = Query { to: complete_from, max_series: usize::MAX, ..query };
            archive.read(&older, &mut |series| self.add_older(series))?;
        }
        if is_live {
            self.add_faulty_node(&console.memory());
            self.find_last_values(console)?;
        }
        Ok(())
    }

    fn read(&mut self, console: &Console, query: Query<'_>) -> Result<(), Unreadable> {
        let source = console.source(&self.request.subject);
        if self.request.has_spread {
            return self.read_spread(&*source, query);
        }
        self.total = source.read(&query, &mut |series| self.series.push(series))?;
        Ok(())
    }

    /// A node that has sent nothing good has no series, and yet its own chart must say what it sends.
    fn add_faulty_node(&mut self, memory: &Memory) {
        let key = (self.request.group.clone(), self.request.node.clone());
        if self.total == 0
            && self.request.covers(&key)
            && memory.latest(&self.request.subject, &key).is_some()
        {
            let (group, node) = key;
            self.series.push(Series { group, node, ..Series::default() });
            self.total = 1;
        }
    }

    /// Memory has no latest result after a restart on a data folder, nor one that came as a correction.
    fn find_last_values(&mut self, console: &Console) -> Result<(), Unreadable> {
        let subject = &self.request.subject;
        let is_empty = self.series.iter().all(|series| series.summaries.is_empty());
        let lacks_latest =
            |series: &&Series| console.memory().latest(subject, &key_of_series(series)).is_none();
        let wanted = Vec::from_iter(self.series.iter().filter(|series| is_empty || lacks_latest(series)));
        self.last_values = last_values(&*console.source(subject), &wanted, self.request.to)?;
        Ok(())
    }

    /// Looks at every key. If there are too many to draw, it reads the outermost again, rather than hold them all.
    fn read_spread(&mut self, source: &dyn Source, query: Query<'_>) -> Result<(), Unreadable> {
        let mut reaches = Vec::<Reach>::new();
        let mut spread = BTreeMap::<i64, Summary>::new();
        self.total = source.read(&Query { max_series: usize::MAX, ..query }, &mut |series| {
            reaches.push((key_of_series(&series), extremes(&series)));
            for &summary in &series.summaries {
                let step = spread.entry(step_of(summary.time, query.step));
                step.and_modify(|sum| *sum = sum.merge(summary)).or_insert(summary);
            }
            if self.series.len() < MAX_LINES {
                self.series.push(series);
            }
        })?;
        reaches.sort_unstable_by(|(one, _), (other, _)| natural_order(one, other));
        self.listed_keys = reaches.iter().take(LISTED_KEYS).map(|(key, _)| key.clone()).collect();
        if self.total > MAX_LINES {
            self.spread = spread.into_values().collect();
            self.series.clear();
            let chosen = outermost(&reaches);
            let from = self.request.from;
            let start_of = |key: &Key| chosen.contains(key).then_some(from);
            source.read(&Query { start_of: &start_of, ..query }, &mut |series| self.series.push(series))?;
        }
        self.series.sort_by(|one, other| natural_order(&key_of_series(one), &key_of_series(other)));
        Ok(())
    }

    /// The time from which every series that was read is complete.
    fn complete_from(&self) -> Timestamp {
        let &ChartRequest { from, to, step, .. } = self.request;
        if self.total == 0 {
            return to;
        }
        match self.series.iter().filter_map(|series| series.complete_from).max() {
            // The step that holds a series' first value may lack earlier ones.
            Some(first) if first > from => Timestamp((step_of(first, step) + 1) * step).min(to),
            _ => from,
        }
    }

    /// A chart that has room for further lines takes any key from the archive. A full one takes only its own.
    fn narrowing(&self) -> Narrowing {
        let request = self.request;
        let keys = if request.keys.is_empty() && self.total >= MAX_LINES {
            self.series.iter().map(key_of_series).collect()
        } else {
            request.keys.iter().cloned().collect()
        };
        Narrowing { group: request.group.clone(), node: request.node.clone(), keys }
    }

    /// A series' own points give way for the steps that the `older` one covers.
    fn add_older(&mut self, older: Series) {
        let &ChartRequest { from, to, step, .. } = self.request;
        let key = key_of_series(&older);
        let Some(series) = self.series.iter_mut().find(|series| key_of_series(series) == key) else {
            self.total += 1;
            if self.series.len() < MAX_LINES {
                self.series.push(older);
            }
            return;
        };
        let times = || older.summaries.iter().map(|summary| summary.time).chain(older.gaps.iter().copied());
        if let Some((first, last)) = times().min().zip(times().max()) {
            let covered = step_of(first, step)..=step_of(last, step);
            series.summaries.retain(|summary| !covered.contains(&step_of(summary.time, step)));
            series.summaries.extend(older.summaries);
            series.summaries.sort_by_key(|summary| summary.time);
            series.gaps.extend(older.gaps);
            series.gaps.sort_unstable();
            series.gaps.dedup_by_key(|gap| step_of(*gap, step));
        }
        // The archive's present results may have filled a hole of its own.
        let mut former = [std::mem::take(&mut series.former), older.former].concat();
        former.sort_by_key(|summary| step_of(summary.time, step));
        former.dedup_by_key(|summary| step_of(summary.time, step));
        series.fill_holes(former, &(from..to), step);
        series.unit = series.unit.take().or(older.unit);
    }
}

/// By turns the key that goes highest and the one that goes lowest, and then those with no value.
fn outermost(reaches: &[Reach]) -> BTreeSet<&Key> {
    let mut highest: Vec<_> = reaches.iter().filter_map(|(key, reach)| Some((key, (*reach)?))).collect();
    let mut lowest = highest.clone();
    highest.sort_by(|(_, (_, max)), (_, (_, other_max))| other_max.total_cmp(max));
    lowest.sort_by(|(_, (min, _)), (_, (other_min, _))| min.total_cmp(other_min));
    let by_turns = highest.iter().zip(&lowest).flat_map(|((high, _), (low, _))| [*high, *low]);

    let mut chosen = BTreeSet::new();
    for key in by_turns.chain(reaches.iter().map(|(key, _)| key)) {
        chosen.insert(key);
        if chosen.len() == MAX_LINES {
            break;
        }
    }
    chosen
}

#[cfg(test)]
#[path = "chart_tests.rs"]
mod tests;
