//! Each key's value some time ahead, with bounds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::input::{Source, route};
use crate::plan::{Draft, OWN_TOPIC, Upstreams};
use crate::problem::{Cause, Problems};
use crate::{
    Duration, Filter, Flow, GroupBy, Identity, MicroserviceId, ResourceSummary, Runtime, Stage, schema,
};

const DEFAULT_CONFIDENCE: f64 = 0.8;
const MINUTE: i64 = 60_000;
const DAY: i64 = 24 * 60 * MINUTE;

const AHEAD: &str = "ahead is from 1m to 168h";
const CONFIDENCE: &str = "confidence is from 0.5 to 0.99";
const RULES: [(&str, &str); 3] = [
    schema::QUANTITY_OR_FROM,
    ("duration(self.ahead) >= duration('1m') && duration(self.ahead) <= duration('168h')", AHEAD),
    ("!has(self.confidence) || self.confidence >= 0.5 && self.confidence <= 0.99", CONFIDENCE),
];

/// What to forecast, and how far ahead.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "kubernetes", derive(kube::CustomResource))]
#[cfg_attr(
    feature = "kubernetes",
    kube(
        group = "swale.dev",
        version = "v1alpha1",
        kind = "Forecast",
        namespaced,
        status = "crate::Status",
        doc = "A value some time ahead, with bounds, learned from its own past."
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
    /// How far ahead to look, from 1m to 168h.
    #[schemars(with = "schema::Duration")]
    ahead: String,
    /// How often the bounds should hold, from 0.5 to 0.99. By default 0.8.
    confidence: Option<f64>,
    /// It can only be the source's grouping. To forecast a whole group, read a window that groups by `Group`. By
    /// default as the source.
    group_by: Option<GroupBy>,
    #[serde(rename = "where")]
    filter: Option<Filter>,
    /// A topic of your naming that also gets the results.
    #[schemars(with = "Option<schema::UsersTopic>")]
    copy_to: Option<String>,
    #[serde(default)]
    runtime: Runtime,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Parameters {
    pub flow: Flow,
    pub ahead: Duration,
    pub confidence: f64,
    #[serde(rename = "where")]
    pub filter: Filter,
    /// The time between its source's results, if a window gives them.
    source_hop: Duration,
}

impl Parameters {
    /// A key has one result in each such span, at most.
    pub fn pace(&self) -> Duration {
        Duration::from_millis((self.ahead.millis() / 24).min(5 * MINUTE))
    }
}

impl super::Spec for Spec {
    fn draft(&self, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Draft> {
        let ahead = problems.check("spec.ahead", self.ahead.parse::<Duration>());
        let is_in_range = ahead.is_none_or(|ahead| (MINUTE..=7 * DAY).contains(&ahead.millis()));
        problems.require(is_in_range, "spec.ahead", AHEAD);
        let confidence = self.confidence.unwrap_or(DEFAULT_CONFIDENCE);
        problems.require((0.5..=0.99).contains(&confidence), "spec.confidence", CONFIDENCE);
        let routes = route(&[OWN_TOPIC], &self.copy_to, problems);
        let source = Source::find("spec", (&self.quantity, &self.from), upstreams, problems)?;

        if source.flow.is_lasting {
            let message = "follows a Schedule alone, so there is nothing to learn; read what is measured";
            problems.add(Cause::SourceUnusable, "spec.from", message);
        }
        if let Some(group_by) = self.group_by.filter(|group_by| *group_by < source.flow.group_by) {
            let message = format!(
                "a Forecast follows single series; leave this out, or read a WindowedAverage that groups by {group_by:?}"
            );
            problems.add(Cause::SourceUnusable, "spec.groupBy", message);
        }
        let (ahead, filter) = (ahead?, self.filter.clone().unwrap_or_default());
        let flow = Flow { has_bounds: true, ..source.flow.narrowed(self.group_by, &filter, problems) };
        let others = [
            ("from", json!(source.from), json!(null)),
            ("confidence", json!(confidence), json!(DEFAULT_CONFIDENCE)),
            ("where", json!(filter), json!({})),
            ("ahead", json!(ahead), json!(null)),
        ];
        let source_hop = source.delay.step;
        Some(Draft {
            microservice_id: MicroserviceId::new(format!("forecast_{}", flow.quantity), &others),
            single_task: flow.group_by == GroupBy::All,
            inputs: vec![source.input],
            parameters: super::Parameters::Forecast(Parameters {
                flow,
                ahead,
                confidence,
                filter,
                source_hop,
            }),
            routes,
            gives_notices: true,
            identity: Identity::Name,
        })
    }

    fn sources(&self) -> Vec<&String> {
        self.from.iter().collect()
    }
}

impl super::Computation for Parameters {
    fn filter(&self) -> Option<&Filter> {
        Some(&self.filter)
    }

    fn warnings(&self) -> Vec<String> {
        let Self { ahead, source_hop, .. } = self;
        let warning = || {
            format!(
                "its source has a value only every {source_hop}, so a forecast {ahead} ahead can't be checked; look at least that far ahead"
            )
        };
        Vec::from_iter((source_hop > ahead).then(warning))
    }

    fn summarize(&self, _: &Stage, summary: &mut ResourceSummary) {
        summary.ahead = Some(self.ahead.millis());
    }

    /// A new Forecast learns from what is kept, and so need not wait for days.
    fn history(&self, _: usize) -> i64 {
        (40 * self.ahead.millis()).max(14 * DAY)
    }

    fn grace(&self) -> Option<Duration> {
        Some(Duration::ZERO)
    }

    fn hop(&self) -> Option<Duration> {
        // A reading early in one pace may be followed by one late in the next.
        let pace = self.pace();
        Some(if self.source_hop >= pace { self.source_hop } else { pace.saturating_add(pace) })
    }

    fn flow(&self) -> Option<Flow> {
        Some(self.flow.clone())
    }

    fn describe(&self) -> String {
        let Flow { quantity, group_by, .. } = &self.flow;
        format!(
            "Forecasts {quantity} {} ahead{}{}, with bounds that hold {}% of the time.",
            self.ahead,
            group_by.describe(),
            self.filter.describe(),
            (self.confidence * 1e4).round() / 100.0
        )
    }
}
