use serde::{Deserialize, Serialize};
use swale_crds::GroupBy;
use swale_events::{Measurement, Name};

/// A node, a group, or everything: as much of a node's identity as a grouping keeps.
///
/// A key sorts just before the nodes that it covers.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Key {
    pub(crate) group: Option<Name>,
    pub(crate) node: Option<Name>,
}

impl Key {
    /// As much of the node as a measurement or result names.
    pub(crate) fn of(measurement: &Measurement) -> Self {
        Self { group: measurement.node_group_id.clone(), node: measurement.node_id.clone() }
    }

    pub(crate) fn grouping(&self) -> GroupBy {
        match (&self.group, &self.node) {
            (_, Some(_)) => GroupBy::Node,
            (Some(_), None) => GroupBy::Group,
            (None, None) => GroupBy::All,
        }
    }

    pub(crate) fn under(&self, grouping: GroupBy) -> Self {
        match grouping {
            GroupBy::All => Self::default(),
            GroupBy::Group => Self { group: self.group.clone(), node: None },
            GroupBy::Node => self.clone(),
        }
    }

    /// `group/node`, `group`, or nothing.
    pub(crate) fn path(&self) -> String {
        Vec::from_iter([&self.group, &self.node].into_iter().flatten().map(Name::as_str)).join("/")
    }

    pub(crate) fn covers(&self, node: &Self) -> bool {
        (self.group.is_none() || self.group == node.group) && (self.node.is_none() || self.node == node.node)
    }
}
