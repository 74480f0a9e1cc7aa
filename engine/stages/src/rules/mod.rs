//! The stages that give alerts.

mod alerts;
mod extremes;
mod matcher;
mod seasonal;
mod sensor_check;
mod sequence;
mod silence;
mod threshold;

pub(crate) use extremes::Extremes;
pub(crate) use seasonal::SeasonalEsd;
pub(crate) use sensor_check::SensorCheck;
pub(crate) use sequence::Sequence;
pub(crate) use silence::Silence;
pub(crate) use threshold::Threshold;
