//! Keeps two placements of one resource from both writing it.
//!
//! A task in a pool has the pool's transactional ID, and one outside has the resource's, so taking an ID over doesn't
//! stop the other. Each therefore records a *claim* in the state topic. A new writer commits its claim, then fences every
//! other writer that has one, and then reads the state. A fenced writer takes its own ID again before it reads the
//! claims, so it either sees the new claim, or is fenced once more.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use swale_crds::Stage;
use swale_events::Timestamp;
use swale_log::{Isolation, Producer};

use super::checkpoint::{Checkpoint, StateRecord, write_states};
use super::takeover::Cleanup;
use super::{MARKER_TIMEOUT, Restorer};
use crate::error::{Error, Failure};
use crate::task::{STUCK_AFTER, TaskContext};

/// A claim's key is this, and then its writer's transactional ID.
pub(super) const KEY_PREFIX: &str = "claim/";
/// Kafka answers a commit before it writes the markers, but not so long before.
const USUAL_MARKER_DELAY: Duration = Duration::from_secs(1);

/// By writer.
pub(super) type Claims = BTreeMap<String, Claim>;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Claim {
    version: u8,
    /// The [`Stage::epoch`] of the writer's configuration.
    epoch: Option<Timestamp>,
    /// The writer has made its last commit, and needs no fencing.
    is_released: bool,
}

impl Claim {
    fn record(writer: &str, epoch: Option<Timestamp>, is_released: bool) -> StateRecord {
        let json = serde_json::to_vec(&Self { version: 1, epoch, is_released }).expect("a claim is numbers");
        (key(writer), Some(json))
    }
}

fn key(writer: &str) -> Vec<u8> {
    [KEY_PREFIX, writer].concat().into()
}

/// Takes over a transactional ID whose holder may have written the `stages` on `partition`.
pub(crate) fn fence<'a>(
    task: &TaskContext,
    transactional_id: &str,
    stages: impl Iterator<Item = &'a Stage>,
    partition: i32,
) -> Result<Box<dyn Producer>, Failure> {
    let topics = stages.flat_map(|stage| stage.output_topics().into_iter().chain([&stage.state_topic]));
    let written: BTreeSet<_> = topics.map(|topic| (topic.as_str(), partition)).collect();
    let probe = task.probe.clone();
    let on_progress = Box::new(move || probe.beat(STUCK_AFTER));
    Ok(task.environment.log.open(transactional_id, &Vec::from_iter(written), on_progress)?)
}

/// Says that the task has made its last commit of the stage.
pub(crate) fn release(
    task: &TaskContext,
    stage: &Stage,
    partition: i32,
    producer: &mut dyn Producer,
) -> Result<(), Failure> {
    write_states(producer, stage, partition, &[Claim::record(&task.transactional_id, stage.epoch(), true)])
}

/// Deletes the claims of earlier writers.
pub(super) fn others_deleted(task: &TaskContext, checkpoint: &Checkpoint) -> Cleanup {
    let others = checkpoint.claims.keys().filter(|writer| **writer != task.transactional_id);
    Cleanup::of_state(checkpoint.partition, others.map(|writer| (key(writer), None)).collect())
}

/// Kafka skips a commit's marker on a partition that has no leader just then, as when a lone broker stops or starts. The
/// state would be read without that commit, and its outputs written again. Fencing has ended every transaction that was
/// really open, so one that still looks open was committed, and any later commit marks it.
fn mark(producer: &mut dyn Producer, stage: &Stage, partition: i32) -> Result<(), Failure> {
    tracing::warn!(state_topic = %stage.state_topic, partition, "Kafka left the last commit unmarked; marking it");
    producer.write_state(&stage.state_topic, partition, b"mark", None)?;
    producer.commit(Vec::new(), false)?;
    Ok(())
}

