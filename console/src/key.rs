//! The keys of series and alerts, and how people sort and search them.

use std::cmp::Ordering;

use schemars::JsonSchema;
use serde::Deserialize;
use swale_crds::Inventories;
use swale_events::{Alert, Name};

/// A group and a node, as far as a grouping keeps them.
pub(crate) type Key = (Option<Name>, Option<Name>);

pub(crate) fn key_of(alert: &Alert) -> Key {
    (alert.node_group_id.clone(), alert.node_id.clone())
}

/// As people sort: `bed-2` comes before `bed-10`.
pub(crate) fn natural_order((group, node): &Key, (other_group, other_node): &Key) -> Ordering {
    let compare = |one: &Option<Name>, other: &Option<Name>| match (one, other) {
        (Some(one), Some(other)) if one != other => alphanumeric_sort::compare_str(one, other),
        _ => one.cmp(other),
    };
    compare(group, other_group).then_with(|| compare(node, other_node))
}

/// Whether a name passes a filter. Without a `wanted` name, every one does.
pub(crate) fn fits(wanted: &Option<Name>, found: &Option<Name>) -> bool {
    wanted.is_none() || wanted == found
}

/// A part of a name, or of names as a page joins them, as in `house-1 / unit-1`. It is in any letter case. The empty one finds everything.
#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(from = "String")]
pub(crate) struct Search(String);

impl From<String> for Search {
    fn from(text: String) -> Self {
        Self(text.trim().to_lowercase().replace(" /", "/").replace("/ ", "/"))
    }
}

impl Search {
    /// Whether it is a part of the node's label. The empty search, which finds everything, finds no label.
    pub(crate) fn finds_label(
        &self,
        group: Option<&str>,
        node: Option<&str>,
        inventories: &Inventories,
    ) -> bool {
        !self.0.is_empty()
            && inventories
                .label(group, node)
                .is_some_and(|label| self.finds(group.into_iter().chain([&*label])))
    }

    pub(crate) fn finds(&self, names: impl Iterator<Item = impl AsRef<str>>) -> bool {
        self.0.is_empty()
            || Vec::from_iter(names.map(|name| Self::from(name.as_ref().to_owned()).0))
                .join("/")
                .contains(&self.0)
    }
}

#[test]
fn a_search_finds_a_node_as_a_page_shows_it() {
    let finds = |text: &str| Search::from(text.to_owned()).finds(["House-1", "unit-1"].into_iter());
    assert!(["house-1 / unit-1", "house-1/unit", "house-1 /", "UNIT-1", ""].into_iter().all(finds));
    assert!(!["house-2 / unit-1", "house-1 / unit-2"].into_iter().any(finds));
}
