//! Keeps an edit from losing part of a running total unannounced.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use swale_crds::{Kind, SitePlan, SiteStatus, Stage, Topic};
use swale_events::{Reach, Timestamp};
use swale_log::disk::DiskLog;
use swale_log::{Isolation, LogError, REACH_RECORDS, Scanner, reach};

use crate::Invalid;

/// How often an embedded site looks how far back its topics go.
const LOOK_EVERY: Duration = Duration::from_secs(60);

/// Fails if changing from the `running` plan to the `edited` one would lose readings of a season.
pub(super) fn check_edit(log: &DiskLog, edited: &SitePlan, running: &SitePlan) -> Result<(), Invalid> {
    let now = Timestamp::now();
    let mut losses = Vec::new();
    for mut total in edited.edited_totals(running).cloned() {
        total.site_start = running.site_start;
        let reach_of = |topic: &Topic| Ok((topic.clone(), reach(log, topic, 0..1, total.site_start, now)?));
        match total.lineage_topics().map(reach_of).collect::<Result<_, LogError>>() {
            Ok(reaches) => {
                losses.extend(total.lost_total(&reaches, now).map(|loss| format!("an edit: {loss}")))
            }
            Err(error) => {
                losses.push(format!("an edit of {}, whose readings can't be read: {error}", total.id))
            }
        }
    }
    if losses.is_empty() { Ok(()) } else { Err(Invalid(losses)) }
}

/// What the operator needs to check the edits of an embedded site, since it can't read the folder.
#[derive(Default)]
pub(super) struct ReachReport {
    reaches: BTreeMap<Topic, Reach>,
    /// The offsets that each reach was found from. A topic is read again only once they have changed.
    offsets: BTreeMap<Topic, Range<i64>>,
    looked: Option<Instant>,
}

impl ReachReport {
    /// Says whether it has changed.
    pub(super) fn update(&mut self, log: &DiskLog, plan: &SitePlan) -> bool {
        if self.looked.is_some_and(|time| time.elapsed() < LOOK_EVERY)
            || !plan.all_stages().any(Stage::is_running_total)
        {
            return false;
        }
        self.looked = Some(Instant::now());
        let before = self.reaches.clone();
        let gives_values = |stage: &&Stage| stage.id.kind == Kind::Splitter || stage.id.kind.gives_results();
        let topics = BTreeSet::from_iter(plan.all_stages().filter(gives_values).flat_map(Stage::main_topics));
        self.reaches.retain(|topic, _| topics.contains(topic));
        self.offsets.retain(|topic, _| topics.contains(topic));
        if let Err(error) = topics.into_iter().try_for_each(|topic| self.look_at(log, topic, plan.site_start))
        {
            tracing::warn!(%error, "can't tell how far back the topics go; trying again");
        }
        self.reaches != before
    }

    fn look_at(
        &mut self,
        log: &DiskLog,
        topic: &Topic,
        site_start: Option<Timestamp>,
    ) -> Result<(), LogError> {
        let Range { start, end } = log.extent(topic, 0, Isolation::Committed)?;
        let offsets = start..end.min(start + REACH_RECORDS);
        if self.offsets.get(topic) != Some(&offsets) {
            self.reaches.insert(topic.clone(), reach(log, topic, 0..1, site_start, Timestamp::now())?);
            self.offsets.insert(topic.clone(), offsets);
        }
        Ok(())
    }

    /// A suspended resource has no status, so the first that has one carries the reaches of all.
    pub(super) fn add_to(&self, statuses: &mut BTreeMap<String, SiteStatus>) {
        if let Some(status) = statuses.values_mut().next() {
            status.reaches.clone_from(&self.reaches);
        }
    }
}
