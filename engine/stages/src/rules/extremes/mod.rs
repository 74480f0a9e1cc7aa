//! The AnomalyDetector without a period: an alert when a signal of the series leaves the range that it has kept to.
//! docs/how-it-works/detectors.md has the method.

mod ranges;
mod signals;

use serde::{Deserialize, Serialize};
use swale_crds::anomaly_detector::Sensitivity;
use swale_crds::rule::Rule;
use swale_events::{Alert, AlertState, Measurement, Reason, Timestamp};

use self::ranges::{Past, Range, STEPS_A_DAY};
use self::signals::{Each, SIGNALS, Signal, Signals};
use super::alerts::{Alerts, Episode, PAST_AFTER, Seen, rounded};
use crate::key::Key;
use crate::output::Port;
use crate::state::{Obsolete, Stored, Table, Tag};
use crate::task::{Arrival, Context, Incoming, Logic, Timers};
use crate::{Event, readings};

/// Readings join the past in blocks of so many steps. Until then they widen no range, so a gradual change shows too.
const BLOCK_STEPS: f64 = 24.0;
/// A signal is judged once it has so many steps of past, and the key a day. A running mean lags, so it waits a second day.
const MIN_STEPS: f64 = 96.0;
const DAY_MILLIS: i64 = 86_400_000;
/// Before that only the value is judged, from this reading on, and by a margin of twice its reach.
const MIN_READINGS: u64 = 30;
const EARLY_MARGIN: f64 = 2.0;
/// An episode ends after so many steps with nothing extreme.
const QUIET_STEPS: f64 = 36.0;
/// A value so many times its range's width outside is a glitch, such as a sensor's -999. To learn it would hide every
/// real anomaly for two weeks. But after so many steps of them, less one for each day since, they are the new normal.
const GLITCH_WIDTHS: f64 = 10.0;
const MAX_GLITCH_STEPS: f64 = 6.0;
/// Sums of larger values would overflow, and stay infinite.
const MAX_VALUE: f64 = 1e150;

pub(crate) struct Extremes {
    alerts: Alerts,
    /// Of every margin.
    factor: f64,
    presents: Table<Key, Present>,
    pasts: Table<Key, Past>,
    /// Of the seasonal method, before an edit.
    obsolete: [Obsolete; 2],
}

/// What changes with each reading.
#[derive(Default, Serialize, Deserialize)]
struct Present {
    signals: Signals,
    readings: u64,
    /// The smallest change from one reading to the next.
    resolution: Option<f64>,
    block: Option<(Timestamp, Each<Range>)>,
    glitch_steps: f64,
    episode: Option<Unusual>,
    episodes: u64,
}

#[derive(Serialize, Deserialize)]
struct Unusual {
    quiet_steps: f64,
    /// The value's furthest from its mean.
    departure: f64,
}

struct Extreme {
    signal: Signal,
    figure: f64,
    range: Range,
    /// The excess, in margins. Below is negative.
    score: f64,
}

impl Extremes {
    pub(crate) fn new(rule: &Rule, sensitivity: Sensitivity) -> Self {
        Self {
            alerts: Alerts::new(rule),
            factor: match sensitivity {
                Sensitivity::Low => 3.0,
                Sensitivity::Medium => 1.0,
                Sensitivity::High => 0.4,
            },
            presents: Table::new(Tag::Presents),
            pasts: Table::new(Tag::Pasts),
            obsolete: [Tag::Runs, Tag::Series].map(Obsolete::new),
        }
    }
}

