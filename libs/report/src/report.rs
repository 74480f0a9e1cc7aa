//! A finished report.

use std::collections::HashSet;
use std::fmt;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use swale_events::{Name, Timestamp};

use crate::excursions::MAX_EXCURSIONS;
use crate::record::{List, Record};
use crate::spool::Value;
use crate::trace::Trace;
use crate::words::{counted, local_time, printable};
use crate::{Error, Excursion, Key, Series};

/// The page has a chart and the days of no more series than this, so that a browser can open it and a mail can hold it.
pub(crate) const MAX_CHARTS: usize = 1_000;
const MAX_NAMED_SILENT: usize = 10;

pub struct Report {
    /// From 1 on, the page and the workbook say that they replace earlier ones.
    pub revision: u32,
    /// The caller's own warnings, which go at the top.
    pub remarks: Vec<String>,
    /// By input, group and node.
    pub series: Vec<Series>,
    /// In the order of their starts.
    pub excursions: Vec<Excursion>,
    /// The places of the excursions, by the input that their rule watches, and by their key.
    watched: HashMap<(usize, Key), Vec<usize>>,
    pub(crate) record: Record,
    digest: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub nodes: usize,
    /// Those that lack one of their inputs for the whole period.
    pub silent_nodes: usize,
    pub values: u64,
    pub gaps: usize,
    pub excursions: usize,
    pub unacknowledged: usize,
    /// Without a rule among its inputs, a report knows of no excursions.
    pub has_rules: bool,
}

impl Report {
    pub(crate) fn new(record: Record, lists: &[List], excursions: Vec<Excursion>) -> Result<Self, Error> {
        let inputs = &record.definition.inputs;
        let mut watched: HashMap<_, Vec<_>> = HashMap::default();
        for (place, excursion) in excursions.iter().enumerate() {
            if let Some(limits) = inputs[excursion.input].limits()
                && let Some(input) = inputs.iter().position(|input| input.title == limits.watches)
            {
                watched.entry((input, excursion.key.clone())).or_default().push(place);
            }
        }
        let (remarks, series, digest) = Default::default();
        let mut report = Self { revision: 0, remarks, series, excursions, watched, record, digest };
        let mut digest = Sha256::new();
        for list in lists {
            let values = report.record.settled(list.input, list.number)?;
            report.digest_values(list, &values, &mut digest);
            report.find_peaks(list, &values);
            report.series.extend(report.record.series_of(list, &values));
        }
        report.digest_excursions(&mut digest);
        report.digest = hex::encode(&digest.finalize()[..16]);
        report.trace_charts()?;
        Ok(report)
    }

    fn digest_values(&self, list: &List, values: &[Value], digest: &mut Sha256) {
        for run in values.chunk_by(|one, other| one.unit == other.unit) {
            let title = &self.record.definition.inputs[list.input].title;
            let unit = &self.record.units[usize::from(run[0].unit)];
            digest.update(
                serde_json::json!([title, list.key.group, list.key.node, unit, run.len()]).to_string(),
            );
            for value in run {
                digest.update(value.time.0.to_le_bytes());
                digest.update(value.number.to_le_bytes());
            }
        }
    }

    fn digest_excursions(&self, digest: &mut Sha256) {
        for excursion @ Excursion { key, .. } in &self.excursions {
            let title = &self.record.definition.inputs[excursion.input].title;
            let span = excursion.span().intersection(self.record.period.window);
            digest.update(serde_json::json!([title, key.group, key.node, span.start, span.end]).to_string());
        }
    }

    fn find_peaks(&mut self, list: &List, values: &[Value]) {
        for place in self.excursions_of(list.input, &list.key) {
            let excursion = &mut self.excursions[place];
            if let Some(limits) = self.record.definition.inputs[excursion.input].limits() {
                excursion.find_peak(values, limits, &self.record.units);
            }
        }
    }

    /// The places of those whose rule reads these values, in order.
    pub(crate) fn excursions_of(&self, input: usize, key: &Key) -> Vec<usize> {
        let found = key.with_wider().into_iter().filter_map(|wider| self.watched.get(&(input, wider)));
        let mut places = Vec::from_iter(found.flatten().copied());
        places.retain(|place| {
            let excursion = &self.excursions[*place];
            let limits = self.record.definition.inputs[excursion.input].limits();
            excursion.key == *key || limits.is_some_and(|limits| limits.are_for(key))
        });
        places.sort_unstable();
        places
    }

    /// If there is no room for all, those with an excursion come first, and then those with a gap.
    fn trace_charts(&mut self) -> Result<(), Error> {
        let mut places = Vec::from_iter(0..self.series.len());
        places.sort_by_cached_key(|place| {
            let series = &self.series[*place];
            (self.excursions_of(series.input, &series.key).is_empty(), series.gap_count == 0)
        });
        for place in places.into_iter().take(MAX_CHARTS) {
            let series = &mut self.series[place];
            let mut values = self.record.settled(series.input, series.list)?;
            let coverage = self.record.coverage(&series.key, &values);
            values.retain(|value| value.unit == series.unit_number);
            series.trace = Some(Trace::of(&values, &coverage.gaps, self.record.period.window));
        }
        Ok(())
    }

