//! What WindowedAverage and WindowedStatistic share, which is nearly all.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::error_model::{self, ErrorBounds};
use super::statistic::{Options, Statistic};
use super::window::{Shape, Time, Window, WindowSpec};
use crate::input::{Source, route};
use crate::plan::{Draft, Upstreams};
use crate::problem::Problems;
use crate::{Duration, Filter, Flow, GroupBy, Identity, Inventories, MicroserviceId, Quantity, Stage};

/// How far before its first window a new Increase looks for the reading that the counter rises from.
const COUNTER_HISTORY_MILLIS: i64 = 86_400_000;
pub(super) const MAX_NODES: i32 = 1_000_000;
pub(super) const UNREACHABLE_QUORUM: &str =
    "minimumNodes can never be met with groupBy: Node; use 1, or group by Group or All";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Emit {
    #[default]
    OnClose,
    OnReading,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Over {
    #[default]
    AllReadings,
    LatestPerNode,
}

/// As JSON, these are the `parameters` of each result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Parameters {
    pub quantity: Quantity,
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<String>,
    /// None in a WindowedAverage, as is `over`.
    #[serde(skip_serializing_if = "Option::is_none")]
    statistic: Option<Statistic>,
    #[serde(skip_serializing_if = "Option::is_none")]
    over: Option<Over>,
    #[serde(flatten)]
    pub options: Options,
    pub window: Window,
    pub minimum_nodes: usize,
    pub group_by: GroupBy,
    pub emit: Emit,
    #[serde(rename = "where", default, skip_serializing_if = "Filter::is_empty")]
    pub filter: Filter,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_bounds: Option<ErrorBounds>,
    /// What `error_bounds` names. Results leave it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<error_model::Spec>,
    /// Whether an Increase is combined with other results further on, which would go on without one that came late.
    /// Results leave it out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_awaited: bool,
    /// Results tell what a model would see of them.
    #[serde(skip)]
    pub is_learning: bool,
    /// Its stage's, which fills them in as it starts.
    #[serde(skip)]
    pub inventories: Inventories,
}

/// The fields of either kind's spec. `flatten` would lose the CRD's rules, so the specs can't share a struct.
pub(super) struct Fields<'a> {
    pub(super) source: (&'a Option<String>, &'a Option<String>),
    pub(super) statistic: Option<(Statistic, Over)>,
    pub(super) options: Options,
    pub(super) window: &'a WindowSpec,
    pub(super) minimum_nodes: Option<i32>,
    pub(super) group_by: Option<GroupBy>,
    pub(super) emit: Option<Emit>,
    pub(super) error_bounds: &'a Option<ErrorBounds>,
    pub(super) filter: &'a Option<Filter>,
    pub(super) copy_to: &'a Option<String>,
}

