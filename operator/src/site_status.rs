//! Asks a pod that runs many resources how each is doing.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use swale_crds::SiteStatus;

const PORT: u16 = 9090;
const TIMEOUT: Duration = Duration::from_secs(3);

/// By resource, or why the pod has given none.
pub(crate) type Statuses = Result<BTreeMap<String, SiteStatus>, String>;

pub(crate) async fn ask(pod: Option<&Pod>) -> Statuses {
    let address = pod.and_then(|pod| pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok());
    let address = address.ok_or("it has no address yet")?;
    tokio::task::spawn_blocking(move || get(address)).await.unwrap_or_else(|error| Err(error.to_string()))
}

fn get(pod: IpAddr) -> Statuses {
    let client: ureq::Agent =
        ureq::Agent::config_builder().proxy(None).timeout_global(Some(TIMEOUT)).build().into();
    let answer = client.get(format!("http://{}/status", SocketAddr::new(pod, PORT))).call();
    let json = answer
        .and_then(|mut answer| answer.body_mut().read_to_string())
        .map_err(|error| error.to_string())?;
    serde_json::from_str(&json).map_err(|error| error.to_string())
}
