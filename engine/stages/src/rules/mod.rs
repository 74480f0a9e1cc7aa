//! The stages that give alerts.

mod alerts;
mod extremes;
mod matcher;
mod seasonal;
mod sensor_check;
mod sequence;
mod silence;
mod threshold;

use swale_crds::Stage;
use swale_crds::anomaly_detector::Method;
use swale_crds::pattern::Form;

use self::extremes::Extremes;
use self::seasonal::SeasonalEsd;
use self::sensor_check::SensorCheck;
use self::sequence::Sequence;
use self::silence::Silence;
pub(crate) use self::threshold::Threshold;
use crate::kinds::Start;
use crate::task::{Drive, Driver};

impl Start for swale_crds::sensor_check::Parameters {
    fn start(&self, stage: &Stage, partitions: usize) -> Box<dyn Drive> {
        Driver::boxed(SensorCheck::new(self), stage, partitions)
    }
}

impl Start for swale_crds::threshold::Parameters {
    fn start(&self, stage: &Stage, partitions: usize) -> Box<dyn Drive> {
        Driver::boxed(Threshold::new(self, stage), stage, partitions)
    }
}

impl Start for swale_crds::pattern::Parameters {
    fn start(&self, stage: &Stage, partitions: usize) -> Box<dyn Drive> {
        match &self.form {
            Form::Silence(length) => Driver::boxed(Silence::new(&self.rule, *length), stage, partitions),
            Form::Sequence { steps, within, grace } => {
                Driver::boxed(Sequence::new(&self.rule, steps, *within, *grace), stage, partitions)
            }
        }
    }
}

impl Start for swale_crds::anomaly_detector::Parameters {
    fn start(&self, stage: &Stage, partitions: usize) -> Box<dyn Drive> {
        match self.method {
            Method::Seasonal(method) => {
                Driver::boxed(SeasonalEsd::new(&self.rule, method), stage, partitions)
            }
            Method::Extremes { sensitivity } => {
                Driver::boxed(Extremes::new(&self.rule, sensitivity), stage, partitions)
            }
        }
    }
}
