//! A simulated consumer group, with cooperative rebalancing: a partition is handed on once its owner has given it up,
//! or has been silent for a session's timeout.

use std::collections::BTreeMap;
use std::time::Duration;

use super::broker::{Broker, Incident, Model};
use super::connection::Connection;
use super::schedule::Micros;
use crate::{Clock, LogError, Membership};

const SESSION_TIMEOUT: Micros = 6_000_000;
const POLL_WAIT: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Group {
    /// By the order in which they joined.
    members: BTreeMap<u32, Member>,
    joins: u32,
}

struct Member {
    heard: Micros,
    partitions: Vec<i32>,
}

impl Group {
    fn join(&mut self, now: Micros) -> u32 {
        self.joins += 1;
        self.members.insert(self.joins, Member { heard: now, partitions: Vec::new() });
        self.joins
    }

    /// Brings a member to its fair share of so many `partitions`, as far as they are free. None if it has expired.
    fn heartbeat(&mut self, id: u32, partitions: i32, now: Micros) -> Option<Vec<i32>> {
        self.members.retain(|_, member| now - member.heard < SESSION_TIMEOUT);
        let rank = self.members.keys().position(|other| *other == id)?;
        let share = (partitions as usize).saturating_sub(rank).div_ceil(self.members.len());
        let is_free = |partition: &i32| self.members.values().all(|any| !any.partitions.contains(partition));
        let free: Vec<_> = (0..partitions).filter(is_free).collect();
        let member = self.members.get_mut(&id)?;
        member.heard = now;
        member.partitions.extend(free);
        member.partitions.truncate(share);
        Some(member.partitions.clone())
    }
}

pub(super) struct SimulatedMembership {
    connection: Connection,
    group: String,
    /// None while it is not in the group, as is `partitions`.
    id: Option<u32>,
    partitions: Option<Vec<i32>>,
    answered: Micros,
}

impl SimulatedMembership {
    pub(super) fn new(connection: Connection, group: &str) -> Self {
        Self { connection, group: group.into(), id: None, partitions: None, answered: 0 }
    }

    fn heartbeat(&mut self, broker: &mut Broker, now: Micros) {
        let count = broker.partitions_a_topic();
        let group = broker.groups.entry(self.group.clone()).or_default();
        let id = *self.id.get_or_insert_with(|| group.join(now));
        let partitions = group.heartbeat(id, count, now);
        match (&self.partitions, &partitions) {
            (_, None) => {
                broker.count(Incident::MemberExpired);
                self.id = None;
            }
            (Some(before), Some(after)) if after.len() < before.len() => {
                broker.count(Incident::PartitionRevoked)
            }
            _ => {}
        }
        self.partitions = partitions;
        self.answered = now;
    }
}

impl Membership for SimulatedMembership {
    fn poll(&mut self) -> Result<Option<Vec<i32>>, LogError> {
        self.connection.process.park(POLL_WAIT);
        let log = self.connection.log.clone();
        if log.model == Model::Local {
            return Ok(Some(vec![0]));
        }
        let (mut broker, now) = (log.broker.lock(), log.now());
        if self.connection.reaches(&broker) {
            self.heartbeat(&mut broker, now);
        } else if now - self.answered > SESSION_TIMEOUT {
            self.partitions = None;
        }
        Ok(self.partitions.clone())
    }
}

impl Drop for SimulatedMembership {
    fn drop(&mut self) {
        let mut broker = self.connection.log.broker.lock();
        if self.connection.reaches(&broker)
            && let Some((group, id)) = broker.groups.get_mut(&self.group).zip(self.id)
        {
            group.members.remove(&id);
        }
    }
}
