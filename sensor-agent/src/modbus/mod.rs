//! A unit on Modbus TCP or RTU.

mod line;
mod registers;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use parking_lot::Mutex;
use serde::Deserialize;
use swale_events::{Reading, Telemetry};

use self::line::Exception;
pub(crate) use self::line::{Endpoint, Line};
use self::registers::{Block, Register};
use crate::options;
use crate::poll::Polled;
use crate::serial::{Framing, Parity};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Settings {
    address: Option<String>,
    serial: Option<PathBuf>,
    baud: Option<u32>,
    parity: Option<Parity>,
    stop_bits: Option<u8>,
    unit: Option<u8>,
    timeout: Option<String>,
    registers: Vec<Register>,
}

pub(crate) struct Unit {
    node: Telemetry,
    number: u8,
    timeout: Duration,
    blocks: Vec<Block>,
    line: Arc<Mutex<Line>>,
}

impl Settings {
    pub(crate) fn endpoint(&self) -> anyhow::Result<Endpoint> {
        match self {
            Self {
                address: Some(address), serial: None, baud: None, parity: None, stop_bits: None, ..
            } => Ok(Endpoint::Tcp(address.clone())),
            Self { address: None, serial: Some(path), baud, parity, stop_bits, unit, .. } => {
                ensure!(*unit != Some(0), "on a serial line, `unit` 0 is the broadcast, which none answers");
                let framing =
                    Framing::new(baud.unwrap_or(9_600), parity.unwrap_or_default(), stop_bits.unwrap_or(1));
                Ok(Endpoint::Rtu(path.clone(), framing?))
            }
            _ => bail!("give `address` for Modbus TCP, or `serial` and `baud` for RTU, and not both"),
        }
    }

    /// With no values.
    pub(crate) fn readings(&self) -> Vec<Reading> {
        self.registers.iter().map(|one| Reading::new(&one.name, 0.0, one.unit.as_deref())).collect()
    }

    pub(crate) fn into_unit(self, node: Telemetry, line: Arc<Mutex<Line>>) -> anyhow::Result<Unit> {
        Ok(Unit {
            node,
            number: self.unit.unwrap_or(1),
            timeout: options::timeout(self.timeout.as_deref())?,
            blocks: Block::all(self.registers)?,
            line,
        })
    }
}

impl Polled for Unit {
    fn node(&self) -> &Telemetry {
        &self.node
    }

    fn read(&mut self, readings: &mut Vec<Reading>) -> anyhow::Result<()> {
        let (mut line, mut outcome) = (self.line.lock(), Ok(()));
        for block in &self.blocks {
            match line.read(self.number, block, self.timeout) {
                Ok(data) => {
                    for reading in block.decode(&data) {
                        outcome = outcome.and(reading.map(|reading| readings.push(reading)));
                    }
                }
                Err(error) if error.downcast_ref().is_some_and(Exception::is_of_one_request) => {
                    let (first, last) = (block.start, block.start + (block.count - 1));
                    outcome = outcome.and(Err(error).context(format!("registers {first} to {last}")));
                }
                Err(error) => return Err(error),
            }
        }
        outcome
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (Modbus unit {} on {})", self.node.node_id, self.number, self.line.lock().endpoint)
    }
}
