//! The Secret of the gateway's tokens. The chart can't make it, since Argo CD would render a new one at each sync.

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

/// Creates the Secret whenever it is absent, and keeps the agents' copy equal to it. Never returns.
pub(crate) async fn keep(client: &Client, namespace: &str, options: &Options) {
    loop {
        if let Some(name) = &options.token_secret
            && let Err(error) = check(client, namespace, name, options).await
        {
            tracing::warn!(%error, "can't look after the Secret {name}; trying again");
        }
        tokio::time::sleep(CHECK_EVERY).await;
    }
}

async fn check(client: &Client, namespace: &str, name: &str, options: &Options) -> kube::Result<()> {
    let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
    let secret = match secrets.get_opt(name).await? {
        Some(secret) => secret,
        None if options.create_token_secret => {
            tracing::info!("creating the Secret {name}");
            secrets.create(&PostParams::default(), &holding(name, &random_token())).await?
        }
        None => return Ok(()),
    };
    let token = secret.data.as_ref().and_then(|data| data.get(KEY));
    let Some((elsewhere, token)) = options.copy_token_to.as_ref().zip(token) else { return Ok(()) };
    let (copies, wanted) = (Api::<Secret>::namespaced(client.clone(), elsewhere), holding(name, token));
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
