//! Which records of a Threshold's inputs a trial reads.
//!
//! A topic is in order of receive time, and no value is received before its timestamp. So a range's values lie after
//! the range's start, mostly before its end, and the late ones anywhere up to the present.

use swale_crds::threshold::Parameters;
use swale_crds::{Duration, ResourceSummary};
use swale_events::{Measurement, Timestamp, Window};
use swale_log::{LogError, Lookback};

use super::topic::{Position, Topic, share};
use super::values::Values;
use super::{Limits, Refusal, Watchdog};

/// A trial begins so many milliseconds early if it can, since what came before decides whether an alert is firing at the start.
const LEAD_IN: i64 = 2 * 86_400_000;

struct Input<'a> {
    topic: Topic<'a>,
    /// How many milliseconds after its timestamp a value reaches the rule, when nothing is late.
    lag: i64,
    /// Whether a value is in force until the next, however old it is.
    is_lasting: bool,
    /// Where the values that the trial can't do without begin and end.
    needed: (Position, Position),
}

pub(super) struct Inputs<'a> {
    all: Vec<Input<'a>>,
    range: Window,
    /// The timestamp from which values are needed.
    needed_from: Timestamp,
    limits: Limits,
}

/// What has been read.
pub(super) struct Read {
    pub(super) values: Values,
    /// The timestamp from which values were taken.
    pub(super) start: Timestamp,
    /// The earliest timestamp within the range.
    pub(super) first_in_range: Option<Timestamp>,
    /// The receive time from which records were left unread.
    pub(super) until: Option<Timestamp>,
}

impl<'a> Inputs<'a> {
    /// Refuses a range with too many records, before it has read any.
    pub(super) fn open(
        log: &'a dyn Lookback,
        (summary, parameters): (&'a ResourceSummary, &Parameters),
        range: Window,
        limits: Limits,
    ) -> Result<Self, Refusal> {
        let needed_from = range.start - memory(parameters);
        let needed_until = range.end + parameters.rule.flow.delay.millis();
        let mut all = Vec::new();
        for (nth, name) in summary.inputs.iter().enumerate() {
            let topic = Topic::open(log, name)?;
            let mut variables = parameters.condition.iter().flat_map(|condition| &condition.inputs.variables);
            let variable = variables.find(|variable| variable.input == nth);
            all.push(Input {
                lag: variable.map_or(0, |variable| variable.least_delay.millis()),
                is_lasting: variable.map_or(parameters.rule.flow.is_lasting, |variable| variable.is_lasting),
                needed: (topic.at(needed_from)?, topic.at(needed_until)?),
                topic,
            });
        }
        let inputs = Self { all, range, needed_from, limits };
        match inputs.needed_records() {
            records if records > limits.records => {
                Err(Refusal::TooManyRecords { records, most: limits.records })
            }
            _ => Ok(inputs),
        }
    }

    fn needed_records(&self) -> i64 {
        self.all.iter().map(|input| input.needed.0.until(&input.needed.1)).sum()
    }

    /// The timestamp at which to begin: well before `earliest`, or as near to that as the limit allows.
    fn start_before(&self, earliest: Timestamp) -> Result<Timestamp, LogError> {
        let mut lead = (self.range.start - earliest).max(0).saturating_add(LEAD_IN);
        while lead >= 1_000 {
            let mut records = 0;
            for input in self.all.iter().filter(|input| !input.is_lasting) {
                records += input.topic.at(self.needed_from - lead)?.until(&input.needed.0);
            }
            if records <= self.limits.earlier_records {
                return Ok(self.needed_from - lead);
            }
            lead /= 4;
        }
        Ok(self.needed_from)
    }

    /// `earliest` is when the oldest trouble began that is known to reach into the range.
    pub(super) fn read(&self, earliest: Timestamp, watchdog: &Watchdog) -> Result<Read, Refusal> {
        let start = self.start_before(earliest)?;
        let later_records = self.all.iter().map(|input| input.needed.1.until(&input.topic.end())).sum();
        let share_of_later = share(self.limits.records - self.needed_records(), later_records);
        let (mut values, mut first_in_range, mut until) = (Values::default(), Timestamp::MAX, Vec::new());
        for (nth, Input { topic, lag, is_lasting, needed }) in self.all.iter().enumerate() {
            let (from, wanted) = match is_lasting {
                true => (topic.before(&needed.0, self.limits.earlier_records), Timestamp::EARLIEST_PLAUSIBLE),
                false => (topic.at(start)?, start),
            };
            let wanted = Window { start: wanted, end: self.range.end };
            let take = |json: &[u8]| {
                let Ok(value) = Measurement::from_json(json) else { return Ok(()) };
                if wanted.holds(value.timestamp) && (*is_lasting || value.effect().is_some()) {
                    if value.timestamp >= self.range.start {
                        first_in_range = first_in_range.min(value.timestamp);
                    }
                    values.add(nth, *lag, value);
                }
                if values.bytes > self.limits.bytes {
                    Err(Refusal::TooLarge(self.limits.bytes))
                } else {
                    Ok(())
                }
            };
            until.extend(topic.read(
                (&from, &needed.1.towards(&topic.end(), share_of_later)),
                watchdog,
                take,
            )?);
        }
        let first_in_range = Some(first_in_range).filter(|time| *time < Timestamp::MAX);
        Ok(Read { values, start, first_in_range, until: until.into_iter().min() })
    }

    /// If the log has deleted values that the trial needs: the receive time from which it has all.
    pub(super) fn held_from(&self, now: Timestamp) -> Result<Option<Timestamp>, LogError> {
        let mut latest = None;
        for input in &self.all {
            latest = latest.max(input.topic.held_from(now)?);
        }
        Ok(latest.filter(|time| *time > self.needed_from))
    }
}

/// How many milliseconds before an alert the value may lie with which its trouble began.
fn memory(parameters: &Parameters) -> i64 {
    let (hold, tolerance) = match &parameters.condition {
        Some(condition) => {
            let holds = condition.inputs.variables.iter().filter_map(|variable| variable.hold);
            (holds.max(), condition.inputs.tolerance)
        }
        None => (parameters.hold.filter(|_| !parameters.rule.flow.is_lasting), Duration::ZERO),
    };
    parameters.lasting.millis() + hold.map_or(0, Duration::millis) + tolerance.millis()
}
