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

use super::checkpoint::{Checkpoint, StateRecord};
use super::context::TaskContext;
use super::scanner::{MARKER_TIMEOUT, Scanners};
use super::transaction::Transactions;
use crate::error::{Error, Failure};

/// A claim's key is this, and then its writer's transactional ID.
pub(crate) const KEY_PREFIX: &str = "claim/";
/// Kafka answers a commit before it writes the markers, but not so long before.
const USUAL_MARKER_DELAY: Duration = Duration::from_secs(1);

/// By writer.
pub(crate) type Claims = BTreeMap<String, Claim>;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Claim {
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

/// The record by which a task gives a stage up.
pub(crate) fn release(context: &TaskContext, stage: &Stage) -> StateRecord {
    Claim::record(&context.transactional_id, stage.epoch(), true)
}

/// The records that delete the claims of earlier writers.
pub(crate) fn others_deleted(context: &TaskContext, checkpoint: &Checkpoint) -> Vec<StateRecord> {
    let others = checkpoint.claims.keys().filter(|writer| **writer != context.transactional_id);
    others.map(|writer| (key(writer), None)).collect()
}

/// Makes a task the only writer of a stage's state. No transaction of the task may be open.
pub(crate) struct Claimer<'a, 'b> {
    pub(crate) context: &'a TaskContext,
    pub(crate) stage: &'a Stage,
    pub(crate) scanners: &'a Scanners<'a>,
    pub(crate) transactions: &'a mut Transactions<'b>,
    /// Fencing a pool's task restarts all its members, so it first gets time to give the stage up.
    pub(crate) may_fence_pools: bool,
}

impl Claimer<'_, '_> {
    /// The partition's last checkpoint. None if a pool still has the stage, and may not be fenced yet.
    pub(crate) fn claim(&mut self, partition: i32) -> Result<Option<Checkpoint>, Failure> {
        let Self { context, stage, scanners, .. } = *self;
        let topic = &stage.state_topic;
        let (mut checkpoint, mut fenced) = (Checkpoint::new(partition), BTreeSet::new());
        let mut is_whole = scanners.wait_for_markers(topic, partition, USUAL_MARKER_DELAY)?;
        loop {
            checkpoint.read_on(stage, &scanners.committed)?;
            self.check_epochs(&checkpoint.claims)?;
            let mut rivals = self.rivals(&checkpoint);
            if !self.may_fence_pools && rivals.iter().any(|rival| !self.is_unpooled(rival)) {
                return Ok(None);
            }
            let own = checkpoint.claims.get(&context.transactional_id);
            if own.is_none_or(|own| own.is_released || own.epoch != stage.epoch()) {
                // A writer from before claims gets one, or it would be forgotten if this task died before fencing it.
                let unrecorded = rivals.iter().filter(|rival| !checkpoint.claims.contains_key(*rival));
                let records = unrecorded.map(|rival| Claim::record(rival, None, false));
                let own = Claim::record(&context.transactional_id, stage.epoch(), false);
                self.transactions.write_states(topic, partition, &Vec::from_iter(records.chain([own])))?;
                self.transactions.commit(Vec::new())?;
                fenced.clear();
            } else {
                rivals.retain(|rival| !fenced.contains(rival));
                match (rivals.is_empty(), is_whole) {
                    (true, true) => return Ok(Some(checkpoint)),
                    (true, false) => self.transactions.mark(topic, partition)?,
                    (false, _) => {}
                }
            }
            for rival in rivals {
                let mut theirs = Transactions::fence(context, &rival, &[(stage, partition)], scanners)?;
                if !scanners.wait_for_markers(topic, partition, USUAL_MARKER_DELAY)? {
                    theirs.mark(topic, partition)?;
                }
                fenced.insert(rival);
            }
            is_whole = scanners.wait_for_markers(topic, partition, MARKER_TIMEOUT)?;
            if !is_whole {
                return Err(Failure::Passing(format!("a transaction on {topic} is left open")));
            }
        }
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
        let own = &self.context.transactional_id;
        let is_rival =
            |writer: &String| writer != own && !(self.is_unpooled(own) && self.is_unpooled(writer));
        claimed.map(|(writer, _)| writer.clone()).chain(unclaimed).filter(is_rival).collect()
    }

    /// Fails if another writer has a later configuration. An epoch from a clock that was far ahead doesn't count.
    fn check_epochs(&self, claims: &Claims) -> Result<(), Error> {
        for (writer, claim) in claims.iter().filter(|(writer, _)| **writer != self.context.transactional_id) {
            if let Some(epoch) = claim.epoch.filter(|_| claim.epoch > self.stage.epoch())
                && !epoch.is_far_ahead_of(Timestamp::now())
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
