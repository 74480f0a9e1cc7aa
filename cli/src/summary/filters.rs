//! The parts of a `where` that match nothing in a recording.

use std::collections::BTreeSet;

use swale_crds::{Filter, Selection, Stage};
use swale_standalone::Recording;

use super::columns::Taken;
use super::listed;
use crate::print::remark;

const MAX_LISTED: usize = 10;

pub(super) fn report(recording: &Recording, stages: &[Stage], taken: &[Taken<'_>]) {
    let filters = stages.iter().filter_map(|stage| Some((&stage.id, stage.parameters.filter()?)));
    let mut unmatched: Vec<_> = filters
        .flat_map(|(id, filter)| parts(filter).map(move |(text, part)| (id, text, Selection::new(&part))))
        .collect();
    let tagged: BTreeSet<_> = taken.iter().filter_map(|(_, usage)| usage.node_id.as_ref()).collect();
    let inventories = swale_crds::Inventories::of(stages);
    let (mut events, mut seen) = (recording.events().flatten(), BTreeSet::new());
    while !unmatched.is_empty()
        && let Some(event) = events.next()
    {
        let placed = inventories.place(&event, event.received_at.unwrap_or_default());
        for event in placed.map_or_else(|| vec![event], |all| all.into_iter().map(|one| one.event).collect())
        {
            for node in tagged.iter().copied().chain([&event.node_id]) {
                unmatched.retain(|(.., part)| !part.has(Some(event.group()), Some(node)));
                seen.extend((seen.len() < MAX_LISTED).then(|| format!("{}/{node}", event.group())));
            }
        }
    }
    for (id, text, _) in unmatched {
        remark(format!(
            "warning: {id}: {text} matched nothing; the input's groups and nodes include {}",
            listed(&seen)
        ));
    }
}

/// Each pattern that selects, and then the whole if that says more.
fn parts(filter: &Filter) -> impl Iterator<Item = (String, Filter)> {
    let groups = filter.groups.iter().map(|one| {
        (format!("`{one}` in where.groups"), Filter { groups: [one.clone()].into(), ..Filter::default() })
    });
    let nodes = filter.nodes.iter().map(|one| {
        (format!("`{one}` in where.nodes"), Filter { nodes: [one.clone()].into(), ..Filter::default() })
    });
    let is_more = !filter.exclude_nodes.is_empty() || !filter.groups.is_empty() && !filter.nodes.is_empty();
    groups.chain(nodes).chain(is_more.then(|| ("`where` as a whole".into(), filter.clone())))
}
