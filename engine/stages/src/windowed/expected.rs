//! `expectedNodes`: how many nodes the Inventories list for a window's key.

use foldhash::HashMap;
use swale_crds::{Inventories, Selection};
use swale_events::{Name, Timestamp, Window};

use crate::key::Key;

/// By group, or under None for all groups. Only the groups that have an Inventory are there.
#[derive(Default)]
pub(super) struct ExpectedNodes(HashMap<Option<Name>, Option<Spans>>);

/// When each of a key's nodes begins to be expected, and when it retires. Both are sorted.
struct Spans {
    starts: Vec<Timestamp>,
    ends: Vec<Timestamp>,
}

impl ExpectedNodes {
    /// Those that pass the `selection`, and are expected in any part of the `window`. None for a single node's window.
    pub(super) fn count(
        &mut self,
        (key, window): (&Key, Window),
        inventories: &Inventories,
        selection: &Selection,
    ) -> Option<usize> {
        let is_listed = |group: &Name| inventories.nodes_of(group).next().is_some();
        if inventories.is_empty() || key.node.is_some() || !key.group.as_ref().is_none_or(is_listed) {
            return None;
        }
        let spans = self.0.entry(key.group.clone()).or_insert_with(|| Spans::of(key, inventories, selection));
        let Spans { starts, ends } = spans.as_ref()?;
        let begun = starts.partition_point(|start| *start < window.end);
        Some(begun.saturating_sub(ends.partition_point(|end| *end <= window.start)))
    }
}

impl Spans {
    /// None if the selection leaves out every group that has an Inventory.
    fn of(key: &Key, inventories: &Inventories, selection: &Selection) -> Option<Self> {
        let groups = match &key.group {
            Some(group) => vec![group],
            None => inventories.groups().filter(|group| selection.has(Some(group), None)).collect(),
        };
        let mut spans = Self { starts: Vec::new(), ends: Vec::new() };
        for group in &groups {
            let nodes = inventories.nodes_of(group).filter(|node| selection.has(Some(group), Some(&node.id)));
            for Window { start, end } in nodes.map(|node| node.expected()).filter(|span| !span.is_empty()) {
                spans.starts.push(start);
                spans.ends.push(end);
            }
        }
        spans.starts.sort_unstable();
        spans.ends.sort_unstable();
        (!groups.is_empty()).then_some(spans)
    }
}
