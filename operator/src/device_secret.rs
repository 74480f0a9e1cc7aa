//! The Secret of a release's device tokens. `swale token` edits it, with the rights of whoever runs that.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Pod, Secret, Service};
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

const NAME: &str = "swale-device-tokens";
const MAX_BYTES: usize = 1 << 20;
/// The pods that mount it.
const READERS: &str =
    "app.kubernetes.io/name=swale,app.kubernetes.io/component in (gateway,gateway-mqtt,site,mosquitto)";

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
}

pub struct DeviceSecret {
    client: Client,
    namespace: String,
    key: &'static str,
}

/// One version of the Secret.
pub struct Stored {
    pub text: String,
    secret: Secret,
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::Kubernetes(error.into())
    }
}

impl DeviceSecret {
    pub async fn open(namespace: &str, key: &'static str) -> Result<Self, Error> {
        let client = Client::try_default().await?;
        Api::<Service>::namespaced(client.clone(), namespace)
            .get_opt("swale-gateway")
            .await?
            .ok_or(Error::NoRelease)?;
        Ok(Self { client, namespace: namespace.into(), key })
    }

    fn secrets(&self) -> Api<Secret> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub async fn read(&self) -> Result<Stored, Error> {
        let secret = self.secrets().get_opt(NAME).await?.unwrap_or_default();
        let bytes = secret.data.as_ref().and_then(|data| data.get(self.key));
        Ok(Stored { text: String::from_utf8_lossy(bytes.map_or(&[], |bytes| &bytes.0)).into(), secret })
    }

    /// False if it has changed since it was read. It has no owner, so the tokens outlive an uninstall.
    pub async fn replace(&self, Stored { mut secret, .. }: Stored, text: String) -> Result<bool, Error> {
        if text.len() > MAX_BYTES {
            return Err(Error::Full);
        }
        secret.data.get_or_insert_default().insert(self.key.into(), ByteString(text.into()));
        let written = match secret.metadata.name.replace(NAME.into()) {
            Some(_) => self.secrets().replace(NAME, &PostParams::default(), &secret).await,
            None => self.secrets().create(&PostParams::default(), &secret).await,
        };
        match written {
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(false),
            written => Ok(written.map(|_| true)?),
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
                pods.patch(&pod.name_any(), &PatchParams::default(), &patch).await?;
            }
        }
        Ok(())
    }
}
