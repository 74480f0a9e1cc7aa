//! How the stages after Ingestion read their input: measurements, or another stage's results.

use std::collections::BTreeSet;

use swale_crds::Filter;
use swale_events::{Measurement, Timestamp};

use crate::task::Arrival;

/// Text in which `*` stands for anything, and no other character is special.
pub(crate) type Glob = wildmatch::WildMatchPattern<'*', '\0'>;

/// A resource's `where`.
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

    /// Keeps a reading if it is good, selected, and not a correction.
    pub(crate) fn select(&self, reading: &Measurement) -> Option<Arrival> {
        arrival(reading).filter(|_| self.has(reading.node_group_id.as_deref(), reading.node_id.as_deref()))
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

/// None unless the reading is good, and not a correction.
pub(crate) fn arrival(reading: &Measurement) -> Option<Arrival> {
    let is_usable = reading.quality.is_good() && reading.revision.unwrap_or(0) == 0;
    is_usable.then(|| Arrival { received_at: reading.received_at, timestamp: place(reading) })
}

/// Where a reading lies in time. A closing result is stamped with its window's end, which is just outside what it sums up.
pub(crate) fn place(measurement: &Measurement) -> Timestamp {
    measurement.timestamp
        - i64::from(measurement.window.is_some_and(|window| window.end == measurement.timestamp))
}
