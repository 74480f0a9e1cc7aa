//! The mean of each node's latest reading, window by window.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::input::Source;
use crate::plan::{Draft, Upstreams};
use crate::problem::Problems;
use crate::{Duration, Filter, GroupBy, Identity, MicroserviceId, Quantity, Runtime, Status, Topic, schema};

const DEFAULT_GRACE: Duration = Duration::from_seconds(5);
const NO_LATENESS: Duration = Duration::from_seconds(0);
const MOST_OVERLAP: i64 = 1_440;
const MOST_NODES: i32 = 1_000_000;

const REACHABLE_QUORUM: (&str, &str) = (
    "self.?groupBy.orValue('') != 'Node' || self.?minimumNodes.orValue(1) == 1",
    "minimumNodes can never be met with groupBy: Node; use 1, or group by Group or All",
);
const HOP_RULES: [(&str, &str); 2] = [
    (
        "!has(self.hop) || duration(self.hop) <= duration(self.size)",
        "the hop is longer than the size; shorten it",
    ),
    (
        "!has(self.hop) || duration(self.size).getSeconds() <= 1440 * duration(self.hop).getSeconds()",
        "the hop puts a reading in over 1440 windows; lengthen it",
    ),
];

/// What to average, and over which windows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, kube::CustomResource)]
#[kube(group = "swale.dev", version = "v1alpha1", kind = "WindowedAverage", shortname = "wavg", namespaced)]
#[kube(status = "Status", doc = "The mean of each node's latest reading, window by window.")]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&[schema::QUANTITY_OR_FROM, REACHABLE_QUORUM])))]
pub(crate) struct Spec {
    /// The quantity to average, which a Splitter must give. Use this or `from`.
    #[schemars(with = "Option<schema::Quantity>")]
    quantity: Option<String>,
    /// The resource whose results to average, as Kind/name. Use this or `quantity`.
    #[schemars(with = "Option<schema::Results>")]
    pub(super) from: Option<String>,
    window: WindowSpec,
    /// The quorum: a window with fewer nodes gives a notice instead of a result. By default 1.
    #[schemars(range(min = 1, max = MOST_NODES))]
    minimum_nodes: Option<i32>,
    /// One average for All nodes, for each Group, or for each Node. By default All, or as the source in `from`.
    group_by: Option<GroupBy>,
    /// A result OnClose of each window, the default, or the value so far OnReading.
    emit: Option<Emit>,
    #[serde(rename = "where")]
    filter: Option<Filter>,
    /// A topic of your naming that also gets the results.
    #[schemars(with = "Option<schema::UsersTopic>")]
    copy_to: Option<String>,
    #[serde(default)]
    pub(super) runtime: Runtime,
}

