//! Learns an error model: runs the real stage on a log and on damaged copies of it, and fits a tree to the differences.

mod loss;
mod tree;

use std::collections::BTreeMap;
use std::io;

use serde::Deserialize;
use swale_crds::error_model::{Feature, Spec as Model};
use swale_crds::statistic::Statistic;
use swale_crds::window::Shape;
use swale_crds::windowed::Emit;
use swale_crds::{Parameters, Stage};
use swale_events::{Name, Telemetry, Timestamp, Window};
use swale_stages::{Interest, Record};

pub use self::loss::{Loss, Rate};
use self::tree::Sample;
use crate::{Invalid, Replay};

const MIN_WINDOWS: usize = 300;
/// Copies are made until about this many damaged windows are in hand.
const WANTED_SAMPLES: usize = 60_000;
/// The log is cut into blocks, which take turns: two to fit, two to calibrate, one held out. Neighbouring windows
/// share readings, so taking turns by window would show the tree its own test.
const WINDOWS_A_BLOCK: usize = 50;
const REPORTED: [f64; 3] = [0.95, 0.9, 0.8];
const SCALE: usize = Feature::Scale as usize;

#[derive(Debug, thiserror::Error)]
pub enum LearnError {
    #[error(transparent)]
    File(#[from] Invalid),
    #[error("{0}")]
    Unfit(String),
    #[error(transparent)]
    Replay(#[from] io::Error),
}

pub struct Learned {
    pub model: Model,
    pub gap_free_windows: usize,
    pub loss_in_log: f64,
    pub trials: Vec<Trial>,
}

/// How the model did on the part that was held out.
pub struct Trial {
    pub confidence: f64,
    pub coverage: f64,
    /// The mean distance from a value to a bound, and that of one bound for all results.
    pub width: f64,
    pub constant_width: f64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    node_group_id: Option<Name>,
    node_id: Option<Name>,
    value: f64,
    timestamp: Timestamp,
    window: Window,
    evidence: [f64; 3],
}

type Place = (Option<Name>, Option<Name>, Timestamp);

/// The stages up to the windowed one that is learned for, which is the last.
struct Harness {
    stages: Vec<Stage>,
    is_per_reading: bool,
    has_gaps: bool,
    /// Whether its error grows with the spread of its values. That of a sum or a count doesn't.
    errs_by_its_spread: bool,
}

/// `progress` hears how many runs are done, and of how many.
pub fn learn(
    stages: Vec<Stage>,
    log: &[Telemetry],
    loss: &Loss,
    mut progress: impl FnMut(usize, usize),
) -> Result<Learned, LearnError> {
    let harness = Harness::new(stages)?;
    let mut truth: BTreeMap<_, _> =
        harness.run(log.iter())?.into_iter().map(|outcome| (harness.place(&outcome), outcome)).collect();
    let counts: Vec<_> = truth.values().map(|outcome| outcome.evidence[0]).collect();
    let expected_readings = full_count(&counts);
    let microservice_id =
        harness.stages.last().map(|stage| stage.microservice_id.to_string()).unwrap_or_default();
    let least_scale = least_scale(truth.values()).filter(|_| harness.errs_by_its_spread);
    let blank = Model { microservice_id, expected_readings, least_scale, tree: Vec::new() };
    let missing = |outcome: &Outcome| blank.features(outcome.evidence)[Feature::MissingShare as usize];
    let loss_in_log = truth.values().map(missing).sum::<f64>() / truth.len().max(1) as f64;
    // A window that ends at a gap has no size to fall short of.
    truth.retain(|_, outcome| harness.has_gaps || missing(outcome) == 0.0);
    let mut times: Vec<_> = truth.values().map(|outcome| outcome.timestamp).collect();
    times.sort();
    if times.len() < MIN_WINDOWS {
        return Err(too_short(format!(
            "it has {} results of gap-free windows, and learning needs {MIN_WINDOWS}",
            times.len()
        )));
    }

    let copies = (WANTED_SAMPLES / times.len()).clamp(1, 10).next_multiple_of(6);
    let mut parts: [Vec<Sample>; 3] = Default::default();
    for copy in 0..copies {
        progress(1 + copy, 1 + copies);
        let mut is_kept = loss.sieve(copy, loss_in_log, log);
        for damaged in harness.run(log.iter().filter(|event| is_kept(event)))? {
            let place = harness.place(&damaged);
            let found = truth.range(..=&place).next_back().filter(|(own, whole)| {
                **own == place
                    || harness.has_gaps
                        && (&own.0, &own.1) == (&place.0, &place.1)
                        && place.2 < whole.window.end
            });
            let Some((_, whole)) = found else { continue };
            let block = times.partition_point(|time| *time < whole.timestamp) / WINDOWS_A_BLOCK;
            let features = blank.features(damaged.evidence);
            parts[[0, 1, 0, 1, 2][block % 5]]
                .push(Sample { features, error: (damaged.value - whole.value).abs() / features[SCALE] });
        }
    }
    if parts.iter().any(|part| part.len() < tree::MIN_SAMPLES) {
        return Err(too_short("too few results are left at this loss".into()));
    }
    let [fitting, mut calibrating, held_out] = parts;
    let unscaled = |sample: &Sample| Sample { error: sample.error * sample.features[SCALE], ..*sample };
    let constant =
        Model { tree: vec![tree::leaf(&Vec::from_iter(calibrating.iter().map(unscaled)))], ..blank.clone() };
    let features = match least_scale {
        Some(_) => [Feature::MissingShare, Feature::DeviationToScale, Feature::Scale],
        None => [Feature::MissingShare, Feature::Variance, Feature::RecentDeviation],
    };
    let model = Model { tree: tree::fit(fitting.clone(), calibrating.clone(), features), ..blank };
    let trial = |confidence| {
        let mean = |of: &dyn Fn(&Sample) -> f64| held_out.iter().map(of).sum::<f64>() / held_out.len() as f64;
        let width = |sample: &Sample| model.error(sample.features, confidence);
        let coverage = mean(&|sample| f64::from(unscaled(sample).error <= width(sample)));
        Trial {
            confidence,
            coverage,
            width: mean(&width),
            constant_width: constant.error([1.0; 5], confidence),
        }
    };
    let trials = REPORTED.map(trial).into();
    // Once it has given its verdict, the held-out part helps to calibrate.
    calibrating.extend(held_out);
    let model = Model { tree: tree::fit(fitting, calibrating, features), ..model };
    Ok(Learned { trials, model, gap_free_windows: times.len(), loss_in_log })
}

fn too_short(cause: String) -> LearnError {
    LearnError::Unfit(format!(
        "the log is too short: {cause}; record for longer, and check that its columns are the resource's quantity"
    ))
}

/// A twentieth of the usual deviation, to three digits. None for a series that is mostly flat.
fn least_scale<'a>(truth: impl Iterator<Item = &'a Outcome>) -> Option<f64> {
    let mut recent = Vec::from_iter(truth.map(|outcome| outcome.evidence[2]));
    recent.sort_by(f64::total_cmp);
    let (usual, high) = (*recent.get(recent.len() / 2)?, recent[recent.len() * 9 / 10]);
    format!("{:.2e}", usual / 20.0).parse().ok().filter(|_| usual > high / 100.0)
}

/// The most values that a tenth of the windows have. Jitter gives a few of them one more.
fn full_count(counts: &[f64]) -> i32 {
    let mut counts = counts.to_vec();
    counts.sort_by(f64::total_cmp);
    counts.get(counts.len() * 9 / 10).map_or(1, |count| *count as i32)
}

impl Harness {
    fn new(mut stages: Vec<Stage>) -> Result<Self, LearnError> {
        let Some(Parameters::WindowedAverage(target) | Parameters::WindowedStatistic(target)) =
            stages.last_mut().map(|stage| &mut stage.parameters)
        else {
            return Err(LearnError::Unfit("--for must name a WindowedAverage or a WindowedStatistic".into()));
        };
        target.is_learning = true;
        let is_per_reading =
            target.emit == Emit::OnReading || matches!(target.window.shape, Shape::Sliding { .. });
        let has_gaps = !is_per_reading && matches!(target.window.shape, Shape::Gap { .. });
        let errs_by_its_spread = matches!(
            target.statistic(),
            Statistic::Mean
                | Statistic::Median
                | Statistic::Min
                | Statistic::Max
                | Statistic::StandardDeviation
        );
        Ok(Self { stages, is_per_reading, has_gaps, errs_by_its_spread })
    }

    /// What a result has in common with that of the same window in another run.
    fn place(&self, outcome: &Outcome) -> Place {
        let time = if self.is_per_reading { outcome.timestamp } else { outcome.window.start };
        (outcome.node_group_id.clone(), outcome.node_id.clone(), time)
    }

    fn run<'a>(&self, events: impl Iterator<Item = &'a Telemetry>) -> io::Result<Vec<Outcome>> {
        let results = self.stages.last().map(|stage| &stage.routes[0][0]);
        let interest = |topic: &_| if Some(topic) == results { Interest::Summaries } else { Interest::None };
        let (mut replay, mut outcomes) = (Replay::of_first_results(&self.stages, interest), Vec::new());
        let mut emit = |record: Record<'_>| {
            let outcome = serde_json::from_slice::<Outcome>(record.event.json());
            outcomes.extend(outcome.ok());
            Ok(())
        };
        replay.feed(events.cloned().map(Ok), &mut emit)?;
        replay.finish(&mut emit)?;
        Ok(outcomes)
    }
}
