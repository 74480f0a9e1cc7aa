//! Which values each rule watches.

use std::collections::BTreeMap;

use swale_crds::{Gives, ResourceSummary, Selection};
use swale_events::{Alert, Name};

use crate::key::Key;

/// By rule.
#[derive(Default)]
pub(crate) struct Watches(BTreeMap<String, Watch>);

pub(crate) struct Watch {
    /// Each a quantity, or the `Kind/name` of a resource with results.
    pub(crate) subjects: Vec<Name>,
    selection: Selection,
    /// An alert whose value is above this is about high values.
    middle: Option<f64>,
}

impl Watches {
    pub(crate) fn new(parts: &[ResourceSummary]) -> Self {
        let subject = |topic: &String| {
            parts.iter().find_map(|part| match part.gives? {
                Gives::Results if part.outputs.first() == Some(topic) => Some(&part.id),
                Gives::GoodMeasurements => {
                    part.quantities.get(part.outputs.iter().position(|one| one == topic)?)
                }
                _ => None,
            })
        };
        let watch = |rule: &ResourceSummary| Watch {
            subjects: rule.inputs.iter().filter_map(subject).map(Name::from).collect(),
            selection: Selection::new(&rule.filter),
            middle: match (&rule.limits[..], rule.above) {
                ([below, above], _) => Some(below.midpoint(*above)),
                ([_], above) => Some(if above.is_some() { f64::NEG_INFINITY } else { f64::INFINITY }),
                _ => None,
            },
        };
        let rules = parts.iter().filter(|part| part.gives == Some(Gives::Alerts));
        Self(rules.map(|rule| (rule.id.clone(), watch(rule))).collect())
    }

    pub(crate) fn get(&self, rule: &str) -> Option<&Watch> {
        self.0.get(rule)
    }

    /// The rules that watch one key of a subject.
    pub(crate) fn of(&self, subject: &str, key: &Key) -> impl Iterator<Item = &str> {
        let is_watching =
            move |watch: &Watch| watch.subjects.iter().any(|one| one == subject) && watch.covers(key);
        self.0.iter().filter(move |(_, watch)| is_watching(watch)).map(|(rule, _)| rule.as_str())
    }
}

impl Watch {
    pub(crate) fn covers(&self, (group, node): &Key) -> bool {
        self.selection.has(group.as_deref(), node.as_deref())
    }

    /// None unless the rule has limits.
    pub(crate) fn is_too_high(&self, alert: &Alert) -> Option<bool> {
        self.middle.map(|middle| alert.value > middle)
    }
}
