//! The figures that are drawn from a series, each of which may reach a new extreme.

use serde::{Deserialize, Serialize};
use swale_events::Timestamp;

use super::ranges::Range;

/// Lengths are counted in steps. A reading is one step, or less if it follows the last by under five minutes. So a
/// sensor that reports every second is judged over the same hours as one that reports every five minutes.
const STEP_MILLIS: i64 = 300_000;
/// A wait of over two steps, and over so many times the usual wait, is a gap.
const GAP_WAITS: i64 = 5;
const SLOT_MILLIS: i64 = 1_800_000;
const SLOTS: usize = 48;
/// The daily profile is a running mean of about so many days.
const PROFILE_DAYS: f64 = 4.0;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Signal {
    Value,
    /// From the last reading.
    Jump,
    /// The value, less what is usual at its time of day.
    OffProfile,
    /// The value, less the longest running mean.
    OffMean,
    /// Running means of the value, over so many steps.
    Mean(u8),
    MeanOffProfile,
    /// The running mean of the jumps' sizes.
    Roughness,
}

/// Of those that are extreme at once, an alert tells of the first.
pub(super) const SIGNALS: [Signal; 9] = [
    Signal::Value,
    Signal::Jump,
    Signal::OffProfile,
    Signal::OffMean,
    Signal::Mean(4),
    Signal::Mean(16),
    Signal::Mean(64),
    Signal::MeanOffProfile,
    Signal::Roughness,
];
const LONGEST_MEAN: usize = 6;
pub(super) const ROUGHNESS: usize = 8;

pub(super) type Each<T> = [T; SIGNALS.len()];

impl Signal {
    /// How many steps it averages over.
    pub(super) fn length(self) -> f64 {
        match self {
            Self::Mean(steps) => steps.into(),
            Self::MeanOffProfile | Self::Roughness => 16.0,
            _ => 1.0,
        }
    }
}

/// For each half hour of the day: the mean value, the number of days behind that, and the range of the last of them.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Profile(Vec<(f64, f64, Range)>);

impl Profile {
    fn place(slot: i64) -> usize {
        slot.rem_euclid(SLOTS as i64) as usize
    }

    /// The mean, and the last day's range.
    pub(super) fn at(&self, time: Timestamp) -> Option<(f64, Range)> {
        let (mean, days, last) = self.0.get(Self::place(time.0.div_euclid(SLOT_MILLIS)))?;
        (*days > 0.0).then_some((*mean, *last))
    }

    pub(super) fn learn(&mut self, Slot { number, values }: Slot) {
        self.0.resize(SLOTS, Default::default());
        let (mean, days, last) = &mut self.0[Self::place(number)];
        (*days, *last) = (PROFILE_DAYS.min(*days + 1.0), values);
        *mean += (values.mean() - *mean) / *days;
    }
}

/// The readings of one half hour.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Slot {
    number: i64,
    values: Range,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Signals {
    pub(super) last: Option<(Timestamp, f64)>,
    /// A running mean of the time between readings.
    usual_wait: i64,
    steps_since_gap: Option<f64>,
    /// Each one's value, and the steps that have gone into it.
    values: Each<(f64, f64)>,
    slot: Slot,
}

impl Signals {
    /// The half hour that a reading at `time` would end.
    pub(super) fn end_slot(&mut self, time: Timestamp) -> Option<Slot> {
        let number = time.0.div_euclid(SLOT_MILLIS);
        let ended = (number != self.slot.number)
            .then(|| std::mem::replace(&mut self.slot, Slot { number, ..Slot::default() }));
        ended.filter(|slot| slot.values.ends.is_some())
    }

    /// If a reading at `time` ends a gap, forgets the last: any change may have come about in the gap. Gives the steps missed.
    pub(super) fn skip_gap(&mut self, time: Timestamp) -> f64 {
        let (wait, usual) = (self.last.map_or(0, |(last, _)| time - last), self.usual_wait);
        self.usual_wait =
            if usual == 0 { wait } else { usual + (wait.min(2 * GAP_WAITS * usual) - usual) / 8 };
        if usual == 0 || wait <= (GAP_WAITS * usual).max(2 * STEP_MILLIS) {
            return 0.0;
        }
        self.last = None;
        self.steps_since_gap = Some(0.0);
        wait as f64 / usual.max(STEP_MILLIS) as f64
    }

    /// Gives the reading's share of a step, and each signal that has settled.
    pub(super) fn observe(
        &mut self,
        time: Timestamp,
        value: f64,
        usual: Option<f64>,
    ) -> (f64, Each<Option<f64>>) {
        let steps =
            self.last.map_or(1.0, |(last, _)| (time - last).min(STEP_MILLIS) as f64 / STEP_MILLIS as f64);
        let (jump, off_profile) = (self.last.map(|(_, last)| value - last), usual.map(|usual| value - usual));
        let off_mean = self.last.map(|_| value - self.mean());
        let settled = std::array::from_fn(|nth| {
            let (signal, (mean, age)) = (SIGNALS[nth], &mut self.values[nth]);
            let input = match signal {
                Signal::Value | Signal::Mean(_) => value,
                Signal::Jump => jump?,
                Signal::Roughness => jump?.abs(),
                Signal::OffProfile | Signal::MeanOffProfile => off_profile?,
                Signal::OffMean => off_mean?,
            };
            *age += steps;
            let is_plain = signal.length() == 1.0 || *age == steps;
            *mean = if is_plain { input } else { *mean + (input - *mean) * steps / age.min(signal.length()) };
            // A running mean takes a while to forget what it held before a gap.
            let memory = if signal == Signal::OffMean { SIGNALS[LONGEST_MEAN] } else { signal }.length();
            let is_stale = memory > 1.0 && self.steps_since_gap.is_some_and(|steps| steps < 2.0 * memory);
            (!is_stale && (*age >= signal.length() || signal.length() == 1.0)).then_some(*mean)
        });
        self.steps_since_gap.iter_mut().for_each(|since| *since += steps);
        self.last = Some((time, value));
        (steps, settled)
    }

    pub(super) fn add_to_slot(&mut self, value: f64) {
        self.slot.values = self.slot.values.merged(Range::of(value, 1.0));
    }

    pub(super) fn mean(&self) -> f64 {
        self.values[LONGEST_MEAN].0
    }
}