/// The windows, which are aligned to the Unix epoch. Durations are written like 90s, 1h30m or 168h.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&HOP_RULES)))]
struct WindowSpec {
    /// The length of a window, in whole seconds.
    #[schemars(with = "schema::WholeSeconds")]
    size: String,
    /// The time from one window's start to the next, in whole seconds. By default the size.
    #[schemars(with = "Option<schema::WholeSeconds>")]
    hop: Option<String>,
    /// How long after its end a window waits for readings. By default 5s.
    #[schemars(with = "Option<schema::Duration>")]
    grace: Option<String>,
    /// How long after its grace a window can still be corrected. By default 0s.
    #[schemars(with = "Option<schema::Duration>")]
    lateness: Option<String>,
    /// Place readings by their Event timestamp, the default, or by the time of their Ingestion.
    time: Option<Time>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Emit {
    #[default]
    OnClose,
    OnReading,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Time {
    #[default]
    Event,
    Ingestion,
}

/// As JSON, these are the `parameters` of each result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Parameters {
    pub quantity: Quantity,
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<String>,
    pub window: Window,
    pub minimum_nodes: usize,
    pub group_by: GroupBy,
    pub emit: Emit,
    #[serde(rename = "where", default, skip_serializing_if = "Filter::is_empty")]
    pub filter: Filter,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub size: Duration,
    pub hop: Duration,
    pub grace: Duration,
    pub lateness: Duration,
    pub time: Time,
}

impl Spec {
    pub(super) fn draft(&self, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Draft> {
        let source = Source::find(self.quantity.as_deref(), self.from.as_deref(), upstreams, problems);
        let window = self.window.resolve(problems);
        let minimum_nodes = self.minimum_nodes(problems);
        if let Some(name) = &self.copy_to {
            problems.check("spec.copyTo", Topic::check_users(name));
        }
        let (source, window, minimum_nodes) = (source?, window?, minimum_nodes?);

        let default_grouping = source.grouping(GroupBy::All);
        let group_by = self.group_by.unwrap_or(default_grouping);
        let (emit, filter) = (self.emit.unwrap_or_default(), self.filter.clone().unwrap_or_default());
        source.check_detail(group_by, &filter, problems);
        let Source { input, quantity, from } = source;
        let id = MicroserviceId::new(
            format!("w_avg_{quantity}_{}_{}_{minimum_nodes}", window.size.seconds(), window.hop.seconds()),
            &[
                ("from", json!(from.map(|(id, _)| id)), json!(null)),
                ("grace", json!(window.grace.millis()), json!(DEFAULT_GRACE.millis())),
                ("lateness", json!(window.lateness.millis()), json!(NO_LATENESS.millis())),
                ("time", json!(window.time), json!(Time::default())),
                ("groupBy", json!(group_by), json!(default_grouping)),
                ("emit", json!(emit), json!(Emit::default())),
                ("where", json!(filter), json!({})),
            ],
        );
        let by_quantity = format!("windowed_average_{quantity}_measurement_value_event");
        let ours =
            [format!("{by_quantity}_{id}"), by_quantity, "windowed_average_measurement_value_event".into()];
        let from = self.from.clone();
        let parameters = Parameters { quantity, from, window, minimum_nodes, group_by, emit, filter };
        Some(Draft {
            microservice_id: id,
            parameters: super::Parameters::WindowedAverage(parameters),
            inputs: vec![input],
            routes: vec![ours.into_iter().chain(self.copy_to.clone()).collect()],
            gives_notices: true,
            single_task: group_by == GroupBy::All,
            identity: Identity::Parameters,
        })
    }

    fn minimum_nodes(&self, problems: &mut Problems) -> Option<usize> {
        let checked = match self.minimum_nodes.unwrap_or(1) {
            2.. if self.group_by == Some(GroupBy::Node) => {
                Err("can never be met with groupBy: Node; use 1, or group by Group or All".into())
            }
            count @ 1..=MOST_NODES => Ok(count as usize),
            count => Err(format!("is {count}; use 1 to {MOST_NODES}")),
        };
        problems.check("spec.minimumNodes", checked)
    }
}

impl WindowSpec {
    fn resolve(&self, problems: &mut Problems) -> Option<Window> {
        let size = problems.check("spec.window.size", whole_seconds(&self.size));
        let hop =
            self.hop.as_deref().map_or(size, |hop| problems.check("spec.window.hop", whole_seconds(hop)));
        let mut optional = |field: &str, text: &Option<String>, default| {
            problems.check(field, text.as_deref().map_or(Ok(default), str::parse))
        };
        let grace = optional("spec.window.grace", &self.grace, DEFAULT_GRACE);
        let lateness = optional("spec.window.lateness", &self.lateness, NO_LATENESS);
        let (size, hop) = (size?, hop?);
        if hop > size {
            let message = format!("{hop} is longer than the window ({size}); use {size} or less");
            problems.invalid("spec.window.hop", message);
        }
        if size.seconds() > hop.seconds() * MOST_OVERLAP {
            let least = Duration::from_seconds((size.seconds() + MOST_OVERLAP - 1) / MOST_OVERLAP);
            let message = format!("{hop} puts a reading in over {MOST_OVERLAP} windows; use {least} or more");
            problems.invalid("spec.window.hop", message);
        }
        Some(Window { size, hop, grace: grace?, lateness: lateness?, time: self.time.unwrap_or_default() })
    }
}

fn whole_seconds(text: &str) -> Result<Duration, String> {
    let length: Duration = text.parse()?;
    let whole = length.seconds() > 0 && length == Duration::from_seconds(length.seconds());
    whole.then_some(length).ok_or_else(|| format!("is {text}; use whole seconds, from 1s"))
}

impl Window {
    /// A window falls due later by as much as its newest reading was delayed, so allow for a delay as long again.
    pub(super) fn history(&self) -> i64 {
        2 * (self.size.millis() + self.grace.millis()) + self.lateness.millis()
    }
}

impl Parameters {
    pub(super) fn describe(&self) -> String {
        let when = match self.emit {
            Emit::OnClose => format!("Every {}", self.window.hop.in_words()),
            Emit::OnReading => "At each reading".into(),
        };
        let what = match &self.from {
            Some(from) => format!("results of {from}"),
            None => format!("{} of each node", self.quantity),
        };
        let grouping = match self.group_by {
            GroupBy::All => "",
            GroupBy::Group => ", for each group",
            GroupBy::Node => ", for each node",
        };
        let quorum = match self.minimum_nodes {
            1 => String::new(),
            count => format!(", if at least {count} nodes reported"),
        };
        let (size, filter) = (self.window.size.in_words(), self.filter.describe());
        format!("{when}, averages the latest {what} in the last {size}{grouping}{filter}{quorum}.")
    }
}
