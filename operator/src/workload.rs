//! The ConfigMap and the Deployment that run one resource.

use std::collections::BTreeMap;
use std::str::FromStr;

use k8s_openapi::DeepMerge;
use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec, DeploymentStrategy};
use k8s_openapi::api::core::v1::{
    ConfigMap, ConfigMapVolumeSource, Container, KeyToPath, PodSpec, PodTemplateSpec, ResourceRequirements,
    SecretVolumeSource, Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use serde_json::json;
use swale_crds::ResourceId;
use swale_crds::sink::Destination;

use crate::desired::{DesiredState, Work};

pub(crate) const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// The value of [`MANAGED_BY`], and the field manager of every write.
pub(crate) const MANAGER: &str = "swale-operator";

const VOLUME: &str = "stage";
const FOLDER: &str = "/etc/swale/stage";
const FILE: &str = "stage.json";
pub(crate) const SECRETS: &str = "/etc/swale/secrets";
/// The template's volume with the MQTT broker's credentials.
const BROKER_VOLUME: &str = "mqtt";

/// What all engine pods have in common: the image, the way to Kafka, probes and security settings.
#[derive(Clone, Debug)]
pub(crate) struct EnginePod {
    metadata: ObjectMeta,
    /// Without `engine`.
    spec: PodSpec,
    engine: Container,
}

impl FromStr for EnginePod {
    type Err = String;

    fn from_str(json: &str) -> Result<Self, String> {
        let template: PodTemplateSpec = serde_json::from_str(json).map_err(|error| error.to_string())?;
        let spec = template.spec.filter(|spec| !spec.containers.is_empty());
        let mut spec = spec.ok_or("spec.containers is empty; give the engine's container")?;
        let engine = spec.containers.remove(0);
        Ok(Self { metadata: template.metadata.unwrap_or_default(), spec, engine })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Workload {
    /// Named by its content, so that the pods restart exactly when that changes.
    pub(crate) config_map: ConfigMap,
    pub(crate) deployment: Deployment,
}

/// With the kind, since resources of two kinds may share a name.
pub(crate) fn deployment_name(id: &ResourceId) -> String {
    format!("{}-{}", id.kind, id.name).to_lowercase()
}

/// The labels that select a resource's pods. A selector can't change, so the microservice ID is not among them.
pub(crate) fn selector(id: &ResourceId) -> BTreeMap<String, String> {
    [("swale.dev/kind".into(), id.kind.to_string()), ("swale.dev/name".into(), id.name.clone())].into()
}

impl Workload {
    pub(crate) fn new(desired: &DesiredState, work: &Work, pod: &EnginePod) -> Self {
        let mut labels = pod.metadata.labels.clone().unwrap_or_default();
        labels.extend(selector(&desired.id));
        labels.insert(MANAGED_BY.into(), MANAGER.into());
        labels.insert("swale.dev/microservice-id".into(), work.stage.microservice_id.to_string());
        let owner = desired.object.controller_owner_ref(&desired.id.kind.api_resource());
        let metadata = |name: String| ObjectMeta {
            name: Some(name),
            labels: Some(labels.clone()),
            owner_references: owner.clone().map(|owner| vec![owner]),
            ..ObjectMeta::default()
        };

        let name = deployment_name(&desired.id);
        let config = json!(work.stage).to_string();
        let hash = work.stage.revision();
        let config_map = ConfigMap {
            metadata: metadata(format!("{name}-{hash}")),
            data: Some([(FILE.into(), config)].into()),
            immutable: Some(true),
            binary_data: None,
        };
        let spec = DeploymentSpec {
            replicas: Some(work.replicas()),
            selector: LabelSelector { match_labels: Some(selector(&desired.id)), match_expressions: None },
            // Pods of two configurations must never share a consumer group.
            strategy: Some(DeploymentStrategy { type_: Some("Recreate".into()), rolling_update: None }),
            // An old revision's ConfigMap is gone, so there is nothing to roll back to.
            revision_history_limit: Some(0),
            template: PodTemplateSpec {
                metadata: Some(ObjectMeta { labels: Some(labels.clone()), ..pod.metadata.clone() }),
                spec: Some(pod.running(work, config_map.name_any())),
            },
            ..DeploymentSpec::default()
        };
        Self {
            config_map,
            deployment: Deployment { metadata: metadata(name), spec: Some(spec), status: None },
        }
    }
}

impl EnginePod {
    fn running(&self, work: &Work, config_map: String) -> PodSpec {
        let mut engine = self.engine.clone();
        engine.args = Some(vec!["engine".into(), format!("--config={FOLDER}/{FILE}")]);
        let [requests, limits] = work.runtime.resources().map(|amounts| {
            (!amounts.is_empty())
                .then(|| amounts.into_iter().map(|(name, text)| (name, Quantity(text))).collect())
        });
        engine.resources.get_or_insert_default().merge_from(ResourceRequirements {
            requests,
            limits,
            claims: None,
        });
        let mut spec = self.spec.clone();
        let (volumes, mounts) =
            (spec.volumes.get_or_insert_default(), engine.volume_mounts.get_or_insert_default());
        let destination = work.stage.parameters.sink().map(|sink| &sink.destination);
        if !matches!(destination, Some(Destination::Mqtt { .. })) {
            volumes.retain(|volume| volume.name != BROKER_VOLUME);
            mounts.retain(|mount| mount.name != BROKER_VOLUME);
        }
        let mut mount = |name: &str, mount_path, volume| {
            mounts.push(VolumeMount { name: name.into(), mount_path, ..VolumeMount::default() });
            volumes.push(Volume { name: name.into(), ..volume });
        };
        let config_map = Some(ConfigMapVolumeSource { name: config_map, ..ConfigMapVolumeSource::default() });
        mount(VOLUME, FOLDER.into(), Volume { config_map, ..Volume::default() });
        for (volume, (name, key)) in ["secret", "second-secret"]
            .into_iter()
            .zip(destination.into_iter().flat_map(Destination::secrets))
        {
            let secret = SecretVolumeSource {
                secret_name: Some(name.into()),
                items: key.map(|key| vec![KeyToPath { key: key.into(), path: key.into(), mode: None }]),
                // So that the pod starts, and can say what is missing.
                optional: Some(true),
                default_mode: None,
            };
            mount(volume, format!("{SECRETS}/{name}"), Volume { secret: Some(secret), ..Volume::default() });
        }
        spec.containers.insert(0, engine);
        spec
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;
    use swale_crds::Stage;
    use swale_events::Timestamp;

    use super::*;
    use crate::fixtures::Namespace;

    fn workload(namespace: &mut Namespace, name: &str) -> Workload {
        let resources = json!({"requests": {"cpu": "10m", "memory": "32Mi"}});
        let pod = json!({"spec": {"containers": [{"name": "engine", "resources": resources}]}});
        let desired = namespace.pass(1_000, name);
        Workload::new(&desired, desired.outcome.as_ref().unwrap(), &pod.to_string().parse().unwrap())
    }

    fn spec(namespace: &mut Namespace, name: &str) -> Value {
        json!(workload(namespace, name).deployment.spec)
    }

    #[test]
    fn a_pod_is_given_its_own_stage_with_the_start_time() {
        let Workload { config_map, deployment } = workload(&mut Namespace::with_average(), "a");
        let stage = Stage::from_json(&config_map.data.as_ref().unwrap()[FILE]).unwrap();
        assert_eq!((stage.id.name.as_str(), stage.start_time), ("a", Some(Timestamp(1_000))));
        assert_eq!(deployment.name_any(), "windowedaverage-a");
        assert_eq!(deployment.owner_references()[0].uid, "uid-of-a");
        let pod = &json!(deployment)["spec"]["template"];
        assert_eq!(pod["spec"]["volumes"][0]["configMap"]["name"], config_map.name_any());
        assert_eq!(pod["metadata"]["labels"]["swale.dev/microservice-id"], "w_avg_temperature_300_60_1");
    }

    #[test]
    fn an_edit_changes_the_pods_that_it_concerns_and_no_selector() {
        let mut namespace = Namespace::with_average();
        let (splitter, average) = (spec(&mut namespace, "split"), spec(&mut namespace, "a"));
        namespace.spec("split")["quantities"] = json!(["temperature", "humidity"]);
        namespace.spec("a")["runtime"] = json!({"suspend": true});
        assert_ne!(spec(&mut namespace, "split")["template"], splitter["template"]);
        assert_eq!(spec(&mut namespace, "split")["selector"], splitter["selector"]);
        assert_eq!(spec(&mut namespace, "a")["template"], average["template"]);
    }

    #[test]
    fn a_resources_own_requests_override_the_charts_one_by_one() {
        let mut namespace = Namespace::with_average();
        namespace.spec("a")["runtime"] = json!({"resources": {"requests": {"cpu": 1}, "limits": {"cpu": 2}}});
        assert_eq!(
            spec(&mut namespace, "a")["template"]["spec"]["containers"][0]["resources"],
            json!({"requests": {"cpu": "1", "memory": "32Mi"}, "limits": {"cpu": "2"}})
        );
    }
}
