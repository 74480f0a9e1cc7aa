//! Holds a value at a set point, by proportional and integral control.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use swale_events::{Command, topics};

use super::actuator::{self, AGE_MARGIN};
use super::device::Devices;
use super::rule::Severity;
use crate::input::{Source, route};
use crate::plan::{Draft, OWN_TOPIC, Upstreams};
use crate::problem::{Cause, Problems, check_text};
use crate::{
    Duration, Filter, Flow, GroupBy, Identity, Input, MicroserviceId, Quantity, ResourceId, ResourceSummary,
    Runtime, Selection, Stage, Topic, schema,
};

const DEFAULT_NAME: &str = "output";
const BAND: &str = "band is above 0, in the unit of the value that is held";
const OUTPUT_RANGE: &str = "min is below max, which by default are 0 and 100";
const ONE_SET_POINT: &str = "needs either `value` or `from`, and `hold` and `otherwise` go with `from`";
const RULES: [(&str, &str); 2] = [schema::QUANTITY_OR_FROM, ("self.band > 0.0", BAND)];
const SET_POINT_RULES: [(&str, &str); 1] = [(
    "has(self.value) != has(self.from) && (has(self.from) || !has(self.hold) && !has(self.otherwise))",
    ONE_SET_POINT,
)];
const OUTPUT_RULES: [(&str, &str); 1] = [("self.?min.orValue(0.0) < self.?max.orValue(100.0)", OUTPUT_RANGE)];

/// Which value to hold, and at what.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "kubernetes", derive(kube::CustomResource))]
#[cfg_attr(
    feature = "kubernetes",
    kube(
        group = "swale.dev",
        version = "v1alpha1",
        kind = "Controller",
        namespaced,
        status = "crate::Status",
        doc = "Holds a value at a set point, by proportional and integral control."
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&RULES)))]
pub(crate) struct Spec {
    /// The quantity to hold, which a Splitter must give. Use this or `from`.
    #[schemars(with = "Option<schema::Quantity>")]
    quantity: Option<String>,
    /// Another resource whose results to hold, as Kind/name. Use this or `quantity`.
    #[schemars(with = "Option<schema::Results>")]
    from: Option<String>,
    set_point: SetPointSpec,
    /// What more output does to the value: `Raise` it, as a heater does, or `Lower` it, as a vent does. By default
    /// Raise.
    action: Option<Action>,
    /// The distance from the set point that takes the output from `min` to `max`, in the value's unit.
    band: f64,
    /// In this time a steady error moves the output as far again as it does at once. With `none`, the control is
    /// proportional only. By default `none`.
    #[schemars(with = "Option<schema::LengthOrNone>")]
    integral_time: Option<String>,
    output: Option<OutputSpec>,
    /// The name of the output, as a quantity. By default output.
    #[schemars(with = "Option<schema::Quantity>")]
    name: Option<String>,
    /// A value that is older than this gives no output. By default the source's delay plus 1m.
    #[schemars(with = "Option<schema::Duration>")]
    max_age: Option<String>,
    /// The severity of the health alerts about its sensors, and of its Actuator's alerts. By default Warning.
    severity: Option<Severity>,
    /// Whether to hold the mean of `All` nodes, the mean of each `Group`, or each `Node`. By default `Node`, or as the
    /// source in `from`.
    group_by: Option<GroupBy>,
    #[serde(rename = "where")]
    filter: Option<Filter>,
    /// A topic of your naming that also gets the results.
    #[schemars(with = "Option<schema::UsersTopic>")]
    copy_to: Option<String>,
    #[serde(default)]
    runtime: Runtime,
}

/// What the value should be.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(expecting = "{value: 18}, or {from: Schedule/NAME}")]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&SET_POINT_RULES)))]
struct SetPointSpec {
    /// A fixed set point. Use this or `from`.
    value: Option<f64>,
    /// A Schedule, or another resource whose results are the set point, as Kind/name. They are converted to the value's
    /// unit.
    #[schemars(with = "Option<schema::Results>")]
    from: Option<String>,
    /// For how long at most a result stays the set point. A Schedule needs no `hold`. By default until its source is
    /// silent.
    #[schemars(with = "Option<schema::Length>")]
    hold: Option<String>,
    /// The set point while `from` gives none. Without it there is then no output.
    otherwise: Option<f64>,
}

