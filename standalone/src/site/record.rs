//! What a folder stores of its site, beside the stages' state: the plan, and what is left of earlier ones.

use serde::{Deserialize, Serialize};
use swale_crds::{
    Gives, Identity, Kind, ResourceId, ResourceSummary, SitePlan, Stage, group_and_state_topic,
};
use swale_events::Timestamp;
use swale_log::disk::{Content, Contents};
use swale_runtime::Backup;

pub(super) const DOCUMENT: &str = "engine";
/// For so long a deleted computation keeps its position and state, as if it were suspended.
const KEEP_DELETED_MILLIS: i64 = 24 * 60 * 60 * 1_000;
/// After so long a computation that an edit has replaced has surely made its last commit.
const KEEP_ENDED_MILLIS: i64 = 60_000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct SiteRecord {
    pub(super) plan: SitePlan,
    /// The computations that edits have deleted or replaced, whose state is still there.
    #[serde(default)]
    deleted: Vec<Deleted>,
    #[serde(default)]
    pub(super) backup: Option<Backup>,
}

#[derive(Serialize, Deserialize)]
struct Deleted {
    stage: Stage,
    at: Timestamp,
    /// Whether another computation has taken its name, so that a revert starts afresh.
    #[serde(default)]
    is_replaced: bool,
}

impl SiteRecord {
    /// Changes to `plan` by the operator's rules for edits, except that a computation that was deleted may return.
    pub(super) fn adopt(&mut self, mut plan: SitePlan, now: Timestamp) {
        let mut previous = self.plan.clone();
        let may_return = |deleted: &&Deleted| !deleted.is_replaced && now - deleted.at < KEEP_DELETED_MILLIS;
        previous.paused.extend(self.deleted.iter().filter(may_return).map(|deleted| deleted.stage.clone()));
        plan.fill_in_times(&previous, now);
        // A stage that belongs to its name keeps its state in any case.
        let computations = self.plan.all_stages().filter(|stage| stage.identity == Identity::Parameters);
        self.deleted.extend(computations.map(|stage| Deleted {
            stage: stage.clone(),
            at: now,
            is_replaced: false,
        }));
        self.deleted.retain(|deleted| plan.all_stages().all(|stage| stage.group != deleted.stage.group));
        for deleted in &mut self.deleted {
            deleted.is_replaced |= plan.all_stages().any(|stage| stage.id == deleted.stage.id);
        }
        self.plan = plan;
    }

    /// Takes the groups of the computations whose state is to be deleted by `now`. One that can't run just now keeps it.
    pub(super) fn take_expired(&mut self, now: Timestamp) -> Vec<String> {
        let is_stalled =
            |stage: &Stage| self.plan.conditions.iter().any(|stalled| stalled.id == stage.id.to_string());
        let has_expired = |deleted: &mut Deleted| match deleted.is_replaced {
            true => now - deleted.at >= KEEP_ENDED_MILLIS,
            false => now - deleted.at >= KEEP_DELETED_MILLIS && !is_stalled(&deleted.stage),
        };
        self.deleted.extract_if(.., has_expired).map(|deleted| deleted.stage.group).collect()
    }

    /// Stores it, and tells the folder what the plan's topics hold, and what to spare for Sinks.
    pub(super) fn store(&self, contents: &mut Contents) {
        contents.set_document(DOCUMENT, self);
        // A Sink that can't run just now has no stage, and what waits for it is spared too.
        let ids =
            self.plan.resources().into_iter().filter_map(|resource| resource.id.parse::<ResourceId>().ok());
        let sinks =
            ids.filter(|id| id.kind == Kind::Sink).map(|id| group_and_state_topic("", &id.as_owner()).0);
        contents.spare_for(sinks.collect());
        // What comes for a Sink that is suspended from the start waits for it as well.
        for sink in self.plan.paused.iter().filter(|stage| stage.id.kind == Kind::Sink) {
            for topic in sink.input_topics() {
                let start = if sink.computes_its_past() { 0 } else { contents.tail_offsets(topic).end };
                contents.set_offset(&sink.group, topic, contents.offset(&sink.group, topic).unwrap_or(start));
            }
        }
        // The replaced ones come first, for a folder whose first edit finds no computations noted.
        for stage in self.deleted.iter().map(|deleted| &deleted.stage).chain(self.plan.all_stages()) {
            let summary = ResourceSummary::of(stage);
            if let Some(topic) = summary.outputs.first().filter(|_| summary.has_former_results()) {
                contents.set_computation(&summary.id, topic, &summary.microservice_id);
            }
        }
        for stage in self.plan.all_stages() {
            let own_topic = stage.routes.first().and_then(|route| route.first());
            match own_topic.zip(ResourceSummary::of(stage).gives) {
                Some((topic, Gives::Results)) => contents.set_content(topic, Content::Results),
                Some((topic, Gives::Alerts)) => contents.set_content(topic, Content::Alerts),
                _ => {}
            }
        }
    }
}
