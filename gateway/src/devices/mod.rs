//! What a sender may do: anything with one of the folder's tokens, and with a device token only as its own nodes.

pub mod mosquitto;

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::Path;
use std::sync::Arc;

use axum::http::StatusCode;
use swale_device_tokens::{AGENTS_FILE, DEVICES_FILE, DeviceList, Entry, Hash, Salt, Scope, edit_in_folder};
use swale_events::{DEFAULT_GROUP, Name};
use swale_service::{Reloaded, Tokens};
use wildmatch::WildMatchPattern;

use crate::answer::Answer;
use crate::subscription::Sender;

/// The default lets in everyone.
#[derive(Clone, Default)]
pub struct Access {
    full: Tokens,
    lists: Option<Arc<Lists>>,
}

struct Lists {
    devices: Reloaded<Devices>,
    agents: Reloaded<Devices>,
}

/// Why a token doesn't get in.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Denial {
    Unknown,
    /// Some tokens can't be read, and it may be one of those.
    Unreadable,
}

#[derive(Default)]
struct Devices {
    salt: Salt,
    by_hash: HashMap<Hash, Arc<Scope>>,
    /// Each group and node pattern that has a token, or has had one.
    patterns: HashSet<(Name, Name)>,
}

#[derive(Clone)]
pub(crate) enum Rights {
    Full,
    Only(Arc<Scope>),
    /// For a message on an MQTT topic that device tokens may write to: only the group and node that each such token
    /// could have meant by the topic. Nearly always that is one.
    Topic(Vec<Sender>),
}

impl Access {
    pub fn in_folder(folder: &Path) -> io::Result<Self> {
        let full = Tokens::in_folder_or_none(folder)?;
        hash_stored_tokens(folder);
        let [devices, agents] = [DEVICES_FILE, AGENTS_FILE].map(|file| {
            let path = folder.to_owned();
            let load = move || DeviceList::read(&path, file).map(Devices::from);
            Reloaded::or_default(
                vec![folder.join(file)],
                load,
                "device tokens that can't be read let nobody in",
            )
        });
        if full.is_empty() && devices.last().patterns.is_empty() {
            DeviceList::read(folder, DEVICES_FILE)?;
            return Err(io::Error::other(
                "it holds no token; put one in a file there, or use `swale token create`",
            ));
        }
        Ok(Self { full, lists: Some(Arc::new(Lists { devices, agents })) })
    }

    /// Whether it asks for no token at all.
    pub(crate) fn admits_everyone(&self) -> bool {
        self.full.admit_everyone()
    }

    pub(crate) fn admit(&self, token: Option<&[u8]>) -> Result<Rights, Denial> {
        let Some(lists) = &self.lists else { return Ok(Rights::Full) };
        let token = token.ok_or(Denial::Unknown)?;
        let mut denial = Denial::Unknown;
        for list in [&lists.devices, &lists.agents] {
            match list.present().map(|devices| devices.scope_of(token)) {
                Some(Some(scope)) => return Ok(Rights::Only(scope)),
                Some(None) => {}
                None => denial = Denial::Unreadable,
            }
        }
        if self.full.admit(Some(token)) {
            return Ok(Rights::Full);
        }
        Err(if self.full.is_incomplete() { Denial::Unreadable } else { denial })
    }

    /// The broker doesn't say who sent a message, so its topic has to. `senders` are the groups and nodes that the topic
    /// names. Where none has a device token, the payload may say whose it is.
    pub(crate) fn of_topic(&self, senders: impl Iterator<Item = Sender>) -> Rights {
        let devices = self.lists.as_ref().map(|lists| lists.devices.last());
        let Some(devices) = devices.filter(|devices| !devices.patterns.is_empty()) else {
            return Rights::Full;
        };
        let has_token = |sender: &Sender| {
            let has = |node: &str| devices.patterns.contains(&(sender.group.clone(), node.into()));
            // A token for a whole group gets only the topics that name the group.
            has(&sender.node) || sender.names_group && has("*")
        };
        let senders: Vec<_> = senders.filter(has_token).collect();
        if senders.is_empty() { Rights::Full } else { Rights::Topic(senders) }
    }
}

