//! The namespace as the operator's watches last saw it.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::future::ready;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::StreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::api::{ApiResource, DynamicObject, PartialObjectMeta};
use kube::runtime::reflector::{Store, store::Writer};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use swale_crds::Kind;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::sink_secrets::{self, SinkSecrets};
use crate::workload::{MANAGED_BY, MANAGER};

/// What one pass works from.
pub(crate) struct Snapshot {
    /// Untyped, so that one which doesn't decode stops no other.
    pub(crate) resources: Vec<(Kind, Arc<DynamicObject>)>,
    /// The operator's own, by name.
    pub(crate) deployments: BTreeMap<String, Arc<Deployment>>,
    pub(crate) config_maps: Vec<Arc<ConfigMap>>,
    pub(crate) pods: Vec<Arc<Pod>>,
    pub(crate) sink_secrets: SinkSecrets,
}

pub(crate) struct Cache {
    namespace: String,
    resources: Vec<(Kind, Watch<DynamicObject>)>,
    deployments: Watch<Deployment>,
    config_maps: Watch<ConfigMap>,
    pods: Watch<Pod>,
    /// Their metadata alone, so the operator holds nothing of what is in them.
    sink_secrets: Option<Watch<PartialObjectMeta<Secret>>>,
    watchers: Watchers,
}

#[derive(Default)]
struct Watchers {
    tasks: JoinSet<()>,
    changed: Arc<Notify>,
}

struct Watch<K: Resource<DynamicType: Eq + Hash> + 'static> {
    store: Store<K>,
    listed: Arc<AtomicBool>,
}

impl Cache {
    pub(crate) fn start(client: &Client, namespace: &str, labelled_secrets_only: bool) -> Self {
        let mut watchers = Watchers::default();
        let mut watch_kind = |kind: Kind| {
            let resource: ApiResource = kind.api_resource();
            let api = Api::namespaced_with(client.clone(), namespace, &resource);
            (kind, watchers.start(api, resource, watcher::Config::default(), |_| {}))
        };
        let resources = Kind::ALL.iter().copied().map(&mut watch_kind).collect();
        let ours = watcher::Config::default().labels(&format!("{MANAGED_BY}={MANAGER}"));
        let (deployments, maps, pods) = (
            Api::namespaced(client.clone(), namespace),
            Api::namespaced(client.clone(), namespace),
            Api::namespaced(client.clone(), namespace),
        );
        let deployments = watchers.start(deployments, (), ours.clone(), |deployment: &mut Deployment| {
            deployment.spec.iter_mut().for_each(|spec| spec.template = Default::default());
        });
        let config_maps = watchers.start(maps, (), ours.clone(), |map: &mut ConfigMap| map.data = None);
        let pods = watchers.start(pods, (), ours, |pod: &mut Pod| pod.spec = None);
        let sink_secrets = labelled_secrets_only.then(|| {
            let labelled = watcher::Config::default().labels(sink_secrets::LABEL);
            watchers.start(Api::namespaced(client.clone(), namespace), (), labelled, |_| {})
        });
        Self {
            namespace: namespace.into(),
            resources,
            deployments,
            config_maps,
            pods,
            sink_secrets,
            watchers,
        }
    }

    /// Waits until something has changed since the last call.
    pub(crate) async fn changed(&self) {
        self.watchers.changed.notified().await;
    }

    /// Nothing until every watch has listed: a plan of half the resources would stop the pods of the rest.
    pub(crate) fn snapshot(&self) -> Option<Snapshot> {
        let mut resources = Vec::new();
        for (kind, watch) in &self.resources {
            resources.extend(watch.objects()?.into_iter().map(|object| (*kind, object)));
        }
        let deployments = self.deployments.objects()?.into_iter().map(|one| (one.name_any(), one)).collect();
        let labelled = match &self.sink_secrets {
            Some(watch) => Some(watch.objects()?.iter().map(|secret| secret.name_any()).collect()),
            None => None,
        };
        Some(Snapshot {
            sink_secrets: SinkSecrets { namespace: self.namespace.clone(), labelled },
            resources,
            deployments,
            config_maps: self.config_maps.objects()?,
            pods: self.pods.objects()?,
        })
    }
}

impl<K: Resource<DynamicType: Eq + Hash + Clone> + Clone> Watch<K> {
    fn objects(&self) -> Option<Vec<Arc<K>>> {
        self.listed.load(Ordering::Acquire).then(|| self.store.state())
    }
}

impl Watchers {
    /// `trim` takes from each object what no pass looks at, which is most of the memory.
    fn start<K>(
        &mut self,
        api: Api<K>,
        type_: K::DynamicType,
        config: watcher::Config,
        trim: fn(&mut K),
    ) -> Watch<K>
    where
        K: Resource + Clone + Debug + DeserializeOwned + Send + Sync,
        K::DynamicType: Eq + Hash + Clone + Send + Sync,
    {
        let name = format!("{}.{}", K::plural(&type_), K::group(&type_)).trim_end_matches('.').to_owned();
        let writer = Writer::new(type_);
        let watch = Watch { store: writer.as_reader(), listed: Arc::default() };
        let (listed, changed) = (watch.listed.clone(), self.changed.clone());
        let events = watcher(api, config)
            .modify(move |object| {
                let metadata = object.meta_mut();
                (metadata.managed_fields, metadata.annotations) = (None, None);
                trim(object);
            })
            .reflect(writer)
            // Each attempt at a list starts with this event, which would reset the back-off.
            .filter(|event| ready(!matches!(event, Ok(watcher::Event::Init))))
            .default_backoff();
        self.tasks.spawn(events.for_each(move |event| {
            match event {
                Ok(watcher::Event::InitDone) => listed.store(true, Ordering::Release),
                Ok(_) => {}
                Err(watcher::Error::InitialListFailed(kube::Error::Api(status))) if status.code == 404 => {
                    tracing::warn!("the CRD {name} is not installed; serving the other kinds until it is");
                    listed.store(true, Ordering::Release);
                }
                Err(error) => tracing::warn!(%error, "can't watch {name}; trying again"),
            }
            changed.notify_one();
            ready(())
        }));
        watch
    }
}
