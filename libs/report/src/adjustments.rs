//! The calibrations and exclusions that bear on a report: those of its period and of its nodes.

use std::collections::HashSet;
use std::ops::Range;

use swale_crds::ingestion::{Calibration, Exclusion};
use swale_crds::{Selection, node_and_owners};
use swale_events::{Timestamp, Window};

use crate::Report;

/// What an entry must name to be listed.
struct Scope<'a> {
    period: Window,
    /// Each ID that stands for one of the report's nodes, with that node's group and without.
    names: HashSet<(Option<&'a str>, &'a str)>,
    /// If there are results of whole groups, any node within the Report's `where` may have gone into them.
    selection: Option<Selection>,
}

impl Scope<'_> {
    fn has(&self, group: Option<&str>, node: &str, Range { start, end }: Range<Timestamp>) -> bool {
        let is_selected = self.selection.as_ref().is_some_and(|selection| selection.has(group, Some(node)));
        let is_named = node_and_owners(node).any(|name| self.names.contains(&(group, name)));
        self.period.overlaps(Window { start, end }) && (is_selected || is_named)
    }
}

impl Report {
    pub(crate) fn calibrations(&self) -> Vec<&Calibration> {
        let scope = self.scope();
        let all = self.record.definition.calibrations.iter();
        all.filter(|one| scope.has(one.node_group_id.as_deref(), &one.node_id, one.span())).collect()
    }

    pub(crate) fn exclusions(&self) -> Vec<&Exclusion> {
        let scope = self.scope();
        let all = self.record.definition.exclusions.iter();
        all.filter(|one| scope.has(one.node_group_id.as_deref(), &one.node_id, one.span())).collect()
    }

    fn scope(&self) -> Scope<'_> {
        let definition = &self.record.definition;
        let mut names = HashSet::new();
        for key in self.each_list().map(|series| &series.key) {
            let (group, node) = (key.group.as_deref(), key.node.as_deref());
            let listed = definition.inventories.node(group, node);
            let devices =
                listed.into_iter().flat_map(|node| &node.devices).map(|device| device.name.as_str());
            for name in node.into_iter().flat_map(node_and_owners).chain(devices) {
                names.extend([(group, name), (None, name)]);
            }
        }
        let has_groups = self.series.iter().any(|series| series.key.node.is_none());
        let selection = has_groups.then(|| Selection::new(&definition.filter));
        Scope { period: self.record.period.window, names, selection }
    }
}
