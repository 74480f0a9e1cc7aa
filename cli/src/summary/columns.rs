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
    for (column, Usage { quantity, node_id, units, is_refused }) in taken {
        let name = &column.sample.name;
        let how = match units {
            _ if column.is_state() => "from words".into(),
            _ if *is_refused => "in a unit that is not understood".into(),
            [Some(taken), Some(own)] if taken != own => format!("from {taken} to {own}"),
            [Some(taken), _] => format!("in {taken}"),
            [None, Some(own)] => format!("taken to be in {own}"),
            [None, None] => "with no unit".into(),
        };
        let node = node_id.as_ref().map(|node| format!(" of {node}")).unwrap_or_default();
        remark(format!("  `{name}` is {quantity}{node}, {how}"));
    }
    if recording.columns.is_cut_short {
        remark("  the input has further names, which are not listed".into());
    }
    tell_of_parts(taken);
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
fn tell_of_parts(taken: &[Taken<'_>]) {
    let places = taken.iter().flat_map(|(column, usage)| {
        let nodes = if usage.node_id.is_some() { usage.node_id.as_slice() } else { &column.nodes };
        nodes.iter().map(|node| ((&usage.quantity, &column.group, node), &column.sample.name))
    });
    let merged = places.into_group_map().into_iter().filter(|(_, names)| !names.iter().all_equal());
    for ((quantity, _, node), names) in merged.sorted().unique_by(|((quantity, ..), _)| *quantity) {
        remark(format!(
            "  {} are all the {quantity} of `{node}`. Those that come side by side are kept apart as `{node}/…`; \
             the Ingestion's `tags` can give them other nodes",
            listed(names)
        ));
    }
}
