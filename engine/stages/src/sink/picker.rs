//! Which events are a Sink's. Measurements, alerts and commands share their topics with those of other resources.

use serde::Deserialize;
use swale_crds::Selection;
use swale_crds::rule::Severity;
use swale_crds::sink::Parameters;
use swale_events::{Alert, Name, Quality};

/// As much of any event as says what it is about.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Head {
    pub(super) name: Option<Name>,
    pub(super) source: Option<Name>,
    pub(super) node_group_id: Option<Name>,
    pub(super) node_id: Option<Name>,
    revision: Option<u32>,
    #[serde(default)]
    quality: Quality,
}

impl Head {
    /// Whether it is a result that only says that there is no value. A store would take its `value` for a figure.
    pub(super) fn is_void(&self) -> bool {
        self.revision == Some(0) && self.source.is_some() && !self.quality.is_good()
    }

    pub(super) fn is_correction(&self) -> bool {
        self.revision > Some(0)
    }
}

pub(super) struct Picker {
    quantities: Vec<String>,
    sources: Vec<String>,
    /// The sources whose alerts `from` gives.
    rules: Vec<String>,
    severity: Option<Severity>,
    takes_health_of_rules: bool,
    selection: Selection,
}

pub(super) fn severity(alert: &Alert) -> Severity {
    alert.severity.parse().unwrap_or_default()
}

impl Picker {
    pub(super) fn new(parameters: &Parameters) -> Self {
        let rules = parameters.sources.iter().filter(|id| id.kind.is_rule());
        Self {
            quantities: parameters.quantities.iter().map(ToString::to_string).collect(),
            sources: parameters.sources.iter().map(ToString::to_string).collect(),
            rules: rules.map(ToString::to_string).collect(),
            severity: parameters.alerts,
            takes_health_of_rules: parameters.destination.takes_health_of_rules(),
            selection: Selection::new(&parameters.filter),
        }
    }

    /// Whether its `where` has the event's group and node.
    pub(super) fn has_place(&self, head: &Head) -> bool {
        self.selection.has(head.node_group_id.as_deref(), head.node_id.as_deref())
    }

    pub(super) fn has_quantity(&self, head: &Head) -> bool {
        self.quantities.iter().any(|quantity| head.name.as_deref() == Some(quantity))
    }

    pub(super) fn has_source(&self, head: &Head) -> bool {
        self.sources.iter().any(|source| head.source.as_deref() == Some(source))
    }

    pub(super) fn has_alert(&self, alert: &Alert) -> bool {
        let is_severe = self.severity.is_some_and(|least| severity(alert) >= least);
        let affects_a_rule =
            self.takes_health_of_rules && alert.affects.iter().any(|rule| self.rules.contains(rule));
        (is_severe || affects_a_rule || self.rules.contains(&alert.source))
            && self.selection.has(alert.node_group_id.as_deref(), alert.node_id.as_deref())
    }
}