/// The range of the output.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&OUTPUT_RULES)))]
struct OutputSpec {
    /// The lowest output. By default 0.
    min: Option<f64>,
    /// The highest output. By default 100.
    max: Option<f64>,
    /// The output's unit. By default percent.
    #[schemars(with = "Option<schema::Text>")]
    unit: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Action {
    #[default]
    Raise,
    Lower,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Parameters {
    pub flow: Flow,
    pub measured: Feed,
    pub set_point: Option<Feed>,
    /// The set point while `set_point` has none in force, and so always if there is no such input.
    pub fixed_set_point: Option<f64>,
    pub action: Action,
    pub band: f64,
    pub integral_time: Option<Duration>,
    pub output: Output,
    pub severity: Severity,
    #[serde(rename = "where")]
    pub filter: Filter,
    /// The devices that follow the output, directly or through other resources. While one is overridden, the loop is open.
    pub devices: Vec<Devices>,
    /// The shortest `onSilence.after` of its Actuators. After so long without a value, too, the loop is open.
    pub open_after: Option<Duration>,
}

/// The measured values, or the results that are the set point.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Feed {
    /// The quantity or the resource.
    pub source: String,
    pub group_by: GroupBy,
    /// An older value is of a backlog.
    pub max_age: Duration,
    pub is_lasting: bool,
    hold: Option<Duration>,
    delay: Duration,
    step: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub min: f64,
    pub max: f64,
    pub unit: String,
}

impl super::Spec for Spec {
    fn draft(&self, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Draft> {
        problems.require(self.band > 0.0, "spec.band", BAND);
        let integral_time = self.integral_time.clone().filter(|text| text != "none");
        let integral_time = problems.length("spec.integralTime", &integral_time);
        let output = self.output.clone().unwrap_or_default().resolve(problems);
        let name = self.name.as_deref().unwrap_or(DEFAULT_NAME);
        let quantity = problems.check("spec.name", name.parse::<Quantity>());
        let routes = route(&[OWN_TOPIC], &self.copy_to, problems);
        let hold = problems.length("spec.setPoint.hold", &self.set_point.hold);
        let set_point = self.set_point.find(upstreams, problems);
        let measured = Source::find("spec", (&self.quantity, &self.from), upstreams, problems)?;

        let mut filter = self.filter.clone().unwrap_or_default();
        let mut flow = measured.flow.narrowed(self.group_by, &filter, problems);
        let max_age = problems.duration("spec.maxAge", &self.max_age, default_max_age(&measured));
        let (action, severity) = (self.action.unwrap_or_default(), self.severity.unwrap_or_default());
        let fixed_set_point = self.set_point.value.or(self.set_point.otherwise);
        let others = [
            ("from", json!(measured.from), Value::Null),
            ("setPoint", json!(fixed_set_point), Value::Null),
            ("setPointFrom", json!(set_point.as_ref().map(Source::id)), Value::Null),
            ("hold", json!(hold.map(Duration::millis)), Value::Null),
            ("action", json!(action), json!(Action::default())),
            ("band", json!(self.band), Value::Null),
            ("integralTime", json!(integral_time.map(Duration::millis)), Value::Null),
            ("output", json!(output), json!(OutputSpec::default().resolve(problems))),
            ("name", json!(name), json!(DEFAULT_NAME)),
            ("maxAge", json!(max_age.millis()), json!(default_max_age(&measured).millis())),
            ("severity", json!(severity), json!(Severity::default())),
            ("groupBy", json!(flow.group_by), json!(measured.flow.group_by)),
            ("where", json!(filter), json!({})),
        ];
        let microservice_id = MicroserviceId::new(format!("controller_{}", flow.quantity), &others);

        let mut inputs = vec![measured.input.clone()];
        if let Some(set_point) = &set_point {
            check_set_point(set_point, &measured, flow.group_by, problems);
            inputs.push(set_point.input.clone());
            if fixed_set_point.is_none() && filter.groups.is_empty() {
                filter.groups = groups_with_set_point(&set_point.flow, &flow, problems);
                flow = flow.narrowed(
                    None,
                    &Filter { groups: filter.groups.clone(), ..Filter::default() },
                    problems,
                );
            }
        }
        let source = self.quantity.clone().or(self.from.clone())?;
        let parameters = Parameters {
            flow: Flow { quantity: quantity?, has_bounds: false, is_lasting: false, ..flow },
            measured: Feed { max_age, is_lasting: false, ..Feed::new(source, &measured) },
            set_point: self
                .set_point
                .from
                .clone()
                .zip(set_point)
                .map(|(id, found)| Feed { hold, ..Feed::new(id, &found) }),
            fixed_set_point,
            action,
            band: self.band,
            integral_time,
            output,
            severity,
            filter,
            devices: Vec::new(),
            open_after: None,
        };
        Some(Draft {
            microservice_id,
            single_task: parameters.flow.group_by == GroupBy::All,
            parameters: super::Parameters::Controller(parameters),
            inputs,
            routes,
            gives_notices: false,
            identity: Identity::Name,
        })
    }

    fn sources(&self) -> Vec<&String> {
        self.from.iter().chain(&self.set_point.from).collect()
    }
}

fn default_max_age(source: &Source) -> Duration {
    source.delay.total.saturating_add(AGE_MARGIN)
}

fn check_set_point(set_point: &Source, measured: &Source, group_by: GroupBy, problems: &mut Problems) {
    let message = match set_point.flow.group_by {
        _ if set_point.input == measured.input => "is the value that is held; name another resource".into(),
        finer if finer > group_by => {
            format!(
                "gives a set point for each {finer:?}, but the Controller groups by {group_by:?}; change either"
            )
        }
        _ => return,
    };
    problems.add(Cause::SourceUnusable, "spec.setPoint.from", message);
}

/// The groups that the set point's source names in full, of those that are measured. Only these have an output, so only
/// their sensors and devices are waited for. Empty if it doesn't name all its groups.
fn groups_with_set_point(set_point: &Flow, measured: &Flow, problems: &mut Problems) -> BTreeSet<String> {
    let named = Vec::from_iter(Filter::in_full(&set_point.groups));
    if set_point.group_by == GroupBy::All || named.is_empty() || named.len() < set_point.groups.len() {
        return BTreeSet::new();
    }
    let selection = Selection::new(&Filter { groups: measured.groups.clone(), ..Filter::default() });
    let shared = named.into_iter().filter(|group| selection.has(Some(group), None));
    let shared = BTreeSet::from_iter(shared.map(String::from));
    if shared.is_empty() {
        let message = "has a set point for none of the groups that are measured; add them to its groups";
        problems.add(Cause::SourceUnusable, "spec.setPoint.from", message);
    }
    shared
}

impl SetPointSpec {
    /// None for a fixed set point, or with a problem noted.
    fn find(&self, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Source> {
        let is_plain = self.hold.is_none() && self.otherwise.is_none();
        let is_valid =
            if self.from.is_some() { self.value.is_none() } else { self.value.is_some() && is_plain };
        problems.require(is_valid, "spec.setPoint", ONE_SET_POINT);
        self.from.as_ref()?;
        Source::find("spec.setPoint", (&None, &self.from), upstreams, problems)
    }
}

impl OutputSpec {
    fn resolve(self, problems: &mut Problems) -> Output {
        let (min, max) = (self.min.unwrap_or(0.0), self.max.unwrap_or(100.0));
        problems.require(min < max && (max - min).is_finite(), "spec.output", OUTPUT_RANGE);
        check_text("spec.output.unit".into(), self.unit.as_deref(), problems);
        Output { min, max, unit: self.unit.unwrap_or_else(|| "percent".into()) }
    }
}

impl Feed {
    fn new(source: String, found: &Source) -> Self {
        Self {
            source,
            group_by: found.flow.group_by,
            max_age: default_max_age(found),
            is_lasting: found.flow.is_lasting,
            hold: None,
            delay: found.delay.total,
            step: found.delay.step,
        }
    }

