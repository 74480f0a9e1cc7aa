//! Brings Deployments, ConfigMaps and status to what a pass has planned. It talks to Kubernetes alone.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::sync::Arc;

use futures::{StreamExt, stream};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{DeleteParams, DynamicObject, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use sha2::{Digest, Sha256};
use swale_crds::{API_VERSION, Kind, Stage, Status, health_check};

use crate::cache::Snapshot;
use crate::desired::{DesiredState, Work};
use crate::event_recorder::EventRecorder;
use crate::pools::{self, Pool};
use crate::status::{Phase, Readiness, status};
use crate::workload::{EnginePod, MANAGER, PLAN_LABEL, POOL_LABEL, Workload, deployment_name};

const RESOURCES_AT_ONCE: usize = 16;

pub(crate) struct Applier {
    pub(crate) client: Client,
    pub(crate) namespace: String,
    engine_pod: EnginePod,
    event_recorder: EventRecorder,
    /// By the Deployment's name.
    applied: HashMap<String, Applied>,
    /// By pool, what Kubernetes has said against its workload in the last pass.
    refusals: HashMap<String, String>,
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
        Self {
            client,
            namespace,
            engine_pod,
            event_recorder,
            applied: HashMap::new(),
            refusals: HashMap::new(),
        }
    }

    /// Returns how many resources failed. `obstacle` says what keeps a stage from using its topics.
    pub(crate) async fn apply_all(
        &mut self,
        snapshot: &Snapshot,
        desired_states: &[DesiredState],
        topic_prefix: &str,
        obstacle: impl Fn(&Stage) -> Option<Readiness>,
    ) -> u64 {
        let mut pools = BTreeMap::new();
        for (name, workload) in pools::workloads(desired_states, topic_prefix, &obstacle, &self.engine_pod) {
            pools.insert(name, Pool::look(name, workload, snapshot, self.refusals.get(name)).await);
        }
        let reconciles = stream::iter(desired_states).map(|desired| {
            let pool = desired.planned.pool.as_deref().and_then(|name| pools.get(name));
            ResourceReconcile::new(self, snapshot, desired, pool).reconcile(&obstacle)
        });
        let results: Vec<_> = reconciles.buffered(RESOURCES_AT_ONCE).collect().await;
        let (mut applied, mut errors) = (HashMap::new(), Vec::new());
        self.refusals.clear();
        for (name, pool) in &pools {
            // Times are stored before any pod has them, or an operator that died in between would choose others.
            let is_unstored = |(desired, result): (&DesiredState, &kube::Result<_>)| {
                desired.planned.pool.as_deref() == Some(name) && desired.has_new_times() && result.is_err()
            };
            if desired_states.iter().zip(&results).any(is_unstored) {
                continue;
            }
            match self.apply_pool(snapshot, pool).await {
                Ok(live) => {
                    drop(applied.insert(live.name_any(), Applied::new(&pool.workload.deployment, &live)))
                }
                Err(error) => {
                    if let kube::Error::Api(refusal) = &error
                        && !is_outdated(&error)
                    {
                        self.refusals.insert((*name).into(), refusal.message.clone());
                    }
                    errors.push((pool.workload.deployment.name_any(), error));
                }
            }
        }
        if let Err(error) = self.delete_pools_but(snapshot, &pools).await {
            errors.push(("an empty pool".into(), error));
        }
        if let Err(error) = self.add_health_checks(desired_states).await {
            errors.push(("a new HealthCheck".into(), error));
        }
        for (desired, result) in desired_states.iter().zip(results) {
            match result {
                Ok(own) => applied.extend(own.map(|own| (deployment_name(&desired.id), own))),
                Err(error) => errors.push((desired.id.to_string(), error)),
            }
        }
        self.applied = applied;
        errors.retain(|(_, error)| !is_outdated(error));
        errors
            .iter()
            .for_each(|(resource, error)| tracing::warn!(resource, %error, "can't reconcile; trying again"));
        errors.len() as u64
    }

    /// Writes only what differs.
    async fn apply_workload(
        &self,
        snapshot: &Snapshot,
        workload: &Workload,
    ) -> kube::Result<Arc<Deployment>> {
        let Workload { config_map, deployment } = workload;
        if !snapshot.config_maps.iter().any(|live| has_metadata(&live.metadata, &config_map.metadata)) {
            self.apply(config_map).await?;
        }
        let name = deployment.name_any();
        let untouched = snapshot.deployments.get(&name).filter(|live| {
            has_metadata(&live.metadata, &deployment.metadata)
                && self.applied.get(&name) == Some(&Applied::new(deployment, live))
        });
        match untouched {
            Some(live) => Ok(live.clone()),
            None => self.apply(deployment).await.map(Arc::new),
        }
    }

    async fn apply_pool(&self, snapshot: &Snapshot, pool: &Pool) -> kube::Result<Arc<Deployment>> {
        let live = self.apply_workload(snapshot, &pool.workload).await?;
        // A change of a pod makes the kubelet update the ConfigMap's file now, and not within a minute or two.
        let plan = pool.workload.config_map.labels().get(PLAN_LABEL);
        let (pods, patch) =
            (self.api::<Pod>(), Patch::Merge(json!({"metadata": {"labels": {PLAN_LABEL: plan}}})));
        for pod in pool.pods.iter().filter(|pod| pod.labels().get(PLAN_LABEL) != plan) {
            pods.patch(&pod.name_any(), &PatchParams::default(), &patch).await?;
        }
        Ok(live)
    }

    async fn delete_pools_but(&self, snapshot: &Snapshot, kept: &BTreeMap<&str, Pool>) -> kube::Result<()> {
        let is_left = |labels: &BTreeMap<String, String>| {
            labels.get(POOL_LABEL).is_some_and(|pool| !kept.contains_key(&**pool))
        };
        for deployment in snapshot.deployments.values().filter(|deployment| is_left(deployment.labels())) {
            self.delete(&**deployment).await?;
        }
        for config_map in snapshot.config_maps.iter().filter(|config_map| is_left(config_map.labels())) {
            self.delete(&**config_map).await?;
        }
        Ok(())
    }

    /// For resources that have no pods of their own: writes each one's status, and deletes any workload that it had.
    pub(crate) async fn report_all(
        &self,
        snapshot: &Snapshot,
        desired_states: &[DesiredState],
        readiness: impl Fn(&Work) -> Readiness,
    ) -> kube::Result<()> {
        let reports = stream::iter(desired_states).map(async |desired| {
            let mut reconcile = ResourceReconcile::new(self, snapshot, desired, None);
            reconcile.delete_workload().await?;
            reconcile.report(&desired.outcome.as_ref().map_or_else(Readiness::clone, &readiness)).await
        });
        reports
            .buffered(RESOURCES_AT_ONCE)
            .collect::<Vec<_>>()
            .await
            .into_iter()
            .collect::<kube::Result<()>>()?;
        self.add_health_checks(desired_states).await?;
        self.delete_pools_but(snapshot, &BTreeMap::new()).await
    }

    /// The next pass then runs each like any resource. Kubernetes deletes it with its Ingestion.
    async fn add_health_checks(&self, desired_states: &[DesiredState]) -> kube::Result<()> {
        let kind = Kind::HealthCheck.api_resource();
        let api = Api::<DynamicObject>::namespaced_with(self.client.clone(), &self.namespace, &kind);
        for ingestion in desired_states.iter().filter(|desired| desired.lacks_health_check) {
            let mut check = DynamicObject::new(&ingestion.id.name, &kind)
                .data(json!({"spec": health_check::spec_for(&ingestion.id)}));
            check.owner_references_mut().extend(ingestion.object.owner_ref(&Kind::Ingestion.api_resource()));
            match api.create(&PostParams::default(), &check).await {
                Err(kube::Error::Api(status)) if status.is_already_exists() => {}
                created => drop(created?),
            }
        }
        Ok(())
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

/// A sort of object that the operator makes or changes.
trait Owned:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + Serialize + DeserializeOwned
{
}
impl Owned for ConfigMap {}
impl Owned for Deployment {}
impl Owned for Pod {}

/// Whether the snapshot was behind. The change that it missed brings another pass.
fn is_outdated(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.is_conflict() || status.is_not_found())
}

/// One resource's part of a pass.
struct ResourceReconcile<'a> {
    applier: &'a Applier,
    snapshot: &'a Snapshot,
    desired: &'a DesiredState,
    pool: Option<&'a Pool>,
    /// The resource's status and version, and its Deployment, as its writes have left them.
    status: Status,
    version: Option<String>,
    deployment: Option<Arc<Deployment>>,
    applied: Option<Applied>,
}