impl Present {
    fn extreme(
        &self,
        figures: Each<Option<f64>>,
        past: &Past,
        time: Timestamp,
        factor: f64,
    ) -> Option<Extreme> {
        let days = past.start().map_or(0, |start| (time - start) / DAY_MILLIS);
        // The profile takes days to learn a new habit, but once is enough to make it no surprise.
        let was_so_yesterday = past
            .profile
            .at(time)
            .zip(figures[0])
            .is_some_and(|((_, last), value)| last.excess(value).is_none());
        SIGNALS.into_iter().zip(figures).zip(past.ranges).find_map(|((signal, figure), range)| {
            let needs_days = if matches!(signal, Signal::Value | Signal::Jump) { 1 } else { 2 };
            let (range, margin) = match &self.block {
                _ if signal == Signal::OffProfile && was_so_yesterday => return None,
                // The fewer independent values a range has seen, the further chance alone goes beyond it.
                _ if days >= needs_days && range.steps >= MIN_STEPS => {
                    (range, 0.08 + 1.25 * (signal.length() / range.steps).sqrt())
                }
                block if signal == Signal::Value && self.readings >= MIN_READINGS => {
                    (block.iter().fold(range, |range, (_, block)| range.merged(block[0])), EARLY_MARGIN)
                }
                _ => return None,
            };
            let (excess, reach) = range.excess(figure?)?;
            // A sensor's last digit may flicker at any time.
            let flicker = self.resolution(figures[0]?) * if signal.length() == 1.0 { 1.5 } else { 1.0 };
            // Noise alone sets a new record now and then, but seldom by more than its own size.
            let floor = flicker.max(1.5 * past.noise() / signal.length().sqrt());
            let score = excess / (factor * margin * reach).max(floor);
            (score.abs() > 1.0).then_some(Extreme { signal, figure: figure?, range, score })
        })
    }

    /// A series that has never changed, or only by leaps, may still resolve its last digit, or else a hundredth of itself.
    fn resolution(&self, value: f64) -> f64 {
        let decimals = value.to_string().split_once('.').map_or(0, |(_, decimals)| decimals.len().min(30));
        0.1_f64.powi(decimals as i32).max(value.abs() / 100.0).min(self.resolution.unwrap_or(f64::MAX))
    }

    /// Counts it, if it is one. The first of an episode counts as a whole step.
    fn is_glitch(&mut self, Extreme { signal, figure, range, .. }: &Extreme, steps: f64) -> bool {
        let (least, greatest) = range.ends.unwrap_or_default();
        let width = range.width().max(self.resolution(greatest));
        let is_glitch = *signal == Signal::Value
            && (least - figure).max(figure - greatest) > GLITCH_WIDTHS * width
            && self.glitch_steps < MAX_GLITCH_STEPS;
        if is_glitch {
            self.glitch_steps += if self.episode.is_some() { steps } else { 1.0 };
        }
        is_glitch
    }

    /// Whether an extreme begins an episode. Within one, it must go three times as far on the other side, or ten on the same.
    fn begins_episode(&mut self, departure: f64) -> bool {
        let earlier = self.episode.as_ref().map(|episode| episode.departure);
        let furthest = earlier.filter(|earlier| earlier.abs() > departure.abs()).unwrap_or(departure);
        self.episode = Some(Unusual { quiet_steps: 0.0, departure: furthest });
        earlier.is_none_or(|earlier| {
            departure.abs() > earlier.abs() * if earlier * departure < 0.0 { 3.0 } else { 10.0 }
        })
    }
}

impl Extreme {
    /// To follow `temperature is 35 celsius, `. `span` is that of the past.
    fn in_words(&self, (value, mean): (f64, f64), span: &str) -> String {
        let pick = |high, low| if self.score > 0.0 { high } else { low };
        let (figure, (least, greatest)) = (self.figure, self.range.ends.unwrap_or_default());
        let side = pick("above", "below");
        match self.signal {
            Signal::Value => format!("{side} the {} to {} of {span}", rounded(least), rounded(greatest)),
            Signal::Jump => {
                format!("after the largest {} of {span}, by {}", pick("rise", "fall"), rounded(figure.abs()))
            }
            Signal::OffProfile => {
                format!("where about {} is usual at this time of day", rounded(value - figure))
            }
            Signal::OffMean => {
                format!("further {side} its recent mean, {}, than at any time in {span}", rounded(mean))
            }
            Signal::Mean(_) => format!(
                "and its recent mean, {}, is the {} of {span}",
                rounded(figure),
                pick("highest", "lowest")
            ),
            Signal::MeanOffProfile => format!("and has stayed {side} what is usual at this time of day"),
            Signal::Roughness => {
                format!("and is {} than at any time in {span}", pick("more restless", "steadier"))
            }
        }
    }
}

fn span_in_words(millis: i64) -> String {
    match millis / 3_600_000 {
        ..2 => "its readings so far".into(),
        hours @ ..48 => format!("the last {hours} hours"),
        hours => format!("the last {} days", hours / 24),
    }
}

