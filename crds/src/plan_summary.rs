//! As much of the plan as the console shows, with each resource's condition. It says nothing in a kind's own terms.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use swale_events::Alert;

use crate::calendar::Length;
use crate::device::Devices;
use crate::rule::Severity;
use crate::window::Shape;
use crate::{Filter, Identity, Inventories, Kind, ResourceId, Stage, sink};

const FORMAT_VERSION: u8 = 1;

/// The one record of the plan's topic. Later releases only add fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanSummary {
    version: u8,
    pub parts: Vec<ResourceSummary>,
    /// What is wrong with the site as a whole, such as a bad manifest or a full disk.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<String>,
    /// The operator's alerts `Site` that are firing. The next operator finds them here after Kafka has deleted their events.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub alerts: Vec<Alert>,
    #[serde(default, skip_serializing_if = "Inventories::is_empty")]
    pub inventories: Inventories,
}

/// One resource.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ResourceSummary {
    pub id: String,
    pub ready: bool,
    pub reason: String,
    pub message: String,
    /// The rest is empty for a resource that can't run.
    pub description: String,
    pub microservice_id: String,
    /// The resources that it reads.
    pub reads: BTreeSet<String>,
    pub gives: Option<Gives>,
    pub quantities: Vec<String>,
    /// Of an Ingestion: its quantities in full, by which the console tells what an unknown name may mean.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accepted: Vec<crate::ingestion::Accepted>,
    /// The values at which it alerts.
    pub limits: Vec<f64>,
    /// The one of them that is an upper limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub above: Option<f64>,
    /// A rule's `where`.
    #[serde(rename = "where", skip_serializing_if = "Filter::is_empty")]
    pub filter: Filter,
    /// The milliseconds between a key's results, if they come at fixed times.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hop: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calendar: Option<Calendar>,
    /// Whether each of its results is in force until the next, as a Schedule's is.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub is_lasting: bool,
    /// Of a Forecast: how many milliseconds its results look ahead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ahead: Option<i64>,
    /// The device that it drives, and the commands that it gives.
    pub device: Option<String>,
    pub commands: Vec<String>,
    /// Behind results: what gives its other commands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command_template: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub devices: Option<Devices>,
    /// For how long its device may have the first of its `commands`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_on: Option<crate::Duration>,
    /// The `copyTo` of its commands, which gets overrides too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy_to: Option<String>,
    /// What is valid, and yet likely a mistake.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    pub group: String,
    pub inputs: Vec<String>,
    /// Its own first.
    pub outputs: Vec<String>,
    /// Whether an edit starts a new computation.
    pub starts_anew: bool,
    /// Of a Sink that can be read back.
    pub archive: Option<sink::Parameters>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<crate::schedule::Parameters>,
    /// Of a Report: its stage, without the Inventories.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report: Option<Box<Stage>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold: Option<Box<crate::threshold::Running>>,
    /// Its stage's, until [`PlanSummary::new`] takes them, so that they are written only once.
    #[serde(skip)]
    pub inventories: Inventories,
    /// Of its alerts, if it gives any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
    /// Of a Sink that is no database.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notifier: Option<Notifier>,
}

/// What gives each result its dates, where windows are whole days. A result's timestamp is its window's end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Calendar {
    pub time_zone: String,
    /// How many milliseconds after midnight a day starts.
    pub starts_at: i64,
    /// A window is so many days and so many months long. A running total counts as its last day.
    pub days: i64,
    pub months: i64,
}

impl Calendar {
    pub(crate) fn of(shape: &Shape) -> Option<Self> {
        const DAY: i64 = 86_400;
        match shape {
            Shape::Days { length, time_zone, starts_at, .. } => {
                let (days, months) = match *length {
                    Length::Days(days) => (days, 0),
                    Length::Weeks(weeks) => (7 * weeks, 0),
                    Length::Months(months) => (0, months),
                };
                Some(Self {
                    time_zone: time_zone.clone(),
                    starts_at: starts_at.duration_since(jiff::civil::Time::midnight()).as_secs() * 1_000,
                    days: days.into(),
                    months: months.into(),
                })
            }
            Shape::Hopping { size, hop } if size.seconds() % DAY == 0 && hop.seconds() % DAY == 0 => {
                Some(Self { time_zone: "UTC".into(), starts_at: 0, days: size.seconds() / DAY, months: 0 })
            }
            Shape::Hopping { .. } | Shape::Sliding { .. } | Shape::Gap { .. } => None,
        }
    }
}

