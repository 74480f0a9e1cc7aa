//! The users of a Mosquitto broker, and the access control list that confines each device token to its own topics.

use std::fmt::Write;
use std::path::Path;
use std::{io, iter};

use swale_device_tokens::{DEVICES_FILE, DeviceList};
use swale_events::Name;

use crate::Settings;
use crate::commands::{COMMAND_TOPICS, REPORT_TOPICS, level};
use crate::subscription::Subscription;

/// `#` matches no topic that starts with `$`.
const EVERY_TOPIC: [&str; 4] = ["#", "$SYS/#", "$swale/#", "$share/#"];

/// What a device may use beside Swale's own topics. `{group}` and `{node}` stand for its own.
#[derive(Default)]
pub struct MoreTopics {
    pub read: Vec<String>,
    pub write: Vec<String>,
}

pub struct Files {
    /// Mosquitto's `password_file`. Swale does the hashing, since `mosquitto_passwd` would cut a token at its first colon.
    pub passwords: String,
    /// Empty if there has never been a device token, and so nobody to confine.
    pub acl: String,
}

/// Whether topics can tell the nodes of `pattern` from others. MQTT's wildcard stands only for a whole level.
pub fn fits_a_topic(pattern: &str) -> bool {
    pattern == "*" || !pattern.contains(['*', '/', '+', '#']) && !pattern.starts_with('$')
}

impl Files {
    /// A file in `folder` is a user with full rights, as is each of `trusted`, whose password is kept elsewhere.
    pub fn new(
        folder: &Path,
        settings: &Settings,
        more: &MoreTopics,
        trusted: &[String],
    ) -> io::Result<Self> {
        let list = DeviceList::read(folder, DEVICES_FILE)
            .inspect_err(|error| tracing::warn!(%error, "no device token lets anyone in"));
        let DeviceList { salt, entries, .. } = list.unwrap_or_default();
        let (mut passwords, mut acl) = (String::new(), String::new());
        let mut users = trusted.to_vec();
        for (user, token) in swale_service::tokens_in(folder)? {
            match token {
                Err(error) => tracing::warn!(user, %error, "a token that can't be read lets nobody in"),
                Ok(_) if !is_user_name(&user) => {
                    tracing::warn!(user, "Mosquitto can't have a user of this name; rename the token's file");
                }
                Ok(token) => {
                    let _ =
                        writeln!(passwords, "{user}:{}", salt.for_mosquitto(&salt.hash(token.as_bytes())));
                    users.push(user);
                }
            }
        }
        let is_confining = !entries.is_empty();
        // At a reload, Mosquitto takes its user's rules from a session whose password it can't check: one that it has
        // restored from the disk, or whose token has changed. It would then queue nothing more for a gateway that is away.
        // A `pattern` holds for every session, so that grants the copies, and each device is denied them.
        let copies = settings.mqtt.as_ref().and_then(|mqtt| mqtt.copy_prefix.as_ref());
        let copies = copies.filter(|prefix| is_confining && prefix.starts_with('$') && prefix.ends_with('/'));
        if let Some(prefix) = copies {
            let _ = writeln!(acl, "pattern read {prefix}#");
        }
        for entry in entries {
            let Some(hash) = entry.hash.filter(|_| !users.iter().any(|user| *user == entry.user)) else {
                continue;
            };
            let _ = writeln!(passwords, "{}:{}", entry.user, salt.for_mosquitto(&hash));
            let _ = writeln!(acl, "user {}", entry.user);
            if let Some(prefix) = copies {
                let _ = writeln!(acl, "topic deny {prefix}#");
            }
            let group = &entry.scope.group;
            for node in entry.scope.nodes.iter().filter(|node| fits_a_topic(group) && fits_a_topic(node)) {
                for (access, topic) in topics(group, node, settings, more) {
                    let _ = writeln!(acl, "topic {access} {topic}");
                }
            }
        }
        for user in users.iter().filter(|_| is_confining) {
            let _ = writeln!(acl, "user {user}");
            EVERY_TOPIC.iter().for_each(|topic| _ = writeln!(acl, "topic readwrite {topic}"));
        }
        Ok(Self { passwords, acl })
    }
}

/// Mosquitto's files have no way to quote a name.
fn is_user_name(name: &str) -> bool {
    name.trim() == name
        && !name.starts_with('#')
        && !name.contains(|letter: char| letter == ':' || letter.is_control())
}

