//! Which message each relay is due, and what its reports mean. It does no I/O, and reads no clock.
//!
//! An Actuator has a device in each group. Devices whose messages are the same share one relay, which follows the
//! newest override, or else is active while any of them is.

use std::collections::HashMap;
use std::sync::Arc;

use swale_crds::device::Devices;
use swale_events::{Command, Name, Report, Timestamp};

use super::Driven;
use super::dialect::{Dialect, Message};
use crate::command_store::Device;
use crate::repeats::Repeats;

/// A message may be lost, so a command that no renewal has followed is sent again this long after one was due.
const RESEND_MARGIN_MILLIS: i64 = 5_000;
/// For so long after the gateway has connected, a relay may itself be on its way back to the broker.
const RECONNECTING_MILLIS: i64 = 65_000;

#[derive(Default)]
pub(super) struct Switchboard {
    dialects: Vec<Arc<Dialect>>,
    /// Those of an earlier process, until the relays that they reached have been looked at.
    earlier: Vec<Arc<Dialect>>,
    members: HashMap<Device, Member>,
    /// By [`Dialect::address`].
    relays: HashMap<Message, Relay>,
    /// The relays that an edit has taken from their devices, and that are yet to get the safe command.
    left_behind: Vec<(Member, Repeats)>,
    connected_at: Timestamp,
}

/// One group's device.
struct Member {
    device: Device,
    dialect: Arc<Dialect>,
    address: Message,
    state_topic: Option<String>,
    /// None for the fallback.
    command: Option<Command>,
    was_automatic: bool,
    /// Since its last command. Some devices repeat it with each of their readings.
    reported: Option<Name>,
}

#[derive(Default)]
struct Relay {
    /// The command that it was last sent, and when. None if one is due.
    sent: Option<(Command, Timestamp)>,
    /// Of the fallback, which nothing else sends again when the relay reports another state.
    repeats: Repeats,
}

impl Member {
    fn new(device: &Device, was_automatic: bool, dialect: &Arc<Dialect>) -> Self {
        // With a template that fails, each command is reported as one that can't be sent.
        let unusable = |_| Message { topic: String::new(), payload: format!("{device:?}") };
        Self {
            device: device.clone(),
            dialect: dialect.clone(),
            address: dialect.address(device).unwrap_or_else(unusable),
            state_topic: dialect.state_topic(device),
            command: None,
            was_automatic,
            reported: None,
        }
    }

    fn fallback(&self, now: Timestamp) -> Command {
        self.dialect.fallback(&self.device, self.was_automatic, now)
    }

    fn in_force(&self, now: Timestamp) -> Command {
        self.command.clone().unwrap_or_else(|| self.fallback(now))
    }

    /// Of the members of one relay, it follows the greatest.
    fn rank(&self, now: Timestamp) -> impl Ord + use<> {
        let Command { source, command, timestamp, expires_at, .. } = self.in_force(now);
        let overridden_at = (source == Command::OVERRIDE).then_some(timestamp);
        let is_active = command != self.dialect.devices.idle;
        let thousandths = command.parse::<f64>().ok().map(|number| (number * 1e3) as i64);
        (overridden_at, self.command.is_some(), is_active, thousandths, command, expires_at)
    }

    /// For the members that one device has been before and after an edit.
    fn has_same_relay(&self, other: &Self) -> bool {
        self.address.topic == other.address.topic
            || self.state_topic.is_some() && self.state_topic == other.state_topic
    }

    fn send(&self, command: &Command, now: Timestamp, messages: &mut Vec<Message>) {
        match self.dialect.message(command, now) {
            Ok(message) => messages.push(message),
            Err(why) => tracing::warn!(source = self.dialect.source, why, "a command can't be sent"),
        }
    }
}

impl Switchboard {
    pub(super) fn adopt(&mut self, driven: &Driven) {
        // One that is unchanged is kept, so that its relays are left alone.
        let dialect = |(source, devices): (&String, &Devices)| {
            let kept = self.dialects.iter().find(|old| old.source == *source && old.devices == *devices);
            kept.cloned().or_else(|| Dialect::new(source, devices).map(Arc::new))
        };
        self.dialects = driven.iter().filter_map(dialect).collect();
    }

