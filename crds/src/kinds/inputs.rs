//! What a Formula and a Threshold with a condition share: named inputs, and the other names in their expressions.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use swale_events::Pace;
use swale_expressions::{MAX_STEPS, Names};

use crate::input::{Source, in_words};
use crate::plan::Upstreams;
use crate::problem::{Cause, Problems, check_text};
use crate::spelling::did_you_mean;
use crate::{Duration, Flow, Glob, GroupBy, Input, schema};

pub(super) const MAX_INPUTS: usize = 8;
pub(super) const MAX_CONSTANTS: usize = 32;
const NODE_GROUP: &str = "a node is named within its group; give `group` too";
const RULES: [(&str, &str); 2] =
    [schema::QUANTITY_OR_FROM, ("!has(self.node) || has(self.group)", NODE_GROUP)];

/// Each constant's values, by `group/node`, `group` or `*`.
pub type Constants = BTreeMap<String, BTreeMap<String, f64>>;

/// The expressions of `let`, by name. Kubernetes keeps no order in a map, so each step may use any other.
pub type Steps = BTreeMap<String, String>;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&RULES)))]
pub(super) struct InputSpec {
    /// The quantity to read, which a Splitter must give. Use this or `from`.
    #[schemars(with = "Option<schema::Quantity>")]
    quantity: Option<String>,
    /// Another resource whose results to read, as Kind/name. Use this or `quantity`.
    #[schemars(with = "Option<schema::Results>")]
    pub(super) from: Option<String>,
    /// The input's last value stays in force until its next, and for this long at most. By default each result needs a
    /// new value.
    #[schemars(with = "Option<schema::Length>")]
    hold: Option<String>,
    /// The input's value while none is in force: before its first, after `hold`, or without `hold` once its node is
    /// silent.
    otherwise: Option<f64>,
    /// Takes the input from this group for every node, whatever `where` says, such as the wind from `outside`.
    #[schemars(with = "Option<schema::Text>")]
    group: Option<String>,
    /// Takes the input from this node of `group`.
    #[schemars(with = "Option<schema::Text>")]
    node: Option<String>,
}

/// Where the site is, for the sun's position.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Location {
    /// In degrees north.
    #[schemars(range(min = -90, max = 90))]
    pub latitude: f64,
    /// In degrees east.
    #[schemars(range(min = -180, max = 180))]
    pub longitude: f64,
}

impl Location {
    pub(super) fn check(self, problems: &mut Problems) {
        problems.require(self.latitude.abs() <= 90.0, "spec.location.latitude", "use -90 to 90");
        problems.require(self.longitude.abs() <= 180.0, "spec.location.longitude", "use -180 to 180");
    }
}

/// The fields of either kind's spec. `flatten` would lose the CRD's rules, so the specs can't share a struct.
pub(super) struct Fields<'a> {
    pub(super) inputs: &'a BTreeMap<String, InputSpec>,
    pub(super) tolerance: &'a Option<String>,
    pub(super) constants: &'a Option<Constants>,
    pub(super) steps: &'a Option<Steps>,
    pub(super) time_zone: &'a Option<String>,
    pub(super) location: Option<Location>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Inputs {
    pub variables: Vec<Variable>,
    pub tolerance: Duration,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub constants: Constants,
    #[serde(rename = "let", default, skip_serializing_if = "BTreeMap::is_empty")]
    pub steps: Steps,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Variable {
    pub name: String,
    /// Its place among the stage's inputs.
    pub input: usize,
    /// If coarser than the stage's, each value serves every key that it covers.
    pub group_by: GroupBy,
    /// The quantity or the resource that it reads.
    #[serde(default)]
    pub source: String,
    #[serde(default)]
    pub delay: Duration,
    /// The part of the delay that each of its values has.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub least_delay: Duration,
    pub hold: Option<Duration>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub otherwise: Option<f64>,
    /// As its source's [`Flow::is_lasting`]. It then has no `hold`.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub is_lasting: bool,
    pub group: Option<String>,
    pub node: Option<String>,
    /// The groups that its source has, if `group` is none of them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    groups_in_its_place: BTreeSet<String>,
}

/// What a number in an expression stands for. An index is that of a variable, or of a constant.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Term {
    Value(usize),
    Previous(usize),
    Elapsed(usize),
    Constant(usize),
    Hour,
    Weekday,
    DayOfYear,
    SunElevation,
}

/// The inputs, once the plan has found who gives them.
pub(super) struct Found {
    sources: Vec<Source>,
    /// What the results are like before `groupBy` and `where`.
    pub(super) flow: Flow,
    /// The `groupBy` where none is given.
    pub(super) default_grouping: GroupBy,
}

