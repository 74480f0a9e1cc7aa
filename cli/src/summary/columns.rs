//! The quantity and the unit that each of a recording's columns was taken for.

use itertools::Itertools;
use swale_crds::{Parameters, Stage};
use swale_stages::{Catalogue, StageCounts, Usage};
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

pub(super) fn report(recording: &Recording, taken: &[Taken<'_>], counts: &[StageCounts]) {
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
    tell_of_parts(taken, counts);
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

/// Of the first node of each quantity whose sensors were kept apart.
fn tell_of_parts(taken: &[Taken<'_>], counts: &[StageCounts]) {
    let parted = counts.iter().flat_map(|stage| &stage.parted_nodes).sorted();
    for [quantity, node] in parted.unique_by(|[quantity, _]| quantity.clone()) {
        let is_its = |usage: &Usage| {
            usage.quantity == quantity && usage.node_id.as_ref().is_none_or(|own| own == node)
        };
        let names = taken.iter().filter(|(_, usage)| is_its(usage)).map(|(column, _)| &column.sample.name);
        remark(format!(
            "  `{node}` has several sensors of {quantity} among {}, which are kept apart as `{node}/…`; \
             the Ingestion's `tags` can give them other nodes",
            listed(names)
        ));
    }
}
