//! Saves a graph's state, and starts a graph from it.

use std::ops::Range;

use swale_events::Timestamp;

use super::{Graph, Node};
use crate::task::{Received, Restart};
use crate::{Event, StateError};

/// The key, in a stage's saved state, of the events that wait on its inputs.
const WAITING_KEY: &[u8] = b"waiting";

impl Graph {
    /// Hands `write` each stage's index with each entry of its state that has changed since the last call. No value
    /// means that the entry is gone. It leaves out the events that wait, for a caller that can push those again.
    pub fn save_tasks(&mut self, mut write: impl FnMut(usize, &[u8], Option<&[u8]>)) {
        for (index, node) in self.nodes.iter_mut().enumerate() {
            node.task.save(|key, value| write(index, key, value));
        }
    }

    /// As [`save_tasks`](Self::save_tasks), with the events that wait.
    pub fn save(&mut self, mut write: impl FnMut(usize, &[u8], Option<&[u8]>)) {
        self.save_tasks(&mut write);
        for (index, Node { task, queues, .. }) in self.nodes.iter().enumerate() {
            let waiting = queues.iter().enumerate().flat_map(|(number, queue)| {
                let events = task.held(number).into_iter().chain(&queue.events);
                events.map(|received| (queue.topic.as_str(), received.timestamp, received.event.json()))
            });
            let waiting = postcard::to_stdvec(&waiting.collect::<Vec<_>>());
            write(index, WAITING_KEY, Some(&waiting.expect("a Vec knows its length")));
        }
    }

    /// Gives a new graph the last value that was saved under each stage's index and key.
    pub fn restore<'a>(
        &mut self,
        entries: impl IntoIterator<Item = (usize, &'a [u8], &'a [u8])>,
    ) -> Result<(), StateError> {
        for (index, key, value) in entries {
            let node = self.nodes.get_mut(index).ok_or(StateError::Foreign)?;
            if key != WAITING_KEY {
                node.task.restore(key, value)?;
                continue;
            }
            for (topic, timestamp, json) in postcard::from_bytes::<Vec<(&str, Timestamp, &[u8])>>(value)? {
                // An edit may have taken the input away.
                if let Some(queue) = node.queues.iter_mut().find(|queue| queue.topic.as_str() == topic) {
                    queue.events.push_back(Received { timestamp, event: Event::from_json(json) });
                }
            }
        }
        self.nodes.iter_mut().for_each(|node| node.task.resume());
        Ok(())
    }

    /// For a site that starts from a backup at `now`: no device is made active until a fresh reading says so. Call it on a
    /// graph that has just been restored.
    pub fn forget_live_values(&mut self, now: Timestamp) {
        self.nodes.iter_mut().for_each(|node| node.task.0.restart(Restart::FromBackup, now));
    }

    /// For a site that was stopped, gateway and all: the silence during the `stop` makes no device active, and gives no
    /// health alert. It takes effect once the stages have dealt with all that came before.
    pub fn note_stop(&mut self, stop: Range<Timestamp>) {
        self.nodes.iter_mut().for_each(|node| node.task.0.expect_stop(stop.clone()));
    }
}
