//! What the kinds after the Splitter share: `quantity` or `from`, `where`, `groupBy` and `copyTo`.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::plan::Upstreams;
use crate::problem::{Cause, Problems};
use crate::{Input, MicroserviceId, Parameters, Quantity, ResourceId};

// In order, from the coarsest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum GroupBy {
    All,
    Group,
    Node,
}

/// Which nodes count. In each list `*` stands for any text, and an empty list is the same as none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Filter {
    /// Only nodes in these groups.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub groups: BTreeSet<String>,
    /// Only these nodes.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub nodes: BTreeSet<String>,
    /// Never these nodes.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub exclude_nodes: BTreeSet<String>,
}

impl Filter {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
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

/// What a resource reads, once the plan has found who gives it.
pub(crate) struct Source {
    pub(crate) input: Input,
    pub(crate) quantity: Quantity,
    /// The ID and grouping of the resource named in `from`.
    pub(crate) from: Option<(MicroserviceId, GroupBy)>,
}

impl Source {
    pub(crate) fn find(
        quantity: Option<&str>,
        from: Option<&str>,
        upstreams: &Upstreams<'_>,
        problems: &mut Problems,
    ) -> Option<Self> {
        match (quantity, from) {
            (Some(name), None) => {
                Self::of_quantity(problems.check("spec.quantity", name.parse())?, upstreams, problems)
            }
            (None, Some(id)) => {
                Self::of_resource(&problems.check("spec.from", id.parse())?, upstreams, problems)
            }
            _ => problems.check("spec", Err("needs either `quantity` or `from`, and not both".into())),
        }
    }

    fn of_quantity(quantity: Quantity, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Self> {
        let input = upstreams.running().find_map(|stage| match &stage.parameters {
            Parameters::Splitter(splitter) => {
                let route = splitter.quantities.iter().position(|given| *given == quantity)?;
                Some(stage.as_input(&stage.routes[route][0]))
            }
            _ => None,
        });
        if input.is_none() {
            let message = format!("no Splitter gives {quantity}; add it to the quantities of one that runs");
            problems.add(Cause::QuantityMissing, "spec.quantity", message);
        }
        Some(Self { input: input?, quantity, from: None })
    }

    fn of_resource(id: &ResourceId, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Self> {
        if !id.kind.gives_results() {
            let message = format!("{id} gives no results; read its measurements with `quantity`");
            return problems.check("spec.from", Err(message));
        }
        let stage = upstreams.stage(id).map_err(|(cause, why)| problems.add(cause, "spec.from", why)).ok()?;
        let (quantity, group_by) = stage.parameters.results()?;
        Some(Self {
            input: stage.as_input(&stage.routes[0][0]),
            quantity: quantity.clone(),
            from: Some((stage.microservice_id.clone(), group_by)),
        })
    }

    /// The grouping that holds where `groupBy` is not given: the source's, or on a quantity the kind's default.
    pub(crate) fn grouping(&self, kinds_default: GroupBy) -> GroupBy {
        self.from.as_ref().map_or(kinds_default, |(_, group_by)| *group_by)
    }

    /// Checks that the source's events still name the groups and nodes that `group_by` and `filter` ask about.
    pub(crate) fn check_detail(&self, group_by: GroupBy, filter: &Filter, problems: &mut Problems) {
        let kept = self.grouping(GroupBy::Node);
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
    }
}
