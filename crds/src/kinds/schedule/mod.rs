//! A value by the time of day, which people may change for a while.
//!
//! A `period` says on which days and between which moments it counts, and `sun` dates those that follow the sun.
//! The `timetable` makes of them the value at any time.

mod period;
mod sun;
mod timetable;

use std::collections::{BTreeMap, BTreeSet};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use swale_events::{ScheduleChange, topics};

use self::period::{Period, PeriodSpec};
pub use self::timetable::{Step, Timetable};
use super::inputs::Location;
use crate::input::{in_words, route};
use crate::plan::{Draft, OWN_TOPIC, Upstreams};
use crate::problem::{Problems, check_text};
use crate::spelling::did_you_mean;
use crate::{
    Duration, Flow, GroupBy, Identity, MicroserviceId, Quantity, ResourceSummary, Runtime, Stage, schema,
};

const MAX_GROUPS: usize = 1_000;
const MAX_PERIODS: usize = 100;
const DEFAULT_NAME: &str = "schedule";
const RANGE_ORDER: &str = "`min` must not be above `max`";

/// Which value holds when.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "kubernetes", derive(kube::CustomResource))]
#[cfg_attr(
    feature = "kubernetes",
    kube(
        group = "swale.dev",
        version = "v1alpha1",
        kind = "Schedule",
        namespaced,
        status = "crate::Status",
        doc = "A value by the time of day, which people may change for a while."
    )
)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Spec {
    /// The groups that each have a value, named in full. With none, the whole site has one.
    #[serde(default)]
    #[schemars(with = "Vec<schema::Text>", length(max = MAX_GROUPS))]
    groups: BTreeSet<String>,
    /// What its results call the value. By default `schedule`.
    #[schemars(with = "Option<schema::Quantity>")]
    name: Option<String>,
    /// The value's unit.
    #[schemars(with = "Option<schema::Text>")]
    unit: Option<String>,
    /// The value outside all periods: one number, or numbers by group and `*`. By default 0.
    #[serde(default)]
    #[schemars(schema_with = "number_or_map")]
    default: Option<Value>,
    range: Option<Range>,
    /// The time zone of the periods' times, days and dates, such as Europe/Athens. By default UTC.
    #[schemars(with = "Option<schema::Text>")]
    time_zone: Option<String>,
    location: Option<Location>,
    /// The times at which another value holds. Where several periods overlap, the last in the list counts.
    #[serde(default)]
    #[schemars(length(max = MAX_PERIODS))]
    periods: Vec<PeriodSpec>,
    /// A topic of your naming that also gets the results.
    #[schemars(with = "Option<schema::UsersTopic>")]
    copy_to: Option<String>,
    #[serde(default)]
    runtime: Runtime,
}

/// A CRD's schema can't give a field two types.
fn number_or_map(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}

