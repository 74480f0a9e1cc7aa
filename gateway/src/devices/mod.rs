//! What a sender may do: anything with one of the folder's tokens, and with a device token only as its own nodes.

pub mod list;
pub mod mosquitto;

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::Path;
use std::sync::Arc;

use swale_events::Name;
use swale_service::{OnError, Reloaded, Tokens, digest};
use wildmatch::WildMatchPattern;

use self::list::{DeviceList, FILE, Scope};
use crate::subscription::Sender;

/// The default lets in everyone.
#[derive(Clone, Default)]
pub struct Access {
    full: Tokens,
    devices: Option<Arc<Reloaded<Devices>>>,
}

#[derive(Default)]
struct Devices {
    by_digest: HashMap<[u8; 32], Arc<Scope>>,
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
        let (full, path) = (Tokens::in_folder_or_none(folder)?, folder.to_owned());
        let admit_none = OnError {
            value: Some(Arc::default()),
            warning: "device tokens that can't be read let nobody in",
        };
        let load = move || DeviceList::read(&path).map(Devices::from);
        let devices = Reloaded::new(vec![folder.join(FILE)], load, admit_none)?;
        if full.is_empty() && devices.get().patterns.is_empty() {
            DeviceList::read(folder)?;
            return Err(io::Error::other(
                "it holds no token; put one in a file there, or use `swale token create`",
            ));
        }
        Ok(Self { full, devices: Some(Arc::new(devices)) })
    }

    /// Whether it asks for no token at all.
    pub(crate) fn admits_everyone(&self) -> bool {
        self.full.admit_everyone()
    }

    pub(crate) fn admit(&self, token: Option<&[u8]>) -> Option<Rights> {
        let Some(devices) = &self.devices else { return Some(Rights::Full) };
        let digest = digest(token?);
        let scope = devices.get().by_digest.get(&digest).cloned();
        scope.map(Rights::Only).or_else(|| self.full.has(&digest).then_some(Rights::Full))
    }

    /// The broker doesn't say who sent a message, so its topic has to. `senders` are the groups and nodes that the topic
    /// names. Where none has a device token, the payload may say whose it is.
    pub(crate) fn of_topic(&self, senders: impl Iterator<Item = Sender>) -> Rights {
        let devices = self.devices.as_ref().map(|devices| devices.get());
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

impl From<DeviceList> for Devices {
    fn from(list: DeviceList) -> Self {
        let mut devices = Self::default();
        for list::Entry { token, scope, .. } in list.entries {
            devices.patterns.extend(scope.nodes.iter().map(|node| (scope.group.clone(), node.clone())));
            devices.by_digest.extend(token.map(|token| (digest(token.as_bytes()), Arc::new(scope))));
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
    std::fs::write(folder.path().join(FILE), list.to_string()).unwrap();
    let access = Access::in_folder(folder.path()).unwrap();
    let may_speak_for_another = |names_group| {
        let sender = Sender { group: "north".into(), node: "bridge".into(), names_group };
        access.of_topic([sender].into_iter()).check("north", "other").is_ok()
    };
    assert_eq!([true, false].map(may_speak_for_another), [false, true]);
}
