//! The ConfigMap and the Deployment that run one resource, or a pool of them.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use k8s_openapi::DeepMerge;
use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec, DeploymentStrategy};
use k8s_openapi::api::core::v1::{
    ConfigMap, ConfigMapVolumeSource, Container, KeyToPath, PodSpec, PodTemplateSpec, ResourceRequirements,
    SecretVolumeSource, Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference};
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use serde_json::json;
use sha2::{Digest, Sha256};
use swale_crds::sink::Destination;
use swale_crds::{PoolPlan, ResourceId};

use crate::desired::{DesiredState, Work};

pub(crate) const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// The value of [`MANAGED_BY`], and the field manager of every write.
pub(crate) const MANAGER: &str = "swale-operator";

pub(crate) const POOL_LABEL: &str = "swale.dev/pool";
/// On a pool's ConfigMap, a hash of its plan.
pub(crate) const PLAN_LABEL: &str = "swale.dev/plan";

const VOLUME: &str = "stage";
const FOLDER: &str = "/etc/swale/stage";
const FILE: &str = "stage.json";
const POOL_FILE: &str = "pool.json";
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
    /// A resource's is named by its content, so that the pods restart exactly when that changes. A pool's is changed in
    /// place, and its pods read it again.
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

pub(crate) fn pool_deployment_name(pool: &str) -> String {
    format!("pool-{pool}")
}

pub(crate) fn pool_selector(pool: &str) -> BTreeMap<String, String> {
    [(POOL_LABEL.into(), pool.into())].into()
}

impl Workload {
    pub(crate) fn new(desired: &DesiredState, work: &Work, pod: &EnginePod) -> Self {
        let (name, mut labels) = (deployment_name(&desired.id), pod.labels(selector(&desired.id)));
        labels.insert("swale.dev/microservice-id".into(), work.stage.microservice_id.to_string());
        let owner = desired.object.controller_owner_ref(&desired.id.kind.api_resource());
        let metadata = ObjectMeta {
            labels: Some(labels),
            owner_references: owner.map(|owner| vec![owner]),
            ..ObjectMeta::default()
        };
        let config_map = ConfigMap {
            metadata: ObjectMeta {
                name: Some(format!("{name}-{}", work.stage.revision())),
                ..metadata.clone()
            },
            data: Some([(FILE.into(), json!(work.stage).to_string())].into()),
            immutable: Some(true),
            binary_data: None,
        };
        let running = pod.running(&[work], &format!("--config={FOLDER}/{FILE}"), config_map.name_any());
        // Pods of two configurations must never share a resource's consumer group.
        let spec = pod.deployment(selector(&desired.id), &metadata, running, work.replicas(), "Recreate");
        let metadata = ObjectMeta { name: Some(name), ..metadata };
        Self { config_map, deployment: Deployment { metadata, spec: Some(spec), status: None } }
    }

    /// `works` are those in the `plan`. Kubernetes deletes the pool with the last of its `owners`.
    pub(crate) fn of_pool(
        plan: &PoolPlan,
        works: &[&Work],
        owners: Vec<OwnerReference>,
        pod: &EnginePod,
    ) -> Self {
        let (name, json) = (pool_deployment_name(&plan.name), json!(plan).to_string());
        let metadata = ObjectMeta {
            name: Some(name.clone()),
            labels: Some(pod.labels(pool_selector(&plan.name))),
            owner_references: Some(owners),
            ..ObjectMeta::default()
        };
        let hash = hex::encode(&Sha256::digest(&json)[..5]);
        let data = Some([(POOL_FILE.into(), json)].into());
        let mut config_map = ConfigMap { metadata: metadata.clone(), data, ..ConfigMap::default() };
        config_map.labels_mut().insert(PLAN_LABEL.into(), hash);
        let running = pod.running(works, &format!("--pool={FOLDER}/{POOL_FILE}"), name);
        let replicas = works.iter().map(|work| work.replicas()).max().unwrap_or(0);
        let spec = pod.deployment(pool_selector(&plan.name), &metadata, running, replicas, "RollingUpdate");
        Self { config_map, deployment: Deployment { metadata, spec: Some(spec), status: None } }
    }
}

impl EnginePod {
    fn labels(&self, selector: BTreeMap<String, String>) -> BTreeMap<String, String> {
        let shared = self.metadata.labels.clone().into_iter().flatten();
        shared.chain(selector).chain([(MANAGED_BY.into(), MANAGER.into())]).collect()
    }

