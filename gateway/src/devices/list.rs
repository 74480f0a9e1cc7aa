//! The list of device tokens, as it is stored: a line with the format's version, and then a line for each token.
//! That has its user, the token, its group and its node patterns, with tabs between them.
//!
//! It is that terse because a Secret holds only 1 MiB.

use std::collections::HashSet;
use std::str::FromStr;
use std::{fmt, io};

use rand::distr::{Alphanumeric, SampleString};
use swale_events::{Name, limits};

/// In the folder of tokens. It is hidden, since any other file there is one token with full rights.
pub const FILE: &str = ".devices";
const FORMAT: &str = "swale-device-tokens";
const VERSION: &str = "1";
/// In place of a token.
const REVOKED: &str = "-";

/// Whom a token may speak for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scope {
    pub group: Name,
    /// In each, `*` stands for any text.
    pub nodes: Vec<Name>,
}

/// It holds a secret, so it is not `Debug`.
#[derive(Clone)]
pub struct Entry {
    /// Names the token, and is its user on MQTT.
    pub user: Name,
    /// None once it is revoked. The entry stays, as a broker may still hold messages that were sent with it.
    pub token: Option<Name>,
    pub scope: Scope,
}

#[derive(Default)]
pub struct DeviceList {
    pub entries: Vec<Entry>,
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
    /// Adds a token for each of `scopes`, and gives those entries.
    pub fn create(&mut self, scopes: &[Scope]) -> Vec<Entry> {
        let renewed = HashSet::<_>::from_iter(scopes);
        self.entries.retain(|entry| entry.token.is_some() || !renewed.contains(&entry.scope));
        let (mut users, before) =
            (HashSet::<_>::from_iter(self.entries.iter().map(|one| one.user.clone())), self.entries.len());
        for scope in scopes {
            let random = || Name::from(format!("d{:08x}", rand::random::<u32>()));
            let user =
                std::iter::repeat_with(random).find(|user| users.insert(user.clone())).unwrap_or_default();
            let token = Alphanumeric.sample_string(&mut rand::rng(), 22);
            self.entries.push(Entry { user, token: Some(token.into()), scope: scope.clone() });
        }
        self.entries[before..].to_vec()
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
            .for_each(|entry| entry.token = None);
        Ok(())
    }

    /// An absent file is an empty list.
    pub fn read(folder: &std::path::Path) -> io::Result<Self> {
        let text = match std::fs::read_to_string(folder.join(FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            text => text.map_err(|error| error.to_string()),
        };
        text.and_then(|text| text.parse()).map_err(|cause| io::Error::other(format!("{FILE}: {cause}")))
    }
}

impl FromStr for DeviceList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut lines = text.lines().zip(1..).filter(|(line, _)| !line.is_empty());
        match lines.next().map(|(first, _)| first.split_once(' ')) {
            None | Some(Some((FORMAT, VERSION))) => {}
            Some(Some((FORMAT, _))) => return Err("a later release wrote it; run that one".into()),
            _ => return Err("it is not a list that `swale token` wrote".into()),
        }
        let is_word =
            |text: &str, least| text.len() >= least && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let entry = |(line, number): (&str, usize)| match Vec::from_iter(line.split('\t'))[..] {
            [user, token, group, ref nodes @ ..]
                if is_word(user, 1) && (token == REVOKED || is_word(token, 16)) =>
            {
                let scope = Scope::new(group, nodes).map_err(|cause| format!("line {number}: {cause}"))?;
                Ok(Entry { user: user.into(), token: (token != REVOKED).then(|| token.into()), scope })
            }
            _ => Err(format!("line {number} is not a user, a token, a group and nodes")),
        };
        Ok(Self { entries: lines.map(entry).collect::<Result<_, _>>()? })
    }
}

impl fmt::Display for DeviceList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{FORMAT} {VERSION}")?;
        self.entries.iter().try_for_each(|Entry { user, token, scope: Scope { group, nodes } }| {
            writeln!(f, "{user}\t{}\t{group}\t{}", token.as_deref().unwrap_or(REVOKED), nodes.join("\t"))
        })
    }
}

#[test]
fn a_list_of_format_1_is_read_whole() {
    let text = include_str!("../../tests/fixtures/devices-v1.tsv");
    let list: DeviceList = text.parse().unwrap();
    assert_eq!(list.entries[0].scope, Scope::new("north field", &["pi-1*", "valve"]).unwrap());
    assert_eq!([list.entries[0].token.is_some(), list.entries[1].token.is_some()], [true, false]);
    assert_eq!(list.to_string(), text);
    assert!(text.replace(" 1\n", " 2\n").parse::<DeviceList>().is_err_and(|cause| cause.contains("later")));
}

#[test]
fn ten_thousand_tokens_fit_a_secret() {
    let mut list = DeviceList::default();
    list.create(&Vec::from_iter(
        (0..10_000).map(|nth| {
            Scope::new("greenhouse-north-12", &[format!("soil-moisture-probe-{nth:05}")]).unwrap()
        }),
    ));
    assert!(list.to_string().len() < 1 << 20);
}
