//! Which chart is wanted.

use std::collections::BTreeSet;

use swale_crds::node_and_owners;
use swale_events::{Name, Timestamp};

use crate::key::{Key, Search, fits};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ChartRequest {
    /// A quantity, a resource's `Kind/name`, or the subject of a Controller's input.
    pub(crate) subject: Name,
    pub(crate) group: Option<Name>,
    pub(crate) node: Option<Name>,
    pub(crate) search: Search,
    /// The listed nodes whose labels the search finds.
    pub(crate) labelled: BTreeSet<Key>,
    /// An empty set stands for all keys.
    pub(crate) keys: BTreeSet<Key>,
    pub(crate) has_spread: bool,
    pub(crate) from: Timestamp,
    pub(crate) to: Timestamp,
    /// In milliseconds, counted from the epoch, so that a moving range keeps its points.
    pub(crate) step: i64,
}

impl ChartRequest {
    pub(crate) fn covers(&self, key: &Key) -> bool {
        let (group, node) = key;
        let is_labelled = |name: &str| self.labelled.contains(&(group.clone(), Some(name.into())));
        fits(&self.group, group)
            && fits(&self.node, node)
            && (self.keys.is_empty() || self.keys.contains(key))
            && (self.search.finds(group.iter().chain(node))
                || node.iter().flat_map(|node| node_and_owners(node)).any(is_labelled))
    }
}
