//! A DHT20 and its multiplexer as the I2C bus sees them, for `--simulate` and for tests. Waiting takes no time.

use std::cell::RefCell;

use embedded_hal::delay::DelayNs;
use embedded_hal::i2c::{ErrorKind, ErrorType, I2c, NoAcknowledgeSource, Operation};

use super::{Channel, Sample, crc};

const NO_ANSWER: ErrorKind = ErrorKind::NoAcknowledge(NoAcknowledgeSource::Address);
const MILLISECOND: u64 = 1_000_000;

/// A reference to it is both the bus and the means of waiting.
pub(crate) struct Board(pub(super) RefCell<Chip>);

pub(super) struct Chip {
    pub(super) air: Sample,
    pub(super) plugged_in: bool,
    pub(super) conversion_ms: u64,
    /// The registers that must be written back before it is calibrated.
    pub(super) unset: Vec<u8>,
    pub(super) loses_its_registers: bool,
    /// The bit that the wires flip in each frame.
    pub(super) flipped_bit: Option<usize>,
    pub(super) selected: u8,
    pub(super) nanoseconds: u64,
    channel: Option<Channel>,
    addressed: Option<u8>,
    done_at: u64,
}

impl Board {
    /// In a mild greenhouse, just switched on.
    pub(crate) fn new(channel: Option<Channel>) -> Self {
        Self(RefCell::new(Chip {
            air: Sample { celsius: 21.0 + 2.0 * fastrand::f64(), percent: 60.0 },
            plugged_in: true,
            conversion_ms: 80,
            unset: vec![0x1B, 0x1C, 0x1E],
            loses_its_registers: false,
            flipped_bit: None,
            selected: 0,
            nanoseconds: 0,
            channel,
            addressed: None,
            done_at: 0,
        }))
    }

    /// Lets the air wander a little.
    pub(crate) fn drift(&self) {
        let air = &mut self.0.borrow_mut().air;
        air.celsius = (air.celsius + 0.2 * (fastrand::f64() - 0.5)).clamp(18.0, 26.0);
        air.percent = 60.0 - 2.5 * (air.celsius - 22.0) + fastrand::f64();
    }
}

impl Chip {
    fn answers(&self) -> bool {
        let connected = self.channel.is_none_or(|channel| self.selected & (1 << channel.number) != 0);
        connected && self.plugged_in && self.nanoseconds >= 100 * MILLISECOND
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), ErrorKind> {
        match *bytes {
            [0xAC, 0x33, 0x00] => self.done_at = self.nanoseconds + self.conversion_ms * MILLISECOND,
            [register @ (0x1B | 0x1C | 0x1E), 0, 0] => self.addressed = Some(register),
            [command @ (0xBB | 0xBC | 0xBE), high, low] => {
                let register = command & 0x1F;
                if [high, low] == Self::content(register) && !self.loses_its_registers {
                    self.unset.retain(|unset| *unset != register);
                }
            }
            _ => return Err(ErrorKind::NoAcknowledge(NoAcknowledgeSource::Data)),
        }
        Ok(())
    }

    fn content(register: u8) -> [u8; 2] {
        [register ^ 0x5A, !register]
    }

    fn read(&mut self, buffer: &mut [u8]) {
        let busy = self.nanoseconds < self.done_at;
        let mut frame = [0; 7];
        frame[0] = if busy { 0x80 } else { 0 } | if self.unset.is_empty() { 0x1C } else { 0x10 };
        if let Some(register) = self.addressed.take() {
            frame[1..3].copy_from_slice(&Self::content(register));
        } else if !busy {
            let counts = |share: f64| (share * f64::from(1 << 20)).round() as u64;
            let both = counts(self.air.percent / 100.0) << 20 | counts((self.air.celsius + 50.0) / 200.0);
            frame[1..6].copy_from_slice(&both.to_be_bytes()[3..]);
        }
        frame[6] = crc(&frame[..6]);
        if let Some(bit) = self.flipped_bit {
            frame[bit / 8] ^= 1 << (bit % 8);
        }
        buffer.iter_mut().zip(frame).for_each(|(byte, value)| *byte = value);
    }
}

impl ErrorType for &Board {
    type Error = ErrorKind;
}

impl I2c for &Board {
    fn transaction(&mut self, address: u8, operations: &mut [Operation<'_>]) -> Result<(), ErrorKind> {
        let chip = &mut *self.0.borrow_mut();
        let is_multiplexer = chip.channel.is_some_and(|channel| address == 0x70 + channel.multiplexer);
        for operation in operations {
            match operation {
                Operation::Write([selected]) if is_multiplexer => chip.selected = *selected,
                _ if address != 0x38 || !chip.answers() => return Err(NO_ANSWER),
                Operation::Write(bytes) => chip.write(bytes)?,
                Operation::Read(buffer) => chip.read(buffer),
            }
        }
        Ok(())
    }
}

impl DelayNs for &Board {
    fn delay_ns(&mut self, nanoseconds: u32) {
        self.0.borrow_mut().nanoseconds += u64::from(nanoseconds);
    }
}
