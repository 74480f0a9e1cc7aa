//! The log of what people have done: who acknowledged, silenced, overrode and set what.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use swale_events::{Acknowledgement, Command, Name, ScheduleChange, Scope, Silence, Timestamp};

/// Past that, the oldest goes.
const MAX_ACTS: usize = 2_000;

/// One thing that a person has done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Act {
    pub(crate) received_at: Timestamp,
    /// The name of the token.
    pub(crate) by: Name,
    pub(crate) action: Action,
    /// Its `source` is a rule or a Schedule.
    #[serde(flatten)]
    pub(crate) scope: Scope,
    /// Of an override.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) device: Option<Name>,
    /// Of an override.
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<Name>,
    /// What a Schedule was set to.
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<f64>,
    /// The start of a silence that was planned ahead.
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    until: Option<Timestamp>,
    /// How many alerts of one rule and group were acknowledged at once. Only a single one has a `nodeId`.
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub(crate) enum Action {
    Acknowledged,
    Silenced,
    EndedSilence,
    Overrode,
    EndedOverride,
    Set,
    EndedChange,
}

/// Tells an act from all others, so that one which is read twice is listed once. It is stored, as a key in JSON.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct ActKey(Timestamp, Name, Action, Scope, Option<Name>, Option<Timestamp>);

struct Entry {
    act: Act,
    /// How many of the act's acknowledgements this console has read. The topic may have lost some that `act` counts.
    acknowledgements_read: usize,
}

#[derive(Default)]
pub(crate) struct Activity(BTreeMap<ActKey, Entry>);

impl Act {
    fn new(action: Action, scope: Scope, by: &Name, received_at: Timestamp) -> Self {
        Self {
            received_at,
            by: by.clone(),
            action,
            scope,
            device: None,
            command: None,
            value: None,
            from: None,
            until: None,
            count: None,
        }
    }

    pub(crate) fn of_silence(silence: &Silence) -> Self {
        let until = Some(silence.until).filter(|until| *until > silence.received_at);
        let action = if until.is_some() { Action::Silenced } else { Action::EndedSilence };
        let act = Self::new(action, silence.scope.clone(), &silence.by, silence.received_at);
        Self { from: silence.from, until, ..act }
    }

    /// None for an Actuator's command.
    pub(crate) fn of_command(command: &Command) -> Option<Self> {
        if command.source != Command::OVERRIDE {
            return None;
        }
        let until = Some(command.expires_at).filter(|until| *until > command.timestamp);
        let action = if until.is_some() { Action::Overrode } else { Action::EndedOverride };
        let scope = Scope { node_group_id: Some(command.node_group_id.clone()), ..Scope::default() };
        Some(Self {
            device: Some(command.device.clone()),
            command: until.map(|_| command.command.clone()),
            until,
            ..Self::new(action, scope, &command.by.clone().unwrap_or_default(), command.timestamp)
        })
    }

    pub(crate) fn of_change(change: &ScheduleChange) -> Self {
        let until = Some(change.until).filter(|until| *until > change.received_at);
        let action = if until.is_some() { Action::Set } else { Action::EndedChange };
        let group = Some(change.node_group_id.clone()).filter(|group| group != ScheduleChange::NO_GROUP);
        let scope = Scope { source: Some(change.schedule.clone()), node_group_id: group, node_id: None };
        let act = Self::new(action, scope, &change.by, change.received_at);
        Self { value: until.map(|_| change.value), until, ..act }
    }

    pub(crate) fn count(&self) -> usize {
        self.count.unwrap_or(1)
    }

    fn key(&self) -> ActKey {
        let node_id = self.scope.node_id.clone().filter(|_| self.action != Action::Acknowledged);
        let scope = Scope { node_id, ..self.scope.clone() };
        ActKey(self.received_at, self.by.clone(), self.action, scope, self.device.clone(), self.from)
    }
}

