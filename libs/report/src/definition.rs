//! What a report is made from.

use jiff::tz::TimeZone;
use swale_crds::ingestion::{Calibration, Exclusion};
use swale_crds::report::Source;
use swale_crds::{Filter, GroupBy, Inventories, Kind, Parameters, Selection, Stage};
use swale_events::{Timestamp, topics};

use crate::{Every, Key, Period};

#[derive(Clone)]
pub struct Definition {
    pub name: String,
    pub every: Every,
    pub zone: TimeZone,
    pub inputs: Vec<Input>,
    pub filter: Filter,
    pub inventories: Inventories,
    /// Those of the report's quantities, of any node and date.
    pub calibrations: Vec<Calibration>,
    pub exclusions: Vec<Exclusion>,
    /// The topic, if an input has alerts.
    pub acknowledgements: Option<String>,
}

#[derive(Clone)]
pub struct Input {
    /// A quantity, or a resource as `Kind/name`.
    pub title: String,
    pub topic: String,
    pub content: Content,
}

#[derive(Clone)]
pub enum Content {
    /// Of the quantity in the title. The topic may have others too.
    Readings,
    /// What a SensorCheck has passed on.
    TrustedReadings,
    Results(GroupBy),
    Alerts(Option<Limits>),
}

/// Of a Threshold that has no condition.
#[derive(Clone)]
pub struct Limits {
    /// What it reads, written as an input's title.
    pub watches: String,
    pub above: Option<f64>,
    pub below: Option<f64>,
    /// Its own `where`.
    pub filter: Filter,
}

impl Limits {
    /// How far past a limit the value is. Within the limits, that is 0 or less.
    pub(crate) fn excess(&self, value: f64) -> f64 {
        let over = self.above.map_or(f64::MIN, |limit| value - limit);
        over.max(self.below.map_or(f64::MIN, |limit| limit - value))
    }

    pub(crate) fn are_for(&self, key: &Key) -> bool {
        Selection::new(&self.filter).has(key.group.as_deref(), key.node.as_deref())
    }
}

impl Input {
    fn of(source: &Source) -> Self {
        let Source { above, below, .. } = *source;
        let limits = |watches| Limits { watches, above, below, filter: source.filter.clone() };
        let content = match source.id.kind {
            kind if kind.is_rule() => Content::Alerts(source.watches.clone().map(limits)),
            Kind::SensorCheck => Content::TrustedReadings,
            _ => Content::Results(source.group_by),
        };
        Self { title: source.id.to_string(), topic: source.topic.as_str().into(), content }
    }

    pub(crate) fn has_alerts(&self) -> bool {
        matches!(self.content, Content::Alerts(_))
    }

    pub(crate) fn limits(&self) -> Option<&Limits> {
        if let Content::Alerts(limits) = &self.content { limits.as_ref() } else { None }
    }
}

impl Definition {
    /// None for a stage of another kind than Report.
    pub fn of(stage: &Stage) -> Option<Self> {
        let Parameters::Report(given) = &stage.parameters else { return None };
        let topic = |name: &str| format!("{}{name}", stage.topic_prefix());
        let readings = given.quantities.iter().map(|quantity| Input {
            title: quantity.to_string(),
            topic: topic(topics::MEASUREMENTS),
            content: Content::Readings,
        });
        let inputs = Vec::from_iter(readings.chain(given.sources.iter().map(Input::of)));
        Some(Self {
            name: stage.id.name.to_string(),
            every: given.every,
            zone: TimeZone::get(&given.time_zone).ok()?,
            acknowledgements: inputs.iter().any(Input::has_alerts).then(|| topic(topics::ACKNOWLEDGEMENTS)),
            inputs,
            filter: given.filter.clone(),
            inventories: stage.inventories.clone(),
            calibrations: given.calibrations.clone(),
            exclusions: given.exclusions.clone(),
        })
    }

    /// Each topic to read, and the receive time from which to read it. Late readings may come at any time, so read each to
    /// its end. An excursion may have begun at any time before the period.
    pub fn reads(&self, period: &Period) -> Vec<(String, Timestamp)> {
        let since = |input: &Input| if input.has_alerts() { Timestamp::MIN } else { period.heard_since() };
        let mut reads = Vec::from_iter(self.inputs.iter().map(|input| (input.topic.clone(), since(input))));
        reads.extend(self.acknowledgements.clone().map(|topic| (topic, Timestamp::MIN)));
        reads.sort();
        reads.dedup_by(|later, earlier| later.0 == earlier.0);
        reads
    }
}
