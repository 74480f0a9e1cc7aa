//! An alert when a value passes a limit.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::rule::{self, Rule, Severity};
use crate::input::Source;
use crate::plan::{Draft, Upstreams};
use crate::problem::Problems;
use crate::{Cause, Duration, Filter, Flow, GroupBy, Runtime, schema};

const A_LIMIT: &str = "needs `above`, `below` or both";
const LIMITS_APART: &str =
    "values outside the two limits fire, so `below` plus the hysteresis must not pass `above`";
const RULES: [(&str, &str); 3] = [
    schema::QUANTITY_OR_FROM,
    ("has(self.above) || has(self.below)", A_LIMIT),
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
        doc = "An alert when a value passes a limit."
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
    /// Fires at values strictly above this.
    above: Option<f64>,
    /// Fires at values strictly below this.
    below: Option<f64>,
    /// Resolves only once a value is this far back inside. By default 0.
    #[schemars(range(min = 0))]
    hysteresis: Option<f64>,
    /// Fires at the first value this long after the first beyond the limit, with none inside between. By default 0s.
    #[serde(rename = "for")]
    #[schemars(with = "Option<schema::Duration>")]
    hold: Option<String>,
    /// Tests the Value, the default; or whether its error bounds are Possibly or Certainly beyond the limit.
    when: Option<When>,
    /// OnChange, the default, gives Firing and then Resolved. Always gives Occurred for every value beyond the limit.
    notify: Option<Notify>,
    /// Info, Warning or Critical. By default Warning.
    severity: Option<Severity>,
    /// Watches All nodes as one, each Group, or each Node. By default Node, or as the source in `from`.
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
    pub hold: Duration,
    pub when: When,
    pub notify: Notify,
}

impl super::Spec for Spec {
    fn draft(&self, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Draft> {
        let source = Source::find("spec", (&self.quantity, &self.from), upstreams, problems);
        let (above, below, hysteresis) = (self.above, self.below, self.hysteresis.unwrap_or(0.0));
        problems.require(above.or(below).is_some(), "spec", A_LIMIT);
        problems.require(hysteresis >= 0.0, "spec.hysteresis", "is negative; use 0 or more");
        problems.require(
            above.zip(below).is_none_or(|(above, below)| below + hysteresis <= above),
            "spec.below",
            LIMITS_APART,
        );
        let (hold, notify) =
            (problems.duration("spec.for", &self.hold, Duration::ZERO), self.notify.unwrap_or_default());
        let (routes, source) = (rule::routes(&self.copy_to, problems), source?);
        let when = self.when.unwrap_or_default();
        if when != When::Value && !source.flow.has_bounds {
            problems.add(
                Cause::SourceUnusable,
                "spec.when",
                "needs results with bounds; read a windowed resource that has errorBounds",
            );
        }
        let rule = Rule::new(&source.flow, (self.group_by, &self.filter, self.severity), problems);
        let id = rule.id(
            "threshold",
            &[
                ("from", json!(source.from), json!(null)),
                ("above", json!(above), json!(null)),
                ("below", json!(below), json!(null)),
                ("hysteresis", json!(hysteresis), json!(0.0)),
                ("for", json!(hold.millis()), json!(0)),
                ("when", json!(when), json!(When::default())),
                ("notify", json!(notify), json!(Notify::default())),
            ],
        );
        let parameters = Parameters { rule, above, below, hysteresis, hold, when, notify };
        rule::draft(id, super::Parameters::Threshold(parameters), vec![source.input], routes)
    }

    fn sources(&self) -> Vec<&String> {
        self.from.iter().collect()
    }
}

impl super::Computation for Parameters {
    fn filter(&self) -> Option<&Filter> {
        Some(&self.rule.filter)
    }

    fn flow(&self) -> Option<Flow> {
        Some(self.rule.flow.clone())
    }

    fn describe(&self) -> String {
        let limits = [("above", self.above), ("below", self.below)];
        let limits: Vec<_> = limits
            .iter()
            .filter_map(|(word, limit)| Some(format!("{}{word} {}", self.when.word(), (*limit)?)))
            .collect();
        let hold = if self.hold == Duration::ZERO { String::new() } else { format!(" for {}", self.hold) };
        let when = if self.notify == Notify::Always { "at every value of" } else { "while" };
        let is = if self.notify == Notify::Always { "" } else { " is" };
        format!(
            "Alerts {when} {}{is} {}{hold}{}.",
            self.rule.flow.quantity,
            limits.join(" or "),
            self.rule.describe()
        )
    }
}
