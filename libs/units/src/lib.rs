//! Units of measure: converting between them, and finding them in labels such as `Temp (°C)`.

mod convert;
mod label;

pub use convert::Converter;
pub use label::split_label;
