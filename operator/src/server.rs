//! The operator's loop: wait for a change, then make a pass.

use std::time::Duration;

use kube::Client;
use prometheus_client::metrics::counter::Counter;
use swale_bus::Kafka;
use swale_service::Service;
use tokio::time::{sleep, timeout};

use crate::Options;
use crate::cache::Cache;
use crate::reconciler::Reconciler;
use crate::topics::TopicChecker;

/// Lets the changes of one `kubectl apply` gather into one pass.
const DEBOUNCE: Duration = Duration::from_millis(200);
/// Kafka has no watch, and a failed request brings no event, so passes also come by the clock.
const LONGEST_REST: Duration = Duration::from_secs(5);
const LONGEST_PASS: Duration = Duration::from_secs(300);

/// Why the operator can't start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("can't find a Kubernetes cluster; run in a pod, or set KUBECONFIG")]
    Kubernetes(#[source] Box<kube::Error>),
    #[error("can't make a Kafka client")]
    Kafka(#[source] Box<dyn std::error::Error + Send + Sync>),
}

/// Serves one namespace until `service` is told to stop.
pub async fn run(options: Options, kafka: &Kafka, service: Service) -> Result<(), Error> {
    let topics = swale_bus::Topics::new(kafka, options.topic_layout());
    let topics =
        TopicChecker::new(topics.map_err(|error| Error::Kafka(error.into()))?, &options.topic_prefix);
    let client = Client::try_default().await.map_err(|error| Error::Kubernetes(error.into()))?;
    let namespace = options.namespace.clone().unwrap_or_else(|| client.default_namespace().into());
    tracing::info!(namespace, "watching");
    let cache = Cache::start(&client, &namespace);
    let reconciler = Reconciler::new(client, namespace, options, topics);
    service.stop.run_until_cancelled(serve(cache, reconciler, &service)).await;
    Ok(())
}

async fn serve(cache: Cache, mut reconciler: Reconciler, service: &Service) {
    let passes: Counter = service.metric("operator_passes", "Passes over the namespace", Counter::default());
    let failures: Counter = service.metric(
        "operator_failures",
        "Times that a resource could not be reconciled",
        Counter::default(),
    );
    let probe = service.health.probe("the namespace's resources");
    loop {
        probe.beat(LONGEST_PASS);
        if let Some(snapshot) = cache.snapshot() {
            probe.set_ready(true);
            failures.inc_by(reconciler.pass(&snapshot).await);
            passes.inc();
        }
        if timeout(LONGEST_REST, cache.changed()).await.is_ok() {
            sleep(DEBOUNCE).await;
        }
    }
}