    /// For how many milliseconds a value is in force, given its key's limit of silence if that has been heard.
    pub fn in_force_for(&self, own_limit: Option<i64>) -> i64 {
        self.hold.map_or_else(|| actuator::default_silence(None, own_limit, self.step), Duration::millis)
    }
}

/// Tells each Controller of the Actuators behind it. Each of `stages` comes after those that it reads.
pub(crate) fn note_actuators<'a>(stages: impl DoubleEndedIterator<Item = &'a mut Stage>) {
    let mut behind = BTreeMap::<ResourceId, BTreeMap<ResourceId, actuator::Parameters>>::new();
    for stage in stages.rev() {
        let mut actuators = behind.remove(&stage.id).unwrap_or_default();
        let commands = Input { topic: Topic::new(stage.topic_prefix(), topics::COMMANDS), upstream: None };
        match &mut stage.parameters {
            super::Parameters::Actuator(given) => _ = actuators.insert(stage.id.clone(), given.clone()),
            super::Parameters::Controller(given) => {
                actuators.values().for_each(|actuator| given.note_actuator(&stage.id, actuator));
                stage.inputs.extend((!given.devices.is_empty()).then_some(commands));
            }
            _ => {}
        }
        for source in stage.inputs.iter().flat_map(|input| &input.upstream) {
            behind.entry(source.id.clone()).or_default().extend(actuators.clone());
        }
    }
}

impl Parameters {
    fn note_actuator(&mut self, id: &ResourceId, actuator: &actuator::Parameters) {
        if self.integral_time.is_some() {
            self.devices.push(actuator.devices());
        }
        if actuator.from == id.to_string() {
            self.open_after = self.open_after.into_iter().chain(actuator.silent_after()).min();
        }
    }

