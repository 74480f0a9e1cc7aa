use serde::Deserialize;

/// How a register holds a number. Within a 16-bit word the high byte is first, in Modbus and in SWAP.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    F32,
}

/// Which word of a 32-bit number is first: the high one, or the low one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WordOrder {
    #[default]
    Big,
    Little,
}

impl Encoding {
    pub fn bytes(self) -> usize {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
        }
    }

    /// The number at the start of `bytes`, if there are enough of them.
    pub fn decode(self, bytes: &[u8], order: WordOrder) -> Option<f64> {
        let bits = bytes.get(..self.bytes())?.iter().fold(0, |bits, byte| bits << 8 | u32::from(*byte));
        let long = if order == WordOrder::Little { bits.rotate_left(16) } else { bits };
        Some(match self {
            Self::U8 | Self::U16 => bits.into(),
            Self::I8 => (bits as i8).into(),
            Self::I16 => (bits as i16).into(),
            Self::U32 => long.into(),
            Self::I32 => (long as i32).into(),
            // Through its shortest decimal, so that a device's 21.7 is not 21.700000762939453.
            Self::F32 => f32::from_bits(long).to_string().parse().ok()?,
        })
    }
}

/// Rounded to 12 significant digits, so that 217 tenths are exactly 21.7. None if that is no finite number.
pub fn scaled(raw: f64, scale: Option<f64>, offset: Option<f64>) -> Option<f64> {
    let value = match (scale, offset) {
        (None, None) => raw,
        _ => format!("{:.11e}", raw * scale.unwrap_or(1.0) + offset.unwrap_or(0.0)).parse().ok()?,
    };
    value.is_finite().then_some(value)
}

#[test]
fn each_encoding_is_read_in_either_word_order() {
    use Encoding::*;
    for (encoding, bytes, value) in [
        (U8, &[0xFF][..], 255.0),
        (I8, &[0xFF], -1.0),
        (U16, &[0xFF, 0x9C], 65_436.0),
        (I16, &[0xFF, 0x9C], -100.0),
        (U32, &[0x80, 0x01, 0x00, 0x02], 2_147_549_186.0),
        (I32, &[0xFF, 0xFE, 0x79, 0x60], -100_000.0),
        (F32, &[0x41, 0xAD, 0x99, 0x9A], 21.7),
    ] {
        let swapped: Vec<u8> = bytes.chunks(2).rev().flatten().copied().collect();
        assert_eq!(encoding.decode(bytes, WordOrder::Big), Some(value));
        assert_eq!(encoding.decode(&swapped, WordOrder::Little), Some(value));
        assert_eq!(encoding.decode(&bytes[1..], WordOrder::Big), None);
    }
}

#[test]
fn scaling_adds_no_digits_and_gives_no_infinity() {
    assert_eq!(scaled(217.0, Some(0.1), None), Some(21.7));
    assert_eq!(scaled(501.0, Some(0.1), Some(-50.0)), Some(0.1));
    assert_eq!(scaled(1_234_567_890_123_456.0, None, None), Some(1_234_567_890_123_456.0));
    assert_eq!([scaled(f64::NAN, None, None), scaled(1e300, Some(1e300), None)], [None, None]);
}
