//! The quantity and the unit that each of a recording's columns was taken for.

use itertools::Itertools;
use swale_crds::{Parameters, Stage};
use swale_stages::{Catalogue, Usage};
use swale_standalone::{Column, Recording};

use super::listed;
use crate::print::remark;

pub(super) type Taken<'a> = (&'a Column, Usage);

pub(super) fn taken<'a>(recording: &'a Recording, stages: &[Stage]) -> Vec<Taken<'a>> {
    let catalogues = stages.iter().filter_map(|stage| match &stage.parameters {
        Parameters::Ingestion(parameters) => Some(Catalogue::new(parameters)),
        _ => None,
    });
    let of_catalogue = |catalogue: Catalogue| {
        recording.columns.iter().filter_map(move |column| {
            Some((
                column,
                catalogue.usage(&column.sample, column.is_state(), &column.group, &column.nodes[0])?,
            ))
        })
    };
    catalogues.flat_map(of_catalogue).collect()
}

pub(super) fn report(recording: &Recording, taken: &[Taken<'_>]) {
    for (column, Usage { quantity, node_id, units, passed_over }) in taken {
        let name = &column.sample.name;
        let how = match units {
            _ if column.is_state() => "from words".into(),
            [Some(taken), Some(own)] if taken != own => format!("from {taken} to {own}"),
            [Some(taken), _] => format!("in {taken}"),
            [None, Some(own)] => format!("taken to be in {own}"),
            [None, None] => "with no unit".into(),
        };
        let node = node_id.as_ref().map(|node| format!(" of {node}")).unwrap_or_default();
        remark(format!("  `{name}` is {quantity}{node}, {how}"));
        if let (Some(text), [_, Some(own)]) = (passed_over, units) {
            remark(format!(
                "warning: `{text}` in `{name}` is not understood as a unit of {quantity}, so its numbers count as {own}; \
                 if they aren't, give the unit with --columns, or a calibration"
            ));
        }
    }
    if recording.columns.is_cut_short {
        remark("  the input has further names, which are not listed".into());
    }
    warn_of_merges(taken);
    // A word among numbers is most often a logger's remark.
    let is_used = |column: &Column| {
        let has_its_name = |other: &Column| other.sample.name == column.sample.name;
        taken.iter().any(|(other, _)| has_its_name(other))
            || recording.columns.iter().any(|other| has_its_name(other) && !other.is_state())
    };
    let text =
        listed(recording.columns.iter().filter(|column| !is_used(column)).map(|column| &column.sample.name));
    if !text.is_empty() {
        remark(format!("  passed over text in {text}; if one names the node, give --node-column"));
    }
}

/// Of several names that are one quantity of one node.
fn warn_of_merges(taken: &[Taken<'_>]) {
    let places = taken.iter().flat_map(|(column, usage)| {
        let nodes = if usage.node_id.is_some() { usage.node_id.as_slice() } else { &column.nodes };
        nodes.iter().map(|node| ((&usage.quantity, &column.group, node), &column.sample.name))
    });
    let merged = places.into_group_map().into_iter().filter(|(_, names)| !names.iter().all_equal());
    for ((quantity, _, node), names) in merged.sorted().unique_by(|((quantity, ..), _)| *quantity) {
        remark(format!(
            "warning: {} all count as the {quantity} of the one node `{node}`; if they are several sensors, \
             give each a node in the Ingestion's `tags`, or with --node-column",
            listed(names)
        ));
    }
}
