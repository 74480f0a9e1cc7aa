//! Which stage runs each kind.

use swale_crds::anomaly_detector::Method;
use swale_crds::pattern::Form;
use swale_crds::{Parameters, Stage};

use crate::Task;
use crate::actuator::Actuator;
use crate::formula::Formula;
use crate::health::HealthCheck;
use crate::ingestion::Ingestion;
use crate::rules::{Extremes, SeasonalEsd, SensorCheck, Sequence, Silence, Threshold};
use crate::sink::Sink;
use crate::splitter::Splitter;
use crate::task::Driver;
use crate::windowed::{Aligned, Unaligned};

impl Task {
    /// `partitions` counts the input partitions of all the stage's inputs together.
    pub fn new(stage: &Stage, partitions: usize) -> Self {
        Self(match &stage.parameters {
            Parameters::Ingestion(given) => Driver::boxed(Ingestion::new(given), stage, partitions),
            Parameters::Splitter(given) => Driver::boxed(Splitter::new(given), stage, partitions),
            Parameters::SensorCheck(given) => Driver::boxed(SensorCheck::new(given), stage, partitions),
            Parameters::WindowedAverage(given) | Parameters::WindowedStatistic(given) => {
                match Aligned::new(given) {
                    Some(aligned) => Driver::boxed(aligned, stage, partitions),
                    None => Driver::boxed(Unaligned::new(given), stage, partitions),
                }
            }
            Parameters::Formula(given) => Driver::boxed(Formula::new(given), stage, partitions),
            Parameters::Threshold(given) => Driver::boxed(Threshold::new(given), stage, partitions),
            Parameters::Pattern(given) => match &given.form {
                Form::Silence(length) => Driver::boxed(Silence::new(&given.rule, *length), stage, partitions),
                Form::Sequence { steps, within, grace } => {
                    Driver::boxed(Sequence::new(&given.rule, steps, *within, *grace), stage, partitions)
                }
            },
            Parameters::AnomalyDetector(given) => match given.method {
                Method::Seasonal(method) => {
                    Driver::boxed(SeasonalEsd::new(&given.rule, method), stage, partitions)
                }
                Method::Extremes { sensitivity } => {
                    Driver::boxed(Extremes::new(&given.rule, sensitivity), stage, partitions)
                }
            },
            Parameters::Actuator(given) => Driver::boxed(Actuator::new(given), stage, partitions),
            Parameters::HealthCheck(given) => Driver::boxed(HealthCheck::new(given), stage, partitions),
            Parameters::Sink(given) => Box::new(Sink::new(given, stage, partitions)),
        })
    }
}
