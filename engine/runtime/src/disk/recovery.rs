//! From the last checkpoint and the journal to all that had been committed.

use std::path::Path;

use swale_crds::SitePlan;
use swale_log::disk::{JournalEntry, Store};
use swale_stages::{Event, Graph, Output};

use super::site::Site;
use crate::error::{Error, Failure};

/// A folder's topics as of its last commit, whether or not its site is running.
pub fn snapshot(folder: &Path) -> Result<Store, Error> {
    let mut store = Store::snapshot(folder)?;
    match recover(&mut store) {
        Ok(_) => Ok(store),
        Err(Failure::Fatal(error)) => Err(error),
        Err(failure) => Err(swale_log::disk::DiskError::Unavailable(failure.to_string()).into()),
    }
}

/// The plan that a folder's site ran last.
pub fn last_plan(folder: &Path) -> Result<SitePlan, Error> {
    let (site, _) = Store::snapshot(folder)?.load::<Site>()?;
    Ok(site.plan)
}

/// Fills the store's tails. Gives the graph too, unless the journal is empty.
pub(super) fn recover(store: &mut Store) -> Result<(Site, Option<Graph>), Failure> {
    let (mut site, journal) = store.load::<Site>()?;
    if journal.is_empty() {
        return Ok((site, None));
    }
    let (mut graph, mut output) = (site.restore(store, &[])?, Output::default());
    for entry in std::iter::once(None).chain(journal.into_iter().map(Some)) {
        if let Some(entry) = entry {
            store.apply(&entry);
            give(&mut graph, entry);
        }
        while graph.step(&mut output) {
            output
                .records()
                .for_each(|record| store.append(record.topic, record.received_at, record.event.json()));
            output.clear();
        }
    }
    site.note_times(&mut graph);
    Ok((site, Some(graph)))
}

/// Does to a settled graph what the entry says, and gives the number of its records.
pub(super) fn give(graph: &mut Graph, entry: JournalEntry) -> u64 {
    match entry {
        JournalEntry::Watermark(time) => {
            (0..graph.inputs().len()).for_each(|input| graph.advance_watermark(input, time))
        }
        JournalEntry::Published(records) => {
            let count = records.len() as u64;
            for (topic, time, json) in records {
                graph.push_to_topic(&topic, time, &Event::from_json(json.into_vec()));
            }
            return count;
        }
        JournalEntry::Offsets(_) | JournalEntry::SinkState(_) => {}
    }
    0
}
