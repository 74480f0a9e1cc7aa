use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};
use swale_crds::{GroupBy, Inventories};
use swale_events::{Measurement, Name, Pace};

/// A node, a group, or everything: as much of a node's identity as a grouping keeps.
///
/// A key sorts just before the nodes that it covers.
#[derive(Clone, Debug, Default, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Key {
    pub(crate) group: Option<Name>,
    pub(crate) node: Option<Name>,
}

/// Every reading's key is compared several times, so this is written for speed. The node is the likelier to differ.
impl PartialEq for Key {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        let is_same = |one: &Option<Name>, other: &Option<Name>| match (one, other) {
            (Some(one), Some(other)) => is_same_name(one, other),
            _ => one.is_none() && other.is_none(),
        };
        is_same(&self.node, &other.node) && is_same(&self.group, &other.group)
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        [&self.group, &self.node].into_iter().flatten().for_each(|name| state.write(name.as_bytes()));
    }
}

/// As `==`, which for a short name spends most of its time in the call to `memcmp`. Here the first and the last bytes,
/// which may overlap, are compared as numbers.
#[inline(always)]
pub(crate) fn is_same_name(one: &str, other: &str) -> bool {
    fn have_same_ends<const N: usize>(one: &[u8], other: &[u8]) -> bool {
        one.first_chunk::<N>() == other.first_chunk() && one.last_chunk::<N>() == other.last_chunk()
    }
    let (one, other) = (one.as_bytes(), other.as_bytes());
    one.len() == other.len()
        && match one.len() {
            1 => one[0] == other[0],
            2..4 => have_same_ends::<2>(one, other),
            4..8 => have_same_ends::<4>(one, other),
            8..=16 => have_same_ends::<8>(one, other),
            _ => one == other,
        }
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

    /// In milliseconds: its Inventory's `silentAfter`, or else what its `pace` has shown.
    #[inline]
    pub(crate) fn silence_limit(&self, inventories: &Inventories, pace: &Pace) -> i64 {
        inventories.silent_after(self.group.as_deref(), self.node.as_deref()).unwrap_or_else(|| pace.limit())
    }

    pub(crate) fn covers(&self, node: &Self) -> bool {
        (self.group.is_none() || self.group == node.group) && (self.node.is_none() || self.node == node.node)
    }
}

#[test]
fn names_of_any_length_differ_by_any_one_letter() {
    for length in 0..20 {
        let name = "a".repeat(length);
        assert!(is_same_name(&name, &name) && !is_same_name(&name, &format!("{name}a")));
        for at in 0..length {
            assert!(!is_same_name(&name, &format!("{}b{}", &name[..at], &name[at + 1..])), "{length}, {at}");
        }
    }
}
