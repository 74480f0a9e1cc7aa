//! The limit on each sender's new nodes, which stops a device that makes up an ID for every message.
//!
//! A real fleet looks just like such a device until its nodes report again. So a node counts as *new* only until it is
//! heard a second time, and the limit is above any one sender's fleet. Beyond the limit a node is refused only once: an ID
//! that comes again is real, and gets in. Nothing is stored, so after a restart each sender has its whole allowance.

use std::collections::hash_map::Entry;
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::mem;
use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use foldhash::quality::RandomState;
use parking_lot::Mutex;
use swale_device_tokens::Scope;
use swale_events::Telemetry;

use crate::devices::Rights;

pub(crate) const DEFAULT_MAX_NEW_NODES: usize = 120_000;
/// With more nodes than this, all are forgotten as at a restart, which bounds the memory.
const MAX_REMEMBERED: usize = 900_000;
/// A refused node is remembered until at least so many others have been refused.
const MIN_REMEMBERED_REFUSALS: usize = 200_000;

/// Whose allowance a message's new nodes count against.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    DeviceToken(&'a Scope),
    Address(IpAddr),
    /// A broker doesn't say who has sent a message.
    Subscription(&'a str),
}

impl<'a> Source<'a> {
    pub(crate) fn of_request(address: IpAddr, rights: &'a Rights) -> Self {
        match rights {
            Rights::Only(scope) => Self::DeviceToken(scope),
            _ => Self::Address(address.to_canonical()),
        }
    }
}

impl fmt::Display for Source<'_> {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DeviceToken(scope) => write!(to, "a token of the group `{}`", scope.group),
            Self::Address(address) => write!(to, "the address {address}"),
            Self::Subscription(topic) => write!(to, "the subscription `{topic}`"),
        }
    }
}

pub(crate) struct NewNodes {
    limit: usize,
    hasher: RandomState,
    messages: AtomicU64,
    heard: Mutex<Heard>,
}

/// Nodes and sources are known by their hashes.
#[derive(Default)]
struct Heard {
    /// Each node that has got in, with its first hearing for as long as it is new.
    nodes: HashMap<u64, Option<Hearing>>,
    /// How many new nodes each source has.
    new_nodes: HashMap<u32, usize>,
    /// The nodes that were refused lately, and those before them.
    refused: [HashMap<u64, Hearing>; 2],
}

#[derive(Clone, Copy)]
struct Hearing {
    source: u32,
    /// The same for the events of one message that have one timestamp.
    occasion: u32,
}

/// One message, however often it is read.
pub(crate) struct Message<'a> {
    nodes: &'a NewNodes,
    source: Source<'a>,
    number: u64,
}

impl NewNodes {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, hasher: RandomState::default(), messages: AtomicU64::new(0), heard: Mutex::default() }
    }

    pub(crate) fn message<'a>(&'a self, source: Source<'a>) -> Message<'a> {
        Message { nodes: self, source, number: self.messages.fetch_add(1, Ordering::Relaxed) }
    }
}

impl Message<'_> {
    /// Notes the event's node. An error is the cause of a refusal.
    pub(crate) fn admit(&self, event: &Telemetry) -> Result<(), String> {
        let NewNodes { limit, hasher, heard, .. } = self.nodes;
        let node = hasher.hash_one((event.group(), &event.node_id));
        let mut heard = heard.lock();
        let is_known = heard.nodes.get(&node).is_some_and(Option::is_none);
        if is_known || !event.has_readings() || heard.admit(node, self.hearing(event), *limit) {
            return Ok(());
        }
        Err(format!(
            "{} has brought {limit} nodes that were heard only once, so a new one gets in only when it is heard again; \
             give each device a lasting ID, or raise the gateway's maxNewNodes",
            self.source
        ))
    }

    fn hearing(&self, event: &Telemetry) -> Hearing {
        let source = match self.source {
            Source::DeviceToken(scope) => self.short_hash((&scope.group, &scope.nodes)),
            Source::Address(address) => self.short_hash(address),
            Source::Subscription(topic) => self.short_hash(topic),
        };
        Hearing { source, occasion: self.short_hash((self.number, event.timestamp.map(|time| time.0))) }
    }

    fn short_hash(&self, value: impl Hash) -> u32 {
        self.nodes.hasher.hash_one(value) as u32
    }
}