    /// Takes what an earlier process drove, since the manifests may have been edited between the two.
    pub(super) fn recall(&mut self, driven: &Driven) {
        self.earlier = driven
            .iter()
            .filter_map(|(source, devices)| Dialect::new(source, devices).map(Arc::new))
            .collect();
    }

    pub(super) fn is_empty(&self) -> bool {
        self.dialects.is_empty()
            && self.members.is_empty()
            && self.earlier.is_empty()
            && self.left_behind.is_empty()
    }

    pub(super) fn on_connected(&mut self, now: Timestamp) {
        self.connected_at = now;
        self.relays.clear();
    }

    pub(super) fn state_topics(&self) -> impl Iterator<Item = &String> {
        self.members.values().filter_map(|member| member.state_topic.as_ref())
    }

    /// Takes each device that has had a command, with whether one was an Actuator's, and the commands that hold.
    /// Says whether one of those is new.
    pub(super) fn update(
        &mut self,
        known: &HashMap<Device, bool>,
        mut present: HashMap<Device, Command>,
    ) -> bool {
        let earlier = std::mem::take(&mut self.earlier);
        let mut has_news = false;
        for (device, was_automatic) in known {
            let has_device = |dialect: &&Arc<Dialect>| dialect.devices.has(&device.0, &device.1);
            let member_of = |dialect| Member::new(device, *was_automatic, dialect);
            let planned = self.dialects.iter().find(has_device);
            let mut former = Vec::from_iter(earlier.iter().find(has_device).map(member_of));
            if planned.map(Arc::as_ptr) != self.members.get(device).map(|member| Arc::as_ptr(&member.dialect))
            {
                let old = self.members.remove(device);
                if let Some(old) = &old {
                    self.relays.remove(&old.address);
                }
                former.extend(old);
                self.members.extend(planned.map(|dialect| (device.clone(), member_of(dialect))));
            }
            for old in former {
                if !self.members.get(device).is_some_and(|new| new.has_same_relay(&old)) {
                    self.left_behind.push((old, Repeats::default()));
                }
            }
            let Some(member) = self.members.get_mut(device) else { continue };
            let command = present.remove(device);
            member.was_automatic = *was_automatic;
            if member.command != command {
                if command.is_some() {
                    has_news = true;
                    member.reported = None;
                }
                member.command = command;
                self.relays.entry(member.address.clone()).or_default().sent = None;
            }
        }
        has_news
    }

    pub(super) fn take_due(&mut self, now: Timestamp) -> Vec<Message> {
        let mut leaders = HashMap::<&Message, &Member>::new();
        for member in self.members.values() {
            let leader = leaders.entry(&member.address).or_insert(member);
            if leader.device != member.device && leader.rank(now) < member.rank(now) {
                *leader = member;
            }
        }
        let mut messages = Vec::new();
        let is_reconnecting = (0..RECONNECTING_MILLIS).contains(&(now - self.connected_at));
        self.left_behind.retain_mut(|(old, repeats)| {
            let successor = self.members.get(&old.device);
            if leaders.contains_key(&old.address) || successor.is_some_and(|new| new.has_same_relay(old)) {
                return false;
            }
            repeats.is_wanted = true;
            if repeats.take_due(now) {
                old.send(&old.fallback(now), now, &mut messages);
                // The new topic may lead to the same relay after all.
                if let Some(new) = successor {
                    self.relays.remove(&new.address);
                }
            }
            is_reconnecting
        });
        for (address, leader) in leaders {
            let relay = self.relays.entry(address.clone()).or_default();
            let half = leader.dialect.longest_timer() / 2;
            let margin = if leader.command.is_some() { RESEND_MARGIN_MILLIS.min(half / 2) } else { 0 };
            let is_due = relay.sent.as_ref().is_none_or(|(_, time)| (now - *time).abs() >= half + margin);
            if is_due || leader.command.is_none() && relay.repeats.take_due(now) {
                let command = leader.in_force(now);
                leader.send(&command, now, &mut messages);
                messages.extend(leader.dialect.query(&leader.device));
                relay.repeats.is_wanted = false;
                relay.sent = Some((command, now));
            }
        }
        messages
    }

