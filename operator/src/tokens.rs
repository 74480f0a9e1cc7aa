//! The Secrets of the gateway's and the console's tokens. The chart can't make them, since Argo CD would render new ones at each sync.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};

use crate::Options;
use crate::workload::{MANAGED_BY, MANAGER};

const CHECK_EVERY: Duration = Duration::from_secs(10);
/// The token that sensor agents send. Any other key's is accepted too, but stays in the release's namespace.
const KEY: &str = "token";

/// Creates the Secrets whenever they are absent, and keeps the agents' copy equal to its original. Never returns.
pub(crate) async fn keep(client: &Client, namespace: &str, options: &Options) {
    loop {
        if let Err(error) = check(client, namespace, options).await {
            tracing::warn!(%error, "can't look after the tokens' Secrets; trying again");
        }
        tokio::time::sleep(CHECK_EVERY).await;
    }
}

async fn check(client: &Client, namespace: &str, options: &Options) -> kube::Result<()> {
    let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
    for name in &options.create_secret {
        if secrets.get_opt(name).await?.is_none() {
            tracing::info!("creating the Secret {name}");
            secrets.create(&PostParams::default(), &holding(name, &random_token())).await?;
        }
    }
    let [name, elsewhere] = &options.copy_token[..] else { return Ok(()) };
    let Some(token) = secrets.get_opt(name).await?.and_then(|secret| secret.data?.remove(KEY)) else {
        return Ok(());
    };
    let (copies, wanted) = (Api::<Secret>::namespaced(client.clone(), elsewhere), holding(name, &token));
    match copies.get_opt(name).await? {
        None => copies.create(&PostParams::default(), &wanted).await.map(drop),
        Some(copy) if copy.data == wanted.data => Ok(()),
        Some(copy) => copies
            .replace(name, &PostParams::default(), &Secret { data: wanted.data, ..copy })
            .await
            .map(drop),
    }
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
