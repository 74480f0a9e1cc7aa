//! The nodes that a report must show even though it has heard nothing of them.

use std::collections::BTreeSet;

use swale_crds::{Filter, GroupBy, Selection, node_and_owners};
use swale_events::Window;

use crate::{Content, Definition, Key};

/// Those that an Inventory lists, or that `where` names in full, and that are not among the `heard`. Neither says which
/// quantities a node has, so each is given with the first input that is by node.
pub(crate) fn unheard<'a>(
    definition: &Definition,
    period: Window,
    heard: impl Iterator<Item = &'a Key>,
) -> Vec<(usize, Key)> {
    let by_node = definition.inputs.iter().position(|input| {
        matches!(
            input.content,
            Content::Readings | Content::TrustedReadings | Content::Results(GroupBy::Node)
        )
    });
    let Some(input) = by_node else { return Vec::new() };
    let mut known = BTreeSet::new();
    for key in heard {
        let nodes = key.node.iter().flat_map(|node| node_and_owners(node));
        known.extend(nodes.map(|node| (key.group.as_deref(), node)));
    }

    let Definition { inventories, filter, .. } = definition;
    let selection = Selection::new(filter);
    let mut unheard = Vec::new();
    for (group, node) in
        inventories.nodes().filter(|(group, node)| selection.has(Some(group), Some(&node.id)))
    {
        if known.insert((Some(group), &node.id)) && node.expected().overlaps(period) {
            unheard.push(Key { group: Some(group.clone()), node: Some(node.id.clone()) });
        }
    }
    let known_nodes = BTreeSet::from_iter(known.iter().map(|(_, node)| *node));
    let only_group = Filter::in_full(&filter.groups).next().filter(|_| filter.groups.len() == 1);
    for node in Filter::in_full(&filter.nodes) {
        if !known_nodes.contains(node) && selection.has(only_group, Some(node)) {
            unheard.push(Key { group: only_group.map(Into::into), node: Some(node.into()) });
            known.insert((only_group, node));
        }
    }
    let known_groups = BTreeSet::from_iter(known.iter().filter_map(|(group, _)| *group));
    for group in Filter::in_full(&filter.groups).filter(|group| !known_groups.contains(group)) {
        unheard.push(Key { group: Some(group.into()), node: None });
    }
    unheard.into_iter().map(|key| (input, key)).collect()
}
