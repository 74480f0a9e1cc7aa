//! A line of the modem: `(RRLL)`, which is the signal's strength and quality, and then the packet in hexadecimal.
//!
//! | Bytes, with 8-bit addresses | With 16-bit addresses | Field |
//! |---|---|---|
//! | 0, 1 | 0 and 1, 5 and 6 | Destination, source |
//! | 2 | 2 | Hops in the high half, security in the low |
//! | 3 | 3 | Nonce |
//! | 4 | 4, with the bit 0x80 | Function |
//! | 5 | 7 and 8 | The register's owner |
//! | 6, 7 on | 9, 10 on | The register, its value |

use super::Skip;

const STATUS: u8 = 0x00;
const EXTENDED_STATUS: u8 = 0x80;
/// The bits of XOR encryption and of AES.
const ENCRYPTED: u8 = 0x02 | 0x04;

/// A node's report of one register. It leaves out the source and the hops, which a repeater changes.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Status {
    pub(super) owner: u16,
    pub(super) nonce: u8,
    pub(super) register: u8,
    pub(super) value: Vec<u8>,
}

/// None for the modem's greeting, and for a query or a command that it overheard.
pub(super) fn parse(line: &[u8]) -> Result<Option<Status>, Skip> {
    let packet = match line.trim_ascii() {
        // A reset can put noise on the line first.
        greeting if greeting.ends_with(b"Modem ready!") => return Ok(None),
        [b'(', _, _, _, _, b')', digits @ ..] => hex::decode(digits).map_err(|_| Skip::Malformed)?,
        _ => return Err(Skip::Malformed),
    };
    let (owner, nonce, register, value) = match packet[..] {
        [_, _, security, _, _, _, _, ..] if security & ENCRYPTED != 0 => return Err(Skip::Encrypted),
        [_, _, _, nonce, STATUS, owner, register, ref value @ ..] => (owner.into(), nonce, register, value),
        [_, _, _, nonce, EXTENDED_STATUS, _, _, high, low, register, ref value @ ..] => {
            (u16::from_be_bytes([high, low]), nonce, register, value)
        }
        [_, _, _, _, 1..=3 | 0x81..=0x83, _, _, ..] => return Ok(None),
        _ => return Err(Skip::Malformed),
    };
    Ok(Some(Status { owner, nonce, register, value: value.into() }))
}
