//! A device follows its newest command until that expires. Its limits are checked without a replay.

use std::collections::BTreeMap;

use swale_events::{Command, Timestamp, topics};

use super::{Measurement, actuator_rewinds, decode};
use crate::run::{LAST_GROUP, Run};
use crate::site::{ACTUATOR, MAX_ON, SILENCE, TTL};

pub(super) fn no_device_outlives_its_limits(run: &Run) {
    let mut heard = BTreeMap::<_, Vec<_>>::new();
    for record in run.read(topics::MEASUREMENTS) {
        heard.entry(decode::<Measurement>(&record).node_group_id).or_default().push(record.timestamp);
    }
    // The readings that it heard before it went back have later dates in the log than they have for it.
    let rewinds = actuator_rewinds(run);
    heard.values_mut().for_each(|times| times.extend(&rewinds));
    // By group: since when its device is active, and until when.
    let mut active = BTreeMap::<String, (Timestamp, Timestamp)>::new();
    let mut has_resumed = false;
    for record in run.read(topics::COMMANDS) {
        let command: Command = decode(&record);
        let (group, sent, expiry) = (command.node_group_id.as_str(), command.received_at, command.expires_at);
        let last_heard = *heard[group].iter().filter(|time| **time <= sent).max().unwrap_or(&sent);
        let since = active.remove(group).filter(|(_, until)| sent <= *until).map(|(since, _)| since);
        assert!(expiry - sent <= TTL, "a command outlives its ttl: {command:?}");
        if command.command != "on" {
            if since.is_some_and(|since| sent - since == MAX_ON) {
                run.branches.count("maxOn rests a device");
            } else if since.is_some() && sent - last_heard == SILENCE {
                run.branches.count("silence rests a device");
            }
            continue;
        }
        // When receive time goes back, so does the time of a command.
        let since = since.unwrap_or(sent).min(sent);
        assert!(expiry - since <= MAX_ON, "a device that is on since {since} outlives maxOn: {command:?}");
        assert!(
            expiry - last_heard <= SILENCE,
            "a device outlives the silence since {last_heard}: {command:?}"
        );
        active.insert(group.into(), (since, expiry));
        has_resumed |= group == LAST_GROUP;
    }
    assert!(has_resumed, "{ACTUATOR} switches nothing on after the faults");
}