impl<'a> ResourceReconcile<'a> {
    fn new(
        applier: &'a Applier,
        snapshot: &'a Snapshot,
        desired: &'a DesiredState,
        pool: Option<&'a Pool>,
    ) -> Self {
        Self {
            applier,
            snapshot,
            desired,
            pool,
            status: desired.recorded.clone(),
            version: desired.object.resource_version(),
            deployment: snapshot.deployments.get(&deployment_name(&desired.id)).cloned(),
            applied: applier.applied.get(&deployment_name(&desired.id)).cloned(),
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
        if let Some(pool) = self.pool {
            self.report(&pool.readiness(work)).await?;
            self.applied = None;
            return self.delete_workload().await;
        }
        // Stored before any pod has them, or an operator that died in between would choose others.
        if self.desired.has_new_times() {
            self.report(&Readiness::starting(0, work.replicas())).await?;
        }
        let workload = Workload::new(self.desired, work, &self.applier.engine_pod);
        match self.applier.apply_workload(self.snapshot, &workload).await {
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

    async fn delete_config_maps_but(&self, kept: Option<&ConfigMap>) -> kube::Result<()> {
        let (uid, kept) = (self.desired.object.uid(), kept.map(ConfigMap::name_any));
        for config_map in &self.snapshot.config_maps {
            let is_ours = config_map.owner_references().iter().any(|owner| Some(&owner.uid) == uid.as_ref());
            if is_ours && !config_map.labels().contains_key(POOL_LABEL) && config_map.metadata.name != kept {
                self.applier.delete(&**config_map).await?;
            }
        }
        Ok(())
    }

    /// Fails with a conflict if the resource has changed since the snapshot.
    async fn report(&mut self, readiness: &Readiness) -> kube::Result<()> {
        let (id, Applier { client, namespace, .. }) = (&self.desired.id, self.applier);
        let readiness = &readiness.behind(self.desired.refusal.as_ref());
        let pods = self.pool.map_or(&self.deployment, |pool| &pool.deployment).as_deref();
        let status = status(self.desired, &self.status, readiness, pods, jiff::Timestamp::now());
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