impl Fields<'_> {
    pub(super) fn draft(&self, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Draft> {
        let source = Source::find("spec", self.source, upstreams, problems);
        let window = self.window.resolve(problems);
        let default_grouping = match (self.source.1, self.statistic) {
            (Some(_), _) => source.as_ref().map_or(GroupBy::All, |source| source.flow.group_by),
            (None, Some(_)) => GroupBy::Node,
            (None, None) => GroupBy::All,
        };
        let group_by = self.group_by.unwrap_or(default_grouping);
        let checked = match self.minimum_nodes.unwrap_or(1) {
            2.. if group_by == GroupBy::Node => Err(UNREACHABLE_QUORUM.into()),
            count @ 1..=MAX_NODES => Ok(count as usize),
            count => Err(format!("is {count}; use 1 to {MAX_NODES}")),
        };
        let minimum_nodes = problems.check("spec.minimumNodes", checked);
        let mut routes = route(&[], self.copy_to, problems);
        let (source, window, minimum_nodes) = (source?, window?, minimum_nodes?);

        let (emit, filter) = (self.emit.unwrap_or_default(), self.filter.clone().unwrap_or_default());
        let quantity = source.flow.narrowed(Some(group_by), &filter, problems).quantity;
        let (statistic, over) = self.statistic.unzip();
        if let Some(statistic) = statistic {
            self.check_statistic(statistic, &source, &window, problems);
        }
        let others = [
            ("from", json!(source.from), json!(null)),
            ("over", json!(over.unwrap_or_default()), json!(Over::default())),
            ("groupBy", json!(group_by), json!(default_grouping)),
            ("emit", json!(emit), json!(Emit::default())),
            ("where", json!(filter), json!({})),
        ];
        let (word, (size, hop)) = (statistic.map_or("avg", Into::into), window.seconds());
        let readable = format!("w_{word}_{quantity}_{size}_{hop}_{minimum_nodes}");
        let id_with = |bounds| {
            MicroserviceId::new(
                readable.clone(),
                &[
                    &others[..],
                    &window.others(),
                    &self.options.others(),
                    &[("errorBounds", bounds, json!(null))],
                ]
                .concat(),
            )
        };
        let bounded = self
            .error_bounds
            .as_ref()
            .and_then(|bounds| bounds.resolve(&id_with(json!(null)), upstreams, problems));
        let (error_bounds, model) = bounded.unzip();
        let id = id_with(json!(error_bounds));
        let ours = match statistic {
            Some(_) => vec![format!("windowed_statistic_{quantity}_measurement_value_event_{id}")],
            None => vec![
                format!("windowed_average_{quantity}_measurement_value_event_{id}"),
                format!("windowed_average_{quantity}_measurement_value_event"),
                "windowed_average_measurement_value_event".into(),
            ],
        };
        routes[0].splice(..0, ours);
        let from = self.source.1.clone();
        let kind = if statistic.is_some() {
            super::Parameters::WindowedStatistic
        } else {
            super::Parameters::WindowedAverage
        };
        Some(Draft {
            microservice_id: id,
            parameters: kind(Parameters {
                quantity,
                from,
                statistic,
                over,
                options: self.options.clone(),
                window,
                minimum_nodes,
                group_by,
                emit,
                filter,
                error_bounds,
                model,
                is_awaited: false,
                is_learning: false,
                inventories: Inventories::default(),
            }),
            inputs: vec![source.input],
            routes,
            gives_notices: true,
            single_task: group_by == GroupBy::All,
            identity: Identity::Parameters,
        })
    }

    /// The rules that need the source or the window.
    fn check_statistic(
        &self,
        statistic: Statistic,
        source: &Source,
        window: &Window,
        problems: &mut Problems,
    ) {
        let (kept, is_sequential) = (source.flow.group_by, statistic.is_sequential());
        problems.require(
            !is_sequential || self.group_by.is_none_or(|group_by| group_by >= kept),
            "spec.groupBy",
            &format!("{statistic:?} is computed for each {kept:?}; leave this out, and combine the results in a second window"),
        );
        problems.require(
            !is_sequential || self.minimum_nodes.is_none_or(|count| count == 1),
            "spec.minimumNodes",
            &format!("{statistic:?} is of one key's values; put the quorum in a second window"),
        );
        problems.require(
            statistic != Statistic::Median || window.since().is_none(),
            "spec.window.since",
            "a median would keep every value of the season; use a window of days alone",
        );
    }
}

impl Parameters {
    pub fn statistic(&self) -> Statistic {
        self.statistic.unwrap_or(Statistic::Mean)
    }

    pub fn result_name(&self) -> &Quantity {
        self.options.name.as_ref().unwrap_or(&self.quantity)
    }

    /// Whether each reading gives a result, which is then never corrected.
    pub fn is_at_each_reading(&self) -> bool {
        self.emit == Emit::OnReading || matches!(self.window.shape, Shape::Sliding { .. })
    }

