//! Matching groups and nodes against a `where`.

use std::collections::BTreeSet;

use crate::Filter;

/// Text in which `*` stands for anything, and no other character is special.
pub type Glob = wildmatch::WildMatchPattern<'*', '\0'>;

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

    /// An event without a group or a node passes the patterns for that part.
    pub fn has(&self, group: Option<&str>, node: Option<&str>) -> bool {
        let any = |patterns: &[Glob], name: &str| patterns.iter().any(|pattern| pattern.matches(name));
        let allow = |patterns: &[Glob], name: Option<&str>| {
            patterns.is_empty() || name.is_none_or(|name| any(patterns, name))
        };
        allow(&self.groups, group)
            && allow(&self.nodes, node)
            && !node.is_some_and(|node| any(&self.excluded, node))
    }
}
