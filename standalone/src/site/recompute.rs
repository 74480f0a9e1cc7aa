//! Has stages do again, in memory, the work that a folder lacks.

use swale_crds::Stage;
use swale_log::disk::{Contents, DiskError, Store};
use swale_runtime::Position;
use swale_stages::{Graph, Interest, Output};

/// None if the stage has made no commit, or if the stored one is its predecessor's.
pub(super) fn position(store: &Store, stage: &Stage) -> Result<Option<Position>, DiskError> {
    let json = store.state_entry(&stage.group, Position::KEY)?;
    Ok(json.and_then(|json| Position::decode(&json).ok()).filter(|position| position.belongs_to(stage)))
}

/// The `stages` with their stored state.
pub(super) fn restore(store: &Store, stages: &[Stage]) -> Result<Graph, DiskError> {
    let mut state = Vec::new();
    for (index, stage) in stages.iter().enumerate() {
        store.read_state(&stage.group, &mut |key, value| {
            if key != Position::KEY {
                state.push((index, key.to_vec(), value.unwrap_or_default().to_vec()));
            }
        })?;
    }
    let mut graph = Graph::new(stages, |_| Interest::Everything);
    let entries = state.iter().map(|(index, key, value)| (*index, &key[..], &value[..]));
    graph.restore(entries).map_err(|cause| DiskError::Damaged(cause.to_string()))?;
    Ok(graph)
}

/// Steps the graph until it must wait, and adds what it writes to the topics.
pub(super) fn settle(graph: &mut Graph, contents: &mut Contents) {
    let mut output = Output::default();
    while graph.step(&mut output) {
        for record in output.records() {
            contents.append(record.topic, record.received_at, record.event.json());
        }
        output.clear();
    }
}
