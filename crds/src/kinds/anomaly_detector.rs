//! An alert for each reading that is far from what its season suggests.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::rule::{self, Rule, Severity};
use crate::input::Source;
use crate::plan::{Draft, Upstreams};
use crate::problem::Problems;
use crate::{Duration, Filter, Flow, GroupBy, Runtime, schema};

const DEFAULT_EVERY: Duration = Duration::from_seconds(900);
const DEFAULT_SHARE: f64 = 0.2;
const DEFAULT_ALPHA: f64 = 0.05;
const MAX_POINTS: i64 = 20_000;

const WHOLE_PERIOD: &str = "the period must be two or more whole intervals";
const TWO_PERIODS: &str = "the history must be at least two periods, and at most 20,000 intervals";
const SHARE: &str = "maxAnomalies is a share above 0 and up to 0.49";
const ALPHA: &str = "alpha is above 0 and below 1";
const RULES: [(&str, &str); 5] = [
    schema::QUANTITY_OR_FROM,
    (
        "duration(self.period) > duration(self.interval) && duration(self.period).getSeconds() % duration(self.interval).getSeconds() == 0",
        WHOLE_PERIOD,
    ),
    (
        "duration(self.history).getSeconds() >= 2 * duration(self.period).getSeconds() \
         && duration(self.history).getSeconds() <= 20000 * duration(self.interval).getSeconds()",
        TWO_PERIODS,
    ),
    ("!has(self.maxAnomalies) || self.maxAnomalies > 0.0 && self.maxAnomalies <= 0.49", SHARE),
    ("!has(self.alpha) || self.alpha > 0.0 && self.alpha < 1.0", ALPHA),
];

/// Which series to watch, and its season.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "kubernetes", derive(kube::CustomResource))]
#[cfg_attr(
    feature = "kubernetes",
    kube(
        group = "swale.dev",
        version = "v1alpha1",
        kind = "AnomalyDetector",
        shortname = "anomaly",
        namespaced,
        status = "crate::Status",
        doc = "An alert for each reading that is far from what its season suggests."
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
    /// The grid that readings are put on, in whole seconds.
    #[schemars(with = "schema::WholeSeconds")]
    interval: String,
    /// The length of the season, such as 24h.
    #[schemars(with = "schema::WholeSeconds")]
    period: String,
    /// How far back each run looks.
    #[schemars(with = "schema::WholeSeconds")]
    history: String,
    /// How often it judges the readings that have come. By default 15m.
    #[schemars(with = "Option<schema::WholeSeconds>")]
    every: Option<String>,
    /// The largest share of the history that can be anomalous. By default 0.2.
    max_anomalies: Option<f64>,
    /// The test's level of significance. By default 0.05.
    alpha: Option<f64>,
    /// Both, the default, or only Up or Down.
    direction: Option<Direction>,
    /// A reading nearer than this to what is expected is no anomaly. In the quantity's unit; by default 0.
    #[schemars(range(min = 0))]
    minimum_deviation: Option<f64>,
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
pub enum Direction {
    #[default]
    Both,
    Up,
    Down,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Parameters {
    pub rule: Rule,
    pub interval: Duration,
    pub period: Duration,
    pub history: Duration,
    pub every: Duration,
    pub max_anomalies: f64,
    pub alpha: f64,
    pub direction: Direction,
    pub minimum_deviation: f64,
}

impl super::Spec for Spec {
    fn draft(&self, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Draft> {
        let source = Source::find("spec", (&self.quantity, &self.from), upstreams, problems);
        let (max_anomalies, alpha) =
            (self.max_anomalies.unwrap_or(DEFAULT_SHARE), self.alpha.unwrap_or(DEFAULT_ALPHA));
        let (direction, minimum_deviation) =
            (self.direction.unwrap_or_default(), self.minimum_deviation.unwrap_or(0.0));
        problems.require(max_anomalies > 0.0 && max_anomalies <= 0.49, "spec.maxAnomalies", SHARE);
        problems.require(alpha > 0.0 && alpha < 1.0, "spec.alpha", ALPHA);
        problems.require(minimum_deviation >= 0.0, "spec.minimumDeviation", "is negative; use 0 or more");
        let routes = rule::routes(&self.copy_to, problems);
        let every = self.every.clone().unwrap_or(DEFAULT_EVERY.to_string());
        let lengths = [
            ("interval", &self.interval),
            ("period", &self.period),
            ("history", &self.history),
            ("every", &every),
        ];
        let [Some(interval), Some(period), Some(history), Some(every)] = lengths
            .map(|(field, text)| problems.check(format!("spec.{field}"), Duration::whole_seconds(text)))
        else {
            return None;
        };
        problems.require(
            period > interval && period.seconds() % interval.seconds() == 0,
            "spec.period",
            WHOLE_PERIOD,
        );
        let allowed = 2 * period.seconds()..=MAX_POINTS * interval.seconds();
        problems.require(allowed.contains(&history.seconds()), "spec.history", TWO_PERIODS);

        let source = source?;
        let rule = Rule::new(&source.flow, (self.group_by, &self.filter, self.severity), problems);
        let id = rule.id(
            "anomaly",
            &[
                ("from", json!(source.from), json!(null)),
                ("seconds", json!([interval, period, history].map(Duration::seconds)), json!(null)),
                ("every", json!(every.seconds()), json!(DEFAULT_EVERY.seconds())),
                ("maxAnomalies", json!(max_anomalies), json!(DEFAULT_SHARE)),
                ("alpha", json!(alpha), json!(DEFAULT_ALPHA)),
                ("direction", json!(direction), json!(Direction::default())),
                ("minimumDeviation", json!(minimum_deviation), json!(0.0)),
            ],
        );
        let parameters = Parameters {
            rule,
            interval,
            period,
            history,
            every,
            max_anomalies,
            alpha,
            direction,
            minimum_deviation,
        };
        rule::draft(id, super::Parameters::AnomalyDetector(parameters), vec![source.input], routes)
    }

    fn sources(&self) -> Vec<&String> {
        self.from.iter().collect()
    }
}

impl super::Computation for Parameters {
    fn rule(&self) -> Option<&Rule> {
        Some(&self.rule)
    }

    fn history(&self, _: usize) -> i64 {
        self.history.millis()
    }

    fn flow(&self) -> Option<Flow> {
        Some(self.rule.flow.clone())
    }

    fn describe(&self) -> String {
        let Self { rule, period, history, every, .. } = self;
        let (every, quantity) = (every.in_words(), &rule.flow.quantity);
        format!(
            "Every {every}, alerts at {quantity} that is unusual for its place in a cycle of {period}, over {history}{}.",
            rule.describe()
        )
    }
}
