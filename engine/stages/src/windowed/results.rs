//! What goes out for a window, whatever its shape.

use std::sync::Arc;

use serde_json::value::{RawValue, to_raw_value};
use swale_crds::Selection;
use swale_crds::statistic::Statistic;
use swale_crds::windowed::Parameters;
use swale_events::{Bounds, Measurement, Name, Notice, Reason, Timestamp, Window};

use super::expected::ExpectedNodes;
use super::summary::{Summary, Wanted};
use super::units::Units;
use super::values::{Values, is_radians};
use crate::event::{Event, WindowDetails};
use crate::key::Key;
use crate::output::{Outbox, Port};
use crate::readings;
use crate::state::{Stored, Table, Tag};
use crate::task::Arrival;

pub(super) struct Results {
    pub(super) parameters: Parameters,
    pub(super) selection: Selection,
    pub(super) values: Values,
    pub(super) units: Units,
    json: Arc<RawValue>,
    expected: ExpectedNodes,
    /// With a model: a running mean of the standard deviations in each key's windows.
    unrest: Table<Key, f64>,
}

/// A result lists its readings up to this many.
const MAX_LISTED: usize = 1_000;
/// Likewise where each reading gives a result, so that what goes out is no large multiple of what comes in.
const MAX_LISTED_AT_EACH_READING: usize = 100;
/// The weight of the newest window in [`Results::unrest`].
const UNREST_WEIGHT: f64 = 0.1;

/// One window of one key, as of a timestamp.
pub(super) struct Due<'a> {
    pub(super) key: &'a Key,
    pub(super) unit: Option<&'a str>,
    pub(super) window: Window,
    /// The part of the window that the value is of: with `hold`, what is still to come is left out of a value so far.
    pub(super) span: Window,
    pub(super) timestamp: Timestamp,
}

impl<'a> Due<'a> {
    pub(super) fn at_close(key: &'a Key, unit: Option<&'a str>, window: Window) -> Self {
        Self { key, unit, window, span: window, timestamp: window.end }
    }
}

impl Results {
    pub(super) fn new(parameters: &Parameters) -> Self {
        let mut public = parameters.clone();
        public.model = None;
        public.is_awaited = false;
        let json = to_raw_value(&public).expect("parameters have text keys").into();
        Self {
            parameters: parameters.clone(),
            selection: Selection::new(&parameters.filter),
            values: Values::new(parameters),
            units: Units::new(parameters),
            json,
            expected: ExpectedNodes::default(),
            unrest: Table::new(Tag::Unrest),
        }
    }

    pub(super) fn select(&self, reading: &Measurement) -> Option<Arrival> {
        let arrival = readings::select_with_corrections(&self.selection, reading);
        arrival.filter(|_| !reading.is_correction() || self.parameters.takes_corrections())
    }

    pub(super) fn forget(&mut self, key: &Key) {
        self.unrest.remove(key);
        self.units.changes.remove(key);
    }

    pub(super) fn state(&mut self) -> [&mut dyn Stored; 2] {
        [&mut self.unrest, &mut self.units.changes]
    }

    pub(super) fn grace(&self) -> i64 {
        self.parameters.window.grace.millis()
    }

    pub(super) fn is_at_each_reading(&self) -> bool {
        self.parameters.is_at_each_reading()
    }

    /// What a summary must hold, if it is for a result that goes out now.
    pub(super) fn wanted(&self, out: &Outbox<'_>) -> Wanted {
        let statistic = self.parameters.statistic();
        let has_model = self.parameters.model.is_some() || self.parameters.is_learning;
        Wanted {
            statistic,
            readings: out.sender.lists_readings,
            max_listed: if self.is_at_each_reading() { MAX_LISTED_AT_EACH_READING } else { MAX_LISTED },
            deviation: has_model || statistic == Statistic::StandardDeviation,
        }
    }

