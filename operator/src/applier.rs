//! Brings Deployments, ConfigMaps and status to what a pass has planned. It talks to Kubernetes alone.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;

use futures::{StreamExt, stream};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, DynamicObject, ObjectMeta, Patch, PatchParams, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use sha2::{Digest, Sha256};
use swale_crds::{API_VERSION, ResourceId, Stage, Status};

use crate::cache::Snapshot;
use crate::desired::{DesiredState, Work};
use crate::event_recorder::EventRecorder;
use crate::status::{Phase, Readiness, status};
use crate::workload::{EnginePod, MANAGER, Workload, deployment_name};

const RESOURCES_AT_ONCE: usize = 16;

pub(crate) struct Applier {
    pub(crate) client: Client,
    pub(crate) namespace: String,
    engine_pod: EnginePod,
    event_recorder: EventRecorder,
    applied: HashMap<ResourceId, Applied>,
}

/// What a Deployment was told to be, and what it was then. While both stay so, there is nothing to apply.
/// Comparing the specs would not do, since the API server fills in defaults and respells quantities.
#[derive(Clone, PartialEq)]
struct Applied {
    desired: [u8; 32],
    uid: Option<String>,
    generation: Option<i64>,
}

impl Applied {
    fn new(desired: &Deployment, live: &Deployment) -> Self {
        let desired = Sha256::digest(json!(desired).to_string()).into();
        Self { desired, uid: live.uid(), generation: live.metadata.generation }
    }
}

impl Applier {
    pub(crate) fn new(client: Client, namespace: String, engine_pod: EnginePod) -> Self {
        let event_recorder = EventRecorder::start(client.clone());
        Self { client, namespace, engine_pod, event_recorder, applied: HashMap::new() }
    }

    /// Returns how many resources failed. `obstacle` says what keeps a stage from using its topics.
    pub(crate) async fn apply_all(
        &mut self,
        snapshot: &Snapshot,
        desired_states: &[DesiredState],
        obstacle: impl Fn(&Stage) -> Option<Readiness>,
    ) -> u64 {
        let reconciles = stream::iter(desired_states)
            .map(|desired| ResourceReconcile::new(self, snapshot, desired).reconcile(&obstacle));
        let results: Vec<_> = reconciles.buffered(RESOURCES_AT_ONCE).collect().await;
        self.applied.clear();
        let mut failures = 0;
        for (desired, result) in desired_states.iter().zip(results) {
            match result {
                Ok(applied) => self.applied.extend(applied.map(|applied| (desired.id.clone(), applied))),
                // The snapshot was behind, and the change that it missed brings another pass.
                Err(kube::Error::Api(status)) if status.is_conflict() || status.is_not_found() => {}
                Err(error) => {
                    tracing::warn!(resource = %desired.id, %error, "can't reconcile; trying again");
                    failures += 1;
                }
            }
        }
        failures
    }

    /// For resources that have no pods of their own: writes each one's status, and deletes any workload that it had.
    pub(crate) async fn report_all(
        &self,
        snapshot: &Snapshot,
        desired_states: &[DesiredState],
        readiness: impl Fn(&Work) -> Readiness,
    ) -> kube::Result<()> {
        let reports = stream::iter(desired_states).map(async |desired| {
            let mut reconcile = ResourceReconcile::new(self, snapshot, desired);
            reconcile.delete_workload().await?;
            reconcile.report(&desired.outcome.as_ref().map_or_else(Readiness::clone, &readiness)).await
        });
        reports.buffered(RESOURCES_AT_ONCE).collect::<Vec<_>>().await.into_iter().collect()
    }

    fn api<K: Owned>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    async fn apply<K: Owned>(&self, object: &K) -> kube::Result<K> {
        self.api()
            .patch(&object.name_any(), &PatchParams::apply(MANAGER).force(), &Patch::Apply(object))
            .await
    }

    async fn delete<K: Owned>(&self, object: &K) -> kube::Result<()> {
        let this_one = Preconditions { uid: object.uid(), resource_version: None };
        let params = DeleteParams::background().preconditions(this_one);
        match self.api::<K>().delete(&object.name_any(), &params).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            result => result.map(drop),
        }
    }
}

/// A sort of object that the operator makes.
trait Owned:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + Serialize + DeserializeOwned
{
}
impl Owned for ConfigMap {}
impl Owned for Deployment {}

/// One resource's part of a pass.
struct ResourceReconcile<'a> {
    applier: &'a Applier,
    snapshot: &'a Snapshot,
    desired: &'a DesiredState,
    /// The resource's status and version, and its Deployment, as its writes have left them.
    status: Status,
    version: Option<String>,
    deployment: Option<Arc<Deployment>>,
    applied: Option<Applied>,
}

