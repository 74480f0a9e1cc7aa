//! An alert when a value passes a limit, or a condition holds.

mod manifest;
mod trial;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::trial::{Running, ThresholdSettings};
use super::inputs::{Constants, Fields, InputSpec, Inputs, Location, MAX_CONSTANTS, MAX_INPUTS, Steps, Term};
use super::rule::{self, Rule, Severity};
use crate::input::{Source, on_one_line};
use crate::plan::{Draft, Upstreams};
use crate::problem::Problems;
use crate::{Cause, Duration, Filter, Flow, GroupBy, Runtime, schema};

const A_LIMIT: &str = "needs `above`, `below` or both";
const LIMITS_APART: &str =
    "values outside the two limits fire, so `below` plus the hysteresis must not pass `above`";
const CONDITION_ALONE: &str = "a condition takes the place of quantity, from, above, below, hysteresis and when; \
    use `inputs` and `resolveWhen`, and put `hold` on an input";
const NEEDS_CONDITION: &str =
    "inputs, resolveWhen, tolerance, constants, let, timeZone and location go with `condition`";
const NEEDS_INPUTS: &str = "a condition needs `inputs`";
const NEVER_RESOLVES: &str = "with notify: Always nothing resolves; leave `resolveWhen` out";
/// Has 1 or 0 each time that a condition is judged. An Actuator learns from it that the rule has fresh values.
const CONDITION_TOPIC: &str = "{owner}_condition_event";
const RULES: [(&str, &str); 8] = [
    ("has(self.condition) || has(self.quantity) != has(self.from)", schema::QUANTITY_OR_FROM.1),
    ("has(self.condition) || has(self.above) || has(self.below)", A_LIMIT),
    ("!has(self.condition) || has(self.inputs)", NEEDS_INPUTS),
    (
        "!has(self.condition) || !(has(self.quantity) || has(self.from) || has(self.above) || has(self.below) \
         || has(self.hysteresis) || has(self.when) || has(self.hold))",
        CONDITION_ALONE,
    ),
    (
        "has(self.condition) || !(has(self.inputs) || has(self.resolveWhen) || has(self.tolerance) \
         || has(self.constants) || has(self.__let__) || has(self.timeZone) || has(self.location))",
        NEEDS_CONDITION,
    ),
    ("!has(self.resolveWhen) || self.?notify.orValue('') != 'Always'", NEVER_RESOLVES),
    (
        "!has(self.inputs) || self.inputs.all(name, name.matches('^[A-Za-z_][A-Za-z0-9_]*$'))",
        schema::VARIABLE,
    ),
    (
        "!has(self.above) || !has(self.below) || self.below + self.?hysteresis.orValue(0.0) <= self.above",
        LIMITS_APART,
    ),
];

