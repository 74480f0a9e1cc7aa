//! Tries a Threshold with other settings on the past.
//!
//! `inputs` says which records of each `topic` to read, and `values` settles them and puts them in order. The program's
//! [`Replay`] judges them, so the console knows no stage. `episodes` sums up its alerts, and those that the site gave.
//! `turns` runs one trial at a time.

mod episodes;
mod inputs;
#[cfg(test)]
mod tests;
mod topic;
mod turns;
mod values;

use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Serialize;
use swale_crds::threshold::Running;
use swale_crds::{Inventories, ResourceSummary, Stage};
use swale_events::{Alert, Measurement, Name, Timestamp, Window};
use swale_log::{LogError, Lookback};
use swale_service::Stop;

use self::episodes::{Episodes, Tally};
use self::inputs::Inputs;
use self::topic::{RECORDS_A_CHECK, Topic, share};
pub(crate) use self::turns::Trials;

const MAX_TIME: Duration = Duration::from_secs(60);
pub(crate) const LIMITS: Limits =
    Limits { records: 10_000_000, earlier_records: 500_000, alerts: 1_000_000, bytes: 64 << 20 };

/// Runs a rule over values, each with the number of its input, up to a time, and hands over its alerts.
pub type Replay =
    fn(&Stage, &mut dyn Iterator<Item = (usize, Measurement)>, Timestamp, &mut dyn FnMut(&Alert));

/// The most that one trial may take.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// Of the inputs, from the range's start on.
    records: i64,
    /// Of the inputs or of the alerts, from before the range.
    earlier_records: i64,
    /// Of the alerts that the site gave, from the range's start on.
    alerts: i64,
    /// For the values in memory.
    bytes: usize,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error(
        "the range and the `for` before it have about {records} values, and a trial reads at most {most}; choose a shorter range"
    )]
    TooManyRecords { records: i64, most: i64 },
    #[error("the range's values take more than the {} MiB that a trial may use; choose a shorter range", .0 >> 20)]
    TooLarge(usize),
    #[error("a trial may take {} s, and this one took longer; choose a shorter range", MAX_TIME.as_secs())]
    TooSlow,
    #[error("another trial is running, and they run one at a time; try again in a moment")]
    Busy,
    #[error("the console can't run a trial: {0}")]
    Failed(String),
    #[error("the trial was cancelled")]
    Cancelled,
    #[error("the past can't be read: {0}")]
    Unreadable(#[from] LogError),
}

/// Says when a trial must give up.
struct Watchdog {
    cancel: Stop,
    deadline: Instant,
}

impl Watchdog {
    fn new(cancel: Stop) -> Self {
        Self { cancel, deadline: Instant::now() + MAX_TIME }
    }

    fn check(&self) -> Result<(), Refusal> {
        if self.cancel.is_cancelled() {
            Err(Refusal::Cancelled)
        } else if Instant::now() > self.deadline {
            Err(Refusal::TooSlow)
        } else {
            Ok(())
        }
    }
}

