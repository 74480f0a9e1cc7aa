//! From a kind's parameters to its stage, by the list of kinds.

use swale_crds::{Parameters, Stage};

use crate::Task;
use crate::task::Drive;

/// Each kind's `Parameters` implement this, beside the stage that runs them.
pub(crate) trait Start {
    /// `partitions` counts the input partitions of all the stage's inputs together.
    fn start(&self, stage: &Stage, partitions: usize) -> Box<dyn Drive>;
}

macro_rules! define_start {
    ($($kind:ident: $spec:ident, $role:expr $(, $parameters:ident)?;)*) => {
        fn start(stage: &Stage, partitions: usize) -> Box<dyn Drive> {
            match &stage.parameters {
                $($(Parameters::$kind(given) => {
                    <swale_crds::$parameters::Parameters as Start>::start(given, stage, partitions)
                })?)*
            }
        }
    };
}

swale_crds::with_kinds!(define_start);

impl Task {
    /// `partitions` counts the input partitions of all the stage's inputs together.
    pub fn new(stage: &Stage, partitions: usize) -> Self {
        Self(start(stage, partitions))
    }
}
