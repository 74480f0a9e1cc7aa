//! Alerts at readings that are unusual for their series.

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
const NEEDS_PERIOD: &str = "without `period`, the only setting is `sensitivity`";
const WITH_PERIOD: &str = "`period` needs `interval` and `history`, and takes no `sensitivity`";
const RULES: [(&str, &str); 7] = [
    schema::QUANTITY_OR_FROM,
    ("!has(self.period) || has(self.interval) && has(self.history) && !has(self.sensitivity)", WITH_PERIOD),
    (
        "has(self.period) || ![has(self.interval), has(self.history), has(self.every), has(self.maxAnomalies), \
         has(self.alpha), has(self.direction), has(self.minimumDeviation)].exists(x, x)",
        NEEDS_PERIOD,
    ),
    (
        "!has(self.period) || !has(self.interval) || duration(self.period) > duration(self.interval) && duration(self.period).getSeconds() % duration(self.interval).getSeconds() == 0",
        WHOLE_PERIOD,
    ),
    (
        "!has(self.period) || !has(self.interval) || !has(self.history) || duration(self.history).getSeconds() >= 2 * duration(self.period).getSeconds() \
         && duration(self.history).getSeconds() <= 20000 * duration(self.interval).getSeconds()",
        TWO_PERIODS,
    ),
    ("!has(self.maxAnomalies) || self.maxAnomalies > 0.0 && self.maxAnomalies <= 0.49", SHARE),
    ("!has(self.alpha) || self.alpha > 0.0 && self.alpha < 1.0", ALPHA),
];

