//! The embedded placement: one pod, which the chart makes, runs all resources. The operator hands it the plan in a
//! ConfigMap, mounts the Sinks' Secrets in it, and asks it how each resource is doing.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use swale_crds::{ResourceSummary, SitePlan};

use crate::desired::{DesiredState, Work};
use crate::site_status::{self, Statuses};
use crate::status::{Phase, Readiness};
use crate::totals::Reaches;
use crate::workload::{MANAGER, SECRETS};

const SITE: &str = "swale-site";
const SITE_LABELS: &str = "app.kubernetes.io/name=swale,app.kubernetes.io/component=site";
const PLAN: &str = "swale-plan";
/// On the pod. A change makes the kubelet update the ConfigMap's file now, and not within a minute or two.
const PLAN_ANNOTATION: &str = "swale.dev/plan-version";

/// The site as one pass finds it.
pub(crate) struct EmbeddedSite {
    client: Client,
    namespace: String,
    deployment: Deployment,
    pods: Vec<Arc<Pod>>,
    statuses: Statuses,
}

impl EmbeddedSite {
    pub(crate) async fn look(client: &Client, namespace: &str) -> kube::Result<Self> {
        let deployment = Api::<Deployment>::namespaced(client.clone(), namespace).get(SITE).await?;
        let pods = Api::<Pod>::namespaced(client.clone(), namespace)
            .list(&ListParams::default().labels(SITE_LABELS))
            .await?;
        let pods: Vec<_> =
            pods.into_iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()).map(Arc::new).collect();
        let statuses = site_status::ask(pods.first().map(Arc::as_ref)).await;
        Ok(Self { client: client.clone(), namespace: namespace.into(), deployment, pods, statuses })
    }

    pub(crate) fn reaches(&self) -> Reaches {
        let statuses = self.statuses.as_ref().map_err(|cause| format!("{SITE} doesn't answer: {cause}"))?;
        let reaches = statuses.values().map(|status| &status.reaches).find(|reaches| !reaches.is_empty());
        reaches.cloned().ok_or_else(|| format!("{SITE} has yet to say which readings it keeps"))
    }

    pub(crate) fn readiness(&self, work: &Work, plan: &SitePlan) -> Readiness {
        let id = work.stage.id.to_string();
        if work.replicas() == 0 {
            return Readiness::suspended();
        }
        if plan.paused.contains(&work.stage) {
            return Readiness::new(
                Phase::Suspended,
                "SourceSuspended",
                "it reads a resource that is suspended; the position is kept",
            );
        }
        let rollout = Readiness::of_rollout(&self.deployment, &self.pods);
        let status = match &self.statuses {
            _ if rollout.phase != Phase::Ready => return rollout,
            Ok(statuses) => statuses.get(&id).filter(|status| status.revision == work.stage.revision()),
            Err(cause) => {
                return Readiness::new(
                    Phase::Reconciling,
                    "RollingOut",
                    format!("{SITE} doesn't answer: {cause}"),
                );
            }
        };
        match status {
            None => {
                Readiness::new(Phase::Reconciling, "RollingOut", format!("{SITE} has yet to take the plan"))
            }
            Some(status) if status.condition.is_running() => {
                Readiness::new(Phase::Ready, "Running", format!("it runs in {SITE}"))
            }
            Some(status) => Readiness::of_run(&status.condition),
        }
    }

    /// Writes only what differs. The pod restarts only for a change in the Secrets that Sinks name.
    pub(crate) async fn hand_over(&self, plan: &SitePlan) -> kube::Result<()> {
        let apply = PatchParams::apply(MANAGER).force();
        let (maps, data) = (
            Api::<ConfigMap>::namespaced(self.client.clone(), &self.namespace),
            json!({"plan.json": json!(plan).to_string()}),
        );
        let owners = Vec::from_iter(kube::Resource::owner_ref(&self.deployment, &()));
        let map = match maps
            .get_opt(PLAN)
            .await?
            .filter(|map| json!(map.data) == data && map.owner_references() == owners)
        {
            Some(map) => map,
            None => {
                let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": PLAN, "ownerReferences": owners}, "data": data});
                maps.patch(PLAN, &apply, &Patch::Apply(map)).await?
            }
        };
        let (version, pods) =
            (map.resource_version(), Api::<Pod>::namespaced(self.client.clone(), &self.namespace));
        for pod in self.pods.iter().filter(|pod| pod.annotations().get(PLAN_ANNOTATION) != version.as_ref()) {
            let patch = Patch::Merge(json!({"metadata": {"annotations": {PLAN_ANNOTATION: version}}}));
            pods.patch(&pod.name_any(), &PatchParams::default(), &patch).await?;
        }
        let secrets = plan.stages.iter().flat_map(|stage| stage.parameters.secrets().into_keys());
        let secrets: BTreeSet<_> = secrets.collect();
        if secrets != self.mounted_secrets() {
            let deployments = Api::<Deployment>::namespaced(self.client.clone(), &self.namespace);
            deployments.patch(SITE, &apply, &Patch::Apply(with_secrets(&secrets))).await?;
        }
        Ok(())
    }

    fn mounted_secrets(&self) -> BTreeSet<&str> {
        let volumes = self
            .deployment
            .spec
            .iter()
            .flat_map(|spec| &spec.template.spec)
            .flat_map(|pod| &pod.volumes)
            .flatten();
        let ours = volumes.filter(|volume| volume.name.starts_with("sink-secret-"));
        ours.filter_map(|volume| volume.secret.as_ref()?.secret_name.as_deref()).collect()
    }
}

/// What the site is to run, and what its console is to say of the rest.
pub(crate) fn site_plan(desired_states: &[DesiredState]) -> SitePlan {
    let works = || desired_states.iter().flat_map(|desired| &desired.outcome);
    let suspended: Vec<_> =
        works().filter(|work| work.replicas() == 0).map(|work| work.stage.id.clone()).collect();
    let mut plan = SitePlan::new(works().map(|work| work.stage.clone()).collect(), &suspended);
    for DesiredState { id, outcome, refusal, .. } in desired_states {
        let stalled = outcome.as_ref().err().filter(|readiness| readiness.phase == Phase::Stalled);
        if let Some(Readiness { reason, message, .. }) = refusal.as_ref().or(stalled) {
            plan.conditions.push(ResourceSummary::not_ready(id, reason, message.clone()));
        }
    }
    plan
}

/// The operator's part of the site's Deployment.
fn with_secrets(secrets: &BTreeSet<&str>) -> Value {
    let named = || secrets.iter().enumerate().map(|(nth, secret)| (format!("sink-secret-{nth}"), secret));
    // Optional, so that the pod starts, and can say what is missing.
    let volumes: Value = named()
        .map(|(name, secret)| json!({"name": name, "secret": {"secretName": secret, "optional": true}}))
        .collect();
    let mounts: Value = named().map(|(name, secret)| json!({"name": name, "mountPath": format!("{SECRETS}/{secret}"), "readOnly": true})).collect();
    let pod = json!({"volumes": volumes, "containers": [{"name": "site", "volumeMounts": mounts}]});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": SITE}, "spec": {"template": {"spec": pod}}})
}