impl Fields<'_> {
    /// Checks all that needs no other resource. [`Inputs::connect`] completes the variables.
    pub(super) fn resolve(&self, problems: &mut Problems) -> Inputs {
        problems.require((1..=MAX_INPUTS).contains(&self.inputs.len()), "spec.inputs", "give 1 to 8");
        let variables = self.inputs.iter().map(|(name, given)| {
            let InputSpec { quantity, from, hold, otherwise, group, node } = given;
            let at = format!("spec.inputs.{name}");
            problems.require(schema::is_variable(name), "spec.inputs", schema::VARIABLE);
            problems.require(node.is_none() || group.is_some(), format!("{at}.node"), NODE_GROUP);
            check_text(format!("{at}.group"), group.as_deref(), problems);
            check_text(format!("{at}.node"), node.as_deref(), problems);
            Variable {
                name: name.clone(),
                input: 0,
                group_by: GroupBy::All,
                source: quantity.clone().or(from.clone()).unwrap_or_default(),
                delay: Duration::ZERO,
                least_delay: Duration::ZERO,
                hold: problems.length(&format!("{at}.hold"), hold),
                otherwise: *otherwise,
                is_lasting: false,
                group: group.clone(),
                node: node.clone(),
                groups_in_its_place: BTreeSet::new(),
            }
        });
        let (variables, constants) = (variables.collect(), self.constants.clone().unwrap_or_default());
        problems.at_most("spec.constants", constants.len(), MAX_CONSTANTS);
        for (name, values) in &constants {
            let at = format!("spec.constants.{name}");
            problems.require(schema::is_variable(name), "spec.constants", schema::VARIABLE);
            problems.require(!self.inputs.contains_key(name), &at, "an input has this name; choose another");
            check_places(&at, values, problems);
        }
        if let Some(location) = self.location {
            location.check(problems);
        }
        Inputs {
            variables,
            tolerance: problems.duration("spec.tolerance", self.tolerance, Duration::ZERO),
            constants,
            steps: self
                .steps
                .iter()
                .flatten()
                .map(|(name, source)| (name.clone(), source.trim().into()))
                .collect(),
            time_zone: self
                .time_zone
                .as_ref()
                .and_then(|_| problems.time_zone("spec.timeZone", self.time_zone)),
            location: self.location,
        }
    }

    pub(super) fn find(&self, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Found> {
        let sources = self.inputs.iter().map(|(name, InputSpec { quantity, from, group, node, .. })| {
            let at = format!("spec.inputs.{name}");
            let source = Source::find(&at, (quantity, from), upstreams, problems)?;
            for (field, given, needed) in [("group", group, GroupBy::Group), ("node", node, GroupBy::Node)] {
                if given.is_some() && source.flow.group_by < needed {
                    let message = format!(
                        "needs results by {needed:?}, but the source groups by {:?}",
                        source.flow.group_by
                    );
                    problems.add(Cause::SourceUnusable, format!("{at}.{field}"), message);
                }
            }
            Some(source)
        });
        let sources: Vec<_> = sources.collect::<Vec<_>>().into_iter().collect::<Option<_>>()?;
        let keyed = sources.iter().zip(self.inputs.values()).filter(|(_, given)| given.group.is_none());
        let finest = keyed.clone().map(|(source, _)| &source.flow).max_by_key(|flow| flow.group_by).cloned();
        let of_one_place =
            Flow { group_by: GroupBy::All, groups: BTreeSet::new(), ..sources.first()?.flow.clone() };
        let delay = sources.iter().map(|source| source.flow.delay).max()?;
        let mut all = sources.iter().zip(self.inputs.values());
        let is_lasting = all.all(|(source, given)| source.flow.is_lasting || given.otherwise.is_some());
        let mut flow = Flow { delay, has_bounds: false, is_lasting, ..finest.unwrap_or(of_one_place) };
        // A node that may never be heard makes no key, and its group must follow the Schedule all the same.
        let needed = keyed.filter(|(_, given)| given.otherwise.is_none()).map(|(source, _)| &source.flow);
        let finest_needed = needed.max_by_key(|flow| (flow.group_by, flow.is_lasting));
        let mut default_grouping = flow.group_by;
        if let Some(schedule) = finest_needed.filter(|one| one.is_lasting && one.group_by == GroupBy::Group) {
            default_grouping = GroupBy::Group;
            flow.groups.clone_from(&schedule.groups);
        }
        Some(Found { flow, default_grouping, sources })
    }
}