    /// The value so far, for a reading at `time` whose key's newest is at `newest`.
    pub(super) fn so_far<'a>(&self, closing: Due<'a>, time: Timestamp, newest: Timestamp) -> Due<'a> {
        let Window { start, end } = closing.window;
        let end = if self.parameters.options.hold.is_some() { end.min(newest) } else { end };
        Due { span: Window { start, end }, timestamp: time + self.values.shift, ..closing }
    }

    /// With `hold`: the share of the span in which a value was in force.
    fn coverage(&self, Due { span, .. }: &Due<'_>, summary: &Summary) -> Option<f64> {
        let share = || {
            if span.end > span.start { summary.weight as f64 / (span.end - span.start) as f64 } else { 1.0 }
        };
        self.parameters.options.hold.map(|_| share().min(1.0))
    }

    fn unit(&self, source: Option<&str>) -> Option<Name> {
        let (options, statistic) = (&self.parameters.options, self.parameters.statistic());
        let derived = match statistic {
            _ if options.of.is_some() => None,
            Statistic::Count | Statistic::Integral => None,
            Statistic::CircularMean if source.is_some_and(is_radians) => Some("degrees"),
            _ => source,
        };
        options.unit.as_deref().or(derived).map(Name::from)
    }

    /// Gives the window's value, or says why there is none.
    pub(super) fn report(
        &mut self,
        due: &Due<'_>,
        mut summary: Summary,
        out: &mut Outbox<'_>,
    ) -> Result<(), Reason> {
        let (Due { key, .. }, statistic) = (due, self.parameters.statistic());
        let coverage = self.coverage(due, &summary);
        // A reading that has only just come has been in force for no time.
        summary.nodes = summary.nodes.max(usize::from(coverage.is_some()));
        if summary.nodes < self.parameters.minimum_nodes {
            return Err(Reason::QuorumNotMet);
        }
        if coverage.is_some_and(|share| share < self.parameters.options.minimum_coverage) {
            out.count(Reason::CoverageNotMet, 1);
            return Err(Reason::CoverageNotMet);
        }
        if self.values.shift > 0 {
            summary.listed.iter_mut().for_each(|(_, (time, _))| *time = *time + self.values.shift);
        }
        let converted = self.units.convert(key, due.unit, due.window, &mut summary);
        let evidence = self.evidence(due, &summary);
        let measurement = Measurement {
            name: self.parameters.result_name().as_str().into(),
            value: summary.value,
            unit: self.unit(converted.as_deref().or(due.unit)),
            node_id: key.node.clone(),
            node_group_id: key.group.clone(),
            timestamp: due.timestamp,
            received_at: out.now,
            window: Some(due.window),
            revision: Some(0),
            bounds: evidence.and_then(|evidence| self.bounds(summary.value, evidence)),
            incomplete_before: out.sender.incomplete.of_window(due.window),
            ..Measurement::default()
        };
        let details = WindowDetails {
            window: due.window,
            contributing_nodes: summary.nodes,
            expected_nodes: self.expected_nodes(due),
            coverage,
            readings: summary.listed,
            evidence: evidence.filter(|_| self.parameters.is_learning),
            parameters: self.json.clone(),
        };
        let (result, group) =
            (Event::from_result(measurement, &out.sender.origin, Some(details)), key.group.as_deref());
        if summary.value.is_finite() {
            out.emit(Port::Main, group, result);
        } else {
            let message = match statistic {
                Statistic::CircularMean => "the directions cancel out, so they have no mean",
                _ => "the values are too large to sum up",
            };
            out.reject(Reason::NotFinite, message, group, result.json());
        }
        Ok(())
    }

    fn expected_nodes(&mut self, due: &Due<'_>) -> Option<usize> {
        self.expected.count((due.key, due.window), &self.parameters.inventories, &self.selection)
    }

    /// What an error model sees of a window, if there is one to see it.
    fn evidence(&mut self, due: &Due<'_>, summary: &Summary) -> Option<[f64; 3]> {
        (self.parameters.model.is_some() || self.parameters.is_learning).then(|| {
            let recent = self.unrest.get(due.key).copied().unwrap_or(summary.deviation);
            if summary.weight > 1 && summary.deviation.is_finite() {
                self.unrest.insert(due.key, recent + (summary.deviation - recent) * UNREST_WEIGHT);
            }
            [summary.weight as f64, summary.deviation, recent]
        })
    }

    fn bounds(&self, value: f64, evidence: [f64; 3]) -> Option<Bounds> {
        let (model, confidence) =
            (self.parameters.model.as_ref()?, self.parameters.error_bounds.as_ref()?.confidence());
        let error = model.error(model.features(evidence), confidence);
        Some(Bounds {
            lower: (value - error).max(f64::MIN),
            upper: (value + error).min(f64::MAX),
            confidence,
        })
    }

    /// Gives a result, or else a notice.
    pub(super) fn close(&mut self, due: &Due<'_>, summary: Summary, out: &mut Outbox<'_>) {
        let (contributing_nodes, coverage) = (summary.nodes, self.coverage(due, &summary));
        let Err(reason) = self.report(due, summary, out) else { return };
        let describe = |share: f64| {
            let least = self.parameters.options.minimum_coverage;
            format!(
                "a value was in force for {:.3} of the window, and minimumCoverage is {least}",
                (share * 1e3).floor() / 1e3
            )
        };
        let message = coverage.map(describe);
        let notice = Notice {
            contributing_nodes,
            expected_nodes: self.expected_nodes(due),
            minimum_nodes: self.parameters.minimum_nodes,
            coverage,
            message,
            ..out.notice(reason, due.key, due.window)
        };
        out.count(reason, usize::from(reason == Reason::QuorumNotMet));
        out.emit(Port::Notices, due.key.group.as_deref(), Event::encoded(&notice));
    }
}
