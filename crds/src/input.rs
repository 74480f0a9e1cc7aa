//! What the kinds after the Splitter share: `quantity` or `from`, `where`, `groupBy` and `copyTo`.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::delay::Delay;
use crate::plan::Upstreams;
use crate::problem::{Cause, Problems};
use crate::{Duration, Input, Kind, MicroserviceId, Parameters, Quantity, ResourceId, Stage, Topic};

// In order, from the coarsest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum GroupBy {
    All,
    Group,
    Node,
}

/// Which nodes count. By default all.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Filter {
    /// Only the nodes in these groups count. By default all.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub groups: BTreeSet<String>,
    /// Only these nodes count. By default all.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub nodes: BTreeSet<String>,
    /// These nodes never count. In each of the three lists, `*` stands for any text, and an empty list is the same as
    /// none.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub exclude_nodes: BTreeSet<String>,
}

impl Filter {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Those of the `patterns` that have no `*`, and so each name one group or node.
    pub fn in_full(patterns: &BTreeSet<String>) -> impl Iterator<Item = &str> {
        patterns.iter().map(String::as_str).filter(|pattern| !pattern.contains('*'))
    }

    /// As much of it as can apply to events that are grouped so.
    pub(crate) fn under(&self, group_by: GroupBy) -> Self {
        match group_by {
            GroupBy::All => Self::default(),
            GroupBy::Group => Self { groups: self.groups.clone(), ..Self::default() },
            GroupBy::Node => self.clone(),
        }
    }

    /// For the end of a sentence.
    pub(crate) fn describe(&self) -> String {
        let lists = [("in", &self.groups), ("from", &self.nodes), ("without", &self.exclude_nodes)];
        let given = lists.into_iter().filter(|(_, names)| !names.is_empty());
        given.map(|(word, names)| format!(", {word} {}", in_words(names))).collect()
    }
}

/// `a`, `a and b`, `a, b and c`.
pub(crate) fn in_words<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// An expression, for a sentence.
pub(crate) fn on_one_line(expression: &str) -> String {
    let code = expression.lines().filter(|line| !line.trim_start().starts_with("//"));
    Vec::from_iter(code.flat_map(str::split_whitespace)).join(" ")
}

/// What a resource's results or alerts are like.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Flow {
    pub quantity: Quantity,
    pub group_by: GroupBy,
    /// How long after its timestamp an event goes out, when the readings are on time.
    pub delay: Duration,
    /// The patterns of the groups that it is limited to.
    pub(crate) groups: BTreeSet<String>,
    pub(crate) has_bounds: bool,
    /// Whether each value is in force until the next, however long that takes, as a Schedule's is.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub is_lasting: bool,
}

/// What a resource reads, once the plan has found who gives it.
pub(crate) struct Source {
    pub(crate) input: Input,
    pub(crate) flow: Flow,
    pub(crate) delay: Delay,
    /// The ID of the resource named in `from`.
    pub(crate) from: Option<MicroserviceId>,
}

impl Source {
    /// `at` is the path of the object that has the two fields.
    pub(crate) fn find(
        at: &str,
        (quantity, from): (&Option<String>, &Option<String>),
        upstreams: &Upstreams<'_>,
        problems: &mut Problems,
    ) -> Option<Self> {
        match (quantity, from) {
            (Some(name), None) => Self::of_quantity(&format!("{at}.quantity"), name, upstreams, problems),
            (None, Some(id)) => {
                let field = format!("{at}.from");
                let id: ResourceId = problems.check(&field, id.parse())?;
                if !id.kind.gives_results() {
                    let kinds = in_words(Kind::ALL.iter().filter(|kind| kind.gives_results()));
                    let message =
                        format!("{id} gives no results; name one of the kinds {kinds}, or use `quantity`");
                    return problems.check(field, Err(message));
                }
                Self::of_stage(upstreams.source(&id, &field, problems)?, upstreams)
            }
            _ => problems.check(at, Err("needs either `quantity` or `from`, and not both".into())),
        }
    }

    fn of_quantity(
        field: &str,
        name: &str,
        upstreams: &Upstreams<'_>,
        problems: &mut Problems,
    ) -> Option<Self> {
        let quantity: Quantity = problems.check(field, name.parse())?;
        let input = upstreams.running().find_map(|stage| match &stage.parameters {
            Parameters::Splitter(splitter) => {
                let route = splitter.quantities.iter().position(|given| *given == quantity)?;
                Some(stage.as_input(&stage.routes[route][0]))
            }
            _ => None,
        });
        if input.is_none() {
            upstreams.lack_quantity(Kind::Splitter, &quantity, field, problems);
        }
        let flow = Flow {
            quantity,
            group_by: GroupBy::Node,
            delay: Duration::ZERO,
            groups: BTreeSet::new(),
            has_bounds: false,
            is_lasting: false,
        };
        Some(Self { input: input?, flow, delay: Delay::default(), from: None })
    }

    pub(crate) fn of_stage(stage: &Stage, upstreams: &Upstreams<'_>) -> Option<Self> {
        let delay = upstreams.delay(stage);
        let flow = Flow { delay: delay.total, ..stage.parameters.computation().flow()? };
        Some(Self {
            input: stage.as_input(&stage.routes[0][0]),
            flow,
            delay,
            from: Some(stage.microservice_id.clone()),
        })
    }

    /// Stands for it in an ID.
    pub(crate) fn id(&self) -> &str {
        self.from.as_deref().unwrap_or(&self.flow.quantity)
    }

    /// Its place in `inputs`, to which it is added unless it is there.
    pub(crate) fn place_in(&self, inputs: &mut Vec<Input>) -> usize {
        inputs.iter().position(|input| *input == self.input).unwrap_or_else(|| {
            inputs.push(self.input.clone());
            inputs.len() - 1
        })
    }
}

impl Flow {
    /// What is left of it after `groupBy` and `where`, which may ask only about the groups and nodes that it names.
    pub(crate) fn narrowed(
        &self,
        group_by: Option<GroupBy>,
        filter: &Filter,
        problems: &mut Problems,
    ) -> Self {
        let (kept, group_by) = (self.group_by, group_by.unwrap_or(self.group_by));
        let needs = [
            ("spec.groupBy", true, group_by),
            ("spec.where.groups", !filter.groups.is_empty(), GroupBy::Group),
            ("spec.where.nodes", !filter.nodes.is_empty(), GroupBy::Node),
            ("spec.where.excludeNodes", !filter.exclude_nodes.is_empty(), GroupBy::Node),
        ];
        for (field, _, needed) in needs.into_iter().filter(|&(_, used, needed)| used && needed > kept) {
            let message = format!(
                "needs results by {needed:?}, but the source groups by {kept:?}; leave this out, or change the source"
            );
            problems.add(Cause::SourceUnusable, field, message);
        }
        let groups = if filter.groups.is_empty() { &self.groups } else { &filter.groups };
        Self { group_by, groups: groups.clone(), ..self.clone() }
    }
}

impl GroupBy {
    /// For the end of a sentence.
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::All => "",
            Self::Group => ", for each group",
            Self::Node => ", for each node",
        }
    }
}

/// The topics of a resource's one sort of output: `ours`, and then its `copyTo`.
pub(crate) fn route(ours: &[&str], copy_to: &Option<String>, problems: &mut Problems) -> Vec<Vec<String>> {
    let copy =
        copy_to.iter().filter(|name| problems.check("spec.copyTo", Topic::check_users(name)).is_some());
    vec![ours.iter().map(|name| name.to_string()).chain(copy.cloned()).collect()]
}