/// Of the constant in `field`.
pub(super) fn check_places(field: &str, values: &BTreeMap<String, f64>, problems: &mut Problems) {
    problems.require(!values.is_empty(), field, "has no value; give one such as {\"*\": 26}");
    let is_pattern = |place: &String| place != "*" && place.contains('*');
    let advice = "takes no patterns; use group/node, group or `*` alone";
    problems.require(!values.keys().any(is_pattern), field, advice);
}

impl Found {
    /// What the variable at this index is a value of.
    pub(super) fn quantity(&self, variable: usize) -> crate::Quantity {
        self.sources[variable].flow.quantity.clone()
    }
}

impl Inputs {
    /// Gives the stage's inputs, for a stage that groups by `group_by`.
    pub(super) fn connect(&mut self, found: &Found, group_by: GroupBy) -> Vec<Input> {
        let mut inputs = Vec::new();
        for (variable, source) in self.variables.iter_mut().zip(&found.sources) {
            (variable.input, variable.delay) = (source.place_in(&mut inputs), source.flow.delay);
            variable.least_delay = source.delay.least;
            variable.is_lasting = source.flow.is_lasting;
            variable.hold = variable.hold.filter(|_| !source.flow.is_lasting);
            let groups = &source.flow.groups;
            match &variable.group {
                None => variable.group_by = source.flow.group_by.min(group_by),
                Some(group) if groups.iter().any(|pattern| Glob::new(pattern).matches(group)) => {}
                Some(_) => variable.groups_in_its_place.clone_from(groups),
            }
        }
        inputs
    }

    /// Whether every variable always has a value.
    pub fn are_lasting(&self) -> bool {
        !self.variables.is_empty() && self.variables.iter().all(|variable| !variable.can_be_missing())
    }

    /// An input from another group lies on another partition.
    pub(super) fn needs_single_task(&self) -> bool {
        self.variables.iter().any(|variable| variable.group.is_some())
    }

    /// For an ID, each with its default.
    pub(super) fn others(&self, found: &Found) -> [(&'static str, Value, Value); 6] {
        let ids = self.variables.iter().zip(&found.sources).map(|(variable, source)| {
            let id = match variable {
                Variable { hold, group, node, otherwise: Some(value), .. } => {
                    json!([source.id(), hold.map(Duration::millis), group, node, value])
                }
                Variable { hold: None, group: None, .. } => json!(source.id()),
                Variable { hold, group, node, .. } => {
                    json!([source.id(), hold.map(Duration::millis), group, node])
                }
            };
            (variable.name.clone(), id)
        });
        [
            ("inputs", ids.collect(), Value::Null),
            ("tolerance", json!(self.tolerance.millis()), json!(0)),
            ("constants", json!(self.constants), json!({})),
            ("let", json!(self.steps), json!({})),
            ("timeZone", json!(self.time_zone.as_deref().unwrap_or("UTC")), json!("UTC")),
            ("location", json!(self.location), Value::Null),
        ]
    }

    /// Every number that an expression may name. An input or a constant comes before a term of its name.
    pub fn terms(&self) -> Vec<(String, Term)> {
        let inputs = self.variables.iter().enumerate().flat_map(|(nth, Variable { name, .. })| {
            [
                (name.clone(), Term::Value(nth)),
                (format!("previous({name})"), Term::Previous(nth)),
                (format!("elapsed({name})"), Term::Elapsed(nth)),
            ]
        });
        let constants =
            self.constants.keys().enumerate().map(|(nth, name)| (name.clone(), Term::Constant(nth)));
        let of_time = [
            ("hour", Term::Hour),
            ("weekday", Term::Weekday),
            ("dayOfYear", Term::DayOfYear),
            ("sunElevation", Term::SunElevation),
        ];
        inputs.chain(constants).chain(of_time.map(|(name, term)| (name.into(), term))).collect()
    }

    /// Its numbers are the [terms](Self::terms), and its texts `nodeId` and `nodeGroupId`.
    pub fn names(&self) -> Names {
        let numbers = self.terms().into_iter().map(|(name, _)| name).collect();
        Names { numbers, texts: vec!["nodeId".into(), "nodeGroupId".into()], steps: self.steps.clone() }
    }

    /// The terms in some expressions, from left to right.
    pub fn terms_in<'a>(&self, expressions: impl IntoIterator<Item = &'a String>) -> Vec<Term> {
        let (terms, names) = (self.terms(), self.names());
        let used = expressions.into_iter().flat_map(|source| names.used_in(source));
        used.filter_map(|name| Some(terms.iter().find(|(known, _)| *known == name)?.1)).collect()
    }

