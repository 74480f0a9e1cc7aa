//! Matching groups and nodes against a `where`.

use std::collections::BTreeSet;

use crate::Filter;

/// Text in which `*` stands for anything, and no other character is special.
pub type Glob = wildmatch::WildMatchPattern<'*', '\0'>;

/// A node's ID, and then the ID of each node that it is a part of: `shed/DS18B20` is one of the sensors of `shed`.
pub fn node_and_owners(node: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(node), |node| Some(node.rsplit_once('/')?.0))
}

/// A [`Filter`] with its patterns compiled.
pub struct Selection {
    groups: Vec<Glob>,
    nodes: Vec<Glob>,
    excluded: Vec<Glob>,
}

impl Selection {
    pub fn new(filter: &Filter) -> Self {
        let compile = |names: &BTreeSet<String>| names.iter().map(|name| Glob::new(name)).collect();
        Self {
            groups: compile(&filter.groups),
            nodes: compile(&filter.nodes),
            excluded: compile(&filter.exclude_nodes),
        }
    }

    /// An event without a group or a node passes the patterns for that part. A node's parts go with it.
    pub fn has(&self, group: Option<&str>, node: Option<&str>) -> bool {
        let any = |patterns: &[Glob], name: &str| patterns.iter().any(|pattern| pattern.matches(name));
        let has_node = |patterns: &[Glob], node: &str| node_and_owners(node).any(|name| any(patterns, name));
        (self.groups.is_empty() || group.is_none_or(|group| any(&self.groups, group)))
            && (self.nodes.is_empty() || node.is_none_or(|node| has_node(&self.nodes, node)))
            && (self.excluded.is_empty() || node.is_none_or(|node| !has_node(&self.excluded, node)))
    }
}