fn topics(
    group: &Name,
    pattern: &str,
    settings: &Settings,
    more: &MoreTopics,
) -> Vec<(&'static str, String)> {
    let is_any = pattern == "*";
    let (node, device) = if is_any { ("+", "+".into()) } else { (pattern, level(pattern)) };
    let fill = |topic: &str| {
        let own = |level| match level {
            "{group}" => group.as_str(),
            "{node}" => node,
            "{name}" => "+",
            other => other,
        };
        Vec::from_iter(topic.split('/').map(own)).join("/")
    };
    // Without `{group}`, only the node's name tells its topics from those of another group.
    let is_own = |topic: &&String| topic.contains("{group}") || !is_any;
    let subscriptions = || settings.mqtt.iter().flat_map(|mqtt| &mqtt.subscriptions);
    let is_granted = |one: &&Subscription| {
        let has = |placeholder| one.topic.contains(placeholder);
        has("{node}")
            && (has("{group}") || !is_any && settings.groups.place(node, one.default_group.as_ref()) == group)
    };
    // Wherever the gateway reads such a topic, it must see from the topic that the message is this device's.
    let is_safe = |filter: &String| {
        let is_confined = |one: &Subscription| {
            let mut levels = filter.split('/').chain(iter::repeat("#"));
            is_granted(&one)
                && one.topic.split('/').all(|level| match (level, levels.next()) {
                    ("{group}", own) => own == Some(group),
                    ("{node}", own) => is_any || own == Some(node),
                    _ => true,
                })
        };
        let is_safe = !may_match_swales(filter)
            && subscriptions().all(|one| !overlap(filter, &one.filter) || is_confined(one));
        if !is_safe {
            tracing::warn!(filter, "a device may not write this topic, as it could speak for others there");
        }
        is_safe
    };
    let readings = subscriptions()
        .filter(is_granted)
        .map(|one| fill(&one.topic))
        .filter(|topic| !may_match_swales(topic));
    let read = more.read.iter().filter(is_own).map(|topic| fill(topic));
    let write = more.write.iter().filter(is_own).map(|topic| fill(topic)).filter(is_safe);
    let [commands, reports] =
        [COMMAND_TOPICS, REPORT_TOPICS].map(|start| format!("{start}{}/{device}", level(group)));
    let read = read.chain([commands]).map(|topic| ("read", topic));
    read.chain(readings.chain(write).chain([reports]).map(|topic| ("write", topic))).collect()
}

/// Whether a filter may match another device's commands or reports, or the gateways' own topics.
fn may_match_swales(filter: &str) -> bool {
    ["swale/commands/#", "swale/reports/#", "swale/gateways/#"].iter().any(|swales| overlap(filter, swales))
}

/// Whether some topic matches both filters.
fn overlap(one: &str, other: &str) -> bool {
    let (mut one, mut other) = (one.split('/'), other.split('/'));
    loop {
        match (one.next(), other.next()) {
            (Some("#"), _) | (_, Some("#")) | (None, None) => return true,
            (Some(one), Some(other)) if one == other || one == "+" || other == "+" => {}
            _ => return false,
        }
    }
}

#[test]
fn a_device_gets_the_topics_that_name_it_and_no_others() {
    let subscriptions = serde_json::json!([
        {"topic": "farm/{group}/{node}/#"},
        {"topic": "tele/{node}/{name}", "group": "north"},
        {"topic": "zigbee2mqtt/{node}", "group": "south"},
        {"topic": "lora/+/up"},
        {"topic": "+/+/{group}/{node}"},
    ]);
    let settings =
        serde_json::json!({"mqtt": {"broker": {"url": "mqtt://x"}, "subscriptions": subscriptions}});
    let settings: Settings = serde_json::from_value(settings).unwrap();
    let more = MoreTopics { read: vec!["cmnd/{node}/#".into()], write: Vec::new() };
    let of = |node| {
        let topics = topics(&"north".into(), node, &settings, &more);
        Vec::from_iter(topics.iter().map(|(access, topic)| format!("{access} {topic}"))).join(", ")
    };
    assert_eq!(
        of("a"),
        "read cmnd/a/#, read swale/commands/north/a, write farm/north/a/#, write tele/a/+, write swale/reports/north/a"
    );
    assert_eq!(of("*"), "read swale/commands/north/+, write farm/north/+/#, write swale/reports/north/+");
    assert!(["a*", "a/b", "+", "#", "$SYS"].iter().all(|pattern| !fits_a_topic(pattern)));
}

#[test]
fn a_further_topic_is_withheld_if_the_gateway_would_read_it_as_anothers() {
    for (subscription, write, is_granted) in [
        ("tele/{node}/#", "stat/{node}/#", true),
        ("stat/{group}/{node}/RESULT", "stat/{group}/{node}/#", true),
        ("stat/+/RESULT", "stat/{node}/#", false),
        ("stat/{node}/#", "stat/{node}/#", false),
        ("+/+/{group}/{node}", "stat/{node}/#", false),
        ("#", "stat/{node}", false),
        ("tele/{node}/#", "swale/+/+/{node}", false),
    ] {
        let mqtt =
            serde_json::json!({"broker": {"url": "mqtt://x"}, "subscriptions": [{"topic": subscription}]});
        let settings: Settings = serde_json::from_value(serde_json::json!({"mqtt": mqtt})).unwrap();
        let more = MoreTopics { read: Vec::new(), write: vec![write.into()] };
        let own = ("write", write.replace("{group}", "north").replace("{node}", "a"));
        let topics = topics(&"north".into(), "a", &settings, &more);
        assert_eq!(topics.contains(&own), is_granted, "{subscription} {write}");
    }
}