    /// Whether late readings and corrections reach its windows.
    pub fn takes_corrections(&self) -> bool {
        let Window { shape, lateness, time, .. } = &self.window;
        *time == Time::Event && *lateness != Some(Duration::ZERO) && !matches!(shape, Shape::Sliding { .. })
    }

    pub fn over(&self) -> Over {
        self.over.unwrap_or(Over::LatestPerNode)
    }
}

/// Sets [`Parameters::is_awaited`]. Each of `stages` comes after those that it reads.
pub(crate) fn mark_awaited<'a>(stages: impl DoubleEndedIterator<Item = &'a mut Stage>) {
    let mut awaited = BTreeSet::new();
    for stage in stages.rev() {
        let is_awaited = awaited.contains(&stage.id);
        let combines = match &mut stage.parameters {
            super::Parameters::WindowedAverage(window) | super::Parameters::WindowedStatistic(window) => {
                window.is_awaited = is_awaited && window.statistic() == Statistic::Increase;
                true
            }
            super::Parameters::Formula(_) | super::Parameters::Threshold(_) => {
                is_awaited || stage.inputs.len() > 1
            }
            _ => false,
        };
        if combines {
            awaited.extend(stage.inputs.iter().filter_map(|input| Some(input.upstream.as_ref()?.id.clone())));
        }
    }
}

impl super::Computation for Parameters {
    fn filter(&self) -> Option<&Filter> {
        Some(&self.filter)
    }

    fn history(&self, _: usize) -> i64 {
        // A model also looks at the windows before, of which some thirty count.
        let for_model = if self.model.is_some() { 30_000 * self.window.seconds().1 } else { 0 };
        let for_counter = if self.statistic() == Statistic::Increase { COUNTER_HISTORY_MILLIS } else { 0 };
        self.window
            .history()
            .saturating_add(for_model + self.options.hold.map_or(for_counter, Duration::millis))
    }

    fn grace(&self) -> Option<Duration> {
        Some(self.window.grace)
    }

    fn least_delay(&self, of_inputs: Duration) -> Duration {
        if self.is_at_each_reading() { of_inputs } else { of_inputs.saturating_add(self.window.grace) }
    }

    fn hop(&self) -> Option<Duration> {
        let is_aligned = matches!(self.window.shape, Shape::Hopping { .. } | Shape::Days { .. });
        (is_aligned && self.emit == Emit::OnClose).then(|| Duration::from_seconds(self.window.seconds().1))
    }

    fn summarize(&self, _: &Stage, summary: &mut crate::ResourceSummary) {
        summary.calendar = self.hop().and_then(|_| crate::Calendar::of(&self.window.shape));
    }

    fn flow(&self) -> Option<Flow> {
        let (quantity, groups) = (self.result_name().clone(), self.filter.groups.clone());
        Some(Flow {
            quantity,
            group_by: self.group_by,
            delay: Duration::ZERO,
            groups,
            has_bounds: self.model.is_some(),
            is_lasting: false,
        })
    }

    fn describe(&self) -> String {
        let (closing, span) = self.window.describe();
        let when = if self.emit == Emit::OnReading { "At each reading" } else { &closing };
        let does = self.statistic.map_or("averages".into(), |statistic| {
            format!("takes the {} of", <&str>::from(statistic).replace('_', " "))
        });
        let what = match (&self.from, self.over()) {
            (Some(from), Over::LatestPerNode) => format!("latest results of {from}"),
            (Some(from), Over::AllReadings) => format!("results of {from}"),
            (None, Over::LatestPerNode) => format!("latest {} of each node", self.quantity),
            (None, Over::AllReadings) => format!("readings of {}", self.quantity),
        };
        let quorum = match self.minimum_nodes {
            1 => String::new(),
            count => format!(", if at least {count} nodes reported"),
        };
        let (of, options) = self.options.describe();
        format!(
            "{when}, {does} {of}the {what} {span}{}{}{options}{quorum}.",
            self.group_by.describe(),
            self.filter.describe()
        )
    }
}