    /// What an input of the stage has. None for the commands, of which it reads the overrides.
    pub fn feed(&self, input: usize) -> Option<&Feed> {
        [&self.measured].into_iter().chain(&self.set_point).nth(input)
    }
}

impl super::Computation for Parameters {
    fn filter(&self) -> Option<&Filter> {
        Some(&self.filter)
    }

    fn needs_readings(&self) -> Option<Severity> {
        Some(self.severity)
    }

    fn max_lag(&self) -> Option<Duration> {
        Some(Duration::from_millis(self.measured.max_age.millis() - self.measured.delay.millis()))
    }

    fn is_paced_by(&self, input: usize) -> bool {
        input == 0
    }

    fn summarize(&self, _: &Stage, summary: &mut ResourceSummary) {
        summary.limits.extend(self.fixed_set_point.filter(|_| self.set_point.is_none()));
    }

    fn history(&self, input: usize) -> i64 {
        match self.feed(input) {
            // No device followed it before its start, so the errors of that time must not add up.
            _ if input == 0 => 0,
            Some(set_point) if set_point.is_lasting => Duration::FOREVER.millis(),
            Some(set_point) => set_point.in_force_for(None),
            None => Command::MAX_TTL,
        }
    }

    fn flow(&self) -> Option<Flow> {
        Some(self.flow.clone())
    }

    fn describe(&self) -> String {
        let Self { measured, band, output: Output { min, max, unit }, .. } = self;
        let verb = if self.action == Action::Raise { "Raises" } else { "Lowers" };
        let from = self.set_point.as_ref().map(|feed| feed.source.clone());
        let targets =
            Vec::from_iter(from.into_iter().chain(self.fixed_set_point.map(|value| value.to_string())));
        let integral = self.integral_time.map(|time| format!(" and an integral time of {time}"));
        format!(
            "{verb} {} to {} by an output of {min} to {max} {unit}, with a band of {band}{}{}{}.",
            measured.source,
            targets.join(" or else "),
            integral.unwrap_or_default(),
            self.flow.group_by.describe(),
            self.filter.describe()
        )
    }
}
