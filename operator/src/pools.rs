//! Which resources share a Deployment, and how each is doing there.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::{Resource, ResourceExt};
use swale_crds::{PoolPlan, Stage};
use swale_events::Timestamp;

use crate::cache::Snapshot;
use crate::desired::{DesiredState, Work};
use crate::site_status::{self, Statuses};
use crate::status::{Phase, Readiness};
use crate::workload::{EnginePod, POOL_LABEL, Workload, pool_deployment_name};

/// Gives each resource that can run its pool, and the time of its last move. An empty `default` is no pool.
pub(crate) fn place(desired_states: &mut [DesiredState], default: &str, now: Timestamp) {
    for DesiredState { recorded, planned, outcome, .. } in desired_states {
        let Ok(Work { stage, runtime }) = outcome else { continue };
        stage.pool =
            Some(runtime.pool.as_deref().unwrap_or(default)).filter(|name| !name.is_empty()).map(Into::into);
        stage.move_time = recorded.move_time.map(Timestamp::from);
        if stage.pool != recorded.pool && recorded.start_time.is_some() {
            // Engines take the later epoch for the newer placement, even if this machine's clock went back.
            stage.move_time = Some(stage.epoch().map_or(now, |before| now.max(before + 1)));
        }
        (planned.pool, planned.move_time) = (stage.pool.clone(), stage.move_time.and_then(Timestamp::civil));
    }
}

/// Each pool's workload, by the pool's name. A resource that is suspended or can't run is left out of the plan.
pub(crate) fn workloads<'a>(
    desired_states: &'a [DesiredState],
    topic_prefix: &str,
    obstacle: &dyn Fn(&Stage) -> Option<Readiness>,
    pod: &EnginePod,
) -> BTreeMap<&'a str, Workload> {
    let mut members = BTreeMap::<_, Vec<_>>::new();
    for desired in desired_states {
        desired.planned.pool.iter().for_each(|pool| members.entry(pool.as_str()).or_default().push(desired));
    }
    let can_run = |work: &&Work| {
        work.replicas() > 0 && obstacle(&work.stage).is_none_or(|obstacle| obstacle.phase != Phase::Stalled)
    };
    let workload = |(name, members): (&'a str, Vec<&DesiredState>)| {
        let works: Vec<_> = members.iter().flat_map(|member| &member.outcome).filter(can_run).collect();
        let plan = PoolPlan::new(name, topic_prefix, works.iter().map(|work| work.stage.clone()).collect());
        let owners =
            members.iter().filter_map(|member| member.object.owner_ref(&member.id.kind.api_resource()));
        (name, Workload::of_pool(&plan, &works, owners.collect(), pod))
    };
    members.into_iter().map(workload).collect()
}

/// A pool as one pass finds it.
pub(crate) struct Pool {
    pub(crate) workload: Workload,
    pub(crate) deployment: Option<Arc<Deployment>>,
    pub(crate) pods: Vec<Arc<Pod>>,
    /// What keeps all its members from being ready.
    trouble: Option<Readiness>,
    /// Each pod's.
    statuses: Vec<Statuses>,
}

impl Pool {
    /// `refusal` is what Kubernetes last said against its workload.
    pub(crate) async fn look(
        name: &str,
        workload: Workload,
        snapshot: &Snapshot,
        refusal: Option<&String>,
    ) -> Self {
        let is_its = |pod: &&Arc<Pod>| {
            pod.labels().get(POOL_LABEL).is_some_and(|pool| pool == name)
                && pod.metadata.deletion_timestamp.is_none()
        };
        let pods: Vec<_> = snapshot.pods.iter().filter(is_its).cloned().collect();
        let deployment = snapshot.deployments.get(&pool_deployment_name(name)).cloned();
        let replicas = |deployment: &Deployment| deployment.spec.as_ref().and_then(|spec| spec.replicas);
        let rollout = match (refusal, &deployment) {
            (Some(message), _) => Readiness::new(Phase::Reconciling, "ApplyFailed", message),
            (_, Some(live)) if replicas(live) == replicas(&workload.deployment) => {
                Readiness::of_rollout(live, &pods)
            }
            _ => Readiness::starting(0, replicas(&workload.deployment).unwrap_or(1)),
        };
        let trouble = Some(rollout).filter(|rollout| rollout.phase != Phase::Ready);
        let asked = pods.iter().filter(|_| trouble.is_none());
        let statuses = join_all(asked.map(|pod| site_status::ask(Some(pod)))).await;
        Self { workload, deployment, pods, trouble, statuses }
    }