    /// It changes with the period's settled values, and with its excursions as far as they lie within it. So what
    /// happens after the period, such as an acknowledgement or a new label, is no reason for a revision.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    pub fn title(&self) -> String {
        format!("{}, {}", self.record.definition.name, self.record.period)
    }

    pub fn file_stem(&self) -> String {
        format!("{}-{}", self.record.definition.name, self.record.period.first_day)
    }

    pub fn summary(&self) -> Summary {
        let has_nodes = self.series.iter().any(|series| series.key.node.is_some());
        let nodes = |is_counted: fn(&Series) -> bool| {
            let keys = self.series.iter().filter(|series| is_counted(series)).map(|series| &series.key);
            HashSet::<_>::from_iter(keys.filter(|key| key.node.is_some() || !has_nodes)).len()
        };
        Summary {
            nodes: nodes(|_| true),
            silent_nodes: nodes(Series::is_silent),
            values: self.series.iter().map(|series| series.whole.count as u64).sum(),
            gaps: self.each_list().map(|series| series.gap_count).sum(),
            excursions: self.excursions.len(),
            unacknowledged: self.excursions.iter().filter(|one| one.acknowledged.is_none()).count(),
            has_rules: self.record.definition.inputs.iter().any(|input| input.has_alerts()),
        }
    }

    /// One series for each node and input, whatever its units.
    pub(crate) fn each_list(&self) -> impl Iterator<Item = &Series> {
        self.series.chunk_by(|one, other| one.list == other.list).map(|same| &same[0])
    }

    /// What a reader must know before any figure.
    pub fn warnings(&self) -> Vec<String> {
        let Record { definition, period, now, kept_from, .. } = &self.record;
        let mut warnings = Vec::new();
        if self.revision > 0 {
            warnings.push(format!(
                "Revised (revision {}). Late or corrected readings have changed this report, and it replaces the earlier ones.",
                self.revision
            ));
        }
        if *now < period.window.end {
            warnings.push(format!(
                "Unfinished. The period is not over, and this is its record up to {}.",
                self.when(*now)
            ));
        }
        if *kept_from > period.window.start {
            let time = self.when(*kept_from);
            warnings.push(format!(
                "Incomplete. What was recorded before {time} is no longer kept, and is missing here."
            ));
        }
        if self.record.alerts_kept_from > period.window.start.max(*kept_from) {
            let time = self.when(self.record.alerts_kept_from);
            warnings.push(format!(
                "Incomplete. Alerts or acknowledgements from before {time} may no longer be kept."
            ));
        }
        let inputs = definition.inputs.iter().enumerate().filter(|(_, input)| !input.has_alerts());
        warnings.extend(inputs.filter_map(|(place, _)| self.silence_of(place)));
        if self.record.has_more_excursions {
            warnings.push(format!(
                "There are too many excursions, and only the first {MAX_EXCURSIONS} are counted."
            ));
        }
        warnings.extend(self.remarks.iter().cloned());
        warnings
    }

    /// Names the nodes that have no value of an input, since among hundreds a reader would miss them.
    fn silence_of(&self, input: usize) -> Option<String> {
        let title = self.title_of(input);
        let all = || self.series.iter().filter(|series| series.input == input);
        if all().all(|series| series.whole.count == 0) {
            return Some(format!("There are no values of {title} in this period."));
        }
        let silent = Vec::from_iter(all().filter(|series| series.is_silent()).map(|series| &series.key));
        let describe = |key: &&Key| match self.label(key) {
            Some(label) => format!("{label} ({})", key.path()),
            None => key.path(),
        };
        let mut names = Vec::from_iter(silent.iter().take(MAX_NAMED_SILENT).map(describe)).join(", ");
        if silent.len() > MAX_NAMED_SILENT {
            names += &format!(" and {} more", silent.len() - MAX_NAMED_SILENT);
        }
        (!silent.is_empty()).then(|| format!("There are no values of {title} from {}.", printable(&names)))
    }

    /// With its year.
    pub(crate) fn when(&self, time: Timestamp) -> String {
        local_time(time, &self.record.period.zone, "%-d %b %Y %H:%M")
    }

    /// In milliseconds. One that goes on is counted up to the period's end.
    pub(crate) fn length_of(&self, excursion: &Excursion) -> i64 {
        (excursion.end.unwrap_or(self.record.so_far().end) - excursion.start).max(0)
    }

    pub(crate) fn label(&self, key: &Key) -> Option<Name> {
        self.record.definition.inventories.label(key.group.as_deref(), key.node.as_deref())
    }

    pub(crate) fn title_of(&self, input: usize) -> &str {
        &self.record.definition.inputs[input].title
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (values, nodes) = (counted(self.values as usize, "value"), counted(self.nodes, "node"));
        write!(f, "It has {values} of {nodes}, with {}.", counted(self.gaps, "gap"))?;
        if self.silent_nodes > 0 {
            write!(f, " {} gave no value.", counted(self.silent_nodes, "node"))?;
        }
        match (self.excursions, self.unacknowledged) {
            _ if !self.has_rules => Ok(()),
            (0, _) => write!(f, " No excursion was recorded."),
            (1, 0) => write!(f, " There was 1 excursion, which was acknowledged."),
            (1, _) => write!(f, " There was 1 excursion, which was not acknowledged."),
            (all, 0) => write!(f, " There were {}, all acknowledged.", counted(all, "excursion")),
            (all, open) if all == open => {
                write!(f, " There were {}, none acknowledged.", counted(all, "excursion"))
            }
            (all, open) => {
                write!(f, " There were {}, {open} of them not acknowledged.", counted(all, "excursion"))
            }
        }
    }
}
