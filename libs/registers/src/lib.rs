//! From the bytes of a device's registers to readings. It does no I/O, so that it can be fuzzed.

mod number;
pub mod swap;

pub use number::{Encoding, WordOrder, scaled};
