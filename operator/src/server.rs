//! The operator's loop: wait for a change, then make a pass.

use std::time::Duration;

use kube::Client;
use prometheus_client::metrics::counter::Counter;
use swale_log::kafka::Kafka;
use swale_service::Service;
use tokio::time::{sleep, timeout};

use crate::cache::Cache;
use crate::plan_publisher::PlanPublisher;
use crate::reconciler::Reconciler;
use crate::topics::TopicChecker;
use crate::totals::ReachFinder;
use crate::{Options, leader, tokens};

/// Lets the changes of one `kubectl apply` gather into one pass.
const DEBOUNCE: Duration = Duration::from_millis(200);
/// Kafka has no watch, and a failed request brings no event, so passes also come by the clock.
const MAX_REST: Duration = Duration::from_secs(5);
const MAX_PASS: Duration = Duration::from_secs(300);

/// Why the operator can't start, or can't prune.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("can't find a Kubernetes cluster; run in a pod, or set KUBECONFIG")]
    Kubernetes(#[source] Box<kube::Error>),
    #[error("can't list the resources of the kind {0}")]
    List(swale_crds::Kind, #[source] Box<kube::Error>),
    #[error("can't take part in leader election")]
    Lease(#[source] Box<kube_lease_manager::LeaseManagerError>),
    #[error("can't make a Kafka client")]
    Kafka(#[source] Box<dyn std::error::Error + Send + Sync>),
}

/// Serves one namespace until `service` is told to stop. Without `kafka`, an embedded site runs the resources.
pub async fn run(options: Options, kafka: Option<&Kafka>, service: Service) -> Result<(), Error> {
    let connect = |kafka: &Kafka| {
        let topics = swale_log::kafka::Topics::new(kafka, options.topic_layout())
            .map_err(|error| Error::Kafka(error.into()))?;
        Ok((
            TopicChecker::new(topics, &options.topic_prefix),
            ReachFinder::new(kafka, &service),
            PlanPublisher::new(kafka, &options.topic_prefix),
        ))
    };
    let kafka = kafka.map(connect).transpose()?;
    let client = Client::try_default().await.map_err(|error| Error::Kubernetes(error.into()))?;
    let namespace = options.namespace.clone().unwrap_or_else(|| client.default_namespace().into());
    tracing::info!(namespace, "watching");
    let cache = Cache::start(&client, &namespace, options.labelled_secrets_only);
    let mut reconciler = Reconciler::new(client.clone(), namespace.clone(), options.clone(), kafka);
    let metrics = Metrics {
        passes: service.metric("operator_passes", "Passes over the namespace", Counter::default()),
        failures: service.metric(
            "operator_failures",
            "Times that a resource could not be reconciled",
            Counter::default(),
        ),
    };
    // One that stands by is ready too, or a rolling update would wait for ever.
    let listed = service.health.probe("the namespace's resources");
    while cache.snapshot().is_none() {
        if service.stop.run_until_cancelled(cache.changed()).await.is_none() {
            return Ok(());
        }
    }
    listed.set_ready(true);
    let lead = async || {
        tokio::join!(
            reconcile(&cache, &mut reconciler, &service, &metrics),
            tokens::keep(&client, &namespace, &options)
        );
    };
    leader::while_leading(&client, &namespace, &service.stop, lead)
        .await
        .map_err(|error| Error::Lease(error.into()))
}

struct Metrics {
    passes: Counter,
    failures: Counter,
}

async fn reconcile(cache: &Cache, reconciler: &mut Reconciler, service: &Service, metrics: &Metrics) {
    let probe = service.health.probe("the reconciler");
    probe.set_ready(true);
    reconciler.begin_term();
    loop {
        probe.beat(MAX_PASS);
        if let Some(snapshot) = cache.snapshot() {
            metrics.failures.inc_by(reconciler.pass(&snapshot).await);
            metrics.passes.inc();
        }
        if timeout(MAX_REST, cache.changed()).await.is_ok() {
            sleep(DEBOUNCE).await;
        }
    }
}
