//! The mean of each node's latest reading, window by window.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::error_model::ErrorBounds;
use super::statistic::Options;
use super::window::WindowSpec;
use super::windowed::{Emit, Fields, MAX_NODES, UNREACHABLE_QUORUM};
use crate::plan::{Draft, Upstreams};
use crate::problem::Problems;
use crate::{Filter, GroupBy, Runtime, schema};

const RULES: [(&str, &str); 2] = [
    schema::QUANTITY_OR_FROM,
    ("self.?groupBy.orValue('') != 'Node' || self.?minimumNodes.orValue(1) == 1", UNREACHABLE_QUORUM),
];

/// What to sum up, and over which windows.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "kubernetes", derive(kube::CustomResource))]
#[cfg_attr(
    feature = "kubernetes",
    kube(
        group = "swale.dev",
        version = "v1alpha1",
        kind = "WindowedAverage",
        shortname = "wavg",
        namespaced,
        status = "crate::Status",
        doc = "The mean of each node's latest reading, window by window."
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
    window: WindowSpec,
    /// The quorum: a window with readings of fewer nodes gives a notice in place of a result. By default 1.
    #[schemars(range(min = 1, max = MAX_NODES))]
    minimum_nodes: Option<i32>,
    /// Whether to give one result for `All` nodes, for each `Group`, or for each `Node`. By default `All`, or as the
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
        let (source, statistic) = ((&self.quantity, &self.from), None);
        Fields {
            source,
            statistic,
            options: Options::default(),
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