    /// Says whether they are sound. If not, the expressions that use them would only repeat the problem.
    pub(super) fn check_steps(&self, problems: &mut Problems) -> bool {
        for name in self.steps.keys() {
            problems.require(schema::is_variable(name), "spec.let", schema::VARIABLE);
            let is_taken =
                self.constants.contains_key(name) || self.variables.iter().any(|one| one.name == *name);
            let advice = "an input or a constant has this name; choose another";
            problems.require(!is_taken, format!("spec.let.{name}"), advice);
        }
        problems.at_most("spec.let", self.steps.len(), MAX_STEPS);
        let report = |(name, error): (String, String)| problems.invalid(format!("spec.let.{name}"), error);
        self.steps.len() <= MAX_STEPS && self.names().check_steps().map_err(report).is_ok()
    }

    pub(super) fn check_location(&self, used: &[Term], problems: &mut Problems) {
        let advice = "sunElevation needs it; give `latitude` and `longitude`";
        problems.require(
            self.location.is_some() || !used.contains(&Term::SunElevation),
            "spec.location",
            advice,
        );
    }

    pub(super) fn warnings(&self, used: &[Term], group_by: GroupBy) -> Vec<String> {
        let is_local = |term: &Term| matches!(term, Term::Hour | Term::Weekday | Term::DayOfYear);
        let in_utc = (self.time_zone.is_none() && used.iter().any(is_local))
            .then(|| "hour, weekday and dayOfYear are in UTC; set timeZone for local time".to_owned());
        let is_too_fine = |place: &&String| match group_by {
            GroupBy::All => *place != "*",
            GroupBy::Group => place.contains('/'),
            GroupBy::Node => false,
        };
        let unused = self.constants.iter().filter_map(|(name, values)| {
            let place = values.keys().find(is_too_fine)?;
            Some(format!("the constant {name} has a value for `{place}`, but the keys are by {group_by:?}"))
        });
        let strays = self.variables.iter().filter_map(|variable| {
            let Variable { name, source, group, otherwise, groups_in_its_place, .. } = variable;
            let group = group.as_ref().filter(|_| !groups_in_its_place.is_empty())?;
            let outcome = otherwise.map_or("never has a value".into(), |value| format!("is always {value}"));
            let advice = did_you_mean(group, groups_in_its_place);
            Some(format!("{source} has no group `{group}`, so the input {name} {outcome}{advice}"))
        });
        in_utc.into_iter().chain(unused).chain(strays).collect()
    }

    /// How far back a new computation reads an input, for the values that are in force at its start.
    pub(super) fn longest_hold(&self, input: usize) -> i64 {
        let own = self.variables.iter().filter(|variable| variable.input == input);
        let has_lasting = self.variables.iter().any(|variable| variable.is_lasting);
        let reach = |variable: &Variable| match variable.hold {
            _ if variable.is_lasting => Duration::FOREVER.millis(),
            Some(hold) => hold.millis(),
            None if has_lasting || variable.otherwise.is_some() => Pace::FIRST_LIMIT,
            None => 0,
        };
        own.map(reach).max().unwrap_or(0)
    }

    /// For a sentence: `t (temperature) and wind (wind in outside, held for 10m)`.
    pub(super) fn describe(&self) -> String {
        in_words(self.variables.iter().map(|variable| {
            let hold = variable.hold.map(|hold| format!(", held for {hold}")).unwrap_or_default();
            let otherwise =
                variable.otherwise.map(|value| format!(", otherwise {value}")).unwrap_or_default();
            format!("{} ({}{hold}{otherwise})", variable.name, variable.origin())
        }))
    }
}

impl Variable {
    /// Whether a result takes the value that is in force, and needs no new one.
    pub fn is_held(&self) -> bool {
        self.hold.is_some() || !self.can_be_missing()
    }

    pub fn can_be_missing(&self) -> bool {
        !self.is_lasting && self.otherwise.is_none()
    }

    /// A Schedule's values are received at their timestamps, so none is ever late.
    pub fn reads_a_schedule(&self) -> bool {
        self.is_lasting && self.source.starts_with("Schedule/")
    }

    /// Where its values come from: `wind`, or `wind in outside/mast`.
    pub fn origin(&self) -> String {
        match (&self.group, &self.node) {
            (Some(group), Some(node)) => format!("{} in {group}/{node}", self.source),
            (Some(group), None) => format!("{} in {group}", self.source),
            (None, _) => self.source.clone(),
        }
    }
}