    /// The states that a message reports anew.
    pub(super) fn on_message(&mut self, topic: &[u8], payload: &[u8], now: Timestamp) -> Vec<(Device, Name)> {
        let mut reports = Vec::new();
        for member in self.members.values_mut() {
            let is_its = member.state_topic.as_ref().is_some_and(|own| own.as_bytes() == topic);
            let Some(state) = is_its.then(|| member.dialect.state(payload, now)).flatten() else { continue };
            let mut state = Name::from(state);
            if let Some(Relay { sent: Some((sent, _)), repeats }) = self.relays.get_mut(&member.address) {
                let obeys = Report::confirms(&state, &sent.command);
                repeats.is_wanted = !obeys;
                // A shared relay that is active for another group has done what this one asked. But a group whose
                // heater a person holds off through another group must hear of that.
                let own = member.in_force(now).command;
                let is_overruled = sent.source == Command::OVERRIDE && own != member.dialect.devices.idle;
                if obeys && own != sent.command && !is_overruled {
                    state = own;
                }
            }
            if member.reported.as_ref() != Some(&state) {
                member.reported = Some(state.clone());
                reports.push((member.device.clone(), state));
            }
        }
        reports
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const TIMED: &str = "{{ command }} {{ ttl }}";

    /// One Actuator's relays, a second at a time.
    #[derive(Default)]
    struct Bench {
        board: Switchboard,
        known: HashMap<Device, bool>,
        commands: HashMap<Device, Command>,
        now: Timestamp,
    }

    fn driven(topic: &str, body: &str, ttl: &str) -> Driven {
        let mqtt = json!({"topic": topic, "body": body, "stateTopic": format!("{topic}/state")});
        let devices = json!({"name": "heater", "groups": ["*"], "idle": "OFF", "safe": "OFF", "ttl": ttl, "mqtt": mqtt});
        serde_json::from_value(json!({"Actuator/heater": devices})).unwrap()
    }

    impl Bench {
        fn new(topic: &str, body: &str, ttl: &str) -> Self {
            let mut bench = Self::default();
            bench.board.adopt(&driven(topic, body, ttl));
            bench
        }

        fn command(&mut self, source: &str, group: &str, word: &str, seconds: i64) {
            let command = Command {
                source: source.into(),
                timestamp: self.now,
                expires_at: self.now + seconds * 1_000,
                ..Command::manual(group, "heater", word, 0, "").unwrap()
            };
            self.known.insert((group.into(), "heater".into()), true);
            self.commands.insert((group.into(), "heater".into()), command);
        }

        /// Each message, after the second in which it was sent.
        fn run(&mut self, seconds: i64) -> Vec<String> {
            let mut sent = Vec::new();
            for second in 0..seconds {
                self.commands.retain(|_, command| self.now < command.expires_at);
                self.board.update(&self.known, self.commands.clone());
                let due = self.board.take_due(self.now).into_iter();
                sent.extend(due.map(|Message { topic, payload }| format!("{second} {topic} {payload}")));
                self.now = self.now + 1_000;
            }
            sent
        }

        fn report(&mut self, payload: &str) -> Vec<String> {
            let reports = self.board.on_message(b"r/state", payload.as_bytes(), self.now).into_iter();
            let mut reports = Vec::from_iter(reports.map(|((group, _), state)| format!("{group} {state}")));
            reports.sort();
            reports
        }
    }

    #[test]
    fn a_timer_gets_no_more_than_the_ttl_or_than_zigbee_takes_and_a_long_override_is_renewed() {
        let mut bench = Bench::new("r", TIMED, "10m");
        bench.command("override", "a", "ON", 1_000);
        let wanted = ["0 r ON 600", "305 r ON 600", "610 r ON 390", "915 r ON 85", "1000 r OFF 600"];
        assert_eq!(bench.run(1_100), wanted);

        let mut bench = Bench::new("r", TIMED, "24h");
        bench.command("Actuator/heater", "a", "ON", 86_400);
        assert_eq!(bench.run(7_000), ["0 r ON 6553", "3282 r ON 6553", "6564 r ON 6553"]);
    }

    #[test]
    fn a_shared_relay_is_active_while_any_group_is_and_an_override_comes_first() {
        let mut bench = Bench::new("r", "{{ command }}", "10m");
        bench.command("Actuator/heater", "a", "ON", 600);
        assert_eq!(bench.run(1), ["0 r ON"]);
        bench.command("Actuator/heater", "b", "OFF", 600);
        assert_eq!(bench.run(1), ["0 r ON"]);
        assert_eq!(bench.report("ON"), ["a ON", "b OFF"]);
        assert_eq!(bench.report("OFF"), ["a OFF"]);
        bench.command("override", "b", "OFF", 2);
        assert_eq!(bench.run(1), ["0 r OFF"]);
        assert_eq!(bench.report("OFF"), ["b OFF"]);
        assert_eq!(bench.run(2), ["1 r ON"]);
        bench.command("Actuator/heater", "a", "OFF", 600);
        assert_eq!(bench.run(1), ["0 r OFF"]);
    }

    #[test]
    fn groups_that_a_body_tells_apart_share_no_relay() {
        let mut bench = Bench::new("r", "{{ nodeGroupId }} {{ command }}", "10m");
        bench.command("Actuator/heater", "a", "ON", 600);
        assert_eq!(bench.run(1), ["0 r a ON"]);
        bench.command("Actuator/heater", "b", "OFF", 600);
        assert_eq!(bench.run(1), ["0 r b OFF"]);
    }

    #[test]
    fn a_relay_with_no_command_in_force_is_put_right_at_once_and_its_answers_are_stored_once() {
        let mut bench = Bench::new("r", "{{ command }}", "10m");
        bench.command("Actuator/heater", "a", "ON", 0);
        assert_eq!(bench.run(1), ["0 r OFF"]);
        assert_eq!(bench.report("ON"), ["a ON"]);
        assert_eq!(bench.run(1), ["0 r OFF"]);
        assert_eq!(bench.report("OFF"), ["a OFF"]);
        assert_eq!(bench.run(400), ["299 r OFF"]);
        assert_eq!(bench.report("OFF"), [""; 0]);
    }

    #[test]
    fn a_state_from_a_bridges_cache_confirms_nothing() {
        let mut bench = Bench::new("r", "{{ command }}", "10m");
        bench.now = Timestamp(1_780_308_000_000);
        bench.command("Actuator/heater", "a", "ON", 600);
        bench.run(1);
        assert_eq!(bench.report(r#"{"state": "ON", "last_seen": "2026-06-01T08:00:00Z"}"#), [""; 0]);
        assert_eq!(bench.report(r#"{"state": "ON", "last_seen": "2026-06-01T10:00:00Z"}"#), ["a ON"]);
    }

    #[test]
    fn a_relay_that_is_left_behind_is_told_until_it_has_had_time_to_reconnect() {
        let mut bench = Bench::default();
        bench.board.recall(&driven("r", "{{ command }}", "10m"));
        bench.command("Actuator/heater", "a", "ON", 600);
        assert_eq!(bench.run(300), [0, 2, 6, 14, 30, 62].map(|second| format!("{second} r OFF")));
        assert!(bench.board.is_empty());

        // An edit of the body alone leaves nothing behind.
        let mut bench = Bench::new("r", TIMED, "10m");
        bench.board.recall(&driven("r", "{{ command }}", "10m"));
        bench.command("Actuator/heater", "a", "ON", 600);
        assert_eq!(bench.run(100), ["0 r ON 600"]);
    }
}
