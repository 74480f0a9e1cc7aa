//! panStamp's Simple Wireless Abstract Protocol, as a serial modem prints it.

mod packet;
mod products;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};

use swale_events::Reading;

use self::packet::Status;
pub use self::products::{Field, Product};

const PRODUCT_CODE: u8 = 0;
/// Registers up to this one are a node's settings, whatever its product.
const LAST_STANDARD_REGISTER: u8 = 10;
/// A repeater's copy comes well within this time, and a node's nonce takes 256 packets to come round.
const DUPLICATE_MILLIS: i64 = 5_000;
const MAX_RECENT: usize = 1_024;

/// Why a line gives no readings.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Skip {
    #[error("a line is not a SWAP packet; is this a panStamp modem, and is `baud` right?")]
    Malformed,
    #[error("a packet is encrypted, and the agent can't decrypt; turn encryption off in the node's sketch")]
    Encrypted,
    #[error("a repeater sent a packet again")]
    Duplicate,
    #[error("node {0} has not said what product it is; reset it, or name it in `products`")]
    NoProductCode(u16),
    #[error("node {node} is product {} of manufacturer {}; describe its register {register} in `registers`", *code as u32, code >> 32)]
    UnknownProduct { node: u16, code: u64, register: u8 },
    #[error(
        "register {register} of node {node} has {bytes} bytes, which don't hold the numbers expected of it"
    )]
    WrongValue { node: u16, register: u8, bytes: usize },
}

impl Skip {
    /// For the label of a metric.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Malformed | Self::WrongValue { .. } => "Malformed",
            Self::Encrypted => "Encrypted",
            Self::Duplicate => "Duplicate",
            Self::NoProductCode(_) | Self::UnknownProduct { .. } => "UnknownProduct",
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Heard {
    Readings {
        node: u16,
        readings: Vec<Reading>,
    },
    /// [`Network::codes`] has changed.
    NewProductCode,
    Nothing,
}

/// The nodes that one modem hears.
#[derive(Default)]
pub struct Network {
    /// What each node has said that it is. A node says so only when it starts.
    pub codes: BTreeMap<u16, u64>,
    /// What the user says of nodes that have no code.
    products: BTreeMap<u16, Product>,
    fields: Vec<Field>,
    recent: VecDeque<(i64, Status)>,
}

impl Network {
    pub fn new(fields: Vec<Field>, products: BTreeMap<u16, Product>) -> Self {
        Self { fields, products, ..Self::default() }
    }

    /// `now` is in milliseconds, on a clock that never steps back.
    pub fn hear(&mut self, line: &[u8], now: i64) -> Result<Heard, Skip> {
        let Some(status) = packet::parse(line)? else { return Ok(Heard::Nothing) };
        self.recent.retain(|(time, _)| now - time < DUPLICATE_MILLIS);
        if self.recent.iter().any(|(_, other)| *other == status) {
            return Err(Skip::Duplicate);
        }
        if self.recent.len() == MAX_RECENT {
            self.recent.pop_front();
        }
        self.recent.push_back((now, status.clone()));
        self.decode(&status)
    }

    fn decode(&mut self, &Status { owner: node, register, ref value, .. }: &Status) -> Result<Heard, Skip> {
        let wrong = || Skip::WrongValue { node, register, bytes: value.len() };
        if register == PRODUCT_CODE {
            let code = u64::from_be_bytes(value[..].try_into().map_err(|_| wrong())?);
            let is_new = self.codes.insert(node, code) != Some(code);
            return Ok(if is_new { Heard::NewProductCode } else { Heard::Nothing });
        }
        let product = self.product(node, register);
        let own = product.as_ref().map_or(Vec::new(), |product| product.fields(register));
        // The modem's lines have no checksum, so the length is all that shows a lost byte.
        if !own.is_empty() && value.len() != 2 * own.len() {
            return Err(wrong());
        }
        let is_listed =
            |field: &&Field| field.register == register && field.is_for(node, product.as_ref().ok());
        let mut fields: Vec<_> = self.fields.iter().filter(is_listed).cloned().collect();
        if fields.is_empty() && register > LAST_STANDARD_REGISTER {
            fields = product.map(|_| own)?;
        }
        let readings: Option<Vec<_>> = fields.iter().map(|field| field.read(value)).collect();
        let readings = readings.ok_or_else(wrong)?;
        Ok(if readings.is_empty() { Heard::Nothing } else { Heard::Readings { node, readings } })
    }

    fn product(&self, node: u16, register: u8) -> Result<Product, Skip> {
        let (code, named) = (self.codes.get(&node).copied(), self.products.get(&node).copied());
        code.and_then(Product::of_code).or(named).ok_or(match code {
            Some(code) => Skip::UnknownProduct { node, code, register },
            None => Skip::NoProductCode(node),
        })
    }
}
