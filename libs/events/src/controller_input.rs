use schemars::JsonSchema;
use serde::Deserialize;

use crate::Measurement;

/// What a Controller's result has in `extraData`, beside the output that is its value.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum ControllerInput {
    Measured,
    SetPoint,
}

impl ControllerInput {
    pub const ALL: [Self; 2] = [Self::Measured, Self::SetPoint];

    pub fn of(self, result: &Measurement) -> Option<f64> {
        result.extra_data.as_ref()?.get(<&str>::from(self))?.as_f64()
    }

    /// What its series are kept under, beside those of the Controller's `results`.
    pub fn subject(self, results: &str) -> crate::Name {
        compact_str::format_compact!("{results}#{}", <&str>::from(self))
    }
}
