//! What goes out for a window, whatever its shape.

use serde_json::value::{RawValue, to_raw_value};
use swale_crds::error_model;
use swale_crds::window::Time;
use swale_crds::windowed::{Parameters, Statistic};
use swale_events::{Bounds, Measurement, Notice, Reason, Timestamp, Window, WindowResult};

use super::summary::Summary;
use crate::key::Key;
use crate::output::Outbox;
use crate::readings::{self, Selection};
use crate::state::{Table, Tag};

pub(super) struct Results {
    pub(super) parameters: Parameters,
    pub(super) selection: Selection,
    json: Box<RawValue>,
    /// With a model: a running mean of the standard deviations in each key's windows.
    pub(super) unrest: Table<Key, f64>,
}

/// The weight of the newest window in it.
const UNREST_WEIGHT: f64 = 0.1;

/// One window of one key, as of a timestamp.
pub(super) struct Due<'a> {
    pub(super) key: &'a Key,
    pub(super) unit: Option<&'a str>,
    pub(super) window: Window,
    pub(super) timestamp: Timestamp,
    pub(super) revision: u32,
}

impl<'a> Due<'a> {
    pub(super) fn at_close(key: &'a Key, unit: Option<&'a str>, window: Window) -> Self {
        Self { key, unit, window, timestamp: window.end, revision: 0 }
    }
}

impl Results {
    pub(super) fn new(parameters: &Parameters) -> Self {
        let mut public = parameters.clone();
        public.model = None;
        let json = to_raw_value(&public).expect("parameters have text keys");
        Self {
            parameters: parameters.clone(),
            selection: Selection::new(&parameters.filter),
            json,
            unrest: Table::new(Tag::Unrest),
        }
    }

    pub(super) fn grace(&self) -> i64 {
        self.parameters.window.grace.millis()
    }

    /// The time that places `reading` in windows.
    pub(super) fn time_of(&self, reading: &Measurement) -> Timestamp {
        match self.parameters.window.time {
            Time::Event => readings::place(reading),
            Time::Ingestion => reading.received_at,
        }
    }

    /// Gives the window's value if the quorum is met, and says whether it was.
    pub(super) fn report(&mut self, due: &Due<'_>, summary: &Summary, out: &mut Outbox<'_>) -> bool {
        let (Due { key, .. }, statistic) = (due, self.parameters.statistic());
        if summary.nodes < self.parameters.minimum_nodes {
            return false;
        }
        let (readings, evidence) = (summary.readings(), self.evidence(due, summary));
        let result = WindowResult {
            name: &self.parameters.quantity,
            value: summary.value,
            unit: due.unit.filter(|_| statistic != Statistic::Count),
            node_id: key.node.as_deref(),
            node_group_id: key.group.as_deref(),
            timestamp: due.timestamp,
            received_at: out.now,
            source: &out.sender.source,
            microservice_id: &out.sender.microservice_id,
            window: due.window,
            contributing_nodes: summary.nodes,
            revision: due.revision,
            readings: readings.as_deref(),
            bounds: evidence.and_then(|evidence| self.bounds(summary.value, evidence)),
            evidence: evidence.filter(|_| self.parameters.is_learning),
            parameters: &self.json,
        };
        if summary.value.is_finite() {
            out.send(0, key.group.as_deref(), &result);
        } else {
            let original = serde_json::to_vec(&result).unwrap_or_default();
            out.reject(
                Reason::NotFinite,
                "the values are too large to sum up",
                key.group.as_deref(),
                &original,
            );
        }
        true
    }

    /// What an error model sees of a window, if there is one to see it.
    fn evidence(&mut self, due: &Due<'_>, summary: &Summary) -> Option<[f64; 3]> {
        (self.parameters.model.is_some() || self.parameters.is_learning).then(|| {
            let recent = self.unrest.get(due.key).copied().unwrap_or(summary.deviation);
            if due.revision == 0 && summary.count > 1 && summary.deviation.is_finite() {
                self.unrest.insert(due.key, recent + (summary.deviation - recent) * UNREST_WEIGHT);
            }
            [summary.count as f64, summary.deviation, recent]
        })
    }

    fn bounds(&self, value: f64, evidence: [f64; 3]) -> Option<Bounds> {
        let (model, confidence) =
            (self.parameters.model.as_ref()?, self.parameters.error_bounds.as_ref()?.confidence());
        let error = model.error(error_model::Spec::features(model.expected_readings, evidence), confidence);
        Some(Bounds {
            lower: (value - error).max(f64::MIN),
            upper: (value + error).min(f64::MAX),
            confidence,
        })
    }

    /// Gives a result, or else a notice.
    pub(super) fn close(&mut self, due: &Due<'_>, summary: &Summary, out: &mut Outbox<'_>) {
        if !self.report(due, summary, out) {
            let notice = Notice {
                reason: Reason::QuorumNotMet,
                node_id: due.key.node.as_deref(),
                node_group_id: due.key.group.as_deref(),
                window: due.window,
                contributing_nodes: summary.nodes,
                minimum_nodes: self.parameters.minimum_nodes,
                source: &out.sender.source,
                microservice_id: &out.sender.microservice_id,
                received_at: out.now,
            };
            out.notify(notice.reason, due.key.group.as_deref(), &notice);
        }
    }
}
