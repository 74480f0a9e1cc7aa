//! How Inventories travel: as JSON that is deflated, in Base64. Ten thousand nodes would not fit a ConfigMap otherwise.

use std::fmt;
use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::index::Inventories;
use crate::Stage;

/// In a plan of several stages, it stands for the Inventories of the first stage that has any. It is no Base64.
const AS_ABOVE: &str = "as above";
const MAX_UNPACKED_BYTES: u64 = 256 << 20;

pub fn pack(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).expect("what is packed has text keys");
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::new(3));
    let deflated = encoder.write_all(&json).and_then(|()| encoder.finish());
    BASE64_STANDARD.encode(deflated.expect("a Vec takes any write"))
}

pub fn unpack<T: DeserializeOwned>(packed: &str) -> Result<T, String> {
    let deflated = BASE64_STANDARD.decode(packed).map_err(|error| error.to_string())?;
    let mut json = Vec::new();
    let mut decoder = DeflateDecoder::new(&deflated[..]).take(MAX_UNPACKED_BYTES);
    decoder.read_to_end(&mut json).map_err(|error| error.to_string())?;
    serde_json::from_slice(&json).map_err(|error| error.to_string())
}

/// Before a plan is written: leaves the Inventories in only the first of its `stages` that has them.
pub(crate) fn abbreviate<'a>(stages: impl Iterator<Item = &'a mut Stage>) {
    let mut all = stages.map(|stage| &mut stage.inventories).filter(|one| !one.is_empty());
    let Some(first) = all.next() else { return };
    all.filter(|one| *one == first).for_each(|one| *one = Inventories::stand_in(AS_ABOVE));
}

/// Undoes [`abbreviate`].
pub(crate) fn expand<'a>(stages: impl Iterator<Item = &'a mut Stage>) {
    let mut all = stages.map(|stage| &mut stage.inventories).filter(|one| !one.is_empty());
    let Some(first) = all.next() else { return };
    all.filter(|one| one.packed() == AS_ABOVE).for_each(|one| *one = first.clone());
}

impl Serialize for Inventories {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(self.packed())
    }
}

impl<'de> Deserialize<'de> for Inventories {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let packed = String::deserialize(from)?;
        if packed == AS_ABOVE {
            return Ok(Self::stand_in(AS_ABOVE));
        }
        let listings =
            unpack(&packed).map_err(|why| de::Error::custom(format!("damaged Inventories: {why}")))?;
        Ok(Self::new(packed, listings))
    }
}

impl PartialEq for Inventories {
    fn eq(&self, other: &Self) -> bool {
        self.digest() == other.digest()
    }
}

impl fmt::Debug for Inventories {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Inventories({})", self.digest())
    }
}
