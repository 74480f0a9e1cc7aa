//! One pass: plan, make sure of the topics, then apply and report for each resource.

use kube::Client;
use swale_crds::Stage;
use swale_events::Timestamp;

use crate::Options;
use crate::applier::Applier;
use crate::cache::Snapshot;
use crate::desired::{DesiredState, SitePast, desired_states};
use crate::embedded::{EmbeddedSite, site_plan};
use crate::plan_publisher::PlanPublisher;
use crate::pools;
use crate::status::Readiness;
use crate::topics::TopicChecker;
use crate::totals::ReachFinder;

pub(crate) struct Reconciler {
    topic_prefix: String,
    default_pool: String,
    applier: Applier,
    /// None for an embedded site.
    kafka: Option<(TopicChecker, ReachFinder, PlanPublisher)>,
    site_start: Option<Timestamp>,
}

impl Reconciler {
    pub(crate) fn new(
        client: Client,
        namespace: String,
        options: Options,
        kafka: Option<(TopicChecker, ReachFinder, PlanPublisher)>,
    ) -> Self {
        let applier = Applier::new(client, namespace, options.engine_pod);
        Self {
            topic_prefix: options.topic_prefix,
            default_pool: options.engine_pool,
            applier,
            kafka,
            site_start: None,
        }
    }

    /// Another operator may have led since the last pass.
    pub(crate) fn begin_term(&mut self) {
        if let Some((.., plan_publisher)) = &mut self.kafka {
            plan_publisher.begin_term();
        }
    }

    /// Returns how many resources failed. The next pass tries them again.
    pub(crate) async fn pass(&mut self, snapshot: &Snapshot) -> u64 {
        let Some((topics, reach_finder, plan_publisher)) = &mut self.kafka else {
            return match self.pass_for_site(snapshot).await {
                Ok(()) => 0,
                // The snapshot was behind, and the change that it missed brings another pass.
                Err(kube::Error::Api(status)) if status.is_conflict() => 0,
                Err(error) => {
                    tracing::warn!(%error, "can't reconcile the embedded site; trying again");
                    1
                }
            };
        };
        let mut desired_states =
            plan(topics, reach_finder, &self.topic_prefix, snapshot, self.site_start).await;
        self.site_start = site_start(&desired_states).or(self.site_start);
        pools::place(&mut desired_states, &self.default_pool, Timestamp::now());
        let failures = self
            .applier
            .apply_all(snapshot, &desired_states, &self.topic_prefix, |stage| topics.obstacle(stage))
            .await;
        if topics.has_plan_topic() {
            plan_publisher.publish(&desired_states, Timestamp::now()).await;
        }
        failures
    }

    async fn pass_for_site(&mut self, snapshot: &Snapshot) -> kube::Result<()> {
        let site = EmbeddedSite::look(&self.applier.client, &self.applier.namespace).await?;
        let past = SitePast { start: self.site_start, reaches: site.reaches() };
        let desired_states = allowed_states(snapshot, "", &|_| None, &past, Timestamp::now());
        self.site_start = site_start(&desired_states).or(self.site_start);
        let plan = site_plan(&desired_states);
        // The start times are stored before the site has them, or an operator that died in between would choose others.
        self.applier.report_all(snapshot, &desired_states, |work| site.readiness(work, &plan)).await?;
        site.hand_over(&plan).await
    }
}

/// Makes sure of the topics too. An edit is held back while one of its topics can't be used, or it would lose a total.
async fn plan(
    topics: &mut TopicChecker,
    reach_finder: &mut ReachFinder,
    prefix: &str,
    snapshot: &Snapshot,
    site_start: Option<Timestamp>,
) -> Vec<DesiredState> {
    let now = Timestamp::now();
    let mut past = SitePast { start: site_start, ..SitePast::default() };
    let hoped = allowed_states(snapshot, prefix, &|_| None, &past, now);
    topics.ensure(stages(&hoped)).await;
    let totals = Vec::from_iter(hoped.iter().filter_map(DesiredState::edited_total));
    if totals.is_empty() && stages(&hoped).all(|stage| topics.obstacle(stage).is_none()) {
        return hoped;
    }
    past.reaches = reach_finder.find(&totals, now).await;
    let possible = allowed_states(snapshot, prefix, &|stage| topics.obstacle(stage), &past, now);
    topics.ensure(stages(&hoped).chain(stages(&possible))).await;
    possible
}

fn site_start(desired_states: &[DesiredState]) -> Option<Timestamp> {
    stages(desired_states).find_map(|stage| stage.site_start)
}

/// An edit to a Secret that Sinks may not mount is held back, and a Sink that is left with one stops.
fn allowed_states(
    Snapshot { resources, sink_secrets, .. }: &Snapshot,
    prefix: &str,
    obstacle: &dyn Fn(&Stage) -> Option<Readiness>,
    past: &SitePast,
    now: Timestamp,
) -> Vec<DesiredState> {
    let obstacle = |stage: &Stage| sink_secrets.obstacle(stage).or_else(|| obstacle(stage));
    let mut states = desired_states(resources, prefix, &obstacle, past, now);
    sink_secrets.enforce(&mut states);
    states
}

fn stages(desired_states: &[DesiredState]) -> impl Iterator<Item = &Stage> {
    desired_states.iter().flat_map(|desired| &desired.outcome).map(|work| &work.stage)
}