    /// A member is ready once every pod runs its share of the member's present configuration.
    pub(crate) fn readiness(&self, work: &Work) -> Readiness {
        if work.replicas() == 0 {
            return Readiness::suspended();
        }
        let (id, revision, name) =
            (work.stage.id.to_string(), work.stage.revision(), self.workload.deployment.name_any());
        let starting = |message: String| Readiness::new(Phase::Reconciling, "RollingOut", message);
        let trouble_on = |statuses: &Statuses| match statuses
            .as_ref()
            .map(|all| all.get(&id).filter(|one| one.revision == revision))
        {
            Err(cause) => Some(starting(format!("{name} doesn't answer: {cause}"))),
            Ok(None) => Some(starting(format!("{name} has yet to take the plan"))),
            Ok(Some(status)) => {
                (!status.condition.is_running()).then(|| Readiness::of_run(&status.condition))
            }
        };
        let trouble = self.trouble.clone().or_else(|| self.statuses.iter().find_map(trouble_on));
        trouble.unwrap_or_else(|| match self.statuses.len() {
            0 => starting(format!("{name} has no pod yet")),
            pods => Readiness::new(
                Phase::Ready,
                "Running",
                format!("it runs in {name}; {pods} of {pods} pods ready"),
            ),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use swale_crds::Kind;

    use super::*;
    use crate::fixtures::{Namespace, engine_pod};

    fn pools(namespace: &mut Namespace) -> BTreeMap<String, (Vec<String>, Value)> {
        let desired_states = namespace.desired_states(1_000);
        let summary = |(name, Workload { config_map, deployment }): (&str, Workload)| {
            let plan = PoolPlan::from_json(&config_map.data.unwrap()["pool.json"]).unwrap();
            (
                name.into(),
                (plan.stages.into_iter().map(|stage| stage.id.name).collect(), json!(deployment.spec)),
            )
        };
        workloads(&desired_states, "", &|stage| namespace.obstacle(stage), &engine_pod())
            .into_iter()
            .map(summary)
            .collect()
    }

    fn pooled() -> Namespace {
        Namespace { default_pool: "site", ..Namespace::with_average() }
    }

    #[test]
    fn a_resource_is_in_the_pool_that_it_names_or_in_the_default() {
        let mut namespace = pooled();
        assert_eq!(pools(&mut namespace)["site"].0, ["ingest", "split", "a"]);
        namespace.spec("ingest")["runtime"] = json!({"pool": ""});
        namespace.spec("a")["runtime"] = json!({"pool": "other"});
        let members: Vec<_> =
            pools(&mut namespace).into_iter().map(|(pool, (members, _))| (pool, members)).collect();
        assert_eq!(json!(members), json!([["other", ["a"]], ["site", ["split"]]]));
    }

    #[test]
    fn a_move_keeps_the_start_time_and_has_a_later_epoch_though_the_clock_went_back() {
        let mut namespace = Namespace::with_average();
        let times = |namespace: &mut Namespace, now| {
            let stage = namespace.pass(now, "a").outcome.ok().unwrap().stage;
            (stage.start_time.unwrap().0, stage.epoch().unwrap().0)
        };
        assert_eq!(times(&mut namespace, 1_000), (1_000, 1_000));
        namespace.default_pool = "site";
        assert_eq!([2_000, 3_000].map(|now| times(&mut namespace, now)), [(1_000, 2_000); 2]);
        namespace.default_pool = "";
        assert_eq!([500, 4_000].map(|now| times(&mut namespace, now)), [(1_000, 2_001); 2]);
    }

    #[test]
    fn an_edit_a_suspension_or_a_missing_topic_restarts_no_pod() {
        let mut namespace = pooled();
        let (_, before) = pools(&mut namespace).remove("site").unwrap();
        namespace.spec("a")["window"]["size"] = json!("10m");
        namespace.spec("ingest")["runtime"] = json!({"suspend": true});
        namespace.missing_topic = Some("sensor_telemetry_temperature_measurement_event");
        let (members, after) = pools(&mut namespace).remove("site").unwrap();
        assert_eq!((json!(members), after), (json!(["a"]), before));
    }

    #[test]
    fn a_pool_has_the_most_that_a_member_asks_for_and_all_their_secrets() {
        let mut namespace = pooled();
        namespace.spec("ingest")["runtime"] =
            json!({"replicas": 3, "resources": {"requests": {"cpu": 1, "memory": "900M"}}});
        namespace.spec("split")["runtime"] =
            json!({"resources": {"requests": {"cpu": "500m", "memory": "1Gi"}}});
        for (name, secret, key) in [("x", "hooks", "first"), ("y", "hooks", "second"), ("z", "more", "url")] {
            let webhook = json!({"urlFrom": {"name": secret, "key": key}});
            namespace.add(
                Kind::Sink,
                name,
                json!({"inputs": [{"quantity": "temperature"}], "webhook": webhook}),
            );
        }
        let (members, spec) = pools(&mut namespace).remove("site").unwrap();
        let pod = &spec["template"]["spec"];
        assert_eq!((members.len(), &spec["replicas"]), (6, &json!(3)));
        assert_eq!(pod["containers"][0]["resources"]["requests"], json!({"cpu": "1", "memory": "1Gi"}));
        let keys = |volume: usize| pod["volumes"][volume]["secret"]["items"].as_array().unwrap().len();
        assert_eq!((keys(1), keys(2)), (2, 1));
    }
}