/// Which series to watch. With `period` it is tested by its season, and without by its own past extremes.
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
        doc = "Alerts at readings that are unusual for their series."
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
    /// Without `period`: how readily it alerts. By default Medium.
    sensitivity: Option<Sensitivity>,
    /// With `period`: the time between two readings, in whole seconds. Of several in one interval, the last is
    /// remembered.
    #[schemars(with = "Option<schema::WholeSeconds>")]
    interval: Option<String>,
    /// The length of the series' cycle, such as 24h, in whole intervals. It chooses the seasonal method.
    #[schemars(with = "Option<schema::WholeSeconds>")]
    period: Option<String>,
    /// With `period`: how much of the past the readings are compared with. It is two periods or more, and up to 20,000
    /// intervals.
    #[schemars(with = "Option<schema::WholeSeconds>")]
    history: Option<String>,
    /// With `period`: how often the new readings are judged. By default 15m.
    #[schemars(with = "Option<schema::WholeSeconds>")]
    every: Option<String>,
    /// With `period`: the largest share of the history that can be anomalous, up to 0.49. By default 0.2.
    max_anomalies: Option<f64>,
    /// With `period`: the statistical test's level of significance. By default 0.05.
    alpha: Option<f64>,
    /// With `period`: whether to alert at readings that are too high (`Up`), too low (`Down`) or either. By default
    /// Both.
    direction: Option<Direction>,
    /// With `period`: a reading nearer than this to the expected value is no anomaly. It is in the quantity's unit. By
    /// default 0.
    #[schemars(range(min = 0))]
    minimum_deviation: Option<f64>,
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
    #[serde(flatten)]
    pub method: Method,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Method {
    Seasonal(Seasonal),
    Extremes { sensitivity: Sensitivity },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Sensitivity {
    Low,
    #[default]
    Medium,
    High,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Seasonal {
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
        let (method, routes) = (self.method(problems), rule::routes(&self.copy_to, problems));
        let (source, method) = (source?, method?);
        let rule = Rule::new(&source.flow, (self.group_by, &self.filter, self.severity), problems);
        let mut own = vec![("from", json!(source.from), json!(null))];
        match method {
            Method::Extremes { sensitivity } => {
                own.push(("sensitivity", json!(sensitivity), json!(Sensitivity::default())))
            }
            Method::Seasonal(Seasonal {
                interval,
                period,
                history,
                every,
                max_anomalies,
                alpha,
                direction,
                minimum_deviation,
            }) => own.extend([
                ("seconds", json!([interval, period, history].map(Duration::seconds)), json!(null)),
                ("every", json!(every.seconds()), json!(DEFAULT_EVERY.seconds())),
                ("maxAnomalies", json!(max_anomalies), json!(DEFAULT_SHARE)),
                ("alpha", json!(alpha), json!(DEFAULT_ALPHA)),
                ("direction", json!(direction), json!(Direction::default())),
                ("minimumDeviation", json!(minimum_deviation), json!(0.0)),
            ]),
        }
        let (id, parameters) = (rule.id("anomaly", &own), Parameters { rule, method });
        rule::draft(id, super::Parameters::AnomalyDetector(parameters), vec![source.input], routes)
    }

    fn sources(&self) -> Vec<&String> {
        self.from.iter().collect()
    }
}

impl Spec {
    fn method(&self, problems: &mut Problems) -> Option<Method> {
        let Some(period) = &self.period else {
            let numbers = self.max_anomalies.or(self.alpha).or(self.minimum_deviation);
            let lengths = self.interval.as_ref().or(self.history.as_ref()).or(self.every.as_ref());
            problems.require(
                numbers.is_none() && lengths.is_none() && self.direction.is_none(),
                "spec",
                NEEDS_PERIOD,
            );
            return Some(Method::Extremes { sensitivity: self.sensitivity.unwrap_or_default() });
        };
        let (Some(interval), Some(history), None) = (&self.interval, &self.history, self.sensitivity) else {
            return problems.check("spec", Err(WITH_PERIOD.into()));
        };
        let (max_anomalies, alpha) =
            (self.max_anomalies.unwrap_or(DEFAULT_SHARE), self.alpha.unwrap_or(DEFAULT_ALPHA));
        let (direction, minimum_deviation) =
            (self.direction.unwrap_or_default(), self.minimum_deviation.unwrap_or(0.0));
        problems.require(max_anomalies > 0.0 && max_anomalies <= 0.49, "spec.maxAnomalies", SHARE);
        problems.require(alpha > 0.0 && alpha < 1.0, "spec.alpha", ALPHA);
        problems.require(minimum_deviation >= 0.0, "spec.minimumDeviation", "is negative; use 0 or more");
        let every = self.every.clone().unwrap_or(DEFAULT_EVERY.to_string());
        let lengths = [("interval", interval), ("period", period), ("history", history), ("every", &every)];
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

        Some(Method::Seasonal(Seasonal {
            interval,
            period,
            history,
            every,
            max_anomalies,
            alpha,
            direction,
            minimum_deviation,
        }))
    }
}

impl super::Computation for Parameters {
    fn rule(&self) -> Option<&Rule> {
        Some(&self.rule)
    }

    fn warnings(&self) -> Vec<String> {
        let is_default =
            matches!(self.method, Method::Seasonal(given) if given.max_anomalies == DEFAULT_SHARE);
        let advice = "`maxAnomalies` is 0.2, so up to a fifth of the readings may alert; try 0.002, or leave `period` out";
        Vec::from_iter(is_default.then(|| advice.into()))
    }

    fn history(&self, _: usize) -> i64 {
        match self.method {
            Method::Seasonal(given) => given.history.millis(),
            Method::Extremes { .. } => 14 * 86_400_000,
        }
    }

    fn flow(&self) -> Option<Flow> {
        Some(self.rule.flow.clone())
    }

    fn describe(&self) -> String {
        let (quantity, keys) = (&self.rule.flow.quantity, self.rule.describe());
        match self.method {
            Method::Extremes { .. } => {
                format!("Alerts when {quantity} behaves unlike its own recent past{keys}.")
            }
            Method::Seasonal(Seasonal { period, history, every, .. }) => format!(
                "Every {}, alerts at {quantity} that is unusual for its place in a cycle of {period}, over {history}{keys}.",
                every.in_words()
            ),
        }
    }
}
