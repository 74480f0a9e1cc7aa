//! The tokens, and whom each may speak for.

use std::collections::HashSet;

use rand::distr::{Alphanumeric, SampleString};
use swale_events::{Name, limits};

use crate::{Hash, Salt};

/// Whom a token may speak for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scope {
    pub group: Name,
    /// In each, `*` stands for any text.
    pub nodes: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Names the token, and is its user on MQTT.
    pub user: Name,
    /// None once the token is revoked. The entry stays, as a broker may still hold messages that were sent with it.
    pub hash: Option<Hash>,
    pub scope: Scope,
}

/// A token that was just made, and can't be shown again. It holds a secret, so it is not `Debug`.
pub struct NewToken {
    pub user: Name,
    pub token: String,
    pub scope: Scope,
}

#[derive(Clone, Default)]
pub struct DeviceList {
    pub salt: Salt,
    pub entries: Vec<Entry>,
    /// Whether it was read from format 1, which holds the tokens themselves. Writing it back hashes them.
    pub is_stored_unhashed: bool,
}

impl Scope {
    pub fn new(group: &str, nodes: &[impl AsRef<str>]) -> Result<Self, String> {
        let nodes: Vec<Name> = nodes.iter().map(|node| node.as_ref().into()).collect();
        let is_name = |name: &str| {
            (1..=limits::NAME_BYTES).contains(&name.len())
                && name.trim() == name
                && !name.contains(char::is_control)
        };
        if nodes.is_empty() || !is_name(group) || !nodes.iter().all(|node| is_name(node)) {
            let most = limits::NAME_BYTES;
            return Err(format!(
                "a group and a node have 1 to {most} bytes, no control character and no space at an end"
            ));
        }
        if group.contains('*') {
            return Err("a token is for one group, so its name takes no *".into());
        }
        Ok(Self { group: group.into(), nodes })
    }
}

impl DeviceList {
    /// Adds a token for each of `scopes`.
    pub fn create(&mut self, scopes: &[Scope]) -> Vec<NewToken> {
        let renewed = HashSet::<_>::from_iter(scopes);
        self.entries.retain(|entry| entry.hash.is_some() || !renewed.contains(&entry.scope));
        let mut users = HashSet::<_>::from_iter(self.entries.iter().map(|entry| entry.user.clone()));
        let mut created = Vec::new();
        for scope in scopes {
            let random = || Name::from(format!("d{:08x}", rand::random::<u32>()));
            let user =
                std::iter::repeat_with(random).find(|user| users.insert(user.clone())).unwrap_or_default();
            let token = Alphanumeric.sample_string(&mut rand::rng(), 22);
            let hash = Some(self.salt.hash(token.as_bytes()));
            self.entries.push(Entry { user: user.clone(), hash, scope: scope.clone() });
            created.push(NewToken { user, token, scope: scope.clone() });
        }
        created
    }

    /// Revokes all of `users`, or none.
    pub fn revoke(&mut self, users: &[String]) -> Result<(), String> {
        let known = HashSet::<_>::from_iter(self.entries.iter().map(|entry| entry.user.as_str()));
        if let Some(nth) = users.iter().position(|user| !known.contains(user.as_str())) {
            // It might be the token itself.
            return Err(format!("argument {} is no token's user; `swale token list` shows them", nth + 1));
        }
        let users = HashSet::<_>::from_iter(users.iter().map(String::as_str));
        self.entries
            .iter_mut()
            .filter(|entry| users.contains(entry.user.as_str()))
            .for_each(|entry| entry.hash = None);
        Ok(())
    }
}