impl Restorer<'_> {
    /// Makes the task the only writer of the stage's state on a partition, and gives its last checkpoint. None if a pool
    /// still has the stage, and may not be fenced yet.
    pub(super) fn claim(&mut self, partition: i32) -> Result<Option<Checkpoint>, Failure> {
        let Self { task, stage, .. } = *self;
        let topic = &stage.state_topic;
        let mut checkpoint = Checkpoint::new(partition);
        if !self.is_shared() {
            checkpoint.read_on(self)?;
            return Ok(Some(checkpoint));
        }
        let mut fenced = BTreeSet::new();
        let mut is_whole = self.wait_for_markers(topic, partition, USUAL_MARKER_DELAY)?;
        loop {
            task.check_cancelled()?;
            checkpoint.read_on(self)?;
            self.check_epochs(&checkpoint.claims)?;
            let mut rivals = self.rivals(&checkpoint);
            if !self.may_fence_pools && rivals.iter().any(|rival| !self.is_unpooled(rival)) {
                return Ok(None);
            }
            let own = checkpoint.claims.get(&task.transactional_id);
            if own.is_none_or(|own| own.is_released || own.epoch != stage.epoch()) {
                // A writer from before claims gets one, or it would be forgotten if this task died before fencing it.
                let unrecorded = rivals.iter().filter(|rival| !checkpoint.claims.contains_key(*rival));
                let records = unrecorded.map(|rival| Claim::record(rival, None, false));
                let own = Claim::record(&task.transactional_id, stage.epoch(), false);
                write_states(self.producer, stage, partition, &Vec::from_iter(records.chain([own])))?;
                self.producer.commit(Vec::new(), false)?;
                fenced.clear();
            } else {
                rivals.retain(|rival| !fenced.contains(rival));
                match (rivals.is_empty(), is_whole) {
                    (true, true) => return Ok(Some(checkpoint)),
                    (true, false) => mark(self.producer, stage, partition)?,
                    (false, _) => {}
                }
            }
            for rival in rivals {
                let mut theirs = fence(task, &rival, [stage].into_iter(), partition)?;
                if !self.wait_for_markers(topic, partition, USUAL_MARKER_DELAY)? {
                    mark(&mut *theirs, stage, partition)?;
                }
                fenced.insert(rival);
            }
            is_whole = self.wait_for_markers(topic, partition, MARKER_TIMEOUT)?;
            if !is_whole {
                self.mark_for_all_writers(partition)?;
                return Err(Failure::Passing(format!("a transaction on {topic} is left open")));
            }
        }
    }

    /// For a commit that is unmarked, and is no rival's. If it held its writer's claim, only its uncommitted records name
    /// that writer, who may never come back.
    fn mark_for_all_writers(&self, partition: i32) -> Result<(), Failure> {
        let Self { task, stage, scanner, .. } = *self;
        let mut writers = BTreeSet::new();
        scanner.read_state(&stage.state_topic, partition, 0, Isolation::Uncommitted, &mut |key, _| {
            writers.extend(
                key.strip_prefix(KEY_PREFIX.as_bytes()).map(|id| String::from_utf8_lossy(id).into_owned()),
            );
        })?;
        for writer in writers {
            mark(&mut *fence(task, &writer, [stage].into_iter(), partition)?, stage, partition)?;
        }
        Ok(())
    }

    fn is_unpooled(&self, writer: &str) -> bool {
        writer.starts_with(&self.stage.transactional_id_prefix())
    }

    /// The other writers that may still be at work.
    fn rivals(&self, checkpoint: &Checkpoint) -> Vec<String> {
        let claimed = checkpoint.claims.iter().filter(|(_, claim)| !claim.is_released);
        let is_from_before_claims = checkpoint.claims.is_empty() && checkpoint.position.is_some();
        let unclaimed = is_from_before_claims.then(|| self.stage.transactional_id(checkpoint.partition));
        // A resource's own Deployment stops all its pods before it starts those of another configuration.
        let own = &self.task.transactional_id;
        let is_rival =
            |writer: &String| writer != own && !(self.is_unpooled(own) && self.is_unpooled(writer));
        claimed.map(|(writer, _)| writer.clone()).chain(unclaimed).filter(is_rival).collect()
    }

    /// Fails if another writer has a later configuration. An epoch from a clock that was far ahead doesn't count.
    fn check_epochs(&self, claims: &Claims) -> Result<(), Error> {
        for (writer, claim) in claims.iter().filter(|(writer, _)| **writer != self.task.transactional_id) {
            if let Some(epoch) = claim.epoch.filter(|_| claim.epoch > self.stage.epoch())
                && !epoch.is_far_ahead_of(self.task.environment.clock.now())
            {
                return Err(Error::Moved {
                    topic: self.stage.state_topic.clone(),
                    writer: writer.clone(),
                    epoch,
                });
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_is_stored_in_format_1() {
        let (key, json) = Claim::record("swale_pool_site_task_2", Some(Timestamp(1_780_300_800_000)), false);
        assert_eq!(key, b"claim/swale_pool_site_task_2");
        assert_eq!(json.unwrap(), br#"{"version":1,"epoch":1780300800000,"isReleased":false}"#);
    }
}
