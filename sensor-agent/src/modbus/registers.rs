//! Which registers to read, in as few requests as the device can be relied on to answer.

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use swale_events::{Name, Reading};
use swale_registers::{Encoding, WordOrder, scaled};

/// The protocol allows 125 registers, but their answer over TCP would be longer than rmodbus reads.
const MAX_REQUEST: u32 = 120;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Table {
    #[default]
    Holding,
    Input,
    Coil,
    Discrete,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Register {
    pub(super) name: Name,
    register: u16,
    #[serde(default)]
    table: Table,
    #[serde(rename = "type")]
    encoding: Option<Encoding>,
    #[serde(default)]
    word_order: WordOrder,
    scale: Option<f64>,
    offset: Option<f64>,
    pub(super) unit: Option<Name>,
}

/// The registers of one request. It has no gaps, since many devices refuse a request that spans one.
pub(super) struct Block {
    pub(super) table: Table,
    pub(super) start: u16,
    pub(super) count: u16,
    registers: Vec<Register>,
}

impl Table {
    fn has_bits(self) -> bool {
        matches!(self, Self::Coil | Self::Discrete)
    }
}

impl Register {
    /// The number of the register after it.
    fn end(&self) -> anyhow::Result<u32> {
        let width = match (self.table.has_bits(), self.encoding.map(Encoding::bytes)) {
            (true, None) | (false, Some(2)) => 1,
            (false, Some(4)) => 2,
            (true, Some(_)) => bail!("a coil or a discrete input is one bit, so it takes no `type`"),
            // A guess at the sign would turn a frost into 6,553 degrees.
            (false, _) => bail!("give its `type`: u16, i16, u32, i32 or f32"),
        };
        let end = u32::from(self.register) + width;
        ensure!(end <= 1 << 16, "it goes past register 65535");
        Ok(end)
    }
}

impl Block {
    pub(super) fn all(mut registers: Vec<Register>) -> anyhow::Result<Vec<Self>> {
        registers.sort_by_key(|one| (one.table, one.register));
        let mut blocks = Vec::<Self>::new();
        for register in registers {
            let end = register.end().with_context(|| format!("the register `{}`", register.name))?;
            let (table, start) = (register.table, register.register);
            let is_neighbour = |last: &Self| {
                last.table == table
                    && start - last.start <= last.count
                    && end - u32::from(last.start) <= MAX_REQUEST
            };
            if !blocks.last().is_some_and(is_neighbour) {
                blocks.push(Self { table, start, count: 0, registers: Vec::new() });
            }
            if let Some(block) = blocks.last_mut() {
                block.count = block.count.max((end - u32::from(block.start)) as u16);
                block.registers.push(register);
            }
        }
        Ok(blocks)
    }

    /// Of the data in its answer.
    pub(super) fn bytes(&self) -> usize {
        let count = usize::from(self.count);
        if self.table.has_bits() { count.div_ceil(8) } else { 2 * count }
    }

    /// `data` has [`Self::bytes`] bytes.
    pub(super) fn decode(&self, data: &[u8]) -> impl Iterator<Item = anyhow::Result<Reading>> {
        self.registers.iter().map(|one| {
            let nth = usize::from(one.register - self.start);
            let raw = match one.encoding {
                Some(encoding) => encoding.decode(&data[2 * nth..], one.word_order),
                None => Some((data[nth / 8] >> (nth % 8) & 1).into()),
            };
            let value = raw.and_then(|raw| scaled(raw, one.scale, one.offset));
            let why = || format!("`{}` is no finite number; check its `type` and `wordOrder`", one.name);
            Ok(Reading::new(&one.name, value.with_context(why)?, one.unit.as_deref()))
        })
    }
}

#[test]
fn neighbours_share_a_request_up_to_its_limit() {
    use serde_json::json;

    let blocks = |registers: Vec<serde_json::Value>| -> Vec<_> {
        let blocks = Block::all(serde_json::from_value(registers.into()).unwrap()).unwrap();
        blocks.iter().map(|block| (block.table, block.start, block.count)).collect()
    };
    let of = |register, sort, table| json!({"name": "t", "register": register, "type": sort, "table": table});
    let mixed = vec![
        of(3, "i16", "holding"),
        of(1, "f32", "holding"),
        of(5, "u16", "holding"),
        of(4, "u32", "input"),
    ];
    assert_eq!(blocks(mixed), [(Table::Holding, 1, 3), (Table::Holding, 5, 1), (Table::Input, 4, 2)]);
    let many = (0..70).map(|nth| of(2 * nth, "f32", "input")).collect();
    assert_eq!(blocks(many), [(Table::Input, 0, 120), (Table::Input, 120, 20)]);
}