/// The values that a person may set for a while. By default any.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&[("self.min <= self.max", RANGE_ORDER)])))]
pub struct Range {
    /// The lowest value.
    pub min: f64,
    /// The highest value.
    pub max: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Parameters {
    pub name: Quantity,
    pub unit: Option<String>,
    /// Each group's value outside all periods. A Schedule without groups has the one entry [`ScheduleChange::NO_GROUP`].
    pub defaults: BTreeMap<String, f64>,
    pub range: Option<Range>,
    time_zone: Option<String>,
    location: Option<Location>,
    periods: Vec<Period>,
}

impl super::Spec for Spec {
    fn draft(&self, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Draft> {
        let name = problems.check("spec.name", self.name.as_deref().unwrap_or(DEFAULT_NAME).parse());
        check_text("spec.unit".into(), self.unit.as_deref(), problems);
        problems.at_most("spec.groups", self.groups.len(), MAX_GROUPS);
        for group in &self.groups {
            check_text("spec.groups".into(), Some(group), problems);
            problems.require(!group.contains('*'), "spec.groups", "takes no patterns; name each group");
        }
        problems.require(self.range.is_none_or(|range| range.min <= range.max), "spec.range", RANGE_ORDER);
        problems.at_most("spec.periods", self.periods.len(), MAX_PERIODS);
        let mut periods = Vec::new();
        for (nth, period) in self.periods.iter().enumerate() {
            periods.extend(period.check(&format!("spec.periods[{nth}]"), problems));
        }
        match self.location {
            Some(location) => location.check(problems),
            None => problems.require(
                !periods.iter().any(Period::follows_the_sun),
                "spec.location",
                "sunrise and sunset need it; give `latitude` and `longitude`",
            ),
        }
        let defaults = problems.check("spec.default", self.defaults());
        let zone = problems.time_zone("spec.timeZone", &self.time_zone);
        let routes = route(&[OWN_TOPIC], &self.copy_to, problems);

        let parameters = Parameters {
            name: name?,
            unit: self.unit.clone(),
            defaults: defaults?,
            range: self.range,
            time_zone: zone.clone().filter(|_| self.time_zone.is_some()),
            location: self.location,
            periods,
        };
        let others = [
            ("unit", json!(parameters.unit), Value::Null),
            ("defaults", json!(parameters.defaults), Value::Null),
            ("range", json!(parameters.range), Value::Null),
            ("timeZone", json!(zone), json!("UTC")),
            ("location", json!(parameters.location), Value::Null),
            ("periods", json!(parameters.periods), json!([])),
        ];
        let readable = match parameters.name.as_str() {
            DEFAULT_NAME => DEFAULT_NAME.into(),
            name => format!("schedule_{name}"),
        };
        Some(Draft {
            microservice_id: MicroserviceId::new(readable, &others),
            parameters: super::Parameters::Schedule(parameters),
            inputs: vec![upstreams.shared_input(topics::SCHEDULE_CHANGES)],
            routes,
            gives_notices: false,
            single_task: self.groups.is_empty(),
            identity: Identity::Name,
        })
    }
}

impl Spec {
    fn defaults(&self) -> Result<BTreeMap<String, f64>, String> {
        let given: BTreeMap<String, f64> = match &self.default {
            None => [("*".into(), 0.0)].into(),
            Some(Value::Number(number)) => {
                number.as_f64().map(|value| ("*".into(), value)).into_iter().collect()
            }
            Some(other) => serde_json::from_value(other.clone())
                .map_err(|_| "give one number, or numbers by group, like {\"*\": 12, house-2: 14}")?,
        };
        if let Some(stranger) = given.keys().find(|group| *group != "*" && !self.groups.contains(*group)) {
            let advice = did_you_mean(stranger, &self.groups);
            return Err(format!("`{stranger}` is not among the `groups`; add it there{advice}"));
        }
        let whole_site = self.groups.is_empty().then_some(ScheduleChange::NO_GROUP);
        let mut defaults = BTreeMap::new();
        for group in self.groups.iter().map(String::as_str).chain(whole_site) {
            let value = given.get(group).or(given.get("*"));
            let value = value
                .ok_or_else(|| format!("has no value for `{group}`; give it one, or give one for `*`"))?;
            defaults.insert(group.to_owned(), *value);
        }
        Ok(defaults)
    }
}

impl Parameters {
    pub(super) fn shortest_period(&self) -> Option<Duration> {
        self.periods.iter().map(Period::usual_length).min()
    }

    /// The nearest value that a person may set.
    pub fn within_range(&self, value: f64) -> f64 {
        self.range.map_or(value, |Range { min, max }| value.clamp(min, max))
    }

    fn groups(&self) -> impl Iterator<Item = &String> {
        self.defaults.keys().filter(|group| *group != ScheduleChange::NO_GROUP)
    }
}

impl super::Computation for Parameters {
    fn warnings(&self) -> Vec<String> {
        let is_in_utc = self.time_zone.is_none() && self.periods.iter().any(Period::follows_the_calendar);
        Vec::from_iter(is_in_utc.then(|| "the periods are in UTC; set timeZone for local time".into()))
    }

    fn summarize(&self, _: &Stage, summary: &mut ResourceSummary) {
        summary.schedule = Some(self.clone());
    }

    fn history(&self, _: usize) -> i64 {
        ScheduleChange::MAX_MILLIS
    }

    fn flow(&self) -> Option<Flow> {
        let groups: BTreeSet<String> = self.groups().cloned().collect();
        Some(Flow {
            quantity: self.name.clone(),
            group_by: if groups.is_empty() { GroupBy::All } else { GroupBy::Group },
            delay: Duration::ZERO,
            groups,
            has_bounds: false,
            is_lasting: true,
        })
    }

    fn describe(&self) -> String {
        let mut defaults = Vec::from_iter(self.defaults.values().copied());
        defaults.sort_by(f64::total_cmp);
        defaults.dedup();
        let default = match defaults[..] {
            [only] => only.to_string(),
            _ => "each group's default".into(),
        };
        let whom = match self.groups().count() {
            0 => "the site".into(),
            1..=4 => in_words(self.groups()),
            count => format!("{count} groups"),
        };
        let periods = match self.periods.len() {
            0 => return format!("Gives {whom} {default}, unless a person sets another value."),
            1..=4 => in_words(&self.periods),
            count => format!("the values of {count} periods"),
        };
        let zone = self.time_zone.as_deref().unwrap_or("UTC");
        format!("Gives {whom} {periods} ({zone}), and {default} at other times.")
    }
}