    fn deployment(
        &self,
        selector: BTreeMap<String, String>,
        ObjectMeta { labels, .. }: &ObjectMeta,
        pod: PodSpec,
        replicas: i32,
        strategy: &str,
    ) -> DeploymentSpec {
        DeploymentSpec {
            replicas: Some(replicas),
            selector: LabelSelector { match_labels: Some(selector), match_expressions: None },
            strategy: Some(DeploymentStrategy { type_: Some(strategy.into()), rolling_update: None }),
            // An old revision's configuration is gone, so there is nothing to roll back to.
            revision_history_limit: Some(0),
            template: PodTemplateSpec {
                metadata: Some(ObjectMeta { labels: labels.clone(), ..self.metadata.clone() }),
                spec: Some(pod),
            },
            ..DeploymentSpec::default()
        }
    }

    fn running(&self, works: &[&Work], argument: &str, config_map: String) -> PodSpec {
        let mut engine = self.engine.clone();
        engine.args = Some(vec!["engine".into(), argument.into()]);
        let [requests, limits] = [0, 1].map(|which| {
            let mut amounts: Vec<_> =
                works.iter().flat_map(|work| work.runtime.resources()[which].clone()).collect();
            // Of several amounts of one thing, a map keeps the last.
            amounts.sort_by(|(_, one), (_, other)| magnitude(one).total_cmp(&magnitude(other)));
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
        let destinations =
            || works.iter().filter_map(|work| Some(&work.stage.parameters.sink()?.destination));
        if !destinations().any(Destination::is_mqtt) {
            volumes.retain(|volume| volume.name != BROKER_VOLUME);
            mounts.retain(|mount| mount.name != BROKER_VOLUME);
        }
        let mut mount = |name: &str, mount_path, volume| {
            mounts.push(VolumeMount { name: name.into(), mount_path, ..VolumeMount::default() });
            volumes.push(Volume { name: name.into(), ..volume });
        };
        let config_map = Some(ConfigMapVolumeSource { name: config_map, ..ConfigMapVolumeSource::default() });
        mount(VOLUME, FOLDER.into(), Volume { config_map, ..Volume::default() });
        // A large report goes by way of temporary files, and the pod's root is read-only.
        if works.iter().any(|work| work.stage.parameters.report().is_some()) {
            mount(
                "scratch",
                "/tmp".into(),
                Volume { empty_dir: Some(Default::default()), ..Volume::default() },
            );
        }
        // Each Secret's keys that are needed. None stands for all of them.
        let mut secrets = BTreeMap::<_, BTreeSet<_>>::new();
        for (name, key) in works.iter().flat_map(|work| work.stage.parameters.secrets()) {
            secrets.entry(name).or_default().insert(key);
        }
        let volume_names = ["secret".into(), "second-secret".into()]
            .into_iter()
            .chain((3..).map(|nth| format!("secret-{nth}")));
        for (volume, (name, keys)) in volume_names.zip(secrets) {
            let item =
                |key: Option<&str>| Some(KeyToPath { key: key?.into(), path: key?.into(), mode: None });
            let secret = SecretVolumeSource {
                secret_name: Some(name.into()),
                items: keys.into_iter().map(item).collect(),
                // So that the pod starts, and can say what is missing.
                optional: Some(true),
                default_mode: None,
            };
            mount(&volume, format!("{SECRETS}/{name}"), Volume { secret: Some(secret), ..Volume::default() });
        }
        spec.containers.insert(0, engine);
        spec
    }
}

/// The size of a Kubernetes quantity, such as `50m` or `1.5Gi`. Kubernetes itself reports one that is malformed.
pub(crate) fn magnitude(quantity: &str) -> f64 {
    let (text, base) = quantity.strip_suffix('i').map_or((quantity, 1_000_f64), |text| (text, 1_024.0));
    let suffixes = [('m', -1), ('k', 1), ('K', 1), ('M', 2), ('G', 3), ('T', 4), ('P', 5), ('E', 6)];
    let scaled = suffixes.into_iter().find_map(|(suffix, power)| Some((text.strip_suffix(suffix)?, power)));
    let (number, power) = scaled.unwrap_or((text, 0));
    number.parse().unwrap_or(f64::INFINITY) * base.powi(power)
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
    fn a_reports_pod_has_its_mail_servers_secret_and_a_folder_to_write_in() {
        let mut namespace = Namespace::with_average();
        let email = json!({"to": ["a@b"], "serverFrom": {"name": "smtp"}});
        let report = json!({"every": "Week", "inputs": [{"quantity": "temperature"}], "email": email});
        namespace.add(swale_crds::Kind::Report, "week", report);
        let volumes = &spec(&mut namespace, "week")["template"]["spec"]["volumes"];
        assert_eq!(
            (&volumes[1]["emptyDir"], &volumes[2]["secret"]["secretName"]),
            (&json!({}), &json!("smtp"))
        );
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