pub(crate) struct Trial {
    pub(crate) summary: ResourceSummary,
    /// With the settings to try.
    pub(crate) threshold: Running,
    pub(crate) inventories: Inventories,
    pub(crate) range: Window,
    /// The wall clock, or the end of a recording.
    pub(crate) now: Timestamp,
    pub(crate) limits: Limits,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TrialOutcome {
    from: Timestamp,
    to: Timestamp,
    /// The alerts that the Threshold gave.
    given: Episodes,
    /// Those that it would have given with the settings, had every value been on time and right at once.
    tried: Episodes,
    /// The Threshold with the settings, in YAML. It has no `runtime` and no labels.
    manifest: String,
    /// That of the values, if they all have one.
    unit: Option<Name>,
    /// The timestamp of the range's first value. Null if it has none.
    first_value: Option<Timestamp>,
    /// The log has deleted the values that were received before this time, so `tried` lacks their alerts.
    values_held_from: Option<Timestamp>,
    /// The log has deleted the alerts that were given before this time, so `given` lacks them.
    alerts_held_from: Option<Timestamp>,
    /// Too much was received after this time to read it all. So `tried` lacks the late values and corrections since.
    values_read_until: Option<Timestamp>,
    /// Too many alerts were given to read them all. So `given` lacks those since this time.
    alerts_read_until: Option<Timestamp>,
    /// An alert of `given` began before this time, from which values were judged. So `tried` may lack it.
    judged_from: Option<Timestamp>,
    /// The Threshold began at this time, so `given` has nothing for the values before it.
    running_since: Option<Timestamp>,
    /// Whether `given` has alerts from before an edit of the Threshold.
    edited: bool,
}

impl Trial {
    /// Blocks.
    fn run(&self, log: &dyn Lookback, replay: Replay, watchdog: &Watchdog) -> Result<TrialOutcome, Refusal> {
        let (range, parameters) = (self.range, &self.threshold.parameters);
        let inputs = Inputs::open(log, (&self.summary, parameters), range, self.limits)?;
        let alerts = Topic::open(log, self.summary.outputs.first().map_or("", String::as_str))?;
        let given = self.read_given(&alerts, watchdog)?;
        let read = inputs.read(given.tally.earliest, watchdog)?;
        let subject = parameters.condition.as_ref().map(|one| one.inputs.variables[one.subject].input);
        let unit = read.values.unit(subject.unwrap_or(0));

        let mut tried = Tally::new(range);
        let goes_on =
            |(nth, _): &(usize, _)| !nth.is_multiple_of(RECORDS_A_CHECK) || watchdog.check().is_ok();
        let mut values = read.values.settled().enumerate().take_while(goes_on).map(|(_, value)| value);
        // The rule is given the time that it takes a value to reach it, unless that would pass the present.
        let end = (range.end + parameters.rule.flow.delay.millis()).min(self.now);
        let stage = self.threshold.stage(&self.summary, &self.inventories);
        replay(&stage, &mut values, end, &mut |alert| tried.add(alert));
        watchdog.check()?;

        let judged_from = Some(read.start).filter(|start| given.tally.earliest < *start);
        let has_no_alert_before = |time: &Timestamp| given.tally.earliest >= *time;
        let has_values_before = |time: &Timestamp| read.first_in_range.is_some_and(|first| first < *time);
        Ok(TrialOutcome {
            from: range.start,
            to: range.end,
            manifest: self.threshold.manifest(&stage.id.name),
            unit,
            first_value: read.first_in_range,
            values_held_from: inputs.held_from(self.now)?,
            alerts_held_from: alerts.held_from(self.now)?.filter(|time| *time > range.start),
            values_read_until: read.until,
            alerts_read_until: given.until,
            judged_from,
            running_since: self.threshold.since.filter(has_values_before).filter(has_no_alert_before),
            edited: given.is_edited,
            given: given.tally.finish(),
            tried: tried.finish(),
        })
    }

    /// An alert that was firing at the range's start lies before it, and one for late values any time after its end.
    fn read_given(&self, topic: &Topic<'_>, watchdog: &Watchdog) -> Result<Given, Refusal> {
        let (start, end) = (topic.at(self.range.start)?, topic.end());
        let from = topic.before(&start, self.limits.earlier_records);
        let until = start.towards(&end, share(self.limits.alerts, start.until(&end)));
        let (mut tally, mut is_edited) = (Tally::new(self.range), false);
        let until = topic.read((&from, &until), watchdog, |json| {
            if let Ok(alert) = serde_json::from_slice::<Alert>(json) {
                let is_former = alert.microservice_id != self.summary.microservice_id;
                is_edited |= is_former && self.range.holds(alert.timestamp);
                tally.add(&alert);
            }
            Ok(())
        })?;
        tally.count_those_still_firing();
        Ok(Given { tally, is_edited, until })
    }
}

/// The alerts that the site gave.
struct Given {
    tally: Tally,
    is_edited: bool,
    /// The receive time from which they were left unread.
    until: Option<Timestamp>,
}
