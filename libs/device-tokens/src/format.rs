//! A list as it is stored. The first line has the format's name, its version and the salt. Each other line has a token's
//! user, its hash, its group and its node patterns, with tabs between them. The salt and the hashes are in Base64.
//! Format 1 has no salt, and the token itself in place of its hash.
//!
//! A list that is too long for a Secret is compressed with gzip.

use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD_NO_PAD as BASE64, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use crate::{DeviceList, Entry, Salt, Scope};

/// The most that a Kubernetes Secret holds.
pub const MAX_SECRET_BYTES: usize = 1 << 20;
const FORMAT: &str = "swale-device-tokens";
const VERSION: &str = "2";
/// In place of a hash.
const REVOKED: &str = "-";
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const NOT_A_LIST: &str = "it is not a list that `swale token` wrote";

impl DeviceList {
    /// No bytes are an empty list.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, String> {
        if !bytes.starts_with(GZIP_MAGIC) {
            return Self::from_text(str::from_utf8(bytes).map_err(|_| "it is damaged: it is not UTF-8")?);
        }
        let mut text = String::new();
        GzDecoder::new(bytes).read_to_string(&mut text).map_err(|error| format!("it is damaged: {error}"))?;
        Self::from_text(&text)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut text = format!("{FORMAT} {VERSION} {}\n", BASE64.encode(self.salt.0));
        for Entry { user, hash, scope: Scope { group, nodes } } in &self.entries {
            let hash = hash.map_or(REVOKED.into(), |hash| BASE64.encode(hash));
            text += &format!("{user}\t{hash}\t{group}\t{}\n", nodes.join("\t"));
        }
        if text.len() <= MAX_SECRET_BYTES {
            return text.into();
        }
        let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
        gzip.write_all(text.as_bytes()).and_then(|()| gzip.finish()).expect("a Vec takes every write")
    }

    fn from_text(text: &str) -> Result<Self, String> {
        let mut lines = text.lines().zip(1..).filter(|(line, _)| !line.is_empty());
        let mut list = Self::default();
        let Some((first, _)) = lines.next() else { return Ok(list) };
        match Vec::from_iter(first.split(' '))[..] {
            [FORMAT, "1"] => list.is_stored_unhashed = true,
            [FORMAT, VERSION, salt] => list.salt = Salt(decode(salt).ok_or(NOT_A_LIST)?),
            [FORMAT, version, ..] if version.parse::<u32>().is_ok_and(|version| version > 2) => {
                return Err("a later release wrote it; run that one".into());
            }
            _ => return Err(NOT_A_LIST.into()),
        }
        for (line, number) in lines {
            let entry = list.entry(line).map_err(|cause| format!("line {number}: {cause}"))?;
            list.entries.push(entry);
        }
        Ok(list)
    }

    fn entry(&self, line: &str) -> Result<Entry, String> {
        const MALFORMED: &str = "it is not a user, a token, a group and nodes";
        let is_word =
            |text: &str, least| text.len() >= least && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let [user, secret, group, ref nodes @ ..] = Vec::from_iter(line.split('\t'))[..] else {
            return Err(MALFORMED.into());
        };
        let hash = match secret {
            _ if !is_word(user, 1) => return Err(MALFORMED.into()),
            REVOKED => None,
            token if self.is_stored_unhashed && is_word(token, 16) => Some(self.salt.hash(token.as_bytes())),
            _ if self.is_stored_unhashed => return Err(MALFORMED.into()),
            hash => Some(decode(hash).ok_or(MALFORMED)?),
        };
        Ok(Entry { user: user.into(), hash, scope: Scope::new(group, nodes)? })
    }
}

fn decode<const BYTES: usize>(text: &str) -> Option<[u8; BYTES]> {
    BASE64.decode(text).ok()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT_1: &str = include_str!("../tests/fixtures/devices-v1.tsv");
    const FORMAT_2: &str = include_str!("../tests/fixtures/devices-v2.tsv");
    const TOKEN: &str = "ExampleExampleExample1";

    #[test]
    fn a_list_of_either_format_is_read_whole_and_written_without_its_tokens() {
        for (text, is_unhashed) in [(FORMAT_1, true), (FORMAT_2, false)] {
            let mut list = DeviceList::from_bytes(text.as_bytes()).unwrap();
            assert_eq!(list.is_stored_unhashed, is_unhashed);
            let north = Scope::new("north field", &["pi-1*", "valve"]).unwrap();
            let south = Scope::new("south", &["pi-2"]).unwrap();
            let hash = Some(list.salt.hash(TOKEN.as_bytes()));
            let expected = [
                Entry { user: "d0000002a".into(), hash, scope: north },
                Entry { user: "d0000002b".into(), hash: None, scope: south },
            ];
            assert_eq!(list.entries, expected);
            assert_eq!(DeviceList::from_bytes(&list.to_bytes()).unwrap().entries, expected);
            assert_eq!(list.to_bytes() == FORMAT_2.as_bytes(), !is_unhashed);

            let new = list.create(&[Scope::new("east", &["*"]).unwrap()]).remove(0).token;
            let written = String::from_utf8(list.to_bytes()).unwrap();
            assert!(!written.contains(TOKEN) && !written.contains(&new));
        }
    }

    #[test]
    fn a_list_that_is_newer_or_not_utf_8_is_refused() {
        let cause = |bytes: &[u8]| DeviceList::from_bytes(bytes).err().unwrap();
        assert!(cause(FORMAT_2.replace(" 2 ", " 3 ").as_bytes()).contains("later release"));
        assert!(cause(&[FORMAT_1.trim_end().as_bytes(), b"\xff\n"].concat()).contains("UTF-8"));
    }

    #[test]
    fn ten_thousand_tokens_with_names_of_70_bytes_fit_a_secret() {
        let node = |_| format!("soil-moisture-probe-{:032x}", rand::random::<u128>());
        let scope = |node| Scope::new("greenhouse-north-1", &[node]).unwrap();
        let mut list = DeviceList::default();
        list.create(&Vec::from_iter((0..10_000).map(node).map(scope)));
        let bytes = list.to_bytes();
        assert!(bytes.len() <= MAX_SECRET_BYTES, "{}", bytes.len());
        assert!(DeviceList::from_bytes(&bytes).unwrap().entries == list.entries);
    }
}
