//! What a node's registers mean: by a user's list, or by the node's product code.

use serde::Deserialize;
use swale_events::{Name, Reading};

use crate::{Encoding, WordOrder, scaled};

/// One reading within a register's value.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Field {
    pub name: Name,
    pub register: u8,
    /// Where it starts in the value.
    #[serde(default)]
    byte: usize,
    #[serde(rename = "type")]
    encoding: Encoding,
    #[serde(default)]
    word_order: WordOrder,
    scale: Option<f64>,
    offset: Option<f64>,
    pub unit: Option<Name>,
    /// The addresses that it holds for. Without it, all.
    nodes: Option<Vec<u16>>,
    /// The product that it holds for. Without it, all.
    product: Option<Product>,
}

impl Field {
    pub(super) fn is_for(&self, node: u16, product: Option<&Product>) -> bool {
        self.nodes.as_ref().is_none_or(|nodes| nodes.contains(&node))
            && (self.product.is_none() || self.product.as_ref() == product)
    }

    pub(super) fn read(&self, value: &[u8]) -> Option<Reading> {
        let raw = self.encoding.decode(value.get(self.byte..)?, self.word_order)?;
        Some(Reading::new(&self.name, scaled(raw, self.scale, self.offset)?, self.unit.as_deref()))
    }
}

/// The example applications of panStamp, which is manufacturer 1.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Product {
    TempHum,
    SoilMoisture,
}

impl Product {
    /// A code has the manufacturer in its high half.
    pub(super) fn of_code(code: u64) -> Option<Self> {
        match (code >> 32, code as u32) {
            (1, 1) => Some(Self::TempHum),
            (1, 14) => Some(Self::SoilMoisture),
            _ => None,
        }
    }

    /// Each is 16 bits, and together they fill the register.
    pub(super) fn fields(self, register: u8) -> Vec<Field> {
        let word = |name: &str, byte, scale, offset, unit: Option<&str>| Field {
            name: name.into(),
            register,
            byte,
            encoding: Encoding::U16,
            word_order: WordOrder::Big,
            scale,
            offset,
            unit: unit.map(Name::from),
            nodes: None,
            product: None,
        };
        match (self, register) {
            (_, 11) => vec![word("battery", 0, None, None, Some("mV"))],
            (Self::TempHum, 12) => vec![
                word("temperature", 0, Some(0.1), Some(-50.0), Some("celsius")),
                word("humidity", 2, Some(0.1), None, Some("percent")),
            ],
            // Counts of the converter, named so that no Ingestion takes them for a percentage.
            (Self::SoilMoisture, 12) => {
                vec![word("moisture_raw_1", 0, None, None, None), word("moisture_raw_2", 2, None, None, None)]
            }
            _ => Vec::new(),
        }
    }
}
