//! A statistic of the readings, window by window.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::error_model::ErrorBounds;
use super::statistic::{DEFAULT_PER, Options, Statistic};
use super::window::WindowSpec;
use super::windowed::{Emit, Fields, MAX_NODES, Over, UNREACHABLE_QUORUM};
use crate::plan::{Draft, Upstreams};
use crate::problem::{Problems, check_text};
use crate::{Filter, GroupBy, Runtime, schema};

const HOLD: &str =
    "Integral and TimeMean need `hold`, the longest that a value stays in force; other statistics take none";
const PER: &str = "`per` goes with Integral";
const COVERAGE: &str = "`minimumCoverage` goes with `hold`";
const OVER: &str = "Increase, Integral and TimeMean need all of a node's readings; leave `over` out";
const RULES: [(&str, &str); 6] = [
    ("has(self.hold) == (self.statistic in ['Integral', 'TimeMean'])", HOLD),
    ("!has(self.per) || self.statistic == 'Integral'", PER),
    ("!has(self.minimumCoverage) || has(self.hold)", COVERAGE),
    (
        "self.?over.orValue('') != 'LatestPerNode' || !(self.statistic in ['Increase', 'Integral', 'TimeMean'])",
        OVER,
    ),
    schema::QUANTITY_OR_FROM,
    (
        "self.?groupBy.orValue(has(self.quantity) ? 'Node' : '') != 'Node' || self.?minimumNodes.orValue(1) == 1",
        UNREACHABLE_QUORUM,
    ),
];

/// What to sum up, and over which windows.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "kubernetes", derive(kube::CustomResource))]
#[cfg_attr(
    feature = "kubernetes",
    kube(
        group = "swale.dev",
        version = "v1alpha1",
        kind = "WindowedStatistic",
        shortname = "wstat",
        namespaced,
        status = "crate::Status",
        doc = "A statistic of the readings, window by window."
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
    /// What to compute.
    statistic: Statistic,
    /// Whether the statistic takes all readings of the window, or only the latest of each node. By default AllReadings.
    over: Option<Over>,
    /// An expression of `value`, `nodeId` and `nodeGroupId`, which is applied to each reading first. A condition counts
    /// as 1 or 0. By default value.
    #[schemars(with = "Option<schema::Expression>")]
    of: Option<String>,
    /// `Integral` and `TimeMean` need it: a value stays in force until the next, and for this long at most.
    #[schemars(with = "Option<schema::Length>")]
    hold: Option<String>,
    /// An `Integral`'s unit of time: watts with `per: 1h` give watt-hours. By default 1s.
    #[schemars(with = "Option<schema::Length>")]
    per: Option<String>,
    /// With `hold`: a window gives a notice in place of a result if values were in force for less than this share of
    /// it. By default 0.
    #[schemars(range(min = 0, max = 1))]
    minimum_coverage: Option<f64>,
    /// The name of the result. By default the source's.
    #[schemars(with = "Option<schema::Quantity>")]
    name: Option<String>,
    /// A label for the result's unit. Nothing is converted. By default the source's, or none for `Count`, `Integral`
    /// and `of`.
    #[schemars(with = "Option<schema::Text>")]
    unit: Option<String>,
    window: WindowSpec,
    /// The quorum: a window with readings of fewer nodes gives a notice in place of a result. By default 1.
    #[schemars(range(min = 1, max = MAX_NODES))]
    minimum_nodes: Option<i32>,
    /// Whether to give one result for `All` nodes, for each `Group`, or for each `Node`. By default `Node`, or as the
    /// source in `from`.
    group_by: Option<GroupBy>,
    /// `OnClose` gives a result when a window closes. `OnReading` gives the value so far at each reading. By default
    /// OnClose.
    emit: Option<Emit>,
    error_bounds: Option<ErrorBounds>,
    #[serde(rename = "where")]
    filter: Option<Filter>,
    /// A topic of your naming that also gets the results.
    #[schemars(with = "Option<schema::UsersTopic>")]
    copy_to: Option<String>,
    #[serde(default)]
    runtime: Runtime,
}

impl super::Spec for Spec {
    fn draft(&self, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Draft> {
        let Self { window, minimum_nodes, group_by, emit, error_bounds, filter, copy_to, .. } = self;
        let (source, statistic) =
            ((&self.quantity, &self.from), Some((self.statistic, self.over.unwrap_or_default())));
        Fields {
            source,
            statistic,
            options: self.options(problems),
            window,
            minimum_nodes: *minimum_nodes,
            group_by: *group_by,
            emit: *emit,
            error_bounds,
            filter,
            copy_to,
        }
        .draft(upstreams, problems)
    }

    fn sources(&self) -> Vec<&String> {
        self.from.iter().collect()
    }
}

impl Spec {
    fn options(&self, problems: &mut Problems) -> Options {
        let (statistic, minimum_coverage) = (self.statistic, self.minimum_coverage.unwrap_or(0.0));
        problems.require(self.hold.is_some() == statistic.needs_hold(), "spec.hold", HOLD);
        problems.require(self.per.is_none() || statistic == Statistic::Integral, "spec.per", PER);
        problems.require(
            self.minimum_coverage.is_none() || self.hold.is_some(),
            "spec.minimumCoverage",
            COVERAGE,
        );
        problems.require(
            (0.0..=1.0).contains(&minimum_coverage),
            "spec.minimumCoverage",
            "is a share; use 0 to 1",
        );
        problems.require(
            self.over != Some(Over::LatestPerNode) || !statistic.is_sequential(),
            "spec.over",
            OVER,
        );
        let has_spread = !statistic.is_sequential()
            && !matches!(statistic, Statistic::CircularMean | Statistic::First | Statistic::Last);
        let no_model = format!("there is no error model for {statistic:?}");
        problems.require(self.error_bounds.is_none() || has_spread, "spec.errorBounds", &no_model);
        check_text("spec.unit".into(), self.unit.as_deref(), problems);
        let options = Options {
            of: self.of.as_ref().map(|source| source.trim().into()),
            hold: problems.length("spec.hold", &self.hold),
            per: problems
                .length("spec.per", &self.per)
                .or((statistic == Statistic::Integral).then_some(DEFAULT_PER)),
            minimum_coverage,
            name: self.name.as_ref().and_then(|name| problems.check("spec.name", name.parse())),
            unit: self.unit.clone(),
        };
        problems.check("spec.of", options.compile());
        options
    }
}
