//! The Secrets of the gateway's, the console's and the agents' tokens. The chart can't make them, since Argo CD would render new ones at each sync.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use swale_device_tokens::{Entry, Scope};

use crate::Options;
use crate::device_secret::{DeviceSecret, Error};
use crate::workload::{MANAGED_BY, MANAGER};

const CHECK_EVERY: Duration = Duration::from_secs(10);
const KEY: &str = "token";

/// Creates the Secrets whenever they are absent, and hashes device tokens that are stored as they are. Never returns.
pub(crate) async fn keep(client: &Client, namespace: &str, options: &Options) {
    let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
    let mut are_devices_hashed = !options.hash_device_tokens;
    loop {
        // The agents' come first: a new gateway waits for its own Secret, and so starts with both.
        if let Err(error) = keep_agents_tokens(client, namespace, options).await {
            tracing::warn!(%error, "can't look after the agents' tokens; trying again");
        }
        for name in &options.create_secret {
            if let Err(error) = get_or_create(&secrets, name).await {
                tracing::warn!(%error, "can't create the Secret {name}; trying again");
            }
        }
        if !are_devices_hashed {
            match DeviceSecret::of_devices(client.clone(), namespace).edit(|_| ()).await {
                Ok(_) => are_devices_hashed = true,
                Err(error) => tracing::warn!(%error, "can't hash the device tokens; trying again"),
            }
        }
        tokio::time::sleep(CHECK_EVERY).await;
    }
}

/// Gives each group of agents a Secret with a token, and the gateway a list with the hashes of these and no others.
async fn keep_agents_tokens(client: &Client, namespace: &str, options: &Options) -> Result<(), Error> {
    let Some(agents_namespace) = &options.agent_namespace else { return Ok(()) };
    let secrets = Api::<Secret>::namespaced(client.clone(), agents_namespace);
    let mut tokens = Vec::new();
    for group in &options.agent_group {
        let secret = get_or_create(&secrets, &format!("swale-agent-{group}-token")).await?;
        let token = secret.data.and_then(|mut data| data.remove(KEY));
        tokens.extend(token.filter(|token| !token.0.trim_ascii().is_empty()).map(|token| (group, token)));
    }
    let list = DeviceSecret::of_agents(client.clone(), namespace);
    let edited = list.edit(|list| {
        list.entries.clear();
        for (group, token) in &tokens {
            let scope = Scope { group: group.as_str().into(), nodes: vec!["*".into()] };
            list.entries.push(Entry { user: "agents".into(), hash: Some(list.salt.hash(&token.0)), scope });
        }
    });
    if edited.await?.has_changed {
        list.refresh_pods().await?;
    }
    Ok(())
}

async fn get_or_create(secrets: &Api<Secret>, name: &str) -> kube::Result<Secret> {
    if let Some(secret) = secrets.get_opt(name).await? {
        return Ok(secret);
    }
    tracing::info!("creating the Secret {name}");
    secrets.create(&PostParams::default(), &holding(name, &random_token())).await
}

/// It has no owner, so devices' tokens outlive an uninstall.
fn holding(name: &str, token: &ByteString) -> Secret {
    let labels = Some(BTreeMap::from([(MANAGED_BY.into(), MANAGER.into())]));
    let metadata = ObjectMeta { name: Some(name.into()), labels, ..ObjectMeta::default() };
    Secret { metadata, data: Some([(KEY.into(), token.clone())].into()), ..Secret::default() }
}

fn random_token() -> ByteString {
    ByteString(format!("{:032x}", rand::random::<u128>()).into_bytes())
}