impl Logic for Extremes {
    type Input = Measurement;
    const QUOTES_INPUT: bool = false;

    fn select<'a>(
        &self,
        _: usize,
        reading: &'a Measurement,
        _: Timestamp,
    ) -> Result<Option<Arrival>, &'a str> {
        Ok(readings::select(&self.alerts.selection, reading))
    }

    fn receive(&mut self, reading: &Measurement, _: Incoming<'_>, context: &mut Context<'_>) {
        let (key, time) = (self.alerts.key(reading), readings::place(reading));
        context.observe(&key, time);
        let (present, out) = (self.presents.edit(&key, Present::default), &mut context.out);
        let (last, value) = (present.signals.last, reading.value.clamp(-MAX_VALUE, MAX_VALUE));
        if last.is_some_and(|(last, _)| time < last) {
            return out.discard_reading(Reason::Late, reading);
        }
        if let Some(slot) = present.signals.end_slot(time) {
            self.pasts.edit(&key, Past::default).profile.learn(slot);
        }
        let (no_past, mean) = (Past::default(), present.signals.mean());
        let past = self.pasts.get(&key).unwrap_or(&no_past);
        let usual = past.profile.at(time).map(|(mean, _)| mean);
        let mut signals = present.signals.clone();
        let missed_steps = signals.skip_gap(time);
        let (steps, figures) = signals.observe(time, value, usual);

        present.episode.iter_mut().for_each(|episode| episode.quiet_steps += missed_steps + steps);
        present.episode.take_if(|episode| episode.quiet_steps > QUIET_STEPS);
        present.glitch_steps = (present.glitch_steps - steps / STEPS_A_DAY).max(0.0);
        let extreme = present.extreme(figures, past, time, self.factor);
        let is_glitch = extreme.as_ref().is_some_and(|extreme| present.is_glitch(extreme, steps));
        if let Some(extreme) = &extreme
            && present.begins_episode(value - mean)
        {
            let (seen, episode) =
                (Seen::of(reading), Episode::new(&key, reading.timestamp, &mut present.episodes, out));
            let span = span_in_words(time - past.start().unwrap_or(time));
            let words = format!("{}, {}", seen.describe(), extreme.in_words((value, mean), &span));
            let alert = self.alerts.alert(&key, (AlertState::Occurred, &episode), &seen, &words, out);
            let is_daily = matches!(extreme.signal, Signal::OffProfile | Signal::MeanOffProfile);
            let (expected, score) =
                (usual.filter(|_| is_daily).unwrap_or(mean), extreme.score.abs().min(f64::MAX));
            let past = out.now - reading.timestamp > PAST_AFTER;
            out.emit(
                Port::Main,
                key.group.as_deref(),
                Event::from_alert(Alert { expected: Some(expected), score: Some(score), past, ..alert }),
            );
        }

        if is_glitch {
            present.signals.last = last.map(|(_, value)| (time, value));
            return;
        }
        present.signals = signals;
        // A spike in the profile would make its time of day seem unusual tomorrow.
        if extreme.is_none_or(|extreme| extreme.signal != Signal::Value) {
            present.signals.add_to_slot(value);
        }
        let change = last.map(|(_, last)| (value - last).abs()).filter(|change| *change > 0.0);
        present.resolution = present.resolution.into_iter().chain(change).reduce(f64::min);
        present.readings += 1;
        let (_, block) = present.block.get_or_insert_with(|| (time, Each::default()));
        for (range, figure) in block.iter_mut().zip(figures) {
            *range = figure.map_or(*range, |figure| range.merged(Range::of(figure, steps)));
        }
        if let Some((start, block)) = present.block.take_if(|(_, block)| block[0].steps >= BLOCK_STEPS) {
            self.pasts.edit(&key, Past::default).learn(start, block);
        }
    }

    fn forget(&mut self, key: &Key, _: &mut Timers) {
        self.presents.remove(key);
        self.pasts.remove(key);
    }

    fn rewind(&mut self, context: &mut Context<'_>) {
        for key in self.presents.keys_where(|key, _| context.is_misdated(key)) {
            self.forget(&key, context.timers);
        }
    }

    fn state(&mut self) -> Vec<&mut dyn Stored> {
        let [runs, series] = &mut self.obsolete;
        vec![&mut self.presents, &mut self.pasts, runs, series]
    }
}
