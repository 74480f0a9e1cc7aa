//! The last change that a person has made to each group of each Schedule.

use std::collections::BTreeMap;

use swale_events::{Name, ScheduleChange, Timestamp};

/// Those that have ended are dropped once there are so many.
const MAX_CHANGES: usize = 50_000;

#[derive(Clone, Default)]
pub(crate) struct ScheduleChanges(BTreeMap<(Name, Name), ScheduleChange>);

impl ScheduleChanges {
    pub(crate) fn add(&mut self, change: ScheduleChange, now: Timestamp) {
        if self.0.len() >= MAX_CHANGES {
            self.0.retain(|_, change| now < change.until);
        }
        let key = (change.schedule.clone(), change.node_group_id.clone());
        if self.0.len() < MAX_CHANGES || self.0.contains_key(&key) {
            self.0.insert(key, change);
        }
    }

    /// A change from a clock that was far ahead doesn't count, for the Schedule or here.
    pub(crate) fn in_force(&self, schedule: &str, group: &str, now: Timestamp) -> Option<&ScheduleChange> {
        let last = self.0.get(&(schedule.into(), group.into()))?;
        (now < last.until && !last.received_at.is_far_ahead_of(now)).then_some(last)
    }
}