/// Rewrites a list that holds the tokens themselves. One that can't be rewritten serves as it is.
fn hash_stored_tokens(folder: &Path) {
    if DeviceList::read(folder, DEVICES_FILE).is_ok_and(|list| list.is_stored_unhashed)
        && let Err(error) = edit_in_folder(folder, |_| ())
    {
        tracing::warn!(
            %error,
            "the device tokens are still stored unhashed; run `swale token migrate --tokens {}`, unless the operator looks after them",
            folder.display()
        );
    }
}

impl Denial {
    /// `advice` is for a sender whose token is unknown.
    pub(crate) fn answer(self, advice: &str) -> Answer {
        match self {
            Self::Unknown => Answer::failure(StatusCode::UNAUTHORIZED, advice),
            Self::Unreadable => Answer::failure(StatusCode::SERVICE_UNAVAILABLE, "can't read the tokens"),
        }
    }
}

impl Devices {
    fn scope_of(&self, token: &[u8]) -> Option<Arc<Scope>> {
        // Most sites have no such tokens, and their requests are spared the hash.
        if self.by_hash.is_empty() {
            return None;
        }
        self.by_hash.get(&self.salt.hash(token)).cloned()
    }
}

impl From<DeviceList> for Devices {
    fn from(list: DeviceList) -> Self {
        let mut devices = Self { salt: list.salt, ..Self::default() };
        for Entry { hash, scope, .. } in list.entries {
            devices.patterns.extend(scope.nodes.iter().map(|node| (scope.group.clone(), node.clone())));
            devices.by_hash.extend(hash.map(|hash| (hash, Arc::new(scope))));
        }
        devices
    }
}

impl Rights {
    /// Of the events that name none.
    pub(crate) fn group(&self) -> Option<&Name> {
        if let Self::Only(scope) = self { Some(&scope.group) } else { None }
    }

    /// Of the events that name none, if the token is for one node.
    pub(crate) fn node(&self) -> Option<&Name> {
        let Self::Only(scope) = self else { return None };
        scope.nodes.first().filter(|node| scope.nodes.len() == 1 && !node.contains('*'))
    }

    /// Whether the Inventories may put its readings in any group.
    pub(crate) fn is_for_no_group(&self) -> bool {
        match self {
            Self::Full => true,
            Self::Only(scope) => scope.group == DEFAULT_GROUP,
            Self::Topic(senders) => senders.iter().all(|sender| sender.group == DEFAULT_GROUP),
        }
    }

    /// `node` may be a device that gets commands.
    pub(crate) fn check(&self, group: &str, node: &str) -> Result<(), String> {
        let matches = |pattern: &Name| {
            pattern == node
                || pattern.contains('*') && WildMatchPattern::<'*', '\0'>::new(pattern).matches(node)
        };
        match self {
            Self::Only(scope) if scope.group != group || !scope.nodes.iter().any(matches) => {
                Err(format!("the token is not for `{node}` of the group `{group}`"))
            }
            Self::Topic(senders)
                if senders.iter().any(|sender| sender.group != group || sender.node != node) =>
            {
                Err(format!(
                    "the topic belongs to a device token, so its payload can't speak for `{node}` of the group `{group}`"
                ))
            }
            _ => Ok(()),
        }
    }
}

#[test]
fn a_token_for_a_whole_group_restricts_only_the_topics_that_it_may_write() {
    let (folder, mut list) = (tempfile::TempDir::new().unwrap(), DeviceList::default());
    list.create(&[Scope::new("north", &["*"]).unwrap()]);
    std::fs::write(folder.path().join(DEVICES_FILE), list.to_bytes()).unwrap();
    let access = Access::in_folder(folder.path()).unwrap();
    let may_speak_for_another = |names_group| {
        let sender = Sender { group: "north".into(), node: "bridge".into(), names_group };
        access.of_topic([sender].into_iter()).check("north", "other").is_ok()
    };
    assert_eq!([true, false].map(may_speak_for_another), [false, true]);
}