impl<'a> ResourceReconcile<'a> {
    fn new(applier: &'a Applier, snapshot: &'a Snapshot, desired: &'a DesiredState) -> Self {
        Self {
            applier,
            snapshot,
            desired,
            status: desired.recorded.clone(),
            version: desired.object.resource_version(),
            deployment: snapshot.deployments.get(&deployment_name(&desired.id)).cloned(),
            applied: applier.applied.get(&desired.id).cloned(),
        }
    }

    async fn reconcile(
        mut self,
        obstacle: impl Fn(&Stage) -> Option<Readiness>,
    ) -> kube::Result<Option<Applied>> {
        let desired = self.desired;
        let obstacle = match &desired.outcome {
            Ok(work) => match obstacle(&work.stage) {
                // Stopping needs no Kafka.
                Some(obstacle) if work.replicas() > 0 => obstacle,
                _ => return self.run(work).await.map(|()| self.applied),
            },
            Err(readiness) => readiness.clone(),
        };
        self.report(&obstacle).await?;
        // While Kafka is away the pods stay as they are, and carry on by themselves when it is back.
        if obstacle.phase == Phase::Stalled {
            self.delete_workload().await?;
        }
        Ok(self.applied)
    }

    async fn delete_workload(&self) -> kube::Result<()> {
        if let Some(deployment) = &self.deployment {
            self.applier.delete(&**deployment).await?;
        }
        self.delete_config_maps_but(None).await
    }

    async fn run(&mut self, work: &Work) -> kube::Result<()> {
        // Stored before any pod has it, or an operator that died in between would choose a second one.
        if self.desired.planned.start_time != self.status.start_time {
            self.report(&Readiness::starting(0, work.replicas())).await?;
        }
        let workload = Workload::new(self.desired, work, &self.applier.engine_pod);
        match self.apply(&workload).await {
            Ok(deployment) => {
                let readiness = Readiness::of_rollout(&deployment, &self.snapshot.pods);
                self.applied = Some(Applied::new(&workload.deployment, &deployment));
                self.deployment = Some(deployment);
                self.report(&readiness).await?;
                self.delete_config_maps_but(Some(&workload.config_map)).await
            }
            Err(error) => {
                if let kube::Error::Api(refusal) = &error {
                    self.report(&Readiness::new(Phase::Reconciling, "ApplyFailed", &refusal.message)).await?;
                }
                Err(error)
            }
        }
    }

    async fn apply(&self, Workload { config_map, deployment }: &Workload) -> kube::Result<Arc<Deployment>> {
        if !self.snapshot.config_maps.iter().any(|live| has_metadata(&live.metadata, &config_map.metadata)) {
            self.applier.apply(config_map).await?;
        }
        let untouched = self.deployment.clone().filter(|live| {
            has_metadata(&live.metadata, &deployment.metadata)
                && self.applied == Some(Applied::new(deployment, live))
        });
        match untouched {
            Some(live) => Ok(live),
            None => self.applier.apply(deployment).await.map(Arc::new),
        }
    }

    async fn delete_config_maps_but(&self, kept: Option<&ConfigMap>) -> kube::Result<()> {
        let (uid, kept) = (self.desired.object.uid(), kept.map(ConfigMap::name_any));
        for config_map in &self.snapshot.config_maps {
            let is_ours = config_map.owner_references().iter().any(|owner| Some(&owner.uid) == uid.as_ref());
            if is_ours && config_map.metadata.name != kept {
                self.applier.delete(&**config_map).await?;
            }
        }
        Ok(())
    }

    /// Fails with a conflict if the resource has changed since the snapshot.
    async fn report(&mut self, readiness: &Readiness) -> kube::Result<()> {
        let (id, Applier { client, namespace, .. }) = (&self.desired.id, self.applier);
        let readiness = &readiness.behind(self.desired.refusal.as_ref());
        let status =
            status(self.desired, &self.status, readiness, self.deployment.as_deref(), jiff::Timestamp::now());
        if status == self.status {
            return Ok(());
        }
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &id.kind.api_resource());
        let metadata = json!({"resourceVersion": self.version});
        let patch =
            json!({"apiVersion": API_VERSION, "kind": id.kind, "metadata": metadata, "status": status});
        let written =
            api.patch_status(&id.name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(patch)).await?;
        if self.status.conditions.first().is_none_or(|ready| ready.reason != readiness.reason) {
            self.applier.event_recorder.announce(self.desired, readiness);
        }
        (self.status, self.version) = (status, written.resource_version());
        Ok(())
    }
}

/// Whether `live` has the name, owners and labels of `desired`, none of which count towards a generation.
fn has_metadata(live: &ObjectMeta, desired: &ObjectMeta) -> bool {
    let has_owner = |owner| live.owner_references.iter().flatten().any(|has| has == owner);
    let has_label = |(label, value): (&String, &String)| {
        live.labels.as_ref().is_some_and(|labels| labels.get(label) == Some(value))
    };
    live.name == desired.name
        && desired.owner_references.iter().flatten().all(has_owner)
        && desired.labels.iter().flatten().all(has_label)
}
