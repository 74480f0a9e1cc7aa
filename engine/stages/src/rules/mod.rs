//! The stages that give alerts.

mod alerts;
mod anomalies;
mod esd;
mod matcher;
mod season;
mod sequence;
mod silence;
mod threshold;

pub(crate) use anomalies::AnomalyDetector;
pub(crate) use sequence::Sequence;
pub(crate) use silence::Silence;
pub(crate) use threshold::Threshold;