/// Whom a Sink tells, and of which alerts besides those of the rules that it `reads`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notifier {
    pub channel: Channel,
    /// It takes every alert of this severity or more.
    pub alerts: Option<Severity>,
    #[serde(rename = "where")]
    pub filter: Filter,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Channel {
    /// E-mail or Alertmanager, which also get the health alerts that affect their rules.
    Alarm,
    Webhook,
    Mqtt,
    Heartbeat,
    /// Of a later release.
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Gives {
    Measurements,
    GoodMeasurements,
    Results,
    Alerts,
    Commands,
}

impl PlanSummary {
    pub fn new(parts: impl IntoIterator<Item = ResourceSummary>) -> Self {
        let mut parts = Vec::from_iter(parts);
        let taken = parts.iter_mut().map(|part| std::mem::take(&mut part.inventories));
        let inventories =
            taken.fold(Inventories::default(), |kept, one| if kept.is_empty() { one } else { kept });
        Self { version: FORMAT_VERSION, parts, inventories, problems: Vec::new(), alerts: Vec::new() }
    }
}

impl ResourceSummary {
    /// Of the `parts` of a plan, the Actuator that drives a device.
    pub fn driver_of<'a>(parts: &'a [Self], group: &str, device: &str) -> Option<&'a Self> {
        parts.iter().find(|part| part.devices.as_ref().is_some_and(|devices| devices.has(group, device)))
    }

    /// The topics, without their `prefix`, that an override of a device goes to.
    pub fn override_topics<'a>(parts: &'a [Self], prefix: &str, group: &str, device: &str) -> Vec<&'a str> {
        let copy = Self::driver_of(parts, group, device)
            .and_then(|part| part.copy_to.as_ref()?.strip_prefix(prefix));
        [swale_events::topics::COMMANDS].into_iter().chain(copy).collect()
    }

    /// Whether an edit has its history computed again, so that its results from before are former ones.
    pub fn has_former_results(&self) -> bool {
        self.starts_anew || self.id.starts_with("Formula/")
    }

    /// Whether the results that it gave under this microservice ID are its present ones.
    pub fn is_its_computation(&self, microservice_id: &str) -> bool {
        self.microservice_id == microservice_id || !self.has_former_results()
    }

    /// The resource to mend so that this one can run, if this one has no fault of its own.
    pub fn waits_for(&self) -> Option<&str> {
        crate::problem::awaited_in(&self.message).filter(|_| !self.ready)
    }

    /// With nothing but its condition.
    pub fn not_ready(id: &ResourceId, reason: &str, message: String) -> Self {
        Self { id: id.to_string(), reason: reason.into(), message, ..Self::default() }
    }

    pub fn set_not_ready(&mut self, reason: &str, message: &str) {
        (self.ready, self.reason, self.message) = (false, reason.into(), message.into());
    }

    /// It is ready until told otherwise.
    pub fn of(stage: &Stage) -> Self {
        fn texts(all: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
            all.into_iter().map(|one| one.to_string()).collect()
        }
        let computation = stage.parameters.computation();
        let flow = computation.flow().map(|flow| flow.quantity.to_string());
        let mut part = Self {
            id: stage.id.to_string(),
            inventories: stage.inventories.clone(),
            ready: true,
            reason: "Running".into(),
            description: stage.describe(),
            microservice_id: stage.microservice_id.to_string(),
            reads: stage
                .inputs
                .iter()
                .filter_map(|input| Some(input.upstream.as_ref()?.id.to_string()))
                .collect(),
            gives: match stage.id.kind {
                Kind::Ingestion => Some(Gives::Measurements),
                Kind::Splitter => Some(Gives::GoodMeasurements),
                Kind::Actuator => Some(Gives::Commands),
                kind if kind.gives_results() => Some(Gives::Results),
                kind => kind.signs_its_events().then_some(Gives::Alerts),
            },
            quantities: texts(computation.claimed_quantities()).into_iter().chain(flow).collect(),
            group: stage.group.clone(),
            inputs: texts(stage.input_topics()),
            outputs: texts(stage.main_topics()),
            starts_anew: stage.identity == Identity::Parameters,
            warnings: stage.parameters.warnings(),
            severity: computation.severity(),
            filter: computation.rule().map(|rule| rule.filter.clone()).unwrap_or_default(),
            is_lasting: computation.flow().is_some_and(|flow| flow.is_lasting),
            hop: computation.hop().map(|hop| hop.millis()),
            ..Self::default()
        };
        computation.summarize(stage, &mut part);
        part
    }
}
