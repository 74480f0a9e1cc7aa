//! Units of measure: converting between them, and finding them in labels such as `Temp (°C)`.

mod convert;
mod label;
mod table;

pub use convert::{Conversion, Converter, is_known};
pub use label::{
    Certainty, Split, factor_in, is_only_a_unit, looks_like_a_unit, split_label, splits, unconverted_unit_in,
};
pub use table::{is_misspelling, names};
