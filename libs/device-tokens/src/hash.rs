//! Tokens are hashed as Mosquitto's `sha512` passwords are, so that one list serves both it and the gateway.
//! A device token is random and has 130 bits, so a slow hash would add nothing.

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha512};

pub type Hash = [u8; 64];

/// A whole list shares one, since a bearer token comes without a user by which to find its own.
#[derive(Clone, Copy)]
pub struct Salt(pub(crate) [u8; 12]);

/// A random one.
impl Default for Salt {
    fn default() -> Self {
        Self(rand::random())
    }
}

impl Salt {
    pub fn hash(&self, token: &[u8]) -> Hash {
        Sha512::new().chain_update(token.trim_ascii()).chain_update(self.0).finalize().into()
    }

    /// What follows the user's name in Mosquitto's password file.
    pub fn for_mosquitto(&self, hash: &Hash) -> String {
        format!("$6${}${}", BASE64_STANDARD.encode(self.0), BASE64_STANDARD.encode(hash))
    }
}
