//! Sums up a rule's alerts over a range, in bounded memory.

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Serialize;
use swale_events::{Alert, AlertState, Name, Timestamp, Window};

const MAX_LISTED: usize = 1_000;
const STEPS: usize = 400;

/// The alerts that fired or were firing within the range.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Episodes {
    pub(super) count: u64,
    /// For how many milliseconds of the range they were firing, added up.
    firing_millis: i64,
    /// For each of 400 equal steps of the range, how many were firing at some time in it.
    steps: Vec<i64>,
    /// The first 1,000, in the order in which they fired.
    pub(super) first: Vec<Episode>,
}

/// One alert, from its Firing to its Resolved.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Episode {
    node_group_id: Option<Name>,
    node_id: Option<Name>,
    /// When the limit was passed.
    since: Timestamp,
    pub(super) fired_at: Timestamp,
    /// Null if it was still firing at the end of the range. With `notify: Always` it is `firedAt`.
    resolved_at: Option<Timestamp>,
    /// The value that went furthest, or else the one at which it fired.
    value: f64,
    unit: Option<Name>,
}

pub(super) struct Tally {
    range: Window,
    /// By ID and `since`.
    firing: HashMap<(Name, Timestamp), Episode>,
    /// Until the end, its `steps` say by how much each step differs from the one before.
    episodes: Episodes,
    /// The earliest `since` of an alert that counts.
    pub(super) earliest: Timestamp,
}

impl Episode {
    fn of(alert: &Alert) -> Self {
        Self {
            node_group_id: alert.node_group_id.clone(),
            node_id: alert.node_id.clone(),
            since: alert.since,
            fired_at: alert.timestamp,
            resolved_at: None,
            value: alert.value,
            unit: alert.unit.clone(),
        }
    }
}

impl Tally {
    pub(super) fn new(range: Window) -> Self {
        let episodes = Episodes { count: 0, firing_millis: 0, steps: vec![0; STEPS + 1], first: Vec::new() };
        Self { range, firing: HashMap::default(), episodes, earliest: Timestamp::MAX }
    }

    pub(super) fn add(&mut self, alert: &Alert) {
        let id = (alert.id.clone(), alert.since);
        match alert.state {
            AlertState::Firing => drop(self.firing.insert(id, Episode::of(alert))),
            AlertState::Occurred if alert.timestamp < self.range.start => {}
            AlertState::Occurred => {
                self.count(Episode { resolved_at: Some(alert.timestamp), ..Episode::of(alert) });
            }
            AlertState::Resolved => {
                // The log may have deleted the Firing.
                let without_firing = || Episode { fired_at: alert.since, ..Episode::of(alert) };
                let mut episode = self.firing.remove(&id).unwrap_or_else(without_firing);
                if alert.timestamp < self.range.end {
                    episode.resolved_at = Some(alert.timestamp);
                    episode.value = alert.peak.unwrap_or(episode.value);
                }
                if alert.timestamp > self.range.start || episode.fired_at >= self.range.start {
                    self.count(episode);
                }
            }
        }
    }

    fn count(&mut self, episode: Episode) {
        let Window { start, end } = self.range;
        if episode.fired_at >= end {
            return;
        }
        let from = episode.fired_at.max(start);
        let until = episode.resolved_at.unwrap_or(end).max(from);
        let step_of =
            |time: Timestamp| (i128::from(time - start) * STEPS as i128 / i128::from(end - start)) as usize;
        let Episodes { count, firing_millis, steps, first } = &mut self.episodes;
        *count += 1;
        *firing_millis = firing_millis.saturating_add(until - from);
        steps[step_of(from)] += 1;
        steps[step_of(from.max(until - 1)) + 1] -= 1;
        self.earliest = self.earliest.min(episode.since);
        first.push(episode);
        if first.len() == 2 * MAX_LISTED {
            keep_first(first);
        }
    }

    /// Call it after the last alert.
    pub(super) fn count_those_still_firing(&mut self) {
        for episode in std::mem::take(&mut self.firing).into_values() {
            self.count(episode);
        }
    }

    pub(super) fn finish(mut self) -> Episodes {
        self.count_those_still_firing();
        let Episodes { steps, first, .. } = &mut self.episodes;
        steps.truncate(STEPS);
        for step in 1..STEPS {
            steps[step] += steps[step - 1];
        }
        keep_first(first);
        self.episodes
    }
}

fn keep_first(episodes: &mut Vec<Episode>) {
    fn order(episode: &Episode) -> impl Ord {
        (episode.fired_at, &episode.node_group_id, &episode.node_id)
    }
    episodes.sort_by(|one, other| order(one).cmp(&order(other)));
    episodes.truncate(MAX_LISTED);
}