impl Heard {
    fn admit(&mut self, node: u64, hearing: Hearing, limit: usize) -> bool {
        if let Some(entry) = self.nodes.get_mut(&node) {
            if let Some(first) = entry.take_if(|first| first.occasion != hearing.occasion) {
                self.give_back(first.source);
            }
            return true;
        }
        if self.nodes.len() >= MAX_REMEMBERED.max(limit.saturating_mul(2)) {
            *self = Self::default();
        }
        let refusal = self.refused.iter().find_map(|refused| refused.get(&node));
        if refusal.is_some_and(|first| first.occasion != hearing.occasion) {
            self.nodes.insert(node, None);
            return true;
        }
        let new_nodes = self.new_nodes.entry(hearing.source).or_default();
        if *new_nodes < limit {
            *new_nodes += 1;
            self.nodes.insert(node, Some(hearing));
            return true;
        }
        if self.refused[0].len() >= MIN_REMEMBERED_REFUSALS {
            self.refused[1] = mem::take(&mut self.refused[0]);
        }
        self.refused[0].insert(node, hearing);
        false
    }

    /// One of the source's nodes is no longer new.
    fn give_back(&mut self, source: u32) {
        if let Entry::Occupied(mut new_nodes) = self.new_nodes.entry(source) {
            *new_nodes.get_mut() -= 1;
            if *new_nodes.get() == 0 {
                new_nodes.remove();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use swale_events::Timestamp;

    use super::*;

    const BRIDGE: Source<'static> = Source::Subscription("bridge/{node}");

    fn event(node: &str) -> Telemetry {
        let json = format!(r#"{{"nodeId": "{node}", "measurements": [{{"name": "t", "value": 1}}]}}"#);
        serde_json::from_str(&json).unwrap()
    }

    /// With a message for each of the nodes, which are single letters. Gives those that got in.
    fn admitted(nodes: &NewNodes, source: Source<'_>, letters: &str) -> String {
        letters
            .chars()
            .filter(|node| nodes.message(source).admit(&event(&node.to_string())).is_ok())
            .collect()
    }

    #[test]
    fn a_node_that_is_heard_again_leaves_room_for_another() {
        assert_eq!(admitted(&NewNodes::new(2), BRIDGE, "ababcdcdefg"), "ababcdcdef");
    }

    #[test]
    fn a_sender_at_its_limit_keeps_out_neither_another_senders_nodes_nor_those_that_return() {
        let nodes = NewNodes::new(2);
        assert_eq!(admitted(&nodes, BRIDGE, "aabcdeadd"), "aabcadd");
        assert_eq!(admitted(&nodes, Source::Address([127, 0, 0, 1].into()), "xyz"), "xy");
    }

    #[test]
    fn within_a_message_a_node_is_heard_again_only_at_another_time() {
        let nodes = NewNodes::new(0);
        let message = nodes.message(BRIDGE);
        let at = |time| message.admit(&Telemetry { timestamp: Some(Timestamp(time)), ..event("a") }).is_ok();
        assert_eq!([1, 1, 2].map(at), [false, false, true]);
    }

    #[test]
    fn by_default_a_fleet_of_100_000_gets_in_and_made_up_ids_come_to_an_end() {
        let (nodes, mut event) = (NewNodes::new(DEFAULT_MAX_NEW_NODES), event("a"));
        let first_refused = (0..200_000).find(|nth| {
            event.node_id = nth.to_string().into();
            nodes.message(BRIDGE).admit(&event).is_err()
        });
        assert_eq!(first_refused, Some(120_000));
    }
}
