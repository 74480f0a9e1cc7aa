//! How the stages after Ingestion read their input: measurements, or another stage's results.

use std::collections::BTreeSet;

use swale_crds::Filter;
use swale_events::{Measurement, Timestamp, limits};

use crate::task::Arrival;

/// Text in which `*` stands for anything, and no other character is special.
pub(crate) type Pattern = wildmatch::WildMatchPattern<'*', '\0'>;

pub(crate) fn decode(payload: &[u8]) -> Result<Measurement, String> {
    let measurement =
        Measurement::from_json(payload).map_err(|error| format!("not a measurement: {error}"))?;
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
    pub(crate) fn decode(&self, payload: &[u8]) -> Result<Option<Arrival<Measurement>>, String> {
        let input = decode(payload)?;
        let wanted = input.quality.is_good()
            && input.revision.unwrap_or(0) == 0
            && self.has(input.node_group_id.as_deref(), input.node_id.as_deref());
        Ok(wanted.then(|| Arrival { received_at: input.received_at, timestamp: place(&input), input }))
    }

    /// A part that isn't named can't be held against it.
    pub(crate) fn has(&self, group: Option<&str>, node: Option<&str>) -> bool {
        let any = |patterns: &[Pattern], name: &str| patterns.iter().any(|pattern| pattern.matches(name));
        let allow = |patterns: &[Pattern], name: Option<&str>| {
            patterns.is_empty() || name.is_none_or(|name| any(patterns, name))
        };
        allow(&self.groups, group)
            && allow(&self.nodes, node)
            && !node.is_some_and(|node| any(&self.excluded, node))
    }
}

/// Where it lies in time. A closing result is stamped with its window's end, which is just outside what it sums up.
pub(crate) fn place(measurement: &Measurement) -> Timestamp {
    measurement.timestamp
        - i64::from(measurement.window.is_some_and(|window| window.end == measurement.timestamp))
}
