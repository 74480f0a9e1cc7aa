//! Whether a running total that begins now can still count its whole season, and how far back an edited Formula can compute.
//!
//! Its *lineage* is every topic between it and the readings. Each has a [`Reach`], which the log gives.

use std::collections::BTreeMap;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use swale_events::{Reach, Timestamp};

use crate::{Stage, Topic};

const DAY: i64 = 86_400_000;
/// A stage whose first result came so soon after the first reading has been there from the start.
const FIRST_RESULT_MILLIS: i64 = 3_600_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lineage {
    /// Each comes after those that its writer reads.
    ancestors: Vec<Ancestor>,
    #[serde(skip_serializing_if = "Option::is_none")]
    accept_incomplete_before: Option<Date>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ancestor {
    topic: Topic,
    /// What its writer reads. Empty for a topic of readings.
    reads: Vec<Topic>,
    /// The microservice ID of its writer, if that can compute the topic's past from what it reads.
    computed_by: Option<String>,
    /// The length of its writer's windows. The one in which the input begins is not computed.
    window_millis: i64,
}

impl Lineage {
    /// `planned` has the stages that the `total` reads, each after those that it reads itself.
    pub(crate) fn of(total: &Stage, planned: &[&Stage], accept_incomplete_before: Option<Date>) -> Self {
        let mut wanted = total.input_topics();
        // A history that is computed on one of these topics doesn't reach the total.
        let mut cut_off = if total.takes_all_corrections() { Vec::new() } else { wanted.clone() };
        let mut ancestors = Vec::new();
        for writer in planned.iter().rev() {
            let reads = if writer.id.kind.gives_results() { writer.input_topics() } else { Vec::new() };
            for topic in writer.main_topics() {
                if !wanted.contains(&topic) {
                    continue;
                }
                let is_cut_off = cut_off.contains(&topic);
                wanted.extend(&reads);
                if is_cut_off || !writer.takes_all_corrections() {
                    cut_off.extend(&reads);
                }
                let is_computed = writer.can_compute_history() && !is_cut_off;
                ancestors.push(Ancestor {
                    topic: topic.clone(),
                    reads: reads.iter().copied().cloned().collect(),
                    computed_by: is_computed.then(|| writer.microservice_id.to_string()),
                    window_millis: writer.windowed().map_or(0, |given| given.window.seconds().0 * 1_000),
                });
            }
        }
        ancestors.reverse();
        Self { ancestors, accept_incomplete_before }
    }
}

impl Ancestor {
    /// The time from which its writer has given all results, or will, given the time from which the writer's input is whole.
    /// The writer began no later than the total, at `total_start`.
    fn written_from(
        &self,
        input_from: Timestamp,
        reaches: &BTreeMap<Topic, Reach>,
        (total_start, now): (Timestamp, Timestamp),
    ) -> Timestamp {
        let first_of = |topic| reaches.get(topic)?.first.as_ref();
        let first = first_of(&self.topic);
        if let Some(writer) = &self.computed_by {
            // A Formula's topic also has the results from before its edits.
            let own = first.filter(|first| first.microservice_id == **writer);
            let computed_from = input_from + self.window_millis;
            return own.map_or(computed_from, |first| first.time.min(computed_from));
        }
        let began = first.map_or(now, |first| first.time);
        let input_began = self.reads.iter().filter_map(first_of).map(|first| first.time).min();
        let imported_at = |topic| reaches.get(topic)?.imported_at;
        let has_missed_an_import = imported_at(&self.topic).is_none()
            && self.reads.iter().filter_map(imported_at).any(|time| time < total_start);
        let has_missed_input =
            has_missed_an_import || input_began.is_some_and(|time| began - time > FIRST_RESULT_MILLIS);
        if has_missed_input { began } else { began.min(input_from) }
    }
}

impl Stage {
    /// The topics whose reaches decide whether it is whole. Only a running total and a Formula have any.
    pub fn lineage_topics(&self) -> impl Iterator<Item = &Topic> {
        self.lineage.iter().flat_map(|lineage| &lineage.ancestors).map(|ancestor| &ancestor.topic)
    }

    /// Of a computation that begins `now`: the time before which some of the site's readings can't reach it any more.
    pub fn incomplete_before(&self, reaches: &BTreeMap<Topic, Reach>, now: Timestamp) -> Option<Timestamp> {
        let site_start = self.site_start.unwrap_or(Timestamp::MIN);
        let mut whole_from = BTreeMap::new();
        let latest = |topics: Vec<&Topic>, whole_from: &BTreeMap<&Topic, Timestamp>| {
            topics.iter().filter_map(|topic| whole_from.get(topic)).copied().max().unwrap_or(Timestamp::MIN)
        };
        for ancestor in &self.lineage.as_ref()?.ancestors {
            let input_from = latest(ancestor.reads.iter().collect(), &whole_from);
            let mut written_from =
                ancestor.written_from(input_from, reaches, (self.start_time.unwrap_or(now), now));
            if written_from < input_from && written_from <= site_start + FIRST_RESULT_MILLIS {
                written_from = Timestamp::MIN;
            }
            let kept_from = reaches.get(&ancestor.topic).and_then(|reach| reach.kept_from);
            whole_from.insert(&ancestor.topic, kept_from.map_or(written_from, |kept| kept.max(written_from)));
        }
        Some(latest(self.input_topics(), &whole_from)).filter(|time| *time > site_start)
    }

    /// Why an edit must not start this running total anew, unless it would be whole or the user has accepted the loss.
    pub fn lost_total(&self, reaches: &BTreeMap<Topic, Reach>, now: Timestamp) -> Option<String> {
        let season_start = self.season_start(now)?;
        let whole_from = self.incomplete_before(reaches, now).filter(|time| *time > season_start)?;
        let day_of = |time: Timestamp| Some(TimeZone::UTC.to_datetime(time.civil()?).date());
        // The first whole day is suggested. It is still good on the next, though retention has moved on.
        let accepted = self.lineage.as_ref()?.accept_incomplete_before;
        if accepted >= day_of(whole_from) {
            return None;
        }
        let (id, kept) = (&self.id, day_of(whole_from + DAY)?);
        Some(format!(
            "{id} would lose part of its season's total, since its readings are kept only from {kept}; undo the \
             edit, or go ahead by giving {id} `runtime: {{acceptIncompleteBefore: \"{kept}\"}}`"
        ))
    }
}
