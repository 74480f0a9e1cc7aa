//! One pass: plan, make sure of the topics, then apply and report for each resource.

use kube::Client;
use swale_crds::Stage;
use swale_events::Timestamp;

use crate::Options;
use crate::applier::Applier;
use crate::cache::Snapshot;
use crate::desired::{DesiredState, desired_states};
use crate::embedded::{EmbeddedSite, site_plan};
use crate::plan_publisher::PlanPublisher;
use crate::pools;
use crate::status::Readiness;
use crate::topics::TopicChecker;

pub(crate) struct Reconciler {
    topic_prefix: String,
    default_pool: String,
    applier: Applier,
    /// None for an embedded site.
    kafka: Option<(TopicChecker, PlanPublisher)>,
}

impl Reconciler {
    pub(crate) fn new(
        client: Client,
        namespace: String,
        options: Options,
        kafka: Option<(TopicChecker, PlanPublisher)>,
    ) -> Self {
        let applier = Applier::new(client, namespace, options.engine_pod);
        Self { topic_prefix: options.topic_prefix, default_pool: options.engine_pool, applier, kafka }
    }

    /// Another operator may have led since the last pass.
    pub(crate) fn begin_term(&mut self) {
        if let Some((_, plan_publisher)) = &mut self.kafka {
            plan_publisher.begin_term();
        }
    }

    /// Returns how many resources failed. The next pass tries them again.
    pub(crate) async fn pass(&mut self, snapshot: &Snapshot) -> u64 {
        let Some((topics, plan_publisher)) = &mut self.kafka else {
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
        let mut desired_states = plan(topics, &self.topic_prefix, snapshot).await;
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

    async fn pass_for_site(&self, snapshot: &Snapshot) -> kube::Result<()> {
        let desired_states = allowed_states(snapshot, "", &|_| None, Timestamp::now());
        let (plan, site) = (
            site_plan(&desired_states),
            EmbeddedSite::look(&self.applier.client, &self.applier.namespace).await?,
        );
        // The start times are stored before the site has them, or an operator that died in between would choose others.
        self.applier.report_all(snapshot, &desired_states, |work| site.readiness(work, &plan)).await?;
        site.hand_over(&plan).await
    }
}

/// Makes sure of the topics too. An edit is held back while one of its topics can't be used.
async fn plan(topics: &mut TopicChecker, prefix: &str, snapshot: &Snapshot) -> Vec<DesiredState> {
    let now = Timestamp::now();
    let hoped = allowed_states(snapshot, prefix, &|_| None, now);
    topics.ensure(stages(&hoped)).await;
    if stages(&hoped).all(|stage| topics.obstacle(stage).is_none()) {
        return hoped;
    }
    let possible = allowed_states(snapshot, prefix, &|stage| topics.obstacle(stage), now);
    topics.ensure(stages(&hoped).chain(stages(&possible))).await;
    possible
}

/// An edit to a Secret that Sinks may not mount is held back, and a Sink that is left with one stops.
fn allowed_states(
    Snapshot { resources, sink_secrets, .. }: &Snapshot,
    prefix: &str,
    obstacle: &dyn Fn(&Stage) -> Option<Readiness>,
    now: Timestamp,
) -> Vec<DesiredState> {
    let obstacle = |stage: &Stage| sink_secrets.obstacle(stage).or_else(|| obstacle(stage));
    let mut states = desired_states(resources, prefix, &obstacle, now);
    sink_secrets.enforce(&mut states);
    states
}

fn stages(desired_states: &[DesiredState]) -> impl Iterator<Item = &Stage> {
    desired_states.iter().flat_map(|desired| &desired.outcome).map(|work| &work.stage)
}
