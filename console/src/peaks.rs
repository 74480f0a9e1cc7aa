//! How far the value of a firing alert has gone, as its series shows.

use swale_events::{Alert, Timestamp};

use crate::console::Console;
use crate::key::{Key, fits};
use crate::series::{Query, extremes, key_of_series};

pub(crate) struct Peak {
    pub(crate) value: f64,
    /// The time from which the values are known. It is later than the alert's start if memory doesn't reach that.
    pub(crate) since: Timestamp,
}

/// The peak of each of `alerts`, which are of one rule. None if the rule has no limits, or its series can't be read.
/// Blocks.
pub(crate) fn peaks(console: &Console, alerts: &[Alert]) -> Option<Vec<Peak>> {
    let memory = console.memory();
    let now = memory.now();
    let known_from = if memory.stored.is_some() { Timestamp::MIN } else { now - console.history };
    let watches = memory.watches.clone();
    drop(memory);

    let watch = watches.get(&alerts.first()?.source)?;
    let subject = watch.subjects.first()?;
    let is_too_high: Vec<bool> =
        alerts.iter().map(|alert| watch.is_too_high(alert)).collect::<Option<_>>()?;
    // An alert about a group takes in the series of all the group's nodes.
    let index_of_alert = |key: &Key| {
        let (group, node) = key;
        let index =
            alerts.iter().position(|alert| fits(&alert.node_group_id, group) && fits(&alert.node_id, node));
        index.filter(|_| watch.covers(key))
    };
    let start_of = |key: &Key| Some(alerts[index_of_alert(key)?].since);
    let from = alerts.iter().map(|alert| alert.since).min()?;
    let whole_range = (now - from).max(0) + 1;
    let query = Query { from, to: now + 1, step: whole_range, start_of: &start_of, max_series: usize::MAX };

    let mut peaks: Vec<_> =
        alerts.iter().map(|alert| Peak { value: alert.value, since: alert.since.max(known_from) }).collect();
    let outcome = console.source(subject).read(&query, &mut |series| {
        let Some(index) = index_of_alert(&key_of_series(&series)) else { return };
        let Some((min, max)) = extremes(&series) else { return };
        let peak = &mut peaks[index].value;
        *peak = if is_too_high[index] { peak.max(max) } else { peak.min(min) };
    });
    outcome.is_ok().then_some(peaks)
}
