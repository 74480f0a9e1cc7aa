//! Only the holder of the namespace's Lease writes, so that two releases of the operator can't undo each other.

use std::time::Duration;

use kube::Client;
use kube_lease_manager::{LeaseManagerBuilder, LeaseManagerError};
use swale_service::Stop;
use tokio::time::timeout;

use crate::workload::MANAGER;

const LEASE_SECONDS: u64 = 15;
/// How long before its end the holder renews it.
const GRACE_SECONDS: u64 = 10;
const TIME_TO_RELEASE: Duration = Duration::from_secs(2);

/// Runs `lead` whenever this process holds the Lease, breaking it off when it doesn't, until `stop`.
pub(crate) async fn while_leading(
    client: &Client,
    namespace: &str,
    stop: &Stop,
    mut lead: impl AsyncFnMut(),
) -> Result<(), LeaseManagerError> {
    // A restarted container has its old name, and so takes its Lease back at once.
    let identity = std::env::var("HOSTNAME").unwrap_or_else(|_| format!("process-{}", std::process::id()));
    let lease =
        LeaseManagerBuilder::new(client.clone(), MANAGER).with_namespace(namespace).with_identity(identity);
    let (mut leading, keeper) =
        lease.with_duration(LEASE_SECONDS).with_grace(GRACE_SECONDS).build().await?.watch().await;
    let terms = async {
        while leading.wait_for(|leading| *leading).await.is_ok() {
            tracing::info!("leading");
            tokio::select! {
                () = lead() => break,
                _ = leading.wait_for(|leading| !leading) => tracing::warn!("lost the lease; standing by"),
            }
        }
    };
    stop.run_until_cancelled(terms).await;
    drop(leading);
    // If this fails, the Lease runs out by itself.
    let _ = timeout(TIME_TO_RELEASE, keeper).await;
    Ok(())
}
