//! The stages that give alerts.

mod alerts;
mod matcher;
mod sequence;
mod silence;
mod threshold;

pub(crate) use sequence::Sequence;
pub(crate) use silence::Silence;
pub(crate) use threshold::Threshold;
