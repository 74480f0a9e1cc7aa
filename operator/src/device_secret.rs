//! The Secrets that hold a release's lists of tokens. `swale token` edits that of the devices, with the rights of whoever
//! runs it, and the operator that of the agents.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Pod, Secret, Service};
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use swale_device_tokens::{AGENTS_FILE, DEVICES_FILE, DeviceList, MAX_SECRET_BYTES};

/// The pods that mount a list, or a token on one.
const READERS: &str =
    "app.kubernetes.io/name=swale,app.kubernetes.io/component in (gateway,gateway-mqtt,site,mosquitto,agent)";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Kubernetes(Box<kube::Error>),
    #[error("it has no release of Swale")]
    NoRelease,
    #[error(
        "the tokens would be over the 1 MiB that a Secret holds; give one token several nodes, or use shorter names"
    )]
    Full,
    #[error("the Secret {0}: {1}")]
    Unreadable(&'static str, String),
}

pub struct DeviceSecret {
    client: Client,
    namespace: String,
    name: &'static str,
    key: &'static str,
}

pub struct Edited<T> {
    pub outcome: T,
    pub has_changed: bool,
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::Kubernetes(error.into())
    }
}

impl DeviceSecret {
    /// That of the devices, in the cluster of kubectl's context.
    pub async fn open(namespace: &str) -> Result<Self, Error> {
        let client = Client::try_default().await?;
        Api::<Service>::namespaced(client.clone(), namespace)
            .get_opt("swale-gateway")
            .await?
            .ok_or(Error::NoRelease)?;
        Ok(Self::of_devices(client, namespace))
    }

    pub(crate) fn of_devices(client: Client, namespace: &str) -> Self {
        Self { client, namespace: namespace.into(), name: "swale-device-tokens", key: DEVICES_FILE }
    }

    pub(crate) fn of_agents(client: Client, namespace: &str) -> Self {
        Self { client, namespace: namespace.into(), name: "swale-agent-tokens", key: AGENTS_FILE }
    }

    fn secrets(&self) -> Api<Secret> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub async fn read(&self) -> Result<DeviceList, Error> {
        self.list_in(&self.secrets().get_opt(self.name).await?.unwrap_or_default())
    }

    fn list_in(&self, secret: &Secret) -> Result<DeviceList, Error> {
        let bytes = secret.data.as_ref().and_then(|data| data.get(self.key));
        DeviceList::from_bytes(bytes.map_or(&[], |bytes| &bytes.0))
            .map_err(|cause| Error::Unreadable(self.name, cause))
    }

    /// `change` is called again if another program changes the list meanwhile. A list that was stored unhashed is always
    /// written. The Secret has no owner, so the tokens outlive an uninstall.
    pub async fn edit<T>(&self, mut change: impl FnMut(&mut DeviceList) -> T) -> Result<Edited<T>, Error> {
        loop {
            let mut secret = self.secrets().get_opt(self.name).await?.unwrap_or_default();
            let mut list = self.list_in(&secret)?;
            let before = list.entries.clone();
            let outcome = change(&mut list);
            if list.entries == before && !list.is_stored_unhashed {
                return Ok(Edited { outcome, has_changed: false });
            }
            let bytes = list.to_bytes();
            if bytes.len() > MAX_SECRET_BYTES {
                return Err(Error::Full);
            }
            secret.data.get_or_insert_default().insert(self.key.into(), ByteString(bytes));
            let written = match secret.metadata.name.replace(self.name.into()) {
                Some(_) => self.secrets().replace(self.name, &PostParams::default(), &secret).await,
                None => self.secrets().create(&PostParams::default(), &secret).await,
            };
            match written {
                Err(kube::Error::Api(status)) if status.code == 409 => {}
                written => return Ok(written.map(|_| Edited { outcome, has_changed: true })?),
            }
        }
    }

    /// A change to a pod makes its kubelet update the mounted Secret at once, and not within a minute or two.
    pub async fn refresh_pods(&self) -> Result<(), Error> {
        let pods = Api::<Pod>::namespaced(self.client.clone(), &self.namespace);
        // Twice, since a kubelet may hear of the pod before it hears of the Secret.
        for pause in [0, 1] {
            tokio::time::sleep(std::time::Duration::from_secs(pause)).await;
            let changed = swale_events::Timestamp::now().to_string();
            let patch =
                Patch::Merge(json!({"metadata": {"annotations": {"swale.dev/device-tokens": changed}}}));
            for pod in pods.list(&ListParams::default().labels(READERS)).await? {
                match pods.patch(&pod.name_any(), &PatchParams::default(), &patch).await {
                    // A rollout has replaced it.
                    Err(kube::Error::Api(status)) if status.code == 404 => {}
                    patched => drop(patched?),
                }
            }
        }
        Ok(())
    }
}
