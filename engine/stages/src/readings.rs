//! How the stages after Ingestion read their input: measurements, or another stage's results.

use std::collections::BTreeSet;

use swale_crds::Filter;
use swale_events::{Measurement, limits};

/// Text in which `*` stands for anything, and no other character is special.
pub(crate) type Pattern = wildmatch::WildMatchPattern<'*', '\0'>;

pub(crate) fn decode(payload: &[u8]) -> Result<Measurement, String> {
    let measurement: Measurement =
        serde_json::from_slice(payload).map_err(|error| format!("not a measurement: {error}"))?;
    if measurement.timestamp.civil().is_none() || measurement.received_at.civil().is_none() {
        return Err("not a measurement: its times are not Unix milliseconds".into());
    }
    let names = [&measurement.node_id, &measurement.node_group_id, &measurement.unit];
    if names.into_iter().flatten().any(|name| name.len() > limits::NAME_BYTES) {
        return Err(format!("not a measurement: an ID or its unit is over {} bytes", limits::NAME_BYTES));
    }
    if measurement.node_id.is_some() && measurement.node_group_id.is_none() {
        return Err("not a measurement: it has a nodeId and no nodeGroupId".into());
    }
    Ok(measurement)
}

/// A resource's `where`.
pub(crate) struct Selection {
    groups: Vec<Pattern>,
    nodes: Vec<Pattern>,
    excluded: Vec<Pattern>,
}

impl Selection {
    pub(crate) fn new(filter: &Filter) -> Self {
        let compile = |names: &BTreeSet<String>| names.iter().map(|name| Pattern::new(name)).collect();
        Self {
            groups: compile(&filter.groups),
            nodes: compile(&filter.nodes),
            excluded: compile(&filter.exclude_nodes),
        }
    }

    /// Reads a record, and keeps it if it is good, selected, and not a correction.
    pub(crate) fn decode(&self, payload: &[u8]) -> Result<Option<Measurement>, String> {
        let mut measurement = decode(payload)?;
        // A closing result is stamped with its window's end, which lies just outside what it sums up.
        if measurement.window.is_some_and(|window| window.end == measurement.timestamp) {
            measurement.timestamp = measurement.timestamp - 1;
        }
        let any = |patterns: &[Pattern], name: Option<&str>| {
            name.is_some_and(|name| patterns.iter().any(|pattern| pattern.matches(name)))
        };
        let (group, node) = (measurement.node_group_id.as_deref(), measurement.node_id.as_deref());
        let wanted = measurement.quality.is_good()
            && measurement.revision.unwrap_or(0) == 0
            && (self.groups.is_empty() || any(&self.groups, group))
            && (self.nodes.is_empty() || any(&self.nodes, node))
            && !any(&self.excluded, node);
        Ok(wanted.then_some(measurement))
    }
}