/// Which values to watch, and their limits.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "kubernetes", derive(kube::CustomResource))]
#[cfg_attr(
    feature = "kubernetes",
    kube(
        group = "swale.dev",
        version = "v1alpha1",
        kind = "Threshold",
        shortname = "limit",
        namespaced,
        status = "crate::Status",
        doc = "An alert when a value passes a limit, or a condition holds."
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&RULES)))]
pub(crate) struct Spec {
    /// The quantity to read, which a Splitter must give. Use this or `from`.
    #[schemars(with = "Option<schema::Quantity>")]
    quantity: Option<String>,
    /// Another resource whose results to read, as Kind/name. Use this or `quantity`.
    #[schemars(with = "Option<schema::Results>")]
    from: Option<String>,
    /// The alert fires at values above this. A value equal to it is within the limit.
    above: Option<f64>,
    /// The alert fires at values below this. It may be given together with `above`.
    below: Option<f64>,
    /// The alert resolves only once a value is this far back within the limit. By default 0.
    #[schemars(range(min = 0))]
    hysteresis: Option<f64>,
    /// How long the values must stay past the limit before the alert fires. By default 0s.
    #[serde(rename = "for")]
    #[schemars(with = "Option<schema::Duration>")]
    lasting: Option<String>,
    /// For sensors that report on change: a value stays in force until the next, and for this long at most. `for` then
    /// needs no further value.
    #[schemars(with = "Option<schema::Length>")]
    hold: Option<String>,
    /// The alert fires while this expression of the `inputs` is true. Use it in place of a source and limits.
    #[schemars(with = "Option<schema::Expression>")]
    condition: Option<String>,
    /// The alert resolves once this expression is true and `condition` is not. By default as soon as `condition` is
    /// false.
    #[schemars(with = "Option<schema::Expression>")]
    resolve_when: Option<String>,
    /// The condition's variables, each with what it stands for.
    #[schemars(extend("minProperties" = 1, "maxProperties" = MAX_INPUTS))]
    inputs: Option<BTreeMap<String, InputSpec>>,
    /// How far apart the timestamps of the inputs without `hold` may lie. By default 0s.
    #[schemars(with = "Option<schema::Duration>")]
    tolerance: Option<String>,
    /// Named numbers that may differ by place. Each has values by `group/node`, by `group`, or for `*`.
    #[schemars(extend("maxProperties" = MAX_CONSTANTS))]
    constants: Option<Constants>,
    /// Named steps, each an expression that the others and the condition may use.
    #[serde(rename = "let")]
    #[schemars(extend("maxProperties" = swale_expressions::MAX_STEPS))]
    steps: Option<Steps>,
    /// The time zone of `hour`, `weekday` and `dayOfYear`, such as Europe/Athens. By default UTC.
    #[schemars(with = "Option<schema::Text>")]
    time_zone: Option<String>,
    location: Option<Location>,
    /// For a value with bounds, such as a forecast: `Possibly` tests the bound nearer the trouble, `Certainly` the
    /// other bound, and `Value` the value itself. By default Value.
    when: Option<When>,
    /// `OnChange` gives one alert that fires and then resolves. `Always` gives an alert `Occurred` for each value that
    /// could fire. By default OnChange.
    notify: Option<Notify>,
    /// The severity of its alerts. By default Warning.
    severity: Option<Severity>,
    /// Whether to watch `All` nodes as one, each `Group`, or each `Node`. By default `Node`, or as the source in
    /// `from`.
    group_by: Option<GroupBy>,
    #[serde(rename = "where")]
    filter: Option<Filter>,
    /// A topic of your naming that also gets the alerts.
    #[schemars(with = "Option<schema::UsersTopic>")]
    copy_to: Option<String>,
    #[serde(default)]
    runtime: Runtime,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Notify {
    #[default]
    OnChange,
    Always,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum When {
    #[default]
    Value,
    Possibly,
    Certainly,
}

impl When {
    /// The word that goes before `above` or `below`.
    pub fn word(self) -> &'static str {
        match self {
            Self::Value => "",
            Self::Possibly => "possibly ",
            Self::Certainly => "certainly ",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameters {
    pub rule: Rule,
    pub above: Option<f64>,
    pub below: Option<f64>,
    pub hysteresis: f64,
    #[serde(rename = "for")]
    pub lasting: Duration,
    pub when: When,
    pub notify: Notify,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub condition: Option<Condition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    pub inputs: Inputs,
    pub fires_when: String,
    pub resolves_when: Option<String>,
    /// The index of the variable whose value alerts have: the first that the condition names.
    pub subject: usize,
}

impl Condition {
    /// For an alert's message.
    pub fn in_short(&self) -> String {
        on_one_line(&self.fires_when)
    }

    pub fn terms(&self) -> Vec<Term> {
        self.inputs.terms_in([&self.fires_when].into_iter().chain(&self.resolves_when))
    }

    /// Checks the expressions, and finds the `subject`.
    fn check(&mut self, notify: Notify, problems: &mut Problems) {
        let can_resolve = notify != Notify::Always;
        problems.require(self.resolves_when.is_none() || can_resolve, "spec.resolveWhen", NEVER_RESOLVES);
        let (names, terms) = (self.inputs.names(), self.terms());
        if self.inputs.check_steps(problems) {
            problems.check("spec.condition", names.condition(&self.fires_when));
            if let Some(source) = &self.resolves_when {
                problems.check("spec.resolveWhen", names.condition(source));
            }
        }
        self.inputs.check_location(&terms, problems);
        let variable = |term: &Term| match term {
            Term::Value(nth) | Term::Previous(nth) | Term::Elapsed(nth) => Some(*nth),
            _ => None,
        };
        self.subject = terms.iter().find_map(variable).unwrap_or(0);
    }
}

fn check_limits(above: Option<f64>, below: Option<f64>, hysteresis: f64, problems: &mut Problems) {
    problems.require(above.or(below).is_some(), "spec", A_LIMIT);
    problems.require(hysteresis >= 0.0, "spec.hysteresis", "is negative; use 0 or more");
    let are_apart = above.zip(below).is_none_or(|(above, below)| below + hysteresis <= above);
    problems.require(are_apart, "spec.below", LIMITS_APART);
}

impl super::Spec for Spec {
    fn draft(&self, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Draft> {
        let lasting = problems.duration("spec.for", &self.lasting, Duration::ZERO);
        let routes = rule::routes(&self.copy_to, problems);
        match &self.condition {
            Some(condition) => self.with_condition(condition, lasting, routes, upstreams, problems),
            None => self.with_limits(lasting, routes, upstreams, problems),
        }
    }

    fn sources(&self) -> Vec<&String> {
        self.inputs.iter().flatten().flat_map(|(_, input)| &input.from).chain(&self.from).collect()
    }
}

impl Spec {
    fn with_limits(
        &self,
        lasting: Duration,
        routes: Vec<Vec<String>>,
        upstreams: &Upstreams<'_>,
        problems: &mut Problems,
    ) -> Option<Draft> {
        let texts = [&self.resolve_when, &self.tolerance, &self.time_zone];
        let has_names = self.inputs.is_some() || self.constants.is_some() || self.steps.is_some();
        if has_names || self.location.is_some() || texts != [&None; 3] {
            return problems.check("spec", Err(NEEDS_CONDITION.into()));
        }
        let source = Source::find("spec", (&self.quantity, &self.from), upstreams, problems);
        check_limits(self.above, self.below, self.hysteresis.unwrap_or(0.0), problems);
        let (hold, source) = (problems.length("spec.hold", &self.hold), source?);
        if self.when.is_some_and(|when| when != When::Value) && !source.flow.has_bounds {
            problems.add(
                Cause::SourceUnusable,
                "spec.when",
                "needs results with bounds; read a Forecast, or a windowed resource that has errorBounds",
            );
        }
        let mut parameters =
            Parameters { hold, ..self.parameters(&source.flow, self.group_by, lasting, problems) };
        let id = parameters.id(&[("from", json!(source.from), Value::Null)]);
        if source.flow.is_lasting {
            parameters.hold = Some(Duration::FOREVER);
        }
        rule::draft(id, super::Parameters::Threshold(parameters), vec![source.input], routes)
    }

    fn with_condition(
        &self,
        fires_when: &str,
        lasting: Duration,
        mut routes: Vec<Vec<String>>,
        upstreams: &Upstreams<'_>,
        problems: &mut Problems,
    ) -> Option<Draft> {
        let is_alone = [&self.quantity, &self.from, &self.hold] == [&None; 3]
            && [self.above, self.below, self.hysteresis] == [None; 3]
            && self.when.is_none();
        problems.require(is_alone, "spec.condition", CONDITION_ALONE);
        let Self { tolerance, constants, steps, time_zone, location, .. } = self;
        let inputs = problems.check("spec.inputs", self.inputs.as_ref().ok_or(NEEDS_INPUTS.into()))?;
        let fields = Fields { inputs, tolerance, constants, steps, time_zone, location: *location };
        let mut condition = Condition {
            inputs: fields.resolve(problems),
            fires_when: fires_when.trim().into(),
            resolves_when: self.resolve_when.as_ref().map(|source| source.trim().into()),
            subject: 0,
        };
        condition.check(self.notify.unwrap_or_default(), problems);
        let found = fields.find(upstreams, problems)?;

        let source = Flow { quantity: found.quantity(condition.subject), ..found.flow.clone() };
        let group_by = self.group_by.unwrap_or(found.default_grouping);
        let parameters = self.parameters(&source, Some(group_by), lasting, problems);
        let own = [
            ("condition", json!(condition.fires_when), Value::Null),
            ("resolveWhen", json!(condition.resolves_when), Value::Null),
        ];
        let id = parameters.id(&[&own[..], &condition.inputs.others(&found)].concat());
        let inputs = condition.inputs.connect(&found, parameters.rule.flow.group_by);
        let is_single = condition.inputs.needs_single_task();
        routes.push(vec![CONDITION_TOPIC.into()]);
        let parameters =
            super::Parameters::Threshold(Parameters { condition: Some(condition), ..parameters });
        let draft = rule::draft(id, parameters, inputs, routes)?;
        Some(Draft { gives_notices: true, single_task: draft.single_task || is_single, ..draft })
    }

    /// With neither `hold` nor a condition.
    fn parameters(
        &self,
        source: &Flow,
        group_by: Option<GroupBy>,
        lasting: Duration,
        problems: &mut Problems,
    ) -> Parameters {
        let mut rule = Rule::new(source, (group_by, &self.filter, self.severity), problems);
        rule.flow.is_lasting = source.is_lasting;
        Parameters {
            rule,
            above: self.above,
            below: self.below,
            hysteresis: self.hysteresis.unwrap_or(0.0),
            lasting,
            when: self.when.unwrap_or_default(),
            notify: self.notify.unwrap_or_default(),
            hold: None,
            condition: None,
        }
    }
}

impl Parameters {
    fn id(&self, more: &[(&str, Value, Value)]) -> crate::MicroserviceId {
        let others = [
            ("above", json!(self.above), Value::Null),
            ("below", json!(self.below), Value::Null),
            ("hysteresis", json!(self.hysteresis), json!(0.0)),
            ("for", json!(self.lasting.millis()), json!(0)),
            ("when", json!(self.when), json!(When::default())),
            ("notify", json!(self.notify), json!(Notify::default())),
            ("hold", json!(self.hold.map(Duration::millis)), Value::Null),
        ];
        self.rule.id("threshold", &[&others, more].concat())
    }

    fn describe_limits(&self, lasting: &str) -> String {
        let limits = [("above", self.above), ("below", self.below)];
        let limits: Vec<_> = limits
            .iter()
            .filter_map(|(word, limit)| Some(format!("{}{word} {}", self.when.word(), (*limit)?)))
            .collect();
        let (when, is) =
            if self.notify == Notify::Always { ("at every value of", "") } else { ("while", " is") };
        let until = (self.hysteresis > 0.0).then(|| format!(", until it is {} back inside", self.hysteresis));
        let hold = self.hold.filter(|_| !self.rule.flow.is_lasting);
        let hold = hold.map(|hold| format!(", holding each value for up to {hold}"));
        let more: String = until.into_iter().chain(hold).collect();
        format!("{when} {}{is} {}{lasting}{more}", self.rule.flow.quantity, limits.join(" or "))
    }
}

impl super::Computation for Parameters {
    fn variables(&self) -> Option<&[super::inputs::Variable]> {
        self.condition.as_ref().map(|condition| condition.inputs.variables.as_slice())
    }

    fn summarize(&self, stage: &crate::Stage, summary: &mut crate::ResourceSummary) {
        summary.limits = self.below.into_iter().chain(self.above).collect();
        summary.above = self.above;
        summary.threshold = Some(Running::of(self, stage).into());
    }

    fn warnings(&self) -> Vec<String> {
        let of_condition = |given: &Condition| given.inputs.warnings(&given.terms(), self.rule.flow.group_by);
        self.condition.as_ref().map(of_condition).unwrap_or_default()
    }

    fn rule(&self) -> Option<&Rule> {
        Some(&self.rule)
    }

    fn history(&self, input: usize) -> i64 {
        let of_inputs = self.condition.as_ref().map(|condition| condition.inputs.longest_hold(input));
        of_inputs.or(self.hold.map(Duration::millis)).unwrap_or(0)
    }

    fn flow(&self) -> Option<Flow> {
        Some(self.rule.flow.clone())
    }

    fn describe(&self) -> String {
        let lasting =
            if self.lasting == Duration::ZERO { String::new() } else { format!(" for {}", self.lasting) };
        let Some(Condition { inputs, fires_when, resolves_when, .. }) = &self.condition else {
            return format!("Alerts {}{}.", self.describe_limits(&lasting), self.rule.describe());
        };
        let when = if self.notify == Notify::Always { "each time that" } else { "while" };
        let until = resolves_when.as_ref().map(|source| format!(", until `{}`", on_one_line(source)));
        let (condition, until) = (on_one_line(fires_when), until.unwrap_or_default());
        format!(
            "Alerts {when} `{condition}` holds{lasting}{until}, from {}{}.",
            inputs.describe(),
            self.rule.describe()
        )
    }
}