impl Activity {
    pub(crate) fn add(&mut self, act: Act) {
        self.0.entry(act.key()).or_insert(Entry { act, acknowledgements_read: 0 });
        if self.0.len() > MAX_ACTS {
            self.0.pop_first();
        }
    }

    /// Call it once for each alert.
    pub(crate) fn add_acknowledgement(&mut self, one: &Acknowledgement) {
        let scope = Scope {
            source: Some(Name::from(&one.source)),
            node_group_id: one.node_group_id.clone(),
            node_id: one.node_id.clone(),
        };
        let act = Act::new(Action::Acknowledged, scope, &one.by, one.received_at);
        let key = act.key();
        self.add(act);
        let Some(Entry { act, acknowledgements_read }) = self.0.get_mut(&key) else { return };
        *acknowledgements_read += 1;
        act.count = act.count.max(Some(*acknowledgements_read));
        if act.count() > 1 {
            act.scope.node_id = None;
        }
    }

    /// Takes an act from the console's copy, which knows at least as much of it as the events that were copied with it.
    pub(crate) fn recall(&mut self, act: Act) {
        match self.0.get_mut(&act.key()) {
            Some(known) if known.act.count() < act.count() => known.act = act,
            _ => self.add(act),
        }
    }

    /// The oldest first.
    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = (&ActKey, &Act)> {
        self.0.iter().map(|(key, entry)| (key, &entry.act))
    }

    /// The silences that people have set, each with the time at which it did end.
    pub(crate) fn silences(&self) -> Vec<Silence> {
        let mut all = Vec::<Silence>::new();
        let mut latest = BTreeMap::<_, usize>::new();
        for (_, act) in self.iter() {
            if !matches!(act.action, Action::Silenced | Action::EndedSilence) {
                continue;
            }
            if let Some(replaced) = latest.remove(&(&act.scope, act.from)) {
                all[replaced].until = all[replaced].until.min(act.received_at);
            }
            if let Some(until) = act.until {
                latest.insert((&act.scope, act.from), all.len());
                let Act { scope, from, by, received_at, .. } = act.clone();
                all.push(Silence { scope, from, until, by, received_at });
            }
        }
        all.retain(|silence| silence.start() < silence.until);
        all
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn acknowledging_many_is_one_act_and_reading_it_again_adds_nothing() {
        let acknowledge = |activity: &mut Activity, count: usize| {
            for node in 0..count {
                let one = json!({"id": node.to_string(), "source": "Threshold/a", "nodeGroupId": "g", "nodeId": node.to_string(), "by": "night", "receivedAt": 1});
                activity.add_acknowledgement(&from_value(one).unwrap());
            }
        };
        let acts = |activity: &Activity| Vec::from_iter(activity.iter().map(|(_, act)| act.clone()));
        let (mut first, mut restarted) = (Activity::default(), Activity::default());
        acknowledge(&mut first, 3);
        let expected = json!([{"receivedAt": 1, "by": "night", "action": "Acknowledged", "source": "Threshold/a", "nodeGroupId": "g", "count": 3}]);
        assert_eq!(json!(acts(&first)), expected);
        acknowledge(&mut restarted, 1);
        acts(&first).into_iter().for_each(|act| restarted.recall(act));
        acknowledge(&mut restarted, 2);
        assert_eq!(acts(&restarted), acts(&first));
    }

    #[test]
    fn a_silence_that_was_ended_early_covers_nothing_later() {
        let mut activity = Activity::default();
        for (from, until, received_at) in [(None, 90, 1), (Some(50), 60, 2), (None, 7, 7), (Some(50), 8, 8)] {
            let silence = json!({"nodeGroupId": "g", "from": from, "until": until, "by": "night", "receivedAt": received_at});
            activity.add(Act::of_silence(&from_value(silence).unwrap()));
        }
        let times = activity.silences().into_iter().map(|silence| (silence.start().0, silence.until.0));
        assert_eq!(Vec::from_iter(times), [(1, 7)]);
    }
}
