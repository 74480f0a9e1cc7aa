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
use crate::series::{Narrowing, Query, Source, Unreadable, extremes, key_of_series, step_of};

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
    pub(crate) warning: Option<String>,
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
    /// The ends of windows that missed their quorum, at most one a step.
    gaps: Vec<Timestamp>,
    /// The key's latest value, if the range reaches past the present.
    #[serde(skip_serializing_if = "Option::is_none")]
    latest: Option<Latest>,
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
        Self {
            from: request.from,
            to: request.to,
            step: request.step,
            total: draft.total,
            series: draft.series.into_iter().map(|series| Line::new(series, &memory, request)).collect(),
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
            latest: memory.latest(&request.subject, &key).filter(|_| request.to > memory.now()),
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
}

/// A key, and its least and greatest value if it has any.
type Reach = (Key, Option<(f64, f64)>);

impl<'a> Draft<'a> {
    fn new(request: &'a ChartRequest) -> Self {
        Self { request, total: 0, series: Vec::new(), spread: Vec::new(), listed_keys: Vec::new() }
    }

    fn fill(&mut self, console: &Console) -> Result<(), Unreadable> {
        let request = self.request;
        let &ChartRequest { from, to, step, .. } = request;
        let start_of = |key: &Key| request.covers(key).then_some(from);
        let query = Query { from, to, step, start_of: &start_of, max_series: MAX_LINES };

        let source = console.source(&request.subject);
        if request.has_spread {
            self.read_spread(&*source, query)?;
        } else {
            self.total = source.read(&query, &mut |series| self.series.push(series))?;
        }
        drop(source);

        let complete_from = self.complete_from();
        if from < complete_from
            && let Some(archive) = console.archived_source(&request.subject, self.narrowing())
        {
            let older = Query { to: complete_from, max_series: usize::MAX, ..query };
            archive.read(&older, &mut |series| self.add_older(series))?;
        }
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
            let start_of = |key: &Key| chosen.contains(key).then_some(query.from);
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
        let step = self.request.step;
        let key = key_of_series(&older);
        let Some(series) = self.series.iter_mut().find(|series| key_of_series(series) == key) else {
            self.total += 1;
            if self.series.len() < MAX_LINES {
                self.series.push(older);
            }
            return;
        };
        let Some((first, last)) = older.summaries.first().zip(older.summaries.last()) else { return };
        let covered = step_of(first.time, step)..=step_of(last.time, step);
        series.summaries.retain(|summary| !covered.contains(&step_of(summary.time, step)));
        series.summaries.extend(older.summaries);
        series.summaries.sort_by_key(|summary| summary.time);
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
mod tests {
    use serde_json::json;
    use swale_crds::PlanSummary;
    use swale_events::topics;

    use super::*;
    use crate::key::Search;
    use crate::settings::Settings;

    #[test]
    fn a_spread_draws_the_outermost_keys_even_if_they_differ_only_in_the_ninth_digit() {
        let settings =
            Settings { history: 1_000, history_bytes: 1 << 20, secrets: "".into(), is_replay: true };
        let console = Console::new(&settings);
        console.show_plan(PlanSummary::new([]));
        for node in 0..12 {
            let value = 500_000_000 + node;
            let reading = json!({"name": "meter", "value": value, "nodeId": node.to_string(), "timestamp": 5, "receivedAt": 5});
            console.show_event(topics::MEASUREMENTS, reading.to_string().as_bytes());
        }
        let request = ChartRequest {
            subject: "meter".into(),
            group: None,
            node: None,
            search: Search::default(),
            keys: BTreeSet::new(),
            has_spread: true,
            from: Timestamp(0),
            to: Timestamp(10),
            step: 10,
        };
        let chart = Chart::new(&console, &request);
        let drawn: Vec<_> = chart.series.iter().filter_map(|line| line.node_id.as_deref()).collect();
        assert_eq!(drawn, ["0", "1", "2", "3", "8", "9", "10", "11"]);
        assert_eq!((chart.spread[0].min, chart.spread[0].max), (500_000_000.0, 500_000_011.0));
    }
}
