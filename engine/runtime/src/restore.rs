//! Rebuilds a task from its partition of the state topic.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::{Message, Offset, TopicPartitionList};
use swale_crds::Identity;
use swale_events::Timestamp;
use swale_stages::Task;

use crate::engine::{REQUEST_TIMEOUT, Reader, STALLED_AFTER};
use crate::error::{Error, Failure};
use crate::position::{self, Position};
use crate::worker::Post;

pub(crate) struct Restored {
    pub(crate) task: Task,
    pub(crate) position: Position,
    /// The keys that an earlier computation with the same ID left behind.
    pub(crate) obsolete: Vec<Vec<u8>>,
}

/// Call it only after fencing, when no transaction on the partition is open and nobody else can write to it.
pub(crate) fn restore(post: &Post, consumer: &Reader, lanes: usize) -> Result<Restored, Failure> {
    let stage = &post.engine.stage;
    let unusable = |cause| Error::State { topic: stage.state_topic.clone(), partition: post.task, cause };
    let mut entries = read_state(post, consumer)?;
    let stored =
        entries.remove(position::KEY).map(|json| Position::decode(&json)).transpose().map_err(unusable)?;
    let mut task = Task::new(stage, lanes);
    let position = match stored {
        Some(stored) if stage.identity == Identity::Name || stored.start_time == stage.start_time => {
            entries.drain().try_for_each(|(key, value)| task.restore(&key, &value)).map_err(unusable)?;
            task.resume();
            stored
        }
        Some(Position { start_time: Some(start), .. }) if Some(start) > stage.start_time => {
            return Err(Error::Superseded { topic: stage.state_topic.clone(), start }.into());
        }
        _ => Position::new(stage),
    };
    task.discard_before(position.discard_before.unwrap_or(Timestamp::MIN));
    Ok(Restored { task, position, obsolete: entries.into_keys().collect() })
}

fn read_state(post: &Post, consumer: &Reader) -> Result<HashMap<Vec<u8>, Vec<u8>>, Failure> {
    let (topic, partition) = (&post.engine.stage.state_topic, post.task);
    let (start, end) = consumer.fetch_watermarks(topic, partition, REQUEST_TIMEOUT)?;
    let mut entries = HashMap::new();
    if start == end {
        return Ok(entries);
    }
    let mut assignment = TopicPartitionList::new();
    assignment.add_partition_offset(topic, partition, Offset::Offset(start))?;
    consumer.assign(&assignment)?;
    let mut heard = Instant::now();
    loop {
        match consumer.poll(Duration::from_millis(20)).transpose()? {
            Some(record) => {
                let key = record.key().unwrap_or_default();
                match record.payload() {
                    Some(value) => entries.insert(key.to_vec(), value.to_vec()),
                    None => entries.remove(key),
                };
                heard = Instant::now();
            }
            // The last offset is a transaction's marker, which is never handed over; only the position shows it.
            None if consumer.position()?.elements().iter().any(|at| at.offset().to_raw() >= Some(end)) => {
                break;
            }
            None if heard.elapsed() > STALLED_AFTER => {
                return Err(Failure::Passing(format!("reading {topic} has stalled")));
            }
            None => {}
        }
        post.carry_on()?;
    }
    consumer.unassign()?;
    Ok(entries)
}
